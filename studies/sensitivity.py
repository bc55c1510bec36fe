"""One-at-a-time sensitivity of the GP score to its settings, at 10 + 10 runs.

Prespecified criterion: a setting matters if it changes a mean score by more than 0.02, the bound
for "nearly the same" in `studies.paper`.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from bayesval.studies import GPScore, Scenario, discrepancy, force_load, run_study, sine
from studies.output import COLOURS, MARKERS, write_figure, write_table

CHANGE_THRESHOLD = 0.02
# (period, scenario with a valid simulation, scenario with an invalid simulation)
EXAMPLES = {
    "sine": (10, sine(1), sine(2)),
    "force": (0.5, force_load(0.01), force_load(0.03)),
    "bias": (1, discrepancy("bias", 0), discrepancy("bias", 2)),
}
SETTINGS = {
    "window": (10, 20, 100),
    "kernel": ("matern52", "matern32", "matern12", "periodic", "polynomial", "linear"),
    "omega": ((1, 0), (0.5, 0.5), (0, 1)),
    "segment_weights": ((0.9, 0.1),),
    "band": (0.5, 0.8, 0.99),
    "priors": ("flat",),
}


def run(output_directory: Path, quick: bool) -> None:
    by_example = [compute_scores(*example, 2 if quick else 100) for example in EXAMPLES.values()]
    score = xr.concat(by_example, pd.Index(list(EXAMPLES), name="example"))
    change = score - score.sel(metric="default", drop=True)
    mean, mean_change = (
        score.mean("replication", skipna=False),
        change.mean("replication", skipna=False),
    )
    standard_error = change.std("replication", ddof=1) / change.sizes["replication"] ** 0.5

    table = pd.DataFrame(
        {
            f"{example}, {model}": mean.sel(example=example, scenario=model).to_series()
            for example in EXAMPLES
            for model in ("right", "wrong")
        }
    )
    table["largest change"] = abs(mean_change).max(["example", "scenario"]).to_series()
    table["largest error"] = standard_error.max(["example", "scenario"]).to_series()
    table["matters"] = (table["largest change"] > CHANGE_THRESHOLD).map({True: "yes", False: "no"})
    write_table(table.rename_axis("setting"), output_directory, "sensitivity")
    write_figure(plot_scores(score), output_directory, "sensitivity")


def compute_scores(
    period: float, valid_scenario: Scenario, invalid_scenario: Scenario, replications: int
) -> xr.DataArray:
    methods = {"default": GPScore()}
    for option, values in SETTINGS.items():
        for value in values:
            kernel_options = {"period": period} if value == "periodic" else {}
            methods[f"{option} {value}"] = GPScore(**{option: value}, **kernel_options)
    scenarios = {"right": valid_scenario, "wrong": invalid_scenario}
    study = run_study(methods, scenarios, runs=[10], replications=replications, permutations=0)
    return study.score.squeeze("runs", drop=True)


def plot_scores(score: xr.DataArray) -> Figure:
    figure = Figure(figsize=(10, 5.5), layout="constrained")
    panels = figure.subplots(1, len(EXAMPLES), sharey=True)
    positions = np.arange(score.sizes["metric"])
    for axes, example in zip(panels, EXAMPLES, strict=True):
        for style_index, model in enumerate(("right", "wrong"), start=1):
            values = score.sel(example=example, scenario=model)
            mean, sd = values.mean("replication"), values.std("replication", ddof=1)
            style = {
                "fmt": MARKERS[style_index],
                "c": COLOURS[style_index],
                "ms": 4,
                "label": f"{model} simulation",
            }
            axes.errorbar(mean, positions + 0.3 * (style_index - 1.5), xerr=sd, **style)
            axes.axvline(mean.sel(metric="default").item(), c=COLOURS[style_index], lw=0.6, ls=":")
        axes.set(title=example, xlabel="Credibility ± standard deviation")
    axes.set_yticks(positions, score.metric.values)
    axes.invert_yaxis()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure
