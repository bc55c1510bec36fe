"""Axes, colours, lines and legends shared by all figures. Nothing here uses pyplot's state."""

from io import BytesIO
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayesval.data.aligned_data import AlignedData
from bayesval.errors import InputError
from bayesval.report.downsampling import downsample_band, downsample_lines
from bayesval.report.labels import set_label

type LegendEntry = tuple[Artist | tuple[Artist, ...], str]
"""A legend handle and its label. The artists of a tuple are overlaid."""

# The Okabe-Ito palette, which is distinguishable under all common colour vision deficiencies.
# Line styles differ too, for greyscale printing.
BLUE, VERMILLION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
ORANGE, SKY_BLUE = "#E69F00", "#56B4E9"
BLACK, GREY = "#222222", "#8C8C8C"

_LEGEND_COLUMN_INCHES = 1.9


class NotebookFigure(Figure):
    """A figure that a notebook displays even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(image := BytesIO(), format="png")
        return image.getvalue()


def resolve_axes(ax: Axes | None, height: float = 3.8, width: float = 7.0) -> Axes:
    """Return ``ax`` or, if it is None, the axes of a new figure of this size in inches."""
    if ax is None:
        ax = NotebookFigure((width, height), layout="constrained").add_subplot()
        ax.spines[["top", "right"]].set_visible(False)
    elif not isinstance(ax, Axes):
        raise InputError(f"ax must be one matplotlib Axes, not {type(ax).__name__}")
    return ax


def create_half_width_axes() -> Axes:
    """Return the axes of a new figure that is sized for a two-column layout."""
    return resolve_axes(None, height=3.9, width=4.3)


def plot_line(ax: Axes, time: np.ndarray, values: np.ndarray, **style: Any) -> Line2D:
    """Plot the downsampled ``values``. ``style`` is passed to ``ax.plot``."""
    return ax.plot(*downsample_lines(time, values), **style)[0]


def fill_band(
    ax: Axes, time: np.ndarray, lower: np.ndarray, upper: np.ndarray, **style: Any
) -> Artist:
    """Fill the downsampled band, without an outline. ``style`` is passed to ``fill_between``."""
    return ax.fill_between(*downsample_band(time, lower, upper), linewidth=0, **style)


def label_time_series(
    ax: Axes, data: AlignedData, quantity: str, unit: str = "", *, width: int = 32
) -> None:
    """Set the x axis to ``data.time``, and label the y axis in lines of ``width`` characters."""
    set_label(ax.yaxis.label, quantity, unit, width=width, max_lines=2)
    set_label(ax.xaxis.label, data.time_name, data.time_unit, width=50)
    ax.set_xlim(data.time[0], data.time[-1])


def add_legend(ax: Axes, entries: list[LegendEntry]) -> Figure:
    """Add a legend below ``ax``, where it covers no data, and return the root figure."""
    max_columns = max(1, int(ax.bbox.width / ax.figure.dpi / _LEGEND_COLUMN_INCHES + 0.2))
    # The labels are set afterwards, because matplotlib hides any that starts with an underscore.
    texts = ax.legend(
        [handle for handle, _ in entries],
        ["label"] * len(entries),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=3.9,
        ncols=min(max_columns, 2 if len(entries) == 4 else 3),
        columnspacing=1.5,
        fontsize=9,
        frameon=False,
    ).get_texts()
    for text, (_, label) in zip(texts, entries, strict=True):
        set_label(text, label, width=28, max_lines=2)
    return ax.figure.figure
