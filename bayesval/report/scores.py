"""Figures of the paper's score, by segment and as a distribution, and of a ranking's metric."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayesval.report import canvas
from bayesval.report.argument_checks import require_type
from bayesval.report.canvas import BLACK, BLUE, GREEN, GREY, PURPLE, VERMILLION, LegendEntry
from bayesval.report.labels import set_label
from bayesval.text import format_count
from bayesval.validation.ranking import Ranking
from bayesval.validation.result import Result

_HISTOGRAM_BIN_COUNT = 50


def plot_segments(result: Result, channel: str | None = None, *, ax: Axes | None = None) -> Figure:
    """Draw the paper's score in each segment of time, with its 90% interval if there is one.

    Two more lines show its components: the agreement of the means and the overlap of the bands.

    Parameters
    ----------
    result : Result
        The return value of `~bayesval.validate`.
    channel : str, optional
        The channel name. By default all channels, weighted as in the overall score.
    ax : matplotlib.axes.Axes, optional
        The target axes. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import bayesval as bv
    >>> case = bv.studies.discrepancy("bias", 2)
    >>> result = bv.validate(*case.draw(5), time=case.time)
    >>> bv.report.plot_segments(result).savefig("segments.png")
    """
    require_type("result", result, Result)
    data, score = result.campaign, result.analysis.score
    scores, components, intervals = score.compute_segment_profile(
        None if channel is None else data.get_channel_index(channel)
    )
    ax = canvas.resolve_axes(ax, height=3.5)
    # A step function: each segment extends from its first time to that of the next segment.
    time = data.time[np.minimum(score.segment_gp.edges, len(data.time) - 1)].repeat(2)[1:-1]

    def plot_steps(values: np.ndarray, **style: Any) -> Line2D:
        return canvas.plot_line(ax, time, values.repeat(2), **style)

    mean_line = plot_steps(components[:, 0], color=GREEN, linestyle="--", linewidth=1.2)
    overlap_line = plot_steps(components[:, 1], color=PURPLE, linestyle=":", linewidth=1.6)
    score_line = plot_steps(scores, color=BLACK, linewidth=1.8)
    legend: list[LegendEntry] = [
        (score_line, "score"),
        (mean_line, "agreement of means"),
        (overlap_line, "overlap of bands"),
    ]
    if intervals is not None:
        band = canvas.fill_band(ax, time, *intervals.repeat(2, axis=1), color=GREY, alpha=0.3)
        legend[0] = (band, score_line), "score, 90% interval"
    ax.set_ylim(-0.02, 1.02)
    subject = channel or (
        data.channels[0] if len(data.channels) == 1 else format_count(len(data.channels), "channel")
    )
    canvas.label_time_series(ax, data, f"credibility of {subject}", width=28)
    return canvas.add_legend(ax, legend)


def plot_distribution(result: Result, *, ax: Axes | None = None) -> Figure:
    """Draw the paper's score and its uncertainty, beside what a perfect simulation would score.

    Parameters
    ----------
    result : Result
        The return value of `~bayesval.validate`.
    ax : matplotlib.axes.Axes, optional
        The target axes. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import bayesval as bv
    >>> case = bv.studies.discrepancy("bias", 2)
    >>> result = bv.validate(*case.draw(5), time=case.time)
    >>> bv.report.plot_distribution(result).savefig("score.png")
    """
    require_type("result", result, Result)
    ax = canvas.resolve_axes(ax, height=3.4)
    ax.set_xlabel("credibility")
    score, permutation_null = result.credibility, result.perfect
    legend: list[LegendEntry] = [(ax.axvline(score, color=BLACK), f"score, {score:.3f}")]
    if not result.has_interval:
        legend.append((Line2D([], [], linestyle=""), "no draws: neither side has runs that differ"))
        ax.set(xlim=(-0.02, 1.02), yticks=[])
        return canvas.add_legend(ax, legend)

    # With few runs the draws are heavy-tailed, so the axis spans only their central 98%.
    visible = [
        score,
        *result.interval(0.98),
        *(permutation_null.scores if permutation_null else ()),
    ]
    padding = max(0.05 * np.ptp(visible), 0.001)
    bin_edges = np.linspace(
        max(min(visible) - padding, 0), min(max(visible) + padding, 1), _HISTOGRAM_BIN_COUNT + 1
    )

    def plot_histogram(values: np.ndarray, **style: Any) -> Artist:
        return ax.stairs(100 * np.histogram(values, bin_edges)[0] / values.size, bin_edges, **style)

    low, high = result.interval()
    legend += [
        (
            ax.vlines([low, high], 0, 1, BLACK, "dotted", transform=ax.get_xaxis_transform()),
            f"90% interval, {low:.3f} to {high:.3f}",
        ),
        (
            plot_histogram(result.draws, fill=True, color=VERMILLION, alpha=0.45),
            "draws of the score",
        ),
    ]
    if permutation_null:
        histogram = plot_histogram(
            permutation_null.reassigned, edgecolor=BLUE, hatch="////", linewidth=1.2
        )
        legend.append((histogram, "a perfect simulation"))
    set_label(ax.yaxis.label, "share", "%", width=30)
    return canvas.add_legend(ax, legend)


def plot_ranking(ranking: Ranking, *, ax: Axes | None = None) -> Figure:
    """Draw the metric that ranks the candidates, with its 90% intervals. The best is on top.

    Parameters
    ----------
    ranking : Ranking
        The return value of `~bayesval.compare`.
    ax : matplotlib.axes.Axes, optional
        The target axes. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import bayesval as bv
    >>> case = bv.studies.discrepancy("bias", 2)
    >>> reference, simulation = case.draw(5)
    >>> models = {"old": simulation, "new": simulation - 0.2}
    >>> ranking = bv.compare(reference, models, time=case.time)
    >>> bv.report.plot_ranking(ranking).savefig("ranking.png")
    """
    require_type("ranking", ranking, Ranking)
    table = ranking.table
    rows = np.arange(len(table))
    ax = canvas.resolve_axes(ax, height=1.3 + 0.27 * len(table))
    legend: list[LegendEntry] = [
        (ax.plot(table[ranking.by], rows, "o", color=BLACK, markersize=5)[0], "value")
    ]
    if (has_interval := table["low"].notna().to_numpy()).any():
        low, high = table["low"][has_interval], table["high"][has_interval]
        legend.append(
            (
                ax.hlines(rows[has_interval], low, high, BLUE, linewidth=2, zorder=1.8),
                "90% interval",
            )
        )
    set_label(ax.xaxis.label, ranking.by, next(iter(ranking.estimates.values())).unit, width=50)
    if ranking.by == "skill" and table["skill"].min() < -3:
        ax.set_xscale("symlog", linthresh=1)  # a diverged model would dominate a linear scale
    ax.set(ylim=(len(table) - 0.4, -0.6))
    ax.set_yticks(rows, ["name"] * len(rows))
    for label, name in zip(labels := ax.get_yticklabels(), table.index, strict=True):
        set_label(label, name, width=30)
    # The tick formatter would otherwise restore the placeholders when the figure is drawn.
    ax.set_yticks(rows, [label.get_text() for label in labels])
    ax.grid(axis="y", color=GREY, alpha=0.2)
    ax.set_axisbelow(True)
    return canvas.add_legend(ax, legend)
