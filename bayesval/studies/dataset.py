"""A study's cells as one labelled dataset."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr

from bayesval.inference.estimate import CREDIBILITY
from bayesval.studies.interface import Method
from bayesval.studies.trials import Cell, RunCounts
from bayesval.studies.validation import RELATIVE_TOLERANCE, Validation

_INTERVAL_VARIABLES = "value", "low", "high", "truth"


def build_dataset(
    cells: Sequence[Cell | str],
    methods: Mapping[str, Method],
    scenario_names: Sequence[str],
    runs: Sequence[RunCounts],
    replications: int,
) -> xr.Dataset:
    """Label ``cells``, which are in row-major order of the other arguments.

    A string is the error message of a failed cell.
    """
    labels = ["+".join(map(str, np.ravel(entry))) if np.ndim(entry) else entry for entry in runs]
    has_pairs = any(map(np.ndim, runs))
    coords = {
        "metric": list(methods),  # not "method", which is a keyword of xarray's sel
        "scenario": list(scenario_names),
        "runs": np.array(labels, object) if has_pairs else labels,
        "replication": list(range(replications)),
    }
    study = xr.Dataset(coords=coords)
    dims, shape = tuple(coords), tuple(study.sizes[dim] for dim in coords)

    def add_variable(name: str, values: Sequence[object], dtype: type = float) -> None:
        study[name] = dims, np.array(values, dtype).reshape(shape)

    for name in "score", "p_value", "accepted":
        add_variable(name, [getattr(cell, name, None) for cell in cells])
    add_variable("error", [cell if isinstance(cell, str) else "" for cell in cells], object)
    if has_pairs:
        count_pairs = np.array([np.broadcast_to(entry, 2) for entry in runs])
        study.coords["reference_runs"] = "runs", count_pairs[:, 0]
        study.coords["simulation_runs"] = "runs", count_pairs[:, 1]

    validations = [method for method in methods.values() if isinstance(method, Validation)]
    if not validations:
        return study
    records = [
        json.loads("{}" if isinstance(cell, str) else cell.validation_json) for cell in cells
    ]
    add_variable("converged", [record.get("converged") for record in records])
    if any(method.requirements for method in validations):
        add_variable("decision", [record.get("decision", "") for record in records], object)
        add_variable("meets", [record.get("meets") for record in records])
    if quantities := list(dict.fromkeys(name for method in validations for name in method.metrics)):
        missing = [np.nan] * len(_INTERVAL_VARIABLES)
        intervals = [
            [record.get("intervals", {}).get(quantity, missing) for quantity in quantities]
            for record in records
        ]
        study.coords["quantity"] = quantities
        study.coords["prob"] = (
            "metric",
            [getattr(method, "prob", np.nan) for method in methods.values()],
        )
        for name, values in zip(
            _INTERVAL_VARIABLES, np.moveaxis(np.array(intervals), -1, 0), strict=True
        ):
            study[name] = (*dims, "quantity"), values.reshape(*shape, -1)
        _add_coverage(study)
    return study


def _add_coverage(study: xr.Dataset) -> None:
    # The credibility's interval is for its expected value, which the other replications estimate.
    value, count = study["value"], study["value"].count("replication")
    leave_one_out_mean = (value.sum("replication") - value) / (count - 1).where(count > 1)
    truth = study["truth"].where(study["quantity"] != CREDIBILITY, leave_one_out_mean)
    low, high = study["low"], study["high"]
    rounding_error = RELATIVE_TOLERANCE * (abs(low) + abs(high))
    is_covered = (low - rounding_error <= truth) & (truth <= high + rounding_error)
    study.update({"truth": truth, "covered": is_covered.where((low + truth).notnull())})
