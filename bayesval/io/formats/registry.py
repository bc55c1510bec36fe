"""Detect a file's format from its signature, and read its tables. Nothing is unpickled."""

import hashlib
import re
import zipfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bayesval.data.notes import Notes
from bayesval.errors import InputError
from bayesval.io.formats import containers, instruments, matlab, recorders, solvers, workbooks
from bayesval.io.formats.delimited import read_delimited
from bayesval.io.formats.parse_errors import FormatError, is_parser_error
from bayesval.io.formats.source import Source
from bayesval.io.tables.options import ReadOptions
from bayesval.io.tables.table import Table
from bayesval.messages import MessageSource, Option


class Format(NamedTuple):
    """A file format and its reader.

    Attributes
    ----------
    signature
        A regular expression that matches the start of a file.
    suffixes
        The accepted extensions, separated by spaces, if ``signature`` is not specific enough.
    parser_modules
        Name prefixes of the library modules whose exceptions mean that the file is malformed.
    """

    name: str
    read_tables: Callable[[Source], list[Table]]
    signature: str
    suffixes: str = ""
    parser_modules: tuple[str, ...] = ()


_ZIP, _HDF5 = r"PK\x03\x04", r"(?s:.{512})?\x89HDF"
_NPY_MODULE = "numpy.lib._format"
BINARY_FORMATS = (
    Format("OpenDocument workbook", workbooks.read_ods, _ZIP, ".ods", ("zipfile", "xml")),
    Format("NumPy archive", containers.read_npz, _ZIP, ".npz", ("zipfile", _NPY_MODULE)),
    Format(
        "Excel workbook", workbooks.read_xlsx, _ZIP, ".xlsx .xlsm .xls", ("zipfile", "openpyxl")
    ),
    Format("Excel 97 workbook", workbooks.read_xls, r"\xd0\xcf\x11\xe0", ".xls", ("xlrd",)),
    Format("NumPy array", containers.read_npy, "", ".npy", (_NPY_MODULE,)),
    Format("Modelica result", matlab.read_modelica, r"(?s:.{20})Aclass\0", "", ("scipy.io",)),
    Format(
        "netCDF",
        containers.read_netcdf,
        rf"CDF[\x01\x02]|{_HDF5}",
        ".nc .nc4 .cdf",
        ("h5py", "xarray.backends", "xarray.coding", "xarray.conventions"),
    ),
    Format("MAT-file", containers.read_hdf5, _HDF5, ".mat", ("h5py",)),
    Format("HDF5", containers.read_hdf5, _HDF5, "", ("h5py",)),
    Format("MAT-file", matlab.read_mat, "", ".mat", ("scipy.io",)),
    Format("Parquet", containers.read_parquet, "PAR1", "", ("pyarrow",)),
    Format("TDMS", recorders.read_tdms, "TDSm", "", ("nptdms",)),
    Format("ASAM MDF", recorders.read_mdf, "MDF {5}|UnFinMF ", "", ("asammdf",)),
    Format("OpenFAST binary", solvers.read_openfast, "", ".outb"),
)
_ANY_LINES = r"(?:.*\n)*?"
TEXT_FORMATS = (
    Format("LabVIEW measurement", instruments.read_lvm, "LabVIEW Measurement"),
    Format("ISO-MME test", instruments.read_mme_test, r"Data format edition number *:", ".mme"),
    Format(
        "ISO-MME channel", instruments.read_mme_channel, rf"{_ANY_LINES}Channel code[ \t]{{2,}}:"
    ),
    Format("TA Instruments", instruments.read_ta, rf"{_ANY_LINES}Nsig\t\d+\s*\nSig1\t"),
    Format("Rigol oscilloscope", instruments.read_rigol, r"X,.*Start,Increment|CH\d.*,t0 ?=.*tInc"),
    Format(
        "Tektronix oscilloscope",
        instruments.read_tektronix,
        r'"?Record Length"?,[^,]*,[^,\n]*, *-?\d',
    ),
    Format("Yokogawa oscilloscope", instruments.read_yokogawa, rf'{_ANY_LINES}"?HResolution"?,'),
    Format("Keysight oscilloscope", instruments.read_keysight, r"x-axis,.*\nsecond,"),
    Format("EnergyPlus", solvers.read_energyplus, r"Date/Time,.*\n ?\d\d/\d\d  \d\d:"),
    Format(
        "OpenFOAM",
        solvers.read_openfoam,
        r"# *Probe \d+ \(|# +x .*\n# +y .*\n# +z .*\n# +Time"
        r"|(?:#.*\n)*# *Time\s.*\n *\d[^(,\n]*\("  # vectors
        r"|(?:#.*\n)+# Time {2,}\t(?!.* [(\[]).*\n\d",  # scalars, without units
    ),
    Format("Fluent report", solvers.read_fluent_report, r'(?:".*\n){1,2}\(".*"\)\s*\n'),
    Format("Fluent plot", solvers.read_fluent_plot, r'\(title ".*\n\(labels "'),
    Format("Tecplot", solvers.read_tecplot, r"(?i)(?:\s*(?:#|title|filetype).*\n)*\s*variables *="),
    Format(
        "LTspice",
        solvers.read_ltspice,
        r"(?!.*\([mkµu]?[VA]\))\S+\t.*[VI]\w?\(.*\n(?:Step Information|-?\d\.\d{14,15}e[-+]\d+\t)",
    ),
    Format("Abaqus report", solvers.read_abaqus, r"(?: *\n| {20}.*\n){1,8} {4,}X {4,}\S.*\n *\n"),
)
_DELIMITED_FORMAT = Format("text table", read_delimited, "")
_DATA_SUFFIX = re.compile(
    r"\.(?:csv|tsv|tab|txt|dat|asc|prn|outb?|lvm|xy|mpt|rpt|tec|mme|\d{3}|xls[xm]?|ods|np[yz]|mat"
    r"|nc4?|cdf|h5|hdf5?|parquet|tdms|mf4|mdf)"
)
_UNSUPPORTED_SUFFIXES = (".pkl", ".pickle", ".zip", ".gz", ".json", ".xlsb")


def is_data_file(path: Path) -> bool:
    """Return whether a file in a directory may contain runs, judging by its name."""
    is_documentation = path.stem.lower() in ("readme", "license")
    return bool(_DATA_SUFFIX.fullmatch(path.suffix.lower())) and not is_documentation


def read_file_tables(path: Path, options: ReadOptions, notes: Notes) -> tuple[list[Table], str]:
    """Return a file's tables and its SHA-256 checksum."""
    if path.suffix.lower() in _UNSUPPORTED_SUFFIXES:
        raise InputError(
            f"{path}: {path.suffix} files are not supported; extract the file, or save it as CSV"
        )
    file_format = _DELIMITED_FORMAT
    try:
        # A corrupt scale or time step may overflow. Infinite values are rejected later, by column.
        with path.open("rb") as stream, ThreadPoolExecutor(1) as pool, np.errstate(all="ignore"):
            source = Source(path, stream.read(2**18), options, notes)
            source.require_size(byte_count=path.stat().st_size)
            if not source.first_bytes:
                raise InputError(f"{path} is empty")
            stream.seek(0)
            digest = pool.submit(hashlib.file_digest, stream, "sha256")  # releases the GIL
            file_format = _detect_format(source)
            if file_format.signature == _ZIP:  # zipfile extracts at most an entry's declared size
                with zipfile.ZipFile(path) as archive:
                    source.require_size(byte_count=sum(e.file_size for e in archive.infolist()))
            tables, checksum = file_format.read_tables(source), digest.result().hexdigest()
    except Exception as error:
        if (message := _describe_input_error(error, file_format, options)) is None:
            raise
        raise InputError(t"{path} {message}") from error
    if not tables:
        raise InputError(f"{path} contains no rows of numbers")
    return [replace(table, format=file_format.name) for table in tables], checksum


def _detect_format(source: Source) -> Format:
    def find_format(formats: Iterable[Format], start: str) -> Format | None:
        suffix = source.path.suffix.lower()
        candidates = (f for f in formats if not f.suffixes or suffix in f.suffixes.split())
        return next((f for f in candidates if re.match(f.signature, start)), None)

    if binary_format := find_format(BINARY_FORMATS, source.first_bytes[:1024].decode("latin-1")):
        return binary_format
    options = source.options
    if options.separator or options.names_line is not None or options.data_line:
        return _DELIMITED_FORMAT
    start = "".join(f"{line[:2000]}\n" for line in source.read_lines(100))
    return find_format(TEXT_FORMATS, start) or _DELIMITED_FORMAT


def _describe_input_error(
    error: Exception, file_format: Format, options: ReadOptions
) -> MessageSource | None:
    """Describe why a file is unreadable. Return None for a bug, or for a complete `InputError`."""
    if isinstance(error, ModuleNotFoundError):
        if (extra := recorders.EXTRAS.get(str(error.name))) is None:
            return None
        return (
            f"is in the {file_format.name} format, which requires {error.name}; run "
            f"pip install {error.name}, or install bayesval with the extra [{extra}]"
        )
    if isinstance(error, UnicodeError) and file_format not in BINARY_FORMATS:
        encodings = options.encoding or "UTF-8, UTF-16 or Windows-1252"
        return (
            t"is neither in a supported format nor text in {encodings}; for text in another "
            t"encoding, set {Option('encoding')}"
        )
    if isinstance(error, OSError) and error.filename:
        return f"cannot be read: {error.strerror}"
    if isinstance(error, FormatError):
        cause: MessageSource = error.message
    elif is_parser_error(error, file_format.parser_modules):
        cause = f"the parser raised {type(error).__name__}: {error}"
    else:
        return None
    advice = t"; to read it as a plain table, set {Option('data_line')}"
    return (
        t"cannot be read as {file_format.name}: {cause}"
        t"{advice if file_format in TEXT_FORMATS else ''}"
    )
