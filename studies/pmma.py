"""Twelve predictions of a PMMA slab's mass loss rate at 50 kW/m², ranked by every method.

The measurements are by Leventon and De Lannoye (NIST, 2023, doi:10.18434/mds2-2940), and the
predictions by the groups that the models are named after. Both come from MaCFP/matl-db, under the
MIT licence. The true order is unknown, so this measures agreement between methods only.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesval.data.aligned_data import AlignedData
from bayesval.errors import InputError
from bayesval.io.aligned_reading import read_aligned_data
from bayesval.options import Options
from bayesval.studies import METHODS
from studies.output import COLOURS, write_figure, write_table

FILE_PATTERN = "*_Gasification_q50_MLR*.csv"
SPAN = 0, 399  # seconds; the time range common to all models
CREDIT = "Data: Leventon and De Lannoye (NIST, 2023), and the modelling groups of MaCFP/matl-db"


def run(output_directory: Path, quick: bool, matl_db: Path) -> None:
    data_by_model = read_pmma_models(matl_db / "PMMA")
    models = {name: data.simulation.values[..., 0] for name, data in data_by_model.items()}
    first_data = next(iter(data_by_model.values()))
    measured, time = first_data.reference.values[..., 0], first_data.time

    # The feature Bayes factor is undefined for a model with one run.
    replicated = {name: runs for name, runs in models.items() if len(runs) > 1}
    scores = pd.DataFrame(
        {
            name: method.rank(measured, replicated if name == "features" else models, time=time)
            for name, method in METHODS.items()
        }
    )
    scores = scores.sort_values("bayesval", ascending=False).rename_axis("model")
    errors = {name: runs.mean(axis=0) - measured.mean(axis=0) for name, runs in models.items()}
    rmse = pd.Series({name: np.sqrt(np.mean(error**2)) for name, error in errors.items()})
    signed_scores = scores.assign(rmse=-rmse)
    ranks = signed_scores.rank(ascending=False, method="min").astype("Int64")

    run_counts = pd.Series({name: len(runs) for name, runs in models.items()})
    write_table(scores.assign(rmse=rmse, runs=run_counts), output_directory, "pmma_scores")
    write_table(ranks, output_directory, "pmma_ranks")
    correlations = (
        signed_scores.corr("spearman").loc[["gp", "rmse"]].rename_axis("rank correlation with")
    )
    write_table(correlations, output_directory, "pmma_agreement")
    write_figure(
        plot_predictions(time, measured, {name: models[name] for name in scores.index}),
        output_directory,
        "pmma",
    )


def read_pmma_models(pmma_directory: Path) -> dict[str, AlignedData]:
    """Return each model's predictions, aligned with the measurements."""
    reference_paths = sorted(
        (pmma_directory / "Validation_Data" / "NIST_Gasification_Apparatus").glob(FILE_PATTERN)
    )
    paths_by_model = defaultdict(list)
    for path in sorted((pmma_directory / "Validation_Results").rglob(FILE_PATTERN)):
        paths_by_model[path.name.partition("_")[0]].append(path)
    if not (reference_paths and paths_by_model):
        raise InputError(f"{pmma_directory} has no measured or no predicted {FILE_PATTERN} files")
    aligned_data = read_aligned_data(
        reference_paths, paths_by_model, Options(value="MLR=MLR_Combined", span=SPAN)
    )
    return dict(zip(paths_by_model, aligned_data, strict=True))


def plot_predictions(
    time: np.ndarray, measured: np.ndarray, models: dict[str, np.ndarray]
) -> Figure:
    figure = Figure(figsize=(11, 6.5), layout="constrained")
    grid = figure.subplots(-(-len(models) // 4), 4, sharex=True, sharey=True)
    for rank, (axes, name) in enumerate(zip(grid.flat, models, strict=False), start=1):
        measured_lines = axes.plot(time, measured.T, c=COLOURS[0], lw=0.7)
        predicted_lines = axes.plot(time, models[name].T, "--", c=COLOURS[2], lw=1)
        axes.set(title=f"{rank}. {name}", xlabel="Time (s)", ylabel="Mass loss rate (g/m²/s)")
        axes.label_outer()
    grid.flat[0].legend(
        [measured_lines[0], predicted_lines[0]], ["measured", "predicted"], fontsize="small"
    )
    figure.supxlabel(f"In the order of skill. {CREDIT}", fontsize="small")
    return figure
