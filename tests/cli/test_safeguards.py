"""No output replaces an input, and no option is ignored."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import bayesval as bv
from bayesval.cli import main

VALIDATE_ARGUMENTS = ["validate", "--reference", "tests", "--simulation", "model.nc"]
RUNS = np.sin(np.arange(30) / 5) + np.random.default_rng(0).normal(0, 0.1, (2, 3, 30))


@pytest.fixture(autouse=True)
def run_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tests").mkdir()
    for index, run in enumerate(RUNS[0]):
        np.savetxt(
            f"tests/{index}.csv", np.c_[:30, run], delimiter=",", header="time,F", comments=""
        )
    model = xr.DataArray(RUNS[1], {"time": np.arange(30)}, ("run", "time"), "F")
    model.to_netcdf("model.nc", engine="h5netcdf")


@pytest.fixture
def get_command_error(capsys, monkeypatch):
    """Return a function that gives the error of a command rejected before any analysis."""

    def get_command_error(*arguments):
        monkeypatch.setattr("bayesval.validation.validate.Analysis", None)
        try:
            code = main(arguments)
        except SystemExit as error:
            code = error.code
        assert code == 2
        return capsys.readouterr().err

    return get_command_error


def test_output_flags_never_replace_inputs(get_command_error):
    Path("soft.html").symlink_to("tests/0.csv")
    Path("hard.nc").hardlink_to("model.nc")
    for option in ("--save", "model.nc"), ("--save", "hard.nc"), ("--report", "soft.html"):
        assert "may hold data" in get_command_error(*VALIDATE_ARGUMENTS, *option)


def test_library_writers_never_replace_data(monkeypatch):
    bv.validate("tests", "model.nc").save("result.nc")
    result, ranking = bv.load("result.nc"), bv.compare(RUNS[0], {"a": RUNS[1], "b": -RUNS[1]})
    monkeypatch.chdir("tests")
    for path in Path("0.csv"), Path("../model.nc"):
        before = path.read_bytes()
        for write in (
            result.save,
            lambda path: bv.report.write_report(result, path),
            lambda path: bv.report.write_ranking_report(ranking, path),
        ):
            with pytest.raises(bv.InputError, match="may hold data"):
                write(path)
        assert path.read_bytes() == before


def test_outputs_among_runs_are_skipped_and_replaceable():
    first = bv.validate("tests", "model.nc")
    Path("tests/result.nc").touch()
    for _ in range(2):
        first.save("tests/result.nc")
        bv.report.write_report(first, "tests/report.html")
    for reference in "tests", "tests/*", sorted(Path("tests").iterdir()):
        assert bv.validate(reference, "model.nc").summary() == first.summary()
    with pytest.raises(bv.InputError, match="is a saved result"):
        bv.validate("tests/result.nc", "model.nc")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--alpha 0.1", "give --tolerance"),
        ("--alpha 7 --tolerance 1", "between 0 and 0.5"),
        ("--tune 500", "mcmc"),
        ("--target-accept 0.8", "mcmc"),
        ("--window 10 --window 20", "only once"),
        ("--breaks 10 --breaks 20", "only once"),
        ("--reference-units F=N F=kN", "once for each"),
        ("--sheet Data", "no workbook"),
    ],
)
def test_ineffective_flag_is_rejected(get_command_error, options, message):
    assert message in get_command_error(*VALIDATE_ARGUMENTS, *options.split())


def test_static_rejects_repeated_reference(get_command_error):
    sides = ["--reference", "a.csv", "--reference", "b.csv", "--simulation", "c.csv"]
    assert "--reference: may be given only once" in get_command_error("static", *sides)
