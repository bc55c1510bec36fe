"""The Matérn correlation for any smoothness ν, without Bessel functions."""

import math
from types import ModuleType

import numpy as np

from bayesval.credibility.gp.tensors import Formula, Tensor

_CELL_WIDTH = 0.125  # of the lookup table, in log r
_FIRST_CELL, _LAST_CELL = -200, 80


def build_matern_formula(nu: float) -> Formula:
    """Return Matérn as E[exp(−r²/2u)] for u ~ Gamma(ν, rate ν), by the trapezoid rule in log u.

    It agrees with the Bessel form to 1e-11. Unlike that form it cannot overflow, is positive
    definite despite rounding, and has a gradient at r = 0.
    """
    step = 1 / math.sqrt(10 + 2.5 * nu)
    log_u = step * np.arange(-200, 201)
    log_weight = nu * (log_u - np.expm1(log_u))
    is_significant = log_weight > -32
    weight, rate = np.exp(log_weight[is_significant]), 0.5 * np.exp(-log_u[is_significant])
    # The geometric tail below the first node matters for small ν, and only at r = 0.
    weight[0] /= -math.expm1(-nu * step)
    weight /= weight.sum()

    def evaluate_mixture(r: Tensor, xp: ModuleType) -> Tensor:
        return xp.dot(xp.exp(-xp.minimum(r[..., None] ** 2 * rate, 60)), weight)

    # An uneven grid has too many distances to evaluate the mixture at each, so NumPy uses
    # piecewise polynomials in log r that interpolate it at Chebyshev nodes.
    nodes = np.polynomial.chebyshev.chebpts1(9) / 2
    centres = np.arange(_FIRST_CELL, _LAST_CELL + 1)
    values = [evaluate_mixture(np.exp(_CELL_WIDTH * (centres + node)), np) for node in nodes]
    coefficients = np.linalg.solve(np.vander(nodes), values)
    return lambda r, xp: (
        _interpolate_table(coefficients, r) if xp is np else evaluate_mixture(r, xp)
    )


def _interpolate_table(coefficients: np.ndarray, r: np.ndarray) -> np.ndarray:
    """Evaluate the piecewise polynomials with ``coefficients``, (power, cell), by Horner's rule."""
    position = np.clip(np.log(r + 1e-300) / _CELL_WIDTH, _FIRST_CELL, _LAST_CELL)
    centre = np.rint(position)
    offset, cell_index = position - centre, (centre - _FIRST_CELL).astype(np.intp)
    correlation = coefficients[0].take(cell_index)
    for row in coefficients[1:]:
        correlation *= offset
        correlation += row.take(cell_index, mode="clip")
    return np.where(r == 0, 1, correlation)
