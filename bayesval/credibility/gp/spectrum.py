"""A kernel's eigendecompositions on one time grid, cached for all the fits that share the grid."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesval.credibility.gp.kernels import Kernel
from bayesval.errors import InputError

_MAX_CACHED_VALUES = 30_000_000  # eigenvector entries
_CHUNK_VALUES = 100_000  # matrix entries diagonalised in one call


class Moments(NamedTuple):
    """The sufficient statistics of a batch of replicated segments.

    Attributes:
        mean: The mean over runs, ȳ: (fit, time).
        within_squares: The sum of squared deviations from it, W: (fit,).
        run_count: The number of runs, N: (fit,).
    """

    mean: np.ndarray
    within_squares: np.ndarray
    run_count: np.ndarray

    def select_fits(self, fit_indices: np.ndarray | slice) -> Moments:
        return Moments(
            self.mean[fit_indices], self.within_squares[fit_indices], self.run_count[fit_indices]
        )


class KernelSpectrum:
    """Eigendecompositions R(ℓ) = UΛUᵀ of a kernel's correlation matrix, computed on demand.

    Args:
        kernel: The correlation function.
        x: The segment's times, scaled to [−½, ½].
        period: The period in scaled time, for a periodic kernel.
        times: The unscaled times, for a PyMC covariance. The default is ``x``.

    Attributes:
        lags: The unique lags between the times; for a PyMC covariance, its input times.
        lag_index: Indices such that ``lags[lag_index]`` is the (time, time) matrix of lags.
    """

    def __init__(
        self, kernel: Kernel, x: np.ndarray, period: float = np.inf, times: np.ndarray | None = None
    ) -> None:
        self.kernel, self.x = kernel, x
        indices = np.arange(len(x))
        is_even = bool(np.abs(x + 0.5 - indices / indices[-1]).max() < 1e-14)
        if kernel.is_pymc_covariance:
            times = x if times is None else times
            # PyMC expands the squared distance, which cancels badly if the time origin is large.
            self.lags = times if kernel.lag == "time" else x * np.ptp(times)
            self.lag_index = np.arange(len(x) ** 2).reshape(len(x), -1)
        elif is_even and kernel.lag != "product":
            self.lags = kernel.compute_lags(indices / indices[-1], 0, period, np)
            self.lag_index = np.abs(indices[:, None] - indices)
        else:
            lags = kernel.compute_lags(x[:, None], x, period, np)
            self.lags, self.lag_index = np.unique(lags, return_inverse=True)
        self._bases = _build_polynomial_bases(len(x)) if is_even and kernel.lag != "time" else []
        self._cache: dict[float, tuple[np.ndarray, np.ndarray]] = {}

    def decompose_at(self, log_lengths: list[float]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the eigenvalues and eigenvectors at each of ``log_lengths``."""
        if not self.kernel.has_length_scale:
            log_lengths = [0.0] * len(log_lengths)
        eigenpairs = {node: self._cache[node] for node in log_lengths if node in self._cache}
        if uncached := [node for node in dict.fromkeys(log_lengths) if node not in eigenpairs]:
            computed = dict(zip(uncached, self._diagonalise_at(np.exp(uncached)), strict=True))
            if len(self._cache) * self.lag_index.size > _MAX_CACHED_VALUES:
                self._cache = {}
            self._cache |= computed
            eigenpairs |= computed
        return [eigenpairs[node] for node in log_lengths]

    def group_by_length(
        self, log_lengths: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield the indices, eigenvalues and eigenvectors for each unique log ℓ."""
        order = log_lengths.argsort(kind="stable")
        ordered = log_lengths[order]
        edges = [0, *((ordered[1:] != ordered[:-1]).nonzero()[0] + 1).tolist(), len(order)]
        nodes = ordered[edges[:-1]].tolist()
        chunk_size = max(1, _CHUNK_VALUES // self.lag_index.size)
        for start in range(0, len(nodes), chunk_size):
            eigenpairs = self.decompose_at(nodes[start : start + chunk_size])
            for k, (eigenvalues, eigenvectors) in enumerate(eigenpairs, start):
                yield order[edges[k] : edges[k + 1]], eigenvalues, eigenvectors

    def _diagonalise_at(self, lengths: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        matrices = compute_correlations(self.kernel, self.lags, lengths).take(
            self.lag_index, axis=1
        )
        if self._bases:
            blocks = [_diagonalise_in_subspace(basis, matrices) for basis in self._bases]
            eigenvalues, eigenvectors = (
                np.concatenate(arrays, axis=-1) for arrays in zip(*blocks, strict=True)
            )
        else:
            eigenvalues, eigenvectors = np.linalg.eigh(matrices)
        require_positive_definite(self.kernel, eigenvalues.min(), len(self.x))
        return zip(np.maximum(eigenvalues, 0), eigenvectors, strict=True)


def compute_correlations(kernel: Kernel, lags: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the correlation at each length scale and lag: (length, lag)."""
    correlation = kernel.correlation(lags, lengths[:, None], np)
    if not np.isfinite(correlation).all():
        raise InputError(f"kernel {kernel.name!r} returns values that are not finite")
    # Flush tiny values to zero, since arithmetic on subnormal products is slow.
    return np.where(np.abs(correlation) < 1e-30, 0, correlation)


def require_positive_definite(kernel: Kernel, min_eigenvalue: float, time_count: int) -> None:
    """Raise `InputError` if ``min_eigenvalue`` is negative by more than the rounding error."""
    if min_eigenvalue < -1e-8 * time_count:
        raise InputError(f"kernel {kernel.name!r} is not positive definite")


def _build_polynomial_bases(time_count: int) -> list[np.ndarray]:
    """Return orthonormal bases of the even and of the odd polynomials on a uniform grid.

    Every eigenvector is even or odd, so the eigenproblem splits into two of half the size.
    """
    angles = np.arccos(np.linspace(-1, 1, time_count))
    chebyshev = np.cos(angles[:, None] * np.arange(time_count))
    bases, identity = [], np.eye(time_count)
    for parity, sign in enumerate([1, -1]):
        subspace = (identity + sign * identity[::-1])[:, : (time_count + 1 - parity) // 2]
        subspace /= np.sqrt(np.vecdot(subspace.T, subspace.T))
        bases.append(subspace @ np.linalg.qr(subspace.T @ chebyshev[:, parity::2]).Q)
    return bases


def _diagonalise_in_subspace(
    basis: np.ndarray, matrices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    # In a polynomial basis most entries of a smooth kernel are rounding error. LAPACK skips zeros.
    projected = basis.T @ (matrices @ basis)
    projected *= np.abs(projected) > 4e-15
    eigenvalues, eigenvectors = np.linalg.eigh(projected)
    return eigenvalues, basis @ eigenvectors
