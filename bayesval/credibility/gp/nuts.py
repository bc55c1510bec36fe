"""NUTS on one mode of a segment's posterior."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import expit

from bayesval.credibility.gp.density import LogDensity, build_log_posterior
from bayesval.credibility.gp.priors import Priors
from bayesval.credibility.gp.quadrature import PosteriorMode
from bayesval.credibility.gp.spectrum import KernelSpectrum, Moments
from bayesval.posterior.sampler.nuts import SamplerOptions, sample_nuts


def sample_mode(
    spectrum: KernelSpectrum,
    moments: Moments,
    priors: Priors,
    mode: PosteriorMode,
    sampler_options: SamplerOptions,
    rng: np.random.Generator,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return draws of (log ℓ, log s, log σ) in ``mode``, (chain, draw, 3), and their statistics."""
    # NUTS runs in coordinates in which `mode.points` are unbounded and uncorrelated.
    logits = mode.compute_logits()
    centre, scale = logits.mean(axis=0), np.linalg.cholesky(np.cov(logits.T))
    initial_points = np.linalg.solve(scale, (logits - centre).T).T
    density = build_log_posterior(spectrum, moments, priors, mode.points[:, 0].std())
    whitened_density = whiten_density(density, centre, scale, mode.lower, mode.upper)
    # The density holds the GIL and reuses its buffers, so threads would be useless and unsafe.
    z, stats = sample_nuts(whitened_density, initial_points, sampler_options, rng, threaded=False)
    return mode.lower + (mode.upper - mode.lower) * expit(centre + z @ scale.T), stats


def whiten_density(
    density: LogDensity, centre: np.ndarray, scale: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> Callable[[np.ndarray], tuple[float, np.ndarray]]:
    """Return the log density and gradient in z, for θ = lower + width·expit(centre + scale·z)."""
    (c0, c1, c2), (l0, l1, l2), (w0, w1, w2) = (v.tolist() for v in (centre, lower, upper - lower))

    # For three values, Python floats are several times faster than an array.
    def evaluate_density(z: np.ndarray) -> tuple[float, np.ndarray]:
        u0, u1, u2 = scale.dot(z).tolist()
        p0 = 1 / (1 + math.exp(-c0 - u0))
        p1 = 1 / (1 + math.exp(-c1 - u1))
        p2 = 1 / (1 + math.exp(-c2 - u2))
        j0, j1, j2 = p0 * (1 - p0), p1 * (1 - p1), p2 * (1 - p2)
        if not (jacobian := j0 * j1 * j2) > 0:  # θ is on a bound, to within rounding
            return -math.inf, np.zeros(3)
        value, g0, g1, g2 = density(l0 + w0 * p0, l1 + w1 * p1, l2 + w2 * p2)
        gradient = g0 * w0 * j0 + 1 - 2 * p0, g1 * w1 * j1 + 1 - 2 * p1, g2 * w2 * j2 + 1 - 2 * p2
        return value + math.log(jacobian), np.array(gradient).dot(scale)

    return evaluate_density
