"""Read a plain table from delimited or space-aligned text."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from bayesval import size_limits
from bayesval.errors import InputError
from bayesval.io.formats.blocks import COMMENT_PREFIX, parse_blocks, split_rows, strip_comments
from bayesval.io.formats.header import Header, Row, find_header, get_search_line_count
from bayesval.io.formats.rows import MAX_COLUMN_COUNT
from bayesval.io.formats.source import Source
from bayesval.io.tables.cells import AMBIGUOUS_NUMBER, classify_cell, detect_decimal_mark
from bayesval.io.tables.table import Table
from bayesval.messages import Option

# Other code pages decoded as Windows-1252 give a symbol within a word, or a run of accents.
_MOJIBAKE = re.compile(r"[^\W\d_]{2}[¡-¬®¯±³¶¸-¿][a-z]|[¡-¯±´¶-ÿ]{3}")


def read_delimited(source: Source) -> list[Table]:
    """Read the table in a text file, detecting its separator, header and decimal mark."""
    options, location = source.options, str(source.path)
    lines = source.read_lines(get_search_line_count(options))
    options.applied.add("separator")
    separator = options.separator or _detect_separator(lines, options.decimal)
    header = find_header(_classify_rows(lines, separator, location), location, separator, options)
    if header is None:
        raise InputError(
            t"{location} contains no rows of numbers up to line {len(lines)}; if it is a "
            t"table, set {Option('separator')} or {Option('data_line')}"
        )
    garbled_name = next(filter(_MOJIBAKE.search, header.headings), None)
    if garbled_name and not options.encoding and source.encoding.endswith("1252"):
        raise InputError(
            t"{location}: the name {garbled_name!r} is garbled; set {Option('encoding')}, such as "
            t"cp1250 for Central Europe, cp1251 for Cyrillic, cp932 for Japanese or gbk for Chinese"
        )
    decimal = _detect_decimal_mark(source, header, separator)
    if decimal in (None, options.decimal):
        options.applied.add("decimal")
    # Extrapolate from the first lines, with a margin of 1/8.
    row_count = source.path.stat().st_size * len(lines) // len("".join(lines)) * 9 // 8
    row_limit = min(options.last_line or row_count, size_limits.VALUES // len(header.headings))
    layout = header.make_layout(location, separator, decimal, min(row_count, row_limit))
    chunk = parse_blocks(source.iterate_blocks(header.line_count), header.line_count, layout)
    table = source.make_table(header.make_columns(chunk))
    return [
        replace(table, columns_are_channels=False, decimal=decimal, footer=tuple(layout.footer))
    ]


def _detect_separator(lines: list[str], decimal: str | None) -> str:
    """Return the first separator that splits at least two of the three most numeric lines."""
    with_digits = islice(filter(re.compile(r"\d").search, reversed(lines)), 20)
    samples = sorted(
        (re.sub(r'"[^"]*"', "0", line[:2000]).strip(" ") for line in with_digits),
        key=lambda line: sum(map(str.isalpha, line)) - sum(map(str.isdigit, line)),
    )[:3]
    # The comma has low priority, because it is also a decimal mark.
    candidates = [mark for mark in "\t;|, " if any(mark in line for line in samples)]
    if decimal == "," and not any(re.search(r'[."]', line) for line in lines[-20:]):
        candidates = [mark for mark in candidates if mark != ","]
    return max(
        candidates,
        key=lambda mark: min(2, sum(_is_separated_by(line, mark) for line in samples)),
        default=" ",
    )


def _is_separated_by(line: str, separator: str) -> bool:
    """Return whether splitting gives a numeric cell, and no cell of several joined numbers."""
    cells = [cell.strip() for cell in line.split(None if separator == " " else separator)]
    cells = cells[:-1] if len(line) > 1900 else cells  # the caller truncated the line
    if (len(cells) == 1 and "," in line) or (separator == " " and re.search(r"\d[,;] ", line)):
        return False
    texts = [cell for cell in cells if classify_cell(cell) == "text"]
    if separator == ",":  # a cell may contain a space-separated array
        texts = [cell for cell in texts if not re.fullmatch(r"(?:\S+ +)*\S*\.\S*(?: +\S+)*", cell)]
    is_joined = any(re.fullmatch(r"[-+\d.,;|:/\seE]*\d[-+\d.,;|:/\seE]*", cell) for cell in texts)
    return not is_joined and any(classify_cell(cell) in ("number", "stamp") for cell in cells)


def _classify_rows(lines: list[str], separator: str, location: str) -> Iterator[Row]:
    """Split and classify the first lines. A comment may contain the names, but never data."""
    contents = [COMMENT_PREFIX.sub("", line) + "\n" for line in lines]
    for line_number, cells in split_rows(contents, separator):
        size_limits.require_at_most(
            MAX_COLUMN_COUNT, len(cells), f"columns in {location}", "use one row for each time"
        )
        line = lines[line_number - 1]
        raw_text = contents[line_number - 1].replace("\t", "  ").strip() if separator == " " else ""
        if not line.startswith(("```", "sep=")):
            yield Row.from_cells(line_number, cells, raw_text, bool(COMMENT_PREFIX.match(line)))


def _detect_decimal_mark(source: Source, header: Header, separator: str) -> str | None:
    """Infer the decimal mark from the numbers. The option applies only if they are ambiguous."""
    blocks = (b for b in source.iterate_blocks(header.line_count) if "." in b or "," in b)
    rows = (cells for block in blocks for _, cells in split_rows(strip_comments(block), separator))
    if separator == ",":  # only a quoted number can contain a comma
        rows = (row.cells for row in header.data_rows)
    digit_patterns, ambiguous_cell = defaultdict(set), ""
    numeric_indices = sorted(header.numeric_indices)
    for cells in islice(rows, 10_000):
        for i in (i for i in numeric_indices if i < len(cells)):
            if mark := detect_decimal_mark([cells[i]]):
                return mark
            digit_patterns[i].add(re.sub(r"\d", "0", cells[i].lstrip("+-")))
            ambiguous_cell = ambiguous_cell or (
                cells[i] if AMBIGUOUS_NUMBER.fullmatch(cells[i]) else ""
            )
    if "," in ambiguous_cell:
        return source.options.decimal or ("," if separator == ";" else None)
    if separator == "," or not ambiguous_cell or source.options.decimal:
        return None if separator == "," else source.options.decimal
    # Locales that separate cells by semicolons group thousands by points, as in 900 and 1.200.
    if separator == ";" or any({"000", "0.000"} <= seen for seen in digit_patterns.values()):
        raise InputError(
            t"{source.path}: the point in {ambiguous_cell!r} may be a decimal mark or a thousands "
            t"separator; set {Option('decimal', '.')} for the first, or {Option('decimal', ',')}"
        )
    return "."
