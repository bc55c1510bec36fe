"""The posterior of one side, as intervals, tolerance tests and diagnoses read it."""

from typing import Protocol

import numpy as np

from bayesval.data.curves import CurveBatch


class CurvePosterior(Protocol):
    """The posterior distribution of one side's true curves in one channel."""

    @property
    def run_count(self) -> int:
        """The number of runs fitted. Identical runs count as one, and one run is exact."""

    @property
    def degrees_of_freedom(self) -> float:
        """The degrees of freedom of ``variance``, or 0 if the mean is taken as exact."""

    @property
    def draw_count(self) -> int:
        """The number of posterior draws."""

    @property
    def variance(self) -> np.ndarray:
        """The squared standard error of the estimated mean: (time,)."""

    @property
    def retained_noise_fraction(self) -> float:
        """A lower bound on the fraction of the sample mean's noise variance in ``estimate``."""

    @property
    def delays(self) -> np.ndarray:
        """The delay of each draw relative to ``estimate``; zeros without alignment: (draw,)."""

    @property
    def timing_half_width(self) -> float:
        """The uncertainty of the mean timing. Skill discounts a delay up to this value."""

    @property
    def estimate(self) -> CurveBatch:
        """The point estimate, as a batch of size 1."""

    def draw_curves(self, batch: slice, /) -> CurveBatch:
        """Return the draws in ``batch``. All draws of a long record may not fit in memory."""
