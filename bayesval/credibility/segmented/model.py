"""Fit a Gaussian process to every segment of both sides, as observed or resampled."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, cast

import numpy as np

from bayesval import size_limits
from bayesval.credibility.gp.diagonal import DiagonalBatch
from bayesval.credibility.gp.priors import Priors
from bayesval.credibility.gp.solver import ACCURATE_OPTIMIZER, OptimizerOptions, fit_hyperparameters
from bayesval.credibility.gp.spectrum import KernelSpectrum, Moments
from bayesval.credibility.gp.variances import FitBatch
from bayesval.credibility.segmented.batches import SegmentBatch, iter_batches
from bayesval.credibility.segmented.segmentation import segment_record
from bayesval.data.aligned_data import AlignedData
from bayesval.data.curves import CurveDraws, CurveFunction
from bayesval.data.resamples import Resamples
from bayesval.data.spread import compute_extremes, compute_min_max_scale, has_spread
from bayesval.errors import InputError
from bayesval.options import Options
from bayesval.progress import open_progress_bar

if TYPE_CHECKING:
    import xarray as xr

HYPERPARAMETERS = ("length_scale", "signal_variance", "noise_variance")

_MAX_NOISE_RATIO = 1.5  # of a residual's rms to the other side's predictive sd
_PROGRESS_BAR_VALUES = 1_000_000  # fits × times that take about a second


@dataclass(frozen=True, eq=False, repr=False)
class MapFit:
    """The MAP fit of the observed runs, on the normalised scale (value − origin) / span.

    Attributes:
        origin: Each channel's minimum.
        span: Each channel's range.
        theta: (log ℓ, log s, log σ): (side, segment, channel, 3).
        likelihoods: Log likelihoods by name, cached on first use or read from a file.
    """

    origin: np.ndarray
    span: np.ndarray
    theta: np.ndarray
    likelihoods: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class SegmentGP:
    """The paper's model. Its curves are normalised, and all run-to-run variation counts as noise.

    Attributes:
        edges: Segment k holds the time indices ``edges[k]:edges[k + 1]``.
        period: The specified or detected period, or infinity if none is used.
        imputes_variance: Whether a side whose runs do not vary takes the other side's predictive
            variance: (side, channel).
    """

    options: Options
    edges: np.ndarray
    period: float
    imputes_variance: np.ndarray
    optimizer_options: OptimizerOptions = ACCURATE_OPTIMIZER

    @classmethod
    def from_data(cls, data: AlignedData, options: Options) -> SegmentGP:
        """Validate ``options``, and determine the attributes that are fixed across resamples."""
        minimum, maximum = compute_extremes(*data.values)
        if (span := compute_min_max_scale(minimum, maximum)).min() < 1 / size_limits.MAX_MAGNITUDE:
            raise InputError(
                f"values with a range below {1 / size_limits.MAX_MAGNITUDE:g} cannot be scored; "
                "use a smaller unit"
            )
        built_in_priors = Priors().length_scale, Priors.flat().length_scale
        if not (options.kernel.has_length_scale or options.priors.length_scale in built_in_priors):
            raise InputError(
                f"kernel {options.kernel.name!r} has no length scale to fit, so it takes no "
                "priors.length_scale; pass a function like lambda ls: pm.gp.cov.Matern52(1, ls)"
            )
        edges, period = segment_record(data.time, data.values, minimum, span, options)
        reference_varies, simulation_varies = map(has_spread, data.values)
        imputes_variance = np.array([~reference_varies & simulation_varies, ~simulation_varies])
        return cls(options, edges, period, imputes_variance)

    def evaluate_resamples(
        self, functions: Sequence[CurveFunction], resamples: Resamples
    ) -> np.ndarray:
        """Return each function of each resample's fit: (resample, segment, channel, function)."""
        shape = len(resamples), len(self.edges) - 1, self.imputes_variance.shape[1]
        check_draw_count(*shape)
        values = np.empty((*shape, len(functions)))
        for batch, _, curves in self._fit_batches(resamples, _compute_normalisation(resamples)):
            indices = batch.resample_slice, batch.segment_indices
            values[indices] = apply_functions(functions, curves, batch.fits.x)
        return values

    def fit_observed(
        self, data: AlignedData, functions: Sequence[CurveFunction]
    ) -> tuple[MapFit, CurveDraws, np.ndarray]:
        """Return the fit, its curves, (side, time, channel), and ``functions`` by segment."""
        observed, shape = Resamples.from_observed(data), (len(self.edges) - 1, len(data.channels))
        theta, values = np.empty((2, *shape, 3)), np.empty((*shape, len(functions)))
        mean, sd = np.empty((2, 2, len(data.time), len(data.channels)))
        origin, span = _compute_normalisation(observed)
        for batch, batch_theta, curves in self._fit_batches(observed, (origin, span)):
            theta[:, batch.segment_indices] = batch_theta[:, 0]
            values[batch.segment_indices] = apply_functions(functions, curves, batch.fits.x)[0]
            mean[:, batch.time_indices], sd[:, batch.time_indices] = (c[:, 0].mT for c in curves)
        return MapFit(origin[0], span[0], theta), CurveDraws(mean, np.zeros(1), sd), values

    def predict_curves(
        self, fits: FitBatch, theta: np.ndarray, fit_indices: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the predictive mean and sd at ``fit_indices``, shaped (side, ..., channel).

        With one run, the GP attributes high-frequency signal to noise, and imputing the variance
        would discard that signal. So the residual is added to the mean, scaled by the fraction of
        its sum of squares that exceeds ``_MAX_NOISE_RATIO**2`` times the other side's variance.
        """
        mean, sd = (array.take(fit_indices, axis=0) for array in fits.predict_run(theta))
        if not self.imputes_variance.any():
            return mean, sd
        is_imputed = self.imputes_variance.reshape(2, *[1] * (fit_indices.ndim - 2), -1, 1)
        residual = fits.moments.mean[fit_indices] - mean
        noise_limit = _MAX_NOISE_RATIO**2 * np.vecdot(sd, sd)[::-1]
        signal_fraction = 1 - noise_limit / np.maximum(np.vecdot(residual, residual), noise_limit)
        correction = is_imputed * signal_fraction[..., None] * residual
        return mean + correction, np.where(is_imputed, sd[::-1], sd)

    def iter_moments(
        self, data: AlignedData, fit: MapFit
    ) -> Iterator[tuple[tuple[int, int], KernelSpectrum, Moments]]:
        """Yield each (segment, channel), with its spectrum and both sides' normalised moments."""
        observed, normalisation = Resamples.from_observed(data), (fit.origin[None], fit.span[None])
        kernel = self.options.kernel
        for batch in iter_batches(
            observed, normalisation, self.edges, kernel, self.period, force_diagonal=True
        ):
            spectrum, moments = cast(DiagonalBatch, batch.fits)
            fit_indices = np.arange(len(moments.run_count)).reshape(batch.shape)[:, 0]
            for row, channel in np.ndindex(fit_indices.shape[1:]):
                yield (
                    (int(batch.segment_indices[row]), channel),
                    spectrum,
                    moments.select_fits(fit_indices[:, row, channel]),
                )

    def get_time_bounds(self, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each segment's first and last time."""
        return time[self.edges[:-1]], time[self.edges[1:] - 1]

    def to_user_units(
        self, theta: np.ndarray, time: np.ndarray, fit: MapFit
    ) -> dict[str, np.ndarray]:
        """Convert ``theta``, (..., segment, channel, 3), to ℓ, s² and σ² in the user's units.

        ℓ is NaN for a kernel without a length scale.
        """
        start, end = self.get_time_bounds(time)
        length, signal, noise = np.moveaxis(np.exp(theta), -1, 0)
        duration = (end - start)[:, None] if self.options.kernel.has_length_scale else np.nan
        values = length * duration, (signal * fit.span) ** 2, (noise * fit.span) ** 2
        return dict(zip(HYPERPARAMETERS, values, strict=True))

    def to_log_scale(
        self,
        hyperparameters: "Mapping[str, np.ndarray] | xr.Dataset",
        time: np.ndarray,
        fit: MapFit,
    ) -> np.ndarray:
        """Invert `to_user_units`. For a kernel without a length scale, log ℓ is 0."""
        units = self.to_user_units(np.zeros_like(fit.theta), time, fit)
        logs = [np.log(np.asarray(hyperparameters[name]) / unit) for name, unit in units.items()]
        return np.asarray(np.nan_to_num(np.stack(logs, axis=-1) / [1, 2, 2]))

    def _fit_batches(
        self, resamples: Resamples, normalisation: tuple[np.ndarray, np.ndarray]
    ) -> Iterator[tuple[SegmentBatch, np.ndarray, tuple[np.ndarray, np.ndarray]]]:
        """Yield each batch, with its MAP hyperparameters and its predictive mean and sd."""
        options, total = (
            self.options,
            len(resamples) * len(resamples.time) * self.imputes_variance.size,
        )
        batches = iter_batches(resamples, normalisation, self.edges, options.kernel, self.period)
        show_progress = options.progressbar and total > _PROGRESS_BAR_VALUES
        with open_progress_bar("Fitting", total, show_progress) as advance_progress:
            for batch in batches:
                fits, fit_indices = batch.fits, np.arange(len(batch.fits.moments.run_count))
                if resamples.has_duplicate_sides and isinstance(fits, DiagonalBatch):
                    fits, fit_indices = fits.deduplicate_fits()
                theta = fit_hyperparameters(fits, options.priors, self.optimizer_options)
                fit_indices = fit_indices.reshape(batch.shape)
                yield batch, theta[fit_indices], self.predict_curves(fits, theta, fit_indices)
                advance_progress(batch.fits.moments.mean.size)


def _compute_normalisation(resamples: Resamples) -> tuple[np.ndarray, np.ndarray]:
    """Return the origin and span of each resample's min-max scaling: (resample, channel)."""
    minima = np.concatenate([side.min(axis=1) for side in resamples.runs])
    maxima = np.concatenate([side.max(axis=1) for side in resamples.runs])
    is_included = resamples.counts.sum(axis=0)[..., None] > 0
    minima, maxima, _ = np.broadcast_arrays(minima, maxima, is_included)
    origin = minima.min(axis=1, where=is_included, initial=np.inf)
    span = compute_min_max_scale(origin, maxima.max(axis=1, where=is_included, initial=-np.inf))
    if resamples.range_extension is None:
        return origin, span
    return origin - resamples.range_extension[0], span + resamples.range_extension.sum(axis=0)


def apply_functions(
    functions: Sequence[CurveFunction], curves: tuple[np.ndarray, np.ndarray], x: np.ndarray
) -> np.ndarray:
    """Return each function of the two sides' predictive mean and sd, on a new last axis."""
    reference, simulation = (CurveDraws(m, np.zeros(1), sd) for m, sd in zip(*curves, strict=True))
    return np.stack([function(reference, simulation, x) for function in functions], -1)


def check_draw_count(draw_count: int, segment_count: int, channel_count: int) -> None:
    """Raise `InputError` if the draws of every segment's score exceed the size limit."""
    size_limits.require_at_most(
        size_limits.DRAWN_VALUES,
        draw_count * segment_count * channel_count,
        "draws or resamples × segments × channels",
        "request fewer, or use a longer window",
    )
