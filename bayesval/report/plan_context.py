"""The template context, tables and rows of the report on a plan."""

from collections.abc import Mapping, Sequence

from bayesval.conditions.accuracy import Accuracy
from bayesval.conditions.domain import Domain, format_conditions
from bayesval.plan.assessment import Assessment
from bayesval.plan.cases import Case
from bayesval.plan.model_result import ModelResult
from bayesval.plan.paths import make_paths_relative
from bayesval.report import provenance
from bayesval.report.curves import rank_verdict_channels
from bayesval.report.tables import MAX_ROWS, ReportTable, TextColumn, group_by_key
from bayesval.report.text import plan_summary, result_summary
from bayesval.report.text.plan_summary import format_estimate
from bayesval.text import Rows, append_unit, format_list, format_significant_digits
from bayesval.validation.notes import describe_data
from bayesval.validation.result import Result
from bayesval.validation.verdict import Verdict

_MAX_PLOTTED_QUANTITIES = 9
_NUMERIC_HEADINGS = (
    plan_summary.ERROR_HEADER,
    plan_summary.ERROR_INTERVAL_HEADER,
    "Skill",
    "Mean skill",
)


def build_template_context(assessment: Assessment) -> dict[str, object]:
    """Return the variables of plan.html."""
    best = assessment.first
    cases = sorted(best.cases.values(), key=lambda case: case.calibration)
    return {
        "assessment": assessment,
        "model_results": list(assessment.models.values()),
        "best": best,
        "cases": cases,
        "displayed_cases": {case.name: case for case in plan_summary.select_displayed_cases(best)},
        "anchors": {case.name: f"case-{number}" for number, case in enumerate(cases, 1)},
        "plotted_quantities": _deduplicate_quantities(best.quantities)[:_MAX_PLOTTED_QUANTITIES],
    }


def build_table(
    caption: str, columns: Mapping[str, list[str]], links: Sequence[str] = ()
) -> ReportTable:
    """Convert the ``columns`` of a terminal summary, and left-align those that are not numeric."""
    return ReportTable(
        caption,
        {
            heading: cells if heading in _NUMERIC_HEADINGS else TextColumn(cells)
            for heading, cells in columns.items()
        },
        links,
    )


def tabulate_cases(caption: str, cases: Sequence[Case], anchors: Mapping[str, str]) -> ReportTable:
    """Tabulate ``cases`` against the requirements, each linked to its element in ``anchors``."""
    return build_table(
        caption, plan_summary.tabulate_cases(cases), [anchors[case.name] for case in cases]
    )


def tabulate_case_models(assessment: Assessment, case_name: str) -> ReportTable:
    """Tabulate every model's outcome in one case."""
    cases = [model_result.cases[case_name] for model_result in assessment.models.values()]
    return build_table(
        "Every model in this case.",
        plan_summary.tabulate_cases(cases, "Model", list(assessment.models)),
    )


def get_comparable_results(assessment: Assessment, case_name: str) -> dict[str, Result]:
    """Return the results of one case, by model, that have the same channels as the first."""
    results = {
        model: result
        for model, model_result in assessment.models.items()
        if (result := model_result.cases[case_name].result)
    }
    channels = next((set(result.campaign.channels) for result in results.values()), None)
    return {
        model: result
        for model, result in results.items()
        if set(result.campaign.channels) == channels
    }


def tabulate_domain(model_result: ModelResult) -> ReportTable:
    """Tabulate the tested conditions by status, with those of calibration cases in the last row."""
    domains = {
        status or "tested": Domain(conditions)
        for status, conditions in model_result.conditions_by_status.items()
    }
    if calibration := [case.at for case in model_result.cases.values() if case.calibration]:
        domains["calibration"] = Domain(calibration)
    names = next(iter(domains.values())).levels
    caption = "The tested conditions. Each has the worst outcome of its cases."
    if len(names) > 1:
        caption += " Not every combination of a row's values need belong to it."
    return ReportTable(
        caption,
        {"Outcome": TextColumn(domains)}
        | {
            # The trailing space prevents a key collision with a condition named "Outcome".
            f"{name} ": TextColumn(domain.format_levels(name) for domain in domains.values())
            for name in names
        },
    )


def tabulate_accuracies(model_results: Sequence[ModelResult]) -> ReportTable:
    """Tabulate the bias and the scatter of every model, grouped by quantity."""
    groups = group_by_key(
        (accuracy.name, (model_result.model, accuracy))
        for model_result in model_results
        for accuracy in model_result.quantities
    )
    accuracies = [accuracy for group in groups.values() for _, accuracy in group]
    columns: dict[str, list[str]] = {
        "Quantity": TextColumn(accuracy.name for accuracy in accuracies)
    }
    if len(model_results) > 1:
        columns["Model"] = TextColumn(model for group in groups.values() for model, _ in group)
    columns["Tests"] = [f"{len(accuracy.evidence):,}" for accuracy in accuracies]
    columns["Bias factor"] = [format_estimate(accuracy.bias_factor) for accuracy in accuracies]
    if not all(accuracy.relative for accuracy in accuracies):
        columns["Bias"] = [format_estimate(accuracy.bias) for accuracy in accuracies]
    columns["Model's scatter"] = [format_estimate(accuracy.scatter) for accuracy in accuracies]
    columns["Experiments' uncertainty"] = [
        append_unit(
            format_significant_digits(accuracy.experimental_uncertainty)[0], accuracy.scatter.unit
        )
        for accuracy in accuracies
    ]
    return ReportTable("Predicted against measured, with 90% intervals in brackets.", columns)


def tabulate_trends(model_result: ModelResult) -> ReportTable:
    """Tabulate the change of each quantity's error over the range of each condition."""
    rows = [(accuracy, name) for accuracy in model_result.quantities for name in accuracy.trends]
    return ReportTable(
        "How the error changes over each condition's range, with the others fixed.",
        {
            "Quantity": TextColumn(accuracy.name for accuracy, _ in rows),
            "Condition": TextColumn(
                f"{name}, {accuracy.domain.format_range(name)}" for accuracy, name in rows
            ),
            "Change": [format_estimate(accuracy.trends[name]) for accuracy, name in rows],
            "Beyond chance": TextColumn(
                "yes" if name in accuracy.clear_trends else "no" for accuracy, name in rows
            ),
        },
    )


def list_quantity_notes(model_result: ModelResult) -> Rows:
    """List each distinct note, with its quantities unless it applies to all."""
    accuracies = [
        accuracy for features in model_result.across.values() for accuracy in features.values()
    ]
    return [
        ("Note", f"{note} ({format_list(names, '; ')})" if len(names) < len(accuracies) else note)
        for note, names in group_by_key(
            (note, accuracy.name) for accuracy in accuracies for note in accuracy.notes
        ).items()
    ]


def list_case_alarms(case: Case) -> Rows:
    """List the alarms of ``case.result``, followed by ``case.error``."""
    rows = result_summary.list_alarms(case.result.analysis) if case.result else []
    return [*rows, ("NOT DONE", case.error)] if case.error else rows


def describe_case(case: Case, model: str, detailed: bool) -> Rows:
    """Describe ``case``. Unless ``detailed``, give only its verdict, error and causes."""
    rows = []
    if (conditions := format_conditions(case.at)) not in ("", case.name):
        rows.append(("Conditions", conditions))
    if model:
        rows.append(("Model", model))
    if case.calibration:
        rows.append(("Calibration", "The model was tuned on this case, so it does not count."))
    if verdict := case.verdict:
        rows += [
            ("Verdict", verdict.explanation),
            *(
                row
                for row in result_summary.list_outcomes(verdict)
                if detailed or row[0] != "- valid"
            ),
        ]
    if outcome := case.corrected_outcome:
        rows.append(
            ("Among all", f"With this many cases, that could be chance. {outcome.next_step or ''}")
        )
    if not (result := case.result):
        return rows
    findings = result_summary.list_findings(result.analysis, verdict)
    if not detailed:
        return rows + [row for row in findings if row[0] in ("Error", "Cause", "Odd run")]
    return [
        *rows,
        *findings,
        *result_summary.list_score_rows(result.analysis),
        ("Compared", describe_data(result.campaign)),
        *([("Notes", " ".join(result.notes))] if result.notes else []),
    ]


def find_worst_channel(result: Result, verdict: Verdict | None) -> str:
    """Return the channel furthest from meeting its tolerance, or else that of the lowest skill."""
    return ((verdict and rank_verdict_channels(verdict)) or result.analysis.rank_channels())[0]


def list_plan_options(model_result: ModelResult) -> Rows:
    """List the options of `validate`, with the cases of each value that not all cases share."""
    results = {name: case.result for name, case in model_result.cases.items() if case.result}
    usages_by_option = group_by_key(
        (option, (value, case_name))
        for case_name, result in results.items()
        for option, value in provenance.list_options(result)
        if option != "progressbar"
    )

    def format_value(value: str, names: list[str]) -> str:
        return f"{value} ({format_list(names, '; ', 2)})" if len(names) < len(results) else value

    return [
        (
            option,
            format_list(
                [format_value(value, names) for value, names in group_by_key(usages).items()],
                "; ",
                MAX_ROWS,
            ),
        )
        for option, usages in usages_by_option.items()
    ]


def list_plan_checksums(assessment: Assessment) -> Rows:
    """List the SHA-256 of the plan and of each distinct input file, by relative path."""
    checksums = {assessment.heading.source: assessment.heading.checksum}
    for model_result in assessment.models.values():
        for data in (case.result.campaign for case in model_result.cases.values() if case.result):
            for side in data.reference, data.simulation:
                checksums.update(zip(side.sources, side.checksums, strict=True))
        for features in model_result.across.values():
            checksums.update(accuracy.source for accuracy in features.values())
    return [
        (make_paths_relative(path, assessment.heading.folder), checksum)
        for path, checksum in checksums.items()
        if checksum
    ]


def _deduplicate_quantities(accuracies: Sequence[Accuracy]) -> list[Accuracy]:
    """Keep the first of the quantities with equal errors, such as an integral and a mean."""
    groups = group_by_key(
        (tuple(float(f"{a.compute_pair_error(pair)[0]:.6g}") for pair in a.pairs), a)
        for a in accuracies
    )
    return [group[0] for group in groups.values()]
