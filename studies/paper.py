"""The five experiments of Yang et al. (2026), each repeated over many seeds.

Prespecified criteria: a claim is a bound on one statistic per seed. It "holds" if at least 90% of
seeds meet the bound, "holds on average" if the mean meets it by two standard errors, and otherwise
"fails". "Nearly the same" means within 0.02. A method is "sensible" if it scores S1 above 0.5 and
above S2; its margin is the smaller of those two differences.
"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from time import process_time
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure

import bayesval as bv
from bayesval.studies import METHODS, Scenario, force_load, sine
from studies.output import COLOURS, MARKERS, write_figure, write_table

SCORE_TOLERANCE = 0.02
SAMPLE_SIZES = (10, 20, 30, 50, 100)
COMPARISON_RUN_COUNTS = (10, 30, 50)
EXAMPLES = {"force": force_load(0.03), "sine": sine(2)}


class Claim(NamedTuple):
    """The claim that ``value`` is above (``operator`` is ">") or below ("<") ``bound``."""

    experiment: str
    quantity: str
    operator: str
    bound: float
    value: float


class Point(NamedTuple):
    """One score for the figure."""

    panel: str
    line: str
    x: int
    score: float


def run(output_directory: Path, quick: bool) -> None:
    records_by_seed = Parallel()(
        delayed(run_experiments)(seed) for seed in range(4 if quick else 200)
    )
    records = [record for seed_records in records_by_seed for record in seed_records]
    # MCMC runs in this process so that the model compiles once, and is skipped in quick mode.
    records += [
        claim for seed in range(0 if quick else 5) for claim in run_force_mcmc_experiment(seed)
    ]
    claims, points = (
        pd.DataFrame([record for record in records if type(record) is kind])
        for kind in (Claim, Point)
    )
    write_table(evaluate_claims(claims), output_directory, "paper_claims")
    write_figure(plot_experiments(points), output_directory, "paper")


def run_experiments(seed: int) -> list[Claim | Point]:
    rng = np.random.default_rng(seed)
    records: list[Claim | Point] = [*run_force_experiment(rng), *run_uncertainty_experiment(rng)]
    for experiment, example in product(
        (run_window_experiment, run_sample_size_experiment), EXAMPLES.items()
    ):
        records += experiment(*example, rng)
    return [*records, *run_feature_experiment(rng)]


def compute_band_width(result: bv.Result, side: str) -> float:
    band = result.curves.sel(side=side)
    return float((band["upper"] - band["lower"]).mean())


def draw_force_runs(run_count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Draw ``run_count`` runs each of the reference, S1 and S2."""
    scenario = EXAMPLES["force"]
    return [
        process(scenario.time, run_count, rng)
        for process in (scenario.reference, scenario.reference, scenario.simulation)
    ]


def run_uncertainty_experiment(rng: np.random.Generator) -> Iterator[Claim]:
    first, second, third = (
        bv.validate(*scenario.draw(10, random_seed=rng.integers(2**32)), time=scenario.time)
        for scenario in map(sine, (1, 2, 3))
    )
    for setting, result, side in (2, second, "simulation"), (3, third, "reference"):
        quantity = f"sine: {side}'s band, setting {setting} less setting 1"
        yield Claim(
            "uncertainty",
            quantity,
            ">",
            0,
            compute_band_width(result, side) - compute_band_width(first, side),
        )


def run_force_experiment(rng: np.random.Generator) -> Iterator[Claim]:
    reference, *models = draw_force_runs(10, rng)
    s1, s2 = (bv.validate(reference, model, time=EXAMPLES["force"].time) for model in models)
    yield Claim("force load", "score, S1 less S2", ">", 0, s1.credibility - s2.credibility)
    width_difference = compute_band_width(s2, "simulation") - compute_band_width(s1, "simulation")
    yield Claim("force load", "band in kN, S2 less S1", ">", 0, width_difference)


def run_force_mcmc_experiment(seed: int) -> Iterator[Claim]:
    """Refit the MAP experiment's runs by MCMC, with the noise sd as a proxy for the band width."""
    reference, *models = draw_force_runs(10, np.random.default_rng(seed))
    options = {"time": EXAMPLES["force"].time, "inference": "mcmc", "random_seed": seed}
    results = [bv.validate(reference, model, **options) for model in models]
    s1, s2 = (result.tree["posterior"].to_dataset().sel(side="simulation") for result in results)
    score_difference = s1.credibility_given_runs.mean() - s2.credibility_given_runs.mean()
    noise_difference = np.sqrt(s2.noise_variance).mean() - np.sqrt(s1.noise_variance).mean()
    unconverged_count = sum(len(result.unconverged) for result in results)
    yield Claim(
        "force load, MCMC", "posterior mean score, S1 less S2", ">", 0, score_difference.item()
    )
    yield Claim("force load, MCMC", "noise in kN, S2 less S1", ">", 0, noise_difference.item())
    yield Claim("force load, MCMC", "unconverged fits (our check)", "<", 1, unconverged_count)


def run_window_experiment(
    example: str, scenario: Scenario, rng: np.random.Generator
) -> Iterator[Claim | Point]:
    sides = scenario.draw(10, random_seed=rng.integers(2**32))
    scores, seconds = {}, {}
    for size in rng.permutation([20, 50]).tolist():  # random order, to balance cache warm-up
        start = process_time()
        scores[size] = bv.validate(*sides, time=scenario.time, window=size).credibility
        seconds[size] = process_time() - start
        yield Point("Window", example, size, scores[size])
    change = abs(scores[20] - scores[50])
    yield Claim(
        "window", f"{example}: change of score, 20 against 50", "<", SCORE_TOLERANCE, change
    )
    yield Claim(
        "window", f"{example}: time at 20 over time at 50", "<", 1, seconds[20] / seconds[50]
    )


def run_sample_size_experiment(
    example: str, scenario: Scenario, rng: np.random.Generator
) -> Iterator[Claim | Point]:
    reference, simulation = scenario.draw(100, random_seed=rng.integers(2**32))
    for growing_side in "simulation", "both":
        scores = []
        for run_count in SAMPLE_SIZES:
            sides = reference[: run_count if growing_side == "both" else 10], simulation[:run_count]
            scores.append(bv.validate(*sides, time=scenario.time).credibility)
            yield Point("Sample size", f"{example}, growing {growing_side}", run_count, scores[-1])
        quantity = f"{example}: range of score, growing {growing_side} from 10 to 100"
        yield Claim("sample size", quantity, "<", SCORE_TOLERANCE, np.ptp(scores))


def run_feature_experiment(rng: np.random.Generator) -> Iterator[Claim | Point]:
    claimed_operators = {("gp", run_count): ">" for run_count in COMPARISON_RUN_COUNTS} | {
        ("features", 10): "<",
        ("features", 50): ">",
    }
    time = EXAMPLES["force"].time
    for run_count in COMPARISON_RUN_COUNTS:
        reference, *models = draw_force_runs(run_count, rng)
        for name in "gp", "features":
            s1, s2 = (
                METHODS[name].assess(reference, model, time=time, permutations=0).score
                for model in models
            )
            yield Point("Against features", f"{name}, S1", run_count, s1)
            yield Point("Against features", f"{name}, S2", run_count, s2)
            if operator := claimed_operators.get((name, run_count)):
                quantity = f"force: margin of {name} at {run_count} runs"
                yield Claim("against features", quantity, operator, 0, min(s1 - 0.5, s1 - s2))


def evaluate_claims(claims: pd.DataFrame) -> pd.DataFrame:
    """Summarise each claim over the seeds, and classify it by the prespecified criteria."""
    claims = claims.assign(
        claim=claims.operator + claims.bound.map(" {:g}".format),
        margin=(claims.value - claims.bound) * claims.operator.map({">": 1, "<": -1}),
    )
    groups = claims.groupby(["experiment", "quantity", "claim"], sort=False)
    table = groups.value.agg(seeds="size", mean="mean", error="sem")
    table["share met"] = groups.margin.agg(lambda margins: (margins > 0).mean())
    mean_verdict = np.where(groups.margin.mean() > 2 * table.error, "holds on average", "fails")
    table["verdict"] = np.where(table["share met"] >= 0.9, "holds", mean_verdict)
    return table


def plot_experiments(points: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(11, 7.5), layout="constrained")
    top, bottom = figure.subfigures(2, height_ratios=(4, 5))
    panels = top.subplots(1, 4)
    examples = {f"Sine, setting {setting}": (sine(setting), "x", "y") for setting in (1, 2, 3)}
    examples["Force-load stand-in, S2"] = EXAMPLES["force"], "Time (s)", "Force (kN)"
    for axes, (title, (scenario, x_label, y_label)) in zip(panels, examples.items(), strict=True):
        curves = bv.validate(*scenario.draw(10), time=scenario.time).curves.squeeze()
        for side, colour, line in ("reference", COLOURS[1], "-"), ("simulation", COLOURS[2], "--"):
            band, label = curves.sel(side=side), f"{side}: mean and 95% band, at one seed"
            axes.plot(scenario.time, band["mean"], line, c=colour, lw=1, label=label)
            axes.fill_between(scenario.time, band["lower"], band["upper"], fc=colour, alpha=0.25)
        axes.set(title=title, xlabel=x_label, ylabel=y_label)
    for axes in panels[1:3]:
        axes.sharey(panels[0])
    panels[0].autoscale()
    top.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)

    groups = points.groupby("panel", sort=False)
    for axes, (title, panel) in zip(bottom.subplots(1, 3), groups, strict=True):
        for style_index, (label, line) in enumerate(panel.groupby("line")):
            scores = line.groupby("x").score
            mean, style = (
                scores.mean(),
                {"c": COLOURS[style_index], "marker": MARKERS[style_index], "mfc": "none"},
            )
            axes.errorbar(mean.index, mean, scores.std(), capsize=3, label=label, **style)
        x_label = "Times in a window" if title == "Window" else "Runs"
        axes.set(
            title=title, xlabel=x_label, ylabel="Score ± standard deviation", xticks=mean.index
        )
        axes.legend(fontsize="small", loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=2)
    return figure
