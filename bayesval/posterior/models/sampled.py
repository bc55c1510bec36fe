"""A model of the runs whose posterior draws come from PyMC or from the user."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self, override

import numpy as np

from bayesval.data.aligned_data import SIDES, AlignedData
from bayesval.errors import InputError
from bayesval.messages import Option
from bayesval.options import Options
from bayesval.posterior.models.interface import CurveModel, FitCache, FitFailure
from bayesval.posterior.models.student_t import StudentTModel
from bayesval.posterior.scatter import RunScatter, make_exact_scatter
from bayesval.posterior.student.posterior import RunPosterior
from bayesval.text import format_list

if TYPE_CHECKING:
    from bayesval.posterior.sampled.samples import PosteriorSamples


@dataclass(frozen=True, eq=False, repr=False)
class SampledModel(CurveModel):
    """Posteriors from stored draws. A side without draws has no scatter, and is taken as exact."""

    samples: "PosteriorSamples" = field()

    pools_repeatability = False  # it is a prior of the PyMC model
    can_refit = False

    @classmethod
    @override
    def check_options(cls, options: Options) -> None:
        if options.inference == "mcmc":
            raise InputError(
                t"a {Option('model')} is always sampled; {Option('inference', 'mcmc')} is only "
                t"for the GP of the credibility score"
            )
        if options.paired:
            raise InputError(
                t"a sampled {Option('model')} has independent sides, so the runs cannot be paired"
            )
        is_built_in = options.model and isinstance(options.model.sides.get("reference"), str)
        if options.repeatability is not None and not is_built_in:
            raise InputError(
                t"{Option('repeatability')} has no effect on a custom model; make it a prior"
            )

    @classmethod
    @override
    def from_data(cls, data: AlignedData, options: Options, name: str, cache: FitCache) -> Self:
        from bayesval.posterior.sampled.fitting import sample_model  # imports ArviZ

        return cls(*sample_model(data, options, name, cache))

    @override
    def fit_side(
        self, data: AlignedData, side_index: int, channel_index: int, rng: np.random.Generator
    ) -> RunPosterior:
        posterior = self.samples.build_posterior(data, SIDES[side_index], channel_index)
        return posterior or StudentTModel(self.options).fit_side(
            data, side_index, channel_index, rng
        )

    @override
    def estimate_scatters(self, data: AlignedData, channel_index: int) -> list[RunScatter]:
        # Unlike in `fit_side`, a side without draws is exact even if its runs differ by rounding.
        data = data.select_channel(channel_index)
        return [
            posterior.to_scatter(runs[..., 0])
            if (posterior := self.samples.build_posterior(data, side, channel_index))
            else make_exact_scatter(runs[..., 0])
            for side, runs in zip(SIDES, data.values, strict=True)
        ]

    @override
    def has_scatter(self, data: AlignedData, side_index: int, channel_index: int) -> bool:
        is_sampled = (SIDES[side_index], channel_index) in self.samples.list_fits()
        return is_sampled or super().has_scatter(data, side_index, channel_index)

    @override
    def reshape_draws(self, draws: np.ndarray) -> np.ndarray:
        return super().reshape_draws(draws[np.argsort(self.samples.order)])

    @property
    @override
    def fit_failure(self) -> FitFailure | None:
        if unconverged := format_list(self.samples.unconverged):
            return FitFailure(f"{unconverged} failed its convergence checks", "the sampler")
        if misfitted := format_list(self.samples.misfitted):
            return FitFailure(f"{misfitted} does not follow the runs", "the model")
        return None
