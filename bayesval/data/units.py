"""Recognise units in column headers, and convert between units."""

import re
import unicodedata
from collections import Counter
from functools import cache
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from bayesval.errors import InputError
from bayesval.messages import MessageSource

if TYPE_CHECKING:
    import pint

_TIME = r"[mμun]?s|m?secs?|(?:milli|micro)?seconds?|mins?|minutes?|h|hrs?|hours?|days?"
_UNIT_WORD = (
    r"(?i:(?:[kmμ]|kilo|milli|mega|micro|centi)?(?:volt|amp|ampere|newton|pascal|watt|joule|meter"
    r"|metre|gram|ohm|hertz|second|kelvin|celsius|degree|radian|percent)s?)"
)
_SYMBOL = (
    rf"(?:{_TIME}|{_UNIT_WORD}|[GMkhcdmμun]?(?:m|g|N|Pa|J|W|V|A|Hz|L|l|bar|mol|Nm|Nmm|Wh|Ah|Ω|rad"
    r"|strain|ε)|(?:m|m2|kg)?(?:°|deg ?)?[CFK]|°|deg|Grad|%|ppm|rpm|psi|ksi|lb[fs]?|kgf|kips?|in|ft"
    r"|mph|dB|atm)(?:\^?(?:-\d|[2-4]))?"
)
_UNIT = re.compile(rf"-+|(?:1/)?{_SYMBOL}(?:[ /*·.()-]+{_SYMBOL})*\)?")
# Brackets around an index, a circuit node or a solver's field are part of the name.
_INDEXED_NAME = re.compile(r".*\S[\[(][\d, ]+[\])]|[vV]\(in\)")
_NODE_NAME = re.compile(r"(?:[vViI][a-z]?|[a-z]+(?:Average|Integrate)|average|sum|min|max)\(.*\)")
_INFIX_UNIT = re.compile(r"(.+?) ?(?:\[([^\[\]]*[^\d,\[\]][^\[\]]*)\]|\(([^()]+)\))(.+)")
_BRACKETED_SUFFIX = re.compile(
    r"(.*?)[\s_,]*(?:\[([^\[\]]*)\]|\(((?:[^()]|\([^()]*\))*)\)|\{([^{}]*)\})"
)
_DELIMITED_UNIT = re.compile(r"(.+?)(?: in |\s*/\s*|, )(.+)")
_TIME_SUFFIX = re.compile(rf"(t|(?i:.*time|elapsed|zeit))[_ ]({_TIME})")
_POWER = re.compile(r"(?<=[A-Za-z])\^?(-?\d)(?![\dA-Za-z])")
_DEGREES = re.compile(
    r"(?:°|\b(?:deg(?:rees?)?|grad)[ _.]?|^o)\s*([CFK])(?:elsius|ahrenheit)?\b", re.IGNORECASE
)
# Products written without an operator. Pint parses Nm as a yarn count and mK as millikelvin.
_IMPLICIT_PRODUCT = re.compile(
    r"\b([kMm]?N)(mm|cm|m)?(s)?\b|\b(m?Pa)(s)\b|(?:(?<=[WJ]/)|(?<=[WJ]/\())(k?g|k?mol|[cm]?m)(K|degC)\b"
)
# Symbols whose case can be restored. This excludes mV and mW, because MV and MW are also common.
_CANONICAL_CASE = {
    symbol.lower(): symbol
    for symbol in re.split(
        " ",
        "s ms us sec seconds min minutes h hr hours m mm cm km in ft g kg N kN lbf Pa kPa MPa GPa "
        "bar mbar psi ksi J kJ W kW V Hz kHz K kelvin celsius degC degF deg rad rpm ppm percent",
    )
}
_FALLBACK_UNITS = {"c": "degC", "f": "degF", "g": "standard_gravity"}
# Patterns of ambiguous units, with their meanings. Pint would silently choose one meaning.
_AMBIGUOUS_UNITS = {
    "[tT]ons?|TONS?": "tonne, short_ton or long_ton",
    "(?i:gal|gallons?)": "US_liquid_gallon or imperial_gallon",
    "grad|GRAD": "deg or gon",
    "mils?": "thou or mrad",
    "M([msAL]|bar|(WATT|PASCAL|VOLT|AMP|AMPERE|OHM|JOULE|NEWTON|HERTZ|GRAM)S?)": "milli or mega",
}


def strip_unit_brackets(unit: str) -> str:
    """Remove whitespace and enclosing brackets from ``unit``."""
    prefix, content = _split_bracketed_suffix(unit.strip())
    return unit.strip() if prefix else content


def is_unit_like(cell: str) -> bool:
    """Return whether ``cell`` is probably a unit and not a name, without importing Pint."""
    is_bracketed = not _split_bracketed_suffix(cell)[0]
    return is_bracketed or (len(cell) < 30 and bool(_UNIT.fullmatch(_normalise_symbols(cell))))


def resolve_name_and_unit(heading: str, unit: str) -> tuple[str, str]:
    """Return the name and unit of ``heading``. A non-empty ``unit`` overrides the heading's."""
    name, heading_unit = split_unit(heading)
    return (
        (name, unit or heading_unit)
        if heading_unit and is_unit_like(heading_unit)
        else (heading, unit)
    )


def is_time_unit(unit: str) -> bool:
    """Return whether ``unit`` is a common unit of time."""
    return bool(re.fullmatch(_TIME, _normalise_symbols(unit).lower()))


def split_unit(heading: str) -> tuple[str, str]:
    """Split "Force [kN]", "Force (kN)", "Force in kN", "F/kN" or "time_ms" into name and unit."""
    name, unit = _split_bracketed_suffix(heading)
    if not (unit and is_unit_like(unit)):  # the unit may precede another suffix
        match = _INFIX_UNIT.fullmatch(heading)  # "Temperature (degC), Point: 4"
        if match and is_unit_like(infix := match[2] or match[3]):
            return match[1] + match[4], infix
        match = _DELIMITED_UNIT.fullmatch(name)  # "Temp, °C (sensor 7)"
        if unit and match and is_unit_like(match[2]):
            return match[1] + heading[len(name) :], match[2]
    if _INDEXED_NAME.fullmatch(heading) or (
        _NODE_NAME.fullmatch(heading) and not is_unit_like(unit)
    ):
        return heading, ""
    if name and unit:
        return name, strip_unit_brackets(unit)
    match = _DELIMITED_UNIT.fullmatch(heading) or _TIME_SUFFIX.fullmatch(heading)
    if match and is_unit_like(match[2]):
        return match[1], strip_unit_brackets(match[2])
    if match := re.fullmatch(r"(.+?)[ _]((?:°|deg)[CF])", heading):
        return match[1], match[2]
    return heading, ""


def convert_values(values: np.ndarray, unit: str, target_unit: str, location: str) -> np.ndarray:
    """Convert ``values`` to ``target_unit``. Return them unchanged if either unit is unknown."""
    scale, offset = require_conversion(unit, target_unit, location)
    return values if (scale, offset) == (1, 0) else values * scale + offset


def require_conversion(
    unit: str, target_unit: str, location: str, advice: MessageSource = ""
) -> tuple[float, float]:
    """Return the scale and offset from ``unit`` to ``target_unit``, or raise InputError."""
    if coefficients := find_conversion(unit, target_unit):
        return coefficients
    reasons = (
        f", since {label!r} may mean {meanings}"
        for label in (unit, target_unit)
        if (meanings := _find_ambiguity(label))
    )
    raise InputError(
        t"{location} is in {unit!r}, which cannot be converted to {target_unit!r}"
        t"{next(reasons, '')}{advice}"
    )


def is_different_unit(unit: str, other: str) -> bool:
    """Return whether both units are non-empty, and differ in more than notation."""
    return bool(unit and other) and unit != other and _parse_powers(unit) != _parse_powers(other)


@cache
def find_conversion(unit: str, target_unit: str) -> tuple[float, float] | None:
    """Return the scale and offset from ``unit`` to ``target_unit``, or None if there are none.

    If either unit is unknown, or they differ only in notation, the conversion is the identity.
    """
    if not is_different_unit(unit, target_unit):
        return 1.0, 0.0
    registry = _get_registry()
    for source, target in product(_list_interpretations(unit), _list_interpretations(target_unit)):
        probe = np.array([0.0, 1.0, 2.0**10])
        try:
            converted = registry.Quantity(probe, source).m_as(target)
            source_root, target_root = map(registry.get_root_units, (source, target))
        except Exception:  # Pint's parser raises many exception types for a malformed unit
            continue
        offset = converted[0]
        scale = float(f"{(converted[2] - offset) / 2**10:.15g}")
        # Decibels are not affine. Pint treats radians as 1, which would convert 60 rpm to 2π Hz.
        if np.isclose(converted[1] - offset, scale, atol=0) and source_root[1] == target_root[1]:
            return scale, float(offset)
    return None


def _split_bracketed_suffix(text: str) -> tuple[str, str]:
    """Split "Force [kN]" into ("Force", "kN"). The suffix is "" if ``text`` has none."""
    match = _BRACKETED_SUFFIX.fullmatch(text) if text.endswith((")", "]", "}")) else None
    if not match or (match[1].endswith("/") and match[3]):  # W/(m K) is one unit
        return text, ""
    return match[1].rstrip("/ "), (match[2] or match[3] or match[4] or "").strip()


def _normalise_symbols(unit: str) -> str:
    unit = unicodedata.normalize("NFKC", unit.replace("º", "°").replace("˚", "°"))
    return unit.replace("−", "-").replace("**", "^")


def _to_pint_notation(unit: str) -> str:
    """Rewrite a unit from engineering notation to Pint's."""
    unit = re.sub(r"^(?:[-–]+|1)$", "dimensionless", unit)
    unit = _DEGREES.sub(lambda match: f"deg{match[1].upper()}", _normalise_symbols(unit))
    unit = _IMPLICIT_PRODUCT.sub(lambda match: "*".join(filter(None, match.groups())), unit)
    unit = re.sub(r"(?i)(amp)s\b", r"\1", unit)  # Pint parses "amps" as attometres per second
    unit = re.sub(r"\bGrad\b", "deg", unit)  # German; Pint parses it as gigaradian
    unit = re.sub(r"μ(?:ε|e\b|strain)|microstrain|ustrain", "ppm", unit)
    unit = re.sub(r"(?<=[A-Za-z\d])[.·-](?=[A-Za-z])|(?<=[A-Za-z\d]) +(?=[A-Za-z])", "*", unit)
    unit = _POWER.sub(r"^\1", re.sub(r"(?<=[a-z]\d)(?=[A-Za-z])", "*", unit))
    # By convention, W/m2K means W/(m2 K).
    return re.sub(r"/([^/()]*\*[^/()]*)", r"/(\1)", unit.replace(" ", ""))


@cache
def _parse_powers(unit: str) -> Counter[str] | str:
    """Return the exponent of each symbol, or ``unit`` itself if it is not a simple product.

    The result is equal for g/m2/s, g/s/m² and g m-2 s-1.
    """
    powers: Counter[str] = Counter()
    for index, part in enumerate(_to_pint_notation(unit).split("/")):
        for factor in part.removeprefix("(").removesuffix(")").split("*"):
            match = re.fullmatch(r"([^()^]+)(?:\^(-?\d))?", factor)
            if not match or part.count("(") != part.count(")"):
                return unit
            powers[match[1]] += int(match[2] or 1) * (-1 if index else 1)
    return powers


def _list_interpretations(unit: str) -> list[str]:
    """Return the Pint expressions that ``unit`` may denote, in order of priority."""
    expression = _to_pint_notation(unit)
    # Allow only single-digit exponents, because Pint would evaluate 9^9^9.
    has_unsafe_power = re.search(r"\^(?!-?\d(?![\d^]))", expression)
    if _find_ambiguity(unit) or len(expression) > 60 or has_unsafe_power:
        return []
    recased = re.sub(r"[A-Za-z]+", lambda match: _restore_case(match[0]), expression)
    # In an uppercase header, MS is milliseconds and not megasiemens.
    candidates = [recased, expression] if expression.isupper() else [expression, recased]
    fallback = _FALLBACK_UNITS.get(expression.lower(), re.sub(r"\blbs?\b", "lbf", recased))
    return list(dict.fromkeys([*candidates, fallback]))


def _find_ambiguity(unit: str) -> str:
    """Return the possible meanings of an ambiguous symbol in ``unit``, or "" if it has none."""
    words = re.findall(r"[^\W\d]+", _to_pint_notation(unit))
    ambiguities = (
        meanings
        for pattern, meanings in _AMBIGUOUS_UNITS.items()
        if any(re.fullmatch(pattern, word) for word in words)
    )
    return next(ambiguities, "")


def _restore_case(word: str) -> str:
    """Lowercase a name such as Newtons, but not its SI prefix: MWatt is not mwatt."""
    if word.lower() in _CANONICAL_CASE or len(word) < 3:
        return _CANONICAL_CASE.get(word.lower(), word)
    if word[0] in "GMkKmu" and word[1:].istitle():
        return word[0].replace("K", "k") + word[1:].lower()
    return word.lower() if word.istitle() or word.isupper() else word


@cache
def _get_registry() -> "pint.UnitRegistry[np.ndarray]":
    import pint

    registry: pint.UnitRegistry[np.ndarray] = pint.UnitRegistry()
    registry.define("strain = 1 = ε")
    return registry
