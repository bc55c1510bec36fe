"""Convert a quantity to one unit, and reject units that are ambiguous or contradict the values."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesval.data.names import is_difference_name
from bayesval.data.notes import Notes
from bayesval.data.units import (
    find_conversion,
    is_different_unit,
    is_time_unit,
    is_unit_like,
    require_conversion,
)
from bayesval.errors import InputError
from bayesval.messages import Option

_UNIT_ADVICE = (
    t"specify the column's unit with {Option('simulation_units')} or {Option('reference_units')}"
)
_MAX_MAGNITUDE_RATIO = 50  # below the factors of minutes to seconds, % to a ratio, and kN to N
_CELSIUS_OFFSET = 273.15
_AMBIGUOUS_SUFFIXES = ("in", "min")  # x_in may be an inlet value, and x_min a minimum


class Quantity(NamedTuple):
    """The values of one run or sample, with the name and unit from its source."""

    name: str
    unit: str
    values: np.ndarray
    location: str
    notes: Notes


class AffineConversion(NamedTuple):
    """The unit conversion ``values * scale + offset``."""

    scale: float = 1.0
    offset: float = 0.0

    def apply_to(self, values: np.ndarray) -> np.ndarray:
        """Return the converted values; the same array for the identity conversion."""
        return values if self == (1, 0) else values * self.scale + self.offset

    def __str__(self) -> str:
        scale = f"× {self.scale:.6g}" if self.scale != 1 else ""
        offset = f"{'+' if self.offset > 0 else '-'} {abs(self.offset):.6g}" if self.offset else ""
        return f"{scale} {offset}".strip()


def resolve_common_unit(
    quantities: Sequence[Quantity], name: str, lenient: bool = False
) -> tuple[str, list[AffineConversion]]:
    """Return the first non-empty unit of ``quantities``, and each one's conversion to it.

    If ``lenient``, a quantity that cannot be converted gets the identity conversion.
    """
    quantities = _infer_units_from_suffixes(quantities)
    target = next((quantity for quantity in quantities if quantity.unit), quantities[0])
    converters = []
    for quantity in quantities:
        converter, unit = AffineConversion(), quantity.unit
        if is_different_unit(unit, target.unit) and (
            not lenient or find_conversion(unit, target.unit)
        ):
            advice = t"; if a unit label is wrong, {_UNIT_ADVICE}"
            scale, offset = require_conversion(
                unit, target.unit, f"{quantity.location}: {name}", advice
            )
            has_offset = not (is_difference_name(quantity.name) or is_difference_name(target.name))
            converter = AffineConversion(scale, offset if has_offset else 0.0)
            _reject_temperature_difference(quantity, target, converter)
            if converter != AffineConversion():
                quantity.notes.add(f"Converted from {unit} to {target.unit} ({converter})", name)
        elif target.unit and not unit and not lenient:
            _reject_magnitude_mismatch(quantity, target)
            quantity.notes.add("Assumed a unit where none is given", f"{name} in {target.unit}")
        converters.append(converter)
    return target.unit, converters


def _infer_units_from_suffixes(quantities: Sequence[Quantity]) -> Sequence[Quantity]:
    """Use name suffixes as units if the names differ, as for Force_kN and Force_N."""
    if len({quantity.name for quantity in quantities}) == 1:
        return quantities
    units = [quantity.unit or _extract_unit_suffix(quantity.name) for quantity in quantities]
    labelled = []
    for quantity, unit in zip(quantities, units, strict=True):
        # A single letter is also ambiguous, because it may identify a sensor.
        if not quantity.unit and (len(unit) == 1 or unit in _AMBIGUOUS_SUFFIXES):
            if not any(
                is_different_unit(unit, other) and find_conversion(unit, other)
                for other in set(units)
            ):
                unit = ""
            elif len(unit) > 1:
                raise InputError(
                    t"{quantity.location}: the suffix {unit!r} of {quantity.name!r} may or may not "
                    t"be a unit; {_UNIT_ADVICE}"
                )
        labelled.append(quantity._replace(unit=unit))
    return labelled


def _extract_unit_suffix(name: str) -> str:
    """Return the longest unit-like word of ``name`` after the first, preferring the last."""
    words = re.split("[_ ]", name)[:0:-1]
    units = [word for word in words if re.match(r"(?!strain)[\w°%]", word) and is_unit_like(word)]
    return max(units, key=lambda unit: 0 if unit in _AMBIGUOUS_SUFFIXES else len(unit), default="")


def _reject_temperature_difference(
    quantity: Quantity, target: Quantity, converter: AffineConversion
) -> None:
    """Reject small values in K that match values in °C: they are differences, or mislabelled."""
    if abs(converter.offset) <= _CELSIUS_OFFSET / 2:
        return
    error = converter.scale * np.nanmean(quantity.values) - np.nanmean(target.values)
    kelvin = quantity if converter.offset < 0 else target
    if np.nanmin(kelvin.values) < 150 and abs(error) < abs(error + converter.offset):
        raise InputError(
            t"{quantity.location}: {quantity.name} is in {quantity.unit}, and agrees with "
            t"{target.location} in {target.unit} only as a difference of temperatures; if it is "
            t"one, {_UNIT_ADVICE}, using K for °C, or delta_degF for °F"
        )


def _reject_magnitude_mismatch(quantity: Quantity, target: Quantity) -> None:
    """Reject a unitless ``quantity`` whose magnitude suggests another unit than ``target``'s."""
    low, high = np.nanmin(quantity.values), np.nanmax(quantity.values)
    target_low, target_high = np.nanmin(target.values), np.nanmax(target.values)
    smaller, larger = sorted(
        [high - low, target_high - target_low]
        if is_time_unit(target.unit)  # the origin of time is arbitrary
        else [max(-low, high), max(-target_low, target_high)]
    )
    offsets = {"K": -_CELSIUS_OFFSET} | dict.fromkeys(("C", "°C", "degC"), _CELSIUS_OFFSET)
    is_offset = abs(low - target_low - offsets.get(target.unit, np.inf)) < _CELSIUS_OFFSET / 10
    if 0 < _MAX_MAGNITUDE_RATIO * smaller < larger or is_offset:
        raise InputError(
            t"{quantity.location}: {quantity.name} has no unit and ranges from {low:.4g} to "
            t"{high:.4g}, unlike {target_low:.4g} to {target_high:.4g} {target.unit} in "
            t"{target.location}; {_UNIT_ADVICE}"
        )
