"""The agreement of the two sides' run-to-run correlations between channels.

For channels c and d of one side, let e be a run's deviation from the side's mean curve, and
C_cd = Σ e_c e_dᵀ / √(Σ‖e_c‖² Σ‖e_d‖²) their cross-correlation over all pairs of times. The measure
is 1 − ½·rms‖C_cd(reference) − C_cd(simulation)‖ over pairs of channels. If each channel has one
mode of variation, that is 1 − |ρ_R − ρ_S|/2: 1 for equal correlations, and 0 for +1 against −1.
The measure is specific to bayesval, and has no published source.
"""

import numpy as np

from bayesval import size_limits
from bayesval.data.resamples import Resamples

_BATCH_VALUES = 500_000


def compute_covariation(resamples: Resamples, weights: np.ndarray) -> np.ndarray | None:
    """Return the measure for each resample, over the channels with nonzero ``weights``.

    Return None for one channel, or fewer than three runs a side: two runs always correlate fully.
    """
    channels, assignments = np.flatnonzero(weights).tolist(), resamples.counts[0] > 0
    if (channel_count := len(channels)) < 2 or min(map(len, resamples.runs)) < 3:
        return None
    # The norms depend only on the runs' inner products, so the cost is independent of time.
    size_limits.require_at_most(
        size_limits.RUN_PAIRS,
        channel_count * assignments.shape[1] ** 2,
        "channels × runs²",
        "compare fewer at once",
    )
    grams = [_compute_gram_matrix(resamples, channel) for channel in channels]
    batch_size = max(1, _BATCH_VALUES // grams[0].size)
    squared_distances = np.concatenate(
        [
            _compute_squared_distance(grams, assignments[start : start + batch_size])
            for start in range(0, len(assignments), batch_size)
        ]
    )
    pair_count = channel_count * (channel_count - 1)
    return np.asarray(1 - np.sqrt(np.maximum(squared_distances, 0) / pair_count) / 2)


def _compute_gram_matrix(resamples: Resamples, channel: int) -> np.ndarray:
    """Return the inner products of the pooled runs, shifted and scaled to limit rounding."""
    pool = np.concatenate([runs[..., channel] for runs in resamples.runs])
    pool -= pool[0].copy()
    pool /= np.abs(pool).max() or 1
    return np.asarray(pool @ pool.T)


def _compute_squared_distance(grams: list[np.ndarray], assignments: np.ndarray) -> np.ndarray:
    """Return Σ‖C_cd(reference) − C_cd(simulation)‖² over ordered pairs c ≠ d.

    ``assignments`` is shaped (resample, run), and is True for the reference's runs.
    """
    sides = np.stack([assignments, ~assignments], axis=2).astype(float)  # (resample, run, side)
    mean_weights = sides / sides.sum(axis=1, keepdims=True)
    total, sum_of_squares = np.zeros((2, *assignments.shape, assignments.shape[1]))
    for gram in grams:
        centred_gram = gram - (gram @ mean_weights) @ sides.mT
        centred_gram -= sides @ (mean_weights.mT @ centred_gram)
        scatter = sides @ (sides.mT @ np.diagonal(centred_gram, axis1=1, axis2=2)[..., None])
        scale = np.where(scatter > 1e-13 * np.trace(gram), scatter, np.inf) ** -0.5
        centred_gram *= scale * scale.mT
        total += centred_gram
        sum_of_squares += centred_gram**2
    sign = np.where(assignments, 1.0, -1.0)
    return np.asarray(np.vecdot(sign, ((total**2 - sum_of_squares) @ sign[..., None])[..., 0]))
