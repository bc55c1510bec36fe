"""The statistics across conditions, against closed forms and other libraries."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import integrate, stats

import bayesval as bv
from studies.across_conditions import measure_coverage

POWER = np.array([10.0, 20, 30, 40, 50, 60])
MEASURED = np.array([52.0, 81, 103, 131, 148, 170])
PREDICTED = np.array([60.0, 83, 117, 128, 171, 176])
LOG_RATIOS = np.log(PREDICTED / MEASURED)
LATTICE_TOLERANCE = 0.02  # error of a 5% quantile of 3,194 points, relative to the interval width


def assert_interval_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=LATTICE_TOLERANCE * np.ptp(expected))


@pytest.mark.parametrize("percent", [0, 3, 20])
def test_point_estimates_match_fds_validation_guide(percent):
    u = np.sqrt(((LOG_RATIOS - LOG_RATIOS.mean()) ** 2).sum() / 5)
    sigma_e = min(percent / 100, u / np.sqrt(2))
    sigma_m = np.sqrt(u**2 - sigma_e**2)
    delta = np.exp(
        np.log(PREDICTED).mean() - np.log(MEASURED).mean() + (sigma_m**2 - sigma_e**2) / 2
    )
    accuracy = bv.across(MEASURED, PREDICTED, measurement_uncertainty=f"{percent}%")
    assert accuracy.bias_factor.value == pytest.approx(delta, rel=1e-12)
    assert accuracy.scatter.value == pytest.approx(100 * sigma_m, rel=1e-12)
    for estimate in accuracy.bias_factor, accuracy.scatter:
        assert estimate.ends[0] <= estimate.value <= estimate.ends[1]


def test_exact_measurements_give_student_t_intervals():
    errors = np.array([-3.0, -1, -0.5, 1.5, 2, 4])  # symmetric, with light tails
    accuracy = bv.across(np.arange(6) - 2, np.arange(6) - 2 + errors)
    assert_interval_close(
        accuracy.bias.interval(), stats.t.interval(0.9, 5, errors.mean(), stats.sem(errors))
    )
    predictive = stats.t(5, errors.mean(), errors.std(ddof=1) * np.sqrt(1 + 1 / 6))
    expectation = accuracy.expect(predicted=1, threshold=3)
    assert_interval_close(expectation.error.interval(), predictive.interval(0.9))
    assert expectation.probability == pytest.approx(predictive.cdf(1 - 3), abs=0.003)
    assert_interval_close(
        accuracy.scatter.interval(),
        errors.std(ddof=1) * np.sqrt(5 / stats.chi2.ppf([0.95, 0.05], 5)),
    )


def test_trends_match_multiple_regression():
    height = np.array([2.0, 3, 2, 4, 3, 5])
    accuracy = bv.across(MEASURED, PREDICTED, at={"power": POWER, "height": height})
    fit = sm.OLS(LOG_RATIOS, sm.add_constant(np.c_[POWER, height])).fit()
    for index, (name, width) in enumerate([("power", 50), ("height", 3)], 1):
        trend = accuracy.trends[name]
        assert np.log1p(trend.value / 100) == pytest.approx(width * fit.params[index])
        assert_interval_close(
            np.log1p(np.divide(trend.interval(), 100)), width * fit.conf_int(0.1)[index]
        )


def test_prediction_from_four_conditions_matches_linear_regression():
    accuracy = bv.across(MEASURED[:4], PREDICTED[:4], at={"power": POWER[:4]})
    fit = sm.OLS(LOG_RATIOS[:4], sm.add_constant(POWER[:4])).fit()
    [bounds] = fit.get_prediction([1, 35]).conf_int(obs=True, alpha=0.1)
    expectation = accuracy.expect({"power": 35}, predicted=100)
    assert_interval_close(np.log(100 / np.array(expectation.true_value.interval()))[::-1], bounds)


def test_interval_with_independent_errors_matches_quadrature():
    errors, known_sd = np.array([-0.6, -0.2, 0.0, 0.2, 0.6]), 0.5
    accuracy = bv.across(
        np.arange(5),
        np.arange(5) + errors,
        measurement_uncertainty=known_sd,
        independent_errors=True,
    )

    def integrate_cdf(upper_bound):
        def compute_integrand(sd):
            cdf = stats.norm.cdf(upper_bound, 0, sd / np.sqrt(5))
            return sd**-5 * np.exp(-(errors @ errors) / 2 / sd**2) * cdf

        return integrate.quad(compute_integrand, known_sd, np.inf)[0]

    assert integrate_cdf(accuracy.bias.interval()[1]) / integrate_cdf(np.inf) == pytest.approx(
        0.95, abs=0.003
    )


@pytest.mark.parametrize("independent", [False, True])
def test_underdispersed_errors_are_treated_as_fully_correlated(independent):
    measured = np.arange(100.0, 140)
    accuracy = bv.across(
        measured, 1.04 * measured, measurement_uncertainty="5%", independent_errors=independent
    )
    assert_interval_close(
        np.log(accuracy.bias_factor.interval()), stats.norm.interval(0.9, np.log(1.04), 0.05)
    )
    assert any("agree too well" in note for note in accuracy.notes) == independent


def test_replicates_do_not_narrow_bias_interval():
    unreplicated = bv.across(MEASURED, PREDICTED, at={"power": POWER})
    replicated = bv.across(MEASURED.repeat(9), PREDICTED.repeat(9), at={"power": POWER.repeat(9)})
    assert_interval_close(replicated.bias_factor.interval(), unreplicated.bias_factor.interval())


@pytest.mark.parametrize("seed", range(4))
def test_intervals_are_invariant_to_scale_sign_and_order(seed):
    rng = np.random.default_rng(seed)
    order, scale = rng.permutation(6), (-1) ** seed * 10 ** rng.uniform(-6, 6)
    original = bv.across(MEASURED, PREDICTED, at={"x": POWER}, measurement_uncertainty=3)
    transformed = bv.across(
        scale * MEASURED[order],
        scale * PREDICTED[order],
        at={"x": 7 * POWER[order]},
        measurement_uncertainty=3 * abs(scale),
    )
    assert transformed.bias_factor.ends == pytest.approx(original.bias_factor.ends)
    assert transformed.expect({"x": 175}).error.ends == pytest.approx(
        original.expect({"x": 25}).error.ends
    )


@pytest.mark.parametrize("first_measured", [0.0, -52.0, 3.0])
def test_near_zero_or_opposite_sign_value_gives_absolute_errors(first_measured):
    measured = np.append(first_measured, MEASURED[1:])
    accuracy = bv.across(measured, PREDICTED, measurement_uncertainty=2)
    assert np.isnan(accuracy.bias_factor.value)
    assert accuracy.bias.value == pytest.approx((PREDICTED - measured).mean())
    assert "A ratio means nothing for pair 1" in accuracy.notes[0]


def test_statistics_exclude_calibration_tests():
    excluded = bv.across(MEASURED[1:], PREDICTED[1:], at={"power": POWER[1:]})
    accuracy = bv.across(MEASURED, PREDICTED, at={"power": POWER}, calibration=POWER == 10)
    assert accuracy.bias_factor.ends == excluded.bias_factor.ends
    assert accuracy.table["calibration"].sum() == 1
    assert accuracy.expect({"power": 15}).extrapolation


def test_expectation_reports_extrapolation_reason():
    at = {"x": [0, 1, 0, 0.2, 0.5, 0.1], "y": [0, 0, 1, 0.2, 0.5, 0.6], "fuel": ["gas"] * 6}
    accuracy = bv.across(MEASURED, PREDICTED, at=at)
    inside = {"x": 0.3, "y": 0.3, "fuel": "gas"}
    assert not accuracy.expect(inside, predicted=100).extrapolation
    for change, predicted, reason in [
        ({"x": 1.1}, 100, "x = 1.1 is outside the tested 0 to 1"),
        ({"x": 0.8, "y": 0.8}, 100, "no tests surround"),
        ({"fuel": "oil"}, 100, "fuel = oil was not tested"),
        ({}, 500, "the model gives 500, but gave 60 to 176"),
    ]:
        text = repr(accuracy.expect(inside | change, predicted=predicted))
        assert text.startswith("EXTRAPOLATION")
        assert reason in text


def test_unidentifiable_statistics_are_omitted():
    collinear = bv.across(MEASURED, PREDICTED, at={"power": POWER, "flow": 2 * POWER})
    assert collinear.trends == {}
    assert any("too few or too alike" in note for note in collinear.notes)
    single = bv.across([1], [2])
    assert np.isnan(single.bias_factor.value)
    with pytest.raises(bv.InputError, match="two or more conditions"):
        single.expect()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "size"),
    [("one error shared by all tests", 40), ("declared independent", 5), ("linear trend", 12)],
)
def test_intervals_reach_nominal_coverage(family, size):
    trial_count = 100
    coverage = measure_coverage(family, size, trial_count, 0)
    min_coverage = 0.9 - 3 * np.sqrt(0.9 * 0.1 / trial_count)
    assert (
        min(coverage[name] for name in ("bias factor", "scatter", "trend", "untested"))
        > min_coverage
    )


def test_table_input_matches_array_input(tmp_path):
    frame = pd.DataFrame({"Power": POWER, "Test [kN]": MEASURED, "Model [N]": 1000 * PREDICTED})
    frame = frame.assign(**{"u [%]": 6, "Tuned": ["yes", "no", "", "no", "no", "no"]})
    frame.to_csv(path := tmp_path / "pairs.csv", sep=";", decimal=",", index=False)
    expected = bv.across(
        MEASURED[1:], PREDICTED[1:], at={"Power": POWER[1:]}, measurement_uncertainty="3%"
    )
    for table in path, frame:
        accuracy = bv.across(
            "Test",
            "Model",
            table=table,
            at="Power",
            measurement_uncertainty="u",
            coverage_factor=2,
            calibration="Tuned",
        )
        assert accuracy.unit == "kN"
        assert accuracy.bias_factor.ends == pytest.approx(expected.bias_factor.ends)
        assert accuracy.trends["Power"].ends == pytest.approx(expected.trends["Power"].ends)


@pytest.mark.parametrize(
    ("last_rows", "message"),
    [
        ("c,5,\nd,1,2", "line 4.*missing"),
        ("c,-9999,5", "logger's code"),
        ("c,1,2\nTotal,5,9\nd,1,2", "Total"),
    ],
)
def test_across_raises_for_invalid_table_row(tmp_path, last_rows, message):
    (path := tmp_path / "pairs.csv").write_text(f"test,E,M\na,1,2\nb,3,5\n{last_rows}\n")
    with pytest.raises(bv.InputError, match=message):
        bv.across("E", "M", table=path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": {"x": [1, 2]}}, "one value for each of the 6"),
        ({"at": {"x": [1, 2, 3, 4, 5, "six"]}}, "without quotes"),
        ({"at": {"x": [1, 2, 3, 4, 5, np.nan]}}, "finite"),
        ({"at": "x"}, "no table"),
        ({"measurement_uncertainty": -1}, "negative"),
        ({"measurement_uncertainty": "5%FS"}, "percentage"),
        ({"coverage_factor": 2}, "only used with"),
        ({"calibration": [2] * 6}, "yes or no"),
    ],
)
def test_across_raises_for_invalid_arguments(options, message):
    with pytest.raises(bv.InputError, match=message):
        bv.across(MEASURED, PREDICTED, **options)


@pytest.mark.parametrize("name", ["measurement_uncertainty", "calibration"])
def test_ragged_list_raises_input_error(name):
    with pytest.raises(bv.InputError, match=name):
        bv.across([1, 2], [1, 3], **{name: [[1, 0], [1]]})
