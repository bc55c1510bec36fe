"""The components of the jackknife, on statistics with closed-form sampling distributions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import bayesval as bv
from bayesval.credibility.consistency import get_component_functions
from bayesval.data.resamples import Resamples
from bayesval.inference.jackknife import compute_jackknife
from bayesval.metrics.empirical import EmpiricalModel
from bayesval.options import Options
from tests.result_builders import align_simulations

DRAW_COUNT = 100_000
RNG = np.random.default_rng(0)


def draw_jackknife(evaluate, reference, simulation):
    [data] = align_simulations(reference, {"simulation": simulation})
    observed = evaluate(Resamples.from_observed(data))[0]

    def sum_values(values):
        return values.sum(axis=(-3, -2, -1))

    jackknife = compute_jackknife(
        data, evaluate, observed, Options(draws=DRAW_COUNT // 4), "a", sum_values
    )
    return jackknife.draw_values(sum_values, observed).ravel()


def make_resample_statistic(function):
    return lambda resamples: EmpiricalModel(0).evaluate_resamples([function], resamples)


def assert_frequency(events, expected):
    assert np.mean(events) == pytest.approx(expected, abs=4 * (expected / DRAW_COUNT) ** 0.5)


@pytest.mark.parametrize(("n", "m"), [(3, 3), (2, 9), (6, 4)])
def test_difference_of_means_has_welch_interval(n, m):
    reference, simulation = RNG.normal(size=(n, 12)), RNG.normal(size=(m, 12))
    bias = make_resample_statistic(lambda r, s, time: (s.mean - r.mean).mean(axis=-1))
    draws = draw_jackknife(bias, reference, simulation)
    welch = stats.ttest_ind(simulation.mean(axis=1), reference.mean(axis=1), equal_var=False)
    low, high = welch.confidence_interval(0.98)
    assert_frequency(draws < low, 0.01)
    assert_frequency(draws > high, 0.01)


def test_scatter_perturbation_is_one_standard_error_of_chi_square():
    reference = RNG.normal(size=(5, 1)) + np.arange(12.0)  # rank 1, so 4 degrees of freedom
    draws = draw_jackknife(get_scatter_inflation, reference, reference[0])
    wider, narrower = np.sqrt(4 / stats.chi2.ppf(stats.norm.cdf([-1, 1]), 4))
    assert_frequency(draws > wider, stats.norm.sf(1))
    assert_frequency(draws < narrower, stats.norm.sf(1))


def get_scatter_inflation(resamples):
    inflation = resamples.scatter_inflation
    return np.ones((1, 1, 1, 1)) if inflation is None else inflation[0][:, None, None, None]


@pytest.mark.parametrize("bound", [0, 1])
@pytest.mark.parametrize(
    ("noise", "is_heavy_tailed"),
    [(stats.uniform(), False), (stats.laplace(), True)],
    ids=["light", "heavy"],
)
def test_extreme_has_sd_of_run_peaks_times_tail_factor(bound, noise, is_heavy_tailed):
    reference = noise.rvs((8, 200), random_state=1)

    def get_range_extension(resamples):
        extension = resamples.range_extension
        return np.zeros((1, 1, 1, 1)) if extension is None else extension[bound][:, None, :, None]

    kurtosis = stats.kurtosis(reference - reference.mean(axis=0), axis=None, fisher=False)
    assert (kurtosis > 4) == is_heavy_tailed
    peaks = reference.max(axis=1) if bound else reference.min(axis=1)
    expected = peaks.std(ddof=1) * (np.sqrt(kurtosis / 3) if is_heavy_tailed else 1)
    actual = draw_jackknife(get_range_extension, reference, reference.mean(axis=0)).std()
    assert actual == pytest.approx(expected, rel=4 / (2 * DRAW_COUNT) ** 0.5)


def test_range_extension_is_equivalent_to_extreme_value_in_another_segment():
    sides = np.array(bv.studies.sine().draw(4))
    score = bv.validate(*sides).analysis.score
    extension = np.array([0.5, 2.0]).reshape(2, 1, 1)
    perturbed = replace(Resamples.from_observed(score.data), range_extension=extension)
    actual = score.segment_gp.evaluate_resamples(get_component_functions(0.95), perturbed)[0, :, 0]
    ramp = np.broadcast_to(np.linspace(sides.min() - 0.5, sides.max() + 2, 50), (2, 4, 50))
    expected = bv.validate(*np.concatenate([sides, ramp], axis=2)).analysis.score.components[:-1, 0]
    np.testing.assert_allclose(actual, expected, atol=1e-6)
    assert np.abs(actual - score.components[:, 0]).max() > 0.01
