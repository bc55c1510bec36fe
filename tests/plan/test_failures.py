"""Parts of a plan that fail: the exit code, the error lists, and killed processes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial

import psutil
import pytest

import bayesval as bv
from bayesval.cli import main

TIMEOUT_SECONDS = 120
PLAN = """\
{header}
[[case]]
at.power = [20, 60]
reference = "tests/{{power}}kW_run*.csv"
simulation = "out/{{model}}/{{power}}kW.csv"
draws = 100
"""


@pytest.fixture
def write_plan(example_path, tmp_path):
    """Return a function that writes a plan of two cases, and copies of one model's files."""

    def write_plan(models, header=""):
        shutil.copytree(example_path.parent / "tests", tmp_path / "tests")
        for model in models:
            shutil.copytree(example_path.parent / "model", tmp_path / "out" / model)
        (tmp_path / "plan.toml").write_text(PLAN.format(header=header))
        return str(tmp_path / "plan.toml")

    return write_plan


@pytest.mark.parametrize(
    ("header", "verdict"), [("accept.tolerance = '20%FS'", "valid"), ("", None)]
)
def test_missing_file_of_second_model_exits_2(write_plan, tmp_path, capsys, header, verdict):
    plan = write_plan(["complete", "partial"], header)
    (tmp_path / "out" / "partial" / "60kW.csv").unlink()
    assert main(["run", plan, "--json", "--workers", "1"]) == 2
    stdout, stderr = capsys.readouterr()
    record = json.loads(stdout)
    assert (record["model"], record["verdict"]) == ("complete", verdict)
    [error] = record["errors"]
    assert error.startswith("partial: case 'power = 60': ")
    assert "out/partial/60kW.csv" in error
    assert stderr == f"bayesval: {error}\n"
    assert record["models"][0]["errors"] == []


def test_model_directory_that_is_a_broken_link_exits_2(write_plan, tmp_path, capsys):
    plan = write_plan(["complete"], "accept.tolerance = '20%FS'")
    (tmp_path / "out" / "unmounted").symlink_to(tmp_path / "absent")
    assert main(["run", plan, "--workers", "1"]) == 2
    assert "unmounted" in capsys.readouterr().err


def test_prediction_missing_for_second_model_exits_2(write_plan, capsys):
    prediction = "predict = { at = { power = 40 }, predicted = { first = 100 } }"
    assert main(["run", write_plan(["first", "second"], prediction), "--workers", "1"]) == 2
    assert "second: predict 1: predicted has no value" in capsys.readouterr().err


def test_summary_shows_an_error_of_every_model(run_cases, make_case, pulse):
    absent = {f"model {index}": f"absent_{index}_{{power}}.csv" for index in range(5)}
    assessment = run_cases([make_case(p, simulation={"ok": p * pulse} | absent) for p in (1, 2)])
    assert len(assessment.errors) == 10
    for model in absent:
        assert f"NOT DONE      {model}: case 'power = 1'" in assessment.summary()


@pytest.mark.parametrize("error_type", [IndexError, ValueError, TypeError])
def test_internal_error_in_a_case_exits_4(write_plan, monkeypatch, capsys, error_type):
    def raise_error(*args, **keywords):
        raise error_type("injected bug")

    monkeypatch.setattr(bv.Result, "diagnosis", raise_error)
    assert main(["run", write_plan(["first", "second"]), "--workers", "1"]) == 4
    assert "injected bug" in capsys.readouterr().err


@pytest.mark.parametrize("error_type", [MemoryError, PermissionError, bv.InputError])
def test_input_or_resource_error_affects_only_its_case(
    run_cases, make_case, monkeypatch, error_type
):
    errors, diagnosis = [error_type("injected")], bv.Result.diagnosis

    def raise_error_once(*args):
        if errors:
            raise errors.pop()
        return diagnosis(*args)

    monkeypatch.setattr(bv.Result, "diagnosis", raise_error_once)
    first, second = run_cases([make_case(1), make_case(2)]).cases.values()
    assert "injected" in first.error
    assert second.result


def build_failing_model(runs, time):
    raise KeyError("user's mistake")


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [build_failing_model, {"reference": partial(build_failing_model)}]
)
def test_error_in_model_function_affects_only_its_case(run_cases, make_case, pulse, model):
    failing_case = make_case(1, reference=[pulse, 1.1 * pulse, 0.95 * pulse], model=model)
    first, second = run_cases([failing_case, make_case(2)]).cases.values()
    assert "user's mistake" in first.error
    assert second.result


@contextmanager
def start_long_run(example_path):
    """Yield a ``run --workers 2`` process and its workers, which inherit its output pipes.

    So ``communicate`` returns only after the workers have exited too.
    """
    plan = example_path.with_name("long.toml")
    plan.write_text(
        "".join(
            f"[[case]]\nat.index = {index}\n"
            "reference = 'tests/20kW_run*.csv'\nsimulation = 'model/20kW.csv'\n"
            for index in range(300)
        )
    )
    command = [sys.executable, "-m", "bayesval", "run", str(plan), "--workers", "2"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, text=True, process_group=0) as process:
        try:
            yield process, wait_for_workers(process, 2)
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def wait_for_workers(process, worker_count):
    """Return the children of ``process`` once ``worker_count`` of them have started a case."""
    parent = psutil.Process(process.pid)
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        # A worker imports SciPy for its first case. Until exec, a child has the parent's modules.
        workers = [
            child
            for child in parent.children()
            if any("/scipy/" in region.path for region in child.memory_maps())
            and child.cmdline() != parent.cmdline()
        ]
        if len(workers) == worker_count:
            return workers
        time.sleep(0.05)
    pytest.fail("the workers did not start")


@pytest.mark.skipif(sys.platform != "linux", reason="needs psutil's memory_maps and process groups")
def test_sigterm_ends_all_workers(example_path):
    with start_long_run(example_path) as (process, workers):
        process.terminate()
        assert process.communicate(timeout=TIMEOUT_SECONDS) == ("", "")
    assert process.returncode == 128 + signal.SIGTERM
    for worker in workers:
        with suppress(psutil.NoSuchProcess):  # a zombie that awaits init has no memory left
            assert worker.memory_info().rss == 0


@pytest.mark.skipif(sys.platform != "linux", reason="needs psutil's memory_maps and process groups")
def test_killed_worker_prints_one_line_and_exits_2(example_path):
    with start_long_run(example_path) as (process, workers):
        workers[0].kill()
        stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    assert (process.returncode, stdout) == (2, "")
    [line] = stderr.splitlines()
    assert line.startswith("bayesval: a worker process was killed")
