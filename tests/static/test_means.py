import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.power import TTestPower

from bayesval import static
from bayesval.errors import InputError
from tests.static.common import (
    MODEL,
    OBSERVATIONS,
    approx_decimals,
    assert_rate,
    assert_rate_at_most,
)


def test_mean_tests_match_worked_example():
    z, t = static.z_test(OBSERVATIONS, MODEL), static.t_test(OBSERVATIONS, MODEL)
    assert (z.statistic, z.p_value) == approx_decimals((1.788854, 0.073638))
    assert (t.statistic, t.p_value) == approx_decimals((2.348881, 0.078611))
    assert static.z_power(0.5, 0.5, 5) == approx_decimals(0.608779)
    assert static.t_power(0.5, 0.5, 5) == approx_decimals(0.401390)


def test_t_test_matches_scipy(rng):
    y, runs = rng.normal(size=(30, 6)), rng.normal(0, 3, (30, 9))
    assert static.t_test(y, 0.3).p_value == pytest.approx(stats.ttest_1samp(y, 0.3, axis=1).pvalue)
    welch = stats.ttest_ind(y, runs, axis=1, equal_var=False)
    assert static.t_test(y, runs).p_value == pytest.approx(welch.pvalue)


def test_z_test_adds_noise_variance_to_model_variance():
    assert static.z_test(OBSERVATIONS, stats.norm(10, 0.3), noise=0.4).p_value == approx_decimals(
        0.073638
    )
    assert static.z_test(OBSERVATIONS, 10, noise=0.5).p_value == approx_decimals(0.073638)


@pytest.mark.parametrize(("test", "power"), [(static.z_test, 0.608779), (static.t_test, 0.401390)])
def test_mean_tests_have_expected_size_and_power(test, power, rng):
    y = rng.normal(10, 0.5, (40_000, 5))
    assert_rate(test(y, MODEL).rejected, 0.05)
    assert_rate(test(y + 0.5, MODEL).rejected, power)


@pytest.mark.parametrize(
    ("n", "m"), [(1, 2), (2, 30), (3, 3), (5, 5), (5, 50), (10, 40), (30, 2), (100, 3)]
)
def test_mean_tests_keep_nominal_size_for_small_simulation(n, m, rng):
    y, runs = rng.normal(size=(20_000, n)), rng.normal(size=(20_000, m))
    assert_rate(static.z_test(y, runs).rejected, 0.05)
    if n > 1:
        assert_rate_at_most(static.t_test(y, runs).rejected, 0.05)


def test_power_matches_statsmodels_and_limiting_values():
    n = np.array([2, 5, 40])
    assert static.t_power(0.4, 1, n) == pytest.approx(TTestPower().power(0.4, n, 0.05))
    assert static.t_power([0, -1, 1e6], 1, 10_000) == pytest.approx([0.05, 1, 1])
    assert static.z_power([0, -1], 1, 10_000) == pytest.approx([0.05, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: static.t_test([1.0], 0), "at least 2"),
        (lambda: static.t_test([0.1] * 3, 0), "all equal"),
        (lambda: static.z_test(OBSERVATIONS, 10), "no spread"),
        (lambda: static.z_test(OBSERVATIONS, [0.1] * 3), "no spread"),
        (lambda: static.z_test(OBSERVATIONS, stats.cauchy()), "prediction's"),
        (lambda: static.z_test(OBSERVATIONS, MODEL, alpha=5), "alpha"),
        (lambda: static.z_test(OBSERVATIONS, MODEL, noise=-1), "noise"),
        (lambda: static.t_power(1, 1, 1), "n must"),
        (lambda: static.z_power(1, 0, 5), "spread"),
    ],
)
def test_mean_tests_raise_for_invalid_arguments(call, message):
    with pytest.raises(InputError, match=message):
        call()
