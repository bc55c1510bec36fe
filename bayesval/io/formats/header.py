"""Find a table's first data row, and the rows above it that contain its names and units."""

import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from bayesval.data.names import is_counter_name, rank_time_name
from bayesval.data.units import is_time_unit, is_unit_like, split_unit, strip_unit_brackets
from bayesval.errors import InputError
from bayesval.io.formats.preamble import UNIT_LABEL, fill_units, find_group_labels
from bayesval.io.formats.rows import ISO_TIMESTAMP, BodyLayout, Cell, Chunk
from bayesval.io.tables.cells import classify_cell, classify_column, unpack_column
from bayesval.io.tables.options import ReadOptions
from bayesval.io.tables.table import Column, make_named_columns
from bayesval.messages import Option

_SEARCH_LINE_COUNT = 500  # the data must start within this many lines
_SUFFICIENT_DATA_ROWS = 60  # consecutive numeric rows that end the search
_MAX_NAMES_DISTANCE = 4  # rows between the names and the data
_INVISIBLE_TEXT = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\u200b]")
_FULL_WIDTH_TO_ASCII = {0xFEE0 + code: code for code in range(ord("!"), ord("~") + 1)}
# A number with a remark or a bound, a spreadsheet error, or a formula: data rather than a name.
_MALFORMED_NUMBER = re.compile(
    r"(?:(?:about|approx\.?|ca\.?|[<>~≈≥≤(]) ?)?[-+]?\d[\d.,]* ?\S{0,3}|#.+[!?]|=.+"
)
_HORIZONTAL_RULE = re.compile(r"[-=_*+|:~ ]*[-=_*~]{3}[-=_*+|:~ ]*")
_REMARK_HEADING = re.compile(r"comment|note|remark|event|mark|status", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    """A non-blank row, with its cells as text.

    Attributes
    ----------
    raw_text
        The line with its original spacing, if the separator is a space.
    numeric_indices
        The cells that contain numbers or timestamps.
    text_indices
        The other cells, except missing values.
    """

    line_number: int
    cells: list[str]
    raw_text: str
    numeric_indices: frozenset[int]
    text_indices: frozenset[int]

    @classmethod
    def from_cells(
        cls, line_number: int, cells: Sequence[Cell], raw_text: str = "", is_comment: bool = False
    ) -> Row:
        """Classify ``cells``. All cells of a comment count as text."""
        kinds = list(map(classify_cell, cells))
        present = frozenset(i for i, cell_kind in enumerate(kinds) if cell_kind != "missing")
        text_indices = frozenset(i for i in present if is_comment or kinds[i] == "text")
        texts = list(map(str, cells))
        return cls(line_number, texts, raw_text, present - text_indices, text_indices)

    @property
    def is_horizontal_rule(self) -> bool:
        return not self.numeric_indices and bool(_HORIZONTAL_RULE.fullmatch("".join(self.cells)))

    @property
    def filled_indices(self) -> frozenset[int]:
        return frozenset(i for i, cell in enumerate(self.cells) if cell)

    @property
    def unit_fraction(self) -> float:
        """The fraction of the non-empty cells that look like units."""
        cells = [cell for cell in self.cells if cell]
        return sum(cell == "1" or is_unit_like(cell) for cell in cells) / max(1, len(cells))


@dataclass(frozen=True)
class Header:
    """The heading, unit and group of each column ("" if absent), and the rows they come from.

    Attributes
    ----------
    data_rows
        The first rows of data.
    header_rows
        The row of names, and the rows between it and the data.
    title_rows
        The rows above the names.
    """

    headings: list[str]
    units: list[str]
    groups: list[str]
    data_rows: list[Row]
    header_rows: list[Row]
    title_rows: list[Row]

    @property
    def line_count(self) -> int:
        """The number of lines before the data."""
        return self.data_rows[0].line_number - 1

    @property
    def numeric_indices(self) -> frozenset[int]:
        return _collect_numeric_indices(self.data_rows)

    def make_layout(
        self, location: str, separator: str, decimal: str | None, estimated_row_count: int = 0
    ) -> BodyLayout:
        """Infer the columns' types from the first numeric row."""
        row = next((row for row in self.data_rows if row.numeric_indices), self.data_rows[0])
        date_indices = frozenset(
            i for i in row.numeric_indices if classify_cell(row.cells[i]) == "stamp"
        )
        label_indices = row.text_indices - self.numeric_indices
        header_rows = tuple(header_row.cells for header_row in self.header_rows)
        title_keys = frozenset(
            title.cells[0]
            for title in self.title_rows
            if 0 in title.text_indices and len(self.headings) > 1
        )
        return BodyLayout(
            location,
            len(self.headings),
            separator,
            decimal,
            text_indices=date_indices | label_indices,
            timestamp_indices=frozenset(
                i for i in date_indices if separator and ISO_TIMESTAMP.fullmatch(row.cells[i])
            ),
            has_row_labels=0 in label_indices,
            header_rows=header_rows,
            title_keys=title_keys - {cells[0] for cells in header_rows},
            estimated_row_count=estimated_row_count,
        )

    def make_columns(self, chunk: Chunk) -> list[Column]:
        """Label the columns of ``chunk``, and drop those with neither a name nor any content."""
        line_numbers, *cells = chunk
        filled_indices = {i for row in self.data_rows for i in row.filled_indices}
        return [
            component
            for i, column in enumerate(make_named_columns(self.headings, self.units, cells))
            if column.has_name or i in filled_indices or classify_column(column) != "missing"
            for component in unpack_column(
                replace(column, lines=line_numbers, group=self.groups[i])
            )
        ]


def get_search_line_count(options: ReadOptions) -> int:
    """Return the number of lines in which to search for the header."""
    return min(
        _get_last_header_line(options) + _SEARCH_LINE_COUNT, options.last_line or sys.maxsize
    )


def _get_last_header_line(options: ReadOptions) -> int:
    """Return the last line that ``options`` assign to the header, or 0."""
    return max(options.names_line or 0, options.units_line or 0, (options.data_line or 1) - 1)


def _collect_numeric_indices(rows: Iterable[Row]) -> frozenset[int]:
    return frozenset(i for row in rows for i in row.numeric_indices)


def find_header(
    first_rows: Iterable[Row], location: str, separator: str, options: ReadOptions
) -> Header | None:
    """Partition a table's first rows into titles, header and data. Return None if none is data."""
    options.applied.update(("names_line", "units_line", "data_line", "last_line"))
    is_spaced, last_header_line = separator == " ", _get_last_header_line(options)
    rows, streak = [], 0
    for row in first_rows:
        rows.append(row)
        is_numeric = len(row.numeric_indices) > len(row.text_indices)
        streak = streak + 1 if is_numeric and row.line_number > last_header_line else 0
        if streak == _SUFFICIENT_DATA_ROWS:
            break
    candidates = [row for row in rows if row.line_number > last_header_line]
    if not any(row.numeric_indices for row in candidates):
        return None
    start, block = (0, candidates) if options.data_line else _find_data_start(candidates)
    start += len(rows) - len(candidates)
    numeric_indices = _collect_numeric_indices(block)
    column_count = max(
        len(row.cells) for row in (block if is_spaced else rows[start:]) if row.numeric_indices
    )
    preamble = [
        _split_spaced_row(row, column_count) if is_spaced else row
        for row in rows[:start]
        if not row.is_horizontal_rule
    ]
    if options.data_line:  # the data rows that it skips are not part of the header
        preamble = [
            row
            for row in preamble
            if row.line_number in (options.names_line, options.units_line)
            or row.text_indices & numeric_indices
            or not row.numeric_indices
        ]
    elif not last_header_line and options.names_line is None:
        preamble = _drop_channel_settings(preamble, numeric_indices)
    required_count = column_count if is_spaced else None
    names_row = _find_names_row(preamble, numeric_indices, required_count, location, options)
    if names_row is None:
        if options.names_line is None and not options.data_line:
            _reject_index_header(rows[start:], location)
        names_row = Row.from_cells(rows[start].line_number, [""] * column_count)

    # A row of numbers below the names is data, even if it is malformed.
    malformed_rows = [
        row
        for row in preamble
        if row.line_number > max(names_row.line_number, last_header_line)
        if any(row.cells[i] != "1" for i in row.numeric_indices)
        or not row.filled_indices & numeric_indices
    ]
    data_line = (malformed_rows or rows[start:])[0].line_number
    data_rows = [row for row in rows if row.line_number >= data_line]
    subheaders = [row for row in preamble if names_row.line_number < row.line_number < data_line]
    title_rows = [row for row in preamble if row.line_number < names_row.line_number]
    headings = _normalize_cells(_join_subscripts(names_row.cells, separator))
    if not is_spaced:
        _require_name_count(
            headings, names_row.line_number, data_rows, location, separator, options
        )
    column_count = max(column_count, len(headings))
    headings = _normalize_cells(headings, column_count)

    if is_spaced and is_counter_name(headings[0]):  # it has no unit, and spaces leave no empty cell
        subheaders = [
            Row.from_cells(
                row.line_number,
                ["", *row.cells] if len(row.cells) == column_count - 1 else row.cells,
            )
            for row in subheaders
        ]
    label_rows = sorted(
        (
            row
            for row in title_rows[-12:] + subheaders
            if row.unit_fraction <= 0.5 and (not is_spaced or len(row.cells) == column_count)
        ),
        key=lambda row: (bool(row.numeric_indices), abs(row.line_number - names_row.line_number)),
    )
    group_index, groups = find_group_labels(
        [_normalize_cells(row.cells, column_count) for row in label_rows], headings
    )
    unit_rows = [
        row
        for row in title_rows[-1:] + subheaders
        if not is_spaced or len(row.cells) == column_count
        if row in subheaders
        or (row.unit_fraction > 0.5 and len(row.filled_indices) >= min(2, column_count))
        if group_index is None or row is not label_rows[group_index]
    ]
    if options.units_line:
        unit_rows = [_get_row(subheaders + preamble, options.units_line, "units_line", location)]
    unit_cells = max(unit_rows, key=lambda row: row.unit_fraction).cells if unit_rows else []
    units = [
        "" if UNIT_LABEL.fullmatch(cell) else strip_unit_brackets(cell)
        for cell in _normalize_cells(unit_cells, column_count)
    ]
    title_lines = [
        row.raw_text or "\t".join(row.cells)
        for row in rows[:start]
        if row.line_number < names_row.line_number
    ]
    units = fill_units(title_lines, headings, units, numeric_indices)
    header_rows = [names_row, *subheaders] if names_row.filled_indices else []
    return Header(headings, units, groups, data_rows, header_rows, title_rows)


def _has_time_name(row: Row) -> bool:
    return any(rank_time_name(split_unit(cell)[0]) for cell in row.cells)


def _drop_channel_settings(preamble: list[Row], numeric_indices: frozenset[int]) -> list[Row]:
    """Drop the rows of settings that some amplifiers write between the units and the data."""
    if len(numeric_indices) > 1 and not any(map(_has_time_name, preamble[-_MAX_NAMES_DISTANCE:])):
        for i in reversed(range(1, len(preamble) - _MAX_NAMES_DISTANCE + 1)):
            if not numeric_indices <= preamble[i].filled_indices:
                break
            if preamble[i].unit_fraction > 0.5 and _has_time_name(preamble[i - 1]):
                return preamble[: i + 1]
    return preamble


def _get_row(rows: list[Row], line_number: int, option_name: str, location: str) -> Row:
    """Return the header row that the option ``option_name`` selects."""
    row = next((row for row in rows if row.line_number == line_number), None)
    if row is None or (not row.text_indices and any("." in cell for cell in row.cells)):
        raise InputError(
            t"{location}: {Option(option_name, line_number)} selects a line that is blank or "
            t"contains data; to set it for one side only, use reference={line_number} or "
            t"simulation={line_number}"
        )
    return row


def _find_names_row(
    preamble: list[Row],
    numeric_indices: frozenset[int],
    column_count: int | None,
    location: str,
    options: ReadOptions,
) -> Row | None:
    """Return the row of names. ``column_count`` is None unless the separator is a space."""
    if options.names_line == 0:
        return None
    if options.names_line:
        names_row: Row | None = _get_row(preamble, options.names_line, "names_line", location)
    else:
        # A title fills one cell, whereas names cover at least half of the numeric columns.
        rows = [
            row
            for row in preamble[-_MAX_NAMES_DISTANCE:]
            if 2 * len(row.filled_indices & numeric_indices) >= len(numeric_indices)
        ]
        last_text_line = max((row.line_number for row in rows if _is_text_row(row)), default=-1)
        rows = [
            row
            for row in rows
            if not row.numeric_indices or row.line_number > last_text_line  # not "Time,10:32"
            if not (column_count and row.cells[0].endswith(":"))  # not "Version: A 6"
            if row.line_number != options.units_line
        ]
        names_row = max(
            rows, key=lambda row: _rank_names_row(row, numeric_indices, column_count), default=None
        )
    if names_row is None or column_count in (None, len(names_row.cells)):
        return names_row
    has_unit = any(cell[:1] in "([" for cell in names_row.cells)
    if not (options.names_line or _has_time_name(names_row) or has_unit):
        return None  # the row is a title
    raise InputError(
        t"{location}, line {names_row.line_number}: {len(names_row.cells)} names for "
        t"{column_count} columns; separate the names by two spaces, or ignore them with "
        t"{Option('names_line', 0)}"
    )


def _require_name_count(
    headings: list[str],
    names_line: int,
    data_rows: list[Row],
    location: str,
    separator: str,
    options: ReadOptions,
) -> None:
    """Reject more or fewer names than cells, since their correspondence is then ambiguous."""
    for row in data_rows:
        if max(row.numeric_indices, default=0) >= len(headings):
            has_only_commas = separator == "," and not any("." in cell for cell in row.cells)
            decimal_advice = t"if the commas are decimal marks, set {Option('decimal', ',')}; "
            footer_advice = t"; if the table ends above this line, set {Option('last_line')}"
            raise InputError(
                t"{location}, line {row.line_number}: more cells than line {names_line} has names; "
                t"{decimal_advice if has_only_commas else ''}if those are not the names, set "
                t"{Option('separator')}, {Option('names_line')} or {Option('data_line')}"
                t"{'' if row is data_rows[0] else footer_advice}"
            )
    cell_count = max(len(row.cells) for row in data_rows if row.numeric_indices)
    has_surplus = any(name and not _REMARK_HEADING.match(name) for name in headings[cell_count:])
    if has_surplus and separator and not options.names_line:
        raise InputError(
            t"{location}, line {names_line}: {len(headings)} names for {cell_count} cells; to "
            t"assign the names from the left, set {Option('names_line', names_line)}"
        )


def _join_subscripts(cells: list[str], separator: str) -> list[str]:
    """Rejoin names such as q[1,2], which some solvers write without quotes."""
    names: list[str] = []
    for cell in cells:
        is_continuation = separator == "," and names and re.search(r"\[[\d, ]+$", names[-1])
        names.append(f"{names.pop()},{cell}" if is_continuation else cell)
    return names


def _reject_index_header(rows: list[Row], location: str) -> None:
    """Reject a first row of 0, 1, ..., which may be the header that pandas writes by default."""
    first_cells, last_cells = rows[0].cells, [row.cells[-1] for row in rows[1:]]
    if not last_cells or first_cells != [str(i) for i in range(len(first_cells))]:
        return
    if not all(re.fullmatch(r"-?\d+\.\d+(?:e[-+]\d+)?", cell) for cell in last_cells):
        return
    values = list(map(float, last_cells))
    # Accept a curve that starts at (0, 1) and is continuous there.
    if len(first_cells) != 2 or abs(values[0] - 1) > max(values) - min(values):
        line_number = rows[0].line_number
        raise InputError(
            t"{location}, line {line_number}: this may be data or column indices; set "
            t"{Option('names_line', 0)} if it is data, or else {Option('names_line', line_number)}"
        )


def _find_data_start(rows: list[Row]) -> tuple[int, list[Row]]:
    """Return the index of the first data row, and the best block of rows of equal cell types."""
    groups = groupby(rows, lambda row: (row.text_indices, not row.numeric_indices))
    block = max((list(group) for _, group in groups), key=_rank_data_block)
    start = rows.index(block[0])
    numeric_indices = _collect_numeric_indices(block)
    column_count = max(len(row.cells) for row in block)
    earlier_indices = [
        i
        for i, row in enumerate(rows[:start])
        if len(row.numeric_indices & numeric_indices) >= min(2, len(numeric_indices))
        and not row.text_indices & numeric_indices
        and len(row.cells) <= column_count + (column_count > 1)
    ]
    if earlier_indices:
        # Earlier numeric rows are data too, unless new or underlined names follow them. Then they
        # belong to the preamble, as a bare year or a table of results does.
        gap_rows = rows[earlier_indices[-1] + 1 : start]
        previous_cells = [row.cells for row in rows[: earlier_indices[0]]]
        has_new_names = len(numeric_indices) > 1 and any(
            numeric_indices <= row.text_indices
            and row.cells not in previous_cells
            and len(set(row.cells)) > 1
            for row in gap_rows
        )
        is_underlined = len(gap_rows) > 1 and gap_rows[-1].is_horizontal_rule
        if not (is_underlined and len(earlier_indices) < 3) and not (
            has_new_names and 4 * len(earlier_indices) <= len(block)
        ):
            start = earlier_indices[0]
    while start and _is_malformed_data(rows[start - 1], numeric_indices):
        start -= 1
    return start, block


def _rank_data_block(block: list[Row]) -> tuple[int, float]:
    """Rank by the excess of numeric cells first, because a long list of settings is half text."""
    numeric_count = max(len(row.numeric_indices) for row in block)
    text_count = len(block[0].text_indices)
    excess = min(max(numeric_count - text_count, 0), 2) if len(block) > 2 else 0
    return excess, sum(len(row.numeric_indices) ** 2 for row in block) / (1 + text_count)


def _is_malformed_data(row: Row, numeric_indices: frozenset[int]) -> bool:
    """Return whether a row above the data is a corrupt data row rather than a header row."""
    if row.is_horizontal_rule or row.unit_fraction > 0.5 or numeric_indices - row.filled_indices:
        return False
    if numeric_indices <= row.numeric_indices:  # prose that starts with a number
        return False
    is_single_cell = row.raw_text and numeric_indices == {0}
    cells = [row.raw_text] if is_single_cell else [row.cells[i] for i in numeric_indices]
    return all(classify_cell(cell) != "text" or _MALFORMED_NUMBER.fullmatch(cell) for cell in cells)


def _is_text_row(row: Row) -> bool:
    """Return whether a row contains words, rather than numbers or units."""
    has_units = row.unit_fraction > 0.5 or any(map(is_time_unit, row.cells))
    return not row.numeric_indices and not has_units


def _rank_names_row(
    row: Row, numeric_indices: frozenset[int], column_count: int | None
) -> tuple[int, ...]:
    """Return a sort key whose maximum is the most probable row of names."""
    names = [split_unit(cell)[0] for cell in row.cells if not is_time_unit(cell)]
    time_score = max(map(rank_time_name, names), default=0) if len(numeric_indices) > 1 else 0
    has_no_numbers, is_text = not row.numeric_indices, _is_text_row(row)
    return (
        time_score > 0 and has_no_numbers and len(row.text_indices) > 1,
        numeric_indices - {0} <= row.filled_indices and column_count in (None, len(row.cells)),
        time_score,
        is_text,
        has_no_numbers,
        # Prefer the last row of words, but the first row of symbols, since names precede units.
        row.line_number if is_text else -row.line_number,
    )


def _split_spaced_row(row: Row, column_count: int) -> Row:
    """Split a space-separated row into ``column_count`` cells, if quotes or spacing allow it."""
    text = row.raw_text
    splits = (
        row.cells,
        [text],
        re.findall(r'"([^"]*)"', text),
        re.split(r"\s{2,}|\t", text),
        re.split(r"\s{2,}|(?<=[)\d]) (?=[A-Z])", text),  # COMSOL leaves one space after long names
        re.findall(r"[^\s(\[]+(?:\s*(?:\([^)]*\)|\[[^\]]*\]))?|\([^)]*\)|\[[^\]]*\]", text),
    )
    cells = next((cells for cells in splits if len(cells) == column_count), row.cells)
    return Row.from_cells(row.line_number, cells)


def _normalize_cells(cells: list[str], column_count: int = 0) -> list[str]:
    """Normalise characters and spaces, and pad or truncate to a nonzero ``column_count``."""
    cells = [_INVISIBLE_TEXT.sub("", cell).translate(_FULL_WIDTH_TO_ASCII) for cell in cells]
    padded_cells = (cells + [""] * column_count)[: column_count or None]
    return [" ".join(cell.split()) for cell in padded_cells]
