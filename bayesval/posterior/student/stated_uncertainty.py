"""Add a stated repeatability or systematic uncertainty to a posterior."""

from dataclasses import replace

import numpy as np

from bayesval.data.signals import ROUNDING_TOLERANCE, compute_rms, subtract_time_average
from bayesval.data.spread import compute_welch_degrees_of_freedom
from bayesval.data.time_weights import compute_trapezoid_weights
from bayesval.posterior.scatter import pool_scatter_with_repeatability
from bayesval.posterior.student.posterior import (
    RunPosterior,
    draw_antithetic_normals,
    draw_variance_inflation,
)

_SYSTEMATIC_DEGREES_OF_FREEDOM = 1000.0


def pool_posterior_with_repeatability(
    posterior: RunPosterior,
    sd: np.ndarray,
    prior_df: float,
    difference: np.ndarray,
    rng: np.random.Generator,
) -> RunPosterior:
    """Pool the sample variance with ``sd**2``, which has ``prior_df`` degrees of freedom."""
    total_df = posterior.degrees_of_freedom + prior_df
    inflation = draw_variance_inflation(total_df, posterior.draw_count, rng)
    weights = posterior.weights.copy()
    weights[:, : posterior.run_count] *= np.sqrt(
        inflation / posterior.inflation * posterior.degrees_of_freedom / total_df
    )[:, None]
    pooled = replace(
        posterior,
        weights=weights,
        variance=posterior.variance * posterior.degrees_of_freedom / total_df,
        degrees_of_freedom=total_df,
        scatter=posterior.scatter
        and pool_scatter_with_repeatability(posterior.scatter, sd, prior_df),
    )
    prior_error = sd * np.sqrt(prior_df / total_df / posterior.run_count)
    return _add_error(pooled, prior_error, difference, np.sqrt(inflation), rng)


def add_systematic_uncertainty(
    posterior: RunPosterior, sd: np.ndarray, difference: np.ndarray, rng: np.random.Generator
) -> RunPosterior:
    """Add an error with standard uncertainty ``sd`` that is common to all runs."""
    combined = _add_error(posterior, sd, difference, np.ones(posterior.draw_count), rng)
    time_weights = compute_trapezoid_weights(posterior.time)
    df = compute_welch_degrees_of_freedom(
        combined.variance @ time_weights,
        (posterior.variance @ time_weights, max(posterior.degrees_of_freedom, 1)),
        (sd**2 @ time_weights, _SYSTEMATIC_DEGREES_OF_FREEDOM),
    )
    return replace(combined, degrees_of_freedom=float(df))


def _add_error(
    posterior: RunPosterior,
    sd: np.ndarray,
    difference: np.ndarray,
    draw_scales: np.ndarray,
    rng: np.random.Generator,
) -> RunPosterior:
    """Add an error with the pointwise standard deviation ``sd`` and an unknown autocorrelation.

    Its basis has the shapes that affect metrics most: ``sd`` with a constant sign, and with the
    sign of ``difference`` (between the sides), of the centred mean and of the slope. The basis is
    orthogonalised, so that no component counts twice.
    """
    weights, mean = compute_trapezoid_weights(posterior.time), posterior.estimate.mean[0]
    slope = np.gradient(np.convolve(np.pad(mean, 2, "edge"), np.ones(5), "valid"), posterior.time)
    basis = [sd]
    for curve in difference, subtract_time_average(mean, weights), slope:
        # np.sign would be discontinuous at each zero of `curve`, and create a spurious peak there.
        shape = np.abs(sd) * np.tanh(2 * curve / (compute_rms(curve, weights) or 1))
        for previous in basis:
            shape -= previous * ((shape * previous) @ weights) / (previous**2 @ weights or 1)
        basis.append(
            shape * (compute_rms(shape, weights) > ROUNDING_TOLERANCE * compute_rms(sd, weights))
        )
    draws = draw_antithetic_normals(posterior.draw_count, len(basis), rng) * draw_scales[:, None]
    return replace(
        posterior.add_deviations(np.array(basis), draws), variance=posterior.variance + sd**2
    )
