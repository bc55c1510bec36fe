"""Separate the errors that belong to one case of a plan from bugs in this package."""

from collections.abc import Iterable, Iterator, Mapping
from traceback import walk_tb

from bayesval.errors import InputError
from bayesval.plan.paths import make_paths_relative

# Where a partial, a callable object, a `Kernel` and a lazy array hold the user's code.
_CALLABLE_ATTRIBUTES = ("func", "__call__", "correlation", "__array__")


def format_error(error: Exception, base_directory: str) -> str:
    """Describe ``error`` with options in TOML syntax, and paths as the plan has them."""
    if isinstance(error, InputError):
        return make_paths_relative(error.message.render("toml"), base_directory)
    return make_paths_relative(
        str(error) if isinstance(error, OSError) else repr(error), base_directory
    )


def is_case_error(error: Exception, inputs: Iterable[object]) -> bool:
    """Return whether ``error`` comes from input, resources, or the user's code in ``inputs``."""
    if isinstance(error, InputError | OSError | MemoryError):
        return True
    user_code = set(_iterate_code_objects(inputs))
    return any(frame.f_code in user_code for frame, _ in walk_tb(error.__traceback__))


def _iterate_code_objects(values: Iterable[object]) -> Iterator[object]:
    """Yield the code objects of the callables in ``values``, including nested ones."""
    for value in values:
        if isinstance(value, Mapping | list | tuple):
            yield from _iterate_code_objects(
                value.values() if isinstance(value, Mapping) else value
            )
        else:
            members = (getattr(value, name, None) for name in _CALLABLE_ATTRIBUTES)
            yield from (getattr(function, "__code__", None) for function in (value, *members))
