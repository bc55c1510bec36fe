"""Simultaneous margins for the mean difference over time windows of every dyadic width."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesval.data.spread import compute_welch_degrees_of_freedom
from bayesval.posterior.scatter import (
    RunScatter,
    compute_moving_average,
    compute_skewness,
    compute_skewness_correction,
    compute_t_critical_value,
    compute_variance_envelope,
    divide_or_zero,
    estimate_effective_test_counts,
)

_ENVELOPE_DECAY_FRACTION = 0.25  # less than for pointwise margins, because these are wider
_POOLED_WINDOW_COUNT = 3


class Windows(NamedTuple):
    """Windows of ``width`` samples, each overlapping the next by half."""

    starts: np.ndarray
    width: int

    def compute_means(self, values: np.ndarray) -> np.ndarray:
        """Return the mean of ``values`` over each window, along the last axis."""
        if self.width == 1:
            return values
        # Each window but the last consists of two blocks, which it shares with its neighbours.
        block_size, block_count = self.width // 2, len(self.starts)
        blocks = values[..., : block_count * block_size].reshape(
            *values.shape[:-1], block_count, block_size
        )
        sums = blocks @ np.ones(block_size)
        last_sum = values[..., -self.width :].sum(axis=-1, keepdims=True)
        return np.asarray(
            np.concatenate([sums[..., :-1] + sums[..., 1:], last_sum], axis=-1) / self.width
        )


def iter_windows(time_count: int) -> Iterator[Windows]:
    """Yield the windows of width 1, 4, 8, 16 and so on, and of width ``time_count``."""
    for width in sorted({1, time_count, *(2**k for k in range(2, time_count.bit_length() - 1))}):
        last_start = time_count - width
        yield Windows(np.r_[np.arange(0, last_start, max(width // 2, 1)), last_start], width)


def compute_window_margins(
    scatters: list[RunScatter], systematic: np.ndarray, gain: np.ndarray, alpha: float
) -> list[np.ndarray]:
    """Return two-sided margins for each of `iter_windows`, at the family-wise level ``alpha``.

    The reference is ``scatters[0]``, and its errors are multiplied by ``gain``.
    """
    window_sets = list(iter_windows(len(systematic)))
    variances_by_width, skewnesses_by_width = [], []

    def iter_loadings() -> Iterator[np.ndarray]:  # one width at a time, to limit memory
        for windows in window_sets:
            side_means = [windows.compute_means(scatter.residuals) for scatter in scatters]
            variances_by_width.append(
                [
                    _estimate_window_variance(scatter, means, windows)
                    for scatter, means in zip(scatters, side_means, strict=True)
                ]
            )
            skewnesses_by_width.append([compute_skewness(means) for means in side_means])
            standard_error = np.sqrt(sum(variances_by_width[-1]))
            yield np.vstack(
                [
                    divide_or_zero(m, standard_error * np.sqrt(len(m) * max(len(m) - 1, 1)))
                    for m in side_means
                ],
                dtype=np.float32,
            )

    levels = alpha / 2 / estimate_effective_test_counts(iter_loadings())
    run_counts, margins = [scatter.run_count for scatter in scatters], []
    for windows, variances, skewnesses, level in zip(
        window_sets, variances_by_width, skewnesses_by_width, levels, strict=True
    ):
        t = compute_t_critical_value(compute_joint_degrees_of_freedom(variances, run_counts), level)
        reference_margin, simulation_margin = (
            (t + compute_skewness_correction(skewness, run_count, alpha / 2)) * np.sqrt(variance)
            for run_count, variance, skewness in zip(run_counts, variances, skewnesses, strict=True)
        )
        z = compute_systematic_quantile(windows, len(window_sets), alpha)
        if scatters[0].has_prior.any():
            reference_margin = _apply_prior(scatters[0], windows, reference_margin, z, alpha)
        reference_margin = np.hypot(reference_margin, z * windows.compute_means(systematic))
        margins.append(np.hypot(windows.compute_means(gain) * reference_margin, simulation_margin))
    return margins


def compute_systematic_quantile(windows: Windows, width_count: int, alpha: float) -> float:
    """Return the coverage factor of a stated standard uncertainty.

    Its autocorrelation is unknown, so the Bonferroni correction counts every window of all
    ``width_count`` widths. Half of ``alpha`` is allocated to the whole record.
    """
    from scipy.special import ndtri

    test_count = 1 if len(windows.starts) == 1 else len(windows.starts) * (width_count - 1)
    return float(-ndtri(alpha / 4 / test_count))


def compute_joint_degrees_of_freedom(
    variances: list[np.ndarray], run_counts: list[int]
) -> np.ndarray:
    """Return Welch's degrees of freedom, capped at twice the smaller side's to keep the level."""
    side_dfs = [max(count - 1, 1) for count in run_counts]
    welch_df = compute_welch_degrees_of_freedom(
        sum(variances), *zip(variances, side_dfs, strict=True)
    )
    max_df = 2 * min((count - 1 for count in run_counts if count > 1), default=1)
    return np.asarray(np.minimum(welch_df, max_df))


def _apply_prior(
    scatter: RunScatter, windows: Windows, margin: np.ndarray, z: float, alpha: float
) -> np.ndarray:
    """Return the margin from a stated repeatability, whose coverage factor is ``z``.

    If the runs show that their noise averages out over a window, their ``margin`` is smaller even
    when it is scaled up to the repeatability, and is used instead.
    """
    from scipy.special import ndtri

    t_over_z = compute_t_critical_value(scatter.degrees_of_freedom, alpha / 2) / -ndtri(alpha / 2)
    prior_margin = z * windows.compute_means(t_over_z * scatter.standard_error)
    if scatter.run_count == 1:
        return np.asarray(prior_margin)
    variance_ratio = windows.compute_means(scatter.variance) / (
        windows.compute_means(scatter.residuals.var(axis=0, ddof=1)) + scatter.rounding_variance
    )
    scaled_margin = margin * np.sqrt(np.maximum(variance_ratio, 1))
    has_prior = windows.compute_means(1.0 * ~scatter.has_prior) == 0
    return np.where(has_prior, np.minimum(prior_margin, scaled_margin), margin)


def _estimate_window_variance(
    scatter: RunScatter, residual_means: np.ndarray, windows: Windows
) -> np.ndarray:
    """Return the variance of one side's mean over each window, bounded below by its neighbours'.

    With many windows and few runs, some sample variances are close to 0 by chance.
    """
    variance = np.einsum("rt,rt->t", residual_means, residual_means) / max(scatter.run_count - 1, 1)
    candidates = [
        variance,
        compute_moving_average(variance, _POOLED_WINDOW_COUNT),
        compute_variance_envelope(variance, scatter.run_count, _ENVELOPE_DECAY_FRACTION),
        windows.compute_means(scatter.variance * (1 - scatter.correlated_fraction)) / windows.width,
    ]
    return np.asarray(
        np.max(candidates, axis=0, initial=scatter.rounding_variance) / scatter.run_count
    )
