"""Split a record into segments. Segment k holds the time indices ``edges[k]:edges[k + 1]``."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from bayesval import size_limits
from bayesval.arguments import require_count
from bayesval.credibility.segmented.changepoints import split_at_changepoints
from bayesval.credibility.segmented.period import detect_period
from bayesval.data.numbers import as_finite_array
from bayesval.errors import InputError
from bayesval.messages import Option
from bayesval.options import Options

_DEFAULT_WINDOW = 50


def resolve_window(options: Options) -> int | Literal["period", "changepoints"] | None:
    """Return the window that ``options`` imply, or None if they specify breaks."""
    window, breaks, period = options.window, options.breaks, options.period
    if breaks is not None and window is not None:
        raise InputError(t"set {Option('window')} or {Option('breaks')}, not both")
    if period is not None and options.kernel.lag != "chord":
        if breaks is not None or window not in (None, "period"):
            raise InputError(
                t"period is only used by {Option('window', 'period')} and "
                t"{Option('kernel', 'periodic')}"
            )
        return "period"
    if window is None:
        return _DEFAULT_WINDOW if breaks is None else None
    return window if isinstance(window, str) else require_count("window", window, 3)


def segment_record(
    time: np.ndarray,
    sides: Sequence[np.ndarray],
    origin: np.ndarray,
    span: np.ndarray,
    options: Options,
) -> tuple[np.ndarray, float]:
    """Return the edges, and the specified or detected period, which is infinite if unused."""
    # Detection pools the runs without their side labels, which keeps the permutation test exact.
    period = options.period or np.inf
    if options.period is None and (options.window == "period" or options.kernel.lag == "chord"):
        curves = (curve for side in sides for run in side for curve in ((run - origin) / span).T)
        period = detect_period(time, curves)

    if options.breaks is not None:
        edges = split_at_breaks(time, options.breaks)
    elif options.window == "period":
        edges = split_by_period(time, period)
    elif options.window == "changepoints":
        pooled_mean = sum(side.sum(axis=0) for side in sides) / sum(map(len, sides))
        edges = split_at_changepoints(time, (pooled_mean - origin) / span)
    else:
        edges = split_by_window(len(time), options.window or _DEFAULT_WINDOW)
    size_limits.require_at_most(
        size_limits.WINDOW, np.diff(edges).max(), "times in a segment", "shorten the window"
    )
    return edges, period


def split_by_window(time_count: int, window: int) -> np.ndarray:
    """Return the edges of equal windows. A remainder under half a window joins the last one."""
    segment_count = max(1, (2 * time_count + window) // (2 * window))
    return np.append(np.arange(segment_count) * min(window, time_count), time_count)


def split_by_period(time: np.ndarray, period: float) -> np.ndarray:
    """Return edges at the nearest times to whole periods. Under half a period joins the last."""
    elapsed = time - time[0]
    period_count = (2 * elapsed[-1] - elapsed[-2]) / period
    if period_count > len(time) / 3 + 1e-3:
        raise InputError(
            f"period {period:g} spans fewer than 3 times; specify it in the unit of time"
        )
    break_times = period * np.arange(1, int(period_count + 0.5 + 1e-3))
    # With 0.501, a break midway between two times does not depend on rounding.
    interior = np.unique(np.searchsorted(elapsed[:-1] + 0.501 * np.diff(elapsed), break_times))
    interior = interior[(np.diff(interior, prepend=0) >= 2) & (interior <= len(time) - 2)]
    return np.concatenate([[0], interior, [len(time)]])


def split_at_breaks(time: np.ndarray, breaks: ArrayLike) -> np.ndarray:
    """Return edges that start a new segment at each of the times in ``breaks``."""
    break_times = np.sort(as_finite_array(breaks, "breaks") if np.size(breaks) else [], axis=None)
    interior = np.searchsorted(time, break_times - 1e-3 * np.diff(time).min())
    edges = np.concatenate([[0], interior, [len(time)]])
    if len(short_segments := np.flatnonzero(np.diff(edges) < 2)):
        invalid_break = break_times[min(short_segments[0], len(break_times) - 1)]
        raise InputError(
            f"breaks: {invalid_break:.10g} leaves a segment with fewer than 2 times; "
            f"the record runs from {time[0]:.10g} to {time[-1]:.10g}"
        )
    return edges
