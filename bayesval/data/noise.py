"""Estimate within-run noise: the component of a curve that is independent between samples."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bayesval.data.signals import ROUNDING_TOLERANCE
from bayesval.data.time_weights import compute_trapezoid_weights

_DIFFERENCE_ORDER = 6  # a signal with ten samples per period leaks 0.2% into the differences


def estimate_residual_noise(residuals: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Return pointwise noise variance estimates from runs minus their mean: (run, time)."""
    squares, higher_order_squares = _compute_squared_differences(residuals, time)
    weights = compute_trapezoid_weights(time)
    if not _is_noise((squares @ weights).sum(), (higher_order_squares @ weights).sum()):
        return np.zeros_like(residuals)
    return np.asarray(squares * len(residuals) / (len(residuals) - 1))


def estimate_curve_noise(curve: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Return pointwise noise variance estimates from one curve, robust to steps and spikes."""
    (squares,), (higher_order_squares,) = _compute_squared_differences(curve[None], time)
    median, nonzero = np.median(squares), squares[squares > (ROUNDING_TOLERANCE * curve).var()]
    if (
        len(nonzero) <= len(squares) / 2
        or not _is_noise(median, np.median(higher_order_squares))
        # Noise has a floor. The differences of a coarsely sampled smooth curve span many decades.
        or np.quantile(nonzero, 0.25) < 1e-4 * median
    ):
        return np.zeros_like(curve)
    return np.asarray(np.where(squares < 50 * median, squares, 2 * median))  # about 5 sd


def compute_noise_standard_error(noise: np.ndarray, time: np.ndarray) -> float:
    """Return the standard error of one run's time-averaged noise variance, for normal noise."""
    # A squared standard normal has variance 2, and about three adjacent differences are correlated.
    return float(np.sqrt(6.3) * np.linalg.norm(compute_trapezoid_weights(time) * noise))


def is_constant_within_noise(curve: np.ndarray, noise: np.ndarray) -> bool:
    """Return whether ``curve`` is a constant plus noise with standard deviation ``noise``.

    Block means of every dyadic length are tested, to detect both spikes and slow drifts.
    """
    block_means = curve - curve.mean()
    threshold = 7 * np.sqrt(np.mean(noise**2))
    while len(block_means) > 1:
        if np.abs(block_means).max() > max(threshold, ROUNDING_TOLERANCE * np.abs(curve).max()):
            return False
        block_means = (block_means[:-1:2] + block_means[1::2]) / 2
        threshold /= np.sqrt(2)
    return True


def _is_noise(square: float, higher_order_square: float) -> bool:
    """Scaled differences of noise are independent of their order; a smooth curve's decrease."""
    return higher_order_square > square / 4


def _compute_squared_differences(curves: np.ndarray, time: np.ndarray) -> list[np.ndarray]:
    """Return squared differences of two orders, each from the nearest complete stencil."""
    # A sample that is collinear with its neighbours, at a nonzero slope, was interpolated and has
    # no independent noise. The first curve is a fast path: it usually has no such sample.
    for subset in curves[:1], curves:
        slopes = np.diff(subset) / np.diff(time)
        slope_changes, tolerances = np.abs(np.diff(slopes)), 1e-6 * np.abs(slopes[:, 1:])
        if not (is_collinear := (slope_changes <= tolerances).all(axis=0)).any():
            break
    is_collinear &= tolerances.any(axis=0)
    is_measured = np.concatenate([[True], ~is_collinear, [True]])
    base_order = min(_DIFFERENCE_ORDER, is_measured.sum() // 6 * 2)
    if base_order < 2:
        return [np.zeros_like(curves)] * 2
    squares_by_order, curves = [], curves.compress(is_measured, axis=1)
    for order in (base_order, base_order + 2):
        squares = _compute_divided_differences(curves, time[is_measured], order) ** 2
        nearest = np.clip(is_measured.cumsum() - 1 - order // 2, 0, squares.shape[1] - 1)
        squares_by_order.append(squares.take(nearest, axis=1))
    return squares_by_order


def _compute_divided_differences(curves: np.ndarray, time: np.ndarray, order: int) -> np.ndarray:
    """Return divided differences, scaled to preserve the variance of white noise."""
    stencils = sliding_window_view(time, order + 1).T
    stencils = (stencils - stencils[0]) / (stencils[-1] - stencils[0])
    coefficients = np.array(
        [1 / (stencils[k] - np.delete(stencils, k, axis=0)).prod(axis=0) for k in range(order + 1)]
    )
    coefficients /= np.linalg.norm(coefficients, axis=0)
    windows = sliding_window_view(curves, stencils.shape[1], axis=1)
    return np.asarray(np.einsum("rkt,kt->rt", windows, coefficients))
