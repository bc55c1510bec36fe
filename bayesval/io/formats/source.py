"""The input of a reader: a file, and the options for reading it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TextIO

from bayesval import size_limits
from bayesval.data.notes import Notes
from bayesval.errors import InputError
from bayesval.io.tables.options import ReadOptions
from bayesval.io.tables.table import Column, Table
from bayesval.size_limits import require_at_most

BLOCK_SIZE = 2**21  # characters
SIZE_ADVICE = "downsample the record or split the file"
_DETECTED_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


@dataclass(frozen=True)
class Source:
    """A file's path and first bytes, the user's options, and the notes that readers append to."""

    path: Path
    first_bytes: bytes
    options: ReadOptions
    notes: Notes

    @cached_property
    def encoding(self) -> str:
        """The ``encoding`` option, or else the encoding detected from ``first_bytes``."""
        import chardet

        if self.options.encoding:
            self.options.applied.add("encoding")
            return self.options.encoding
        detection = chardet.detect(self.first_bytes, include_encodings=_DETECTED_ENCODINGS)
        if detection["encoding"] is None:
            raise UnicodeError
        return detection["encoding"]

    def _open_text(self, newline: str | None = None) -> TextIO:
        encoding = self.encoding
        try:
            return self.path.open(encoding=encoding, newline=newline)
        except LookupError as error:  # a codec that is not a text encoding, such as rot13
            raise UnicodeError from error

    def read_text(self) -> str:
        """Return the whole file, with its line endings normalised."""
        with self._open_text() as stream:
            return stream.read()

    def read_lines(self, line_count: int) -> list[str]:
        """Return the first ``line_count`` lines, without line endings."""
        with self._open_text() as stream:
            return [line.rstrip("\n") for line in islice(stream, line_count)]

    def iterate_blocks(self, line_offset: int) -> Iterator[str]:
        """Yield the lines after ``line_offset``, up to the ``last_line`` option.

        Without that option they come in blocks of about `BLOCK_SIZE`, to bound the memory used.
        """
        with self._open_text(newline="") as stream:
            if self.options.last_line is not None:
                yield "".join(islice(stream, line_offset, self.options.last_line))
                return
            next(islice(stream, line_offset, line_offset), None)  # skips line_offset lines
            while block := stream.read(BLOCK_SIZE):
                yield block + stream.readline()

    def with_header_lines(self, names_line: int, units_line: int | None = None) -> Source:
        """Return a copy with the format's defaults for the options that the user did not set."""
        names_line = self.options.names_line or names_line
        units_line = self.options.units_line or units_line
        return replace(
            self, options=replace(self.options, names_line=names_line, units_line=units_line)
        )

    def make_table(self, columns: Iterable[Column]) -> Table:
        """Return a table of one run, whose channels are ``columns``."""
        columns = tuple(columns)
        if not any(column.cells.size for column in columns):
            raise InputError(f"{self.path} contains no rows of numbers")
        return Table(str(self.path), self.path.stem, columns, columns_are_channels=True)

    def require_cell_count(self, cell_count: int) -> None:
        """Apply the lower limit for worksheets, where every cell becomes a Python object."""
        require_at_most(
            size_limits.WORKBOOK_CELLS, cell_count, f"cells in {self.path}", SIZE_ADVICE
        )
        self.require_size(value_count=cell_count)

    def require_size(self, value_count: int = 0, byte_count: int = 0) -> None:
        """Check a declared size before it is allocated, since a small file can declare any size."""
        require_at_most(size_limits.VALUES, value_count, f"values in {self.path}", SIZE_ADVICE)
        require_at_most(size_limits.FILE_BYTES, byte_count, f"bytes in {self.path}", SIZE_ADVICE)
