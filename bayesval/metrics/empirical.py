"""The empirical model: the runs, with their sample mean and standard deviation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesval.data.curves import CurveBatch, CurveFunction
from bayesval.data.resamples import Resamples


@dataclass(frozen=True, eq=False)
class SampleCurves:
    """The sample statistics of runs shaped (..., run, time). All variation counts as spread."""

    runs: np.ndarray

    @cached_property
    def mean(self) -> np.ndarray:
        return self.runs.mean(axis=-2)

    @property
    def spread(self) -> np.ndarray:
        return self.runs.std(axis=-2, ddof=1 if self.runs.shape[-2] > 1 else 0)

    @property
    def noise(self) -> np.ndarray:
        return np.zeros_like(self.mean)


@dataclass(frozen=True)
class EmpiricalModel:
    """A model that applies ``fit_curves`` to one channel's runs, with the record as one segment."""

    channel: int
    fit_curves: Callable[[np.ndarray], CurveBatch] = SampleCurves

    def evaluate_resamples(
        self, functions: Sequence[CurveFunction], resamples: Resamples
    ) -> np.ndarray:
        """Return each function of each resample: (resample, segment, channel, function)."""
        pool = np.concatenate([runs[..., self.channel] for runs in resamples.runs])
        values = np.empty((len(resamples), 1, 1, len(functions)))
        for index, counts in enumerate(resamples.counts.astype(int).swapaxes(0, 1)):
            sides = [pool.repeat(side_counts, axis=0) for side_counts in counts]
            if resamples.scatter_inflation is not None:
                for runs, factor in zip(sides, resamples.scatter_inflation[:, index], strict=True):
                    if factor != 1:
                        runs += (factor - 1) * (runs - runs.mean(axis=0))
            reference, simulation = (self.fit_curves(runs[None]) for runs in sides)
            values[index] = [
                function(reference, simulation, resamples.time)[0] for function in functions
            ]
        return values
