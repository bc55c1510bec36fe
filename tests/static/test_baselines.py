import numpy as np
import pytest
from scipy import stats

from bayesval.errors import InputError
from bayesval.studies.static_baselines import bootstrap_bayes, mahalanobis_area, pit_area
from tests.static.common import OBSERVATIONS, approx_decimals, assert_rate

RUNS = [9.4, 9.8, 10, 10.3, 11.5]
POINTS = np.array([(0, 0), (1, -1), (0.5, 1.5)])
STANDARD_NORMAL = stats.multivariate_normal([0, 0])


def test_bootstrap_fits_converge_to_maximum_likelihood():
    result = bootstrap_bayes(OBSERVATIONS, RUNS, resamples=100_000)
    # Each has a Monte Carlo error below 2.5e-4.
    fits = [
        value for fit in (result.reference, result.simulation) for value in (fit.mean, fit.stdev)
    ]
    assert fits == pytest.approx([10.4, 0.340588, 10.2, 0.712741], abs=1e-3)
    assert result.score == pytest.approx(0.636742, abs=1e-3)


def test_bootstrap_score_equals_overlap_of_fitted_densities(rng):
    grid = np.linspace(-40, 40, 80_001)
    for spread in (0.2, 1, 5):
        result = bootstrap_bayes(rng.normal(size=20), rng.normal(1, spread, 8))
        fits = [
            stats.norm.pdf(grid, fit.mean, fit.stdev)
            for fit in (result.reference, result.simulation)
        ]
        assert result.score == approx_decimals(np.trapezoid(np.minimum(*fits), grid), 5)


def test_bootstrap_score_is_below_one_for_identical_distributions(rng):
    scores = [bootstrap_bayes(*pair, resamples=200).score for pair in rng.normal(size=(800, 2, 10))]
    assert_rate(np.less(scores, 0.79), 0.5)
    assert_rate(np.less(scores, 0.57), 0.05)


def test_multivariate_areas_match_worked_example():
    assert mahalanobis_area(POINTS, STANDARD_NORMAL).statistic == approx_decimals(0.142928)
    assert pit_area(POINTS, STANDARD_NORMAL).statistic == pytest.approx(0.113073, abs=4 * 0.005)


def test_pit_area_matches_hand_calculation():
    # The PIT values of the runs are 0, 1/2 and 1/2; the observation dominates two of the three.
    assert pit_area([(1, 2)], [(0, 0), (1, 2), (2, 1)]).statistic == pytest.approx(2 / 3 - 1 / 3)


@pytest.mark.slow
def test_mahalanobis_area_has_nominal_size(rng):
    rejected = [
        mahalanobis_area(y, STANDARD_NORMAL).rejected for y in rng.normal(size=(600, 10, 2))
    ]
    assert_rate(rejected, 0.05, 9_999)
    skewed = rng.exponential(size=(1_000, 26, 2))
    assert_rate(
        [mahalanobis_area(points[:10], points[10:]).rejected for points in skewed], 0.05, 9_999
    )


def test_multivariate_areas_are_scale_invariant_and_detect_wrong_correlation(rng):
    runs = rng.multivariate_normal([0, 0], [[1, 0.95], [0.95, 1]], 400)
    y, scales = rng.normal(size=(40, 2)), [1e-9, 1e9]
    for metric in (pit_area, mahalanobis_area):
        assert metric(y * scales, runs * scales).statistic == metric(y, runs).statistic
    assert mahalanobis_area(y, runs).rejected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bootstrap_bayes([1], OBSERVATIONS), "at least 2"),
        (lambda: bootstrap_bayes(OBSERVATIONS, [0.1] * 3), "simulation has no spread"),
        (lambda: pit_area(OBSERVATIONS, STANDARD_NORMAL), "shaped"),
        (lambda: pit_area(POINTS * np.nan, STANDARD_NORMAL), "finite"),
        (lambda: pit_area(POINTS, np.eye(3)), "3 outputs"),
        (lambda: mahalanobis_area(POINTS, POINTS), "at least 6"),
        (lambda: mahalanobis_area(POINTS, np.outer(np.arange(9), [1, 2])), "singular"),
    ],
)
def test_baselines_raise_for_invalid_arguments(call, message):
    with pytest.raises(InputError, match=message):
        call()
