"""Extract the measurement uncertainty columns from the reference runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayesval.data.amounts import AmountCurve, is_amount
from bayesval.data.names import find_name_indices
from bayesval.data.notes import format_available_columns
from bayesval.data.runs import Run, Trace
from bayesval.data.units import find_conversion
from bayesval.errors import InputError


def get_uncertainty_column_names(uncertainty: object) -> tuple[str, ...]:
    """Return the strings in ``measurement_uncertainty`` that are column names, not amounts."""
    entries = uncertainty.values() if isinstance(uncertainty, Mapping) else [uncertainty]
    names = (entry for entry in entries if isinstance(entry, str) and not is_amount(entry))
    return tuple(dict.fromkeys(names))


def extract_uncertainty_traces(
    runs: Sequence[Run], names: tuple[str, ...]
) -> tuple[list[Run], dict[str, list[Trace]]]:
    """Return ``runs`` without the columns ``names``, and for each name one trace per run."""
    remaining_runs = []
    traces_by_name: dict[str, list[Trace]] = {name: [] for name in names}
    for run in runs:
        for name in names:
            indices = find_name_indices(name, [trace.name for trace in run.traces])
            if len(indices) != 1 or len(run.traces) <= len(names):
                raise InputError(
                    f"measurement_uncertainty: {name!r} is neither an amount, such as 2 or 10%, "
                    f"nor one column beside the values in {run.location}; "
                    f"{format_available_columns(run.columns)}"
                )
            traces_by_name[name].append(run.traces[indices[0]])
        extracted = {traces[-1]: traces[-1].name for traces in traces_by_name.values()}
        traces = tuple(trace for trace in run.traces if trace not in extracted)
        columns = tuple(name for name in run.columns if name not in extracted.values())
        remaining_runs.append(replace(run, traces=traces, columns=columns))
    return remaining_runs, traces_by_name


def resolve_uncertainty_columns(
    uncertainty: object,
    traces_by_name: Mapping[str, Sequence[Trace]],
    original_runs: Sequence[Run],
    converted_runs: Sequence[Run],
) -> object:
    """Replace each column name in ``uncertainty`` with that column's mean over the runs.

    Times are mapped from ``original_runs`` to ``converted_runs``, which share an origin and unit.
    """
    if isinstance(uncertainty, Mapping):
        return {
            key: resolve_uncertainty_columns(entry, traces_by_name, original_runs, converted_runs)
            for key, entry in uncertainty.items()
        }
    if not (isinstance(uncertainty, str) and uncertainty in traces_by_name):
        return uncertainty
    traces = traces_by_name[uncertainty]
    unit, curves = traces[0].unit, []
    for trace, original, converted in zip(traces, original_runs, converted_runs, strict=True):
        if (coefficients := find_conversion(trace.unit, unit)) is None:
            raise InputError(
                f"{original.location}: {uncertainty} is in {trace.unit}, "
                f"which cannot be converted to {unit}"
            )
        time, values = trace.drop_missing()
        time = np.interp(time, original.traces[0].time, converted.traces[0].time)
        curves.append((time, coefficients[0] * values))  # a difference has no unit offset
    time, values = curves[0]
    if len(curves) > 1:
        values = np.mean([np.interp(time, *curve) for curve in curves], axis=0)
    return AmountCurve(time, values, unit)
