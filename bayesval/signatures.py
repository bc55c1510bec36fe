"""Python signatures, docstrings and flag choices, derived from the declared options."""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import Field, fields
from typing import Any, Literal, get_args, get_origin

from bayesval.options import TableOptions
from bayesval.schema import get_input_type, iterate_union_members, require_keywords


def get_choices(option: Field[Any]) -> tuple[str, ...]:
    """Return the allowed values of an option that takes nothing but literals and None."""
    literal, *others = iterate_union_members(option.type)
    is_enumeration = get_origin(literal) is Literal and set(others) <= {type(None)}
    return get_args(literal) if is_enumeration else ()


def accept_options[**P, R](
    schema: type[TableOptions],
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Expand a function's ``**options`` into the fields of ``schema``.

    The fields appear in its signature and its docstring, and any other keyword is rejected.
    """

    def wrap_function(function: Callable[P, R]) -> Callable[P, R]:
        signature = inspect.signature(function)
        *parameters, _ = signature.parameters.values()
        parameters += [
            inspect.Parameter(
                option.name,
                inspect.Parameter.KEYWORD_ONLY,
                default=option.default,
                annotation=get_input_type(option),
            )
            for option in fields(schema)
        ]
        signature = signature.replace(parameters=parameters)

        @functools.wraps(function)
        def call_function(*args: P.args, **keywords: P.kwargs) -> R:
            require_keywords(function.__name__, keywords, signature.parameters)
            return function(*args, **keywords)

        entries = "\n".join(map(_format_docstring_entry, fields(schema)))
        section = f"\nOther Parameters\n----------------\n{entries}\n"
        docstring = inspect.getdoc(function) or ""  # empty under python -OO
        call_function.__doc__ = re.sub(r"(?=\nRaises\n)|\Z", lambda _: section, docstring, count=1)
        vars(call_function)["__signature__"] = signature
        return call_function

    return wrap_function


def _format_docstring_entry(option: Field[Any]) -> str:
    doc_type = option.metadata["doc_type"]
    if choices := get_choices(option):
        doc_type = "{" + ", ".join(f'"{choice}"' for choice in choices) + "}"
    elif not doc_type:
        first: Any = next(iterate_union_members(option.type))
        doc_type = getattr(first, "__origin__", first).__name__  # unwraps Annotated
    default = "optional" if option.default is None else f"default {option.default!r}"
    text = f"{option.metadata['description']} {option.metadata['details']}"
    return f"{option.name} : {doc_type}, {default}\n    {text}".rstrip()
