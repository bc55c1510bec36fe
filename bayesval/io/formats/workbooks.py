"""Readers for Excel and OpenDocument workbooks. Cells have the values that are displayed."""

import datetime as dt
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, cast

from bayesval import size_limits
from bayesval.io.formats.parse_errors import FormatError, parse_required_number, require_format
from bayesval.io.formats.rows import MAX_COLUMN_COUNT, Cell
from bayesval.io.formats.source import SIZE_ADVICE, Source
from bayesval.io.formats.worksheets import RowLoader, read_worksheets
from bayesval.io.tables.table import Table
from bayesval.size_limits import require_at_most

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_UNEVALUATED_FORMULA = "=..."
_SECONDS_PER_UNIT = {"D": 86_400, "H": 3600, "M": 60, "S": 1}


def _apply_number_format(value: Cell | None, number_format: str) -> Cell:
    """Convert 0.05 in a percent format to "5%", from which the column later gets its unit."""
    if isinstance(value, bool):
        return str(value)
    is_percent = "%" in number_format and "%" in re.sub(r'".*?"|\\.', "", number_format)
    if is_percent and isinstance(value, int | float):
        return f"{100 * value:.15g}%"
    return "" if value is None else value


def _convert_seconds(seconds: float, number_format: str) -> dt.time | dt.timedelta:
    """Return a time of day, or a duration if it exceeds 24 hours or has a format like [h]:mm."""
    require_format(abs(seconds) < 1e13, f"a cell's duration of {seconds:g} s is out of range")
    duration = dt.timedelta(seconds=round(seconds, 6))
    if duration.days or re.search(r"\[[hms]+\]", number_format, re.IGNORECASE):
        return duration
    return (dt.datetime.min + duration).time()


def read_xlsx(source: Source) -> list[Table]:
    """Read an Office Open XML workbook."""
    import openpyxl
    from openpyxl.cell.read_only import EMPTY_CELL, ReadOnlyCell
    from openpyxl.utils.datetime import to_excel

    def load_rows(title: str) -> list[list[Cell]]:
        rows, has_valueless_cell, column_count = [], False, 0
        for row in iterate_rows(workbook, title):
            rows.append(["" if cell is EMPTY_CELL else convert_cell(cell) for cell in row])
            has_valueless_cell |= any(
                c is not EMPTY_CELL and c.value is None and c.data_type == "n" for c in row
            )
            column_count = max(column_count, len(row))
            source.require_cell_count(len(rows) * column_count)
        if has_valueless_cell:  # either formatted but empty, or a formula that was never evaluated
            formula_rows = iterate_rows(load_workbook(data_only=False), title)
            for values, row in zip(rows, formula_rows, strict=True):
                for i, cell in enumerate(row):
                    if cell.data_type == "f" and values[i] == "":
                        is_text = isinstance(cell.value, str)
                        values[i] = cell.value if is_text else _UNEVALUATED_FORMULA
        return rows

    def iterate_rows(book: openpyxl.Workbook, title: str) -> Iterator[tuple[ReadOnlyCell, ...]]:
        book[title].reset_dimensions()  # the declared dimensions are often wrong
        yield from book[title].iter_rows()

    def convert_cell(cell: ReadOnlyCell) -> Cell:
        value, epoch = cell.value, workbook.epoch
        # openpyxl returns a duration such as 25:00 as a date just after the epoch.
        is_duration = isinstance(value, dt.datetime) and value.year <= epoch.year + 1
        if is_duration or isinstance(value, dt.time):
            return _convert_seconds(to_excel(value, epoch) * 86_400, cell.number_format or "")
        if value is None and cell.data_type != "n":  # a formula that evaluates to an empty string
            return " "
        return _apply_number_format(value, cell.number_format or "")

    stream = io.BytesIO(source.path.read_bytes())
    load_workbook = partial(openpyxl.load_workbook, stream, read_only=True)
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are unused
        workbook = load_workbook(data_only=True)
        loaders = {sheet.title: partial(load_rows, sheet.title) for sheet in workbook.worksheets}
        return read_worksheets(loaders, source)


def read_xls(source: Source) -> list[Table]:
    """Read an Excel 97 workbook."""
    import xlrd

    def convert_cell(cell: xlrd.sheet.Cell) -> Cell:
        if cell.xf_index >= len(workbook.xf_list):
            raise FormatError(f"a cell refers to the undefined style {cell.xf_index}")
        cell_format = workbook.format_map.get(workbook.xf_list[cell.xf_index].format_key)
        number_format = (cell_format and cell_format.format_str) or ""
        match cell.ctype:
            case xlrd.XL_CELL_DATE if cell.value < 731:  # within two years of the epoch
                return _convert_seconds(cell.value * 86_400, number_format)
            case xlrd.XL_CELL_DATE:
                return cast(dt.datetime, xlrd.xldate_as_datetime(cell.value, workbook.datemode))
            case xlrd.XL_CELL_ERROR:
                return str(xlrd.error_text_from_code.get(cell.value, "#VALUE!"))
            case xlrd.XL_CELL_BOOLEAN:
                return str(bool(cell.value))
        return _apply_number_format(cell.value, number_format)

    def load_rows(sheet: xlrd.sheet.Sheet) -> Iterator[list[Cell]]:
        return (list(map(convert_cell, row)) for row in sheet.get_rows())

    data = source.path.read_bytes()
    workbook = xlrd.open_workbook(file_contents=data, formatting_info=True, logfile=io.StringIO())
    return read_worksheets({s.name: partial(load_rows, s) for s in workbook.sheets()}, source)


def read_ods(source: Source) -> list[Table]:
    """Read an OpenDocument workbook."""
    from xml.etree import ElementTree

    loaders: dict[str, RowLoader] = {}
    rows: list[list[Cell]] = []
    row_count = 0  # includes trailing blank rows, which may number a million and are never stored
    with zipfile.ZipFile(source.path) as archive, archive.open("content.xml") as content:
        for _, element in ElementTree.iterparse(content):
            if element.tag == f"{_TABLE}table-row":
                repeat_count = _parse_attribute(element, f"{_TABLE}number-rows-repeated", int, "1")
                start, row_count = row_count, row_count + max(repeat_count, 0)
                if cells := _read_ods_row(element, source):
                    require_at_most(
                        size_limits.TIMES, row_count, f"rows in {source.path}", SIZE_ADVICE
                    )
                    source.require_cell_count(row_count * len(cells))
                    rows += [[]] * (start - len(rows)) + [cells] * (row_count - start)
                element.clear()
            elif element.tag == f"{_TABLE}table":
                loaders[element.get(f"{_TABLE}name", "")] = rows.copy
                rows, row_count = [], 0
    return read_worksheets(loaders, source)


def _parse_attribute[T](
    element: "Element", name: str, parse_text: Callable[[str], T], default: str = ""
) -> T:
    text = element.get(name, default)
    try:
        return parse_text(text)
    except ValueError:
        raise FormatError(f"invalid {name.partition('}')[2]} attribute {text[:40]!r}") from None


def _read_ods_row(row: "Element", source: Source) -> list[Cell]:
    """Expand repeated cells, except for the empty ones at the end of the row."""
    cells: list[Cell] = []
    column_count = 0
    for cell in row:
        repeat_count = _parse_attribute(cell, f"{_TABLE}number-columns-repeated", int, "1")
        start, column_count = column_count, column_count + max(repeat_count, 0)
        if (value := _convert_ods_cell(cell)) != "":
            require_at_most(
                MAX_COLUMN_COUNT, column_count, f"columns in {source.path}", SIZE_ADVICE
            )
            cells += [""] * (start - len(cells)) + [value] * (column_count - start)
    return cells


def _convert_ods_cell(cell: "Element") -> Cell:
    value_type = cell.get(f"{_OFFICE}value-type")
    text = " ".join("".join(child.itertext()) for child in cell if child.tag.endswith("}p"))
    if value_type in ("float", "currency", "percentage") and not text.startswith(("#", "Err:")):
        value = _parse_attribute(cell, f"{_OFFICE}value", float)
        return _apply_number_format(value, "%" if value_type == "percentage" else "")
    if value_type == "date":
        return _parse_attribute(cell, f"{_OFFICE}date-value", dt.datetime.fromisoformat)
    if value_type == "time":
        duration = cell.get(f"{_OFFICE}time-value", "")
        components = re.findall(r"([\d.]+)([DHMS])", duration)
        require_format(components, f"invalid time-value attribute {duration[:40]!r}")
        seconds = sum(
            parse_required_number(count) * _SECONDS_PER_UNIT[unit] for count, unit in components
        )
        return _convert_seconds(-seconds if duration.startswith("-") else seconds, "")
    is_unevaluated = cell.get(f"{_TABLE}formula") and value_type is None and not len(cell)
    return _UNEVALUATED_FORMULA if is_unevaluated else text
