"""The estimate of one metric in one channel, under any model of the runs."""

from dataclasses import replace
from functools import partial

import numpy as np

from bayesval.data.aligned_data import SIDES, AlignedData
from bayesval.data.resamples import Resamples
from bayesval.data.signals import compute_rms
from bayesval.data.time_weights import compute_trapezoid_weights
from bayesval.inference.comparison import PosteriorComparison
from bayesval.inference.estimate import Estimate
from bayesval.inference.jackknife import compute_jackknife
from bayesval.inference.permutation import PerfectSimulation, compute_null_distribution
from bayesval.metrics.empirical import EmpiricalModel
from bayesval.metrics.interface import Metric
from bayesval.options import Options
from bayesval.posterior.models.interface import CurveModel, PosteriorPair
from bayesval.posterior.student.interpolated import InterpolatedPosterior
from bayesval.posterior.student.posterior import fit_run_posterior
from bayesval.posterior.uncertainty import StatedUncertainty

# As a fraction of the rms error. Omitting smaller excursions lowers that error by at most 3%.
_MIN_EXCURSION = 0.25


def estimate_metric(
    data: AlignedData,
    channel_index: int,
    model: CurveModel,
    metric: Metric,
    comparison: PosteriorComparison | None = None,
    *,
    stream: str = SIDES[1],
    correct_bias: bool = True,
) -> Estimate:
    """Return the estimate of ``metric``, with draws shaped (chain, draw).

    Args:
        comparison: The channel's comparison, if the caller has already built it.
        stream: The name of the simulation's random number stream.
        correct_bias: False for a ranking, whose candidates share the reference's sampling error.
    """
    if model.samples and metric.population_function:
        metric = replace(metric, function=metric.population_function, input_kind="means")
    if metric.input_kind == "runs":
        return _estimate_by_jackknife(data, channel_index, model.options, metric, stream)
    if metric.input_kind == "scatter" and data.paired:
        # Compare each side's scatter, and not that of the paired differences.
        data, comparison = replace(data, paired=False), None
    if comparison is None:
        posteriors = model.fit_posteriors(data, channel_index, stream)
        comparison = build_comparison(data, channel_index, posteriors)
    estimate = comparison.estimate_metric(metric)
    arguments = comparison.reference.estimate, comparison.simulation.estimate, comparison.time
    part_values = metric.parts_function(*arguments) if metric.parts_function else {}
    parts = {name: float(values[0]) for name, values in part_values.items()}
    value = parts.pop("value", estimate.value)
    draws = estimate.draws if correct_bias else estimate.uncorrected_draws
    if metric.input_kind == "scatter" and not any(comparison.is_replicated):
        draws = None  # a stated uncertainty carries no information on the scatter
    if draws is not None:
        if value != estimate.value:
            draws = draws + value - estimate.value
        if not metric.is_signed:  # no draw may be better than the ideal value
            draws = (
                np.minimum(draws, metric.ideal_value)
                if metric.ideal_value
                else np.maximum(draws, 0)
            )
        draws = model.reshape_draws(np.resize(draws, model.options.chains * model.options.draws))
    grade = metric.grade_function(value) if metric.grade_function else None
    return Estimate(metric.name, value, metric.get_unit(data, channel_index), draws, parts, grade)


def _estimate_by_jackknife(
    data: AlignedData, channel_index: int, options: Options, metric: Metric, stream: str
) -> Estimate:
    evaluate = partial(EmpiricalModel(channel_index).evaluate_resamples, [metric.function])
    values = evaluate(Resamples.from_observed(data))[0]
    influences = compute_jackknife(data, evaluate, values, options, stream, _sum_value_axes)
    draws = None if influences is None else influences.draw_values(_sum_value_axes, values)
    # A systematic error shifts one side's runs, and changes a distance by at most that shift.
    systematic = StatedUncertainty.from_data(data).systematic[:, channel_index]
    if sd := systematic @ compute_trapezoid_weights(data.time):
        shifts = sd * options.make_rng("stated").standard_normal((options.chains, options.draws))
        draws = shifts + (values.item() if draws is None else draws)
    draws = None if draws is None else np.maximum(draws, metric.ideal_value)
    return Estimate(metric.name, values.item(), metric.get_unit(data, channel_index), draws)


def _sum_value_axes(values: np.ndarray) -> np.ndarray:
    """Sum over the last three axes: (segment, channel, function)."""
    return np.asarray(values.sum(axis=(-3, -2, -1)))


def build_comparison(
    data: AlignedData, channel_index: int, posteriors: PosteriorPair
) -> PosteriorComparison:
    """Compare ``posteriors``, adding the simulation's times in steps where it has an excursion."""
    time, intersample = data.time, data.intersample_residuals
    if intersample is not None:
        excursion = intersample.excursion[:, channel_index]
        step_indices = np.searchsorted(time, intersample.time)
        threshold = _MIN_EXCURSION * compute_rms(
            posteriors.difference, compute_trapezoid_weights(time)
        )
        is_inserted = np.isin(step_indices, step_indices[np.abs(excursion) > threshold])
        if is_inserted.any():
            indices = step_indices[is_inserted]
            refined_time = np.insert(time, indices, intersample.time[is_inserted])
            offset = np.insert(np.zeros(len(time)), indices, excursion[is_inserted])
            return PosteriorComparison(
                InterpolatedPosterior(posteriors.reference, time, refined_time),
                InterpolatedPosterior(posteriors.simulation, time, refined_time, offset),
                refined_time,
            )
    return PosteriorComparison(*posteriors, time)


def compute_permutation_null(
    data: AlignedData, channel_index: int, options: Options, metric: Metric
) -> PerfectSimulation | None:
    """Return the distribution of ``metric`` when runs are reassigned between the sides."""
    rng, empirical = options.make_rng("unused"), EmpiricalModel(channel_index)
    if metric.input_kind != "runs":
        empirical = EmpiricalModel(
            channel_index,
            lambda runs: (
                fit_run_posterior(runs[0], data.time, 2, rng, options.align_timing).estimate
            ),
        )

    def evaluate_resamples(resamples: Resamples) -> list[np.ndarray]:
        values = empirical.evaluate_resamples([metric.function], resamples).ravel()
        return [values, metric.compute_closeness(values)]

    with np.errstate(all="ignore"):
        return compute_null_distribution(data, evaluate_resamples, options)
