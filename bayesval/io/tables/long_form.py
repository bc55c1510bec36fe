"""Read long-format tables, whose columns label each row with its run, channel or unit."""

from dataclasses import replace

import numpy as np

from bayesval import size_limits
from bayesval.data.names import (
    find_first_alternative,
    is_channel_axis,
    is_run_axis,
    list_alternatives,
    normalise_name,
    rank_time_name,
    split_run_label,
)
from bayesval.data.units import is_unit_like, split_unit, strip_unit_brackets
from bayesval.errors import InputError
from bayesval.io.tables.abscissa import is_row_counter
from bayesval.io.tables.cells import classify_cell, classify_column
from bayesval.io.tables.options import ReadOptions
from bayesval.io.tables.table import Column, Table
from bayesval.messages import Option
from bayesval.size_limits import MIN_TIMES
from bayesval.text import format_list


def find_run_column(table: Table, options: ReadOptions) -> Column | None:
    """Return the column that identifies each row's run, if there is one."""
    names = [column.name for column in table.columns]
    if options.run_column is not None and (
        indices := find_first_alternative(options.run_column, names)[1]
    ):
        options.applied.add("run_column")
        return table.columns[indices[0]]
    if table.columns_are_channels or any(column.is_abscissa for column in table.columns):
        return None
    # The name is not sufficient: "Sample" may count the rows, and "Test" may contain the values.
    requested_keys = {
        normalise_name(name) for pattern in options.value for name in list_alternatives(pattern)
    }
    label_counts = {
        column: _count_labels(column)
        for column in table.columns
        if is_run_axis(column.name)
        and not column.run
        and normalise_name(column.name) not in requested_keys
        if _can_hold_labels(column)
    }
    candidates = [
        column for column, count in label_counts.items() if count * MIN_TIMES <= column.cells.size
    ]
    varying = [column for column in candidates if label_counts[column] > 1]
    if len(varying) > 1:
        raise InputError(
            t"{table.location}: {format_list([column.name for column in varying])} may each "
            t"identify the runs; select one with {Option('run_column')}"
        )
    return next(iter(varying or candidates), None) if len(table.columns) > 2 else None


def group_rows_by_run(table: Table, run_column: Column | None) -> dict[str, np.ndarray]:
    """Return the row indices by run name, which is "" if ``run_column`` is None."""
    if run_column is None:
        return {"": np.arange(max(column.cells.size for column in table.columns), dtype=np.int32)}
    return {
        label if split_run_label(label)[0] else f"{run_column.name} {label}": rows
        for label, rows in _group_rows(table, run_column, "run", size_limits.RUNS).items()
    }


def unstack_channels(table: Table, columns: list[Column]) -> list[Column]:
    """If a column labels each row's channel or unit, return one column per channel."""
    channel_column = next(filter(_is_channel_column, columns), None)
    unit_column = next(filter(_is_unit_column, columns), None)
    if table.columns_are_channels or (channel_column is None and unit_column is None):
        return columns
    value_columns = [
        column
        for column in columns
        if column is not channel_column and classify_column(column) == "number"
        if not is_row_counter(column) and not rank_time_name(column.name)
    ]
    if len(value_columns) != 1:
        unit_column = None  # it could refer to any of them
    row_groups = (
        {"": None}
        if channel_column is None
        else _group_rows(table, channel_column, "channel", size_limits.CHANNELS)
    )
    unstacked = []
    for label, rows in row_groups.items():
        prefix, unit = split_unit(label)
        if channel_column is not None and classify_cell(prefix) == "number":
            prefix = f"{channel_column.name} {prefix}"
        for column in value_columns:
            name = prefix if prefix and len(value_columns) == 1 else f"{prefix} {column.name}"
            channel = replace(column, name=name.strip(), unit=unit or column.unit, rows=rows)
            unstacked.append(_with_unit(table, channel, unit_column) if unit_column else channel)
    consumed = {channel_column, unit_column, *value_columns}
    return unstacked + [column for column in columns if column not in consumed]


def _can_hold_labels(column: Column) -> bool:
    """Return whether the cells are objects or whole numbers."""
    cells = column.cells
    return cells.dtype == object or (
        cells.dtype.kind in "fiu" and not (np.floor(cells) < cells).any()
    )


def _encode_labels(column: Column) -> tuple[np.ndarray, list[str]]:
    """Run-length encode the labels as (start rows, labels). Empty cells are forward-filled."""
    cells = column.cells
    start_rows = np.flatnonzero(np.append(True, cells[1:] != cells[:-1]))
    labels, label = [], ""
    first_spellings: dict[str, str] = {}
    for cell in cells[start_rows].tolist():
        if cell != "" and cell == cell:
            spelling = str(cell).removesuffix(".0")
            label = first_spellings.setdefault(normalise_name(spelling), spelling)
        labels.append(label)
    return start_rows, labels


def _count_labels(column: Column) -> int:
    return len(set(_encode_labels(column)[1]))


def _group_rows(table: Table, column: Column, noun: str, limit: int) -> dict[str, np.ndarray]:
    """Return the row indices for each label in ``column``, which may have ``limit`` labels."""
    start_rows, labels = _encode_labels(column)
    codes = {label: code for code, label in enumerate(dict.fromkeys(labels))}
    if "" in codes:
        raise InputError(f"{table.format_location(column, 0)}: the row belongs to no {noun}")
    size_limits.require_at_most(
        limit, len(codes), f"{noun}s in {table.location}", "check the column"
    )
    lengths = np.diff(start_rows, append=column.cells.size)
    row_codes = np.repeat(np.array([codes[label] for label in labels], np.int16), lengths)
    groups = np.split(np.argsort(row_codes, kind="stable"), np.bincount(row_codes).cumsum()[:-1])
    return dict(zip(codes, groups, strict=True))


def _is_channel_column(column: Column) -> bool:
    """Check the cells as well as the name: "Output" or "Signal" may contain the values."""
    if column.run or not is_channel_axis(column.name):
        return False
    has_labels = classify_column(column) == "text" or (
        normalise_name(column.name) == "channel" and _can_hold_labels(column)
    )
    return has_labels and 1 < _count_labels(column) <= column.cells.size / MIN_TIMES


def _is_unit_column(column: Column) -> bool:
    """Check the cells as well as the name: "Unit" may identify the device under test."""
    return (
        normalise_name(column.name) in ("unit", "units")
        and classify_column(column) == "text"
        and any(is_unit_like(cell) for cell in set(column.cells) if classify_cell(cell) == "text")
    )


def _with_unit(table: Table, column: Column, unit_column: Column) -> Column:
    cells = unit_column.cells if column.rows is None else unit_column.cells[column.rows]
    units = sorted(
        {
            strip_unit_brackets(str(cell))
            for cell in {column.unit, *cells}
            if classify_cell(cell) != "missing"
        }
    )
    if len(units) > 1:
        raise InputError(
            f"{table.location}: {column.name} has the units {format_list(units)}; use one unit per "
            "file"
        )
    return replace(column, unit="".join(units))
