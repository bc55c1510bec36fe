"""The ISO/TS 18571 rating, against an independent implementation and hand calculations."""

import tracemalloc
from dataclasses import astuple
from types import SimpleNamespace

import numpy as np
import pytest
from objective_rating_metrics.rating import ISO18571 as Oracle

from bayesval.errors import InputError
from bayesval.metrics import warping
from bayesval.metrics.iso18571 import MAX_SAMPLES, compute_iso18571, compute_rating, get_grade


def make_pulse(t):
    return np.exp(-(((t - 0.4) / 0.08) ** 2))


SHAPES = {
    "pulse": make_pulse,
    "oscillation": lambda t: np.sin(40 * t) * np.exp(-2 * t),
    "zero stretches": lambda t: np.maximum(0, 1 - ((t - 0.4) / 0.2) ** 2),
    "step": lambda t: 1.0 * (t > 0.5),
}


def compute_components(reference, simulation, time=None, **options):
    time = np.arange(len(reference)) if time is None else time
    return np.ravel(astuple(compute_rating(reference[None], simulation[None], time, **options)))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("n", [11, 20, 70, 301, 1500])
def test_rating_matches_objective_rating_metrics(shape, n):
    rng, t = np.random.default_rng(n), np.linspace(0, 1, n)
    cases = [(0.05, 1.1, 0, 0), (-0.1, 0.8, 0.05, 0), (0.3, -1, 0.3, 0), (-0.03, 1.2, 0.04, 8)]
    for delay, gain, noise, levels in cases:
        pair = rng.normal([SHAPES[shape](t), gain * SHAPES[shape](t - delay)], noise)
        pair = np.round(pair * levels) / levels if levels else pair
        oracle = Oracle(*(np.column_stack([np.arange(n) / 1e4, curve]) for curve in pair))
        names = "corridor", "phase", "magnitude", "slope", "overall"
        expected = [getattr(oracle, f"{name}_rating")(ndigits=-1) for name in names]
        rating = compute_rating(pair[:1], pair[1:], t)
        np.testing.assert_allclose(
            [getattr(rating, name)[0] for name in names], expected, atol=1e-9
        )


def test_scores_match_hand_calculation():
    t = np.arange(100.0)
    # The ramp is 0.275 of its peak too high, which is halfway between the corridors.
    corridor, phase, _, slope = compute_components(t, t + 0.275 * 99)
    assert (corridor, phase, slope) == pytest.approx((0.25, 1, 1))
    assert compute_components(t, 1.5 * t)[3] == pytest.approx(0.75)
    for delay in -5, 5:
        assert compute_components(make_pulse(t / 100), make_pulse((t - delay) / 100))[
            1:
        ] == pytest.approx([0.75, 1, 1])
    assert compute_components(make_pulse(t / 100), make_pulse(t / 100)) == pytest.approx(1)


@pytest.mark.parametrize("shape", [lambda t: t, lambda t: np.exp(-3 * t), lambda t: np.sin(80 * t)])
def test_tied_correlations_select_smallest_shift(shape):
    t = np.arange(3000) * np.pi / 4000
    assert compute_components(shape(t), 1.1 * shape(t))[1] == 1


def test_warping_finds_minimum_cost_path_in_band():
    rng = np.random.default_rng(0)
    pairs = [rng.normal(size=(2, n)) for n in (1, 9, 30, 17, 30)]
    bands = [0, 0, 3, 4, 29]
    for (x, y), band, warped in zip(pairs, bands, warping.warp_pairs(pairs, bands), strict=True):
        cost = np.full((len(x) + 1, len(x) + 1), np.inf)
        cost[-1, -1] = 0
        for i, j in np.ndindex(len(x), len(x)):
            if abs(i - j) <= band:
                predecessor_cost = min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
                cost[i, j] = predecessor_cost + (x[i] - y[j]) ** 2
        assert np.sum((warped[0] - warped[1]) ** 2) == pytest.approx(cost[-2, -2])


def test_batch_rating_equals_individual_ratings(monkeypatch):
    monkeypatch.setattr(warping, "_MAX_TABLE_CELLS", 30_000)
    rng, t = np.random.default_rng(1), np.linspace(0, 1, 200)
    curves = make_pulse(t - rng.uniform(-0.2, 0.2, (11, 1))) + rng.normal(0, 0.02, (11, 200))
    curves[2], curves[5, 7] = 0, np.nan
    batch = compute_rating(make_pulse(t)[None], curves, t)
    np.testing.assert_array_equal(
        np.transpose(astuple(batch)), [compute_components(make_pulse(t), c) for c in curves]
    )
    assert np.flatnonzero(np.isnan(batch.overall)).tolist() == [2, 5]
    sides = SimpleNamespace(mean=make_pulse(t)[None]), SimpleNamespace(mean=curves)
    np.testing.assert_array_equal(compute_iso18571(*sides, t), batch.overall)


def test_rating_is_invariant_to_units_and_rounded_times():
    t = np.linspace(0, 1, 300)
    pair = np.random.default_rng(2).normal([make_pulse(t), make_pulse(t - 0.03)], 0.02)
    for time, unit in (1e9 + 1e3 * t, 1e-20), (t.round(3), -1e20):
        assert compute_components(*unit * pair, time) == pytest.approx(compute_components(*pair, t))


def test_non_uniform_samples_are_weighted_by_duration():
    even = np.linspace(0, 1, 1001)
    uneven = np.r_[even[:600], even[600::40]]
    expected, actual = (
        compute_components(make_pulse(t), 1.3 * make_pulse(t - 0.03), t) for t in (even, uneven)
    )
    assert actual == pytest.approx(expected, abs=0.005)


def test_densely_sampled_event_is_resolved():
    t = np.unique(np.r_[np.arange(101.0), np.linspace(50.2, 50.8, 13)])
    spike = 20 * np.exp(-(((t - 50.5) / 0.1) ** 2))
    # The spike's peak widens the inner corridor to about 1, which contains the offset of 0.6.
    assert compute_components(np.sin(t / 9) + spike, np.sin(t / 9) + spike + 0.6, t)[0] == 1


@pytest.mark.filterwarnings("error")
def test_constant_curves_give_nan_for_undefined_scores():
    curve, constant = make_pulse(np.linspace(0, 1, 50)), np.ones(50)
    rounded = np.where(curve > 0.5, 0.3, 0.1 + 0.2)
    for pair, undefined in [
        ((curve, constant), [1]),
        ((constant, curve), [1, 3]),
        ((rounded, curve), [1, 3]),
        ((0 * constant, curve), [0, 1, 2, 3]),
    ]:
        assert np.flatnonzero(np.isnan(compute_components(*pair))).tolist() == undefined


@pytest.mark.parametrize("n", [1, 10])
def test_short_record_has_nan_scores(n):
    assert np.isnan(compute_components(np.sin(np.arange(n)), np.cos(np.arange(n)))).all()


def test_long_record_is_rated_by_block_means():
    t = np.linspace(0, 1, 40 * MAX_SAMPLES)
    pair = np.random.default_rng(3).normal([make_pulse(t), make_pulse(t - 0.03)], 0.1)
    assert compute_components(*pair) == pytest.approx(
        compute_components(*pair.reshape(2, -1, 40).mean(axis=2))
    )


@pytest.mark.parametrize("t", [np.linspace(0, 1, 100_003), np.geomspace(1e-9, 1, 5_000)])
def test_smooth_pair_rating_is_invariant_to_sampling(t):
    expected, actual = (
        compute_components(make_pulse(x), 1.3 * make_pulse(x - 0.03), x)
        for x in (np.linspace(0, 1, 2000), t)
    )
    assert actual == pytest.approx(expected, abs=0.005)


@pytest.mark.slow
def test_max_samples_overrides_default_and_is_validated():
    t = np.linspace(0, 1, MAX_SAMPLES + 100)
    pair = np.random.default_rng(4).normal([make_pulse(t), make_pulse(t - 0.03)], 0.02)
    expected = Oracle(*(np.column_stack([t, curve]) for curve in pair)).overall_rating(ndigits=-1)
    assert compute_rating(pair[:1], pair[1:], t, max_samples=len(t)).overall == pytest.approx(
        expected
    )
    with pytest.raises(InputError, match="max_samples"):
        compute_components(*pair, max_samples=5)


@pytest.mark.parametrize("n", [MAX_SAMPLES, 100_000])
def test_peak_memory_is_below_third_of_full_matrix(n):
    t = np.linspace(0, 1, n)
    tracemalloc.start()
    compute_components(make_pulse(t), 1.1 * make_pulse(t))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * MAX_SAMPLES**2 / 3


def test_grade_thresholds_are_exclusive():
    ratings = 1, 0.941, 0.94, 0.801, 0.8, 0.581, 0.58, 0, np.nan
    names = ["excellent"] * 2 + ["good"] * 2 + ["fair"] * 2 + ["poor"] * 2 + [None]
    assert [get_grade(rating) for rating in ratings] == names


@pytest.mark.filterwarnings("error")
def test_diverged_simulation_scores_only_on_phase():
    curve = make_pulse(np.linspace(0, 1, 200)) + 1
    assert compute_components(curve, 1e200 * curve) == pytest.approx([0, 1, 0, 0])
