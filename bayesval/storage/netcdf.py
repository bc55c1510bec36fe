"""Write saved results atomically as netCDF, and verify them when they are read."""

import hashlib
import io
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

from bayesval.errors import InputError
from bayesval.files import replace_atomically, require_replaceable
from bayesval.hdf5 import open_hdf5_stream
from bayesval.storage.groups import build_group, read_group
from bayesval.storage.migration import migrate_version_1

FORMAT_VERSION = 2
_VERSION_1_DIGEST_ATTRIBUTES = ("name", "settings", "versions", "checksums", "fields")


def write_tree(tree: xr.DataTree, path: str | PathLike[str]) -> None:
    """Write the groups of a result. An existing file is unchanged if that fails."""
    require_replaceable(path, "saved result")
    _escape_surrogates(tree)
    tree.attrs |= {"format": "bayesval", "format_version": FORMAT_VERSION}
    tree.attrs["metadata_digest"] = _compute_metadata_digest(tree)
    tree.attrs["digest"] = _compute_digest(tree)
    encoded = io.BytesIO()  # in memory, since HDF5 does not fail cleanly when a disk fills up
    tree.to_netcdf(encoded, engine="h5netcdf")
    with replace_atomically(path) as temporary:
        temporary.write_bytes(encoded.getvalue())


def read_tree(path: str | PathLike[str]) -> xr.DataTree:
    """Return the groups of a saved result, migrated to the current format."""
    tree = _read_verified_tree(Path(path).expanduser())
    return migrate_version_1(tree) if tree.attrs["format_version"] == 1 else tree


def pack_tree(tree: xr.DataTree) -> xr.Dataset:
    """Pack a tree into one variable, since HDF5 takes milliseconds for each, however small.

    ``numbers`` concatenates the numeric arrays. The attribute ``layout`` has all names, shapes and
    strings.
    """
    numbers, layout = [], {}
    for node in tree.subtree:
        variables = {}
        for name, variable in node.to_dataset(inherit=False).variables.items():
            entry = {"dims": variable.dims, "shape": variable.shape, "attrs": variable.attrs}
            variables[name] = entry | {"coordinate": name in node.coords}
            if variable.dtype.kind in "biuf":
                variables[name]["dtype"] = variable.dtype.name
                numbers.append(np.ravel(variable))
            else:
                variables[name]["texts"] = variable.to_numpy()
        layout[node.path] = {"attrs": node.attrs, "variables": variables}
    return build_group({"numbers": ("number", np.concatenate(numbers, dtype=float))}, layout=layout)


def unpack_tree(node: xr.DataTree) -> xr.DataTree:
    """Invert `pack_tree`."""
    stored, groups, end = read_group(node), {}, 0
    for path, layout in stored["layout"].items():
        data: dict[str, Any] = {}
        coords: dict[str, Any] = {}
        for name, entry in layout["variables"].items():
            if "texts" in entry:
                values = np.array(entry["texts"], str)
            else:
                start, end = end, end + math.prod(entry["shape"])
                values = stored["numbers"][start:end].astype(entry["dtype"], copy=False)
            variable = entry["dims"], values.reshape(entry["shape"]), entry["attrs"]
            (coords if entry["coordinate"] else data)[name] = variable
        groups[path] = xr.Dataset(data, xr.Coordinates(coords, {}), layout["attrs"])
    return xr.DataTree.from_dict(groups)


def _escape_surrogates(tree: xr.DataTree) -> None:
    """Make every string encodable, since a file name may hold bytes that are not UTF-8."""
    for node in tree.subtree:
        for name, texts in list(node.variables.items()):
            if texts.dtype.kind in "UO" and not "".join(flat := texts.to_numpy().ravel()).isascii():
                escaped = [str(text).encode(errors="backslashreplace").decode() for text in flat]
                node[str(name)] = xr.Variable(texts.dims, np.reshape(escaped, texts.shape))


def _read_verified_tree(path: Path) -> xr.DataTree:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    with open_hdf5_stream(path) as stream:
        with _report_damage(path):
            # h5netcdf prints a traceback from its destructor if the root group is unreadable.
            with h5py.File(stream) as file:
                file.attrs.get("format")
            tree = xr.open_datatree(
                stream, engine="h5netcdf", create_default_indexes=False, decode_times=False
            )
        with tree:
            _require_supported_format(tree, path)
            with _report_damage(path):
                tree.load()
    metadata_digest = _compute_metadata_digest(tree)
    if (
        str(tree.attrs.get("digest")) != _compute_digest(tree)
        or tree.attrs.get("metadata_digest", metadata_digest) != metadata_digest
    ):
        raise InputError(f"{path} is damaged or altered: its contents do not match their checksum")
    return tree


def _require_supported_format(tree: xr.DataTree, path: Path) -> None:
    if str(tree.attrs.get("format")) != "bayesval":
        raise InputError(f"{path} is not a saved bayesval result, or is a damaged one")
    version = tree.attrs.get("format_version")
    # A result is stored uncompressed, so its arrays cannot be much larger than its file.
    if not isinstance(version, np.integer) or tree.nbytes > 4 * path.stat().st_size:
        raise InputError(f"{path} is damaged: its format version or its array sizes are invalid")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, newer than this release's {FORMAT_VERSION}; "
            "upgrade bayesval to open it"
        )


@contextmanager
def _report_damage(path: Path) -> Iterator[None]:
    """Enclose a read by h5py or xarray, which raise nearly any exception on a damaged file."""
    try:
        yield
    except InputError, ImportError, MemoryError:
        raise
    except Exception as error:
        raise InputError(f"{path} is damaged, or is not a saved result: {error}") from error


def _compute_digest(tree: xr.DataTree) -> str:
    """SHA-256 of the values of all variables and group attributes. Version 1 omits some strings."""
    digest, is_version_1 = hashlib.sha256(), tree.attrs["format_version"] == 1
    for node in sorted(tree.subtree, key=lambda node: node.path):
        names = _VERSION_1_DIGEST_ATTRIBUTES if is_version_1 else sorted(map(str, node.attrs))
        for name in names:
            if name != "digest":
                digest.update(str(node.attrs.get(name, "")).encode(errors="backslashreplace"))
        for _, variable in sorted(node.variables.items()):
            if variable.dtype.kind in "biuf":
                digest.update(np.ascontiguousarray(variable, dtype="<f8").data)
            elif not is_version_1:
                digest.update(json.dumps(variable.to_numpy().tolist(), default=str).encode())
    return digest.hexdigest()


def _compute_metadata_digest(tree: xr.DataTree) -> str:
    """SHA-256, as JSON, of what `_compute_digest` omits: names, shapes and variables' attributes.

    Files of release 0.2.0 lack it. `_compute_digest` covers it, so it cannot be removed unnoticed.
    """
    metadata: dict[str, object] = {}
    for node in tree.subtree:
        metadata[node.path] = sorted(set(map(str, node.attrs)) - {"digest", "metadata_digest"})
        for name, variable in node.variables.items():
            # netCDF stores an attribute's list of one value as that value.
            attributes = {key: np.ravel(value).tolist() for key, value in variable.attrs.items()}
            metadata[f"{node.path}:{name}"] = variable.dims, variable.shape, attributes
    encoded = json.dumps(metadata, sort_keys=True, default=str).encode()
    return json.dumps(hashlib.sha256(encoded).hexdigest())
