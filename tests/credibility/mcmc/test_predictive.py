"""Predictive draws of MAP results, against dense algebra."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from scipy.linalg import block_diag

import bayesval as bv

TIME = np.arange(16) * 0.5
RUNS = 100 + 20 * np.sin(TIME) + np.random.default_rng(0).normal(0, 4, (5, 16))
DRAW_COUNT = 4000


def assert_normal(draws, mean, covariance):
    """Assert that the whitened draws have standard normal moments, within 5 standard errors."""
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).T)
    assert np.abs(whitened.mean(axis=1)).max() < 5 / np.sqrt(DRAW_COUNT)
    assert np.abs(np.cov(whitened) - np.eye(len(whitened))).max() < 5 * np.sqrt(2 / DRAW_COUNT)


def compute_rbf_kernel(time, length):
    return np.exp(-0.5 * ((time[:, None] - time) / length) ** 2)


def test_posterior_predictive_runs_follow_stacked_gp():
    result = bv.validate(RUNS[:3], RUNS[3:] + 9, time=TIME, window=8)
    fitted = result.segments.sel(side="simulation", segment=1, channel="value")
    draws = result.predictive(DRAW_COUNT)["posterior_predictive"]["simulation"][0, :, :, 8:, 0]

    origin = min(RUNS[:3].min(), RUNS[3:].min() + 9)
    signal = fitted.signal_variance.item() * compute_rbf_kernel(
        np.tile(TIME[8:], 2), fitted.length_scale.item()
    )
    noise = fitted.noise_variance.item() * np.eye(16)
    gain = signal @ np.linalg.inv(signal + noise)
    mean = origin + gain @ (RUNS[3:, 8:] + 9 - origin).ravel()
    assert_normal(draws.to_numpy().reshape(DRAW_COUNT, -1), mean, signal - gain @ signal + noise)


def test_prior_predictive_runs_follow_priors():
    priors = bv.Priors(*(bv.LogNormal(median, 1e-3) for median in (0.25, 0.5, 0.1)))
    result = bv.validate(RUNS[:2], RUNS[2:], time=TIME, priors=priors)
    draws = result.predictive(DRAW_COUNT)["prior_predictive"]["reference"][0].to_numpy()
    covariance = 0.5**2 * compute_rbf_kernel(np.tile(TIME, 2), 0.25 * 7.5) + 0.1**2 * np.eye(32)
    assert_normal(draws.reshape(DRAW_COUNT, -1), RUNS.min(), np.ptp(RUNS) ** 2 * covariance)


def test_singular_prior_is_independent_by_channel_and_uneven_segment():
    time = np.cumsum(np.random.default_rng(2).uniform(0.5, 1.5, 16))
    runs = RUNS[..., None] * [1, -30]
    priors = bv.Priors(*(bv.LogNormal(median, 1e-4) for median in (3, 0.5, 0.01)))
    result = bv.validate(runs[:1], runs[1:], time=time, breaks=[time[6]], priors=priors)
    draws = result.predictive(DRAW_COUNT)["prior_predictive"]["reference"][0, :, 0].to_numpy()
    scaled = (draws - runs.min(axis=(0, 1))) / np.ptp(runs, axis=(0, 1))
    blocks = [
        0.5**2 * compute_rbf_kernel(segment_time, 3 * np.ptp(segment_time))
        for segment_time in (time[:6], time[6:])
    ]
    covariance = block_diag(*blocks, *blocks) + 0.01**2 * np.eye(32)
    assert_normal(scaled.mT.reshape(DRAW_COUNT, -1), 0, covariance)


@pytest.mark.parametrize("priors", ["default", "flat"])
def test_prior_noise_stays_within_its_bounds(priors):
    runs = np.random.default_rng(1).uniform(size=(100, 16))
    draws = bv.validate(runs, runs[0], priors=priors).predictive(500)["prior_predictive"]
    log_noise = np.log(draws["reference"].var("reference_run").mean("time") / np.ptp(runs) ** 2) / 2
    bounds = np.log([1e-4, 10])
    expected = stats.uniform(bounds[0], np.ptp(bounds))
    if priors == "default":
        expected = stats.truncnorm(*(bounds - np.log(0.03)) / 2.5, np.log(0.03), 2.5)
    assert stats.kstest(log_noise.to_numpy().ravel(), expected.cdf).pvalue > 1e-3


def test_predictive_is_identical_after_load_and_leaves_tree_unchanged(tmp_path):
    result = bv.validate(RUNS[0], RUNS[1], time=TIME)
    result.save(tmp_path / "result.nc")
    xr.testing.assert_identical(bv.load(tmp_path / "result.nc").predictive(5), result.predictive(5))
    assert list(result.tree.children) == ["observed_data"]


@pytest.mark.parametrize("draws", [0, 2.5, 10**6, 10**5])
def test_invalid_draw_count_is_rejected(draws):
    with pytest.raises(bv.InputError, match="draws"):
        bv.validate(np.tile(RUNS, 10), np.tile(RUNS[0], 10)).predictive(draws)
