"""Coverage of the MCMC interval, compared with that of the hyperparameter posterior alone."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import bayesval as bv
from studies.calibration import BIAS, compute_coverage_and_width, run_cells_in_parallel
from studies.families import draw_sides
from studies.output import COLOURS, write_figure, write_table

FAMILIES = ["amplitude and offset", "timing jitter", "independent noise"]


def measure_coverage(family, run_count, replications, seed):
    """Return the coverage and relative width of both 90% intervals, as a table row."""
    rng = np.random.default_rng(seed)
    intervals_by_variable = {"credibility": [], "credibility_given_runs": []}
    scores, unconverged_count = [], 0
    for replication in range(replications):
        runs = draw_sides(family, (run_count, run_count), 2, BIAS, rng)
        result = bv.validate(
            *runs, inference="mcmc", chains=2, draws=500, tune=300, random_seed=replication
        )
        scores.append(result.credibility)
        unconverged_count += bool(result.unconverged)
        for name, intervals in intervals_by_variable.items():
            intervals.append(np.quantile(result.tree["posterior"][name], [0.05, 0.95]))
    row = {"family": family, "runs": f"{run_count} + {run_count}", "campaigns": replications}
    for label, intervals in zip(
        ["default", "given runs"], intervals_by_variable.values(), strict=True
    ):
        row |= {
            f"{key}, {label}": value
            for key, value in compute_coverage_and_width(scores, intervals).items()
        }
    return row | {"unconverged": unconverged_count}


def run(output_directory: Path, quick: bool) -> None:
    cells = [(FAMILIES[0], 5)] if quick else product(FAMILIES, (3, 10))
    table = pd.DataFrame(run_cells_in_parallel(measure_coverage, cells, 3 if quick else 60))
    write_table(table, output_directory, "calibration_mcmc")

    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.subplots()
    labels = table.family + ", " + table.runs
    axes.plot(table["coverage, default"], labels, "o", color=COLOURS[1], label="credibility")
    axes.plot(table["coverage, given runs"], labels, "s", color=COLOURS[2], label="given the runs")
    axes.axvline(0.9, color="grey", lw=0.8, ls="--")
    axes.set(xlim=(0, 1.02), xlabel="Coverage of the 90% interval under MCMC")
    figure.legend(loc="outside upper right", ncols=2)
    write_figure(figure, output_directory, "calibration_mcmc")
