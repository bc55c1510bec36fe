import tracemalloc
from itertools import product

import numpy as np
import pytest
from scipy import stats

from bayesval.inference.difference import run_permutation_test
from bayesval.inference.feature_statistics import compute_neg_log_beta_tail
from bayesval.inference.permutation import draw_splits
from bayesval.studies.scenarios import DISCREPANCIES, discrepancy
from studies.families import FAMILIES
from tests.curves import TIME, compute_rate_lower_bound

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def run_test(reference, simulation, permutations=199, seed=0, time=None, extra_scores=None):
    reference, simulation = np.atleast_3d(reference, simulation)
    time = np.arange(reference.shape[1]) if time is None else time
    rng = np.random.default_rng(seed)
    return run_permutation_test(reference, simulation, time, permutations, rng, extra_scores)


def draw_oscillation(n, rng):
    """Draw runs whose offset, gain and phase have an sd of 0.1, with a noise sd of 0.05."""
    return discrepancy("bias", 0).reference(TIME / 50, n, rng)


def draw_white_noise(n, rng, time_count=100):
    return rng.normal(size=(n, time_count))


@pytest.mark.slow
@pytest.mark.parametrize("run_counts", [(3, 3), (2, 5), (4, 4), (1, 6), (1, 2)])
@pytest.mark.parametrize("kind", ["plain", "quantised", "outlier", "repeated", "noiseless"])
def test_p_value_is_exact_over_all_splits(run_counts, kind):
    rng, n = np.random.default_rng(0), sum(run_counts)
    pooled = np.stack([draw_oscillation(n, rng), draw_white_noise(n, rng)], axis=2)
    pooled = {
        "plain": pooled,
        "quantised": np.round(pooled / 2),
        "outlier": pooled + 1e6 * (np.arange(n) == 0)[:, None, None],
        "repeated": pooled[np.arange(n) // 2],
        "noiseless": np.sin(TIME / 9)[:, None] + rng.normal(size=(n, 1, 2)),
    }[kind]
    splits = draw_splits(*run_counts, 999, rng)
    p_values = np.array([run_test(pooled[split], pooled[~split]).p_value for split in splits])
    # Each p_values-value equals the fraction of splits whose p_values-value is at most as large.
    np.testing.assert_allclose(p_values, np.mean(p_values[:, None] >= p_values, axis=1))
    if kind == "plain" and n > 3:
        assert len(set(p_values)) == len(splits) // (1 + (run_counts[0] == run_counts[1]))


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_type_i_error_rate_equals_alpha(family):
    rng, draw = np.random.default_rng(1), FAMILIES[family]
    p_values = np.array(
        [run_test(draw(TIME, 4, rng), draw(TIME, 7, rng), 39, k).p_value for k in range(150)]
    )
    assert abs(np.mean(p_values <= 0.2) - 0.2) <= 0.2 - compute_rate_lower_bound(0.2, len(p_values))


@pytest.mark.slow
def test_mean_power_in_comparison_study_is_at_least_67_percent():
    cells = product(DISCREPANCIES, (1, 2), (5, 10), range(60))
    rejections = [
        run_test(*discrepancy(kind, size).draw(n, random_seed=k), 99, k).p_value <= 0.1
        for k, (kind, size, n, _) in enumerate(cells)
    ]
    # studies/difference.py measures the power more precisely.
    assert np.mean(rejections) >= compute_rate_lower_bound(0.67, len(rejections))


@pytest.mark.parametrize(("n", "m"), [(10, 10), (3, 30)])
@pytest.mark.parametrize("kind", ["bias", "amplitude", "phase", "noise"])
def test_large_difference_gives_smallest_p_value_and_correct_aspect(kind, n, m):
    result = run_test(*discrepancy(kind, 8).draw(n, m), 999)
    assert result.p_value == result.smallest_p_value <= 0.002
    assert (result.aspect, result.channel) == ("noise" if kind == "noise" else "mean", 0)


@pytest.mark.parametrize(("n", "m", "expected"), [(3, 3, 2 / 20), (3, 4, 1 / 35), (5, 5, 2 / 252)])
def test_smallest_p_value_is_fraction_of_tied_splits(n, m, expected):
    result = run_test(*discrepancy("bias", 50).draw(n, m), 999)
    assert result.p_value == result.smallest_p_value == pytest.approx(expected)
    assert run_test(*discrepancy("bias", 0).draw(n, m), 999).smallest_p_value == pytest.approx(
        expected
    )


def make_additive_error_sampler(draw_runs, error, n=10):
    return lambda rng: (draw_runs(n, rng), draw_runs(n, rng) + error)


def make_swapped_noise_sampler(mask, sd, time_count=100):
    return lambda rng: (
        draw_white_noise(10, rng, time_count) * np.where(mask, sd, 1),
        draw_white_noise(10, rng, time_count) * np.where(mask, 1, sd),
    )


def add_outlier(draw, draw_error):
    def draw_contaminated(rng):
        reference, simulation = draw(rng)
        reference[0] += draw_error(rng)
        return reference, simulation

    return draw_contaminated


def draw_offsets(n, rng, sd=1.0):
    return rng.normal(0, sd, (n, 1)) + 0.01 * draw_white_noise(n, rng)


def make_gain_sampler(sd):
    return lambda n, rng: draw_offsets(n, rng) + np.sin(TIME / 5) * rng.normal(5, sd, (n, 1))


def make_discrepancy_sampler(kind, size, n=10, m=10):
    simulation = discrepancy(kind, size).simulation
    return lambda rng: (draw_oscillation(n, rng), simulation(TIME / 50, m, rng))


def draw_noisy_wave(n, rng, time_count=100):
    return 10 * np.sin(np.arange(time_count) / 5) + draw_white_noise(n, rng, time_count)


def draw_long_wave(n, rng):
    return draw_noisy_wave(n, rng, 3000)


def draw_random_walk(n, rng):
    return 50 * np.sin(TIME / 2) * (TIME > 10) + draw_white_noise(n, rng).cumsum(axis=1)


def draw_local_spread(centre, n, rng):
    return (
        50 * np.sin(TIME)
        + draw_offsets(n, rng, 0)
        + draw_white_noise(n, rng, 1) * np.exp(-((TIME - centre) ** 2) / 50)
    )


def draw_smooth_modes(sd, rng):
    """Draw smooth scatter in ten modes, none of which is an offset, a gain or a delay."""
    modes = np.cos(np.arange(1, 11)[:, None] * np.pi * (TIME + 0.5) / 100)
    return (
        draw_noisy_wave(10, rng)
        + 500 * np.sin(TIME)
        + 10 * sd * draw_white_noise(10, rng, 10) @ modes
    )


LONG_TIME = np.arange(3000)

ALTERNATIVES = {
    "offset masked by gain scatter": ("mean", make_additive_error_sampler(make_gain_sampler(3), 3)),
    "small ripple at every time": (
        "mean",
        make_additive_error_sampler(draw_long_wave, 0.2 * (-1) ** LONG_TIME),
    ),
    "small offset in one window": (
        "mean",
        make_additive_error_sampler(make_gain_sampler(1), 0.02 * (np.abs(TIME - 70) < 6)),
    ),
    "spike in a long record": (
        "mean",
        make_additive_error_sampler(draw_long_wave, 12 * (LONG_TIME == 777)),
    ),
    "error at the start of a random walk": (
        "mean",
        make_additive_error_sampler(draw_random_walk, 5 * (TIME < 3)),
    ),
    "lower spread on the smaller side": ("spread", make_discrepancy_sampler("spread", 20, 3, 30)),
    "more spread in a minor mode": (
        "spread",
        lambda rng: (make_gain_sampler(0.01)(10, rng), make_gain_sampler(0.1)(10, rng)),
    ),
    "more spread in all modes": (
        "spread",
        lambda rng: (draw_smooth_modes(1, rng), draw_smooth_modes(2.2, rng)),
    ),
    "spread at different times": (
        "spread",
        lambda rng: (draw_local_spread(30, 20, rng), draw_local_spread(70, 20, rng)),
    ),
    "more noise": ("noise", make_discrepancy_sampler("noise", 0.6)),
    "noise in the other half": ("noise", make_swapped_noise_sampler(LONG_TIME < 1500, 1.08, 3000)),
    "noise in the other phase": (
        "noise",
        make_swapped_noise_sampler(LONG_TIME % 20 < 10, 1.5, 3000),
    ),
    "bias masked by an outlier": (
        "mean",
        add_outlier(make_additive_error_sampler(draw_oscillation, 0.5, n=6), lambda rng: 1e12),
    ),
    "ripple masked by a noisy outlier": (
        "mean",
        add_outlier(
            make_additive_error_sampler(draw_noisy_wave, 0.8 * (-1) ** TIME),
            lambda rng: rng.normal(0, 1e3, 100),
        ),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("alternative", ALTERNATIVES)
def test_alternative_is_detected_with_correct_aspect(alternative):
    aspect, draw = ALTERNATIVES[alternative]
    rng = np.random.default_rng(2)
    results = [run_test(*draw(rng), seed=k) for k in range(30)]
    assert np.mean([r.p_value <= 0.03 and r.aspect == aspect for r in results]) >= 0.7


def test_one_biased_channel_of_twenty_is_identified():
    rng = np.random.default_rng(3)
    reference, simulation = np.stack(
        [np.split(draw_oscillation(20, rng), 2) for _ in range(20)], axis=3
    )
    simulation[..., 7] += 0.5
    result = run_test(reference, simulation)
    assert result.p_value == result.smallest_p_value
    assert (result.aspect, result.channel) == ("mean", 7)


def test_result_is_invariant_to_units_and_constant_channels():
    rng = np.random.default_rng(4)
    runs = np.stack([draw_oscillation(12, rng) for _ in range(3)], axis=2)
    expected = run_test(runs[:6], runs[6:])
    rounding = np.where(np.arange(12) < 6, 0.3, 0.1 + 0.2)[:, None] + 0 * TIME
    identical = np.tile(np.sin(TIME), (12, 1))
    transformed = np.dstack(
        [runs * [1e-30, -1, 1e30] + [0, 273, 0], 0 * identical, rounding, identical]
    )
    assert run_test(transformed[:6], transformed[6:], time=1e9 + 1e-3 * TIME) == expected
    assert 0.02 < expected.p_value < 1


def test_identical_runs_give_p_value_of_one():
    result = run_test(np.ones((3, 10)), np.ones((3, 10)))
    assert (result.p_value, result.aspect, result.channel) == (1, None, None)


@pytest.mark.parametrize("time_count", [1, 2, 3, 4])
def test_difference_is_detected_in_very_short_record(time_count):
    rng = np.random.default_rng(5)
    result = run_test(
        draw_white_noise(10, rng, time_count), draw_white_noise(10, rng, time_count) + 10
    )
    assert result.p_value == result.smallest_p_value


def test_extra_score_is_reported_only_if_it_differs_most():
    rng = np.random.default_rng(6)
    reference, simulation = rng.normal(size=(2, 10, 30, 20))
    agreement = rng.normal(size=200)
    agreement[0] = -8
    result = run_test(reference, simulation, extra_scores={"covariation": lambda splits: agreement})
    assert (result.p_value, result.aspect, result.channel) == (1 / 200, "covariation", None)
    simulation[..., 3] += 2
    for uninformative in np.zeros(200), np.ones(200), -agreement:
        result = run_test(reference, simulation, extra_scores={"x": lambda _, x=uninformative: x})
        assert result.p_value == result.smallest_p_value
        assert (result.aspect, result.channel) == ("mean", 3)


@pytest.mark.parametrize(("a", "b"), [(0.5, 2), (0.5, 9), (0.5, 500), (3, 20)])
def test_beta_tail_approximation_matches_scipy(a, b):
    p_values = np.array([0.1, 1e-2, 1e-4, 1e-6])
    np.testing.assert_allclose(
        compute_neg_log_beta_tail(stats.beta.isf(p_values, a, b), a, b),
        -np.log(p_values),
        rtol=0.15,
    )


def test_memory_does_not_grow_with_splits_times_length():
    reference, simulation = np.random.default_rng(7).normal(size=(2, 10, 20_000))
    tracemalloc.start()
    run_test(reference, simulation, 999)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 7 * 2 * reference.nbytes


def test_input_runs_are_not_modified():
    runs = draw_oscillation(8, np.random.default_rng(8))
    runs.flags.writeable = False
    assert run_test(runs[:4], runs[4:]) == run_test(runs[:4].copy(), runs[4:].copy())
