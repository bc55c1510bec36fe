"""Read sections of data rows whose column names and units the format's header has declared."""

import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence

from bayesval.io.formats.blocks import parse_blocks
from bayesval.io.formats.parse_errors import require_format
from bayesval.io.formats.rows import BodyLayout
from bayesval.io.formats.source import Source
from bayesval.io.tables.table import Column


def read_section(
    source: Source,
    line_offset: int,
    labels: Sequence[tuple[str, str]],
    separator: str = " ",
    *,
    decimal: str = ".",
    time_indices: Container[int] = (0,),
    has_row_labels: bool = False,
    text: str | None = None,
    preprocess: Callable[[str], str] = str,
) -> list[Column]:
    """Return one column for each (name, unit) in ``labels``.

    The rows are those of ``text``, or else those of the file after line ``line_offset``.
    """
    require_format(labels, "the header declares no columns")
    if text is None:
        source.options.applied.add("last_line")
    blocks = source.iterate_blocks(line_offset) if text is None else [text]
    layout = BodyLayout(
        str(source.path),
        len(labels),
        separator,
        decimal,
        text_indices=frozenset([0] if has_row_labels else []),
        has_row_labels=has_row_labels,
    )
    line_numbers, *cells = parse_blocks(map(preprocess, blocks), line_offset, layout)
    if layout.footer:
        excerpts = (repr(line[:30]) for line in layout.footer)
        source.notes.add("Left out lines under the table", *excerpts)
    return [
        Column(name, unit, cells[i], lines=line_numbers, is_abscissa=i in time_indices)
        for i, (name, unit) in enumerate(labels)
    ]


def split_sections(
    text: str, headers: Iterable[re.Match[str]]
) -> Iterator[tuple[re.Match[str], str, int]]:
    """Yield each header, the text up to the next header, and the line offset of that text."""
    headers, line_offset, position = list(headers), 0, 0
    ends = [*(header.start() for header in headers[1:]), len(text)]
    for header, end in zip(headers, ends, strict=False):
        line_offset, position = line_offset + text.count("\n", position, header.end()), header.end()
        yield header, text[position:end], line_offset
