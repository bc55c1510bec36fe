"""Figures of the runs and of their mean difference, in the units of the data."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.container import ErrorbarContainer
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayesval.data.aligned_data import SIDES, AlignedData
from bayesval.errors import InputError
from bayesval.inference.curve_equivalence import Stretch
from bayesval.report import canvas
from bayesval.report.argument_checks import require_matching_verdict, require_type
from bayesval.report.canvas import BLACK, BLUE, GREY, PURPLE, VERMILLION, LegendEntry
from bayesval.report.downsampling import downsample_band, downsample_lines
from bayesval.report.labels import format_percent
from bayesval.text import format_count
from bayesval.validation.result import Result
from bayesval.validation.verdict import Verdict

_MAX_RUN_VALUES = 10_000  # runs × times; more would hide the bands, so their range is drawn
_MAX_MARKED_TIMES = 30  # on a coarse grid, a line without markers would suggest continuous data
_SIDE_COLOURS = BLUE, VERMILLION
_INTERVAL_STYLES = {"mean": ("the mean", 0.4), "new run": ("a new run", 0.12)}  # label, opacity


def plot_bands(
    result: Result, channel: str | None = None, *, centred: bool = False, ax: Axes | None = None
) -> Figure:
    """Draw both sides' runs, with the fitted means and bands that the paper's score compares.

    With one reference run, the only band is its stated uncertainty.

    Parameters
    ----------
    result : Result
        The return value of `~bayesval.validate`.
    channel : str, optional
        The channel name. By default, the channel with the lowest skill.
    centred : bool, default False
        Whether to subtract the reference's fitted mean. Use it if the bands are narrow
        relative to the signal.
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
    >>> bv.report.plot_bands(result, centred=True).savefig("bands.png")
    """
    require_type("result", result, Result)
    channel = result.analysis.rank_channels()[0] if channel is None else channel
    data, score = result.campaign, result.analysis.score
    channel_index = data.get_channel_index(channel)
    bands = score.bands[..., channel_index]
    # A band fitted to one reference run would be mistaken for that run's uncertainty.
    shows_fit = "reference" not in data.unreplicated
    reference_mean = bands[0, 0] if shows_fit else data.values[0][0, :, channel_index]
    baseline = reference_mean if centred else np.zeros_like(reference_mean)
    mean, lower, upper = bands - baseline
    ax = canvas.resolve_axes(ax, height=4.2)

    legend: list[LegendEntry] = []
    for side_index, (name, linestyle) in enumerate([(SIDES[0], "-"), (result.name, "--")]):
        colour, runs = _SIDE_COLOURS[side_index], data.values[side_index][..., channel_index]
        runs_entry = _plot_runs(ax, data.time, runs - baseline, side_index)
        if shows_fit:
            band = canvas.fill_band(
                ax, data.time, lower[side_index], upper[side_index], color=colour, alpha=0.2
            )
            line = _plot_mean(ax, data.time, mean[side_index], colour, linestyle, zorder=3)
            label = f"{name}: mean, {format_percent(result.analysis.options.band)} band"
            if score.segment_gp.imputes_variance[side_index, channel_index]:
                label += " (borrowed width)"
            legend.append(((band, line), label))
        legend.append(runs_entry)
        if not shows_fit and side_index == 0:
            legend += _plot_stated_uncertainty(ax, data, channel_index, runs[0] - baseline)

    # The bands are evaluated only at the reference's times, and omit excursions between them.
    if (residuals := data.intersample_residuals) and (
        np.abs(residuals.excursion[:, channel_index]).max() > np.median(upper[0] - lower[0]) / 8
    ):
        time, curve = upsample_simulation_mean(data, channel)
        curve = curve - np.interp(time, data.time, baseline)
        line = canvas.plot_line(ax, time, curve, color=BLACK, linewidth=0.7, zorder=1.2)
        legend.append((line, f"{result.name} at its own times"))

    if shows_fit:
        overlap = np.array([lower.max(axis=0), upper.min(axis=0)])
        overlap[:, overlap[0] > overlap[1]] = np.nan
        legend.append(
            (canvas.fill_band(ax, data.time, *overlap, color="#BDBDBD", zorder=1.5), "overlap")
        )
    canvas.label_time_series(
        ax, data, f"{channel} − reference mean" if centred else channel, data.units[channel_index]
    )
    return canvas.add_legend(ax, legend)


def plot_posterior(result: Result, channel: str | None = None, *, ax: Axes | None = None) -> Figure:
    """Draw the runs, with a sampled model's 90% intervals for each side's mean and for a new run.

    Parameters
    ----------
    result : Result
        The return value of `~bayesval.validate`, called with ``model``. See :doc:`/models`.
    channel : str, optional
        The channel name. By default, the channel with the lowest skill.
    ax : matplotlib.axes.Axes, optional
        The target axes. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure
    """
    require_type("result", result, Result)
    if not (samples := result.analysis.model.samples):
        raise InputError("result has no sampled model; pass model= to validate")
    channel = result.analysis.rank_channels()[0] if channel is None else channel
    data, channel_index = result.campaign, result.campaign.get_channel_index(channel)
    ax = canvas.resolve_axes(ax, height=4.2)
    legend: list[LegendEntry] = []
    for side_index, name in enumerate([SIDES[0], result.name]):
        for quantity, edges in samples.compute_bands(SIDES[side_index], channel_index).items():
            label, alpha = _INTERVAL_STYLES[quantity]
            band = canvas.fill_band(
                ax, data.time, *edges, color=_SIDE_COLOURS[side_index], alpha=alpha
            )
            legend.append((band, f"{name}: 90% interval of {label}"))
        legend.append(
            _plot_runs(ax, data.time, data.values[side_index][..., channel_index], side_index)
        )
    canvas.label_time_series(ax, data, channel, data.units[channel_index])
    return canvas.add_legend(ax, legend)


def plot_difference(
    result: Result, verdict: Verdict, channel: str | None = None, *, ax: Axes | None = None
) -> Figure:
    """Draw the difference of the mean curves against the tolerance, and mark where it fails.

    The band is the difference's interval of level 1 − 2 × ``verdict.alpha``: 90% by default.

    Parameters
    ----------
    result : Result
        The return value of `~bayesval.validate`.
    verdict : Verdict
        The return value of ``result.verdict``.
    channel : str, optional
        The channel name. By default, the channel that is furthest from meeting its tolerance.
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
    >>> bv.report.plot_difference(result, result.verdict(0.5)).savefig("difference.png")
    """
    require_type("result", result, Result)
    require_matching_verdict("verdict", verdict, result)
    if channel is None:
        channel = [*rank_verdict_channels(verdict), *verdict.channels][0]
    data, channel_index = result.campaign, result.campaign.get_channel_index(channel)
    difference, margin = verdict.difference[:, channel_index], verdict.margin[:, channel_index]
    ax = canvas.resolve_axes(ax)

    ax.axhline(0, color=GREY, linewidth=0.6)
    legend: list[LegendEntry] = [
        (_plot_mean(ax, data.time, difference, BLUE), f"{result.name} − {SIDES[0]}")
    ]
    if data.intersample_residuals and data.intersample_residuals.excursion[:, channel_index].any():
        upsampled = data.upsample_curve(difference, channel_index, "excursion")
        line = canvas.plot_line(ax, *upsampled, color=PURPLE, linewidth=0.7, zorder=1.2)
        legend.append((line, "between the reference's times"))
    if np.isfinite(margin).all():
        band = canvas.fill_band(
            ax, data.time, difference - margin, difference + margin, color=BLUE, alpha=0.25
        )
        legend.append((band, f"{format_percent(1 - 2 * verdict.alpha)} interval"))
    else:
        legend.append((Line2D([], [], linestyle=""), "no interval: the reference shows no scatter"))
    if np.isfinite(verdict.high[:, channel_index]).any():
        for limit in verdict.low[:, channel_index], verdict.high[:, channel_index]:
            line = canvas.plot_line(
                ax,
                data.time,
                np.where(np.isfinite(limit), limit, np.nan),
                color=BLACK,
                linestyle="--",
                linewidth=1.2,
            )
        legend.append((line, "tolerance"))
    # A window whose mean difference is within the tolerance is no evidence for "invalid".
    if windows := [
        window
        for window in verdict.proof
        if window.channel == channel_index and window.side * (window.difference - window.limit) > 0
    ]:
        legend.append((_plot_windows(ax, windows), "mean over a stretch, as tested for “invalid”"))

    if spans := [(f.start, f.end - f.start) for f in verdict.failures if f.channel == channel]:
        # The outline keeps a failure at a single time visible.
        shading = ax.broken_barh(
            spans,
            (0, 1),
            transform=ax.get_xaxis_transform(),
            facecolor=to_rgba(VERMILLION, 0.16),
            edgecolor=to_rgba(VERMILLION, 0.6),
            linewidth=0.6,
            zorder=0.5,
        )
        legend.append((shading, "shown beyond the tolerance"))
    canvas.label_time_series(
        ax, data, f"difference in {channel}", data.units[channel_index], width=30
    )
    return canvas.add_legend(ax, legend)


def rank_verdict_channels(verdict: Verdict) -> list[str]:
    """Return the channels with a tolerance: failures first, then by required over allowed size."""
    channels, required = zip(*verdict.smallest_tolerances.items(), strict=True)
    allowed = verdict.tolerance.min(axis=0)
    ratios = np.nan_to_num(required, posinf=1e100) / np.maximum(allowed, 1e-150)
    ranked = [channels[i] for i in np.argsort(-ratios, kind="stable") if allowed[i] < np.inf]
    return list(dict.fromkeys([failure.channel for failure in verdict.failures] + ranked))


def upsample_simulation_mean(data: AlignedData, channel: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the times and values of the simulation's mean, including its intersample times."""
    index = data.get_channel_index(channel)
    return data.upsample_curve(data.simulation.values[..., index].mean(axis=0), index, "departure")


def _plot_windows(ax: Axes, windows: list[Stretch]) -> ErrorbarContainer:
    """Plot each window's mean difference with its margin, and its mean tolerance limit."""
    _, start, end, _, difference, margin, limit = np.transpose(windows)
    ax.set_ylim(ax.get_ylim())  # disables autoscaling, which a wide margin would dominate
    ax.hlines(limit, start, end, BLACK, linewidth=2.2, zorder=4)
    return ax.errorbar(
        (start + end) / 2,
        difference,
        yerr=margin,
        xerr=(end - start) / 2,
        fmt="o",
        color=BLACK,
        markersize=3.5,
        linewidth=1.3,
        capsize=3,
        zorder=4,
    )


def _plot_stated_uncertainty(
    ax: Axes, data: AlignedData, channel_index: int, run: np.ndarray
) -> list[LegendEntry]:
    """Plot ``run`` ± 2 standard uncertainties, if any are stated for the reference."""
    components = [
        sd[:, channel_index]
        for name, sd in data.stated_uncertainties.items()
        if name in ("measurement", "repeatability")
    ]
    if not components:
        return []
    half_width = 2 * np.linalg.norm(components, axis=0)
    band = canvas.fill_band(
        ax, data.time, run - half_width, run + half_width, color=BLUE, alpha=0.2
    )
    return [(band, "± 2 stated standard uncertainties")]


def _plot_runs(ax: Axes, time: np.ndarray, runs: np.ndarray, side_index: int) -> LegendEntry:
    """Plot one side's ``runs``, shaped (run, time), or their range if there are many values."""
    label, colour = format_count(len(runs), f"{SIDES[side_index]} run"), _SIDE_COLOURS[side_index]
    if runs.size > _MAX_RUN_VALUES:
        time, lower, upper = downsample_band(time, runs.min(axis=0), runs.max(axis=0))
        runs, label = np.array([lower, upper]), f"range of {label}"
    else:
        time, runs = downsample_lines(time, runs)
    linewidth = 0.6 if len(runs) > 1 else 1.2
    ax.add_collection(
        LineCollection(
            [np.column_stack([time, run]) for run in runs],
            color=colour,
            linewidth=linewidth,
            alpha=min(0.7, 1 / len(runs) ** 0.5),
            zorder=2.5 if side_index == 0 else 2,
        )
    )
    ax.autoscale_view()
    return Line2D([], [], color=colour, linewidth=linewidth), label


def _plot_mean(
    ax: Axes,
    time: np.ndarray,
    mean: np.ndarray,
    colour: str,
    linestyle: str | None = None,
    zorder: float = 2,
) -> Line2D:
    return canvas.plot_line(
        ax,
        time,
        mean,
        color=colour,
        linestyle=linestyle,
        linewidth=1.5,
        marker="o" if len(time) <= _MAX_MARKED_TIMES else "",
        markersize=3,
        zorder=zorder,
    )
