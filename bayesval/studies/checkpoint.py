"""Finished cells on disk. SQLite survives a kill during a write, and stores nothing executable."""

import json
import random
import sqlite3
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import product
from os import PathLike

from bayesval.errors import InputError
from bayesval.studies.fingerprint import compute_digest, compute_environment_digest
from bayesval.studies.trials import Cell, CellKey, Cells, TrialOptions
from bayesval.text import format_list


@dataclass(frozen=True)
class Checkpoint:
    """Cells, stored under their coordinates and the digest of the code and values behind them."""

    database: sqlite3.Connection
    digests: Mapping[tuple[str, str], str]  # by method name and scenario name
    options: TrialOptions

    def save_cells(self, cells: Cells) -> None:
        """Store the cells that did not fail, and return once they are on disk."""
        rows = [
            (*self._get_primary_key(key), json.dumps(cell))
            for key, cell in cells.items()
            if isinstance(cell, Cell)
        ]
        with self.database:
            self.database.executemany(
                "INSERT OR REPLACE INTO bayesval_cells VALUES (?, ?, ?)", rows
            )

    def load_cells(
        self, keys: Sequence[CellKey], recompute: Callable[[Iterable[CellKey]], Iterable[Cells]]
    ) -> Cells:
        """Return the reusable cells among ``keys``, and warn of finished cells that are not.

        A random sample goes to ``recompute``. If any result differs, no cell is reusable.
        """
        cells: Cells = {}
        outdated_names = []
        for key in keys:
            coordinates, digest = self._get_primary_key(key)
            query = "SELECT digest, cell FROM bayesval_cells WHERE coordinates = ?"
            json_by_digest = dict(self.database.execute(query, [coordinates]))
            if digest in json_by_digest:
                cells[key] = Cell(*json.loads(json_by_digest[digest]))
            elif json_by_digest:
                outdated_names.append(key.method_name)
        if outdated_names:
            warnings.warn(
                f"checkpoint: {len(outdated_names)} cells of "
                f"{format_list(sorted(set(outdated_names)))} "
                "run again, because a method, a scenario, an imported module or an installed "
                "package has changed",
                stacklevel=3,
            )

        # One cell per method, scenario and run count; the sample differs from call to call.
        sample = {
            (key.method_name, key.trial.scenario_name, key.trial.run_counts): key
            for key in random.Random().sample(list(cells), len(cells))
        }
        changed_names = {
            key.method_name
            for trial_cells in recompute(sample.values())
            for key, cell in trial_cells.items()
            if cell != cells[key]
        }
        if not changed_names:
            return cells
        # The cause is unknown, so it may also affect the methods whose sampled cells agreed.
        with self.database:
            query = "DELETE FROM bayesval_cells WHERE digest = ?"
            self.database.executemany(query, zip(self.digests.values()))
        warnings.warn(
            "checkpoint: all cells run again, because recomputed cells of "
            f"{format_list(sorted(changed_names))} differ from the stored ones; an external input "
            "has changed, or a method draws random numbers without a seed",
            stacklevel=3,
        )
        return {}

    def _get_primary_key(self, key: CellKey) -> tuple[str, str]:
        coordinates = repr((key.method_name, *key.trial, *self.options))
        return coordinates, self.digests[key.method_name, key.trial.scenario_name]


@contextmanager
def open_checkpoint(
    path: str | PathLike[str],
    methods: Mapping[str, object],
    scenarios: Mapping[str, object],
    options: TrialOptions,
) -> Iterator[Checkpoint]:
    """Open or create the database at ``path``. Other tables in it are not modified."""
    environment_digest = compute_environment_digest()
    digests = {
        (method_name, scenario_name): compute_digest(
            (environment_digest, method_digest, scenario_digest)
        )
        for (method_name, method_digest), (scenario_name, scenario_digest) in product(
            _iterate_digests("methods", methods), _iterate_digests("scenarios", scenarios)
        )
    }
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database:
            database.execute(
                "CREATE TABLE IF NOT EXISTS bayesval_cells"
                " (coordinates TEXT, digest TEXT, cell TEXT, PRIMARY KEY (coordinates, digest))"
            )
            yield Checkpoint(database, digests, options)
    except sqlite3.DatabaseError as error:
        raise InputError(f"checkpoint: cannot use {path}: {error}") from error


def _iterate_digests(parameter: str, values: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    for name, value in values.items():
        try:
            yield name, compute_digest(value)
        except Exception as error:  # pickling runs the object's code, which may raise anything
            raise InputError(
                f"{parameter}[{name!r}] holds an object that cannot be pickled ({error}), so its "
                "changes cannot be detected; remove that object, or run without a checkpoint"
            ) from error
