"""The default model of the runs."""

from dataclasses import replace
from typing import override

import numpy as np

from bayesval.data.aligned_data import AlignedData
from bayesval.posterior.models.interface import CurveModel
from bayesval.posterior.scatter import RunScatter, estimate_scatter
from bayesval.posterior.student.posterior import RunPosterior, fit_mean_posterior, fit_run_posterior


class StudentTModel(CurveModel):
    """A Student's t posterior of each mean curve, with the run as the sampling unit."""

    @override
    def fit_side(
        self, data: AlignedData, side_index: int, channel_index: int, rng: np.random.Generator
    ) -> RunPosterior:
        runs, draw_count = data.values[side_index][..., 0], self.options.chains * self.options.draws
        return fit_run_posterior(runs, data.time, draw_count, rng, self.options.align_timing)

    @override
    def estimate_scatters(self, data: AlignedData, channel_index: int) -> list[RunScatter]:
        return _SampleMeanModel(self.options).estimate_scatters(data, channel_index)

    @override
    def estimate_error(self, data: AlignedData) -> tuple[np.ndarray, np.ndarray]:
        _, standard_error = _SampleMeanModel(self.options).estimate_error(data.to_unpaired())
        reference, simulation = (runs.mean(axis=0) for runs in data.values)
        return simulation - reference, standard_error


class _SampleMeanModel(CurveModel):
    """`StudentTModel` for pointwise statistics, without alignment or a noise estimate."""

    @override
    def fit_side(
        self, data: AlignedData, side_index: int, channel_index: int, rng: np.random.Generator
    ) -> RunPosterior:
        runs = data.values[side_index][..., 0]
        return replace(fit_mean_posterior(runs, data.time, 2, rng), scatter=estimate_scatter(runs))
