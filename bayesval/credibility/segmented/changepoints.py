"""Change point detection: the optimal partition of a curve into straight lines.

Each change point has a penalty, and segment lengths are bounded. The upper bound also makes the
dynamic programme linear in the record's length.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_MIN_LENGTH, _MAX_LENGTH = 10, 200  # times in a segment; the paper advises up to 200
_MIN_PENALTY = 0.02  # in squared ranges for each channel: a step of about 6%
_ROUNDING_MARGIN = 1e-3  # exceeds the total rounding error in the costs of a few segments
_CHUNK_VALUES = 4_000  # end indices × channels that fit in the CPU cache


def split_at_changepoints(time: np.ndarray, curve: np.ndarray) -> np.ndarray:
    """Return edges at the steps and slope changes of a normalised ``curve``, (time, channel)."""
    time_count, channel_count = curve.shape
    if time_count < 2 * _MIN_LENGTH:
        return np.array([0, time_count])
    # The median absolute second difference of white noise is 0.6745·√6 times its sd.
    noise_variance = np.square(np.median(np.abs(np.diff(curve, 2, axis=0)), axis=0) / 0.6745) / 6
    penalty = max(4 * np.log(time_count) * noise_variance.sum(), _MIN_PENALTY * channel_count)

    # min_cost[e] is the optimal cost of curve[:e], and last_length[e] its last segment's length.
    # prefix_cost[e, j] is a view of min_cost[e - _MIN_LENGTH - j], or inf before the record.
    padded_cost = np.full(_MAX_LENGTH + time_count + 1, np.inf)
    min_cost, last_length = padded_cost[_MAX_LENGTH:], np.zeros(time_count + 1, dtype=int)
    prefix_cost = sliding_window_view(padded_cost, _MAX_LENGTH + 1)[:, -1 - _MIN_LENGTH :: -1]
    min_cost[0] = 0
    chunk_size = _MIN_LENGTH * max(20, _CHUNK_VALUES // (_MIN_LENGTH * channel_count))
    for start in range(_MIN_LENGTH, time_count + 1, chunk_size):
        ends = range(start, min(start + chunk_size, time_count + 1))
        errors = _compute_line_errors(time, curve, ends, penalty)
        lengths = _MIN_LENGTH + np.arange(len(errors))
        # Integer costs tie exactly, and the squared length breaks ties in favour of equal segments.
        errors += penalty
        errors *= 1e4
        costs = np.rint(errors.T, order="C")
        costs *= 1e5
        costs += lengths**2
        # Ends less than `_MIN_LENGTH` apart are independent, so they are solved as one block.
        for row in range(0, len(costs), _MIN_LENGTH):
            block = costs[row : row + _MIN_LENGTH]
            block_ends = slice(start + row, start + row + len(block))
            block += prefix_cost[block_ends, : len(lengths)]
            min_cost[block_ends] = block.min(axis=1)
        last_length[start : start + chunk_size] = lengths[costs.argmin(axis=1)]
    edges = [time_count]
    while edges[-1]:
        edges.append(edges[-1] - last_length[edges[-1]])
    return np.array(edges[::-1])


def _compute_line_errors(
    time: np.ndarray, curve: np.ndarray, ends: range, penalty: float
) -> np.ndarray:
    """Return the residual sum of squares of a line on ``curve[end - length:end]``: (length, end).

    The lengths start at `_MIN_LENGTH`, and stop where no longer segment can be optimal.
    """
    padding = min(_MAX_LENGTH // 2, ends.start - _MIN_LENGTH)  # the ends of the first halves
    ends = range(ends.start - padding, ends.stop)
    indices = np.maximum(np.arange(ends.start - _MAX_LENGTH, ends.stop - 1), 0)
    time, curve = time[indices], np.ascontiguousarray(curve[indices].T)
    time = np.ldexp(time, -np.frexp(np.ptp(time))[1])  # exact, and prevents overflow in squares
    squares, end_time = _sum_products(curve, curve), time[_MAX_LENGTH - 1 :]
    sum_t, sum_tt, sum_yy = np.zeros((3, len(ends)))
    sum_y, sum_ty = np.zeros((2, len(curve), len(ends)))
    errors, max_length = np.empty((_MAX_LENGTH + 1, len(ends))), _MAX_LENGTH
    for length in range(1, _MAX_LENGTH + 1):
        starts = slice(_MAX_LENGTH - length, _MAX_LENGTH - length + len(ends))
        t, y = time[starts] - end_time, curve[:, starts]
        sum_t += t
        sum_tt += t * t
        sum_y += y
        sum_ty += t * y
        sum_yy += squares[starts]
        if length < _MIN_LENGTH:
            continue
        mean_t = sum_t / length
        tt, ty = sum_tt - sum_t * mean_t, sum_ty - mean_t * sum_y
        errors[length] = sum_yy - _sum_products(sum_y, sum_y) / length - _sum_products(ty, ty) / tt
        if length == max_length:
            break
        if length % (2 * _MIN_LENGTH) == 0 and max_length == _MAX_LENGTH:
            # If bisecting gains two penalties at every end, then any segment that is longer by
            # `_MIN_LENGTH` or more has a lower cost when split in three.
            half = length // 2
            gain = errors[length, half:] - errors[half, half:] - errors[half, :-half]
            if (gain[max(length - half - ends.start, 0) :] > 2 * penalty + _ROUNDING_MARGIN).all():
                max_length = min(length + _MIN_LENGTH - 1, _MAX_LENGTH)
    return errors[_MIN_LENGTH : max_length + 1, padding:]


def _sum_products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the sum of ``a * b`` over the first axis, which holds the channels."""
    return np.asarray(a[0] * b[0] if len(a) == 1 else np.einsum("ce,ce->e", a, b))
