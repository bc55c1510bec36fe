"""An example plan with generated data: a ceiling's temperature above fires of several sizes."""

from pathlib import Path

import numpy as np

from bayesval.errors import InputError

POWERS = (20, 40, 60, 80, 100, 120)
PLAN = """\
title = "Temperature under a ceiling (generated data)"
intended_use = "Sprinkler response to fires of 20 to 120 kW"

[accept]                        # what every case must meet
tolerance = "12%FS"             # of the measured curve's range, at all times
limits = { peak_error = "10%" }

[defaults]                      # any option of validate, for all cases
name = "{power} kW"             # {power} stands for each case's condition
reference = "tests/{power}kW_run*.csv"
simulation = "model/{power}kW.csv"
measurement_uncertainty = "1%"

[[case]]
at = { power = [20, 60, 80, 100, 120] }   # a list gives one case for each value

[[case]]
at = { power = 40 }
calibration = true              # the model was tuned on this one, so it is no evidence

[[predict]]                     # the error at a power that was not tested
at = { power = 90 }
feature = "peak"
predicted = 172                 # what the model gives there
threshold = 195                 # how likely is the true peak to be higher?
"""


def write_example(directory: Path, seed: int, inference: str = "map") -> Path:
    """Write the plan and its data into a new or empty directory, and return the plan's path."""
    if directory.exists() and not (directory.is_dir() and not any(directory.iterdir())):
        raise InputError(f"{directory} exists and is not an empty directory; choose another path")
    rng, time = np.random.default_rng(seed), np.arange(0, 120, 2.0)

    def write_run(name: str, rise: np.ndarray) -> None:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        header = "Time [s],Temperature rise [K]"
        np.savetxt(directory / name, np.c_[time, rise], "%.5g", ",", header=header, comments="")

    for power in POWERS:
        truth = 9.4 * power ** (2 / 3) * (1 - np.exp(-((time / 35) ** 2)))
        for run in 1, 2, 3, 4:
            noise = rng.normal(0, 0.003 * truth.max(), len(time))
            write_run(f"tests/{power}kW_run{run}.csv", truth * rng.normal(1, 0.01) + noise)
        # The model leaves out the hot layer, which matters more as the fire grows.
        write_run(f"model/{power}kW.csv", truth * (1.02 - 0.19 * (power / 120) ** 2))
    option_lines = f"random_seed = {seed}\n" if seed else ""
    if inference == "mcmc":
        option_lines += 'inference = "mcmc"\n'
    plan = PLAN.replace("measurement_uncertainty", option_lines + "measurement_uncertainty")
    (directory / "plan.toml").write_text(plan, encoding="utf-8")
    return directory / "plan.toml"
