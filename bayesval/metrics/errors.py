"""Errors of the simulation's mean curve s from the reference's r. ⟨·⟩ is the time average."""

from typing import cast

import numpy as np

from bayesval.data.curves import CurveBatch
from bayesval.data.signals import compute_rms, subtract_time_average
from bayesval.data.time_weights import compute_trapezoid_weights


def compute_rms_error(
    reference: CurveBatch, simulation: CurveBatch, time: np.ndarray
) -> np.ndarray:
    """Return √⟨(s − r)²⟩."""
    return compute_rms(simulation.mean - reference.mean, compute_trapezoid_weights(time))


def compute_max_error(
    reference: CurveBatch, simulation: CurveBatch, time: np.ndarray
) -> np.ndarray:
    """Return max |s − r|."""
    return np.asarray(np.abs(simulation.mean - reference.mean).max(axis=1))


def compute_bias(reference: CurveBatch, simulation: CurveBatch, time: np.ndarray) -> np.ndarray:
    """Return ⟨s − r⟩."""
    return cast(np.ndarray, (simulation.mean - reference.mean) @ compute_trapezoid_weights(time))


def compute_integral_error(
    reference: CurveBatch, simulation: CurveBatch, time: np.ndarray
) -> np.ndarray:
    """Return ∫ (s − r) dt."""
    return cast(np.ndarray, compute_bias(reference, simulation, time) * float(time[-1] - time[0]))


def compute_skill(reference: CurveBatch, simulation: CurveBatch, time: np.ndarray) -> np.ndarray:
    """Return 1 − rms_error / √⟨(r − ⟨r⟩)²⟩: 1 for a perfect model, and 0 for the best constant.

    For a reference that is constant within its noise, the estimator uses another denominator.
    """
    weights = compute_trapezoid_weights(time)
    variation = compute_rms(subtract_time_average(reference.mean, weights), weights)
    return cast(np.ndarray, 1 - compute_rms_error(reference, simulation, time) / variation)
