"""Probabilities and integrals in log space, which do not underflow for large samples."""

from collections.abc import Callable

import numpy as np
from scipy.special import log_ndtr

type ArrayFunction = Callable[[np.ndarray], np.ndarray]

LOG_SQRT_2PI = 0.5 * np.log(2 * np.pi)

_SCAN_POINTS = np.linspace(0, 1, 17)
_NEGLIGIBLE_LOG_RATIO = 30  # an integrand below exp(-30) times its maximum is treated as 0
_MAX_REFINEMENTS = 40  # each at least halves the interval, so this reaches float64 resolution
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(64)


def append_axes(vector: np.ndarray, axis_count: int) -> np.ndarray:
    """Append ``axis_count`` axes of length 1 to ``vector``, for broadcasting."""
    return vector.reshape((-1,) + (1,) * axis_count)


def compute_logsumexp(terms: np.ndarray, axis: int = 0) -> np.ndarray:
    """Compute ``scipy.special.logsumexp`` for real terms, in a third of its time."""
    peak = terms.max(axis, keepdims=True)
    peak = np.where(np.isfinite(peak), peak, 0)
    shifted = terms - peak
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(np.exp(shifted, out=shifted).sum(axis)) + peak.squeeze(axis))


def compute_logdiffexp(larger: np.ndarray, smaller: np.ndarray) -> np.ndarray:
    """Compute log(exp(larger) − exp(smaller))."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(larger <= smaller, -np.inf, larger + np.log(-np.expm1(smaller - larger)))


def compute_normal_log_mass(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Compute the log probability of [low, high] under the standard normal distribution."""
    # Reflect the interval into the lower tail, where the CDF has full relative precision.
    return compute_logdiffexp(log_ndtr(np.minimum(high, -low)), log_ndtr(np.minimum(low, -high)))


def compute_normal_log_likelihood(
    low: np.ndarray, high: np.ndarray, mean: np.ndarray, sd: np.ndarray | float
) -> np.ndarray:
    """Compute the normal log probability of [low, high], or the log density where low == high."""
    z, is_point = (low - mean) / sd, low == high
    if not is_point.any():
        return compute_normal_log_mass(z, (high - mean) / sd)
    log_density: np.ndarray = -0.5 * z * z - (np.log(sd) + LOG_SQRT_2PI)
    if is_point.all():
        return log_density
    return np.where(is_point, log_density, compute_normal_log_mass(z, (high - mean) / sd))


def compute_log_integral(
    log_integrand: ArrayFunction, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Compute the log integral of a unimodal function over each interval [low, high].

    A likelihood becomes arbitrarily narrow as the sample grows, and fixed nodes would miss it. So
    each interval is first narrowed to where the integrand is not negligible. ``log_integrand``
    maps points shaped ``(node, *low.shape)`` to values of the same shape.
    """
    scan, last_index = append_axes(_SCAN_POINTS, low.ndim), len(_SCAN_POINTS) - 1
    for _ in range(_MAX_REFINEMENTS):
        width = high - low
        values = log_integrand(low + width * scan)
        is_significant = values >= values.max(0) - _NEGLIGIBLE_LOG_RATIO
        start = np.maximum(is_significant.argmax(0) - 1, 0)
        stop = np.minimum(last_index - is_significant[::-1].argmax(0) + 1, last_index)
        low, high = low + width * _SCAN_POINTS[start], low + width * _SCAN_POINTS[stop]
        if np.all(stop - start > last_index // 2):
            break
    half_width = (high - low) / 2
    values = log_integrand(low + half_width * (1 + append_axes(_NODES, low.ndim)))
    with np.errstate(divide="ignore"):
        return np.asarray(
            compute_logsumexp(values + append_axes(np.log(_WEIGHTS), low.ndim)) + np.log(half_width)
        )
