"""Methods × scenarios × run counts × replications, in parallel and resumably."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import product
from os import PathLike
from typing import TYPE_CHECKING, cast

import numpy as np

from bayesval import size_limits
from bayesval.arguments import require_count
from bayesval.errors import InputError
from bayesval.parallel import Client, check_workers, open_workers
from bayesval.progress import open_progress_bar
from bayesval.studies.checkpoint import open_checkpoint
from bayesval.studies.interface import Method, ScoreFunction, as_method
from bayesval.studies.scenarios import Scenario
from bayesval.studies.trials import CellKey, Cells, RunCounts, Trial, TrialOptions, run_trial
from bayesval.studies.validation import Validation

if TYPE_CHECKING:
    import xarray as xr

_MAX_CELLS = 10_000_000


def run_study(
    methods: Mapping[str, Method | ScoreFunction | str],
    scenarios: Mapping[str, Scenario],
    *,
    runs: Sequence[int | tuple[int, int]] = (3, 5, 10, 30),
    replications: int = 100,
    permutations: int = 199,
    random_seed: int = 0,
    workers: int | None = None,
    client: Client | None = None,
    checkpoint: str | PathLike[str] | None = None,
    progress: bool = True,
) -> "xr.Dataset":
    """Generate many data sets from each scenario, and assess each with every method.

    A data set depends only on ``random_seed``, the scenario and its name, the run counts and the
    replication index. It does not depend on ``workers`` or on the other cells of the study.

    Parameters
    ----------
    methods : dict
        By name: a `Method`, a function that `Score` accepts, or the name of a metric. A
        `Validation` also compares its intervals and its verdict with the truth.
    scenarios : dict
        Each `Scenario`, by name.
    runs : sequence of int or of (int, int), default (3, 5, 10, 30)
        The numbers of runs on each side, or (reference, simulation) pairs. The pair (3, 30) is
        labelled "3+30". For a simulation without scatter, see `Scenario.deterministic`.
    replications : int, default 100
        The number of data sets for each scenario and entry of ``runs``.
    permutations : int, default 199
        The number of permutations for each p-value. With 0, only scores are computed.
    random_seed : int, default 0
        The seed for all data sets and permutations.
    workers : int, optional
        The number of local processes. By default, one for each core.
    client : distributed.Client, optional
        A Dask cluster to run on, instead of local processes.
    checkpoint : str or path, optional
        A file that stores finished cells, so that the same call resumes. Cells are reused only if
        the method, the scenario, the options and all installed versions are unchanged, and a
        recomputed sample of them is identical. Failed cells are retried.
    progress : bool, default True
        Whether to show a progress bar, in a terminal or a notebook.

    Returns
    -------
    xarray.Dataset
        ``score``, ``p_value``, ``accepted`` (1 or 0) and ``error``, over the dimensions ``metric``
        (the method), ``scenario``, ``runs`` and ``replication``. Where a method raised, ``error``
        holds the message and the other variables are NaN.

        A `Validation` adds ``value``, ``low``, ``high``, ``truth`` and ``covered`` for each
        ``quantity``. It also adds the ``decision``, whether the truth ``meets`` the requirements,
        and whether any sampling ``converged``.

    Raises
    ------
    bayesval.parallel.WorkerError
        If a worker process is killed, for example for lack of memory.

    See Also
    --------
    rate_table, coverage_table, plot_study

    Examples
    --------
    >>> from bayesval import studies
    >>> methods = {"theil": studies.METHODS["theil"]}
    >>> scenarios = {"biased": studies.discrepancy("bias", 5)}
    >>> study = studies.run_study(methods, scenarios, runs=[3, 5], replications=5, workers=1)
    >>> study["p_value"].shape
    (1, 1, 2, 5)
    """
    run_counts = _parse_run_counts(runs)
    _check_entries(
        "methods",
        methods,
        lambda value: callable(value) or isinstance(value, (Method, str)),
        "a Method, a function or a metric",
    )
    _check_entries("scenarios", scenarios, lambda value: isinstance(value, Scenario), "a Scenario")
    require_count("replications", replications, 1)
    cell_count = len(methods) * len(scenarios) * len(run_counts) * replications
    size_limits.require_at_most(
        _MAX_CELLS, cell_count, "cells", "lower replications, or split the study"
    )
    check_workers(workers, client)
    options = TrialOptions(
        permutations=require_count("permutations", permutations, 0, size_limits.DRAWS),
        random_seed=require_count("random_seed", random_seed, 0),
    )
    resolved_methods = {name: as_method(method) for name, method in methods.items()}
    needs_truth = any(isinstance(method, Validation) for method in resolved_methods.values())
    truths = {name: scenario.truth() if needs_truth else () for name, scenario in scenarios.items()}
    trials = map(Trial._make, product(scenarios, run_counts, range(replications)))
    keys = list(map(CellKey._make, product(methods, trials)))

    with (
        nullcontext()
        if checkpoint is None
        else open_checkpoint(checkpoint, resolved_methods, scenarios, options) as store,
        open_workers(workers, client) as starmap,
    ):

        def compute_cells(requested_keys: Iterable[CellKey], label: str) -> Iterator[Cells]:
            methods_by_trial: dict[Trial, dict[str, Method]] = defaultdict(dict)
            for name, trial in requested_keys:
                methods_by_trial[trial][name] = resolved_methods[name]
            tasks = (
                (
                    trial,
                    scenarios[trial.scenario_name],
                    truths[trial.scenario_name],
                    subset,
                    options,
                )
                for trial, subset in methods_by_trial.items()
            )
            trial_count = len(methods_by_trial)
            with open_progress_bar(label, trial_count, progress and trial_count > 0) as advance:
                for trial_cells in starmap(run_trial, tasks):
                    yield trial_cells
                    advance(1)

        cells = (
            store.load_cells(keys, lambda sample: compute_cells(sample, "Checks")) if store else {}
        )
        for trial_cells in compute_cells((key for key in keys if key not in cells), "Trials"):
            if store:
                store.save_cells(trial_cells)
            cells |= trial_cells

    from bayesval.studies.dataset import build_dataset

    if errors := [
        f"{key.method_name}: {cells[key]}" for key in keys if isinstance(cells[key], str)
    ]:
        warnings.warn(f"{len(errors)} cells failed; see `error`. First, {errors[0]}", stacklevel=2)
    return build_dataset(
        [cells[key] for key in keys], resolved_methods, list(scenarios), runs, replications
    ).assign_attrs(options._asdict())


def _parse_run_counts(runs: Sequence[RunCounts]) -> list[RunCounts]:
    """Validate ``runs``. Equal counts become one, so that (5, 5) gets the same seeds as 5."""
    run_counts: list[RunCounts] = []
    for entry in runs if isinstance(runs, Sequence) or np.ndim(runs) else []:
        is_pair = isinstance(entry, tuple | list) or np.ndim(entry)
        counts = [
            require_count("runs", count, 1, size_limits.RUNS)
            for count in (cast("Iterable[int]", entry) if is_pair else (entry, entry))
        ]
        if len(counts) != 2:
            raise InputError(f"runs takes counts and (reference, simulation) pairs, not {entry!r}")
        run_counts.append(counts[0] if counts[0] == counts[1] else (counts[0], counts[1]))
    if not run_counts or len(set(run_counts)) < len(run_counts):
        raise InputError(f"runs must list distinct numbers of runs, not {runs!r}")
    return run_counts


def _check_entries(
    parameter: str, entries: object, is_valid: Callable[[object], bool], description: str
) -> None:
    if not isinstance(entries, Mapping) or not entries:
        raise InputError(f"{parameter} must be a dictionary with at least one entry")
    for name, value in entries.items():
        if not isinstance(name, str) or isinstance(value, type) or not is_valid(value):
            raise InputError(f"{parameter}[{name!r}] must be {description}, with a string as key")
