"""Likelihoods and priors for ArviZ, against dense algebra and numerical integration."""

import numpy as np
import pytest
import xarray as xr
from scipy import special, stats

import bayesval as bv
from bayesval.credibility.gp.model import pm
from bayesval.credibility.gp.priors import LOWER_BOUNDS, UPPER_BOUNDS
from bayesval.credibility.log_likelihood import (
    build_likelihood_groups,
    compute_held_out_log_density,
    compute_log_marginal_likelihood,
)
from tests.dense import compute_stacked_log_density
from tests.samples import SAMPLES

pytestmark = pytest.mark.slow

TIME = 5 + 0.25 * np.arange(20)
RUNS = (np.sin(TIME)[:, None] + np.random.default_rng(0).normal(0, 0.1, (7, 20, 2))) * [1, 300]
OPTIONS = {"inference": "mcmc", "chains": 2, "draws": 400, "tune": 200, "progressbar": False}
PARAMETER_NAMES = "length_scale", "signal_variance", "noise_variance"


@pytest.fixture(scope="module")
def result():
    return bv.validate(RUNS[:4], RUNS[4:], time=TIME, window=10, **OPTIONS)


def compute_dense_log_density(runs, time, fitted):
    """Return the log density of ``runs`` minus the GP's mean, with ``fitted`` in data units."""
    length, signal, noise = (fitted[name].item() for name in PARAMETER_NAMES)
    return compute_stacked_log_density(
        runs, np.exp(-0.5 * ((time[:, None] - time) / length) ** 2), signal, noise
    )


def test_marginal_likelihood_of_format_1_file_is_in_data_units():
    loaded = bv.load(SAMPLES / "format-1" / "small.nc")
    actual = compute_log_marginal_likelihood(loaded.analysis.score)
    edges = loaded.analysis.score.segment_gp.edges
    origin = np.concatenate(loaded.campaign.values).min(axis=(0, 1))
    for side, segment, channel in np.ndindex(actual.shape):
        times = slice(*edges[segment : segment + 2])
        runs = loaded.campaign.values[side][:, times, channel] - origin[channel]
        fitted = loaded.segments.isel(side=side, segment=segment, channel=channel)
        expected = compute_dense_log_density(runs, loaded.campaign.time[times], fitted)
        assert actual[side, segment, channel] == pytest.approx(expected, abs=1e-6)


def test_run_log_likelihood_is_conditional_on_other_runs(result):
    actual = build_likelihood_groups(result.analysis.score)["log_likelihood"]
    runs = (RUNS - RUNS.min(axis=(0, 1)))[4:]
    assert actual["reference"].dims == ("chain", "draw", "reference_run")
    assert actual["simulation_run"].equals(result.tree["observed_data"]["simulation_run"])
    expected = np.zeros(3)
    for run, segment, channel in np.ndindex(3, 2, 2):
        times = slice(10 * segment, 10 * segment + 10)
        draw = result.mcmc.isel(chain=1, draw=7, side=1, segment=segment, channel=channel)
        all_runs = runs[:, times, channel]
        expected[run] += compute_dense_log_density(all_runs, TIME[times], draw)
        expected[run] -= compute_dense_log_density(
            np.delete(all_runs, run, axis=0), TIME[times], draw
        )
    # Each of the four length scales is rounded by up to 0.2%.
    np.testing.assert_allclose(actual["simulation"][1, 7], expected, atol=0.01)


def test_prior_groups_match_posterior_names_and_shapes(result):
    actual, span = build_likelihood_groups(result.analysis.score), np.ptp(RUNS[..., 1])
    units = [(2.25, 1), (span, 2), (span, 2)]
    for k, (name, prior, (unit, power)) in enumerate(
        zip(PARAMETER_NAMES, bv.Priors(), units, strict=True)
    ):
        bounds = (
            np.array([LOWER_BOUNDS[k], UPPER_BOUNDS[k]]) - np.log(prior.median)
        ) / prior.spread
        distribution = stats.truncnorm(
            *bounds, power * np.log(prior.median * unit), power * prior.spread
        )
        prior_draws, density = actual["prior"][name], actual["log_prior"][name]
        assert prior_draws.sizes == density.sizes == result.tree["posterior"][name].sizes
        assert (
            stats.kstest(np.log(prior_draws[..., 1]).to_numpy().ravel(), distribution.cdf).pvalue
            > 1e-3
        )
        np.testing.assert_allclose(
            density[..., 1], distribution.logpdf(np.log(result.mcmc[name][..., 1]))
        )


def test_side_with_identical_runs_is_omitted():
    result = bv.validate(RUNS[:3, :10, 0], RUNS[3, :10, 0], **OPTIONS)
    assert list(build_likelihood_groups(result.analysis.score)["log_likelihood"]) == ["reference"]
    with pytest.raises(bv.InputError, match="runs do not differ"):
        compute_held_out_log_density(result.analysis.score, 1, 0)
    with pytest.raises(bv.InputError, match="run must be below 3"):
        compute_held_out_log_density(result.analysis.score, 0, 3)


def test_loaded_result_has_identical_groups(result, tmp_path):
    result.save(tmp_path / "result.nc")
    loaded = build_likelihood_groups(bv.load(tmp_path / "result.nc").analysis.score)
    for name, group in build_likelihood_groups(result.analysis.score).items():
        xr.testing.assert_identical(loaded[name], group)


def integrate_log_evidence(runs, time, distributions, log_bounds, cell_counts=(60, 100, 100)):
    """Return the log evidence of normalised runs, by the midpoint rule in log hyperparameters."""
    grids = [
        low + (high - low) * (np.arange(n) + 0.5) / n
        for (low, high), n in zip(log_bounds, cell_counts, strict=True)
    ]
    x, (signal, noise), terms = np.tile(time / np.ptp(time), len(runs)), np.exp(grids[1:]), []
    for length in np.exp(grids[0]):
        values, vectors = np.linalg.eigh(np.exp(-0.5 * ((x[:, None] - x) / length) ** 2))
        variance = signal[:, None, None] ** 2 * values.clip(0) + noise[:, None] ** 2
        cost = np.log(2 * np.pi * variance) + (runs.ravel() @ vectors) ** 2 / variance
        terms.append(-0.5 * cost.sum(axis=2))
    priors = [
        distribution.logpdf(np.exp(u)) + u + np.log(u[1] - u[0])
        for distribution, u in zip(distributions, grids, strict=True)
    ]
    return special.logsumexp(np.array(terms) + sum(np.ix_(*priors)))


DEFAULT_PRIORS = [stats.lognorm(prior.spread, scale=prior.median) for prior in bv.Priors()]
WIDE_BOUNDS = [(-4, 3), (-4, 4), (-4.5, -1)]


@pytest.mark.parametrize(
    ("priors", "distributions", "log_bounds"),
    [
        ("default", DEFAULT_PRIORS, WIDE_BOUNDS),
        (
            bv.Priors(pm.Gamma.dist(2, 4), noise=pm.HalfNormal.dist(0.02)),
            [stats.gamma(2, scale=0.25), DEFAULT_PRIORS[1], stats.halfnorm(scale=0.02)],
            WIDE_BOUNDS,
        ),
        (  # the posterior is concentrated at a bound of each prior
            bv.Priors(*(pm.Uniform.dist(*bounds) for bounds in [(1, 2), (0.05, 0.2), (0.06, 0.1)])),
            [stats.uniform(1, 1), stats.uniform(0.05, 0.15), stats.uniform(0.06, 0.04)],
            np.log([(1, 2), (0.05, 0.2), (0.06, 0.1)]),
        ),
    ],
    ids=["default", "mixed", "bounded"],
)
def test_held_out_log_density_matches_numerical_integration(priors, distributions, log_bounds):
    runs = RUNS[..., 1]
    result = bv.validate(runs[:4], runs[4:], time=TIME, window=10, priors=priors)
    scaled, expected = (runs[4:] - runs.min()) / np.ptp(runs), -20 * np.log(np.ptp(runs))
    for times in slice(10), slice(10, 20):
        expected += integrate_log_evidence(scaled[:, times], TIME[times], distributions, log_bounds)
        expected -= integrate_log_evidence(
            scaled[::2, times], TIME[times], distributions, log_bounds
        )
    assert compute_held_out_log_density(result.analysis.score, 1, 1) == pytest.approx(
        expected, abs=0.01
    )


def test_nuts_with_pymc_kernel_and_priors_matches_numerical_integration():
    runs, time = RUNS[:4, :10, 0], TIME[:10]
    priors = bv.Priors(pm.Gamma.dist(2, 4), pm.Uniform.dist(0.05, 0.4))
    options = {"kernel": lambda ls: 2 * pm.gp.cov.ExpQuad(1, ls), "priors": priors} | OPTIONS
    result = bv.validate(runs, runs[0], time=time, **options)
    assert result.unconverged == []
    distributions = stats.gamma(2, scale=0.25), stats.uniform(0.05, 0.35), DEFAULT_PRIORS[2]
    log_bounds = np.array([WIDE_BOUNDS[0], np.log([0.05, 0.4]), WIDE_BOUNDS[2]])
    scaled = (runs - runs.min()) / np.ptp(runs)
    log_evidence = integrate_log_evidence(scaled, time, distributions, log_bounds)
    fit = result.mcmc.isel(side=0, segment=0, channel=0)
    normalised_draws = (
        fit.length_scale / 2.25,
        *(fit[name] ** 0.5 / np.ptp(runs) for name in PARAMETER_NAMES[1:]),
    )
    for k, draws in enumerate(normalised_draws):
        lower_half = log_bounds.copy()
        lower_half[k, 1] = np.log(np.median(draws))
        probability = np.exp(
            integrate_log_evidence(scaled, time, distributions, lower_half) - log_evidence
        )
        assert probability == pytest.approx(0.5, abs=4 * 0.5 / fit.ess_bulk.item() ** 0.5)


def test_arviz_loo_matches_exact_refit():
    import arviz as az

    runs = np.sin(TIME[:10]) + np.random.default_rng(1).normal(0, 0.1, (12, 10))
    result = bv.validate(runs, runs[0], **OPTIONS)
    tree = xr.DataTree.from_dict(
        {"posterior": result.mcmc[list(PARAMETER_NAMES)]}
        | build_likelihood_groups(result.analysis.score)
    )
    loo = az.loo(tree, pointwise=True)
    log_likelihood = build_likelihood_groups(result.analysis.score)["log_likelihood"]["reference"]
    weights = np.exp(log_likelihood.min(["chain", "draw"]) - log_likelihood)
    error = weights.std(["chain", "draw"]) / weights.mean(["chain", "draw"])
    error /= result.mcmc["ess_bulk"][0].item() ** 0.5
    for run in 0, 5, 11:
        assert compute_held_out_log_density(result.analysis.score, 0, run) == pytest.approx(
            loo.elpd_i[run].item(), abs=4 * error[run].item()
        )
