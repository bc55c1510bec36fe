"""Evaluate a limit on a metric, and explain the outcome."""

import numpy as np

from bayesval import size_limits
from bayesval.data.aligned_data import AlignedData
from bayesval.inference.decision_forecast import find_additional_runs
from bayesval.inference.estimate import CREDIBILITY, Estimate
from bayesval.inference.metric_limits import build_limit_forecast, decide_limit
from bayesval.inference.outcome import Outcome
from bayesval.inference.pointwise import INTERPOLATION_CAVEAT, cross_interpolate
from bayesval.posterior.models.interface import PosteriorPair
from bayesval.posterior.uncertainty import StatedUncertainty, drop_systematic_uncertainty
from bayesval.text import append_unit, format_significant_digits
from bayesval.validation.analysis import Analysis
from bayesval.validation.metric_estimation import build_comparison, estimate_metric
from bayesval.validation.requirements import ResolvedLimit

_TARGET_PROBABILITY = 0.75  # of a decision after the additional runs
_CANDIDATE_COUNTS = np.unique(np.geomspace(1, size_limits.RUNS, 40).round().astype(int)).tolist()


def evaluate_limit(
    limit: ResolvedLimit, data: AlignedData, analysis: Analysis, alphas: tuple[float, float]
) -> Outcome:
    """Test ``limit`` at the significance levels ``alphas``, for "valid" and for "invalid".

    ``data`` may differ from the data of ``analysis`` in its runs or stated uncertainties.
    """
    outcome = _test_limit(limit, data, analysis, alphas)
    # "invalid" must not be an artefact of linear interpolation onto the aligned times.
    interpolated = cross_interpolate(data) if outcome.decision == "invalid" else None
    if interpolated and _test_limit(limit, interpolated, analysis, alphas).decision != "invalid":
        reason = f"{outcome.reason}, {INTERPOLATION_CAVEAT}"
        return Outcome(limit.description, "inconclusive", reason, limited_by="what was compared")
    return outcome


def _test_limit(
    limit: ResolvedLimit, data: AlignedData, analysis: Analysis, alphas: tuple[float, float]
) -> Outcome:
    metric, index, model = limit.metric, limit.channel_index, analysis.model
    span_data = data.select_times(limit.time_slice)
    posteriors = model.fit_posteriors(span_data, index)
    estimate = (
        analysis.get_estimate(CREDIBILITY, data.channels[index])
        if metric.name == CREDIBILITY
        else estimate_metric(
            span_data, index, model, metric, build_comparison(span_data, index, posteriors)
        )
    )
    if np.isnan(estimate.value):
        return Outcome(
            limit.description, "inconclusive", "it is undefined", limited_by="the metric"
        )
    value_text = append_unit(format_significant_digits(estimate.value)[0], estimate.unit)
    leans = "valid" if limit.low <= estimate.value <= limit.high else "invalid"
    is_uncertainty_known = model.has_scatter(data, 0, index) or (
        StatedUncertainty.from_data(data).has_reference_uncertainty(index)
        and metric.input_kind != "scatter"
    )
    if estimate.draws is None or not is_uncertainty_known:
        reason = f"it is {value_text}, but its uncertainty is unknown"
        return Outcome(limit.description, "inconclusive", reason, leans, "no scatter known")

    # An error in the reference's mean also shifts a limit that is relative to that mean.
    draws = estimate.value + (1 + limit.relative) * (estimate.draws.ravel() - estimate.value)
    degrees_of_freedom = min(
        (side.degrees_of_freedom for side in posteriors if side.degrees_of_freedom), default=1
    )
    decision, interval = decide_limit(
        draws, limit.low, limit.high, *alphas, max(degrees_of_freedom, 1)
    )
    if not metric.is_signed:  # the ideal value bounds the metric's range
        clip = min if metric.ideal_value else max
        interval = clip(interval[0], metric.ideal_value), clip(interval[1], metric.ideal_value)
    reason = "it is {} ({} to {}, allowing for uncertainty)".format(
        value_text, *format_significant_digits(*interval)
    )
    if decision == "valid" and data.omissions:
        reason += f", but not all was compared. {data.omissions[0].removesuffix('.')}"
        return Outcome(limit.description, "inconclusive", reason, leans, "what was compared")
    if decision != "inconclusive":
        return Outcome(limit.description, decision, reason)

    leans = "valid" if limit.low <= np.median(draws) <= limit.high else "invalid"
    fractions, sampling_posteriors = _decompose_variance(limit, span_data, analysis, estimate)
    forecast = build_limit_forecast(
        draws,
        limit.low,
        limit.high,
        alphas,
        sampling_posteriors,
        (fractions["few runs"], fractions["the simulation's runs"]),
    )
    runs_needed, _, runs_each = find_additional_runs(
        [forecast], _CANDIDATE_COUNTS, _TARGET_PROBABILITY
    )
    if runs_needed is None and fractions["few runs"] < 0.99:
        del fractions["few runs"]  # report the source that more reference runs do not reduce
    limited_by = max(fractions, key=fractions.__getitem__)
    return Outcome(limit.description, decision, reason, leans, limited_by, runs_needed, runs_each)


def _decompose_variance(
    limit: ResolvedLimit, data: AlignedData, analysis: Analysis, estimate: Estimate
) -> tuple[dict[str, float], PosteriorPair]:
    """Return the fractions of the metric's variance, and posteriors without systematic error."""
    sampling_data, sampling_fraction = drop_systematic_uncertainty(data), 1.0
    if StatedUncertainty.from_data(data).components and limit.metric.name != CREDIBILITY:
        sampling_estimate = estimate_metric(
            sampling_data, limit.channel_index, analysis.model, limit.metric
        )
        sampling_width, total_width = (
            np.ptp(source.interval(0.8)) if source.has_interval else 0
            for source in (sampling_estimate, estimate)
        )
        sampling_fraction = min(sampling_width / (total_width or 1), 1) ** 2
    posteriors = analysis.model.fit_posteriors(sampling_data, limit.channel_index)
    reference_variance, simulation_variance = (side.variance.mean() for side in posteriors)
    reference_fraction = reference_variance / (reference_variance + simulation_variance or 1)
    return {
        "few runs": sampling_fraction * reference_fraction,
        "the simulation's runs": sampling_fraction * (1 - reference_fraction),
        "the stated uncertainty": 1 - sampling_fraction,
    }, posteriors
