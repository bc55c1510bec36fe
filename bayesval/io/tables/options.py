"""The validated options for reading tables."""

import codecs
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self

import numpy as np

from bayesval.arguments import require_between, require_count
from bayesval.data.aligned_data import SIDES
from bayesval.data.names import rank_time_name
from bayesval.errors import InputError
from bayesval.io.tables.timestamps import as_times
from bayesval.messages import Option
from bayesval.options import TableOptions, Units
from bayesval.schema import require_field_types, require_type

LINE_OPTIONS = ("names_line", "units_line", "data_line", "last_line")
_NO_EFFECT_REASONS = {
    "time": "no column has that name; unnamed columns are 'column 1', 'column 2', and so on",
    "layout": "it applies only to tables; arrays are shaped (run, time, channel)",
    "run_column": "no column or dimension of the input has that name",
    "sheet": "the input has no workbook",
    "decimal": "no number in the input is written with that mark",
    "date_order": "no time in the input is written as a date",
    "missing": "the runs are already read; pass it to read_runs",
    "combine": "no column of the input has those names",
    **dict.fromkeys(("encoding", "separator"), "the input has no text file"),
    **dict.fromkeys(LINE_OPTIONS, "the input has no plain table or workbook"),
    **dict.fromkeys(("time_step", "time_start"), "it needs a time_step, and runs without times"),
}
_PER_SIDE_OPTIONS = [
    option.name for option in fields(TableOptions) if "sided" in option.metadata["flag"]
]
_SEPARATOR_ALIASES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True, eq=False, kw_only=True)
class ReadOptions(TableOptions):
    """Normalised `TableOptions`. A per-side option may be a mapping until `for_side` resolves it.

    Attributes
    ----------
    units
        Unit overrides by column name, for the side being read.
    times
        Times for the runs that have none.
    times_unit
        The unit of ``times``, or "" if unknown.
    applied
        The names of the options that have had an effect so far. Copies share this set.
    """

    time: str | None = None
    value: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    combine: Mapping[str, tuple[str, ...]] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    encoding: str | None = None
    separator: str | None = None
    names_line: int | None = None
    units_line: int | None = None
    data_line: int | None = None
    last_line: int | None = None
    time_step: float | None = None
    time_start: float | None = None
    units: Mapping[str, str] = field(default_factory=dict)
    times: np.ndarray | None = None
    times_unit: str = ""
    applied: set[str] = field(default_factory=set)

    @classmethod
    def from_options(cls, options: TableOptions, units: Mapping[str, str] | None = None) -> Self:
        """Validate and normalise the user's ``options``."""
        require_field_types(TableOptions, vars(options))
        require_type("units", units or {}, Units)
        values = {option.name: getattr(options, option.name) for option in fields(TableOptions)}
        values |= {"value": _as_strings(options.value), "missing": _as_strings(options.missing)}
        if not isinstance(options.time, str | None):
            values["times"], values["times_unit"] = as_times(values.pop("time"))
        elif options.along == "arc" and options.time and not rank_time_name(options.time):
            # The abscissa of a loop is not monotonic, so it is compared as an additional channel.
            abscissa = values.pop("time")
            values["value"] = values["value"] and _as_strings([abscissa, *values["value"]])
        if options.combine:
            values["combine"] = {
                str(name): _as_strings(patterns) for name, patterns in options.combine.items()
            }
        read_options = cls(**values, units=units or {})
        for side in SIDES:  # validates the per-side options before any file is read
            read_options.for_side(side)
        return read_options

    def for_side(self, side: str) -> Self:
        """Return a copy in which each per-side option has its validated value for ``side``."""
        changes: dict[str, Any] = {
            name: _parse_side_option(name, getattr(self, name), side) for name in _PER_SIDE_OPTIONS
        }
        return replace(self, **changes)

    @property
    def skips_sentinel_check(self) -> bool:
        """Whether ``missing`` includes "none", which accepts all other extreme values as real."""
        return "none" in map(str.lower, self.missing)

    def require_applied(self) -> None:
        """Raise if an option had no effect. Call this after all sides are read."""
        for name, reason in _NO_EFFECT_REASONS.items():
            value = getattr(self, name)
            if value is not None and np.size(value) and name not in self.applied:
                displayed = value if isinstance(value, str | int | float | tuple) else None
                raise InputError(t"{Option(name, displayed)} has no effect: {reason}")


def _parse_side_option(name: str, value: object, side: str) -> object:
    if isinstance(value, Mapping):
        if not set(value) <= set(SIDES):
            raise InputError(f"the keys of {name} must be reference or simulation, not {value}")
        value = value.get(side)
    if value is None:
        return None
    if name in LINE_OPTIONS:
        return require_count(name, value, 0 if name == "names_line" else 1, 10**9)
    if name in ("time_step", "time_start"):
        require_between(name, value, 0 if name == "time_step" else -math.inf, math.inf)
    elif name == "date_order" and value not in ("dmy", "mdy"):
        raise InputError(f"date_order must be 'dmy' or 'mdy', not {value!r}")
    elif name == "separator":
        value = _SEPARATOR_ALIASES.get(str(value).lower(), str(value))
        if len(value) != 1 or not value.isascii() or value.isalnum() or value in '"\r\n':
            raise InputError(f"separator must be one ASCII symbol, tab or space, not {value!r}")
    elif name == "encoding":
        try:
            codecs.lookup(str(value))
        except LookupError, ValueError:
            raise InputError(f"encoding must be a name such as cp1250, not {value!r}") from None
    return value


def _as_strings(value: object) -> tuple[str, ...]:
    """Convert None, a scalar or an iterable to unique strings."""
    if value is None:
        return ()
    elements = value if np.iterable(value) and not isinstance(value, str) else [value]
    return tuple(dict.fromkeys(map(str, elements)))


def as_span(span: Any, name: str = "span") -> tuple[float, float]:
    """Validate the unchecked user input ``span``. None, as a whole or at one end, is unbounded."""
    try:
        lower, upper = (None, None) if span is None else span
        start = -math.inf if lower is None else float(lower)
        end = math.inf if upper is None else float(upper)
    except TypeError, ValueError:
        raise InputError(f"{name} must be two numbers, start and end, not {span!r}") from None
    if not start < end:
        raise InputError(f"{name} must start before it ends, but is {start:g} to {end:g}")
    return start, end
