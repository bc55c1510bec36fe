"""Invariances and monotonicity of the skill metric."""

import numpy as np
import pytest

from tests.curves import (
    TIME,
    compute_rate_lower_bound,
    draw_noisy_runs,
    estimate_named_metric,
    make_pulse,
    make_wave,
    measure_coverage,
)


def estimate_skill(*arguments):
    return estimate_named_metric("skill", *arguments, draws=20).value


def test_skill_favours_smaller_error_with_low_reference_variance():
    rng = np.random.default_rng(0)
    reference = draw_noisy_runs(make_wave(), 5, 0.001, rng)
    near = estimate_named_metric(
        "skill", reference, draw_noisy_runs(make_wave() + 0.011, 5, 0.001, rng)
    )
    far = estimate_named_metric(
        "skill", reference, draw_noisy_runs(make_wave() + 0.30, 5, 0.1, rng)
    )
    assert near.interval()[0] > far.interval()[1]
    assert (near.uncorrected_draws > far.uncorrected_draws).all()


@pytest.mark.parametrize("length", [100, 1000, 30_000])
@pytest.mark.parametrize("noise", [0, 0.01, 0.2])
@pytest.mark.parametrize("run_count", [1, 3])
def test_constant_simulation_has_non_positive_skill(length, noise, run_count):
    time = np.arange(float(length))
    reference = draw_noisy_runs(make_pulse(time), run_count, noise, np.random.default_rng(0))
    for level in (0, reference.mean()):
        actual = estimate_named_metric("skill", reference, np.full(length, level), time, draws=50)
        assert max([actual.value, *([] if actual.draws is None else actual.interval())]) <= 0


def test_zero_tail_changes_skill_only_through_reference_mean():
    for length in (100, 1000, 10_000):
        time = np.arange(float(length))
        # ∫r = 10√π and ∫r² = 10√(π/2)
        energy, area = 10 * np.sqrt(np.pi / 2), 10 * np.sqrt(np.pi)
        expected = 1 - 0.2 * np.sqrt(energy / (energy - area**2 / (length - 1)))
        assert estimate_skill(make_pulse(time), 1.2 * make_pulse(time), time) == pytest.approx(
            expected
        )


def test_skill_decreases_as_error_grows():
    rng = np.random.default_rng(0)
    reference = draw_noisy_runs(make_pulse(), 4, 0.05, rng)
    for error in (1 + 0 * TIME, make_pulse(), TIME == 70, rng.normal(size=100)):
        skills = [
            estimate_skill(reference, reference.mean(axis=0) + k * error) for k in np.r_[0:3:20j]
        ]
        assert (np.diff(skills) < 0).all()


def test_spike_lowers_skill_of_biased_simulation():
    reference = draw_noisy_runs(make_wave(), 4, 0.05, np.random.default_rng(0))
    biased = draw_noisy_runs(make_wave() + 0.3, 4, 0.05, np.random.default_rng(1))
    for height in (0.01, 1, 100, -1, -100):
        assert estimate_skill(reference, biased + height * (TIME == 70)) < estimate_skill(
            reference, biased
        )


def test_skill_is_invariant_to_units():
    rng = np.random.default_rng(0)
    sides = [
        draw_noisy_runs(k * make_pulse(TIME - rng.normal(0, 3, (4, 1))), 4, 0.01, rng)
        for k in (1, 1.2)
    ]
    expected = estimate_named_metric("skill", *sides)
    for scale, offset, time_scale in [(1e-12, 0, 1e6), (1e12, 0, 1e-6), (1.8, 32, 60)]:
        actual = estimate_named_metric(
            "skill", *(scale * side + offset for side in sides), time_scale * (TIME + 7)
        )
        assert actual.value == pytest.approx(expected.value)
        assert actual.interval() == pytest.approx(expected.interval())


def test_skill_is_invariant_to_sampling():
    grids = TIME, np.linspace(0, 99, 5000), 99 * np.linspace(0, 1, 300) ** 2
    assert (
        np.ptp([estimate_skill(make_pulse(time), make_pulse(time, 48), time) for time in grids])
        < 1e-4
    )


def test_skill_for_constant_reference_is_scaled_by_spread():
    reference = draw_noisy_runs(5 + 0 * TIME, 10, 0.1, np.random.default_rng(0))
    assert estimate_skill(reference, 5 + 0 * TIME) == pytest.approx(1 - 1 / np.sqrt(10), abs=0.07)
    assert estimate_skill(reference, 5.3 + 0 * TIME) == pytest.approx(-2, abs=0.25)


def test_skill_interval_covers_with_uncertain_denominator():
    def generate_runs(rng):
        return np.sin(TIME / 5) * rng.normal(1, 0.2, (10, 1)), np.sin(TIME / 5) + 2

    assert measure_coverage(
        "skill", 1 - 2 / np.sin(TIME / 5).std(), generate_runs
    ) > compute_rate_lower_bound(0.9)
