"""Detect a record's period, by the difference function of de Cheveigné and Kawahara (2002)."""

from collections.abc import Iterable

import numpy as np

from bayesval.errors import InputError
from bayesval.messages import Option


def detect_period(time: np.ndarray, curves: Iterable[np.ndarray]) -> float:
    """Return the shortest time shift under which ``curves`` repeat, up to a linear trend."""
    elapsed = time - time[0]
    even_time = np.linspace(0, elapsed[-1], len(time))
    difference = np.sum(
        [_compute_difference(np.interp(even_time, elapsed, curve)) for curve in curves], axis=0
    )
    lags = np.arange(len(difference))
    normalised = difference * lags / np.maximum(difference.cumsum(), 1e-9)
    is_minimum = (difference[1:-1] < difference[:-2]) & (difference[1:-1] <= difference[2:])
    minima = lags[1:-1][is_minimum & (lags[1:-1] >= 3)]
    if not len(minima) or normalised[minima].min() > 0.5 or difference.max() < 1e-12:
        raise InputError(
            t"no period found, since the runs are not periodic; set {Option('period')}"
        )

    # Noise creates several local minima near the period, and its multiples are minima too.
    first_lag = minima[normalised[minima] < normalised[minima].min() + 0.15][0]
    period = _locate_minimum(difference, first_lag, first_lag)
    multiple = 2
    while (multiple + 0.25) * period < len(difference) - 1:
        period = _locate_minimum(difference, multiple * period, period) / multiple
        multiple *= 2
    return float(period * even_time[1])


def _compute_difference(curve: np.ndarray) -> np.ndarray:
    """Return the variance of y(t + lag) − y(t), for lags up to two thirds of the record."""
    y = curve - curve.mean()
    lags = np.arange(2 * len(y) // 3 + 1)
    autocorrelation = np.fft.irfft(np.abs(np.fft.rfft(y, 2 * len(y))) ** 2)[lags]
    sums, squares = (np.cumulative_sum(terms, include_initial=True) for terms in (y, y * y))
    pair_count = len(y) - lags
    squared_difference = squares[pair_count] + squares[-1] - squares[lags] - 2 * autocorrelation
    mean_difference = (sums[-1] - sums[lags] - sums[pair_count]) / pair_count
    return np.asarray(squared_difference / pair_count - mean_difference**2)


def _locate_minimum(difference: np.ndarray, centre: float, period: float) -> float:
    """Return the lag of the minimum within ``period / 4`` of ``centre``, by a parabolic fit."""
    start = int(centre - period / 4)
    stop = min(int(centre + period / 4) + 2, len(difference) - 1)
    lag = start + int(difference[start:stop].argmin())
    left, middle, right = difference[lag - 1 : lag + 2]
    offset = (left - right) / max(2 * (left - 2 * middle + right), 1e-300)
    return lag + float(np.clip(offset, -1, 1))
