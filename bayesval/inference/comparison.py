"""The value of a metric, and the draws for its interval, from the two sides' posteriors."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from bayesval.data.curves import CurveBatch, CurveDraws, CurveFunction
from bayesval.data.noise import is_constant_within_noise
from bayesval.data.signals import (
    advance_curves,
    compute_rms,
    find_delay,
    split_into_batches,
    subtract_time_average,
)
from bayesval.data.time_weights import compute_trapezoid_weights
from bayesval.errors import InputError
from bayesval.inference.bias_correction import (
    clip_draws_to_include_estimate,
    compute_ranks,
    correct_draw_bias,
    fill_undefined_draws,
    interpolate_quantiles,
)
from bayesval.inference.estimate import Estimate
from bayesval.inference.norms import (
    compute_calibrated_norms,
    compute_uncorrected_norms,
    project_errors,
)
from bayesval.inference.welch import WelchApproximation
from bayesval.metrics.interface import Metric
from bayesval.posterior.interface import CurvePosterior
from bayesval.posterior.student.imputed_variance import ImputedVariancePosterior

_MAX_EVALUATED_VALUES = 2**23  # draws × times per side; a longer record evaluates fewer draws
_MIN_EVALUATED_DRAWS = 128
_MAX_UNDEFINED_FRACTION = 0.75  # of the draws; above it, the estimate has no interval


class PosteriorComparison:
    """The two sides' posteriors in one channel, on a common time grid.

    An instance caches up to about 200 MB of drawn curves, so do not retain it after use.
    """

    def __init__(
        self, reference: CurvePosterior, simulation: CurvePosterior, time: np.ndarray
    ) -> None:
        self.is_replicated = reference.run_count > 1, simulation.run_count > 1
        self.is_uncertain = bool(reference.degrees_of_freedom or simulation.degrees_of_freedom)
        # Read before imputation, which gives a single run the simulation's variance.
        self._run_counts = reference.run_count, simulation.run_count
        if self.is_replicated[1] and not reference.degrees_of_freedom:
            reference = ImputedVariancePosterior(reference, simulation, time)
        self.reference, self.simulation = reference, simulation
        self.time, self.time_weights = time, compute_trapezoid_weights(time)
        self.draw_count = min(reference.draw_count, simulation.draw_count)
        draw_limit = max(2 ** int(np.log2(_MAX_EVALUATED_VALUES / len(time))), _MIN_EVALUATED_DRAWS)
        self._evaluated_count = min(self.draw_count, draw_limit)
        self._batch_cache: dict[slice, tuple[CurveBatch, CurveBatch]] = {}

    def iter_draw_batches(
        self, max_draws: int | None = None
    ) -> Iterator[tuple[slice, CurveBatch, CurveBatch]]:
        """Yield the draw indices, reference curves and simulation curves of each batch."""
        draw_count = min(self._evaluated_count, max_draws or self._evaluated_count)
        for indices in split_into_batches(draw_count, len(self.time)):
            batches = self._batch_cache.get(indices) or (
                self.reference.draw_curves(indices),
                self.simulation.draw_curves(indices),
            )
            if indices.stop * len(self.time) <= 1.6 * _MAX_EVALUATED_VALUES:
                self._batch_cache[indices] = batches
            yield indices, *batches

    @cached_property
    def welch(self) -> WelchApproximation:
        """The distribution of the sampling error of `difference`."""
        return WelchApproximation((self.reference, self.simulation), self.time_weights)

    @cached_property
    def difference(self) -> np.ndarray:
        """The simulation's estimated mean minus the reference's: (time,)."""
        return np.asarray(self.simulation.estimate.mean[0] - self.reference.estimate.mean[0])

    @cached_property
    def variance(self) -> np.ndarray:
        """The squared standard error of `difference`: (time,)."""
        return np.asarray(self.reference.variance + self.simulation.variance)

    @cached_property
    def noise_variance(self) -> np.ndarray:
        """The part of `variance` that is due to noise: (time,)."""
        total, weights = np.zeros(len(self.time)), self.time_weights
        for side, count in zip((self.reference, self.simulation), self._run_counts, strict=True):
            noise = (
                np.nan_to_num(side.estimate.noise[0]) ** 2 / count * side.retained_noise_fraction
            )
            # Cap at `side.variance`: noise that is common to all runs, or part of a deterministic
            # simulation, is not sampling error.
            total += noise * min(side.variance @ weights / (noise @ weights or 1), 1)
        return total

    @cached_property
    def is_reference_constant(self) -> bool:
        """Whether the reference's mean curve is constant to within its noise."""
        estimate = self.reference.estimate
        return is_constant_within_noise(
            estimate.mean[0], np.nan_to_num(estimate.noise[0]) / np.sqrt(self._run_counts[0])
        )

    def estimate_metric(self, metric: Metric) -> Estimate:
        """Return the value of ``metric``, with one-dimensional draws from its ``interval_method``.

        The draws are None if neither side is uncertain, or if the metric is undefined.
        """
        with np.errstate(all="ignore"):
            match metric.interval_method:
                case "norm":
                    return replace(self._rms_error, name=metric.name)
                case "skill":
                    return self._estimate_skill(metric.name)
                case "generic" | "maximum":
                    return self._estimate_from_draws(metric)

    def _estimate_from_draws(self, metric: Metric) -> Estimate:
        if metric.requires_variation and self.is_reference_constant:
            return Estimate(metric.name, np.nan)
        value = float(
            metric.function(self.reference.estimate, self.simulation.estimate, self.time)[0]
        )
        if not (self.is_uncertain and np.isfinite(value)):
            return Estimate(metric.name, value)
        uncorrected = self._evaluate_draws(metric.function, metric.max_draws)
        undefined_fraction = float(1 - np.isfinite(uncorrected).mean())
        if undefined_fraction > _MAX_UNDEFINED_FRACTION:
            return Estimate(metric.name, value, undefined_fraction=undefined_fraction)
        draws = uncorrected = fill_undefined_draws(uncorrected)
        if metric.input_kind == "means":
            draws = self._correct_draws(metric, value, uncorrected)
        if metric.interval_method == "maximum":  # a maximum error is at least the rms error
            levels = compute_ranks(draws) / len(draws)
            draws = np.maximum(
                draws, interpolate_quantiles(np.asarray(self._rms_error.draws), levels)
            )
        return Estimate(
            metric.name,
            value,
            draws=np.resize(clip_draws_to_include_estimate(value, draws), self.draw_count),
            uncorrected_draws=uncorrected,
            undefined_fraction=undefined_fraction,
        )

    def _evaluate_draws(self, function: CurveFunction, max_draws: int | None) -> np.ndarray:
        values = []
        for _, reference, simulation in self.iter_draw_batches(max_draws):
            try:
                values.append(function(reference, simulation, self.time))
            except InputError:  # a custom metric raises only for a batch of one draw
                values.append(np.full(len(reference.mean), np.nan))
        return np.concatenate(values)

    def _correct_draws(self, metric: Metric, value: float, uncorrected: np.ndarray) -> np.ndarray:
        """Return the bias-corrected draws, restricted to the range of ``metric``."""
        ideal = metric.ideal_value
        draws, sign = correct_draw_bias(value, uncorrected), np.sign(value - ideal)

        def evaluate_under_null(
            reference: CurveBatch, simulation: CurveBatch, time: np.ndarray
        ) -> np.ndarray:
            """Evaluate ``metric`` for a simulation that differs only by its sampling error."""
            null = CurveDraws(simulation.mean - self.difference, reference.spread, reference.noise)
            return metric.function(reference, null, time)

        def has_sign_change(values: np.ndarray) -> bool:
            return bool((sign * (values - ideal) < 0).any())

        if ideal > 0:  # a rating, such as iso18571
            if min(uncorrected.min(), value) >= 0:
                draws = np.maximum(draws, 0)
            # Noise can saturate a component of a rating at 0, where the draws show no bias. So
            # raise the 95% quantile to at least `value` plus the median loss under the null.
            loss = ideal - np.nanmedian(
                np.append(self._evaluate_draws(evaluate_under_null, 32), ideal)
            )
            position = 2 * (compute_ranks(draws) + 0.5) / len(draws) - 1
            draws = np.where(position > 0, np.maximum(draws, value + loss * position / 0.9), draws)

        # If only the correction crosses `ideal`, and not even the draws under the null do, then
        # the metric is a distance from `ideal`, which bounds it.
        if has_sign_change(draws) and not has_sign_change(uncorrected):
            max_draws = min(metric.max_draws or 256, 256)
            if not (
                metric.is_signed
                and has_sign_change(self._evaluate_draws(evaluate_under_null, max_draws))
            ):
                draws = ideal + sign * np.maximum(sign * (draws - ideal), 0)
        return draws

    @cached_property
    def _rms_error(self) -> Estimate:
        difference, weights = self.difference, self.time_weights
        value = float(compute_rms(difference, weights))
        if not (self.is_uncertain and np.isfinite(value)):
            return Estimate("rms_error", value)
        projections = np.concatenate(
            [
                project_errors(difference, simulation.mean - reference.mean - difference, weights)
                for _, reference, simulation in self.iter_draw_batches()
            ]
        )
        draws = compute_calibrated_norms(
            value,
            projections * self.welch.shrinkage,
            variance=self.variance @ weights,
            noise_variance=self.noise_variance @ weights,
        )
        return Estimate(
            "rms_error",
            value,
            draws=np.resize(clip_draws_to_include_estimate(value, draws), self.draw_count),
            uncorrected_draws=compute_uncorrected_norms(value, projections),
        )

    def _estimate_delay_discounted_error(self) -> Estimate:
        """Return the rms error after removing most of a delay below ``timing_half_width``.

        With few runs, the standard error of a narrow pulse's timing can exceed its width. Without
        the discount, the true pulse would then have a larger error than a broadened one.
        """

        def compute_error(
            reference: CurveBatch, simulation: CurveBatch, delays: np.ndarray
        ) -> np.ndarray:
            # The remaining delay, `delays - discount`, is monotonic in `delays`.
            discount = delays / (1 + (delays / self.reference.timing_half_width) ** 4)
            shifted = advance_curves(simulation.mean, self.time, discount)
            return compute_rms(shifted - reference.mean, self.time_weights)

        delay = find_delay(self.reference.estimate.mean, self.simulation.estimate.mean, self.time)
        value = float(compute_error(self.reference.estimate, self.simulation.estimate, delay)[0])
        uncorrected = np.concatenate(
            [
                compute_error(
                    reference,
                    simulation,
                    delay + self.simulation.delays[indices] - self.reference.delays[indices],
                )
                for indices, reference, simulation in self.iter_draw_batches()
            ]
        )
        draws = np.resize(np.maximum(correct_draw_bias(value, uncorrected), 0), self.draw_count)
        return Estimate("rms_error", value, draws=draws, uncorrected_draws=uncorrected)

    def _estimate_skill(self, name: str) -> Estimate:
        """Return ``1 - error / scale``, where ``scale`` is the reference's variation over time.

        For a constant reference, ``scale`` is the scatter of its runs, or else its standard error.
        """
        error = (
            self._estimate_delay_discounted_error()
            if self.reference.timing_half_width
            else self._rms_error
        )
        weights, estimate = self.time_weights, self.reference.estimate
        if is_constant := self.is_reference_constant:
            scatter = np.hypot(*np.nan_to_num([estimate.spread[0], estimate.noise[0]]))
            scale = float(
                compute_rms(scatter, weights) or np.sqrt(self.reference.variance @ weights)
            )
        else:
            scale = float(compute_rms(subtract_time_average(estimate.mean[0], weights), weights))
        if scale == 0:
            return Estimate(name, 1.0 if error.value == 0 else np.nan)
        # For any true curve, the best constant is its time average, whose skill is 0.
        max_skill = 0.0 if np.ptp(self.simulation.estimate.mean) == 0 and not is_constant else 1.0
        value = min(1 - error.value / scale, max_skill)
        if error.draws is None or error.uncorrected_draws is None:
            return Estimate(name, value)
        scale_draws = np.array([scale])
        if not is_constant:
            # Use the same reference draws as `error`, to preserve the correlation of the two.
            uncorrected = self._evaluate_draws(
                lambda r, *_: compute_rms(subtract_time_average(r.mean, weights), weights), None
            )
            scale_draws = np.maximum(correct_draw_bias(scale, uncorrected), scale / 10)
        draws = np.minimum(1 - error.draws / np.resize(scale_draws, self.draw_count), max_skill)
        return Estimate(
            name,
            value,
            draws=clip_draws_to_include_estimate(value, draws),
            uncorrected_draws=1 - error.uncorrected_draws / scale,
        )
