"""Min-max downsampling of long records for display, which preserves every spike."""

import numpy as np

BIN_COUNT = 1000  # about the horizontal resolution of a printed figure


def downsample_band(
    time: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the times and edges of a band that contains ``lower`` to ``upper``: (..., time).

    Each bin contributes its first and its last time. An edge is NaN only if its whole bin is.
    """
    if len(time) <= 2 * BIN_COUNT:
        return time, lower, upper
    starts = np.unique(
        np.searchsorted(time, np.linspace(time[0], time[-1], BIN_COUNT, endpoint=False))
    )
    ends = np.append(starts[1:], len(time)) - 1
    lower, upper = np.fmin.reduceat(lower, starts, -1), np.fmax.reduceat(upper, starts, -1)
    return time[np.column_stack([starts, ends]).ravel()], lower.repeat(2, -1), upper.repeat(2, -1)


def downsample_lines(time: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the times and values of lines through each bin's minimum and maximum."""
    time, lower, upper = downsample_band(time, values, values)
    return time, np.where(np.arange(len(time)) % 2, upper, lower)
