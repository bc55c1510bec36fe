"""The intermediate representation of every file and in-memory object: named columns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesval.data.names import SUMMARY_LABEL_PATTERN, rank_time_name
from bayesval.data.units import find_conversion, is_time_unit, is_unit_like, split_unit
from bayesval.errors import InputError


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a table.

    Attributes
    ----------
    cells
        Numbers (NaN where missing), datetime64, timedelta64, or objects of mixed types.
    run
        The name of its run, if the source specifies one.
    has_name
        False if ``name`` was generated from its position.
    rows
        The row indices of this channel, if the table stacks several channels in one column.
    lines
        The line number of each cell, if the source is a text file or a sheet.
    group
        The name of its struct, zone or parent heading, which may denote a run or a sensor.
    is_abscissa
        Whether the source declares it as the abscissa of the following columns.
    """

    name: str
    unit: str
    cells: np.ndarray
    run: str = ""
    has_name: bool = True
    rows: np.ndarray | None = None
    lines: np.ndarray | None = None
    group: str = ""
    is_abscissa: bool = False


@dataclass(frozen=True, eq=False)
class Table:
    """Columns, each with the length of its abscissa.

    Attributes
    ----------
    location
        The file, sheet or argument, as error messages name it.
    name
        The run name, if the table contains only one run.
    first_column_is_time
        Whether the first column is the default abscissa; None if the source has no times.
    decimal
        The decimal mark of unparsed numbers, if it is known.
    footer
        The skipped lines after the table.
    columns_are_channels
        Whether the format defines the columns as channels, and not as runs.
    has_events
        Whether the format repeats a time at each solver event, so that any number may repeat.
    format
        The name of the file format.
    """

    location: str
    name: str
    columns: tuple[Column, ...]
    first_column_is_time: bool | None = True
    decimal: str | None = None
    footer: tuple[str, ...] = ()
    columns_are_channels: bool = False
    has_events: bool = False
    format: str = ""

    def reject_numeric_footer(self) -> None:
        """Raise if a footer line may be a malformed data row: it has digits, but is no summary."""
        for line in self.footer:
            if not SUMMARY_LABEL_PATTERN.match(line.lstrip('"')) and any(map(str.isdigit, line)):
                raise InputError(
                    f"{self.location}: the last line, {line[:40]!r}, is not a row of the table"
                )

    def format_location(self, column: Column, row: int) -> str:
        """Format the location of a cell for an error message."""
        position = f"index {row}" if column.lines is None else f"line {column.lines[row]}"
        name = f"column {column.name!r}" if column.has_name else column.name
        return ", ".join(filter(None, [self.location, column.run, position, name]))


def make_uniform_time_column(start: float, step: float, size: int, unit: str = "s") -> Column:
    """Make the time column of a record that specifies only its start and its step."""
    return Column("Time", unit, start + step * np.arange(size), is_abscissa=True)


def make_named_columns(
    headings: Sequence[str], units: Sequence[str], cells: Sequence[np.ndarray]
) -> tuple[Column, ...]:
    """Make columns, taking the unit from the heading where ``units`` has none."""
    parsed_headings = [split_unit(heading) for heading in headings]
    # Keep the suffix in the name where it distinguishes columns: "TC (left)" and "TC (right)", or
    # "control/V" and "control/mA".
    suffix_counts = Counter(name for name, _ in set(parsed_headings))
    first_units = dict(reversed(parsed_headings))
    repeated = [(name, unit) for name, unit in set(parsed_headings) if suffix_counts[name] > 1]
    qualified_names = {name for name, unit in repeated if not is_unit_like(unit)}
    conflicting_names = {
        name for name, unit in repeated if _is_incompatible(unit, first_units[name])
    }
    columns = []
    for index, (name, unit) in enumerate(parsed_headings):
        overrides_heading = units[index] not in ("", unit) and (
            _is_unit(units[index].strip("-")) or not _is_unit(unit)
        )
        if name in qualified_names or overrides_heading:
            name, unit = headings[index], units[index]
        if name in conflicting_names and not rank_time_name(name):
            name = headings[index]
        columns.append(
            Column(name or f"column {index + 1}", unit, cells[index], has_name=bool(name))
        )
    return tuple(columns)


def _is_unit(text: str) -> bool:
    return bool(text) and is_unit_like(text)


def _is_incompatible(unit: str, other_unit: str) -> bool:
    """Return whether the units measure different quantities, as in "Step" and "Step (s)"."""
    if not (unit and other_unit):
        return is_time_unit(unit or other_unit)
    return find_conversion(unit, other_unit) is None
