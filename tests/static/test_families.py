"""The tests for exponential and uniform samples."""

from fractions import Fraction
from math import comb

import numpy as np
import pytest
from scipy import stats

from bayesval import static
from bayesval.errors import InputError
from tests.static.common import (
    REFERENCE_LIFETIMES,
    SIMULATED_LIFETIMES,
    approx_decimals,
    assert_rate,
)

UNIFORM_REFERENCE, UNIFORM_SIMULATION = (
    [0.1, 0.25, 0.4, 0.55, 0.6],
    [0.35, 0.5, 0.7, 0.85, 0.95, 1.1],
)
TRIAL_COUNT = 2_500


def get_statistic_and_p_value(result):
    return result.statistic, result.p_value


def test_parametric_tests_match_worked_example():
    assert get_statistic_and_p_value(
        static.failure_rate_test(REFERENCE_LIFETIMES[::-1])
    ) == approx_decimals((7.430671, 0.981914))
    assert get_statistic_and_p_value(
        static.ratio_test(REFERENCE_LIFETIMES, SIMULATED_LIFETIMES)
    ) == approx_decimals((0.356164, 0.134417))
    assert get_statistic_and_p_value(
        static.exponential_test(REFERENCE_LIFETIMES, SIMULATED_LIFETIMES)
    ) == approx_decimals((0.149769, 0.005234))
    assert get_statistic_and_p_value(
        static.uniform_test(UNIFORM_REFERENCE, UNIFORM_SIMULATION)
    ) == approx_decimals((5.191828, 0.065964))
    assert static.uniform_test(
        UNIFORM_REFERENCE, UNIFORM_SIMULATION, lower=0
    ).p_value == approx_decimals(0.048283)


def test_failure_rate_test_has_nominal_size_unlike_published_formula(rng):
    results = [static.failure_rate_test(t) for t in rng.exponential(7, (TRIAL_COUNT, 5))]
    assert_rate([result.rejected for result in results], 0.10)
    tail = stats.chi2.cdf([result.statistic for result in results], 10)
    assert_rate(np.minimum(tail, 1 - tail) < 0.05, 0.158, 20_000)


def test_failure_rate_test_has_nominal_size_under_censoring(rng):
    failure_censored, time_censored = [], []
    for t in np.sort(rng.exponential(1, (TRIAL_COUNT, 30))):
        failure_censored.append(static.failure_rate_test(t[:5], survivors=25).rejected)
        if r := int(np.sum(np.cumsum(t) + np.arange(30)[::-1] * t < 5)):
            time_censored.append(
                static.failure_rate_test(t[:r], survivors=30 - r, total_time=5).rejected
            )
    assert_rate(failure_censored, 0.10)
    assert_rate(time_censored, 0.10)


@pytest.mark.parametrize(("test", "power"), [("exponential_test", 0.57), ("ratio_test", 0.18)])
def test_exponential_tests_have_expected_size_and_power(test, power, rng):
    pairs = [(t[:5], t[5:]) for t in rng.exponential(size=(TRIAL_COUNT, 11))]
    assert_rate([getattr(static, test)(x, y).rejected for x, y in pairs], 0.05)
    assert_rate([getattr(static, test)(x, 4 * y).rejected for x, y in pairs], power, 20_000)


def test_mean_ratio_interval_inverts_exponential_test():
    result = static.exponential_test(REFERENCE_LIFETIMES, SIMULATED_LIFETIMES, alpha=0.1)
    assert result.low < result.statistic < result.high
    for ratio in (result.low, result.high):
        assert static.exponential_test(
            REFERENCE_LIFETIMES, ratio * SIMULATED_LIFETIMES
        ).p_value == pytest.approx(0.1)


@pytest.mark.parametrize("longest", [1, 2, 2.7, 3.5, 6, 40])
def test_fisher_g_p_value_matches_rational_arithmetic(longest):
    g = Fraction(longest).limit_denominator(10) / (599 + Fraction(longest).limit_denominator(10))
    terms = range(1, int(1 / g) + 1)
    exact = sum((-1) ** (j - 1) * comb(600, j) * (1 - j * g) ** 599 for j in terms)
    result = static.ratio_test(np.ones(599), [longest])
    assert result.p_value == pytest.approx(float(exact), rel=1e-12, abs=0)


@pytest.mark.parametrize(("n", "m", "lower"), [(5, 6, None), (2, 2, None), (1, 4, 0)])
def test_uniform_test_has_nominal_size(n, m, lower, rng):
    results = [
        static.uniform_test(u[:n], u[n:], lower=lower) for u in rng.random((TRIAL_COUNT, n + m))
    ]
    assert_rate([result.rejected for result in results], 0.05)


def test_uniform_test_has_tabulated_power(rng):
    rejected = [
        static.uniform_test(u[:5], u[5:] + 0.5).rejected for u in rng.random((TRIAL_COUNT, 11))
    ]
    assert_rate(rejected, 0.58, 20_000)


def test_large_sample_p_values_match_asymptotic_distributions(rng):
    x, y = rng.random(10_000), rng.random(9_999)
    uniform = static.uniform_test(x, y)
    assert uniform.p_value == pytest.approx(stats.chi2.sf(2 * uniform.statistic, 4), abs=1e-3)
    ratio = static.ratio_test(-np.log(x), -np.log(y))
    gumbel = stats.gumbel_r.sf(19_999 * ratio.statistic - np.log(19_999))
    assert ratio.p_value == pytest.approx(gumbel, abs=5e-3)


def test_lifetime_tests_accept_single_and_equal_values():
    assert static.exponential_test([1], [3]).p_value == pytest.approx(0.5)
    assert static.ratio_test([1], [3]).p_value == pytest.approx(0.5)
    assert static.ratio_test([2, 2], [2]).p_value == pytest.approx(1)
    assert static.failure_rate_test([0.1] * 5).rejected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: static.exponential_test([1, 0], REFERENCE_LIFETIMES), "reference.*positive"),
        (lambda: static.ratio_test(REFERENCE_LIFETIMES, [-1]), "simulation.*positive"),
        (lambda: static.failure_rate_test([1]), "at least 2"),
        (lambda: static.failure_rate_test([1, np.nan]), "finite"),
        (
            lambda: static.failure_rate_test(REFERENCE_LIFETIMES, survivors=1, total_time=500),
            "total_time",
        ),
        (lambda: static.failure_rate_test(REFERENCE_LIFETIMES, total_time=500), "survivors"),
        (lambda: static.uniform_test([1], UNIFORM_SIMULATION), "at least 2"),
        (lambda: static.uniform_test(UNIFORM_REFERENCE, [1, 1]), "simulation has a range of zero"),
        (lambda: static.uniform_test(UNIFORM_REFERENCE, UNIFORM_SIMULATION, lower=0.2), "lower"),
    ],
)
def test_parametric_tests_raise_for_invalid_arguments(call, message):
    with pytest.raises(InputError, match=message):
        call()
