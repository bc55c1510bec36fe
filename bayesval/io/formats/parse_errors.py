"""Distinguish a malformed file from a bug in a reader.

A reader that parses a file itself validates it, and raises `FormatError`. An exception raised
inside a parser library also means a malformed file. Any other exception is a bug, and propagates.
"""

import csv
import traceback
import zlib
from itertools import takewhile
from typing import NoReturn

from bayesval.errors import InputError
from bayesval.io.tables.cells import parse_number
from bayesval.messages import MessageSource


class FormatError(InputError):
    """A violation of a file format. `read_file_tables` adds the path and the format's name."""


class HeaderFields[T](dict[str, T]):
    """The fields of a file's header. Looking up an absent field raises `FormatError`."""

    def __missing__(self, name: str) -> NoReturn:
        raise FormatError(f"the required field {name!r} is missing")


def require_format(condition: object, cause: MessageSource) -> None:
    """Raise `FormatError` with ``cause`` unless ``condition`` is true."""
    if not condition:
        raise FormatError(cause)


def parse_required_number(text: str, decimal: str = ".") -> float:
    """Parse text that the format requires to be a number."""
    try:
        return parse_number(text, decimal)
    except ValueError:
        raise FormatError(f"expected a number, got {text[:40]!r}") from None


def is_parser_error(error: Exception, parser_modules: tuple[str, ...]) -> bool:
    """Return whether ``error`` was raised inside a call to one of ``parser_modules``.

    The libraries raise arbitrary built-in exceptions for a malformed file, and parse lazily on
    attribute access, so neither the exception's type nor a ``try`` block can identify their errors.
    """
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    modules = (frame.f_globals.get("__name__", "") for frame in reversed(frames))
    callees = takewhile(lambda module: not module.startswith("bayesval."), modules)
    # Parsers that are written in C leave no frames, but have exception types of their own.
    return isinstance(error, csv.Error | zlib.error | UnicodeError | OSError) or any(
        module.startswith(parser_modules) for module in callees
    )
