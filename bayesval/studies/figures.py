"""A study's tables as figures."""

import textwrap
from collections.abc import Iterable
from itertools import product
from math import ceil
from typing import cast

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.container import ErrorbarContainer
from matplotlib.figure import Figure
from matplotlib.text import Text

from bayesval import size_limits
from bayesval.errors import InputError
from bayesval.report.canvas import NotebookFigure
from bayesval.studies.interface import ALPHA
from bayesval.studies.tables import coverage_table, rate_table
from bayesval.text import escape_control_characters

# Okabe and Ito's palette, which is colour-blind safe, and a brown.
# Markers distinguish the lines in greyscale.
COLOURS = (
    *("#000000", "#0072B2", "#D55E00", "#009E73", "#56B4E9"),
    *("#CC79A7", "#E69F00", "#999999", "#8C510A"),
)
MARKERS = "osD^v<>PX"
_STYLES = list(product(("-", ":", "-."), zip(COLOURS, MARKERS, strict=True)))

_MEASURE_LABELS = {
    "score": "Mean score",
    "rejected": "Share rejected at {alpha:g}",
    "accepted": "Share accepted",
    "valid": 'Share "valid"',
    "invalid": 'Share "invalid"',
    "inconclusive": 'Share "inconclusive"',
    "wrong": "Share of wrong verdicts",
    "coverage": "Coverage",
    "width": "Mean width of the interval",
    "bias": "Mean estimate less truth",
}
_MAX_COLUMNS = 4
_MAX_PANELS = 60


def plot_study(study: xr.Dataset, measure: str | None = None, *, alpha: float = ALPHA) -> Figure:
    """Draw one measure of a study against the number of runs.

    Each method has a line, with bars of one Monte Carlo standard error. Each scenario and
    quantity has a panel.

    Parameters
    ----------
    study : xarray.Dataset
        The result of `run_study`, or a selection such as ``study.sel(scenario="biased")``.
    measure : str, optional
        A column of `rate_table` or `coverage_table`. By default it is the first of "coverage",
        "rejected" and "score" that the study has.
    alpha : float, default 0.05
        A p-value at or below this counts as rejected.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from bayesval import studies
    >>> methods = {"theil": studies.METHODS["theil"]}
    >>> scenarios = {"biased": studies.discrepancy("bias", 5)}
    >>> study = studies.run_study(methods, scenarios, runs=[3, 5], replications=5, workers=1)
    >>> studies.plot_study(study, "rejected").savefig("power.png")
    """
    rates = rate_table(study, alpha=alpha)
    tables = [rates, coverage_table(study)] if "low" in study else [rates]
    table_by_measure = {
        name: table
        for table in tables
        for name in _MEASURE_LABELS
        if name in table and table[name].notna().any()
    }
    measure = measure or next(
        (name for name in ("coverage", "rejected") if name in table_by_measure), "score"
    )
    if measure not in table_by_measure:
        raise InputError(
            f"measure must be one that the study has ({', '.join(table_by_measure)}), "
            f"not {measure!r}"
        )
    table = table_by_measure[measure].reset_index()
    run_labels = list(table["runs"].unique())
    table = table.assign(x=table["runs"].map(run_labels.index)).dropna(subset=measure)
    panel_dims = [name for name in ("quantity", "scenario") if name in table]
    panels = list(product(*(table[name].unique() for name in panel_dims)))
    size_limits.require_at_most(_MAX_PANELS, len(panels), "panels", "select fewer with study.sel")

    has_pairs = any(isinstance(label, str) for label in run_labels)
    tick_labels = [
        f"{label}+{label}" if has_pairs and not isinstance(label, str) else str(label)
        for label in run_labels
    ]
    scenario_count = table["scenario"].nunique()
    column_count = (
        scenario_count if 1 < scenario_count <= _MAX_COLUMNS else min(len(panels), _MAX_COLUMNS)
    )
    row_count = ceil(len(panels) / column_count)
    figure = NotebookFigure(
        (max(5, 0.8 + 2.7 * column_count), 1.3 + 2.2 * row_count), layout="constrained"
    )
    handles: dict[str, ErrorbarContainer] = {}
    first_axes_by_unit: dict[tuple[str, ...], Axes] = {}
    for index, panel in enumerate(panels, 1):
        # A width or a bias has the unit of its quantity; other measures share one y-axis.
        unit_key = panel[:-1] if measure in ("width", "bias") else ()
        ax = figure.add_subplot(
            row_count, column_count, index, sharey=first_axes_by_unit.get(unit_key)
        )
        first_axes_by_unit.setdefault(unit_key, ax)
        panel_table = table[(table[panel_dims] == list(panel)).all(axis=1)]
        handles |= _plot_lines(ax, panel_table, measure, list(rates.index.unique("method")))
        _set_literal_text(ax.set_title("", fontsize=10), ": ".join(panel[::-1]), width=30)
        ax.set_xticks(
            range(len(run_labels)), tick_labels, rotation=45 if len(run_labels) > 4 else 0
        )
        ax.set_xlim(-0.5, len(run_labels) - 0.5)
        for level in _get_nominal_levels(study, measure, alpha):
            ax.axhline(level, color="grey", lw=0.8, ls="--", zorder=0)

    for ax in figure.axes[-column_count:]:
        ax.set_xlabel("Reference + simulation runs" if has_pairs else "Runs on each side")
    figure.supylabel(
        f"{_MEASURE_LABELS[measure].format(alpha=alpha)} ± standard error", fontsize=10
    )
    # The labels are set afterwards, because matplotlib hides one that starts with an underscore.
    legend = figure.legend(
        cast("Iterable[Artist]", handles.values()),  # matplotlib's stubs omit containers
        ["method"] * len(handles),
        loc="outside lower center",
        ncols=column_count + 1,
        frameon=False,
    )
    for text, name in zip(legend.get_texts(), handles, strict=True):
        _set_literal_text(text, name, width=22)
    return figure


def _plot_lines(
    ax: Axes, table: pd.DataFrame, measure: str, method_names: list[str]
) -> dict[str, ErrorbarContainer]:
    """Plot a line per method, styled by its index in ``method_names`` so that figures agree."""
    ax.spines[["top", "right"]].set_visible(False)
    handles = {}
    lines = table.groupby("method", sort=False)
    for index, (name, line) in enumerate(lines):
        offset = (index - (len(lines) - 1) / 2) * min(0.08, 0.4 / len(lines))  # separates the bars
        line_style, (colour, marker) = _STYLES[method_names.index(name) % len(_STYLES)]
        handles[name] = ax.errorbar(
            line["x"] + offset,
            line[measure],
            line[f"{measure}_se"],
            lw=1,
            ms=4,
            ls=line_style,
            color=colour,
            marker=marker,
        )
    return handles


def _get_nominal_levels(study: xr.Dataset, measure: str, alpha: float) -> list[float]:
    """Return the values that ``measure`` has for a calibrated method, if any."""
    if measure == "coverage":
        return [prob for prob in np.unique(study["prob"]) if not np.isnan(prob)]
    return {"rejected": [alpha], "bias": [0.0]}.get(measure, [])


def _set_literal_text(text: Text, name: str, width: int) -> None:
    """Show ``name`` wrapped to ``width`` characters, without interpreting it as TeX."""
    label = textwrap.fill(
        escape_control_characters(" ".join(name.split())), width, max_lines=3, placeholder="…"
    )
    text.set(text=label, parse_math=False, usetex=False)
