"""The score of Yang et al. (2026): a weighted mean of two metrics of each normalised segment."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesval.data.aligned_data import AlignedData
from bayesval.data.curves import CurveBatch, CurveFunction
from bayesval.data.numbers import as_finite_array
from bayesval.errors import InputError
from bayesval.options import Options

SCORE_COMPONENTS = ("mean_consistency", "range_consistency")

_ZERO_NORM = 1e-10  # a normalised curve with a smaller norm is zero, up to rounding


def get_component_functions(band: float) -> list[CurveFunction]:
    """Return the functions that compute `SCORE_COMPONENTS`, in that order."""
    return [compute_mean_consistency, partial(compute_range_consistency, band=band)]


def compute_mean_consistency(
    reference: CurveBatch, simulation: CurveBatch, time: np.ndarray
) -> np.ndarray:
    """Return C_m: the average of the mean curves' Euclidean and cosine similarities."""
    r, s = reference.mean, simulation.mean
    euclidean_similarity = 1 / (1 + np.sqrt(np.vecdot(s - r, s - r)))
    norms = np.sqrt([np.vecdot(r, r), np.vecdot(s, s)])
    is_nonzero = norms.min(axis=0) > _ZERO_NORM
    cosine = np.vecdot(r, s) / np.where(is_nonzero, norms[0] * norms[1], 1)
    cosine_similarity = (1 + np.clip(cosine, -1, 1)) / 2
    mean_similarity = (euclidean_similarity + cosine_similarity) / 2
    return np.asarray(np.where(is_nonzero, mean_similarity, euclidean_similarity))


def compute_range_consistency(
    reference: CurveBatch, simulation: CurveBatch, time: np.ndarray, band: float
) -> np.ndarray:
    """Return C_PI: the intersection over union of the two prediction bands."""
    r, s = compute_band_half_width(reference, band), compute_band_half_width(simulation, band)
    distance = np.abs(simulation.mean - reference.mean)
    intersection = np.clip(r + s - distance, 0, 2 * np.minimum(r, s)).sum(axis=-1)
    return np.asarray(np.minimum(intersection / (2 * (r + s).sum(axis=-1) - intersection), 1))


def compute_band_half_width(curves: CurveBatch, band: float) -> np.ndarray:
    """Return the half-width of the prediction interval with probability ``band``."""
    return np.asarray(
        -NormalDist().inv_cdf((1 - band) / 2) * np.sqrt(curves.spread**2 + curves.noise**2)
    )


@dataclass(frozen=True, eq=False, repr=False)
class ScoreWeights:
    """The weights that reduce values shaped (..., segment, channel, component). Each sums to 1."""

    components: NDArray[np.float64]
    segments: NDArray[np.float64]
    channels: NDArray[np.float64]

    @classmethod
    def from_options(
        cls, options: Options, segment_lengths: np.ndarray, data: AlignedData
    ) -> ScoreWeights:
        """Validate and normalise the weights in ``options``."""
        channel_weights = options.channel_weights
        if isinstance(channel_weights, Mapping):
            channel_weights = data.order_by_channel("channel_weights", channel_weights)
        return cls(
            np.array(options.omega, float),
            _normalise_weights("segment", options.segment_weights, segment_lengths),
            _normalise_weights("channel", channel_weights, np.ones(len(data.channels))),
        )

    def compute_segment_scores(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return values @ self.components

    def compute_channel_scores(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return self.segments @ self.compute_segment_scores(values)

    def compute_overall_score(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return self.compute_channel_scores(values) @ self.channels


def _normalise_weights(dimension: str, values: ArrayLike | None, default: np.ndarray) -> np.ndarray:
    name = f"{dimension}_weights"
    weights = default if values is None else as_finite_array(values, name)
    if weights.shape != default.shape:
        raise InputError(f"{name} has {weights.size} values for {len(default)} {dimension}(s)")
    if weights.min() < 0 or weights.max() == 0:
        raise InputError(f"{name} must be non-negative, and not all 0")
    weights = weights / weights.max()  # so that the sum cannot overflow
    return np.asarray(weights / weights.sum())
