"""False alarms, power and ranking accuracy of bayesval, the GP score and every baseline.

Prespecified design:

- Each discrepancy has sizes 1 and 2. All methods are applied to the same draws.
- "Equal size" is each method's permutation test at 10%, the lowest level attainable by 3 + 3 runs.
- Ranking accuracy is the fraction of correctly ordered pairs, among three simulations of sizes 0, 1
  and 2 that are scored against one reference. A tie counts as half.
- A baseline beats the GP score, or loses to it, when the paired difference exceeds three standard
  errors.
"""

from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from joblib import Parallel, delayed
from matplotlib.figure import Figure

from bayesval.studies import METHODS, discrepancy, run_study
from bayesval.studies.scenarios import DISCREPANCIES
from bayesval.studies.tables import compute_mean_and_standard_error
from studies.output import COLOURS, MARKERS, write_figure, write_table

RUN_COUNTS = (3, 5, 10, 30)
EFFECT_SIZES = (1, 2)
COMMON_ALPHA = 0.1
BAYESVAL_METHODS = ["bayesval", "gp"]


def run(output_directory: Path, quick: bool) -> None:
    replications = 3 if quick else 200
    false_alarms = simulate_rejections({"none": discrepancy("bias", 0)}, 5 * replications).squeeze(
        "scenario"
    )
    invalid_scenarios = {
        f"{kind} {size}": discrepancy(kind, size)
        for kind, size in product(DISCREPANCIES, EFFECT_SIZES)
    }
    power = simulate_rejections(invalid_scenarios, replications)
    accuracy = measure_ranking_accuracy(replications)

    write_table(
        tabulate_rates(false_alarms.drop_vars("scenario")),
        output_directory,
        "comparison_false_alarms",
    )
    write_table(
        tabulate_rates(power.sel(rule="own", drop=True)), output_directory, "comparison_power_own"
    )
    write_table(
        tabulate_rates(power.sel(rule="equal size", drop=True)),
        output_directory,
        "comparison_power",
    )
    write_table(tabulate_rates(accuracy), output_directory, "comparison_ranking")
    mean_power = 100 * power.sel(rule="equal size", drop=True).mean(["scenario", "replication"])
    write_table(mean_power.to_pandas().T.round(1), output_directory, "comparison_mean_power")
    outcomes = {"power": power.sel(rule="equal size", drop=True), "ranking": accuracy}
    tables = {measure: compare_with_gp(values) for measure, values in outcomes.items()}
    write_table(pd.concat(tables, names=["measure"]), output_directory, "comparison_against_gp")
    write_figure(plot_comparison(power, accuracy), output_directory, "comparison")


def simulate_rejections(scenarios: dict, replications: int) -> xr.DataArray:
    study = run_study(
        METHODS, scenarios, runs=RUN_COUNTS, replications=replications, permutations=99
    )
    if (study.error != "").any():
        raise RuntimeError("a method raised an error, so its rates are not comparable")
    rules = [1 - study.accepted, study.p_value <= COMMON_ALPHA]
    return xr.concat(rules, pd.Index(["own", "equal size"], name="rule"))


def measure_ranking_accuracy(replications: int) -> xr.DataArray:
    coordinates = {
        "scenario": list(DISCREPANCIES),
        "runs": list(RUN_COUNTS),
        "replication": range(replications),
    }
    trials = enumerate(product(*coordinates.values()))
    accuracies = Parallel()(
        delayed(score_rankings)(kind, run_count, seed) for seed, (kind, run_count, _) in trials
    )
    coordinates["metric"] = list(METHODS)
    return xr.DataArray(
        np.reshape(accuracies, [len(axis) for axis in coordinates.values()]), coordinates
    )


def score_rankings(kind: str, run_count: int, seed: int) -> list[float]:
    """Return each method's fraction of correctly ordered pairs in one replication."""
    rng = np.random.default_rng(seed)
    scenario = discrepancy(kind, 0)
    reference = scenario.reference(scenario.time, run_count, rng)
    simulations = {
        str(size): discrepancy(kind, size).simulation(scenario.time, run_count, rng)
        for size in (0, *EFFECT_SIZES)
    }
    rankings = [
        method.rank(reference, simulations, time=scenario.time) for method in METHODS.values()
    ]
    return [
        np.mean(
            [
                (1 + np.sign(score[better] - score[worse])) / 2
                for better, worse in combinations(simulations, 2)
            ]
        )
        for score in rankings
    ]


def tabulate_rates(values: xr.DataArray) -> pd.DataFrame:
    """Tabulate percentages with their Monte Carlo errors, with one column per method."""
    mean, error = (100 * part.to_series() for part in compute_mean_and_standard_error(values))
    cells = mean.map("{:.0f}".format) + error.map(" ± {:.1f}".format)
    return cells.unstack("metric").reindex(cells.index.droplevel("metric").unique())[list(METHODS)]


def compare_with_gp(values: xr.DataArray) -> pd.DataFrame:
    """Tabulate, by scenario, where baselines beat the GP score, and its largest deficit."""
    advantage, standard_error = compute_mean_and_standard_error(
        values.drop_sel(metric=BAYESVAL_METHODS) - values.sel(metric="gp", drop=True)
    )
    baseline_wins, baseline_losses = advantage > 3 * standard_error, advantage < -3 * standard_error
    rows = {}
    for scenario in values.scenario.values:
        scenario_wins = baseline_wins.sel(scenario=scenario)
        scenario_advantage = advantage.sel(scenario=scenario)
        max_advantage = scenario_advantage.isel(scenario_advantage.argmax(...))
        winners = []
        for name in scenario_wins.metric.values[scenario_wins.any("runs")]:
            run_counts = scenario_wins.runs.values[scenario_wins.sel(metric=name)]
            winners.append(f"{name} ({', '.join(map(str, run_counts))})")
        location = f"{max_advantage.metric.item()}, {max_advantage.runs.item()}"
        deficit = f"{100 * max_advantage.item():.0f} ({location})"
        rows[scenario] = {
            "gp wins": int(baseline_losses.sel(scenario=scenario).sum()),
            "gp loses": int(scenario_wins.sum()),
            "beaten by (at N)": "; ".join(winners) or None,
            "widest deficit, points": deficit if winners else None,
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("scenario")


def plot_comparison(power: xr.DataArray, accuracy: xr.DataArray) -> Figure:
    figure = Figure(figsize=(11, 9), layout="constrained")
    grid = figure.subplots(4, len(DISCREPANCIES), sharex=True, sharey="row")
    for column, kind in zip(grid.T, DISCREPANCIES, strict=True):
        panels = {
            "Power, own rule, size 2": power.sel(rule="own", scenario=f"{kind} 2"),
            "Power, 10% test, size 1": power.sel(rule="equal size", scenario=f"{kind} 1"),
            "Power, 10% test, size 2": power.sel(rule="equal size", scenario=f"{kind} 2"),
            "Ranking accuracy": accuracy.sel(scenario=kind),
        }
        for axes, (label, values) in zip(column, panels.items(), strict=True):
            for name, colour, marker in zip(METHODS, COLOURS, MARKERS, strict=True):
                style = (
                    {"lw": 2.2, "elinewidth": 1, "zorder": 3}
                    if name in BAYESVAL_METHODS
                    else {"lw": 1}
                )
                mean, error = compute_mean_and_standard_error(values.sel(metric=name))
                axes.errorbar(
                    RUN_COUNTS, mean, error, c=colour, marker=marker, ms=4, label=name, **style
                )
            axes.set(xscale="log", xlabel="Runs a side", ylabel=label)
            axes.set_xticks(RUN_COUNTS, map(str, RUN_COUNTS))
            axes.minorticks_off()
            axes.label_outer()
        column[0].set_title(kind)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=9)
    return figure
