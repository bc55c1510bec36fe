import numpy as np
import pytest
from scipy.stats import multivariate_normal

from bayesval import InputError, Kernel, LogNormal, Priors
from bayesval.credibility.gp.diagonal import DiagonalBatch
from bayesval.credibility.gp.kernels import as_kernel
from bayesval.credibility.gp.priors import NOISE_FLOOR
from bayesval.credibility.gp.solver import fit_hyperparameters
from bayesval.credibility.gp.spectrum import KernelSpectrum, Moments
from bayesval.credibility.gp.tridiagonal import TridiagonalBatch
from tests.dense import (
    compute_log_posterior,
    compute_moments,
    draw_difficult_segment,
    maximize_multistart,
)


def make_diagonal_batch(kernel, x, moments):
    return DiagonalBatch(KernelSpectrum(as_kernel(kernel), x), moments)


def make_tridiagonal_batch(kernel, x, moments):
    fit_indices = np.arange(len(moments.run_count))[None]
    return TridiagonalBatch(as_kernel(kernel), x[None], np.ones(1), moments, fit_indices)


BATCH_FACTORIES = make_diagonal_batch, make_tridiagonal_batch
parametrize_batch_type = pytest.mark.parametrize("make_batch", BATCH_FACTORIES)


def compute_optimality_gap(x, runs, priors, rng, kernel="rbf", **oracle_options):
    """Return the dense oracle's maximum minus its value at the worse batch type's optimum."""
    batches = (make_batch(kernel, x, compute_moments(runs)) for make_batch in BATCH_FACTORIES)
    optima = [fit_hyperparameters(batch, priors)[0] for batch in batches]

    def evaluate_objective(point):
        return compute_log_posterior(point, x, runs, priors, **oracle_options)

    return maximize_multistart(evaluate_objective, rng) - min(map(evaluate_objective, optima))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_optimum_is_global_on_200_difficult_segments(seed):
    rng = np.random.default_rng([2026, seed])
    assert (
        max(compute_optimality_gap(*draw_difficult_segment(rng), Priors(), rng) for _ in range(50))
        < 0.01
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "priors",
    [
        Priors.flat(),
        Priors(length_scale=LogNormal(0.02, 0.1)),
        Priors(signal=LogNormal(0.05, 0.2), noise=LogNormal(0.2, 0.1)),
    ],
    ids=["flat", "short", "noisy"],
)
def test_optimum_is_global_under_other_priors(priors):
    rng = np.random.default_rng(1)
    assert (
        max(compute_optimality_gap(*draw_difficult_segment(rng), priors, rng) for _ in range(12))
        < 0.01
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "correlation"),
    [
        ("matern12", lambda r: np.exp(-r)),
        ("matern52", lambda r: (1 + 5**0.5 * r + 5 * r * r / 3) * np.exp(-(5**0.5) * r)),
        (Kernel.stationary("cauchy", lambda r, xp: 1 / (1 + r**2)), lambda r: 1 / (1 + r * r)),
    ],
    ids=["matern12", "matern52", "user-defined"],
)
def test_optimum_is_global_for_other_kernels(kernel, correlation):
    rng = np.random.default_rng(2)
    for _ in range(10):
        assert (
            compute_optimality_gap(
                *draw_difficult_segment(rng), Priors(), rng, kernel, correlation=correlation
            )
            < 0.01
        )


def test_dense_oracle_equals_stacked_likelihood_up_to_constant():
    rng = np.random.default_rng(0)
    x, runs = np.linspace(-0.5, 0.5, 7), rng.normal(size=(3, 7))
    stacked_x = np.tile(x, 3)

    def compute_difference(length, signal, noise):
        correlation = np.exp(-0.5 * ((stacked_x[:, None] - stacked_x) / length) ** 2)
        full = multivariate_normal(cov=signal**2 * correlation + noise**2 * np.eye(21))
        theta = np.log([length, signal, noise])
        return full.logpdf(runs.ravel()) - compute_log_posterior(theta, x, runs, Priors.flat())

    assert compute_difference(0.3, 1, 0.5) == pytest.approx(compute_difference(0.1, 0.4, 1.2))


@parametrize_batch_type
@pytest.mark.parametrize(
    "x", [np.linspace(-0.5, 0.5, n) for n in (2, 3, 8, 9)] + [[-0.5, 0.1, 0.5]]
)
def test_prediction_equals_stacked_gp(x, make_batch):
    x = np.array(x)
    runs, stacked_x = np.random.default_rng(0).normal(size=(4, len(x))), np.tile(x, 4)

    def compute_covariance(a, b):
        return 0.7**2 * np.exp(-0.5 * ((a[:, None] - b) / 0.3) ** 2)

    gain = compute_covariance(x, stacked_x) @ np.linalg.inv(
        compute_covariance(stacked_x, stacked_x) + 0.2**2 * np.eye(len(stacked_x))
    )
    variance = np.diag(compute_covariance(x, x) - gain @ compute_covariance(stacked_x, x)) + 0.2**2
    mean, sd = make_batch("rbf", x, compute_moments(runs)).predict_run(np.log([[0.3, 0.7, 0.2]]))
    np.testing.assert_allclose(mean[0], gain @ runs.ravel(), atol=1e-12)
    np.testing.assert_allclose(sd[0] ** 2, variance)


@parametrize_batch_type
def test_fit_is_independent_of_batch(make_batch):
    rng, x = np.random.default_rng(3), np.linspace(-0.5, 0.5, 30)
    means = np.sin(rng.uniform(1, 30, (100, 1)) * x) + rng.normal(0, 0.01, (100, 30))
    moments = Moments(means, rng.uniform(0.001, 1, 100), rng.integers(2, 9, 100).astype(float))
    batched_theta = fit_hyperparameters(make_batch("rbf", x, moments), Priors())
    for k in 0, 63, 64, 99:
        single_theta = fit_hyperparameters(make_batch("rbf", x, moments.select_fits([k])), Priors())
        np.testing.assert_allclose(single_theta[0], batched_theta[k], atol=1e-8)


@pytest.mark.parametrize("priors", [Priors(), Priors.flat()])
@parametrize_batch_type
def test_noise_estimate_equals_floor_for_noise_free_data(priors, make_batch):
    x = np.linspace(-0.5, 0.5, 40)
    [theta] = fit_hyperparameters(
        make_batch("rbf", x, compute_moments(np.sin(3 * x)[None])), priors
    )
    assert np.exp(theta[2]) == pytest.approx(NOISE_FLOOR)


@pytest.mark.slow
@pytest.mark.parametrize("log_step_sd", [0.3, 2])
def test_optimum_is_global_on_very_uneven_times(log_step_sd):
    rng = np.random.default_rng(4)
    for _ in range(15):
        even_x, runs = draw_difficult_segment(rng)
        steps = rng.lognormal(0, log_step_sd, len(even_x) - 1)
        x = np.r_[0, steps.cumsum()] / steps.sum() - 0.5
        runs += np.interp(x, even_x, runs.mean(axis=0)) - runs.mean(axis=0)
        assert compute_optimality_gap(x, runs, Priors(), rng) < 0.01


@parametrize_batch_type
def test_indefinite_kernel_raises(make_batch):
    box, x = Kernel.stationary("box", lambda r, xp: 1.0 * (r < 1)), np.linspace(-0.5, 0.5, 20)
    with pytest.raises(InputError, match="not positive definite"):
        fit_hyperparameters(make_batch(box, x, compute_moments(np.sin(3 * x)[None])), Priors())
