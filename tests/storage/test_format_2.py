"""The frozen files of format version 2 give their recorded answers, and keep their layout.

Never regenerate these files. `write_sample_files` documents how they were generated.
"""

import json
import os

import numpy as np
import pytest
import xarray as xr

import bayesval as bv
from tests.samples import SAMPLES

SAMPLE_DIRECTORY = SAMPLES / "format-2"
SAMPLE_NAMES = ["map", "mcmc", "hierarchical", "plan"]


def collect_answers(saved):
    """Return the public values of a result or an assessment, by their keys in answers.json."""
    if isinstance(saved, bv.Assessment):
        answers = {"decision": saved.decision, "explanation": saved.explanation}
        answers["table"] = saved.table.select_dtypes("number").to_numpy(float).ravel().tolist()
        answers["expected"] = [expectation.probability for expectation in saved.expectations]
        for name, case in saved.cases.items():
            answers |= {
                f"{name}: {key}": value for key, value in collect_answers(case.result).items()
            }
        return answers
    answers = {
        "credibility": [saved.credibility, *saved.interval()],
        "perfect": saved.perfect and saved.perfect.p_value,
        "p_value": saved.p_value,
        "metrics": saved.metrics[["value", "low", "high"]].to_numpy(float).ravel().tolist(),
        "causes": [cause.kind for name in saved.channels for cause in saved.diagnosis(name).causes],
        "decisions": [verdict.decision for verdict in saved.verdicts],
        "explanations": [verdict.explanation for verdict in saved.verdicts],
        "margins": [float(np.nansum(verdict.margin)) for verdict in saved.verdicts],
        "notes": list(saved.notes),
    }
    for group, node in saved.tree.children.items():
        arrays = [array for array in node.values() if array.dtype.kind == "f"]
        answers |= {f"{group}/{array.name}": float(array.sum()) for array in arrays}
    return answers


@pytest.mark.parametrize("name", SAMPLE_NAMES)
def test_frozen_file_gives_recorded_answers_before_and_after_saving(name, tmp_path):
    expected = json.loads((SAMPLE_DIRECTORY / "answers.json").read_text(encoding="utf-8"))[name]
    bv.load(SAMPLE_DIRECTORY / f"{name}.nc").save(tmp_path / "again.nc")
    for saved in map(bv.load, [SAMPLE_DIRECTORY / f"{name}.nc", tmp_path / "again.nc"]):
        answers = collect_answers(saved)
        for key, value in expected.items():
            if np.asarray(value).dtype.kind == "f":
                value = pytest.approx(value, 1e-9, nan_ok=True)
            assert answers[key] == value, key
        assert saved.summary()


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLE_NAMES)
def test_frozen_file_is_saved_with_same_groups_variables_and_records(name, tmp_path):
    bv.load(SAMPLE_DIRECTORY / f"{name}.nc").save(tmp_path / "again.nc")
    with (
        xr.open_datatree(SAMPLE_DIRECTORY / f"{name}.nc", engine="h5netcdf") as expected,
        xr.open_datatree(tmp_path / "again.nc", engine="h5netcdf") as actual,
    ):
        assert set(actual.groups) == set(expected.groups)
        for node in expected.descendants:
            assert set(actual[node.path].variables) >= set(node.variables), node.path
            for key in node.attrs.keys() - {"layout"}:  # a packed case is a result, as above
                assert actual[node.path].attrs[key] == node.attrs[key], (node.path, key)


def write_sample_files():
    os.chdir("/")  # a plan records its base directory
    time, rng = np.arange(12.0), np.random.default_rng(0)

    def make_runs(run_count, gain=1.0, channel_count=1):
        curves = np.stack([3 + np.sin(time / 3), 1 + time / 4][:channel_count], axis=-1)
        gains = gain * rng.normal(1, 0.02, (run_count, 1, 1))
        return gains * curves + rng.normal(0, 0.03, (run_count, *curves.shape))

    results = {
        "map": bv.validate(
            make_runs(4, channel_count=2),
            make_runs(3, 1.1, 2),
            time=time,
            draws=25,
            measurement_uncertainty="1%",
        ),
        "mcmc": bv.validate(
            make_runs(3), make_runs(3), time=time, inference="mcmc", chains=2, draws=50
        ),
        "hierarchical": bv.validate(
            make_runs(4), make_runs(1), time=time, model="hierarchical", chains=2, draws=50
        ),
    }
    for result in results.values():
        result.verdict(1.0), result.verdict("2%", limits={"rms_error": 0.2})
    cases = [
        {
            "at": {"load": load},
            "reference": load * make_runs(3),
            "simulation": load * make_runs(1, 1.05),
        }
        for load in (1, 2, 3)
    ]
    results["plan"] = bv.run_plan(
        {
            "title": "Frozen",
            "accept": {"tolerance": "30%"},
            "defaults": {"name": "load {load}", "draws": 25},
            "case": cases,
            "predict": [
                {"at": {"load": 2.5}, "feature": "peak", "predicted": 10, "threshold": 9.5}
            ],
        }
    )
    SAMPLE_DIRECTORY.mkdir()
    for name, result in results.items():
        result.save(SAMPLE_DIRECTORY / f"{name}.nc")
    answers = {name: collect_answers(result) for name, result in results.items()}
    (SAMPLE_DIRECTORY / "answers.json").write_text(
        json.dumps(answers, indent=0) + "\n", encoding="utf-8"
    )
