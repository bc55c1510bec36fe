"""Detect undeclared sentinel values, as spikes relative to adjacent samples and to other runs.

A sentinel is one value, repeated for a few samples, with no rise and no decay. It is also much
larger than the next largest disturbance, which distinguishes it from heavy-tailed noise.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayesval.data.runs import Run, Trace
from bayesval.data.sentinels import SENTINEL_ADVICE, is_common_sentinel
from bayesval.errors import InputError

_NEIGHBOUR_COUNT = 3  # on each side
_MAX_SPIKE_LENGTH = 10  # samples; a longer plateau is a step, unless it is a common sentinel
_MIN_JUMP_RATIO = 10  # of a spike's height to the range of its neighbours
# Of a spike's height to the next disturbance. Student's t with 3 degrees of freedom exceeds it in
# one of 20³ records.
_MIN_SEPARATION_RATIO = 20
_MAX_STEP_COUNT = 50  # examined per run, in order of decreasing size


class _Spike(NamedTuple):
    height: float
    baseline: float  # the midrange of the neighbours
    run_index: int
    row: int


def has_spike_candidates(values: np.ndarray) -> bool:
    """Return False if `reject_spikes` is certain to accept the (run, time, channel) ``values``."""
    return any(any(_find_spikes(curve, 0)) for run in values for curve in run.T)


def reject_spikes(runs: Sequence[Run], raw_runs: Sequence[Run], span: tuple[float, float]) -> None:
    """Raise InputError for a probable sentinel within ``span``.

    ``runs`` are in common units. ``raw_runs`` are the same runs with the values in their files.
    """
    for channel in range(len(runs[0].traces)):
        traces = [run.traces[channel] for run in runs]
        spikes = [
            spike for i, trace in enumerate(traces) for spike in _find_spikes(trace.values, i)
        ]
        spikes.sort(reverse=True)
        for spike, is_outlier in zip(spikes, _classify_outliers(spikes, traces), strict=True):
            run = raw_runs[spike.run_index]
            start, end = _get_time_window(traces[spike.run_index].time, spike.row, 1)
            if run.skip_sentinel_check or end <= span[0] or start >= span[1]:
                continue
            trace = run.traces[channel]
            value = float(trace.values[spike.row])
            is_sentinel = is_common_sentinel(value) and abs(spike.baseline) < spike.height
            if is_sentinel or (is_outlier and _is_absent_from_other_runs(spike, traces)):
                position = (
                    f"index {spike.row}"
                    if trace.line_numbers is None
                    else f"line {trace.line_numbers[spike.row]}"
                )
                raise InputError(
                    t"{run.location}, {position}, {trace.name}: {value!r} is an isolated spike, "
                    t"like a logger's code for a missing sample; if it is one, {SENTINEL_ADVICE}"
                )


def _has_jump(values: np.ndarray) -> bool:
    """Return whether a step is much larger than the median. This fast test clears most records."""
    steps = np.abs(values[1:] - values[:-1])
    subsample = np.sort(steps[:: 1 + steps.size // 64])
    return not steps.max() <= _MIN_JUMP_RATIO * subsample[subsample.size // 2]  # True for NaN


def _find_spikes(values: np.ndarray, run_index: int) -> Iterator[_Spike]:
    """Yield the plateaus at the largest steps that have no transition to their neighbours."""
    if not _has_jump(values):
        return
    # Run-length encode the values that are not missing.
    rows = np.flatnonzero(~np.isnan(values))
    starts = np.flatnonzero(np.diff(values[rows], prepend=np.nan) != 0)
    lengths, rows = np.diff(starts, append=rows.size), rows[starts]
    levels = values[rows]
    steps = np.abs(np.diff(levels))
    if not steps.size:
        return
    largest = np.argpartition(-steps, min(_MAX_STEP_COUNT, steps.size - 1))[:_MAX_STEP_COUNT]
    candidates = np.union1d(largest, largest + 1)
    is_sentinel = [is_common_sentinel(level) for level in levels[candidates]]
    candidates = candidates[(lengths[candidates] <= _MAX_SPIKE_LENGTH) | is_sentinel]
    # Zero is valid at either end: a record may start from rest, or end in a fracture.
    is_interior = (candidates > 0) & (candidates < steps.size)
    candidates = candidates[(levels[candidates] != 0) | is_interior]
    offsets = np.arange(-_NEIGHBOUR_COUNT, _NEIGHBOUR_COUNT + 1)
    neighbours = levels[np.clip(candidates[:, None] + offsets, 0, steps.size)]
    neighbours[neighbours == levels[candidates, None]] = np.nan
    low, high = np.fmin.reduce(neighbours, axis=1), np.fmax.reduce(neighbours, axis=1)
    heights = np.maximum(levels[candidates] - high, low - levels[candidates])
    for i in np.flatnonzero(heights > _MIN_JUMP_RATIO * (high - low)):
        yield _Spike(heights[i], (low[i] + high[i]) / 2, run_index, int(rows[candidates[i]]))


def _classify_outliers(spikes: list[_Spike], traces: Sequence[Trace]) -> list[bool]:
    """Return whether each spike is separated from smaller ones, and large relative to its run.

    ``spikes`` are sorted by decreasing height.
    """
    scales = {}
    for run_index in {spike.run_index for spike in spikes}:
        values = traces[run_index].values
        spike_values = values[[spike.row for spike in spikes if spike.run_index == run_index]]
        inliers = values[~np.isnan(values) & ~np.isin(values, spike_values)]
        steps = np.abs(np.diff(inliers))
        if steps.any():
            scales[run_index] = np.quantile(steps[steps > 0], 0.99), np.ptp(inliers)
        else:  # a constant record has no noise estimate, and its last digit may toggle
            scales[run_index] = np.abs(inliers).max(initial=1), 0
    is_separated, previous_height, is_outlier = False, 0.0, []
    for spike in reversed(spikes):
        step, value_range = scales[spike.run_index]
        is_separated |= spike.height > _MIN_SEPARATION_RATIO * max(step, previous_height)
        is_large = spike.height > max(_MIN_SEPARATION_RATIO * step, value_range / 2)
        is_outlier.append(is_separated and is_large)
        previous_height = spike.height
    return is_outlier[::-1]


def _is_absent_from_other_runs(spike: _Spike, traces: Sequence[Trace]) -> bool:
    """Return whether no other run deviates in the spike's direction near the spike's time."""
    spike_trace = traces[spike.run_index]
    window = _get_time_window(spike_trace.time, spike.row, _NEIGHBOUR_COUNT)
    direction = np.sign(spike_trace.values[spike.row] - spike.baseline)
    threshold = spike.height / _MIN_JUMP_RATIO
    for trace in (trace for i, trace in enumerate(traces) if i != spike.run_index):
        first, last = np.searchsorted(trace.time, window)
        deviations = direction * (trace.values[max(first - 1, 0) : last + 1] - spike.baseline)
        deviations = deviations[~np.isnan(deviations)]
        if deviations.size and deviations.max() - min(0, np.median(deviations)) > threshold:
            return False
    return True


def _get_time_window(time: np.ndarray, row: int, half_width: int) -> tuple[float, float]:
    return time[max(row - half_width, 0)], time[min(row + half_width, time.size - 1)]
