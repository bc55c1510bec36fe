"""The residuals of a finely sampled simulation between reference samples, which the grid misses."""

from collections.abc import Sequence

import numpy as np

from bayesval.data.aligned_data import IntersampleResiduals
from bayesval.data.alignment.gaps import STEP_TOLERANCE
from bayesval.data.runs import Run, Trace

type _Polyline = tuple[np.ndarray, np.ndarray]  # the times and values of a piecewise linear curve


def compute_intersample_residuals(
    simulation: Sequence[Run], grid: np.ndarray, reference: np.ndarray
) -> IntersampleResiduals | None:
    """Return the residuals of ``simulation``, or None if it has no samples between grid points.

    ``reference`` is shaped (run, time, channel), on ``grid``.
    """
    traces_by_channel = zip(*(run.traces for run in simulation), strict=True)
    channel_sums = [
        _sum_polylines([_to_polyline(trace, grid) for trace in traces])
        for traces in traces_by_channel
    ]
    time = np.unique(np.concatenate([times for times, _ in channel_sums]))
    time = time[(time > grid[0]) & (time < grid[-1])]
    step_indices = np.searchsorted(grid, time) - 1
    fraction = (time - grid[step_indices]) / np.diff(grid)[step_indices]
    # Keep the left limit of a jump at a grid point, because the grid has only its right limit.
    is_left_limit = np.nextafter(time, np.inf) == grid[step_indices + 1]
    is_intersample = (fraction > STEP_TOLERANCE) & ((fraction < 1 - STEP_TOLERANCE) | is_left_limit)
    if not is_intersample.any():
        return None
    time, step_indices = time[is_intersample], step_indices[is_intersample]
    departure = np.column_stack(
        [
            np.interp(time, *polyline) - np.interp(time, grid, np.interp(grid, *polyline))
            for polyline in channel_sums
        ]
    ) / len(simulation)
    low, high = _compute_chord_error_bounds(grid, reference.mean(axis=0), time, step_indices)
    return IntersampleResiduals(time, departure, departure - np.clip(departure, low, high))


def _to_polyline(trace: Trace, grid: np.ndarray) -> _Polyline:
    """Return ``trace`` over the span of ``grid``, with each jump's left limit one ulp earlier."""
    time, values = trace.drop_missing()
    first, last = np.searchsorted(time, grid[0]), np.searchsorted(time, grid[-1], "right")
    rows = slice(max(first - 1, 0), last + 1)
    time, values = time[rows], values[rows]
    if (is_jump := np.diff(time, append=np.inf) == 0).any():
        time = np.where(is_jump, np.nextafter(time, -np.inf), time)
    return time, values


def _sum_polylines(polylines: list[_Polyline]) -> _Polyline:
    """Sum pairwise, so that runs with distinct times do not cost O(runs² × times)."""
    if len(polylines) == 1:
        return polylines[0]
    first, second = _sum_polylines(polylines[::2]), _sum_polylines(polylines[1::2])
    if np.array_equal(first[0], second[0]):
        return first[0], first[1] + second[1]
    time = np.union1d(first[0], second[0])
    return time, np.interp(time, *first) + np.interp(time, *second)


def _compute_chord_error_bounds(
    grid: np.ndarray, curve: np.ndarray, time: np.ndarray, step_indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Bound the deviation of a sampled ``curve`` from its chord at each intersample ``time``.

    The adjacent chords are extrapolated into the step. A convex or concave curve lies between its
    chord and the nearer extrapolation. If they are on opposite sides, as at a jump, it may follow
    either.
    """
    slopes = np.diff(curve, axis=0) / np.diff(grid)[:, None]
    slope_changes = np.pad(np.diff(slopes, axis=0), ((1, 1), (0, 0)), constant_values=np.nan)
    left_change, right_change = slope_changes[step_indices], slope_changes[step_indices + 1]
    elapsed = (time - grid[step_indices])[:, None]
    remaining = (grid[step_indices + 1] - time)[:, None]
    left, right = -left_change * elapsed, -right_change * remaining
    lower, upper = np.fmin(left, right), np.fmax(left, right)
    low = np.where(upper < 0, upper, lower.clip(max=0))
    high = np.where(lower > 0, lower, upper.clip(min=0))
    # Where the curvature changes quickly, the curve may have an inflection and cross its chord.
    curvature_change = np.nan_to_num(np.abs(right_change - left_change))
    margin = curvature_change * elapsed * remaining / (elapsed + remaining) / 4
    return low - margin, high + margin
