"""Saved results and reports as files: damage, permissions, and handles that others hold open."""

import os
import shutil
import stat
import subprocess
import sys

import h5py
import numpy as np
import pytest
import xarray as xr

import bayesval as bv
from bayesval.files import replace_atomically
from tests.samples import SAMPLES

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")


@pytest.fixture(scope="module")
def result():
    time = xr.DataArray(np.arange(20.0), dims="time", attrs={"units": "s"})
    runs = np.random.default_rng(0).normal(np.arange(20), 1, (2, 3, 20))
    sides = (xr.DataArray(side, {"time": time}, ("run", "time")) for side in runs)
    return bv.validate(*sides, draws=20, permutations=9)


@pytest.fixture
def saved_path(result, tmp_path):
    result.save(tmp_path / "result.nc")
    return tmp_path / "result.nc"


def run_python(script, *arguments):
    """A loop inside HDF5 cannot be interrupted, so it must run in a process that can be killed."""
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=400, check=True).stdout


ZEROED_SECTOR_SCRIPT = """
import sys, bayesval as bv
for action in bv.load, bv.read_runs, bv.validate([1, 2, 4], [1, 2, 5]).save:
    try:
        action(sys.argv[1])
    except bv.InputError as error:
        print(error)
"""


def test_zeroed_heap_is_refused_by_load_read_and_save(tmp_path):
    path = shutil.copy(SAMPLES / "zeroed-sector.nc", tmp_path)
    messages = run_python(ZEROED_SECTOR_SCRIPT, path).splitlines()
    assert ["damaged" in message for message in messages] == [True] * 3


EVERY_SECTOR_SCRIPT = """
import pathlib, sys, bayesval as bv
from bayesval.storage.netcdf import read_tree
original = pathlib.Path(sys.argv[1])
content, expected = original.read_bytes(), read_tree(original)
damaged = original.with_stem("damaged")
for start in range(0, len(content), 512):
    damaged.write_bytes(content[:start] + bytes(512) + content[start + 512 :])
    try:
        print("unchanged" if read_tree(damaged).identical(expected) else "misread")
    except bv.InputError:
        print("refused")
"""


@pytest.mark.slow
def test_any_zeroed_sector_is_refused_or_harmless(saved_path):
    outcomes = set(run_python(EVERY_SECTOR_SCRIPT, saved_path).split())
    assert outcomes - {"unchanged"} == {"refused"}


ALTERATIONS = {
    "unit": lambda file: file["observed_data/time"].attrs.create("units", "ms"),
    "added": lambda file: file["score/credibility"].attrs.create("converged", 0),
    "removed": lambda file: file["observed_data/time"].attrs.pop("units"),
    "group attribute": lambda file: file["test"].attrs.create("p_value", "0.5"),
    "variable name": lambda file: file.move("score/credibility", "score/credibility2"),
    "version as text": lambda file: file.attrs.create("format_version", "2"),
    "no digest": lambda file: file.attrs.pop("digest"),
    "no metadata digest": lambda file: file.attrs.pop("metadata_digest"),
}


@pytest.mark.parametrize("alteration", ALTERATIONS)
def test_altered_metadata_is_refused(saved_path, alteration):
    with h5py.File(saved_path, "r+") as file:
        ALTERATIONS[alteration](file)
    with pytest.raises(bv.InputError, match="damaged"):
        bv.load(saved_path)


def test_file_open_in_xarray_can_be_loaded_and_replaced(result, saved_path):
    with xr.open_datatree(saved_path, engine="h5netcdf") as tree:
        assert bv.load(saved_path).credibility == result.credibility
        replacement = bv.validate([1, 2, 4], [1, 2, 5])
        replacement.save(saved_path)
        assert bv.load(saved_path).credibility == replacement.credibility
        assert tree["score/credibility"].item() == result.credibility


@posix_only
@pytest.mark.parametrize("write_output", [bv.Result.save, bv.report.write_report])
def test_replaced_output_keeps_its_mode(result, tmp_path, write_output):
    path = tmp_path / "output"
    write_output(result, path)
    path.chmod(0o640)
    write_output(result, path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


@posix_only
def test_temporary_file_has_the_owner_group_and_mode_before_it_is_written(tmp_path):
    path = tmp_path / "output"
    path.touch(0o600)
    if os.geteuid() == 0:
        os.chown(path, 12345, 54321)
    expected = path.stat()
    with replace_atomically(path) as temporary:
        actual = temporary.stat()
    for field in "st_mode", "st_uid", "st_gid":
        assert getattr(actual, field) == getattr(expected, field)


@posix_only
def test_new_output_has_the_default_mode(saved_path):
    (plain_path := saved_path.with_name("plain")).touch()
    assert saved_path.stat().st_mode == plain_path.stat().st_mode
