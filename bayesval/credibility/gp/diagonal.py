"""A batch of fits on one time grid, in their shared eigenbasis.

In that basis the mean over runs has independent components z. At a signal-to-noise ratio
r = N·s²/σ², a component with eigenvalue λ has variance (1 + rλ)·σ²/N, so each ratio costs O(time).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesval.credibility.gp.kernels import Kernel
from bayesval.credibility.gp.spectrum import KernelSpectrum, Moments

_GRID_CHUNK_BYTES = 512  # fits × itemsize, so that one chunk's grids stay in the CPU cache


class DiagonalBatch(NamedTuple):
    """The solver's interface to a batch of fits. `TridiagonalBatch` is that for unshared grids."""

    spectrum: KernelSpectrum
    moments: Moments

    @property
    def kernel(self) -> Kernel:
        return self.spectrum.kernel

    @property
    def x(self) -> np.ndarray:
        return self.spectrum.x

    def deduplicate_fits(self) -> tuple[DiagonalBatch, np.ndarray]:
        """Return the unique fits, and the index of each original fit among them."""
        rows = np.ascontiguousarray(np.column_stack(self.moments))
        keys = rows.view(f"V{rows[0].nbytes}").ravel()
        _, unique_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
        return DiagonalBatch(self.spectrum, self.moments.select_fits(unique_indices)), inverse

    def evaluate_grid(
        self, log_lengths: np.ndarray, ratios: np.ndarray
    ) -> Iterator[tuple[slice | np.ndarray, np.ndarray, np.ndarray]]:
        """Yield chunks of fit indices, with Σ log(1 + rλ) and Σ z²/(1 + rλ): (log ℓ, fit, r)."""
        decompositions = self.spectrum.decompose_at(log_lengths.tolist())
        eigenvalues, eigenvectors = map(np.array, zip(*decompositions, strict=True))
        shrinkage = 1 / (1 + eigenvalues[:, :, None] * ratios)
        log_determinant = -np.log(shrinkage).sum(axis=1, keepdims=True)
        mean, eigenvectors, shrinkage, log_determinant = (
            np.asarray(array, ratios.dtype)
            for array in (self.moments.mean, eigenvectors, shrinkage, log_determinant)
        )
        chunk_size = _GRID_CHUNK_BYTES // ratios.itemsize
        for start in range(0, len(mean), chunk_size):
            chunk = slice(start, start + chunk_size)
            yield chunk, log_determinant, np.square(mean[chunk] @ eigenvectors) @ shrinkage

    def project_fits(self, fit_indices: np.ndarray, log_lengths: np.ndarray) -> list[np.ndarray]:
        """Return the arrays that `compute_sums` takes, with a row for each (fit, log ℓ) pair."""
        mean = self.moments.mean
        row_eigenvalues, z = np.empty((2, len(fit_indices), mean.shape[1]))
        for rows, eigenvalues, eigenvectors in self.spectrum.group_by_length(log_lengths):
            row_eigenvalues[rows] = eigenvalues
            z[rows] = mean.take(fit_indices[rows], axis=0) @ eigenvectors
        return [row_eigenvalues, np.square(z, out=z)]

    @staticmethod
    def compute_sums(ratio: np.ndarray, *projection: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return each row's sums of log(1 + rλ), p, p², q, pq and p²q.

        p = rλ/(1 + rλ) is the signal fraction of a component's variance, and q = z²/(1 + rλ).
        """
        eigenvalues, power = projection
        p, ones = eigenvalues * ratio[:, None], np.ones(power.shape[1])
        inflation = p + 1
        p /= inflation
        q = power / inflation
        pq, log_determinant = p * q, np.log(inflation, out=inflation) @ ones
        return log_determinant, p @ ones, np.vecdot(p, p), q @ ones, pq @ ones, np.vecdot(p, pq)

    def predict_run(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the sd, noise included, of a new run: (fit, time).

        ``theta`` holds each fit's (log ℓ, log s, log σ).
        """
        signal_variance, noise_variance = np.exp(2 * theta[:, 1:2]), np.exp(2 * theta[:, 2:3])
        error_variance = noise_variance / self.moments.run_count[:, None]
        inverse_ratio, observed_mean = error_variance / signal_variance, self.moments.mean
        mean, leverage = np.empty_like(observed_mean), np.empty_like(observed_mean)
        for rows, eigenvalues, eigenvectors in self.spectrum.group_by_length(theta[:, 0]):
            gain = eigenvalues / (eigenvalues + inverse_ratio[rows])
            mean[rows] = (observed_mean[rows] @ eigenvectors * gain) @ eigenvectors.T
            leverage[rows] = gain @ (eigenvectors * eigenvectors).T
        return mean, np.sqrt(leverage * error_variance + noise_variance)
