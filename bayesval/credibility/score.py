"""The paper's score, with its interval and permutation test, each computed on first use."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from bayesval.credibility.consistency import (
    SCORE_COMPONENTS,
    ScoreWeights,
    compute_band_half_width,
    get_component_functions,
)
from bayesval.credibility.gp.kernels import as_kernel
from bayesval.credibility.gp.solver import FAST_OPTIMIZER
from bayesval.credibility.segmented.model import MapFit, SegmentGP
from bayesval.data.aligned_data import SIDES, AlignedData
from bayesval.data.resamples import Resamples
from bayesval.data.spread import compute_extremes, compute_min_max_scale
from bayesval.errors import InputError
from bayesval.inference.estimate import CREDIBILITY, Estimate
from bayesval.inference.jackknife import Jackknife, compute_jackknife
from bayesval.inference.permutation import (
    PerfectSimulation,
    compute_null_distribution,
    draw_data_splits,
)
from bayesval.metrics.covariation import compute_covariation
from bayesval.options import Options

if TYPE_CHECKING:
    import xarray as xr

_BATCH_VALUES = 1_000_000  # draws × segments in memory at once
_MAX_PRECISE_TEST_SIZE = 20_000  # splits × times × channels; above it, use FAST_OPTIMIZER
_MAX_PRECISE_JACKKNIFE_SIZE = 500_000  # runs × times × channels; likewise
_SUBSAMPLE_SIZE = 20_000  # splits × segments, whose mean score has an sd of about 0.0003
_MIN_MISFIT = 0.02**2  # a mean squared residual on the normalised scale


def requires_immediate_fit(options: Options) -> bool:
    """Return whether `validate` must fit the score itself, and not leave it until first use.

    MCMC was explicitly requested, and should not run later inside ``repr``. A user's kernel can
    only be checked by fitting it, and may read state that changes after the call.
    """
    try:
        as_kernel(options.kernel.name)  # only built-in kernels can be parsed from their names
    except InputError:
        return True
    return options.inference == "mcmc"


@dataclass(frozen=True, eq=False, repr=False)
class SavedScore:
    """The values of the `CredibilityScore` properties of the same names, as read from a file.

    Format 1 lacks ``channel_draws``, ``covariation`` and ``misfit_fraction``, which are then
    computed on first use.
    """

    value: float
    channel_scores: np.ndarray
    segment_scores: np.ndarray
    draws: np.ndarray | None
    jackknife: Jackknife | None
    permutation_null: PerfectSimulation | None
    channel_draws: np.ndarray | None
    covariation: float | None
    misfit_fraction: float | None


@dataclass(frozen=True, eq=False, repr=False)
class CredibilityScore:
    """The credibility of Yang et al. (2026).

    Attributes:
        bands: The fitted mean, and the lower and upper edges of its band, in real units:
            (3, side, time, channel).
        components: The `SCORE_COMPONENTS` at the MAP fit: (segment, channel, component).
        mcmc: Under MCMC, each segment's draws, sample statistics and convergence checks.
        stream: The name of the simulation's random number stream.
        saved: The values that a file holds, if the score was loaded.
    """

    data: AlignedData
    segment_gp: SegmentGP
    weights: ScoreWeights
    fit: MapFit
    bands: np.ndarray
    components: np.ndarray
    mcmc: "xr.Dataset | None" = None
    stream: str = SIDES[1]
    saved: SavedScore | None = None

    @classmethod
    def from_data(
        cls, data: AlignedData, model: SegmentGP, weights: ScoreWeights
    ) -> CredibilityScore:
        """Fit ``model`` to ``data``, and sample it if its options have ``inference="mcmc"``."""
        band, mcmc = model.options.band, None
        functions = get_component_functions(band)
        fit, curves, components = model.fit_observed(data, functions)
        mean = fit.origin + fit.span * curves.mean
        margin = fit.span * compute_band_half_width(curves, band)
        if model.options.inference == "mcmc":
            from bayesval.credibility.segmented.mcmc import sample_hyperparameters

            mcmc = sample_hyperparameters(
                data, model, fit, dict(zip(SCORE_COMPONENTS, functions, strict=True))
            )
        bands = np.array([mean, mean - margin, mean + margin])
        return cls(data, model, weights, fit, bands, components, mcmc)

    def get_estimate(self, channel: str | None) -> Estimate:
        """Return the score of ``channel``, or the weighted score of all channels."""
        if channel is None:
            return Estimate(
                CREDIBILITY, self.value, "", self.draws, _test=lambda: self.permutation_null
            )
        channel_index = self.data.get_channel_index(channel)
        draws = None if self.channel_draws is None else self.channel_draws[..., channel_index]
        return Estimate(CREDIBILITY, float(self.channel_scores[channel_index]), "", draws)

    @property
    def options(self) -> Options:
        return self.segment_gp.options

    @cached_property
    def value(self) -> float:
        if self.saved:
            return self.saved.value
        return float(np.clip(self.weights.compute_overall_score(self.components), 0, 1))

    @cached_property
    def channel_scores(self) -> np.ndarray:
        if self.saved:
            return self.saved.channel_scores
        return np.clip(self.weights.compute_channel_scores(self.components), 0, 1)

    @cached_property
    def segment_scores(self) -> np.ndarray:
        """The score of each segment: (segment, channel)."""
        if self.saved:
            return self.saved.segment_scores
        return self.weights.compute_segment_scores(self.components)

    @property
    def conditional_components(self) -> np.ndarray:
        """The components at the MAP fit or, under MCMC, at each draw of the hyperparameters."""
        if self.mcmc is None:
            return self.components
        return np.stack([self.mcmc[name] for name in SCORE_COMPONENTS], axis=-1)

    @cached_property
    def jackknife(self) -> Jackknife | None:
        """Each run's influence on the components. None if neither side is replicated."""
        if self.saved:
            return self.saved.jackknife
        model, observed = self.segment_gp, self.components
        if sum(runs.size for runs in self.data.values) > _MAX_PRECISE_JACKKNIFE_SIZE:
            # Only differences between fits count, so refit the observed runs with the same search.
            model = replace(model, optimizer_options=FAST_OPTIMIZER)
            observed = self._compute_components(Resamples.from_observed(self.data), model)[0]
        return compute_jackknife(
            self.data,
            partial(self._compute_components, model=model),
            observed,
            self.options,
            self.stream,
            self.weights.compute_overall_score,
        )

    @cached_property
    def draws(self) -> np.ndarray | None:
        """The draws of `value`: (chain, draw)."""
        if self.saved:
            return self.saved.draws
        return self.draw_weighted_scores(self.weights.compute_overall_score)

    @cached_property
    def channel_draws(self) -> np.ndarray | None:
        """The draws of `channel_scores`: (chain, draw, channel)."""
        if self.saved and self.saved.channel_draws is not None:
            return self.saved.channel_draws
        return self.draw_weighted_scores(self.weights.compute_channel_scores)

    def draw_weighted_scores(
        self, aggregate: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray | None:
        """Return draws of ``aggregate``, a weighted mean of the components.

        They are reflected at 0 and 1, because clipping would put point masses there.
        """
        if self.jackknife is None:
            return None
        draws = self.jackknife.draw_values(aggregate, self.conditional_components)
        if self.jackknife.is_clipped:
            return draws.clip(0, 1)
        is_outside = (draws < 0) | (draws > 1)
        draws[is_outside] = np.abs((draws[is_outside] + 1) % 2 - 1)
        return draws

    def compute_segment_profile(
        self, channel_index: int | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Return each segment's score, components and 90% interval.

        If ``channel_index`` is None, they are weighted means over the channels.
        """
        weights = self.weights.channels
        if channel_index is not None:
            weights = np.eye(len(weights))[channel_index]

        def compute_intervals(segments: slice) -> np.ndarray:
            draws = self.draw_weighted_scores(
                lambda components: (
                    self.weights.compute_segment_scores(components[..., segments, :, :]) @ weights
                )
            )
            return np.quantile(np.asarray(draws), [0.05, 0.95], axis=(0, 1))

        intervals = None
        if self.draws is not None:  # in batches, to bound the memory use on a long record
            step = max(1, _BATCH_VALUES // self.draws.size)
            intervals = np.hstack(
                [
                    compute_intervals(slice(k, k + step))
                    for k in range(0, len(self.components), step)
                ]
            )
        return self.segment_scores @ weights, weights @ self.components, intervals

    @cached_property
    def permutation_null(self) -> PerfectSimulation | None:
        """The scores of a perfect simulation. None unless both sides are replicated."""
        if self.saved:
            return self.saved.permutation_null

        def compute_statistics(resamples: Resamples) -> list[np.ndarray]:
            # The test is exact with any optimiser, provided that every split uses the same one.
            model = self.segment_gp
            if len(resamples) * self.bands[0, 0].size > _MAX_PRECISE_TEST_SIZE:
                model = replace(model, optimizer_options=FAST_OPTIMIZER)
            scores = self.weights.compute_overall_score(self._compute_components(resamples, model))
            covariation = compute_covariation(resamples, self.weights.channels)
            return [scores, scores] if covariation is None else [scores, scores, covariation]

        is_symmetric = not self.segment_gp.imputes_variance.any()
        return compute_null_distribution(self.data, compute_statistics, self.options, is_symmetric)

    @cached_property
    def permutation_null_mean(self) -> float | None:
        """The mean of `permutation_null`, for the summary.

        On a long record it is estimated from a subsample even if `permutation_null` is cached, so
        that the summary does not depend on the order of calls. A loaded score uses the stored
        distribution, since a saved answer is never recomputed.
        """
        mean = None if self.saved else self._estimate_null_mean()
        return self.permutation_null.mean if mean is None and self.permutation_null else mean

    def _estimate_null_mean(self) -> float | None:
        """Score each split on a random subset of the segments. Return None on a short record.

        The test needs every split's overall score, but their mean does not. Every segment and
        every split is used, so the estimate is unbiased.
        """
        if (splits := draw_data_splits(self.data, self.options)) is None:
            return None
        # Like `PerfectSimulation.mean`, exclude the observed split and an equivalent mirror image.
        match_counts = (splits == splits[0]).sum(axis=1)
        is_mirror = (match_counts == 0) & (not self.segment_gp.imputes_variance.any())
        splits = splits[(match_counts < splits.shape[1]) & ~is_mirror]
        weights = self.weights.segments
        shape = len(splits), len(weights)
        group_count = min(int(len(splits) / (weights @ weights) / _SUBSAMPLE_SIZE), *shape)
        if group_count < 2:
            return None
        rng, scores = self.options.make_rng("shares of segments"), np.empty(len(weights))
        split_groups, segment_groups = (rng.permutation(count) % group_count for count in shape)
        for group in range(group_count):
            scores[segment_groups == group] = self._compute_mean_scores(
                segment_groups == group, splits[split_groups == group]
            )
        return float(scores @ weights)

    def _compute_mean_scores(self, segment_mask: np.ndarray, splits: np.ndarray) -> np.ndarray:
        """Return the score of each segment in ``segment_mask``, averaged over ``splits``."""
        lengths = np.diff(self.segment_gp.edges)
        time_indices = np.flatnonzero(segment_mask.repeat(lengths))
        runs = [values.take(time_indices, axis=1) for values in self.data.values]
        # Extend the subset's range so that its normalisation equals that of the whole record.
        minimum, maximum = compute_extremes(*runs)
        lower_extension = minimum - self.fit.origin
        upper_extension = self.fit.span - compute_min_max_scale(minimum, maximum) - lower_extension
        resamples = Resamples(
            self.data.time[time_indices],
            runs,
            np.array([splits, ~splits], float),
            None,
            np.array([lower_extension, upper_extension])[:, None],
        )
        model = replace(
            self.segment_gp,
            edges=np.r_[0, lengths[segment_mask].cumsum()],
            optimizer_options=FAST_OPTIMIZER,
        )
        components = self._compute_components(resamples, model).mean(axis=0)
        return self.weights.compute_segment_scores(components) @ self.weights.channels

    @cached_property
    def covariation(self) -> float | None:
        """The value of `Result.covariation`."""
        if self.saved and self.saved.covariation is not None:
            return self.saved.covariation
        values = compute_covariation(Resamples.from_observed(self.data), self.weights.channels)
        return None if values is None else float(values[0])

    @cached_property
    def misfit_fraction(self) -> float:
        """The fraction of fits whose rms residual from the runs' mean exceeds twice their sd.

        Such a fit attributes signal to noise, which inflates the score. A side with one run is
        never counted, because its residual may be noise.
        """
        if self.saved and self.saved.misfit_fraction is not None:
            return self.saved.misfit_fraction
        edges, is_misfitted = self.segment_gp.edges, []
        for runs, fitted_mean in zip(self.data.values, self.bands[0], strict=True):
            squares = [
                ((runs.mean(axis=0) - fitted_mean) / self.fit.span) ** 2,
                (runs / self.fit.span).var(axis=0, ddof=len(runs) > 1),
            ]
            misfit, variance = (
                np.add.reduceat(squares, edges[:-1], axis=1) / np.diff(edges)[:, None]
            )
            is_misfitted.append((len(runs) > 1) & (misfit > np.maximum(4 * variance, _MIN_MISFIT)))
        return float(np.mean(is_misfitted))

    @property
    def unconverged(self) -> list[str]:
        """The name of each fit that failed its convergence checks."""
        failures = np.argwhere([] if self.mcmc is None else ~self.mcmc["converged"].to_numpy())
        return [f"the {SIDES[side]}'s {self.format_segment(*index)}" for side, *index in failures]

    def format_segment(self, segment_index: int, channel_index: int) -> str:
        """Return a label with the segment's index, channel and time span."""
        data, (starts, ends) = self.data, self.segment_gp.get_time_bounds(self.data.time)
        scope = f" of {data.channels[channel_index]}" if len(data.channels) > 1 else ""
        span = data.format_span(starts[segment_index], ends[segment_index])
        return f"segment {segment_index}{scope}, {span}"

    def _compute_components(self, resamples: Resamples, model: SegmentGP) -> np.ndarray:
        return model.evaluate_resamples(get_component_functions(self.options.band), resamples)

    def __repr__(self) -> str:
        return f"<CredibilityScore: {self.value:.3f}>"
