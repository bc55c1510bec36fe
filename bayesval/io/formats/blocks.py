"""Parse blocks of delimited text: with Arrow where they are regular, else with the csv module."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import TYPE_CHECKING

import numpy as np

from bayesval.errors import InputError
from bayesval.io.formats.rows import BodyLayout, Chunk, concatenate_chunks, convert_rows
from bayesval.io.tables.cells import MISSING_MARKERS

if TYPE_CHECKING:
    import pyarrow as pa

# "#" also starts spreadsheet errors such as #REF! and labels such as #1, which are not comments.
COMMENT_PREFIX = re.compile(r"^ *(?:#(?![\dA-Z/]+[!?]|N/A|[\d,;\t])#*|%(?![,;\t]|$)|//)")
_IGNORED_LINE = re.compile(rf"{COMMENT_PREFIX.pattern}|```|[ |+:]*[-=]{{4}}[-=|+: ]*$")
_PADDING = " \t\n\xa0\ufeff\0\x1a"
_MIN_ARROW_SIZE = 2**14  # characters; for less, the csv module is faster than starting Arrow


def split_rows(
    lines: Iterable[str], separator: str, line_offset: int = 0
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number, counted from ``line_offset + 1``, and cells of each non-blank row."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line_number = line_offset + 1
    for row in reader:
        if any(cells := [cell.strip(_PADDING) for cell in row]):
            yield line_number, cells
        line_number = line_offset + reader.line_num + 1


def strip_comments(text: str) -> Iterator[str]:
    """Yield the lines of ``text``, with comments and horizontal rules replaced by blank lines."""
    return ("\n" if _IGNORED_LINE.match(line) else line for line in io.StringIO(text, newline=None))


def parse_blocks(blocks: Iterable[str], line_offset: int, layout: BodyLayout) -> Chunk:
    """Parse consecutive blocks of whole lines, which start after line ``line_offset``."""

    def parse_block(text: str, is_last: bool) -> Iterator[Chunk]:
        nonlocal line_offset
        # Split off the file's end, which may be a footer. Elsewhere, bisect to isolate the rows
        # that Arrow rejects.
        cut = text.find("\n", len(text) - _MIN_ARROW_SIZE // 2 if is_last else len(text) // 2) + 1
        is_large = len(text) > _MIN_ARROW_SIZE
        if is_large and not is_last and (columns := _parse_with_arrow(text, layout)):
            first_line, line_offset = line_offset + 1, line_offset + columns[0].size
            yield [np.arange(first_line, line_offset + 1, dtype=np.int32), *columns]
        elif is_large and 0 < cut < len(text) and text.count('"', 0, cut) % 2 == 0:
            yield from parse_block(text[:cut], is_last=False)
            yield from parse_block(text[cut:], is_last)
        else:
            lines = list(strip_comments(text))
            rows = list(split_rows(lines, layout.separator, line_offset))
            if '"' in text:
                _require_closed_quotes(rows, layout)
            line_offset += len(lines)
            yield convert_rows(rows, layout, is_last)

    chunks = (
        chunk
        for text, next_text in pairwise(chain(blocks, [None]))
        for chunk in parse_block(text or "", is_last=next_text is None)
    )
    return concatenate_chunks(chunks, layout)


def _require_closed_quotes(rows: list[tuple[int, list[str]]], layout: BodyLayout) -> None:
    """Reject a multi-line cell that contains data rows, as two unmatched quotes produce."""
    embedded_row = re.compile(rf"\n[^\n]*\d[^\n]*{re.escape(layout.separator)}")
    for line_number, cells in rows:
        if any(map(embedded_row.search, cells)):
            raise InputError(f"{layout.location}, line {line_number}: a quote is not closed")


def _parse_with_arrow(text: str, layout: BodyLayout) -> list[np.ndarray] | None:
    """Return the columns, or None unless all lines are rows of equal length and expected types."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    starts_with_text = 0 in layout.text_indices - layout.timestamp_indices
    if starts_with_text and any(prefix in text for prefix in ("#", "%", "//")):
        return None  # Arrow would read a comment as a label
    if layout.separator == " ":
        text = "".join(" ".join(line.split()) + "\n" for line in io.StringIO(text, newline=None))
        column_count = layout.column_count
    else:
        first_line = text[: text.find("\n")].rstrip("\r")
        first_row = next(csv.reader([first_line], delimiter=layout.separator))
        column_count = min(len(first_row), layout.column_count)
    types = {
        str(i): pa.string() if i in layout.text_indices else pa.float64()
        for i in range(column_count)
    }
    types |= {str(i): pa.timestamp("us") for i in layout.timestamp_indices if i < column_count}
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(text.encode()),
            arrow_csv.ReadOptions(column_names=list(types) or ["0"], block_size=2**19),
            arrow_csv.ParseOptions(delimiter=layout.separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(
                column_types=types,
                null_values=[
                    "",
                    *(marker for marker in MISSING_MARKERS if "nan" not in marker.lower()),
                ],
                strings_can_be_null=True,
                decimal_point=layout.decimal or ".",
            ),
        )
    except pa.ArrowInvalid:
        return None
    has_multiline_cells = '"' in text and table.num_rows != text.count("\n")
    may_have_blank_rows = all(column.null_count for column in table.columns)
    if has_multiline_cells or may_have_blank_rows:
        return None
    padding = [np.full(table.num_rows, np.nan) for _ in range(column_count, layout.column_count)]
    return [*map(_convert_to_numpy, table.columns), *padding]


def _convert_to_numpy(column: "pa.ChunkedArray") -> np.ndarray:
    """Avoid ``column.to_numpy()``: it imports pandas, which is slower than reading most files."""
    array = column.combine_chunks()
    if array.type == "string":
        encoded = array.dictionary_encode(null_encoding="encode")
        labels = [(label or "").strip(_PADDING) for label in encoded.dictionary.to_pylist()]
        indices = np.frombuffer(encoded.indices.buffers()[1], "i4", len(array))
        return np.asarray(np.array(labels, object)[indices])
    bitmap, data = array.buffers()
    values = np.frombuffer(data, float if array.type == "double" else "M8[us]", len(array))
    if not array.null_count:
        return values
    is_valid = np.unpackbits(np.frombuffer(bitmap, np.uint8), count=len(array), bitorder="little")
    return np.where(is_valid, values, np.array(None).astype(values.dtype))
