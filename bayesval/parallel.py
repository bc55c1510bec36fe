"""The executor of studies and plans: in this process, on local workers, or on a Dask cluster."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from functools import partial
from itertools import starmap
from queue import SimpleQueue
from threading import Thread
from typing import Protocol

from bayesval import size_limits
from bayesval.arguments import require_count
from bayesval.errors import InputError

_MAX_PENDING_TASKS = 2_000  # enough to saturate a cluster without holding a whole study in memory
_SINGLE_THREAD_ENVIRONMENT = {
    f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")
}
_PARENT_POLL_SECONDS = 0.2


class WorkerError(ChildProcessError):
    """A worker process terminated before it returned the result of its task."""


class Client(Protocol):
    """The part of ``distributed.Client`` that `open_workers` uses."""

    def get_executor(self, *, pure: bool) -> Executor: ...


class Starmap(Protocol):
    """Like ``itertools.starmap``, but the results come in any order."""

    def __call__[T](
        self, function: Callable[..., T], tasks: Iterable[tuple[object, ...]], /
    ) -> Iterator[T]: ...


def check_workers(workers: int | None, client: Client | None) -> None:
    """Raise `InputError` if ``workers`` or ``client`` is invalid, or if both are set."""
    if workers is not None:
        require_count("workers", workers, 1, size_limits.WORKERS)
        if client is not None:
            raise InputError("set workers or client, not both: a cluster has its own workers")
    if client is not None and not hasattr(client, "get_executor"):
        raise InputError(f"client must be a distributed.Client, not {client!r:.60}")


@contextmanager
def open_workers(
    workers: int | None, client: Client | None, *, task_count: int = sys.maxsize
) -> Iterator[Starmap]:
    """Yield a `Starmap`. Leaving the block cancels the unfinished tasks.

    Tasks run on ``client`` if it is set, and otherwise on ``workers`` local processes (by default
    one per core, and at most ``task_count``). With one worker they run in this process.
    """
    from joblib import cpu_count, effective_n_jobs

    check_workers(workers, client)
    if client is not None:
        yield from _connect_to_cluster(client)
    elif (worker_count := min(effective_n_jobs(workers or cpu_count()), task_count)) > 1:
        yield from _start_local_workers(worker_count)
    else:
        yield starmap


def _connect_to_cluster(client: Client) -> Iterator[Starmap]:
    from distributed import KilledWorker

    executor = client.get_executor(pure=False)
    try:
        yield partial(_map_unordered, executor, _MAX_PENDING_TASKS)
    except KilledWorker as error:
        raise WorkerError(
            "a task was killed on every Dask worker that ran it, probably for lack of memory; "
            "raise the workers' memory_limit, or see their logs"
        ) from error
    finally:
        executor.shutdown(wait=False)


def _start_local_workers(worker_count: int) -> Iterator[Starmap]:
    from joblib.externals.loky import ProcessPoolExecutor
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    # Not joblib's shared pool: the caller may be using it, and its workers keep the user's modules
    # as they were when first imported.
    executor = ProcessPoolExecutor(
        worker_count,
        initializer=_initialize_worker,
        initargs=(os.getpid(),),
        env=_SINGLE_THREAD_ENVIRONMENT,
    )
    try:
        # With more pending tasks than its queue holds, loky prints a traceback on shutdown.
        yield partial(_map_unordered, executor, 2 * worker_count)
    except TerminatedWorkerError as error:
        raise WorkerError(
            "a worker process was killed or crashed, probably for lack of memory; "
            "use fewer workers, or free some memory"
        ) from error
    finally:
        executor.shutdown(kill_workers=True)


def _map_unordered[T](
    executor: Executor,
    max_pending: int,
    function: Callable[..., T],
    tasks: Iterable[tuple[object, ...]],
) -> Iterator[T]:
    completed: SimpleQueue[Future[T]] = SimpleQueue()
    pending_count = 0
    for task in tasks:
        executor.submit(function, *task).add_done_callback(completed.put)
        pending_count += 1
        while pending_count == max_pending or not completed.empty():
            yield completed.get().result()
            pending_count -= 1
    for _ in range(pending_count):
        yield completed.get().result()


def _initialize_worker(parent_pid: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the parent kills its workers
    Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(_PARENT_POLL_SECONDS)
    os._exit(1)
