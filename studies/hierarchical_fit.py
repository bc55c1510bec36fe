"""Compare the fit of the hierarchical model with that of the paper's GP.

Posterior predictive checks use the three PMMA tests. Leave-one-run-out cross-validation uses
synthetic runs with and without random effects, and should prefer the hierarchical model only with.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure

import bayesval as bv
from studies.output import COLOURS, write_figure, write_table
from studies.pmma import FILE_PATTERN

MODELS = {"hierarchical": {"model": "hierarchical"}, "segment GP": {"inference": "mcmc"}}
TIME = np.linspace(0, 2, 100)


def run(output_directory: Path, quick: bool, matl_db: Path) -> None:
    sampler_options = {"draws": 20, "tune": 20} if quick else {}
    reference_pattern = (
        matl_db / "PMMA" / "Validation_Data" / "NIST_Gasification_Apparatus" / FILE_PATTERN
    )
    simulation_path = min((matl_db / "PMMA" / "Validation_Results" / "Aalto-I").glob(FILE_PATTERN))
    span = (0, 60) if quick else None
    results = {
        name: bv.validate(
            reference_pattern, simulation_path, value="MLR", span=span, **options, **sampler_options
        )
        for name, options in MODELS.items()
    }
    predictive_runs = {
        name: result.predictive(20 if quick else 400)["posterior_predictive"]["reference"]
        for name, result in results.items()
    }
    predictive_runs = {name: draws.to_numpy()[0, ..., 0] for name, draws in predictive_runs.items()}
    data = results["hierarchical"].campaign
    runs = data.reference.values[..., 0]
    write_table(
        tabulate_predictive_checks(runs, predictive_runs),
        output_directory,
        "hierarchical_predictive",
    )
    write_figure(
        plot_predictive_runs(data.time, runs, predictive_runs),
        output_directory,
        "hierarchical_predictive",
    )
    diagnostics = results["hierarchical"].mcmc.sel(side="reference").to_dataframe()
    write_table(
        diagnostics.drop(columns=["side", "sampled"]), output_directory, "hierarchical_convergence"
    )
    if quick:
        return
    elpd = {name: result.loo().loc["reference", "elpd"].sum() for name, result in results.items()}
    rows = [{"runs": "PMMA", "gain": elpd["hierarchical"] - elpd["segment GP"]}]
    rows += Parallel()(
        delayed(compute_elpd_gain)(kind, seed) for seed in range(8) for kind in EFFECT_SDS
    )
    gains = pd.DataFrame(rows).groupby("runs", sort=False)["gain"]
    table = gains.agg(["count", lambda values: int((values > 0).sum()), "min", "median", "max"])
    table.columns = ["campaigns", "hierarchical preferred", "least gain", "median", "greatest"]
    write_table(table, output_directory, "hierarchical_loo")


def compute_check_statistics(runs: np.ndarray) -> dict[str, np.ndarray]:
    """Return statistics of ``runs`` (..., run, time) that separate random effects from noise."""
    residuals = runs - runs.mean(axis=-2, keepdims=True)
    sum_of_squares, lag = (residuals**2).sum(axis=(-2, -1)), 20
    return {
        "sd of the runs' averages": runs.mean(axis=-1).std(axis=-1, ddof=1),
        "sd between runs, median over time": np.median(runs.std(axis=-2, ddof=1), axis=-1),
        "sd between runs, greatest": runs.std(axis=-2, ddof=1).max(axis=-1),
        "rms step from one time to the next": np.sqrt(
            (np.diff(residuals) ** 2).mean(axis=(-2, -1))
        ),
        "correlation of residuals 20 s apart": (
            (residuals[..., lag:] * residuals[..., :-lag]).sum(axis=(-2, -1)) / sum_of_squares
        ),
    }


def tabulate_predictive_checks(
    runs: np.ndarray, predictive_runs: dict[str, np.ndarray]
) -> pd.DataFrame:
    """Tabulate each observed statistic with its 95% predictive interval under each model."""
    columns = {
        "tests": {name: f"{value:.2g}" for name, value in compute_check_statistics(runs).items()}
    }
    for model, draws in predictive_runs.items():
        intervals = {
            name: np.quantile(values, [0.025, 0.975])
            for name, values in compute_check_statistics(draws).items()
        }
        columns[model] = {
            name: "{:.2g} to {:.2g}".format(*interval) for name, interval in intervals.items()
        }
    return pd.DataFrame(columns).rename_axis("statistic")


def plot_predictive_runs(
    time: np.ndarray, runs: np.ndarray, predictive_runs: dict[str, np.ndarray]
) -> Figure:
    figure = Figure(figsize=(11, 5), layout="constrained")
    grid = figure.subplots(2, 3, sharex=True, sharey=True)
    for row, (model, draws), colour in zip(
        grid, predictive_runs.items(), COLOURS[1:], strict=False
    ):
        row[0].plot(time, runs.T, c=COLOURS[0], lw=0.6)
        row[0].set(title="The three tests", ylabel="Mass loss rate (g/m²/s)")
        for axes, drawn_runs in zip(row[1:], draws, strict=False):
            axes.plot(time, drawn_runs.T, c=colour, lw=0.6)
            axes.set(title=f"Three new runs: {model}")
    figure.supxlabel("Time (s). Data: Leventon and De Lannoye (NIST, 2023)", fontsize="small")
    return figure


def draw_random_effect_runs(rng: np.random.Generator, effect_sd: float) -> np.ndarray:
    """Draw 5 noisy sine runs whose gain, phase and offset have standard deviation ``effect_sd``."""
    gain, phase, offset = rng.normal([1, 0, 2], effect_sd, (5, 3)).T[..., None]
    return gain * np.sin(2 * np.pi * TIME + phase) + offset + rng.normal(0, 0.05, (5, len(TIME)))


EFFECT_SDS = {"own effects, twice the noise": 0.1, "half the noise": 0.025, "none": 0.0}


def compute_elpd_gain(kind: str, seed: int) -> dict:
    """Return the hierarchical model's leave-one-run-out ELPD minus the GP's, on 5 runs."""
    runs = draw_random_effect_runs(np.random.default_rng(seed), EFFECT_SDS[kind])
    options = {"time": TIME, "progressbar": False}
    hierarchical_result = bv.validate(
        runs, runs[0], model="hierarchical", draws=500, tune=300, **options
    )
    elpd = [
        result.loo()["elpd"].sum(skipna=False)
        for result in (hierarchical_result, bv.validate(runs, runs[0], **options))
    ]
    return {"runs": kind, "gain": elpd[0] - elpd[1]}
