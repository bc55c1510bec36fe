"""Read static outputs: one scalar per specimen or simulation run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesval.data.aligned_data import SIDES
from bayesval.data.alignment.conversion import Quantity, resolve_common_unit
from bayesval.data.names import (
    find_first_alternative,
    find_name_indices,
    is_run_axis,
)
from bayesval.data.notes import Notes, format_available_columns
from bayesval.data.numbers import as_real_array, strip_unit
from bayesval.errors import InputError
from bayesval.io.objects import is_labelled
from bayesval.io.paths import is_path_source
from bayesval.io.reading import iterate_tables
from bayesval.io.run_source import RunSource
from bayesval.io.tables.abscissa import is_row_counter
from bayesval.io.tables.cells import classify_column, parse_column, reject_sentinels
from bayesval.io.tables.options import ReadOptions
from bayesval.io.tables.table import Column, Table
from bayesval.messages import Option
from bayesval.options import TableOptions


@dataclass(frozen=True, eq=False)
class Sample:
    """The values of one scalar output.

    Attributes
    ----------
    values
        A one-dimensional, finite float64 array that shares no memory with the input.
    name
        The column name, or "value".
    unit
        The unit, or "" if unknown.
    source
        The file path, or "" for in-memory data.
    notes
        Sentences on what was converted or assumed.
    """

    values: np.ndarray
    name: str
    unit: str
    source: str
    notes: tuple[str, ...] = ()


def read_samples(
    reference: RunSource,
    simulation: RunSource,
    *,
    value: str | None = None,
    units: tuple[Mapping[str, str] | None, ...] = (None, None),
    **options: Any,
) -> tuple[Sample, Sample]:
    """Read a measured and a simulated sample, both in the reference's unit.

    Parameters
    ----------
    reference, simulation
        A file with a numeric column, a pandas or xarray object, or an array.
    value
        The column name, if there are several; "A=B" if it differs between the sides.
    units
        For each side, unit overrides by column name.
    options
        The reading options of `bayesval.read_runs`.

    Raises
    ------
    InputError
        If a value is missing or not numeric, or the column is ambiguous.
    """
    if not isinstance(value, str | None):
        raise InputError(f"value must be the name of one column, not {value!r}")
    read_options = ReadOptions.from_options(TableOptions(**options))
    sides = [
        _read_table(source, side, read_options.for_side(side))
        for source, side in zip((reference, simulation), SIDES, strict=True)
    ]
    read_options.require_applied()
    tables = [table for table, _ in sides]
    names = [column.name for table in tables for column in table.columns]
    if value is not None and not find_first_alternative(value, names)[1]:
        raise InputError(f"value: no column is named {value!r}; {format_available_columns(names)}")
    quantities = []
    for index, table in enumerate(tables):
        column = _select_column(table, value, tables[1 - index], is_reference=index == 0)
        name, unit = column.name if column.has_name else "value", column.unit
        for pattern, unit_override in (units[index] or {}).items():
            if not find_name_indices(pattern, [name]):
                raise InputError(f"units: {table.location} is read as {name!r}, not {pattern!r}")
            unit = unit_override
        quantities.append(
            Quantity(name, unit, _parse_sample(table, column), table.location, Notes())
        )
    unit, conversions = resolve_common_unit(quantities, quantities[0].name)
    measured, simulated = (
        Sample(
            conversion.apply_to(quantity.values),
            quantity.name,
            unit,
            path,
            quantity.notes.format_sentences(),
        )
        for quantity, conversion, (_, path) in zip(quantities, conversions, sides, strict=True)
    )
    return measured, simulated


def _read_table(source: object, side: str, options: ReadOptions) -> tuple[Table, str]:
    """Return the only table of ``source``, and its file path."""
    if hasattr(source, "reset_index") and hasattr(source, "columns"):
        source = source.reset_index(drop=True)  # a DataFrame's index labels the specimens
    if is_path_source(source) or (is_labelled(source) and getattr(source, "ndim", 2) > 1):
        tables = list(iterate_tables(source, side, options, Notes()))
        if len(tables) > 1:
            raise InputError(f"{side} must be one table, but is {len(tables)}")
        return tables[0][:2]
    name = getattr(source, "name", None)
    magnitudes, unit = strip_unit(source)
    array = as_real_array(magnitudes, side)
    if sum(size > 1 for size in array.shape) > 1:
        raise InputError(f"{side} must be one row of numbers, not of shape {array.shape}")
    column = Column(str(name or "value"), unit, array.ravel(), has_name=bool(name))
    return Table(side, side, (column,)), ""


def _select_column(
    table: Table, value: str | None, other_table: Table, is_reference: bool
) -> Column:
    """Return the column that matches ``value``, or else the only column of measurements."""
    names = [column.name for column in table.columns]
    if (
        value is not None
        and len(indices := find_first_alternative(value, names, is_reference)[1]) == 1
    ):
        return table.columns[indices[0]]
    candidates = [column for column in table.columns if classify_column(column) == "number"]
    if len(candidates) > 1:
        candidates = [column for column in candidates if not _is_specimen_counter(column)]
    first, *alternatives = candidates or table.columns
    if value is not None and (alternatives or first.has_name):
        other_names = [column.name for column in other_table.columns]
        if (
            alternatives
            or not find_first_alternative(value, other_names)[1]
            or find_name_indices(first.name, other_names)
        ):
            raise InputError(
                f"{table.location} has no single column {value!r}; "
                f"{format_available_columns(names)}"
            )
    if alternatives:
        advice = "" if first.has_name else t". If commas are decimal marks, set {Option('decimal')}"
        raise InputError(
            t"{table.location}: select one column with {Option('value')}; "
            t"{format_available_columns(names)}{advice}"
        )
    return first


def _is_specimen_counter(column: Column) -> bool:
    """Return whether ``column`` counts the rows, and either is named accordingly or starts at 0."""
    if column.has_name and is_run_axis(column.name):
        column = Column("index", "", column.cells)
    return is_row_counter(column) and (column.has_name or column.cells[0] == 0)


def _parse_sample(table: Table, column: Column) -> np.ndarray:
    """Drop trailing empty cells, but reject any other: it may be a failed specimen."""
    table.reject_numeric_footer()
    values = parse_column(table, column)
    if column.lines is not None and not (is_missing := np.isnan(values)).all():
        if len(table.columns) > 1:
            values = values[: is_missing.size - int(is_missing[::-1].argmin())]
        reject_sentinels(table, column, values, "remove the row")
    if not values.size:
        raise InputError(f"{table.location} is empty")
    if np.isnan(values).any():
        location = table.format_location(column, int(np.isnan(values).argmax()))
        raise InputError(f"{location}: the value is missing (NaN); fill it in or remove the row")
    return values.copy()
