"""The notes that reading and alignment record, and fragments of notes and error messages."""

from collections.abc import Iterable

import numpy as np

from bayesval.messages import Message, MessageSource
from bayesval.text import format_list


def format_available_columns(names: Iterable[str]) -> str:
    """Return a clause that lists the distinct column ``names``."""
    return f"the columns are {format_list(list(dict.fromkeys(names)), most=100)}"


def format_interval(start: float, end: float, unit: str = "") -> str:
    """Format an interval of the abscissa, with enough digits for Unix timestamps."""
    return f"{start:.13g} to {end:.13g} {unit}".rstrip()


class _PositionalFloat(float):
    """A float whose repr round-trips and has no exponent."""

    def __repr__(self) -> str:
        return np.format_float_positional(self)


def to_option_value(number: float) -> float:
    """Return ``number`` as a value that an `Option` renders exactly, without a trailing ".0"."""
    return int(number) if number.is_integer() else _PositionalFloat(number)


class Notes:
    """Sentences for the user. A sentence that applies to many files or columns is stored once."""

    def __init__(self) -> None:
        self._subjects: dict[str, dict[str, None]] = {}

    def add(self, sentence: MessageSource, *subjects: str) -> None:
        """Record ``sentence``, and the names of the runs or columns that it applies to."""
        self._subjects.setdefault(Message(sentence).render("any"), {}).update(
            dict.fromkeys(subjects)
        )

    def format_sentences(self) -> tuple[str, ...]:
        """Return the sentences in insertion order, each followed by its subjects."""
        return tuple(
            f"{sentence}: {format_list(list(subjects), most=3)}." if subjects else sentence
            for sentence, subjects in self._subjects.items()
        )
