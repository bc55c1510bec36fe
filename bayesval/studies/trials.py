"""The unit of work of a study: generate both sides' runs once, and apply every method to them."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bayesval.data.curves import CurveDraws
from bayesval.errors import InputError
from bayesval.studies.interface import Assessment, Method
from bayesval.studies.scenarios import Scenario
from bayesval.studies.validation import Validation

type RunCounts = int | tuple[int, int]
"""The run count of both sides, or (reference, simulation) counts."""


class TrialOptions(NamedTuple):
    """The options that all trials of a study share."""

    permutations: int
    random_seed: int


class Trial(NamedTuple):
    """The coordinates of one generated data set. Its seeds derive from the fields' ``repr``."""

    scenario_name: str
    run_counts: RunCounts
    replication: int


class CellKey(NamedTuple):
    """The coordinates of a cell."""

    method_name: str
    trial: Trial


class Cell(NamedTuple):
    """One method's result on one trial, in built-in types that round-trip through JSON."""

    score: float
    p_value: float | None
    accepted: bool | None
    validation_json: str  # a Validation's intervals and verdict; as text, NaN equals NaN


type Cells = dict[CellKey, Cell | str]
"""A string is the error message of a failed cell."""


def run_trial(
    trial: Trial,
    scenario: Scenario,
    truth: Sequence[CurveDraws],
    methods: Mapping[str, Method],
    options: TrialOptions,
) -> Cells:
    """Return a cell for each of ``methods``. Only a `Validation` reads ``truth``."""
    from threadpoolctl import threadpool_limits

    entropy = hashlib.sha256(repr((options.random_seed, *trial)).encode()).digest()
    data_seed, test_seed = int.from_bytes(entropy[:16]), int.from_bytes(entropy[16:20])
    test_options = options._replace(random_seed=test_seed)._asdict()
    counts = trial.run_counts if isinstance(trial.run_counts, tuple) else (trial.run_counts,)
    cells: Cells = {}
    with threadpool_limits(1):  # the thread count can change the last digit of a sum
        sides = scenario.draw(*counts, random_seed=data_seed)
        for name, method in methods.items():
            # Copy the arrays, because a method may modify its arguments.
            reference, simulation, time = map(np.array, (*sides, scenario.time))
            try:
                assessment, record = (
                    method.assess_against_truth(
                        truth, reference, simulation, time=time, **test_options
                    )
                    if isinstance(method, Validation)
                    else (method.assess(reference, simulation, time=time, **test_options), {})
                )
                cells[CellKey(name, trial)] = _create_cell(assessment, record)
            except Exception as error:
                cells[CellKey(name, trial)] = f"{type(error).__name__}: {error}"
    return cells


def _create_cell(assessment: Assessment, record: Mapping[str, object]) -> Cell:
    score = float(assessment.score)
    p_value = None if assessment.p_value is None else float(assessment.p_value)
    if np.isnan(score) or not (p_value is None or 0 <= p_value <= 1):
        raise InputError(f"assess must return a score and a p-value in [0, 1], not {assessment}")
    accepted = None if assessment.accepted is None else bool(assessment.accepted)
    return Cell(score, p_value, accepted, json.dumps(record))
