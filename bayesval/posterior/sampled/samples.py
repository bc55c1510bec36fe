"""The sampler's output for both sides, as ArviZ groups and as posteriors of the curves."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from bayesval.data.aligned_data import SIDES, AlignedData
from bayesval.data.curves import CurveDraws
from bayesval.posterior.sampled.fit import CURVE_NAMES, MAX_MISFIT
from bayesval.posterior.sampled.posterior import SampledPosterior
from bayesval.posterior.sampled.specification import ModelSpecification

_BAND_DRAW_COUNT = 2000


@dataclass(frozen=True, eq=False, repr=False)
class PosteriorSamples:
    """The draws and convergence checks of a sampled model.

    Attributes:
        specification: The model that was sampled.
        data: The data that it was sampled on.
        groups: ArviZ's groups. A variable's name starts with its side, and its last axis is the
            channel.
        checks: The convergence checks by side and channel, and whether each was ``sampled``.
        order: The permutation of the concatenated chains in which metrics take the draws.
    """

    specification: ModelSpecification
    data: AlignedData
    groups: dict[str, xr.Dataset]
    checks: xr.Dataset
    order: np.ndarray

    def list_fits(self) -> list[tuple[str, int]]:
        """Return each (side, channel index) with draws. The others have identical runs."""
        return self._find_fits(self.checks["sampled"].to_numpy())

    @property
    def unconverged(self) -> list[str]:
        """The name of each fit that failed its convergence checks."""
        return self._format_fit_names(~self.checks["converged"].to_numpy())

    @property
    def misfitted(self) -> list[str]:
        """The name of each fit whose mean is over `MAX_MISFIT` standard errors from the runs'."""
        return self._format_fit_names(self.checks["misfit"].to_numpy() > MAX_MISFIT)

    def build_posterior(
        self, channel_data: AlignedData, side: str, channel_index: int
    ) -> SampledPosterior | None:
        """Return one side's posterior, or None if that side has no draws in the channel.

        ``channel_data`` has only that channel. It may cover fewer times than the sampled data, or
        be interpolated differently, in which case the draws are shifted by the change in its mean.
        """
        if (side, channel_index) not in self.list_fits():
            return None
        time, side_index = channel_data.time, SIDES.index(side)
        start = int(np.searchsorted(self.data.time, time[0]))
        times, shape = slice(start, start + len(time)), (len(self.order), len(time))
        variables = (self.groups["posterior"].get(f"{side}_{name}") for name in CURVE_NAMES)
        curves = (
            np.broadcast_to(np.nan, shape)
            if variable is None
            else variable.to_numpy()[..., times, channel_index].reshape(shape)
            for variable in variables
        )
        runs = channel_data.values[side_index][..., 0]
        sampled_runs = self.data.values[side_index][:, times, channel_index]
        return SampledPosterior.from_draws(
            CurveDraws(*curves),
            time,
            len(runs),
            self.order,
            mean_offset=runs.mean(axis=0) - sampled_runs.mean(axis=0),
        )

    def compute_bands(self, side: str, channel_index: int) -> dict[str, np.ndarray]:
        """Return the 90% intervals of the mean and of a new run, each (2, time), if sampled."""
        posterior = self.build_posterior(
            self.data.select_channel(channel_index), side, channel_index
        )
        if posterior is None:
            return {}
        curves = posterior.draw_curves(slice(0, _BAND_DRAW_COUNT))
        sd = np.hypot(curves.spread, np.nan_to_num(curves.noise))
        new_runs = curves.mean + sd * np.random.default_rng(0).standard_normal((len(sd), 1))
        return {
            "mean": np.quantile(curves.mean, [0.05, 0.95], axis=0),
            "new run": np.quantile(new_runs, [0.05, 0.95], axis=0),
        }

    def draw_runs(
        self, draw_count: int, rng: np.random.Generator, from_posterior: bool
    ) -> list[np.ndarray]:
        """Return each side's prior or posterior predictive runs: (draw, run, time, channel)."""
        from bayesval.posterior.sampled.predictive import draw_posterior_runs, draw_prior_runs

        sides = [np.repeat(runs[None], draw_count, axis=0) for runs in self.data.values]
        posterior = self.groups["posterior"]
        indices = np.divmod(np.resize(self.order, draw_count), posterior.sizes["draw"])
        for side, k in self.list_fits():
            model = self.specification.build_pymc_model(self.data, side, k)
            observed = self.data.values[SIDES.index(side)][..., k]
            draws = {
                str(name).removeprefix(f"{side}_"): variable.to_numpy()[*indices, ..., k]
                for name, variable in posterior.items()
            }
            sides[SIDES.index(side)][..., k] = (
                draw_posterior_runs(model, observed, draws, rng)
                if from_posterior
                else draw_prior_runs(model, observed, draw_count, rng)
            )
        return sides

    def _find_fits(self, mask: np.ndarray) -> list[tuple[str, int]]:
        return [(SIDES[side_index], k) for side_index, k in np.argwhere(mask).tolist()]

    def _format_fit_names(self, mask: np.ndarray) -> list[str]:
        channels = self.data.channels
        return [
            f"the {side}'s model of {channels[k]}" if len(channels) > 1 else f"the {side}'s model"
            for side, k in self._find_fits(mask)
        ]

    def __repr__(self) -> str:
        return f"<PosteriorSamples: {len(self.order):,} draws of {self.specification.name}>"
