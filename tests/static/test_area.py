import numpy as np
import pytest
from scipy import stats

from bayesval import static
from bayesval.errors import InputError
from tests.static.common import (
    MODEL,
    OBSERVATIONS,
    approx_decimals,
    assert_rate,
    compute_rate_tolerance,
)


def test_area_metric_matches_worked_example():
    result = static.area_metric(OBSERVATIONS, MODEL)
    assert result.statistic == approx_decimals(0.243952)
    assert result.p_value == pytest.approx(0.066, abs=compute_rate_tolerance(0.066, 9_999))
    assert result.bias == pytest.approx(MODEL.cdf(OBSERVATIONS).mean() - 0.5)


@pytest.mark.parametrize(("n", "expected"), [(5, 0.257), (10, 0.182), (20, 0.130)])
def test_critical_value_matches_tabulated_value(n, expected):
    result = static.area_metric(np.arange(n), MODEL, draws=99_999)
    # The quantile's standard error is 0.3%, here and in the expected value.
    assert result.critical_value == pytest.approx(expected, rel=0.017)


def test_critical_value_converges_to_brownian_bridge_quantile(rng):
    # Johnson and Killeen (1983): the 95% point of the integral of |B| is 0.5821.
    result = static.area_metric(rng.normal(10, 0.5, 10_000), MODEL)
    assert 100 * result.critical_value == pytest.approx(0.5821, rel=0.035)


def test_area_equals_wasserstein_distance_of_u_values(rng):
    grid = (np.arange(20_000) + 0.5) / 20_000
    for n in (1, 2, 17):
        means = rng.normal(size=n)
        y = rng.normal(means + 0.5)
        expected = stats.wasserstein_distance(stats.norm.cdf(y - means), grid)
        assert static.area_metric(y, stats.norm(means)).statistic == approx_decimals(expected, 4)


def test_u_values_use_prediction_convolved_with_noise():
    y = np.array([-0.2, 0.5, 3])
    result = static.area_metric(y, stats.expon(), noise=0.5)
    assert result.u == pytest.approx(stats.exponnorm(2, scale=0.5).cdf(y))


@pytest.mark.slow
@pytest.mark.parametrize("n", [5, 10, 20, 1_000])
def test_area_metric_has_nominal_size(n, rng):
    model = stats.Uniform(a=0, b=1)
    assert_rate([static.area_metric(y, model).rejected for y in rng.random((600, n))], 0.05, 9_999)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("observation_shape", "run_shape"),
    [((8,), (9,)), ((1_000,), (8,)), ((300, 1), (300, 2)), ((150, 3), (150, 4))],
)
def test_area_metric_has_nominal_size_with_ties(observation_shape, run_shape, rng):
    def simulate_rejection():
        y, runs = rng.poisson(20, observation_shape), rng.poisson(20, run_shape)
        return static.area_metric(y, runs, draws=1_999).rejected

    assert_rate([simulate_rejection() for _ in range(600)], 0.05, 1_999)


def test_small_samples_cannot_reject():
    assert not static.area_metric([1, 2], [5, 6, 7]).can_reject
    assert static.area_metric([1, 2, 3, 4], [5, 6, 7, 8]).rejected


@pytest.mark.parametrize(("model", "message"), [(10, "no density"), ([10, 10], "all equal")])
def test_area_metric_raises_for_deterministic_prediction(model, message):
    with pytest.raises(InputError, match=message):
        static.area_metric(OBSERVATIONS, model)
