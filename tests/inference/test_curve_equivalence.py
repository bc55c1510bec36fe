from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import bayesval as bv
from bayesval.inference.curve_equivalence import ToleranceBand, run_equivalence_test
from bayesval.posterior.uncertainty import StatedUncertainty
from studies.verdict_rates import (
    BAND_KINDS,
    draw_boundary_case,
    draw_sides,
    get_true_moments,
    make_band,
    make_uncertainty,
)

TIME = np.arange(100.0)
ZEROS = np.zeros((1, 100, 1))


def run_test(reference, simulation, tolerance, uncertainty=None, **band):
    time = np.arange(float(reference.shape[1]))
    band = make_band(time, tolerance, **band)
    return run_equivalence_test(
        reference, simulation, time, band, uncertainty or make_uncertainty(time), 0.05, 0.05
    )


def decide_band(*arguments, **band):
    result = run_test(*arguments, **band)
    assert not (result.passes.all() and result.direction.any())
    return (
        "invalid" if result.direction.any() else "valid" if result.passes.all() else "inconclusive"
    )


def draw_noise(rng, run_count, time_count=100):
    return rng.normal(size=(run_count, time_count, 1))


def is_within_level(count, trials):
    return count <= stats.binom.ppf(0.999, trials, 0.05)


def make_prior(sd):
    return make_uncertainty(TIME, repeatability=np.full((100, 1), sd))


def test_margins_of_offset_runs_equal_student_t():
    offsets = np.array([0.3, -1.0, 1.4])
    result = run_test(offsets[:, None, None] + 1e3 * np.sin(TIME)[:, None], ZEROS, 1)
    error = stats.sem(offsets)
    np.testing.assert_allclose(result.margin, stats.t.ppf(0.95, 2) * error)
    # The 95% point of 1,000 draws has a standard error of 14% in probability, so 7% in t.
    assert result.exceedance_windows[0].margin == pytest.approx(
        stats.t.ppf(0.975, 2) * error, rel=0.15
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", BAND_KINDS)
@pytest.mark.parametrize(("family", "runs"), [("white noise", (3, 3)), ("offset", (4, 1))])
def test_error_rates_at_the_limit_are_within_level(kind, family, runs):
    rng, trials = np.random.default_rng(0), 100
    at_one_time, at_all_times = (
        [
            run_equivalence_test(*draw_boundary_case(family, runs, kind, extent, rng), 0.05, 0.05)
            for _ in range(trials)
        ]
        for extent in ("one time", "everywhere")
    )
    assert is_within_level(sum(result.passes[0] for result in at_one_time), trials)
    assert is_within_level(sum(result.direction.any() for result in at_all_times), trials)


@pytest.mark.slow
@pytest.mark.parametrize(("family", "runs"), [("skewed noise", 30), ("step time", 10)])
def test_false_invalid_rate_is_within_level_for_skewed_runs(family, runs):
    rng = np.random.default_rng(0)
    decisions = [decide_band(*draw_sides(family, (runs, 1), 0, rng), 0) for _ in range(250)]
    assert is_within_level(decisions.count("invalid"), 250)


@pytest.mark.slow
def test_margin_covers_true_mean_next_to_a_jittered_step():
    rng = np.random.default_rng(0)
    results = [run_test(*draw_sides("step time", (10, 1), 0, rng), 1) for _ in range(250)]
    miss_counts = sum(np.abs(result.difference) > result.margin for result in results)[[32, 48]]
    assert miss_counts.max() <= stats.binom.ppf(0.999, 250, 0.1)


def test_coinciding_quantised_readings_are_inconclusive():
    rng = np.random.default_rng(0)
    decisions = {
        decide_band((0.3 + 0.4 * draw_noise(rng, 3)).round(), ZEROS + 0.3, 0.1) for _ in range(50)
    }
    assert decisions == {"inconclusive"}


def test_noise_pooling_reduces_smallest_tolerance_below_student_t():
    rng, ratios = np.random.default_rng(0), []
    for runs in (draw_noise(rng, 3) for _ in range(40)):
        t_bound = np.abs(stats.ttest_1samp(runs, 0).confidence_interval(0.9)).max()
        ratios.append(run_test(runs, ZEROS, 1).smallest_tolerance[0] / t_bound)
    assert np.median(ratios) <= 0.7


@pytest.mark.parametrize("time_tolerance", [0, 5])
def test_single_sample_spike_is_detected(time_tolerance):
    rng, spike = np.random.default_rng(0), (TIME == 40)[None, :, None]
    for _ in range(20):
        assert decide_band(draw_noise(rng, 3), ZEROS, 10, time_tolerance=time_tolerance) == "valid"
        assert (
            decide_band(draw_noise(rng, 3), 12.0 * spike, 10, time_tolerance=time_tolerance)
            != "valid"
        )
        assert (
            decide_band(draw_noise(rng, 3), 50.0 * spike, 10, time_tolerance=time_tolerance)
            == "invalid"
        )


@pytest.mark.parametrize(
    "band", [{}, {"time_tolerance": 4}, {"relative": 0.05, "full_scale": 0.02}]
)
@pytest.mark.parametrize("family", ["burn-out time", "mixed"])
def test_decision_is_consistent_monotone_and_scale_invariant(family, band):
    rng = np.random.default_rng(0)
    sides = draw_sides(family, (4, 3), 0.8 * (np.abs(get_true_moments(family)[0] - 30) < 12), rng)
    ranks = []
    for tolerance in np.geomspace(0.01, 5, 15):
        result = run_test(*sides, tolerance, **band)
        inside = (result.difference + result.margin <= result.high) & (
            result.difference - result.margin >= result.low
        )
        assert result.passes[0] == inside.all()
        assert result.direction.any() == all(window.shown for window in result.exceedance_windows)
        window = result.exceedance_windows[0]
        in_window = (window.start <= TIME) & (window.end >= TIME)
        assert window.difference == pytest.approx(result.difference[in_window].mean())
        scaled = run_test(*(1e-9 * side for side in sides), 1e-9 * tolerance, **band)
        np.testing.assert_allclose(scaled.margin, 1e-9 * result.margin, rtol=1e-4)
        np.testing.assert_array_equal(scaled.direction, result.direction)
        ranks.append(int(result.passes[0]) - result.direction.any())
    assert ranks == sorted(ranks)
    assert {-1, 1} <= set(ranks)


@pytest.mark.parametrize("time_tolerance", [0, 3, 12])
def test_smallest_tolerance_is_the_threshold_for_valid(time_tolerance):
    sides = draw_sides("step time", (5, 5), 0.1, np.random.default_rng(0))
    smallest = run_test(*sides, 1, time_tolerance=time_tolerance).smallest_tolerance[0]
    assert decide_band(*sides, smallest, time_tolerance=time_tolerance) == "valid"
    assert decide_band(*sides, 0.999 * smallest, time_tolerance=time_tolerance) == "inconclusive"


def test_time_tolerance_accepts_delayed_step():
    step = 10.0 * (TIME > 50)[None, :, None]
    reference, delayed = (
        step + 0.1 * draw_noise(np.random.default_rng(0), 3),
        np.roll(step, 3, axis=1),
    )
    delayed[:, :3] = 0
    assert [
        decide_band(reference, delayed, 1, time_tolerance=time_tolerance)
        for time_tolerance in (2, 3)
    ] == ["invalid", "valid"]


def test_relative_tolerances_scale_with_reference():
    reference = TIME[None, :, None] - 20
    result = run_test(reference, ZEROS, 1, relative=0.1, full_scale=0.05)
    np.testing.assert_allclose(result.high, 1 + 0.1 * np.abs(reference[0]) + 0.05 * 99)
    np.testing.assert_allclose(result.low, -result.high)


def test_infinite_tolerance_excludes_times_and_channels():
    rng = np.random.default_rng(0)
    reference, simulation = rng.normal(size=(5, 100, 2)), np.zeros((1, 100, 2))
    simulation[:, 50:, 0] = simulation[..., 1] = 50
    absolute, zeros = np.full((100, 2), np.inf), np.zeros((100, 2))
    for stop, time_tolerance in (50, 0), (50, 2), (51, 0):
        absolute[:stop, 0] = 5
        band = ToleranceBand(absolute, zeros, zeros, time_tolerance)
        result = run_equivalence_test(
            reference, simulation, TIME, band, StatedUncertainty(zeros), 0.05, 0.05
        )
        assert result.passes.tolist() == [stop == 50, True]
        assert np.argwhere(result.direction).tolist() == ([[50, 0]] if stop == 51 else [])
        assert (result.smallest_tolerance[0] < 5) == (stop == 50)


def test_channel_constant_on_both_sides_passes():
    reference = np.dstack([draw_noise(np.random.default_rng(0), 3), np.full((3, 100, 1), 0.1)])
    zeros = np.zeros((100, 2))
    band = ToleranceBand(zeros + 9, zeros, zeros)
    result = run_equivalence_test(
        reference, (zeros + 0.1)[None], TIME, band, StatedUncertainty(zeros), 0.05, 0.05
    )
    assert result.passes.all()


def test_single_reference_run_requires_stated_uncertainty():
    run = draw_noise(np.random.default_rng(0), 1)
    total_uncertainty = StatedUncertainty(np.ones((100, 1)), is_total=True)
    for uncertainty, expected in [
        (None, ["inconclusive"] * 2),
        (make_prior(1), ["valid", "invalid"]),
        (total_uncertainty, ["valid", "invalid"]),
    ]:
        assert [decide_band(run, ZEROS + offset, 6, uncertainty) for offset in (0, 10)] == expected
    assert np.isinf(run_test(run, ZEROS, 6).margin).all()
    np.testing.assert_allclose(
        run_test(run, ZEROS, 6, total_uncertainty).margin, stats.norm.ppf(0.95)
    )
    uncertainty = replace(make_prior(1), repeatability_degrees_of_freedom=4)
    np.testing.assert_allclose(run_test(run, ZEROS, 6, uncertainty).margin, stats.t.ppf(0.95, 4))


@pytest.mark.slow
@pytest.mark.parametrize("time_count", [1, 100])
def test_stated_uncertainty_keeps_level_for_constant_and_white_errors(time_count):
    rng, total_uncertainty = (
        np.random.default_rng(0),
        StatedUncertainty(np.ones((100, 1)), is_total=True),
    )
    decisions = [
        decide_band(ZEROS + draw_noise(rng, 1, time_count), ZEROS, 0, total_uncertainty)
        for _ in range(300)
    ]
    assert is_within_level(decisions.count("invalid"), 300)


@pytest.mark.parametrize("runs", [1, 3])
def test_conflicting_repeatability_is_reported_and_ignored(runs):
    reference = draw_noise(np.random.default_rng(0), runs)
    conflict_ratios = [
        make_prior(sd).compute_conflict(reference, ZEROS, TIME, 0) for sd in (0.1, 1)
    ]
    assert conflict_ratios == pytest.approx([10, np.nan], rel=0.4, nan_ok=True)
    result = run_test(reference, ZEROS, 1, make_prior(0.1))
    np.testing.assert_array_equal(result.margin, run_test(reference, ZEROS, 1).margin)


@pytest.mark.parametrize("time_count", [1, 2, 3, 5, 24, 25])
@pytest.mark.parametrize("runs", [2, 4])
def test_short_records_are_conclusive(time_count, runs):
    reference = draw_noise(np.random.default_rng(0), runs, time_count)
    for time_tolerance in 0, 1:
        decisions = [
            decide_band(
                reference, ZEROS[:, :time_count] + offset, 1e3, time_tolerance=time_tolerance
            )
            for offset in (0, 1e4)
        ]
        assert decisions == ["valid", "invalid"]


@pytest.mark.parametrize("repeatability", [None, 0.1, 1, 10])
@pytest.mark.parametrize("run_count", [1, 4])
def test_default_model_gives_the_same_margins_as_array_input(run_count, repeatability):
    """The studies measure the array path, so it must equal the path through the posteriors."""
    rng = np.random.default_rng(0)
    reference, simulation = draw_noise(rng, run_count), draw_noise(rng, 3)
    result = bv.validate(reference, simulation, time=TIME, repeatability=repeatability)
    expected = run_test(reference, simulation, 5, repeatability and make_prior(repeatability))
    np.testing.assert_array_equal(result.verdict(5).margin.ravel(), expected.margin.ravel())
