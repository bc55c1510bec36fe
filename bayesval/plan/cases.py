"""The result of one model in one case of a plan."""

import math
from dataclasses import dataclass
from typing import Any

from bayesval.inference.outcome import Outcome
from bayesval.text import escape_control_characters
from bayesval.validation.result import Result
from bayesval.validation.verdict import Verdict


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """One model at one condition.

    Attributes
    ----------
    calibration
        Whether the model was tuned on this case, which then does not count as evidence.
    result
        The output of `bayesval.validate`, or None if the runs could not be read.
    verdict
        The case's verdict without any correction for the number of cases.
    error
        Why ``result`` is None, or why ``verdict`` is None although there are requirements.
    corrected_outcome
        If the case is invalid alone but not after the Simes correction, the deciding outcome at
        the corrected level.
    fragile
        Whether the case is valid, but not after a Bonferroni correction over the models.
    """

    name: str
    at: dict[str, Any]
    calibration: bool
    result: Result | None = None
    verdict: Verdict | None = None
    error: str | None = None
    corrected_outcome: Outcome | None = None
    fragile: bool = False

    @property
    def status(self) -> str:
        """The decision, "invalid alone", "not assessed", or "" without requirements."""
        if self.error:
            return "not assessed"
        if self.corrected_outcome:
            return "invalid alone"
        return self.verdict.decision if self.verdict else ""

    @property
    def channels(self) -> tuple[str, ...]:
        return self.result.campaign.channels if self.result else ()

    @property
    def skill(self) -> float:
        return self.result.metric("skill").value if self.result else math.nan

    def __repr__(self) -> str:
        summary = self.result.summary(self.verdict) if self.result else ""
        return escape_control_characters(
            "\n".join(filter(None, [f"Case {self.name}", self.error, summary]))
        )
