"""Select the abscissa columns of a table."""

import re

import numpy as np

from bayesval.data.names import (
    find_first_alternative,
    get_name_stem,
    is_counter_name,
    normalise_name,
    rank_time_name,
    split_run_label,
)
from bayesval.data.notes import format_available_columns
from bayesval.data.orientation import is_ramp
from bayesval.data.units import is_time_unit
from bayesval.errors import InputError
from bayesval.io.tables.cells import classify_column, parse_column
from bayesval.io.tables.options import ReadOptions
from bayesval.io.tables.table import Column, Table
from bayesval.messages import Option
from bayesval.text import format_list

_ELAPSED_TIME = re.compile(
    r"(?:test|total|run(?:ning)?|rel(?:ative)?|elapsed)_?time|(?:time_)?elapsed"
)
_RESETTING_TIME = re.compile(r"(?:step|cycle|segment)_?time")  # these reset within a test


def is_row_counter(column: Column) -> bool:
    """Return whether ``column`` only counts rows, like a logger's scan number or a saved index."""
    may_be_counter = is_counter_name(column.name) if column.has_name else not column.run
    if not may_be_counter or column.cells.dtype.kind not in "fiu" or is_time_unit(column.unit):
        return False
    # A named counter may be decimated by an integer stride, and may have dropped frames.
    steps = np.diff(column.cells)
    stride = np.median(steps) if column.has_name and steps.size else 1
    is_regular = steps == (stride if stride % 1 == 0 < stride else 1)
    return bool(is_regular.sum() >= (0.8 if column.has_name else 1) * is_regular.size)


def select_time_columns(
    table: Table, columns: list[Column], options: ReadOptions, is_reference: bool
) -> list[Column]:
    """Select from ``columns`` no abscissa, one, or one before each group of value columns."""
    if table.first_column_is_time is None:
        return []
    requested = _find_requested_columns(table, columns, options.time, is_reference)
    if requested:
        options.applied.add("time")
    elif declared := [column for column in columns if column.is_abscissa]:
        return [
            column for column in declared if options.along != "arc" or rank_time_name(column.name)
        ]
    selected = (
        requested or _find_time_like_columns(columns) or _select_first(table, columns, options)
    )
    if len(selected) == 1:
        selected = _find_per_run_abscissas(selected[0], columns, options)
    is_mixed = not requested and len({get_name_stem(column.name) for column in selected}) > 1
    is_grouped = len({column.group for column in selected}) == len(selected)
    if len(selected) > 1 and (is_mixed or not (is_grouped or _is_interleaved(selected, columns))):
        names = format_list([column.name for column in selected])
        raise InputError(
            t"{table.location}: {names} may each be the time; select one with {Option('time')}, "
            t"or several by a pattern if each precedes its value columns"
        )
    return selected


def _find_requested_columns(
    table: Table, columns: list[Column], time: str | None, is_reference: bool
) -> list[Column]:
    if time is None:
        return []
    names = [column.name for column in columns]
    indices = find_first_alternative(time, names, is_reference)[1]
    # If this table has one column or no header, ``time`` may refer to the other side.
    if not indices and len(columns) != 1 and any(column.has_name for column in columns):
        raise InputError(
            f"{table.location} has no column {time!r}; {format_available_columns(names)}"
        )
    return [columns[index] for index in indices]


def _find_time_like_columns(columns: list[Column]) -> list[Column]:
    """Return the columns whose name, content or unit most strongly indicates time."""
    cell_types = {column: classify_column(column) for column in columns}
    ranks = {
        column: max(rank_time_name(column.name), cell_types[column] == "stamp")
        for column in columns
        if cell_types[column] in ("number", "stamp") or rank_time_name(column.name) == 3
        if not (column.has_name and is_row_counter(column))
    }
    best_rank = max(ranks.values(), default=0)
    if not best_rank:
        return [column for column in ranks if is_time_unit(column.unit) and len(ranks) > 1][:1]
    selected = [column for column, rank in ranks.items() if rank == best_rank]
    # Prefer elapsed time to wall-clock time, which a simulation does not share.
    if all(
        cell_types[column] == "stamp" or re.search("date|stamp", normalise_name(column.name))
        for column in selected
    ):
        selected = [column for column in ranks if _is_elapsed_time(column)] or selected
    selected = [
        column for column in selected if not _RESETTING_TIME.fullmatch(normalise_name(column.name))
    ] or selected
    if numeric := [column for column in selected if cell_types[column] != "stamp"]:
        return numeric
    # Of a date column and a time-of-day column, the latter has the finer resolution.
    return (
        selected if len({get_name_stem(column.name) for column in selected}) == 1 else selected[-1:]
    )


def _is_elapsed_time(column: Column) -> bool:
    name = normalise_name(column.name)
    return bool(
        _ELAPSED_TIME.fullmatch(name)
        or (is_time_unit(column.unit) and _ELAPSED_TIME.fullmatch(f"{name}_time"))
    )


def _select_first(table: Table, columns: list[Column], options: ReadOptions) -> list[Column]:
    """Select the first numeric column, if by convention it is the abscissa."""
    numeric = [column for column in columns if classify_column(column) == "number"]
    if (
        len(numeric) < 2
        or options.time_step
        or (options.times is not None and not table.first_column_is_time)
    ):
        return []
    first, second = numeric[:2]
    if options.along == "arc":
        may_be_time = not first.has_name and len(numeric) > 2
        return [first] if may_be_time and _is_ramp_column(table, first, options) else []
    if not table.first_column_is_time or split_run_label(first.name)[0]:
        raise InputError(
            t"{table.location}: set {Option('time')} to the times or to their column name, or set "
            t"{Option('time_step')}; {format_available_columns(column.name for column in columns)}"
        )
    if is_row_counter(first):
        if not first.has_name and second.has_name and len(numeric) > 2:  # an index saved by pandas
            return _select_first(table, numeric[1:], options)
        if (
            first.has_name
            or second.has_name
            or (len(numeric) > 2 and _is_ramp_column(table, second, options))
        ):
            raise InputError(
                t"{table.location}: {first.name} counts the rows, and may not be their time; set "
                t"{Option('time_step')} to the seconds between rows, or {Option('time')} to the "
                t"abscissa, even if it is this column; "
                t"{format_available_columns(column.name for column in numeric)}"
            )
    return [first]


def _is_ramp_column(table: Table, column: Column, options: ReadOptions) -> bool:
    is_unparsed = column.cells.dtype == object
    return is_ramp(parse_column(table, column, options.missing) if is_unparsed else column.cells)


def _find_per_run_abscissas(
    first: Column, columns: list[Column], options: ReadOptions
) -> list[Column]:
    """Extend ``first`` to one abscissa per run, as in "Strain 1, Stress 1, Strain 2, Stress 2"."""
    if not any(column.has_name for column in columns):  # a plot digitiser writes X, Y, X, Y
        similar = [column for column in columns if _has_similar_range(column, first)]
        is_paired = len(columns) % 2 == 0 and similar == columns[::2]
        return similar if is_paired and options.layout != "channels" else [first]
    # The first character is case-sensitive: T2 does not match t1.
    similar = [
        column
        for column in columns
        if get_name_stem(column.name) == get_name_stem(first.name)
        and column.name[0] == first.name[0]
    ]
    return similar if first.has_name and _is_interleaved(similar, columns) else [first]


def _has_similar_range(column: Column, abscissa: Column) -> bool:
    """Return whether ``column`` mostly increases, and its range mostly overlaps ``abscissa``'s."""
    if column.cells.dtype != float or abscissa.cells.dtype != float:
        return False
    values, times = (cells[np.isfinite(cells)] for cells in (column.cells, abscissa.cells))
    if values.size < 2 or np.mean(values[1:] > values[:-1]) < 0.8:
        return False
    overlap = min(values.max(), times.max()) - max(values.min(), times.min())
    return bool(2 * overlap > max(np.ptp(values), np.ptp(times)))


def _is_interleaved(time_columns: list[Column], columns: list[Column]) -> bool:
    """Return whether another column follows each of ``time_columns``."""
    return 1 not in np.diff([*map(columns.index, time_columns), len(columns)])
