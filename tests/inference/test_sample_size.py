import numpy as np
import pytest
from scipy import stats

from bayesval.inference.sample_size import compute_required_run_count, forecast_sample_size
from bayesval.posterior.uncertainty import StatedUncertainty
from studies.verdict_rates import (
    draw_sides,
    get_true_moments,
    make_band,
    make_uncertainty,
    measure_forecasts,
    measure_planned_power,
)

TIME = get_true_moments("offset")[0]


def forecast_family(family, run_counts, error, tolerance, uncertainty=None):
    sides = draw_sides(family, run_counts, error, np.random.default_rng(0))
    return forecast_sample_size(
        *sides, TIME, make_band(TIME, tolerance), uncertainty or make_uncertainty(TIME), 0.05, 0.05
    )


@pytest.mark.slow
@pytest.mark.parametrize("family", ["white noise", "offset", "burn-out time"])
def test_forecast_run_count_usually_gives_a_decision(family):
    is_decided = np.array([row["settled"] for row in measure_forecasts(family, (3, 1), 120, 0)])
    is_decided = is_decided[np.isfinite(is_decided)]
    assert len(is_decided) >= 20
    assert is_decided.sum() >= stats.binom.ppf(0.01, len(is_decided), 0.7)


def test_forecast_leans_valid_only_within_tolerance():
    assert forecast_family("white noise", (3, 1), 0, 0.15).leans == "valid"
    assert forecast_family("white noise", (3, 1), 0.2, 0.15).leans == "invalid"


def test_forecast_reports_limiting_factor():
    assert forecast_family("offset", (3, 1), 0, 0.2).limited_by == "few runs"
    assert forecast_family("amplitude", (3, 1), 0, 0.1).limited_by == "few runs"
    assert forecast_family("step time", (3, 1), 0, 0.8).limited_by == "timing scatter"
    single_run = forecast_family("offset", (1, 1), 0, 1)
    assert (single_run.limited_by, single_run.runs_needed, single_run.is_futile) == (
        "no scatter known",
        None,
        False,
    )


@pytest.mark.parametrize("run_count", [1, 3])
def test_forecast_has_no_run_count_for_large_stated_uncertainty(run_count):
    forecast = forecast_family(
        "white noise",
        (run_count, 1),
        0,
        1,
        StatedUncertainty(np.ones((100, 1)), is_total=run_count == 1),
    )
    assert (forecast.limited_by, forecast.runs_needed, forecast.is_futile) == (
        "the stated uncertainty",
        None,
        True,
    )


def test_forecast_requires_runs_of_both_sides_for_noisy_simulation():
    forecast = forecast_family("white noise", (20, 3), 0, 0.12)
    assert (forecast.limited_by, forecast.runs_needed) == ("the simulation's runs", None)
    assert forecast.runs_each > 0


@pytest.mark.slow
@pytest.mark.parametrize("family", ["white noise", "offset"])
@pytest.mark.parametrize(("tolerance", "error"), [(2, 0), (4, 2)])
def test_planned_run_count_reaches_power(family, tolerance, error):
    assert 100 * measure_planned_power(family, tolerance, error, 100, 0)[
        "valid"
    ] >= stats.binom.ppf(0.01, 100, 0.8)


def test_planned_run_count_for_one_time_matches_normal_approximation():
    expected = ((stats.norm.ppf(0.95) + stats.norm.ppf(0.8)) / 0.2) ** 2
    assert compute_required_run_count(1, 5.2, 5, times=1) == pytest.approx(expected, rel=0.05)


def test_planned_run_count_is_none_beyond_tolerance_and_at_least_two():
    assert compute_required_run_count(1, 2, expected_error=2.1) is None
    assert compute_required_run_count(1, 2, systematic_uncertainty=1.3) is None
    assert compute_required_run_count(0, 2) == 2
