"""A `CurvePosterior` from a sampler's draws of the curves."""

from dataclasses import dataclass
from typing import Self, override

import numpy as np

from bayesval.data.curves import CurveBatch, CurveDraws
from bayesval.posterior.student.posterior import RunPosterior

_DEGREES_OF_FREEDOM_GRID = np.geomspace(1, 1000, 200)
_MATCHED_PROBABILITIES = np.array([0.8, 0.98])  # of the central intervals that define the t fit
_MEDIAN_DRAW_COUNT = 1000


@dataclass(frozen=True, eq=False, kw_only=True)
class SampledPosterior(RunPosterior):
    """A posterior from stored draws. Its ``deviations`` hold only stated uncertainties.

    Attributes:
        sampled_curves: The sampler's draws, with the chains concatenated: (draw, time).
        posterior_mean: The average of ``sampled_curves.mean``.
        order: Draw k is the sampler's ``order[k]``, so that any prefix is a random subsample.
    """

    sampled_curves: CurveDraws
    posterior_mean: np.ndarray
    order: np.ndarray
    retained_noise_fraction: float = 0.0

    @classmethod
    def from_draws(
        cls,
        curves: CurveDraws,
        time: np.ndarray,
        run_count: int,
        order: np.ndarray,
        mean_offset: np.ndarray,
    ) -> Self:
        """Return the posterior of ``curves``, with ``mean_offset`` added to the mean curve."""
        posterior_mean, ones = curves.mean.mean(axis=0), np.ones(len(order))
        scale, degrees_of_freedom = fit_student_t(curves.mean - posterior_mean)
        medians = (np.median(sd[order[:_MEDIAN_DRAW_COUNT]], axis=0)[None] for sd in curves[1:])
        return cls(
            time=time,
            run_count=run_count,
            degrees_of_freedom=degrees_of_freedom,
            estimate=CurveDraws(posterior_mean[None] + mean_offset, *medians),
            variance=scale**2,
            deviations=np.empty((0, len(time))),
            weights=np.empty((len(order), 0)),
            inflation=ones,
            delays=np.zeros(len(order)),
            spread_factors=ones,
            noise_factors=ones,
            sampled_curves=curves,
            posterior_mean=posterior_mean,
            order=order,
        )

    @override
    def draw_curves(self, batch: slice, /) -> CurveBatch:
        mean, spread, noise = (draws[self.order[batch]] for draws in self.sampled_curves)
        return CurveDraws(
            mean - self.posterior_mean + super().draw_curves(batch).mean, spread, noise
        )


def fit_student_t(errors: np.ndarray) -> tuple[np.ndarray, float]:
    """Return a Student t scale for each column of ``errors``, and shared degrees of freedom.

    It matches quantiles, because few runs give tails too heavy for a stable sample variance.
    """
    from scipy.special import stdtrit

    inner, outer = np.quantile(np.abs(errors), _MATCHED_PROBABILITIES, axis=0)
    t_inner, t_outer = stdtrit(_DEGREES_OF_FREEDOM_GRID, (1 + _MATCHED_PROBABILITIES[:, None]) / 2)
    ratio = np.linalg.norm(outer) / (np.linalg.norm(inner) or 1)
    best = np.abs(t_outer / t_inner - ratio).argmin()
    return inner / t_inner[best], float(_DEGREES_OF_FREEDOM_GRID[best])
