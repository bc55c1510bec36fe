"""Preprocessing steps that are applied to runs before they are resampled to one grid."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bayesval.data.alignment.grid import get_run_span
from bayesval.data.alignment.scales import RunsBySide
from bayesval.data.names import find_name_indices
from bayesval.data.notes import Notes, format_available_columns, format_interval
from bayesval.data.runs import Run, Trace
from bayesval.data.units import convert_values
from bayesval.errors import InputError
from bayesval.messages import Option
from bayesval.text import format_list

_ANGLE_PERIODS = dict.fromkeys(("deg", "degree", "degrees", "°", "grad"), 360.0) | dict.fromkeys(
    ("rad", "radian", "radians"), math.tau
)
_MIN_CHORD_LENGTH = 0.02  # as a fraction of the channels' ranges; larger than the noise
_MAX_ARC_POINTS = 501


def combine_sensors(run: Run, sensors: Mapping[str, Sequence[str]], notes: Notes) -> Run:
    """Replace each group of redundant ``sensors`` by its mean, which is NaN where any one is."""
    for name, patterns in sensors.items():
        trace_names = [trace.name for trace in run.traces]
        indices = {i for pattern in patterns for i in find_name_indices(pattern, trace_names)}
        group = [run.traces[i] for i in sorted(indices)]
        if not group:
            continue
        first, unit = group[0], next((trace.unit for trace in group if trace.unit), "")
        total = np.zeros(first.time.size)
        for trace in group:
            values = convert_values(trace.values, trace.unit, unit, f"{run.location}: {trace.name}")
            if not np.array_equal(trace.time, first.time):
                values = np.interp(first.time, trace.time, values, left=np.nan, right=np.nan)
            total += values
        if np.isnan(total).all():
            raise InputError(
                f"{run.location}: there is no time at which all sensors of {name} have a value"
            )
        mean = replace(first, name=name, unit=unit, values=total / len(group), has_name=True)
        other_traces = [trace for trace in run.traces if trace not in group and trace.name != name]
        sensor_names = [trace.name for trace in group]
        other_columns = [column for column in run.columns if column not in (name, *sensor_names)]
        run = replace(run, traces=(mean, *other_traces), columns=(name, *other_columns))
        notes.add(f"Took {name} to be the mean of {format_list(sensor_names, most=10)}", run.name)
    return run


def rescale_time_to_percent(sides: RunsBySide) -> RunsBySide:
    """Map the time of each run to 0 to 100% of its duration."""

    def rescale_run(run: Run) -> Run:
        start, end = get_run_span(run)
        if not start < end:
            raise InputError(f"{run.location}: the time spans of its channels do not overlap")
        traces = tuple(
            replace(trace, time=(trace.time - start) / (end - start) * 100) for trace in run.traces
        )
        return replace(run, traces=traces, time_name="cycle", time_unit="%", epoch=None)

    return [[rescale_run(run) for run in side] for side in sides]


def resample_by_arc_length(sides: RunsBySide) -> RunsBySide:
    """Resample each run on 0 to 100% of its arc length, in units of the reference's ranges."""
    reference = sides[0]
    if len(reference[0].traces) < 2:
        raise InputError(
            t"{Option('along', 'arc')} requires at least two channels, such as deflection and "
            t"force; select them with {Option('value')}"
        )
    ranges = np.mean(
        [[np.ptp(trace.drop_missing()[1]) for trace in run.traces] for run in reference], axis=0
    )
    median_length = np.median([run.traces[0].drop_missing()[0].size for run in reference])
    grid = np.linspace(0, 100, min(int(median_length), _MAX_ARC_POINTS))

    def resample_run(run: Run) -> Run:
        samples = [trace.drop_missing() for trace in run.traces]
        densest_time = max((time for time, _ in samples), key=len)
        # np.interp would keep only the second value of a jump at a repeated time.
        coordinates = [
            values if np.array_equal(time, densest_time) else np.interp(densest_time, time, values)
            for time, values in samples
        ]
        scaled_path = np.column_stack(coordinates) / np.where(ranges > 0, ranges, np.inf)
        arc_length = _compute_arc_length(scaled_path)
        if not arc_length[-1]:
            raise InputError(f"{run.location} has zero arc length: its channels are constant")
        percent = arc_length / arc_length[-1] * 100
        traces = tuple(
            replace(trace, time=grid, values=np.interp(grid, percent, values), line_numbers=None)
            for trace, values in zip(run.traces, coordinates, strict=True)
        )
        return replace(run, traces=traces, time_name="arc length")

    return [[resample_run(run) for run in side] for side in sides]


def _compute_arc_length(path: np.ndarray) -> np.ndarray:
    """Return the cumulative length over chords. A sum over samples would be dominated by noise."""
    points = path.tolist()
    arc_length, vertex, vertex_arc_length = np.empty(len(points)), points[0], 0.0
    for index, point in enumerate(points):
        arc_length[index] = vertex_arc_length + (chord := math.dist(point, vertex))
        if chord > _MIN_CHORD_LENGTH:
            vertex, vertex_arc_length = point, vertex_arc_length + chord
    return np.maximum.accumulate(arc_length)


def unwrap_angles(sides: RunsBySide, channels: Sequence[str], notes: Notes) -> RunsBySide:
    """Unwrap the channels that have an angular unit, onto the branch of the first reference run."""

    def unwrap_trace(index: int, period: float, origin: float, run: Run, trace: Trace) -> Trace:
        angles = wrapped = trace.drop_missing()[1]
        if np.ptp(wrapped) <= 1.02 * period and np.abs(np.diff(wrapped)).max() > 0.75 * period:
            angles = np.unwrap(wrapped, period=period)
        turns = (angles[0] - origin) / period
        if round(turns) and abs(turns - round(turns)) < 0.1:
            angles = angles - round(turns) * period
        if angles is wrapped:
            return trace
        notes.add(f"Unwrapped {channels[index]} by whole turns", run.name)
        values = trace.values.copy()
        values[~np.isnan(values)] = angles
        return replace(trace, values=values)

    for index, first in enumerate(sides[0][0].traces):
        if period := _ANGLE_PERIODS.get(first.unit.lower()):
            origin = first.drop_missing()[1][0]
            sides = _map_traces(sides, [index], partial(unwrap_trace, index, period, origin))
    return sides


def subtract_baseline(
    sides: RunsBySide, window: tuple[float, float] | None, notes: Notes
) -> RunsBySide:
    """Subtract from each trace its mean over ``window``, or its first value if that is None."""
    window_text = window and format_interval(*window, sides[0][0].time_unit)
    notes.add(f"Zeroed each run on its {f'mean from {window_text}' if window else 'first value'}.")

    def subtract_from_trace(run: Run, trace: Trace) -> Trace:
        time, values = trace.drop_missing()
        baseline = values[(time >= window[0]) & (time <= window[1])] if window else values[:1]
        if window and not baseline.size:
            if run in sides[0] or time[0] < window[0]:
                raise InputError(f"baseline: {run.location} has no {trace.name} from {window_text}")
            notes.add("Zeroed on its first value, as it starts after the baseline", run.name)
            baseline = values[:1]
        return replace(trace, values=trace.values - baseline.mean())

    return _map_traces(sides, range(len(sides[0][0].traces)), subtract_from_trace)


def find_channels_to_normalise(
    normalise: bool | str | Iterable[str] | None, channels: Sequence[str]
) -> list[int]:
    """Return the indices of the channels that ``normalise`` selects: all for True or []."""
    if normalise is None or normalise is False:
        return []
    names = () if normalise is True else [normalise] if isinstance(normalise, str) else normalise
    patterns = list(map(str, names))
    if unmatched := [pattern for pattern in patterns if not find_name_indices(pattern, channels)]:
        raise InputError(
            f"normalise: no channel is named {unmatched[0]!r}; {format_available_columns(channels)}"
        )
    indices = {index for pattern in patterns for index in find_name_indices(pattern, channels)}
    return sorted(indices or range(len(channels)))


def normalise_by_first_value(
    sides: RunsBySide, channel_indices: Sequence[int], channels: Sequence[str], notes: Notes
) -> RunsBySide:
    """Divide the traces at ``channel_indices`` by their first values."""

    def normalise_trace(run: Run, trace: Trace) -> Trace:
        values = trace.drop_missing()[1]
        typical_step = np.median(np.abs(np.diff(values[:10]))) if values.size > 20 else 0
        if abs(values[0]) <= typical_step:
            raise InputError(
                f"normalise: {run.location} starts at {trace.name} = {values[0]:g}, which is too "
                "near zero to divide by"
            )
        return replace(trace, values=trace.values / values[0], unit="-")

    if not channel_indices:
        return sides
    notes.add("Divided each run by its first value", *(channels[i] for i in channel_indices))
    return _map_traces(sides, channel_indices, normalise_trace)


def _map_traces(
    sides: RunsBySide, channel_indices: Sequence[int], transform: Callable[[Run, Trace], Trace]
) -> RunsBySide:
    """Apply ``transform`` to the traces at ``channel_indices`` of every run."""

    def transform_run(run: Run) -> Run:
        traces = tuple(
            transform(run, trace) if index in channel_indices else trace
            for index, trace in enumerate(run.traces)
        )
        return replace(run, traces=traces)

    return [[transform_run(run) for run in side] for side in sides]
