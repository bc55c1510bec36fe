"""Give all runs the same abscissa, time origin and units."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bayesval.data.alignment.conversion import Quantity, resolve_common_unit
from bayesval.data.names import normalise_name, rank_time_name
from bayesval.data.notes import Notes
from bayesval.data.runs import Run
from bayesval.data.units import is_time_unit
from bayesval.errors import InputError
from bayesval.messages import Option

type RunsBySide = list[list[Run]]


def resolve_common_abscissa(sides: RunsBySide, is_explicit: bool, notes: Notes) -> RunsBySide:
    """Assign the other runs' times to the runs that have none.

    The runs must have the same abscissa, unless the user selected it (``is_explicit``).
    """
    runs = [run for side in sides for run in side]
    timed_runs = [run for run in runs if run.time_name]
    runs_by_abscissa = {_get_abscissa_key(r): r for r in timed_runs if r.time_name != "time"}
    if len(runs_by_abscissa) > 1 and not is_explicit:
        first, second, *_ = runs_by_abscissa.values()
        raise InputError(
            t"the abscissa is {first.time_name!r} in {first.location} but {second.time_name!r} in "
            t"{second.location}; select it with {Option('time')}, as NAME or REFERENCE=SIMULATION"
        )
    if len(timed_runs) == len(runs):
        return sides
    template = (timed_runs or runs)[0]
    time = template.traces[0].time
    for run in runs:
        run_time = run.traces[0].time
        if not timed_runs and run_time.size != time.size:
            raise InputError(
                f"the shapes do not match: {template.location} has {time.size:,} values per run "
                f"but {run.location} has {run_time.size:,}; arrays are shaped (run, time), and "
                "runs on different grids require times, as in a list of (time, value) pairs"
            )
        if not (np.array_equal(run_time, time) if run.time_name else run_time.size == time.size):
            untimed_run = next(run for run in runs if not run.time_name)
            raise InputError(
                t"{untimed_run.location} has no times, and cannot use those of the other runs; add "
                t"a time column, or set {Option('time_step')}; in Python, time= also takes an array"
            )
    if timed_runs:
        notes.add(f"Gave the times of {template.name} to the runs that have none.")

    def assign_time(run: Run) -> Run:
        run = replace(run, time_name=template.time_name, time_unit=template.time_unit)
        return run.map_time(lambda _: time)

    return [[run if run.time_name else assign_time(run) for run in side] for side in sides]


def _get_abscissa_key(run: Run) -> str:
    """Return "time" for any name or unit of time, else the normalised name of the abscissa."""
    name, unit = run.time_name, run.time_unit
    is_time = rank_time_name(name) or is_time_unit(unit) or (name == "T" and not unit)
    return "time" if is_time else normalise_name(name)


def convert_to_common_units(
    sides: RunsBySide,
    channels: Sequence[str],
    notes: Sequence[Notes],
    normalised_channels: Sequence[int] = (),
) -> RunsBySide:
    """Convert the abscissa and each channel to the first unit that a run specifies for it.

    The channels at the indices ``normalised_channels`` become ratios, so their units may differ.
    """
    runs = [run for side in sides for run in side]
    run_notes = [side_notes for side, side_notes in zip(sides, notes, strict=True) for _ in side]
    abscissae = [
        Quantity(run.time_name, run.time_unit, run.traces[0].time, run.location, side_notes)
        for run, side_notes in zip(runs, run_notes, strict=True)
    ]
    time_unit, time_converters = resolve_common_unit(abscissae, runs[0].time_name)
    channel_conversions = []
    for channel, name in enumerate(channels):
        traces = [run.traces[channel] for run in runs]
        quantities = [
            Quantity(trace.name, trace.unit, trace.values, run.location, side_notes)
            for trace, run, side_notes in zip(traces, runs, run_notes, strict=True)
        ]
        channel_conversions.append(
            resolve_common_unit(quantities, name, lenient=channel in normalised_channels)
        )

    def convert_run(run: Run, index: int) -> Run:
        traces = tuple(
            replace(trace, values=converters[index].apply_to(trace.values), unit=unit)
            for trace, (unit, converters) in zip(run.traces, channel_conversions, strict=True)
        )
        run = replace(run, traces=traces, time_unit=time_unit)
        return run.map_time(time_converters[index].apply_to)

    indices = iter(range(len(runs)))
    return [[convert_run(run, next(indices)) for run in side] for side in sides]


def align_time_origins(sides: RunsBySide, origin: str | None, notes: Notes) -> RunsBySide:
    """Shift times to count from each run's start, or from the first run's date-time stamp."""
    runs = [run for side in sides for run in side]
    epochs = {run: run.epoch for run in runs if run.epoch is not None}
    if origin == "clock":
        if undated := [run for run in runs if run not in epochs]:
            raise InputError(
                t"{Option('origin', 'clock')} requires date-time stamps, but "
                t"{undated[0].location} has none"
            )
        shifts = {run: epoch - epochs[runs[0]] for run, epoch in epochs.items()}
        notes.add(f"Counted time from the first stamp of {runs[0].name}.")
    elif origin == "start":
        shifts = {run: -min(trace.time[0] for trace in run.traces) for run in runs}
        notes.add("Counted time from the start of each run.")
    else:
        if len(epochs) == len(runs):
            _reject_concurrent_runs(epochs)
        if epochs and not any(run.traces[0].time[0] for run in epochs):
            notes.add("Counted date-time stamps in seconds from the first of each run.")
        return sides
    return [[run.map_time(partial(np.add, shifts[run])) for run in side] for side in sides]


def _reject_concurrent_runs(epochs: dict[Run, float]) -> None:
    """Require an explicit origin if the last run starts within the first half of all others."""
    latest = max(epochs, key=epochs.__getitem__)
    offset = epochs[latest] - min(epochs.values())
    midpoints = (epoch + run.traces[0].time[-1] / 2 for run, epoch in epochs.items())
    if offset and epochs[latest] < min(midpoints):
        raise InputError(
            t"{latest.location} starts {offset:g} s after another run, and overlaps it; set "
            t"{Option('origin', 'start')} to count time from each run's first stamp, or "
            t"{Option('origin', 'clock')} to compare equal date-times"
        )
