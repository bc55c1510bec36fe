"""The margins of a tolerance test, from posterior draws of the mean curves."""

import numpy as np

from bayesval.inference.scan_statistic import compute_systematic_quantile, iter_windows
from bayesval.posterior.sampled.posterior import fit_student_t
from bayesval.posterior.scatter import compute_t_critical_value, divide_or_zero

_MIN_TAIL_COUNT = 20  # a quantile with fewer draws beyond it is extrapolated as Student's t


def compute_posterior_margins(
    error_draws: np.ndarray, systematic: np.ndarray, gain: np.ndarray, alpha: float
) -> list[np.ndarray]:
    """Like `compute_window_margins`, from ``error_draws`` of the difference: (draw, time)."""
    window_sets = list(iter_windows(len(systematic)))
    max_statistic, scales, min_df = np.zeros(len(error_draws)), [], np.inf
    for windows in window_sets:
        means = windows.compute_means(error_draws)
        scale, df = fit_student_t(means)
        max_statistic = np.maximum(max_statistic, divide_or_zero(np.abs(means), scale).max(axis=1))
        scales.append(scale)
        min_df = min(min_df, df)
    empirical_level = min(max(alpha, _MIN_TAIL_COUNT / len(error_draws)), 0.5)
    quantile = np.quantile(max_statistic, 1 - empirical_level) * (
        compute_t_critical_value(np.array([min_df]), alpha / 2)
        / compute_t_critical_value(np.array([min_df]), empirical_level / 2)
    )
    return [
        np.hypot(
            quantile * scale,
            compute_systematic_quantile(windows, len(window_sets), alpha)
            * windows.compute_means(gain * systematic),
        )
        for windows, scale in zip(window_sets, scales, strict=True)
    ]
