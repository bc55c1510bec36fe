"""Measure the error rates of limits on metrics, and the decision rate after the forecast runs.

For the error rates, the limit equals the metric's true value, so every decision is an error. The
simulation's error is 1.5 or 3 standard deviations of a run, and its cause varies between cells.
"""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import bayesval as bv
from bayesval import size_limits
from bayesval.data.curves import CurveDraws
from bayesval.inference.metric_limits import decide_limit
from bayesval.metrics.registry import METRICS
from studies.calibration import run_cells_in_parallel
from studies.error_families import (
    CAUSES,
    DEVELOPMENT_SET,
    FAMILIES,
    HELD_OUT,
    compute_error_size,
    compute_true_curve,
    draw_family_runs,
)
from studies.metric_coverage import compare_runs
from studies.output import write_table

METRIC_NAMES = ("rms_error", "bias", "gain", "delay", "peak_error", "skill", "iso18571")
RUN_COUNTS = ((3, 1), (3, 3), (10, 10), (30, 30))  # of the reference and the simulation


def measure_error_rates(family, run_counts, trial_count, seed):
    """Return the rates of false "valid" and false "invalid" for each metric."""
    rng, time, cause = np.random.default_rng(seed), FAMILIES[family].time, CAUSES[seed // 5 % 4]
    errors = {cause: compute_error_size(family, cause, (1.5, 3)[seed // 2 % 2])}
    # Aligned runs estimate the curve at their mean timing.
    is_aligned = bool(FAMILIES[family].aligned)
    true_curves = [
        compute_true_curve(family, is_aligned, **side_errors)[None] for side_errors in ({}, errors)
    ]
    true_sides = [CurveDraws(curve, None, None) for curve in true_curves]
    limits = {name: METRICS[name].function(*true_sides, time)[0] for name in METRIC_NAMES}
    reference_count, simulation_count = run_counts
    rows = []
    for _ in range(trial_count):
        simulation = (
            true_curves[1]
            if simulation_count == 1
            else draw_family_runs(family, simulation_count, rng, **errors)
        )
        comparison = compare_runs(
            draw_family_runs(family, reference_count, rng), simulation, time, rng
        )
        for name, limit in limits.items():
            bounds = (limit, np.inf) if METRICS[name].ideal_value else (-np.inf, limit)
            draws = comparison.estimate_metric(METRICS[name]).draws
            decision = (
                "inconclusive"
                if draws is None
                else decide_limit(draws, *bounds, 0.05, 0.05, reference_count - 1)[0]
            )
            rows.append((name, decision == "valid", decision == "invalid"))
    rates = pd.DataFrame(rows, columns=["metric", "valid", "invalid"]).groupby("metric").mean()
    return rates.assign(family=family, runs=f"{reference_count} + {simulation_count}")


def measure_forecast_decisions(family, metric_name, trial_count, seed):
    """Return whether each inconclusive trial of 3 runs is decided after ``runs_needed`` more."""
    rng, time = np.random.default_rng(seed), FAMILIES[family].time
    sd = compute_error_size(family, "offset", 1)
    simulation = compute_true_curve(family, offset=sd / 2)

    def compute_verdict(reference, random_seed):
        return bv.validate(
            reference, simulation, time=time, missing="none", draws=250, random_seed=random_seed
        ).verdict(limits={metric_name: sd})

    rows = []
    for trial_index in range(trial_count):
        reference = draw_family_runs(family, 3, rng)
        runs_needed = compute_verdict(reference, trial_index).runs_needed
        if runs_needed and len(reference) + runs_needed <= size_limits.RUNS:
            extended = np.vstack([reference, draw_family_runs(family, runs_needed, rng)])
            decision = compute_verdict(extended, trial_index).decision
            rows.append((metric_name, runs_needed, decision != "inconclusive"))
    return pd.DataFrame(rows, columns=["metric", "runs asked", "settled"])


def run(output_directory: Path, quick: bool) -> None:
    families = [*DEVELOPMENT_SET, *HELD_OUT][: 1 if quick else None]
    cells = pd.concat(
        run_cells_in_parallel(
            measure_error_rates, product(families, RUN_COUNTS), 1 if quick else 100
        )
    )
    write_table(cells, output_directory, "limit_cells")
    rates = cells.groupby("metric")[["valid", "invalid"]]
    table = rates.agg(["mean", "max"]).loc[list(METRIC_NAMES)]
    table.columns = [f'wrong "{decision}", {statistic}' for decision, statistic in table.columns]
    # At a true rate of 5%, a cell of 100 trials exceeds 11% with a probability below 0.01.
    table["cells over 0.11"] = (
        (cells[["valid", "invalid"]] > 0.11).any(axis=1).groupby("metric").sum()
    )
    write_table(table, output_directory, "limit_rates")

    conditions = product(families, ("rms_error", "bias", "peak_error"))
    trials = pd.concat(
        run_cells_in_parallel(measure_forecast_decisions, conditions, 2 if quick else 40)
    )
    table = trials.groupby("metric").agg(
        campaigns=("settled", "size"),
        **{"median runs asked": ("runs asked", "median")},
        settled=("settled", "mean"),
    )
    write_table(table, output_directory, "limit_runs_needed")
