"""Sentences that describe causes, outlier runs and run alignment."""

import numpy as np

from bayesval.inference.diagnosis import Cause
from bayesval.inference.outliers import OutlierInfluence
from bayesval.text import append_unit, format_significant_digits


def describe_cause(cause: Cause, unit: str = "", time_unit: str = "") -> str:
    """Describe ``cause`` with its interval and share. ``unit`` is the output's unit."""
    is_ratio = cause.kind in ("noise", "spread")
    is_high = cause.size > (1 if is_ratio else 0)
    # The wording carries the sign, so a negative size and its interval are negated.
    scale = (100 if cause.kind == "gain" else 1) * (1 if is_high or is_ratio else -1)

    def format_size(*values: float) -> str:
        text = _format_range(*sorted(scale * value for value in values))
        units = {"delay": time_unit, "offset": unit, "shape": unit}
        return f"{text}%" if cause.kind == "gain" else append_unit(text, units.get(cause.kind, ""))

    size = format_size(cause.size)
    predicate = {
        "delay": f"is {'late' if is_high else 'early'} by {size}",
        "gain": f"is too {'high' if is_high else 'low'} in amplitude by {size}",
        "offset": f"is offset {'upwards' if is_high else 'downwards'} by {size}",
        "noise": f"is too {'noisy' if is_high else 'quiet'}: "
        f"its noise is {size} times the reference's",
        "spread": f"varies too {'much' if is_high else 'little'} from run to run: "
        f"its spread is {size} times the reference's",
    }.get(cause.kind)
    if cause.between:
        window = append_unit(_format_window(*cause.between), time_unit)
        direction = {1: "too high", -1: "too low", 0: "off"}[cause.direction]
        predicate = f"differs in shape between {window}, where it is {direction} by {size} rms"
    interval = f" (90% interval {format_size(*cause.interval)})" if cause.interval else ""
    share = f" This is {cause.share:.0%} of the squared error." if cause.share else ""
    caveat = "" if cause.clear else " It could be due to scatter between runs."
    return f"The simulation {predicate}{interval}.{share}{caveat}"


def describe_outlier(outlier: OutlierInfluence, name: str | None = None, unit: str = "") -> str:
    """Describe ``outlier`` and its influence. ``name`` defaults to its one-based run number."""
    return (
        f"Run {name or outlier.run_index + 1} of the {outlier.side} is "
        f"{_format_range(outlier.distance)} standard deviations from the others. Without it the "
        f"rms error goes from {append_unit(_format_range(*outlier.rms_errors), unit)}, and the "
        f"diagnosis {'changes' if outlier.changes_diagnosis else 'stays the same'}."
    )


def describe_shifts(
    side: str, shifts: np.ndarray, time_unit: str = "", timing_half_width: float = 0
) -> str:
    """Describe one side's alignment ``shifts``, and any delay that skill discounts."""
    span = append_unit(_format_range(shifts.min(), shifts.max()), time_unit)
    text = f"Aligned the {side}'s runs to their mean timing; they were off by {span}."
    if timing_half_width:
        text += (
            " That timing is uncertain by "
            f"{append_unit(_format_range(timing_half_width), time_unit)}, "
            "so skill mostly ignores a shorter delay."
        )
    return text


def _format_range(*values: float) -> str:
    """Format one value, or two as "a to b", with three significant digits."""
    return " to ".join(format_significant_digits(value)[0] for value in values)


def _format_window(start: float, stop: float) -> str:
    """Format as "start and stop", with enough digits to resolve ``stop - start``."""
    ratio = max(abs(start), abs(stop)) / (stop - start) if stop > start else 1000
    digits = 3 + max(int(np.log10(ratio)), 0)
    return " and ".join(f"{float(f'{time:.{digits}g}'):.15g}" for time in (start, stop))
