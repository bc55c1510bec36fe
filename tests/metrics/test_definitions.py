"""Metric values on curves with known answers, and user-defined metrics."""

import numpy as np
import pytest

from bayesval.errors import InputError
from bayesval.metrics.custom import make_custom_metric
from bayesval.metrics.registry import METRICS
from tests.curves import (
    TIME,
    compare_runs,
    compute_rate_lower_bound,
    draw_noisy_runs,
    estimate_named_metric,
    make_pulse,
    make_wave,
    measure_coverage,
)


def test_metrics_match_hand_calculation():
    # The trapezoid weights are 1/8, 1/2 and 3/8, and the errors are 1, -2 and 2.
    comparison = compare_runs([0, 4, 0], [1, 2, 2], np.array([0.0, 1, 4]))
    expected = {
        "rms_error": np.sqrt(29 / 8),
        "max_error": 2,
        "bias": -1 / 8,
        "integral_error": -1 / 2,
        "peak_error": -2,
        "skill": 1 - np.sqrt(29 / 8) / 2,
    }
    for name, value in expected.items():
        actual = comparison.estimate_metric(METRICS[name])
        assert (actual.value, actual.draws) == (pytest.approx(value), None)


def test_known_delay_and_gain_are_recovered():
    rng = np.random.default_rng(0)
    for delay, gain, offset in rng.uniform([-15, -0.5, -1], [15, 1, 1], (20, 3)):
        time = np.sort(np.r_[0, rng.uniform(0, 99, 300), 99])
        comparison = compare_runs(
            make_pulse(time), offset + (1 + gain) * make_pulse(time - delay), time
        )
        actual = [
            comparison.estimate_metric(METRICS[m]).value for m in ("delay", "peak_delay", "gain")
        ]
        assert actual == pytest.approx([delay, delay, gain], abs=0.02)


def test_periodic_signal_has_shortest_delay():
    assert estimate_named_metric(
        "delay", np.sin(TIME / 2), np.sin((TIME - 2) / 2)
    ).value == pytest.approx(2, 0.02)


def test_delay_prefers_positive_to_nearer_negative_correlation():
    assert estimate_named_metric("delay", make_wave(), make_wave(TIME - 18)).value == pytest.approx(
        18, abs=0.05
    )


def test_gain_is_estimated_for_single_sample_spike():
    assert estimate_named_metric(
        "gain", 1.0 * (TIME == 40), 1.5 * (TIME == 40) + 0.1 * (abs(TIME - 40) == 1)
    ).value == pytest.approx(0.5, abs=0.01)


def test_peak_of_nearly_symmetric_oscillation_is_maximum():
    assert (
        estimate_named_metric("peak_error", make_wave() - 2.01, 2 * (make_wave() - 2.01)).value > 0
    )


def test_inverted_pulse_has_zero_delay_and_gain_of_minus_two():
    assert estimate_named_metric("delay", make_pulse(), -make_pulse()).value == pytest.approx(
        0, abs=1e-6
    )
    assert estimate_named_metric("gain", make_pulse(), -make_pulse()).value == pytest.approx(-2)


def test_delay_is_nan_for_constant_and_level_based_for_ramp():
    assert np.isnan(estimate_named_metric("delay", make_pulse(), 0 * TIME).value)
    assert estimate_named_metric("gain", make_pulse(), 0 * TIME).value == pytest.approx(-1)
    assert estimate_named_metric("delay", TIME, TIME - 3).value == pytest.approx(3, rel=1e-3)
    assert np.isnan(
        estimate_named_metric("delay", TIME, 2 * TIME + 1).value
    )  # leads by over 1/4 of the record


def test_gain_is_not_attenuated_by_reference_noise():
    time = np.linspace(0, 99, 5000)
    reference = draw_noisy_runs(make_wave(time), 1, 0.5, np.random.default_rng(0))
    assert estimate_named_metric("gain", reference, make_wave(time), time).value == pytest.approx(
        0, abs=0.05
    )


def test_peak_of_trough_is_minimum():
    assert estimate_named_metric(
        "peak_error", -make_pulse(), -1.5 * make_pulse()
    ).value == pytest.approx(-0.5)


def test_custom_metric_interval_has_nominal_coverage():
    def compute_half_rise_delay(reference, simulation, time):
        measured, simulated = (
            np.interp(0.5, curve[:45], time[:45]) for curve in (reference, simulation)
        )
        return simulated - measured

    def generate_runs(rng):
        return make_pulse() * rng.normal(1, 0.05, (5, 1)), make_pulse(TIME, 43)

    assert measure_coverage(
        make_custom_metric(compute_half_rise_delay, 200), -2, generate_runs, 100
    ) > compute_rate_lower_bound(0.9, 100)


@pytest.mark.parametrize("fail", [lambda: np.nan, lambda: None, lambda: np.inf, lambda: 1 / 0])
def test_custom_metric_failures_on_draws_are_counted_as_undefined(fail):
    def compute_peak(reference, simulation, time):
        return fail() if reference.max() > 1.1 else reference.max()

    actual = compare_runs(make_pulse() * [[0.9], [1], [1.1]], make_pulse()).estimate_metric(
        make_custom_metric(compute_peak)
    )
    assert actual.value == pytest.approx(1)
    assert actual.undefined_fraction == pytest.approx(
        0.113, abs=0.05
    )  # P(t > √3) at 2 degrees of freedom
    assert np.isfinite(actual.draws).all()


@pytest.mark.parametrize("function", [lambda r, s, t: 1 / 0, lambda r, s, t: s - r])
def test_custom_metric_failure_on_estimate_raises(function):
    with pytest.raises(InputError, match="the metric <lambda>"):
        compare_runs(make_pulse(), make_pulse()).estimate_metric(make_custom_metric(function))


def test_custom_metric_cannot_mutate_shared_curves():
    def clear_arguments(reference, simulation, time):
        reference[:] = time[:] = 0
        return 0

    comparison = compare_runs(make_pulse() * [[0.9], [1], [1.1]], make_pulse() + 1)
    comparison.estimate_metric(make_custom_metric(clear_arguments))
    assert comparison.estimate_metric(METRICS["bias"]).value == pytest.approx(1)
