import numpy as np
import pytest
from scipy import stats

from bayesval.errors import InputError
from bayesval.studies import discrepancy, feature_bayes_factor
from bayesval.studies.features import (
    FEATURES,
    compute_feature_score,
    compute_standardised_features,
    extract_features,
)

TIME = np.arange(20.0)
WAVE = 1 + np.sin(0.2 * np.pi * TIME)


def test_sine_features_match_closed_form():
    expected = [1, 0.725476, 1.5, 10, 0.809017, 2.302585]
    np.testing.assert_allclose(extract_features(WAVE[None])[0], expected, atol=1e-6)


def test_constant_runs_use_only_the_mean_feature():
    reference = np.outer([10.2, 9.9, 10.6, 10.4, 10.9], np.ones(7))
    simulation = np.outer([9.4, 9.8, 10, 10.3, 11.5], np.ones(7))
    result = feature_bayes_factor(reference, simulation)
    assert result.log_bayes_factors == pytest.approx({"mean": 0.161687}, abs=1e-6)
    assert result.score == pytest.approx(0.540334, abs=1e-6)


def test_evidence_matches_multivariate_t_density():
    def compute_log_evidence(standardised):
        return stats.multivariate_t(shape=np.eye(len(standardised)) + 1, df=2).logpdf(standardised)

    runs = np.random.default_rng(0).normal(size=(9, 30))
    result = feature_bayes_factor(runs[:4], runs[4:])
    assert tuple(result.log_bayes_factors) == FEATURES
    standardised = stats.zscore(stats.kurtosis(runs, axis=1), ddof=1)
    expected = (
        compute_log_evidence(standardised)
        - compute_log_evidence(standardised[:4])
        - compute_log_evidence(standardised[4:])
    )
    assert result.log_bayes_factors["kurtosis"] == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize(("run_count", "expected_rate"), [(5, 0.28), (10, 0.12), (30, 0.01)])
def test_false_positive_rate_matches_independent_simulation(run_count, expected_rate):
    rng, trial_count, rejection_count = np.random.default_rng(0), 600, 0
    for _ in range(trial_count):
        runs = WAVE + rng.normal(0, 0.01, (2 * run_count, 20))
        standardised = compute_standardised_features(runs, TIME)
        rejection_count += (
            compute_feature_score(standardised[:run_count], standardised[run_count:], TIME) <= 0.5
        )
    # The expected rates are simulated too, with a standard error of up to 0.01.
    error = np.hypot(np.sqrt(expected_rate * (1 - expected_rate) / trial_count), 0.01)
    assert rejection_count / trial_count == pytest.approx(expected_rate, abs=3 * error)


@pytest.mark.parametrize("unit", [1e-15, 1e15])
def test_bayes_factors_are_scale_invariant(unit):
    reference, simulation = discrepancy("bias").draw(5)
    scaled = feature_bayes_factor(unit * reference, unit * simulation)
    expected = feature_bayes_factor(reference, simulation)
    assert scaled.log_bayes_factors == pytest.approx(expected.log_bayes_factors)


@pytest.mark.filterwarnings("ignore:.*identical")
def test_invalid_runs_are_rejected():
    with pytest.raises(InputError, match="no feature varies"):
        feature_bayes_factor([WAVE, WAVE], [WAVE, WAVE])
    with pytest.raises(InputError, match="simulation has 1 run"):
        feature_bayes_factor([WAVE, 2 * WAVE], WAVE)
    with pytest.raises(InputError, match="evenly spaced"):
        feature_bayes_factor([WAVE, 2 * WAVE], [WAVE, 3 * WAVE], time=TIME**2)
