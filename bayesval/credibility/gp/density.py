"""A segment's log posterior and its gradient, cheap enough to evaluate at every step of NUTS.

With the correlation matrix diagonalised, the likelihood is a sum over its eigenvalues, exact in the
two variances. Only the length scale needs a new decomposition. So the sums are computed on a fine
lattice in log ℓ, with one decomposition a node, and interpolated by a cubic through four nodes.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from bayesval.credibility.gp.priors import Priors
from bayesval.credibility.gp.spectrum import KernelSpectrum, Moments

type LogDensity = Callable[[float, float, float], tuple[float, float, float, float]]

_MAX_STEP = 1 / 64  # in log ℓ; the interpolation error scales with its fourth power
_STEPS_PER_SD = 8


def build_log_posterior(
    spectrum: KernelSpectrum, moments: Moments, priors: Priors, log_length_sd: float
) -> LogDensity:
    """Return ``f(log ℓ, log s, log σ)``: the unnormalised log density and its three derivatives.

    ``moments`` is a batch of one fit. ``log_length_sd``, the approximate posterior sd of log ℓ,
    sets the lattice spacing.
    """
    # A power of two lets fits and modes share the cached decompositions of `spectrum`.
    step = min(_MAX_STEP, 2.0 ** math.floor(math.log2(log_length_sd / _STEPS_PER_SD)))
    time_count = len(spectrum.x)
    run_count, within_squares = float(moments.run_count[0]), float(moments.within_squares[0])
    length_prior, signal_prior, noise_prior = (prior.evaluate_with_derivative for prior in priors)

    @cache
    def decompose_node(node_index: int) -> np.ndarray:
        """Return N·λ and N·z², where z is the mean over runs in the eigenbasis."""
        [(eigenvalues, eigenvectors)] = spectrum.decompose_at([node_index * step])
        return np.multiply(run_count, [eigenvalues, (moments.mean[0] @ eigenvectors) ** 2])

    @cache
    def stack_stencil(cell_index: int) -> tuple[np.ndarray, ...]:
        nodes = [decompose_node(cell_index + offset) for offset in range(-1, 3)]
        return tuple(np.concatenate(nodes, axis=1))

    # One reused buffer and one dot product: at this size, allocation costs more than arithmetic.
    terms, ones = np.empty((4, 4 * time_count)), np.ones(time_count)
    log_inflation, shrinkage, shrunk_power, twice_shrunk_power = terms
    terms_by_node = terms.reshape(16, time_count)

    def evaluate_density(
        log_length: float, log_signal: float, log_noise: float
    ) -> tuple[float, float, float, float]:
        cell_index, t = divmod(log_length / step, 1)
        eigenvalues, power = stack_stencil(int(cell_index))
        inflation = eigenvalues * math.exp(2 * (log_signal - log_noise))
        inflation += 1.0
        np.log(inflation, log_inflation)
        np.reciprocal(inflation, shrinkage)
        np.multiply(shrinkage, power, shrunk_power)
        np.multiply(shrinkage, shrunk_power, twice_shrunk_power)
        sums = terms_by_node.dot(ones).tolist()
        log_det, log_det_slope = _interpolate_cubic(t, *sums[:4])
        residual_df = _interpolate_cubic(t, *sums[4:8])[0]
        quadratic_form, quadratic_form_slope = _interpolate_cubic(t, *sums[8:12])
        residual_squares = _interpolate_cubic(t, *sums[12:])[0]

        precision = math.exp(-2 * log_noise)
        chi_square = (quadratic_form + within_squares) * precision
        # The derivative with respect to log(s/σ).
        ratio_slope = (quadratic_form - residual_squares) * precision - (time_count - residual_df)
        length_logp, length_slope = length_prior(log_length)
        signal_logp, signal_slope = signal_prior(log_signal)
        noise_logp, noise_slope = noise_prior(log_noise)
        log_prior = length_logp + signal_logp + noise_logp
        return (
            log_prior - 0.5 * (log_det + chi_square) - run_count * time_count * log_noise,
            length_slope - 0.5 * (log_det_slope + quadratic_form_slope * precision) / step,
            signal_slope + ratio_slope,
            noise_slope - ratio_slope + chi_square - run_count * time_count,
        )

    return evaluate_density


def _interpolate_cubic(t: float, y0: float, y1: float, y2: float, y3: float) -> tuple[float, float]:
    """Return the value and slope at ``t`` of the cubic through ``y0`` to ``y3`` at −1, 0, 1, 2."""
    c3 = (y3 - y0) / 6 + (y1 - y2) / 2
    c2 = (y0 + y2) / 2 - y1
    c1 = y2 - y1 - c2 - c3
    return y1 + t * (c1 + t * (c2 + t * c3)), c1 + t * (2 * c2 + 3 * t * c3)
