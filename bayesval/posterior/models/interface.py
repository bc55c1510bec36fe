"""The interface between a model of the runs and every computation on its posteriors."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np

from bayesval.data.aligned_data import SIDES, AlignedData
from bayesval.data.spread import has_spread
from bayesval.options import Options
from bayesval.posterior.pairing import add_specimen_effects, align_pairs
from bayesval.posterior.scatter import RunScatter
from bayesval.posterior.student.posterior import RunPosterior
from bayesval.posterior.student.stated_uncertainty import (
    add_systematic_uncertainty,
    pool_posterior_with_repeatability,
)
from bayesval.posterior.uncertainty import (
    StatedUncertainty,
    drop_systematic_uncertainty,
)

if TYPE_CHECKING:
    from bayesval.posterior.sampled.fit import SampledFit
    from bayesval.posterior.sampled.samples import PosteriorSamples

type FitCache = dict[Hashable, SampledFit]
"""The reference's sampled fits, which all simulations of one call share."""


class PosteriorPair(NamedTuple):
    """The posteriors of both sides in one channel."""

    reference: RunPosterior
    simulation: RunPosterior

    @property
    def difference(self) -> np.ndarray:
        """The simulation's estimated mean minus the reference's: (time,)."""
        return np.asarray(self.simulation.estimate.mean[0] - self.reference.estimate.mean[0])


class FitFailure(NamedTuple):
    """Why a model cannot support a verdict, and the value for `Verdict.limited_by`."""

    reason: str
    limited_by: str


@dataclass(frozen=True, eq=False, repr=False)
class CurveModel:
    """A model of the runs. A subclass implements `fit_side`, and is listed in `registry.MODELS`.

    `fit_posteriors` adds pairing and stated uncertainties, so a subclass need not handle them.

    Attributes:
        options: The options of the analysis.
        samples: A sampler's output for the tree, reports and saved files. None without a sampler.
    """

    options: Options
    samples: "PosteriorSamples | None" = None

    pools_repeatability: ClassVar[bool] = True
    """False if `fit_side` already accounts for a stated repeatability."""

    can_refit: ClassVar[bool] = True
    """False if `fit_side` cannot fit a subset of the runs without sampling again."""

    @classmethod
    def check_options(cls, options: Options) -> None:
        """Raise InputError for ``options`` that this model does not support."""

    @classmethod
    def from_data(cls, data: AlignedData, options: Options, name: str, cache: FitCache) -> Self:
        """Return the model for the simulation ``name``. Any sampling happens here."""
        return cls(options)

    def fit_side(
        self, data: AlignedData, side_index: int, channel_index: int, rng: np.random.Generator
    ) -> RunPosterior:
        """Return one side's posterior, with ``options.chains * options.draws`` draws.

        ``data`` has only the channel ``channel_index`` of the analysis, and is not paired. It may
        have fewer runs or times than the data of the analysis.
        """
        raise NotImplementedError

    def fit_posteriors(
        self, data: AlignedData, channel_index: int, stream: str = SIDES[1]
    ) -> PosteriorPair:
        """Return both posteriors. ``stream`` names the simulation's random number stream."""
        rngs = [self.options.make_rng(f"curves of {name}") for name in (SIDES[0], stream)]
        data, model, pair_shifts = data.select_channel(channel_index), self, None
        if data.paired and self.options.align_timing:
            data, pair_shifts = align_pairs(data)
            model = replace(self, options=replace(self.options, align_timing=False))
        unpaired = data.to_unpaired()
        sides = [model.fit_side(unpaired, k, channel_index, rng) for k, rng in enumerate(rngs)]
        difference = PosteriorPair(*sides).difference
        if stream != SIDES[1]:
            # All candidates of a ranking must share the reference's draws, so these must depend
            # neither on the simulation nor on the unaligned mean.
            difference = np.zeros_like(difference)
            sides = [side.drop_unaligned_mean() for side in sides]
        if pair_shifts is not None:
            sides[0] = replace(sides[0], shifts=pair_shifts)
        uncertainty = StatedUncertainty.from_data(data)
        if (
            self.pools_repeatability
            and (sd := uncertainty.select_prior(*unpaired.values, data.time, 0)) is not None
        ):
            sides[0] = pool_posterior_with_repeatability(
                sides[0], sd, uncertainty.repeatability_degrees_of_freedom, difference, rngs[0]
            )
        for side_index, rng in enumerate(rngs):
            for sd in uncertainty.get_components(side_index, 0):
                sides[side_index] = add_systematic_uncertainty(
                    sides[side_index], sd, difference, rng
                )
        return PosteriorPair(
            *(add_specimen_effects(sides, data, rngs[0]) if data.paired else sides)
        )

    def estimate_scatters(self, data: AlignedData, channel_index: int) -> list[RunScatter]:
        """Return both sides' input to a tolerance test, which adds the systematic uncertainty."""
        posteriors = self.fit_posteriors(drop_systematic_uncertainty(data), channel_index)
        return [
            posterior.to_scatter(runs[..., channel_index])
            for posterior, runs in zip(posteriors, data.values, strict=True)
        ]

    def estimate_error(self, data: AlignedData) -> tuple[np.ndarray, np.ndarray]:
        """Return the difference of the means and its standard error, each (time, channel)."""
        data = drop_systematic_uncertainty(data)
        pairs = [self.fit_posteriors(data, k) for k in range(len(data.channels))]
        variances = [pair.reference.variance + pair.simulation.variance for pair in pairs]
        return np.transpose([pair.difference for pair in pairs]), np.sqrt(variances).T

    def has_scatter(self, data: AlignedData, side_index: int, channel_index: int) -> bool:
        """Return whether the model infers any run-to-run scatter for that side and channel."""
        return bool(has_spread(data.values[side_index])[channel_index])

    def reshape_draws(self, draws: np.ndarray) -> np.ndarray:
        """Return one value for each posterior draw as (chain, draw, ...)."""
        return draws.reshape(self.options.chains, -1, *draws.shape[1:])

    @property
    def fit_failure(self) -> FitFailure | None:
        """Why no verdict can rest on the posteriors, or None if they are usable."""
        return None

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"
