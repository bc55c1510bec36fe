"""The methods for static outputs, on synthetic data with known truth.

Directional bias: 140 experiments in 4 groups, one observation each, as in Ling & Mahadevan (2013),
with their tolerances. The data, groups and priors differ from that paper's, and so do the results.

Size and power: the parametric tests of Tang & Wang (2002), and the distribution-free tests.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from bayesval import static
from studies.output import COLOURS, MARKERS, write_figure, write_table

PREDICTED_SD, TOLERANCE, EXPERIMENT_COUNT = 0.0203, 0.025, 35
# The true error's mean and standard deviation, in units of PREDICTED_SD.
GROUPS = {"valid": (0, 1), "biased": (1, 1), "one-sided": (1, 0.3), "far off": (3, 1)}

SAMPLE_SIZES = ((5, 6), (25, 25))
RANK_TESTS = (static.smirnov_test, static.rank_sum_test, static.mood_test, static.runs_test)
# (reference distribution, its parametric tests, simulation distributions by name)
FAMILIES = {
    "exponential": (
        stats.expon(),
        (static.exponential_test, static.ratio_test),
        {
            "valid": stats.expon(),
            "mean ×2": stats.expon(scale=2),
            "mean ×4": stats.expon(scale=4),
            "wears out": stats.gamma(4, scale=1 / 4),
        },
    ),
    "uniform": (
        stats.uniform(),
        (static.uniform_test,),
        {
            "valid": stats.uniform(),
            "shift ¼": stats.uniform(0.25),
            "shift ½": stats.uniform(0.5),
            "width ×2": stats.uniform(-0.5, 2),
        },
    ),
    # The simulation is valid, but the data violate the tests' exponential assumption.
    "lognormal": (
        stats.lognorm(1.5),
        (static.exponential_test, static.ratio_test),
        {"valid": stats.lognorm(1.5)},
    ),
}


def run(output_directory: Path, quick: bool) -> None:
    rng = np.random.default_rng(0)
    bias = measure_directional_bias(5 if quick else 200, rng)
    power = measure_size_and_power(10 if quick else 500, rng)
    write_table(_pivot_rates(bias, "method", "group"), output_directory, "static_bias")
    write_table(
        _pivot_rates(power, ["family", "runs", "truth"], "method"), output_directory, "static_power"
    )
    write_figure(plot_rates(bias, power), output_directory, "static_methods")


def measure_directional_bias(replications: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return the percentage of experiments rejected; for the area metric, of whole groups."""
    rows = []
    means = np.linspace(0.2, 0.8, EXPERIMENT_COUNT)  # damping ratios, which lie between 0 and 1
    group_model, model = (
        stats.norm(means, PREDICTED_SD),
        stats.norm(np.tile(means, (replications, 1)), PREDICTED_SD),
    )
    matched_threshold = static.matched_threshold(width=1, spread=PREDICTED_SD)
    for group, (bias, error_sd) in GROUPS.items():
        observations = means + PREDICTED_SD * rng.normal(
            bias, error_sd, (replications, EXPERIMENT_COUNT)
        )
        reliability = static.reliability_metric(observations, model, tolerance=TOLERANCE)
        interval = static.interval_test(
            observations,
            model,
            tolerance=TOLERANCE,
            spread_tolerance=0.005,
            bounds=(0, 1),
            spread_bounds=(0.001, 0.1),
        )
        results = {
            "z-test": static.z_test(observations, model),
            "equality, matched": static.equality_test(
                observations, model, bounds=(0, 1), threshold=matched_threshold
            ),
            "equality": static.equality_test(observations, model, bounds=(0, 1)),
            "interval": interval,
            "interval, directional": interval.directional,
            "reliability": reliability,
            "reliability, directional": reliability.directional,
        }
        rejected = {method: result.rejected for method, result in results.items()}
        rejected["area (whole group)"] = [
            static.area_metric(row, group_model).rejected for row in observations
        ]
        rows += [
            {"group": group, "method": method, **_compute_rejection_rate(rejections)}
            for method, rejections in rejected.items()
        ]
    return pd.DataFrame(rows)


def measure_size_and_power(replications: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return the percentage rejected at the 5% level. All tests use the same samples."""
    rows = []
    for family, (reference_distribution, tests, simulations) in FAMILIES.items():
        for reference_size, simulation_size in SAMPLE_SIZES:
            for truth, simulation_distribution in simulations.items():
                reference_samples = reference_distribution.rvs(
                    (replications, reference_size), random_state=rng
                )
                simulation_samples = simulation_distribution.rvs(
                    (replications, simulation_size), random_state=rng
                )
                case = {
                    "family": family,
                    "runs": f"{reference_size} + {simulation_size}",
                    "truth": truth,
                }
                for test in (*RANK_TESTS, *tests):
                    rejected = [
                        test(*pair).rejected
                        for pair in zip(reference_samples, simulation_samples, strict=True)
                    ]
                    rows.append(
                        {**case, "method": test.__name__, **_compute_rejection_rate(rejected)}
                    )
    return pd.DataFrame(rows)


def _compute_rejection_rate(rejected: np.ndarray | list[bool]) -> dict[str, float]:
    # The standard error is Agresti and Coull's, which does not vanish at 0% and 100%.
    trial_count = np.size(rejected)
    adjusted_rate = (np.sum(rejected) + 2) / (trial_count + 4)
    return {
        "rate": 100 * np.mean(rejected),
        "error": 100 * np.sqrt(adjusted_rate * (1 - adjusted_rate) / trial_count),
    }


def _pivot_rates(rates: pd.DataFrame, index: str | list[str], columns: str) -> pd.DataFrame:
    cells = rates.rate.map("{:.1f}".format) + " ± " + rates.error.map("{:.1f}".format)
    return rates.assign(cell=cells).pivot_table("cell", index, columns, "first", sort=False)


def plot_rates(bias: pd.DataFrame, power: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(11, 7.5), layout="constrained")
    figure.suptitle("Static methods on synthetic data (bars: two Monte Carlo errors)")
    top, *bottom = figure.subplot_mosaic("aa;bc").values()
    _plot_rate_panel(top, bias, "group", list(bias.method.unique()))
    top.set(title="Directional bias: 4 groups of 35 experiments", ylabel="failed (%)")
    top.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    for axes, family in zip(bottom, FAMILIES, strict=False):
        rates = power[(power.family == family) & (power.runs == "5 + 6")]
        _plot_rate_panel(axes, rates, "truth", list(power.method.unique()))
        axes.set(title=f"{family.capitalize()}: 5 real and 6 simulated", ylabel="rejected (%)")
        axes.legend(loc="upper left", ncols=2, frameon=False, fontsize="small")
    return figure


def _plot_rate_panel(axes, rates: pd.DataFrame, case_column: str, methods: list[str]) -> None:
    cases, by_method = rates[case_column].unique(), rates.groupby("method", sort=False)
    offsets = np.linspace(-0.3, 0.3, by_method.ngroups)
    for offset, (method, rows) in zip(offsets, by_method, strict=True):
        style_index = methods.index(method)
        positions = np.arange(len(cases)) + offset
        axes.errorbar(
            positions,
            rows.rate,
            2 * rows.error,
            fmt=MARKERS[style_index],
            c=COLOURS[style_index],
            label=method,
        )
    axes.axhline(5, color="grey", linestyle=":")
    axes.set(xticks=range(len(cases)), xticklabels=cases, ylim=(-3, 103))
