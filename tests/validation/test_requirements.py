"""Requirement formats, stated uncertainties, paired runs and the next step of a verdict."""

import json

import numpy as np
import pandas as pd
import pint
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesval as bv
from bayesval.cli import main

TIME = np.arange(100.0)
PULSE = 20 + 250 * np.exp(-(((TIME - 60) / 15) ** 2))


def draw_runs(run_count, sd=1.0, seed=0, curve=PULSE):
    """Draw runs with constant offsets of standard deviation ``sd``, and noise of ``sd / 10``."""
    rng = np.random.default_rng(seed)
    return (
        curve + rng.normal(0, sd, (run_count, 1)) + rng.normal(0, sd / 10, (run_count, len(curve)))
    )


def list_decisions(verdict):
    return [outcome.decision for outcome in verdict.requirements]


def test_percentage_tolerance_is_relative_to_reference_value_or_range():
    reference = draw_runs(8, 0.1)
    result, mean = bv.validate(reference, 1.08 * PULSE), reference.mean(axis=0)
    tolerance_curve = result.verdict("10% + 2 + 1%FS").tolerance[:, 0]
    assert_allclose(tolerance_curve, 0.1 * mean + 2 + 0.01 * np.ptp(mean))
    tolerances = ["10%", "6%", "10 % fs", "6%FS"]
    assert [result.verdict(tolerance).decision for tolerance in tolerances] == [
        "valid",
        "invalid",
    ] * 2


def test_percentage_tolerance_on_percent_channel_is_rejected():
    result = bv.validate(draw_runs(3), PULSE, reference_units={"value": "%"})
    with pytest.raises(bv.InputError, match="ambiguous"):
        result.verdict("10%")
    assert result.verdict("50% of value").decision == "valid"


def test_time_tolerance_accepts_only_shorter_delays():
    result = bv.validate(draw_runs(8, 0.1), np.roll(PULSE, 2))
    assert [result.verdict(2, time_tolerance=shift).decision for shift in (0, 1, 2.5)] == [
        "invalid",
        "invalid",
        "valid",
    ]


def test_requirements_by_channel_and_span_have_separate_outcomes():
    reference = np.stack([draw_runs(8, 0.1), draw_runs(8, 0.1, seed=1)], axis=-1)
    simulation = np.stack([PULSE, PULSE + 5 * (TIME > 70)], axis=-1)[None]
    result = bv.validate(reference, simulation)
    requirements = [
        bv.Requirement(1, channel="channel 0"),
        bv.Requirement(1, span=(0, 70), limits={"bias": 0.5}),
        bv.Requirement(6, span=(71, None), channel="*1"),
    ]
    assert list_decisions(result.verdict(requirements)) == ["valid"] * 5
    verdict = result.verdict(requirements, limits={"rms_error": 1})
    assert list_decisions(verdict) == ["valid"] * 6 + ["invalid"]
    assert verdict.channels == {"channel 0": "valid", "channel 1": "invalid"}
    assert "rms_error at most 1 in channel 1" in result.summary(verdict)


def compute_final_error(reference, simulation, time):
    return simulation[-1] - reference[-1]


@pytest.mark.parametrize(
    ("metric", "met_limit", "violated_limit"),
    [
        ("peak_error", "12%", "8%"),
        ("integral_error", "12%", "8%"),
        ("rms_error", "12%", "8%"),
        ("max_error", "12%", "8%"),
        ("area", "12%", "8%"),
        ("gain", "12%", 0.08),
        ("bias", (0, 10), (None, 0)),
        ("skill", 0.8, 0.95),
        ("iso18571", 0.5, 0.99),
        ("credibility", 0.1, 0.99),
        ("noise_ratio", (None, 0.5), 2),
        (compute_final_error, 3, 1),
    ],
)
def test_metric_limit_is_valid_if_met_and_invalid_otherwise(metric, met_limit, violated_limit):
    result = bv.validate(draw_runs(8, 0.5), 1.1 * PULSE)
    assert result.verdict(limits={metric: met_limit}).decision == "valid"
    assert result.verdict(limits={metric: violated_limit}).decision == "invalid"


def test_bias_limit_matches_one_sided_t_test():
    reference = draw_runs(4)
    means = np.trapezoid(PULSE + 3 - reference, axis=1) / 99
    low, high = stats.ttest_1samp(means, 0).confidence_interval(0.9)
    result, offset = bv.validate(reference, PULSE + 3, draws=25_000), 0.03 * (high - low)
    bounds = [high + offset, high - offset, low + 2 * offset, low - 2 * offset]
    decisions = [result.verdict(limits={"bias": bound}).decision for bound in bounds]
    assert decisions == ["valid", "inconclusive", "inconclusive", "invalid"]


@pytest.mark.slow
def test_familywise_rate_of_invalid_is_at_most_alpha():
    requirements = [
        bv.Requirement(limits={"bias": 1}, span=(start, start + 9)) for start in range(0, 100, 10)
    ]
    rng, trial_count = np.random.default_rng(0), 60
    references = (PULSE + rng.normal(0, 1, (6, 100)) for _ in range(trial_count))
    decisions = [
        bv.validate(runs, PULSE + 1, draws=250).verdict(requirements).decision
        for runs in references
    ]
    assert decisions.count("invalid") <= stats.binom.ppf(
        0.999, trial_count, 0.05
    )  # uncorrected: 40%


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs a tolerance or limits"),
        ({"time_tolerance": 1, "limits": {"bias": 1}}, "needs a tolerance"),
        ({"limits": {"rmse": 1}}, "rms_error"),
        ({"limits": {"delay": "5%"}}, "plain number"),
        ({"limits": {"bias": (2, 1)}}, "low below high"),
        ({"limits": {"bias": -1}}, "above 0"),
        ({"limits": {"gain": 5}}, "5%"),
        ({"limits": {"skill": 80}}, "80%"),
        ({"tolerance": "2,5"}, "10%"),
        ({"tolerance": [bv.Requirement(1, span=(0, 200))]}, "compared from 0 to 99"),
        ({"tolerance": [bv.Requirement(1, channel="x")]}, "channel"),
        ({"tolerance": 1, "coverage_factor": 2}, "only used with"),
    ],
)
def test_invalid_requirement_raises_input_error(arguments, message):
    with pytest.raises(bv.InputError, match=message):
        bv.validate(draw_runs(3), PULSE).verdict(**arguments)


@pytest.mark.parametrize("uncertainty", [2, "3%", np.full(100, 2), ([0, 99], [1, 3])])
def test_single_run_with_stated_uncertainty_is_decided(uncertainty):
    for simulation, decision in (PULSE, "valid"), (0 * PULSE, "invalid"):
        result = bv.validate(PULSE, simulation, measurement_uncertainty=uncertainty)
        verdict = bv.validate(PULSE, simulation).verdict(20, measurement_uncertainty=uncertainty)
        assert result.verdict(20).decision == verdict.decision == decision
        assert result.verdict(limits={"rms_error": 20}).decision == decision


def test_stated_uncertainties_add_in_quadrature(tmp_path):
    uncertainties = {
        "measurement_uncertainty": 6,
        "numerical_uncertainty": 4,
        "input_uncertainty": 12,
    }
    result = bv.validate(PULSE, PULSE + 30, coverage_factor=2, **uncertainties)
    assert_allclose(result.comparison_error["combined"], 13)
    expected = stats.norm.interval(0.9, 30, 13)
    assert_allclose(result.metric("bias").interval(), expected, atol=1.7)  # 4 standard errors
    assert_allclose(result.verdict(60).margin, expected[1] - 30)
    assert "over twice that for 100% of the time" in " ".join(result.summary().split())
    result.save(tmp_path / "result.nc")
    loaded = bv.load(tmp_path / "result.nc")
    assert loaded.verdict(45).explanation == result.verdict(45).explanation
    assert loaded.comparison_error.identical(result.comparison_error)


def test_percentage_uncertainty_acts_as_gain_error_on_signed_signal():
    wave = np.sin(TIME / 5)
    gain = bv.validate(wave, wave, measurement_uncertainty="2%").metric("gain")
    assert np.ptp(gain.interval()) == pytest.approx(2 * 1.645 * 0.02, rel=0.1)


def test_uncertainty_column_is_converted_to_aligned_unit_and_times(tmp_path):
    columns = {"Time [s]": TIME + 500, "HRR [kW]": PULSE, "Error [W]": 2000 + 20 * TIME}
    pd.DataFrame(columns).to_csv(path := tmp_path / "test.csv", index=False)
    options = {"origin": "start", "span": (10, 50), "coverage_factor": 2}
    result = bv.validate(path, [(TIME, PULSE)], measurement_uncertainty="Error", **options)
    assert_allclose(result.comparison_error["measurement"].squeeze(), 1 + TIME[10:51] / 100)
    with pytest.raises(bv.InputError, match="the columns are HRR, Error"):
        bv.validate(path, [(TIME, PULSE)], measurement_uncertainty="Eror", **options)


def test_time_tolerance_and_limit_accept_quantities():
    registry = pint.UnitRegistry()
    result = bv.validate(draw_runs(4) * registry.kW, PULSE * registry.kW, time=TIME * registry.s)
    verdict = result.verdict(
        5, time_tolerance=500 * registry.ms, limits={"bias": 3000 * registry.W}
    )
    descriptions = [outcome.requirement for outcome in verdict.requirements]
    assert descriptions == ["within 5 kW and 0.5 s in time", "bias within ±3 kW"]


def test_single_run_band_shows_only_stated_uncertainty():
    def list_bands(**uncertainties):
        result = bv.validate(draw_runs(1), draw_runs(3, seed=1), **uncertainties)
        collections = bv.report.plot_bands(result).axes[0].collections
        return [artist for artist in collections if "Poly" in type(artist).__name__]

    assert not list_bands()
    [band] = list_bands(measurement_uncertainty=5)
    assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(draw_runs(1).max() + 10)


@pytest.mark.parametrize("run_count", [1, 2])
def test_stated_repeatability_gives_decision_with_few_runs(run_count):
    for arguments in {"tolerance": 5}, {"limits": {"bias": 5}}:
        reference = PULSE + np.array([[1.1], [-0.9]])[:run_count]
        assert bv.validate(reference, PULSE).verdict(**arguments).decision == "inconclusive"
        assert (
            bv.validate(reference, PULSE, repeatability=1).verdict(**arguments).decision == "valid"
        )
        assert (
            bv.validate(reference, PULSE + 15, repeatability=1).verdict(**arguments).decision
            == "invalid"
        )


def test_interval_pools_repeatability_with_sample_variance():
    reference = PULSE + np.array([[1.0], [0], [-1]])
    interval = (
        bv.validate(reference, PULSE, repeatability=1.2, draws=25_000).metric("bias").interval()
    )
    standard_error = np.sqrt((2 + 8 * 1.2**2) / 10 / 3)
    assert_allclose(
        interval, stats.t.interval(0.9, 10, 0, standard_error), rtol=0.03
    )  # 4 standard errors


def test_contradicted_repeatability_is_ignored():
    result = bv.validate(draw_runs(3, sd=10), PULSE, repeatability=0.1)
    assert "contradict the stated repeatability" in " ".join(result.summary().split())
    baseline = bv.validate(draw_runs(3, sd=10), PULSE)
    assert result.metric("bias").interval() == baseline.metric("bias").interval()
    assert result.verdict(1).smallest_tolerance >= baseline.verdict(1).smallest_tolerance


@pytest.fixture
def paired_files(tmp_path):
    """Write six reference runs with large scatter, each with a simulation run within 0.2 of it."""
    reference = draw_runs(6, sd=15)
    simulation = reference + 0.1 + np.random.default_rng(1).normal(0, 0.01, reference.shape)
    for number, (reference_run, simulation_run) in enumerate(
        zip(reference, simulation, strict=True), 8
    ):
        for name, run in (f"test_R{number:02}", reference_run), (f"model-{number}", simulation_run):
            pd.DataFrame({"t": TIME, "F": run}).to_csv(tmp_path / f"{name}.csv", index=False)
    return [sorted(tmp_path.glob(f"{side}*")) for side in ("test", "model")]


def test_paired_verdict_uses_pairwise_differences(paired_files, tmp_path):
    assert bv.validate(*paired_files).verdict(0.2).smallest_tolerance > 10
    result = bv.validate(*paired_files, paired="name")
    assert result.verdict(0.2, limits={"peak_error": 0.2}).decision == "valid"
    assert "test_R08 with model-8; test_R09 with model-9" in " ".join(result.notes)
    differences = np.trapezoid(np.diff(result.campaign.values, axis=0)[0, ..., 0]) / 99
    low, high = stats.ttest_1samp(differences, 0).confidence_interval(0.9)
    assert_allclose(result.metric("bias").interval(), (low, high), atol=0.1 * (high - low))
    assert result.p_value == 2 / 2**6
    assert result.metric("spread_ratio").value == pytest.approx(1, abs=0.01)
    result.save(tmp_path / "paired.nc")
    assert bv.load(tmp_path / "paired.nc").verdict(0.3).decision == "valid"


def test_ambiguous_pairing_raises_input_error(paired_files):
    with pytest.raises(bv.InputError, match="name or to order"):
        bv.validate(*paired_files, paired=True)
    with pytest.raises(bv.InputError, match="6 tests and 5 runs"):
        bv.validate(paired_files[0], paired_files[1][:5], paired=True)
    with pytest.raises(bv.InputError, match="cannot pair by name"):
        bv.validate(paired_files[0][:5], paired_files[1][:5], paired="name")


def test_paired_p_value_is_exact_over_all_swaps():
    reference, simulation = (
        draw_runs(4, 10),
        draw_runs(4, 10) + draw_runs(4, seed=1, curve=0 * PULSE),
    )
    swaps = np.indices([2] * 4).reshape(4, -1).T[..., None]
    swapped_sides = (
        (np.where(swap, reference, simulation), np.where(swap, simulation, reference))
        for swap in swaps
    )
    p_values = np.array([bv.validate(*sides, paired=True).p_value for sides in swapped_sides])
    assert_allclose(p_values, np.mean(p_values[:, None] >= p_values, axis=1))


def test_inconclusive_verdict_has_next_step():
    verdict = bv.validate(draw_runs(3), PULSE).verdict(limits={"bias": 0.7})
    assert (verdict.decision, verdict.leans, verdict.limited_by) == (
        "inconclusive",
        "valid",
        "few runs",
    )
    assert f"About {verdict.runs_needed} more" in verdict.next_step
    for arguments in {"tolerance": 1}, {"limits": {"bias": 1}}:
        uncertain = bv.validate(draw_runs(9), PULSE, measurement_uncertainty=3).verdict(**arguments)
        assert (uncertain.runs_needed, uncertain.limited_by) == (None, "the stated uncertainty")
        assert "More real runs are unlikely" in uncertain.next_step
        assert "state its" in bv.validate(PULSE, PULSE).verdict(**arguments).next_step
    assert bv.validate(draw_runs(3), PULSE).verdict(50).next_step is None


@pytest.mark.slow
def test_runs_needed_for_limit_usually_give_a_decision():
    is_decided = []
    for seed in range(120):
        runs, arguments = draw_runs(1010, seed=seed), {"limits": {"bias": 1}}
        initial = bv.validate(runs[:3], PULSE + 0.3, draws=250).verdict(**arguments)
        if initial.runs_needed and initial.runs_needed < 900:
            extended = bv.validate(runs[: 3 + initial.runs_needed], PULSE + 0.3, draws=250)
            is_decided.append(extended.verdict(**arguments).decision != "inconclusive")
    assert len(is_decided) > 50
    assert sum(is_decided) >= stats.binom.ppf(0.001, len(is_decided), 0.7)


@pytest.mark.slow
def test_planned_run_count_reaches_power(capsys):
    run_count = bv.runs_needed(1, 1, times=1)
    rng, trial_count = np.random.default_rng(0), 100
    references = (PULSE + rng.normal(0, 1, (run_count, 1)) for _ in range(trial_count))
    valid_count = sum(
        bv.validate(reference, PULSE).verdict(1).decision == "valid" for reference in references
    )
    assert valid_count >= stats.binom.ppf(0.001, trial_count, 0.8)
    assert bv.runs_needed(1, 1, measurement_uncertainty=1) is None
    assert main(["runs-needed", "--repeatability", "1", "--tolerance", "1", "--times", "1"]) == 0
    assert capsys.readouterr().out.startswith(f"{run_count} real runs")


def test_cli_parses_requirements_by_channel_and_span(paired_files, capsys):
    sides = ["--reference", *paired_files[0], "--simulation", *paired_files[1], "--paired", "name"]
    arguments = [
        "--tolerance",
        "1%+0.2@:50",
        "F=0.3@50:",
        "--limits",
        "F:bias=-1:0.05@0:50",
        "skill=.9",
    ]
    assert main(["validate", *map(str, sides), *arguments, "--time-tolerance", "1", "--json"]) == 1
    record = json.loads(capsys.readouterr().out)
    outcomes = [
        (row["requirement"], row["decision"]) for row in record["verdict_evidence"]["requirements"]
    ]
    assert outcomes == [
        ("within 1% of the value + 0.2 and 1 in time from 0 to 50", "valid"),
        ("within 0.3 and 1 in time from 50 to 99", "valid"),
        ("bias from -1 to 0.05 from 0 to 50", "invalid"),
        ("skill at least 0.9", "valid"),
    ]
    assert record["pairs"][0] == ["test_R08", "model-8"]


def test_corner_fire_verdicts_use_uncertainty_column(real_data):
    directory = real_data / "macfp-db/Fire_Growth/UMD_SBI"
    reference_path = directory / "Experimental_Data/HRR_1Hz_7TestAverage.csv"
    options = {"measurement_uncertainty": "HRR_Error", "coverage_factor": 2, "span": (0, 180)}
    decisions = [
        bv.validate(
            reference_path, directory / "**/FSRI-UMD_HRR.csv", value=f"HRR=HRR_{mesh}", **options
        )
        .verdict(limits={"rms_error": 25})
        .decision
        for mesh in ("1cm", "4cm")
    ]
    assert decisions == ["valid", "invalid"]


@pytest.mark.parametrize(
    "curve",
    [lambda t: 300 * (1 - np.exp(-(t + 20) / 40)), lambda t: 0.03 * (t + 10) ** 2, lambda t: 2 * t],
    ids=["heating", "parabola", "ramp"],
)
def test_delayed_monotonic_curve_fails_delay_limit(curve):
    result = bv.validate(draw_runs(5, 0.1, curve=curve(TIME)), curve(TIME - 5))
    assert result.metric("delay").value == pytest.approx(5, abs=0.2)
    assert result.verdict(limits={"delay": 1}).decision == "invalid"
    assert result.verdict(limits={"peak_delay": 1}).decision == "inconclusive"


@pytest.mark.parametrize("span", [(0, 50), (20, 45), (40, 60), (70, 90)])
def test_delay_limit_fails_on_any_span_of_pulse(span):
    result = bv.validate(draw_runs(5, 0.1), np.roll(PULSE, 3))
    assert result.verdict(bv.Requirement(limits={"delay": 1}, span=span)).decision == "invalid"


def test_constant_signal_has_no_gain_delay_or_full_scale():
    rng, false_positive_count = np.random.default_rng(0), 0
    for _ in range(30):
        result = bv.validate(rng.normal(100, 1, (5, 100)), np.full(100, 100.0))
        false_positive_count += bool(result.diagnosis().causes)
    assert false_positive_count <= stats.binom.ppf(0.999, 30, 0.1)
    assert result.verdict(limits={"gain": "10%"}).limited_by == "the metric"
    with pytest.raises(bv.InputError, match="no full scale"):
        result.verdict("10%FS")


@pytest.mark.parametrize("metric", ["gain", "delay", "area", "rms_error"])
def test_large_stated_uncertainty_makes_limit_inconclusive(metric):
    result = bv.validate(draw_runs(5), 1.1 * np.roll(PULSE, 1), measurement_uncertainty=40)
    assert result.verdict(limits={metric: 0.05}).decision == "inconclusive"


def test_compared_models_share_measurement_error():
    simulations = {"exact": PULSE, "high": PULSE + 1}
    best_probability = bv.compare(draw_runs(5, 0.1), simulations, measurement_uncertainty=4).table[
        "best"
    ]
    assert best_probability["exact"] == pytest.approx(stats.norm.cdf(0.5 / 4), abs=0.03)


def test_interpolation_error_alone_does_not_fail_limit():
    indices = np.arange(0, 100, 11)
    result = bv.validate(draw_runs(5, 0.1), [(indices, PULSE[indices])], time=TIME)
    verdict = result.verdict(limits={"rms_error": 3, "peak_error": "2%"})
    assert list_decisions(verdict) == ["inconclusive"] * 2
    assert verdict.limited_by == "what was compared"


def test_explanation_reports_peak_missed_within_time_tolerance():
    narrow = 30 * np.exp(-(((TIME - 50) / 1.5) ** 2))
    verdict = bv.validate(draw_runs(5, 0.1, curve=narrow), 0 * TIME).verdict(1, time_tolerance=4)
    assert "misses the reference's value at 50" in verdict.explanation


def test_paired_peak_error_is_unaffected_by_timing_scatter():
    pulses = 30 * np.exp(-(((TIME - 50 - np.c_[[-8, -3, 0, 4, 9]]) / 3) ** 2))
    reference = pulses + np.random.default_rng(0).normal(0, 0.1, pulses.shape)
    result = bv.validate(reference, 1.3 * pulses, paired=True)
    assert result.metric("peak_error").value == pytest.approx(9, abs=0.3)
    assert result.verdict(limits={"peak_error": 5}).decision == "invalid"


def test_verdict_leans_invalid_if_any_requirement_does():
    result = bv.validate(PULSE, PULSE + 3, measurement_uncertainty=4)
    verdict = result.verdict(limits={"peak_error": 5, "bias": 2})
    assert [outcome.leans for outcome in verdict.requirements] == ["valid", "invalid"]
    assert verdict.leans == "invalid"


def test_limit_interval_extrapolates_beyond_draws_for_small_alpha():
    reference = draw_runs(5)
    means = np.trapezoid(PULSE - reference, axis=1) / 99
    threshold = np.abs(stats.ttest_1samp(means, 0).confidence_interval(1 - 2e-5)).max()
    result = bv.validate(reference, PULSE, draws=100)
    decisions = [
        result.verdict(limits={"bias": factor * threshold}, alpha=1e-5).decision
        for factor in (0.6, 1.5)
    ]
    assert decisions == ["inconclusive", "valid"]


def test_fully_compared_span_is_valid_despite_omission_elsewhere():
    result = bv.validate(draw_runs(5), np.where(TIME < 93, PULSE, np.nan))
    requirements = [
        bv.Requirement(10, limits={"bias": 5}, span=span) for span in ((0, 50), (0, None))
    ]
    assert list_decisions(result.verdict(requirements)) == ["valid"] * 2 + ["inconclusive"] * 2


def test_limit_reports_runs_per_side_if_reference_runs_are_insufficient():
    reference, simulation = draw_runs(20, 0.1), PULSE + np.array([[-1.0], [0], [1]])
    [outcome] = bv.validate(reference, simulation).verdict(limits={"bias": 0.5}).requirements
    assert (outcome.limited_by, outcome.runs_needed) == ("the simulation's runs", None)
    assert f"About {outcome.runs_each} more runs of each side" in outcome.next_step
