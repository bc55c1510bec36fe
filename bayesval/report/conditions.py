"""Figures of errors and verdicts across conditions."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import XAxis, YAxis
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from bayesval.conditions.accuracy import Accuracy
from bayesval.conditions.domain import Domain
from bayesval.conditions.pairs import Pair
from bayesval.errors import InputError
from bayesval.plan.assessment import Assessment
from bayesval.report import canvas
from bayesval.report.argument_checks import require_type
from bayesval.report.canvas import BLACK, BLUE, GREY, ORANGE, VERMILLION, LegendEntry
from bayesval.report.labels import set_label
from bayesval.text import format_list

_MAX_ERROR_BARS = 200  # more would hide the points
_MAX_VECTOR_POINTS = 2_000  # with more, a rasterised image is smaller
# Marker, colour and size by status. The sizes differ so that coincident cases remain visible.
_STATUS_MARKERS = {
    "valid": ("o", BLUE, 6),
    "inconclusive": ("s", ORANGE, 7),
    "invalid alone": ("P", ORANGE, 8),
    "invalid": ("X", VERMILLION, 9),
    "not assessed": ("v", BLACK, 9),
    "tested": ("o", BLACK, 9),
    "calibration": ("D", GREY, 9),
}


def plot_pairs(accuracy: Accuracy, *, ax: Axes | None = None) -> Figure:
    """Draw the predicted values against the measured ones, with the model's bias and scatter.

    Parameters
    ----------
    accuracy : Accuracy
        The return value of `~bayesval.across`, or an entry of `bayesval.Assessment.across`.
    ax : matplotlib.axes.Axes, optional
        The target axes. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import bayesval as bv
    >>> measured, predicted = [0.31, 0.42, 0.50, 0.66, 0.71], [0.33, 0.43, 0.56, 0.70, 0.79]
    >>> at = {"angle": [2, 4, 6, 8, 10]}
    >>> drag = bv.across(measured, predicted, at=at, measurement_uncertainty="3%")
    >>> bv.report.plot_pairs(drag).savefig("pairs.png")
    """
    require_type("accuracy", accuracy, Accuracy)
    if not accuracy.pairs:
        raise InputError(f"accuracy.pairs is empty for {accuracy.name}")
    ax = canvas.resolve_axes(ax, height=5.5, width=5.5)
    measured, predicted, uncertainties = np.transpose(
        [(pair.measured, pair.predicted, pair.uncertainty) for pair in accuracy.pairs]
    )
    legend = _plot_points(ax, accuracy.pairs, measured, predicted, uncertainties, "xerr")
    if 0 < 20 * np.min([measured, predicted]) < np.max([measured, predicted]):
        ax.loglog()
    limits = min(*ax.get_xlim(), *ax.get_ylim()), max(*ax.get_xlim(), *ax.get_ylim())
    x = (np.geomspace if ax.get_xscale() == "log" else np.linspace)(*limits, 20)
    legend.append((ax.plot(x, x, color=BLACK, linewidth=0.8)[0], "perfect agreement"))
    if not np.isnan(bias := accuracy.overall.value):
        offsets = accuracy.scatter.value * np.array([[0], [-2], [2]])
        curves = x * bias * np.exp(offsets / 100) if accuracy.relative else x + bias + offsets
        legend.append((_plot_estimate(ax, x, *curves), "bias ± 2 × scatter"))
    ax.set(xlim=limits, ylim=limits)
    set_label(ax.xaxis.label, "measured", accuracy.unit, width=36)
    set_label(ax.yaxis.label, "predicted", accuracy.unit, width=36)
    set_label(ax.set_title("", fontsize=10), accuracy.name, width=40, max_lines=2)
    return canvas.add_legend(ax, legend)


def plot_trend(
    accuracy: Accuracy, condition: str | None = None, *, ax: Axes | None = None
) -> Figure:
    """Draw each test's error against one condition.

    If no other condition varies, the figure also shows the expected error, with its 90% interval.

    Parameters
    ----------
    accuracy : Accuracy
        The return value of `~bayesval.across`, or an entry of `bayesval.Assessment.across`.
    condition : str, optional
        The condition's name. By default, the first numeric condition that varies.
    ax : matplotlib.axes.Axes, optional
        The target axes. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import bayesval as bv
    >>> measured, predicted = [0.31, 0.42, 0.50, 0.66, 0.71], [0.33, 0.43, 0.56, 0.70, 0.79]
    >>> at = {"angle": [2, 4, 6, 8, 10]}
    >>> drag = bv.across(measured, predicted, at=at, measurement_uncertainty="3%")
    >>> bv.report.plot_trend(drag, "angle").savefig("trend.png")
    """
    require_type("accuracy", accuracy, Accuracy)
    domain, pairs = accuracy.domain, accuracy.pairs
    condition = next(iter(domain.axes), None) if condition is None else condition
    if condition is None or condition not in domain.axes:
        raise InputError(
            "condition must name a numeric condition that varies between the tests: "
            f"{format_list(domain.axes) or 'none'}"
        )
    ax = canvas.resolve_axes(ax)
    ax.axhline(0, color=BLACK, linewidth=0.8)
    errors, uncertainties = np.transpose([accuracy.compute_pair_error(pair) for pair in pairs])
    legend = _plot_points(
        ax, pairs, np.array([pair.at[condition] for pair in pairs]), errors, uncertainties, "yerr"
    )
    if domain.axes == [condition] and accuracy.overall.has_interval:
        legend.append(
            (_plot_estimate(ax, *accuracy.compute_error_profile()), "to expect, with 90% interval")
        )
    _set_condition_axis(ax.xaxis, domain, condition)
    set_label(
        ax.yaxis.label,
        "predicted − measured",
        "%" if accuracy.relative else accuracy.unit,
        width=40,
    )
    set_label(ax.set_title("", fontsize=10), accuracy.name, width=40, max_lines=2)
    return canvas.add_legend(ax, legend)


def plot_domain(assessment: Assessment, *, ax: Axes | None = None) -> Figure:
    """Draw each case's verdict at its conditions, and mark the conditions of the predictions.

    The axes are the first two conditions that vary. If only one varies, the other axis is the
    skill.

    Parameters
    ----------
    assessment : `~bayesval.Assessment`
        The return value of `~bayesval.run_plan`.
    ax : matplotlib.axes.Axes, optional
        The target axes. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import numpy as np
    >>> import bayesval as bv
    >>> curve = np.sin(np.linspace(0, 3, 40))
    >>> cases = [
    ...     {"at": {"load": load}, "reference": load * curve, "simulation": 1.05 * load * curve}
    ...     for load in (10, 20, 30)
    ... ]
    >>> plan = {
    ...     "accept": {"limits": {"peak_error": "15%"}},
    ...     "defaults": {"measurement_uncertainty": "2%"},
    ...     "case": cases,
    ... }
    >>> assessment = bv.run_plan(plan, workers=1)
    >>> bv.report.plot_domain(assessment).savefig("domain.png")
    """
    require_type("assessment", assessment, Assessment)
    if not (names := assessment.first.domain.axes[:2]):
        raise InputError("assessment has no numeric condition that varies between its cases")
    ax = canvas.resolve_axes(ax, height=3.6)
    legend: list[LegendEntry] = []
    for status, (marker, colour, size) in _STATUS_MARKERS.items():
        if coordinates := [
            [*(case.at[name] for name in names), case.skill][:2]
            for case in assessment.cases.values()
            if status == ("calibration" if case.calibration else case.status or "tested")
        ]:
            [points] = ax.plot(
                *np.transpose(coordinates),
                marker,
                color=colour,
                markerfacecolor="none",
                markeredgewidth=1.5,
                markersize=size,
            )
            legend.append((points, status))
    if predictions := [
        [float(expectation.at[name]) for name in names]
        for expectation in assessment.expectations
        if set(names) <= set(expectation.at)
    ]:
        lines = (
            [ax.axvline(x, color=BLACK, linestyle=":", linewidth=1) for [x] in predictions]
            if len(names) == 1
            else ax.plot(*np.transpose(predictions), "*", color=BLACK, markersize=9)
        )
        legend.append((lines[0], "a prediction"))
    ax.set_ylabel("skill")
    _set_condition_axis(ax.xaxis, assessment.first.domain, names[0])
    if len(names) > 1:
        _set_condition_axis(ax.yaxis, assessment.first.domain, names[1])
    return canvas.add_legend(ax, legend)


def _plot_points(
    ax: Axes,
    pairs: Sequence[Pair],
    x: np.ndarray,
    y: np.ndarray,
    uncertainties: np.ndarray,
    error_keyword: Literal["xerr", "yerr"],
) -> list[LegendEntry]:
    """Plot one point for each pair, ± 2 × ``uncertainties``. Calibration pairs are hollow."""
    is_calibration = np.array([pair.calibration for pair in pairs])
    legend: list[LegendEntry] = []
    for mask, label, marker, colour, face_colour in (
        (~is_calibration, "tests", "o", BLUE, BLUE),
        (is_calibration, "calibration", "D", GREY, "white"),
    ):
        if mask.any():
            has_bars = len(pairs) <= _MAX_ERROR_BARS and uncertainties[mask].any()
            bars: dict[str, Any] = {error_keyword: 2 * uncertainties[mask]} if has_bars else {}
            points = ax.errorbar(
                x[mask],
                y[mask],
                fmt=marker,
                color=colour,
                markerfacecolor=face_colour,
                markersize=4.5,
                linewidth=0.8,
                zorder=3,
                rasterized=len(pairs) > _MAX_VECTOR_POINTS,
                **bars,
            )
            legend.append(
                (points, "tests ± 2 × uncertainty" if has_bars and label == "tests" else label)
            )
    return legend


def _plot_estimate(
    ax: Axes, x: np.ndarray, centre: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> tuple[Artist, Artist]:
    return (
        ax.fill_between(x, lower, upper, color=VERMILLION, alpha=0.15, linewidth=0),
        ax.plot(x, centre, "--", color=VERMILLION, linewidth=1.2)[0],
    )


def _set_condition_axis(axis: XAxis | YAxis, domain: Domain, condition: str) -> None:
    """Label ``axis``, and make it logarithmic if ``domain`` is so in ``condition``."""
    set_label(axis.label, condition, width=32)
    if domain.is_logarithmic(condition) and axis.get_data_interval()[0] > 0:
        axis.axes.set(**{f"{axis.axis_name}scale": "log"})
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(LogFormatter())
