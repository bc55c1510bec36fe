"""Welch's approximation for the sampling error of a difference between two sides."""

import numpy as np

from bayesval.posterior.interface import CurvePosterior


class WelchApproximation:
    """Student's t distribution for the difference of two sides' means.

    A draw of the difference is the sum of two t variables (Behrens-Fisher). With few runs on both
    sides that is conservative: at 3 + 3 runs, its central 90% interval has a coverage of 97%.
    """

    def __init__(
        self, sides: tuple[CurvePosterior, CurvePosterior], time_weights: np.ndarray
    ) -> None:
        from scipy.special import stdtrit

        variances = np.array([side.variance @ time_weights for side in sides])
        fractions = variances / variances.sum() if 0 < variances.sum() < np.inf else np.eye(2)[0]
        side_degrees = np.array([max(side.degrees_of_freedom, 1) for side in sides])
        self.degrees_of_freedom = float(1 / (fractions**2 / side_degrees).sum())
        # Approximate the standardised draws by all pairwise sums of the two sides' t quantiles.
        quantiles = stdtrit(side_degrees[:, None], (np.arange(110) + 0.5) / 110)
        reference, simulation = quantiles * np.sqrt(fractions)[:, None]
        self._absolute_sums = np.abs(reference[:, None] + simulation).ravel()

    def compute_critical_value(self, alpha: float) -> float:
        """Return the two-sided critical value at level ``alpha``, in standard errors."""
        from scipy.special import stdtrit

        return -float(stdtrit(self.degrees_of_freedom, alpha / 2))

    def estimate_standard_error(self, errors: np.ndarray) -> float:
        """Return the scale of drawn ``errors`` from a quantile; their variance may be infinite."""
        return float(np.quantile(np.abs(errors), 0.8) / np.quantile(self._absolute_sums, 0.8))

    @property
    def shrinkage(self) -> float:
        """The ratio of the width of Welch's 90% interval to that of the draws, at most 1."""
        return min(
            self.compute_critical_value(0.1) / float(np.quantile(self._absolute_sums, 0.9)), 1
        )
