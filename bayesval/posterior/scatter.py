"""The pointwise variance of one side's runs, regularised for the margins of a tolerance test."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from bayesval.data.spread import has_spread

POOLING_WIDTH = 25  # samples over which the noise variance is pooled
POOLING_DEGREES_OF_FREEDOM = 1.4  # the maximum weight of the pooled variance against a sample's
_ENVELOPE_DECAY_FRACTION = 0.4  # see compute_variance_envelope
_CONFLICT_LEVEL = 0.025  # of each one-sided F test of the runs against a stated repeatability
_OUTLIER_LEVEL = 1e-4  # a variance with a lower p-value under the pooled variance is not pooled
_DRAW_COUNT = 1000


@dataclass(frozen=True)
class RunScatter:
    """The run-to-run variation of one side in one channel. Arrays are shaped (time,).

    Attributes:
        mean: The estimated mean curve.
        residuals: The runs minus their sample mean: (run, time).
        variance: The variance of one run. Its uncorrelated part is pooled over adjacent samples.
        correlated_fraction: The fraction of ``variance`` that adjacent samples share.
        degrees_of_freedom: Of the correlated part. The remainder has up to `POOLING_WIDTH` times
            as many.
        skewness: The absolute skewness of the correlated part.
        has_prior: Where ``variance`` and ``degrees_of_freedom`` include a stated repeatability.
        rounding_variance: The quantisation variance of the readings.
        error_draws: Posterior draws of the error of ``mean``: (draw, time). If None, the margins
            over time windows are computed from ``residuals``.
    """

    mean: np.ndarray
    residuals: np.ndarray
    variance: np.ndarray
    correlated_fraction: np.ndarray
    degrees_of_freedom: np.ndarray
    skewness: np.ndarray
    has_prior: np.ndarray
    rounding_variance: float = 0.0
    error_draws: np.ndarray | None = None

    @property
    def run_count(self) -> int:
        return len(self.residuals)

    @property
    def standard_error(self) -> np.ndarray:
        """The standard error of the mean."""
        return np.asarray(np.sqrt(self.variance / self.run_count))

    def compute_margin(self, level: float, test_count: int = 1) -> np.ndarray:
        """Return a one-sided bound on the mean's error at ``level``, over ``test_count`` times."""
        if not self.variance.any():
            return self.variance
        effective_count = float(test_count)
        if test_count > 1 and self.run_count > 1:
            scale = np.sqrt(self.variance * (self.run_count - 1))
            loadings = divide_or_zero(self.residuals * self.correlated_fraction, scale)
            effective_count = min(test_count, estimate_effective_test_counts([loadings])[0])
        correlated_quantile = compute_t_critical_value(
            self.degrees_of_freedom, level / effective_count
        ) + compute_skewness_correction(self.skewness, self.run_count, level)
        noise_quantile = compute_t_critical_value(
            self.degrees_of_freedom * min(POOLING_WIDTH, len(self.variance)), level / test_count
        )
        quantile = (
            self.correlated_fraction * correlated_quantile
            + (1 - self.correlated_fraction) * noise_quantile
        )
        return np.asarray(quantile * self.standard_error)


def estimate_scatter(runs: np.ndarray) -> RunScatter:
    """Return the scatter of ``runs``, shaped (run, time). Identical runs count as one.

    A tolerance depends on the worst time, so it needs this regularised variance: with the sample
    variance, the rate of a wrong "valid" next to a jittered step is about 0.3 instead of 0.1.
    Metrics keep the sample variance, because this one widens their intervals by about 10%.
    """
    from scipy.special import chdtri

    mean, zeros = runs.mean(axis=0), np.zeros(runs.shape[1])
    if not has_spread(runs[..., None])[0]:
        return RunScatter(mean, zeros[None], zeros, zeros + 1, zeros, zeros, zeros > 0)
    residuals, df = runs - mean, len(runs) - 1
    sample_variance = np.einsum("rt,rt->t", residuals, residuals) / df
    pooled_variance = compute_moving_average(sample_variance)
    correlated_fraction, skewness = zeros + 1, compute_skewness(residuals)
    if len(sample_variance) >= POOLING_WIDTH:
        # `data.noise` could give this fraction too, but it increases the smallest tolerance by up
        # to 40% at the same error rates.
        correlation = divide_or_zero(
            compute_moving_average(np.einsum("rt,rt->t", residuals[:, 1:], residuals[:, :-1]) / df),
            compute_moving_average(sample_variance[1:] + sample_variance[:-1]) / 2,
        )
        correlation = np.r_[correlation[0], correlation].clip(-1, 1)  # rounding can exceed ±1
        # A slightly negative lag-1 correlation is sampling error.
        correlated_fraction = np.maximum(correlation, correlation**2)
        skewness *= correlated_fraction  # for noise, pooling replaces the skewness correction
        correlated_fraction[sample_variance * df > pooled_variance * chdtri(df, _OUTLIER_LEVEL)] = 1
    # Quantised readings can coincide, so the variance is at least that of the quantisation.
    for subset in runs[:2], runs:  # fast path: two long runs may show that it is negligible
        steps = np.diff(np.sort(subset, axis=None))
        rounding_variance = steps.min(where=steps > 0, initial=np.inf) ** 2 / 12
        if rounding_variance < 1e-12 * sample_variance.min():
            break
    lower_bound = np.maximum(
        sample_variance * df / (df + POOLING_DEGREES_OF_FREEDOM),
        compute_variance_envelope(
            correlated_fraction**2 * sample_variance, len(runs), _ENVELOPE_DECAY_FRACTION
        ),
    )
    variance = np.maximum(
        correlated_fraction * sample_variance + (1 - correlated_fraction) * pooled_variance,
        np.maximum(lower_bound, rounding_variance),
    )
    return RunScatter(
        mean,
        residuals,
        variance,
        correlated_fraction,
        zeros + df,
        skewness,
        zeros > 0,
        rounding_variance,
    )


def make_exact_scatter(runs: np.ndarray) -> RunScatter:
    """Return the scatter of a side without posterior variance, whose drawn errors are all 0."""
    return replace(estimate_scatter(runs), error_draws=np.zeros_like(runs[:1]))


def compute_variance_envelope(
    variance: np.ndarray, run_count: int, decay_fraction: float
) -> np.ndarray:
    """Return the least curve above ``variance`` whose rate of exponential decay is bounded.

    Next to an event with variable timing, a few runs can agree and still be far from the true mean.
    For three runs the decay length is ``decay_fraction`` of the width of the highest peak of
    ``variance``. It decreases with ``run_count``.
    """
    if not variance.any():
        return variance
    peak, time_count = variance.argmax(), len(variance)
    off_peak = np.r_[-1, np.flatnonzero(variance < variance[peak] / 10), time_count]
    width = off_peak[off_peak > peak].min() - off_peak[off_peak < peak].max() - 1
    decay = np.arange(time_count) / (
        decay_fraction * min(width, time_count / 4) * (3 / run_count) ** 0.25
    )
    with np.errstate(divide="ignore"):
        log_variance = np.log(variance)
    forward = np.maximum.accumulate(log_variance + decay) - decay
    backward = np.maximum.accumulate((log_variance - decay)[::-1])[::-1] + decay
    return np.asarray(np.exp(np.maximum(forward, backward)))


def compute_conflict_ratio(
    scatter: RunScatter, repeatability: np.ndarray, prior_df: float, noise_variance: float
) -> float:
    """Return the observed sd over ``repeatability`` if an F test rejects their equality, else NaN.

    A single run is tested by ``noise_variance``, which is only a lower bound on its variance.
    """
    from scipy.special import fdtri

    if scatter.run_count > 1:
        variance = np.maximum(scatter.residuals.var(axis=0, ddof=1), scatter.rounding_variance)
        observed_variance = float(variance.mean())
        correlation = np.average(scatter.correlated_fraction, weights=variance)
        observed_df = (scatter.run_count - 1) / (
            correlation**2 + (1 - correlation**2) / POOLING_WIDTH
        )
    else:
        observed_variance, observed_df = noise_variance, POOLING_WIDTH
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.divide(observed_variance, np.mean(repeatability**2))
    min_ratio, max_ratio = fdtri(observed_df, prior_df, [_CONFLICT_LEVEL, 1 - _CONFLICT_LEVEL])
    is_conflict = ratio > max_ratio or (scatter.run_count > 1 and ratio < min_ratio)
    return float(np.sqrt(ratio)) if is_conflict else np.nan


def pool_scatter_with_repeatability(
    scatter: RunScatter, repeatability: np.ndarray, prior_df: float
) -> RunScatter:
    """Pool ``scatter`` with ``repeatability**2``, which has ``prior_df`` degrees of freedom.

    Unlike `pool_posterior_with_repeatability`, this weights each time separately and never lowers
    the variance. With three runs and a repeatability that is half the true one, uniform pooling
    raises the rate of a wrong "valid" from 0.09 to 0.13, while this rule lowers the coverage of
    the metrics' 90% intervals from 0.92 to 0.88.
    """
    from scipy.special import fdtri

    # The repeatability may hold on average, but not at an event with variable timing.
    has_prior = (scatter.run_count == 1) | (
        scatter.variance
        <= repeatability**2 * fdtri(max(scatter.run_count - 1, 1), prior_df, 1 - _CONFLICT_LEVEL)
    )
    total_df = scatter.degrees_of_freedom + prior_df * has_prior
    pooled_variance = (
        scatter.degrees_of_freedom * scatter.variance + prior_df * has_prior * repeatability**2
    ) / total_df
    return replace(
        scatter,
        variance=np.maximum(pooled_variance, scatter.variance),
        degrees_of_freedom=total_df,
        has_prior=has_prior,
    )


def estimate_effective_test_counts(loadings: Iterable[np.ndarray]) -> np.ndarray:
    """Return the Bonferroni divisor of each group of correlated tests, for one family-wise level.

    Each column of a group is one test: the runs' residuals, scaled to a norm of at most 1.
    Perfectly correlated tests count once, and all groups get the same false-positive rate.
    """
    from scipy.special import ndtr

    p_values = []
    for columns in loadings:
        maxima, weights = np.zeros(_DRAW_COUNT), _draw_whitened_normals(len(columns))
        for start in range(0, columns.shape[1], 1024):
            errors = columns[:, start : start + 1024].T.astype(np.float32, copy=False) @ weights
            maxima = np.maximum(maxima, np.abs(errors, out=errors).max(axis=0))
        p_values.append(2 * ndtr(-maxima))
    group_counts = np.maximum(0.05 / np.quantile(p_values, 0.05, axis=1), 1)
    joint_level = np.quantile((group_counts[:, None] * p_values).min(axis=0), 0.05)
    return np.asarray(np.maximum(group_counts * 0.05 / joint_level, 1))


@cache
def _draw_whitened_normals(row_count: int) -> np.ndarray:
    """Return seeded normal draws, whitened exactly unless ``row_count`` is too large."""
    draws = np.random.default_rng(0).normal(size=(row_count, _DRAW_COUNT))
    if 2 * row_count < _DRAW_COUNT:
        draws = np.linalg.solve(np.linalg.cholesky(draws @ draws.T / _DRAW_COUNT), draws)
    return draws.astype(np.float32)


def compute_skewness(residuals: np.ndarray) -> np.ndarray:
    """Return the absolute sample skewness at each time, or zeros for at most three runs."""
    if (run_count := len(residuals)) <= 3:
        return np.zeros(residuals.shape[1])
    z = divide_or_zero(residuals, np.sqrt(np.einsum("rt,rt->t", residuals, residuals) / run_count))
    return np.asarray(np.abs(np.einsum("rt,rt,rt->t", z, z, z)) / run_count)


def compute_skewness_correction(skewness: np.ndarray, run_count: int, level: float) -> np.ndarray:
    """Return the term that ``skewness`` adds to a quantile of Student's t (Johnson, 1978).

    The factor 1 + skewness is not Johnson's: a sample that misses the mean underestimates the skew.
    """
    from scipy.special import ndtri

    skewness = np.minimum(skewness, 2)  # more indicates one outlier, which already inflates the sd
    return np.asarray(
        skewness * (1 + skewness) * (2 * ndtri(level) ** 2 + 1) / (6 * np.sqrt(run_count))
    )


def compute_t_critical_value(df: np.ndarray, level: float) -> np.ndarray:
    """Return upper quantiles of Student's t. They are slow, so ``df`` is rounded to one decimal."""
    from scipy.special import stdtrit

    unique_df, inverse = np.unique(np.maximum(df, 1).round(1), return_inverse=True)
    return np.asarray(-stdtrit(unique_df, level)[inverse])


def compute_moving_average(values: np.ndarray, width: int = POOLING_WIDTH) -> np.ndarray:
    """Return the moving average along the last axis. A running sum would lose small values."""
    from scipy.ndimage import correlate1d

    return np.asarray(correlate1d(values, np.full(width, 1 / width), mode="reflect"))


def divide_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return the quotient, or 0 where ``denominator`` is not positive."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.inf))
