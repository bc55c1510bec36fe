"""Text and JSON formatting shared by summaries and messages."""

import json
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from decimal import ROUND_CEILING, Context
from typing import Any

type Rows = list[tuple[str, str]]


def format_rows(rows: Rows) -> str:
    """Format (label, text) pairs as two wrapped columns for a terminal."""
    indent = max(len(label) for label, _ in rows) + 2
    return "\n".join(
        textwrap.fill(
            escape_control_characters(text),
            100,
            initial_indent=label.ljust(indent),
            subsequent_indent=" " * indent,
            break_long_words=False,
            break_on_hyphens=False,
        )
        for label, text in rows
    )


def format_columns(columns: Mapping[str, Sequence[str]]) -> str:
    """Format a table for a terminal, from its cells by heading."""
    cells = [
        [escape_control_characters(" ".join(cell.split())) for cell in (heading, *column)]
        for heading, column in columns.items()
    ]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in cells]
    return "\n".join("  ".join(row).rstrip() for row in zip(*padded, strict=True))


def escape_control_characters(text: str) -> str:
    """Escape control characters, so that a terminal cannot interpret those in users' text."""
    return "".join(c if c.isprintable() or c in "\n\xa0\u202f" else ascii(c)[1:-1] for c in text)


def append_unit(text: str, unit: str, form: str = "{} {}") -> str:
    """Append ``unit``, if it is not empty. A percent sign takes no space."""
    if unit == "%" and form == "{} {}":
        return f"{text}%"
    return form.format(text, unit) if unit else text


def format_sentence(clause: str) -> str:
    """Capitalise ``clause`` and append a full stop."""
    return f"{clause[:1].upper()}{clause[1:]}."


def format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def format_list(items: list[str], separator: str = ", ", most: int = 5) -> str:
    """Join at most ``most`` items, followed by the count of the omitted ones."""
    overflow = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return separator.join(items[:most] + overflow)


def format_name_list(names: Iterable[str]) -> str:
    """Join the first three distinct names, with semicolons if any name has a comma."""
    distinct = list(dict.fromkeys(names))
    return format_list(distinct, "; " if "," in "".join(distinct) else ", ", 3)


def format_significant_digits(*values: float) -> list[str]:
    """Format with three significant digits, or as many as distinguish the last two values."""
    for digits in range(3, 8):
        texts = [f"{float(f'{value:.{digits}g}') + 0.0:.{max(digits, 6)}g}" for value in values]
        if len(set(texts[-2:])) == len(set(values[-2:])):
            break
    return texts


def format_probability(value: float) -> str:
    """Format a Monte Carlo probability, which cannot be shown to be exactly 0 or 1."""
    if math.isnan(value):
        return "–"
    return ">0.99" if value > 0.99 else "<0.01" if value < 0.01 else f"{value:.2f}"


def format_rounded_up(value: float) -> str:
    """Format with three significant digits, rounded towards infinity."""
    return f"{float(Context(prec=3, rounding=ROUND_CEILING).create_decimal(value)):g}"


def to_json(value: object, indent: int | None = None) -> str:
    """Serialise as strict JSON, with null for non-finite numbers."""
    return json.dumps(to_builtins(value, finite_only=True), indent=indent, allow_nan=False)


def to_builtins(value: object, *, finite_only: bool = False) -> Any:
    """Convert containers to lists and dicts. ``finite_only`` replaces NaN and inf with None."""
    if isinstance(value, Mapping):
        return {str(key): to_builtins(item, finite_only=finite_only) for key, item in value.items()}
    if hasattr(value, "__array__"):
        value = value.__array__().tolist()
    if isinstance(value, list | tuple | range | set):
        return [to_builtins(item, finite_only=finite_only) for item in value]
    return None if finite_only and isinstance(value, float) and not math.isfinite(value) else value
