"""Coverage of the metrics' 90% intervals, and accuracy of the diagnosis.

Targets:

- The coverage is at least 0.85 in 95% of cells, and at least 0.75 in all.
- The interval of rms_error is at most 1.3 times as wide as a simple t interval, in the median.
- With 5 + 5 runs, the diagnosis reports a cause of 3 standard deviations in 90% of trials, and
  reports no cause for a perfect model in 90% of trials.

The true value is the metric of the two processes' unaligned mean curves. Families with timing
jitter have additional cells that use their curves at the mean timing, which aligned runs estimate.
A single simulated run is the true curve, without noise. Each cell injects one kind of error, and
the kinds rotate over the cells. The simulation's noise increases with the error.
"""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import stdtrit

from bayesval.data.curves import CurveDraws
from bayesval.data.time_weights import compute_trapezoid_weights
from bayesval.inference.comparison import PosteriorComparison
from bayesval.inference.diagnosis import find_causes
from bayesval.inference.outliers import find_outlier
from bayesval.metrics.registry import METRICS
from bayesval.posterior.student.posterior import fit_run_posterior
from studies.error_families import (
    CAUSES,
    FAMILIES,
    GROUPS,
    compute_error_size,
    compute_true_curve,
    draw_family_runs,
)
from studies.output import write_table

DESIGNS = ((3, 1), (3, 3), (5, 5), (10, 10))  # reference and simulation run counts
NOISE_RATIOS = {0: 1, 1: 1.25, 4: 2}  # by the error's size in standard deviations
TARGET_METRICS = ("rms_error", "bias", "gain", "delay", "peak_error", "noise_ratio")
METRIC_NAMES = (*TARGET_METRICS, "skill", "max_error")
DRAW_COUNT = 256  # below the default for speed, which slightly reduces the coverage


def compare_runs(reference, simulation, time, rng):
    posteriors = (
        fit_run_posterior(runs, time, DRAW_COUNT, rng) for runs in (reference, simulation)
    )
    return PosteriorComparison(*posteriors, time)


def compute_baseline_width(reference, simulation, time):
    """Return the width of an interval for ‖d‖, where d is the difference of the mean curves.

    It is the square root of Welch's interval for the debiased ‖d‖², by the delta method.
    """
    weights = compute_trapezoid_weights(time)
    difference = simulation.mean(axis=0) - reference.mean(axis=0)
    sides = [runs for runs in (reference, simulation) if len(runs) > 1]
    bias = sum(runs.var(axis=0, ddof=1) / len(runs) for runs in sides)
    variances = np.array(
        [(2 * runs @ (weights * difference)).var(ddof=1) / len(runs) for runs in sides]
    )
    df = variances.sum() ** 2 / (variances**2 / [len(runs) - 1 for runs in sides]).sum()
    margin = stdtrit(df, 0.95) * np.sqrt(variances.sum())
    bounds = (difference**2 - bias) @ weights + np.array([-margin, margin])
    return np.ptp(np.sqrt(np.maximum(bounds, 0)))


def compute_true_values(family, aligned, errors, simulation_count, noise_ratio):
    time = FAMILIES[family].time
    reference = CurveDraws(compute_true_curve(family, aligned)[None], None, np.ones((1, len(time))))
    curve = compute_true_curve(family, aligned and simulation_count > 1, **errors)
    noise = reference.noise * (noise_ratio if simulation_count > 1 else 0)
    simulation = CurveDraws(curve[None], None, noise)
    return np.array(
        [METRICS[name].function(reference, simulation, time)[0] for name in METRIC_NAMES]
    )


def run_coverage_cell(family, design, error_size, cause, trial_count, seed):
    rng, time = np.random.default_rng(seed), FAMILIES[family].time
    errors = {cause: compute_error_size(family, cause, error_size)}
    noise_ratio = NOISE_RATIOS[error_size]
    intervals, baseline_widths = [], []
    for _ in range(trial_count):
        reference = draw_family_runs(family, design[0], rng)
        simulation = compute_true_curve(family, **errors)[None]
        if design[1] > 1:
            simulation = draw_family_runs(family, design[1], rng, noise=noise_ratio, **errors)
        comparison = compare_runs(reference, simulation, time, rng)
        intervals.append([comparison.estimate_metric(METRICS[name]).ends for name in METRIC_NAMES])
        baseline_widths.append(compute_baseline_width(reference, simulation, time))
    low, high = np.transpose(intervals)
    widths = {"rms_error": np.median(high[0] - low[0]) / np.median(baseline_widths)}
    cell = {"family": family, "design": "{} + {}".format(*design), "error": error_size}
    rows = []
    for aligned in (False, True) if FAMILIES[family].aligned else (False,):
        truth = compute_true_values(family, aligned, errors, design[1], noise_ratio)[:, None]
        coverages = ((low <= truth + 1e-12) & (truth - 1e-12 <= high)).mean(axis=1)
        cell |= {"cause": cause, "truth": "aligned" if aligned else "plain"}
        rows += [
            cell | {"metric": name, "coverage": coverage, "width": widths.get(name, np.nan)}
            for name, coverage in zip(METRIC_NAMES, coverages, strict=True)
        ]
    return rows


def run_diagnosis_cell(family, design, cause, trial_count, seed):
    """Return the rates of reporting the injected ``cause``, another cause, and an outlier.

    The cause "noise" multiplies the noise by 4.
    """
    rng, time = np.random.default_rng(seed), FAMILIES[family].time
    errors = {cause: compute_error_size(family, cause, 3)} if cause in CAUSES else {}
    outcomes = []
    for _ in range(trial_count):
        reference = draw_family_runs(family, design[0], rng)
        simulation = compute_true_curve(family, bool(FAMILIES[family].aligned), **errors)[None]
        if design[1] > 1:
            simulation = draw_family_runs(
                family, design[1], rng, noise=4 if cause == "noise" else 1, **errors
            )
        comparison = compare_runs(reference, simulation, time, rng)
        kinds = {reported.kind for reported in find_causes(comparison)}
        outcomes.append(
            {
                "right": not kinds if cause == "none" else cause in kinds,
                "another named": bool(kinds - {cause}),
                "false outlier": find_outlier(reference, time) is not None,
            }
        )
    cell = {"family": family, "design": "{} + {}".format(*design), "cause": cause}
    return [cell | pd.DataFrame(outcomes).mean().to_dict()]


def tabulate_cells(run_cell, cells, trial_count):
    cell_rows = Parallel()(
        delayed(run_cell)(*cell, trial_count, seed) for seed, cell in enumerate(cells)
    )
    table = pd.DataFrame([row for rows in cell_rows for row in rows])
    group_by_family = {family: group for group in GROUPS for family in GROUPS[group]}
    table.insert(0, "families", table.family.map(group_by_family))
    return table


def measure_coverage(families, trial_count):
    cells = [
        (family, design, error_size, CAUSES[(i + j + k) % len(CAUSES)])
        for (i, family), (j, design), (k, error_size) in product(
            enumerate(families), enumerate(DESIGNS), enumerate(NOISE_RATIOS)
        )
    ]
    return tabulate_cells(run_coverage_cell, cells, trial_count)


def measure_diagnosis_accuracy(families, trial_count):
    cells = [
        *product(families, [(5, 5)], ("none", *CAUSES, "noise")),
        *product(families, [(3, 1)], ("none",)),
    ]
    return tabulate_cells(run_diagnosis_cell, cells, trial_count)


def summarise_coverage(cells, group_column):
    return cells.groupby(group_column, sort=False).agg(
        **{
            "cells": ("coverage", "size"),
            "share at 0.85": ("coverage", lambda coverage: (coverage >= 0.85).mean()),
            "lowest coverage": ("coverage", "min"),
            "median coverage": ("coverage", "median"),
            "median width": ("width", "median"),
        }
    )


def summarise_diagnoses(cells):
    return cells.groupby(["families", "design", "cause"], sort=False).agg(
        **{
            "right": ("right", "mean"),
            "in the worst family": ("right", "min"),
            "another named": ("another named", "mean"),
            "false outlier": ("false outlier", "mean"),
        }
    )


def run(output_directory: Path, quick: bool) -> None:
    families = list(FAMILIES)[: 2 if quick else None]
    cells = measure_coverage(families, 3 if quick else 150)
    target_cells = cells[cells.metric.isin(TARGET_METRICS)]
    with_total = pd.concat([target_cells, target_cells.assign(families="all")])
    coverage_tables = {
        "metric_coverage_cells": cells,
        "metric_coverage": summarise_coverage(with_total, "families"),
        "metric_coverage_metrics": summarise_coverage(cells, "metric"),
        "metric_coverage_designs": summarise_coverage(target_cells, "design"),
        "metric_coverage_misses": cells[cells.coverage < 0.85],
    }
    for name, table in coverage_tables.items():
        write_table(table, output_directory, name)
    diagnosis_cells = measure_diagnosis_accuracy(families, 3 if quick else 80)
    write_table(diagnosis_cells, output_directory, "diagnosis_cells")
    write_table(summarise_diagnoses(diagnosis_cells), output_directory, "diagnosis")
