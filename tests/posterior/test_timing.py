import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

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


def estimate_shifts(runs, time=TIME, align=True):
    return fit_run_posterior(runs, time, 10, np.random.default_rng(0), align).shifts


@pytest.mark.parametrize("run_count", [3, 10])
@pytest.mark.parametrize("jitter", [1.5, 3, 6])
def test_true_pulse_has_higher_skill_than_attenuated_pulse(run_count, jitter):
    """The jitter is in pulse widths. The simulations are at the mean timing of the runs."""
    rng, time = np.random.default_rng(0), np.arange(500.0)
    for _ in range(10):
        delays = rng.normal(0, 5 * jitter, run_count)
        delays -= delays.mean()
        runs = draw_noisy_runs(30 * make_pulse(time - delays[:, None], 250, 5), run_count, 0.3, rng)
        true_pulse, attenuated_pulse = (
            30 * make_pulse(time, 250, 5),
            13 * make_pulse(time, 250, 5 * 30 / 13),
        )
        skills = [
            estimate_named_metric("skill", runs, curve, time, draws=20).value
            for curve in (true_pulse, attenuated_pulse)
        ]
        assert skills[0] > 0.9 > 0.6 > skills[1]
        assert estimate_shifts(runs, time) == pytest.approx(delays, abs=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("run_count", [3, 10])
@pytest.mark.parametrize("jitter", [1.5, 4])
def test_true_pulse_ranks_first_despite_error_in_mean_timing(run_count, jitter):
    rng, time, is_ranked_first = np.random.default_rng(0), np.arange(300.0), []
    for _ in range(100):
        delays = rng.normal(0, 5 * jitter, (run_count, 1))
        runs = draw_noisy_runs(30 * make_pulse(time - delays, 150, 5), run_count, 0.3, rng)
        curves = 30 * make_pulse(time, 150, 5), 13 * make_pulse(time, 150, 11.5)
        true_skill, attenuated_skill = (
            estimate_named_metric("skill", runs, curve, time, draws=2).value for curve in curves
        )
        is_ranked_first.append(true_skill > attenuated_skill)
    assert np.mean(is_ranked_first) > compute_rate_lower_bound(0.9, 100)


def test_skill_decreases_with_partly_discounted_delay():
    runs = make_pulse(TIME - np.c_[-10:10:5j], width=4)
    skills = [
        estimate_named_metric("skill", runs, make_pulse(TIME - delay, width=4)).value
        for delay in range(0, 24, 2)
    ]
    assert (np.diff(skills) < 0).all()
    assert skills[-1] < 0


def test_alignment_can_be_disabled():
    assert estimate_shifts(make_pulse(TIME - np.array([[-5], [0], [5]])), align=False) is None


@pytest.mark.parametrize(
    "curve", [make_pulse(), make_wave(), TIME / 100, np.exp(-TIME / 30), 0 * TIME]
)
@pytest.mark.parametrize("run_count", [2, 3, 10])
def test_runs_without_jitter_are_not_shifted(curve, run_count):
    rng = np.random.default_rng(0)
    for gain, offset, noise in rng.choice([0, 0.02, 0.3], (40, 3)):
        runs = curve * rng.normal(1, gain, (run_count, 1)) + rng.normal(0, offset, (run_count, 1))
        assert estimate_shifts(draw_noisy_runs(runs, run_count, noise, rng)) is None


def test_runs_with_equal_starts_and_unequal_ends_are_not_shifted():
    time, ends = np.arange(400.0), np.array([[350], [370], [390]])
    runs = (1 + time / 400) / (1 + np.exp((40 - time) / 12)) / (1 + np.exp((time - ends) / 1.5))
    assert estimate_shifts(runs, time) is None


def test_independent_random_runs_are_rarely_shifted():
    rng = np.random.default_rng(0)
    run_sets = gaussian_filter1d(rng.normal(size=(200, 3, 160)), 5)[..., 30:130]
    assert np.mean([estimate_shifts(runs) is None for runs in run_sets]) > compute_rate_lower_bound(
        0.97
    )


def test_interval_excludes_severely_attenuated_mean():
    runs = 30 * make_pulse(TIME - np.c_[-20:20:5j], width=4)
    estimate = estimate_named_metric("peak_error", runs, 30 * make_pulse(width=4))
    assert estimate.interval() == pytest.approx((0, 0), abs=1)


@pytest.mark.slow
def test_delay_interval_has_nominal_coverage_with_jitter():
    def draw_sides(rng):
        return draw_noisy_runs(
            make_pulse(TIME - rng.normal(0, 5, (5, 1))), 5, 0.01, rng
        ), make_pulse(TIME - 2)

    assert measure_coverage("delay", 2, draw_sides) > compute_rate_lower_bound(0.9)


@pytest.mark.slow
@pytest.mark.parametrize("peak", [1, 1 / np.sqrt(1 + 2 * 3**2 / 10**2)])
def test_interval_covers_aligned_and_mildly_attenuated_peaks(peak):
    def draw_sides(rng):
        return draw_noisy_runs(
            make_pulse(TIME - rng.normal(0, 3, (10, 1))), 10, 0.01, rng
        ), 2 * make_pulse()

    assert measure_coverage("peak_error", 2 - peak, draw_sides) > compute_rate_lower_bound(0.9)


def test_skill_is_continuous_in_simulation_jitter():
    reference = draw_noisy_runs(make_pulse(), 5, 0.01, np.random.default_rng(0))
    skills = [
        estimate_named_metric(
            "skill", reference, 0.9 * make_pulse(TIME - jitter * np.c_[-1:2]), draws=2
        ).value
        for jitter in [0, 1e-12, 1e-6, *np.linspace(0.01, 4, 100)]
    ]
    assert np.ptp(skills) < 0.005
