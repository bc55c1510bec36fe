import importlib
import os
import pickle
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from functools import partial, update_wrapper

import numpy as np
import pytest
import xarray as xr

from bayesval.errors import InputError
from bayesval.studies import METHODS, Assessment, Scenario, checkpoint, discrepancy, run_study

SCENARIOS = {"same": discrepancy("bias", 0), "biased": discrepancy("bias", 10)}
SMALL_OPTIONS = {"runs": (3, 5), "replications": 3, "permutations": 19, "progress": False}
MIXED_METHODS = {
    "gp": METHODS["gp"],
    "bootstrap": METHODS["bootstrap"],
    "custom": lambda reference, simulation, time: -abs(reference.mean() - simulation.mean()),
}


def run_small_study(methods=MIXED_METHODS, scenarios=SCENARIOS, **options):
    return run_study(methods, scenarios, **(SMALL_OPTIONS | {"workers": 1} | options))


def create_logging_method(weight):
    """Return a stateless method whose calls can be counted on standard output."""

    def score_mean(reference, simulation, time):
        print("call")
        return weight * reference.mean()

    return score_mean


@pytest.fixture(scope="module")
def serial_study():
    return run_small_study()


@pytest.fixture(autouse=True)
def fixed_environment(monkeypatch):
    monkeypatch.setattr(checkpoint, "compute_environment_digest", lambda: "1.0")


def test_dataset_has_expected_dimensions_and_round_trips(serial_study, tmp_path):
    assert dict(serial_study.sizes) == {"metric": 3, "scenario": 2, "runs": 2, "replication": 3}
    custom = serial_study.sel(metric="custom", runs=3)
    # The bias is 1, and a difference of means has a standard deviation of 0.08.
    np.testing.assert_allclose(custom.score, [[0] * 3, [-1] * 3], atol=0.35)
    np.testing.assert_array_equal(custom.p_value.sel(scenario="biased"), 0.1)
    assert len(np.unique(serial_study.score)) == serial_study.score.size
    serial_study.to_netcdf(tmp_path / "study.nc", engine="h5netcdf")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "study.nc"), serial_study)


def test_seeds_are_stable_across_releases():
    study = run_small_study(
        {"m": lambda reference, *_: reference[0, 0]},
        runs=[3, (4, 2)],
        replications=1,
        permutations=0,
    )
    np.testing.assert_allclose(
        study.score.values.ravel(), [2.11312603, 1.84295319, 2.11877432, 2.18597289]
    )


def test_cell_is_independent_of_other_cells(serial_study):
    subset = run_small_study(
        {"custom": MIXED_METHODS["custom"]},
        {"biased": SCENARIOS["biased"]},
        runs=[5],
        replications=2,
    )
    xr.testing.assert_identical(subset, serial_study.sel(subset.coords))
    assert (run_small_study(random_seed=1).score != serial_study.score).all()


def test_unequal_run_counts_are_labelled_and_seeded_consistently(serial_study, tmp_path):
    counts = {"counts": lambda reference, simulation, time: 100 * len(reference) + len(simulation)}
    study = run_small_study(counts, runs=[(3, 30), (5, 1)], permutations=0)
    assert study.runs.values.tolist() == ["3+30", "5+1"]
    assert (study.score == 100 * study.reference_runs + study.simulation_runs).all()
    assert (study.score.sel(runs="3+30") == 330).all()
    study.to_netcdf(tmp_path / "study.nc", engine="h5netcdf")

    mixed = run_small_study({"custom": MIXED_METHODS["custom"]}, runs=[3, (5, 5), (5, 3)]).score[0]
    for label, count in (3, 3), ("5+5", 5):
        np.testing.assert_array_equal(
            mixed.sel(runs=label), serial_study.score.sel(metric="custom", runs=count)
        )


def test_two_workers_match_serial_study(serial_study):
    xr.testing.assert_identical(run_small_study(workers=2), serial_study)


def test_workers_import_current_source_of_edited_module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for value in 1, 20:
        (tmp_path / "edited.py").write_text(f"def method(*runs): return {value}")
        method = importlib.import_module("edited").method
        assert (run_small_study({"m": method}, workers=2).score == value).all()
        del sys.modules["edited"]


CALLER_POOL_SCRIPT = """
import os, time
from joblib import Parallel, delayed
from bayesval.studies import run_study, sine

def wait_for_file(directory):
    while not os.path.exists(directory + "/go"):
        time.sleep(0.01)
    return 1

tasks = [delayed(wait_for_file)(os.getcwd())] * 20
caller_results = Parallel(2, return_as="generator")(tasks)
run_study({"m": lambda *_: 0}, {"s": sine()}, runs=[3], replications=2, workers=2)
open("go", "w").close()
print(sum(caller_results))
"""


@pytest.mark.slow
def test_caller_joblib_pool_is_unaffected(tmp_path):
    output = subprocess.check_output(
        [sys.executable, "-c", CALLER_POOL_SCRIPT], cwd=tmp_path, timeout=600
    )
    assert int(output) == 20


def test_ctrl_c_stops_workers(tmp_path):
    caller_pid = os.getpid()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs inherit "ignore"

    def interrupt_and_block(*_):
        (tmp_path / str(os.getpid())).touch()
        os.kill(caller_pid, signal.SIGINT)
        time.sleep(600)

    with pytest.raises(KeyboardInterrupt):
        run_small_study(
            {"m": interrupt_and_block},
            {"s": SCENARIOS["same"]},
            runs=[3],
            replications=1,
            workers=2,
        )
    [pid_file] = tmp_path.iterdir()
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid_file.name), 0)


def test_scenario_error_stops_study():
    broken = Scenario(np.arange(9), lambda *_: 1 / 0, lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run_small_study(scenarios={"s": broken}, replications=200, workers=2)


@pytest.mark.slow
def test_dask_cluster_matches_serial_study(serial_study):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        xr.testing.assert_identical(run_small_study(workers=None, client=client), serial_study)
        pids = run_small_study({"pid": lambda *_: os.getpid()}, workers=None, client=client)
        assert set(pids.score.values.flat) <= set(client.run(os.getpid).values())


def test_method_errors_are_recorded_per_cell(serial_study):
    class NanMethod:
        rank = METHODS["area"].rank

        def assess(self, *sides, **options):
            return Assessment(np.nan, None, True)

    methods = {
        "custom": MIXED_METHODS["custom"],
        "failing": lambda reference, *_: 1 / (len(reference) - 3),
        "nan": NanMethod(),
    }
    with pytest.warns(UserWarning, match="18 cells failed.*failing: ZeroDivisionError"):
        study = run_small_study(methods)
    xr.testing.assert_identical(study.sel(metric="custom"), serial_study.sel(metric="custom"))
    assert study.error.sel(metric="failing", runs=3).str.startswith("ZeroDivisionError").all()
    assert (study.score.sel(metric="failing", runs=5) == 0.5).all()
    for field in "score", "p_value", "accepted":
        assert (study[field].isnull() == (study.error != "")).all()


def test_progress_bar_writes_to_stderr(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")  # as in a terminal
    monkeypatch.setenv("TERM", "xterm")
    run_small_study({"custom": MIXED_METHODS["custom"]}, progress=True)
    captured = capsys.readouterr()
    assert (captured.out, "100%" in captured.err) == ("", True)


def test_checkpoint_round_trips_cells(serial_study, tmp_path):
    for _ in range(2):
        xr.testing.assert_identical(run_small_study(checkpoint=tmp_path / "cells"), serial_study)


def test_cells_are_reused_only_with_identical_options(tmp_path, capsys, monkeypatch):
    def count_calls(weight=1, scenario=SCENARIOS["same"], **options):
        options = {"runs": [3], "permutations": 0, "checkpoint": tmp_path / "cells"} | options
        run_small_study({"m": create_logging_method(weight)}, {"s": scenario}, **options)
        return capsys.readouterr().out.count("call")

    # A call that finds finished cells computes one of them again.
    assert count_calls() == 3
    assert count_calls() == 1
    assert count_calls(replications=5) == 1 + 2
    assert count_calls(runs=[4, 3]) == 1 + 3
    for change in {"weight": 2}, {"scenario": SCENARIOS["biased"]}:
        with pytest.warns(UserWarning, match="3 cells of m run again"):
            assert count_calls(**change) == 3
    assert count_calls(random_seed=1) == 3
    assert count_calls(permutations=1) == 6
    assert count_calls() == 1
    monkeypatch.setattr(checkpoint, "compute_environment_digest", lambda: "1.1")
    with pytest.warns(UserWarning, match="3 cells of m run again"):
        assert count_calls() == 3


def test_spot_check_mismatch_discards_all_cells(tmp_path, monkeypatch):
    methods = {
        "at five runs": lambda runs, *_: float(os.environ["WEIGHT"]) * (len(runs) == 5),
        "rare": lambda runs, *_: (
            float(os.environ["WEIGHT"]) * (runs[0, 0] > runs[1, 0] > runs[2, 0])
        ),
    }
    options = {"permutations": 0, "checkpoint": tmp_path / "cells"}
    monkeypatch.setenv("WEIGHT", "1")
    run_small_study(methods, replications=12, **options)
    monkeypatch.setenv("WEIGHT", "2")
    with pytest.warns(UserWarning, match="all cells run again.*at five runs"):
        run_small_study(methods, replications=1, **options)
    resumed = run_small_study(methods, replications=12, **options)
    assert resumed.score.sel(metric="rare").max() == 2
    xr.testing.assert_identical(resumed, run_small_study(methods, replications=12, permutations=0))


def test_digest_detects_change_that_affects_few_cells(tmp_path):
    def score_rarely(reference, simulation, time, weight):
        return weight * (reference[0, 0] > reference[1, 0] > reference[2, 0])

    def compute_scores(weight):
        methods = {"m": update_wrapper(partial(score_rarely, weight=weight), score_rarely)}
        return run_small_study(
            methods, replications=6, permutations=0, checkpoint=tmp_path / "cells"
        ).score

    original = compute_scores(1)
    assert 0 < original.mean() < 0.5
    with pytest.warns(UserWarning, match="24 cells of m run again"):
        xr.testing.assert_equal(compute_scores(2), 2 * original)


RESUMABLE_SCRIPT = """
import sys
from bayesval.studies import checkpoint, run_study, sine

def score_after_input(reference, simulation, time):
    print("call", flush=True)
    sys.stdin.readline()
    return reference.mean()

# The real digest reads every source file and installed package, which other processes may change.
checkpoint.compute_environment_digest = lambda: "1.0"
options = dict(runs=[3], replications=10, permutations=0, workers=1, progress=False)
resumed = run_study({"m": score_after_input}, {"s": sine()}, checkpoint="cells", **options)
expected = run_study({"m": lambda reference, *_: reference.mean()}, {"s": sine()}, **options)
print(resumed.identical(expected))
"""


def test_resumes_after_a_kill(tmp_path):
    command = [sys.executable, "-c", RESUMABLE_SCRIPT]
    with subprocess.Popen(
        command, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        # Six calls return. The seventh blocks on stdin, however late the signal is delivered.
        print("\n" * 6, end="", file=process.stdin, flush=True)
        assert [process.stdout.readline() for _ in range(7)] == ["call\n"] * 7
        process.kill()
        assert process.wait() == -signal.SIGKILL
    output = subprocess.check_output(command, cwd=tmp_path, stdin=subprocess.DEVNULL, text=True)
    assert output.split() == ["call"] * 5 + ["True"]  # four unfinished cells and one spot check


def test_checkpoint_of_earlier_release_is_usable_and_keeps_its_rows(serial_study, tmp_path):
    path, row = tmp_path / "cells", ("coordinates", "digest", 1.0, 0.5, 1)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE study_cells (place, digest, score, p_value, accepted)")
        database.execute("INSERT INTO study_cells VALUES (?, ?, ?, ?, ?)", row)
    xr.testing.assert_identical(run_small_study(checkpoint=path), serial_study)
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("SELECT * FROM study_cells").fetchall() == [row]


def test_non_database_checkpoint_is_rejected_and_unmodified(tmp_path):
    content = pickle.dumps(list(range(100)))
    (tmp_path / "cells").write_bytes(content)
    with pytest.raises(InputError, match="checkpoint"):
        run_small_study(checkpoint=tmp_path / "cells")
    assert (tmp_path / "cells").read_bytes() == content


def test_unpicklable_method_is_rejected_with_checkpoint(tmp_path):
    lock = threading.Lock()
    with pytest.raises(InputError, match=r"methods\['locked'\].*without a checkpoint"):
        run_small_study({"locked": lambda *_: lock.locked()}, checkpoint=tmp_path / "cells")


def test_custom_scenario_passes_its_times_to_methods():
    def draw_noise(time, runs, rng):
        return rng.normal(size=(runs, len(time)))

    study = run_small_study(
        {"t": lambda reference, simulation, time: time[-1]},
        {"s": Scenario(np.arange(9), draw_noise, draw_noise)},
    )
    assert (study.score == 8).all()


@pytest.mark.parametrize(
    "options",
    [
        {"methods": {}},
        {"methods": {"gp": 1}},
        {"scenarios": {"s": discrepancy}},
        {"runs": 3},
        {"runs": [3, 3]},
        {"runs": [0]},
        {"runs": [3, (3, 3)]},
        {"runs": [(3, 0)]},
        {"runs": [(3, 4, 5)]},
        {"replications": 0},
        {"replications": 10**9},
        {"permutations": 1.5},
        {"workers": 0},
        {"client": object()},
    ],
)
def test_invalid_argument_is_named_in_error(options):
    with pytest.raises(InputError, match=next(iter(options))):
        run_small_study(**options)
