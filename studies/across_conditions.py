"""Coverage of the intervals across conditions, and error rates of the verdict over many cases.

Each data set has a measured and a predicted value at each condition. The `ASSUMED` families satisfy
the method's assumptions. The others violate one, and `HELD_OUT` was not used to select the method.
"""

from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import bayesval as bv
from bayesval.conditions.accuracy import estimate_accuracy
from bayesval.conditions.pairs import Pair
from studies.calibration import run_cells_in_parallel
from studies.output import write_table

CONDITION_COUNTS = (5, 12, 40)
BIAS = 0.1  # mean of log(predicted / true), excluding the trend


def draw_standard_normal(rng, size):
    return rng.standard_normal(size)


class Family(NamedTuple):
    """A data-generating process, with sds on the log scale and conditions in [0, 1]."""

    model_sd: float = 0.1
    measurement_sd: float = 0.05
    stated_sd: float | None = None  # defaults to measurement_sd
    trend: Callable = lambda x: 0 * x[:, 0]
    sd_factor: Callable = lambda x: 1
    draw_errors: Callable = draw_standard_normal
    variable_count: int = 1
    has_shared_error: bool = False
    declared_independent: bool = False  # passed as independent_errors
    run_count: int = 1  # per measured value; above 1, the runs give its standard error
    pair_count: int = 1  # per condition


def compute_linear_trend(x):
    return 0.4 * (x[:, 0] - 0.5)


ASSUMED = {
    "plain": Family(),
    "exact experiments": Family(measurement_sd=0),
    "experiments swallow the scatter": Family(0.01, 0.1),
    "one error shared by all tests": Family(0.03, 0.08, has_shared_error=True),
    "declared independent": Family(declared_independent=True),
    "declared independent, swallowed": Family(0.01, 0.1, declared_independent=True),
    "three runs a case": Family(0.03, 0.1, run_count=3),
    "three pairs a condition": Family(pair_count=3, declared_independent=True),
    "large scatter": Family(0.5, 0.2, declared_independent=True),
    "linear trend": Family(0.04, 0.02, trend=compute_linear_trend, declared_independent=True),
    "three variables": Family(
        0.04, 0.02, trend=lambda x: (x - 0.5) @ [0.3, -0.2, 0], variable_count=3
    ),
    "parabola": Family(0.03, 0, trend=lambda x: 1.2 * (x[:, 0] - 0.5) ** 2),
}
MISSPECIFIED = {
    "heavy tails": Family(
        0.07, 0, draw_errors=lambda rng, size: rng.standard_t(3, size).clip(-15, 15)
    ),
    "skewed": Family(0.1, 0, draw_errors=lambda rng, size: rng.exponential(1, size) - 1),
    "one case in ten far off": Family(
        0.04,
        0,
        draw_errors=lambda rng, size: (
            draw_standard_normal(rng, size) + 8 * (rng.random(size) < 0.1)
        ),
    ),
    "saturating trend": Family(0.03, 0, trend=lambda x: -0.4 * np.exp(-5 * x[:, 0])),
    "wave": Family(0.03, 0, trend=lambda x: 0.15 * np.sin(9 * x[:, 0])),
    "change of regime": Family(0.03, 0, trend=lambda x: 0.25 * (x[:, 0] > 0.7)),
    "interaction": Family(0.03, 0, trend=lambda x: np.prod(x - 0.5, axis=1), variable_count=2),
    "growing scatter": Family(0.1, 0, sd_factor=lambda x: 0.3 + 1.4 * x[:, 0]),
    "uncertainty overstated twofold": Family(0.1, 0.05, stated_sd=0.1, declared_independent=True),
    "shared error, declared independent": Family(
        0.03, 0.08, has_shared_error=True, declared_independent=True
    ),
}
HELD_OUT = {
    "Laplace tails": Family(0.07, 0.03, draw_errors=lambda rng, size: rng.laplace(size=size)),
    "skewed downwards": Family(0.05, 0, draw_errors=lambda rng, size: 4 - rng.gamma(4, size=size)),
    "two kinds of fuel": Family(
        0.03,
        0,
        draw_errors=lambda rng, size: draw_standard_normal(rng, size) + rng.choice([-3, 3], size),
    ),
    "cubic": Family(0.03, 0, trend=lambda x: 2 * (x[:, 0] - 0.5) ** 3),
    "kink": Family(0.03, 0, trend=lambda x: 0.5 * np.maximum(x[:, 0] - 0.6, 0)),
    "bump in two variables": Family(
        0.04,
        0.02,
        trend=lambda x: 0.2 * np.exp(-8 * ((x - 0.5) ** 2).sum(axis=1)),
        variable_count=2,
    ),
}
FAMILIES = ASSUMED | MISSPECIFIED | HELD_OUT


def draw_model_errors(family, x, rng):
    """Draw log(predicted / true) at the conditions ``x``, of shape (condition, variable)."""
    return (
        BIAS
        + family.trend(x)
        + family.model_sd * family.sd_factor(x) * family.draw_errors(rng, len(x))
    )


def simulate_accuracy(family, condition_count, rng):
    """Simulate a data set at random conditions, and return its estimated accuracy."""
    x = rng.random((condition_count, family.variable_count))
    true_values = 100 * np.exp(x[:, 0])
    predicted = (true_values * np.exp(draw_model_errors(family, x, rng))).repeat(family.pair_count)
    x, true_values = x.repeat(family.pair_count, axis=0), true_values.repeat(family.pair_count)
    noise = family.measurement_sd * draw_standard_normal(
        rng, (1 if family.has_shared_error else len(x), family.run_count)
    )
    runs = true_values[:, None] * np.exp(noise - family.measurement_sd**2 / 2)
    if family.run_count > 1:
        standard_errors = runs.std(axis=1, ddof=1) / np.sqrt(family.run_count)
        rows = zip(
            map(label_conditions, x), runs.mean(axis=1), predicted, standard_errors, strict=True
        )
        return estimate_accuracy("value", "", [Pair("", *row) for row in rows])
    return bv.across(
        runs[:, 0],
        predicted,
        at=label_conditions(x.T),
        measurement_uncertainty=f"{100 * (family.stated_sd or family.measurement_sd)}%",
        independent_errors=family.declared_independent,
    )


def label_conditions(x):
    return {f"x{index}": 1 + value for index, value in enumerate(x)}


def measure_coverage(family_name, condition_count, replications, seed):
    """Return the coverage of each 90% interval, as a table row."""
    family, rng = FAMILIES[family_name], np.random.default_rng(seed)
    population = rng.random((400_000, family.variable_count))
    errors = draw_model_errors(family, population, rng)
    true_bias_factor, true_scatter = np.exp(errors).mean(), 100 * errors.std()

    def covers_truth(estimate, truth):
        return estimate.ends[0] <= truth <= estimate.ends[1]

    def predict_error(accuracy, x):
        error = 100 * np.expm1(draw_model_errors(family, x[None], rng)[0])
        return accuracy.expect(label_conditions(x)).error, error

    rows = []
    for _ in range(replications):
        accuracy = simulate_accuracy(family, condition_count, rng)
        x = rng.random(family.variable_count)
        tested_conditions = np.array([list(pair.at.values()) for pair in accuracy.pairs]) - 1
        low, high = tested_conditions[:, 0].min(), tested_conditions[:, 0].max()
        design_matrix = np.c_[tested_conditions, np.ones(len(tested_conditions))]
        slope = np.linalg.lstsq(design_matrix, family.trend(tested_conditions))[0][0]
        estimate, error = predict_error(accuracy, x)
        rows.append(
            {
                "bias factor": covers_truth(accuracy.bias_factor, true_bias_factor),
                "scatter": covers_truth(accuracy.scatter, true_scatter),
                "trend": covers_truth(accuracy.trends["x0"], 100 * np.expm1(slope * (high - low))),
                "untested": covers_truth(estimate, error),
                "at the top": covers_truth(*predict_error(accuracy, np.append(high, x[1:]))),
                "beyond": covers_truth(*predict_error(accuracy, np.append(1.5, x[1:]))),
                "below its upper end": error <= estimate.ends[1],
            }
        )
    coverages = pd.DataFrame(rows).mean().to_dict()
    return {"family": family_name, "conditions": condition_count} | coverages


def measure_verdict_rates(case_count, count_at_limit, shared_sd, replications, seed):
    """Return plan verdict rates, with 3 runs per case and ``count_at_limit`` biases at the limit.

    With all cases at the limit, "invalid" is an error. With one at the limit and the others exact,
    "valid" is an error. ``shared_sd`` is the stated sd of a measurement error common to all cases.
    """
    rng, time, rows = np.random.default_rng(seed), np.linspace(0, 1, 20), []
    truth = 100 * np.sin(3 * time)
    for replication in range(replications):
        measured = truth + rng.normal(0, shared_sd)
        case_tables = [
            {
                "reference": measured + rng.normal(0, 0.5, (3, 1)) + rng.normal(0, 0.2, (3, 20)),
                "simulation": truth + 3 * (case < count_at_limit),
            }
            for case in range(case_count)
        ]
        defaults = {"time": time, "missing": "none", "random_seed": replication, "draws": 500}
        defaults["measurement_uncertainty"] = shared_sd
        plan = {"case": case_tables, "defaults": defaults, "accept": {"limits": {"bias": 3}}}
        plan_result = bv.run_plan(plan, workers=1, progressbar=False)
        any_case_invalid = any(
            case.verdict.decision == "invalid" for case in plan_result.cases.values()
        )
        rows.append(
            (plan_result.decision == "valid", plan_result.decision == "invalid", any_case_invalid)
        )
    rates = pd.DataFrame(rows, columns=["valid", "invalid", "some case invalid alone"]).mean()
    return {
        "cases": case_count,
        "at the limit": count_at_limit,
        "shared error": shared_sd,
    } | rates.to_dict()


def run(output_directory: Path, quick: bool) -> None:
    designs = product(FAMILIES, CONDITION_COUNTS[: 1 if quick else None])
    cells = pd.DataFrame(run_cells_in_parallel(measure_coverage, designs, 2 if quick else 1000))
    write_table(cells, output_directory, "across_cells")
    by_family = cells.drop(columns="conditions").groupby("family", sort=False)
    write_table(
        by_family.agg(lambda coverages: " / ".join(map("{:.2f}".format, coverages))),
        output_directory,
        "across",
    )
    plans = [(5, 1, 0), (5, 5, 0), (5, 5, 0.5)]
    verdicts = run_cells_in_parallel(
        measure_verdict_rates, plans[: 1 if quick else None], 1 if quick else 200
    )
    write_table(pd.DataFrame(verdicts), output_directory, "across_verdicts")
