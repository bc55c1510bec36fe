"""A batch of fits on segments that each have a different time grid, as on an uneven record.

For a few fits, eigenvectors cost more than they save. Their first step, R = QTQᵀ with T
tridiagonal, takes a sixth of the time. After it, each ratio r = N·s²/σ² still costs only O(time):
a factorisation of I + rT.
"""

from collections.abc import Iterator

import numpy as np

from bayesval.credibility.gp.kernels import Kernel
from bayesval.credibility.gp.spectrum import (
    Moments,
    compute_correlations,
    require_positive_definite,
)

_CHUNK_VALUES = 32_000  # matrix entries that fit in the CPU cache
_DIFFERENCE_STEP = 1 / 32  # in log r
_STENCIL = np.exp([-_DIFFERENCE_STEP, 0, _DIFFERENCE_STEP])
# Finite-difference weights on `_STENCIL` for the value and its first and second derivatives.
_DIFFERENCE_WEIGHTS = (
    np.array([[0, 1, 0], [-0.5, 0, 0.5], [1, -2, 1]]) / _DIFFERENCE_STEP ** np.c_[:3]
)


class TridiagonalBatch:
    """The solver's interface to a batch of fits. `DiagonalBatch` documents the methods.

    Args:
        x: Each segment's scaled times: (segment, time).
        periods: Each segment's period, in scaled time.
        fit_indices: The rows of ``moments`` that belong to each segment: (segment, fit).
    """

    def __init__(
        self,
        kernel: Kernel,
        x: np.ndarray,
        periods: np.ndarray,
        moments: Moments,
        fit_indices: np.ndarray,
    ) -> None:
        self.kernel, self.x, self.moments, self._fit_indices = kernel, x, moments, fit_indices
        self._means = moments.mean[fit_indices]
        self._segment_index, self._index_in_segment = np.divmod(
            fit_indices.argsort(axis=None), fit_indices.shape[1]
        )
        row, column = np.nonzero(np.tri(x.shape[1], dtype=bool))
        self._lags = kernel.compute_lags(x.take(row, 1), x.take(column, 1), periods[:, None], np)
        self._lag_index = np.empty((x.shape[1], x.shape[1]), int)
        self._lag_index[row, column] = self._lag_index[column, row] = np.arange(len(row))
        self._cache: dict[tuple[int, float], np.ndarray] = {}

    def evaluate_grid(
        self, log_lengths: np.ndarray, ratios: np.ndarray
    ) -> Iterator[tuple[slice | np.ndarray, np.ndarray, np.ndarray]]:
        segment_count, time_count = self.x.shape
        segment_indices = np.tile(np.arange(segment_count), len(log_lengths))
        systems = self._get_systems(segment_indices, log_lengths.repeat(segment_count))
        # Gaussian elimination of every T + I/r at once. Axes are (time, [fit,] ratio, system).
        rows, shift = systems.T[:, :, None].repeat(len(ratios), axis=2), 1 / ratios[:, None]
        pivots, off_diagonal, z = rows[:, 0], rows[:, 1], rows[:, 2:]
        pivots += shift
        for k in range(time_count - 1):
            factor = off_diagonal[k] / pivots[k]
            pivots[k + 1] -= factor * off_diagonal[k]
            z[k + 1] -= factor * z[k]
        log_determinant = np.log(pivots).sum(axis=0) - time_count * np.log(shift)
        shape = len(log_lengths), -1, len(ratios)
        yield (
            self._fit_indices.ravel(),
            log_determinant.T.repeat(z.shape[1], axis=0).reshape(shape),
            np.einsum("tfrn,tfrn,trn->nfr", z, z, shift / pivots).reshape(shape),
        )

    def project_fits(self, fit_indices: np.ndarray, log_lengths: np.ndarray) -> list[np.ndarray]:
        systems = self._get_systems(self._segment_index[fit_indices], log_lengths)
        z = systems[np.arange(len(fit_indices)), 2 + self._index_in_segment[fit_indices]]
        return [systems[:, 0], systems[:, 1], z]

    @staticmethod
    def compute_sums(ratio: np.ndarray, *projection: np.ndarray) -> tuple[np.ndarray, ...]:
        from scipy.linalg import lapack

        # Concatenated, the tridiagonal systems form one, which a single LAPACK call solves.
        (diagonal, off_diagonal, z), ratios = projection, _STENCIL[:, None, None] * ratio[:, None]
        pivots, _, solution, _ = lapack.dptsv(
            (1 + ratios * diagonal).ravel(),
            (ratios * off_diagonal).ravel()[:-1],
            np.concatenate([z, z, z], axis=None),
        )
        # The sums follow from derivatives in log r, in which both logarithms are nearly linear.
        log_determinants = np.log(pivots).reshape(3, *z.shape).sum(axis=2)
        log_determinant, p, p_slope = _DIFFERENCE_WEIGHTS @ log_determinants
        quadratic_forms = np.vecdot(solution.reshape(3, *z.shape), z)
        _, slope, curvature = _DIFFERENCE_WEIGHTS @ np.log(quadratic_forms + 1e-300)
        # The q-weighted means of p and p². Their exact bounds make Newton's step an ascent step.
        q, mean_p = quadratic_forms[1], np.minimum(np.maximum(-slope, 0), 1)
        mean_pp = np.minimum(np.maximum((curvature + mean_p**2 + mean_p) / 2, mean_p**2), mean_p)
        return log_determinant, p, p - p_slope, q, q * mean_p, q * mean_pp

    def predict_run(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        signal_variance, noise_variance = np.exp(2 * theta[:, 1:2]), np.exp(2 * theta[:, 2:3])
        error_variance = noise_variance / self.moments.run_count[:, None]
        observed_mean, identity = self.moments.mean, np.eye(self.x.shape[1])
        residual, leverage = np.empty((2, *observed_mean.shape))
        for chunk, matrices in self._iter_matrices(self._segment_index, theta[:, 0]):
            matrices *= (signal_variance[chunk] / error_variance[chunk])[..., None]
            matrices += identity
            columns = [observed_mean[chunk, :, None], np.broadcast_to(identity, matrices.shape)]
            solution = np.linalg.solve(matrices, np.concatenate(columns, axis=2))
            residual[chunk] = solution[..., 0]
            leverage[chunk] = 1 - solution.diagonal(1, 1, 2).clip(0, 1)
        return observed_mean - residual, np.sqrt(leverage * error_variance + noise_variance)

    def _get_systems(self, segment_indices: np.ndarray, log_lengths: np.ndarray) -> np.ndarray:
        """Return T's diagonal, T's off-diagonal, and each fit's Qᵀȳ: (system, 2 + fit, time)."""
        keys = list(zip(segment_indices.tolist(), log_lengths.tolist(), strict=True))
        if uncached := [key for key in dict.fromkeys(keys) if key not in self._cache]:
            systems = self._compute_systems(*map(np.array, zip(*uncached, strict=True)))
            self._cache.update(zip(uncached, systems, strict=True))
        return np.array([self._cache[key] for key in keys])

    def _compute_systems(self, segment_indices: np.ndarray, log_lengths: np.ndarray) -> np.ndarray:
        from scipy.linalg.lapack import dormqr, dpttrf, dsytrd

        _, fit_count, time_count = self._means.shape
        systems = np.zeros((len(segment_indices), 2 + fit_count, time_count))
        systems[:, 2:] = self._means[segment_indices]
        diagonal, off_diagonal, z = systems[:, 0], systems[:, 1, :-1], systems[:, 2:, 1:].mT
        lwork = time_count * max(1, time_count // 32)  # blocking is slower for a small matrix
        for chunk, matrices in self._iter_matrices(segment_indices, log_lengths):
            for k, matrix in enumerate(matrices.mT, chunk.start):
                reflectors, diagonal[k], off_diagonal[k], tau, _ = dsytrd(matrix, 1, lwork, True)
                z[k] = dormqr("L", "T", reflectors[1:, :-1], tau, z[k], fit_count)[0]
        # Rounding leaves slightly negative eigenvalues, which make I + rT indefinite for large r.
        jitter = np.full((len(systems), 1), 2e-16 * time_count)
        while failed_row := dpttrf((diagonal + jitter).ravel(), systems[:, 1].ravel()[:-1])[2]:
            require_positive_definite(self.kernel, -jitter.max(), time_count)
            jitter[(failed_row - 1) // time_count] *= 4
        diagonal += 2 * jitter
        return systems

    def _iter_matrices(
        self, segment_indices: np.ndarray, log_lengths: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray]]:
        chunk_size = max(1, _CHUNK_VALUES // self._lag_index.size)
        for start in range(0, len(segment_indices), chunk_size):
            chunk = slice(start, start + chunk_size)
            lags, lengths = self._lags[segment_indices[chunk]], np.exp(log_lengths[chunk])
            yield (
                chunk,
                compute_correlations(self.kernel, lags, lengths).take(self._lag_index, axis=1),
            )
