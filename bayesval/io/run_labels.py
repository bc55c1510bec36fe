"""Make run names unique, and apply the user's unit overrides."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from bayesval.data.names import find_name_indices
from bayesval.data.notes import Notes, format_available_columns
from bayesval.data.runs import Run
from bayesval.data.units import strip_unit_brackets
from bayesval.errors import InputError


def deduplicate_names(runs: list[Run], table_names: list[str]) -> list[Run]:
    """Resolve name collisions with the table name, then the directory name, then a number."""
    names = [run.name for run in runs]
    directory_names = [Path(run.source).parent.name for run in runs]
    for prefixes in table_names, directory_names:
        if len(set(names)) < len(names) and len(set(prefixes)) > 1:
            names = [
                name if name == prefix else f"{prefix}/{name}"
                for prefix, name in zip(prefixes, names, strict=True)
            ]
    counts: Counter[str] = Counter()
    for index, name in enumerate(names):
        while counts[names[index]]:
            counts[name] += 1
            names[index] = f"{name} ({counts[name]})"
        counts[names[index]] += 1
    return [replace(run, name=name) for run, name in zip(runs, names, strict=True)]


def apply_unit_overrides(
    runs: list[Run], units: Mapping[str, str], location: str, notes: Notes
) -> list[Run]:
    """Replace the unit of each column that matches a key of ``units``."""
    for pattern, unit in units.items():
        if not any(
            find_name_indices(pattern, [run.time_name, *_list_column_names(run)]) for run in runs
        ):
            choices = format_available_columns([runs[0].time_name, *runs[0].columns])
            raise InputError(f"units: {location} has no column {pattern!r}; {choices}")
        runs = [_replace_unit(run, pattern, strip_unit_brackets(unit), notes) for run in runs]
    return runs


def _list_column_names(run: Run) -> list[str]:
    return [*(trace.name for trace in run.traces), *run.columns]


def _replace_unit(run: Run, pattern: str, unit: str, notes: Notes) -> Run:
    indices = find_name_indices(pattern, [*(trace.name for trace in run.traces), run.time_name])
    previous_units = {trace.unit for index, trace in enumerate(run.traces) if index in indices}
    # A wildcard that matches value columns does not apply to the time column.
    if len(run.traces) in indices and (len(indices) == 1 or "*" not in pattern):
        previous_units.add(run.time_unit)
        run = replace(run, time_unit=unit)
    if previous_units - {"", unit}:
        notes.add(f"Took {pattern} to be in {unit}, although its label differs", run.name)
    traces = tuple(
        replace(trace, unit=unit) if index in indices else trace
        for index, trace in enumerate(run.traces)
    )
    return replace(run, traces=traces)
