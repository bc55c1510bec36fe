"""Detect arrays whose time axis is probably not axis 1."""

import numpy as np

from bayesval.errors import InputError

_MIN_AXIS_LENGTH = 8  # a shorter axis may be autocorrelated by chance
_HIGH_ASPECT_RATIO = 10
_MAX_TYPICAL_RUN_COUNT = 20  # an uncorrelated axis 1 up to this length probably indexes runs


def reject_transposed_array(array: np.ndarray, location: str, time: np.ndarray | None) -> None:
    """Raise InputError if a (run, time, channel) array appears to be transposed.

    The length of ``time`` identifies the time axis, unless it matches two axes.
    """
    time_count = array.shape[1]
    for axis, noun in (0, "runs"), (2, "channels"):
        length = array.shape[axis]
        if time is not None and time.size != length:
            continue
        if time is not None and time.size != time_count:
            advice = f"time has {length:,} values"
        elif (axis == 0 or length > time_count) and _is_time_like_axis(array, axis):
            advice = "if the shape is correct, " + (
                "pass a list of (time, value) pairs, or name its dimensions in xarray or netCDF"
                if length == time_count
                else "pass time= in Python, or store the times with it in an .npz file"
            )
        else:
            continue
        raise InputError(
            f"{location} looks transposed: it would be {length:,} {noun} of {time_count:,} times. "
            "Arrays are shaped (run, time) or (run, time, channel), so swap its axes, as with .T; "
            f"{advice}"
        )


def _is_time_like_axis(array: np.ndarray, axis: int) -> bool:
    """Return whether ``axis`` is serially correlated, as times are and runs are not.

    The longer ``axis`` is relative to axis 1, the weaker the required evidence.
    """
    length, time_count = array.shape[axis], array.shape[1]
    if length < _MIN_AXIS_LENGTH:
        return False
    roughness = _compute_roughness(array, axis)
    is_correlated = bool(roughness < np.exp(-5 / np.sqrt(length)))  # five standard errors below 1
    if length >= _HIGH_ASPECT_RATIO * time_count:
        may_be_runs = axis == 0 and time_count <= _MAX_TYPICAL_RUN_COUNT
        return is_correlated or (may_be_runs and _compute_roughness(array, 1) > 0.5)
    if length >= time_count:
        return is_correlated and roughness < _compute_roughness(array, 1)
    return is_correlated and roughness < 0.1 and _compute_roughness(array, 1) > 0.7


def _compute_roughness(array: np.ndarray, axis: int) -> float:
    """Return half the von Neumann ratio: near 0 for a smooth curve, and 1 for a random order."""
    series = np.moveaxis(array, axis, 0)
    series = series[:, :: 1 + series.shape[1] // 16, :: 1 + series.shape[2] // 4]
    with np.errstate(all="ignore"):
        means = np.nansum(series, axis=0, dtype=float) / np.isfinite(series).sum(axis=0)
        deviations = series - means
        steps = np.diff(deviations, axis=0)
        ratio = np.fmax(steps**2, 0).sum() / (2 * np.fmax(deviations**2, 0).sum())  # skips NaN
    return float(ratio) if ratio > 0 else 1.0


def is_ramp(vector: np.ndarray) -> bool:
    """Return whether ``vector`` increases in equal steps, as times do and measurements do not."""
    with np.errstate(all="ignore"):
        steps = np.diff(vector.astype(float))
        return steps.size > 1 and steps[0] > 0 and np.ptp(steps) <= 1e-3 * steps[0]
