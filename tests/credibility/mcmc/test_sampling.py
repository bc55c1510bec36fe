"""NUTS and the grid quadrature, against a brute-force integral of the same posterior."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import stats

import bayesval as bv
from bayesval.credibility.gp import nuts, sampling
from bayesval.credibility.gp.density import build_log_posterior
from bayesval.credibility.gp.kernels import Kernel, as_kernel
from bayesval.credibility.gp.priors import LOWER_BOUNDS, UPPER_BOUNDS, LogNormal, Priors
from bayesval.credibility.gp.quadrature import find_modes
from bayesval.credibility.gp.spectrum import KernelSpectrum
from tests.dense import compute_log_posterior, compute_moments

pytestmark = pytest.mark.slow

RBF = as_kernel("rbf")
X = np.linspace(-0.5, 0.5, 16)
NOISE = np.random.default_rng(0).normal(size=(3, 16))
SEGMENTS = {
    "replicated": 0.5 + 0.3 * np.sin(5 * X) + 0.05 * NOISE,
    "single run": 0.5 + 0.3 * np.sin(5 * X) + 0.05 * NOISE[:1],
    "all zero": np.zeros((2, 16)),
    # The oscillation is either signal, at a short length scale, or noise, at a long one.
    "two modes": 0.5 + 0.3 * X + 0.03 * np.sin(17 * X) + 0.005 * NOISE[:1],
}


def integrate_posterior(runs, priors, lower=LOWER_BOUNDS, upper=UPPER_BOUNDS, cell_count=50):
    """Return the cell edges and marginal masses of (log ℓ, log s, log σ), from a stacked GP."""
    # Cells in log σ are narrower near `NOISE_FLOOR`, where noise-free data have all their mass.
    fractions = np.linspace(0, 1, cell_count + 1) ** np.array([[1], [1], [2]])
    edges = lower[:, None] + (upper - lower)[:, None] * fractions
    lengths, signal, noise = midpoints = (edges[:, 1:] + edges[:, :-1]) / 2
    x, log_density = np.tile(X, len(runs)), []
    for length in np.exp(lengths):
        values, vectors = np.linalg.eigh(np.exp(-0.5 * ((x[:, None] - x) / length) ** 2))
        variance = np.exp(2 * signal)[:, None, None] * values.clip(0) + np.exp(2 * noise)[:, None]
        log_density.append(
            -0.5 * (np.log(variance) + (runs.ravel() @ vectors) ** 2 / variance).sum(2)
        )
    prior = np.log(np.diff(edges)) - 0.5 * (priors.precision * (midpoints.T - priors.centre) ** 2).T
    log_mass = np.array(log_density) + sum(np.ix_(*prior))
    mass = np.exp(log_mass - log_mass.max())
    return edges, [mass.sum(axis=axes) / mass.sum() for axes in [(1, 2), (0, 2), (0, 1)]]


def assert_matches_posterior(theta, runs, priors):
    """Assert that the empirical CDF of ``theta``, (chain, draw, 3), is within 4 sds of exact."""
    box = [
        edges[(np.flatnonzero(mass > 1e-9)[[0, -1]] + [-1, 2]).clip(0, len(mass))]
        for edges, mass in zip(*integrate_posterior(runs, priors), strict=True)
    ]
    fine_grid = integrate_posterior(runs, priors, *np.transpose(box), cell_count=110)
    for draws, edges, mass in zip(np.moveaxis(theta, 2, 0), *fine_grid, strict=True):
        expected = np.cumsum(mass)
        is_central = (expected > 0.02) & (expected < 0.98)
        is_below, p = draws < edges[1:][is_central, None, None], expected[is_central]
        error = np.sqrt(p * (1 - p) / array_stats.ess(is_below.astype(float), method="mean"))
        # The midpoint rule has an error of 1/24 of the difference between adjacent cells.
        quadrature_error = np.abs(np.diff(mass)).max() / 24
        assert (np.abs(is_below.mean(axis=(1, 2)) - p) < 4 * error + quadrature_error).all()


def sample_runs(runs, sampler_options=(4, 1000, 500, 0.9), advance_progress=lambda fraction: None):
    return sampling.sample_posterior(
        KernelSpectrum(RBF, np.linspace(-0.5, 0.5, runs.shape[1])),
        compute_moments(runs),
        Priors(),
        nuts.SamplerOptions(*sampler_options),
        np.random.default_rng(0),
        advance_progress,
    )


@pytest.mark.parametrize("name", SEGMENTS)
def test_nuts_agrees_with_brute_force(name):
    progress_fractions = []
    theta, diagnostics = sample_runs(SEGMENTS[name], advance_progress=progress_fractions.append)
    assert diagnostics["converged"]
    assert diagnostics["modes"] == 1 + (name == "two modes")
    assert_matches_posterior(theta, SEGMENTS[name], Priors())
    assert sum(progress_fractions) == pytest.approx(1)


@pytest.mark.parametrize("priors", [Priors.flat(), Priors(noise=LogNormal(0.01, 0.3))])
def test_quadrature_agrees_with_brute_force_under_other_priors(priors):
    runs, rng = SEGMENTS["two modes"], np.random.default_rng(0)
    modes = find_modes(KernelSpectrum(RBF, X), compute_moments(runs), priors, rng)
    points = np.concatenate([rng.permutation(m.points)[: round(8000 * m.mass)] for m in modes])
    assert_matches_posterior(rng.permutation(points)[None], runs, priors)


def test_curved_posterior_converges_after_splitting():
    # Noise, or a signal with a very short length scale, explains a single spike equally well.
    spike = np.eye(16)[[6]]
    theta, diagnostics = sample_runs(spike, (2, 400, 200, 0.9))
    assert diagnostics["resampled"]
    assert diagnostics["converged"]
    assert_matches_posterior(theta, spike, Priors())


def test_many_noise_free_runs_converge():
    theta, diagnostics = sample_runs(
        np.tile(np.linspace(0, 1, 30) ** 3, (30, 1)), (2, 500, 300, 0.9)
    )
    assert diagnostics["converged"]
    # The likelihood is proportional to σ^−900, apart from the curve's few degrees of freedom.
    assert (theta[..., 2] - LOWER_BOUNDS[2]).mean() == pytest.approx(1 / 900, rel=0.25)


def test_unconverged_fit_is_resampled_and_thinned():
    theta, diagnostics = sample_runs(SEGMENTS["replicated"], (4, 120, 200, 0.2))
    assert diagnostics["resampled"]
    assert diagnostics["converged"]
    assert theta.shape[:2] == diagnostics["diverging"].shape == (4, 120)
    assert diagnostics["acceptance_rate"].mean() > 0.8


@pytest.mark.parametrize(
    ("kernel", "correlation"),
    [
        (
            as_kernel("matern:3.5"),
            lambda r: np.polyval([1 / 15, 0.4, 1, 1], 7**0.5 * r) / np.exp(7**0.5 * r),
        ),
        (
            Kernel.stationary("rough", lambda r, xp: xp.exp(-xp.sqrt(r))),
            lambda r: np.exp(-(r**0.5)),
        ),
    ],
    ids=["matern", "user-defined"],
)
def test_density_and_gradient_match_dense_oracle_on_uneven_grid(kernel, correlation):
    centre, scale = (
        np.array([0.02, 0.1, -0.1]),
        np.array([[1, 0, 0], [0.3, 0.9, 0], [0.1, -0.2, 1]]),
    )
    x = np.r_[-0.5, np.sort(stats.uniform.rvs(-0.5, size=14, random_state=0)), 0.5]
    runs = SEGMENTS["replicated"]
    density = build_log_posterior(
        KernelSpectrum(kernel, x), compute_moments(runs), Priors(), log_length_sd=0.2
    )
    whitened = nuts.whiten_density(density, centre, scale, LOWER_BOUNDS, UPPER_BOUNDS)

    def compute_expected(z):
        z = centre + scale @ z
        theta = LOWER_BOUNDS + (UPPER_BOUNDS - LOWER_BOUNDS) * stats.logistic.cdf(z)
        return (
            compute_log_posterior(theta, x, runs, Priors(), correlation)
            + stats.logistic.logpdf(z).sum()
        )

    z0, z1 = np.array([[0.1, 0.9, 0.2], [-0.3, 0.7, 0.4]])
    log_ratio = compute_expected(z1) - compute_expected(z0)
    assert whitened(z1)[0] - whitened(z0)[0] == pytest.approx(log_ratio, abs=1e-6)
    gradient = [
        (compute_expected(z0 + step) - compute_expected(z0 - step)) / 2e-5
        for step in 1e-5 * np.eye(3)
    ]
    np.testing.assert_allclose(whitened(z0)[1], gradient, rtol=1e-5)


@pytest.mark.parametrize(
    ("kernel", "use_pymc_priors"),
    [
        ("rbf", False),
        ("matern12", True),
        ("matern:0.8", False),
        ("periodic", False),
        ("linear", True),
        ("user-defined", False),
        ("pymc", True),
    ],
)
def test_density_matches_pymc_model_across_posterior(kernel, use_pymc_priors):
    import pymc as pm
    import pytensor

    priors, names = Priors(), ("log_length_scale", "log_signal", "log_noise")
    if use_pymc_priors:
        priors = Priors(pm.Gamma.dist(2, 4), LogNormal(0.5, np.inf), pm.HalfNormal.dist(0.1))
    kernel_argument = {
        "user-defined": Kernel.stationary("cauchy", lambda r, xp: 1 / (1 + r**2)),
        "pymc": lambda length: pm.gp.cov.Matern52(1, length),
    }.get(kernel, kernel)
    period = {"period": 1.3} if kernel == "periodic" else {}
    runs = SEGMENTS["replicated"]
    runs = (runs - runs.min()) / np.ptp(runs)
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        model = bv.segment_model(runs, X, kernel=kernel_argument, priors=priors, **period)
        model = pm.model.transform.conditioning.remove_value_transforms(model)
        logp, dlogp = model.compile_logp(), model.compile_dlogp([model[name] for name in names])
    fit = (
        KernelSpectrum(as_kernel(kernel_argument), X, times=X, **period),
        compute_moments(runs),
        priors,
    )
    points = np.concatenate([m.points for m in find_modes(*fit, np.random.default_rng(0))])
    density, points = build_log_posterior(*fit, points[:, 0].std()), points[:: len(points) // 20]

    actual = np.array([density(*theta) for theta in points])
    named_points = [dict(zip(names, theta, strict=True)) for theta in points]
    # An error of 1e-5 in the log density is a relative error of at most 1e-5 in any probability.
    assert np.ptp(actual[:, 0] - [logp(point) for point in named_points]) < 1e-5
    np.testing.assert_allclose(actual[:, 1:], [dlogp(point) for point in named_points], atol=1e-3)
