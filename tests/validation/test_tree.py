"""The variables of `Result.tree` and their attributes."""

import warnings

import arviz as az
import numpy as np
import pytest

import bayesval as bv


def test_non_mcmc_draws_have_no_r_hat():
    result = bv.validate(*bv.studies.sine().draw(5))
    posterior = result.tree["posterior"].to_dataset()
    assert all(variable.attrs["converged"] == "no sampler" for variable in posterior.values())
    assert all(variable.attrs["method"] for variable in posterior.values())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert np.isnan(az.rhat(posterior, var_names=["credibility"])["credibility"])
    np.testing.assert_array_equal(posterior["credibility"][0], result.draws.ravel())


@pytest.mark.parametrize("seed", range(5))
def test_score_draws_have_no_point_mass_at_bounds(seed):
    scenario = bv.studies.sine()
    runs = scenario.draw(3, random_seed=seed)[0]
    result = bv.validate(runs, runs.mean(axis=0), time=scenario.time)
    for name in "credibility", "segment_credibility", "mean_consistency", "range_consistency":
        draws = result.tree["posterior"][name].to_numpy()
        assert draws.min() > 0
        assert draws.max() < 1
