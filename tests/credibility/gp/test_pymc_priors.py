"""PyMC distributions as priors, against SciPy's densities and dense linear algebra."""

import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import bayesval as bv
from bayesval.credibility.gp.diagonal import DiagonalBatch
from bayesval.credibility.gp.kernels import as_kernel
from bayesval.credibility.gp.model import pm
from bayesval.credibility.gp.priors import LOWER_BOUNDS, UPPER_BOUNDS
from bayesval.credibility.gp.solver import fit_hyperparameters
from bayesval.credibility.gp.spectrum import KernelSpectrum
from tests.dense import (
    compute_log_posterior,
    compute_moments,
    draw_difficult_segment,
    maximize_multistart,
)

pytestmark = pytest.mark.slow

DISTRIBUTIONS = {
    "gamma": (pm.Gamma.dist(2, 4), stats.gamma(2, scale=1 / 4)),
    "inverse gamma": (pm.InverseGamma.dist(5, 1), stats.invgamma(5)),
    "half-normal": (pm.HalfNormal.dist(0.1), stats.halfnorm(scale=0.1)),
    "uniform": (pm.Uniform.dist(0.05, 0.2), stats.uniform(0.05, 0.15)),
    "beta": (pm.Beta.dist(2, 3), stats.beta(2, 3)),
    "narrow": (pm.LogNormal.dist(-1, 0.001), stats.lognorm(0.001, scale=np.exp(-1))),
    "laplace": (pm.Laplace.dist(0.3, 0.02), stats.laplace(0.3, 0.02)),
    "cauchy": (pm.Cauchy.dist(0.1, 0.003), stats.cauchy(0.1, 0.003)),
}
REFERENCE, SIMULATION = (side[:, :24] for side in bv.studies.sine().draw(4))


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_tabulated_prior_equals_truncated_distribution(name):
    pymc_distribution, scipy_distribution = DISTRIBUTIONS[name]
    table = bv.Priors(noise=pymc_distribution).noise
    lower_cdf, upper_cdf = scipy_distribution.cdf(np.exp([LOWER_BOUNDS[2], UPPER_BOUNDS[2]]))
    probabilities = np.linspace(0.0005, 0.9995, 500)
    scales = scipy_distribution.ppf(lower_cdf + probabilities * (upper_cdf - lower_cdf))
    expected = scipy_distribution.logpdf(scales) + np.log(scales / (upper_cdf - lower_cdf))
    np.testing.assert_allclose(table.compute_log_density(np.log(scales)), expected, atol=2e-5)
    np.testing.assert_allclose(
        scipy_distribution.cdf(np.exp(table.compute_quantile(probabilities))),
        scipy_distribution.cdf(scales),
        atol=2e-5,
    )


def compute_optimality_gap(names, rng):
    """Return the dense oracle's maximum, under SciPy's priors, minus its value at the solver's."""
    x, runs = draw_difficult_segment(rng)
    priors = bv.Priors(*(DISTRIBUTIONS[name][0] for name in names))
    [theta] = fit_hyperparameters(
        DiagonalBatch(KernelSpectrum(as_kernel("rbf"), x), compute_moments(runs)), priors
    )

    def evaluate_objective(point):
        prior = sum(
            DISTRIBUTIONS[n][1].logpdf(np.exp(u)) + u for n, u in zip(names, point, strict=True)
        )
        return compute_log_posterior(point, x, runs, bv.Priors.flat()) + max(prior, -1e12)

    return maximize_multistart(evaluate_objective, rng, 5, priors.bounds) - evaluate_objective(
        theta
    )


@pytest.mark.parametrize(
    "names",
    [
        ("inverse gamma", "gamma", "half-normal"),
        ("uniform", "uniform", "uniform"),
        ("beta", "cauchy", "beta"),
        ("cauchy", "narrow", "cauchy"),
        ("laplace", "laplace", "gamma"),
    ],
    ids=", ".join,
)
def test_optimum_is_global_under_pymc_priors(names):
    rng = np.random.default_rng(0)
    assert max(compute_optimality_gap(names, rng) for _ in range(4)) < 0.01


def test_pymc_lognormal_matches_built_in_prior():
    mixed = bv.Priors(
        pm.LogNormal.dist(np.log(0.3), 1.5), noise=pm.LogNormal.dist(np.log(0.03), 2.5)
    )
    expected, actual = (bv.validate(REFERENCE, SIMULATION, priors=p) for p in ("default", mixed))
    # Each optimisation stops within 0.03 posterior sds of the mode.
    np.testing.assert_allclose(
        actual.analysis.score.fit.theta, expected.analysis.score.fit.theta, atol=0.03
    )
    assert actual.interval() == pytest.approx(expected.interval(), abs=2e-3)


def test_prior_predictive_noise_follows_prior():
    runs = np.random.default_rng(1).uniform(size=(100, 16))
    result = bv.validate(runs, runs[0], priors=bv.Priors(noise=DISTRIBUTIONS["gamma"][0]))
    draws = result.predictive(500)["prior_predictive"]["reference"]
    noise = np.sqrt(draws.var("reference_run", ddof=1).mean("time")) / np.ptp(runs)
    assert stats.kstest(noise.to_numpy().ravel(), DISTRIBUTIONS["gamma"][1].cdf).pvalue > 1e-3


def test_segment_model_has_prior_and_starts_at_map():
    import pytensor

    pymc_distribution, scipy_distribution = DISTRIBUTIONS["uniform"]
    result = bv.validate(REFERENCE, SIMULATION, priors=bv.Priors(signal=pymc_distribution))
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        model = bv.segment_model(result)
        variable = model["log_signal"]
        density = pm.logp(variable, np.log([0.04, 0.1])).eval()
        draws = np.exp(pm.draw(variable, 300, random_seed=0))
        [value] = model.replace_rvs_by_values([variable])
        start = model.compile_fn(value, inputs=model.value_vars, on_unused_input="ignore")
        assert start(model.initial_point()) == pytest.approx(
            result.analysis.score.fit.theta[0, 0, 0, 1], abs=2e-6
        )
    np.testing.assert_allclose(
        density, scipy_distribution.logpdf([0.04, 0.1]) + np.log(0.1), atol=1e-5
    )
    assert stats.kstest(draws, scipy_distribution.cdf).pvalue > 1e-3


def test_loaded_result_restores_priors_without_importing_pymc(tmp_path):
    result = bv.validate(REFERENCE, SIMULATION, priors=bv.Priors(DISTRIBUTIONS["gamma"][0]))
    result.save(tmp_path / "result.nc")
    loaded = bv.load(tmp_path / "result.nc")
    xr.testing.assert_identical(loaded.predictive(5), result.predictive(5))
    recorded = loaded.analysis.options.to_record()["priors"]["length_scale"]
    assert recorded["distribution"] == "Gamma"
    assert recorded["median"] == pytest.approx(DISTRIBUTIONS["gamma"][1].median(), abs=1e-4)
    code = "import sys, bayesval as bv; bv.load('result.nc').predictive(5); print(*sys.modules)"
    process = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert {"xarray", "pymc"} & set(process.stdout.split()) == {"xarray"}


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (stats.gamma(2), "must be a bayesval.LogNormal or a PyMC distribution"),
        (pm.Poisson.dist(2), "must be a continuous distribution"),
        (pm.Censored.dist(pm.Normal.dist(0.3, 0.1), 0.1, 0.5), "must be a continuous distribution"),
        (pm.Gamma.dist([2, 3], 1), "must be a scalar distribution"),
        (pm.Gamma.dist(2, pm.Gamma.dist(2, 2)), "must have constant parameters"),
        (pm.Gamma.dist(-1, 1), "cannot be evaluated"),
        (pm.Normal.dist(50, 1), "has probability below 0.001 .* on the normalised scale"),
        (pm.Uniform.dist(20, 30), "has probability below 0.001"),
        (pm.Beta.dist(0.5, 0.5), "must have a finite density at 1"),
        (pm.NormalMixture.dist([0.5, 0.5], [0.1, 0.5], 0.02), "must be unimodal"),
        (
            bv.Priors(DISTRIBUTIONS["gamma"][0]).length_scale,
            "was tabulated for another hyperparameter",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_prior_raises(prior, message):
    with pytest.raises(bv.InputError, match=f"priors.noise {message}"):
        bv.Priors(noise=prior)
