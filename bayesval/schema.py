"""Check keywords and values against a dataclass's fields, for options and for a plan's tables.

msgspec checks each value against its annotation. This module adds what Python callers need: unions
with arbitrary classes, NumPy values, and messages that name the key and the allowed forms.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import Field, fields, is_dataclass
from datetime import date, datetime, time, timedelta
from difflib import get_close_matches
from numbers import Real
from types import NoneType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    Protocol,
    TypeAliasType,
    Union,
    get_args,
    get_origin,
    runtime_checkable,
)

import msgspec

from bayesval.errors import InputError

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


@runtime_checkable
class SupportsArray(Protocol):
    """A NumPy array or scalar, a pandas or xarray object, or a Pint quantity."""

    def __array__(self) -> Any: ...


class UnexpectedKeywordError(InputError, TypeError):
    """A keyword that a function does not take. Python itself raises TypeError for that."""


# msgspec would convert these to strings, so that a TOML date would pass as a name.
_NON_STRING_TYPES = (bytes, date, datetime, time, timedelta)
_TYPE_DESCRIPTIONS: dict[object, str] = {
    bool: "a boolean",
    int: "an integer",
    float: "a number",
    str: "a string",
    Sequence: "a list",
    Iterable: "a list",
    Mapping: "a dict",
    SupportsArray: "an array",
}


def require_keywords(function_name: str, keywords: Iterable[str], valid: Collection[str]) -> None:
    """Raise `UnexpectedKeywordError`, with any close match, for a keyword not in ``valid``."""
    for keyword in keywords:
        if keyword not in valid:
            # By edit distance alone, "seed" would suggest "sheet" and not "random_seed".
            matches = [name for name in valid if keyword in name.split("_")]
            matches = matches or get_close_matches(keyword.lower(), valid)
            hint = (
                f"the nearest valid keyword is {matches[0]!r}"
                if matches
                else f"help(bayesval.{function_name}) lists the valid ones"
            )
            raise UnexpectedKeywordError(
                f"{function_name}() got an unexpected keyword argument {keyword!r}; {hint}"
            )


def get_input_type(field: Field[Any]) -> object:
    """Return the type that users may pass, which is wider than a parsed field's annotation."""
    return field.metadata.get("input_type", field.type)


def require_field_types(schema: "type[DataclassInstance]", values: Mapping[str, object]) -> None:
    """Raise InputError if a value does not have the type of the field of ``schema`` it names."""
    for field in fields(schema):
        if (value := values.get(field.name, field.default)) is not field.default:
            require_type(field.name, value, get_input_type(field))


def require_type(name: str, value: object, annotation: object) -> None:
    """Raise InputError unless ``value``, or its built-in equivalent, matches ``annotation``."""
    # msgspec rejects a union of two sequence types or with a class, so each member is tried alone.
    members = list(iterate_union_members(annotation))
    if any(_has_type(value, member) for member in members):
        return
    try:
        builtin_value = msgspec.to_builtins(
            value, enc_hook=_to_builtin, builtin_types=_NON_STRING_TYPES
        )
    except TypeError, RecursionError:
        builtin_value = value
    if not any(_has_type(builtin_value, member) for member in members):
        *others, last = dict.fromkeys(text for m in members for text in _describe_type(m))
        allowed = f"{', '.join(others)} or {last}" if others else last
        raise InputError(f"{name} must be {allowed}, not {value!r:.80}")


def iterate_union_members(annotation: object) -> Iterator[object]:
    """Yield the alternatives of ``annotation``, with aliases and nested unions expanded."""
    if isinstance(annotation, TypeAliasType):
        yield from iterate_union_members(annotation.__value__)
    elif get_origin(annotation) is Union:
        for member in get_args(annotation):
            yield from iterate_union_members(member)
    else:
        yield annotation


def _has_type(value: object, annotation: object) -> bool:
    if annotation is bool and isinstance(value, int):
        return value in (0, 1)
    if isinstance(annotation, type) and is_dataclass(annotation):
        return isinstance(value, annotation)  # msgspec would build one from a dict
    try:
        msgspec.convert(value, annotation)
    except msgspec.ValidationError:
        return False
    return True


def _to_builtin(value: Any) -> object:
    """Convert one level of a value that msgspec does not know, or raise TypeError."""
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "magnitude"):  # Pint; a scalar would silently lose its unit
        if getattr(value, "ndim", 0):
            return value.magnitude
    elif isinstance(value, SupportsArray):
        return value.__array__().tolist()
    elif isinstance(value, Collection):
        return str(value) if isinstance(value, str) else list(value)
    elif isinstance(value, Real):
        return float(value)
    raise TypeError(type(value))


def _describe_type(annotation: object) -> list[str]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return [arguments[1].description]
    if origin is Literal:
        return list(map(repr, arguments))
    base: Any = origin or annotation
    return [] if base is NoneType else [_TYPE_DESCRIPTIONS.get(base, f"a {base.__name__}")]
