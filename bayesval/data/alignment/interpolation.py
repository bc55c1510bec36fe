"""Resample runs to the common grid by linear interpolation or averaging, without extrapolation."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from bayesval.data.alignment.gaps import STEP_TOLERANCE, find_long_gaps, format_max_gap_advice
from bayesval.data.notes import Notes, format_interval
from bayesval.data.runs import Run
from bayesval.errors import InputError
from bayesval.messages import Option
from bayesval.text import format_count


def interpolate_runs(
    runs: Sequence[Run], grid: np.ndarray, max_gap: float | None, label: str, notes: Notes
) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    """Interpolate linearly to ``grid``. Return (run, time, channel) values and `Ensemble.knots`."""
    channel_count, unit = len(runs[0].traces), runs[0].time_unit
    resampled = np.empty((len(runs), grid.size, channel_count))
    knots, min_sample_counts = [np.empty(0)] * channel_count, [np.inf] * channel_count
    step = float(np.median(np.diff(grid)))
    gaps, off_grid_runs = [], set()
    missing_counts: Counter[str] = Counter()
    for run_index, run in enumerate(runs):
        for channel, trace in enumerate(run.traces):
            time, values = trace.drop_missing()
            first = np.searchsorted(time, grid[0] - STEP_TOLERANCE * step)
            if _has_grid_prefix(time[first : first + grid.size + 1], grid, step):
                resampled[run_index, :, channel] = values[first : first + grid.size]
                continue
            sample_count = int(np.count_nonzero((time > grid[0]) & (time < grid[-1])))
            if sample_count == 0 and time.size > 2:  # two points specify a constant or a ramp
                raise InputError(
                    f"{run.location} has too few times: none within "
                    f"{format_interval(grid[0], grid[-1], unit)}; check the time units"
                )
            resampled[run_index, :, channel] = np.interp(grid, time, values)
            if sample_count < min_sample_counts[channel]:
                min_sample_counts[channel], knots[channel] = sample_count, _find_knots(time, grid)
            intervals = find_long_gaps(time, grid, step, max_gap, run.has_measured_abscissa)
            gaps += [(start, end, run, trace) for start, end in intervals]
            if missing_count := np.isin(trace.time[np.isnan(trace.values)], grid).sum():
                missing_counts[run.name] += int(missing_count)
            else:
                off_grid_runs.add(run_index)
    if gaps:
        start, end, run, trace = max(gaps, key=lambda gap: gap[1] - gap[0])
        raise InputError(
            t"{run.location} has a gap in {trace.name}, with no values from "
            t"{format_interval(start, end, unit)}; exclude it with {Option('span')}, or "
            t"{format_max_gap_advice(end - start)}"
        )
    if off_grid_runs and label == "reference":
        notes.add(
            f"Interpolated {format_count(len(off_grid_runs), 'reference run')} linearly to common "
            "times."
        )
    elif off_grid_runs:  # no label or count, so that the note is identical for all candidates
        notes.add("Interpolated the simulation linearly to the reference's times.")
    if missing_counts:
        count_text = format_count(missing_counts.total(), "missing value")
        notes.add(f"Interpolated {count_text} in {label}", *missing_counts)
    return resampled, tuple(knots)


def compute_averaging_windows(grid: np.ndarray, average: str) -> np.ndarray:
    """Return the start and end of the interval that each sensor reading averages: (2, time)."""
    steps = np.diff(grid)
    for start, _ in find_long_gaps(grid, None, float(np.median(steps)), None):
        steps[np.searchsorted(grid, start)] = np.median(steps)  # a paused logger does not average
    before, after = np.append(steps[0], steps), np.append(steps, steps[-1])
    if average == "trailing":
        return np.array([grid - before, grid])
    return np.array([grid - before / 2, grid + after / 2])


def average_over_windows(runs: Sequence[Run], windows: np.ndarray) -> np.ndarray:
    """Return each piecewise linear trace's exact mean over each window: (run, time, channel)."""
    means = np.empty((len(runs), windows.shape[1], len(runs[0].traces)))
    for run_index, run in enumerate(runs):
        for channel, trace in enumerate(run.traces):
            time, values = trace.drop_missing()
            offset, values = values[0], values - values[0]  # preserves precision in the cumsum
            integrals = np.append(0, np.cumsum(np.diff(time) * (values[1:] + values[:-1]) / 2))
            previous = np.maximum(np.searchsorted(time, windows, "right") - 1, 0)
            heights = (values[previous] + np.interp(windows, time, values)) / 2
            start, end = integrals[previous] + (windows - time[previous]) * heights
            means[run_index, :, channel] = offset + (end - start) / (windows[1] - windows[0])
    return means


def _find_knots(time: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Return the elements of ``time`` that bracket an element of ``grid``."""
    right = np.searchsorted(time, grid, "right")
    return np.unique(time[np.clip([right - 1, right], 0, time.size - 1)])


def _has_grid_prefix(time: np.ndarray, grid: np.ndarray, step: float) -> bool:
    """Return whether ``time`` starts with ``grid``, and does not repeat the grid's last time."""
    if time.size < grid.size or (time.size > grid.size and time[-1] == time[-2]):
        return False
    time, tolerance = time[: grid.size], 1e-3 * STEP_TOLERANCE * step
    return np.array_equal(time, grid) or bool(np.abs(time - grid).max() <= tolerance)
