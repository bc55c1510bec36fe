from functools import cache
from itertools import combinations, pairwise

import numpy as np
import pytest

import bayesval as bv
from bayesval.credibility.segmented.changepoints import split_at_changepoints
from bayesval.credibility.segmented.period import detect_period
from bayesval.credibility.segmented.segmentation import split_by_period, split_by_window
from bayesval.studies.scenarios import force_load, sine


@pytest.mark.parametrize(
    ("time_count", "edges"),
    [(3, [0, 3]), (74, [0, 74]), (75, [0, 50, 75]), (100, [0, 50, 100]), (124, [0, 50, 124])],
)
def test_remainder_under_half_window_joins_last_segment(time_count, edges):
    assert split_by_window(time_count, 50).tolist() == edges


@pytest.mark.parametrize("origin", [0, 1.01, 1.7e9])
@pytest.mark.parametrize("time_count", [100, 124, 125])
def test_period_edges_equal_window_edges(origin, time_count):
    assert (
        split_by_period(origin + np.arange(time_count) / 100, 0.5).tolist()
        == split_by_window(time_count, 50).tolist()
    )


def test_breaks_start_segments_weighted_by_length():
    scenario = force_load()
    segments = bv.validate(*scenario.draw(3), time=scenario.time, breaks=[1.81, 1.21]).segments
    assert segments.start.values.tolist() == [1.01, 1.21, 1.81]
    np.testing.assert_allclose(segments.weight, [0.2, 0.6, 0.2])


@pytest.mark.parametrize(("scenario", "period"), [(force_load(), 0.5), (sine(), 10)])
def test_period_is_detected_in_paper_scenarios(scenario, period):
    result = bv.validate(*scenario.draw(5), time=scenario.time, window="period", kernel="periodic")
    assert result.analysis.score.segment_gp.period == pytest.approx(period, rel=0.003)
    assert len(result.segments.segment) == 2
    assert "Detected a period" in result.summary()


@pytest.mark.parametrize("seed", range(20))
def test_fundamental_period_is_detected_despite_harmonics_trend_and_noise(seed):
    rng = np.random.default_rng(seed)
    period, time = rng.uniform(12, 200), np.arange(1000.0)
    angle = 2 * np.pi * time / period
    signal = np.sin(angle) + rng.uniform(0, 1.2) * np.sin(2 * angle + 1) + rng.normal() * time / 300
    runs = signal + rng.normal(0, 0.2, (4, 1000))
    assert detect_period(time, runs) == pytest.approx(period, rel=0.005)


@pytest.mark.parametrize("shape", [np.zeros(200), np.arange(200.0), np.exp(-np.arange(200) / 50)])
@pytest.mark.parametrize("noise", [0, 0.01])
def test_period_detection_raises_for_aperiodic_runs(shape, noise):
    runs = shape + np.random.default_rng(0).normal(0, noise, (6, 200))
    with pytest.raises(bv.InputError, match="no period found"):
        bv.validate(runs[:3], runs[3:], window="period")


def test_change_points_locate_step_and_slope_change():
    time = np.arange(300.0)
    curve = 0.4 * (time >= 83) + np.maximum(time - 190, 0) / 180
    curve += np.random.default_rng(0).normal(0, 0.01, 300)
    edges = split_at_changepoints(time, curve[:, None])
    assert edges[:2].tolist() == [0, 83]
    assert edges[2] == pytest.approx(190, abs=5)
    assert len(edges) == 4


def test_change_points_match_exhaustive_search():
    time = np.arange(90.0)
    curve = np.interp(time, [0, 30, 55, 90], [0, 1, 0.2, 0.6])
    curve += np.random.default_rng(1).normal(0, 0.03, 90)

    @cache
    def compute_squared_error(start, end):
        return np.polyfit(time[start:end], curve[start:end], 1, full=True)[1].item()

    partitions = ((0, *breaks, 90) for breaks in combinations(range(90), 2))
    expected = min(
        (edges for edges in partitions if np.diff(edges).min() >= 10),
        key=lambda edges: sum(compute_squared_error(*ends) for ends in pairwise(edges)),
    )
    assert tuple(split_at_changepoints(time, curve[:, None])) == expected


def test_linear_record_is_split_evenly():
    time = np.arange(900.0)
    assert np.diff(split_at_changepoints(time, time[:, None] / 900)).tolist() == [180] * 5


@pytest.mark.slow
@pytest.mark.parametrize("channel_count", [1, 25])
def test_change_points_are_optimal_across_oscillating_and_constant_intervals(channel_count):
    # Exercises the pruning of long segments, and the chunking of end indices.
    rng, steps = np.random.default_rng(2), np.arange(520)
    time = np.cumsum(rng.uniform(0.5, 1.5, 520))
    phase = np.minimum(steps, 410)[:, None] * rng.uniform(0.2, 0.25, channel_count)
    curve = (1 + np.sin(phase)) / 2
    noise_variance = (np.median(np.abs(np.diff(curve, 2, axis=0)), axis=0) / 0.6745) ** 2 / 6
    penalty = max(4 * np.log(520) * noise_variance.sum(), 0.02 * channel_count)

    def compute_cost(start, end):
        design = np.column_stack([np.ones(end - start), time[start:end]])
        return penalty + np.linalg.lstsq(design, curve[start:end])[1].sum()

    min_cost = np.r_[0, np.full(520, np.inf)]
    for end in range(10, 521):
        min_cost[end] = min(
            min_cost[s] + compute_cost(s, end) for s in range(max(end - 200, 0), end - 9)
        )
    edges = split_at_changepoints(time, curve)
    # Each segment's cost is rounded to 1e-4.
    assert sum(map(compute_cost, edges[:-1], edges[1:], strict=True)) == pytest.approx(
        min_cost[-1], abs=1e-4 * len(edges)
    )
    assert np.diff(edges).max() > 100
