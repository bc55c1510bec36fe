"""Dense linear algebra oracles that share no code with the solver, and difficult test segments."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

from bayesval.credibility.gp.priors import LOWER_BOUNDS, UPPER_BOUNDS
from bayesval.credibility.gp.spectrum import Moments


def compute_moments(runs):
    mean = runs.mean(axis=0)
    return Moments(mean[None], np.array([((runs - mean) ** 2).sum()]), np.array([len(runs)], float))


def compute_log_posterior(theta, x, runs, priors, correlation=lambda r: np.exp(-(r**2) / 2)):
    """Return the unnormalised log posterior, from a Cholesky factor for the mean over runs."""
    (length, signal, noise), (run_count, time_count) = np.exp(theta), runs.shape
    mean = runs.mean(axis=0)
    covariance = signal**2 * correlation(
        np.abs(x[:, None] - x) / length
    ) + noise**2 / run_count * np.eye(time_count)
    try:
        factor = cho_factor(covariance, check_finite=False)
    except np.linalg.LinAlgError:
        return -1e12
    return (
        -mean @ cho_solve(factor, mean, check_finite=False) / 2
        - np.log(np.diag(factor[0])).sum()
        - (run_count - 1) * time_count * np.log(noise)
        - ((runs - mean) ** 2).sum() / (2 * noise**2)
        - priors.precision @ (theta - priors.centre) ** 2 / 2
    )


def maximize_multistart(objective, rng, start_count=10, support=(LOWER_BOUNDS, UPPER_BOUNDS)):
    bounds = list(zip(*support, strict=True))
    initial_points = rng.uniform([-5, -3, -8], [1, 1, -1], size=(start_count, 3)).clip(*support)
    return max(-minimize(lambda t: -objective(t), x0, bounds=bounds).fun for x0 in initial_points)


def compute_stacked_log_density(runs, correlation, signal_variance, noise_variance):
    """Return the joint log density of ``runs``, (run, time), given their times' ``correlation``."""
    covariance = signal_variance * np.kron(np.ones((len(runs),) * 2), correlation)
    covariance += noise_variance * np.eye(runs.size)
    return multivariate_normal(cov=covariance).logpdf(runs.ravel())


def draw_difficult_segment(rng):
    """Return scaled times and normalised runs: a noisy wave, step, ramp, pulse or constant."""
    time_count, run_count = rng.choice([10, 20, 35, 50]), rng.choice([1, 2, 3, 5, 10, 30])
    x = np.linspace(-0.5, 0.5, time_count)
    if rng.random() < 0.25:
        x[1:-1] += rng.uniform(-0.45, 0.45, time_count - 2) / time_count
    wave = np.sin(2 * np.pi * rng.uniform(0.3, time_count / 3) * x + rng.uniform(0, 6))
    shapes = [
        wave,
        np.sin(4 * x + rng.uniform(0, 6)) + 10 ** rng.uniform(-3, 0) * wave,
        1.0 * (x > rng.uniform(-0.4, 0.4)),
        rng.normal() * x,
        np.maximum(x - rng.uniform(-0.3, 0.3), 0),
        np.exp(-(((x - rng.uniform(-0.4, 0.4)) / rng.uniform(0.02, 0.3)) ** 2)),
        np.zeros(time_count),
    ]
    runs = 0.4 * shapes[rng.integers(len(shapes))] + rng.choice([0, 0.5])
    runs = runs * (1 + rng.choice([0, 0, 0.01, 0.2]) * rng.normal(size=(run_count, 1)))
    return x, runs + 10 ** rng.uniform(-6, -0.7) * rng.normal(size=(run_count, time_count))
