"""Bias correction for the draws of a nonlinear metric, such as a peak or a distance."""

import numpy as np

# An estimated curve contains the sampling error once and a drawn curve twice, so the draw's error
# is √2 times as large. If the bias is proportional to the error, the bias of the median draw is
# this multiple of `median - value`.
_MAX_BIAS_FACTOR = np.sqrt(2) / (np.sqrt(2) - 1)


def fill_undefined_draws(draws: np.ndarray) -> np.ndarray:
    """Replace NaN draws alternately with the finite minimum and maximum, and clip infinite draws.

    Dropping them would narrow the interval.
    """
    finite, is_nan = draws[np.isfinite(draws)], np.isnan(draws)
    extremes = np.where(is_nan.cumsum() % 2, finite.min(), finite.max())
    return np.clip(np.where(is_nan, extremes, draws), finite.min(), finite.max())


def correct_draw_bias(value: float, draws: np.ndarray) -> np.ndarray:
    """Return ``draws`` shifted for their bias and widened for their skew, in the same rank order.

    The bias is estimated by ``shift = median(draws) - value``. The tail in the direction of
    ``shift`` moves by ``-shift``, and the opposite tail by up to ``-_MAX_BIAS_FACTOR * shift``.
    A few runs do not determine the sign of the skew, so both tails get the greater length.
    A linear metric has neither bias nor skew, so its draws are unchanged.
    """
    median, sorted_draws = np.median(draws), np.sort(draws)
    shift, position = median - value, np.linspace(-1, 1, len(draws))
    tail_lengths = np.maximum(np.abs(sorted_draws - median), np.abs(sorted_draws[::-1] - median))
    excess_bias = (_MAX_BIAS_FACTOR - 1) * (shift - abs(shift) * position) / 2
    return np.take(value + np.sign(position) * tail_lengths - excess_bias, compute_ranks(draws))


def clip_draws_to_include_estimate(value: float, draws: np.ndarray) -> np.ndarray:
    """Clip the fewest ``draws`` so that each central interval of 50% or more contains ``value``."""
    levels = (compute_ranks(draws) + 0.5) / len(draws)
    return np.asarray(
        draws.clip(np.where(levels > 0.74, value, -np.inf), np.where(levels < 0.26, value, np.inf))
    )


def compute_ranks(draws: np.ndarray) -> np.ndarray:
    """Return the zero-based index of each draw in ascending order. Ties keep their order."""
    ranks = np.empty(len(draws), np.intp)
    ranks[draws.argsort(kind="stable")] = np.arange(len(draws))
    return ranks


def interpolate_quantiles(draws: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return ``np.quantile(draws, levels)``, which itself is slow for thousands of ``levels``."""
    return np.asarray(np.interp(levels, np.linspace(0, 1, len(draws)), np.sort(draws)))
