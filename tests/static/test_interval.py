import numpy as np
import pytest
from scipy import integrate, special, stats

from bayesval import static
from bayesval.errors import InputError
from tests.static.common import MODEL, OBSERVATIONS, approx_decimals, assert_rate

OPTIONS = {
    "tolerance": 0.25,
    "spread_tolerance": 0.1,
    "bounds": (8, 12),
    "spread_bounds": (0.1, 1.5),
    "noise": 0.1,
}


def run_interval_test(observations, prediction=MODEL, **overrides):
    return static.interval_test(observations, prediction, **OPTIONS | overrides)


def integrate_bayes_factor(compute_likelihood, null, prior):
    null_mass, total_mass = (
        integrate.dblquad(compute_likelihood, *cell[2:], *cell[:2], epsabs=1e-11)[0]
        for cell in (null, prior)
    )
    null_area, prior_area = ((a - b) * (c - d) for a, b, c, d in (null, prior))
    return (null_mass / null_area) / ((total_mass - null_mass) / (prior_area - null_area))


def test_interval_test_matches_worked_example():
    result = run_interval_test(OBSERVATIONS)
    assert result.bayes_factor == approx_decimals(5.080884)
    assert result.directional.lower.bayes_factor == approx_decimals(1.359246)
    assert result.directional.upper.bayes_factor == approx_decimals(8.672689)


@pytest.mark.parametrize(("n", "size", "directional_size"), [(5, 0.024, 0.095), (1, 0.111, 0.194)])
def test_interval_test_has_tabulated_size(n, size, directional_size, rng):
    result = run_interval_test(rng.normal(10, np.hypot(0.5, 0.1), (4_000, n)))
    assert_rate(result.rejected, size, 20_000)
    assert_rate(result.directional.rejected, directional_size, 20_000)


@pytest.mark.parametrize("y", [OBSERVATIONS[:1], OBSERVATIONS[:2], OBSERVATIONS, np.full(3, 10.1)])
def test_asymmetric_tolerance_with_zero_lower_bound_matches_quadrature(y):
    def compute_likelihood(mean, sd):
        return np.prod(np.exp(-0.5 * (y - mean) ** 2 / (sd**2 + 0.01)) / np.hypot(sd, 0.1))

    expected = integrate_bayes_factor(compute_likelihood, (9.75, 10.25, 0.3, 0.55), (8, 12, 0, 1.5))
    result = run_interval_test(y, spread_tolerance=(-0.05, 0.2), spread_bounds=(0, 1.5))
    assert result.bayes_factor == pytest.approx(expected)


def test_interval_observations_match_quadrature():
    low, high = np.array([10.0, 10.0, 9.1]), np.array([10.5, 10.5, 10.2])

    def compute_likelihood(mean, sd):
        below, above = special.ndtr((np.array([low, high]) - mean) / np.hypot(sd, 0.1))
        return np.prod(above - below)

    expected = integrate_bayes_factor(
        compute_likelihood, (9.75, 10.25, 0.4, 0.6), (8, 12, 0.1, 1.5)
    )
    assert run_interval_test(static.Intervals(low, high)).bayes_factor == pytest.approx(expected)
    narrow = run_interval_test(
        static.Intervals(
            [OBSERVATIONS - 1e-5, OBSERVATIONS + 1], [OBSERVATIONS + 1e-5, OBSERVATIONS + 1]
        )
    ).bayes_factor
    assert narrow == pytest.approx(run_interval_test([OBSERVATIONS, OBSERVATIONS + 1]).bayes_factor)


def test_fixed_spread_tests_only_the_mean():
    null_mass = np.diff(stats.norm(OBSERVATIONS.mean(), 0.4 / np.sqrt(5)).cdf([9.75, 10.25]))[0]
    result = run_interval_test(
        OBSERVATIONS, 10, spread_bounds=(0, 0), spread_tolerance=None, noise=0.4
    )
    assert result.bayes_factor == pytest.approx((null_mass / 0.5) / ((1 - null_mass) / 3.5))


@pytest.mark.parametrize("shift", [0.1, 0.25, 0.6])
def test_large_sample_matches_fine_grid_integration(shift, rng):
    y = rng.normal(10 + shift, 0.5, 10_000)
    sd = np.linspace(0.4, 0.6, 100_001)

    def compute_log_evidence(low, high, sd):
        sampling = stats.Normal(mu=y.mean(), sigma=sd / 100)
        terms = sampling.logcdf(low, high).real - 9_999 * np.log(sd) - 5_000 * y.var() / sd**2
        return terms.max() + np.log(integrate.simpson(np.exp(terms - terms.max()), x=sd))

    alternative_cells = [(8, 9.75, sd), (10.25, 12, sd), (8, 12, sd - 0.2), (8, 12, sd + 0.2)]
    alternative = special.logsumexp(
        [compute_log_evidence(*cell) for cell in alternative_cells]
    ) - np.log(5.6 - 0.1)
    expected = compute_log_evidence(9.75, 10.25, sd) - np.log(0.1) - alternative
    assert run_interval_test(y, noise=0).log_bayes_factor == pytest.approx(expected, abs=1e-5)


def test_directional_raises_for_predicted_mean_on_bound():
    result = run_interval_test(OBSERVATIONS, bounds=(10, 12))
    assert not result.rejected
    with pytest.raises(InputError, match="inside the bounds"):
        _ = result.directional


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"tolerance": 9, "spread_tolerance": 9}, "without filling"),
        ({"bounds": (20, 30)}, "overlaps"),
        ({"spread_bounds": (0, 1), "noise": 0}, "spread_bounds"),
        ({"spread_tolerance": None}, "spread_tolerance"),
        ({"tolerance": -1}, "tolerance"),
        ({"prediction": OBSERVATIONS}, "too few runs"),
    ],
)
def test_interval_test_raises_for_invalid_arguments(overrides, message):
    with pytest.raises(InputError, match=message):
        run_interval_test(OBSERVATIONS, **overrides)


def test_interval_test_limits_number_of_distinct_intervals(rng):
    y = rng.normal(10, 0.5, 10_000)
    with pytest.raises(InputError, match="common grid"):
        run_interval_test(static.Intervals(y, y + 0.1))
    assert not run_interval_test(static.Intervals(np.floor(4 * y) / 4, np.ceil(4 * y) / 4)).rejected
