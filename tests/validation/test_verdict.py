import numpy as np
import pytest
import xarray as xr
from scipy import stats

import bayesval as bv


def compute_verdict(reference, simulation, tolerance, uncertainty=0):
    result = bv.validate(reference, simulation, missing="none")
    return result.verdict(tolerance, measurement_uncertainty=uncertainty)


def draw_noise(rng, run_count, sd=0.1, time_count=40):
    return rng.normal(0, sd, (run_count, time_count))


def test_margin_equals_student_t_half_width_for_constant_offsets():
    reference = draw_noise(np.random.default_rng(0), 3, time_count=1) + np.zeros(40)
    low, high = stats.ttest_1samp(reference[:, 0], 0).confidence_interval(0.9)
    verdict = compute_verdict(reference, np.zeros(40), 1)
    np.testing.assert_allclose(verdict.margin[:, 0], (high - low) / 2)
    assert verdict.smallest_tolerance == pytest.approx(max(high, -low))


def test_smallest_tolerance_is_threshold_of_valid():
    rng = np.random.default_rng(1)
    result = bv.validate(draw_noise(rng, 4), draw_noise(rng, 4))
    smallest = result.verdict(1).smallest_tolerance
    assert result.verdict(smallest).decision == "valid"
    assert result.verdict(0.999 * smallest).decision == "inconclusive"
    printed = result.summary(result.verdict(1)).replace("\n", " ").split("would pass is")[1]
    assert smallest <= float(printed.split()[0].rstrip(".")) < 1.01 * smallest


def test_brief_large_error_is_invalid_with_three_smooth_runs():
    rng, spike = np.random.default_rng(0), 3.0 * (np.arange(400) == 100)
    references = (rng.normal(0, 0.1, (3, 1)) + draw_noise(rng, 3, 0.01, 400) for _ in range(20))
    assert {compute_verdict(reference, spike, 1).decision for reference in references} == {
        "invalid"
    }


@pytest.mark.parametrize("run_count", [3, 5, 10])
def test_errors_far_from_tolerance_are_decided(run_count):
    rng = np.random.default_rng(run_count)
    for _ in range(20):
        reference, simulation = draw_noise(rng, run_count), draw_noise(rng, run_count)
        assert compute_verdict(reference, simulation, 1).decision == "valid"
        assert compute_verdict(reference, simulation + 1.5, 1).decision == "invalid"


@pytest.mark.slow
def test_two_noisy_runs_per_side_are_never_valid():
    rng = np.random.default_rng(0)
    decisions = {
        compute_verdict(draw_noise(rng, 2, 5), draw_noise(rng, 2, 5), 1).decision
        for _ in range(300)
    }
    assert "valid" not in decisions


def test_coinciding_rounded_readings_are_inconclusive():
    rng = np.random.default_rng(0)
    verdicts = [
        compute_verdict(rng.normal(0.3, 0.4, (3, 40)).round(), np.full(40, 0.3), 0.1)
        for _ in range(50)
    ]
    assert {verdict.decision for verdict in verdicts} == {"inconclusive"}


@pytest.mark.parametrize("simulation_run_count", [1, 5])
@pytest.mark.parametrize("error", [0, 100])
def test_single_reference_run_is_inconclusive(simulation_run_count, error):
    rng = np.random.default_rng(0)
    verdict = compute_verdict(draw_noise(rng, 1), draw_noise(rng, simulation_run_count) + error, 10)
    assert (verdict.decision, verdict.smallest_tolerance) == ("inconclusive", np.inf)


def test_failures_report_span_and_direction():
    rng, error = np.random.default_rng(0), np.zeros(40)
    error[5:10], error[20:33] = 2, -3
    failures = compute_verdict(
        draw_noise(rng, 8, 0.05), draw_noise(rng, 8, 0.05) + error, 1
    ).failures
    assert [failure[1:4] for failure in failures] == [(20, 32, "below"), (5, 9, "above")]
    assert failures[0].difference == pytest.approx(-3, abs=0.1)
    assert compute_verdict(draw_noise(rng, 8, 0.05), error, np.abs(error) + 0.5).decision == "valid"


def test_systematic_uncertainty_does_not_decrease_with_run_count():
    reference = draw_noise(np.random.default_rng(0), 500, 0.01)
    assert compute_verdict(reference, np.zeros(40), 0.1).decision == "valid"
    assert compute_verdict(reference, np.full(40, 0.3), 0.1).decision == "invalid"
    for simulation in np.zeros(40), np.full(40, 0.3):
        verdict = compute_verdict(reference, simulation, 0.1, uncertainty=0.2)
        assert verdict.decision == "inconclusive"
        np.testing.assert_allclose(verdict.margin, 0.2 * stats.norm.ppf(0.95), rtol=1e-4)


def test_channels_with_different_units_require_separate_tolerances():
    rng = np.random.default_rng(0)
    sides = [
        xr.Dataset(
            {
                "force": (("run", "time"), draw_noise(rng, 6), {"units": "kN"}),
                "heat": (("run", "time"), draw_noise(rng, 6) + bias, {"units": "K"}),
            }
        )
        for bias in (0, 5)
    ]
    result = bv.validate(*sides)
    with pytest.raises(bv.InputError, match="different units"):
        result.verdict(1)
    assert result.verdict({"heat": 6, "force": 1}).decision == "valid"
    assert [f.channel for f in result.verdict({"heat": 1, "force": 1}).failures] == ["heat"]


@pytest.mark.parametrize("tolerance", [-1, np.nan, "wide", [1, 2], {"x": 1}, None])
def test_invalid_tolerance_raises_input_error(tolerance):
    rng = np.random.default_rng(0)
    with pytest.raises(bv.InputError, match="tolerance"):
        compute_verdict(draw_noise(rng, 3), draw_noise(rng, 3), tolerance)
