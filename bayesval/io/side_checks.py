"""Checks that need the runs of every side."""

from collections.abc import Hashable, Sequence

import numpy as np

from bayesval.data.names import normalise_name
from bayesval.data.runs import Run, Runs
from bayesval.errors import InputError
from bayesval.io.run_source import RunSource
from bayesval.io.tables.options import ReadOptions
from bayesval.messages import Message, Option
from bayesval.text import format_list


def require_options_applied(runs: Sequence[Run], options: ReadOptions) -> None:
    """Raise if an option had no effect on any of ``runs``."""
    options.require_applied()
    times = options.times
    if times is not None and not any(np.array_equal(run.traces[0].time, times) for run in runs):
        raise InputError("time is an array, but every run has different times of its own")


def reject_shared_files(reference: Sequence[Run], simulation: Sequence[Run], label: str) -> None:
    """Raise if a run from a file is on both sides, unless each side is a single file."""
    if all(len({run.checksum for run in side}) == 1 for side in (reference, simulation)):
        return
    reference_by_fingerprint = {_compute_fingerprint(run): run for run in reference if run.source}
    for run in simulation:
        if run.source and (duplicate := reference_by_fingerprint.get(_compute_fingerprint(run))):
            alias = "" if duplicate.source == run.source else f" (as {duplicate.source})"
            raise InputError(
                f"{run.source} is in both the reference{alias} and {label}, and would be compared "
                "with itself; remove it from one side"
            )


def _compute_fingerprint(run: Run) -> Hashable:
    """Hash the selected columns, because one file may contain both sides."""
    # A re-saved copy has another checksum, so use the checksum only for constant runs, whose
    # values can be equal by chance.
    is_constant = all(np.nanmin(trace.values) == np.nanmax(trace.values) for trace in run.traces)
    checksum = run.checksum if is_constant else None
    return checksum, *(hash(trace.values.tobytes()) for trace in run.traces)


def describe_ambiguous_layout(
    sides: Sequence[Sequence[Run]], sources: Sequence[RunSource], options: ReadOptions
) -> Message | None:
    """Return a message if the columns of a side could be either runs or channels."""
    if options.layout or options.value or options.along == "arc":
        return None
    ambiguous_runs, confirmed_channel_sets = [], set()
    for runs, source in zip(sides, sources, strict=True):
        traces = runs[0].traces
        channel_set = frozenset(normalise_name(trace.name) for trace in traces)
        if (
            isinstance(source, Runs)
            or runs[0].has_channel_traces
            or (len(runs) > 1 and all(trace.has_name for trace in traces))
            or len({trace.unit for trace in traces if trace.unit}) > 1
        ):
            confirmed_channel_sets.add(channel_set)
        elif len(traces) > 1:
            ambiguous_runs.append((runs[0], channel_set))
    for run, channel_set in ambiguous_runs:
        if channel_set not in confirmed_channel_sets:
            return Message(
                t"{run.location}: are the columns {format_list(list(run.columns), most=30)} runs "
                t"or channels? Set {Option('layout')} to runs or channels, "
                t"or pick columns with {Option('value')}"
            )
    return None
