import tracemalloc
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pytest
from scipy import stats

from bayesval.inference.diagnosis import find_causes
from bayesval.inference.diagnosis_text import describe_cause
from bayesval.inference.outliers import compute_outlier_influence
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

POSTERIOR_METRICS = [metric for metric in METRICS.values() if metric.input_kind != "runs"]


def test_bias_interval_equals_one_sample_t_interval():
    offsets = np.array([0.1, -0.2, 0.4, 0.3])
    reference = make_wave() + offsets[:, None]
    estimate = estimate_named_metric("bias", reference, make_wave() + 1, draws=40_000)
    expected = stats.ttest_1samp(1 - offsets, 0).confidence_interval(0.9)
    assert estimate.interval() == pytest.approx(expected, 0.02)


def test_interval_of_large_rms_error_has_welch_width():
    offsets = np.array([[0.1, -0.2, 0.4], [50.3, 49.8, 50.1]])
    estimate = estimate_named_metric("rms_error", *(make_wave() + offsets[..., None]), draws=40_000)
    expected = stats.ttest_ind(offsets[1], offsets[0], equal_var=False).confidence_interval(0.9)
    assert np.ptp(estimate.interval()) == pytest.approx(np.ptp(expected), rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("error", [0, 0.05, 0.4])
@pytest.mark.parametrize("run_count", [3, 10])
def test_rms_error_interval_has_nominal_coverage_under_noise(error, run_count):
    def draw_sides(rng):
        return [draw_noisy_runs(make_wave() + bias, run_count, 0.1, rng) for bias in (0, error)]

    assert measure_coverage("rms_error", error, draw_sides) > compute_rate_lower_bound(0.9)


def test_rms_error_upper_bound_includes_error_cancelled_by_sampling():
    """The runs' offsets vary, so their sample mean may equal the simulation's by chance."""
    orthogonal_error, offsets = np.sqrt(2) * np.sin(2 * np.pi * TIME / 99), np.c_[-1:2]
    estimate = estimate_named_metric(
        "rms_error", make_wave() + offsets, make_wave() + orthogonal_error
    )
    assert estimate.value == pytest.approx(1)
    offset_standard_error = 1 / np.sqrt(3)
    assert estimate.interval()[1] > np.hypot(1, offset_standard_error)


def test_rms_error_upper_bound_equals_value_under_white_noise():
    time = np.linspace(0, 99, 2000)
    reference = draw_noisy_runs(make_wave(time), 5, 0.1, np.random.default_rng(0))
    estimate = estimate_named_metric("rms_error", reference, make_wave(time) + 0.03, time)
    assert estimate.interval()[1] == pytest.approx(estimate.value)


def test_peak_error_interval_has_nominal_coverage_for_noisy_plateau():
    plateau = np.minimum(3 * make_pulse(width=25), 1)

    def draw_sides(rng):
        return draw_noisy_runs(plateau, 10, 0.1, rng), plateau + 0.5

    assert measure_coverage("peak_error", 0.5, draw_sides) > compute_rate_lower_bound(0.9)


@pytest.mark.slow
def test_gain_interval_covers_true_value_under_timing_jitter():
    def compute_burn_rate(end_time):
        return (
            (1 + TIME / 100) / (1 + np.exp((15 - TIME) / 2)) / (1 + np.exp((TIME - end_time) / 2))
        )

    mean = compute_burn_rate(stats.norm(75, 3).ppf(np.c_[0.0005:1:0.001])).mean(axis=0)

    def draw_sides(rng):
        curves = compute_burn_rate(rng.normal(75, 3, (3, 1)))
        return draw_noisy_runs(curves, 3, 0.02, rng), 1.2 * mean

    assert measure_coverage("gain", 0.2, draw_sides) > compute_rate_lower_bound(0.87)


@pytest.mark.parametrize(
    "metric", ["max_error", make_custom_metric(lambda r, s, t: abs(s - r).mean(), 64)]
)
def test_distance_interval_covers_zero_for_perfect_model(metric):
    def draw_sides(rng):
        return draw_noisy_runs(make_wave(), 5, 0.1, rng), make_wave()

    assert measure_coverage(metric, 0, draw_sides, 100) > compute_rate_lower_bound(0.9, 100)
    comparison = compare_runs(*draw_sides(np.random.default_rng(0)))
    assert comparison.estimate_metric(METRICS.get(metric, metric)).draws.min() == 0


def test_bias_correction_of_signed_metric_can_cross_zero():
    """Noise biases the reference's peak upwards in every draw, but the true error is positive."""
    time = np.linspace(0, 99, 1000)
    plateau = np.minimum(3 * make_pulse(time, width=25), 1)
    reference = draw_noisy_runs(plateau, 3, 0.1, np.random.default_rng(0))
    estimate = estimate_named_metric("peak_error", reference, plateau + 0.01, time)
    assert estimate.uncorrected_draws.max() < 0 < estimate.draws.max()


def test_50_percent_interval_contains_point_estimate():
    rng = np.random.default_rng(0)
    for run_count, noise_sd in product([2, 3, 10], [0.01, 0.3]):
        comparison = compare_runs(
            draw_noisy_runs(make_pulse(), run_count, noise_sd, rng),
            draw_noisy_runs(make_pulse(), 3, noise_sd, rng),
        )
        for metric in POSTERIOR_METRICS:
            estimate = comparison.estimate_metric(metric)
            if estimate.draws is not None:
                low, high = estimate.interval(0.5)
                assert low <= estimate.value <= high
                assert estimate.draws.shape == (400,)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("time_count", [2, 3, 7, 40])
@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_degenerate_input_gives_finite_value_or_nan(time_count, scale):
    rng, time = np.random.default_rng(0), np.arange(float(time_count))
    sides = [
        np.zeros((1, time_count)),
        np.ones((3, time_count)),
        np.ones(time_count) * [[1], [2]],
        time[None],
        np.eye(time_count)[[0, 0, 1]],
        rng.normal(size=(1, time_count)),
        rng.normal(size=(2, time_count)),
    ]
    for reference, simulation in product(sides, repeat=2):
        comparison = compare_runs(scale * reference, scale * simulation, time, draws=21)
        for metric in POSTERIOR_METRICS:
            estimate = comparison.estimate_metric(metric)
            assert not np.isinf(estimate.value)
            assert estimate.draws is None or np.isfinite(estimate.draws).all()
        assert np.isfinite(comparison.estimate_metric(METRICS["rms_error"]).value)
        assert not any(
            "nan" in describe_cause(cause) for cause in find_causes(comparison, doubtful=True)
        )
        compute_outlier_influence(scale * reference, scale * simulation, time)


def test_peak_memory_is_bounded_for_long_record():
    rng, time = np.random.default_rng(0), np.linspace(0, 99, 50_000)
    sides = [draw_noisy_runs(make_pulse(time, center), 3, 0.01, rng) for center in (45, 47)]
    tracemalloc.start()
    estimate = estimate_named_metric("bias", *sides, time, draws=2000)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(estimate.draws) == 2000
    assert peak_bytes < 300e6  # all 2,000 pairs of curves would take 1,600 MB


def test_iso18571_upper_bound_for_noisy_means_exceeds_true_rating():
    rng = np.random.default_rng(0)
    expected = estimate_named_metric("iso18571", make_pulse(), 1.1 * make_pulse()).value
    for _ in range(5):
        sides = (
            draw_noisy_runs(make_pulse(), 5, 0.2, rng),
            draw_noisy_runs(1.1 * make_pulse(), 5, 0.2, rng),
        )
        estimate = estimate_named_metric("iso18571", *sides)
        assert estimate.value < expected - 0.1 < expected < estimate.interval()[1]


@pytest.mark.parametrize("name", ["rms_error", "skill", "max_error"])
def test_interval_method_does_not_depend_on_function_identity(name):
    comparison = compare_runs(
        draw_noisy_runs(make_pulse(), 4, 0.1, np.random.default_rng(0)), 1.1 * make_pulse()
    )
    metric = METRICS[name]
    expected = comparison.estimate_metric(metric).draws
    wrapped = replace(metric, function=partial(metric.function))
    np.testing.assert_array_equal(comparison.estimate_metric(wrapped).draws, expected)
    generic = replace(metric, interval_method="generic")
    assert not np.array_equal(comparison.estimate_metric(generic).draws, expected)
