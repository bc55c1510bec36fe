"""Resolution of per-test arguments, each of which is an array or the name of a table column."""

from collections.abc import Mapping
from operator import length_hint
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesval import size_limits
from bayesval.arguments import require_keys
from bayesval.data.names import SUMMARY_LABEL_PATTERN, find_name_indices
from bayesval.data.notes import Notes, format_available_columns
from bayesval.data.numbers import as_finite_array, strip_unit
from bayesval.errors import InputError
from bayesval.io.reading import iterate_tables
from bayesval.io.tables.cells import classify_column, parse_column, reject_sentinels
from bayesval.io.tables.options import LINE_OPTIONS, ReadOptions
from bayesval.io.tables.table import Column, Table
from bayesval.options import TableOptions

READ_OPTION_NAMES = ("sheet", "decimal", "encoding", "separator", *LINE_OPTIONS)

_TRUE_TOKENS = frozenset(["1", "1.0", "true", "yes", "y", "x"])
_FALSE_TOKENS = frozenset(["0", "0.0", "false", "no", "n", "", "nan"])


class ColumnResolver:
    """Converts the arguments of `across` to per-test values, reading ``table`` unless it is None.

    In each method, ``name`` is the parameter name for error messages, and ``argument`` its value.
    """

    def __init__(self, table: object, read_options: Mapping[str, Any]) -> None:
        self.table: Table | None = None
        self.source = "", ""
        require_keys(read_options, READ_OPTION_NAMES)
        options = ReadOptions.from_options(TableOptions(**read_options)).for_side("reference")
        if table is not None:
            tables = list(iterate_tables(table, "table", options, Notes()))
            if len(tables) != 1:
                raise InputError(f"table must contain exactly one table, not {len(tables)}")
            self.table, self.source = tables[0][0], tables[0][1:]
            _require_only_data_rows(self.table)
        options.require_applied()

    def get_row_label(self, index: int) -> str:
        """Return the name of the test at ``index``: its line number, if it is from a file."""
        lines = self.table.columns[0].lines if self.table else None
        return f"pair {index + 1}" if lines is None else f"line {lines[index]}"

    def read_numbers(self, name: str, argument: object) -> tuple[np.ndarray, str]:
        """Return a one-dimensional array of finite numbers, and its unit."""
        if not isinstance(argument, str):
            values, unit = strip_unit(argument)
            if (values := as_finite_array(values, name)).ndim != 1:
                raise InputError(f"{name} must be one-dimensional, not of shape {values.shape}")
            return values, unit
        table, column = self._find_column(name, argument)
        values = parse_column(table, column)
        if np.isnan(values).any():
            location = table.format_location(column, int(np.isnan(values).argmax()))
            raise InputError(f"{location}: the value is missing; fill it in or remove the row")
        reject_sentinels(table, column, values, "remove the row")
        return values, column.unit

    def read_conditions(self, name: str, argument: object) -> list[object]:
        """Return the values of one condition variable, which may be numbers or categories."""
        if not isinstance(argument, str):
            values = strip_unit(argument)[0]
            _require_size_limit(name, values)
            return list(np.asarray(values, object).flat)
        column = self._find_column(name, argument)[1]
        if classify_column(column) == "text":
            return [str(cell).strip() for cell in column.cells]
        return list(self.read_numbers(name, argument)[0])

    def read_booleans(self, name: str, argument: ArrayLike) -> list[bool]:
        """Parse booleans, accepting spreadsheet conventions such as "yes", "x" and a blank."""
        if isinstance(argument, str):
            argument = self._find_column(name, argument)[1].cells
        _require_size_limit(name, argument)
        tokens = [str(cell).strip().lower() for cell in np.asarray(argument, object).flat]
        for token in tokens:
            if token not in _TRUE_TOKENS and token not in _FALSE_TOKENS:
                raise InputError(f"{name} must be yes or no for each test, not {token!r}")
        return [token in _TRUE_TOKENS for token in tokens]

    def _find_column(self, name: str, pattern: str) -> tuple[Table, Column]:
        if self.table is None:
            raise InputError(f"{name} names the column {pattern!r}, but no table is given")
        column_names = [column.name for column in self.table.columns]
        if len(indices := find_name_indices(pattern, column_names)) != 1:
            raise InputError(
                f"{name}: {self.table.location} has no single column {pattern!r}; "
                f"{format_available_columns(column_names)}"
            )
        return self.table, self.table.columns[indices[0]]


def _require_only_data_rows(table: Table) -> None:
    """Reject a malformed last row that was parsed as a footer, and summary rows such as totals."""
    table.reject_numeric_footer()
    for column in table.columns:
        for row, cell in enumerate(column.cells if column.cells.dtype == object else ()):
            # "min" and "max" can be levels of a condition.
            if str(cell).lower() not in ("min", "max") and SUMMARY_LABEL_PATTERN.fullmatch(
                str(cell).strip()
            ):
                raise InputError(
                    f"{table.format_location(column, row)}: {cell!r} labels a summary row, not a "
                    "test; remove the row"
                )


def _require_size_limit(name: str, values: object) -> None:
    """Check the size of ``values`` before its elements are converted to Python objects."""
    count = getattr(values, "size", None) or length_hint(values)
    size_limits.require_at_most(
        size_limits.PAIRS, count, f"values in {name}", "pass one value for each test"
    )
