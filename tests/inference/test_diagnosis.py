import numpy as np
import pytest

from bayesval.inference.diagnosis import Cause, find_causes
from bayesval.inference.diagnosis_text import describe_cause, describe_outlier, describe_shifts
from bayesval.inference.outliers import OutlierInfluence, compute_outlier_influence, find_outlier
from studies import pmma
from tests.curves import (
    TIME,
    compare_runs,
    compute_rate_lower_bound,
    draw_noisy_runs,
    estimate_named_metric,
    make_pulse,
    make_wave,
)


def find_cause_kinds(*arguments, **options):
    return [cause.kind for cause in find_causes(compare_runs(*arguments, **options))]


SIGNALS = {
    "pulse": lambda t: 30 * make_pulse(t, 0.1, 0.015),
    "step": lambda t: np.tanh((t - 0.1) / 0.004),
    "sine": lambda t: np.sin(2 * np.pi * t / 0.08),
    "ringing": lambda t: np.exp(-t / 0.1) * np.sin(np.maximum(t - 0.03, 0) * 120),
    "heating": lambda t: 1 - np.exp(-np.maximum(t - 0.03, 0) / 0.1),
    "heating from t = 0": lambda t: 1 - np.exp(-np.maximum(t, 0) / 0.1),
    "ramp": lambda t: np.maximum(t - 0.05, 0),
}


@pytest.mark.parametrize("signal", SIGNALS)
@pytest.mark.parametrize("run_counts", [(1, 1), (3, 1), (5, 5), (1, 5)])
def test_pure_delay_is_the_only_cause_and_has_the_true_size(signal, run_counts):
    rng, time, curve = np.random.default_rng(0), np.linspace(0, 0.3, 301), SIGNALS[signal]
    noise_sd = 0.002 * np.ptp(curve(time))
    reference = draw_noisy_runs(curve(time), run_counts[0], noise_sd, rng)
    simulation_sd = noise_sd if run_counts[1] > 1 else 0
    simulation = draw_noisy_runs(curve(time - 0.01), run_counts[1], simulation_sd, rng)
    (cause,) = find_causes(compare_runs(reference, simulation, time))
    assert (cause.kind, cause.size) == ("delay", pytest.approx(0.01, abs=0.0005))
    assert cause.share > 0.9
    assert (cause.interval is None) == (run_counts == (1, 1))


@pytest.mark.parametrize(
    ("kind", "curve", "size"),
    [("gain", 1.2 * make_pulse(), 0.2), ("offset", make_pulse() - 0.2, -0.2)],
)
@pytest.mark.parametrize("run_count", [1, 5])
def test_pure_gain_or_offset_is_the_only_cause_and_has_the_true_size(kind, curve, size, run_count):
    reference = draw_noisy_runs(make_pulse(), run_count, 0.005, np.random.default_rng(0))
    (cause,) = find_causes(compare_runs(reference, curve))
    assert (cause.kind, cause.size) == (kind, pytest.approx(size, abs=0.01))


def test_shares_of_delay_and_gain_sum_to_one():
    causes = find_causes(compare_runs(make_pulse(), 1.3 * make_pulse(center=48)))
    assert {c.kind: c.size for c in causes} == pytest.approx({"delay": 3, "gain": 0.3}, abs=0.01)
    assert sum(cause.share for cause in causes) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("run_count", [1, 5])
def test_local_error_is_attributed_to_shape_not_offset(run_count):
    reference = draw_noisy_runs(make_wave(), run_count, 0.02, np.random.default_rng(0))
    (cause,) = find_causes(compare_runs(reference, make_wave() - make_pulse(center=60, width=12)))
    assert (cause.kind, cause.direction) == ("shape", -1)
    assert 40 < cause.between[0] < 55 < 65 < cause.between[1] < 80


@pytest.mark.parametrize("center", [8, 60, 92])
def test_local_error_in_periodic_signal_is_not_attributed_to_delay(center):
    reference = np.sin(TIME / 2.5)
    simulation = reference + 1.6 * make_pulse(center=center, width=6)
    assert find_cause_kinds(reference, simulation) == ["shape"]
    assert abs(estimate_named_metric("delay", reference, simulation).value) < 1


def test_two_local_errors_give_two_shape_causes():
    simulation = make_wave() + make_pulse(center=10, width=3) - make_pulse(center=85, width=2)
    causes = find_causes(compare_runs(make_wave(), simulation))
    assert [(c.direction, np.mean(c.between)) for c in causes] == [(1, 10), (-1, 85)]


@pytest.mark.parametrize("factor", [0.1, 6])
def test_noise_and_spread_are_distinguished(factor):
    rng, offsets = np.random.default_rng(0), np.c_[-0.1:0.1:10j]
    reference = draw_noisy_runs(make_wave() + offsets, 10, 0.05, rng)
    scaled_noise = draw_noisy_runs(make_wave() + offsets, 10, 0.05 * factor, rng)
    scaled_spread = draw_noisy_runs(make_wave() + factor * offsets, 10, 0.05, rng)
    assert find_cause_kinds(reference, scaled_noise) == ["noise"]
    assert find_cause_kinds(reference, scaled_spread) == ["spread"]


@pytest.mark.slow
@pytest.mark.parametrize("run_counts", [(1, 1), (3, 1), (5, 5)])
@pytest.mark.parametrize("spread", [0, 0.1])
def test_false_cause_rate_is_at_most_5_percent_for_perfect_model(run_counts, spread):
    rng, has_no_cause = np.random.default_rng(0), []
    for _ in range(100):
        reference, simulation = (
            draw_noisy_runs(
                make_wave() + rng.normal(0, spread if n > 1 else 0, (n, 1)), n, 0.05, rng
            )
            for n in run_counts
        )
        if len(simulation) == 1:
            simulation = make_wave()
        has_no_cause.append(not find_cause_kinds(reference, simulation))
    assert np.mean(has_no_cause) >= compute_rate_lower_bound(0.95, 100)


def test_insignificant_cause_is_returned_only_on_request():
    comparison = compare_runs(make_wave() + np.c_[-1:2], make_wave() + 0.5)
    (cause,) = find_causes(comparison, doubtful=True)
    assert (cause.kind, cause.clear, find_causes(comparison)) == ("offset", False, ())


@pytest.mark.parametrize("side", ["reference", "simulation"])
@pytest.mark.parametrize(("bias", "changes_diagnosis"), [(0.3, True), (30, False)])
def test_outlier_is_reported_with_its_influence(side, bias, changes_diagnosis):
    rng = np.random.default_rng(0)
    sides = {"reference": make_wave(), "simulation": make_wave() + bias}
    sides = {
        name: draw_noisy_runs(curve + np.c_[-0.03:0.03:6j], 6, 0.02, rng)
        for name, curve in sides.items()
    }
    sides[side][2] += 3
    (outlier,) = compute_outlier_influence(**sides, time=TIME)
    assert (outlier.side, outlier.run_index, outlier.changes_diagnosis) == (
        side,
        2,
        changes_diagnosis,
    )
    assert outlier.rms_errors[1] == pytest.approx(bias, abs=0.02)


@pytest.mark.parametrize("run_count", [3, 5, 20])
@pytest.mark.parametrize("spread", [0, 0.01, 0.2])
def test_false_outlier_rate_is_at_most_3_percent_for_normal_scatter(run_count, spread):
    rng = np.random.default_rng(0)
    samples = (
        draw_noisy_runs(make_wave() + rng.normal(0, spread, (run_count, 1)), run_count, 0.02, rng)
        for _ in range(200)
    )
    specificity = np.mean([find_outlier(runs, TIME) is None for runs in samples])
    assert specificity > compute_rate_lower_bound(0.97)


def test_false_outlier_rate_is_at_most_10_percent_for_skewed_scatter():
    rng = np.random.default_rng(0)
    samples = (make_wave() + rng.exponential(0.1, (20, 1)) for _ in range(200))
    specificity = np.mean([find_outlier(runs, TIME) is None for runs in samples])
    assert specificity > compute_rate_lower_bound(0.9)


def test_gross_outlier_is_detected_among_three_runs():
    assert find_outlier(make_wave() + np.c_[[0, 0.01, 1]], TIME).run_index == 2


def test_cause_description_states_direction_size_and_unit():
    assert describe_cause(Cause("delay", -10.04, (-12, -8), 0.93), "N", "ms") == (
        "The simulation is early by 10 ms (90% interval 8 to 12 ms). "
        "This is 93% of the squared error."
    )
    assert "too low in amplitude by 20%." in describe_cause(Cause("gain", -0.2, None, 1))
    assert "offset upwards by 1230 N" in describe_cause(Cause("offset", 1234, None, 1), "N")
    assert "too quiet: its noise is 0.25 times" in describe_cause(Cause("noise", 0.25, (0.2, 0.3)))
    assert "varies too much" in describe_cause(Cause("spread", 3, (2, 5)))
    shape = describe_cause(Cause("shape", 2, None, 0.5, (1000.25, 1000.75), -1, False), "K", "s")
    assert "between 1000.25 and 1000.75 s, where it is too low by 2 K rms" in shape
    assert shape.endswith("could be due to scatter between runs.")


def test_outlier_description_states_run_number_and_influence():
    text = describe_outlier(OutlierInfluence("reference", 2, 40, (1, 2), True))
    assert text.startswith("Run 3 of the reference is 40")
    assert text.endswith("diagnosis changes.")


def test_shift_description_states_range_and_timing_uncertainty():
    text = describe_shifts("reference", np.array([-2, -1, 3]), "ms", 15)
    assert "-2 to 3 ms" in text
    assert "uncertain by 15 ms" in text


def test_pmma_ranking_and_causes_match_visual_inspection(real_data):
    sides = {
        name: (data.reference.values[..., 0], data.simulation.values[..., 0], data.time)
        for name, data in pmma.read_pmma_models(real_data / "matl-db" / "PMMA").items()
    }
    order = sorted(sides, key=lambda name: -estimate_named_metric("skill", *sides[name]).value)
    assert set(order[:3]) == {"UMET", "BUW-FZJ-C", "UMD-FSRI"}
    assert order[-1] == "DBI-1"
    for name in sides:  # the runs differ in burn-out time but not in ignition time
        assert compare_runs(*sides[name]).simulation.shifts is None
    assert find_cause_kinds(*sides["UMD-FSRI"]) == ["noise"]
    assert find_cause_kinds(*sides["NIST-FSRI"])[0] == "delay"
    # DBI-1 has the correct ignition time but too high a burning rate, which no delay can fit.
    assert [cause.direction for cause in find_causes(compare_runs(*sides["DBI-1"]))] == [-1, 1]
