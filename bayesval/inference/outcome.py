"""The decision on one requirement, and the recommended action if it is inconclusive."""

from collections.abc import Sequence
from math import inf
from typing import Literal, NamedTuple

from bayesval.text import format_count

Decision = Literal["valid", "invalid", "inconclusive"]

_REMEDIES = {
    "no scatter known": (
        "Repeat the test, or state its measurement_uncertainty or its repeatability."
    ),
    "the sampler": "Raise draws, tune or target_accept, or reparametrise the model.",
    "the model": "Make the mean of the runs' model more flexible, or leave that model out.",
}
_OBSTACLES = {
    "timing scatter": "the scatter in timing, which a time tolerance would allow for",
    "the stated uncertainty": "the stated uncertainty, which a better measurement would lower",
    "the simulation's runs": "the scatter between the simulation's runs",
    "what was compared": "the part of the curves that could not be compared",
    "the metric": "that the metric is undefined for these curves",
}


class Outcome(NamedTuple):
    """The decision on one requirement, as `bayesval.Verdict.requirements` lists them.

    Attributes
    ----------
    requirement : str
        The description of the requirement.
    decision : {"valid", "invalid", "inconclusive"}
        Whether the requirement is shown to be met, shown not to be met, or neither.
    reason : str
        The evidence, as text.
    leans : str or None
        If inconclusive, the decision that more data would more likely give.
    limited_by : str or None
        If inconclusive, the main obstacle to a decision, such as "few runs".
    runs_needed : int or None
        If inconclusive, the number of additional reference runs that would probably give a
        decision. None if no number would.
    runs_each : int or None
        If reference runs alone would not give a decision, the number of additional runs per side
        that probably would.
    kind : str
        "tolerance", or the name of the metric that the requirement limits.
    """

    requirement: str
    decision: Decision
    reason: str
    leans: str | None = None
    limited_by: str | None = None
    runs_needed: int | None = None
    runs_each: int | None = None
    kind: str = ""

    @property
    def next_step(self) -> str | None:
        """The recommended action for an inconclusive outcome, as text; otherwise None."""
        if self.limited_by is None:
            return None
        if self.runs_needed:
            step = (
                f"About {format_count(self.runs_needed, 'more real run')} would probably settle it."
            )
        elif self.runs_each:
            step = (
                f"About {format_count(self.runs_each, 'more run')} of each side would probably "
                "settle it; real runs alone would not."
            )
        else:
            step = _REMEDIES.get(self.limited_by, "More real runs are unlikely to settle it.")
        if self.limited_by in _OBSTACLES:
            step += f" The main obstacle is {_OBSTACLES[self.limited_by]}."
        return f"{step} The evidence leans towards {self.leans}." if self.leans else step


def combine_decisions(decisions: Sequence[str]) -> Decision:
    """Return "invalid" if any decision is invalid, "valid" if all are, else "inconclusive"."""
    if "invalid" in decisions:
        return "invalid"
    return "inconclusive" if "inconclusive" in decisions else "valid"


def select_deciding_outcome(outcomes: Sequence[Outcome]) -> Outcome:
    """Return the outcome that determines the combined decision.

    One failure suffices, so of inconclusive outcomes that lean "invalid", select the one that needs
    the fewest runs. If none leans "invalid", all must pass: select the one that needs the most.
    """
    decision = combine_decisions([outcome.decision for outcome in outcomes])
    candidates = [outcome for outcome in outcomes if outcome.decision == decision]
    if likely_failures := [outcome for outcome in candidates if outcome.leans == "invalid"]:
        return min(likely_failures, key=lambda outcome: outcome.runs_needed or inf)
    return max(candidates, key=lambda outcome: outcome.runs_needed or inf)
