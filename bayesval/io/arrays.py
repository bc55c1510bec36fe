"""Validate arrays of runs and convert them to tables, using only NumPy."""

from collections.abc import Sequence

import numpy as np

from bayesval.data.numbers import as_real_array, strip_unit
from bayesval.data.orientation import is_ramp, reject_transposed_array
from bayesval.errors import InputError
from bayesval.io.tables.table import Column, Table
from bayesval.messages import Option
from bayesval.size_limits import require_size


def as_run_array(data: object, location: str) -> np.ndarray:
    """Return a view of ``data`` shaped (run, time, channel), within the size limits."""
    advice = "; pass runs of different lengths as a list of (time, value) pairs"
    array = as_real_array(data, location, advice)
    if not 1 <= array.ndim <= 3:
        raise InputError(
            f"{location} must be shaped (run, time) or (run, time, channel), not {array.shape}"
        )
    if not array.size:
        raise InputError(f"{location} is empty: its shape is {array.shape}")
    array = array[None, :, None] if array.ndim == 1 else np.atleast_3d(array)
    run_count, time_count, channel_count = array.shape
    require_size(run_count, time_count, channel_count, location)
    return array


def make_channel_names(count: int) -> tuple[str, ...]:
    """Return the default names of an array's channels."""
    return ("value",) if count == 1 else tuple(f"channel {index}" for index in range(count))


def make_run_names(count: int) -> tuple[str, ...]:
    """Return the default names of an array's runs."""
    return tuple(f"run {index}" for index in range(count))


def make_array_columns(array: np.ndarray, unit: str = "", name: str = "") -> list[Column]:
    """Make one column for each run and channel of a (run, time, channel) array."""
    channels: Sequence[str] = make_channel_names(array.shape[2])
    if name:
        channels = [name] if len(channels) == 1 else [f"{name} {i}" for i in range(len(channels))]
    return [
        Column(channel, unit, array[run_index, :, channel_index], run_name, has_name=bool(name))
        for run_index, run_name in enumerate(make_run_names(len(array)))
        for channel_index, channel in enumerate(channels)
    ]


def as_value_array(data: object, location: str, times: np.ndarray | None) -> np.ndarray:
    """Return ``data`` shaped (run, time, channel), unless it looks transposed or contains times.

    Embedded times would be compared as values, and inflate the agreement of the two sides.
    """
    array = as_run_array(data, location)
    if times is None:
        _reject_embedded_times(array, location, is_sequence=isinstance(data, list | tuple))
    reject_transposed_array(array, location, times)
    return array


def _reject_embedded_times(array: np.ndarray, location: str, is_sequence: bool) -> None:
    run_count, time_count, channel_count = array.shape
    values = array[..., 0]
    if channel_count > 1:
        axis_name = "column of each run"
        has_times = (
            is_sequence and channel_count == 2 and (values[:, 1:] > values[:, :-1]).all()
        ) or (time_count > 4 and all(map(is_ramp, values)))
    else:
        axis_name, vectors = ("column", values.T) if run_count > time_count else ("row", values)
        has_times = len(vectors) > 1 and vectors.shape[1] > 4 and is_ramp(vectors[0])
        if has_times:  # unless the runs themselves are ramps
            first, second = vectors[:2].astype(float)
            differs = np.abs(second - first).max() > np.ptp(first) / 4
            has_times = differs and np.isfinite(second).all() and not is_ramp(second)
    if has_times:
        raise InputError(
            t"{location}: the first {axis_name} looks like its times; pass a list of "
            t"(time, value) pairs or, if it contains values, set {Option('time')}"
        )


def build_table_from_run_array(data: object, location: str, times: np.ndarray | None) -> Table:
    """Convert an array of runs to a table without a time column."""
    magnitudes, unit = strip_unit(data)
    columns = make_array_columns(as_value_array(magnitudes, location, times), unit)
    return Table(location, "run 0", tuple(columns), first_column_is_time=None)
