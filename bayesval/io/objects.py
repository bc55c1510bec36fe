"""Convert in-memory objects to tables: pandas, xarray, mappings, (time, value) pairs, arrays."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayesval.data.notes import Notes
from bayesval.data.numbers import strip_unit
from bayesval.errors import InputError
from bayesval.io.arrays import as_run_array, build_table_from_run_array, make_array_columns
from bayesval.io.formats.variables import (
    Variable,
    build_table_from_dataset,
    build_table_from_frame,
    build_table_from_variables,
    convert_array_to_cells,
    convert_series_to_cells,
)
from bayesval.io.tables.options import ReadOptions
from bayesval.io.tables.table import Column, Table
from bayesval.size_limits import require_size


def is_unlabelled_array(data: object) -> bool:
    """Return whether ``data`` is a numeric array or nested list, without labels or times."""
    if isinstance(data, list) and data:
        first = data[0]
        return isinstance(first, int | float | np.number) or (
            is_unlabelled_array(first) and len(first) != 2
        )
    return isinstance(data, np.ndarray) and data.ndim > 0 and data.dtype.kind in "fiub"


def is_labelled(data: object) -> bool:
    """Return whether ``data`` is a pandas or xarray object."""
    is_pandas = _is_instance(data, "pandas", "DataFrame", "Series")
    return is_pandas or _is_instance(data, "xarray", "DataArray", "Dataset")


def convert_to_tables(
    data: object, location: str, options: ReadOptions, notes: Notes
) -> list[Table]:
    """Convert one in-memory side to tables."""
    # A Dataset is also a Mapping, but of channels, so this test comes first.
    if is_labelled(data) or (isinstance(data, Mapping) and not all(map(_is_run, data.values()))):
        return [_convert_object(data, location, "run 0", options, notes)]
    if isinstance(data, Mapping):
        require_size(len(data), 1, 1, location)
        return [
            _convert_object(run, f"{location}[{name!r}]", str(name), options, notes)
            for name, run in data.items()
        ]
    if isinstance(data, list | tuple) and data:
        if all(isinstance(point, tuple) and _is_pair(point, time_ndim=0) for point in data):
            return [_convert_pair(zip(*data, strict=True), location, "run 0")]
        if isinstance(data, tuple) and _is_pair(data, time_ndim=1) and options.times is None:
            first = _as_time_cells(data[0], location)
            if first.dtype != object and (first[1:] > first[:-1]).all():
                raise InputError(
                    f"{location} may be two runs or one (time, value) pair; "
                    "pass [first, second] or [(time, value)]"
                )
        if all(map(_is_run, data)):
            require_size(len(data), 1, 1, location)
            return [
                _convert_object(run, f"{location}[{index}]", f"run {index}", options, notes)
                for index, run in enumerate(data)
            ]
    return [build_table_from_run_array(data, location, options.times)]


def _is_instance(data: object, module_name: str, *class_names: str) -> bool:
    """An ``isinstance`` that imports nothing: an instance implies that its module is loaded."""
    module = sys.modules.get(module_name)
    return module is not None and any(
        isinstance(data, getattr(module, class_name)) for class_name in class_names
    )


def _is_run(data: object) -> bool:
    return _is_pair(data, time_ndim=1) or is_labelled(data)


def _is_pair(data: object, time_ndim: int) -> bool:
    """Return whether ``data`` is (time, value), with a time of ``time_ndim`` dimensions."""
    if not isinstance(data, list | tuple) or len(data) != 2:
        return False
    time = data[0]
    if isinstance(time, list | tuple | range):
        return time_ndim == 1 and len(time) > 0 and not np.iterable(time[0])
    return getattr(time, "ndim", 0) == time_ndim


def _convert_object(
    data: Any,  # _is_instance cannot narrow it
    location: str,
    name: str,
    options: ReadOptions,
    notes: Notes,
) -> Table:
    if _is_instance(data, "xarray", "DataArray"):
        if all(str(dim).startswith("dim_") for dim in data.dims) and not data.coords:
            return build_table_from_run_array(data, location, options.times)
        data = data.to_dataset(name="" if data.name in (None, *data.coords) else data.name)
    if _is_instance(data, "xarray", "Dataset"):
        return build_table_from_dataset(data, location, name, options)
    if _is_instance(data, "pandas", "Series"):
        data = data.to_frame("" if data.name is None else data.name)
    if _is_instance(data, "pandas", "DataFrame"):
        return build_table_from_frame(data, location, name)
    if isinstance(data, Mapping):
        variables = [
            Variable((str(key),), _as_array(values, f"{location}[{key!r}]"), unit)
            for key, (values, unit) in zip(data, map(strip_unit, data.values()), strict=True)
        ]
        return build_table_from_variables(variables, location, name, options, notes)
    return _convert_pair(data, location, name)


def _as_array(data: object, location: str) -> np.ndarray:
    try:
        if isinstance(data, np.ma.MaskedArray):
            data = np.ma.filled(data.astype(float), np.nan)
        return np.asarray(data)
    except ValueError:
        raise InputError(f"{location} must be an array with rows of equal length") from None


def _as_time_cells(time: object, location: str) -> np.ndarray:
    if _is_instance(time, "pandas", "Series", "Index"):
        return convert_series_to_cells(time, location)
    return convert_array_to_cells(_as_array(time, location), location)


def _convert_pair(pair: Iterable[object], location: str, name: str) -> Table:
    (time, time_unit), (magnitudes, unit) = map(strip_unit, pair)
    time_column = Column("time", time_unit, _as_time_cells(time, location), has_name=False)
    values, time_count = _as_array(magnitudes, location), time_column.cells.size
    if values.ndim not in (1, 2) or len(values) != time_count:
        raise InputError(f"{location} has {time_count:,} times, but values of shape {values.shape}")
    columns = make_array_columns(as_run_array(values[None], location), unit)
    return Table(location, name, (time_column, *(replace(column, run=name) for column in columns)))
