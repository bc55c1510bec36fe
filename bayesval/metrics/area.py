"""The area between the two sides' cumulative distribution functions at each time."""

from typing import cast

import numpy as np

from bayesval.data.curves import CurveBatch
from bayesval.data.time_weights import compute_trapezoid_weights
from bayesval.metrics.empirical import SampleCurves


def compute_area(reference: SampleCurves, simulation: SampleCurves, time: np.ndarray) -> np.ndarray:
    """Return the time average of the area metric of Ferson et al. (2008)."""
    above, below = compute_one_sided_areas(reference.runs, simulation.runs)
    return cast(np.ndarray, (above + below) @ compute_trapezoid_weights(time))


def compute_normal_area(
    reference: CurveBatch, simulation: CurveBatch, time: np.ndarray
) -> np.ndarray:
    """Return the area metric for normal distributions: the time average of E|Δmean + Z·Δsd|."""
    from scipy.special import erf

    reference_sd, simulation_sd = (
        np.hypot(side.spread, np.nan_to_num(side.noise)) for side in (reference, simulation)
    )
    error = simulation.mean - reference.mean
    scale = np.sqrt(2) * np.abs(simulation_sd - reference_sd)
    with np.errstate(divide="ignore", invalid="ignore"):
        z = np.nan_to_num(error / scale, posinf=30, neginf=-30)
    folded_normal_mean = scale * np.exp(-(z**2)) / np.sqrt(np.pi) + error * erf(z)
    return cast(np.ndarray, folded_normal_mean @ compute_trapezoid_weights(time))


def compute_one_sided_areas(
    reference: np.ndarray, simulation: np.ndarray, margin: np.ndarray | float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the areas where the reference's quantiles are above and below the simulation's.

    Runs are shaped (..., run, time). The reference is shifted up by ``margin`` for the first area,
    and down for the second.
    """
    n, m = reference.shape[-2], simulation.shape[-2]
    # Both quantile functions are constant between these probabilities, in units of 1/(n·m).
    breakpoints = np.union1d(np.arange(n + 1) * m, np.arange(m + 1) * n)
    starts, widths = breakpoints[:-1], np.diff(breakpoints) / (n * m)
    difference = (
        np.sort(reference, axis=-2)[..., starts // m, :]
        - np.sort(simulation, axis=-2)[..., starts // n, :]
    )
    return widths @ np.maximum(margin + difference, 0), widths @ np.maximum(margin - difference, 0)
