"""Coverage of the 90% interval of the paper's score.

An interval should contain the expected score of its design. Targets: coverage of 0.85 from 5 runs
and 0.80 at 3, with less than twice the width of the scores' central 90% range.
"""

from dataclasses import replace
from itertools import chain, product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from scipy import stats

import bayesval as bv
from bayesval.credibility.consistency import get_component_functions
from bayesval.credibility.gp.solver import FAST_OPTIMIZER
from bayesval.data.resamples import Resamples
from studies.families import FAMILIES, draw_sides
from studies.output import COLOURS, MARKERS, write_figure, write_table

BIAS = 0.3  # the bands stop overlapping near this bias, which is the hardest case
DESIGNS = [  # (reference runs, simulation runs), segments, bias
    *(((count, count), 2, bias) for count in (3, 5, 10) for bias in (0, BIAS)),
    ((5, 15), 2, BIAS),
    ((5, 1), 2, BIAS),
    ((5, 5), 20, BIAS),
]
SCHEMES = ["default", "jackknife alone", "Bayesian bootstrap", "Bayesian bootstrap, widened"]


def compute_coverage_and_width(scores, intervals):
    """Return the coverage of the mean score, and the mean width relative to the scores' range."""
    low, high = np.clip(intervals, 0, 1).T
    spread = np.diff(np.quantile(scores, [0.05, 0.95]))[0]
    target = np.mean(scores)
    return {
        "coverage": np.mean((low <= target) & (target <= high)),
        "width": np.mean(high - low) / spread,
    }


def compute_jackknife_interval(result):
    """Return Welch's t interval from the runs' influences, without the scatter perturbations."""
    run_counts, score = (
        np.array([len(runs) for runs in result.campaign.values]),
        result.analysis.score,
    )
    influence = score.weights.compute_overall_score(score.jackknife.influence)
    variances = np.array([(side**2).sum() for side in np.split(influence, run_counts.cumsum())[:2]])
    degrees_of_freedom = variances.sum() ** 2 / (variances**2 / (run_counts - 1)).sum()
    return stats.t.interval(0.9, degrees_of_freedom, result.credibility, variances.sum() ** 0.5)


def compute_bootstrap_intervals(result, rng, draw_count=60):
    """Return the Bayesian bootstrap's percentile interval, and its small-sample t interval."""
    observed, score = Resamples.from_observed(result.campaign), result.analysis.score
    run_count = len(observed.runs[0])
    counts = observed.counts * rng.exponential(size=(draw_count, observed.counts.shape[2]))
    counts *= run_count / counts.sum(axis=2, keepdims=True)
    components = replace(score.segment_gp, optimizer_options=FAST_OPTIMIZER).evaluate_resamples(
        get_component_functions(score.options.band), replace(observed, counts=counts)
    )
    scores = score.weights.compute_overall_score(components)
    sd = scores.std(ddof=1) * ((run_count + 1) / (run_count - 1)) ** 0.5
    return (
        np.quantile(scores, [0.05, 0.95]),
        stats.t.interval(0.9, run_count - 1, result.credibility, sd),
    )


def simulate_cell(family, runs, segments, bias, replication_count, seed):
    """Return a row of coverage and width for each interval scheme, in one family and design."""
    rng, bootstrap_rng = np.random.default_rng(seed).spawn(2)
    scores, intervals = [], []
    for replication in range(replication_count):
        sides = draw_sides(family, runs, segments, bias, rng)
        # Heavy-tailed values must not be detected as missing-value sentinels.
        result = bv.validate(*sides, missing="none", random_seed=replication)
        scores.append(result.credibility)
        intervals.append([result.interval(0.9)])
        if (runs, segments) == ((5, 5), 2):
            intervals[-1] += [
                compute_jackknife_interval(result),
                *compute_bootstrap_intervals(result, bootstrap_rng),
            ]
    design = f"{runs[0]} + {runs[1]} runs, {segments} segments, {'biased' if bias else 'alike'}"
    cell = {"family": family, "design": design, "target": 0.8 if runs[0] < 5 else 0.85}
    return [
        cell | {"scheme": scheme} | compute_coverage_and_width(scores, scheme_intervals)
        for scheme, scheme_intervals in zip(SCHEMES, np.swapaxes(intervals, 0, 1), strict=False)
    ]


def run_cells_in_parallel(function, cells, replication_count):
    """Call ``function(*cell, replication_count, seed)`` for each cell, seeded by its index."""
    return Parallel()(
        delayed(function)(*cell, replication_count, seed) for seed, cell in enumerate(cells)
    )


def find_missed_targets(cells):
    """Return masks of the cells with insufficient coverage and with excessive width."""
    is_wide = (cells.width >= 2) & (cells.target > 0.8)
    return pd.DataFrame({"short": cells.coverage < cells.target, "wide": is_wide})


def summarise_cells(cells, by):
    """Return each group's worst and median cell, and the number of cells that miss a target."""
    return (
        cells.join(find_missed_targets(cells))
        .groupby(by, sort=False)
        .agg(
            **{
                "cells": ("coverage", "size"),
                "lowest coverage": ("coverage", "min"),
                "median coverage": ("coverage", "median"),
                "median width": ("width", "median"),
                "greatest width": ("width", "max"),
                "cover too little": ("short", "sum"),
                "too wide": ("wide", "sum"),
            }
        )
    )


def plot_coverage(default, compared):
    figure = Figure(figsize=(10, 4), layout="constrained")
    designs, schemes = figure.subplots(1, 2, sharey=True, sharex=True)
    panels = [
        (designs, default, default.design.str.split(",").str[0], "The default interval"),
        (schemes, compared, compared.scheme, "Resampling schemes, 5 + 5 runs"),
    ]
    for ax, panel_cells, by, title in panels:
        for index, (label, group) in enumerate(panel_cells.groupby(by, sort=False)):
            ax.plot(
                group.width, group.coverage, MARKERS[index], color=COLOURS[index], ms=4, label=label
            )
        ax.axhline(0.85, color="grey", lw=0.8, ls="--")
        ax.axvline(2, color="grey", lw=0.8, ls="--")
        ax.set(title=title, xlabel="Mean width over the true spread")
        ax.legend(loc="lower right", fontsize="small")
    designs.set_ylabel("Coverage of the 90% interval")
    return figure


def run(output_directory: Path, quick: bool) -> None:
    replication_count = 3 if quick else 400
    families = list(FAMILIES)[: 3 if quick else None]
    grid = [(family, *design) for family, design in product(families, DESIGNS)]
    cells = pd.DataFrame(chain(*run_cells_in_parallel(simulate_cell, grid, replication_count)))
    default = cells[cells.scheme == "default"].drop(columns="scheme")
    compared = cells[cells.design.isin(cells.design[cells.scheme != "default"])]
    write_table(cells, output_directory, "calibration_cells")
    write_table(summarise_cells(default, "design"), output_directory, "calibration_designs")
    write_table(
        default[find_missed_targets(default).any(axis=1)], output_directory, "calibration_misses"
    )
    write_table(summarise_cells(compared, "scheme"), output_directory, "calibration_schemes")
    write_figure(plot_coverage(default, compared), output_directory, "calibration")
