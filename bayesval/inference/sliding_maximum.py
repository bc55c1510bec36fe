"""The maximum of a piecewise linear curve over a sliding time window."""

from collections import deque

import numpy as np


def compute_sliding_maximum(curve: np.ndarray, time: np.ndarray, radius: float) -> np.ndarray:
    """Return the maximum of ``curve`` within ``radius`` of each time."""
    return interpolate_at_indices(curve, compute_sliding_argmax(curve, time, radius))


def compute_sliding_argmax(curve: np.ndarray, time: np.ndarray, radius: float) -> np.ndarray:
    """Return the fractional index of the maximum of ``curve`` within ``radius`` of each time.

    The curve is linear between samples, so its maximum is at a sample or at an end of the window.
    """
    indices = np.arange(len(time), dtype=float)
    if not radius:
        return indices
    starts, ends = (np.interp(time + shift, time, indices) for shift in (-radius, radius))
    values, sample_argmax, next_index = curve.tolist(), [], 0
    queue: deque[int] = deque()  # indices in the window, with strictly decreasing values
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        while next_index <= end:
            while queue and values[queue[-1]] <= values[next_index]:
                queue.pop()
            queue.append(next_index)
            next_index += 1
        while queue[0] < start:
            queue.popleft()
        sample_argmax.append(queue[0])
    candidates = np.array([sample_argmax, starts, ends])
    return np.asarray(interpolate_at_indices(curve, candidates).argmax(axis=0).choose(candidates))


def interpolate_at_indices(curves: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Interpolate ``curves`` linearly along the last axis, at fractional ``indices``."""
    left = indices.astype(int)
    values = curves.take(left, axis=-1)
    if (fraction := indices - left).any():
        values = values + fraction * (curves.take(np.ceil(indices).astype(int), axis=-1) - values)
    return values
