"""The same runs give the same array in every layout and file type."""

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import xarray as xr
from numpy.testing import assert_array_equal

from bayesval.errors import InputError
from bayesval.io.reading import read_runs

TIME = np.arange(20) / 2


def make_wide_frame(runs, names=("Run 1", "Run 2", "Run 3")):
    return pd.DataFrame({"Time": TIME, **dict(zip(names, runs, strict=True))})


def make_long_frame(runs, label="Specimen"):
    return make_wide_frame(runs, "ABC").melt("Time", var_name=label, value_name="Force")


def make_data_array(runs):
    return xr.DataArray(runs, {"time": TIME}, ("run", "time"), "force", {"units": "kN"})


def write_run_files(directory, runs):
    for i, run in zip((1, 2, 10), runs, strict=True):
        pd.DataFrame({"Time": TIME, "Force": run}).to_csv(directory / f"test{i}.csv", index=False)
    return directory


def write_sheet_per_run(path, runs):
    with pd.ExcelWriter(path) as workbook:
        for i, run in enumerate(runs):
            frame = pd.DataFrame({"Time": TIME, "Force": run})
            frame.to_excel(workbook, sheet_name=f"T{i}", index=False, startrow=2, startcol=1)


def write_workbook_with_notes(path, runs):
    with pd.ExcelWriter(path) as workbook:
        pd.DataFrame({"Serial": ["Rig"], "No": [12]}).to_excel(workbook, sheet_name="Notes")
        make_wide_frame(runs).to_excel(workbook, sheet_name="Data")


def write_mat73(path, runs):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["t"], file["force"] = TIME[:, None], runs.T


def write_per_run_times(path, runs):
    frames = [pd.DataFrame({"Time": TIME, "Force": run}) for run in runs]
    pd.concat(frames, axis=1).to_csv(path, index=False)


WRITERS = {
    "wide.csv": lambda path, runs: make_wide_frame(runs).to_csv(path),
    "summary.csv": lambda path, runs: make_wide_frame(runs).assign(Mean=runs.mean(0)).to_csv(path),
    "own_times.csv": write_per_run_times,
    "long.csv": lambda path, runs: make_long_frame(runs).to_csv(path, index=False),
    "interleaved.tsv": lambda path, runs: (
        make_long_frame(runs).sort_values(["Time", "Specimen"]).to_csv(path, sep="\t", index=False)
    ),
    "merged.xlsx": lambda path, runs: (
        make_long_frame(runs).set_index(["Specimen", "Time"]).to_excel(path)
    ),
    "noted.xlsx": write_workbook_with_notes,
    "named.npz": lambda path, runs: np.savez_compressed(path, t=TIME, force=runs, rate=2),
    "records.npy": lambda path, runs: np.save(path, make_wide_frame(runs).to_records(index=False)),
    "rows.mat": lambda path, runs: scipy.io.savemat(path, {"time": TIME, "force": runs}),
    "struct.mat": lambda path, runs: scipy.io.savemat(
        path, {"data": {"t": TIME, "force": runs, "rig": "A"}}, do_compression=True
    ),
    "hdf5.mat": write_mat73,
    "modern.nc": lambda path, runs: make_data_array(runs).T.to_netcdf(path, engine="h5netcdf"),
    "classic.nc": lambda path, runs: make_data_array(runs).to_netcdf(path, engine="scipy"),
}
AMBIGUOUS_WRITERS = {
    "letters.csv": lambda path, runs: make_wide_frame(runs, "ABC").to_csv(path, index=False),
    "bare.txt": lambda path, runs: np.savetxt(path, make_wide_frame(runs), "%.15g"),
    "columns.npy": lambda path, runs: np.save(path, make_wide_frame(runs).to_numpy()),
    "rows.npy": lambda path, runs: np.save(path, np.vstack([TIME, runs])),
    "columns.mat": lambda path, runs: scipy.io.savemat(path, {"t": TIME, "force": runs.T}),
}
OBJECT_FACTORIES = {
    "wide frame": make_wide_frame,
    "indexed frame": lambda runs: make_wide_frame(runs).set_index("Time").rename_axis(None),
    "long frame": make_long_frame,
    "pivoted frame": lambda runs: make_long_frame(runs).pivot(
        index="Time", columns="Specimen", values="Force"
    ),
    "stacked series": lambda runs: make_long_frame(runs).set_index(["Specimen", "Time"])["Force"],
    "series": lambda runs: [pd.Series(run, TIME) for run in runs],
    "frames": lambda runs: [pd.DataFrame({"t": TIME, "F": run}) for run in runs],
    "durations": lambda runs: [pd.Series(run, pd.to_timedelta(TIME, "s")) for run in runs],
    "stamps": lambda runs: [
        pd.Series(run, pd.date_range(f"2024-01-0{day}", periods=20, freq="500ms", tz="CET"))
        for day, run in enumerate(runs, 1)
    ],
    "data array": make_data_array,
    "transposed data array": lambda runs: make_data_array(runs).T,
    "dataset": lambda runs: make_data_array(runs).to_dataset(),
    "pairs": lambda runs: [(TIME, run) for run in runs],
    "listed pairs": lambda runs: [[TIME.tolist(), run.tolist()] for run in runs],
    "named pairs": lambda runs: {name: (TIME, run) for name, run in zip("abc", runs, strict=True)},
    "dict": lambda runs: {"time": TIME, "force": runs},
}


@pytest.fixture
def assert_same_runs(aligned, runs):
    def assert_same_runs(source, **options):
        aligned_data = aligned(source, [(TIME, run) for run in runs[1]], **options)
        assert_array_equal(aligned_data.time, TIME)
        assert_array_equal(aligned_data.reference.values, runs[0][..., None])
        assert len(set(aligned_data.reference.names)) == 3
        return aligned_data

    return assert_same_runs


@pytest.mark.parametrize("name", WRITERS)
def test_file_layouts_give_same_array(tmp_path, runs, assert_same_runs, name):
    WRITERS[name](tmp_path / name, runs[0])
    assert assert_same_runs(tmp_path / name).reference.sources == (str(tmp_path / name),) * 3


@pytest.mark.parametrize("name", AMBIGUOUS_WRITERS)
def test_ambiguous_columns_require_layout_option(tmp_path, runs, assert_same_runs, name):
    AMBIGUOUS_WRITERS[name](tmp_path / name, runs[0])
    with pytest.raises(InputError, match=r"runs or channels.*layout="):
        read_runs(tmp_path / name)
    assert_same_runs(tmp_path / name, layout="runs")
    assert len(read_runs(tmp_path / name, layout="channels").channels) == 3


@pytest.mark.parametrize("object_type", OBJECT_FACTORIES)
def test_object_layouts_give_same_array(runs, assert_same_runs, object_type):
    assert assert_same_runs(OBJECT_FACTORIES[object_type](runs[0])).reference.sources == ("",) * 3


def test_directories_patterns_and_lists_give_same_array(tmp_path, runs, assert_same_runs):
    write_run_files(tmp_path, runs[0])
    (tmp_path / "README.txt").write_text("Three tests.")
    (tmp_path / "~$open.xlsx").write_text("lock")
    assert any("README.txt" in note for note in assert_same_runs(tmp_path).notes)
    assert assert_same_runs(f"{tmp_path}/test*").reference.names == ("test1", "test2", "test10")
    assert_same_runs([f"{tmp_path}/test?.csv", tmp_path / "test10.csv"])
    assert_same_runs(read_runs(tmp_path))
    assert_same_runs([read_runs(tmp_path / "test?.csv"), read_runs(tmp_path / "test10.csv")])
    assert_same_runs(read_runs(tmp_path).to_xarray())


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent.csv", "does not exist"), ("*.csv", "no file matches"), ("", "no data files")],
)
def test_path_without_data_files_raises(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        read_runs(tmp_path / name)


def test_equal_file_names_are_prefixed_with_directory(table):
    paths = [table(f"{case}/out.csv", "t,x", TIME, TIME + i) for i, case in enumerate("ab")]
    assert read_runs(paths).names == ("a/out", "b/out")


def test_multiple_sheets_require_sheet_option(tmp_path, runs, assert_same_runs):
    write_sheet_per_run(path := tmp_path / "book.xlsx", runs[0])
    with pytest.raises(InputError, match=r"T0, T1, T2.*sheet="):
        read_runs(path)
    assert_same_runs(path, sheet="*")
    assert_array_equal(read_runs(path, sheet="t1").runs[0].traces[0].values, runs[0, 1])


def test_unrecognised_run_column_requires_run_column_option(runs, assert_same_runs):
    with pytest.raises(InputError, match=r"backwards.*run_column="):
        assert_same_runs(make_long_frame(runs[0], "Batch"))
    assert_same_runs(make_long_frame(runs[0], "Batch"), run_column="batch")


def test_value_option_selects_runs_in_wide_table(tmp_path, table, aligned, runs):
    make_wide_frame(runs[0]).assign(Ambient=20).to_csv(path := tmp_path / "wide.csv", index=False)
    simulation = table("model.csv", "Time,Force", TIME, runs[1, 0])
    assert len(aligned(path, simulation, value="Run*").reference.names) == 3
    assert aligned(path, simulation, value=["Run 1", "Run 3"]).reference.names == ("Run 1", "Run 3")
    with pytest.raises(InputError, match="Rnu 3"):
        aligned(path, simulation, value=["Run 1", "Run 2", "Rnu 3"])


@pytest.mark.parametrize(
    "header",
    ["t,F run1,T run1,F run2,T run2", ",Run 1,,Run 2,\nt,F,T,F,T", "t,F,T,F,T"],
)
def test_wide_table_is_split_into_runs_and_channels(table, runs, header):
    path = table("both.csv", header, TIME, *runs[0, :2], *runs[1, :2])
    data = read_runs(path).to_xarray()
    assert_array_equal(data["F"], runs[:, 0])
    assert_array_equal(data["T"], runs[:, 1])
    assert_array_equal(read_runs(path, value="T").to_xarray()["T"], runs[:, 1])


def test_data_array_dimensions_are_matched_by_name(aligned):
    values = np.random.default_rng(0).normal(size=(3, 20, 2))
    coords = {"t": ("t", TIME, {"units": "ms"}), "channel": ["a", "b"]}
    data = xr.DataArray(values, coords, ("trial", "t", "channel"), attrs={"units": "K"})
    aligned_data = aligned(data.transpose("channel", "t", "trial"), data.isel(channel=[1, 0]) + 1)
    assert_array_equal(aligned_data.reference.values, values)
    assert_array_equal(aligned_data.simulation.values, values + 1)
    assert (aligned_data.channels, aligned_data.units, aligned_data.time_unit) == (
        ("a", "b"),
        ("K", "K"),
        "ms",
    )


def test_frame_without_time_column_requires_time_option(aligned, runs):
    frame = pd.DataFrame(np.sort(runs[0]).T)
    with pytest.raises(InputError, match="time="):
        aligned(frame, runs[1])
    assert aligned(frame, runs[1], time=TIME, layout="runs").reference.values.shape == (3, 20, 1)


def test_runs_repr_shows_channels_and_time_range(tmp_path, runs):
    text = repr(read_runs(write_run_files(tmp_path, runs[0]), units={"Force": "kN", "Time": "s"}))
    assert text.startswith("3 runs of Force [kN] against Time\n  test1: 20 times, 0 to 9.5 s")


def test_one_file_supplies_both_sides_with_value_option(table, aligned, runs):
    path = table("both.csv", "t,Exp1,Exp2,Exp3,Sim1,Sim2,Sim3", TIME, *runs[0], *runs[1])
    with pytest.raises(InputError, match="runs or channels"):
        aligned(path, path)
    aligned_data = aligned(path, path, value="Exp*=Sim*")
    assert_array_equal(aligned_data.reference.values[..., 0], runs[0])
    assert_array_equal(aligned_data.simulation.values[..., 0], runs[1])


def test_empty_or_truncated_run_raises(table, runs):
    path = table("wide.csv", "t,Run 1,Run 2,Run 3", TIME, runs[0, 0], [""] * 20, runs[0, 2])
    with pytest.raises(InputError, match=r"Run 2.*empty"):
        read_runs(path)
    with pytest.raises(InputError, match="'run 2' has 9 values"):
        read_runs({"t": TIME, "run 1": runs[0, 0], "run 2": runs[0, 1, :9]})


def test_time_option_conflicting_with_data_raises(aligned, runs):
    with pytest.raises(InputError, match="times of its own"):
        aligned(make_data_array(runs[0]), make_data_array(runs[1]), time=3 * TIME)
    assert_array_equal(aligned(make_data_array(runs[0]), runs[1]).time, TIME)


@pytest.mark.parametrize(
    "header", ["t1,F1,t2,F2", "Strain,F,Strain,F", "Run 1 time,Run 1 F,Run 2 time,Run 2 F"]
)
def test_per_run_abscissa_is_preserved(table, runs, header):
    path = table("runs.csv", header, TIME, runs[0, 0], 2 * TIME, runs[0, 1])
    _, second = read_runs(path, value="F*", layout="runs").runs
    assert_array_equal(second.traces[0].time, 2 * TIME)


@pytest.mark.parametrize("header", ["F,Time,G,Time", "Elapsed time,F,CPU time,G"])
def test_ambiguous_time_columns_raise(table, header):
    with pytest.raises(InputError, match=r"may each be the time.*time="):
        read_runs(table("runs.csv", header, TIME, TIME, TIME, TIME), value="G")
