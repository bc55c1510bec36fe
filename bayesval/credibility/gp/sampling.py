"""A segment's posterior: each mode is sampled by NUTS, diagnosed, and weighted by its mass."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesval.credibility.gp.nuts import sample_mode
from bayesval.credibility.gp.priors import Priors
from bayesval.credibility.gp.quadrature import find_modes, split_mode
from bayesval.credibility.gp.spectrum import KernelSpectrum, Moments
from bayesval.posterior.sampler.convergence import (
    ConvergenceChecks,
    check_convergence,
    combine_checks,
)
from bayesval.posterior.sampler.nuts import RETRY_THINNING, SamplerOptions


class _ModeTrace(NamedTuple):
    mass: float
    theta: np.ndarray
    stats: dict[str, np.ndarray]
    diagnostics: ConvergenceChecks


def sample_posterior(
    spectrum: KernelSpectrum,
    moments: Moments,
    priors: Priors,
    sampler_options: SamplerOptions,
    rng: np.random.Generator,
    advance_progress: Callable[[float], None],
) -> tuple[np.ndarray, dict[str, np.ndarray | np.generic]]:
    """Sample a batch of one fit. ``advance_progress`` receives each completed fraction.

    Returns:
        Draws of (log ℓ, log s, log σ), (chain, draw, 3), and by name: their sample statistics, the
        convergence diagnostics, whether any mode was ``resampled``, and the number of ``modes``.
    """
    modes = find_modes(spectrum, moments, priors, rng)
    run_nuts = partial(sample_mode, spectrum, moments, priors, rng=rng)
    traces, was_resampled = [], False
    for mode in modes:
        theta, stats = run_nuts(mode, sampler_options)
        if (diagnostics := check_convergence(theta, stats, mode.points)).converged:
            traces.append(_ModeTrace(mode.mass, theta, stats, diagnostics))
        else:
            was_resampled = True
            for box in split_mode(mode):
                theta, stats = run_nuts(box, sampler_options.make_retry_options())
                diagnostics = check_convergence(theta, stats, box.points)
                stats = {name: values[:, ::RETRY_THINNING] for name, values in stats.items()}
                traces.append(_ModeTrace(box.mass, theta[:, ::RETRY_THINNING], stats, diagnostics))
        advance_progress(1 / len(modes))

    shape = sampler_options.chains, sampler_options.draws
    # Each draw comes from one trace, selected with a probability equal to its mass.
    indices = rng.choice(len(traces), shape, p=[t.mass for t in traces]), *np.indices(shape)
    return np.array([trace.theta for trace in traces])[indices], {
        **{name: np.array([trace.stats[name] for trace in traces])[indices] for name in stats},
        **combine_checks([trace.diagnostics for trace in traces])._asdict(),
        "resampled": np.bool_(was_resampled),
        "modes": np.int64(len(modes)),
    }
