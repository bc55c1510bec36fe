"""Averages, shifts and delays of curves shaped (batch, time), on a possibly non-uniform grid."""

from typing import cast

import numpy as np

from bayesval.data.time_weights import compute_trapezoid_weights, is_uniform_grid

ROUNDING_TOLERANCE = 1e-11  # relative to a curve's magnitude
_BATCH_VALUES = 2**17  # curves × times per batch, so that a batch fits in the CPU cache


def compute_rms(curves: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted root mean square over time."""
    return cast(np.ndarray, np.sqrt(curves**2 @ weights))


def subtract_time_average(curves: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each curve minus its weighted time average."""
    return np.asarray(curves - (curves @ weights)[..., None])


def compute_local_average(values: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Average a non-negative curve over a moving tenth of the record, preserving its integral."""
    weights, half_width = compute_trapezoid_weights(time), (time[-1] - time[0]) / 20
    start, stop = np.searchsorted(time, [time - half_width, time + half_width], side="right")
    value_sums, weight_sums = (np.append(0, x.cumsum()) for x in (values * weights, weights))
    average = (value_sums[stop] - value_sums[start]) / (weight_sums[stop] - weight_sums[start])
    return np.asarray(average * (values @ weights) / (average @ weights or 1))


def compute_added_squared_error(before: np.ndarray, after: np.ndarray, time: np.ndarray) -> float:
    """Return the time average of the local squared error ``after`` beyond twice ``before``."""
    excess = compute_local_average(after, time) - 2 * compute_local_average(before, time)
    return float(np.maximum(excess, 0) @ compute_trapezoid_weights(time))


def split_into_batches(curve_count: int, time_count: int) -> list[slice]:
    """Return slices that partition ``curve_count`` curves into batches of bounded memory."""
    # Batch up to four long curves, because each batch reads all of the runs.
    size = min(256, max(1, _BATCH_VALUES // time_count, min(4, 4 * _BATCH_VALUES // time_count)))
    return [slice(start, min(start + size, curve_count)) for start in range(0, curve_count, size)]


def advance_curves(curves: np.ndarray, time: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Evaluate each curve at ``time + shifts``, clamped to its end values outside the record.

    The interpolation is cubic Hermite, because linear interpolation would attenuate peaks.
    """
    index = np.arange(len(time))
    before, after = np.maximum(index - 1, 0), np.minimum(index + 1, index[-1])
    slope = (curves[:, after] - curves[:, before]) / (time[after] - time[before])
    position = np.interp(time + shifts[:, None], time, index)
    left = np.minimum(position.astype(np.intp), index[-1] - 1)
    fraction, step = position - left, np.diff(time).take(left)
    left += len(time) * np.arange(len(curves))[:, None]
    start = curves.take(left)
    increment = curves.take(left + 1) - start
    cubic_term = (1 - fraction) * (slope.take(left) * step - increment)
    cubic_term -= fraction * (slope.take(left + 1) * step - increment)
    return np.asarray(start + fraction * (increment + (1 - fraction) * cubic_term))


def compute_overlap_mask(time: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Return whether ``time + shifts`` lies within the record: (batch, time)."""
    margin, shifts = ROUNDING_TOLERANCE * (time[-1] - time[0]), shifts[:, None]
    return np.asarray((time >= time[0] - margin - shifts) & (time <= time[-1] + margin - shifts))


def find_delay(first: np.ndarray, second: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Return the delay of each ``second`` curve relative to ``first``, up to half of the record.

    The delay is a peak of the correlation between first(t) and second(t + delay) over their
    overlap. It is 0 if it is not identifiable, as for a constant or a ramp.
    """
    pairs, step = _prepare_for_correlation(np.stack(np.broadcast_arrays(first, second)), time)
    correlation, coverage = _compute_cross_correlation(pairs)
    magnitude = np.abs(correlation)
    left, middle, right = magnitude[:, :-2], magnitude[:, 1:-1], magnitude[:, 2:]
    curvature = 2 * middle - left - right
    is_peak = (middle >= left) & (middle >= right) & (curvature > ROUNDING_TOLERANCE)
    # Parabolic interpolation over three lags gives sub-sample resolution.
    fraction = is_peak * (right - left) / (2 * np.maximum(curvature, ROUNDING_TOLERANCE))
    height = np.minimum(middle + fraction * (right - left) / 4, 1)
    # Penalise negative correlation and low coverage, so a periodic signal gets its shortest delay.
    coverage, rows, zero_lag = coverage[:, 1:-1], np.arange(len(height)), height.shape[1] // 2
    score = is_peak * height**2 * np.where(correlation[:, 1:-1] > 0, 1, 0.6) * coverage**0.75
    best = score.argmax(axis=1)
    # Curves that correlate at lag 0, such as two ramps, have no delay unless the peak fits better.
    misfit = 1.01 - height**2
    prefers_zero = misfit[rows, best] * 0.8 > misfit[:, zero_lag] * coverage[rows, best] ** 1.5
    has_delay = is_peak[rows, best] & ~(prefers_zero & (middle[:, zero_lag] > 0.7))
    return np.where(has_delay, best - zero_lag + fraction[rows, best], 0) * step


def _prepare_for_correlation(pairs: np.ndarray, time: np.ndarray) -> tuple[np.ndarray, float]:
    """Standardise, decimate and smooth (2, batch, time) curves on a uniform grid.

    Return the curves and the time step.
    """
    steps, duration = np.diff(time), time[-1] - time[0]
    if not is_uniform_grid(time):
        count = round(min(max(duration / np.median(steps), len(steps)), 4 * len(steps))) + 1
        position = np.interp(np.linspace(time[0], time[-1], count), time, np.arange(len(time)))
        left = np.minimum(position.astype(np.intp), len(steps) - 1)
        pairs = pairs[..., left] + (position - left) * (pairs[..., left + 1] - pairs[..., left])
    step = duration / (pairs.shape[2] - 1)
    mean = pairs.mean(axis=2, keepdims=True)
    pairs = pairs - mean
    sd = np.sqrt(np.vecdot(pairs, pairs)[..., None] / pairs.shape[2])
    pairs /= np.where(sd > ROUNDING_TOLERANCE * np.abs(mean), sd, np.inf)

    min_signal_variance = _estimate_signal_variance(pairs) - 0.01
    while pairs.shape[2] >= 256:
        decimated = (pairs[..., :-1:2] + pairs[..., 1::2]) / 2
        if (_estimate_signal_variance(decimated) < min_signal_variance).any():
            break
        pairs, step = decimated, 2 * step
    if pairs.shape[2] >= 16:
        pairs = (pairs[..., :-2] + 2 * pairs[..., 1:-1] + pairs[..., 2:]) / 4
    return pairs, step


def _estimate_signal_variance(pairs: np.ndarray) -> np.ndarray:
    """Return each side's lag-1 autocovariance, to which white noise does not contribute."""
    return np.asarray(
        np.vecdot(pairs[..., 1:], pairs[..., :-1]).mean(axis=1) / (pairs.shape[2] - 1)
    )


def _compute_cross_correlation(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the correlation at each lag, and the coverage.

    The coverage is the product of the two curves' fractions of variance within the overlap.
    """
    from scipy import fft

    count = pairs.shape[2]
    max_lag = count // 2
    lags = np.arange(-max_lag, max_lag + 1)
    fft_length = fft.next_fast_len(count + max_lag, real=True)
    first, second = fft.rfft(pairs, fft_length)
    products = fft.irfft(first.conj() * second, fft_length)[:, lags]

    def sum_over_overlap(values: np.ndarray) -> np.ndarray:
        total = values.sum(axis=2, keepdims=True)
        heads, tails = values[..., :max_lag].cumsum(2), values[..., : -max_lag - 1 : -1].cumsum(2)
        sums = np.concatenate([total - heads[..., ::-1], total, total - tails], axis=2)
        sums[1] = sums[1, :, ::-1]
        return sums

    sums, sample_counts = sum_over_overlap(pairs), count - np.abs(lags)
    variances = np.maximum(sum_over_overlap(pairs**2) - sums**2 / sample_counts, 1e-9).prod(axis=0)
    correlation = (products - sums[0] * sums[1] / sample_counts) / np.sqrt(variances)
    return correlation, variances / variances[:, max_lag, None]
