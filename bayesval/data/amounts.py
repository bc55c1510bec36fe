"""Parse tolerances and uncertainties, and convert them to the aligned times and units."""

import re
from collections.abc import Mapping
from typing import NamedTuple, TypeGuard, cast

import numpy as np
from numpy.typing import ArrayLike

from bayesval.data.aligned_data import AlignedData
from bayesval.data.numbers import as_finite_array, strip_unit
from bayesval.data.units import find_conversion
from bayesval.errors import InputError
from bayesval.messages import Option
from bayesval.text import append_unit

_TERM = r"\s*(-?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?)\s*(%\s*fs|%\s*of value|%|)\s*"
_SUM = re.compile(rf"{_TERM}(?:\+{_TERM})*", re.IGNORECASE)
_ABSOLUTE, _RELATIVE, _FULL_SCALE = range(3)  # indices of the fields of `Amount`


class AmountCurve(NamedTuple):
    """An amount sampled at ``time``, or at the aligned times if ``time`` is None."""

    time: ArrayLike | None
    values: ArrayLike
    unit: str = ""


class Amount(NamedTuple):
    """A sum of three terms, each shaped (time, channel).

    Attributes
    ----------
    absolute
        In the channel's unit.
    relative
        A fraction of a curve's absolute value at each time.
    full_scale
        A fraction of a curve's range.
    """

    absolute: np.ndarray
    relative: np.ndarray
    full_scale: np.ndarray

    def to_absolute(self, curve: np.ndarray) -> np.ndarray:
        """Return the sum of the terms for ``curve``, in the channel's unit."""
        return np.asarray(
            self.absolute + self.relative * abs(curve) + self.full_scale * np.ptp(curve, axis=0)
        )

    def format_terms(self, data: AlignedData) -> str:
        """Format the nonzero terms: once if all channels have the same text, else by channel."""
        texts = []
        for index, unit in enumerate(data.units):
            absolute, relative, full_scale = (term[:, index] for term in self)
            terms = [
                f"{_format_range(100 * fraction)}% of {basis}"
                for fraction, basis in ((relative, "the value"), (full_scale, "full scale"))
                if fraction.any()
            ]
            if absolute.any() or not terms:
                terms.append(_format_range(absolute, unit))
            texts.append(" + ".join(terms))
        if len(set(texts)) == 1:
            return texts[0]
        return "; ".join(map("{}: {}".format, data.channels, texts, strict=True))


def resolve_amount(name: str, value: object, data: AlignedData) -> Amount:
    """Convert the option ``name`` to an `Amount` on the grid of ``data``.

    ``value`` is a number, text such as "10% + 2", a value per time, or any of those by channel.
    """
    channel_terms = [
        _resolve_channel_terms(name, channel_value, data, index)
        for index, channel_value in enumerate(split_amount_by_channel(name, value, data))
    ]
    terms = np.stack(channel_terms, axis=-1)
    if terms.min() < 0:
        raise InputError(f"{name} must not be negative")
    return Amount(*terms)


def split_amount_by_channel(name: str, value: object, data: AlignedData) -> list[object]:
    """Return one value per channel. Reject a unitless number for channels of different units."""
    time_count, channel_count = shape = len(data.time), len(data.channels)
    if isinstance(value, Mapping):
        return data.order_by_channel(name, value)
    channel_values = [value] * channel_count
    if isinstance(value, str):
        lacks_unit = parse_amount_terms(name, value)[_ABSOLUTE] != 0
    elif isinstance(value, AmountCurve) or _is_time_value_pair(value):
        lacks_unit = not getattr(value, "unit", "")
    else:
        array, unit = _split_quantity(name, value)
        if array.shape == (channel_count,) == (time_count,):
            raise InputError(
                f"{name} has {channel_count} values, which may be one per time or per channel; "
                "specify it by channel name"
            )
        is_per_channel = array.shape in (shape, (channel_count,))
        columns = array.T if is_per_channel else [array] * channel_count
        channel_values = [AmountCurve(None, column, unit) for column in columns]
        lacks_unit = bool(array.any()) and not (unit or is_per_channel)
    if lacks_unit and len(set(data.units)) > 1:
        raise InputError(
            f"{name}: the channels have different units, so specify a value for each by name "
            f"({', '.join(data.channels)})"
        )
    return channel_values


def is_amount(text: str) -> bool:
    """Return whether `parse_amount_terms` accepts ``text``."""
    return bool(_SUM.fullmatch(text))


def parse_amount_terms(name: str, text: str) -> list[float]:
    """Return the absolute, relative and full-scale terms of text such as "10% + 2"."""
    if not is_amount(text):
        raise InputError(
            f'{name} must be a number in the reference\'s units, "10%" of its value, "5%FS" of its '
            f'range, or a sum such as "10% + 2"; not {text!r}'
        )
    terms = [0.0, 0.0, 0.0]
    for number, suffix in re.findall(_TERM, text.lower()):
        index = _FULL_SCALE if "fs" in suffix else _RELATIVE if suffix else _ABSOLUTE
        terms[index] += float(number) / (100 if suffix else 1)
    return terms


def convert_difference(name: str, value: object, target_unit: str, target_name: str) -> np.ndarray:
    """Convert numbers or a quantity to ``target_unit`` with no offset, so that 1 °C is 1 K."""
    curve_values, curve_unit = value[1:] if isinstance(value, AmountCurve) else (value, "")
    array, unit = _split_quantity(name, curve_values)
    unit = unit or curve_unit
    if unit and not target_unit:
        raise InputError(
            t"{name} is in {unit}, but the unit of {target_name} is not known; pass a plain "
            t"number, or specify the unit with {Option('reference_units')}"
        )
    if (coefficients := find_conversion(unit, target_unit)) is None:
        raise InputError(
            f"{name} is in {unit}, which cannot be converted to {target_name}'s {target_unit}"
        )
    return cast(np.ndarray, array * coefficients[0])


def _format_range(values: np.ndarray, unit: str = "") -> str:
    """Format a constant, or the minimum and maximum of a time-varying term."""
    low, high = values.min(), values.max()
    if low == high:
        return append_unit(f"{low:.10g}", unit)
    return append_unit(f"{low:.4g} to {high:.4g}", unit) + ", varying with time"


def _resolve_channel_terms(name: str, value: object, data: AlignedData, channel: int) -> np.ndarray:
    """Return the terms of one channel: (3, time)."""
    time, unit = data.time, data.units[channel]
    terms = np.zeros((3, len(time)))
    if isinstance(value, str):
        if unit == "%" and re.search(r"%\s*(\+|$)", value):
            raise InputError(
                f"{name}: the unit of {data.channels[channel]} is %, so {value!r} is ambiguous; "
                'pass a plain number for percentage points, or "10% of value" for a fraction'
            )
        return np.asarray(terms + np.c_[parse_amount_terms(name, value)])
    value = AmountCurve(*value) if _is_time_value_pair(value) else value
    if isinstance(value, AmountCurve) and value.unit == "%" != unit:  # a column of percentages
        index, values = _RELATIVE, as_finite_array(value.values, name) / 100
    else:
        index, values = _ABSOLUTE, convert_difference(name, value, unit, data.channels[channel])
    if isinstance(value, AmountCurve) and value.time is not None:
        knots = convert_difference(
            f"the time of {name}", value.time, data.time_unit, data.time_name
        )
        half_step = np.diff(time).min() / 2
        covers_grid = knots[0] <= time[0] + half_step and knots[-1] >= time[-1] - half_step
        if knots.shape != values.shape or (np.diff(knots) < 0).any() or not covers_grid:
            raise InputError(
                f"{name} must have increasing times {data.format_span(time[0], time[-1])}, "
                "and one value per time"
            )
        values = np.interp(time, knots, values)
    if values.shape not in ((), time.shape):
        raise InputError(
            f"{name} must be a number, one for each of the {len(time)} times compared, or a pair "
            "(times, values)"
        )
    terms[index] = values
    return terms


def _is_time_value_pair(value: object) -> TypeGuard[tuple[ArrayLike, ArrayLike]]:
    return isinstance(value, tuple) and len(value) == 2 and all(np.ndim(x) == 1 for x in value)


def _split_quantity(name: str, value: object) -> tuple[np.ndarray, str]:
    """Return the finite magnitude of ``value`` and its unit, without Pint's delta prefix."""
    magnitude, unit = strip_unit(value)
    return as_finite_array(magnitude, name), unit.replace("Δ", "")
