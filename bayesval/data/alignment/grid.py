"""Choose the common time grid, and report every interval of the reference that it omits."""

from collections.abc import Mapping, Sequence

import numpy as np

from bayesval.data.alignment.gaps import STEP_TOLERANCE, find_long_gaps, format_max_gap_advice
from bayesval.data.notes import Notes, format_interval, to_option_value
from bayesval.data.runs import Run, Trace
from bayesval.errors import InputError
from bayesval.messages import Message, MessageSource, Option
from bayesval.size_limits import MIN_TIMES

_MIN_SIMULATION_COVERAGE = 0.9  # of the span common to all reference runs; less suggests a crash
_MIN_REFERENCE_COVERAGE = 0.25  # of the other reference runs' span; less suggests an aborted test
_MAX_MISSING_END_STEPS = 1.5  # at each end of a span
_MAX_MISSING_END_FRACTION = 0.005  # of the span, for a measured abscissa, whose ends are noisy
_ORIGIN_ADVICE = t"to count time from the start of each run, set {Option('origin', 'start')}"

type Span = tuple[float, float]


def choose_grid(
    sides: Sequence[Sequence[Run]], span: Span, max_gap: float | None, notes: Notes
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the reference's times within ``span`` that all runs cover, and the omissions."""
    reference, unit = sides[0], sides[0][0].time_unit
    run_spans = {run: get_run_span(run) for side in sides for run in side}
    start, end = _intersect_reference_spans({run: run_spans[run] for run in reference}, span)
    last_to_start, first_to_end = _find_limiting_runs(run_spans)
    low, high = max(start, run_spans[last_to_start][0]), min(end, run_spans[first_to_end][1])
    grid = _select_reference_times(reference, low, high)
    span_option = Option("span", (to_option_value(low), to_option_value(high)))
    advice: MessageSource = (
        t"; to compare only what all runs cover, pass {span_option}"
        if grid.size >= MIN_TIMES
        else ""
    )

    _require_coverage(list(run_spans), (start, end), high - low, _MIN_SIMULATION_COVERAGE, advice)
    typical_span, required_span = np.clip(_compute_reference_spans(reference), *span)
    _require_coverage(reference, typical_span, end - start, _MIN_REFERENCE_COVERAGE, advice)
    if grid.size < MIN_TIMES:
        raise InputError(
            f"too few times: the reference has {grid.size} from "
            f"{format_interval(low, high, unit)}, but at least {MIN_TIMES} are required"
        )

    omissions = []
    first, last = np.where(np.isfinite(span), span, required_span)
    is_measured = any(run.has_measured_abscissa for run in reference)
    end_tolerance = _MAX_MISSING_END_FRACTION * (last - first) if is_measured else 0
    for run, is_start, omitted, missing_length, step in (
        (last_to_start, True, (first, low), grid[0] - first, grid[1] - grid[0]),
        (first_to_end, False, (high, last), last - grid[-1], grid[-1] - grid[-2]),
    ):
        tolerance = max(_MAX_MISSING_END_STEPS * step, end_tolerance)
        if omitted[0] < omitted[1] and missing_length > tolerance:
            if np.isfinite(span[0] if is_start else span[1]):
                raise InputError(
                    t"{_describe_coverage(run)}, and not the whole span "
                    t"{format_interval(first, last, unit)}{advice}"
                )
            subject = f"the {'reference' if run in reference else 'simulation'}'s {run.name}"
            cause = f"before {subject} starts" if is_start else f"after {subject} ends"
            interval_text = format_interval(omitted[0], omitted[1], unit)
            omissions.append(t"Nothing was compared from {interval_text}, {cause}{advice}.")
    pauses = _describe_pauses(reference, grid, (low, high), all(np.isfinite(span)), max_gap)

    # A much longer run may have the wrong time unit.
    longest = max(run_spans, key=lambda run: run_spans[run][1])
    if run_spans[longest][1] - last > last - first and span[1] == np.inf:
        longest_span = format_interval(*run_spans[longest], unit)
        notes.add(f"Compared only the start of {longest.name}, which covers {longest_span}.")
    return grid, tuple(Message(omission).render("any") for omission in (*omissions, *pauses))


def get_run_span(run: Run) -> Span:
    """Return the interval in which all channels of ``run`` have values."""
    starts, ends = zip(*map(_get_trace_span, run.traces), strict=True)
    return max(starts), min(ends)


def _get_trace_span(trace: Trace) -> Span:
    has_missing_end = np.isnan(trace.values[0] + trace.values[-1])
    time = trace.drop_missing()[0] if has_missing_end else trace.time
    return float(time[0]), float(time[-1])


def _find_limiting_runs(run_spans: Mapping[Run, Span]) -> tuple[Run, Run]:
    """Return the run that starts last and the run that ends first."""
    return (
        max(run_spans, key=lambda run: run_spans[run][0]),
        min(run_spans, key=lambda run: run_spans[run][1]),
    )


def _intersect_reference_spans(run_spans: Mapping[Run, Span], span: Span) -> Span:
    """Return the intersection of ``run_spans`` and ``span``. Raise InputError if it is empty."""
    last_to_start, first_to_end = _find_limiting_runs(run_spans)
    start, end = run_spans[last_to_start][0], run_spans[first_to_end][1]
    if start >= end:
        raise InputError(
            t"the reference runs do not overlap: {_describe_coverage(first_to_end)} and "
            t"{_describe_coverage(last_to_start)}; {_ORIGIN_ADVICE}"
        )
    if span[0] >= end or span[1] <= start:
        raise InputError(
            f"span {format_interval(*span)} does not overlap the reference runs, "
            f"which share {format_interval(start, end, first_to_end.time_unit)}"
        )
    return max(start, span[0]), min(end, span[1])


def _require_coverage(
    runs: Sequence[Run], span: Span, length: float, min_fraction: float, advice: MessageSource
) -> None:
    """Raise InputError if ``length``, which all ``runs`` cover, is too little of ``span``."""

    def compute_overlap(run: Run) -> float:
        start, end = get_run_span(run)
        return min(span[1], end) - max(span[0], start)

    if (fraction := length / (span[1] - span[0])) < min_fraction - 1e-12:
        shortest = min(runs, key=compute_overlap)
        span_text = f"the reference's {format_interval(*span, runs[0].time_unit)}"
        if compute_overlap(shortest) <= 0:
            raise InputError(
                t"{_describe_coverage(shortest)}, which does not overlap {span_text}; check the "
                t"time units or, {_ORIGIN_ADVICE}"
            )
        raise InputError(
            t"{_describe_coverage(shortest)}, which leaves {int(100 * max(fraction, 0))}% of "
            t"{span_text}{advice}"
        )


def _describe_coverage(run: Run) -> str:
    """Name ``run`` and its span, and its shortest channel if the channels' lengths differ."""
    lengths = {trace.name: np.ptp(_get_trace_span(trace)) for trace in run.traces}
    shortest = min(lengths, key=lengths.__getitem__)
    channel = f", channel {shortest!r}," if len(set(lengths.values())) > 1 else ""
    return f"{run.location}{channel} covers {format_interval(*get_run_span(run), run.time_unit)}"


def _compute_reference_spans(reference: Sequence[Run]) -> tuple[np.ndarray, np.ndarray]:
    """Return the span that at least two runs cover, and the span that a valid verdict must cover.

    One long recording among three or more does not extend the required span. But if the others
    cover less than half of it, they may have been aborted, so the full span is required.
    """
    starts = np.sort([min(_get_trace_span(trace)[0] for trace in run.traces) for run in reference])
    ends = np.sort([max(_get_trace_span(trace)[1] for trace in run.traces) for run in reference])
    trim_count = 1 if len(reference) > 2 else 0
    typical = np.array([starts[trim_count], ends[-1 - trim_count]])
    full = np.array([starts[0], ends[-1]])
    return typical, typical if 2 * np.ptp(typical) >= np.ptp(full) else full


def _describe_pauses(
    reference: Sequence[Run],
    grid: np.ndarray,
    common_span: Span,
    is_explicit_span: bool,
    max_gap: float | None,
) -> list[MessageSource]:
    """Return an omission for each long gap in ``grid``; raise instead if ``is_explicit_span``."""
    unit, step = reference[0].time_unit, float(np.median(np.diff(grid)))
    time = np.concatenate([common_span, grid])
    is_measured = any(run.has_measured_abscissa for run in reference)
    omissions: list[MessageSource] = []
    for start, end in find_long_gaps(time, None, step, max_gap, is_measured):
        interior = start + STEP_TOLERANCE * step, end - STEP_TOLERANCE * step
        run = min(reference, key=lambda run: _select_reference_times([run], *interior).size)
        description = (
            t"from {format_interval(start, end, unit)}, where "
            t"{run.location if is_explicit_span else run.name} has no values; avoid that with "
            t"{Option('span')}, or {format_max_gap_advice(end - start)}"
        )
        if is_explicit_span:
            raise InputError(t"the span cannot be compared {description}")
        omissions.append(t"Nothing was compared {description}.")
    return omissions


def _select_reference_times(runs: Sequence[Run], start: float, end: float) -> np.ndarray:
    """Return the times in [start, end] of the run of median density, whatever the run order."""

    def select_trace_times(trace: Trace) -> np.ndarray:
        time = _get_sampling_times(trace)
        tolerance = STEP_TOLERANCE * (time[-1] - time[0]) / time.size
        first = np.searchsorted(time, start - tolerance)
        return time[first : np.searchsorted(time, end + tolerance, "right")]

    times = [max(map(select_trace_times, run.traces), key=len) for run in runs]
    median_count = sorted(map(len, times))[len(times) // 2]
    candidates = (time for time in times if len(time) == median_count)
    return np.unique(min(candidates, key=np.ndarray.tobytes))


def _get_sampling_times(trace: Trace) -> np.ndarray:
    """Return a channel's sampling times, including dropouts but not a faster channel's rows."""
    time = trace.drop_missing()[0]
    if time is not trace.time and np.median(np.diff(time)) > 1.5 * np.median(np.diff(trace.time)):
        return time
    return trace.time
