"""The optimal signal and noise variances at a fixed length scale, by a batched Newton method."""

from collections.abc import Callable

import numpy as np

from bayesval.credibility.gp.diagonal import DiagonalBatch
from bayesval.credibility.gp.priors import Priors
from bayesval.credibility.gp.tridiagonal import TridiagonalBatch

type FitBatch = DiagonalBatch | TridiagonalBatch

_MAX_ITERATIONS = 60
_CHUNK_VALUES = 32_000  # fits × times whose temporaries fit in the CPU cache


class _VariancePriors:
    """The priors on (log s, log σ), for points shaped (2, fit)."""

    def __init__(self, priors: Priors) -> None:
        self.centre, self.precision = priors.centre[1:, None], priors.precision[1:, None]
        self.lower, self.upper = priors.bounds[:, 1:, None]
        self.tabulated = {
            index - 1: table for index, table in priors.tabulated_priors.items() if index
        }

    def clip_point(self, point: np.ndarray) -> np.ndarray:
        return np.asarray(np.minimum(np.maximum(point, self.lower), self.upper))

    def evaluate_at(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return −2·log p, and the gradient and the non-negative curvature of −log p."""
        gradient, precision = self.precision * (point - self.centre), self.precision
        penalty = np.vecdot(gradient.T, (point - self.centre).T)
        for index, table in self.tabulated.items():
            slope, curvature = table.compute_derivatives(point[index])
            penalty -= 2 * table.compute_log_density(point[index])
            precision = precision + np.zeros_like(point)
            gradient[index], precision[index] = -slope, np.maximum(-curvature, 0)
        return penalty, gradient, precision


def fit_variances(
    batch: FitBatch, fit_indices: np.ndarray, priors: Priors, theta: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Maximise the posterior over s and σ from each row of ``theta``, with its log ℓ fixed.

    ``fit_indices`` holds each row's fit. Returns the optima, and their log posteriors up to a
    constant that depends on the numbers of runs and times.
    """
    _, within_squares, run_count = batch.moments
    projection = batch.project_fits(fit_indices, theta[:, 0])
    data = [within_squares[fit_indices], run_count[fit_indices], *projection]
    prior = _VariancePriors(priors)
    optimum, log_posterior = np.empty((2, len(theta))), np.empty(len(theta))
    rows = np.arange(len(theta))
    point = prior.clip_point(theta.T[1:])
    value, step, gain = _compute_newton_step(point, prior, batch.compute_sums, data)
    for iteration in range(_MAX_ITERATIONS + 1):
        # The final step gains less than `tolerance`, so it is accepted without an evaluation.
        trial = prior.clip_point(point + step)
        optimum[:, rows], log_posterior[rows] = trial, value + gain
        [active] = (gain > tolerance).nonzero()
        if not len(active) or iteration == _MAX_ITERATIONS:
            break
        if len(active) < len(rows):
            rows, value, gain = rows[active], value[active], gain[active]
            point, step, trial = point[:, active], step[:, active], trial[:, active]
            data = [array[active] for array in data]
        new_value, new_step, new_gain = _compute_newton_step(trial, prior, batch.compute_sums, data)
        accept = new_value >= value
        point, value = np.where(accept, trial, point), np.where(accept, new_value, value)
        step, gain = np.where(accept, new_step, step / 4), np.where(accept, new_gain, gain / 4)
    log_posterior -= 0.5 * priors.compute_penalty(0, theta[:, 0])
    return np.concatenate([theta[:, :1], optimum.T], axis=1), log_posterior


def _compute_newton_step(
    point: np.ndarray,
    prior: _VariancePriors,
    compute_sums: Callable[..., tuple[np.ndarray, ...]],
    data: list[np.ndarray],
) -> tuple[np.ndarray, ...]:
    """Return the log posterior at ``point`` = (log s, log σ), a step, and its expected gain."""
    within_squares, run_count, *projection = data
    time_count = projection[0].shape[-1]
    if len(run_count) > (chunk_size := max(_CHUNK_VALUES // time_count, 1)):
        chunks = (slice(k, k + chunk_size) for k in range(0, len(run_count), chunk_size))
        chunk_outputs = [
            _compute_newton_step(point[:, chunk], prior, compute_sums, [x[chunk] for x in data])
            for chunk in chunks
        ]
        return tuple(map(np.hstack, zip(*chunk_outputs, strict=True)))
    signal_variance, noise_variance = np.exp(2 * point)
    error_variance = noise_variance / run_count
    log_determinant, p, pp, *q_sums = compute_sums(signal_variance / error_variance, *projection)
    e, pe, ppe = q_sums / error_variance  # at a good fit, e averages 1 for each component
    within_chi_square, within_df = within_squares / noise_variance, (run_count - 1) * time_count
    penalty, prior_gradient, precision = prior.evaluate_at(point)

    cost = log_determinant + time_count * np.log(error_variance) + e + within_chi_square + penalty
    value = -0.5 * cost - within_df * point[1]
    gradient = np.array([pe - p, e - pe + p - time_count + within_chi_square - within_df])
    gradient -= prior_gradient
    is_free = np.where(gradient > 0, point < prior.upper, point > prior.lower)
    gradient *= is_free

    # The negative Hessian is a positive definite matrix minus `rank_one` along log(s/σ). Capping
    # that term ensures ascent, and adding |gradient| damps the step where the surface is flat.
    diagonal = 2 * np.array([ppe, e - 2 * pe + ppe + within_chi_square])
    diagonal = diagonal + precision + np.abs(gradient) / 3 + 1e-9
    cross = 2 * (pe - ppe)
    max_rank_one = (diagonal[0] * diagonal[1] - cross**2) / (diagonal[0] + diagonal[1] + 2 * cross)
    rank_one = np.minimum(cross - 2 * (p - pp), 0.8 * max_rank_one)
    diagonal -= rank_one
    cross = (cross + rank_one) * (is_free[0] & is_free[1])
    determinant = diagonal[0] * diagonal[1] - cross**2
    step = (diagonal[::-1] * gradient - cross * gradient[::-1]) / determinant
    return value, step, 0.5 * np.vecdot(step.T, gradient.T)
