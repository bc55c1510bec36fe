"""Weights that average a curve over time."""

import numpy as np


def is_uniform_grid(time: np.ndarray) -> bool:
    """Return whether the steps are equal, allowing for times that were rounded in a file."""
    steps = np.diff(time)
    return bool(np.ptp(steps) <= 1e-3 * steps.mean())


def compute_trapezoid_weights(time: np.ndarray) -> np.ndarray:
    """Return the weights of the trapezoid rule, normalised to sum to 1."""
    return np.convolve(np.diff(time), [0.5, 0.5]) / float(time[-1] - time[0])


def compute_sample_weights(time: np.ndarray) -> np.ndarray:
    """Return equal weights on a uniform grid, as published formulas use, else trapezoid weights."""
    return (
        np.full(len(time), 1 / len(time))
        if is_uniform_grid(time)
        else compute_trapezoid_weights(time)
    )
