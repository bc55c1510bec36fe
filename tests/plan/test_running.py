"""Running a plan: its verdict, its features, its models and its saved form."""

import json
import re
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayesval as bv
from bayesval.cli import main
from bayesval.inference.comparison import PosteriorComparison
from bayesval.messages import Option
from bayesval.report.record import build_assessment_record, build_result_record
from bayesval.text import to_json

ACCEPT = {"limits": {"bias": "10%"}}


def as_json(assessment):
    return json.loads(to_json(build_assessment_record(assessment)))


def test_case_record_equals_validate_record(example_assessment, example_path, monkeypatch):
    monkeypatch.chdir(example_path.parent)
    result = bv.validate("tests/100kW_run*.csv", "model/100kW.csv", measurement_uncertainty="1%")
    verdict = result.verdict("12%FS", limits={"peak_error": "10%"})
    [case] = [case for case in as_json(example_assessment)["cases"] if case["name"] == "100 kW"]
    assert json.loads(to_json(build_result_record(result, verdict))).items() <= case.items()
    pairs = example_assessment.across["Temperature rise"]["peak"].pairs
    [pair] = [pair for pair in pairs if pair.name == "100 kW"]
    assert pair.predicted - pair.measured == pytest.approx(result.metric("peak_error").value)


def test_example_recovers_planted_bias(example_assessment):
    assessment = example_assessment
    assert assessment.decision == "invalid"
    assert assessment.table["status"][["20 kW", "120 kW"]].tolist() == ["valid", "invalid"]
    [expectation] = assessment.expectations
    low, high = expectation.true_value.interval()
    assert low < 9.4 * 90 ** (2 / 3) < high
    assert list(assessment.across["Temperature rise"]["peak"].clear_trends) == ["power"]


def test_local_workers_give_serial_results(make_case):
    plan = {"case": [make_case(1), make_case(2, 1.2)], "accept": ACCEPT}
    plan["defaults"] = {"measurement_uncertainty": "2%"}
    assert as_json(bv.run_plan(plan, workers=2, all_metrics=True)) == as_json(
        bv.run_plan(plan, workers=1)
    )


@pytest.mark.slow
def test_dask_cluster_gives_serial_results(example_path, example_assessment):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        assessment = bv.run_plan(example_path, client=client, all_metrics=True)
        task_counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(task_counts.values()) == len(assessment.cases)
    assert as_json(assessment) == as_json(example_assessment)


def test_workers_and_client_together_are_rejected(make_case):
    with pytest.raises(bv.InputError, match="not both"):
        bv.run_plan({"case": make_case(1)}, workers=2, client=object())


def test_simes_correction_applies_only_to_invalid_cases(run_cases, make_case):
    """With 2% on one test, level 0.05 needs a bias of under 6.4% or over 13.6% to decide on 10%."""
    valid_cases = [make_case(power, 1.055) for power in range(2, 8)]
    assert run_cases(valid_cases, accept=ACCEPT).decision == "valid"
    marginal_case = make_case(1, 1.145, draws=1000)
    assert run_cases([marginal_case], accept=ACCEPT).decision == "invalid"
    combined = run_cases([marginal_case, *valid_cases], accept=ACCEPT)
    assert combined.decision == "inconclusive"
    assert combined.cases["power = 1"].status == "invalid alone"
    assert combined.cases["power = 1"].verdict.decision == "invalid"
    assert run_cases([make_case(1, 1.2), *valid_cases], accept=ACCEPT).decision == "invalid"
    marginal_cases = [make_case(power, 1.145, draws=1000) for power in range(10, 16)]
    assert (
        run_cases([*marginal_cases, valid_cases[0]], accept=ACCEPT)
        .table["status"]
        .tolist()
        .count("invalid")
        == 6
    )


def test_single_runs_without_uncertainty_are_inconclusive(run_cases, make_case):
    assessment = run_cases([make_case(1), make_case(2)], accept=ACCEPT, defaults={})
    assert assessment.decision == "inconclusive"
    assert "state its measurement_uncertainty" in " ".join(assessment.summary().split())


def test_calibration_case_does_not_affect_verdict(run_cases, make_case):
    calibration_case = make_case(1, 2, calibration=True)
    assert run_cases([calibration_case, make_case(2)], accept=ACCEPT).decision == "valid"
    assert run_cases([make_case(1, calibration=True)], accept=ACCEPT).decision == "inconclusive"


@pytest.mark.parametrize("calibration", [False, True])
def test_unread_case_prevents_valid_and_keeps_other_results(run_cases, make_case, calibration):
    unread_case = make_case(3, reference="nowhere.csv", calibration=calibration)
    assessment = run_cases([make_case(1), unread_case, make_case(2)], accept=ACCEPT)
    assert assessment.decision == "inconclusive"
    assert assessment.table["status"].tolist() == ["valid", "not assessed", "valid"]
    assert "'nowhere.csv' does not exist" in assessment.summary()
    assert (
        "Of 2 cases, 2 are" if calibration else "Of 3 cases, 1 could not"
    ) in assessment.explanation
    with pytest.raises(bv.InputError, match="case 'power = 3'"):
        run_cases([unread_case])


def test_unread_pairs_prevent_valid(run_cases, make_case):
    pairs = [{"table": "nowhere.csv", "measured": "E", "predicted": "M"}]
    assert run_cases([make_case(1)], accept=ACCEPT, pairs=pairs).decision == "inconclusive"


@pytest.fixture
def make_channel_case(make_case, pulse):
    """Return a factory of cases with one named channel, in which the model is 8 too high."""

    def make_channel_case(power, channel, **overrides):
        runs = xr.DataArray(pulse, {"time": np.arange(41.0)}, "time", channel)
        return make_case(power, reference=runs, simulation=runs + 8, time=None, **overrides)

    return make_channel_case


def test_requirements_apply_by_channel_and_by_case(run_cases, make_channel_case):
    case_accept = {
        "requirement": [{"limits": {"bias": [-1, np.inf]}, "span": [0, 20]}],
        "tolerance": 20,
    }
    cases = [
        make_channel_case(1, "T"),
        make_channel_case(2, "V"),
        make_channel_case(3, "V", accept=case_accept),
        make_channel_case(4, "P"),
    ]
    assessment = run_cases(cases, accept={"tolerance": {"T": 20, "V": 1}})
    assert assessment.table["status"].tolist() == ["valid", "invalid", "valid", "not assessed"]
    assert len(assessment.cases["power = 3"].verdict.requirements) == 2


def test_case_accept_table_merges_with_defaults(run_cases, make_case):
    defaults = {"measurement_uncertainty": "2%", "accept": ACCEPT}
    case = make_case(1, 1.3, accept={"tolerance": "60%"})
    assert run_cases([case], defaults=defaults).decision == "invalid"


def test_channel_requirement_skips_cases_without_channel(run_cases, make_channel_case):
    cases, strict = (
        [make_channel_case(1, "T"), make_channel_case(2, "V")],
        {"channel": "V", "tolerance": 1},
    )
    assessment = run_cases(cases, accept={"tolerance": 20, "requirement": strict})
    assert assessment.table["status"].tolist() == ["valid", "invalid"]
    assessment = run_cases(cases, accept={"requirement": strict})
    assert assessment.table["status"].tolist() == ["not assessed", "invalid"]


@pytest.mark.parametrize(
    "accept",
    [
        {"tolerance": {"T": 20, "Vel": 1}},
        {"limits": {"bias": {"*": 20, "Vel": 1}}},
        {"tolerance": 20, "requirement": {"channel": "Vel", "tolerance": 1}},
        {"requirement": {"channel": ["T", "Vel"], "tolerance": 20}},
    ],
)
def test_unmatched_channel_name_prevents_valid(run_cases, make_channel_case, accept):
    assessment = run_cases([make_channel_case(1, "T")], accept=accept)
    assert assessment.table["status"].tolist() == ["valid"]
    assert assessment.decision == "inconclusive"
    assert assessment.first.errors == ["the plan names the channel 'Vel', but its cases have T"]


def test_accept_uncertainty_applies_to_statistics(run_cases, make_case):
    cases, stated = [make_case(1, 1.05), make_case(2, 1.06)], {"measurement_uncertainty": "4%"}
    baseline = run_cases(cases, accept=ACCEPT)
    moved = run_cases(cases, accept=ACCEPT | stated | {"coverage_factor": 2}, defaults={})
    assert moved.across["value"]["peak"].experimental_uncertainty == pytest.approx(2)
    assert moved.summary() == baseline.summary()
    with pytest.raises(bv.InputError, match="case 1: measurement_uncertainty is also under accept"):
        run_cases([make_case(1, measurement_uncertainty="9%")], accept=ACCEPT | stated)


@pytest.mark.parametrize("table", ["accept", "defaults"])
def test_uncertainty_may_name_channels_of_other_cases(run_cases, make_channel_case, table):
    overrides = {"accept": {"tolerance": 20}, "defaults": {}}
    overrides[table]["measurement_uncertainty"] = {"T": 1, "V": 2}
    assessment = run_cases([make_channel_case(1, "T"), make_channel_case(2, "V")], **overrides)
    stated = [assessment.across[channel]["peak"].pairs[0].stated for channel in "TV"]
    assert stated == pytest.approx([1, 2])


def test_summary_warns_without_stated_uncertainty(run_cases, make_case):
    cases = [make_case(1, 1.05), make_case(2, 1.06)]
    assert "far too narrow" in " ".join(run_cases(cases, defaults={}).summary().split())
    assert "narrow" not in run_cases(cases).summary()


def test_duplicate_of_calibration_case_is_rejected(run_cases, make_case):
    case = make_case(1)
    with pytest.raises(bv.InputError, match="'power = 1': it repeats the calibration case 'tuned'"):
        run_cases([case, case | {"name": "tuned", "calibration": True}], accept=ACCEPT)


def test_duplicate_runs_at_another_condition_raise_alarm(run_cases, make_case):
    assessment = run_cases(
        [make_case(1), make_case(2), make_case(1, at={"power": 9})], accept=ACCEPT
    )
    assert re.search("SAME RUNS +power = 9: the runs are those of power = 1,", assessment.summary())


def test_error_in_lazy_array_affects_only_its_case(run_cases, make_case):
    class Unreadable:
        def __array__(self, *args, **overrides):
            raise RuntimeError("the link broke")

    assessment = run_cases([make_case(1), make_case(2, reference=Unreadable())], accept=ACCEPT)
    assert assessment.table["status"].tolist() == ["valid", "not assessed"]
    assert "the link broke" in assessment.cases["power = 2"].error


def test_error_advice_uses_toml_syntax(run_cases, make_case):
    time = np.arange(60.0)
    short = make_case(1, reference=[(time, time)], simulation=[(time[:30], time[:30])], time=None)
    with pytest.raises(bv.InputError, match=r"pass span = \[0, 29\]$"):
        run_cases([short])
    advice = Option("align_timing", False).render("toml")
    assert tomllib.loads(advice) == {"align_timing": False}


def test_feature_outside_all_records_is_an_error(run_cases, make_case):
    assessment = run_cases(
        [make_case(1), make_case(2)], features={"late": {"of": "mean", "span": [5, 11]}}
    )
    [error] = assessment.first.errors
    assert error.startswith("feature 'late': no case has a value")


def test_features_have_expected_values(run_cases, make_case):
    time = np.linspace(0, 10, 41)
    cases = [make_case(k, reference=1 + k * time, simulation=1 + 2 * k * time) for k in (1, 2)]
    features = {
        "late": {"of": "mean", "span": [5.1, np.inf]},
        "up": "rise",
        "when": "peak_time",
        "early": {"of": "value", "time": 2.1},
        "alarm": {"of": "time_to", "level": 5.4},
        "never": {"of": "time_to", "level": 15},
        "last": lambda curve, time: curve[-1],
        "broken": lambda curve, time: 1 / 0,
    }
    assessment = run_cases(cases, features=features)
    accuracies = assessment.across["value"]
    expected = {"peak": (11, 21), "integral": (60, 110), "mean": (6, 11), "late": (8.55, 16.1)}
    expected |= {"up": (10, 20), "when": (10, 10), "early": (3.1, 5.2), "alarm": (4.4, 2.2)}
    for name, values in (expected | {"last": (11, 21)}).items():
        assert accuracies[name].pairs[0][2:4] == pytest.approx(values)
    assert accuracies["integral"].pairs[0].stated == pytest.approx(0.02 * 60)
    assert "only one side has a value in power = 1" in accuracies["never"].notes[0]
    assert "feature 'broken'" in assessment.first.errors[0]


def test_feature_uncertainty_is_standard_error_of_replicates(run_cases, make_case, pulse):
    gains = np.array([[0.9], [1.0], [1.2]])
    cases = [make_case(1, reference=gains * pulse), make_case(2)]
    pair = run_cases(cases, defaults={}).across["value"]["peak"].pairs[0]
    assert pair.uncertainty == pytest.approx(105 * gains.std(ddof=1) / np.sqrt(3))


def test_peak_bias_interval_allows_for_noise(run_cases, make_case):
    rng, time = np.random.default_rng(0), np.arange(200.0)
    plateau = 100 * (1 - np.exp(-time / 10))
    cases = [
        make_case(
            k, reference=k * (plateau + rng.normal(0, 2, 200)), simulation=k * plateau, time=time
        )
        for k in range(1, 7)
    ]
    bias_factor = run_cases(cases, defaults={}).across["value"]["peak"].bias_factor
    assert bias_factor.value < 0.97
    assert bias_factor.interval()[1] > 1


def test_features_are_converted_to_units_of_first_case(run_cases, make_case, pulse):
    def make_unit_case(power, unit, scale):
        runs = xr.DataArray(scale * pulse, {"time": np.arange(41.0)}, "time", "F", {"units": unit})
        return make_case(power, reference=runs, simulation=runs.copy(data=1.1 * runs), time=None)

    accuracies = run_cases(
        [make_unit_case(1, "kN", 1), make_unit_case(2, "N", 1000), make_unit_case(3, "K", 1)]
    ).across
    assert accuracies["F"]["peak"].table["measured"].tolist() == pytest.approx([105, 105])
    assert list(accuracies) == ["F", "F [K]"]


def test_temperature_rise_converts_without_offset(run_cases, make_case, pulse):
    cases = []
    for power, unit in enumerate(["K", "°C"], 1):
        runs = xr.DataArray(pulse, {"time": np.arange(41.0)}, "time", "dT", {"units": unit})
        cases.append(make_case(power, reference=runs, simulation=runs, time=None))
    assert run_cases(cases).across["dT"]["peak"].table["measured"].tolist() == pytest.approx(
        [105, 105]
    )


def test_model_pattern_finds_and_ranks_models(example_path, tmp_path):
    directory = shutil.copytree(example_path.parent, tmp_path / "rig [3]")
    for name in "whole", "part", "tuned":
        shutil.copytree(directory / "model", directory / "out" / name)
    (directory / "out" / "part" / "60kW.csv").unlink()
    (directory / "models.toml").write_text(
        """accept = { tolerance = "20%FS" }
        [[case]]
        at = { power = [20, 60] }
        reference = "tests/{power}kW_run*.csv"
        simulation = "out/{model}/{power}kW.csv"
        calibration = ["tuned"]
        draws = 100"""
    )
    assessment = bv.run_plan(directory / "models.toml", workers=1)
    decisions = [(name, model.decision) for name, model in assessment.models.items()]
    assert decisions == [("whole", "valid"), ("part", "inconclusive"), ("tuned", "inconclusive")]
    assert assessment.models["part"].table["status"].tolist() == ["valid", "not assessed"]
    assert [record["model"] for record in as_json(assessment)["models"]] == list(assessment.models)


def test_pattern_matching_another_condition_is_rejected(example_path, run_cases, monkeypatch):
    monkeypatch.chdir(example_path.parent)
    case = {"at": {"q": [20, 120]}, "reference": "tests/*{q}kW*", "simulation": "model/{q}kW.csv"}
    with pytest.raises(bv.InputError, match="also matches the files of case 'q = 120'"):
        run_cases([case])


def test_error_names_option_as_plan_key(example_path, run_cases, monkeypatch):
    monkeypatch.chdir(example_path.parent)
    with pytest.raises(bv.InputError, match=r"^case 'a': sheet = .x. has no effect"):
        run_cases(
            {"name": "a", "reference": "tests/20kW*", "simulation": "model/20kW.csv", "sheet": "x"}
        )


def test_marginal_pass_among_models_requests_confirmation(run_cases, make_case, pulse):
    """An error of 6% is within 10% by 1.8 standard uncertainties, and 0.05 / 6 needs 2.4."""
    simulations = {f"model {k}": (1.06 + k) * pulse for k in range(6)}
    assessment = run_cases([make_case(1, simulation=simulations, draws=1000)], accept=ACCEPT)
    assert assessment.decision == "valid"
    assert "Confirm the choice" in assessment.summary()
    decisive = run_cases([make_case(1, simulation=simulations | {"model 0": pulse})], accept=ACCEPT)
    assert "Confirm the choice" not in decisive.summary()


def test_saved_assessment_round_trips_without_recomputation(
    run_cases, make_case, pulse, tmp_path, monkeypatch
):
    runs = pulse * np.random.default_rng(0).normal(1, 0.01, (3, 1))
    cases = [make_case(1, reference=runs), make_case(2, 1.3), make_case(3, reference="温.csv")]
    cases += [make_case(4, 1.14, draws=1000), make_case(5)]
    pairs = [{"name": "drag", "measured": [1, -2, 3], "predicted": [2, -2, 5]}]
    predictions = [{"channel": "value", "at": {"power": 9}, "predicted": 900, "threshold": 800}]
    assessment = run_cases(cases, accept=ACCEPT, pairs=pairs, predict=predictions, title="Wärme")
    assert assessment.cases["power = 4"].status == "invalid alone"
    assessment.cases["power = 1"].result.verdict(0.001)
    assessment.save(path := tmp_path / "all.nc")
    monkeypatch.setattr(
        PosteriorComparison, "__init__", lambda *_, **__: pytest.fail("computed again")
    )
    loaded = bv.load(path)
    assert as_json(loaded) == as_json(assessment)
    assert loaded.summary() == assessment.summary()
    assert repr(loaded.across["drag"]["value"].expect()) == repr(
        assessment.across["drag"]["value"].expect()
    )
    loaded.save(path)
    assert as_json(bv.load(path)) == as_json(assessment)
    with xr.open_datatree(path, engine="h5netcdf") as tree:
        assert json.loads(tree["model_0"].attrs["decision"]) == "invalid"
    data = bytearray(path.read_bytes())
    data[data.index(np.float64(runs[0, 20]).tobytes())] ^= 1
    path.write_bytes(data)
    with pytest.raises(bv.InputError, match="damaged"):
        bv.load(path)


@pytest.mark.parametrize(
    ("accept", "powers", "code", "verdict"),
    [
        ("accept.tolerance = '12%FS'", [20], 0, "valid"),
        ("accept.tolerance = '12%FS'", [120], 1, "invalid"),
        ("accept.tolerance = '12%FS'", [20, 21], 3, "inconclusive"),
        ("", [20, 120], 0, None),
        ("", [20, 21], 2, None),
    ],
)
def test_run_exit_code_and_json_match_verdict(example_path, capsys, accept, powers, code, verdict):
    (plan := example_path.with_name("short.toml")).write_text(
        f"{accept}\n[[case]]\nat.power = {powers}\ndraws = 100\n"
        "reference = 'tests/{power}kW_run*.csv'\nsimulation = 'model/{power}kW.csv'"
    )
    assert main(["run", str(plan), "--json", "--workers", "1"]) == code
    record = json.loads(capsys.readouterr().out)
    assert record["verdict"] == verdict
    assert len(record["cases"]) == len(powers)
    factor = record["across"]["Temperature rise"]["peak"]["bias_factor"]
    assert isinstance(factor, float) == (powers == [20, 120])


def test_demo_fits_screen_and_writes_plan(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 32
    assert max(map(len, lines)) <= 100
    assert "Verdict: invalid" in (tmp_path / "bayesval-demo.html").read_text(encoding="utf-8")
    assert main(["demo", "--write", "start"]) == 0
    (tmp_path / "start" / "plan.toml").write_text("mine")
    assert main(["demo", "--write", "start"]) == 2
    assert (tmp_path / "start" / "plan.toml").read_text() == "mine"


def test_mccaffrey_bias_factor_matches_direct_calculation(real_data, monkeypatch):
    """The plan is the manual's. The bias factor is worked out from the files alone."""
    manual = (Path(__file__).parents[2] / "docs" / "plans.md").read_text(encoding="utf-8")
    [text] = [b for b in re.findall("```toml\n(.*?)```", manual, re.DOTALL) if "McCaffrey" in b]
    assert len(text.splitlines()) < 40
    monkeypatch.chdir(
        next(real_data.glob("macfp-db/*/McCaffrey_Flames/Computational_Results/2017"))
    )
    assessment = bv.run_plan(tomllib.loads(text), workers=1)
    assert assessment.first.errors == []
    log_ratios = []
    for power in 14, 22, 33, 45, 57:
        measured = (
            pd.read_csv(f"Data/McCaffrey_{power}kW_V.csv").groupby("Z/Q^0.4").mean().iloc[:, 0]
        )
        model = np.loadtxt(f"NIST/NIST_McCaffrey_{power}_kW.csv", delimiter=",", skiprows=1)
        predicted = np.interp(measured.index, model[:, 0], model[:, 2])
        log_ratios.append(
            np.log(np.trapezoid(predicted, measured.index) / np.trapezoid(measured, measured.index))
        )
    factor = assessment.across["V/Q^0.2"]["integral"].bias_factor.value
    assert factor == pytest.approx(np.exp(np.mean(log_ratios)), abs=0.001)


@pytest.mark.parametrize("stated", [{}, {"measurement_uncertainty": 0.1}])
def test_error_header_mentions_interval_only_if_present(stated):
    curve = np.sin(np.linspace(0, 3, 40))
    case = {"reference": 10 * curve, "simulation": 11 * curve, **stated}
    text = bv.run_plan({"case": [case]}, workers=1).summary()
    heading, row = text[text.index("RMS error") :].splitlines()[:2]
    assert ("90% interval" in heading) == (" to " in row) == bool(stated)
