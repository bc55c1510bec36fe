"""Build validated traces from the rows and columns of a table."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesval.data.notes import Notes
from bayesval.data.runs import Run, Trace
from bayesval.data.sentinels import SENTINEL_ADVICE
from bayesval.errors import InputError
from bayesval.io.tables.abscissa import is_row_counter
from bayesval.io.tables.cells import classify_column, parse_column, reject_sentinels
from bayesval.io.tables.options import ReadOptions
from bayesval.io.tables.ordering import (
    average_repeated_times,
    compute_row_order,
    is_time_like,
    reject_frequent_repeats,
    restore_rounded_times,
)
from bayesval.io.tables.table import Column, Table
from bayesval.io.tables.time_parsing import ParsedTimes, parse_times
from bayesval.messages import Option
from bayesval.size_limits import MIN_TIMES, require_size
from bayesval.text import format_count

type ChannelColumn = tuple[Column, str]
"""A column and the name of its channel, which is "" if the channel has only a position."""


class _TimeAxis(NamedTuple):
    """The abscissa of one run, in increasing order.

    Attributes
    ----------
    rows
        The row index of each time, or a slice if the rows are contiguous.
    rows_without_time
        The indices of the run's rows whose time is missing.
    is_measured
        Whether the abscissa is a measured quantity, rather than a time or a counter.
    """

    times: np.ndarray
    rows: np.ndarray | slice
    rows_without_time: np.ndarray
    has_repeats: bool
    is_measured: bool


class RunBuilder:
    """Builds the runs of one table, parsing each column once even if several runs share it."""

    def __init__(
        self,
        table: Table,
        time_columns: list[Column],
        options: ReadOptions,
        is_reference: bool,
        notes: Notes,
    ) -> None:
        self.table, self.options, self.notes = table, options, notes
        self.min_time_count = MIN_TIMES if is_reference else 2  # two points define a constant
        # Keyed by id(cells), because unstacked channels share the cells of one column.
        self.column_indices = {
            id(column.cells): index for index, column in enumerate(table.columns)
        }
        self.parsed_values: dict[int, np.ndarray] = {}
        self.checked_columns: set[Column] = set()
        self.parsed_times = {column: parse_times(table, column, options) for column in time_columns}
        self.time_step = None if time_columns else options.time_step
        if time_columns:
            self.time_name = time_columns[0].name if time_columns[0].has_name else "time"
        else:
            self.time_name = "" if options.times is None and not self.time_step else "time"
            default = self._make_default_times()
            self.parsed_times[Column("time", "", default.times, has_name=False)] = default

    def build_run(self, channels: list[ChannelColumn], rows: np.ndarray, parse_values: bool) -> Run:
        """Build an unnamed run from ``rows``. It has no traces unless ``parse_values`` is true."""
        time_columns = [self._find_time_column(column) for column, _ in channels]
        _, unit, epoch = self.parsed_times[time_columns[0]]
        if any(self.parsed_times[column][1:] != (unit, epoch) for column in time_columns):
            raise InputError(
                f"{self.table.location}: the time columns of one run differ in unit or first "
                "timestamp"
            )
        if any(column.rows is not None for column, _ in channels):
            axes = [
                self._build_axis(time_column, self._select_rows(column, rows))
                for time_column, (column, _) in zip(time_columns, channels, strict=True)
            ]
        else:
            shared_axes = {
                column: self._build_axis(column, rows[: column.cells.size])
                for column in dict.fromkeys(time_columns)
            }
            axes = [shared_axes[column] for column in time_columns]
        if epoch is not None and classify_column(time_columns[0]) == "stamp":
            start = min(axis.times[0] for axis in axes)
            shifted_times = {id(axis): np.round(axis.times - start, 9) for axis in axes}
            axes = [axis._replace(times=shifted_times[id(axis)]) for axis in axes]
            epoch += start
        trace_iterator = map(self._build_trace, channels, time_columns, axes, strict=True)
        traces = tuple(trace_iterator) if parse_values else ()
        if len(traces) == 1 and not traces[0].has_name:
            traces = (replace(traces[0], name="value"),)
        return Run(
            "",
            "",
            traces,
            (),
            self.time_name,
            unit,
            epoch,
            has_measured_abscissa=axes[0].is_measured,
        )

    def _make_default_times(self) -> ParsedTimes:
        """Return ``options.times``, or else row numbers, for a table without a time column."""
        columns, times = self.table.columns, self.options.times
        row_count = columns[0].cells.size
        if times is not None and times.size != row_count:
            raise InputError(
                f"{self.table.location} has {row_count:,} values per run, but time has "
                f"{times.size:,}; arrays are shaped (run, time) or (run, time, channel)"
            )
        if self.time_step:  # a counter column accounts for dropped rows
            self.options.applied.update(("time_step", "time_start"))
            counters = (column for column in columns if column.has_name and is_row_counter(column))
            times = next((counter.cells for counter in counters), None)
        times = np.arange(float(row_count)) if times is None else times.astype(float, copy=False)
        return ParsedTimes(times, "s" if self.time_step else self.options.times_unit, None)

    def _select_rows(self, column: Column, run_rows: np.ndarray) -> np.ndarray:
        """Return those of ``run_rows`` that belong to the channel in ``column``."""
        if column.rows is None:
            return run_rows
        rows: np.ndarray = np.intersect1d(run_rows, column.rows, assume_unique=True)
        if not rows.size:
            location = self.table.format_location(self.table.columns[0], int(run_rows[0]))
            raise InputError(f"{location}: the run that starts here has no channel {column.name}")
        return rows

    def _find_time_column(self, column: Column) -> Column:
        """Return the nearest time column to the left of ``column``, preferring its group."""
        candidates = [
            candidate
            for candidate in self.parsed_times
            if candidate.group and candidate.group == column.group
        ] or list(self.parsed_times)
        preceding = [
            candidate
            for candidate in candidates
            if self.column_indices.get(id(candidate.cells), 0)
            < self.column_indices[id(column.cells)]
        ]
        time_column = preceding[-1] if preceding else candidates[0]
        if time_column.cells.size != column.cells.size:
            raise InputError(
                f"{self.table.location}: {column.name} has {column.cells.size:,} values, but "
                f"{time_column.name} has {time_column.cells.size:,}"
            )
        return time_column

    def _build_axis(self, time_column: Column, rows: np.ndarray) -> _TimeAxis:
        table = self.table
        # A slice gives a view of contiguous rows, and avoids a copy.
        is_contiguous = rows.size and rows[-1] - rows[0] < rows.size
        indexer = slice(rows[0], rows[-1] + 1) if is_contiguous else rows
        times = self.parsed_times[time_column].times[indexer]
        rows_without_time = rows[is_missing := np.isnan(times)]
        if rows_without_time.size:
            indexer, rows, times = rows[~is_missing], rows[~is_missing], times[~is_missing]
        require_size(1, times.size, 1, table.location)
        if self.time_step:
            times = (self.options.time_start or 0) + self.time_step * (times - times[:1])
        order = compute_row_order(table, time_column, times, rows, self.options, self.notes)
        if order is not None:
            indexer, times = rows[order], times[order]
        is_measured = not is_time_like(time_column) and (time_column.has_name or order is not None)
        unique_count = times.size - int(np.count_nonzero(times[1:] == times[:-1]))
        has_repeats = unique_count < times.size
        if unique_count < self.min_time_count:
            advice = t"; if {time_column.name} is not the abscissa, set {Option('time')}"
            raise InputError(
                t"{table.location} has too few times: "
                t"{format_count(unique_count, 'distinct time')} in a "
                t"run, where at least {self.min_time_count} are needed"
                t"{advice if has_repeats else ''}"
            )
        if (
            has_repeats
            and not is_measured
            and (restored := restore_rounded_times(times)) is not None
        ):
            self.notes.add("Spaced out times that repeat for lack of digits", table.name)
            times = restored
        return _TimeAxis(times, indexer, rows_without_time, has_repeats, is_measured)

    def _parse_values(self, column: Column) -> np.ndarray:
        table, options = self.table, self.options
        if (values := self.parsed_values.get(id(column.cells))) is None:
            values = self.parsed_values[id(column.cells)] = parse_column(
                table, column, options.missing
            )
        checks_sentinels = (
            table.first_column_is_time is not None and not options.skips_sentinel_check
        )
        if checks_sentinels and column not in self.checked_columns:
            self.checked_columns.add(column)
            reject_sentinels(table, column, values, SENTINEL_ADVICE)
        return values

    def _build_trace(self, channel: ChannelColumn, time_column: Column, axis: _TimeAxis) -> Trace:
        (column, name), table = channel, self.table
        column_values = self._parse_values(column)
        times, values = axis.times, column_values[axis.rows]
        lines = None if column.lines is None else column.lines[axis.rows]
        valid_count = values.size - np.count_nonzero(np.isnan(values))
        if valid_count < self.min_time_count:
            location = table.format_location(column, int(_as_indices(axis.rows).min()))
            reason = f"has too few values ({valid_count})" if valid_count else "is empty or all NaN"
            raise InputError(f"{location}: the run that starts here {reason}")
        orphan_rows = axis.rows_without_time[~np.isnan(column_values[axis.rows_without_time])]
        if orphan_rows.size:
            # Only the last row may lack a time: an interrupted writer can truncate it.
            if orphan_rows[0] < max(axis.rows_without_time[-1], _as_indices(axis.rows).max()):
                raise InputError(
                    f"{table.format_location(column, int(orphan_rows[0]))}: the value has no time; "
                    "fill in the time, or remove the row"
                )
            self.notes.add("Left out a last row that has no time", table.name)
        should_average = axis.has_repeats and (axis.is_measured or self.options.sort)
        may_be_interleaved = axis.has_repeats and not (table.has_events or self.options.sort)
        # A text column may label several runs that share the values of a measured abscissa.
        if may_be_interleaved and (
            not should_average or "text" in map(classify_column, table.columns)
        ):
            reject_frequent_repeats(table, time_column, times, values, _as_indices(axis.rows))
        if should_average:
            self.notes.add(f"Averaged the readings at one value of {time_column.name}", table.name)
            start_indices, values = average_repeated_times(times, values)
            times, lines = times[start_indices], None if lines is None else lines[start_indices]
        return Trace(name or column.name, column.unit, times, values, bool(name), lines)


def _as_indices(rows: np.ndarray | slice) -> np.ndarray:
    return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
