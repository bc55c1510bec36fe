"""Convert datetimes and durations to seconds."""

import datetime as dt
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesval.data.numbers import as_real_array, strip_unit
from bayesval.errors import InputError
from bayesval.size_limits import MAX_MAGNITUDE, require_size


def as_numpy_times(vector: Any) -> np.ndarray:
    """Convert a NumPy, pandas or xarray vector to datetime64 in UTC, or to timedelta64."""
    return np.asarray(vector, f"M8[{vector.dtype.unit}]" if hasattr(vector.dtype, "tz") else None)


def to_elapsed_seconds(times: np.ndarray) -> tuple[np.ndarray, float | None]:
    """Convert datetime64 to seconds since the first value, and return that value's Unix time too.

    timedelta64 is converted to seconds, and has no epoch.
    """
    second = np.timedelta64(1, "s")
    if times.dtype.kind == "m":
        return times.astype("m8[ns]") / second, None
    if (is_missing := np.isnat(times)).all():
        return np.full(times.shape, np.nan), None
    if np.datetime_data(times.dtype)[0] in "YM":  # years and months have no fixed length
        times = times.astype("M8[D]")
    first = times[is_missing.argmin()]
    return (times - first) / second, float((first - np.datetime64(0, "s")) / second)


def as_times(time: object) -> tuple[np.ndarray, str]:
    """Return the ``time`` argument as a new float64 array, and its unit or ""."""
    time, unit = strip_unit(time)
    if isinstance(time, list | tuple):
        time = _convert_temporal_list(time)
    if getattr(getattr(time, "dtype", None), "kind", "") in ("m", "M"):
        time, unit = to_elapsed_seconds(as_numpy_times(time))[0], "s"
    array = as_real_array(time, "time")
    if array.ndim == 2 and 1 in array.shape:  # a MATLAB row or column vector
        array = array.ravel()
    if array.ndim != 1:
        raise InputError(f"time must be a column name or a 1-D array, not of shape {array.shape}")
    require_size(1, array.size, 1, "time")
    times = array.astype(float)
    if not (is_finite := np.abs(times) <= MAX_MAGNITUDE).all():
        index = int(is_finite.argmin())
        raise InputError(f"time must be finite, but is {times[index]:g} at index {index}")
    return times, unit


def _convert_temporal_list(times: Sequence[Any]) -> Sequence[object] | np.ndarray:
    """Convert a list of datetimes or durations to timedelta64; return any other list unchanged."""
    if times and all(isinstance(time, dt.date | np.datetime64) for time in times):
        times = [time - times[0] for time in times]  # NumPy has no time zones
    if times and all(isinstance(time, dt.timedelta | np.timedelta64) for time in times):
        return np.array(times, "m8[ns]")
    return times
