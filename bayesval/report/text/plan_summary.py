"""The text that summarises a plan's results, for the terminal and the HTML report."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from bayesval.conditions.domain import Domain, format_conditions
from bayesval.inference.diagnosis import Cause
from bayesval.inference.estimate import Estimate
from bayesval.inference.outcome import Outcome, combine_decisions, select_deciding_outcome
from bayesval.plan.cases import Case
from bayesval.plan.model_result import STATUSES, ModelResult, merge_model_errors
from bayesval.plan.parsing import PlanMetadata
from bayesval.report.text import result_summary
from bayesval.text import (
    Rows,
    append_unit,
    format_columns,
    format_count,
    format_list,
    format_name_list,
    format_rows,
    format_significant_digits,
)

MAX_TABLE_ROWS = 12  # more table rows do not fit on a screen or on the report's first page
ERROR_HEADER, ERROR_INTERVAL_HEADER = "RMS error", "RMS error (90% interval)"

_MAX_ENTRIES = 4  # of one kind, such as causes
_EMPTY_CELL = "–"
_DECISION_LABELS = {"valid": "met", "invalid": "not met", "inconclusive": "undecided"}
# A limit in percent of the reference has a different absolute size in each case.
_RELATIVE_LIMIT = re.compile(r"(within ±|at most ).* \(([\d.e+-]+%)\)")
_UNSTATED_UNCERTAINTY_CAUTION = (
    "Without a measurement_uncertainty, these intervals and any prediction may be far too narrow: "
    "they leave out any error that all tests share."
)
# By kind of cause: the phrases for a simulation below and above the reference.
_CAUSE_PHRASES = {
    "delay": ("early", "late"),
    "gain": ("too low in amplitude", "too high in amplitude"),
    "offset": ("offset downwards", "offset upwards"),
    "shape": ("of another shape", "of another shape"),
    "noise": ("too quiet", "too noisy"),
    "spread": ("too steady from run to run", "too variable from run to run"),
}


def format_summary(heading: PlanMetadata, model_results: Sequence[ModelResult]) -> str:
    """Return the terminal summary. ``model_results`` is sorted, with the best model first."""
    best, has_several_models = model_results[0], len(model_results) > 1
    verdict = best.explanation
    if has_several_models and best.decision:
        verdict = f"{best.model}, the first of {len(model_results)} models, is {verdict}"
    rows = [
        ("Plan", heading.title),
        ("Intended use", heading.intended_use or "none was stated"),
        ("Verdict", verdict),
        *describe_model_selection(model_results),
        *describe_requirements(best),
        *list_alarms(model_results),
    ]
    blocks = [format_rows(rows)]
    if has_several_models:
        blocks.append(format_columns(tabulate_models(model_results)))
    if cases := select_displayed_cases(best):
        label = f"Case, for {best.model}" if has_several_models else "Case"
        blocks.append(format_columns(tabulate_cases(cases, label)))
        if hidden_count := len(best.cases) - len(cases):
            blocks[-1] += f"\nand {hidden_count:,} more, which the JSON and the report list"
    if rows := [
        *describe_causes(best),
        *describe_accuracies(best),
        *(("Expect", text) for text in describe_expectations(best)),
        *(("Next step", text) for text in truncate_list(list_next_steps(best))),
    ]:
        blocks.append(format_rows(rows))
    return "\n\n".join(blocks)


def describe_model_selection(model_results: Sequence[ModelResult]) -> Rows:
    """State which models remain valid after the correction for the number of models."""
    if len(model_results) < 2 or model_results[0].decision != "valid":
        return []
    confirmed = [
        entry.model
        for entry in model_results
        if entry.decision == "valid" and not any(case.fragile for case in entry.evidence)
    ]
    claim = (
        f"valid still holds for {format_list(confirmed)}"
        if confirmed
        else "none is shown to be valid"
    )
    text = f"The level is for one model at a time. Allowing for all {len(model_results)} models"
    return [("Choice", f"{text}, {claim}.")]


def describe_requirements(model_result: ModelResult) -> Rows:
    """List each requirement once, with its cases unless it applies to all."""
    judged = [case for case in model_result.cases.values() if case.verdict]
    cases_by_requirement = defaultdict(list)
    for case in judged:
        for outcome in _get_outcomes(case):
            text = _RELATIVE_LIMIT.sub(r"\1\2", outcome.requirement)
            cases_by_requirement[text].append(case.name)
    texts = [
        f"{text} ({format_name_list(names)})" if len(set(names)) < len(judged) else text
        for text, names in cases_by_requirement.items()
    ]
    return [("Required", format_list(texts, "; ", 2 * _MAX_ENTRIES))] if texts else []


def list_alarms(model_results: Sequence[ModelResult]) -> Rows:
    """List the errors of all models, and the alarms of the best model's cases."""
    failed_model_count = sum(bool(entry.errors) for entry in model_results)
    errors = truncate_list(
        merge_model_errors(model_results), min(max(failed_model_count, 2), MAX_TABLE_ROWS)
    )
    rows = [("NOT DONE", error) for error in errors]
    alarms_by_label = defaultdict(list)
    for case in model_results[0].evidence:
        for label, text in result_summary.list_alarms(case.result.analysis) if case.result else ():
            alarms_by_label[label].append((case.name, text))
    for label, ((name, text), *others) in alarms_by_label.items():
        suffix = f" Likewise {format_name_list([name for name, _ in others])}." if others else ""
        rows.append((label, f"{name}: {text.removesuffix('.')}.{suffix}"))
    return rows + _describe_duplicate_runs(model_results[0])


def select_displayed_cases(model_result: ModelResult) -> list[Case]:
    """Return all cases with calibration last or, if they do not fit, the worst ones."""
    if len(model_result.cases) > MAX_TABLE_ROWS:
        # Unread cases have no values to show, and the alarms name them.
        cases = sorted(model_result.sort_cases_by_severity(), key=lambda case: not case.result)
        return cases[: MAX_TABLE_ROWS - 2]
    return sorted(model_result.cases.values(), key=lambda case: case.calibration)


def tabulate_cases(
    cases: Sequence[Case], label: str = "Case", names: Sequence[str] = ()
) -> dict[str, list[str]]:
    """Return the columns of the table of cases. The first is ``names``, headed ``label``."""
    columns = {label: list(names or (case.name for case in cases))}
    # The rms errors of several channels have no common unit.
    errors = [
        case.result.metric("rms_error") if case.result and len(case.channels) == 1 else None
        for case in cases
    ]
    if defined := [error for error in errors if error and not np.isnan(error.value)]:
        header = (
            ERROR_INTERVAL_HEADER if any(error.has_interval for error in defined) else ERROR_HEADER
        )
        columns[header] = [format_estimate(error) if error else _EMPTY_CELL for error in errors]
    columns["Skill"] = [_format_skill(case.skill) for case in cases]
    kinds = list(dict.fromkeys(outcome.kind for case in cases for outcome in _get_outcomes(case)))
    for kind in kinds[:_MAX_ENTRIES] if len(kinds) > 1 else ():
        decisions_by_case = (
            [outcome.decision for outcome in _get_outcomes(case) if outcome.kind == kind]
            for case in cases
        )
        columns[kind] = [
            _DECISION_LABELS[combine_decisions(decisions)] if decisions else _EMPTY_CELL
            for decisions in decisions_by_case
        ]
    if any(case.status or case.calibration for case in cases):
        columns["Verdict"] = [
            "calibration" if case.calibration and not case.error else case.status for case in cases
        ]
    return columns


def tabulate_models(model_results: Sequence[ModelResult]) -> dict[str, list[str]]:
    """Return the columns of the table of models."""
    columns = {
        "Model": [entry.model for entry in model_results],
        "Mean skill": [_format_skill(entry.skill) for entry in model_results],
    }
    if len(model_results[0].cases) > 1:
        status_counts = (Counter(case.status for case in entry.evidence) for entry in model_results)
        columns["Cases"] = [
            ", ".join(f"{counts[status]} {status}".strip() for status in STATUSES if counts[status])
            or _EMPTY_CELL
            for counts in status_counts
        ]
    columns["Verdict"] = [
        (entry.decision or _EMPTY_CELL) + ("" if entry.evidence else " (calibration only)")
        for entry in model_results
    ]
    return columns


def describe_causes(model_result: ModelResult) -> Rows:
    """Describe the causes that explain most of the error, over the non-calibration cases."""
    groups: dict[tuple[str, str, bool], list[tuple[Case, Cause]]] = defaultdict(list)
    case_counts = Counter(channel for case in model_result.evidence for channel in case.channels)
    for case in model_result.evidence:
        for channel in case.channels:
            assert case.result
            for cause in case.result.diagnosis(channel).causes:
                neutral_size = 1 if cause.kind in ("noise", "spread") else 0  # those are ratios
                is_above = cause.size > neutral_size or cause.kind == "shape"
                groups[channel, cause.kind, is_above].append((case, cause))
    keys = sorted(groups, key=lambda key: -sum(cause.share or 0.05 for _, cause in groups[key]))
    rows = []
    for channel, kind, is_above in keys[:_MAX_ENTRIES]:
        text = _describe_cause_group(
            channel, kind, is_above, groups[channel, kind, is_above], case_counts[channel]
        )
        rows.append(("Cause", f"{channel}: {text}" if len(case_counts) > 1 else text))
    if case_counts and not rows:
        return [("Cause", "No cause of error stands out from the uncertainty in any case.")]
    return rows


def describe_accuracies(model_result: ModelResult) -> Rows:
    """Describe the bias and the significant trends of the first feature of the first channels."""
    rows = []
    first_features = [
        accuracy
        for features in model_result.across.values()
        if features and (accuracy := next(iter(features.values()))).overall.has_interval
    ]
    for accuracy in first_features[: _MAX_ENTRIES - 1]:
        statistic = "bias factor" if accuracy.relative else "bias"
        text = f"For the {accuracy.name}, the {statistic} is {accuracy.overall}."
        rows.append(("Bias", f"{text} The scatter about it is {accuracy.scatter}."))
        rows += [("Trend", accuracy.describe_trend(name)) for name in accuracy.clear_trends]
    # An error that all tests share causes no scatter, so only a stated uncertainty covers it.
    if not all(any(pair.stated for pair in accuracy.evidence) for accuracy in first_features):
        rows.append(("Caution", _UNSTATED_UNCERTAINTY_CAUTION))
    return rows


def describe_expectations(model_result: ModelResult) -> list[str]:
    """Describe the first predictions, with extrapolations first."""
    expectations = sorted(model_result.expectations, key=lambda entry: not entry.extrapolation)
    return truncate_list(list(map(repr, expectations)), 2)


def list_next_steps(model_result: ModelResult) -> list[str]:
    """List the recommended actions, in order of priority."""
    steps, evidence = [], model_result.evidence
    if model_result.errors:
        steps.append("Correct what could not be done, and run the plan again.")
    if model_result.decision is None and model_result.cases:
        steps.append("To get a verdict, state the requirements in an [accept] table.")
    if failed := [case.name for case in evidence if case.status == "invalid"]:
        domain = Domain(model_result.conditions_by_status.get("valid", []))
        extent = format_count(len(domain.tests), "tested condition")
        if len(domain.levels) == 1 or len(domain.tests) == 1:
            extent = ", ".join(f"{name} = {domain.format_levels(name)}" for name in domain.levels)
        alternative = f", or narrow the intended use: it is valid at {extent}"
        steps.append(
            "Improve the model for "
            f"{format_name_list(failed)}{alternative if domain.levels else ''}."
        )
    if model_result.cases and not evidence:
        steps.append("Test a condition that the model was not tuned on.")
    if extrapolated := [
        format_conditions(e.at) for e in model_result.expectations if e.extrapolation
    ]:
        location = f" at {format_name_list(extrapolated)}" if any(extrapolated) else ""
        steps.append(f"Test{location} before relying on the extrapolation.")
    steps += _list_steps_for_undecided(
        [case for case in evidence if case.status in ("invalid alone", "inconclusive")]
    )
    if model_result.decision == "valid" and any(case.fragile for case in evidence):
        steps.append("Confirm the choice of this model with a test that played no part in it.")
    if model_result.decision == "valid" and not steps:
        steps.append("None for the tested conditions. The verdict says nothing of others.")
    return steps


def format_estimate(estimate: Estimate) -> str:
    """Format a table cell: the value, and its 90% interval in parentheses."""
    if np.isnan(estimate.value):
        return _EMPTY_CELL
    if not estimate.has_interval:
        return append_unit(format_significant_digits(estimate.value)[0], estimate.unit)
    value, low, high = format_significant_digits(estimate.value, *estimate.ends)
    return f"{append_unit(value, estimate.unit)} ({low} to {high})"


def truncate_list(texts: list[str], max_count: int = _MAX_ENTRIES) -> list[str]:
    """Replace the entries after ``max_count`` by their count, if that shortens ``texts``."""
    if (hidden_count := len(texts) - max_count) < 2:
        return texts
    return [*texts[:max_count], f"And {hidden_count:,} more, which the JSON and the report list."]


def _describe_duplicate_runs(model_result: ModelResult) -> Rows:
    """Detect a case copied without changing its paths, which claims an untested condition."""
    cases_by_hash = defaultdict(list)
    for case in model_result.cases.values():
        if case.result:
            hashes = tuple(hash(side.tobytes()) for side in case.result.campaign.values)
            cases_by_hash[hashes].append(case)
    for first, *others in cases_by_hash.values():
        if names := [case.name for case in others if case.at != first.at]:
            text = (
                f"{format_name_list(names)}: the runs are those of {first.name}, at other "
                "conditions."
            )
            return [("SAME RUNS", f"{text} Check the paths: each counts here as a further test.")]
    return []


def _list_steps_for_undecided(cases: Sequence[Case]) -> list[str]:
    """Return one step for all cases that more runs would decide, and one for each other remedy."""
    requests, cases_by_step = [], defaultdict(list)
    for case in cases:
        outcome = case.corrected_outcome or select_deciding_outcome(_get_outcomes(case))
        if outcome.runs_needed:
            tendency = f" (which leans to {outcome.leans})" if outcome.leans else ""
            request = f"{format_count(outcome.runs_needed, 'more run')} of {case.name}{tendency}"
            requests.append((outcome.runs_needed, request))
        else:
            cases_by_step[outcome.next_step].append(case.name)
    cheapest = format_list([request for _, request in sorted(requests)], "; ", 3)
    steps = [f"To settle the undecided cases, make about {cheapest}."] if requests else []
    return steps + [
        f"{format_name_list(names)}: {step}" for step, names in cases_by_step.items() if step
    ]


def _describe_cause_group(
    channel: str, kind: str, is_above: bool, group: list[tuple[Case, Cause]], case_count: int
) -> str:
    """Describe one kind of cause over the cases, with its sizes if they share a unit."""
    units = {
        data.time_unit if kind == "delay" else data.units[data.get_channel_index(channel)]
        for data in (case.result.campaign for case, _ in group if case.result)
    }
    sizes = np.abs([cause.size for _, cause in group])
    text = f"The simulation is {_CAUSE_PHRASES[kind][is_above]}"
    if kind == "gain":
        text += f" by {_format_range(100 * sizes)}%"
    elif kind in ("noise", "spread"):
        text += f" ({_format_range(sizes)} times the tests')"
    elif len(units) == 1:
        text += (
            f" by {append_unit(_format_range(sizes), *units)}{' rms' if kind == 'shape' else ''}"
        )
    affected_count = len({case.name for case, _ in group})
    if case_count > 1:
        text += f" in {affected_count:,} of {format_count(case_count, 'case')}"
    if share := sum(cause.share or 0 for _, cause in group) / affected_count:
        text += f", which is {share:.0%} of the squared error{' there' if case_count > 1 else ''}"
    is_significant = any(cause.clear for _, cause in group)
    return f"{text}." if is_significant else f"{text}. The scatter of the runs could explain this."


def _format_range(values: np.ndarray) -> str:
    return " to ".join(
        dict.fromkeys(format_significant_digits(bound)[0] for bound in (values.min(), values.max()))
    )


def _format_skill(skill: float) -> str:
    return (
        _EMPTY_CELL
        if np.isnan(skill)
        else f"{skill:.2f}"
        if skill > -10
        else format_significant_digits(skill)[0]
    )


def _get_outcomes(case: Case) -> Sequence[Outcome]:
    return case.verdict.requirements if case.verdict else ()
