"""The paper's sine example under the hierarchical model, from 3 to 30 runs a side.

The paper's score depends on the number of runs. The population's credibility has one true value, to
which the posterior should converge. Each side is sampled once, and all cases reuse its draws.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure

import bayesval as bv
from bayesval.data.curves import CurveDraws
from bayesval.posterior.sampler.nuts import SamplerOptions
from bayesval.validation.population import compute_population_components
from studies.hierarchical_calibration import sample_one_chain
from studies.output import COLOURS, write_figure, write_table

TIME = bv.studies.sine().time
WAVE = np.sin(0.2 * np.pi * TIME)
# The paper's setting, the variance of the simulation's amplitude, and an added bias.
CASES = {"setting 1": (1, 0.25, 0), "setting 2": (2, 0.5, 0), "setting 2, biased by 1": (2, 0.5, 1)}


def run(output_directory: Path, quick: bool) -> None:
    run_counts, seed_count = ([3], 1) if quick else ([3, 5, 10, 30], 30)
    jobs = (
        delayed(run_trial)(run_count, seed)
        for seed in range(seed_count)
        for run_count in run_counts
    )
    trials = pd.DataFrame([row for rows in Parallel()(jobs) for row in rows])
    table = trials.groupby(["case", "runs"]).mean()
    write_table(table, output_directory, "hierarchical_sine")
    write_figure(plot_credibility(table), output_directory, "hierarchical_sine")


def run_trial(run_count: int, seed: int) -> list[dict]:
    """Return a row for each case, from one set of runs."""
    reference = bv.studies.sine().draw(run_count, random_seed=100 * seed + run_count)[0]
    simulations = {
        setting: bv.studies.sine(setting).draw(run_count, random_seed=100 * seed + run_count)[1]
        for setting in (1, 2)
    }
    rng = np.random.default_rng([seed, run_count])
    reference_draws = sample_curves(reference, rng)
    simulation_draws = {setting: sample_curves(runs, rng) for setting, runs in simulations.items()}
    rows = []
    for case, (setting, variance, bias) in CASES.items():
        draws = simulation_draws[setting] | {"mean": simulation_draws[setting]["mean"] + bias}
        model = {"reference": reference_draws, "simulation": draws}
        result = bv.validate(reference, simulations[setting] + bias, time=TIME, model=model)
        curves = compute_true_curves(0.25, 0), compute_true_curves(variance, bias)
        components = compute_population_components(
            curves, TIME, result.analysis.segment_gp.edges, 0.95
        )[0]
        truth = result.analysis.weights.segments @ components @ result.analysis.weights.components
        credibility, error = result.metric("population_credibility"), result.metric("rms_error")
        rows.append(
            {
                "case": case,
                "runs": run_count,
                "paper's score": result.credibility,
                "population's, true": truth,
                "posterior median": credibility.value,
                "90% from": credibility.interval()[0],
                "to": credibility.interval()[1],
                "covers": compute_coverage(credibility.draws, truth),
                "lower end holds": credibility.interval()[0] <= truth,
                "mean covered": compute_coverage(draws["mean"], curves[1].mean[0]),
                "spread covered": compute_coverage(draws["spread"], curves[1].spread[0]),
                "rms error covered": compute_coverage(error.draws, bias),
            }
        )
    return rows


def sample_curves(runs: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    from bayesval.posterior.sampled.graphs import ModelFunctions

    functions = ModelFunctions(bv.hierarchical_model(runs, TIME), runs)
    draws = sample_one_chain(functions, SamplerOptions(1, 800, 250, 0.9, 8), rng)
    return {name: draws[name] for name in ("mean", "spread")}


def compute_true_curves(variance: float, bias: float) -> CurveDraws:
    spread = np.sqrt(variance * WAVE**2 + 0.25)
    return CurveDraws((2 + bias + WAVE)[None], spread[None], np.zeros((1, len(TIME))))


def compute_coverage(draws: np.ndarray, truth: np.ndarray | float) -> float:
    """Return the fraction of the true values within their 90% intervals."""
    low, high = np.quantile(draws, [0.05, 0.95], axis=(0, 1))
    return float(np.mean((low <= truth) & (truth <= high)))


def plot_credibility(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    grid = figure.subplots(1, len(CASES), sharey=True)
    for axes, case in zip(grid, CASES, strict=True):
        case_table = table.loc[case]
        axes.fill_between(
            case_table.index,
            case_table["90% from"],
            case_table["to"],
            color=COLOURS[1],
            alpha=0.2,
            lw=0,
        )
        axes.plot(
            case_table["posterior median"], "o-", c=COLOURS[1], label="posterior, 90% interval"
        )
        axes.plot(case_table["population's, true"], ":", c=COLOURS[0], label="true value")
        axes.plot(case_table["paper's score"], "s--", c=COLOURS[2], label="paper's score")
        axes.set(title=case.capitalize(), xscale="log", xlabel="Runs on each side")
        axes.set_xticks(case_table.index, case_table.index.astype(str))
        axes.minorticks_off()
    grid[0].set_ylabel("Credibility, averaged over campaigns")
    grid[0].legend(fontsize="small")
    return figure
