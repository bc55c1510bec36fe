"""Delay, gain and offset, from the fit s(t + delay) ≈ offset + (1 + gain) r(t).

r and s are the mean curves of the reference and the simulation, shaped (batch, time).
"""

import numpy as np

from bayesval.data.curves import CurveBatch
from bayesval.data.signals import (
    ROUNDING_TOLERANCE,
    advance_curves,
    compute_overlap_mask,
    find_delay,
)
from bayesval.data.spread import is_constant
from bayesval.data.time_weights import compute_trapezoid_weights


def compute_delay(reference: CurveBatch, simulation: CurveBatch, time: np.ndarray) -> np.ndarray:
    """Return the τ that maximises the correlation of s(t + τ) with r(t); positive if s lags.

    A monotonic curve may correlate equally at every τ, so its delay is the time by which s lags in
    reaching the levels of r. The delay of a constant curve is NaN.
    """
    r, s = np.broadcast_arrays(reference.mean, simulation.mean)
    delays = find_delay(r, s, time)
    net_change = _compute_net_change(r, max(len(time) // 20, 1))
    if (has_trend := np.abs(net_change) > 0.6 * np.ptp(r, axis=1)).any():
        delays[has_trend] = _choose_trend_delay(r[has_trend], s[has_trend], time, delays[has_trend])
    is_undefined = is_constant(r, ROUNDING_TOLERANCE) | is_constant(s, ROUNDING_TOLERANCE)
    return np.where(is_undefined, np.nan, delays)


def _choose_trend_delay(
    r: np.ndarray, s: np.ndarray, time: np.ndarray, correlation_delays: np.ndarray
) -> np.ndarray:
    """Return the level delay, unless the shape of r makes ``correlation_delays`` identifiable."""

    def compute_squared_error(delays: np.ndarray) -> np.ndarray:
        shifted, weights = remove_delay(s, time, delays)
        return np.asarray(np.vecdot((shifted - r) ** 2, weights))

    # For a ramp or an exponential, a delay is equivalent to an offset and a gain, so the curve's
    # increments are a linear function of its level. Regress them on it to detect that.
    lag, level_delays = max(len(time) // 10, 1), compute_level_delay(r, s, time)
    increment, level = r[:, lag:] - r[:, :-lag], r[:, lag:] + r[:, :-lag]
    y, x = (values - values.mean(axis=1, keepdims=True) for values in (increment, level))
    residual_sum_of_squares = np.vecdot(y, y) - np.vecdot(y, x) ** 2 / np.vecdot(x, x)
    is_unidentifiable = residual_sum_of_squares < 0.1 * np.vecdot(increment, increment)
    fits_better = (
        compute_squared_error(level_delays) < compute_squared_error(correlation_delays) / 4
    )
    level_delays[np.abs(level_delays) > 0.249 * np.ptp(time)] = np.nan  # at the search bound
    return np.where(is_unidentifiable | fits_better, level_delays, correlation_delays)


def compute_gain(reference: CurveBatch, simulation: CurveBatch, time: np.ndarray) -> np.ndarray:
    """Return cov(s(t + delay), z) / cov(r, z) − 1, where z averages r's adjacent samples.

    z is an instrumental variable. Least squares, with z = r, would be attenuated by noise in r.
    """
    r, s = reference.mean, simulation.mean
    return fit_gain_and_offset(r, *remove_delay(s, time, find_delay(r, s, time)))[:, 0]


def compute_level_delay(r: np.ndarray, s: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Return the delay that equates the time averages of s and r, for nearly monotonic curves."""
    duration, delays = time[-1] - time[0], np.zeros(len(r))
    net_change = _compute_net_change(r, max(len(time) // 10, 1))
    net_change[net_change == 0] = np.inf
    for _ in range(6):  # damped Newton's method, with the average slope of r
        shifted, weights = remove_delay(s, time, delays)
        step = duration * np.vecdot(shifted - r, weights) / net_change
        delays = np.clip(delays - 0.8 * step, -duration / 4, duration / 4)
    return delays


def remove_delay(
    curves: np.ndarray, time: np.ndarray, delays: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return ``curves`` advanced by ``delays``, and averaging weights over the overlap."""
    if not delays.any():
        return curves, compute_trapezoid_weights(time)[None]
    weights = compute_trapezoid_weights(time) * compute_overlap_mask(time, delays)
    return advance_curves(curves, time, delays), weights / weights.sum(axis=1, keepdims=True)


def fit_gain_and_offset(r: np.ndarray, s: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return four columns: the jointly fitted gain and offset, then each fitted alone."""
    error = s - r
    level, mean_error = np.vecdot(r, weights), np.vecdot(error, weights)
    deviation = r - level[:, None]
    padded = np.concatenate([deviation[:, 1:2], deviation, deviation[:, -2:-1]], axis=1)
    instrument = padded[:, :-2] + padded[:, 2:]
    instrument = (instrument - np.vecdot(instrument, weights)[:, None]) * (weights / 2)
    weighted_deviation = deviation * weights
    variance = np.vecdot(weighted_deviation, deviation)
    # Adjacent samples of an undersampled curve are a weak instrument, so use least squares.
    is_weak = np.vecdot(instrument, deviation) < variance / 10
    instrument[is_weak] = weighted_deviation[is_weak]
    covariance, signal_variance = np.vecdot(instrument, error), np.vecdot(instrument, deviation)
    with np.errstate(divide="ignore", invalid="ignore"):
        is_varying = variance > (ROUNDING_TOLERANCE * level) ** 2
        joint_gain = np.where(is_varying, covariance / signal_variance, np.nan)
        gain_only = (covariance + level * mean_error) / (signal_variance + level**2)
    return np.column_stack([joint_gain, mean_error - joint_gain * level, gain_only, mean_error])


def _compute_net_change(curves: np.ndarray, sample_count: int) -> np.ndarray:
    """Return the mean of the last ``sample_count`` samples minus that of the first."""
    return curves[:, -sample_count:].mean(axis=1) - curves[:, :sample_count].mean(axis=1)
