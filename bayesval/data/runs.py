"""Runs before alignment, each with its original times."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from bayesval import size_limits
from bayesval.data.notes import format_interval
from bayesval.data.units import convert_values
from bayesval.text import format_count, format_list

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False)
class Trace:
    """One channel of one run.

    Attributes
    ----------
    time
        Finite and non-decreasing.
    values
        One per time. Missing values are NaN, and at least one value is present.
    has_name
        False if ``name`` was generated from a column index, as for an array.
    line_numbers
        The line of each value in its file, if the format has lines.
    """

    name: str
    unit: str
    time: np.ndarray
    values: np.ndarray
    has_name: bool = True
    line_numbers: np.ndarray | None = None

    def drop_missing(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the times and values that are not missing; the same arrays if none is."""
        mask = ~np.isnan(self.values)
        return (self.time, self.values) if mask.all() else (self.time[mask], self.values[mask])


@dataclass(frozen=True, eq=False)
class Run:
    """One test or one simulation.

    Attributes
    ----------
    name
        A short label.
    location
        The file or argument of the run and its position there, for error messages.
    columns
        The names of all available value columns, including unselected ones.
    time_name
        The name of the abscissa, or "" if the run has only row indices.
    epoch
        For date-time stamps, the Unix time in seconds that corresponds to time 0.
    has_channel_traces
        Whether the traces are certain to be channels, because the source labels its runs.
    non_numeric_columns
        The names of the table's columns that contain no numbers.
    skip_sentinel_check
        Whether the user disabled sentinel detection.
    has_measured_abscissa
        Whether the abscissa is a measured quantity, and so has irregular steps.
    format
        The name of the file format.
    """

    name: str
    location: str
    traces: tuple[Trace, ...]
    columns: tuple[str, ...]
    time_name: str
    time_unit: str
    epoch: float | None = None
    has_channel_traces: bool = False
    source: str = ""
    checksum: str = ""
    non_numeric_columns: tuple[str, ...] = ()
    skip_sentinel_check: bool = False
    has_measured_abscissa: bool = False
    format: str = ""

    def map_time(self, transform: Callable[[np.ndarray], np.ndarray]) -> Self:
        """Apply ``transform`` to the times. Traces that share a time array keep sharing one."""
        times = {id(trace.time): trace.time for trace in self.traces}
        mapped = {identity: transform(time) for identity, time in times.items()}
        return replace(self, traces=tuple(replace(t, time=mapped[id(t.time)]) for t in self.traces))


@dataclass(frozen=True, eq=False, repr=False)
class Runs:
    """Runs that have been read and checked, as `bayesval.read_runs` returns them.

    Each run keeps its original times. ``len(runs)`` is the number of runs.

    Attributes
    ----------
    runs : tuple
        The runs, all with the same channels in the same order.
    notes : tuple of str
        Sentences on what was excluded or assumed in reading.
    """

    runs: tuple[Run, ...]
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.runs)

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each run."""
        return tuple(run.name for run in self.runs)

    @property
    def channels(self) -> tuple[str, ...]:
        """The names of the outputs."""
        return tuple(trace.name for trace in self.runs[0].traces)

    def __repr__(self) -> str:
        first = self.runs[0]
        channels = format_list(
            [f"{trace.name} [{trace.unit}]" if trace.unit else trace.name for trace in first.traces]
        )
        lines = [
            f"{format_count(len(self), 'run')} of {channels} against {first.time_name or 'index'}"
        ]
        for run in self.runs[:10]:
            time = run.traces[0].time
            span = format_interval(time[0], time[-1], run.time_unit)
            lines.append(f"  {run.name}: {format_count(time.size, 'time')}, {span}")
        if len(self) > 10:
            lines.append(f"  and {len(self) - 10:,} more")
        return "\n".join([*lines, *self.notes])

    def to_xarray(self) -> "xr.Dataset":
        """Convert the runs to a Dataset, in the first run's units.

        Nothing is interpolated: ``time`` is the union of the runs' times, and a run is NaN where
        it has no value. At a repeated time, the last value is kept.

        Returns
        -------
        xarray.Dataset
            One variable for each channel, shaped (run, time).
        """
        import xarray as xr

        first = self.runs[0]
        trace_times = {
            trace: convert_values(trace.time, run.time_unit, first.time_unit, run.location)
            for run in self.runs
            for trace in run.traces
        }
        time = np.unique(np.concatenate(list(trace_times.values())))
        shape = (len(first.traces), len(self), time.size)
        size_limits.require_at_most(
            size_limits.VALUES, math.prod(shape), "values", "read fewer runs"
        )
        values = np.full(shape, np.nan)
        for run_index, run in enumerate(self.runs):
            for channel, trace in enumerate(run.traces):
                time_indices = np.searchsorted(time, trace_times[trace])
                values[channel, run_index, time_indices] = convert_values(
                    trace.values, trace.unit, first.traces[channel].unit, run.location
                )
        return xr.Dataset(
            {
                trace.name: (("run", "time"), channel_values, {"units": trace.unit})
                for trace, channel_values in zip(first.traces, values, strict=True)
            },
            {"run": list(self.names), "time": ("time", time, {"units": first.time_unit})},
        )
