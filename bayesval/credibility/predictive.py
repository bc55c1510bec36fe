"""Runs drawn from the posterior or the prior of the paper's Gaussian process."""

from collections.abc import Iterator, Sequence
from itertools import batched, groupby, pairwise
from operator import itemgetter

import numpy as np
from scipy.linalg.lapack import dpstrf

from bayesval.credibility.gp.spectrum import KernelSpectrum, Moments, compute_correlations
from bayesval.credibility.score import CredibilityScore
from bayesval.credibility.segmented.mcmc import SAMPLE_DIMS, round_to_lattice
from bayesval.credibility.segmented.model import HYPERPARAMETERS

_CHUNK_VALUES = 50_000  # values per chunk of runs, so that a chunk fits in the CPU cache
_BATCH_VALUES = 4_000_000  # draws × times per batch of curves


def draw_gp_runs(
    score: CredibilityScore, draw_count: int, rng: np.random.Generator, from_posterior: bool
) -> list[np.ndarray]:
    """Return each side's predictive runs in real units: (draw, run, time, channel).

    Each draw has one curve for each side, and independent noise for each of its runs.
    """
    data, model, fit = score.data, score.segment_gp, score.fit
    # Drawing normal variates dominates the run time, and SFC64 is NumPy's fastest generator.
    rng = np.random.Generator(np.random.SFC64(rng.integers(2**63)))
    if from_posterior:
        theta = _draw_posterior_hyperparameters(score, draw_count, rng)
    else:
        theta = round_to_lattice(
            model.options.priors.draw_hyperparameters((draw_count, *fit.theta.shape[:-1]), rng)
        )
    curves = np.empty((2, draw_count, *data.values[0].shape[1:]))
    for spectrum, indices, moments in _iter_fit_batches(score, draw_count):
        batch_theta = np.stack(
            [theta[:, :, segment, channel] for segment, channel in indices], axis=1
        )
        if from_posterior:
            batch_curves = _draw_posterior_curves(spectrum, moments, batch_theta, rng)
        else:
            batch_curves = _draw_prior_curves(spectrum, batch_theta, rng)
        for (segment, channel), segment_curves in zip(
            indices, batch_curves.transpose(1, 2, 0, 3), strict=True
        ):
            curves[:, :, slice(*model.edges[segment : segment + 2]), channel] = segment_curves
    curves *= fit.span
    curves += fit.origin
    noise, lengths = fit.span * np.exp(theta[..., 2]), np.diff(model.edges)

    sides = [np.empty((draw_count, *runs.shape)) for runs in data.values]
    for k, side in enumerate(sides):
        step = max(1, _CHUNK_VALUES // side[0].size)
        for chunk in (slice(first, first + step) for first in range(0, draw_count, step)):
            runs = rng.standard_normal(out=side[chunk])
            runs *= noise[chunk, k, None].repeat(lengths, axis=2)
            runs += curves[k, chunk, None]
    return sides


def _iter_fit_batches(
    score: CredibilityScore, draw_count: int
) -> Iterator[tuple[KernelSpectrum, Sequence[tuple[int, int]], Moments]]:
    """Yield a spectrum, the (segment, channel) indices that share it, and both sides' moments."""
    for spectrum, fits in groupby(
        score.segment_gp.iter_moments(score.data, score.fit), itemgetter(1)
    ):
        batch_size = max(1, _BATCH_VALUES // (2 * draw_count * len(spectrum.x)))
        for batch in batched(fits, batch_size, strict=False):
            indices, _, moments = zip(*batch, strict=True)
            yield spectrum, indices, Moments(*map(np.concatenate, zip(*moments, strict=True)))


def _draw_posterior_hyperparameters(
    score: CredibilityScore, draw_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return (log ℓ, log s, log σ) as (draw, side, segment, channel, 3); under MAP, the mode."""
    mode = score.fit.theta
    if score.mcmc is None:
        return np.broadcast_to(mode, (draw_count, *mode.shape))
    chain_count, chain_length = (score.mcmc.sizes[name] for name in SAMPLE_DIMS)
    draw_indices = np.divmod(
        np.resize(rng.permutation(chain_count * chain_length), draw_count), chain_length
    )
    hyperparameters = {name: score.mcmc[name].to_numpy()[draw_indices] for name in HYPERPARAMETERS}
    return round_to_lattice(
        score.segment_gp.to_log_scale(hyperparameters, score.data.time, score.fit)
    )


def _draw_posterior_curves(
    spectrum: KernelSpectrum, moments: Moments, theta: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw a latent curve for each row of ``theta``, (draw, *fits, 3), given ``moments``."""
    shape, theta = theta.shape[:-1], theta.reshape(-1, 3)
    fits = np.arange(len(theta)) % len(moments.run_count)
    signal, error = (
        np.exp(2 * theta[:, 1:2]),
        np.exp(2 * theta[:, 2:3]) / moments.run_count[fits, None],
    )
    curves = np.empty((len(theta), len(spectrum.x)))
    for rows, values, vectors in spectrum.group_by_length(theta[:, 0]):
        variance = signal[rows] * values
        gain = variance / (variance + error[rows])
        # The symmetric root, which does not depend on the eigenvectors' arbitrary signs.
        spread = np.sqrt(gain * error[rows]) * (rng.standard_normal(gain.shape) @ vectors)
        curves[rows] = (gain * (moments.mean[fits[rows]] @ vectors) + spread) @ vectors.T
    return curves.reshape(*shape, -1)


def _draw_prior_curves(
    spectrum: KernelSpectrum, theta: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw a latent curve from the prior for each row of ``theta``, (..., 3)."""
    shape, theta = theta.shape[:-1], theta.reshape(-1, 3)
    size, order = len(spectrum.x), theta[:, 0].argsort(kind="stable")
    lengths, start_indices = np.unique(theta[order, 0], return_index=True)
    curves, upper = rng.standard_normal((len(theta), size)), np.tri(size).T
    chunk_size = max(1, 100_000 // spectrum.lag_index.size)
    for k, (first, last) in enumerate(pairwise([*start_indices.tolist(), len(theta)])):
        if k % chunk_size == 0:
            correlations = compute_correlations(
                spectrum.kernel, spectrum.lags, np.exp(lengths[k : k + chunk_size])
            )
        # Pivoted Cholesky is far cheaper than eigenvectors, and accepts a singular matrix.
        matrix = correlations[k % chunk_size].take(spectrum.lag_index)
        factor, pivots, rank, _ = dpstrf(matrix.T, overwrite_a=True)
        rows = curves[first:last]
        rows[:, pivots - 1] = rows[:, :rank] @ (factor[:rank] * upper[:rank])
    return (np.exp(theta[:, 1:2]) * curves[order.argsort()]).reshape(*shape, -1)
