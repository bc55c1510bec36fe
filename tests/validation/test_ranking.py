import numpy as np
import pytest

import bayesval as bv
from bayesval.studies.scenarios import force_load, sine


def test_candidate_result_equals_validate_regardless_of_other_candidates():
    reference, near = force_load(0.01).draw(6)
    time = np.arange(100.0)
    candidates = {"flipped": 20 - near, "diverged": 1e9 * near, "single": near[0] + 1}
    candidates["short"] = [(time[:93], near[0, :93])]
    ranking = bv.compare(reference, {"near": near, **candidates}, time=time)
    assert list(ranking.results) == ["near", "single", "flipped", "diverged", "short"]
    standalone, ranked = bv.validate(reference, near), ranking.results["near"]
    assert ranked.metrics.equals(standalone.metrics)
    assert ranked.summary() == standalone.summary()
    np.testing.assert_allclose(ranking.beats + ranking.beats.T, 1)
    assert ranking.table.best.tolist() == pytest.approx([1, 0, 0, 0, 0], abs=0.01)
    assert "short: Ranked last" in repr(ranking)


def test_smaller_error_ranks_first_with_low_reference_variance():
    rng, wave = np.random.default_rng(0), np.sin(np.linspace(0, 6, 100))
    reference = wave + rng.normal(0, 0.001, (5, 100))
    far = wave + 0.3 + rng.normal(0, 0.001, (5, 100))
    near = wave + 0.011 + rng.normal(0, 0.05, (5, 1))
    table = bv.compare(reference, {"far": far, "near": near - (near - wave).mean() + 0.011}).table
    assert table.index.tolist() == ["near", "far"]
    assert table.rms_error.tolist() == pytest.approx([0.011, 0.3], abs=0.001)
    assert table.best["near"] > 0.95


@pytest.mark.parametrize("by", ["skill", "rms_error", "bias", "area"])
def test_reference_sampling_error_cancels_between_candidates(by):
    reference, _ = sine().draw(6)
    high = reference.mean(axis=0) + 1.5
    ranking = bv.compare(reference, {"higher": high + 0.03, "high": high}, by=by)
    first, second = ranking.estimates.values()
    assert first.interval()[0] < second.value < first.interval()[1]
    assert ranking.beats.loc["high", "higher"] > 0.95


def test_signed_ratio_and_custom_metrics_rank_by_closeness_to_ideal():
    reference, runs = force_load(0.01).draw(6)
    shifted = {"low": runs - 2, "high": runs + 1}
    assert list(bv.compare(reference, shifted, by="bias").results) == ["high", "low"]
    by_function = bv.compare(
        reference, shifted, by=lambda reference, simulation, time: simulation[0] - reference[0]
    )
    assert list(by_function.results) == ["high", "low"]
    scaled = {"quiet": force_load(0.0025).draw(6)[1], "loud": force_load(0.025).draw(6)[1]}
    assert list(bv.compare(reference, scaled, by="noise_ratio").results) == ["loud", "quiet"]
    by_score = bv.compare(reference, shifted, by="credibility").table
    assert by_score.credibility.is_monotonic_decreasing
    assert by_score.best.iloc[0] > 0.95


def test_equal_candidates_tie_in_either_order():
    reference, runs = sine().draw(5)
    ranking = bv.compare(reference, {"a": runs, "b": runs.copy()})
    assert ranking.beats.loc["a", "b"] == pytest.approx(0.5, abs=0.03)  # 4 SE of 4000 draws
    swapped = bv.compare(reference, {"b": runs, "a": runs})
    assert swapped.beats.loc["a", "b"] == ranking.beats.loc["a", "b"]


def test_single_runs_are_ranked_without_probabilities():
    time = np.linspace(0, 3, 30)
    table = bv.compare(np.sin(time), {"a": np.sin(time) + 0.3, "b": np.sin(time) + 0.1}).table
    assert table.index.tolist() == ["b", "a"]
    assert table[["low", "high", "beats_next", "best"]].isna().all(axis=None)


def test_candidate_names_are_escaped():
    reference, runs = sine().draw(3)
    ranking = bv.compare(reference, {"<b>": runs, "\x1b[2J": runs[0]})
    assert "<b>" not in ranking._repr_html_()
    assert "\x1b" not in repr(ranking)


def test_single_candidate_raises():
    with pytest.raises(bv.InputError, match="two or more"):
        bv.compare(np.arange(9), {"a": np.arange(9)})
