"""The text that summarises a result, for the terminal, the notebook and the HTML report."""

import re
from html import escape

import numpy as np

from bayesval.inference.estimate import CREDIBILITY, POPULATION_CREDIBILITY
from bayesval.posterior.uncertainty import StatedUncertainty, compute_repeatability_conflict
from bayesval.text import Rows, append_unit, format_list, format_rows
from bayesval.validation.analysis import Analysis
from bayesval.validation.notes import describe_data, list_analysis_notes
from bayesval.validation.verdict import Verdict

MAX_DETAILED_CHANNELS = 3  # channels whose error and causes are listed

_MAX_REQUIREMENTS = 8
_DECISIONS_BY_SEVERITY = "invalid", "inconclusive", "valid"
_CELL_ATTRIBUTES = 'style="text-align: left" class="tex2jax_ignore mathjax_ignore"'


def format_summary(analysis: Analysis, verdict: Verdict | None) -> str:
    """Return the terminal summary, in which each sentence of the verdict starts a line."""
    (label, verdict_text), *rows = _list_summary_rows(analysis, verdict)
    first_sentence, *sentences = re.split(r"(?<=\.) (?=[A-Z])", verdict_text)
    return format_rows([(label, first_sentence), *(("", text) for text in sentences), *rows])


def format_html_summary(analysis: Analysis) -> str:
    """Return the summary as an HTML table for a notebook."""
    rows = (
        f"<tr><th {_CELL_ATTRIBUTES}>{label}</th><td {_CELL_ATTRIBUTES}>{escape(text)}</td></tr>"
        for label, text in _list_summary_rows(analysis, None)
    )
    return f"<table>{''.join(rows)}</table>"


def list_alarms(analysis: Analysis) -> Rows:
    """List the reasons not to rely on the result."""
    data, samples, rows = analysis.data, analysis.model.samples, []
    if data.omissions:
        rows.append(("INCOMPLETE", format_list(list(data.omissions), " ", 3)))
    if conflicts := [
        f"{ratio:.2g} times as much in {channel}"
        for channel_index, channel in enumerate(data.channels)
        if not np.isnan(ratio := compute_repeatability_conflict(data, channel_index))
    ]:
        rows.append(
            (
                "CONFLICT",
                "the runs contradict the stated repeatability: they scatter "
                f"{format_list(conflicts)}. The larger of the two is used.",
            )
        )
    if unconverged := format_list(analysis.unconverged, "; "):
        affected = "the metrics" if samples else "the interval of the paper's score"
        rows.append(("MCMC FAILED", f"do not rely on {affected}; checks failed for {unconverged}"))
    if samples and (misfitted := format_list(samples.misfitted, "; ")):
        rows.append(
            ("POOR FIT", f"do not rely on the metrics; {misfitted} does not follow the runs")
        )
    return rows


def list_findings(analysis: Analysis, verdict: Verdict | None) -> Rows:
    """List the errors, the skill, the causes, the outlier runs, the uncertainty and the p-value."""
    channel_count = len(analysis.data.channels)
    prefixes = (
        {channel: f"{channel}: " for channel in analysis.rank_channels()[:MAX_DETAILED_CHANNELS]}
        if channel_count > 1
        else {analysis.data.channels[0]: ""}
    )
    error_rows, cause_rows = [], []
    outliers: dict[str, str] = {}  # each run once, described in the first channel that flags it
    for channel, prefix in prefixes.items():
        diagnosis = analysis.get_diagnosis(channel)
        error_rows.append(
            ("Error", f"{prefix}root mean square {analysis.get_estimate('rms_error', channel)}")
        )
        cause_rows += [("Cause", prefix + sentence) for sentence in diagnosis.sentences]
        for run in diagnosis.odd_runs:
            outliers.setdefault(f"{run.side} {run.name}", prefix + run.sentence)

    skill = str(analysis.get_estimate("skill"))
    if channel_count > 1:
        skill += f" over {channel_count:,} channels; lowest in " + ", ".join(
            f"{channel} {analysis.get_estimate('skill', channel).value:.3g}" for channel in prefixes
        )
    rows = [
        *error_rows,
        ("Skill", f"{skill}. 1 is perfect; 0 is no better than a flat line."),
        *cause_rows,
    ]
    for run_label, text in outliers.items():
        if verdict and (decision := verdict.without.get(run_label)):
            qualifier = "still " if decision == verdict.decision else ""
            text += f" The verdict is then {qualifier}{decision}."
        rows.append(("Odd run", text))
    if StatedUncertainty.from_data(analysis.data).components:
        rows += [
            ("Uncertainty", prefix + _describe_error_budget(analysis, channel))
            for channel, prefix in prefixes.items()
        ]
    return [*rows, ("p-value", _describe_difference_test(analysis))]


def list_outcomes(verdict: Verdict) -> Rows:
    """List the requirements, if there are several, and the next step.

    Above ``_MAX_REQUIREMENTS``, only those with the most severe decisions are listed.
    """
    outcomes = list(verdict.requirements) if len(verdict.requirements) > 1 else []
    if len(outcomes) > _MAX_REQUIREMENTS:
        outcomes.sort(key=lambda outcome: _DECISIONS_BY_SEVERITY.index(outcome.decision))
    rows = [
        (f"- {outcome.decision}", f"{outcome.requirement}: {outcome.reason}.")
        for outcome in outcomes[:_MAX_REQUIREMENTS]
    ]
    if hidden_count := len(outcomes) - len(rows):
        rows.append(("-", f"and {hidden_count:,} more, which the JSON and the report list"))
    return [*rows, ("Next step", verdict.next_step)] if verdict.next_step else rows


def list_score_rows(analysis: Analysis) -> Rows:
    """List the credibility score of Yang et al. (2026), and the diagnostics of its fits."""
    score, samples = analysis.score, analysis.model.samples
    rows = [("Paper's score", _describe_score(analysis))]
    if samples:
        population = analysis.get_estimate(POPULATION_CREDIBILITY)
        rows.append(
            (
                "Population score",
                f"credibility {population.value:.3f}, and at least {population.interval()[0]:.3f} "
                "(95%). It is the score that unlimited runs would give; few runs tend to "
                "understate it.",
            )
        )
    if (fraction := score.misfit_fraction) > 0:
        rows.append(
            (
                "POOR FIT",
                f"the kernel cannot follow {fraction:.0%} of the curves, so the paper's score is "
                "too high; try another kernel, or shorter segments",
            )
        )
    if score.covariation is not None:
        rows.append(
            (
                "Covariation",
                f"{score.covariation:.3f} (not from the paper). 1 means that the channels vary "
                "together in the same way on both sides.",
            )
        )
    if score.mcmc is not None and not score.unconverged:
        rows.append(("MCMC", "every fit passed its convergence checks"))
    if samples and not samples.unconverged:
        rows.append(
            (
                "Model",
                f"{samples.specification.name}, from which the metrics come; every fit passed its "
                "convergence checks",
            )
        )
    return rows


def _list_summary_rows(analysis: Analysis, verdict: Verdict | None) -> Rows:
    return [
        ("Verdict", verdict.explanation if verdict else "none, as no tolerance or limit was given"),
        *(list_outcomes(verdict) if verdict else []),
        *list_alarms(analysis),
        *list_findings(analysis, verdict),
        *list_score_rows(analysis),
        ("Compared", describe_data(analysis.data)),
        *(("Note", note) for note in (*analysis.data.notes, *list_analysis_notes(analysis))),
    ]


def _describe_error_budget(analysis: Analysis, channel: str) -> str:
    """Compare the error of ``channel`` with its combined standard uncertainty."""
    data, budget = analysis.data, analysis.summarise_error_budget(channel)
    combined = append_unit(f"{budget['combined']:.3g}", data.units[data.get_channel_index(channel)])
    components = ", ".join(
        f"{name} {size:.3g}"
        for name, size in budget.items()
        if size and name not in ("error", "combined", "share_beyond")
    )
    return (
        f"the combined standard uncertainty is {combined} rms ({components}). The error is over "
        f"twice that for {budget['share_beyond']:.0%} of the time."
    )


def _describe_difference_test(analysis: Analysis) -> str:
    data, test = analysis.data, analysis.difference_test
    if test is None:
        return f"none: it needs runs that differ in the {' and the '.join(data.unreplicated)}"
    if test.smallest_p_value > 0.05:
        return (
            f"{test.p_value:.3g}: too few runs or permutations to show a difference "
            f"(it cannot be below {test.smallest_p_value:.3g})"
        )
    if test.p_value > 0.05:
        return f"{test.p_value:.3g}: no difference shown, which is not proof of agreement"
    qualifier = " (the lowest possible)" if test.p_value == test.smallest_p_value else ""
    text = f"{test.p_value:.3g}{qualifier}: the two sides differ"
    if test.aspect:
        text += f", most clearly in their {test.aspect}"
    if test.channel is not None and len(data.channels) > 1:
        text += f" in {data.channels[test.channel]}"
    return text


def _describe_score(analysis: Analysis) -> str:
    """State the paper's score, its permutation null mean, and its lowest weighted segment."""
    score, estimate = analysis.score, analysis.get_estimate(CREDIBILITY)
    text = f"Yang et al. (2026) credibility {estimate.value:.3f}"
    if estimate.has_interval:
        text += " (90% interval {:.3f} to {:.3f})".format(*estimate.interval())
    if (null_mean := score.permutation_null_mean) is not None:
        text += f". A perfect simulation would score about {null_mean:.3f}"
    has_weight = np.outer(score.weights.segments, score.weights.channels) > 0
    if has_weight.size > 1:
        flat_index = int(np.where(has_weight, score.segment_scores, np.inf).argmin())
        segment, channel = divmod(flat_index, has_weight.shape[1])
        text += f". It is lowest in {score.format_segment(segment, channel)}"
    return f"{text}."
