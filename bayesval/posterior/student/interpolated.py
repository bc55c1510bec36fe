"""A posterior on a finer time grid, so that metrics include the intersample residuals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesval.data.curves import CurveBatch
from bayesval.posterior.interface import CurvePosterior


class InterpolatedPosterior:
    """A `CurvePosterior` interpolated linearly to ``fine_time``, plus ``offset`` in its mean."""

    def __init__(
        self,
        coarse: CurvePosterior,
        time: np.ndarray,
        fine_time: np.ndarray,
        offset: np.ndarray | float = 0,
    ) -> None:
        indices = np.interp(fine_time, time, np.arange(len(time)))
        self._left = np.minimum(indices.astype(int), len(time) - 2)
        self._fraction, self._coarse, self.offset = indices - self._left, coarse, offset
        self.run_count, self.draw_count = coarse.run_count, coarse.draw_count
        self.delays, self.timing_half_width = coarse.delays, coarse.timing_half_width
        self.degrees_of_freedom = coarse.degrees_of_freedom
        self.retained_noise_fraction = coarse.retained_noise_fraction
        self.variance = self.interpolate_curves(coarse.variance)
        self.estimate: CurveBatch = _InterpolatedBatch(self, coarse.estimate)

    def draw_curves(self, batch: slice) -> CurveBatch:
        return _InterpolatedBatch(self, self._coarse.draw_curves(batch))

    def interpolate_curves(self, curves: np.ndarray) -> np.ndarray:
        left, right = curves[..., self._left], curves[..., self._left + 1]
        return np.asarray(left + self._fraction * (right - left))


@dataclass(frozen=True)
class _InterpolatedBatch:
    """A `CurveBatch` that interpolates each array on access."""

    posterior: InterpolatedPosterior
    coarse: CurveBatch

    @cached_property
    def mean(self) -> np.ndarray:
        return np.asarray(
            self.posterior.interpolate_curves(self.coarse.mean) + self.posterior.offset
        )

    @property
    def spread(self) -> np.ndarray:
        return self.posterior.interpolate_curves(self.coarse.spread)

    @property
    def noise(self) -> np.ndarray:
        return self.posterior.interpolate_curves(self.coarse.noise)
