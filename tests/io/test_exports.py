"""Synthetic exports of instruments and solvers are read as their expected.json specifies."""

import json

import numpy as np
import pytest

from bayesval.cli import main
from bayesval.data.units import is_different_unit
from bayesval.errors import InputError
from bayesval.io.reading import read_runs
from tests.samples import SAMPLES

EXPORTS = SAMPLES / "exports"
EXPORT_NAMES = sorted(path.parent.name for path in EXPORTS.glob("*/expected.json"))
# These files are ambiguous without an option, which the error message must name.
REQUIRED_OPTIONS = {"instron-cp1250-names": {"encoding": "cp1250"}}


def test_all_exports_are_collected():
    assert len(EXPORT_NAMES) >= 39


@pytest.mark.parametrize("name", EXPORT_NAMES)
def test_export_has_expected_values_and_units(name):
    expected = json.loads((EXPORTS / name / "expected.json").read_text(encoding="utf-8"))
    path, required_options = EXPORTS / name / expected["file"], REQUIRED_OPTIONS.get(name, {})
    for option_name in required_options:
        with pytest.raises(InputError, match=f"{option_name}="):
            read_runs(path, **expected["options"])
    runs = read_runs(path, **expected["options"], **required_options)
    run = runs.runs[0]
    trace = next((trace for trace in run.traces if expected["channel"] in trace.name), None)
    assert trace, runs.channels
    actual = {
        "n_times": trace.time.size,
        "first_time": trace.time[0],
        "last_time": trace.time[-1],
        "first_value": trace.values[0],
        "last_value": trace.values[-1],
        "n_runs": len(runs),
        "n_channels": len(runs.channels),
    }
    for key in actual.keys() & expected.keys():
        assert np.isclose(actual[key], expected[key], rtol=1e-6), key
    for unit, key in (trace.unit, "unit"), (run.time_unit, "time_unit"):
        if expected.get(key):
            assert unit
            assert not is_different_unit(unit, expected[key])
    assert expected["unit"] or trace.unit in ("", "V")


@pytest.mark.parametrize(
    ("name", "options", "exit_code", "expected_text"),
    [
        ("angle-wrap", "--tolerance 3", 0, "Unwrapped Yaw"),
        ("constant-two-points", "--tolerance 0.1", 0, "VALID"),
        ("load-unload-loop", "--time Angle --value Torque", 2, "Angle turns back"),
        ("load-unload-loop", "--time Angle --value Torque --along arc", 0, "arc length"),
        ("simulation-stops-early", "--tolerance 0.05", 3, "Nothing was compared"),
        ("unit-spelled-volt", "", 0, "Volt"),
    ],
)
def test_validation_of_export_has_expected_outcome(capsys, name, options, exit_code, expected_text):
    reference, simulation = EXPORTS / name / "tests.csv", EXPORTS / name / "model.csv"
    arguments = ["--reference", str(reference), "--simulation", str(simulation), *options.split()]
    assert main(["validate", *arguments]) == exit_code
    assert expected_text.lower() in " ".join("".join(capsys.readouterr()).split()).lower()
