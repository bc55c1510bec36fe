"""The tables of the reports on a result and on a ranking, with every cell formatted."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bayesval.data.aligned_data import SIDES
from bayesval.inference.estimate import Estimate
from bayesval.text import (
    append_unit,
    format_probability,
    format_rounded_up,
    format_significant_digits,
)
from bayesval.validation.ranking import Ranking
from bayesval.validation.result import Result
from bayesval.validation.verdict import Verdict

MAX_ROWS = 30
TRUNCATED_ROW_COUNT = 10  # the rows that remain of a table that exceeds MAX_ROWS
_EMPTY_CELL = "–"


class TextColumn(list[str]):
    """A left-aligned column. Other columns are numeric, and right-aligned."""


class ReportTable(NamedTuple):
    """A caption, and the columns of cells by heading.

    ``links`` is empty, or has the element ID that each row's first cell links to.
    """

    caption: str
    columns: Mapping[str, Sequence[str]]
    links: Sequence[str] = ()

    @property
    def is_text_column(self) -> list[bool]:
        return [isinstance(column, TextColumn) for column in self.columns.values()]

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*self.columns.values(), strict=True))


def group_by_key[Key, Value](pairs: Iterable[tuple[Key, Value]]) -> dict[Key, list[Value]]:
    """Group the values of (key, value) pairs, with keys in order of first occurrence."""
    groups: dict[Key, list[Value]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


def tabulate_metrics(result: Result, channel: str) -> ReportTable:
    """Tabulate the metrics of ``channel``, except the paper's score, which is the last."""
    estimates = list(result.analysis.tabulate_estimates([channel]).values())[:-1]
    return ReportTable(
        f"The metrics of {channel}. Signed ones are simulation less reference.",
        {
            "Metric": TextColumn(estimate.name for estimate in estimates),
            "Value": [_format_number(estimate.value) for estimate in estimates],
            "90% interval": list(map(_format_interval, estimates)),
            "Unit": TextColumn(estimate.unit for estimate in estimates),
            "Grade and parts": TextColumn(map(_format_grade_and_parts, estimates)),
        },
    )


def tabulate_segments(result: Result) -> ReportTable:
    """Tabulate the segment scores in time order or, above ``MAX_ROWS``, the lowest ones."""
    data, score = result.campaign, result.analysis.score
    scores = score.segment_scores
    flat_indices, caption = np.arange(scores.size), "Every segment, numbered from 0."
    if scores.size > MAX_ROWS:
        flat_indices = np.argsort(scores, axis=None, kind="stable")[:TRUNCATED_ROW_COUNT]
        caption = (
            f"The {TRUNCATED_ROW_COUNT} weakest of {scores.size:,} scores by segment. "
            "JSON output has all."
        )
    segments, channels = np.unravel_index(flat_indices, scores.shape)
    starts, ends = score.segment_gp.get_time_bounds(data.time)
    columns = {"Segment": list(map(str, segments))}
    if len(data.channels) > 1:
        columns["Channel"] = TextColumn(data.channels[index] for index in channels)
    columns["Span"] = TextColumn(
        map(data.format_span, starts[segments], ends[segments], strict=True)
    )
    columns["Score"] = _format_scores(scores[segments, channels])
    if intervals := {
        channel: bounds
        for channel in set(channels)
        if (bounds := score.compute_segment_profile(channel)[2]) is not None
    }:
        columns["90% interval"] = [
            _format_score_interval(intervals[channel][:, segment])
            for segment, channel in zip(segments, channels, strict=True)
        ]
    columns["Means"], columns["Bands"] = map(_format_scores, score.components[segments, channels].T)
    columns["Weight"] = [f"{weight:.3g}" for weight in score.weights.segments[segments]]
    return ReportTable(caption, columns)


def tabulate_channels(result: Result, verdict: Verdict | None) -> ReportTable:
    """Tabulate each channel's metrics and decision, by increasing skill."""
    data, names, scores = result.campaign, result.analysis.rank_channels(), result.channels
    indices = [data.channels.index(name) for name in names]
    columns = {
        "Channel": TextColumn(
            append_unit(data.channels[index], data.units[index], "{} [{}]") for index in indices
        ),
        "RMS error": [_format_number(result.metric("rms_error", name).value) for name in names],
        "Skill": [_format_number(result.metric("skill", name).value) for name in names],
        "Paper's score": _format_scores(scores[name] for name in names),
        "Weight": [f"{weight:.3g}" for weight in result.analysis.score.weights.channels[indices]],
    }
    if verdict:
        columns["Smallest to pass"] = [
            format_rounded_up(tolerance) if tolerance < np.inf else "none"
            for tolerance in (verdict.smallest_tolerances[name] for name in names)
        ]
        columns["Verdict"] = TextColumn(verdict.channels.get(name, _EMPTY_CELL) for name in names)
    return ReportTable("Every channel, the one with the least skill first.", columns)


def tabulate_requirements(verdict: Verdict) -> ReportTable:
    """Tabulate each requirement with its decision and reason."""
    return ReportTable(
        f"The requirements, which are judged together at level {verdict.alpha:g}.",
        {
            "Requirement": TextColumn(outcome.requirement for outcome in verdict.requirements),
            "Outcome": TextColumn(outcome.decision for outcome in verdict.requirements),
            "Evidence": TextColumn(outcome.reason for outcome in verdict.requirements),
        },
    )


def tabulate_pairs(result: Result) -> ReportTable:
    """Tabulate the names of paired reference and simulation runs."""
    return ReportTable(
        "The pairs.",
        {
            "Test": TextColumn(result.campaign.reference.names),
            "Simulation": TextColumn(result.campaign.simulation.names),
        },
    )


def tabulate_failures(result: Result, verdict: Verdict) -> ReportTable:
    """Tabulate the first ``MAX_ROWS`` spans in which the difference exceeds the tolerance."""
    data, failures = result.campaign, verdict.failures[:MAX_ROWS]
    units = dict(zip(data.channels, data.units, strict=True))
    caption = "Where the simulation is shown to be beyond the tolerance, the worst first"
    if len(failures) < len(verdict.failures):
        caption += f": {len(failures)} of {len(verdict.failures):,}. JSON output has all"
    return ReportTable(
        f"{caption}.",
        {
            "Channel": TextColumn(failure.channel for failure in failures),
            "Span": TextColumn(
                data.format_span(failure.start, failure.end) for failure in failures
            ),
            "Direction": TextColumn(failure.direction for failure in failures),
            "Largest difference": [
                append_unit(f"{failure.difference:+.3g}", units[failure.channel])
                for failure in failures
            ],
        },
    )


def tabulate_candidates(ranking: Ranking, verdicts: Mapping[str, Verdict]) -> ReportTable:
    """Tabulate the ranking, with the decisions of the candidates that are in ``verdicts``."""
    table = ranking.table
    columns = {
        "Rank": [str(index + 1) for index in range(len(table))],
        "Model": TextColumn(table.index),
        "Runs": list(map(str, table["runs"])),
        ranking.by: list(map(_format_number, table[ranking.by])),
        "90% interval": list(map(_format_interval, ranking.estimates.values())),
        "P(beats next)": list(map(format_probability, table["beats_next"])),
        "P(best)": list(map(format_probability, table["best"])),
    }
    for metric, heading in ("rms_error", "RMS error"), ("credibility", "Paper's score"):
        if metric in table and metric != ranking.by:
            columns[heading] = list(map(_format_number, table[metric]))
    if verdicts:
        columns["Verdict"] = TextColumn(
            verdicts[name].decision if name in verdicts else _EMPTY_CELL for name in table.index
        )
    return ReportTable("The candidates, the best first.", columns)


def tabulate_win_probabilities(ranking: Ranking) -> ReportTable:
    """Tabulate ``ranking.beats``. Columns are headed by rank, which is narrower than a name."""
    probabilities = np.where(np.eye(len(ranking.results)), np.nan, ranking.beats)
    return ReportTable(
        "The probability that the row's model is better than the column's.",
        {
            "Model": TextColumn(f"{rank}. {name}" for rank, name in enumerate(ranking.results, 1)),
            **{
                str(rank): list(map(format_probability, column))
                for rank, column in enumerate(probabilities.T, 1)
            },
        },
    )


def tabulate_runs(results: Sequence[Result]) -> ReportTable:
    """Tabulate the run names, grouped by side and source file."""
    ensembles = [
        (SIDES[0], results[0].campaign.reference),
        *((result.name, result.campaign.simulation) for result in results),
    ]
    run_names = group_by_key(
        ((side, source), name)
        for side, ensemble in ensembles
        for name, source in zip(ensemble.names, ensemble.sources, strict=True)
    )
    return ReportTable(
        "The runs that were compared.",
        {
            "Side": TextColumn(side for side, _ in run_names),
            "Run": TextColumn(map(", ".join, run_names.values())),
            "Source": TextColumn(source or "not a file" for _, source in run_names),
        },
    )


def _format_number(value: float) -> str:
    return _EMPTY_CELL if np.isnan(value) else format_significant_digits(value)[0]


def _format_interval(estimate: Estimate) -> str:
    return (
        " to ".join(format_significant_digits(*estimate.interval()))
        if estimate.has_interval
        else _EMPTY_CELL
    )


def _format_grade_and_parts(estimate: Estimate) -> str:
    parts = [f"{name} {_format_number(value)}" for name, value in estimate.parts.items()]
    return "; ".join([estimate.grade, *parts] if estimate.grade else parts)


def _format_scores(scores: Iterable[float]) -> list[str]:
    return [f"{score:.3f}" for score in scores]


def _format_score_interval(bounds: np.ndarray) -> str:
    return _EMPTY_CELL if np.isnan(bounds[0]) else " to ".join(_format_scores(bounds))
