import numpy as np
import pytest
from scipy import integrate, optimize, stats

from bayesval import static
from bayesval.errors import InputError
from tests.static.common import MODEL, OBSERVATIONS, approx_decimals, assert_rate

OPTIONS = {"bounds": (8, 12), "noise": 0.1}


def test_bayes_factors_match_worked_example():
    assert static.equality_test(OBSERVATIONS, MODEL, **OPTIONS).bayes_factor == approx_decimals(
        21.128379
    )
    assert static.equality_test(10.6, MODEL, **OPTIONS).bayes_factor == approx_decimals(1.566095)
    interval = static.Intervals(10.2, 10.8)
    assert static.equality_test(interval, MODEL, **OPTIONS).bayes_factor == approx_decimals(
        1.927407
    )
    propagated = static.propagate(lambda x: stats.norm(x, 0.5), (9.5, 10.5))
    assert static.equality_test(10.6, propagated, **OPTIONS).bayes_factor == approx_decimals(
        1.627070
    )


@pytest.mark.parametrize(("n", "size"), [(5, 0.044), (1, 0.130)])
def test_equality_test_has_tabulated_size(n, size, rng):
    y = rng.normal(10, np.hypot(0.5, 0.1), (10_000, n)).clip(7.6, 12.4)
    assert_rate(static.equality_test(y, MODEL, **OPTIONS).rejected, size, 20_000)


@pytest.mark.parametrize("noise", [1e-3, 0.3, 10])
def test_skewed_prediction_is_convolved_with_noise(noise):
    y = np.array([-2 * noise, 0.01, 1, 9, 60])
    exact = stats.exponnorm(1 / noise, scale=noise)
    result = static.equality_test(y[:, None], stats.expon(), bounds=(-500, 500), noise=noise)
    assert result.log_bayes_factor == pytest.approx(exact.logpdf(y) + np.log(1000), abs=1e-5)
    intervals = static.Intervals(y[:, None], y[:, None] + 1)
    result = static.equality_test(intervals, stats.expon(), bounds=(-500, 500), noise=noise)
    expected = np.log(1000 * (exact.sf(y) - exact.sf(y + 1)))
    assert result.log_bayes_factor == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("model", [MODEL, stats.gamma(400, scale=1 / 40), stats.Normal(mu=10)])
def test_point_and_interval_crossing_a_bound_multiply_bayes_factors(model, noise):
    def compute_interval_probability(distribution):
        def compute_noisy_cdf(y):
            kernel = stats.norm(y, noise).pdf
            integral = integrate.quad(
                lambda t: distribution.cdf(t) * kernel(t), y - 1, y + 1, points=[y]
            )
            return integral[0]

        return (
            compute_noisy_cdf(12.5) - compute_noisy_cdf(11.5)
            if noise
            else distribution.cdf(12.5) - distribution.cdf(11.5)
        )

    options = {"bounds": (8, 12), "noise": noise}
    joint = static.equality_test(static.Intervals([10.6, 11.5], [10.6, 12.5]), model, **options)
    point = static.equality_test(10.6, model, **options).bayes_factor
    assert joint.bayes_factor == pytest.approx(
        point
        * compute_interval_probability(model)
        / compute_interval_probability(stats.uniform(8, 4))
    )


def test_sample_bayes_factor_converges_to_exact_value(rng):
    distribution = stats.gamma(3)
    result = static.equality_test(2.0, distribution.rvs(100_000, rng), bounds=(0, 20))
    # The kernel estimate's standard error here is 0.9%.
    assert result.bayes_factor == pytest.approx(20 * distribution.pdf(2), rel=0.036)


def test_shared_input_gives_correlated_replicates(rng):
    shared = static.propagate(lambda x: stats.norm(x, 0.5), stats.norm(10, 0.3), shared=True)
    joint = stats.multivariate_normal(np.full(5, 10), 0.25 * np.eye(5) + 0.09)
    result = static.equality_test(OBSERVATIONS, shared, bounds=(8, 12))
    assert result.log_bayes_factor == pytest.approx(joint.logpdf(OBSERVATIONS) + 5 * np.log(4))
    y = joint.rvs(20_000, rng)
    assert_rate(static.z_test(y, shared).rejected, 0.05)
    with pytest.raises(InputError, match="share"):
        static.area_metric(OBSERVATIONS, shared)


def test_linear_propagation_matches_exact_normal_for_each_experiment():
    centres, slopes, y = np.array([1.0, 2, 3]), np.array([1.0, 0.5, 2]), np.array([1.2, 0.7, 6.1])
    propagated = static.propagate(lambda x: slopes * x, stats.norm(centres, 0.2))
    exact = stats.norm(slopes * centres, 0.2 * slopes)
    for method in (static.z_test, static.area_metric):
        expected = method(y, exact, noise=0.1).statistic
        assert method(y, propagated, noise=0.1).statistic == pytest.approx(expected)


def test_log_bayes_factor_does_not_underflow_for_large_sample(rng):
    y = rng.normal(10, 0.5, 10_000)
    result = static.equality_test(y, MODEL, bounds=(0, 20))
    assert result.log_bayes_factor == pytest.approx((MODEL.logpdf(y) + np.log(20)).sum())
    assert (result.bayes_factor, result.posterior(), result.rejected) == (np.inf, 1, False)


def test_observation_outside_support_rejects_model():
    result = static.equality_test([0.5, 2], stats.uniform(), bounds=(0, 3))
    assert (result.bayes_factor, result.rejected) == (0, True)


def test_bayes_factor_from_p_value_matches_equality_test():
    assert static.matched_threshold(width=4, spread=0.5) == approx_decimals(0.467561)
    p = static.t_test(OBSERVATIONS, MODEL).p_value
    converted = static.bayes_factor_from_p_value(
        p, width=4, spread=0.5, n=5, observed_spread=OBSERVATIONS.std(ddof=1)
    )
    assert converted.bayes_factor == approx_decimals(20.957887)
    assert static.equality_test(
        OBSERVATIONS, MODEL, bounds=(8, 12)
    ).bayes_factor == approx_decimals(20.957887)
    # The paper reports 2.88. The spread 0.0203 was derived from that value, not read from it.
    assert static.matched_threshold(width=1, spread=0.0203) == approx_decimals(2.879, 3)


def test_matched_threshold_reproduces_z_test_decisions(rng):
    spread = rng.uniform(0.2, 1, 20_000)
    model, y = stats.norm(10, spread), rng.normal(10, spread)
    threshold = static.matched_threshold(width=20, spread=spread)
    rejected = static.equality_test(y, model, bounds=(0, 20), threshold=threshold).rejected
    assert np.array_equal(rejected, static.z_test(y, model).rejected)
    assert_rate(rejected, 0.05)


def test_posterior_and_averaged_moments_match_reference_values():
    result = static.equality_test(10.6, MODEL, **OPTIONS)
    assert result.posterior() == approx_decimals(0.610303)
    assert result.posterior(0.2) == approx_decimals(1.566095 / (1.566095 + 4))
    averaged = static.average_models(MODEL, stats.uniform(8, 4), weight=result.posterior())
    assert averaged.variance == approx_decimals(0.672172)
    bimodal = static.average_models(MODEL, stats.norm(12, 1), weight=0.3)
    y = np.linspace(0, 22, 2_001)
    assert np.trapezoid(y * bimodal.pdf(y), y) == pytest.approx(bimodal.mean)
    assert np.trapezoid((y - bimodal.mean) ** 2 * bimodal.pdf(y), y) == pytest.approx(
        bimodal.variance
    )


def test_risk_threshold_minimizes_bayes_risk():
    def compute_risk(half_width):
        return static.bayes_risk(2 * MODEL.sf(10 + half_width), half_width / 2, acceptance_cost=2)

    optimum = optimize.minimize_scalar(compute_risk, bounds=(0, 2), options={"xatol": 1e-8})
    assert optimum.fun == approx_decimals(0.408522)
    assert static.risk_threshold(acceptance_cost=2) == approx_decimals(
        4 * MODEL.pdf(10 + optimum.x)
    )
    assert static.risk_threshold(prior=0.8, rejection_cost=2) == pytest.approx(0.125)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: static.equality_test(OBSERVATIONS, 10, bounds=(8, 12)), "no density"),
        (lambda: static.equality_test(OBSERVATIONS, OBSERVATIONS, bounds=(8, 12)), "too few"),
        (lambda: static.equality_test(OBSERVATIONS, MODEL, bounds=(8, 10)), "must cover"),
        (lambda: static.equality_test(20, MODEL, **OPTIONS), "must cover"),
        (lambda: static.equality_test(OBSERVATIONS, MODEL, bounds=(12, 8)), "bounds"),
        (lambda: static.equality_test(OBSERVATIONS, MODEL, **OPTIONS, threshold=0), "threshold"),
        (lambda: static.equality_test(static.Intervals(2, 1), MODEL, **OPTIONS), "observations"),
        (
            lambda: static.equality_test(
                OBSERVATIONS, static.propagate(np.exp, (2, 3)), bounds=(8, 12)
            ),
            "more nodes",
        ),
        (lambda: static.propagate(np.sum, (2, 3)), "for each input"),
        (lambda: static.bayes_factor_from_p_value(0.1, width=1, spread=1, n=3), "observed_spread"),
        (lambda: static.bayes_factor_from_p_value(2, width=1, spread=1), "p_value"),
        (lambda: static.risk_threshold(prior=1), "prior"),
        (lambda: static.average_models(MODEL, MODEL, weight=2), "weight"),
    ],
)
def test_bayesian_methods_raise_for_invalid_arguments(call, message):
    with pytest.raises(InputError, match=message):
        call()
