"""Combine the tests of all requirements into one decision at significance level alpha.

"valid" is an intersection-union test, so it needs no multiplicity correction. One failed
requirement implies "invalid", so that test uses a Bonferroni correction.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from bayesval.data.aligned_data import AlignedData
from bayesval.inference.curve_equivalence import Stretch
from bayesval.inference.outcome import Decision, Outcome, combine_decisions, select_deciding_outcome
from bayesval.inference.pointwise import Failure, evaluate_tolerance, evaluate_without_tolerance
from bayesval.posterior.uncertainty import StatedUncertainty
from bayesval.text import append_unit, format_list, format_rounded_up, format_sentence
from bayesval.validation.analysis import Analysis
from bayesval.validation.diagnosis import list_outlier_runs
from bayesval.validation.metric_equivalence import evaluate_limit
from bayesval.validation.requirements import ResolvedRequirement, ResolvedTolerance

_MAX_OUTLIER_RUNS = 5


@dataclass(frozen=True, eq=False)
class Verdict:
    """Whether a simulation meets its requirements, as `Result.verdict` returns it.

    The arrays are shaped (time, channel), and are in the output's units.

    Attributes
    ----------
    decision : {"valid", "invalid", "inconclusive"}
        "valid" if every requirement is shown to be met, "invalid" if one is shown not to be met,
        and otherwise "inconclusive".
    explanation : str
        The decision and its reason, as text.
    alpha : float
        The significance level: the error probability allowed for "valid", and for "invalid".
    requirements : tuple of Outcome
        Each ``requirement`` as text, with its ``decision``, ``reason`` and ``next_step``.
    channels : dict
        The decision on each channel that has a requirement.
    failures : tuple of Failure
        Where a tolerance is shown to be exceeded, the worst first. Each has a ``channel``, a
        ``start``, an ``end``, a ``direction`` ("above" or "below") and its largest ``difference``.
    smallest_tolerances : dict
        The smallest constant tolerance that each channel would pass. It is infinite if the
        uncertainty is unknown, or if part of the real runs was not compared.
    reservations : tuple of str
        Caveats that more runs would not remove: times that were not compared, and behaviour
        between the sampled times of either side.
    without : dict
        The decision with one outlier run excluded, for each of up to five outlier runs.
        A key is the side and the run's name, such as "reference test3".
    difference : numpy.ndarray
        The simulation's mean minus the reference's.
    margin : numpy.ndarray
        The allowance for uncertainty. "valid" needs ``difference`` plus or minus ``margin`` to lie
        between ``low`` and ``high``.
    low, high : numpy.ndarray
        The lowest and the highest difference that the tolerances allow.
    tolerance : numpy.ndarray
        The narrowest tolerance in value; infinite where none applies.
    measurement_uncertainty : numpy.ndarray
        The standard uncertainty that was stated, or 0.
    proof : tuple of Stretch
        The time windows that show "invalid", or that are closest to showing it.
    question : str
        A hash of the request, used as the cache key of a saved verdict.

    Examples
    --------
    A model that is 3 too high fails a tolerance of 1:

    >>> import numpy as np
    >>> import bayesval as bv
    >>> truth = np.linspace(0, 10, 50) ** 2
    >>> tests = truth + np.random.default_rng(0).normal(0, 0.1, (5, 50))
    >>> verdict = bv.validate(tests, truth + 3).verdict(1)
    >>> verdict.decision, verdict.failures[0].direction
    ('invalid', 'above')
    >>> round(verdict.smallest_tolerance)
    3
    """

    decision: Decision
    alpha: float
    requirements: tuple[Outcome, ...]
    explanation: str = field(repr=False)
    channels: dict[str, str]
    failures: tuple[Failure, ...]
    smallest_tolerances: dict[str, float]
    reservations: tuple[str, ...]
    proof: tuple[Stretch, ...] = field(repr=False)
    question: str = field(repr=False)
    difference: NDArray[np.float64] = field(repr=False)
    margin: NDArray[np.float64] = field(repr=False)
    low: NDArray[np.float64] = field(repr=False)
    high: NDArray[np.float64] = field(repr=False)
    tolerance: NDArray[np.float64] = field(repr=False)
    measurement_uncertainty: NDArray[np.float64] = field(repr=False)
    without: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def smallest_tolerance(self) -> float:
        """The smallest single tolerance that every channel would pass."""
        return max(self.smallest_tolerances.values())

    @property
    def runs_needed(self) -> int | None:
        """The number of additional reference runs that would probably give a decision.

        None if the verdict is decided, or if no number of runs is likely to decide it.
        """
        return select_deciding_outcome(self.requirements).runs_needed

    @property
    def leans(self) -> str | None:
        """If inconclusive, the decision that more data would more likely give; otherwise None."""
        return select_deciding_outcome(self.requirements).leans

    @property
    def limited_by(self) -> str | None:
        """If inconclusive, the main obstacle to a decision; otherwise None.

        It is "few runs", "timing scatter", "the stated uncertainty", "the simulation's runs",
        "no scatter known", "what was compared", "the metric", "the sampler" or "the model".
        """
        return select_deciding_outcome(self.requirements).limited_by

    @property
    def next_step(self) -> str | None:
        """If inconclusive, the recommended action, as text; otherwise None."""
        return select_deciding_outcome(self.requirements).next_step


def compute_cache_key(
    requirements: Sequence[ResolvedRequirement], data: AlignedData, alpha: float
) -> str:
    """Return a SHA-256 digest of the request. Files store it, so the hashed bytes are fixed.

    Return "" if a limit is on a custom metric, because its function may change between calls.
    """
    digest = sha256(repr(float(alpha)).encode())
    for name, values in sorted(data.stated_uncertainties.items()):
        digest.update(name.encode() + values.astype("<f8").tobytes())
    for requirement in requirements:
        if isinstance(requirement, ResolvedTolerance):
            band = requirement.band
            numbers = np.append(
                [band.absolute, band.relative, band.full_scale], band.time_tolerance
            )
        elif requirement.metric.unit == "unknown":
            return ""
        else:
            numbers = np.array(
                [
                    requirement.channel_index,
                    requirement.time_slice.start,
                    requirement.time_slice.stop,
                    requirement.low,
                    requirement.high,
                    requirement.relative,
                ]
            )
        digest.update(
            requirement.description.encode(errors="replace") + numbers.astype("<f8").tobytes()
        )
    return digest.hexdigest()


def compute_verdict(
    requirements: Sequence[ResolvedRequirement], data: AlignedData, analysis: Analysis, alpha: float
) -> Verdict:
    """Return the verdict, with the leave-one-out decision for each outlier run."""
    outlier_runs = list_outlier_runs(data) if analysis.model.can_refit else []
    leave_one_out_decisions: dict[str, str] = {
        f"{side} {name}": _evaluate_requirements(
            requirements, data.drop_run(side, name), analysis, alpha
        ).decision
        for side, name in outlier_runs[:_MAX_OUTLIER_RUNS]
    }
    return replace(
        _evaluate_requirements(requirements, data, analysis, alpha), without=leave_one_out_decisions
    )


def _evaluate_requirements(
    requirements: Sequence[ResolvedRequirement], data: AlignedData, analysis: Analysis, alpha: float
) -> Verdict:
    alphas = alpha, alpha / len(requirements)
    outcomes, tolerance_results = [], []
    decisions_by_channel: dict[str, list[str]] = {}
    model, fit_failure = analysis.model, analysis.model.fit_failure
    for requirement in requirements:
        scoped_data = replace(data, omissions=()) if requirement.is_fully_compared else data
        if isinstance(requirement, ResolvedTolerance):
            result = evaluate_tolerance(
                scoped_data, requirement.band, requirement.description, alphas, model
            )
            tolerance_results.append(result)
            outcome, channel_decisions = result.outcome, result.channel_decisions
        else:
            outcome = evaluate_limit(requirement, scoped_data, analysis, alphas)
            channel_decisions = {data.channels[requirement.channel_index]: outcome.decision}
        if fit_failure:
            outcome = Outcome(
                requirement.description,
                "inconclusive",
                fit_failure.reason,
                limited_by=fit_failure.limited_by,
            )
        outcomes.append(outcome._replace(kind=requirement.kind))
        for name, decision in channel_decisions.items():
            decisions_by_channel.setdefault(name, []).append(
                "inconclusive" if fit_failure else decision
            )

    # The arrays are reported even without a tolerance; a failed fit supports no other evidence.
    array_results = tolerance_results or [evaluate_without_tolerance(data, alpha, model)]
    smallest = np.max([result.smallest_tolerance for result in array_results], axis=0)
    if fit_failure:
        smallest, tolerance_results = np.full_like(smallest, np.inf), []
    smallest_tolerances = dict(zip(data.channels, smallest.tolist(), strict=True))
    tolerance = np.min([result.tolerance for result in array_results], axis=0)
    margins = [
        np.where(np.isfinite(result.tolerance), result.test_result.margin, 0)
        for result in array_results
    ]
    caveats = [caveat for result in tolerance_results for caveat in result.caveats]
    return Verdict(
        decision=combine_decisions([outcome.decision for outcome in outcomes]),
        alpha=alpha,
        requirements=tuple(outcomes),
        explanation=_format_explanation(
            outcomes, smallest_tolerances if len(tolerance_results) == 1 else {}, data, alpha
        ),
        channels={
            name: combine_decisions(decisions_by_channel[name])
            for name in data.channels
            if name in decisions_by_channel
        },
        failures=tuple(failure for result in tolerance_results for failure in result.failures),
        smallest_tolerances=smallest_tolerances,
        reservations=tuple(dict.fromkeys([*data.omissions, *caveats])),
        proof=tuple(
            window
            for result in tolerance_results
            for window in result.test_result.exceedance_windows
        ),
        question=compute_cache_key(requirements, data, alpha),
        difference=array_results[0].test_result.difference,
        margin=np.where(
            np.isfinite(tolerance), np.max(margins, axis=0), array_results[0].test_result.margin
        ),
        low=np.max([result.test_result.low for result in array_results], axis=0),
        high=np.min([result.test_result.high for result in array_results], axis=0),
        tolerance=tolerance,
        measurement_uncertainty=StatedUncertainty.from_data(data).measurement,
    )


def _format_explanation(
    outcomes: list[Outcome], smallest_tolerances: dict[str, float], data: AlignedData, alpha: float
) -> str:
    """Format the decision, its reason, the smallest passing tolerance and the assumptions."""
    deciding = select_deciding_outcome(outcomes)
    uncertainty = StatedUncertainty.from_data(data)
    assumptions = f"Tested at significance level {alpha:g}"
    if uncertainty.components:
        assumptions += ", with the stated uncertainty"
    if "simulation" in data.unreplicated and not uncertainty.get_components(side_index=1):
        assumptions += ", taking the simulation as deterministic"
    assumptions += "."
    if uncertainty.repeatability is not None and "reference" in data.unreplicated:
        assumptions += " This relies on the stated repeatability, which one test cannot check."
    reason = f"Required: {deciding.requirement}. {format_sentence(deciding.reason)}"
    if len(outcomes) > 1:
        count = sum(outcome.decision == deciding.decision for outcome in outcomes)
        status = {"valid": "met", "invalid": "not met"}.get(deciding.decision, "undecided")
        reason = (
            f"{count} of {len(outcomes)} requirements {'is' if count == 1 else 'are'} {status}."
        )
    if smallest_tolerances and not data.omissions and np.inf not in smallest_tolerances.values():
        # Ascending order leaves the maximum for each unit. It is rounded up so that it passes.
        maximum_by_unit = {
            data.units[data.channels.index(channel)]: value
            for channel, value in sorted(smallest_tolerances.items(), key=itemgetter(1))
            if value
        }
        amounts = format_list(
            [append_unit(format_rounded_up(value), unit) for unit, value in maximum_by_unit.items()]
        )
        reason += f" The smallest tolerance that would pass is {amounts or 0}."
    return f"{deciding.decision}. {reason} {assumptions}"
