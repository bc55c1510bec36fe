"""Saved results load with the same answers, and invalid files are rejected."""

import errno
import gc
import json
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr

import bayesval as bv
from bayesval.credibility.consistency import ScoreWeights
from bayesval.credibility.segmented.model import SegmentGP
from bayesval.inference.curve_equivalence import run_equivalence_test
from bayesval.inference.difference import run_difference_test
from bayesval.inference.jackknife import Jackknife
from bayesval.metrics.empirical import EmpiricalModel
from bayesval.posterior.models.interface import CurveModel
from bayesval.storage.netcdf import read_tree, write_tree
from bayesval.studies.scenarios import sine
from tests.profiling import count_calls
from tests.samples import SAMPLES


def collect_answers(result):
    verdict = result.verdict(1.0)
    return result.summary(verdict), result.covariation, result.checksums, result.versions


@pytest.fixture
def saved_result(tmp_path):
    result = bv.validate(*sine().draw(3), draws=50)
    result.save(tmp_path / "result.nc")
    return result, tmp_path / "result.nc"


@pytest.mark.parametrize(
    ("run_counts", "options"),
    [
        ((1, 1), {}),
        ((3, 1), {"breaks": np.array([30.0]), "priors": "flat", "kernel": "matern:0.8"}),
        ((1, 3), {"window": np.int64(30), "random_seed": None}),
        ((4, 3), {"kernel": "periodic", "channel_weights": [1, 2], "segment_weights": (1, 3)}),
        ((3, 3), {"kernel": bv.Kernel.stationary("cauchy", lambda r, xp: 1 / (1 + r**2))}),
    ],
)
def test_loaded_result_equals_original(tmp_path, run_counts, options):
    sides = [np.stack([side, side**2], axis=-1) for side in sine().draw(*run_counts)]
    result = bv.validate(*sides, **options)
    result.save(tmp_path / "once.nc")
    bv.load(tmp_path / "once.nc").save(tmp_path / "twice.nc")
    loaded = bv.load(tmp_path / "twice.nc")
    assert collect_answers(loaded) == collect_answers(result)
    assert loaded.analysis.options.priors == result.analysis.options.priors
    assert loaded.analysis.options.random_seed == result.analysis.options.random_seed
    for attribute in "tree", "segments", "curves":
        xr.testing.assert_identical(getattr(loaded, attribute), getattr(result, attribute))


def test_version_1_file_keeps_draws_and_versions():
    result = bv.load(SAMPLES / "format-1" / "small.nc")
    with xr.open_datatree(SAMPLES / "format-1" / "small.nc", engine="h5netcdf") as tree:
        np.testing.assert_allclose(result.draws, tree["posterior"]["credibility"])
        np.testing.assert_array_equal(result.perfect.scores, tree["perfect"]["scores"])
    assert result.versions["bayesval"] == "0.1.0"
    assert "credibility_given_runs" in result.tree["posterior"]
    assert "MCMC" in result.summary(result.verdict(1))


@pytest.mark.parametrize("name", ["map", "mcmc", "channels", "deterministic", "one-run-each"])
def test_version_1_file_gives_recorded_answers_before_and_after_saving(tmp_path, name):
    sample_directory = SAMPLES / "format-1"
    expected = json.loads((sample_directory / "answers.json").read_text())[f"{name}.nc"]
    bv.load(sample_directory / f"{name}.nc").save(tmp_path / "again.nc")
    for result in map(bv.load, [sample_directory / f"{name}.nc", tmp_path / "again.nc"]):
        actual = {
            "credibility": result.credibility,
            "interval": list(result.interval()) if result.has_interval else None,
            "p_value": result.p_value,
            "perfect": result.perfect and result.perfect.mean,
            "reference_sum": float(result.tree["observed_data"]["reference"].sum()),
            "length_scale_mean": result.mcmc and float(result.mcmc["length_scale"].mean()),
        }
        for key, value in expected.items():
            assert actual[key] == (value and pytest.approx(value, rel=1e-12))
        assert result.predictive(2)["posterior_predictive"]["reference"].notnull().all()


@pytest.fixture
def saved_verdicts(tmp_path):
    """A result with two verdicts, and its file. The simulation has the finer time grid."""
    time, fine_time = np.arange(30.0), np.arange(0, 29.1, 0.25)
    reference = [(time, run) for run in np.random.default_rng(0).normal(size=(4, 30))]
    result = bv.validate(reference, [(fine_time, 9.0 * (fine_time == 7.5))], draws=50)
    result.verdict(5), result.verdict(np.linspace(0, 0.1, 30), alpha=0.1)
    result.save(tmp_path / "verdicts.nc")
    return result, tmp_path / "verdicts.nc"


def test_saved_answers_are_not_recomputed(saved_verdicts):
    result, path = saved_verdicts
    expected = result.summary(result.verdict(5)), result.metric("area").interval(), result.channels
    with count_calls(
        ScoreWeights.compute_segment_scores,
        Jackknife.draw_values,
        run_equivalence_test,
        CurveModel.fit_posteriors,
        run_difference_test,
        EmpiricalModel.evaluate_resamples,
        SegmentGP.evaluate_resamples,
    ) as counter:
        loaded = bv.load(path)
        actual = (
            loaded.summary(loaded.verdict(5)),
            loaded.metric("area").interval(),
            loaded.channels,
        )
    assert counter.call_count == 0
    assert actual == expected
    for loaded_verdict, verdict in zip(loaded.verdicts, result.verdicts, strict=True):
        for field in fields(loaded_verdict):
            np.testing.assert_equal(
                getattr(loaded_verdict, field.name), getattr(verdict, field.name)
            )


def test_new_verdict_on_loaded_result_uses_intersample_residuals(saved_verdicts):
    result, path = saved_verdicts
    assert "strays" in result.verdict(6).explanation
    assert bv.load(path).verdict(6).explanation == result.verdict(6).explanation


@pytest.mark.slow
def test_xarray_and_arviz_read_file_without_bayesval(saved_verdicts):
    result, path = saved_verdicts
    script = f"""
import sys, arviz, xarray
tree = xarray.open_datatree({str(path)!r}, engine="h5netcdf")
mean = arviz.summary(arviz.from_netcdf({str(path)!r}), round_to="none").loc["credibility", "mean"]
print(mean, tree["score/credibility"].item(), tree["verdicts/0/decision"].item())
assert "bayesval" not in sys.modules
"""
    mean, score, decision = subprocess.check_output([sys.executable, "-c", script]).split()
    assert float(mean) == pytest.approx(result.draws.mean())
    assert (float(score), decision.decode()) == (result.credibility, "inconclusive")


@pytest.mark.slow
def test_save_and_load_without_sampler_do_not_import_arviz(saved_result):
    _, path = saved_result
    code = "import sys, bayesval as bv; bv.load(sys.argv[1]).save(sys.argv[1]); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    assert "xarray" in imported
    assert "arviz_stats" not in imported


def test_option_absent_from_file_takes_default(saved_result):
    _, path = saved_result
    tree = read_tree(path)
    options = json.loads(tree.attrs["settings"])
    del options["max_gap"]
    tree.attrs["settings"] = json.dumps(options | {"removed_option": 1})
    write_tree(tree, path)
    assert bv.load(path).analysis.score.options.max_gap is None


def test_run_names_with_special_characters_are_saved(tmp_path):
    names = ["a/b ü", "run\udcff", "<b>"]
    sides = [xr.DataArray(runs, {"run": names}, ("run", "time"), "F/x") for runs in sine().draw(3)]
    bv.validate(*sides, draws=20).save(tmp_path / "named.nc")
    assert bv.load(tmp_path / "named.nc").campaign.reference.names[::2] == ("run a/b ü", "run <b>")


def test_failed_write_keeps_existing_file(saved_result, monkeypatch):
    result, path = saved_result
    original_content = path.read_bytes()

    def write_to_full_disk(self, data):
        self.write_text("partial")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_to_full_disk)
    with pytest.raises(bv.InputError, match="No space left"):
        result.save(path)
    assert path.read_bytes() == original_content
    assert list(path.parent.iterdir()) == [path]


def test_newer_format_version_is_rejected(saved_result):
    _, path = saved_result
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 3
    with pytest.raises(bv.InputError, match="upgrade bayesval"):
        bv.load(path)


def test_damaged_file_is_rejected(saved_result):
    result, path = saved_result
    original = path.read_bytes()
    corrupted = bytearray(original)
    corrupted[original.index(result.campaign.reference.values.tobytes()[:16]) + 3] ^= 1
    for content in corrupted, original[: len(original) // 2], b"", b"Time,MLR\n0,1\n":
        path.write_bytes(content)
        with pytest.raises(bv.InputError, match="damaged"):
            bv.load(path)


@pytest.mark.parametrize("byte_index", [100, 200])
def test_damaged_root_group_is_rejected_without_traceback(byte_index, tmp_path, monkeypatch):
    content = bytearray((SAMPLES / "format-2" / "map.nc").read_bytes())
    content[byte_index] ^= 1
    (tmp_path / "damaged.nc").write_bytes(content)
    unraisable_errors = []
    monkeypatch.setattr(sys, "unraisablehook", unraisable_errors.append)
    with pytest.raises(bv.InputError, match="damaged"):
        bv.load(tmp_path / "damaged.nc")
    gc.collect()
    assert not unraisable_errors


def test_foreign_or_missing_file_is_rejected(tmp_path):
    xr.Dataset({"x": ("t", [1.0])}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    with pytest.raises(bv.InputError, match="not a saved bayesval result"):
        bv.load(tmp_path / "other.nc")
    with pytest.raises(bv.InputError, match="no such file"):
        bv.load(tmp_path / "missing.nc")


def test_case_verdict_is_saved_after_result_evicts_it(tmp_path):
    reference, simulation = sine().draw(3)
    case = {"name": "sine", "reference": reference, "simulation": simulation, "draws": 25}
    assessment = bv.run_plan({"accept": {"tolerance": 100}, "case": [case]})
    original = assessment.cases["sine"]
    original.result.verdicts.clear()
    assert original.result.verdict(1e-6).decision != original.verdict.decision
    assessment.save(tmp_path / "plan.nc")
    loaded = bv.load(tmp_path / "plan.nc").cases["sine"]
    assert loaded.verdict.explanation == original.verdict.explanation
