"""The tridiagonal solver for segments with unshared time grids, against the eigenbasis solver."""

import numpy as np
import pymc as pm
import pytest
from scipy.stats import norm

import bayesval as bv
from bayesval.credibility.gp.diagonal import DiagonalBatch
from bayesval.credibility.gp.solver import ACCURATE_OPTIMIZER
from bayesval.credibility.log_likelihood import compute_log_marginal_likelihood
from bayesval.credibility.segmented import batches


def make_uneven_record():
    """Return two channels on an uneven grid with one even interval and a short last segment."""
    rng = np.random.default_rng(0)
    steps = rng.uniform(0.3, 1.7, 495)
    steps[100:160] = 1
    time = steps.cumsum()
    curves = np.stack([np.sin(time / 7), np.cos(time / 3) * time / 200], axis=-1)
    runs = curves + rng.normal(size=(7, *curves.shape)) * [0.05, 0.2]
    return runs[:4], 1.1 * runs[4:], time


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "rbf"},
        {"kernel": "matern:0.8", "priors": "flat"},
        {"kernel": "periodic", "period": 44},
        {"kernel": "polynomial"},
        {"priors": bv.Priors(noise=pm.Gamma.dist(2, 40))},
    ],
    ids=["rbf", "matern", "periodic", "polynomial", "tabulated"],
)
def test_tridiagonal_fit_matches_eigenbasis_optimum_and_curves(options, monkeypatch):
    reference, simulation, time = make_uneven_record()
    actual = bv.validate(reference, simulation, time=time, window=20, **options).analysis.score
    monkeypatch.setattr(batches, "_MAX_TRIDIAGONAL_FITS", 0)
    expected = bv.validate(reference, simulation, time=time, window=20, **options).analysis.score

    def compute_log_posterior(score):
        log_prior = score.options.priors.compute_log_density(score.fit.theta).sum(axis=-1)
        return compute_log_marginal_likelihood(score) + log_prior

    np.testing.assert_allclose(
        compute_log_posterior(actual),
        compute_log_posterior(expected),
        rtol=0,
        atol=ACCURATE_OPTIMIZER.tolerance,
    )

    model, fit = actual.segment_gp, actual.fit
    for (segment, channel), spectrum, moments in model.iter_moments(actual.data, fit):
        mean, sd = DiagonalBatch(spectrum, moments).predict_run(fit.theta[:, segment, channel])
        bands = actual.bands[:, :, slice(*model.edges[segment : segment + 2]), channel]
        centre, _, upper = (bands - fit.origin[channel]) / fit.span[channel]
        np.testing.assert_allclose([centre, upper], [mean, mean + norm.ppf(0.975) * sd], atol=1e-8)
