import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

import bayesval as bv
from bayesval.cli import main
from bayesval.studies.scenarios import force_load

SCENARIO = force_load()
RUNS = dict(zip(["test", "model"], SCENARIO.draw(5), strict=True))
RUNS["biased"] = RUNS["model"] + 3
SIDE_FLAGS = ["--reference", "test_*.csv", "--simulation", "model_*.csv"]


@pytest.fixture(autouse=True)
def run_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, runs in RUNS.items():
        for index, run in enumerate(runs):
            table = np.column_stack([SCENARIO.time, run])
            np.savetxt(f"{name}_{index}.csv", table, delimiter=",", header="t,F\ns,kN", comments="")


@pytest.fixture
def run_json(capsys):
    def run_json(*arguments, code=0):
        assert main([*map(str, arguments), "--json"]) == code
        return json.loads(capsys.readouterr().out)

    return run_json


def test_validate_json_matches_library(run_json):
    flags = ["--window", 25, "--kernel", "matern:1.5", "--omega", 0.5, 0.5, "--seed", 3]
    record = run_json("validate", *SIDE_FLAGS, *flags, "--save", "result.nc")
    options = {"window": 25, "kernel": "matern32", "omega": (0.5, 0.5), "random_seed": 3}
    result = bv.validate(RUNS["test"], RUNS["model"], time=SCENARIO.time, **options)
    assert record["credibility"] == pytest.approx(result.credibility)
    assert record["interval"] == pytest.approx(result.interval())
    assert record["p_value"] == result.p_value
    assert "verdict" not in record
    assert list(record).index("skill") < list(record).index("credibility")
    for name, row in result.metrics.iterrows():
        metric = record["metrics"][name]
        assert [metric["value"], *metric["interval"]] == pytest.approx(row.tolist()[:3], abs=1e-9)
    assert record["metrics"]["bias"]["channels"]["F"]["unit"] == "kN"
    assert bv.load("result.nc").credibility == record["credibility"]


@pytest.mark.parametrize(
    ("model", "tolerance", "decision", "code"),
    [("model", 2, "valid", 0), ("biased", "F=1", "invalid", 1), ("model", 0.2, "inconclusive", 3)],
)
def test_verdict_sets_exit_code(run_json, model, tolerance, decision, code):
    arguments = *SIDE_FLAGS[:3], f"{model}_*.csv", "--tolerance", tolerance
    assert run_json("validate", *arguments, code=code)["verdict"] == decision


def test_single_runs_give_null_interval_and_p_value(run_json):
    arguments = "--reference", "test_0.csv", "--simulation", "model_0.csv", "--tolerance", 9
    record = run_json("validate", *arguments, code=3)
    assert record["interval"] is record["p_value"] is None


def test_compare_accepts_names_or_pattern(run_json):
    model_flags = "--model", "biased", "biased_*.csv", "--model", "model", "model_*.csv"
    record = run_json("compare", *SIDE_FLAGS[:2], *model_flags, "--tolerance", 2)
    ranked = [(row["model"], row["verdict"]) for row in record["ranking"]]
    assert ranked == [("model", "valid"), ("biased", "invalid")]
    assert (
        main(["compare", *SIDE_FLAGS[:2], "--models", "./{model}_?.csv"]) == 2
    )  # matches the tests
    for k in range(5):
        os.rename(f"test_{k}.csv", f"test{k}.csv")
    record = run_json("compare", "--reference", "test?.csv", "--models", "./{model}_?.csv")
    assert [row["model"] for row in record["ranking"]] == ["model", "biased"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["validate", *SIDE_FLAGS, "--value", "force"], "the columns are F"),
        (["validate", *SIDE_FLAGS, "--window", "x"], "window"),
        (["validate", *SIDE_FLAGS, "--tolerance", "1", "2"], "--tolerance"),
        (["validate", *SIDE_FLAGS, "--time-tolerance", "1"], "give --tolerance"),
        (["validate", *SIDE_FLAGS, "--tolerance", "F=1", "*=2"], "once for each"),
        (["validate", *SIDE_FLAGS, "--tolerance", "F [N]=1"], "reference's units"),
        (["validate", *SIDE_FLAGS, "--channel-weights", "1"], "CHANNEL=W"),
        (["validate", *SIDE_FLAGS[:3], "missing.csv"], "missing.csv"),
        (["compare", *SIDE_FLAGS[:2], "--model", "a", "model_0.csv"], "two or more"),
        (["compare", *SIDE_FLAGS[:2], "--models", "*.csv"], "{model}"),
    ],
)
def test_invalid_input_prints_one_line(capsys, arguments, message):
    assert main([*arguments, "--json"]) == 2
    out, err = capsys.readouterr()
    assert not out
    assert message in err
    assert err.count("\n") == 1


def test_negative_numbers_are_not_parsed_as_flags(run_json):
    flags = "--span", "-inf", "inf", "--missing", "-9.9e37", "-1.#IND"
    assert run_json("validate", *SIDE_FLAGS, *flags)["times"] == SCENARIO.time.size


@pytest.mark.parametrize("name", ["f", "*"])
def test_tolerance_accepts_channel_patterns(run_json, name):
    assert run_json("validate", *SIDE_FLAGS, "--tolerance", f"{name}=2")["verdict"] == "valid"


@pytest.mark.parametrize(
    "arguments",
    [
        ["validate", *SIDE_FLAGS],
        ["static", "--reference", "test_0.csv", "--simulation", "model_0.csv", "--value", "F"],
    ],
)
def test_closed_pipe_exits_141_silently(arguments, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [sys.executable, "-m", "bayesval", *arguments]
    process = subprocess.run(command, stdout=write_end, stderr=subprocess.PIPE, check=False)
    os.close(write_end)
    assert (process.returncode, process.stderr) == (141, b"")


def test_unwritable_output_is_rejected_while_parsing(capsys, tmp_path):
    (tmp_path / "directory.html").mkdir()
    with pytest.raises(SystemExit, match="2"):
        main(["validate", *SIDE_FLAGS, "--report", "directory.html"])
    assert "cannot be written" in capsys.readouterr().err


def test_report_path_requires_html_suffix(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["validate", *SIDE_FLAGS, "--report", "test_0.csv"])
    assert "must end in .html" in capsys.readouterr().err


def test_internal_error_exits_4(monkeypatch):
    monkeypatch.setattr(bv, "validate", lambda *_, **__: 1 / 0)
    assert main(["validate", *SIDE_FLAGS]) == 4


def test_paper_demo_ranks_s1_above_s2_and_writes_report(capsys, tmp_path):
    assert main(["demo", "paper"]) == 0
    first, second = map(float, re.findall(r"credibility (\S+)", capsys.readouterr().out))
    assert first > second
    assert f"{second:.3f}" in (tmp_path / "bayesval-demo.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "unused_modules"),
    [
        (["--help"], {"numpy", "pandas", "scipy", "rich", "cloudpickle"}),
        (["validate", *SIDE_FLAGS], {"pymc", "matplotlib", "pint", "xarray", "scipy.stats"}),
    ],
)
def test_commands_skip_unused_imports(arguments, unused_modules):
    command = [sys.executable, "-X", "importtime", "-m", "bayesval", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "argparse" in imported
    assert not imported & unused_modules


PMMA_SCORES = {"UMET": 0.707, "BUW-FZJ-C": 0.667, "NIST-FSRI": 0.519, "EDF": 0.616}
PMMA_MODELS = [*PMMA_SCORES, "Aalto-I", "Aalto-II", "BUW-FZJ-A", "BUW-FZJ-B", "DBI-1", "DBI-cal"]
PMMA_MODELS += ["NIST-StMU-FSRI", "UMD-FSRI"]


def get_pmma_arguments(real_data, model):
    directory = real_data / "matl-db" / "PMMA"
    measured = directory / "Validation_Data" / "*" / "*q50_MLR*.csv"
    predicted = directory / "Validation_Results" / "**" / f"{model}_Gasification_q50_MLR*.csv"
    return ["--reference", measured, "--span", 0, 399], predicted


@pytest.mark.parametrize("model", PMMA_MODELS)
def test_pmma_scores_match_reference_values(run_json, real_data, model):
    reference_flags, predicted = get_pmma_arguments(real_data, model)
    column = ["--value", "MLR_Combined"] if model == "BUW-FZJ-C" else []
    record = run_json(
        "validate", *reference_flags, "--simulation", predicted, *column, "--priors", "flat"
    )
    assert 0 < record["interval"][0] < record["credibility"] < record["interval"][1] < 1
    if model in PMMA_SCORES:
        assert record["credibility"] == pytest.approx(PMMA_SCORES[model], abs=0.002)


def test_compare_ranks_all_pmma_models(run_json, real_data, tmp_path):
    reference_flags, pattern = get_pmma_arguments(real_data, "{model}")
    flags = "--value", "MLR=MLR_Combined", "--report", "ranking.html"
    record = run_json("compare", *reference_flags, "--models", pattern, *flags)
    assert sorted(row["model"] for row in record["ranking"]) == sorted(PMMA_MODELS)
    assert "NIST-StMU-FSRI" in (tmp_path / "ranking.html").read_text(encoding="utf-8")


def test_vettori_comparison_covers_all_thermocouples(run_json, real_data):
    tests = real_data / "firemodels-exp" / "Vettori_Flat_Ceiling"
    sides = "--reference", tests / "*_0[1-3].csv", "--simulation", tests / "*_1[1-3].csv"
    record = run_json("validate", *sides, "--value", "TC_*")
    assert len(record["channels"]) == 56
    assert record["p_value"] == pytest.approx(0.1)
