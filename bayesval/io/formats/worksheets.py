"""Select the worksheets of a workbook, and convert their rows to tables."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import takewhile

from bayesval import size_limits
from bayesval.data.names import find_first_alternative
from bayesval.errors import InputError
from bayesval.io.formats.header import Row, find_header, get_search_line_count
from bayesval.io.formats.rows import Cell, NumberedRow, concatenate_chunks, convert_rows
from bayesval.io.formats.source import SIZE_ADVICE, Source
from bayesval.io.tables.options import ReadOptions
from bayesval.io.tables.table import Table
from bayesval.messages import Option
from bayesval.size_limits import require_at_most
from bayesval.text import format_list

type RowLoader = Callable[[], Iterable[list[Cell]]]


def read_worksheets(loaders: Mapping[str, RowLoader], source: Source) -> list[Table]:
    """Read the worksheets that the ``sheet`` option selects, or else the one with a table.

    ``loaders`` maps each title to a function that loads the rows, so unselected ones cost nothing.
    """
    path, options, titles = source.path, source.options, list(loaders)
    if options.sheet is not None:
        options.applied.add("sheet")
        titles = [titles[i] for i in find_first_alternative(options.sheet, titles)[1]]
        if not titles:
            raise InputError(
                f"{path} has no sheet {options.sheet!r}; "
                f"the sheets are {format_list(list(loaders), most=30)}"
            )
    rows = {title: _collect_rows(loaders[title](), source) for title in titles}
    if options.sheet is None:
        # A worksheet of notes may contain a date or a serial number, but not three numeric rows.
        counts = {
            title: sum(bool(row.numeric_indices) for row in _classify_rows(rows[title], options))
            for title in titles
        }
        titles = [t for t in titles if counts[t] > 2] or [t for t in titles if counts[t]][:1]
        if len(titles) > 1:
            raise InputError(
                t"{path} has numbers on the sheets {format_list(titles, most=30)}; select one with "
                t"{Option('sheet')}, or read each as a run with {Option('sheet', '*')}"
            )
    return [
        _build_table(
            rows[title],
            location=f"{path}, sheet {title!r}" if len(loaders) > 1 else str(path),
            name=f"{path.stem} {title}" if len(titles) > 1 else path.stem,
            options=options,
        )
        for title in titles
    ]


def _collect_rows(worksheet: Iterable[list[Cell]], source: Source) -> list[NumberedRow]:
    """Return the non-blank rows up to ``last_line``, padded to the widest row so far."""
    rows: list[NumberedRow] = []
    column_count = 1
    for line_number, cells in enumerate(worksheet, 1):
        cells = [" ".join(cell.split()) if isinstance(cell, str) else cell for cell in cells]
        while cells and cells[-1] == "":  # formatted but empty
            cells.pop()
        column_count = max(column_count, len(cells))
        require_at_most(size_limits.TIMES, line_number, f"rows in {source.path}", SIZE_ADVICE)
        require_at_most(
            size_limits.VALUES, line_number * column_count, f"cells in {source.path}", SIZE_ADVICE
        )
        if cells and line_number <= (source.options.last_line or line_number):
            rows.append((line_number, cells + [""] * (column_count - len(cells))))
    return rows


def _classify_rows(rows: list[NumberedRow], options: ReadOptions) -> Iterator[Row]:
    """Classify the rows in which to search for the header."""
    line_count = get_search_line_count(options)
    return (Row.from_cells(*row) for row in takewhile(lambda row: row[0] <= line_count, rows))


def _build_table(rows: list[NumberedRow], location: str, name: str, options: ReadOptions) -> Table:
    header = find_header(_classify_rows(rows, options), location, "", options)
    if header is None:
        raise InputError(f"{location} contains no numbers")
    layout = header.make_layout(location, "", options.decimal)
    rows = [row for row in rows if row[0] > header.line_count]
    if any(isinstance(cell, str) and "," in cell for _, cells in rows for cell in cells):
        options.applied.add("decimal")
    chunk = concatenate_chunks([convert_rows(rows, layout, is_last=True)], layout)
    columns = tuple(header.make_columns(chunk))
    return Table(location, name, columns, decimal=options.decimal, footer=tuple(layout.footer))
