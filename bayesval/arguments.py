"""Checks on single arguments, and the location prefix of their error messages."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from math import inf
from numbers import Integral, Real
from typing import Any

from bayesval import size_limits
from bayesval.errors import InputError


def require_count(name: str, value: object, minimum: int, maximum: int | None = None) -> int:
    """Return ``value`` as an int, or raise InputError unless it is an integer in range."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, not {value!r}")
    if maximum is not None:
        size_limits.require_at_most(maximum, int(value), name, "ask for fewer")
    return int(value)


def require_between(name: str, value: object, low: float, high: float) -> float:
    """Return ``value`` as a float, or raise InputError unless ``low < value < high``."""
    if not (isinstance(value, Real) and low < float(value) < high):
        allowed = f"above {low:g}" if high == inf else f"between {low:g} and {high:g}"
        raise InputError(f"{name} must be a number {allowed}, not {value!r}")
    return float(value)


def require_at_least(name: str, value: object, minimum: float) -> float:
    """Return ``value`` as a float, or raise InputError unless ``minimum <= value < inf``."""
    if not (isinstance(value, Real) and minimum <= float(value) < inf):
        raise InputError(f"{name} must be a finite number of at least {minimum:g}, not {value!r}")
    return float(value)


def require_number(name: str, value: object) -> float:
    """Return ``value`` as a float, or raise InputError unless it is a finite number."""
    number: Any = value if isinstance(value, Real) and not isinstance(value, bool) else inf
    if not abs(number) < size_limits.MAX_MAGNITUDE:
        raise InputError(f"{name} must be a finite number, not {value!r}")
    return float(number)


def require_keys(table: object, allowed: Collection[str], required: Collection[str] = ()) -> None:
    """Raise InputError unless ``table`` is a mapping of ``allowed`` keys, with all ``required``."""
    if not isinstance(table, Mapping):
        raise InputError(f"expected a table of keys and values, not {table!r:.60}")
    for key in table:
        if key not in allowed:
            nearest = get_close_matches(str(key).lower(), allowed, 1)
            hint = (
                f"did you mean {nearest[0]}?" if nearest else f"the keys are {', '.join(allowed)}"
            )
            raise InputError(f"{key!r} is not a key here; {hint}")
    if missing := [key for key in required if table.get(key) is None]:
        raise InputError(f"{missing[0]} is missing")


@contextmanager
def prefix_errors(location: str) -> Iterator[None]:
    """Prefix ``location`` to the message of an InputError that the block raises."""
    try:
        yield
    except InputError as error:
        raise InputError(t"{location}: {error.message}") from None
