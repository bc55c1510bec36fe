"""The sufficient statistics of every segment under every resample, in batches of bounded size."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import batched
from typing import NamedTuple

import numpy as np

from bayesval.credibility.gp.diagonal import DiagonalBatch
from bayesval.credibility.gp.kernels import Kernel
from bayesval.credibility.gp.spectrum import KernelSpectrum, Moments
from bayesval.credibility.gp.tridiagonal import TridiagonalBatch
from bayesval.credibility.gp.variances import FitBatch
from bayesval.data.resamples import Resamples

_BATCH_VALUES = 100_000  # fits × times solved together
_TRIDIAGONAL_BATCH_VALUES = 1_600  # the same for unshared grids, which need far more memory
_MAX_TRIDIAGONAL_FITS = 20  # on one grid; with more, computing its eigenvectors is faster
_EVEN_GRID_TOLERANCE = 1e-3  # in time steps; smaller deviations are treated as rounding


class SegmentBatch(NamedTuple):
    """Segments of equal length, under a slice of the resamples.

    The fits are flattened from ``shape``: (side, resample, segment, channel).
    """

    fits: FitBatch
    resample_slice: slice
    segment_indices: np.ndarray
    time_indices: np.ndarray
    shape: tuple[int, ...]


def iter_batches(
    resamples: Resamples,
    normalisation: tuple[np.ndarray, np.ndarray],
    edges: np.ndarray,
    kernel: Kernel,
    period: float,
    *,
    force_diagonal: bool = False,
) -> Iterator[SegmentBatch]:
    """Yield the fits of every side, resample, segment and channel.

    ``normalisation`` holds the origin and the span of each (resample, channel). With
    ``force_diagonal``, every batch's fits are a `DiagonalBatch`.
    """
    channel_count, (origin, span) = resamples.runs[0].shape[2], normalisation
    fit_count = 2 * len(resamples) * channel_count
    force_diagonal |= kernel.is_pymc_covariance or fit_count > _MAX_TRIDIAGONAL_FITS
    max_unshared_times = 0 if force_diagonal else _TRIDIAGONAL_BATCH_VALUES // fit_count
    max_values = _BATCH_VALUES * (2 if resamples.has_duplicate_sides else 1)
    for grid, group in _group_segments(resamples.time, edges, kernel, period, max_unshared_times):
        time_count = edges[group[0] + 1] - edges[group[0]]
        max_pairs = max_values // (2 * channel_count * time_count)  # of a resample and a segment
        resample_step = min(len(resamples), max(1, max_pairs))
        segment_step = max(1, max_pairs // resample_step)
        for segment_start in range(0, len(group), segment_step):
            segments = group[segment_start : segment_start + segment_step]
            time_indices = edges[segments, None] + np.arange(time_count)
            runs = np.concatenate([side[:, time_indices] for side in resamples.runs]).swapaxes(2, 3)
            for resample_start in range(0, len(resamples), resample_step):
                chunk = slice(resample_start, resample_start + resample_step)
                counts = resamples.counts[:, chunk]
                moments = _compute_moments(runs, counts, origin[chunk], span[chunk])
                shape = 2, counts.shape[1], len(segments), channel_count
                if resamples.scatter_inflation is not None:
                    variance_inflation = resamples.scatter_inflation[:, chunk, None, None] ** 2
                    moments.within_squares.reshape(shape)[:] *= variance_inflation
                if isinstance(grid, KernelSpectrum):
                    fits: FitBatch = DiagonalBatch(grid, moments)
                else:
                    indices = np.arange(len(moments.run_count)).reshape(shape).swapaxes(0, 2)
                    fits = TridiagonalBatch(
                        kernel, *grid, moments, indices.reshape(len(segments), -1)
                    )
                yield SegmentBatch(fits, chunk, segments, time_indices, shape)


def _compute_moments(
    runs: np.ndarray, counts: np.ndarray, origin: np.ndarray, span: np.ndarray
) -> Moments:
    """Return the normalised moments of ``runs``, (run, segment, channel, time).

    ``counts`` holds each run's multiplicity: (side, resample, run).
    """
    # Shift and scale first, to avoid cancellation and overflow in the sums of squares.
    shift = runs[0]
    shifted = (runs - shift) / span[0, :, None]
    run_count = counts.sum(axis=2)[..., None, None]
    sums = (counts @ shifted.reshape(len(runs), -1)).reshape(2, -1, *shift.shape)
    mean = sums / run_count[..., None]
    squares = counts @ np.vecdot(shifted, shifted).reshape(len(runs), -1)
    within_squares = squares.reshape(mean.shape[:-1]) - run_count * np.vecdot(mean, mean)

    scale = (span[0] / span)[:, None]
    mean *= scale[..., None]
    mean += (shift - origin[:, None, :, None]) / span[:, None, :, None]
    return Moments(
        mean.reshape(-1, runs.shape[-1]),
        (np.maximum(within_squares, 0) * scale**2).ravel(),
        np.broadcast_to(run_count, within_squares.shape).ravel(),
    )


def _group_segments(
    time: np.ndarray, edges: np.ndarray, kernel: Kernel, period: float, max_unshared_times: int
) -> Iterator[tuple[KernelSpectrum | tuple[np.ndarray, np.ndarray], np.ndarray]]:
    """Yield each shared spectrum, with the indices of the segments that share it.

    Unless ``max_unshared_times`` is 0, uneven segments with a unique grid are yielded in groups of
    about that many times, with their scaled times and periods instead of a spectrum.
    """
    lengths = np.diff(edges)
    for time_count in sorted(set(lengths.tolist())):
        segments = np.flatnonzero(lengths == time_count)
        times = time[edges[segments, None] + np.arange(time_count)]
        duration = times[:, -1:] - times[:, :1]
        x, even_x = (times - times[:, :1]) / duration - 0.5, np.linspace(-0.5, 0.5, time_count)
        is_even = np.abs(x - even_x).max(axis=1) < _EVEN_GRID_TOLERANCE / time_count
        x[is_even] = even_x
        periods = period / duration[:, 0] if kernel.lag == "chord" else np.ones(len(x))
        # Besides x, the matrix depends on the duration, the absolute times or the period.
        parameter = {"elapsed": duration[:, 0], "time": 1.0 + segments}.get(kernel.lag, periods)
        parameter_key = np.log(parameter).round(6 if kernel.lag == "chord" else 10)

        groups = defaultdict(list)
        # Adding 0.0 converts −0.0, whose bytes differ.
        for row, key in enumerate(np.column_stack([x.round(10), parameter_key]) + 0.0):
            groups[key.tobytes()].append(row)
        unshared_rows = []
        for rows in groups.values():
            row = rows[0]
            if max_unshared_times and len(rows) == 1 and not is_even[row]:
                unshared_rows.append(row)
            else:
                yield KernelSpectrum(kernel, x[row], periods[row], times[row]), segments[rows]
        group_size = max(1, max_unshared_times // time_count)
        for rows in map(list, batched(unshared_rows, group_size, strict=False)):
            yield (x[rows], periods[rows]), segments[rows]
