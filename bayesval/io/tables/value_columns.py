"""Select the columns of a table that contain values."""

import re
from collections import Counter

from bayesval.data.names import (
    find_name_indices,
    list_alternatives,
    normalise_name,
    rank_time_name,
    split_run_label,
)
from bayesval.data.notes import Notes, format_available_columns
from bayesval.errors import InputError
from bayesval.io.tables.abscissa import is_row_counter
from bayesval.io.tables.cells import classify_cell, classify_column, parse_column
from bayesval.io.tables.options import ReadOptions
from bayesval.io.tables.ordering import is_time_like
from bayesval.io.tables.table import Column, Table

_SPREADSHEET_ERROR = re.compile(r"#.+[!?]|=.+")


def select_value_columns(
    table: Table, columns: list[Column], options: ReadOptions, notes: Notes
) -> list[Column]:
    """Select the numeric columns, and the requested or failed ones, whose parsing then raises."""
    requested_names = [name for pattern in options.value for name in list_alternatives(pattern)]
    requested_keys = set(map(normalise_name, requested_names))
    has_header = any(column.has_name for column in columns)
    name_counts = Counter(column.name for column in columns)
    selected, time_like, non_numeric = [], [], {}
    for column in columns:
        cell_type, rank = classify_column(column), rank_time_name(column.name)
        # An empty run may be a failed simulation, and skipping it would bias the comparison.
        is_empty_run = cell_type == "missing" and (
            options.layout == "runs"
            or split_run_label(column.name)[0]
            or (name_counts[column.name] > 1 and not table.columns_are_channels)
            or not (has_header or options.value)
        )
        has_failed = is_empty_run or (cell_type == "text" and _is_failed_output(column))
        if (
            (column.run and not column.is_abscissa)
            or has_failed
            or normalise_name(column.name) in requested_keys
        ):
            selected.append(column)
        elif cell_type == "stamp" or rank == 3 or (column.is_abscissa and is_time_like(column)):
            continue
        elif cell_type != "number":
            non_numeric[column] = "empty" if cell_type == "missing" else "text"
        elif rank == 1 and not _is_often_decreasing(column):
            time_like.append(column)
        elif not (is_row_counter(column) and has_header and len(columns) > 1):
            selected.append(column)
    if selected and time_like and not options.value:
        notes.add("Left out columns named like time", *(column.name for column in time_like))
    if not (selected or time_like):
        for column in non_numeric:  # prefer the error that locates an invalid cell
            parse_column(table, column, options.missing)
        choices = format_available_columns(column.name for column in table.columns)
        raise InputError(f"{table.location} has no values beside its times; {choices}")
    for column, description in non_numeric.items():
        if not options.value or any(
            find_name_indices(name, [column.name]) for name in requested_names
        ):
            notes.add(f"Left out {description} columns", column.name)
    return selected or time_like


def _is_failed_output(column: Column) -> bool:
    """Return whether a text column is a run or channel that failed, rather than remarks."""
    first = next(cell for cell in column.cells if classify_cell(cell) != "missing")
    return (
        classify_cell(first) == "number"
        or bool(_SPREADSHEET_ERROR.fullmatch(str(first)))
        or not split_run_label(column.name)[1]
    )


def _is_often_decreasing(column: Column) -> bool:
    """Distinguish an output such as "Delay time" from a time column, which is monotonic."""
    cells = column.cells
    return cells.dtype != object and bool((cells[1:] < cells[:-1]).mean() > 0.1)
