from itertools import product

import numpy as np
import pytest
from scipy import stats

from bayesval.errors import InputError
from bayesval.studies import bootstrap_band, discrepancy, sine


def test_band_matches_exhaustive_bootstrap():
    rng = np.random.default_rng(0)
    reference, simulation = rng.normal(size=(3, 6)), rng.normal(1, 1, size=(4, 6))
    resamples = 20_000
    band = bootstrap_band(reference, simulation, resamples=resamples)
    welch = stats.ttest_ind(simulation, reference, equal_var=False).statistic
    assert band.statistic == pytest.approx(np.abs(welch).max())

    reference_resamples, simulation_resamples = (
        np.array(list(product(side, repeat=len(side)))) for side in (reference, simulation)
    )
    difference = simulation_resamples.mean(axis=1) - reference_resamples.mean(axis=1)[:, None]
    standard_error = np.sqrt(
        simulation_resamples.var(axis=1, ddof=1) / 4
        + reference_resamples.var(axis=1, ddof=1)[:, None] / 3
    )
    assert band.score == pytest.approx(-np.sqrt(np.mean(difference**2)))
    expected_p_value = np.mean(
        (np.abs(difference - band.difference) >= band.statistic * standard_error).any(axis=-1)
    )
    assert band.p_value == pytest.approx(
        expected_p_value, abs=4 * np.sqrt(expected_p_value * (1 - expected_p_value) / resamples)
    )


@pytest.mark.slow
@pytest.mark.parametrize("run_count", [3, 10, 30])
def test_false_positive_rate_is_conservative_and_nominal_for_many_runs(run_count):
    trial_count = 500
    draws = (sine().draw(run_count, random_seed=seed) for seed in range(trial_count))
    rejection_rate = np.mean(
        [bootstrap_band(*sides, resamples=99).p_value <= 0.05 for sides in draws]
    )
    standard_error = np.sqrt(0.05 * 0.95 / trial_count)
    assert rejection_rate <= 0.05 + 3 * standard_error
    assert run_count < 30 or rejection_rate >= 0.05 - 3 * standard_error


def test_band_excludes_zero_exactly_when_test_rejects():
    rejection_count = 0
    for seed in range(40):
        band = bootstrap_band(*discrepancy("bias").draw(10, random_seed=seed), level=0.8)
        excludes_zero = (band.lower > 0).any() or (band.upper < 0).any()
        assert excludes_zero == (band.p_value <= 0.2)
        rejection_count += excludes_zero
    assert 0 < rejection_count < 40


def test_zero_variance_time_rejects_only_if_means_differ():
    reference, simulation = sine().draw(8)
    expected = bootstrap_band(reference[:, 1:], simulation[:, 1:]).p_value
    reference[:, 0] = simulation[:, 0] = 0.1
    assert bootstrap_band(reference, simulation).p_value == expected
    simulation[:, 0] = 0.2
    assert bootstrap_band(reference, simulation).p_value == 1 / 1000


def test_single_simulated_run_gives_one_sample_t_statistic():
    reference, simulation = sine().draw(8, 1)
    t_statistic = stats.ttest_1samp(reference, simulation).statistic
    assert bootstrap_band(reference, simulation).statistic == pytest.approx(
        np.abs(t_statistic).max()
    )


@pytest.mark.parametrize(
    ("run_count", "options", "message"),
    [(1, {}, "1 run each"), (3, {"level": 1}, "level"), (3, {"resamples": 10}, "resamples")],
)
def test_invalid_arguments_are_rejected(run_count, options, message):
    with pytest.raises(InputError, match=message):
        bootstrap_band(*sine().draw(run_count), **options)
