"""One model's result over all cases of a plan.

"Valid" requires every case to be valid. That is an intersection-union test, which keeps the level
of its parts for any number of cases. "Invalid" requires a failure that the Simes test confirms.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesval.conditions.accuracy import Accuracy, Expectation
from bayesval.conditions.domain import Domain
from bayesval.inference.outcome import Decision
from bayesval.plan.cases import Case
from bayesval.plan.quantities import AccuracyByChannel
from bayesval.text import (
    escape_control_characters,
    format_count,
    format_list,
    format_name_list,
    format_sentence,
)

if TYPE_CHECKING:
    import pandas as pd

# The placeholder takes "is" or "are".
_STATUS_PHRASES = {
    "invalid": "{} shown to fail a requirement",
    "not assessed": "could not be assessed",
    "invalid alone": "{} invalid alone (among so many cases, that could be chance)",
    "inconclusive": "{} inconclusive",
    "valid": "{} shown to meet the requirements",
}
STATUSES = (*_STATUS_PHRASES, "")  # from worst to best


@dataclass(frozen=True, eq=False, repr=False)
class ModelResult:
    """One model's part of an `Assessment`.

    Attributes
    ----------
    decision
        The verdict over all cases, or None without requirements.
    explanation
        The verdict in words, with its level and its reason.
    cases
        The cases by name, in the order of the plan.
    across
        The `Accuracy` by channel and feature. A table of pairs has the feature "value".
    expectations
        The answers to the plan's ``predict`` tables.
    faults
        An error message for each feature, channel name, table of pairs or prediction that failed.
    """

    model: str
    decision: Decision | None
    explanation: str
    cases: dict[str, Case]
    across: AccuracyByChannel
    expectations: tuple[Expectation, ...]
    faults: tuple[str, ...]

    @cached_property
    def evidence(self) -> list[Case]:
        """The cases that were not used for calibration."""
        return [case for case in self.cases.values() if not case.calibration]

    @cached_property
    def domain(self) -> Domain:
        """The conditions of the cases in ``evidence`` that could be read."""
        return Domain([case.at for case in self.evidence if case.result])

    @cached_property
    def conditions_by_status(self) -> dict[str, list[dict[str, Any]]]:
        """The distinct conditions in ``evidence``, grouped by the worst status at each."""
        worst_cases: dict[tuple[object, ...], Case] = {}
        for case in self.sort_cases_by_severity():
            if not case.calibration:
                worst_cases.setdefault(tuple(sorted(case.at.items())), case)
        return {
            status: conditions
            for status in reversed(STATUSES)
            if (conditions := [case.at for case in worst_cases.values() if case.status == status])
        }

    @cached_property
    def skill(self) -> float:
        """The mean skill over ``evidence`` or, if that is empty, over the calibration cases."""
        skills = np.array([case.skill for case in self.evidence or self.cases.values()])
        return np.nan if np.isnan(skills).all() else float(skills[~np.isnan(skills)].mean())

    @property
    def quantities(self) -> list[Accuracy]:
        """The accuracies in ``across`` that have statistics."""
        return [
            accuracy
            for features in self.across.values()
            for accuracy in features.values()
            if accuracy.overall.has_interval
        ]

    @property
    def errors(self) -> list[str]:
        """A message for each part of the plan that could not be assessed."""
        failed = (case for case in self.cases.values() if case.error)
        return [*(f"case {case.name!r}: {case.error}" for case in failed), *self.faults]

    @property
    def table(self) -> "pd.DataFrame":
        """Each case's conditions, status and skill, and whether it was used for calibration."""
        import pandas as pd

        rows = [
            case.at | {"status": case.status, "skill": case.skill, "calibration": case.calibration}
            for case in self.cases.values()
        ]
        return pd.DataFrame(rows, pd.Index(list(self.cases), name="case"))

    def sort_cases_by_severity(self) -> list[Case]:
        """Return the cases by worst status and then by lowest skill, with calibration last."""
        return sorted(
            self.cases.values(),
            key=lambda c: (c.calibration, STATUSES.index(c.status), np.nan_to_num(c.skill)),
        )

    def __repr__(self) -> str:
        return escape_control_characters(f"{self.model}: {self.explanation}")


def merge_model_errors(model_results: Collection[ModelResult]) -> list[str]:
    """Return each distinct error once, prefixed with its models unless all models have it.

    The models' errors are interleaved, so that a truncated list still shows every model.
    """
    models_by_error = defaultdict(list)
    for errors in zip_longest(*(model_result.errors for model_result in model_results)):
        for model_result, error in zip(model_results, errors, strict=True):
            if error:
                models_by_error[error].append(model_result.model)
    return [
        f"{format_list(models)}: {error}" if len(models) < len(model_results) else error
        for error, models in models_by_error.items()
    ]


def combine_case_verdicts(
    cases: list[Case], alpha: float, blockers: list[str]
) -> tuple[Decision, str]:
    """Return the decision and its explanation. Any sentence in ``blockers`` prevents "valid"."""
    evidence = [case for case in cases if not case.calibration]
    names_by_status = {s: [case.name for case in evidence if case.status == s] for s in STATUSES}
    if unassessed := [case.name for case in cases if case.calibration and case.error]:
        blockers = [f"Of those, {format_name_list(unassessed)} could not be assessed", *blockers]
    all_valid = len(names_by_status["valid"]) == len(evidence) > 0 and not blockers
    decision: Decision = (
        "invalid" if names_by_status["invalid"] else "valid" if all_valid else "inconclusive"
    )
    clauses = [
        f"{len(names):,} {_STATUS_PHRASES[status].format('is' if len(names) == 1 else 'are')}"
        + (f" ({format_name_list(names)})" if status == "invalid" else "")
        for status, names in names_by_status.items()
        if names
    ]
    reason = f"of {format_count(len(evidence), 'case')}, {format_list(clauses)}"
    if len(evidence) == 1 and evidence[0].status == decision:
        reason = f"the only case {_STATUS_PHRASES[decision].format('is')}"
    if not evidence:
        reason = "every case was used for calibration, so none is evidence"
    elif calibration_count := len(cases) - len(evidence):
        reason += f". Not counted: {format_count(calibration_count, 'case')} used for calibration"
    level = f"Tested at significance level {alpha:g}, over all cases together."
    return decision, f"{decision}. {format_sentence('. '.join([reason, *blockers]))} {level}"
