"""Ratios of the simulation's standard deviation to the reference's; NaN if the latter is 0."""

from typing import cast

import numpy as np

from bayesval.data.curves import CurveBatch
from bayesval.data.signals import compute_rms
from bayesval.data.time_weights import compute_trapezoid_weights


def compute_spread_ratio(
    reference: CurveBatch, simulation: CurveBatch, time: np.ndarray
) -> np.ndarray:
    """Return the ratio of the rms run-to-run spreads, which is 0 for a deterministic simulation."""
    return _compute_rms_ratio(simulation.spread, reference.spread, time)


def compute_noise_ratio(
    reference: CurveBatch, simulation: CurveBatch, time: np.ndarray
) -> np.ndarray:
    """Return the ratio of the rms within-run noises. One run suffices; a smooth one gives 0."""
    return _compute_rms_ratio(simulation.noise, reference.noise, time)


def _compute_rms_ratio(
    numerator: np.ndarray, denominator: np.ndarray, time: np.ndarray
) -> np.ndarray:
    weights = compute_trapezoid_weights(time)
    scale = compute_rms(denominator, weights)
    return cast(np.ndarray, compute_rms(numerator, weights) / np.where(scale > 0, scale, np.nan))
