"""The posterior of the two variances at one length scale, on a grid of log(s/σ) and log σ.

Under normal priors on the logarithms, the conditional mode of log σ at each ratio has a closed
form, on which the grid is centred. Under a tabulated prior the grid is refined iteratively.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import wrightomega

from bayesval.credibility.gp.priors import Priors
from bayesval.credibility.gp.spectrum import Moments

_NOISE_CELL_COUNT = 40
_NOISE_CELL_CENTRES = (np.arange(_NOISE_CELL_COUNT) + 0.5) / _NOISE_CELL_COUNT
_MAX_PRIOR_PRECISION = 1e6  # that the grid resolves
_LOG_DENSITY_CUTOFF = 16  # cells further than this below the maximum are negligible
_RATIO_COUNT, _MAX_REFINEMENTS = 200, 8


class PosteriorSlice(NamedTuple):
    """The grid cells at one length scale, (ratio, noise), and the log of their total mass."""

    log_mass: float
    probabilities: np.ndarray
    log_ratio: np.ndarray
    ratio_step: float
    noise_start: np.ndarray
    noise_width: np.ndarray

    def draw_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return draws of (log s, log σ): (count, 2)."""
        cells = rng.choice(self.probabilities.size, count, p=self.probabilities.ravel())
        row, column = np.divmod(cells, _NOISE_CELL_COUNT)
        fraction = (column + rng.random(count)) / _NOISE_CELL_COUNT
        log_noise = self.noise_start[row] + self.noise_width[row] * fraction
        log_ratio = self.log_ratio[row] + self.ratio_step * (rng.random(count) - 0.5)
        return np.column_stack([log_noise + log_ratio, log_noise])


class _RatioGrid:
    """Rows evenly spaced in log(s/σ), with the posterior along each as a function of log σ.

    ``z`` is the mean over runs in the eigenbasis. ``lower`` and ``upper`` bound each row's log σ.
    """

    def __init__(
        self,
        eigenvalues: np.ndarray,
        z: np.ndarray,
        moments: Moments,
        priors: Priors,
        log_ratio_range: tuple[float, float],
        edge_count: int,
    ) -> None:
        run_count, (lower, upper) = moments.run_count[0], priors.bounds
        edges, self.step = np.linspace(*log_ratio_range, edge_count, retstep=True)
        self.log_ratio = (edges[:-1] + self.step / 2)[:, None]
        inflation = 1 + run_count * np.exp(2 * self.log_ratio) * eigenvalues
        self.sum_of_squares = (run_count / inflation @ z**2 + moments.within_squares[0] + 1e-30)[
            :, None
        ]
        self.log_determinant = np.log(inflation).sum(axis=1, keepdims=True)
        self.value_count, self.priors = run_count * len(eigenvalues), priors
        self.lower = np.maximum(lower[2], lower[1] - self.log_ratio)
        self.upper = np.minimum(upper[2], upper[1] - self.log_ratio)

    def compute_log_likelihood(
        self, log_noise: np.ndarray, rows: np.ndarray | slice = np.s_[:]
    ) -> np.ndarray:
        deviance = self.log_determinant[rows] + self.sum_of_squares[rows] * np.exp(-2 * log_noise)
        return np.asarray(-0.5 * deviance - self.value_count * log_noise)

    def compute_log_density(
        self, log_noise: np.ndarray, rows: np.ndarray | slice = np.s_[:]
    ) -> np.ndarray:
        penalty = self.priors.compute_penalty(1, log_noise + self.log_ratio[rows])
        penalty += self.priors.compute_penalty(2, log_noise)
        return np.asarray(self.compute_log_likelihood(log_noise, rows) - 0.5 * penalty)

    def integrate_rows(
        self, rows: np.ndarray, start: np.ndarray, end: np.ndarray
    ) -> PosteriorSlice:
        """Return the cells of ``rows``, each row from its ``start`` to its ``end`` in log σ."""
        width = np.maximum(end - start, 1e-300)
        log_noise = start + width * _NOISE_CELL_CENTRES
        log_mass = self.compute_log_density(log_noise, rows) + np.log(width)
        mass = np.exp(log_mass - log_mass.max())
        return PosteriorSlice(
            log_mass=log_mass.max() + np.log(mass.sum() * self.step / _NOISE_CELL_COUNT),
            probabilities=mass / mass.sum(),
            log_ratio=self.log_ratio[rows, 0],
            ratio_step=self.step,
            noise_start=start[:, 0],
            noise_width=width[:, 0],
        )


def compute_slice(
    log_length: float, eigenvalues: np.ndarray, z: np.ndarray, moments: Moments, priors: Priors
) -> PosteriorSlice:
    """Return the slice at ``log_length``, where ``z`` is the mean over runs in the eigenbasis."""
    build_grid, (lower, upper) = partial(_RatioGrid, eigenvalues, z, moments, priors), priors.bounds
    support = lower[1] - upper[2], upper[1] - lower[2]
    # Two cells for each sd, at the smallest possible posterior sd of log s.
    resolution = 2 * np.sqrt(2 * len(eigenvalues) + min(priors.precision[1], _MAX_PRIOR_PRECISION))
    edge_count = int(np.ptp(support) * resolution)
    if priors.tabulated_priors.keys() <= {0}:
        cells = _integrate_around_mode(build_grid(support, edge_count))
    else:
        cells = _integrate_adaptively(build_grid(support, max(edge_count, _RATIO_COUNT)))
        for _ in range(_MAX_REFINEMENTS):
            start, end = cells.log_ratio[[0, -1]] + np.array([-1.5, 1.5]) * cells.ratio_step
            is_resolved = len(cells.log_ratio) >= _RATIO_COUNT / 3
            if is_resolved or end - start >= _RATIO_COUNT * cells.ratio_step:
                break
            log_ratio_range = max(start, support[0]), min(end, support[1])
            cells = _integrate_adaptively(build_grid(log_ratio_range, _RATIO_COUNT))
        # Jittering draws between rows would blur a discontinuity of the prior on s.
        cells = cells._replace(ratio_step=0.0)
    log_prior = -0.5 * float(priors.compute_penalty(0, log_length))
    return cells._replace(log_mass=cells.log_mass + log_prior)


def _integrate_around_mode(grid: _RatioGrid) -> PosteriorSlice:
    centre, precision, q = grid.priors.centre, grid.priors.precision, grid.sum_of_squares
    # The derivative in t = log σ is q·exp(−2t) − a·t − b, whose root is a Wright omega function.
    a = precision[1] + precision[2] + 1e-9
    b = grid.value_count - precision[1] * (centre[1] - grid.log_ratio) - precision[2] * centre[2]
    omega = wrightomega(np.log(2 * q / a) + 2 * b / a)
    mode = np.clip(0.5 * np.log(2 * q / (a * omega)), grid.lower, grid.upper)
    chi_square = q * np.exp(-2 * mode)
    half_width = 7 / (np.sqrt(2 * chi_square + a) + np.abs(chi_square - a * mode - b) / 1.5)

    row_max = grid.compute_log_density(mode)[:, 0]
    rows = np.flatnonzero(row_max >= row_max.max() - _LOG_DENSITY_CUTOFF)
    start = np.maximum(mode - half_width, grid.lower)
    end = np.minimum(mode + half_width, grid.upper)
    return grid.integrate_rows(rows, start[rows], end[rows])


def _integrate_adaptively(grid: _RatioGrid) -> PosteriorSlice:
    """Narrow each row to its non-negligible cells, and drop the negligible rows."""
    # A row's upper bound is the maximum of its likelihood times the maxima of the priors.
    mle = np.clip(0.5 * np.log(grid.sum_of_squares / grid.value_count), grid.lower, grid.upper)
    tables = grid.priors.tabulated_priors.items()
    min_penalty = sum(grid.priors.compute_penalty(k, table.mode) for k, table in tables if k)
    upper_bound = grid.compute_log_likelihood(mle)[:, 0] - 0.5 * min_penalty
    rows = np.flatnonzero(upper_bound >= grid.compute_log_density(mle).max() - _LOG_DENSITY_CUTOFF)
    start, end = grid.lower[rows], grid.upper[rows]
    for _ in range(_MAX_REFINEMENTS):
        width = end - start
        log_density = grid.compute_log_density(start + width * _NOISE_CELL_CENTRES, rows)
        row_max = log_density.max(axis=1, keepdims=True)
        is_significant = log_density >= row_max - _LOG_DENSITY_CUTOFF
        # Trim each end to the centre of the cell just outside the significant ones.
        left_trim, right_trim = (
            np.maximum(mask.argmax(axis=1, keepdims=True) - 0.5, 0) / _NOISE_CELL_COUNT
            for mask in (is_significant, is_significant[:, ::-1])
        )
        start, end = start + width * left_trim, end - width * right_trim
        has_converged = (left_trim + right_trim < 0.3)[:, 0]
        is_kept = ~has_converged | (row_max[:, 0] >= row_max.max() - _LOG_DENSITY_CUTOFF)
        rows, start, end = rows[is_kept], start[is_kept], end[is_kept]
        if has_converged.all():
            break
    return grid.integrate_rows(rows, start, end)
