"""`run_plan`, and the assessment that it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesval.conditions.accuracy import Expectation
from bayesval.errors import InputError
from bayesval.inference.outcome import Decision
from bayesval.parallel import Client, check_workers
from bayesval.plan.case_errors import format_error
from bayesval.plan.case_specification import DEFAULT_MODEL_NAME
from bayesval.plan.cases import Case
from bayesval.plan.channels import list_unmatched_channel_errors
from bayesval.plan.model_result import ModelResult, combine_case_verdicts, merge_model_errors
from bayesval.plan.parsing import Plan, PlanMetadata, read_plan
from bayesval.plan.paths import resolve_paths
from bayesval.plan.quantities import (
    PAIRS_FEATURE,
    AccuracyByChannel,
    compute_expectation,
    estimate_accuracies,
)
from bayesval.plan.runner import run_cases

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """The results of a plan. `run_plan` returns one, and so does `load` for a saved plan.

    With several models, `decision`, `cases` and the other results are those of the first in
    ``models``. Only `errors` covers all models.

    Attributes
    ----------
    models : dict
        Each model's ``decision``, ``explanation``, ``cases``, ``table``, ``across`` and
        ``expectations``, by name, and its ``errors``: all that could not be assessed. The best
        verdict comes first, then the model that covers most cases, and then the highest mean skill.
    heading
        The plan's ``title``, ``intended_use``, ``alpha`` and ``text``.
    versions : dict
        The versions of the packages that computed it.
    """

    heading: PlanMetadata
    models: dict[str, ModelResult]
    versions: dict[str, str]

    @property
    def first(self) -> ModelResult:
        return next(iter(self.models.values()))

    @property
    def decision(self) -> Decision | None:
        """The verdict over all cases: "valid", "invalid", "inconclusive", or None if not asked."""
        return self.first.decision

    @property
    def explanation(self) -> str:
        """The verdict in words, with its level and its reason."""
        return self.first.explanation

    @property
    def cases(self) -> dict[str, Case]:
        """Each case by name.

        A case has its conditions ``at``, its ``status``, its `Result` as ``result``, its `Verdict`
        as ``verdict``, whether it served ``calibration``, and any ``error``.
        """
        return self.first.cases

    @property
    def table(self) -> "pd.DataFrame":
        """A DataFrame of each case's conditions, status, skill and use for calibration."""
        return self.first.table

    @property
    def across(self) -> AccuracyByChannel:
        """The `Accuracy` across conditions, by channel and feature, as in ``["force"]["peak"]``."""
        return self.first.across

    @property
    def expectations(self) -> tuple[Expectation, ...]:
        """The `Expectation` that answers each of the plan's ``predict`` tables."""
        return self.first.expectations

    @property
    def errors(self) -> list[str]:
        """A message for each part of the plan that could not be assessed, over all models."""
        return merge_model_errors(self.models.values())

    def summary(self) -> str:
        """The verdict, the cases, the causes and the next steps, in a screenful."""
        from bayesval.report.text.plan_summary import format_summary

        return format_summary(self.heading, list(self.models.values()))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the plan, the runs and every answer to a netCDF file, which `load` opens.

        Parameters
        ----------
        path : str or path
            The file to write.
        """
        from bayesval.storage.assessment import encode_assessment
        from bayesval.storage.netcdf import write_tree

        write_tree(encode_assessment(self.heading, self.models, self.versions), path)

    def __repr__(self) -> str:
        return self.summary()


def run_plan(
    plan: str | PathLike[str] | Mapping[str, Any],
    *,
    workers: int | None = None,
    client: Client | None = None,
    all_metrics: bool = False,
    progressbar: bool = True,
) -> Assessment:
    """Validate one model, or several, over all the cases of a plan.

    A case is one tested condition, with its real and simulated runs. :doc:`/plans` lists the keys.

    Parameters
    ----------
    plan : str, path or dict
        A TOML file, or a dictionary with the same keys. In a dictionary, runs may be in any form
        that `validate` takes, and a feature may be ``function(curve, time)``.
    workers : int, optional
        How many cases run at once. By default, one for each core. 1 runs them in this process.
    client : distributed.Client, optional
        A Dask cluster to run the cases on, in place of ``workers``. Its workers need bayesval, and
        the plan's files at the same absolute paths.
    all_metrics : bool, default False
        Whether the workers also compute the metrics that only `Assessment.save` and
        `Result.metrics` need. Otherwise this process computes them on first use.
    progressbar : bool, default True
        Whether to show the progress, in a terminal or a notebook.

    Returns
    -------
    Assessment
        One verdict over all cases, each case's result, and the model's bias across conditions.

    Raises
    ------
    InputError
        If a key or a value is wrong, which is found before any work starts, or if nothing can be
        read. If only some cases fail, each of those gets an ``error`` and the others still run.

    Examples
    --------
    >>> import numpy as np
    >>> import bayesval as bv
    >>> curve = np.sin(np.linspace(0, 3, 40))
    >>> cases = [
    ...     {"at": {"load": load}, "reference": load * curve, "simulation": 1.05 * load * curve}
    ...     for load in (10, 20, 30)
    ... ]
    >>> plan = {
    ...     "accept": {"limits": {"peak_error": "15%"}},
    ...     "defaults": {"measurement_uncertainty": "2%"},
    ...     "case": cases,
    ... }
    >>> assessment = bv.run_plan(plan, workers=1)
    >>> assessment.decision
    'valid'
    >>> round(assessment.across["value"]["peak"].bias_factor.value, 2)
    1.05
    """
    from importlib.metadata import version

    check_workers(workers, client)
    try:
        parsed_plan = read_plan(plan)
    except InputError as error:  # the command line would otherwise show a key as a flag
        raise InputError(error.message.render("toml")) from None
    pairs, pairs_errors = _assess_pairs(parsed_plan)
    cases_by_model: dict[str, list[Case]] = {DEFAULT_MODEL_NAME: []}
    if parsed_plan.cases:
        cases_by_model = run_cases(
            parsed_plan,
            workers=workers,
            client=client,
            all_metrics=all_metrics,
            progressbar=progressbar,
        )
    results = [case.result for cases in cases_by_model.values() for case in cases if case.result]
    model_results = [
        _assess_model(parsed_plan, model, cases, pairs, pairs_errors)
        for model, cases in cases_by_model.items()
    ]
    if not (results or pairs):
        raise InputError(model_results[0].errors[0])
    if results:  # a sampled result also records the versions of PyMC and the sampler
        versions = next((r for r in results if r.mcmc is not None), results[0]).versions
    else:
        versions = {name: version(name) for name in ("bayesval", "numpy", "scipy")}
    models = {entry.model: entry for entry in sorted(model_results, key=_compute_rank_key)}
    return Assessment(parsed_plan.metadata, models, versions)


def _assess_pairs(plan: Plan) -> tuple[AccuracyByChannel, list[str]]:
    """Return the accuracy of each readable table of pairs, and an error for each other one."""
    accuracies, errors = {}, []
    for name, pairs in plan.pairs.items():
        resolved = replace(pairs, table=resolve_paths(pairs.table, plan.metadata.folder))
        try:
            accuracy = resolved.estimate_accuracy(independent_errors=plan.independent_errors)
            accuracies[name] = {PAIRS_FEATURE: accuracy}
        except (InputError, OSError) as error:
            errors.append(f"pairs {name!r}: {format_error(error, plan.metadata.folder)}")
    return accuracies, errors


def _assess_model(
    plan: Plan, model: str, cases: list[Case], pairs: AccuracyByChannel, pairs_errors: Sequence[str]
) -> ModelResult:
    accuracies, errors = estimate_accuracies(cases, plan.features, plan.independent_errors)
    for name, features in pairs.items():
        accuracies[f"{name} (pairs)" if name in accuracies else name] = features
    expectations = []
    for number, prediction in enumerate(plan.predictions, 1):
        try:
            expectations.append(compute_expectation(accuracies, prediction, model))
        except InputError as error:
            errors.append(f"predict {number}: {format_error(error, plan.metadata.folder)}")
    blockers = ["A table of pairs could not be read"] if pairs_errors else []
    # An unread case may have any channel, and already prevents "valid".
    if all(case.result for case in cases) and (
        channel_errors := list_unmatched_channel_errors(plan.cases, [c.channels for c in cases])
    ):
        blockers.append("The plan names a channel that no case has")
        errors = channel_errors + errors
    decision, explanation = None, "none without requirements"
    if any(case.requirements for case in plan.cases):
        decision, explanation = combine_case_verdicts(cases, plan.metadata.alpha, blockers)
    return ModelResult(
        model=model,
        decision=decision,
        explanation=explanation,
        cases={case.name: case for case in cases},
        across=accuracies,
        expectations=tuple(expectations),
        faults=(*pairs_errors, *errors),
    )


def _compute_rank_key(model_result: ModelResult) -> tuple[int, int, float]:
    """Rank by coverage before skill, so that calibration cases and omissions are no advantage."""
    covered_count = sum(
        not case.result.campaign.omissions for case in model_result.evidence if case.result
    )
    decision_rank = (None, "valid", "inconclusive", "invalid").index(model_result.decision)
    return decision_rank, -covered_count, -np.nan_to_num(model_result.skill, nan=-np.inf)
