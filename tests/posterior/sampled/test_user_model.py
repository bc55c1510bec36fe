"""A user's PyMC model, whose posterior is known in closed form."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayesval as bv

pytestmark = pytest.mark.slow

TIME, NOISE_SD, PRIOR_SD = np.arange(4.0), 0.5, 10.0
RUNS = np.random.default_rng(0).normal(np.sin(TIME)[:, None] * [1, -1], NOISE_SD, (6, 4, 2))


def build_known_noise_model(runs, time):
    with pm.Model() as model:
        mean = pm.Normal("mean", 0, PRIOR_SD, shape=len(time))
        pm.Deterministic("spread", NOISE_SD + 0 * mean)
        pm.Normal("y", mean, NOISE_SD, observed=pm.Data("runs", runs))
    return model


def compute_exact_posterior(runs):
    variance = 1 / (len(runs) / NOISE_SD**2 + 1 / PRIOR_SD**2)
    return variance * runs.sum(axis=0) / NOISE_SD**2, variance


def compute_exact_elpd():
    elpd = []
    for k, run in enumerate(RUNS):
        mean, variance = compute_exact_posterior(np.delete(RUNS, k, axis=0))
        elpd.append(stats.norm.logpdf(run, mean, np.sqrt(variance + NOISE_SD**2)).sum())
    return elpd


@pytest.fixture(scope="module")
def result():
    return bv.validate(
        RUNS, RUNS[:1] + 1, time=TIME, model=build_known_noise_model, progressbar=False
    )


def test_draws_match_exact_posterior(result):
    draws, (mean, variance) = (
        result.tree["posterior"]["reference_mean"],
        compute_exact_posterior(RUNS),
    )
    assert not result.unconverged
    error = 4 / np.sqrt(result.mcmc["ess_bulk"].min().item())
    np.testing.assert_allclose(draws.mean(["chain", "draw"]), mean, atol=error * variance**0.5)
    np.testing.assert_allclose(draws.std(["chain", "draw"]), variance**0.5, rtol=error)
    assert "simulation_mean" not in result.tree["posterior"]


def test_tree_has_prior_and_log_likelihood_by_run(result):
    tree = result.tree
    mean = tree["posterior"]["reference_mean"].to_numpy()
    terms = stats.norm.logpdf(RUNS, mean[:, :, None], NOISE_SD).sum(axis=(-2, -1))
    np.testing.assert_allclose(tree["log_likelihood"]["reference"], terms)
    np.testing.assert_allclose(
        tree["log_prior"]["reference_mean"], stats.norm.logpdf(mean, 0, PRIOR_SD)
    )
    assert (
        stats.kstest(tree["prior"]["reference_mean"].to_numpy().ravel() / PRIOR_SD, "norm")[1]
        > 1e-3
    )
    assert (
        tree["log_likelihood"]["reference"].dims[2:] == tree["observed_data"]["reference"].dims[:1]
    )


def test_every_variable_has_method_attribute(result):
    for name, group in result.tree.children.items():
        if name != "observed_data":
            assert all(variable.attrs["method"] for variable in group.data_vars.values())
    assert result.tree["posterior"]["reference_mean"].attrs == {
        "method": "NUTS",
        "converged": "yes",
    }
    assert result.tree["calibrated"]["credibility"].attrs["converged"] == "no sampler"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("refit", [False, True])
def test_loo_matches_exact_elpd(result, refit):
    table = result.loo(refit)
    assert (table["refitted"] == refit).all()
    # The log of a mean of 4,000 weights whose coefficient of variation is about 2.
    np.testing.assert_allclose(table["elpd"], compute_exact_elpd(), atol=0.15)
    if not refit:
        arviz_loo = az.loo(result.tree, var_name="reference", pointwise=True)
        np.testing.assert_allclose(arviz_loo.elpd_i, table["elpd"], atol=0.02)


def test_predictive_runs_match_exact_distribution(result):
    tree, (mean, variance) = result.predictive(300), compute_exact_posterior(RUNS)
    draws = tree["posterior_predictive"]["reference"]
    assert draws.shape == (1, 300, *RUNS.shape)
    z = (draws[0, :, 0] - mean) / np.sqrt(variance + NOISE_SD**2)
    assert stats.kstest(z.to_numpy().ravel(), "norm").pvalue > 1e-3
    assert tree["prior_predictive"]["reference"].std() == pytest.approx(PRIOR_SD, rel=0.06)
    assert (tree["posterior_predictive"]["simulation"] == RUNS[:1] + 1).all()


def test_draws_are_reproducible(result):
    repeated = bv.validate(
        RUNS, RUNS[:1] + 1, time=TIME, model=build_known_noise_model, progressbar=False
    )
    assert repeated.tree.identical(result.tree)


def test_model_of_standardised_flattened_runs_gives_data_units():
    def build_standardised_model(runs, time):
        with pm.Model() as model:
            mean, spread = pm.Normal("mean", 500, 100, shape=4), pm.HalfNormal("spread", 100)
            centres = pm.math.concatenate([(mean - 500) / 50] * len(runs))
            pm.Normal("y", centres, spread / 50, observed=(runs.ravel() - 500) / 50)
        return model

    runs = 500 + 100 * RUNS[..., 0]
    result = bv.validate(
        runs, runs[0], time=TIME, model=build_standardised_model, progressbar=False
    )
    tree = result.predictive(100)
    mean, spread = (tree["posterior"][f"reference_{n}"].to_numpy().mT for n in ("mean", "spread"))
    expected = stats.norm.logpdf(runs, mean, spread).sum(axis=-1)
    np.testing.assert_allclose(tree["log_likelihood"]["reference"], expected)
    assert tree["posterior_predictive"]["reference"].mean() == pytest.approx(runs.mean(), abs=6)


def test_transformed_variable_outside_likelihood_is_drawn_from_prior():
    def build_model(runs, time):
        with pm.Model() as model:
            mean = pm.Normal("mean", 0, PRIOR_SD, shape=len(time))
            pm.HalfNormal("spread", 2)
            pm.Normal("y", mean, NOISE_SD, observed=pm.Data("runs", runs))
        return model

    result = bv.validate(
        RUNS[..., 0], RUNS[0, :, 0], time=TIME, model=build_model, progressbar=False
    )
    spread = result.tree["posterior"]["reference_spread"].isel(time=0).to_numpy().ravel()
    assert stats.kstest(spread / 2, "halfnorm").pvalue > 1e-3


def make_invalid_builder(defect):
    def build_model(runs, time):
        with pm.Model() as model:
            level = pm.Poisson("level", 1) if defect == "discrete" else pm.Normal("level")
            pm.Deterministic("mean", level + np.zeros(len(time) + (defect == "wrong length")))
            pm.Deterministic("sd" if defect == "no spread" else "spread", 1 + 0 * level)
            if defect != "unobserved":
                pm.Normal("y", level, 1, observed=runs)
        return None if defect == "no model" else model

    return build_model


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (make_invalid_builder("no model"), "must return a pymc.Model"),
        (make_invalid_builder("no spread"), "no variable named spread"),
        (make_invalid_builder("unobserved"), "no likelihood"),
        (make_invalid_builder("discrete"), "cannot sample level"),
        (make_invalid_builder("wrong length"), "each of the 4 times"),
        (build_known_noise_model(RUNS[..., 0], TIME), "not the model itself"),
    ],
)
def test_invalid_model_is_rejected(model, message):
    with pytest.raises(bv.InputError, match=message):
        bv.validate(RUNS[..., 0], RUNS[0, :, 0], time=TIME, model=model)
