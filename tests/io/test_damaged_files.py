"""A damaged or oversized file raises InputError, a bug in a reader does not, and no code is run."""

import io
import pickle
import random
import shutil
import struct
import subprocess
import sys
import zipfile
from functools import partial

import h5py
import numpy as np
import openpyxl
import pytest
import scipy.io
import xarray as xr

from bayesval import size_limits
from bayesval.cli import main
from bayesval.errors import InputError
from bayesval.io.formats.registry import BINARY_FORMATS, TEXT_FORMATS
from bayesval.io.reading import read_runs
from bayesval.io.samples import read_samples
from bayesval.io.tables.table import Column
from tests.io import writers
from tests.io.writers import WRITERS
from tests.result_builders import align_simulations

TABLES = [
    b"Title\nTime,Force,Temp\n[s],[kN],[K]\n0,1.5,293\n1,2.5,294\n2,3.5,\n3,4.5,296\nTotal,12,\n",
    b"Run;When;F\nA;31.01.2024 10:00:00;1,5\nA;31.01.2024 10:00:01;2\nA;31.01.2024 10:00:02;3\n",
    b"# t Run1 Run2\n0 1 2\n1 2 3\n2 3 5\n3 4 4\n",
    b'Time,"x",Time,"x"\n00:00:01,1,0,2\n00:00:02,2,1,2\n00:00:03,1,2,3\n',
    b"Life\n---\n1\n2.5\n3\n4\n",
]
TOKENS = [
    *(bytes([byte]) for byte in b"\0\t\n\r \"#%'(),-./019:;=[]|e\xb0\xff"),
    *b"NaN inf 1e999 1e-320 99999999999999999999 Time Run 2024-13-45 True #N/A Mean".split(),
]
# The formats that have no writer.
OTHER_FILES = {
    "table.csv": TABLES[0],
    "eplusout.csv": b"Date/Time,T\n 01/01  01:00:00,1\n 01/01  02:00:00,2\n 01/01  03:00:00,3\n",
    "T1.mme": b"Data format edition number  :1.6\n",
}


def encode_sample(name, size=9):
    content = OTHER_FILES.get(name) or WRITERS[name].encode_record(*writers.make_record(0, size))
    return content.encode() if isinstance(content, str) else content


@pytest.fixture
def write_sample(write):
    write(encode_sample("test.001"), "Channel/T1.001")
    return lambda name: write(encode_sample(name), name)


def mutate_bytes(data, rng):
    """Insert, replace or delete bytes at one to four random offsets."""
    for _ in range(rng.randint(1, 4)):
        offset, source = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        token = rng.choice(
            [rng.choice(TOKENS), rng.choice(TOKENS), b"", data[source : source + 20]]
        )
        data = data[:offset] + token + data[offset + rng.choice([0, 0, 1, 1, 8]) :]
    return data


def check_valid_or_rejected(path, **options):
    """Check that reading ``path`` gives finite values or an InputError, and no other exception."""
    try:
        (data,) = align_simulations(path, {"simulation": path}, **options)
    except InputError:
        pass
    else:
        assert np.isfinite(data.reference.values).all()
        assert (np.diff(data.time) > 0).all()
    try:
        samples = read_samples(path, [1, 2])
    except InputError:
        return
    assert np.isfinite(samples[0].values).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(len(TABLES)))
def test_damaged_table_is_valid_or_rejected(write, seed):
    rng = random.Random(seed)
    options = [{}, {}, {"layout": "runs"}, {"value": "F*"}, {"decimal": ","}, {"time": "Time"}]
    intact_options = {"time_step": 1} if TABLES[seed].startswith(b"Life") else {}
    assert len(read_runs(write(TABLES[seed]), **intact_options)) >= 1
    for _ in range(60):
        check_valid_or_rejected(write(mutate_bytes(TABLES[seed], rng)), **rng.choice(options))


def encode_matrix(suffix):
    time, values = np.arange(5.0), np.arange(10.0).reshape(2, 5) ** 2
    match suffix:
        case "xlsx":
            return writers.encode_xlsx([("t", "x"), (0, 1), (1, 2), (2, 4)])
        case "nc":
            dataset = xr.Dataset({"x": (("run", "time"), values)}, {"time": time})
            return bytes(dataset.to_netcdf(engine="scipy"))
        case "mat":
            return writers.encode_mat({"time": time, "x": values})
        case "npz":
            return writers.capture_bytes(partial(np.savez, time=time, x=values))
    return writers.capture_bytes(partial(np.save, arr=values))


@pytest.mark.parametrize("suffix", ["xlsx", "npy", "npz", "mat", "nc"])
def test_damaged_matrix_is_valid_or_rejected(write, suffix):
    rng, data = random.Random(0), encode_matrix(suffix)
    assert len(read_runs(write(data, f"run.{suffix}"))) >= 1
    for _ in range(25):
        check_valid_or_rejected(write(mutate_bytes(data, rng), f"run.{suffix}"))


@pytest.mark.parametrize("name", WRITERS)
def test_damaged_export_is_valid_or_rejected(write, name):
    rng, data = random.Random(0), encode_sample(name)
    assert len(read_runs(write(data, name))) == 1
    for _ in range(12):
        check_valid_or_rejected(write(mutate_bytes(data, rng), name))
    for _ in range(4):
        check_valid_or_rejected(write(data[: rng.randrange(len(data))], name))


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("none.lvm", b"Delta_X", b"Delta", "field 'Delta_X' is missing"),
        ("none.lvm", b"X0\t", b"X0\tq", "expected a number, got 'q"),
        ("test.001", b"Time of first", b"Time of", "field 'Time of first sample' is missing"),
        ("ta.txt", b"StartOfData", b"Start", "'StartOfData' is missing"),
        ("rigol.csv", b"Sequence,Volt,Volt,", b"", "expected a start time and a time step"),
        ("rigol.csv", b"\n3,", b"\nthree,", "sample index"),
        ("yokogawa.csv", b'"V","A"', b'"V"', "different numbers of values"),
        ("forces.dat", b" viscous", b" viscous porous", "3 names do not match the 6 values"),
        ("plot.xy", b'"Position" "A"', b'"', "declares no columns"),
        ("block.dat", b"BLOCK\n", b"BLOCK\n1x\n", "expected a number, got '1x'"),
        ("2.outb", b"abc", b"", r"expected 18 values at byte \d+"),
        ("dsres.mat", b"data_2", b"data_9", "'data_2' is missing"),
        ("dsres.mat", struct.pack("<i", -3), struct.pack("<i", -9), "refers to column -9"),
        ("nested.mat", b"IM", b"??", "no MATLAB header"),
        ("run.npz", b"descr", b"DESCR", "the parser raised BadZipFile"),
        ("records.npy", b"descr", b"DESCR", "the parser raised ValueError"),
        ("groups.h5", b"TREE", b"EERT", "the parser raised"),
    ],
)
def test_error_names_file_and_cause(write, name, old, new, cause):
    with pytest.raises(InputError, match=f"{name} cannot be read as .*{cause}"):
        read_runs(write(encode_sample(name).replace(old, new), name))


def test_zeroed_hdf5_heap_is_rejected_without_hanging(write):
    """Run in a subprocess with a timeout, because a loop inside HDF5 cannot be interrupted."""
    contents = {name: encode_sample(name) for name in ("groups.h5", "hdf5.nc")}
    arrays = writers.label_columns(*writers.make_record(0))
    contents["hdf5.mat"] = writers.encode_hdf5(arrays, {"time": "s"}, userblock_size=512)
    paths = []
    for name, data in contents.items():
        start = data.index(b"GCOL") + 16  # the first object in the global heap
        paths.append(write(data[:start] + bytes(512) + data[start + 512 :], name))
    script = (
        "import sys, bayesval\n"
        "for path in sys.argv[1:]:\n"
        "    try: bayesval.read_runs(path)\n"
        "    except bayesval.InputError as error: print(error)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, *paths], text=True, timeout=120)
    for path in paths:
        assert f"{path} is damaged" in output


def raise_index_error(*args, **kwargs):
    raise IndexError("injected bug")


@pytest.mark.parametrize("name", [*WRITERS, *OTHER_FILES])
def test_bug_in_reader_propagates(write_sample, monkeypatch, name):
    path = write_sample(name)
    monkeypatch.setattr(Column, "__init__", raise_index_error)  # every reader creates columns
    with pytest.raises(IndexError, match="injected bug"):
        read_runs(path)


def test_samples_cover_every_format(write_sample):
    names = {read_runs(write_sample(name)).runs[0].format for name in [*WRITERS, *OTHER_FILES]}
    assert names == {"text table", *(f.name for f in BINARY_FORMATS + TEXT_FORMATS)}


def test_cli_reports_bug_in_reader_with_traceback(write_sample, monkeypatch, capsys):
    path = write_sample("run.xlsx")
    monkeypatch.setattr(Column, "__init__", raise_index_error)
    assert main(["inspect", str(path)]) == 4
    assert "Traceback" in capsys.readouterr().err


@pytest.mark.parametrize("name", WRITERS)
def test_value_limit_applies_to_every_format(write, monkeypatch, name):
    path = write(encode_sample(name, size=200), name)
    monkeypatch.setattr(size_limits, "VALUES", 150)
    with pytest.raises(InputError, match="past the limit of 150"):
        read_runs(path)


def test_invalid_mat_data_type_does_not_crash_interpreter(write):
    data = encode_matrix("mat").replace(b"time\x09", b"time\x0e")
    with pytest.raises(InputError, match="damaged subelements"):
        read_runs(write(data, "run.mat"))


def test_pickled_objects_are_not_loaded(tmp_path, monkeypatch):
    objects = np.array([{"a": 1}, 2, 3], object)
    np.save(tmp_path / "a.npy", objects)
    np.savez(tmp_path / "b.npz", x=objects)
    (tmp_path / "c.npy").write_bytes(pickle.dumps(objects))
    calls = []
    monkeypatch.setattr(pickle, "load", lambda *args, **kwargs: calls.append(args))
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=path.name):
            read_runs(path)
    assert not calls


@pytest.mark.parametrize("name", ["a.xlsx", "a.npz", "a.mat", "a.csv"])
def test_byte_limit_applies_to_decompressed_size(tmp_path, monkeypatch, name):
    monkeypatch.setattr(size_limits, "FILE_BYTES", 100_000)
    path = tmp_path / name
    if name == "a.mat":
        scipy.io.savemat(path, {"s": {"x": np.zeros(100_000)}}, do_compression=True)
    elif name == "a.csv":
        path.write_bytes(b"0,0\n" * 100_000)
    else:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("x.npy", bytes(1_000_000))
    with pytest.raises(InputError, match=r"bytes in .* past the limit"):
        read_runs(path)


def test_declared_shape_is_checked_before_allocation(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    with h5py.File(tmp_path / "a.nc", "w") as file:
        file.create_dataset("time", (10**11,), "f8", chunks=(1000,))
    workbook = openpyxl.Workbook()
    workbook.active["XFD1"] = workbook.active["A1000000"] = 1
    workbook.save(tmp_path / "a.xlsx")
    shutil.copy(tmp_path / "a.nc", tmp_path / "a.h5")
    (tmp_path / "a.outb").write_bytes(struct.pack("<hiidd", 2, 10**6, 10**6, 0, 1))
    with (
        zipfile.ZipFile(io.BytesIO(writers.encode_ods([[1]]))) as small,
        zipfile.ZipFile(tmp_path / "a.ods", "w") as large,
    ):
        filled_cell = b'<t:table-cell o:value-type="float" o:value="1" t:number-columns'
        content = small.read("content.xml").replace(b"<t:table-cell t:number-columns", filled_cell)
        large.writestr("content.xml", content)
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="past the limit"):
            read_runs(path)
