"""The posterior of a single reference run, whose variance is imputed from the simulation."""

import numpy as np

from bayesval.data.curves import CurveBatch, CurveDraws
from bayesval.data.signals import advance_curves
from bayesval.posterior.interface import CurvePosterior

_BASIS_SIZE = 16  # white-noise series, which each draw combines with independent weights


class ImputedVariancePosterior:
    """The posterior of ``single_run``, assuming the run-to-run variance of ``source``.

    One run has √N times the standard error of a mean of N runs. Any noise variance of
    ``single_run`` in excess of that of ``source`` is added to the draws.
    """

    timing_half_width = 0.0  # so that a larger simulation variance cannot increase skill

    def __init__(
        self, single_run: CurvePosterior, source: CurvePosterior, time: np.ndarray
    ) -> None:
        self._single_run, self._source, self._time = single_run, source, time
        self.run_count, self.draw_count = source.run_count, source.draw_count
        self.degrees_of_freedom = source.degrees_of_freedom
        self.estimate = single_run.estimate
        self.retained_noise_fraction = single_run.retained_noise_fraction
        # The draws of `source` are used in reverse order, so that the two sides are independent.
        self.delays = np.sqrt(source.run_count) * source.delays[::-1]
        excess_noise = np.fmax(self.estimate.noise[0] ** 2 - source.estimate.noise[0] ** 2, 0)
        self.variance = source.run_count * source.variance + excess_noise
        rng = np.random.default_rng(0)
        self._noise_basis = rng.choice([-1, 1], (_BASIS_SIZE, len(time))) * np.sqrt(
            excess_noise / _BASIS_SIZE
        )
        self._noise_weights = rng.standard_normal((self.draw_count, _BASIS_SIZE))

    def draw_curves(self, batch: slice) -> CurveBatch:
        start, stop, _ = batch.indices(self.draw_count)
        mirrored = slice(self.draw_count - stop, self.draw_count - start)
        source_mean, delays = self._source.draw_curves(mirrored).mean, self._source.delays[mirrored]
        if delays.any():
            source_mean = advance_curves(source_mean, self._time, delays)
        mean = self.estimate.mean + np.sqrt(self.run_count) * (
            source_mean[::-1] - self._source.estimate.mean
        )
        mean += self._noise_weights[batch] @ self._noise_basis
        if delays.any():
            mean = advance_curves(mean, self._time, -self.delays[batch])
        single_run_draws = self._single_run.draw_curves(batch)
        return CurveDraws(mean, single_run_draws.spread, single_run_draws.noise)
