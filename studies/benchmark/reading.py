"""Reading one large CSV file, compared with ``pandas.read_csv`` with its defaults.

Each reader runs in a separate process. bayesval is multithreaded and pandas is not, so both wall
time and CPU time are reported; a ratio above 1 means that bayesval is faster. pandas is passed
``sep`` and ``decimal``, and does not parse timestamps. Memory is read from /proc: Linux only.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from studies.benchmark.timing import SEED

# Reading a small file first imports the libraries, so the rise in peak memory excludes them.
SCRIPT_TEMPLATE = """
import json, re, sys, time, warnings
start = time.perf_counter()
warnings.simplefilter("ignore")
READER
def get_peak_memory():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
def time_read():
    wall, cpu = time.perf_counter(), time.process_time()
    read_file(sys.argv[2])
    return time.perf_counter() - wall, time.process_time() - cpu
read_file(sys.argv[1])
initial_memory, first_times = get_peak_memory(), time_read()
cold, memory = time.perf_counter() - start, get_peak_memory() - initial_memory
wall, cpu = map(min, first_times, time_read(), time_read())
print(json.dumps(dict(wall=wall, cpu=cpu, cold=cold, memory=memory)))
"""
BAYESVAL_READER = (
    "from bayesval import read_runs\ndef read_file(path): read_runs(path, layout='channels')"
)
PANDAS_READER = "from pandas import read_csv\ndef read_file(path): read_csv(path, **{})"


def generate_csv_cases(row_count):
    """Yield the name, header and body of each CSV file."""
    rng = np.random.default_rng(SEED)
    frame = pd.DataFrame(np.c_[np.arange(row_count) / 1000, rng.normal(size=(row_count, 5))])
    header, body = "Time,A,B,C,D,E\n", frame.round(6).to_csv(header=False, index=False)
    timestamps = pd.date_range("2024-01-01", periods=row_count, freq="s")
    yield "six decimals", header, body
    yield "all digits", header, frame.to_csv(header=False, index=False)
    yield "a row of units", f"{header}s,N,N,N,N,N\n", body
    yield (
        "date-time stamps",
        header,
        frame.iloc[:, 1:].round(6).set_index(timestamps).to_csv(header=False),
    )
    yield "CRLF", header.replace("\n", "\r\n"), body.replace("\n", "\r\n")
    yield "decimal commas", header.replace(",", ";"), body.replace(",", ";").replace(".", ",")
    yield "short integers", header, (100 * frame.iloc[:, 1:]).astype(int).to_csv(header=False)
    stacked = frame.round(6).set_index("test " + (frame.index * 20 // row_count).astype(str))
    yield "a run column", f"Run,{header}", stacked.to_csv(header=False)
    wide = pd.DataFrame(rng.normal(size=(row_count // 40, 200))).round(6).add_prefix("P")
    yield "200 columns", f"Time,{','.join(wide)}\n", wide.to_csv(header=False)


def measure_reader(reader, small_path, large_path):
    """Run ``reader`` in a subprocess, and return its times in seconds and memory in bytes."""
    # Arrow obeys OMP_NUM_THREADS, which __main__ sets to 1 and users seldom set.
    env = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    command = [
        sys.executable,
        "-c",
        SCRIPT_TEMPLATE.replace("READER", reader),
        small_path,
        large_path,
    ]
    return json.loads(subprocess.check_output(command, env=env))


def measure(quick):
    rows = []
    with TemporaryDirectory() as directory:
        small_path, large_path = Path(directory, "small.csv"), Path(directory, "large.csv")
        for case, header, body in generate_csv_cases(5000 if quick else 1_000_000):
            small_path.write_text(header + body[: body.index("\n", 100_000) + 1], newline="")
            large_path.write_text(header + body, newline="")
            dialect = {"sep": ";", "decimal": ","} if ";" in header else {}
            bayesval_usage = measure_reader(BAYESVAL_READER, small_path, large_path)
            pandas_usage = measure_reader(PANDAS_READER.format(dialect), small_path, large_path)
            file_size = large_path.stat().st_size
            rows.append(
                {
                    "case": case,
                    "file, MB": file_size / 1e6,
                    "ours, wall ms": 1e3 * bayesval_usage["wall"],
                    "pandas, wall ms": 1e3 * pandas_usage["wall"],
                    "ours, CPU ms": 1e3 * bayesval_usage["cpu"],
                    "pandas, CPU ms": 1e3 * pandas_usage["cpu"],
                    "wall ratio (target: 1)": pandas_usage["wall"] / bayesval_usage["wall"],
                    "CPU ratio": pandas_usage["cpu"] / bayesval_usage["cpu"],
                    "wall ratio with imports": pandas_usage["cold"] / bayesval_usage["cold"],
                    "memory / file (target: 3)": bayesval_usage["memory"] / file_size,
                }
            )
    return rows
