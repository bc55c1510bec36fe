"""Match the columns of each run to a common list of channels."""

from collections.abc import Sequence
from dataclasses import replace

from bayesval.data.names import (
    find_first_alternative,
    find_name_indices,
    get_name_stem,
    is_channel_name,
    is_pattern,
    list_alternatives,
    normalise_name,
    translate_name,
)
from bayesval.data.notes import Notes, format_available_columns
from bayesval.data.runs import Run, Trace
from bayesval.errors import InputError
from bayesval.messages import Option
from bayesval.text import format_list

type TracesByChannel = dict[str, Trace]


def match_channels(
    sides: Sequence[Sequence[Run]], requests: tuple[str, ...], notes: Sequence[Notes]
) -> tuple[tuple[str, ...], list[list[Run]]]:
    """Give every run the same channels in the same order.

    Parameters
    ----------
    sides
        The reference's runs, then each simulation's.
    requests
        The ``value`` option; if empty, all columns are channels.
    notes
        One per side.

    Returns
    -------
    tuple
        The channel names, and the runs with one trace per channel.
    """
    runs = [run for side in sides for run in side]
    _reject_unmatched_requests(runs, requests)
    # A request that selected runs from the columns of a table does not also select channels.
    run_columns = [run.columns[0] for run in runs if _is_run_column(run)]
    if all(run.traces for run in runs):
        requests = tuple(
            request
            for request in requests
            if request == "*" or not find_name_indices(request, run_columns)
        )
    selections = [
        [(run, _select_traces(run, requests, index == 0, runs)) for run in side]
        for index, side in enumerate(sides)
    ]
    # The first run that has channel names defines the names and their order.
    template_run, template_traces = max(
        (selection for side in selections for selection in side),
        key=lambda selection: _has_names(selection[1]),
    )
    matched_sides = []
    for side, side_selections, side_notes in zip(sides, selections, notes, strict=True):
        if not requests:
            _reject_mixed_quantities(side)
        matched_sides.append(
            [
                _order_traces(run, traces, template_run, template_traces, side_notes)
                for run, traces in side_selections
            ]
        )
    return tuple(template_traces), matched_sides


def _has_names(traces: TracesByChannel) -> bool:
    return any(trace.has_name for trace in traces.values())


def _is_run_column(run: Run) -> bool:
    """Return whether ``run`` comes from a table that has one column per run."""
    return run.has_channel_traces and len(run.traces) == 1 and run.columns[0] != run.traces[0].name


def _is_unnamed_array(run: Run, channel_count: int) -> bool:
    return len(run.traces) == channel_count and not any(trace.has_name for trace in run.traces)


def _reject_unmatched_requests(runs: list[Run], requests: tuple[str, ...]) -> None:
    """Require each requested name in some run, except an alternative if no run has more columns."""
    if all(not run.source and _is_unnamed_array(run, len(requests)) for run in runs):
        return  # the requests assign names to the channels
    columns = list(dict.fromkeys(name for run in runs for name in run.columns))
    has_extra_columns = any(len(run.columns) > len(requests) for run in runs)
    for request in requests:
        names = list_alternatives(request)[1:]
        unmatched = [name for name in names or [request] if not find_name_indices(name, columns)]
        is_required = has_extra_columns or len(unmatched) >= len(names)
        if unmatched and is_required and not find_name_indices(request, columns):
            raise InputError(
                f"value: no column is named {unmatched[0]!r}; {format_available_columns(columns)}"
            )


def _select_traces(
    run: Run, requests: tuple[str, ...], is_reference: bool, all_runs: list[Run]
) -> TracesByChannel:
    """Return the requested traces of ``run``, keyed by the reference's name for each."""
    traces, names = run.traces, [trace.name for trace in run.traces]
    if not requests:
        return dict(zip(names, traces, strict=True))
    if traces and not any(trace.has_name for trace in traces):
        indices = [i for request in requests for i in find_first_alternative(request, names)[1]]
        if indices:
            return {names[i]: traces[i] for i in indices}
        if len(traces) == len(requests) and not any(map(is_pattern, requests)):
            names = [request.split("=")[0] for request in requests]
        return dict(zip(names, traces, strict=True))
    selected: TracesByChannel = {}
    for request in requests:
        pattern, indices = find_first_alternative(request, names, is_reference)
        if not indices and len(requests) == 1 and _can_substitute_column(run, request, all_runs):
            return {names[0]: traces[0]}
        if not indices:
            raise InputError(
                t"{run.location} has no column {request!r}; "
                t"{format_available_columns(run.columns)}. To pair columns whose names differ, "
                t"set {Option('value')} to REFERENCE=SIMULATION"
            )
        target = pattern if pattern == request else request.split("=")[0].strip()
        for i in indices:
            name = names[i] if pattern == target else translate_name(names[i], pattern, target)
            if selected.setdefault(name, traces[i]) is not traces[i]:
                raise InputError(f"{run.location}: value {request!r} matches several columns")
    return selected


def _can_substitute_column(run: Run, request: str, all_runs: list[Run]) -> bool:
    """Return whether the only column of ``run`` may be the one that others name ``request``."""
    if len(run.columns) != 1:
        return False
    matching = [other for other in all_runs if find_first_alternative(request, other.columns)[1]]
    return bool(matching) and not any(
        find_name_indices(run.columns[0], other.columns) for other in matching
    )


def _reject_mixed_quantities(side: Sequence[Run]) -> None:
    """Reject single-channel runs whose names denote different quantities, as mass and force do."""
    names = {
        run: run.traces[0].name for run in side if len(run.traces) == 1 and run.traces[0].has_name
    }
    # The digits of Force1 and Force2 may number the runs, but CH1 and CH2 are two sensors.
    runs_by_quantity = {
        normalise_name(name)
        if run.has_channel_traces or is_channel_name(name)
        else get_name_stem(name): run
        for run, name in names.items()
    }
    if len(runs_by_quantity) > 1:
        first, second, *_ = runs_by_quantity.values()
        raise InputError(
            t"{first.location} contains {names[first]!r} but {second.location} contains "
            t"{names[second]!r}; pick the files of one quantity or, if these are the same, set "
            t"{Option('value', f'{names[first]}={names[second]}')}"
        )


def _order_traces(
    run: Run,
    traces: TracesByChannel,
    template_run: Run,
    template_traces: TracesByChannel,
    notes: Notes,
) -> Run:
    """Return ``run`` with ``traces`` in the order of ``template_traces``."""
    channels = list(template_traces)
    if len(traces) == len(channels) and (len(channels) == 1 or not _has_names(traces)):
        ordered = list(traces.values())
        if len(channels) > 1 and _has_names(template_traces):
            notes.add(
                f"Took the channels that have no names to be {format_list(channels)}, in order."
            )
    elif not _has_names(traces) and not _has_names(template_traces):
        raise InputError(
            f"the shapes do not match: the number of channels is {len(channels)} in "
            f"{template_run.location} but {len(traces)} in {run.location}"
        )
    else:
        normalised_traces = {normalise_name(name): trace for name, trace in traces.items()}
        matches = {
            name: traces.get(name, normalised_traces.get(normalise_name(name))) for name in channels
        }
        ordered = [trace for trace in matches.values() if trace is not None]
        if len(set(ordered)) < len(channels) or len(traces) > len(channels):
            missing = [name for name, trace in matches.items() if trace is None]
            extra = [name for name, trace in traces.items() if trace not in ordered]
            incomplete, complete = (run, template_run) if missing else (template_run, run)
            raise InputError(
                t"{incomplete.location} has no channel {format_list(missing or extra, most=10)}, "
                t"which {complete.location} has; it has "
                t"{format_list(list(incomplete.columns), most=10)}. "
                t"Select the channels with {Option('value')}, as NAME, a pattern, "
                t"or REFERENCE=SIMULATION"
            )
    for trace, template in zip(ordered, template_traces.values(), strict=True):
        if trace.has_name and normalise_name(trace.name) != normalise_name(template.name):
            for checked_run, name in (run, template.name), (template_run, trace.name):
                is_non_numeric = find_name_indices(name, checked_run.non_numeric_columns)
                if is_non_numeric and traces.keys() != template_traces.keys():
                    raise InputError(
                        t"{checked_run.location}: column {name!r} holds no values to compare; to "
                        t"use another column, set {Option('value')} to REFERENCE=SIMULATION"
                    )
            notes.add("Paired columns whose names differ", f"{template.name} with {trace.name}")
    return replace(run, traces=tuple(ordered))
