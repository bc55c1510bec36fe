"""The inspect command, and the reading options of the command line."""

import json
from pathlib import Path

import pytest

from bayesval.cli import main

TABLE = "Time [s],Force [kN],T [K]\n0,1.5,300\n1,-2,\n2,4,310\n3,3,305\n"


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run_command(line, code=0, **files):
        for name, text in files.items():
            Path(f"{name}.csv").write_text(text, encoding="utf-8")
        assert main(line.split()) == code
        return "".join(capsys.readouterr())

    return run_command


def test_inspect_lists_format_time_and_channels(run_command):
    assert run_command("inspect a.csv", a=TABLE).splitlines() == [
        "Format    text table",
        "Runs      1: a",
        "Time      Time: 0 to 3 s, 4 values",
        "Channels  Force: -2 to 4 kN, 4 values",
        "          T: 300 to 310 K, 3 values",
    ]
    (run,) = json.loads(run_command("inspect a.csv --json --value T"))["runs"]
    assert run["channels"] == [
        {"name": "T", "unit": "K", "count": 3, "first": 300, "last": 305, "min": 300, "max": 310}
    ]


def test_inspect_gives_one_range_per_unit(run_command):
    output = run_command(
        "inspect a.csv b.csv", a=TABLE, b=TABLE.replace("kN", "N").replace("4,", "9,")
    )
    assert "-2 to 4 kN and -2 to 9 N" in output


def test_inspect_reports_layout_ambiguity(run_command):
    assert "runs or channels?" in run_command("inspect a.csv", a=TABLE.replace("[K]", "[kN]"))
    assert json.loads(run_command("inspect a.csv --layout runs --json"))["question"] is None


def test_inspect_escapes_control_characters(run_command):
    assert "\x9b" not in run_command("inspect a.csv", a=TABLE.replace("Force", "F\x9b31m"))


def test_inspect_accepts_layout_flags(run_command):
    assert "--time-step" in run_command("inspect a.csv", 2, a="Frame,F\n1,5\n2,7\n3,6\n")
    assert "-0.001 to 0.999 s" in run_command("inspect --time-step 0.5 --time-start -1e-3 a.csv")
    assert "only once" in run_command("inspect a.csv --time-step 1 --time-step 2", 2)
    assert "2: " not in run_command("inspect b.csv --separator tab", b=TABLE.replace(",", "\t"))


def test_static_accepts_flags_by_side_and_notes_conversion(run_command):
    files = {"a": "7\nF_kN\n1\n2\n3\n5\n", "b": "F_N\n1500\n2500\n3000\n"}
    output = run_command(
        "static --reference a.csv --simulation b.csv --names-line reference=2", **files
    )
    assert "Converted from N to kN (× 0.001)" in output


def test_validate_accepts_preparation_flags(run_command):
    files = {"a": TABLE, "b": TABLE.replace("4,", "5,")}
    line = "validate --reference a.csv --simulation b.csv --json"
    notes = json.loads(run_command(f"{line} --normalise T --along cycle", **files))["notes"]
    assert "Divided each run by its first value: T." in notes
    assert (
        "Zeroed each run on its first value."
        in json.loads(run_command(f"{line} --baseline"))["notes"]
    )
