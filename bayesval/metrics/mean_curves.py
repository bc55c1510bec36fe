"""Classical distances between the mean curves r and s. None depends on the run-to-run spread."""

from typing import cast

import numpy as np
from numpy.linalg import vector_norm

from bayesval.data.curves import CurveBatch
from bayesval.data.time_weights import compute_sample_weights


def compute_theil(reference: CurveBatch, simulation: CurveBatch, time: np.ndarray) -> np.ndarray:
    """Return Theil's inequality coefficient, ‖r − s‖ / (‖r‖ + ‖s‖)."""
    r, s = _scale_means(reference, simulation, time)
    total = vector_norm(r, axis=-1) + vector_norm(s, axis=-1)
    return cast(np.ndarray, vector_norm(r - s, axis=-1) / np.where(total > 0, total, 1))


def compute_sprague_geers(
    reference: CurveBatch, simulation: CurveBatch, time: np.ndarray
) -> np.ndarray:
    """Return the combined error of Sprague and Geers (2004)."""
    magnitude, phase = compute_sprague_geers_components(reference, simulation, time).values()
    return cast(np.ndarray, np.sqrt(magnitude**2 + phase**2))


def compute_sprague_geers_components(
    reference: CurveBatch, simulation: CurveBatch, time: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the magnitude ‖s‖/‖r‖ − 1, and the phase angle(r, s)/π, NaN if a curve is zero."""
    r, s = _scale_means(reference, simulation, time)
    norm_r, norm_s = vector_norm(r, axis=-1), vector_norm(s, axis=-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        cosine = (r * s).sum(axis=-1) / (norm_r * norm_s)
        return {"magnitude": norm_s / norm_r - 1, "phase": np.arccos(cosine.clip(-1, 1)) / np.pi}


def compute_grey(
    reference: CurveBatch, simulation: CurveBatch, time: np.ndarray, shared: bool = False
) -> np.ndarray:
    """Return Deng's grey relational grade at ρ = 0.5.

    If ``shared``, the minimum and maximum distance are taken over the whole batch.
    """
    distance = np.abs(reference.mean - simulation.mean)
    # The grade is scale-invariant, so it would amplify the rounding error of equal means.
    distance[distance <= 1e-13 * np.abs(reference.mean).max(axis=-1, keepdims=True)] = 0
    axis = None if shared else -1
    minimum, maximum = distance.min(axis, keepdims=True), distance.max(axis, keepdims=True)
    loss = (distance - minimum) / (distance + np.where(maximum > 0, 0.5 * maximum, 1))
    return cast(np.ndarray, 1 - loss @ compute_sample_weights(time))


def _scale_means(reference: CurveBatch, simulation: CurveBatch, time: np.ndarray) -> np.ndarray:
    """Scale both means so that norms are time-weighted and squares do not overflow or underflow."""
    means = np.stack(np.broadcast_arrays(reference.mean, simulation.mean))
    return np.asarray(means / (np.abs(means).max() or 1) * np.sqrt(compute_sample_weights(time)))
