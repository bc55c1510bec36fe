"""Run a plan's cases as independent tasks, and decide each one's verdict."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from bayesval import size_limits
from bayesval.errors import InputError
from bayesval.inference.outcome import select_deciding_outcome
from bayesval.parallel import Client, open_workers
from bayesval.plan.case_errors import format_error, is_case_error
from bayesval.plan.case_specification import CaseSpecification
from bayesval.plan.cases import Case
from bayesval.plan.channels import select_case_options, select_case_requirements
from bayesval.plan.parsing import Plan, PlanMetadata
from bayesval.plan.paths import reject_overlapping_patterns, resolve_models, resolve_paths
from bayesval.progress import open_progress_bar
from bayesval.validation.requirements import Requirement
from bayesval.validation.result import Result
from bayesval.validation.validate import parse_options, validate_simulations
from bayesval.validation.verdict import Verdict


def run_cases(
    plan: Plan, *, workers: int | None, client: Client | None, all_metrics: bool, progressbar: bool
) -> dict[str, list[Case]]:
    """Return each model's cases, in the order of the plan."""
    specifications = resolve_models(plan.cases, plan.metadata.folder)
    reject_overlapping_patterns(specifications, plan.metadata.folder)
    models = list(specifications[0].simulations)
    run_case = partial(
        _run_case, heading=plan.metadata, model_count=len(models), all_metrics=all_metrics
    )
    cases, value_count, draw_count = {}, 0, 0
    with (
        open_workers(workers, client, task_count=len(specifications)) as starmap,
        open_progress_bar("Cases", len(specifications), progressbar) as advance,
    ):
        for cases_by_model in starmap(run_case, zip(specifications)):
            for model, case in cases_by_model.items():
                cases[model, case.name] = case
                if case.result:
                    options = case.result.analysis.options
                    value_count += sum(side.size for side in case.result.campaign.values)
                    draw_count += len(case.channels) * options.chains * options.draws
            size_limits.require_at_most(
                size_limits.VALUES, value_count, "values in all cases", "split the plan"
            )
            size_limits.require_at_most(
                size_limits.DRAWN_VALUES,
                draw_count,
                "cases × channels × draws",
                "split the plan, or ask for fewer draws",
            )
            advance(1)
    return {
        model: _apply_simes_correction(
            [cases[model, specification.name] for specification in specifications],
            specifications,
            plan.metadata.alpha,
        )
        for model in models
    }


def _run_case(
    specification: CaseSpecification, heading: PlanMetadata, model_count: int, all_metrics: bool
) -> dict[str, Case]:
    """Assess all models of one case together or, if that fails, each model separately."""
    cases = {
        model: Case(specification.name, specification.at, specification.is_calibration_for(model))
        for model in specification.simulations
    }
    reference = resolve_paths(specification.reference, heading.folder)
    simulations = {
        model: resolve_paths(source, heading.folder)
        for model, source in specification.simulations.items()
    }
    try:
        options = select_case_options(specification.options, reference, simulations)
        results = validate_simulations(
            reference, simulations, parse_options(options | {"progressbar": False})
        )
        for result in results:
            _precompute_result(result, all_metrics)
    except Exception as error:
        if not is_case_error(error, [reference, simulations, specification.options]):
            raise
        if len(cases) == 1:
            text = format_error(error, heading.folder)
            return {model: replace(case, error=text) for model, case in cases.items()}
        for model, source in specification.simulations.items():
            single_model = replace(specification, simulations={model: source})
            cases |= _run_case(single_model, heading, model_count, all_metrics)
        return cases
    return {
        model: _add_verdict(
            replace(case, result=result), specification.requirements, heading, model_count
        )
        for (model, case), result in zip(cases.items(), results, strict=True)
    }


def _precompute_result(result: Result, all_metrics: bool) -> None:
    """Evaluate the lazy parts of ``result`` in the worker, and not later in the parent."""
    if all_metrics:  # first, so that the metrics and the diagnosis share one comparison
        result.analysis.compute_all_channels()
        result.analysis.tabulate_estimates()
    for channel in result.campaign.channels:
        result.diagnosis(channel)
    result.summary()


def _add_verdict(
    case: Case, requirements: Sequence[Requirement], heading: PlanMetadata, model_count: int
) -> Case:
    if not (requirements and case.result):
        return case
    try:
        verdict = _compute_verdict(case, requirements, heading.alpha)
    except (InputError, MemoryError) as error:
        return replace(case, error=format_error(error, heading.folder))
    case.result.verdicts.append(verdict)
    # Choosing any model that passes is a multiple comparison, so it needs a Bonferroni correction.
    fails_correction = (
        verdict.decision == "valid"
        and model_count > 1
        and not case.calibration
        and _compute_verdict(case, requirements, heading.alpha / model_count).decision != "valid"
    )
    return replace(case, verdict=verdict, fragile=fails_correction)


def _apply_simes_correction(
    cases: list[Case], specifications: Sequence[CaseSpecification], alpha: float
) -> list[Case]:
    """Mark, in place, the invalid cases that the step-up test of Simes does not confirm.

    Of K cases, j failures are confirmed if each is significant at the level ``alpha * j / K``.
    """
    evidence = [index for index, case in enumerate(cases) if not case.calibration]
    failure_count = len(evidence)
    while 0 < len(failed := [i for i in evidence if cases[i].status == "invalid"]) < failure_count:
        failure_count = len(failed)
        level = alpha * failure_count / len(evidence)
        for index in failed:
            verdict = _compute_verdict(cases[index], specifications[index].requirements, level)
            if verdict.decision != "invalid":
                cases[index] = replace(
                    cases[index], corrected_outcome=select_deciding_outcome(verdict.requirements)
                )
    return cases


def _compute_verdict(case: Case, requirements: Sequence[Requirement], alpha: float) -> Verdict:
    """Return a verdict without adding it to ``case.result.verdicts``."""
    assert case.result
    selected = select_case_requirements(requirements, case.channels)
    return replace(case.result, verdicts=[]).verdict(selected, alpha=alpha)
