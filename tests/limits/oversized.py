"""Inputs just past each limit. ``python -m tests.limits.oversized`` prints the outcome of each.

The process caps its own memory, and the processor time of each case, so that an input which is
refused only after it has been unpacked fails here without harming the machine.
"""

import io
import json
import resource
import signal
import struct
import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pyarrow as pa
from pyarrow import parquet

import bayesval as bv
from bayesval import studies
from tests.io import writers

MEMORY, SECONDS = 3 * 2**30, 20  # beyond what the imports reserve; of the processor, for a case

TIME = np.arange(40.0)
REAL, SIMULATED = 5 + np.sin(TIME / 5) + np.random.default_rng(0).normal(0, 0.1, (2, 4, 40))
CASE = {"reference": REAL, "simulation": SIMULATED}
PAIRS = {"measured": [1, 2, 3], "predicted": [1, 2, 4]}
validate = partial(bv.validate, REAL, SIMULATED)


def make_ones(*shape):
    """An array of any size that takes no memory."""
    return np.broadcast_to(1.0, shape)


def draw_noise(times):
    return np.random.default_rng(0).normal(5, 0.1, (2, 2, times))


def write_file(name, data):
    Path(name).write_bytes(data)
    return name


def write_sparse_file(name, size):
    with Path(name).open("wb") as file:
        file.write(b"time,x\n0,1\n")
        file.truncate(size)
    return name


def write_oversized_archive(name, entry):
    """An archive that unpacks to 501 MB."""
    archive = zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open(entry, "w") as file:
        file.writelines([b" " * 10**6] * 501)
    return name


def write_ods(rows, columns):
    content = zipfile.ZipFile(io.BytesIO(writers.encode_ods([[1]]))).read("content.xml").decode()
    content = content.replace("<t:table-row>", f'<t:table-row t:number-rows-repeated="{rows}">')
    content = content.replace("o:value=", f't:number-columns-repeated="{columns}" o:value=')
    with zipfile.ZipFile("a.ods", "w") as archive:
        archive.writestr("content.xml", content)
    return "a.ods"


def write_wide_xlsx(rows):
    book = openpyxl.Workbook()
    for row in range(1, rows + 1):
        book.active.cell(row, 16_384, 1)
    book.save("a.xlsx")
    return "a.xlsx"


def write_hdf5(name, size, dtype):
    with h5py.File(name, "w") as file:
        file.create_dataset("x", (size,), dtype, chunks=(1,))
    return name


def write_repeated_parquet(column, times):
    table = pa.table({"x": column})
    with parquet.ParquetWriter("a.parquet", table.schema, store_schema=False) as writer:
        for _ in range(times):
            writer.write_table(table)
    return "a.parquet"


def write_long_mdf():
    data = writers.encode_mdf(*writers.make_record(0, 77), "4.10")
    return write_file("a.mf4", data.replace(struct.pack("<Q", 77), struct.pack("<Q", 25_000_001)))


def write_run_directory(files):
    Path("runs").mkdir()
    for k in range(files):
        write_file(f"runs/{k}.csv", b"time,x\n0,1\n1,2\n2,3\n")
    return "runs"


def run_plan(**keys):
    return bv.run_plan({"case": [CASE]} | keys, workers=1)


def validate_with_draws(mean, spread):
    draws = {"mean": mean, "spread": spread}
    return validate(model={"reference": draws, "simulation": draws})


def run_study(**options):
    methods = {"theil": studies.METHODS["theil"]}
    return studies.run_study(methods, {"sine": studies.sine()}, **{"workers": 1} | options)


def make_requirements(count):
    return [bv.Requirement(1 + k) for k in range(count)]


read = bv.read_runs
LIST = pa.ListArray.from_arrays(np.array([0, 10**6], "i4"), np.zeros(10**6))
TEXT = pa.DictionaryArray.from_arrays(np.zeros(10**4, "i4"), ["a" * 10**4])
MANY_CASES = {"at": {"p": [*range(1000)]}, "reference": "{p}.csv", "simulation": "{model}{p}.csv"}

# By name: the limit that docs/limits.md states, and a call that is past it.
CASES = {
    "bytes in a file": (500_000_000, lambda: read(write_sparse_file("a.csv", 500_000_001))),
    "packed NumPy arrays": (500_000_000, lambda: read(write_oversized_archive("a.npz", "x.npy"))),
    "a packed Excel workbook": (
        500_000_000,
        lambda: read(write_oversized_archive("a.xlsx", "xl/x.xml")),
    ),
    "a packed OpenDocument workbook": (
        500_000_000,
        lambda: read(write_oversized_archive("a.ods", "content.xml")),
    ),
    "text in HDF5": (500_000_000, lambda: read(write_hdf5("a.h5", 501, "S1000000"))),
    "repeated text in Parquet": (500_000_000, lambda: read(write_repeated_parquet(TEXT, 100))),
    "lists in Parquet": (100_000_000, lambda: read(write_repeated_parquet(LIST, 101))),
    "values in HDF5": (100_000_000, lambda: read(write_hdf5("b.h5", 100_000_001, "i1"))),
    "values in netCDF": (100_000_000, lambda: read(write_hdf5("a.nc", 100_000_001, "i1"))),
    "values in MDF": (100_000_000, lambda: read(write_long_mdf())),
    "values in OpenFAST": (
        100_000_000,
        lambda: read(write_file("a.outb", struct.pack("<hiidd", 2, 100, 10**6, 0, 1))),
    ),
    "columns in a table": (
        16_384,
        lambda: read(write_file("a.csv", (b"1," * 16_384 + b"1\n") * 4)),
    ),
    "columns on a sheet": (16_384, lambda: read(write_ods(3, 16_385))),
    "rows on a sheet": (2_000_000, lambda: read(write_ods(2_000_001, 2))),
    "cells in OpenDocument": (20_000_000, lambda: read(write_ods(2_001, 10_000))),
    "cells in Excel": (20_000_000, lambda: read(write_wide_xlsx(1_221))),
    "files on a side": (1_000, lambda: read(write_run_directory(1_001))),
    "bytes in a plan": (1_000_000, lambda: bv.run_plan(write_file("a.toml", b"#" * 1_000_001))),
    "cases": (1_000, lambda: run_plan(case=[CASE] * 1_001)),
    "cases from conditions": (
        1_000,
        lambda: run_plan(case=[CASE | {"at": {f"c{k}": [1, 2, 3] for k in range(20)}}]),
    ),
    "cases × models": (
        1_000,
        lambda: run_plan(case=[MANY_CASES], models=[*map(str, range(10**5))]),
    ),
    "conditions of a case": (
        20,
        lambda: run_plan(case=[CASE | {"at": dict.fromkeys(range(21), 1)}]),
    ),
    "tables of pairs": (100, lambda: run_plan(pairs=[PAIRS] * 101)),
    "predictions": (100, lambda: run_plan(predict=[{}] * 101)),
    "features": (100, lambda: run_plan(features=dict.fromkeys(range(101)))),
    "requirements of a plan": (
        1_000,
        lambda: run_plan(accept={"requirement": make_requirements(1_001)}),
    ),
    "pairs": (100_000, lambda: bv.across(make_ones(100_001), make_ones(100_001))),
    "pairs in a file": (
        100_000,
        lambda: bv.across("m", "p", table=write_file("a.csv", b"m,p\n" + b"1,2\n" * 100_001)),
    ),
    "conditions of pairs": (20, lambda: bv.across(**PAIRS, at=dict.fromkeys(range(21), (1, 2, 3)))),
    "values of a condition": (100_000, lambda: bv.across(**PAIRS, at={"a": make_ones(10**9)})),
    "calibration flags": (100_000, lambda: bv.across(**PAIRS, calibration=make_ones(10**9))),
    "requirements": (1_000, lambda: validate().verdict(make_requirements(1_001))),
    "tolerances × times": (
        50_000_000,
        lambda: bv.validate(*draw_noise(50_001)).verdict(make_requirements(1_000)),
    ),
    "a tolerance curve": (100_000_000, lambda: validate().verdict(make_ones(100_000_001))),
    "an uncertainty": (100_000_000, lambda: validate(input_uncertainty=make_ones(100_000_001))),
    "permutations": (100_000, lambda: validate(permutations=100_001)),
    "times to plan for": (2_000_000, lambda: bv.runs_needed(1, 1, times=2_000_001)),
    "predictive draws": (100_000, lambda: validate().predictive(100_001)),
    "a sampled model": (50_000_000, lambda: bv.validate(*draw_noise(6_251), model="hierarchical")),
    "draws passed in": (
        50_000_000,
        lambda: validate_with_draws(make_ones(4, 10**7, 40), make_ones(4, 10**7, 40)),
    ),
    "a spread passed in": (
        50_000_000,
        lambda: validate_with_draws(make_ones(100, 40), make_ones(100, 10**8)),
    ),
    "runs for splines": (1_000, lambda: bv.Splines.through(make_ones(1_001, 40), TIME)),
    "times for splines": (
        2_000_000,
        lambda: bv.Splines.through(make_ones(1, 2_000_001), np.arange(2_000_001)),
    ),
    "levels of ramps": (50_000_000, lambda: bv.Splines.through(REAL, TIME).ramps(1_250_001)),
    "cells of a study": (10_000_000, lambda: run_study(runs=[3], replications=10_000_001)),
    "runs in a study": (1_000, lambda: run_study(runs=[1_001])),
    "permutations in a study": (100_000, lambda: run_study(permutations=100_001)),
    # With a client, the call is refused before any process starts, whatever the limit.
    "workers": (1_000, lambda: run_study(workers=1_001, client=object())),
    "values of a scenario": (
        100_000_000,
        lambda: replace(studies.sine(), time=np.arange(50_001.0)).draw(1_000),
    ),
}


class CpuTimeout(BaseException):
    """Not an Exception, which a parser's caller would report as damage to the file."""


def raise_cpu_timeout(*_):
    raise CpuTimeout


if __name__ == "__main__":
    reserved = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (reserved + MEMORY,) * 2)
    signal.signal(signal.SIGPROF, raise_cpu_timeout)
    outcomes = {}
    for name, (_, call) in CASES.items():
        signal.setitimer(signal.ITIMER_PROF, SECONDS)
        try:
            call()
            outcomes[name] = "accepted"
        except (Exception, CpuTimeout) as error:
            outcomes[name] = f"{type(error).__name__}: {error}"
    print(json.dumps(outcomes))
