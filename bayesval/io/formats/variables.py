"""Build a table from named arrays: by dimension name where they have any, and else by shape."""

from collections.abc import Hashable
from dataclasses import replace
from itertools import chain, product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayesval import size_limits
from bayesval.data.names import (
    find_first_alternative,
    is_channel_axis,
    is_run_axis,
    rank_time_name,
    split_run_label,
)
from bayesval.data.notes import Notes
from bayesval.data.numbers import strip_unit
from bayesval.data.orientation import is_ramp, reject_transposed_array
from bayesval.data.units import is_unit_like, split_unit, strip_unit_brackets
from bayesval.errors import InputError
from bayesval.io.arrays import as_run_array, build_table_from_run_array, make_array_columns
from bayesval.io.formats.rows import MAX_COLUMN_COUNT
from bayesval.io.tables.options import ReadOptions
from bayesval.io.tables.table import Column, Table, make_named_columns
from bayesval.io.tables.timestamps import as_numpy_times
from bayesval.messages import Option
from bayesval.size_limits import require_at_most, require_size
from bayesval.text import format_list

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

type VariablePath = tuple[str, ...]


class Variable(NamedTuple):
    """An array. ``path`` is the names of the enclosing groups or structs, and then its own."""

    path: VariablePath
    array: np.ndarray
    unit: str = ""


def convert_array_to_cells(array: np.ndarray, location: str) -> np.ndarray:
    """Convert a vector to one of the dtypes that `Column.cells` allows."""
    if array.dtype.kind in "fiubmM":
        return array
    if array.dtype.kind not in "OSUT":
        raise InputError(f"{location} must be real numbers, not {array.dtype}")
    cells = [x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in array.tolist()]
    return np.array(cells, object)


def convert_series_to_cells(series: "pd.Series | pd.Index", location: str) -> np.ndarray:
    """Convert a Series or an Index to one of the dtypes that `Column.cells` allows."""
    if series.dtype.kind in "mM":
        return as_numpy_times(series)
    if series.dtype.kind in "fiub":
        return np.asarray(series.to_numpy(float, na_value=np.nan))
    return np.where(series.isna(), "", convert_array_to_cells(np.asarray(series), location))


def build_table_from_frame(frame: "pd.DataFrame", location: str, name: str) -> Table:
    """Build a table from a DataFrame. Error messages refer to it as ``location``."""
    if frame.empty:
        raise InputError(f"{location} is empty")
    require_at_most(
        MAX_COLUMN_COUNT, frame.shape[1], f"columns in {location}", "use one row for each time"
    )
    require_at_most(size_limits.VALUES, frame.size, f"values in {location}", "downsample the runs")
    prefix = frame.columns.name if is_run_axis(str(frame.columns.name)) else ""
    headings, units = [], []
    for label in frame.columns:
        levels = [str(level) for level in (label if isinstance(label, tuple) else [label])]
        levels = [level for level in levels if level and not level.startswith("Unnamed: ")]
        units.append(
            strip_unit_brackets(levels.pop())
            if len(levels) > 1 and is_unit_like(levels[-1])
            else ""
        )
        headings.append(" ".join(filter(None, [prefix, *levels])))
    cells = [convert_series_to_cells(series, location) for _, series in frame.items()]
    # An unnamed index is the abscissa, unless it is the default index or there is a time column.
    index = frame.index
    has_time_column = any(rank_time_name(split_unit(heading)[0]) for heading in headings)
    is_default_index = type(index).__name__ == "RangeIndex" and (index.start, index.step) == (0, 1)
    uses_index = any(index.names) or not (has_time_column or is_default_index)
    if uses_index:
        headings[:0] = [str(level_name or "time") for level_name in index.names]
        units[:0] = [""] * index.nlevels
        cells[:0] = [
            convert_series_to_cells(index.get_level_values(i), location)
            for i in range(index.nlevels)
        ]
    return Table(
        location, name, make_named_columns(headings, units, cells), first_column_is_time=uses_index
    )


def build_table_from_variables(
    variables: list[Variable], location: str, name: str, options: ReadOptions, notes: Notes
) -> Table:
    """Build a table from a file's or a dict's variables.

    Each variable uses the time variable of the nearest enclosing group that has one.
    """
    variables = [v._replace(array=np.squeeze(v.array)) for v in variables if v.array.size > 1]
    if not variables:
        advice = "; save a table or timeseries as a struct" if _is_mat_file(location) else ""
        raise InputError(f"{location} contains no arrays of numbers{advice}")
    groups: dict[VariablePath, dict[str, Variable]] = {}
    for variable in variables:
        groups.setdefault(variable.path[:-1], {})[variable.path[-1]] = variable
    time_variables = {
        path: group[time_name]
        for path, group in groups.items()
        if (time_name := _find_time_name([k for k in group if group[k].array.ndim == 1], options))
    }
    if not time_variables and len(variables) == 1:
        return _build_table_from_matrix(variables[0].array, location, name, options)
    has_times = time_variables or options.times is not None or options.time_step
    if not has_times and any(variable.array.ndim > 1 for variable in variables):
        names = [".".join(variable.path) for variable in variables]
        raise InputError(
            t"{location}: select the time variable with {Option('time')}; the variables are "
            t"{format_list(names, most=100)}"
        )
    # Labels omit the groups that enclose every variable.
    first_path = variables[0].path[:-1]
    prefix_length = max(
        n for n in range(len(first_path) + 1) if all(path[:n] == first_path[:n] for path in groups)
    )
    max_length = max(variable.array.shape[-1] for variable in variables)
    has_several_times = len(time_variables) > 1
    columns_by_time_path: dict[VariablePath | None, list[Column]] = {}
    for path, group in groups.items():
        ancestors = [p for p in time_variables if not has_several_times or path[: len(p)] == p]
        time_path = max(ancestors, key=len, default=None)
        if time_variables and time_path is None:
            notes.add("Left out groups that have no times of their own", ".".join(path))
            continue
        time = None if time_path is None else time_variables[time_path]
        label = ".".join(path[prefix_length:])
        is_ambiguous = any(rank_time_name(k) == 3 and v is not time for k, v in group.items())
        if has_several_times and time_path == path and is_ambiguous and options.time is None:
            raise InputError(
                t"{location}: {label} has several time variables; select one with {Option('time')}"
            )
        columns = columns_by_time_path.setdefault(time_path, [])
        time_count = time.array.size if time else max_length
        for variable in group.values():
            index = 0 if variable is time else len(columns)
            # A single time column is not marked, so that it is detected as in any other table.
            columns[index:index] = [
                replace(column, group=label, is_abscissa=variable is time and has_several_times)
                for column in _split_variable(variable, time_count, location, options, notes)
            ]
    all_columns = tuple(chain.from_iterable(columns_by_time_path.values()))
    return Table(location, name, all_columns, first_column_is_time=bool(time_variables))


def _is_mat_file(location: str) -> bool:
    return location.lower().endswith(".mat")


def _split_variable(
    variable: Variable, time_count: int, file_location: str, options: ReadOptions, notes: Notes
) -> list[Column]:
    """Return a column for each run and channel, or none if no axis has length ``time_count``."""
    array, full_name = variable.array, ".".join(variable.path)
    location = f"{file_location}, variable {full_name!r}"
    name, unit = (
        (variable.path[-1], variable.unit) if variable.unit else split_unit(variable.path[-1])
    )
    if time_count not in array.shape:
        # A float array of nearly the right length is an output, not a list of parameters.
        is_output = time_count / 2 < max(array.shape) < 2 * time_count and array.dtype.kind == "f"
        if split_run_label(name)[0] or (is_output and not options.value):
            raise InputError(
                t"{location} has {array.size:,} values, but there are {time_count:,} times; "
                t"correct it, or select other variables with {Option('value')}"
            )
        notes.add("Left out variables whose length differs from that of the times", full_name)
        return []
    if array.ndim == 1:
        return [Column(name, unit, convert_array_to_cells(array, location))]
    if array.shape[1] == time_count:
        if array.shape[0] == time_count:
            if _is_mat_file(file_location) and not options.layout:
                raise InputError(
                    t"{location} is square, so either axis may be time; if each row is a run, "
                    t"set {Option('layout', 'runs')}"
                )
            options.applied.add("layout")
        block = as_run_array(array, location)
        reject_transposed_array(block, location, np.arange(time_count))
        return make_array_columns(block, unit, name)
    if array.ndim == 2:  # one row for each time, as in a table
        block = as_run_array(array.T, location)[..., 0]
        return [Column(f"{name} {i}", unit, cells) for i, cells in enumerate(block, 1)]
    raise InputError(f"{location} must be shaped (run, time, channel), not {array.shape}")


def build_table_from_dataset(
    dataset: "xr.Dataset", location: str, name: str, options: ReadOptions
) -> Table:
    """Build a table from the variables that have the time dimension."""
    vector_names = [str(key) for key, variable in dataset.variables.items() if variable.ndim == 1]
    time_name = _find_time_name(vector_names, options)
    time_dim = (
        dataset[time_name].dims[0] if time_name else _find_time_dim(dataset, location, options)
    )
    time_name = time_name or (str(time_dim) if time_dim in dataset.coords else None)
    columns = []
    if time_name:
        time = dataset[time_name]
        columns.append(
            Column(time_name, _get_unit(time), convert_array_to_cells(time.values, location))
        )
    for key, variable in dataset.data_vars.items():
        is_bounds = str(key).endswith(("_bnds", "_bounds"))
        if key != time_name and time_dim in variable.dims and not is_bounds:
            columns += _split_data_array(variable, time_dim, location, options)
    if not columns:
        raise InputError(f"{location} has no values along the dimension {time_dim!r}")
    return Table(location, name, tuple(columns), first_column_is_time=True if time_name else None)


def _find_time_name(names: list[str], options: ReadOptions) -> str | None:
    """Return the name that the ``time`` option selects, or else the most time-like name."""
    if options.time is not None and (indices := find_first_alternative(options.time, names)[1]):
        options.applied.add("time")
        return names[indices[0]]
    best_name = max(names, key=lambda name: rank_time_name(split_unit(name)[0]), default=None)
    return best_name if best_name and rank_time_name(split_unit(best_name)[0]) else None


def _build_table_from_matrix(
    array: np.ndarray, location: str, name: str, options: ReadOptions
) -> Table:
    """Convert a file's only array. Its first column or row is the time if that is unambiguous."""
    if array.ndim == 2 and array.dtype.kind in "fiu" and not options.time_step:
        is_tall = array.shape[0] > array.shape[1]
        series = array.T if is_tall else array
        time = series[0]
        is_increasing = (time[1:] >= time[:-1]).all() and time[-1] > time[0]
        if is_increasing and (is_tall or (is_ramp(time) and not is_ramp(series[1]))):
            is_ambiguous = not is_ramp(time) and (series[1:, 1:] >= series[1:, :-1]).all()
            if is_ambiguous and options.time is None:
                raise InputError(
                    t"{location}: every column increases, so the first may be the time or a run; "
                    t"set {Option('time', 'column 1')}, or save the runs as rows"
                )
            require_size(len(series) - 1, series.shape[1], 1, location)
            blanks = [""] * len(series)
            return Table(location, name, make_named_columns(blanks, blanks, list(series)))
    return replace(build_table_from_run_array(array, location, options.times), name=name)


def _is_run_dim(dim: Hashable, options: ReadOptions) -> bool:
    if dim == options.run_column:
        options.applied.add("run_column")
    return dim == options.run_column or is_run_axis(str(dim))


def _find_time_dim(dataset: "xr.Dataset", location: str, options: ReadOptions) -> Hashable:
    dims = list(dataset.sizes)
    candidates = [d for d in dims if not _is_run_dim(d, options) and not is_channel_axis(str(d))]
    time_name = _find_time_name(list(map(str, dims)), options)
    if time_name is None and len(candidates) != 1 and len(dims) != 1:
        raise InputError(
            t"{location}: select the time dimension with {Option('time')}; "
            t"the dimensions are {format_list(list(map(str, dims)), most=100)}"
        )
    return time_name or (candidates or dims)[0]


def _get_unit(variable: "xr.DataArray") -> str:
    attribute = variable.attrs.get("units", variable.attrs.get("unit", ""))
    return strip_unit(variable.data)[1] or str(attribute)


def _split_data_array(
    variable: "xr.DataArray", time_dim: Hashable, location: str, options: ReadOptions
) -> list[Column]:
    """Return a column for each run and channel of ``variable``."""
    name, unit = str(variable.name), _get_unit(variable)
    location = f"{location}, variable {name!r}" if name else location
    require_at_most(
        size_limits.VALUES, variable.size, f"values in {location}", "downsample the runs"
    )
    unlabelled_dims = [d for d in variable.dims if d != time_dim and d not in variable.coords]
    variable = variable.squeeze([dim for dim in unlabelled_dims if variable.sizes[dim] == 1])
    dims = [dim for dim in variable.dims if dim != time_dim]
    run_dim = next((dim for dim in dims if _is_run_dim(dim, options)), None)
    channel_dim, *surplus_dims = [dim for dim in dims if dim != run_dim] or [None]
    if surplus_dims:
        raise InputError(
            t"{location} has the dimensions {format_list(list(map(str, variable.dims)), most=10)}; "
            t"keep "
            t"only time, run and channel, and select the run dimension with {Option('run_column')}"
        )
    sizes = variable.sizes
    require_size(sizes.get(run_dim, 1), sizes[time_dim], sizes.get(channel_dim, 1), location)
    if run_dim is None:
        # Without a run label, the layout decides whether channel_dim has runs or channels.
        runs = ["run 0" if channel_dim is not None and is_channel_axis(str(channel_dim)) else ""]
    else:
        runs = [f"{run_dim} {label}" for label in variable[run_dim].values]
    if len(set(runs)) < len(runs):
        runs = [f"{run_dim} {i}" for i in range(len(runs))]
    names = [name or "value"]
    if channel_dim is not None:
        names = [str(label) for label in variable[channel_dim].values]
        if channel_dim not in variable.coords or variable[channel_dim].dtype.kind in "fiu":
            names = [f"{name or channel_dim} {label}" for label in names]
    is_named = bool(name) or channel_dim in variable.coords
    units = [unit] * len(names)
    if "units" in variable.coords and variable["units"].dims == (channel_dim,):
        units = list(map(str, variable["units"].values))
    order = [dim for dim in (run_dim, channel_dim, time_dim) if dim is not None]
    values = variable.transpose(*order).values.reshape(len(runs), len(names), sizes[time_dim])
    return [
        Column(
            names[j], units[j], convert_array_to_cells(values[i, j], location), runs[i], is_named
        )
        for i, j in product(range(len(runs)), range(len(names)))
    ]
