"""The rating of ISO/TS 18571:2024 for a pair of curves, with its four components and its grade."""

from dataclasses import dataclass
from math import ceil, frexp
from typing import cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bayesval.arguments import require_count
from bayesval.data.curves import CurveBatch
from bayesval.data.signals import split_into_batches
from bayesval.data.spread import is_constant
from bayesval.metrics.warping import warp_pairs

MIN_SAMPLES = 11  # the largest shift must leave the nine samples over which a slope is averaged
MAX_SAMPLES = 2_500  # 250 ms at the standard's rate; the cost is quadratic in the length
_MAX_GRID_SIZE = 100_000  # for interpolating non-uniform times, unless the input is longer

# The standard's constants.
_INNER_CORRIDOR, _OUTER_CORRIDOR = 0.05, 0.5  # fractions of the reference's largest absolute value
_MAX_SHIFT = 0.2  # fraction of the record
_WARPING_BAND = 0.1  # fraction of the shifted record
_MAX_MAGNITUDE_ERROR, _MAX_SLOPE_ERROR = 0.5, 2.0  # the relative errors that score 0
_SLOPE_HALF_WIDTH = 4  # samples
_GRADE_THRESHOLDS = {"excellent": 0.94, "good": 0.80, "fair": 0.58, "poor": -np.inf}

_CORRELATION_TOLERANCE = 1e-12  # closer correlations are a tie


@dataclass(frozen=True, eq=False)
class Rating:
    """Scores from 0 to 1 for each pair of curves; NaN where a score is undefined.

    Attributes
    ----------
    corridor
        The pointwise agreement of the values.
    phase
        The score of the shift that maximises the correlation.
    magnitude
        The agreement of the values, after that shift and dynamic time warping.
    slope
        The agreement of the slopes, after that shift.
    """

    corridor: np.ndarray
    phase: np.ndarray
    magnitude: np.ndarray
    slope: np.ndarray

    @property
    def overall(self) -> np.ndarray:
        """The standard's rating, in which the corridor has double weight."""
        return np.asarray((2 * self.corridor + self.phase + self.magnitude + self.slope) / 5)


def compute_rating(
    reference: np.ndarray,
    simulation: np.ndarray,
    time: np.ndarray,
    *,
    max_samples: int = MAX_SAMPLES,
) -> Rating:
    """Rate each simulated curve against its reference.

    Uniformly spaced samples are rated at their original rate. Others are first interpolated to a
    uniform grid. All scores are NaN for fewer than 11 times, or for a curve that is not finite.

    Parameters
    ----------
    reference, simulation
        Curves shaped (batch, time). Either may be a batch of one.
    time
        The increasing times of both.
    max_samples
        A longer record is downsampled to at most this many samples, by block averaging.
    """
    require_count("max_samples", max_samples, 2 * MIN_SAMPLES)
    reference, simulation = np.broadcast_arrays(reference, simulation)
    scores = np.full((4, len(reference)), np.nan)
    if len(time) < MIN_SAMPLES:
        return Rating(*scores)

    grid = _make_uniform_grid(np.asarray(time, dtype=float))

    def prepare_pair(index: int) -> np.ndarray:
        pair = np.array([simulation[index], reference[index]], dtype=float)
        # Keep the squares of a diverged curve finite. Scaling by a power of two is exact.
        pair *= 2.0 ** -max(frexp(np.abs(pair).max())[1], -1000)
        if grid is not None:
            pair = np.array([np.interp(grid, time, curve) for curve in pair])
        return _downsample_pair(pair, max_samples)

    indices = np.flatnonzero(
        np.isfinite(reference).all(axis=1) & np.isfinite(simulation).all(axis=1)
    )
    sample_count = min(len(time if grid is None else grid), max_samples)
    for batch in split_into_batches(len(indices), sample_count):
        pairs = np.stack([prepare_pair(index) for index in indices[batch]], axis=1)
        scores[:, indices[batch]] = _compute_scores(pairs)
    return Rating(*scores)


def get_grade(rating: float) -> str | None:
    """Return the standard's grade for an overall ``rating``, or None for NaN."""
    return next((name for name, threshold in _GRADE_THRESHOLDS.items() if rating > threshold), None)


def compute_iso18571(reference: CurveBatch, simulation: CurveBatch, time: np.ndarray) -> np.ndarray:
    """Return the overall rating of the mean curves."""
    return compute_rating(reference.mean, simulation.mean, time).overall


def compute_iso18571_components(
    reference: CurveBatch, simulation: CurveBatch, time: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the four components and the rating, at a resolution too costly for many draws."""
    rating = compute_rating(reference.mean, simulation.mean, time, max_samples=4 * MAX_SAMPLES)
    return vars(rating) | {"value": rating.overall}


def _make_uniform_grid(time: np.ndarray) -> np.ndarray | None:
    """Return a uniform grid to interpolate to, or None if ``time`` is uniform."""
    uniform, step = np.linspace(time[0], time[-1], len(time), retstep=True)
    # Times that were rounded in a file count as uniform.
    if np.abs(time - uniform).max() <= step / 4:
        return None
    # Use the mean step of the nine closest samples, to resolve a densely sampled event.
    step = np.min(time[8:] - time[:-8]) / 8
    count = np.clip((time[-1] - time[0]) / step + 1, len(time), max(len(time), _MAX_GRID_SIZE))
    return np.linspace(time[0], time[-1], round(count))


# Below, pairs are shaped (2, ..., time): the simulation, then the reference.


def _downsample_pair(pair: np.ndarray, max_samples: int) -> np.ndarray:
    """Return the means of equal blocks of samples, of which the last may be shorter."""
    length = pair.shape[1]
    if length <= max_samples:
        return pair
    starts = np.arange(0, length, ceil(length / max_samples))
    return np.add.reduceat(pair, starts, axis=1) / np.diff(starts, append=length)


def _compute_scores(pairs: np.ndarray) -> np.ndarray:
    """Return the four scores of a batch of pairs, in the field order of `Rating`."""
    pair_count, length = pairs.shape[1:]
    shifts, is_varying = np.zeros(pair_count, int), ~is_constant(pairs).any(axis=0)
    shifts[is_varying] = _find_best_shifts(pairs[:, is_varying])
    phase = np.where(is_varying, 1 - np.abs(shifts) / (_MAX_SHIFT * length), np.nan)

    slope, shifted_by_index = np.empty(pair_count), dict[int, np.ndarray]()
    for shift in np.unique(shifts).tolist():
        group, lag, lead = np.flatnonzero(shifts == shift), max(shift, 0), max(-shift, 0)
        aligned = np.array(
            [pairs[0, group, lag : length - lead], pairs[1, group, lead : length - lag]]
        )
        slope[group] = _score_relative_error(_compute_slopes(aligned), _MAX_SLOPE_ERROR)
        shifted_by_index |= dict(zip(group.tolist(), aligned.swapaxes(0, 1), strict=True))
    shifted = [shifted_by_index[index] for index in range(pair_count)]
    bands = [ceil(_WARPING_BAND * pair.shape[1]) - 1 for pair in shifted]
    magnitude = [
        _score_relative_error(pair, _MAX_MAGNITUDE_ERROR) for pair in warp_pairs(shifted, bands)
    ]
    return np.array([_score_corridor(pairs), phase, magnitude, slope])


def _score_corridor(pairs: np.ndarray) -> np.ndarray:
    """Return the mean of a score that is 1 inside the inner corridor and 0 outside the outer."""
    peak = np.abs(pairs[1]).max(axis=-1, keepdims=True)
    margin = _OUTER_CORRIDOR - np.abs(pairs[0] - pairs[1]) / np.where(peak > 0, peak, np.nan)
    return np.mean(np.clip(margin / (_OUTER_CORRIDOR - _INNER_CORRIDOR), 0, 1) ** 2, axis=-1)


def _find_best_shifts(pairs: np.ndarray) -> np.ndarray:
    """Return the lag of each simulation, in samples, that maximises the correlation."""
    length = pairs.shape[-1]
    # Every overlap contains the middle sample. Subtracting it prevents cancellation in the sums of
    # squares when the offset is large.
    pairs, max_shift = pairs - pairs[..., [length // 2]], int(_MAX_SHIFT * length)
    # The standard breaks ties by the smallest shift, then by a lag before a lead.
    correlations = np.stack(
        [_compute_correlations(ordered, max_shift) for ordered in (pairs, pairs[::-1])], axis=-1
    ).reshape(-1, 2 * (max_shift + 1))
    threshold = np.nanmax(correlations, axis=1, keepdims=True) - _CORRELATION_TOLERANCE
    shifts, is_lead = np.divmod(np.argmax(correlations >= threshold, axis=1), 2)
    return np.where(is_lead, -shifts, shifts)


def _compute_correlations(pairs: np.ndarray, max_shift: int) -> np.ndarray:
    """Return Pearson's correlation over the overlap, advancing the first by 0 to ``max_shift``."""
    x, y = pairs / np.abs(pairs).max(axis=-1, keepdims=True)
    length = x.shape[1]
    count = length - np.arange(max_shift + 1)
    terms = np.array([x[:, ::-1], y, x[:, ::-1] ** 2, y**2])
    sum_x, sum_y, sum_xx, sum_yy = terms.cumsum(axis=-1)[..., count - 1]
    windows = sliding_window_view(np.pad(x, ((0, 0), (0, max_shift))), length, axis=1)
    sum_xy = np.vecdot(windows, y[:, None])
    scale = np.sqrt(sum_xx - sum_x**2 / count) * np.sqrt(sum_yy - sum_y**2 / count)
    return np.asarray((sum_xy - sum_x * sum_y / count) / np.where(scale > 0, scale, np.nan))


def _compute_slopes(pairs: np.ndarray) -> np.ndarray:
    """Return central differences averaged over nine samples, or a centred window near the ends."""
    index = np.arange(pairs.shape[-1])
    half_width = np.minimum(np.minimum(index, index[::-1]), _SLOPE_HALF_WIDTH)
    sums = np.cumulative_sum(np.gradient(pairs, axis=-1), axis=-1, include_initial=True)
    sums[is_constant(pairs)] = 0
    start, stop = index - half_width, index + half_width + 1
    return np.asarray((sums.take(stop, axis=-1) - sums.take(start, axis=-1)) / (stop - start))


def _score_relative_error(pairs: np.ndarray, max_error: float) -> np.ndarray:
    """Map the relative L1 error linearly to a score: 1 at no error, and 0 from ``max_error``."""
    norm, error = np.abs(pairs[1]).sum(axis=-1), np.abs(pairs[0] - pairs[1]).sum(axis=-1)
    return cast(np.ndarray, np.maximum(1 - error / np.where(norm > 0, norm, np.nan) / max_error, 0))
