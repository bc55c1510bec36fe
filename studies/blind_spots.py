"""Three cases in which the paper's score, or its interval, is misleading.

Each run of the force load has a constant gain error instead of independent errors; a simulation has
the correct total variance at the wrong times; or a few runs are outliers.
"""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import bayesval as bv
from bayesval.studies import Scenario, force_load
from studies.calibration import BIAS, compute_coverage_and_width, run_cells_in_parallel
from studies.families import compute_sine, draw_sides
from studies.output import write_table
from studies.paper import Claim, evaluate_claims, run_sample_size_experiment

TIME = np.arange(100.0)
IS_FIRST_HALF = TIME % 50 < 25  # of each segment
NOISE_MASKS = {"the same half": IS_FIRST_HALF, "the other half": ~IS_FIRST_HALF}
OUTLIER_PROBABILITY = 0.05  # per run
OUTLIER_SHIFTS = (0, 2, 10)  # the curve's range is 2, and a run's sd is 0.1 or 0.2


def evaluate_gain_errors(seed_count):
    """Evaluate the paper's sample-size claim when each gauge's gain error is constant in a run."""
    scenario = force_load()
    force = scenario.truth()[0].mean

    def make_gauge_process(gain_sd):
        return lambda time, run_count, rng: (
            force * rng.normal(1, gain_sd, (run_count, 2, 1)).mean(axis=1)
        )

    gain_scenario = Scenario(scenario.time, make_gauge_process(0.01), make_gauge_process(0.03))
    rngs = map(np.random.default_rng, range(seed_count))
    records = [
        record
        for rng in rngs
        for record in run_sample_size_experiment("force, gain errors", gain_scenario, rng)
    ]
    return evaluate_claims(
        pd.DataFrame([record for record in records if isinstance(record, Claim)])
    )


def measure_scatter_detection(mask_name, replications, seed):
    """Return rejection rates for 10 + 10 runs with 10 times the noise in half of each segment."""
    rng, rows = np.random.default_rng(seed), []
    noise_sds = [np.where(mask, 0.2, 0.02) for mask in (IS_FIRST_HALF, NOISE_MASKS[mask_name])]
    for replication in range(replications):
        sides = (compute_sine(TIME) + rng.normal(0, sd, (10, len(TIME))) for sd in noise_sds)
        result = bv.validate(*sides, missing="none", permutations=39, random_seed=replication)
        rows.append((result.credibility, result.perfect.p_value <= 0.05, result.p_value <= 0.05))
    columns = ["mean score", "found by the score's test", "found by p_value"]
    means = pd.DataFrame(rows, columns=columns).mean().to_dict()
    return {"simulation is noisy in": mask_name} | means


def measure_outlier_coverage(family, run_count, bias, shift, replications, seed):
    """Return the interval's coverage when ``shift`` is added to random runs of either side."""
    rng, scores, intervals = np.random.default_rng(seed), [], []
    for replication in range(replications):
        sides = draw_sides(family, (run_count, run_count), 2, bias, rng)
        sides = [
            side + shift * (rng.random((run_count, 1)) < OUTLIER_PROBABILITY) for side in sides
        ]
        result = bv.validate(*sides, missing="none", random_seed=replication)
        scores.append(result.credibility)
        intervals.append(result.interval(0.9))
    cell = {
        "family": family,
        "runs": f"{run_count} + {run_count}",
        "sides": "biased" if bias else "alike",
    }
    return (
        cell
        | {"outliers": f"{shift} too high" if shift else "none"}
        | compute_coverage_and_width(scores, intervals)
    )


def run(output_directory: Path, quick: bool) -> None:
    write_table(evaluate_gain_errors(2 if quick else 200), output_directory, "blind_spots_gain")
    scatter_rows = run_cells_in_parallel(
        measure_scatter_detection, product(NOISE_MASKS), 2 if quick else 200
    )
    write_table(pd.DataFrame(scatter_rows), output_directory, "blind_spots_scatter")
    cells = product(("offset", "independent noise"), (5, 10), (0, BIAS), OUTLIER_SHIFTS)
    outlier_rows = run_cells_in_parallel(measure_outlier_coverage, cells, 3 if quick else 400)
    write_table(pd.DataFrame(outlier_rows), output_directory, "blind_spots_outliers")
