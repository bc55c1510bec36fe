"""Classify cells, and parse them as numbers in common locale formats."""

import datetime as dt
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from bayesval.data.sentinels import SENTINELS
from bayesval.errors import InputError
from bayesval.io.tables.table import Column, Table
from bayesval.messages import MessageSource, Option
from bayesval.size_limits import MAX_MAGNITUDE

type CellType = Literal["number", "stamp", "missing", "text"]
"""A "stamp" is a date, a time of day or a duration."""

MISSING_MARKERS = (
    "NaN",
    "nan",
    "NAN",
    "-nan",
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "null",
    "NULL",
    "None",
    "NaT",
)
AMBIGUOUS_NUMBER = re.compile(
    r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
)  # 1,234: a decimal mark or a group separator
DATE_PATTERN = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d\d?,? \d{4}"
)

_CASEFOLDED_MISSING = {
    *map(str.casefold, MISSING_MARKERS),
    "",
    "-",
    "--",
    "---",
    "–",
    "—",
    "novalue",
}
_NUMBER = re.compile(
    r"[-+]?(?:(?:\d(?:[\d.,']| (?=\d{3}(?!\d)))*|[.,]\d+)(?:[ed][-+]?\d+)?|inf(?:inity)?)(?: ?%)?",
    re.IGNORECASE,
)
_GROUPED_NUMBER_BY_DECIMAL_MARK = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(?:[,' ]\d{3})+(?:\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(?:[.' ]\d{3})+(?:,\d*)?"),
}
_TIME_OF_DAY_PATTERN = r"\d+:\d\d(?::\d\d){0,2}(?:[.,]\d+)?(?: ?[AP]M)?"
_TIMESTAMP = re.compile(
    rf"{DATE_PATTERN}|(?:(?:{DATE_PATTERN}|\d\d/\d\d)[T ,_]+)?{_TIME_OF_DAY_PATTERN}"
    r"(?: ?[A-Z]{1,4})?(?: ?[-+][\d:]{2,5})?",
    re.IGNORECASE,
)
# Text has a low weight, so that a channel with many remarks raises an error and is not skipped.
_VOTE_WEIGHTS: dict[CellType, int] = {"missing": 0, "number": 4, "stamp": 4, "text": 1}


def classify_cell(cell: object) -> CellType:
    """Classify one cell."""
    if not isinstance(cell, str):
        if isinstance(cell, dt.date | dt.time | dt.timedelta):
            return "stamp"
        return "missing" if cell is None or cell != cell else "number"
    if cell.removeprefix("-").replace(",", ".").replace(".", "", 1).isdecimal():
        return "number"
    cell = _normalise_text(cell)
    if cell.casefold() in _CASEFOLDED_MISSING:
        return "missing"
    if _TIMESTAMP.fullmatch(cell):
        return "stamp"
    return "number" if _NUMBER.fullmatch(cell) else "text"


def classify_column(column: Column) -> CellType:
    """Classify a column by a weighted vote of its cells. It is "missing" only if all cells are."""
    cells = column.cells
    if cells.dtype.kind in "mM":
        return "stamp"
    if cells.dtype != object:
        return "missing" if np.isnan(cells[:1]).all() and np.isnan(cells).all() else "number"
    votes = Counter(map(classify_cell, cells[:: 1 + cells.size // 200]))
    if votes.keys() <= {"missing"}:
        votes = Counter(map(classify_cell, set(cells[cells == cells])))
    return max(_VOTE_WEIGHTS, key=lambda cell_type: _VOTE_WEIGHTS[cell_type] * votes[cell_type])


def unpack_column(column: Column) -> list[Column]:
    """Move a "%" suffix from the cells to the unit, or split cells that each contain a vector."""
    if column.cells.dtype != object:
        return [column]
    first = str(next((cell for cell in column.cells if classify_cell(cell) != "missing"), ""))
    if (
        first.endswith("%")
        and classify_cell(first) == "number"
        and all(
            str(cell).endswith("%") for cell in column.cells if classify_cell(cell) != "missing"
        )
    ):
        cells = [cell.rstrip(" %") if isinstance(cell, str) else cell for cell in column.cells]
        return [replace(column, unit="%", cells=np.array(cells, object))]
    if (
        classify_cell(first) == "text"
        and " " in first
        and set(map(classify_cell, first.split())) == {"number"}
    ):
        with suppress(ValueError):
            components = np.array([str(cell).split() for cell in column.cells], float).T
            return [
                replace(column, name=f"{column.name}[{index}]", cells=component)
                for index, component in enumerate(components, 1)
            ]
    return [column]


def detect_decimal_mark(cells: Iterable[object]) -> str | None:
    """Return the decimal mark of the first unambiguous number in ``cells``, if there is one."""
    for text in (_normalise_text(cell) for cell in cells if isinstance(cell, str)):
        marks = [character for character in text if character in ".,"]
        if marks and classify_cell(text) == "number" and not AMBIGUOUS_NUMBER.fullmatch(text):
            is_group_separator = marks.count(marks[-1]) > 1
            return ".,".replace(marks[-1], "") if is_group_separator else marks[-1]
    return None


def parse_column(
    table: Table, column: Column, missing: tuple[str, ...] | None = None
) -> np.ndarray:
    """Parse ``column`` as float64 values that are finite or NaN.

    ``missing`` lists the user's missing-value codes, or is None if that option does not apply.
    """
    cells = column.cells
    if cells.dtype == object:
        cells = _parse_cells(table, column, missing)
    elif cells.dtype.kind in "mM":
        raise InputError(
            f"{table.location}: column {column.name!r} holds dates or times, not numbers"
        )
    values = cells.astype(float, copy=False)
    epsilon = float(np.finfo(cells.dtype if cells.dtype == np.float32 else float).eps)
    for code in parse_missing_codes(missing or ()):
        values = np.where(np.isclose(values, code, rtol=epsilon, atol=0), np.nan, values)
    if (
        np.fmax.reduce(values, initial=0) > MAX_MAGNITUDE
        or np.fmin.reduce(values, initial=0) < -MAX_MAGNITUDE
    ):
        row = int((np.abs(values) > MAX_MAGNITUDE).argmax())
        reason = (
            "infinite" if np.isinf(values[row]) else f"too large (the limit is {MAX_MAGNITUDE:g})"
        )
        raise InputError(
            f"{table.format_location(column, row)}: the value {values[row]:g} is {reason}"
        )
    return values


def parse_missing_codes(missing: tuple[str, ...]) -> Iterator[float]:
    """Yield the entries of ``missing`` that are numeric."""
    for marker in missing:
        with suppress(ValueError):
            yield float(marker.replace(",", "."))


def reject_sentinels(
    table: Table, column: Column, values: np.ndarray, advice: MessageSource
) -> None:
    """Raise if an extreme of ``values`` is a common sentinel, and far from the other values."""
    if column.rows is not None:
        values = np.where(np.isin(np.arange(values.size), column.rows), values, np.nan)
    for extreme in np.fmin.reduce(values), np.fmax.reduce(values):
        if extreme in SENTINELS:
            other_values = values[(values != extreme) & ~np.isnan(values)]
            if other_values.size and np.abs(other_values - extreme).min() > 2 * np.ptp(
                other_values
            ):
                location = table.format_location(column, int((values == extreme).argmax()))
                raise InputError(
                    t"{location}: {extreme:g} looks like a logger's code for a lost sample; "
                    t"if so, {advice}"
                )


def parse_number(cell: Any, mark: str | None) -> float:
    """Parse a cell of any type with the decimal mark ``mark``. A missing cell gives NaN.

    Raises ValueError or TypeError if the cell is not numeric.
    """
    if not isinstance(cell, str):
        return np.nan if cell is None else float(cell)
    if mark != "," and "_" not in cell:
        try:  # faster than suppress(), and this runs once per cell
            return float(cell)
        except ValueError:
            pass
    text = _normalise_text(cell)
    if text.casefold() in _CASEFOLDED_MISSING:
        return np.nan
    if "_" in text or (mark is None and "," in text and AMBIGUOUS_NUMBER.fullmatch(text)):
        raise ValueError(text)
    if _GROUPED_NUMBER_BY_DECIMAL_MARK[mark or "."].fullmatch(text):
        text = re.sub(r"[.' ]" if mark == "," else r"[,' ]", "", text)
    if mark == ",":
        text = text.translate({ord(","): ".", ord("."): ","})
    return float(text.lower().replace("d", "e"))  # Fortran writes 1.5D+03


def _normalise_text(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("’", "'")
    return text.strip().strip("\"'")


def _parse_cells(table: Table, column: Column, missing: tuple[str, ...] | None) -> np.ndarray:
    mark = table.decimal or detect_decimal_mark(column.cells)
    markers = {marker.casefold() for marker in missing or ()}
    values = np.full(column.cells.size, np.nan)
    for row, cell in enumerate(column.cells):
        try:
            if not (
                markers and isinstance(cell, str) and _normalise_text(cell).casefold() in markers
            ):
                values[row] = parse_number(cell, mark)
        except ValueError, TypeError:
            reason = _describe_parse_error(
                str(cell),
                may_be_code=missing is not None,
                may_be_header=column.lines is not None and row < 100,
            )
            location = table.format_location(column, row)
            raise InputError(t"{location}: {str(cell)[:40]!r} {reason}") from None
    return values


def _describe_parse_error(text: str, may_be_code: bool, may_be_header: bool) -> MessageSource:
    if text.startswith("="):
        return "is a formula without a stored value; open the workbook, and save it again"
    if classify_cell(text) == "number" and not text.endswith("%"):
        return t"has an ambiguous decimal mark; use one throughout, or set {Option('decimal')}"
    reason = t"is not a number"
    if may_be_code:
        reason += t"; if it marks a missing value, add it to {Option('missing')}"
    if may_be_header:
        reason += t"; if the data start on a later line, set {Option('data_line')}"
    return reason
