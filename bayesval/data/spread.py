"""Value ranges, run-to-run variation, and the degrees of freedom of a sum of variances."""

import numpy as np

VALUE_TOLERANCE = 1e-14  # the relative rounding error of a value
_MIN_RELATIVE_SPREAD = 1e-5  # the rms difference between distinct runs, relative to their range


def compute_extremes(*sides: np.ndarray) -> np.ndarray:
    """Return the minimum and maximum over arrays shaped (run, time, channel): (2, channel)."""
    flattened = [values.reshape(-1, values.shape[2]) for values in sides]
    extremes = np.array([[values.min(axis=0), values.max(axis=0)] for values in flattened])
    return np.array([extremes[:, 0].min(axis=0), extremes[:, 1].max(axis=0)])


def compute_min_max_scale(minimum: np.ndarray, maximum: np.ndarray) -> np.ndarray:
    """Return the divisor of min-max normalisation, which maps a constant to 0 despite rounding."""
    magnitude, value_range = np.maximum(maximum, -minimum), maximum - minimum
    is_varying = value_range > VALUE_TOLERANCE * magnitude
    return np.where(is_varying, value_range, np.where(magnitude == 0, 1, magnitude))


def find_constant_channels(*sides: np.ndarray) -> np.ndarray:
    """Return a mask of the channels that have one value over all ``sides``, up to rounding."""
    return is_constant(compute_extremes(*sides).T)


def is_constant(curves: np.ndarray, tolerance: float = VALUE_TOLERANCE) -> np.ndarray:
    """Return whether each curve is constant along the last axis, to a relative ``tolerance``."""
    return np.asarray(np.ptp(curves, axis=-1) <= tolerance * np.abs(curves).max(axis=-1))


def has_spread(values: np.ndarray) -> np.ndarray:
    """Return a mask of the channels whose runs differ by more than a solver's tolerance."""
    scale = compute_min_max_scale(*compute_extremes(values))
    threshold = _MIN_RELATIVE_SPREAD**2 * (len(values) - 1) * values.shape[1]
    for runs in values[:2], values:  # fast path: the first two runs usually differ
        differences = (runs - runs[0]) / scale
        mask: np.ndarray = np.einsum("rtc,rtc->c", differences, differences) > threshold
        if mask.all():
            break
    return mask


def compute_welch_degrees_of_freedom(
    total: np.ndarray | float, *components: tuple[np.ndarray | float, float]
) -> np.ndarray:
    """Return the Welch-Satterthwaite degrees of freedom of a ``total`` of independent variances.

    ``components`` are the estimated (variance, degrees of freedom). The remainder is exact.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        reciprocal = sum((variance / total) ** 2 / df for variance, df in components)
        return np.where(total > 0, np.divide(1, reciprocal), np.inf)
