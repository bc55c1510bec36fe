"""Argument validation for the static methods. ``name`` is the parameter name in error messages."""

import numpy as np
from numpy.typing import ArrayLike

from bayesval import size_limits
from bayesval.arguments import require_at_least, require_between, require_count
from bayesval.data import numbers
from bayesval.errors import InputError

type Bounds = tuple[ArrayLike, ArrayLike]

# Above this, a sum of squares can overflow, and an infinite variance would accept any model.
_MAX_MAGNITUDE = 1e140


def require_finite(values: object, name: str) -> np.ndarray:
    """Convert ``values`` to a non-empty array of finite floats."""
    array = numbers.as_finite_array(values, name)
    if np.abs(array).max() > _MAX_MAGNITUDE:
        raise InputError(f"{name} contains values beyond ±{_MAX_MAGNITUDE:g}; use a larger unit")
    return array


def require_sample(values: ArrayLike, name: str, at_least: int = 1) -> np.ndarray:
    """Convert ``values`` to a one-dimensional array of ``at_least`` or more finite floats."""
    array = np.atleast_1d(require_finite(values, name))
    if array.ndim != 1:
        raise InputError(f"{name} must be one-dimensional, got shape {array.shape}")
    if len(array) < at_least:
        raise InputError(f"{name} needs at least {at_least} values, got {len(array)}")
    return array


def require_positive(values: object, name: str) -> np.ndarray:
    """Convert ``values`` to an array of finite, strictly positive floats."""
    array = require_finite(values, name)
    if array.min() <= 0:
        raise InputError(f"{name} must be positive, got {array.min():g}")
    return array


def require_scalar(value: ArrayLike, name: str, minimum: float = -np.inf) -> float:
    """Convert ``value`` to a finite float of at least ``minimum``."""
    array = require_finite(value, name)
    if array.ndim:
        raise InputError(f"{name} must be a scalar, got shape {array.shape}")
    return require_at_least(name, float(array), minimum)


def require_probability(value: float, name: str) -> float:
    """Convert ``value`` to a float in the open interval (0, 1)."""
    return require_between(name, require_scalar(value, name), 0, 1)


def require_draw_count(value: int, name: str) -> int:
    """Validate a number of Monte Carlo draws."""
    return require_count(name, value, 1, size_limits.DRAWS)


def require_seed(random_seed: int) -> int:
    """Validate a seed for ``numpy.random.default_rng``."""
    return require_count("random_seed", random_seed, 0)


def require_bounds(
    bounds: Bounds, name: str, *, allow_equal: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Convert ``bounds`` to ordered (low, high) arrays of the same shape."""
    try:
        low, high = bounds
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a pair (low, high), got {bounds!r}") from error
    low, high = broadcast_arguments(
        **{f"{name}[0]": require_finite(low, name), f"{name}[1]": require_finite(high, name)}
    )
    if np.any(low > high if allow_equal else low >= high):
        raise InputError(f"{name} must be (low, high) with low {'<=' if allow_equal else '<'} high")
    return low, high


def broadcast_arguments(**arrays: np.ndarray) -> tuple[np.ndarray, ...]:
    """Broadcast the arrays to one shape. The keywords are their parameter names."""
    try:
        return np.broadcast_arrays(*arrays.values())
    except ValueError as error:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError(f"these shapes cannot be broadcast together: {shapes}") from error
