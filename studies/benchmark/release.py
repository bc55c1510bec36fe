"""The working tree, compared with release 0.2.0, which is extracted from the git history.

Each version runs in its own subprocesses, on the same inputs and through the public API only. The
calls alternate between the versions, and each time is the minimum of several. Both versions cache
their bytecode, as an installed package does.
"""

import io
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import numpy as np

from studies.benchmark.features import write_runs
from studies.benchmark.timing import draw_inputs, measure_milliseconds

RELEASE_COMMIT = "bedca06"
ROOT = Path(__file__).parents[2]

# Executes each line of stdin, and acknowledges it with an empty line.
WORKER_SCRIPT = """
import subprocess, sys, numpy as np, bayesval as bv
assert bv.__file__.startswith(sys.argv[1]), bv.__file__
inputs = {name: tuple(np.load(f"../{name}.npz").values()) for name in ("even", "uneven")}
def run_validation(grid="even"):
    reference, simulation, time = inputs[grid]
    return bv.validate(reference, simulation, time=time, progressbar=False)
def run_command(*arguments):
    command = [sys.executable, "-m", "bayesval", *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
for line in sys.stdin:
    exec(line)
    print(flush=True)
"""


def measure(quick: bool) -> list[dict]:
    """Return table rows whose ratio is the release's time over the working tree's."""
    time_count, row_count = (200, 5_000) if quick else (2_000, 1_000_000)
    size = f"10 + 10 × {time_count:,}"
    # Each timed statement creates its own result, because a result caches what it computes.
    statements = {
        f"validate and summary, {size}": "run_validation().summary()",
        f"validate and verdict, even grid, {size}": "run_validation().verdict(0.5)",
        f"validate and verdict, uneven grid, {size}": "run_validation('uneven').verdict(0.5)",
        f"validate and all metrics, {size}": "run_validation().metrics",
        f"validate and save, {size}": "run_validation().save('result.nc')",
        f"load, {size}": "bv.load('result.nc')",
        f"read a CSV file, {row_count:,} rows": "bv.read_runs('../run_0.csv')",
        "bayesval demo": "run_command('demo')",
        "bayesval --help": "run_command('--help')",
    }
    with TemporaryDirectory() as directory_name, ExitStack() as stack:
        directory = Path(directory_name)
        if not _extract_release(directory / "source"):
            return [{"case": f"skipped: requires git and a clone with commit {RELEASE_COMMIT}"}]
        np.savez(directory / "even.npz", *draw_inputs(10, time_count))
        np.savez(directory / "uneven.npz", *draw_inputs(10, time_count, uneven=True))
        runs, _, time = draw_inputs(1, row_count)
        write_runs(directory, "run", runs, time)
        workers = [
            stack.enter_context(_start_worker(ROOT, directory / "today")),
            stack.enter_context(_start_worker(directory / "source", directory / "release")),
        ]
        rows = []
        for case, statement in statements.items():
            jobs = [partial(execute_statement, statement) for execute_statement in workers]
            for job in jobs:
                job()  # warm-up: lazy imports and bytecode compilation are not timed
            today_ms, release_ms = measure_milliseconds(*jobs, budget_seconds=0.1 if quick else 10)
            durations = {"today, ms": today_ms, "release, ms": release_ms}
            rows.append({"case": case, **durations, "ratio": release_ms / today_ms})
        return rows


def _extract_release(directory: Path) -> bool:
    """Extract the released package into ``directory``; return False if git cannot provide it."""
    command = ["git", "archive", "--format=zip", RELEASE_COMMIT, "bayesval"]
    try:
        archive = subprocess.run(command, cwd=ROOT, check=True, capture_output=True).stdout
    except OSError, subprocess.CalledProcessError:
        return False
    ZipFile(io.BytesIO(archive)).extractall(directory)
    return True


@contextmanager
def _start_worker(source_root: Path, working_directory: Path) -> Iterator[Callable[[str], None]]:
    """Yield a function that executes a statement in a subprocess, and blocks until it finishes."""
    working_directory.mkdir()
    environment = os.environ | {"PYTHONPATH": str(source_root), "PYTHONDONTWRITEBYTECODE": ""}
    with subprocess.Popen(
        [sys.executable, "-c", WORKER_SCRIPT, source_root],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=working_directory,
        env=environment,
    ) as process:

        def execute_statement(statement: str) -> None:
            print(statement, file=process.stdin, flush=True)
            if not process.stdout.readline():
                raise RuntimeError(f"{statement} failed with the package in {source_root}")

        yield execute_statement
