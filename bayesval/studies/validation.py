"""A full validation as a `Method`, whose intervals and verdict are compared with the truth."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from bayesval.arguments import require_between
from bayesval.data.curves import CurveDraws
from bayesval.errors import InputError
from bayesval.inference.curve_equivalence import iter_channel_tests
from bayesval.inference.estimate import CREDIBILITY, POPULATION_CREDIBILITY
from bayesval.messages import Option
from bayesval.metrics.custom import make_custom_metric
from bayesval.metrics.interface import Metric
from bayesval.metrics.registry import METRICS
from bayesval.options import Options
from bayesval.posterior.uncertainty import StatedUncertainty
from bayesval.studies.interface import Assessment
from bayesval.studies.methods import STUDY_OPTION_NAMES, SkillScore
from bayesval.validation.population import compute_population_components
from bayesval.validation.requirements import (
    LimitsInput,
    Requirement,
    ResolvedLimit,
    ResolvedTolerance,
    TimeToleranceInput,
    ToleranceInput,
    normalise_requirements,
    resolve_requirements,
)
from bayesval.validation.result import Result
from bayesval.validation.validate import parse_options

RELATIVE_TOLERANCE = 1e-9  # a true value this close to a bound counts as within it


class Validation(SkillScore):
    """A full validation as a `Method`. A study compares its intervals and verdict with the truth.

    Its score and its test are those of `SkillScore`. See `coverage_table` for an example.

    Parameters
    ----------
    metrics : sequence of str or callable, default ("rms_error", "bias")
        The metrics whose intervals are recorded, as `bayesval.Result.metric` takes them.
    prob : float, default 0.9
        The probability of those intervals.
    tolerance, time_tolerance, limits : optional
        The requirements, as in `bayesval.Result.verdict`. With a ``tolerance`` or ``limits``, the
        verdict is recorded too.
    alpha : float, default 0.05
        The verdict's level.
    **options
        Options of `~bayesval.validate`, such as ``model`` or ``repeatability``. The study sets the
        times, the seed and the permutations, and units cannot be changed.
    """

    # The true curves are in the scenario's units, so the units cannot be changed.
    _option_names = (
        frozenset(option.name for option in fields(Options))
        - STUDY_OPTION_NAMES
        - {"reference_units", "simulation_units"}
    )

    def __init__(
        self,
        metrics: Sequence[str | Callable[..., float]] | str = ("rms_error", "bias"),
        *,
        prob: float = 0.9,
        tolerance: ToleranceInput | None = None,
        time_tolerance: TimeToleranceInput | None = None,
        limits: LimitsInput | None = None,
        alpha: float = 0.05,
        **options: object,
    ) -> None:
        super().__init__(**options)
        names = [*METRICS, CREDIBILITY]
        if parse_options(options).model is not None:
            names.append(POPULATION_CREDIBILITY)
        requested = [metrics] if isinstance(metrics, str) or callable(metrics) else list(metrics)
        if unknown := [m for m in requested if not callable(m) and m not in names]:
            raise InputError(
                f"metrics must be functions or any of {', '.join(names)}, not {unknown[0]!r}"
            )
        self.metrics = {make_custom_metric(m).name if callable(m) else m: m for m in requested}
        if len(self.metrics) < len(requested) or callable(self.metrics.get(CREDIBILITY)):
            raise InputError("metrics must have distinct names; define each function with def")
        self.prob = require_between("prob", prob, 0, 1)
        self.alpha = require_between("alpha", alpha, 0, 0.5)
        self.requirements = None
        if tolerance is not None or limits:
            self.requirements = normalise_requirements(tolerance, time_tolerance, limits)
        elif time_tolerance is not None:
            raise InputError(
                t"time_tolerance needs a tolerance; for timing only, set {Option('tolerance', 0)}"
            )

    def __repr__(self) -> str:
        arguments = {
            "metrics": list(self.metrics),
            "requirements": self.requirements,
        } | self.options
        return (
            f"Validation({', '.join(f'{k}={v!r}' for k, v in arguments.items() if v is not None)})"
        )

    def assess_against_truth(
        self,
        truth: Sequence[CurveDraws],
        reference: np.ndarray,
        simulation: np.ndarray,
        *,
        time: np.ndarray,
        permutations: int,
        random_seed: int,
    ) -> tuple[Assessment, dict[str, Any]]:
        """Return the assessment, and a JSON record of the intervals, verdict and true values.

        :meta private:
        """
        result = self._run_validation(reference, simulation, time, permutations, random_seed)
        is_compared = np.isin(time, result.campaign.time)
        if len(result.campaign.channels) > 1 or is_compared.sum() < len(result.campaign.time):
            raise InputError("true curves exist only for one channel, at the scenario's times")
        truth = _select_times(truth, is_compared)

        record: dict[str, Any] = {"converged": not result.unconverged, "intervals": {}}
        for name, metric in self.metrics.items():
            estimate = result.metric(metric)
            interval = estimate.interval(self.prob) if estimate.has_interval else (np.nan, np.nan)
            record["intervals"][name] = [
                estimate.value,
                *interval,
                _compute_true_value(metric, truth, result),
            ]
        if self.requirements:
            record["decision"] = result.verdict(self.requirements, alpha=self.alpha).decision
            record["meets"] = _check_requirements(self.requirements, truth, result)
        return self._build_assessment(result, permutations), record


def _select_times(truth: Sequence[CurveDraws], times: np.ndarray | slice) -> list[CurveDraws]:
    """Return both sides' curves at ``times``, as batches of size 1 for a metric."""
    return [CurveDraws(*(np.atleast_2d(curve)[:, times] for curve in side)) for side in truth]


def _compute_true_value(
    metric: str | Callable[..., float], truth: Sequence[CurveDraws], result: Result
) -> float:
    """Return the true value, or NaN for the paper's score, which depends on run counts."""
    time, analysis = result.campaign.time, result.analysis
    if callable(metric) or metric in METRICS:
        return _evaluate_metric(
            make_custom_metric(metric) if callable(metric) else METRICS[metric], truth, time
        )
    if metric == CREDIBILITY:
        return np.nan
    # As in the score, a side with zero variance takes the other side's band width.
    sides = [
        side if np.any(side[1:]) else other._replace(mean=side.mean)
        for side, other in zip(truth, truth[::-1], strict=True)
    ]
    [components] = compute_population_components(
        sides, time, analysis.segment_gp.edges, analysis.options.band
    )
    return float(analysis.weights.compute_overall_score(components[:, None]))


def _evaluate_metric(metric: Metric, truth: Sequence[CurveDraws], time: np.ndarray) -> float:
    """Return ``metric`` of the true curves, or NaN if it is undefined or needs the runs."""
    if metric.input_kind == "runs" or metric.name == CREDIBILITY:
        return np.nan
    reference, simulation = truth
    with np.errstate(all="ignore"):
        components = (
            metric.parts_function(reference, simulation, time) if metric.parts_function else {}
        )
        [value] = (
            components["value"]
            if "value" in components
            else metric.function(reference, simulation, time)
        )
    is_constant = np.ptp(reference.mean) <= RELATIVE_TOLERANCE * np.abs(reference.mean).max()
    is_undefined = is_constant and (metric.requires_variation or metric.name == "skill")
    return float(value) if np.isfinite(value) and not is_undefined else np.nan


def _check_requirements(
    requirements: list[Requirement], truth: Sequence[CurveDraws], result: Result
) -> float:
    """Return 1 if the true curves meet every requirement, 0 if they fail one, and otherwise NaN."""
    # Percentages refer to the true mean, so it replaces the reference's runs.
    runs = result.campaign.reference
    exact = replace(runs, values=np.broadcast_to(truth[0].mean[..., None], runs.values.shape))
    checks = resolve_requirements(requirements, replace(result.campaign, reference=exact))
    excess = np.array([_compute_excess(check, truth, result.campaign.time) for check in checks])
    return 0.0 if (excess > 0).any() else np.nan if np.isnan(excess).any() else 1.0


def _compute_excess(
    check: ResolvedTolerance | ResolvedLimit, truth: Sequence[CurveDraws], time: np.ndarray
) -> float:
    """Return the amount by which ``truth`` violates ``check``, minus a rounding tolerance."""
    if isinstance(check, ResolvedLimit):
        value = _evaluate_metric(
            check.metric, _select_times(truth, check.time_slice), time[check.time_slice]
        )
        return max(check.low - value, value - check.high) - RELATIVE_TOLERANCE * abs(value)
    reference, simulation = (side.mean[..., None] for side in truth)
    [channel] = iter_channel_tests(
        reference, simulation, time, check.band, StatedUncertainty(0 * reference[0])
    )
    return float(
        channel.compute_excess(channel.difference).max()
        - RELATIVE_TOLERANCE * np.abs(channel.difference).max()
    )
