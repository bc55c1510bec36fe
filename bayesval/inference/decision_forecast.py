"""The predictive probability that an equivalence test gives a decision after additional runs.

A tolerance is forecast at many times. A limit on a metric is the special case of one time whose
scatter is fully correlated. Each forecast reuses its draws for all run counts.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayesval.inference.scan_statistic import compute_joint_degrees_of_freedom
from bayesval.posterior.scatter import POOLING_WIDTH, compute_t_critical_value


class MeanForecast:
    """Predictive draws of one side's mean and of its variance. Arrays are indexed by time.

    Args:
        variance: Of the mean of the ``run_count`` existing runs.
        correlated_fraction: The fraction of ``variance`` that is not white noise.
        basis: The correlated error's components, shaped (component, time), with unit column norms.
        observed_noise: This side's part of the noise in the observed difference.
        gain: The factor by which an error in this mean enters the test's margin.
    """

    def __init__(
        self,
        *,
        run_count: int,
        degrees_of_freedom: np.ndarray,
        variance: np.ndarray,
        correlated_fraction: np.ndarray | float,
        basis: np.ndarray,
        observed_noise: np.ndarray | float = 0.0,
        gain: np.ndarray | float = 1.0,
        draw_count: int,
        rng: np.random.Generator,
    ) -> None:
        self.run_count, self.degrees_of_freedom = run_count, degrees_of_freedom
        self.correlated_fraction, self.observed_noise = correlated_fraction, observed_noise
        self.margin_variance = variance * gain**2
        minimum_degrees = max(degrees_of_freedom.min(), 1)
        # The true variance divided by the observed one.
        self.variance_ratio = minimum_degrees / rng.chisquare(minimum_degrees, (draw_count, 1))
        self.correlated_error = (rng.normal(size=(draw_count, len(basis))) @ basis) * np.sqrt(
            self.variance_ratio * variance * correlated_fraction
        )
        self.noise = rng.normal(size=self.correlated_error.shape) * np.sqrt(
            variance * (1 - correlated_fraction)
        )

    def predict_mean(self, additional_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the shift of the difference, the mean's variance and its degrees of freedom."""
        weight = self.run_count / (self.run_count + additional_count)  # of the existing runs
        shift = np.sqrt(1 - weight) * (self.correlated_error + np.sqrt(weight) * self.noise)
        inflation = 1 + (1 - weight) * self.correlated_fraction * (self.variance_ratio - 1)
        return (
            shift - (1 - weight) * self.observed_noise,
            self.margin_variance * weight * inflation,
            self.degrees_of_freedom + additional_count,
        )


@dataclass(frozen=True)
class DecisionForecast:
    """Predictive draws of the decision in one channel, using pointwise tests only.

    Attributes:
        sides: The reference and the simulation.
        compute_excess: Maps shifts of the difference, shaped (draw, time), to the signed distance
            beyond the nearer limit.
        systematic_uncertainty: The standard uncertainty that additional runs do not reduce.
        alpha_valid, alpha_invalid: The one-sided significance levels at each time.
    """

    sides: Sequence[MeanForecast]
    compute_excess: Callable[[np.ndarray], np.ndarray]
    systematic_uncertainty: np.ndarray | float
    alpha_valid: float
    alpha_invalid: float

    def draw_decisions(self, *additional_counts: int) -> tuple[np.ndarray, np.ndarray]:
        """Return masks of the valid and the invalid draws, after additional runs of each side."""
        from scipy.special import ndtri

        shifts, variances, side_degrees = zip(
            *map(MeanForecast.predict_mean, self.sides, additional_counts, strict=True),
            strict=True,
        )
        excess = self.compute_excess(shifts[0] + shifts[1])
        valid_margin_squared = (ndtri(self.alpha_valid) * self.systematic_uncertainty) ** 2
        for side, variance, degrees in zip(self.sides, variances, side_degrees, strict=True):
            quantile = side.correlated_fraction * compute_t_critical_value(
                degrees, self.alpha_valid
            ) + (1 - side.correlated_fraction) * compute_t_critical_value(
                degrees * POOLING_WIDTH, self.alpha_valid
            )
            valid_margin_squared = valid_margin_squared + quantile**2 * variance
        joint_degrees = compute_joint_degrees_of_freedom(
            [variance.mean(axis=0) for variance in variances],
            [int(degrees.min()) + 1 for degrees in side_degrees],
        )
        invalid_margin = np.sqrt(
            compute_t_critical_value(joint_degrees, self.alpha_invalid) ** 2 * sum(variances)
            + (ndtri(self.alpha_invalid) * self.systematic_uncertainty) ** 2
        )
        return (
            np.all(excess <= -np.sqrt(valid_margin_squared), axis=1),
            np.any(excess > invalid_margin, axis=1),
        )


def compute_decision_probability(
    forecasts: Sequence[DecisionForecast], reference_count: int, simulation_count: int = 0
) -> float:
    """Return the probability that all ``forecasts`` are valid or that any is invalid.

    ``reference_count`` and ``simulation_count`` are the additional runs of each side.
    """
    is_valid, is_invalid = np.swapaxes(
        [forecast.draw_decisions(reference_count, simulation_count) for forecast in forecasts], 0, 1
    )
    return float(np.mean(is_valid.all(axis=0) | is_invalid.any(axis=0)))


def find_additional_runs(
    forecasts: Sequence[DecisionForecast], counts: Sequence[int], target: float
) -> tuple[int | None, float, int | None]:
    """Return the fields ``runs_needed``, ``probability`` and ``runs_each`` of a forecast.

    Runs are added to both sides only if no count of reference runs reaches the target probability.
    """
    compute_probability = partial(compute_decision_probability, forecasts)
    if count := find_minimum_count(counts, target, compute_probability):
        return count, compute_probability(count), None
    count_per_side = find_minimum_count(
        counts, target, lambda count: compute_probability(count, count)
    )
    return None, compute_probability(counts[-1]), count_per_side


def find_minimum_count(
    counts: Sequence[int], target: float, compute_probability: Callable[[int], float]
) -> int | None:
    """Bisect ``counts`` for the first whose probability reaches ``target``."""
    index = bisect_left(counts, target, key=compute_probability)
    return counts[index] if index < len(counts) else None
