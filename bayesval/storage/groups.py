"""Convert between a file's groups and dictionaries of arrays and built-in values."""

import json
from collections.abc import Mapping

import numpy as np
import xarray as xr

from bayesval.storage.codec import Record
from bayesval.storage.result_records import RESULT_CODEC
from bayesval.text import to_builtins

type GroupRecords = dict[str, Record]  # `read_group` of each group, by its path; the root's is ""


def build_group(variables: Mapping[str, tuple[str, object]], **attributes: object) -> xr.Dataset:
    """Build a group from (space-separated dimensions, values) pairs, and attributes as JSON."""
    return xr.Dataset(
        {name: (dims.split(), np.asarray(values)) for name, (dims, values) in variables.items()},
        attrs={name: json.dumps(to_builtins(value)) for name, value in attributes.items()},
    )


def encode_group(answer: object) -> xr.Dataset:
    """Build the group that holds the saved record of ``answer``."""
    record = RESULT_CODEC.encode_value(answer, "saved")
    dims_by_key = RESULT_CODEC.schemas[type(answer)].dims
    variables = {key: (dims, record.pop(key)) for key, dims in dims_by_key.items()}
    return build_group(variables, **record)


def read_group(node: xr.DataTree) -> Record:
    """Return a group's variables and JSON attributes by name. A 0-d variable becomes a scalar."""
    return {
        str(name): variable.to_numpy() if variable.ndim else variable.data.item()
        for name, variable in node.variables.items()
    } | {
        str(name): json.loads(text)
        for name, text in node.attrs.items()
        if isinstance(text, str) and name not in ("format", "digest")
    }
