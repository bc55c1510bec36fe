"""Each reader returns the record that was encoded in its format."""

import datetime as dt
import sys
from functools import partial

import h5py
import numpy as np
import pytest
import scipy.io
import xarray as xr
from asammdf import MDF, Signal
from numpy.testing import assert_allclose, assert_array_equal

from bayesval.errors import InputError
from bayesval.io.reading import read_runs
from bayesval.text import append_unit
from tests.io import writers
from tests.io.writers import WORKBOOK_ENCODERS, WRITERS, format_rows, make_record

TIME, A, B = make_record(0)
TEXT_FORMAT_NAMES = [
    name for name, writer in WRITERS.items() if isinstance(writer.encode_record(TIME, A, B), str)
]


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(("seed", "size"), [(0, 6), (1, 37), (2, 1500)])
def test_record_round_trips(write, name, seed, size):
    writer, (time, *values) = WRITERS[name], make_record(seed, size)
    (run,) = read_runs(write(writer.encode_record(time, *values), name)).runs
    assert [append_unit(t.name, t.unit, "{} [{}]") for t in run.traces] == writer.labels
    for trace, expected in zip(run.traces, values, strict=False):
        assert_array_equal(trace.time, time)
        assert_array_equal(trace.values, expected)
    assert run.format != "text table"


@pytest.mark.parametrize("name", TEXT_FORMAT_NAMES)
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
def test_text_format_accepts_windows_encodings_and_line_endings(write, name, encoding):
    path = write(WRITERS[name].encode_record(TIME, A, B).replace("\n", "\r\n"), name, encoding)
    assert_array_equal(read_runs(path).runs[0].traces[0].values, A)


@pytest.mark.parametrize(("name", "library"), [("four.mf4", "asammdf"), ("timed.tdms", "nptdms")])
def test_missing_extra_is_named(write, monkeypatch, name, library):
    path = write(WRITERS[name].encode_record(TIME, A, B), name)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=f"pip install {library}"):
        read_runs(path)


def test_text_file_with_xls_suffix_is_read_as_text(write):
    path = write("t\tF\n" + format_rows("{}\t{}", TIME, A), "logger.xls")
    assert_array_equal(read_runs(path).runs[0].traces[0].values, A)


@pytest.mark.parametrize(
    ("header", "row_template", "channel"),
    [
        ("# x       y", "{} {}", "y"),
        ("# Time Force\n# (s) (kN)", "{} {}", "Force [kN]"),
        ("# Rig 2\n# Time   \tForce (kN)", "{}\t{}", "Force [kN]"),
        ("t\tI(mA)", "{:.15e}\t{}", "I [mA]"),
        ("Profile\n     X     Y\n", "{} {}", "Y"),
    ],
)
def test_table_resembling_format_is_read_as_plain_table(write, header, row_template, channel):
    (run,) = read_runs(write(f"{header}\n{format_rows(row_template, TIME, A)}")).runs
    (trace,) = run.traces
    assert (run.format, append_unit(trace.name, trace.unit, "{} [{}]")) == ("text table", channel)


def test_files_of_different_channels_are_rejected_as_runs(write):
    content = writers.encode_mme(TIME, A, B)
    channels = [write(content, "a.001"), write(content.replace("11HEAD", "13HEAD"), "a.002")]
    probes = [write(f"t,CH{i}\n" + format_rows("{},{}", TIME, A + i), f"{i}.csv") for i in (1, 2)]
    for paths in channels, probes:
        with pytest.raises(InputError, match="pick the files of one quantity"):
            read_runs(paths)


def test_mme_test_is_one_run_of_all_channels(write):
    write(writers.encode_mme(TIME, A, B), "Channel/T1.001")
    write(writers.encode_mme(TIME[:5], B[:5], B).replace("ACX", "ACZ"), "Channel/T1.002")
    (run,) = read_runs(write("Data format edition number  :1.6\n", "T1.mme")).runs
    assert [trace.values.tolist() for trace in run.traces] == [A.tolist(), B[:5].tolist()]
    with pytest.raises(InputError, match="8 of 9 samples"):
        read_runs(write(writers.encode_mme(TIME, A[:-1], B), "cut.001"))


def test_ltspice_steps_and_tecplot_zones_are_read_as_runs(write):
    step = "Step Information: R={0}K  (Run: {0}/2)\n"
    steps = (
        step.format(1)
        + format_rows("{}\t{}", TIME, A)
        + step.format(2)
        + format_rows("{}\t{}", 2 * TIME, B)
    )
    zones = 'zone t="a"\n' + format_rows("{} {}", A, TIME)
    zones += 'zone t="b"\n' + format_rows("{} {}", B, 2 * TIME)
    path = write(f'variables="F","x"\n{zones}', "zones.dat")
    with pytest.raises(InputError, match="a F, b F runs or channels"):
        read_runs(path, time="x")
    for runs in read_runs(write(f"time\tV(a)\n{steps}")), read_runs(path, time="x", layout="runs"):
        assert_array_equal([run.traces[0].time for run in runs.runs], [TIME, 2 * TIME])
        assert_array_equal([run.traces[0].values for run in runs.runs], [A, B])


def test_modelica_parameter_is_read_on_request(write):
    path = write(writers.encode_modelica(TIME, A, B), "dsres.mat")
    assert set(read_runs(path, value="k").runs[0].traces[0].values) == {7}


def test_energyplus_time_crosses_midnight_and_month_end(write):
    timestamps = [" 02/28  23:00:00", " 02/28  24:00:00", " 03/01  01:00:00"]
    path = write(
        "Date/Time,Z:T [C](Hourly),Z:Q [J](Daily)\n" + "".join(f"{s},1\n" for s in timestamps)
    )
    (run,) = read_runs(path).runs
    assert (run.traces[0].name, run.traces[0].time.tolist()) == ("Z:T", [0, 3600, 7200])


def test_mdf_keeps_sample_rates_and_masks_invalid_samples(tmp_path):
    with MDF(version="4.10") as file:
        file.append([Signal(A, TIME, "N", "A", invalidation_bits=TIME[3] == TIME)])
        file.append([Signal(B[::2], TIME[::2], "V", "B")])
        file.save(tmp_path / "a.mf4")
    fast, slow = read_runs(tmp_path / "a.mf4").runs[0].traces
    assert_array_equal(fast.drop_missing()[1], np.delete(A, 3))
    assert_array_equal([slow.time, slow.values], [TIME[::2], B[::2]])


def write_structs(path, version, tree):
    if version == "7":
        scipy.io.savemat(path, tree)
        return
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, node in tree.items():
            if isinstance(node, dict):
                file.update({f"{name}/{field}": array[:, None] for field, array in node.items()})
            else:
                file[name] = node[:, None]


@pytest.mark.parametrize("version", ["7", "7.3"])
def test_mat_structs_keep_separate_fields(tmp_path, version):
    path = tmp_path / "a.mat"
    write_structs(
        path, version, {f"run{k}": {"t": k * TIME[k:], "F": k + A[k:]} for k in (1, 2, 3)}
    )
    for k, run in enumerate(read_runs(path).runs, 1):
        assert_array_equal([run.traces[0].time, run.traces[0].values], [k * TIME[k:], k + A[k:]])
    assert read_runs(path).names == ("run1", "run2", "run3")

    write_structs(path, version, {"t": TIME, "F": A, "filtered": {"F": B}})
    traces = read_runs(path, layout="channels").runs[0].traces
    assert {t.name: t.values.tolist() for t in traces} == {"F": [*A], "filtered.F": [*B]}

    write_structs(path, version, {"inlet": {"t": TIME, "T": A}, "outlet": {"t": TIME, "T": B}})
    with pytest.raises(InputError, match=r"inlet\.T, outlet\.T runs or channels"):
        read_runs(path)
    assert read_runs(path, layout="runs").names == ("inlet", "outlet")


def test_mat_struct_array_elements_are_numbered(tmp_path):
    tests = np.array([(TIME, A), (2 * TIME, B)], [("t", object), ("F", object)])
    scipy.io.savemat(tmp_path / "7.mat", {"test": tests})
    with h5py.File(tmp_path / "7.3.mat", "w", userblock_size=512) as file:
        for field in "tF":
            datasets = [
                file.create_dataset(f"#refs#/{field}{k}", data=tests[field][k]) for k in (0, 1)
            ]
            file.create_dataset(
                f"test/{field}", data=[dataset.ref for dataset in datasets], dtype=h5py.ref_dtype
            )
    for path in tmp_path.iterdir():
        first, second = read_runs(path).runs
        assert (first.name, second.name) == ("test1", "test2")
        assert_array_equal([second.traces[0].time, second.traces[0].values], [2 * TIME, B])


@pytest.mark.parametrize(
    ("name", "open_file"),
    [
        ("hdf5.nc", partial(xr.open_dataset, engine="h5netcdf")),
        ("classic.nc", partial(xr.open_dataset, engine="scipy")),
        ("hdf5.nc", h5py.File),
        ("groups.h5", h5py.File),
        ("groups.h5", partial(h5py.File, mode="r+")),
        ("hdf5.mat", h5py.File),
    ],
)
def test_file_that_is_open_in_same_process_is_read(write, name, open_file):
    path = write(WRITERS[name].encode_record(TIME, A, B), name)
    with open_file(path):
        assert_array_equal(read_runs(path).runs[0].traces[0].values, A)


def test_hdf5_named_datatype_is_skipped_with_note(write):
    runs = read_runs(write(writers.encode_hdf5({"t": TIME, "F": A, "G": np.dtype("f8")}), "a.h5"))
    assert runs.channels == ("F",)
    assert runs.notes == ("Left out HDF5 datatypes, which hold no values: G.",)


def test_hdf5_external_storage_is_rejected(tmp_path):
    A.tofile(tmp_path / "private.bin")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["t"] = TIME
        file.create_dataset("F", A.shape, "f8", external=[(str(tmp_path / "private.bin"), 0, 72)])
    with pytest.raises(InputError, match="other files"):
        read_runs(tmp_path / "a.h5")


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
@pytest.mark.parametrize("heading", ["Strain [%]", "Strain"])
def test_workbook_cells_have_displayed_values(write, suffix, heading):
    hours, strain = [0, 12, 23, 25, 49, 1500], [0.01, 0.025, 0.07, 1.5, 0.123456, 0.2]
    rows = [["Time", heading], *([h / 24, s] for h, s in zip(hours, strain, strict=True))]
    for number_format in "[h]:mm:ss", "hh:mm:ss":
        path = write(WORKBOOK_ENCODERS[suffix](rows, [number_format, "0.0%"]), f"a.{suffix}")
        (trace,) = read_runs(path).runs[0].traces
        assert_allclose(trace.time, np.multiply(hours, 3600), atol=1e-3)
        assert (trace.values.tolist(), trace.unit) == ([1, 2.5, 7, 150, 12.3456, 20], "%")


@pytest.mark.parametrize("suffix", ["xlsx", "xls"])
@pytest.mark.parametrize(("number_format", "start_time"), [("[h]:mm", 7200), ("hh:mm", 0)])
def test_elapsed_time_keeps_offset_and_clock_time_starts_at_zero(
    write, suffix, number_format, start_time
):
    rows = [["Time", "F"], *([hour / 24, 1] for hour in (2, 3, 4))]
    path = write(WORKBOOK_ENCODERS[suffix](rows, [number_format]), f"a.{suffix}")
    assert_allclose(read_runs(path).runs[0].traces[0].time, start_time + 3600 * np.arange(3))


def test_xlsx_dates_and_floats_keep_their_types(write):
    start, values = dt.datetime(2024, 2, 1, 23, 59, 59), [1.234, 0.1 + 0.2, 2.5]
    timestamps = [start + dt.timedelta(seconds=k) for k in range(3)]
    one_column = [["When", "F"], *zip(timestamps, values, strict=True)]
    two_columns = [["Date", "Time", "F"], *([s.date(), s.time(), v] for s, v in one_column[1:])]
    for rows in one_column, two_columns:
        (trace,) = read_runs(write(writers.encode_xlsx(rows), "a.xlsx")).runs[0].traces
        assert trace.time.tolist() == [0, 1, 2]
        assert_allclose(trace.values, values, rtol=1e-15)


@pytest.mark.parametrize("row_slice", [slice(2, 3), slice(0, None)])
def test_unevaluated_formula_is_rejected(write, row_slice):
    rows = np.c_[TIME, A, B].astype(object)
    rows[row_slice, 2] = "=B2*2"
    path = write(writers.encode_xlsx([["t", "F [N]", "G [V]"], *rows]), "a.xlsx")
    with pytest.raises(InputError, match=f"line {row_slice.start + 2}.*without a stored value"):
        read_runs(path)
    assert read_runs(path, value="F").channels == ("F",)


@pytest.mark.parametrize("engine", ["scipy", "h5netcdf"])
@pytest.mark.parametrize(
    ("dtype", "invalid_value", "attributes"),
    [
        ("i2", -32767, {"scale_factor": 0.5, "add_offset": 3.0}),
        ("i4", -2147483647, {}),
        ("i2", 900, {"scale_factor": 0.5, "valid_range": np.array([0, 100], "i2")}),
        ("f4", -5, {"valid_min": np.float32(0)}),
        ("f8", 101, {"valid_max": 100.0}),
    ],
)
def test_netcdf_fill_and_out_of_range_values_are_masked(
    tmp_path, engine, dtype, invalid_value, attributes
):
    packed = np.array([10, 20, invalid_value, 40, 100], dtype)
    data = xr.Dataset({"F": ("time", packed, attributes)}, {"time": np.arange(5.0)})
    data.to_netcdf(tmp_path / "a.nc", engine=engine)
    expected = np.array([10, 20, np.nan, 40, 100]) * attributes.get("scale_factor", 1)
    actual = read_runs(tmp_path / "a.nc").runs[0].traces[0].values
    assert_array_equal(actual, expected + attributes.get("add_offset", 0))


@pytest.mark.parametrize("start", [2, 70])
def test_netcdf_sides_keep_shared_epoch(tmp_path, aligned, start):
    for name, time in [("test", np.arange(start, 100.0)), ("model", np.arange(100.0))]:
        coords = {"time": ("time", time, {"units": "minutes since 2024-01-01"})}
        xr.Dataset({"F": ("time", time**2)}, coords).to_netcdf(tmp_path / f"{name}.nc")
    data = aligned(tmp_path / "test.nc", tmp_path / "model.nc")
    assert (data.time[0], data.time_unit) == (60 * start, "s")
    assert_allclose(data.simulation.values, data.reference.values)


def test_openfoam_patches_are_separate_channels(write):
    body = format_rows("{0}\thot\t{1}\n{0}\tcold\t{2}", TIME, A, B)
    (run,) = read_runs(write(f"# Wall heat-flux\n# Time    \tpatch\tmax\n{body}", "a.dat")).runs
    assert {t.name: t.values.tolist() for t in run.traces} == {"hot.max": [*A], "cold.max": [*B]}


def test_openfoam_probe_outside_mesh_is_empty(write):
    header = "# Probe 0 (1 0 0)\n# Probe 1 (7 0 0)\n# Time 0 1\n"
    runs = read_runs(write(header + format_rows("{} {} -1e+300", TIME, A), "p"))
    assert (runs.channels, runs.notes[0]) == (("0",), "Left out empty columns: 1.")


def test_solver_step_count_is_not_used_as_time(write):
    steps = np.arange(TIME.size)
    fluent = write('"cd"\n("Time Step" "cd")\n' + format_rows("{} {}", steps, A), "cd.out")
    with pytest.raises(InputError, match="time_step="):
        read_runs(fluent)
    assert_array_equal(read_runs(fluent, time_step=0.5).runs[0].traces[0].time, steps / 2)
    tecplot = write("variables=step,time,F\n" + format_rows("{} {} {}", steps, TIME, A), "a.dat")
    (trace,) = read_runs(tecplot).runs[0].traces
    assert_array_equal([trace.time, trace.values], [TIME, A])


@pytest.mark.parametrize(
    "zone",
    [
        "N=4, E=3, F=FEPOINT\n0 5\n.1 6\n.2 7\n.3 9\n1 2\n2 3\n3 4",
        "NODES=4, ELEMENTS=3, DATAPACKING=BLOCK, ZONETYPE=FELINESEG\n0 1 2 3\n4 5 6 7\n1 2 2 3 3 4",
        "I=6, DATAPACKING=BLOCK, VARSHARELIST=([1]=1)\n1 2 3 4 5 6",
        "I=4, F=BLOCK\n0 1 2 3\n5 6",
    ],
)
def test_tecplot_zone_with_wrong_value_count_is_rejected(write, zone):
    with pytest.raises(InputError, match="each variable at each point"):
        read_runs(write(f'VARIABLES = "x" "u"\nZONE {zone}\n', "a.dat"))


def test_appended_abaqus_tables_are_selected_by_line(write):
    first, second = (
        f"\n       X       {name}\n\n" + format_rows("{} {}", TIME, values)
        for name, values in [("RF", A), ("U", B)]
    )
    path, end = write(first + second, "a.rpt"), first.count("\n")
    with pytest.raises(InputError, match=r"several tables.*last_line=.*data_line="):
        read_runs(path)
    for options, name, values in [({"last_line": end}, "RF", A), ({"data_line": end + 4}, "U", B)]:
        (trace,) = read_runs(path, **options).runs[0].traces
        assert (trace.name, trace.values.tolist()) == (name, values.tolist())


def test_failed_mme_channel_is_dropped(write):
    content = writers.encode_mme(TIME, A, B)
    write(content, "Channel/T1.001")
    write("Data status   :channel failed\n" + content.replace("ACX", "ACZ"), "Channel/T1.002")
    runs = read_runs(write("Data format edition number  :1.6\n", "T1.mme"))
    assert len(runs.channels) == 1
    assert "ACZ" in runs.notes[0]


def test_run_dimension_with_other_name_requires_run_column():
    values = np.random.default_rng(0).normal(size=(2, 3, TIME.size))
    data = xr.DataArray(values, {"time": TIME}, ("probe", "component", "time"), "U")
    with pytest.raises(InputError, match="run_column="):
        read_runs(data)
    assert len(read_runs(data, run_column="probe")) == 2


def test_netcdf_fill_value_in_time_is_dropped(tmp_path):
    data = xr.Dataset({"F": ("time", A)}, {"time": np.r_[TIME[:-1], 9.969209968386869e36]})
    data.to_netcdf(tmp_path / "a.nc")
    assert_array_equal(read_runs(tmp_path / "a.nc").runs[0].traces[0].time, TIME[:-1])


def test_packed_hdf5_is_rejected_unless_named_nc(tmp_path):
    packed = "time", np.arange(TIME.size, dtype="i2"), {"scale_factor": 0.5}
    xr.Dataset({"F": packed}, {"time": TIME}).to_netcdf(tmp_path / "a.h5", engine="h5netcdf")
    with pytest.raises(InputError, match=r"packed.*\.nc"):
        read_runs(tmp_path / "a.h5")
    assert (
        read_runs((tmp_path / "a.h5").rename(tmp_path / "a.nc")).runs[0].traces[0].values[1] == 0.5
    )
