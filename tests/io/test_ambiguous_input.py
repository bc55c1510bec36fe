"""Input that has more than one plausible interpretation."""

import numpy as np
import pandas as pd
import pint
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from bayesval.errors import InputError
from bayesval.io.reading import read_runs
from bayesval.io.samples import read_samples

TIME = np.arange(20) / 2
RUNS = np.random.default_rng(0).normal(30, 1, size=(3, 20)).round(4)


@pytest.mark.parametrize(
    "array",
    [
        [TIME, RUNS[0]],
        np.vstack([TIME, RUNS]),
        np.c_[TIME, RUNS.T],
        [np.c_[TIME**2 + i, run] for i, run in enumerate(RUNS)],
        [np.c_[TIME, run].tolist() for run in RUNS],
        np.stack([np.c_[TIME, run] for run in RUNS]),
    ],
)
def test_array_with_embedded_times_raises(aligned, array):
    with pytest.raises(InputError, match="looks like its times"):
        aligned(array, array)
    assert aligned(array, array, time=range(np.shape(array)[1]))


def test_ramp_shaped_runs_are_accepted(aligned):
    runs = [[1, 2, 3, 4, 5], [1.1, 2.2, 2.9, 4.1, 5.2]]
    assert aligned(runs, runs).reference.values.shape == (2, 5, 1)


def test_time_option_accepts_column_vector(aligned):
    assert not aligned(RUNS, RUNS, time=TIME[:, None]).notes


def test_array_file_with_ambiguous_times_raises(tmp_path):
    np.save(path := tmp_path / "runs.npy", np.stack([np.c_[TIME, run] for run in RUNS]))
    with pytest.raises(InputError, match="looks like its times"):
        read_runs(path)
    np.save(path, RUNS[:2].cumsum(axis=1).T)
    with pytest.raises(InputError, match="the time or a run"):
        read_runs(path)
    assert len(read_runs(path, time="column 1")) == 1


def test_sentinels_in_array_files_are_not_read_as_values(tmp_path):
    is_missing = np.arange(20) == 4
    np.savez(path := tmp_path / "runs.npz", tout=TIME, F=np.where(is_missing, -9999, RUNS))
    with pytest.raises(InputError, match="missing="):
        read_runs(path)
    with_fill_value = xr.DataArray(
        np.where(is_missing, 9.969209968386869e36, RUNS[0]), {"time": TIME}
    )
    with_fill_value.astype("f4").rename("F").to_netcdf(
        path := tmp_path / "run.nc", engine="h5netcdf"
    )
    assert np.array_equal(np.isnan(read_runs(path).runs[0].traces[0].values), is_missing)


def test_quantities_in_lists_and_dicts_keep_units(aligned):
    quantity = pint.UnitRegistry().Quantity
    newtons = [quantity(RUNS[0], "kN"), *quantity(RUNS[1:] * 1000, "N")]
    assert_allclose(aligned(quantity(RUNS, "MN"), newtons).simulation.values[..., 0], RUNS / 1000)
    sides = ({"time": TIME, "F": quantity(RUNS, unit)} for unit in ("N", "kN"))
    assert_allclose(aligned(*sides).simulation.values[..., 0], RUNS * 1000)


def test_duplicate_run_in_another_unit_is_dropped(table, aligned):
    files = [table(f"{i}.csv", "t,F [kN]", TIME, run) for i, run in enumerate(RUNS)]
    copy = table("copy.csv", "t,F [N]", TIME, (RUNS[0] * 1000).round(1))
    assert aligned([*files, copy], RUNS + 1).reference.names == ("0", "1", "2")


def test_pandas_integer_header_raises(tmp_path, table):
    path = tmp_path / "saved.csv"
    pd.Series(RUNS[0]).to_csv(path, index=False)
    with pytest.raises(InputError, match="line 1: this may be data"):
        read_samples(path, RUNS[1])
    pd.DataFrame(np.c_[TIME + 1, RUNS[0]]).to_csv(path, index=False)
    with pytest.raises(InputError, match="line 1: this may be data"):
        read_runs(path)
    decay = table("decay.csv", "0,1", TIME + 1, np.exp(-0.1 * (TIME + 1)))
    assert read_runs(decay).runs[0].traces[0].values[0] == 1


def test_time_column_is_preferred_to_step_counter(write):
    rows = "".join(f"{i} {RUNS[0, i]} {TIME[i]}\n" for i in range(20))
    fluent_path = write(
        f'"report"\n"Time Step" "f etc.."\n("Time Step" "f" "flow-time")\n{rows}', "a.out"
    )
    csv_path = write(f"Time Step,f,flow-time\n{rows.replace(' ', ',')}")
    for path in fluent_path, csv_path:
        assert_allclose(read_runs(path).runs[0].traces[0].time, TIME)


def test_decreasing_abscissa_is_accepted_unless_it_is_time(table, aligned):
    path = table("cooling.csv", "Temp [K],F", 300 - TIME, RUNS[0])
    with pytest.raises(InputError, match=r"time=.*decreasing"):
        aligned(path, path)
    data = aligned(path, path, time="Temp")
    assert_allclose(data.time, 300 - TIME[::-1])
    assert_allclose(data.reference.values.ravel(), RUNS[0, ::-1])
    with pytest.raises(InputError, match="backwards"):
        read_runs(table("back.csv", "Time,F", -TIME, RUNS[0]), time="Time")


@pytest.mark.parametrize(
    ("heading", "cells", "options"),
    [
        ("Time", ["23:59:58", "23:59:59", "00:00:00", "00:00:01"], {}),
        ("Time [mm:ss]", ["00:00", "00:01", "00:02", "00:03"], {}),
        (
            "Time",
            45000.5 + np.arange(4) / 86400,
            {"simulation_units": {"Time": "day"}, "origin": "start"},
        ),
    ],
)
def test_clock_times_are_converted_to_seconds(table, aligned, heading, cells, options):
    reference = table("test.csv", "Time [s],F", np.arange(13) / 4, np.arange(13) / 4)
    data = aligned(reference, table("model.csv", f"{heading},F", cells, range(4)), **options)
    assert data.time[-1] >= 2.75
    assert_allclose(data.simulation.values.ravel(), data.time, atol=1e-5)


def test_decimated_frame_counter_is_not_used_as_time(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "Frame,x\n" + "".join(f"{10 * k},{k**2}\n" for k in range(9))
    )
    with pytest.raises(InputError, match="counts the rows"):
        read_runs(path)


def test_frequently_repeated_times_raise_in_any_format(tmp_path):
    time = np.arange(60) // 3
    pd.DataFrame({"time": time, "x": np.arange(60.0)}).to_parquet(tmp_path / "a.parquet")
    rows = "".join(f"{t} {k}\n" for k, t in enumerate(time))
    (tmp_path / "a.dat").write_text('VARIABLES = "time", "x"\nZONE I=60, F=POINT\n' + rows)
    for name in "a.parquet", "a.dat":
        with pytest.raises(InputError, match="the time repeats"):
            read_runs(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("0 1 2\n1 2 3\n2 3; 5\n3 4 4\n", {}),
        ("0 1 2\n1 2 3\n2; 3 5\n3 4 4\n", {"along": "arc"}),
    ],
)
def test_invalid_cell_in_possible_time_column_raises_with_its_line(write, text, options):
    with pytest.raises(InputError, match=r"line 3.*is not a number"):
        read_runs(write(text), **options)
