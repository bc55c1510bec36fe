from itertools import combinations, permutations

import numpy as np
import pytest
from scipy import stats
from statsmodels.sandbox.stats.runs import runstest_2samp

from bayesval import static
from bayesval.errors import InputError
from tests.static.common import (
    REFERENCE_LIFETIMES,
    SIMULATED_LIFETIMES,
    approx_decimals,
    assert_rate_at_most,
    compute_rate_tolerance,
)

TESTS = [static.smirnov_test, static.rank_sum_test, static.mood_test, static.runs_test]


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        (static.smirnov_test, (0.833333, 0.025974)),
        (static.rank_sum_test, (2, 0.017316)),
        (static.mood_test, (0.065372, 0.980519)),
        (static.runs_test, (4, 0.110390)),
    ],
)
def test_rank_tests_match_worked_example(test, expected):
    result = test(REFERENCE_LIFETIMES, SIMULATED_LIFETIMES)
    assert (result.statistic, result.p_value) == approx_decimals(expected)


@pytest.mark.parametrize(
    ("test", "size"), list(zip(TESTS, [0.048, 0.030, 0.045, 0.024], strict=True))
)
def test_rank_tests_have_exact_size_over_all_orderings(test, size):
    results = [test(x, np.setdiff1d(range(11), x)) for x in combinations(range(11), 5)]
    assert np.mean([result.rejected for result in results]) == approx_decimals(size, 3)
    assert results[0].smallest_p_value == pytest.approx(min(r.p_value for r in results))


def compute_mean_run_count(x, y):
    pooled = np.append(x, y)
    orders = np.array(list(permutations(range(len(pooled)))))
    labels = orders[(np.diff(pooled[orders]) >= 0).all(1)] < len(x)
    return 1 + np.diff(labels).sum(1).mean()


@pytest.mark.parametrize(
    ("test", "distance"),
    [
        (static.smirnov_test, lambda x, y: stats.ks_2samp(x, y, method="asymp").statistic),
        (static.rank_sum_test, lambda x, y: abs(stats.mannwhitneyu(x, y).statistic - 6)),
        (static.mood_test, lambda x, y: abs(stats.mood(x, y).statistic)),
        (static.runs_test, lambda x, y: -compute_mean_run_count(x, y)),
    ],
)
def test_tied_p_values_match_scipy_permutation_test(test, distance):
    x, y = np.array([2.0, 1, 2]), np.array([3.0, 2, 5, 3])
    expected = stats.permutation_test((x, y), distance, alternative="greater")
    assert test(x, y).p_value == pytest.approx(expected.pvalue)


@pytest.mark.parametrize("decimals", [1, 12])
def test_large_sample_results_match_scipy(decimals, rng):
    x, y = rng.normal(size=(2, 10_000)).round(decimals)
    for test, oracle in [
        (static.rank_sum_test, stats.mannwhitneyu),
        (static.mood_test, stats.mood),
    ]:
        result = test(x, y)
        assert (result.statistic, result.p_value) == pytest.approx(tuple(oracle(x, y)))
    assert static.smirnov_test(x, y).statistic == pytest.approx(stats.ks_2samp(x, y).statistic)


def test_runs_test_converges_to_normal_approximation(rng):
    x, y = rng.normal(size=(2, 10_000))
    z, _ = runstest_2samp(x, y, correction=False)
    # Half a run, the continuity correction, is 0.003 in probability.
    assert static.runs_test(x, y).p_value == pytest.approx(stats.norm.cdf(z), abs=0.004)


def test_rank_sum_p_value_of_single_observation_is_its_tail_fraction():
    result = static.rank_sum_test([199.5], np.arange(20_000))
    assert result.p_value == pytest.approx(0.02, abs=compute_rate_tolerance(0.02, 9_999))


def test_binary_sample_p_values_match_fisher_exact_test():
    x, y = np.arange(5_000) < 1, np.arange(5_000) < 6
    exact = stats.fisher_exact([[1, 4_999], [6, 4_994]]).pvalue
    for test in TESTS[:3]:
        assert test(x, y).p_value == pytest.approx(exact, abs=compute_rate_tolerance(exact, 9_999))


@pytest.mark.slow
@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize(("n", "m", "mean"), [(8, 9, 2), (25, 300, 1), (30, 400, 20_000)])
def test_rank_tests_do_not_exceed_nominal_size_with_ties(test, n, m, mean, rng):
    samples = rng.poisson(mean, (300, n + m))
    assert_rate_at_most(
        [test(values[:n], values[n:], permutations=99).rejected for values in samples], 0.05
    )


@pytest.mark.parametrize("test", TESTS)
def test_p_value_is_invariant_to_monotone_transform_and_sample_swap(test, rng):
    for n, m in rng.integers(1, 7, (10, 2)):
        x, y = rng.integers(0, 12, n), rng.integers(0, 12, m)
        assert test(np.exp(y), np.exp(x)).p_value == pytest.approx(test(x, y).p_value)


@pytest.mark.parametrize("test", TESTS)
def test_uninformative_samples_cannot_reject(test):
    for x, y in [([1], [2]), ([3] * 300, [3] * 4)]:
        assert test(x, y).p_value == pytest.approx(1)
        assert not test(x, y).can_reject
    assert not test([1, 2, 3], [7, 8, 9]).can_reject


@pytest.mark.parametrize("test", TESTS)
def test_rank_tests_raise_for_nan(test):
    with pytest.raises(InputError, match="simulation must be finite"):
        test(REFERENCE_LIFETIMES, [1, np.nan])
