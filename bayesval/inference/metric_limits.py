"""Equivalence test of a metric against its limits, from the metric's posterior draws."""

from collections.abc import Sequence

import numpy as np

from bayesval.inference.decision_forecast import DecisionForecast, MeanForecast
from bayesval.inference.outcome import Decision
from bayesval.posterior.interface import CurvePosterior

_FORECAST_DRAW_COUNT = 2000


def decide_limit(
    draws: np.ndarray,
    low: float,
    high: float,
    alpha_valid: float,
    alpha_invalid: float,
    degrees_of_freedom: float,
) -> tuple[Decision, tuple[float, float]]:
    """Return the decision and its interval. ``degrees_of_freedom`` describes the draws' tails."""
    valid_interval = _compute_interval(draws, alpha_valid, degrees_of_freedom)
    if low <= valid_interval[0] and valid_interval[1] <= high:
        return "valid", valid_interval
    # If the limits are close together, sampling error can also cross the opposite limit.
    opposite_probability = (
        np.mean(np.abs(draws - np.median(draws)) > high - low + np.ptp(valid_interval) / 2) / 2
    )
    invalid_interval = _compute_interval(
        draws, max(alpha_invalid - opposite_probability, alpha_invalid / 2), degrees_of_freedom
    )
    if invalid_interval[0] > high or invalid_interval[1] < low:
        return "invalid", invalid_interval
    return "inconclusive", valid_interval if low <= np.median(draws) <= high else invalid_interval


def build_limit_forecast(
    draws: np.ndarray,
    low: float,
    high: float,
    alphas: tuple[float, float],
    posteriors: Sequence[CurvePosterior],
    variance_fractions: tuple[float, float],
) -> DecisionForecast:
    """Return the forecast of `decide_limit`, as a test at one time with fully correlated scatter.

    ``variance_fractions`` are the fractions of the draws' variance that are due to sampling the
    reference and the simulation. The remainder is systematic.
    """
    from scipy.special import ndtri, stdtrit

    rng, median = np.random.default_rng(0), np.median(draws)
    degrees = [max(posterior.degrees_of_freedom, 1) for posterior in posteriors]
    systematic_fraction = max(1 - sum(variance_fractions), 0)
    quantile = stdtrit(degrees, 0.9) @ variance_fractions + systematic_fraction * ndtri(0.9)
    standard_error = np.ptp(_compute_interval(draws, 0.1, degrees[0])) / 2 / quantile
    sides = [
        MeanForecast(
            run_count=posterior.run_count,
            degrees_of_freedom=np.array([posterior.degrees_of_freedom]),
            variance=np.array([fraction * standard_error**2]),
            correlated_fraction=1.0,
            basis=np.ones((1, 1)),
            draw_count=_FORECAST_DRAW_COUNT,
            rng=rng,
        )
        for posterior, fraction in zip(posteriors, variance_fractions, strict=True)
    ]
    return DecisionForecast(
        sides,
        lambda shift: np.maximum(median + shift - high, low - median - shift),
        np.sqrt(systematic_fraction) * standard_error,
        *alphas,
    )


def _compute_interval(
    draws: np.ndarray, tail_probability: float, degrees_of_freedom: float
) -> tuple[float, float]:
    """Return an equal-tailed interval. Extrapolate a tail with too few draws as Student's t."""
    from scipy.special import stdtrit

    empirical_tail = max(tail_probability, min(10 / len(np.unique(draws)), 0.05))
    low, median, high = np.quantile(draws, [empirical_tail, 0.5, 1 - empirical_tail]).tolist()
    scale = float(
        stdtrit(degrees_of_freedom, tail_probability) / stdtrit(degrees_of_freedom, empirical_tail)
    )
    return median + scale * (low - median), median + scale * (high - median)
