from itertools import combinations

import numpy as np
import pytest
from scipy import stats

import bayesval as bv
from bayesval.credibility import score as score_module
from bayesval.inference import permutation
from bayesval.studies.scenarios import force_load, sine
from studies.families import draw_sides


def is_rate_at_least(count, trial_count, rate):
    """Return whether ``count / trial_count`` is not below ``rate`` at significance level 0.001."""
    return stats.binom.cdf(count, trial_count, rate) > 0.001


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "run_counts", "bias"),
    [
        ("amplitude and offset", (3, 3), 0),
        ("timing jitter", (5, 5), 0.3),
        ("independent noise", (5, 10), 0.3),
        ("offset", (5, 1), 0.3),
        ("offset", (1, 8), 0.3),
    ],
)
def test_interval_covers_the_average_score(family, run_counts, bias):
    rng = np.random.default_rng(0)
    results = [bv.validate(*draw_sides(family, run_counts, 2, bias, rng)) for _ in range(100)]
    scores = np.array([result.credibility for result in results])
    low, high = np.transpose([result.interval(0.9) for result in results])
    covered_count = np.sum((low <= scores.mean()) & (scores.mean() <= high))
    assert is_rate_at_least(covered_count, 100, 0.85 if min(run_counts) != 3 else 0.8)
    assert np.mean(high - low) < 2.5 * np.ptp(np.quantile(scores, [0.05, 0.95]))  # 2, and 2.5 SE


def test_influences_match_leave_one_out_scores():
    reference, simulation = sine().draw(4, 3)
    result = bv.validate(reference, simulation)
    leave_one_out_scores = np.array(
        [bv.validate(np.delete(reference, index, 0), simulation).credibility for index in range(4)]
    )
    influence = result.analysis.score.weights.compute_overall_score(
        result.analysis.score.jackknife.influence
    )[:4]
    np.testing.assert_allclose(
        influence, (leave_one_out_scores.mean() - leave_one_out_scores) * (3 / 4) ** 0.5, atol=1e-8
    )


def test_duplicate_segments_or_channels_do_not_narrow_interval():
    runs = sine().draw(5)
    width = np.ptp(bv.validate(*runs).interval())
    assert np.ptp(bv.validate(*(np.tile(side, 10) for side in runs)).interval()) == pytest.approx(
        width
    )
    two_channel_runs = [np.stack([side, 3 * side], axis=-1) for side in runs]
    assert np.ptp(bv.validate(*two_channel_runs).interval()) == pytest.approx(width)


def test_tree_holds_the_calibrated_draws():
    result = bv.validate(*force_load().draw(2), chains=2, draws=300)
    posterior = result.tree["posterior"]
    assert posterior["credibility"].sizes == {"chain": 1, "draw": 600}
    assert np.quantile(posterior["credibility"], [0.1, 0.9]) == pytest.approx(result.interval(0.8))
    for name in "channel_credibility", "segment_credibility", "range_consistency":
        assert 0 <= posterior[name].min() < posterior[name].max() <= 1
    assert result.tree["observed_data"]["reference"].shape == (2, 100, 1)


def test_unreplicated_runs_have_no_interval_or_p_value():
    result = bv.validate(*sine().draw(1))
    assert (result.has_interval, result.p_value) == (False, None)
    assert "posterior" not in result.tree
    assert "neither side has runs that differ" in repr(result)
    with pytest.raises(bv.InputError, match="no interval"):
        result.interval()


def test_seed_determines_results_in_any_call_order():
    runs = sine().draw(7)
    first, second, other = (
        bv.validate(*runs, random_seed=seed, permutations=99) for seed in (5, 5, 6)
    )
    expected = first.interval(), first.perfect.mean
    assert (second.perfect.mean, second.tree, second.interval())[::-2] == expected
    assert other.interval() != expected[0]
    assert other.perfect.mean != expected[1]


@pytest.mark.parametrize(
    ("reference_count", "simulation_count", "min_p_value"), [(3, 3, 0.1), (2, 4, 1 / 15)]
)
def test_p_value_matches_enumeration_of_all_splits(reference_count, simulation_count, min_p_value):
    pool = np.vstack(sine(2).draw(reference_count, simulation_count))
    scores = np.array(
        [
            bv.validate(pool[list(indices)], np.delete(pool, indices, 0)).credibility
            for indices in combinations(range(reference_count + simulation_count), reference_count)
        ]
    )
    perfect = bv.validate(pool[:reference_count], pool[reference_count:]).perfect
    np.testing.assert_allclose(perfect.scores, scores, atol=1e-3)
    assert perfect.p_value == np.mean(scores <= scores[0] + 1e-9)
    assert perfect.smallest_p_value == pytest.approx(min_p_value)
    assert bv.validate(
        pool[:reference_count], pool[reference_count:] + 50
    ).p_value == pytest.approx(min_p_value)


@pytest.mark.parametrize(
    ("reference_count", "simulation_count", "permutations"), [(4, 4, None), (5, 8, 60)]
)
def test_null_mean_of_long_record_is_estimated_within_monte_carlo_error(
    reference_count, simulation_count, permutations, monkeypatch
):
    # One pulse sets the normalisation, and most subsets of the segments exclude it.
    rng, time = np.random.default_rng(0), np.arange(3_000.0)
    curve = np.sin(time / 30) + 20 * np.exp(-(((time - 700) / 5) ** 2))
    reference, simulation = curve + rng.normal(0, 0.3, (2, simulation_count, len(time)))
    options = {"window": 10, "permutations": permutations}
    score = bv.validate(reference[:reference_count], simulation + 2, **options).analysis.score
    monkeypatch.setattr(score_module, "_SUBSAMPLE_SIZE", 4_000)
    estimate = score.permutation_null_mean
    assert "permutation_null" not in vars(score)
    scores = score.permutation_null.reassigned
    assert estimate == pytest.approx(scores.mean(), abs=stats.sem(scores) / 5)
    assert score.permutation_null_mean == estimate != score.permutation_null.mean


def test_fast_optimizer_for_large_data_preserves_interval(monkeypatch):
    runs = force_load().draw(30)
    precise = bv.validate(*runs).interval()
    monkeypatch.setattr(score_module, "_MAX_PRECISE_JACKKNIFE_SIZE", 0)
    coarse = bv.validate(*runs).interval()
    assert coarse != precise
    # With 4,000 draws, the Monte Carlo error of either end is 1% of the width.
    assert coarse == pytest.approx(precise, abs=0.01 * np.ptp(precise))


def test_permutation_p_value_matches_scipy():
    values = np.random.default_rng(0).normal(size=9).round(1)
    splits = permutation.draw_splits(4, 5, 999, np.random.default_rng(0))
    expected = stats.permutation_test(
        (values[:4], values[4:]), lambda x, y: x.sum(), alternative="less"
    )
    assert permutation.compute_p_value(splits @ values) == pytest.approx(expected.pvalue)


def draw_correlated_channels(rng, run_count, correlation):
    """Draw runs whose marginals do not depend on ``correlation``, that of the two amplitudes."""
    time = np.linspace(0, 2 * np.pi, 20)[:, None]
    amplitudes = rng.multivariate_normal(
        [1, 1], 0.04 * np.array([[1, correlation], [correlation, 1]]), run_count
    )
    return amplitudes[:, None] * np.hstack([np.sin(time), np.cos(time)]) + rng.normal(
        0, 0.03, (run_count, 20, 2)
    )


def count_rejections(draw_data, trial_count, permutations):
    rng = np.random.default_rng(0)
    results = (
        bv.validate(*draw_data(rng), permutations=permutations, random_seed=seed)
        for seed in range(trial_count)
    )
    return sum(result.p_value <= 0.05 for result in results)


@pytest.mark.slow
@pytest.mark.parametrize(
    "draw_data",
    [
        lambda rng: draw_sides("heavy-tailed noise", (4, 6), 1, 0, rng),
        lambda rng: (
            draw_correlated_channels(rng, 10, 0.9),
            draw_correlated_channels(rng, 10, 0.9),
        ),
    ],
    ids=["one channel", "joint"],
)
def test_type_one_error_rate_is_nominal(draw_data):
    assert is_rate_at_least(200 - count_rejections(draw_data, 200, 19), 200, 0.95)


def test_p_value_detects_opposite_correlations():
    def draw_data(rng):
        return draw_correlated_channels(rng, 10, 0.9), draw_correlated_channels(rng, 10, -0.9)

    assert count_rejections(draw_data, 40, 199) >= 0.8 * 40


def test_covariation_equals_its_definition():
    rng = np.random.default_rng(0)
    sides = [rng.normal(size=(count, 6, 3)) * [1, 1e5, 1e-5] + 7 for count in (4, 5)]

    def compute_cross_correlation(runs, channel_pair):
        first, second = np.moveaxis((runs - runs.mean(axis=0))[..., channel_pair], -1, 0)
        return first.T @ second / np.linalg.norm(first) / np.linalg.norm(second)

    differences = [
        compute_cross_correlation(sides[0], pair) - compute_cross_correlation(sides[1], pair)
        for pair in combinations(range(3), 2)
    ]
    expected = 1 - np.sqrt(np.mean([(matrix**2).sum() for matrix in differences])) / 2
    assert bv.validate(*sides).covariation == pytest.approx(expected)
    assert bv.validate(*sine().draw(4)).covariation is None
