import numpy as np
import pytest
from scipy import stats

from bayesval.posterior.student.posterior import fit_run_posterior
from tests.curves import (
    TIME,
    compute_rate_lower_bound,
    draw_noisy_runs,
    estimate_named_metric,
    make_pulse,
    make_wave,
    measure_coverage,
)


def fit_posterior(runs, time=TIME, draws=400):
    return fit_run_posterior(np.atleast_2d(runs), time, draws, np.random.default_rng(0))


def compute_rms(curve):
    return np.sqrt(np.mean(curve**2))


@pytest.mark.parametrize("run_count", [3, 10])
def test_draws_reproduce_pointwise_t_interval(run_count):
    runs = draw_noisy_runs(make_wave(), run_count, 0.1, np.random.default_rng(0))
    draws = fit_posterior(runs, draws=40_000).draw_curves(slice(None)).mean[:, ::20]
    low, high = stats.ttest_1samp(runs[:, ::20], 0).confidence_interval(0.9)
    # The quantile of 20,000 pairs has a relative error of up to 1.5%.
    assert np.ptp(np.quantile(draws, [0.05, 0.95], axis=0), axis=0) == pytest.approx(
        high - low, 0.05
    )
    assert np.median(draws, axis=0) == pytest.approx(runs[:, ::20].mean(axis=0))


def test_time_varying_noise_and_spread_are_separated():
    rng, time = np.random.default_rng(0), np.linspace(0, 99, 2000)
    gains, noise = rng.normal(0, 0.3, (20, 1)), np.where(time < 50, 0.02, 0.1)
    runs = 5 + gains * make_pulse(time) + noise * rng.normal(size=(20, 2000))
    estimate = fit_posterior(runs, time).estimate
    assert estimate.noise[0, [400, 1600]] == pytest.approx([0.02, 0.1], rel=0.1)
    assert estimate.spread[0, 850] == pytest.approx(
        gains.std(ddof=1) * make_pulse(time[850]), rel=0.1
    )
    assert estimate.spread[0, :200].max() < 0.03


def test_noise_is_estimated_from_single_run():
    time = np.linspace(0, 99, 2000)
    run = draw_noisy_runs(make_wave(time), 1, 0.1, np.random.default_rng(0))
    assert compute_rms(fit_posterior(run, time).estimate.noise) == pytest.approx(0.1, rel=0.1)


@pytest.mark.parametrize(
    "curve", [make_wave(), 1.0 * (TIME > 40), 1.0 * (TIME == 40), np.sin(TIME / 2)]
)
def test_noise_is_zero_for_smooth_curves_steps_and_spikes(curve):
    assert not fit_posterior(curve).estimate.noise.any()


def test_noise_is_zero_for_coarsely_sampled_curve():
    time = np.linspace(0, 99, 40)
    curve = np.exp(-np.maximum(time - 10, 0) / 25) + 0.1 * make_pulse(time, 60, 6)
    assert not fit_posterior(curve, time).estimate.noise.any()


def test_noise_is_zero_for_gain_variation():
    assert not fit_posterior(np.sin(TIME / 2) * [[1], [1.1], [1.3]]).estimate.noise.any()


def test_noise_estimate_is_robust_to_spike():
    time = np.arange(1000.0)
    run = draw_noisy_runs(50.0 * (time == 400), 1, 0.1, np.random.default_rng(0))
    assert compute_rms(fit_posterior(run, time).estimate.noise) == pytest.approx(0.1, rel=0.15)


def test_noise_estimate_is_invariant_to_upsampling():
    runs = draw_noisy_runs(make_wave(), 5, 0.1, np.random.default_rng(0))
    fine_time = np.linspace(0, 99, 397)
    posterior = fit_posterior([np.interp(fine_time, TIME, run) for run in runs], fine_time)
    assert compute_rms(posterior.estimate.noise) == pytest.approx(0.1, rel=0.15)


def test_noise_in_sample_mean_is_not_double_counted():
    time = np.arange(5000.0)
    runs = draw_noisy_runs(np.zeros(5000), 2, 0.1, np.random.default_rng(0))
    assert compute_rms(fit_posterior(runs, time).estimate.noise) == pytest.approx(0.1, rel=0.06)


def test_noise_ratio_has_nominal_coverage_with_two_runs():
    def draw_sides(rng):
        return draw_noisy_runs(make_wave(), 2, 0.1, rng), draw_noisy_runs(make_wave(), 2, 0.2, rng)

    assert measure_coverage("noise_ratio", 2, draw_sides) > compute_rate_lower_bound(0.9)


def test_spread_ratio_has_nominal_coverage():
    def draw_sides(rng):
        return [
            draw_noisy_runs(make_wave() + rng.normal(0, sd, (5, 1)), 5, 0.05, rng)
            for sd in (0.2, 0.4)
        ]

    assert measure_coverage("spread_ratio", 2, draw_sides) > compute_rate_lower_bound(0.9)


def test_identical_runs_count_as_one():
    assert fit_posterior([make_wave()] * 3).run_count == 1
    assert not estimate_named_metric("bias", [make_wave()] * 3, [make_wave() + 1] * 4).has_interval


def test_single_reference_run_uses_simulation_variance():
    def draw_sides(rng):
        return [make_wave() + rng.normal(0, 0.2, (run_count, 1)) for run_count in (1, 8)]

    assert measure_coverage("bias", 0, draw_sides) > compute_rate_lower_bound(0.9)


def test_single_reference_run_retains_excess_noise():
    def draw_sides(rng):
        return draw_noisy_runs(make_wave(), 1, 0.2, rng), make_wave() + rng.normal(0, 0.001, (8, 1))

    assert measure_coverage("bias", 0, draw_sides) > compute_rate_lower_bound(0.87)
