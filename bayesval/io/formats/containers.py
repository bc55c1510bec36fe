"""Readers for files of named arrays: NumPy, HDF5, netCDF and Parquet."""

import io
import math
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from bayesval.errors import InputError
from bayesval.hdf5 import open_hdf5_stream
from bayesval.io.formats.parse_errors import require_format
from bayesval.io.formats.source import Source
from bayesval.io.formats.variables import (
    Variable,
    build_table_from_dataset,
    build_table_from_frame,
    build_table_from_variables,
)
from bayesval.io.tables.table import Table

if TYPE_CHECKING:
    import h5py
    import xarray as xr

MAX_NESTING_DEPTH = 8  # of groups, structs and cell arrays
# netCDF's default fill values, which mark unwritten data. Byte variables have none.
_INTEGER_FILL_VALUES = {
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    "i8": -9223372036854775806,
    "u8": 18446744073709551614,
}
_FLOAT_FILL_VALUE = 9.969209968386869e36
_PARQUET_BATCH_SIZE = 2048  # rows decoded between checks of the size limit


def tabulate_variables(variables: Iterable[Variable], source: Source) -> list[Table]:
    """Return the one table that a file's variables form."""
    path = source.path
    return [
        build_table_from_variables([*variables], str(path), path.stem, source.options, source.notes)
    ]


def read_npy(source: Source) -> list[Table]:
    """Read a NumPy array. Each field of a structured array is a variable."""
    return tabulate_variables(_parse_npy(source.path.read_bytes(), "value", source), source)


def read_npz(source: Source) -> list[Table]:
    """Read the arrays in a NumPy archive."""
    variables = []
    with zipfile.ZipFile(source.path) as archive:
        for entry in archive.infolist():
            data = archive.open(entry).read(entry.file_size)
            variables += _parse_npy(data, entry.filename.removesuffix(".npy"), source)
    return tabulate_variables(variables, source)


def _parse_npy(data: bytes, name: str, source: Source) -> list[Variable]:
    stream, npy = io.BytesIO(data), np.lib.format
    is_version_1 = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise InputError(f"{source.path} contains pickled objects, which are never loaded")
    source.require_size(math.prod(shape), math.prod(shape) * dtype.itemsize)
    array = npy.read_array(io.BytesIO(data), allow_pickle=False)
    fields = [Variable((field,), array[field]) for field in dtype.names or ()]
    return fields or [Variable((name,), array)]


def read_hdf5(source: Source) -> list[Table]:
    """Read an HDF5 file, or a MAT-file of version 7.3, which stores its arrays transposed."""
    import h5py

    is_matlab = source.path.suffix.lower() == ".mat"
    value_count = 0

    def iterate_variables(
        node: "h5py.HLObject", path: tuple[str, ...], depth: int
    ) -> Iterator[Variable]:
        nonlocal value_count
        size = (node.size or 0) if isinstance(node, h5py.Dataset) else 0
        value_count += size or 1000  # bounds the traversal, since links can revisit a node
        source.require_size(value_count)
        is_opaque = {"MATLAB_object_decode", "MATLAB_sparse"} & set(node.attrs)
        if depth > MAX_NESTING_DEPTH or is_opaque or path[:1] in [("#refs#",), ("#subsystem#",)]:
            return
        if isinstance(node, h5py.Group):
            for name in node:
                is_external = isinstance(node.get(name, getlink=True), h5py.ExternalLink)
                if not is_external and (child := node.get(name)):
                    yield from iterate_variables(child, (*path, _decode_text(name)), depth + 1)
        elif isinstance(node, h5py.Datatype):  # also what a dataset with a damaged header becomes
            source.notes.add("Left out HDF5 datatypes, which hold no values", "/".join(path))
        elif size and is_matlab and h5py.check_ref_dtype(node.dtype):
            # Number a cell array's own name, but the parent of a struct array's field.
            index = len(path) - (1 if "MATLAB_class" in node.attrs else 2)
            for element_number, reference in enumerate(np.ravel(node[()]), 1):
                name = f"{path[index]}{element_number}" if size > 1 else path[index]
                element_path = (*path[:index], name, *path[index + 1 :])
                yield from iterate_variables(file[reference], element_path, depth + 1)
        elif size > 1 and _decode_text(node.attrs.get("MATLAB_class")) != "char":
            yield from _read_dataset(node, path, is_matlab)

    with _open_hdf5(source) as file:
        return tabulate_variables(iterate_variables(file, (), 0), source)


def _read_dataset(
    dataset: "h5py.Dataset", path: tuple[str, ...], is_transposed: bool
) -> Iterator[Variable]:
    """Yield a numeric dataset, or the numeric fields of a compound dataset."""
    attributes = dataset.attrs
    require_format(
        not {"scale_factor", "add_offset"} & set(attributes),
        f"{'/'.join(path)!r} is packed as in netCDF; rename the file to .nc, or unpack the values",
    )
    for field in dataset.dtype.names or ():
        if dataset.dtype[field].kind in "fiub":
            yield Variable((*path, field), dataset[field].T if is_transposed else dataset[field])
    if dataset.dtype.kind in "fiub":
        unit = next((attributes[n] for n in attributes if n.lower() in ("unit", "units")), "")
        yield Variable(path, dataset[()].T if is_transposed else dataset[()], _decode_text(unit))


def _decode_text(value: object) -> str:
    """Return an HDF5 name or scalar attribute as text, and "" for any other attribute."""
    array = np.asarray(value)
    scalar = array.flat[0] if array.size == 1 else ""
    return scalar.decode("utf-8", "backslashreplace") if isinstance(scalar, bytes) else str(scalar)


@contextmanager
def _open_hdf5(source: Source) -> Iterator["h5py.File"]:
    """Open an HDF5 file whose datasets are within the size limits and stored in that file."""
    import h5py

    with open_hdf5_stream(source.path) as stream, h5py.File(stream) as file:
        nodes: list[h5py.HLObject] = []
        file.visititems(lambda _, node: nodes.append(node))
        datasets = [node for node in nodes if isinstance(node, h5py.Dataset)]
        source.require_size(sum(d.size or 0 for d in datasets), sum(d.nbytes for d in datasets))
        if any(dataset.external or dataset.is_virtual for dataset in datasets):
            raise InputError(f"{source.path} stores data in other files; save it as one file")
        yield file


def read_netcdf(source: Source) -> list[Table]:
    """Read a netCDF file. Times are not decoded, so both sides keep an epoch that they share."""
    import xarray as xr

    if source.first_bytes.startswith(b"CDF"):
        raw = xr.load_dataset(io.BytesIO(source.path.read_bytes()), engine="scipy", decode_cf=False)
    else:
        # _open_hdf5 applies the size limits before xarray loads any data.
        with _open_hdf5(source), open_hdf5_stream(source.path) as stream:
            raw = xr.load_dataset(stream, engine="h5netcdf", decode_cf=False)
    dataset = xr.decode_cf(raw, decode_times=False, decode_timedelta=False)
    for name, variable in list(dataset.variables.items()):
        if (
            raw[name].dtype.kind in "fiu"
            and (mask := _mask_invalid(raw[name], variable.values)).any()
        ):
            dataset[name] = variable.dims, np.where(mask, np.nan, variable), variable.attrs
    return [build_table_from_dataset(dataset, str(source.path), source.path.stem, source.options)]


def _mask_invalid(packed: "xr.DataArray", unpacked_values: np.ndarray) -> np.ndarray:
    """Mask default fill values and values outside the valid range, which xarray leaves as data."""
    attributes, values, is_float = packed.attrs, packed.values, packed.dtype.kind == "f"
    integer_fill_value = _INTEGER_FILL_VALUES.get(packed.dtype.str[1:], np.nan)
    mask: np.ndarray = values == (_FLOAT_FILL_VALUE if is_float else integer_fill_value)
    mask &= is_float or "_FillValue" not in attributes
    bounds = attributes.get("valid_range", [attributes.get(n) for n in ("valid_min", "valid_max")])
    cause = f"the valid range of {packed.name!r} must be two numbers, got {bounds!r}"
    require_format(isinstance(bounds, list | np.ndarray) and len(bounds) == 2, cause)
    for bound, is_outside in zip(bounds, (np.less, np.greater), strict=True):
        if bound is not None:
            require_format(np.size(bound) == 1 and np.asarray(bound).dtype.kind in "fiu", cause)
            # A float bound on an integer variable refers to the unpacked values.
            is_packed = is_float or np.asarray(bound).dtype.kind != "f"
            mask |= is_outside(values if is_packed else unpacked_values, bound)
    return mask


def read_parquet(source: Source) -> list[Table]:
    """Read a Parquet file as the DataFrame that it stores."""
    import pyarrow
    from pyarrow import parquet

    with parquet.ParquetFile(source.path) as file:
        groups = [file.metadata.row_group(i) for i in range(file.metadata.num_row_groups)]
        source.require_size(
            sum(group.column(i).num_values for group in groups for i in range(group.num_columns)),
            sum(group.total_byte_size for group in groups),
        )
        # Dictionary-encoded text can decode to far more bytes than the metadata declares.
        batches, byte_count = [], 0
        for batch in file.iter_batches(_PARQUET_BATCH_SIZE):
            batches.append(batch)
            byte_count += batch.nbytes
            source.require_size(byte_count=byte_count)
        frame = pyarrow.Table.from_batches(batches, file.schema_arrow).to_pandas()
    return [build_table_from_frame(frame, str(source.path), source.path.stem)]
