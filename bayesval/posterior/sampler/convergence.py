"""Convergence checks on NUTS draws. nutpie runs none.

R-hat and ESS follow Vehtari et al. (2021). They cannot detect a mode that every chain missed, so
the draws can also be compared with a quadrature of the same posterior.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from arviz_stats.base import array_stats

MAX_R_HAT = 1.01
MIN_ESS_PER_CHAIN = 100  # for up to four chains
MAX_DIVERGING_FRACTION = 0.001
MAX_TREE_DEPTH_FRACTION = 0.01
MAX_QUADRATURE_Z = 4

_QUANTILE_LEVELS = np.array(
    [0.005, 0.01, 0.02, 0.05, *np.arange(1, 10) / 10, 0.95, 0.98, 0.99, 0.995]
)
_GRID_ERROR = 0.002  # in probability


class ConvergenceChecks(NamedTuple):
    """One fit's diagnostics, each the worst over its parameters.

    Attributes:
        max_depth_share: The fraction of draws that reached the maximum tree depth.
        quadrature_z: The largest difference between the CDFs of the draws and of the
            quadrature, in standard errors.
    """

    converged: bool
    r_hat: float
    ess_bulk: float
    ess_tail: float
    divergences: int
    max_depth_share: float
    quadrature_z: float


def check_convergence(
    draws: np.ndarray, stats: Mapping[str, np.ndarray], quadrature_points: np.ndarray | None = None
) -> ConvergenceChecks:
    """Check ``draws``, (chain, draw, variable), and compare them with any quadrature points."""
    chain_count, draw_count, variable_count = draws.shape
    series = np.moveaxis(draws, -1, 0)
    if chain_count == 1:  # R-hat then compares the halves of the chain
        series = series[..., draw_count % 2 :].reshape(variable_count, 2, -1)
    with np.errstate(divide="ignore", invalid="ignore"):  # a constant chain fails with NaN
        r_hat = array_stats.rhat(series).max()
        ess_bulk = array_stats.ess(series, method="bulk").min()
        ess_tail = array_stats.ess(series, method="tail", prob=(0.05, 0.95)).min()
    ess = np.minimum(ess_bulk, ess_tail)

    quadrature_z = 0.0
    if quadrature_points is not None:
        empirical_cdf = (
            draws[..., None] < np.quantile(quadrature_points, _QUANTILE_LEVELS, axis=0).T
        ).mean(axis=(0, 1))
        standard_error = (
            np.sqrt(
                _QUANTILE_LEVELS * (1 - _QUANTILE_LEVELS) * (1 / ess + 1 / len(quadrature_points))
            )
            + _GRID_ERROR
        )
        quadrature_z = (np.abs(empirical_cdf - _QUANTILE_LEVELS) / standard_error).max()
    diverging, max_depth_share = stats["diverging"], stats["reached_max_treedepth"].mean()
    converged = (
        r_hat <= MAX_R_HAT
        and ess >= MIN_ESS_PER_CHAIN * min(chain_count, 4)
        and diverging.mean() <= MAX_DIVERGING_FRACTION
        and max_depth_share <= MAX_TREE_DEPTH_FRACTION
        and quadrature_z <= MAX_QUADRATURE_Z
    )
    return ConvergenceChecks(
        bool(converged),
        r_hat,
        ess_bulk,
        ess_tail,
        int(diverging.sum()),
        max_depth_share,
        quadrature_z,
    )


def combine_checks(checks: Sequence[ConvergenceChecks]) -> ConvergenceChecks:
    """Return the worst diagnostics and the total divergences of separately sampled modes."""
    reducers: list[Callable[[Any], Any]] = [np.all, np.max, np.min, np.min, np.sum, np.max, np.max]
    return ConvergenceChecks(
        *(
            reducer(values)
            for reducer, values in zip(reducers, zip(*checks, strict=True), strict=True)
        )
    )
