"""Errors of the peak: the maximum, or the minimum if the reference's is larger in magnitude."""

import numpy as np

from bayesval.data.curves import CurveBatch


def compute_peak_error(
    reference: CurveBatch, simulation: CurveBatch, time: np.ndarray
) -> np.ndarray:
    """Return the simulation's peak minus the reference's; negative for too deep a trough."""
    r, s = reference.mean, simulation.mean
    return np.asarray(
        np.where(_is_trough(r), s.min(axis=1) - r.min(axis=1), s.max(axis=1) - r.max(axis=1))
    )


def compute_peak_delay(
    reference: CurveBatch, simulation: CurveBatch, time: np.ndarray
) -> np.ndarray:
    """Return the time of the simulation's peak minus that of the reference's.

    It is NaN if the reference is near its peak at either end, as it may peak outside the record.
    """
    sign = np.where(_is_trough(reference.mean), -1, 1)[:, None]
    r, s = sign * reference.mean, sign * simulation.mean
    is_interior = r.max(axis=1) - r[:, [0, -1]].max(axis=1) > 0.02 * np.ptp(r, axis=1)
    return np.where(is_interior, _find_peak_time(s, time) - _find_peak_time(r, time), np.nan)


def _is_trough(curves: np.ndarray) -> np.ndarray:
    # The 10% margin keeps noise from flipping the result for a symmetric oscillation.
    return np.asarray(-curves.min(axis=1) > 1.1 * curves.max(axis=1))


def _find_peak_time(curves: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Return the vertex time of the parabola through the maximum sample and its neighbours."""
    rows, peak = np.arange(len(curves)), curves.argmax(axis=1)
    left, right = np.maximum(peak - 1, 0), np.minimum(peak + 1, len(time) - 1)
    left_step, right_step = time[peak] - time[left], time[right] - time[peak]
    rise = (curves[rows, peak] - curves[rows, left]) * right_step
    fall = (curves[rows, peak] - curves[rows, right]) * left_step
    total = np.where(rise + fall > 0, rise + fall, np.inf)
    return np.asarray(time[peak] + (rise * right_step - fall * left_step) / (2 * total))
