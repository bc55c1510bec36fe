import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import bayesval as bv
from bayesval import studies
from bayesval.errors import InputError
from bayesval.studies import METHODS, GPScore, Score, discrepancy

BASELINES = [name for name in METHODS if name != "gp"]
BIASED = discrepancy("bias")
REFERENCE, SIMULATION = BIASED.draw(4, 5)


def score_peaks(reference, simulation, time):
    return -abs(reference.max(axis=1).mean() - simulation.max(axis=1).mean())


def test_score_function_p_value_matches_scipy():
    runs = np.vstack([REFERENCE, SIMULATION])
    expected = stats.permutation_test(
        (np.arange(4), np.arange(4, 9)),
        lambda i, j: score_peaks(runs[i], runs[j], None),
        alternative="less",
    )
    assessment = Score(score_peaks).assess(REFERENCE, SIMULATION)
    assert (assessment.score, assessment.p_value) == pytest.approx(
        (expected.statistic, expected.pvalue)
    )
    assert assessment.accepted == (expected.pvalue > 0.05)


@pytest.mark.parametrize(
    ("name", "score"),
    [
        ("bootstrap", lambda *sides: studies.bootstrap_band(*sides, resamples=19).score),
        ("features", lambda *sides: studies.feature_bayes_factor(*sides).score),
        ("area", lambda *sides: -studies.area_over_time(*sides).area),
        ("modified area", lambda *sides: -studies.area_over_time(*sides, modified=True).area),
        ("theil", lambda *sides: 1 - studies.theil(*sides)),
        ("grey", studies.grey_relational_grade),
        ("sprague-geers", lambda *sides: 1 - studies.sprague_geers(*sides).combined),
    ],
)
def test_batched_scores_match_public_function(name, score):
    sides = BIASED.draw(20, 17)  # several batches
    unbatched = Score(lambda r, s, time: score(r, s)).assess(*sides, permutations=59)
    batched = METHODS[name].assess(*sides, permutations=59)
    assert (batched.score, batched.p_value) == pytest.approx((unbatched.score, unbatched.p_value))


@pytest.mark.slow
@pytest.mark.parametrize("name", BASELINES)
def test_permutation_test_has_nominal_size(name):
    trial_count, null_scenario = 400, replace(discrepancy("bias", 0), time=np.arange(16) / 8)
    p_values = [
        METHODS[name]
        .assess(*null_scenario.draw(8, random_seed=s), permutations=19, random_seed=s)
        .p_value
        for s in range(trial_count)
    ]
    error = np.sqrt(0.05 * 0.95 / trial_count)
    assert np.mean(np.array(p_values) <= 0.05) == pytest.approx(
        0.05, abs=3.5 * error
    )  # seven methods


@pytest.mark.parametrize("name", METHODS)
def test_every_method_ranks_a_gross_error_last(name):
    candidates = {"wrong": 3 * SIMULATION + 5, "near": SIMULATION}
    assert list(METHODS[name].rank(REFERENCE, candidates)) == ["near", "wrong"]


@pytest.mark.parametrize("name", METHODS)
def test_every_method_rejects_long_nan_gap(name):
    with_nan = SIMULATION.copy()
    with_nan[1, 40:60] = np.nan
    with pytest.raises(InputError, match="simulation"):
        METHODS[name].assess(REFERENCE, with_nan)


def test_interpolated_gap_warns():
    with_nan = SIMULATION.copy()
    with_nan[1, 40] = np.nan
    with pytest.warns(UserWarning, match="simulation"):
        studies.theil(REFERENCE, with_nan)


def test_gp_and_skill_scores_match_validate():
    result = bv.validate(REFERENCE, SIMULATION, window=25, permutations=19, random_seed=3)
    assessment = GPScore(window=25).assess(REFERENCE, SIMULATION, permutations=19, random_seed=3)
    assert (assessment.score, assessment.p_value) == (result.credibility, result.perfect.p_value)
    skill_assessment = METHODS["bayesval"].assess(
        REFERENCE, SIMULATION, permutations=19, random_seed=3
    )
    assert (skill_assessment.score, skill_assessment.p_value) == (
        result.metric("skill").value,
        result.p_value,
    )
    assert GPScore().assess(REFERENCE, SIMULATION, permutations=0).p_value is None
    with pytest.raises(InputError, match="windw"):
        GPScore(windw=25)


@pytest.mark.parametrize("name", ["gp", "area"])
@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.filterwarnings("ignore:.*identical")
def test_deterministic_simulation_has_no_p_value(name, copies):
    assessment = METHODS[name].assess(REFERENCE, SIMULATION[[0] * copies])
    assert (assessment.p_value, assessment.accepted) == (None, None)


def test_threshold_and_bootstrap_rules_determine_acceptance():
    assert Score(lambda *_: 0.6, threshold=0.5).assess(REFERENCE, SIMULATION).accepted is True
    assert Score(lambda *_: 0.5, threshold=0.5).assess(REFERENCE, SIMULATION).accepted is False
    bootstrap = METHODS["bootstrap"]
    assert bootstrap.assess(REFERENCE, REFERENCE, permutations=0).accepted is True
    assert bootstrap.assess(REFERENCE, REFERENCE + 9, permutations=0).accepted is False


def test_mutating_score_function_does_not_change_p_value():
    def score_and_mutate(reference, simulation, time):
        score = score_peaks(reference, simulation, time) * time[-1]
        reference[:], simulation[:], time[:] = 0, 0, 0
        return score

    expected = Score(score_peaks).assess(REFERENCE, SIMULATION).p_value
    assert Score(score_and_mutate).assess(REFERENCE, SIMULATION).p_value == expected


@pytest.mark.parametrize("returned", [np.nan, None, "good", np.zeros(3), 1j])
def test_non_numeric_score_is_rejected(returned):
    with pytest.raises(InputError, match="function"):
        Score(lambda *_: returned).assess(REFERENCE, SIMULATION)


def test_invalid_arguments_are_rejected():
    with pytest.raises(InputError, match="permutations"):
        METHODS["area"].assess(REFERENCE, SIMULATION, permutations=-1)
    with pytest.raises(InputError, match="2 channels"):
        METHODS["area"].assess(np.dstack([REFERENCE] * 2), np.dstack([SIMULATION] * 2))
    with pytest.raises(InputError, match="threshold"):
        Score(score_peaks, threshold=np.nan)


def test_every_public_name_loads():
    assert all(getattr(studies, name) for name in studies.__all__)
    assert not hasattr(studies, "missing")


def test_import_loads_no_heavy_library():
    code = "import sys, bayesval.studies; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"scipy.stats", "joblib", "xarray", "matplotlib", "pymc"} & set(modules)
