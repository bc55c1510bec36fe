"""Readers for MAT-files up to version 7, including Modelica results."""

import io
import math
import re
import struct
import warnings
import zlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesval.io.formats.containers import MAX_NESTING_DEPTH, tabulate_variables
from bayesval.io.formats.parse_errors import FormatError, require_format
from bayesval.io.formats.source import Source
from bayesval.io.formats.variables import Variable
from bayesval.io.tables.table import Column, Table

_MATRIX_TYPE, _COMPRESSED_TYPE = 14, 15
_NUMERIC_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CHAR_CLASS, _SPARSE_CLASS, _OPAQUE_CLASS = 4, 5, 17
# The subelements of a real char, sparse or numeric array, including its flags, shape and name.
_SUBELEMENT_COUNTS = {_CHAR_CLASS: 4, _SPARSE_CLASS: 6} | dict.fromkeys(range(6, 16), 4)


def read_mat(source: Source) -> list[Table]:
    """Read the numeric variables, including those in structs and cell arrays."""
    variables = _load_variables(source, simplify_cells=True)
    return tabulate_variables(_iterate_variables(variables, ()), source)


def _iterate_variables(node: object, path: tuple[str, ...]) -> Iterator[Variable]:
    if isinstance(node, dict) and len(path) < MAX_NESTING_DEPTH:
        for name, field in node.items():
            yield from _iterate_variables(field, (*path, name))
    elif isinstance(node, list) or (type(node) is np.ndarray and node.dtype == object):
        for cell_number, cell in enumerate(node if isinstance(node, list) else node.ravel(), 1):
            yield from _iterate_variables(cell, (*path[:-1], f"{path[-1]}{cell_number}"))
    elif isinstance(node, np.ndarray) and node.dtype.kind in "fiubc":
        yield Variable(path, node)


def read_modelica(source: Source) -> list[Table]:
    """Read a Modelica result.

    ``dataInfo`` maps each name to a column of ``data_1`` (parameters) or ``data_2`` (trajectories).
    A negative column number denotes a negated alias.
    """
    variables = _load_variables(source, chars_as_strings=False)

    def get_matrix(name: str, dtype_kinds: str, is_transposed: bool) -> np.ndarray:
        matrix = np.asarray(variables.get(name))
        require_format(
            matrix.ndim == 2 and matrix.dtype.kind in dtype_kinds,
            f"the matrix {name!r} is missing or has the wrong type",
        )
        return matrix.T if is_transposed else matrix

    is_transposed = "".join(get_matrix("Aclass", "U", False)[3:4].flat).startswith("binTrans")
    names, descriptions = (
        ["".join(row).strip(" \0") for row in get_matrix(name, "U", is_transposed).tolist()]
        for name in ("name", "description")
    )
    data_info = get_matrix("dataInfo", "iu", is_transposed)[:, :2]
    trajectories = get_matrix("data_2", "fiu", is_transposed)
    require_format(
        data_info.shape == (len(names), 2) == (len(descriptions), 2) and trajectories.size,
        "'name', 'description' and 'dataInfo' differ in length, or 'data_2' is empty",
    )
    time = trajectories[:, 0]
    source.require_size(value_count=time.size * len(np.unique(data_info[:, 1])))
    negated_columns: dict[int, np.ndarray] = {}  # shared by aliases, to bound the memory used
    columns: list[Column] = []
    for name, description, (matrix_number, column_number) in zip(
        names, descriptions, data_info.tolist(), strict=True
    ):
        # "[K|degC]" means that values are stored in K and displayed in degC.
        unit = "".join(re.findall(r"\[([^][|:]*)(?:[|:][^][]*)?\]$", description))
        if matrix_number == 0:
            columns.insert(0, Column(name, "s", time, is_abscissa=True))
        elif matrix_number == 2 or source.options.value:  # parameters are read only on request
            is_trajectory = matrix_number == 2
            matrix = trajectories if is_trajectory else get_matrix("data_1", "fiu", is_transposed)
            require_format(
                matrix.size and 0 < abs(column_number) <= matrix.shape[1],
                f"{name!r} refers to column {column_number} of a matrix of shape {matrix.shape}",
            )
            cells = matrix[:, abs(column_number) - 1]
            if not is_trajectory:
                cells = np.broadcast_to(np.sign(column_number) * float(cells[0]), time.shape)
            elif column_number < 0:
                cells = negated_columns.setdefault(column_number, -cells)[:]
            columns.append(Column(name, unit, cells))
    return [replace(source.make_table(columns), has_events=True)]


def _load_variables(source: Source, **loadmat_options: bool) -> dict[str, object]:
    from scipy.io import loadmat

    data = source.path.read_bytes()
    if 0 not in data[:4]:  # version 4 has a zero among its first bytes, and no tags
        if (byte_order := {b"IM": "<", b"MI": ">"}.get(data[126:128])) is None:
            raise FormatError("it has no MATLAB header")
        _validate_elements(memoryview(data)[128:], byte_order, source)
    with warnings.catch_warnings(action="error"):  # SciPy only warns of an unreadable variable
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.filterwarnings("ignore", 'Duplicate variable name "None"')  # objects have no name
        variables = loadmat(io.BytesIO(data), **loadmat_options)
    return {name: value for name, value in variables.items() if not name.startswith("__")}


def _validate_elements(data: memoryview, byte_order: str, source: Source) -> None:
    """Check every tag. SciPy allocates whatever size one declares, and crashes on a wrong type."""
    stack, byte_count, value_count = list(_iterate_elements(data, byte_order)), 0, 0
    while stack:
        data_type, payload = stack.pop()
        if data_type == _COMPRESSED_TYPE:
            decompressor, chunks = zlib.decompressobj(), []
            for start in range(0, len(payload), 2**14):
                chunks.append(decompressor.decompress(payload[start : start + 2**14]))
                byte_count += len(chunks[-1])
                source.require_size(byte_count=byte_count)
            stack += _iterate_elements(memoryview(b"".join(chunks)), byte_order)
        elif data_type == _MATRIX_TYPE and len(payload):
            subelements = list(_iterate_elements(payload, byte_order))
            require_format(
                len(subelements) > 1 and len(subelements[0][1]) >= 4, "an array's flags are damaged"
            )
            [flags] = struct.unpack_from(f"{byte_order}I", subelements[0][1])
            array_class, is_complex = flags & 0xFF, bool(flags & 0x800)
            if array_class in _SUBELEMENT_COUNTS:
                require_format(
                    len(subelements) == _SUBELEMENT_COUNTS[array_class] + is_complex
                    and all(subtype in _NUMERIC_TYPES for subtype, _ in subelements),
                    f"an array of class {array_class} has damaged subelements",
                )
            # A sparse array is never made dense, and an opaque object has no shape.
            if array_class not in (_SPARSE_CLASS, _OPAQUE_CLASS):
                shape = subelements[1][1]
                require_format(len(shape) % 4 == 0, "an array's shape is damaged")
                value_count += math.prod(np.frombuffer(shape, f"{byte_order}u4").tolist())
                source.require_size(value_count=value_count)
            stack += subelements
        elif data_type not in _NUMERIC_TYPES and data_type != _MATRIX_TYPE:
            raise FormatError(f"a damaged element has the invalid data type {data_type}")


def _iterate_elements(data: memoryview, byte_order: str) -> Iterator[tuple[int, memoryview]]:
    """Yield the data type and payload of each element."""
    offset = 0
    while offset < len(data):
        require_format(offset + 8 <= len(data), "an element's tag is truncated")
        data_type, length = struct.unpack_from(f"{byte_order}II", data, offset)
        if data_type >> 16:  # the small element format packs up to four bytes into the tag
            yield data_type & 0xFFFF, data[offset + 4 : offset + 4 + (data_type >> 16)]
            offset += 8
        else:
            yield data_type, data[offset + 8 : offset + 8 + length]
            offset += 8 + length + (0 if data_type == _COMPRESSED_TYPE else -length % 8)
