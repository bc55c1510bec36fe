"""The default posterior of one side's curves. The run is the sampling unit; there is no sampler.

A draw of the mean curve is the sample mean plus a weighted sum of the residuals. The weights are
multivariate t, so any linear function of the mean gets its exact t interval, for any covariance.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesval.arguments import require_count
from bayesval.data.curves import CurveBatch, CurveDraws
from bayesval.data.noise import (
    compute_noise_standard_error,
    estimate_curve_noise,
    estimate_residual_noise,
)
from bayesval.data.numbers import as_finite_array
from bayesval.data.signals import ROUNDING_TOLERANCE, advance_curves, compute_local_average
from bayesval.data.time_weights import compute_trapezoid_weights
from bayesval.errors import InputError
from bayesval.posterior.scatter import RunScatter, make_exact_scatter
from bayesval.posterior.student.timing import align_runs

# Up to this `Alignment.attenuation_fraction`, half of the draws are centred on the unaligned mean.
# From twice this value, none is.
_MILD_ATTENUATION = 0.2
_MAX_ERROR_DRAW_COUNT = 2000


@dataclass(frozen=True, eq=False)
class RunPosterior:
    """A `CurvePosterior` whose draws are stored as weights of a few basis curves.

    Attributes:
        deviations: The basis curves: (basis, time).
        weights: The weights with which ``deviations`` are added to the mean: (draw, basis).
        inflation: The true variance of the runs over their sample variance: (draw,).
        spread_factors: The spread over its estimate: (draw,). Likewise ``noise_factors``.
        shifts: Each run's delay relative to the mean timing, or None without alignment.
        scatter: A closed form for `to_scatter`, or None to derive it from the draws.
    """

    time: np.ndarray
    run_count: int
    degrees_of_freedom: float
    estimate: CurveDraws
    variance: np.ndarray
    deviations: np.ndarray
    weights: np.ndarray
    inflation: np.ndarray
    delays: np.ndarray
    spread_factors: np.ndarray
    noise_factors: np.ndarray
    shifts: np.ndarray | None = None
    timing_half_width: float = 0.0
    retained_noise_fraction: float = 1.0
    scatter: RunScatter | None = None

    @property
    def draw_count(self) -> int:
        return len(self.weights)

    def draw_curves(self, batch: slice, /) -> CurveBatch:
        return _LazyBatch(self, batch)

    def to_scatter(self, runs: np.ndarray) -> RunScatter:
        """Return the input of a tolerance test. ``runs`` are this side's: (run, time)."""
        if self.scatter:
            return self.scatter
        mean, zeros = self.estimate.mean[0], np.zeros(len(self.time))
        if not self.degrees_of_freedom:
            return make_exact_scatter(runs)
        return RunScatter(
            mean=mean,
            residuals=runs - runs.mean(axis=0),
            variance=len(runs) * self.variance,
            correlated_fraction=zeros + 1,
            degrees_of_freedom=zeros + self.degrees_of_freedom,
            skewness=zeros,
            has_prior=zeros > 0,
            error_draws=self.draw_curves(slice(0, _MAX_ERROR_DRAW_COUNT)).mean - mean,
        )

    def drop_unaligned_mean(self) -> Self:
        """Return a copy in which all draws are centred on the aligned mean."""
        if self.shifts is None:
            return self
        return replace(self, deviations=self.deviations[:-1], weights=self.weights[:, :-1])

    def add_deviations(self, deviations: np.ndarray, weights: np.ndarray) -> Self:
        """Return a copy with ``weights @ deviations`` added to the draws of the mean."""
        return replace(
            self,
            deviations=np.vstack([self.deviations, deviations]),
            weights=np.hstack([self.weights, weights]),
        )


@dataclass(frozen=True)
class _LazyBatch:
    """A `CurveBatch` that computes each array on access."""

    posterior: RunPosterior
    batch: slice

    @cached_property
    def mean(self) -> np.ndarray:
        mean, delays = self.posterior.estimate.mean, self.posterior.delays[self.batch]
        if not len(self.posterior.deviations):
            return np.broadcast_to(mean, (len(delays), mean.shape[1]))
        mean = mean + self.posterior.weights[self.batch] @ self.posterior.deviations
        return advance_curves(mean, self.posterior.time, -delays) if delays.any() else mean

    @property
    def spread(self) -> np.ndarray:
        return np.outer(self.posterior.spread_factors[self.batch], self.posterior.estimate.spread)

    @property
    def noise(self) -> np.ndarray:
        return np.outer(self.posterior.noise_factors[self.batch], self.posterior.estimate.noise)


def fit_mean_posterior(
    runs: np.ndarray, time: np.ndarray, draw_count: int, rng: np.random.Generator
) -> RunPosterior:
    """Return the posterior of the unaligned mean, with all variance attributed to the spread."""
    # The random numbers depend only on the number of runs, so all channels share them.
    weights, inflation = draw_t_weights(len(runs), draw_count, rng)
    if np.ptp(runs, axis=0).max() <= ROUNDING_TOLERANCE * np.abs(runs).max():
        runs, weights = runs[:1], weights[:, :1]
    mean = runs.mean(axis=0, keepdims=True)
    sample_variance = ((runs - mean) ** 2).sum(axis=0) / max(len(runs) - 1, 1)
    return RunPosterior(
        time=time,
        run_count=len(runs),
        degrees_of_freedom=len(runs) - 1,
        estimate=CurveDraws(mean, np.sqrt(sample_variance)[None], np.zeros_like(mean)),
        variance=sample_variance / len(runs),
        deviations=runs - mean,
        weights=weights,
        inflation=inflation,
        delays=np.zeros(draw_count),
        spread_factors=np.sqrt(inflation),
        noise_factors=np.ones(draw_count),
    )


def fit_run_posterior(
    runs: np.ndarray,
    time: np.ndarray,
    draw_count: int,
    rng: np.random.Generator,
    align: bool = True,
) -> RunPosterior:
    """Return the posterior of the mean curve, the spread and the noise.

    Args:
        runs: One channel of one side, in physical units: (run, time).
        time: Strictly increasing times, with any spacing.
        draw_count: The number of posterior draws.
        rng: Use one seed for all channels of a side, and different seeds for the two sides.
        align: Whether to shift the runs to their mean timing if jitter attenuates their mean.
    """
    from scipy.special import stdtrit

    runs, time = as_finite_array(runs, "runs"), as_finite_array(time, "time")
    draw_count = require_count("draws", draw_count, 2)
    if runs.ndim != 2 or runs.shape[1:] != time.shape or not len(runs):
        raise InputError(f"runs must have shape (run_count, {time.size}), not {runs.shape}")
    if len(time) < 2 or (np.diff(time) <= 0).any():
        raise InputError("time must have at least two values and be strictly increasing")

    posterior = fit_mean_posterior(runs, time, draw_count, rng)
    uniform, normal = rng.random(draw_count), rng.standard_normal((2, draw_count))
    run_count, deviations, weights = posterior.run_count, posterior.deviations, posterior.weights
    mean, time_weights = posterior.estimate.mean[0], compute_trapezoid_weights(time)

    pointwise_noise = estimate_residual_noise(deviations, time) if run_count > 1 else deviations
    residual_noise = compute_local_average(pointwise_noise.mean(axis=0), time)
    noise, noise_factors = _fit_noise(
        residual_noise, pointwise_noise @ time_weights, mean, time, weights, normal[0]
    )
    spread, spread_factors = _fit_spread(posterior, residual_noise, normal[1])
    posterior = replace(
        posterior,
        estimate=CurveDraws(mean[None], np.sqrt(spread)[None], np.sqrt(noise)[None]),
        spread_factors=spread_factors,
        noise_factors=noise_factors,
    )
    if run_count == 1:
        return replace(posterior, deviations=deviations[:0], weights=weights[:, :0])
    if not align or not (aligned := align_runs(runs, time, residual_noise @ time_weights)):
        return posterior

    aligned_mean = aligned.runs.mean(axis=0)
    timing_error = aligned.shifts.std(ddof=1) / np.sqrt(run_count)
    shifted = advance_curves(np.array([aligned_mean] * 2), time, timing_error * np.array([-1, 1]))
    # With mild attenuation, the unaligned mean is as plausible a target as the aligned one. So half
    # of the draws keep the attenuation, in proportion to their variance of the timing.
    severity = float(np.clip(aligned.attenuation_fraction / _MILD_ATTENUATION - 1, 0, 1))
    attenuation_weights = np.minimum(
        posterior.inflation * run_count / (run_count - 1), 0.5 / aligned.attenuation_fraction
    )
    return replace(
        posterior,
        estimate=posterior.estimate._replace(mean=aligned_mean[None]),
        variance=aligned.runs.var(axis=0, ddof=1) / run_count
        + ((shifted - aligned_mean) ** 2).mean(axis=0),
        deviations=np.vstack([aligned.runs, mean]) - aligned_mean,
        weights=np.column_stack([weights, attenuation_weights * (uniform < (1 - severity) / 2)]),
        delays=weights @ aligned.shifts,
        shifts=aligned.shifts,
        timing_half_width=severity * float(stdtrit(run_count - 1, 0.995) * timing_error),
    )


def draw_t_weights(
    run_count: int, draw_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return draws of the residuals' weights, and of the true variance over the sample variance."""
    df = max(run_count - 1, 1)
    inflation = draw_variance_inflation(df, draw_count, rng)
    scales = np.sqrt(inflation / (run_count * df))
    return draw_antithetic_normals(draw_count, run_count, rng) * scales[:, None], inflation


def draw_variance_inflation(df: float, draw_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return scaled inverse chi-squared draws, equal within each antithetic pair."""
    return (df / rng.chisquare(df, (draw_count + 1) // 2)).repeat(2)[:draw_count]


def draw_antithetic_normals(draw_count: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """Return (draw, size) normals in opposite pairs: linear functions of them are symmetric."""
    half = rng.standard_normal(((draw_count + 1) // 2, size))
    return np.stack([half, -half], axis=1).reshape(-1, size)[:draw_count]


def _fit_noise(
    residual_noise: np.ndarray,
    run_levels: np.ndarray,
    mean: np.ndarray,
    time: np.ndarray,
    weights: np.ndarray,
    normal: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the noise variance, and draws of a factor on its square root.

    ``residual_noise`` is the noise variance of the residuals, and ``run_levels`` its time average
    in each run. Noise common to all runs, and all noise of a single run, appears only in ``mean``.
    """
    run_count, time_weights = len(run_levels), compute_trapezoid_weights(time)
    common_noise = compute_local_average(estimate_curve_noise(mean, time), time)
    # Independent noise leaves 1/N of its variance in the mean. Only the excess over three times
    # that counts as common.
    common_noise *= max(
        1 - 3 * run_levels.mean() / run_count / (common_noise @ time_weights or 1), 0
    )
    # The residuals of a few runs are correlated, so `run_levels` underestimates the standard error.
    # The first term is the remainder, for normal noise.
    standard_error = np.hypot(
        compute_noise_standard_error(residual_noise, time)
        * np.sqrt(2 / run_count / max(run_count - 1, 1)),
        compute_noise_standard_error(common_noise, time),
    )
    errors = weights @ (run_levels - run_levels.mean()) + standard_error * normal
    noise = residual_noise + common_noise
    return noise, np.exp(np.clip(errors / (noise @ time_weights or 1), -20, 20) / 2)


def _fit_spread(
    posterior: RunPosterior, noise: np.ndarray, normal: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sample variance minus ``noise``, and draws of a factor on its square root."""
    excess_variance = posterior.run_count * posterior.variance - noise
    time_weights, spread = compute_trapezoid_weights(posterior.time), np.maximum(excess_variance, 0)
    if not spread.any():
        return spread, np.ones_like(normal)
    # With noise only, the level is 0 with this standard error. Draws are multiples of the level,
    # so it needs a positive lower bound.
    standard_error = compute_noise_standard_error(noise, posterior.time) / np.sqrt(
        posterior.run_count - 1
    )
    level = max(excess_variance @ time_weights, standard_error / 10)
    factors = np.sqrt(posterior.inflation * np.maximum(1 + standard_error / level * normal, 0))
    return spread * level / (spread @ time_weights), factors
