"""The figure of several models' mean curves over their shared reference runs."""

from collections.abc import Mapping
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesval.report import canvas
from bayesval.report.argument_checks import require_type
from bayesval.report.canvas import BLACK, BLUE, GREEN, ORANGE, PURPLE, SKY_BLUE, VERMILLION
from bayesval.report.curves import upsample_simulation_mean
from bayesval.text import format_count
from bayesval.validation.ranking import Ranking
from bayesval.validation.result import Result

MAX_PLOTTED_MODELS = 20
_LINE_STYLES = list(
    product(["-", "--", ":", "-."], [VERMILLION, BLUE, GREEN, ORANGE, PURPLE, SKY_BLUE])
)


def plot_models(ranking: Ranking, channel: str | None = None, *, ax: Axes | None = None) -> Figure:
    """Draw the mean curves of the best 20 candidates over the reference runs.

    Parameters
    ----------
    ranking : Ranking
        The return value of `~bayesval.compare`.
    channel : str, optional
        The channel name. By default, the channel in which the best candidate has the lowest skill.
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
    >>> bv.report.plot_models(ranking).savefig("models.png")
    """
    require_type("ranking", ranking, Ranking)
    return plot_result_overlay(ranking.results, channel, ax)


def plot_result_overlay(
    results: Mapping[str, Result], channel: str | None = None, ax: Axes | None = None
) -> Figure:
    """Draw `plot_models` for ``results``, which share a reference and are sorted best first."""
    names = list(results)[:MAX_PLOTTED_MODELS]
    channel = results[names[0]].analysis.rank_channels()[0] if channel is None else channel
    data = max((results[name].campaign for name in names), key=lambda data: np.ptp(data.time))
    channel_index = data.get_channel_index(channel)
    runs = data.reference.values[..., channel_index]
    ax = canvas.resolve_axes(ax, height=4 + 0.2 * (len(names) // 3))
    line = canvas.plot_line(ax, data.time, runs.mean(axis=0), color=BLACK, linewidth=1.8, zorder=3)
    legend: list[canvas.LegendEntry] = [(line, "the test")]
    if len(runs) > 1:
        band = canvas.fill_band(
            ax, data.time, runs.min(axis=0), runs.max(axis=0), color=BLACK, alpha=0.2
        )
        legend = [((band, line), f"{format_count(len(runs), 'test')}: mean and range")]
    for rank, (name, (linestyle, colour)) in enumerate(zip(names, _LINE_STYLES, strict=False), 1):
        line = canvas.plot_line(
            ax,
            *upsample_simulation_mean(results[name].campaign, channel),
            linestyle=linestyle,
            color=colour,
            linewidth=1.2,
            zorder=2.5 - rank / 100,
        )
        legend.append((line, f"{rank}. {name}"))
    # Clip the y axis, or one diverged model would compress all other curves.
    (low, high), padding = ax.get_ylim(), 2 * (np.ptp(runs) or np.inf)
    if high - low > 3 * padding:
        ax.set_ylim(max(low, runs.min() - padding), min(high, runs.max() + padding))
    canvas.label_time_series(ax, data, channel, data.units[channel_index])
    return canvas.add_legend(ax, legend)
