"""A segment's likelihood at fixed hyperparameters, with the latent curve integrated out."""

import numpy as np
from numpy.typing import NDArray

from bayesval.credibility.gp.spectrum import KernelSpectrum, Moments


def compute_log_marginal(
    spectrum: KernelSpectrum, moments: Moments, theta: np.ndarray
) -> np.ndarray:
    """Return log p(all runs | θ) of each fit, at its row of ``theta``. `model` has the formula."""
    signal_variance, noise_variance = np.exp(2 * theta[:, 1]), np.exp(2 * theta[:, 2])
    run_count = moments.run_count
    constant = run_count * np.log(2 * np.pi) + (run_count - 1) * np.log(noise_variance)
    deviance: NDArray[np.float64] = (
        len(spectrum.x) * constant + moments.within_squares / noise_variance
    )
    for rows, eigenvalues, eigenvectors in spectrum.group_by_length(theta[:, 0]):
        # The variance and the square of each component of √N times the mean over runs.
        variance = (run_count * signal_variance)[rows, None] * eigenvalues
        variance += noise_variance[rows, None]
        power = run_count[rows, None] * (moments.mean[rows] @ eigenvectors) ** 2
        deviance[rows] += (np.log(variance) + power / variance).sum(axis=1)
    return -0.5 * deviance


def compute_log_conditionals(
    spectrum: KernelSpectrum, runs: np.ndarray, theta: np.ndarray
) -> np.ndarray:
    """Return log p(run | the other runs, θ): (row of ``theta``, run). ``runs`` is (run, time)."""
    mean, training_count = runs.mean(axis=0), len(runs) - 1
    deviance = np.empty((len(theta), len(runs)))
    for rows, eigenvalues, eigenvectors in spectrum.group_by_length(theta[:, 0]):
        signal_variance = np.exp(2 * theta[rows, 1:2]) * eigenvalues
        noise_variance = np.exp(2 * theta[rows, 2:3])
        gain = (
            training_count * signal_variance / (training_count * signal_variance + noise_variance)
        )
        # A run's prediction residual is `bias` plus `inflation` times its deviation from `mean`.
        bias, inflation = (1 - gain) * (mean @ eigenvectors), 1 + gain / training_count
        deviation, variance = ((runs - mean) @ eigenvectors).T, noise_variance * inflation
        deviance[rows] = (
            (np.log(2 * np.pi * variance) + bias**2 / variance).sum(axis=1, keepdims=True)
            + 2 * bias / noise_variance @ deviation
            + inflation / noise_variance @ deviation**2
        )
    return -0.5 * deviance
