"""Convert rows of cells, from text or from a worksheet, to columns."""

import datetime as dt
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np

from bayesval import size_limits
from bayesval.data.names import SUMMARY_LABEL_PATTERN
from bayesval.errors import InputError
from bayesval.io.formats.source import SIZE_ADVICE
from bayesval.io.tables.cells import classify_cell, parse_number
from bayesval.messages import Option

MAX_COLUMN_COUNT = 16_384  # the limit of a worksheet
ISO_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,6})?")
_MAX_FOOTER_LINES = 20

type Cell = str | float | dt.date | dt.time | dt.timedelta
type NumberedRow = tuple[int, Sequence[Cell]]
"""A line number, counted from 1, and the cells on that line."""
type Chunk = list[np.ndarray]
"""The line numbers of consecutive rows, followed by one array for each column."""


@dataclass(frozen=True)
class BodyLayout:
    """The layout of a table's data rows, as inferred from its header.

    Attributes
    ----------
    location
        The file or worksheet, as error messages name it.
    separator
        Empty for a worksheet.
    text_indices
        The columns of labels, remarks or dates.
    timestamp_indices
        The columns of ISO 8601 timestamps.
    has_row_labels
        Whether the first column contains labels, so that a row that starts with text is data.
    header_rows
        The rows of names and units, which a logger may repeat between data rows.
    title_keys
        The first cells of the rows above ``header_rows``, which may recur with other values.
    footer
        Receives the lines below the last data row.
    estimated_row_count
        The number of rows to preallocate, which is faster than growing the columns.
    """

    location: str
    column_count: int
    separator: str = ""
    decimal: str | None = "."
    text_indices: frozenset[int] = frozenset()
    timestamp_indices: frozenset[int] = frozenset()
    has_row_labels: bool = False
    header_rows: tuple[list[str], ...] = ()
    title_keys: frozenset[str] = frozenset()
    footer: list[str] = field(default_factory=list)
    estimated_row_count: int = 0


def convert_rows(rows: Sequence[NumberedRow], layout: BodyLayout, is_last: bool) -> Chunk:
    """Convert non-blank rows to columns. A column that does not parse keeps its cells as objects.

    If ``is_last``, footer rows are moved to ``layout.footer``.
    """
    keys = layout.title_keys | {cells[0] for cells in layout.header_rows}
    rows = [row for row in rows if row[1][0] not in keys or not _is_header(row[1], layout)]
    while is_last and _is_last_row_footer(rows, layout):
        footer_cells = map(str, _drop_empty_cells(rows.pop()[1]))
        layout.footer.insert(0, (layout.separator or " ").join(footer_cells))
    column_count = layout.column_count
    for line_number, cells in rows:
        if _drop_empty_cells(cells[column_count:]):
            raise InputError(
                t"{layout.location}, line {line_number}: {len(cells)} cells, but the table has "
                t"{column_count} columns; correct the row, or exclude it with "
                t"{Option('data_line')} or {Option('last_line')}"
            )
        if layout.separator == " " and len(cells) < column_count:
            raise InputError(
                t"{layout.location}, line {line_number}: fewer than {column_count} cells in a "
                t"space-separated row; write NaN for a missing value, or set {Option('last_line')}"
            )
    columns = list(zip_longest(*(cells[:column_count] for _, cells in rows), fillvalue=""))
    columns += [("",) * len(rows)] * (column_count - len(columns))
    line_numbers = np.array([line_number for line_number, _ in rows], np.int32)
    return [line_numbers, *(_convert_column(cells, i, layout) for i, cells in enumerate(columns))]


def _drop_empty_cells(cells: Sequence[Cell]) -> list[Cell]:
    return [cell for cell in cells if cell != ""]


def _is_header(cells: Sequence[Cell], layout: BodyLayout) -> bool:
    """Return whether a row repeats a row of names, of units or of the preamble."""
    kinds = list(map(classify_cell, cells))
    if _drop_empty_cells(cells) in map(_drop_empty_cells, layout.header_rows):
        return "text" in kinds
    is_title = cells[0] in layout.title_keys and kinds[0] == "text" and not layout.has_row_labels
    return is_title and kinds.count("text") >= kinds.count("number")


def _is_last_row_footer(rows: Sequence[NumberedRow], layout: BodyLayout) -> bool:
    """Return whether the last row is a summary statistic or a closing remark."""
    if len(rows) < 2 or len(layout.footer) > _MAX_FOOTER_LINES:
        return False
    cells = _drop_empty_cells(rows[-1][1])
    if classify_cell(cells[0]) != "text":
        return False
    if SUMMARY_LABEL_PATTERN.fullmatch(
        str(cells[0])
    ):  # a recurring label is a run's name, even if it is "Max"
        return all(cells[0] not in previous for _, previous in rows[-_MAX_FOOTER_LINES:-1])
    is_remark = len(cells) != layout.column_count or set(map(classify_cell, cells)) == {"text"}
    return is_remark and layout.column_count > 1 and not layout.has_row_labels


def _convert_column(cells: Sequence[Cell], index: int, layout: BodyLayout) -> np.ndarray:
    # The invalid cell is reported later, and only if its column is selected.
    with suppress(ValueError, TypeError):
        if index in layout.timestamp_indices and all(
            not cell or ISO_TIMESTAMP.fullmatch(str(cell)) for cell in cells
        ):
            return np.array(cells, "M8[us]")
        if index not in layout.text_indices:
            return np.array([parse_number(cell, layout.decimal) for cell in cells], float)
    return np.array(cells, object)


def concatenate_chunks(chunks: Iterable[Chunk], layout: BodyLayout) -> Chunk:
    """Concatenate in place, since `np.concatenate` would hold every column in memory twice."""
    columns: Chunk = [np.empty(0, np.int32), *(np.empty(0) for _ in range(layout.column_count))]
    row_count = 0
    for chunk in (chunk for chunk in chunks if chunk[0].size):
        start, row_count = row_count, row_count + chunk[0].size
        size_limits.require_at_most(
            size_limits.VALUES,
            row_count * layout.column_count,
            f"cells in {layout.location}",
            SIZE_ADVICE,
        )
        for i, cells in enumerate(chunk):
            if not start:
                columns[i] = np.empty(max(row_count, layout.estimated_row_count), cells.dtype)
            elif columns[i].dtype not in (cells.dtype, object):
                columns[i] = columns[i][:start].astype(object)
            if columns[i].size < row_count:
                columns[i].resize(row_count + row_count // 8, refcheck=False)
            columns[i][start:row_count] = cells
    for column in columns:
        column.resize(row_count, refcheck=False)
    return columns
