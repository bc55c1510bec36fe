"""Tests synchronise on pipes. Timeouts only turn a deadlock into a failure."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import pytest

from bayesval.errors import InputError
from bayesval.parallel import WorkerError, open_workers

TIMEOUT_SECONDS = 120

BLOCKING_SCRIPT = """
import os, signal, time
from bayesval.parallel import WorkerError, open_workers

def block():
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(600)

# Background jobs and nohup pass these signals on as ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
try:
    with open_workers(2, None) as starmap:
        list(starmap(block, [()] * 40))
except (KeyboardInterrupt, WorkerError) as error:
    print(type(error).__name__, error)
"""


@contextmanager
def start_blocked_parent():
    """Yield a process and the PIDs of its two workers, once both are in a task.

    Workers and resource trackers inherit its pipes, so `communicate` returns only after all exit.
    """
    with subprocess.Popen(
        [sys.executable, "-c", BLOCKING_SCRIPT],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
    ) as parent:
        try:
            yield parent, [int(parent.stdout.readline()) for _ in range(2)]
        finally:
            if parent.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(parent.pid, signal.SIGKILL)


def run_tasks(function, tasks, workers=2, client=None, **options):
    with open_workers(workers, client, **options) as starmap:
        return list(starmap(function, tasks))


@pytest.mark.parametrize("workers", [1, 2])
def test_starmap_returns_every_result(workers):
    assert sorted(run_tasks(pow, [(n, 2) for n in range(50)], workers)) == [n**2 for n in range(50)]


def test_single_task_runs_in_calling_process():
    assert run_tasks(os.getpid, [()], task_count=1) == [os.getpid()]
    assert run_tasks(os.getpid, [()]) != [os.getpid()]


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_all_processes_exit_with_parent(signal_number):
    with start_blocked_parent() as (parent, _):
        parent.send_signal(signal_number)
        assert "Traceback" not in parent.communicate(timeout=TIMEOUT_SECONDS)[1]
    assert parent.returncode == -signal_number


@pytest.mark.parametrize("send_signal", [os.kill, os.killpg])
def test_ctrl_c_stops_all_processes_silently(send_signal):
    with start_blocked_parent() as (parent, _):
        send_signal(parent.pid, signal.SIGINT)
        assert parent.communicate(timeout=TIMEOUT_SECONDS) == ("KeyboardInterrupt \n", "")


def test_killed_worker_raises_worker_error_without_traceback():
    with start_blocked_parent() as (parent, worker_pids):
        os.kill(worker_pids[0], signal.SIGKILL)
        stdout, stderr = parent.communicate(timeout=TIMEOUT_SECONDS)
    assert stdout.startswith("WorkerError a worker process was killed")
    assert "fewer workers" in stdout
    assert stderr == ""


def test_task_error_keeps_type_and_traceback():
    def reject_input():
        raise InputError("invalid input")

    with pytest.raises(InputError, match="invalid input") as raised:
        run_tasks(reject_input, [()] * 20)
    assert "in reject_input" in str(raised.value.__cause__)


def test_pickling_failure_is_not_a_worker_error():
    with pytest.raises(pickle.PicklingError):
        run_tasks(id, [(threading.Lock(),)])


def test_local_workers_install_no_handlers_and_do_not_import_distributed():
    script = """
import signal, sys
from bayesval.parallel import open_workers

handlers = list(map(signal.getsignal, signal.valid_signals()))
with open_workers(2, None) as starmap:
    list(starmap(abs, [(1,)]))
    assert handlers == list(map(signal.getsignal, signal.valid_signals()))
assert "distributed" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=TIMEOUT_SECONDS)


@pytest.mark.slow
def test_killed_dask_worker_raises_worker_error():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=1, scheduler_kwargs={"allowed_failures": 0}, **options) as cluster,
        Client(cluster) as client,
        pytest.raises(WorkerError, match="memory_limit"),
    ):
        run_tasks(signal.raise_signal, [(signal.SIGKILL,)], workers=None, client=client)


@pytest.mark.parametrize(
    ("workers", "client", "message"),
    [
        (0, None, "workers"),
        (True, None, "workers"),
        (1_001, None, "workers"),
        (2, object(), "not both"),
        (None, "cluster", "client must be a distributed.Client"),
    ],
)
def test_invalid_arguments_are_rejected(workers, client, message):
    with pytest.raises(InputError, match=message):
        run_tasks(abs, [], workers, client)
