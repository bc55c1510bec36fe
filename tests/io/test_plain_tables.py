"""An ambiguous plain table raises an error, and the option that it names resolves the ambiguity."""

import csv
import io
import random
import re
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bayesval.errors import InputError
from bayesval.io.formats import source
from bayesval.io.reading import read_runs
from tests.io.writers import format_rows, make_record

TIME, A, B = make_record(0, 20)
BODY, TWO_CHANNEL_BODY, INDICES = (
    format_rows("{},{}", TIME, A),
    format_rows("{},{},{}", TIME, A, B),
    np.arange(20),
)
NAMES = ["Time", "F[N]", "G[V]"]
TIME_OPTIONS = {"time_step": TIME[1] - TIME[0], "time_start": TIME[0]}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Frame,F\n" + format_rows("{},{}", INDICES + 1, A), TIME_OPTIONS),
        ("Sample No,F\n" + format_rows("{},{}", INDICES, A), TIME_OPTIONS),
        (",F\n" + format_rows("{},{}", INDICES, A), TIME_OPTIONS),
        (format_rows("{},{},{}", INDICES, TIME, A), {"time": "column 2", "value": "column 3"}),
        ("t,F,G\n" + BODY, {"names_line": 1}),
        ("\n" * 600 + "t,F\n" + BODY, {"data_line": 602}),
        ("t:F\n" + format_rows("{}:{}", TIME, A), {"separator": ":"}),
        ("t,F\n" + BODY + "a,b,c\n" + TWO_CHANNEL_BODY, {"last_line": 21}),
        ("@ time and force\n" + BODY.replace(",", " "), {"names_line": 0}),
        ("t,F\n" + "".join(random.Random(0).sample(BODY.splitlines(True), 20)), {"sort": True}),
    ],
)
def test_option_named_in_error_resolves_it(write, text, options):
    with pytest.raises(InputError, match=f"{next(iter(options))}="):
        read_runs(write(text))
    trace = read_runs(write(text), **options).runs[0].traces[0]
    assert_array_equal([trace.time, trace.values], [TIME, A])


def test_dropped_frames_leave_gap_in_time(write):
    path = write("Frame,F\n" + format_rows("{},{}", np.delete(INDICES, 7), np.delete(A, 7)))
    assert_array_equal(read_runs(path, **TIME_OPTIONS).runs[0].traces[0].time, np.delete(TIME, 7))
    assert_array_equal(read_runs(path, time="Frame").runs[0].traces[0].time, np.delete(INDICES, 7))


def test_line_options_select_header_rows(write):
    path = write("1,2\nt,F\n3,4\ns,kN\n5,6\n" + BODY)
    (run,) = read_runs(path, names_line=2, units_line=4, data_line=6).runs
    assert (run.traces[0].name, run.traces[0].unit, run.time_unit) == ("F", "kN", "s")
    assert_array_equal(run.traces[0].values, A)


def test_option_applies_to_one_side(write, aligned):
    sides = (
        write("t,F,G\n" + BODY, "a.csv"),
        write("Title\n\nt,F\n" + format_rows("{},{}", TIME, B)),
    )
    data = aligned(*sides, names_line={"reference": 1})
    assert_array_equal(data.simulation.values.ravel(), B)
    with pytest.raises(InputError, match="reference=2"):
        aligned(*sides, names_line=2)


@pytest.mark.parametrize(
    "option",
    [
        {"names_line": -1},
        {"data_line": 0},
        {"last_line": "9"},
        {"time_step": 0},
        {"time_step": 1},
        {"time_start": 1},
        {"separator": "ab"},
        {"encoding": "Latin 99"},
        {"encoding": "rot13"},
        {"encoding": {"model": "utf-8"}},
        {"date_order": "ymd"},
        {"sort": "yes"},
        {"combine": "F"},
        {"combine": {"T": "TC*"}},
    ],
)
def test_invalid_or_unused_option_is_named(write, option):
    with pytest.raises(InputError, match=next(iter(option))):
        read_runs(write("t,F\n" + BODY), **option)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Siła", "cp1250"), ("Сила", "cp1251"), ("荷重", "cp932"), ("位移", "gbk")],
)
def test_non_western_encoding_requires_option(write, name, encoding):
    path = write(f"t,{name}\n{BODY}", encoding=encoding)
    with pytest.raises(InputError, match="encoding="):
        read_runs(path)
    assert read_runs(path, encoding=encoding).channels == (name,)
    assert read_runs(write(f"t,{name}\n{BODY}")).channels == (name,)


@pytest.mark.parametrize("name", ["Größe", "Température", "Pressão [m³/h]", "Dehnung [µm]"])
def test_western_encoding_is_detected(write, name):
    assert read_runs(write(f"t,{name}\n{BODY}", encoding="cp1252")).channels == (name.split()[0],)


@pytest.mark.parametrize("separator", ";\t")
def test_ambiguous_point_requires_decimal_option(write, separator):
    text = "t;F\n0;900\n1;1.000\n2;1.200\n".replace(";", separator)
    with pytest.raises(InputError, match=r"'1\.000'.*decimal="):
        read_runs(write(text))
    for mark, expected in (",", 1200), (".", 1.2):
        assert read_runs(write(text), decimal=mark).runs[0].traces[0].values[-1] == expected
    unambiguous_path = write(f"{text}3{separator}1.200,5\n")
    assert read_runs(unambiguous_path).runs[0].traces[0].values.tolist() == [
        900,
        1000,
        1200,
        1200.5,
    ]


@pytest.mark.parametrize(
    "header",
    [
        ",Inlet,Outlet\nTime,Temperature,Temperature",
        ",Inlet,Outlet\nTime,Temperature,Temperature\ns,K,K",
        "Time,Temperature,Temperature\n,Inlet,Outlet",
        "Sensor,Inlet,Outlet\nGain,1,1\nTime,Temperature,Temperature",
    ],
)
def test_grouped_columns_require_layout_option(write, header):
    path = write(f"{header}\n{TWO_CHANNEL_BODY}")
    with pytest.raises(InputError, match="Inlet Temperature, Outlet Temperature runs or channels"):
        read_runs(path)
    assert read_runs(path, layout="runs").names == ("Inlet", "Outlet")
    assert_array_equal(read_runs(path, value="Outlet*").runs[0].traces[0].values, B)


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("Unit: kN\nTime,Force", ("", "Force", "kN")),
        ("# Units: ms, kN\nTime,Force", ("ms", "Force", "kN")),
        ("Force unit,kN\nTime unit,ms\n\nTime,Force", ("ms", "Force", "kN")),
        ("Horizontal Units,ms\nVertical Units,kN\nLabel,\nTIME,CH1", ("ms", "CH1", "kN")),
        ("# force in kN; time in ms\nTime,Force", ("ms", "Force", "kN")),
        ("Time,Force\nUnit,kN", ("", "Force", "kN")),
        ("Unit: Rig 7\nTime,Force", ("", "Force", "")),
        ("Unit: N\nTime,Force [kN]", ("", "Force", "kN")),
        ("Time,Force [kN] left", ("", "Force left", "kN")),
        ('Time,"Force (kN), Point: 4"', ("", "Force, Point: 4", "kN")),
        ('Time,"Force, kN (S/N: 12)"', ("", "Force (S/N: 12)", "kN")),
        ("Time,V(kN)", ("", "V", "kN")),
        ("Time,V(out)", ("", "V(out)", "")),
        ("Time,q[1,2]", ("", "q[1,2]", "")),
        ("Peak,Modulus\n(N),(MPa)\n1.5,2.5\n\nTime,Force\n(ms),(kN)", ("ms", "Force", "kN")),
        ("Time,Force\nms,kN\n" + "off,on\n" * 3 + "A,B\nC,D", ("ms", "Force", "kN")),
    ],
)
def test_unit_is_extracted_from_header_variants(write, header, expected):
    (run,) = read_runs(write(f"{header}\n{BODY}")).runs
    assert (run.time_unit, run.traces[0].name, run.traces[0].unit) == expected
    assert_array_equal(run.traces[0].values, A)


def test_unnamed_all_nan_column_is_rejected(write):
    path = write(format_rows("{},{},NaN", TIME, A))
    with pytest.raises(InputError, match=r"column 3.*all NaN"):
        read_runs(path)
    assert_array_equal(read_runs(path, value="column 2").runs[0].traces[0].values, A)


def test_date_order_contradicted_by_dates_is_rejected(write):
    path = write("Date,F\n01/12/2024,1\n01/13/2024,2\n01/14/2024,3\n")
    with pytest.raises(InputError, match=r"line 3.*'01/13/2024' cannot be dmy"):
        read_runs(path, date_order="dmy")


@pytest.mark.parametrize("seed", range(24))
def test_long_table_round_trips_through_csv_writer(write, monkeypatch, seed):
    """Irregular lines between the blocks that Arrow parses do not shift or drop any row."""
    monkeypatch.setattr(source, "BLOCK_SIZE", 50_000)
    rng, row_count = np.random.default_rng(seed), 4000
    separator, decimal = [",.", ";,", "\t.", "\t,", " .", "|."][seed % 6]
    is_spaced, has_dates, has_labels = separator == " ", seed % 4 == 1, seed % 4 == 2
    values = rng.normal(0, 10.0 ** rng.integers(-3, 6), (row_count, 2))
    values[rng.integers(100, row_count - 1, 5), 1] = np.nan
    text = io.StringIO()
    quoting = csv.QUOTE_ALL if seed % 5 == 0 and not is_spaced else csv.QUOTE_MINIMAL
    writer = csv.writer(
        text, delimiter=separator, quoting=quoting, lineterminator="\r\n"[seed % 2 :]
    )
    writer.writerow(names := ["Test", *NAMES] if has_labels else NAMES)
    for i, row in enumerate(values.tolist()):
        if i > 100 and rng.random() < 0.001:
            text.write(str(rng.choice(["\n", "# door, 1, 2\n", separator.join(names) + "\n"])))
        cells = [repr(value).replace(".", decimal) for value in row]
        if np.isnan(row[1]):
            cells[1] = str(rng.choice(["NaN", "NA", "nan" if is_spaced else ""]))
        time = np.datetime64(1_700_000_000 + i, "s") if has_dates else i
        writer.writerow(["A", time, *cells] if has_labels else [time, *cells])
    (run,) = read_runs(write(text.getvalue() + ("" if has_labels else "End of test\n"))).runs
    assert_array_equal(run.traces[0].time, np.arange(row_count))
    assert_array_equal(np.transpose([trace.values for trace in run.traces]), values)
    lines = text.getvalue().splitlines()
    for i in rng.integers(row_count, size=20):
        assert (
            repr(values[i, 0].item()).replace(".", decimal)
            in lines[run.traces[0].line_numbers[i] - 1]
        )


@pytest.mark.parametrize(
    ("row", "message"),
    [("3000,OPEN,", "'OPEN' is not a number"), ("3000,1,,4", "4 cells"), ('3000,1,"', "a quote")],
)
def test_error_in_long_table_names_line(write, row, message):
    lines = [f"{i},{i % 7}.25,ok" for i in range(9000)]
    lines[3000], lines[3005] = row, lines[3005] + '"' * row.count('"')
    with pytest.raises(InputError, match=f"line 3002.*{re.escape(message)}"):
        read_runs(write("\n".join(["t,F,Note", *lines])))


def test_peak_memory_is_below_file_size(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_SIZE", 100_000)
    table = np.c_[:60_000, np.random.default_rng(0).normal(size=(60_000, 4))]
    np.savetxt(path := tmp_path / "a.csv", table, "%.15e", ",", header="t,A,B,C,D")
    read_runs(path, layout="channels")
    tracemalloc.start()
    (run,) = read_runs(path, layout="channels").runs
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(run.traces[3].values, table[:, 4], rtol=1e-14)
    assert peak < path.stat().st_size


@pytest.mark.parametrize("name", ["ID", "Frame_ID", "Count", "Image", "Increment", "Sr. No"])
def test_row_counter_is_rejected_as_time(write, name):
    with pytest.raises(InputError, match="counts the rows"):
        read_runs(write(f"{name},F\n" + format_rows("{},{}", INDICES + 1, A)))


def test_numbered_labels_are_not_parsed_as_units(write):
    with pytest.raises(InputError, match="A1 Temp, A2 Temp runs or channels"):
        read_runs(write(f"Time,Temp,Temp\n,A1,A2\n{TWO_CHANNEL_BODY}"))


def test_function_argument_is_not_parsed_as_unit(write):
    (trace,) = read_runs(write(f"Time,areaAverage(T)\n{BODY}")).runs[0].traces
    assert (trace.name, trace.unit) == ("areaAverage(T)", "")


@pytest.mark.parametrize("options", [{}, {"names_line": 1}])
def test_rows_skipped_by_data_line_are_not_header(write, options):
    (run,) = read_runs(write(f"t [ms],F\n{BODY}"), data_line=12, **options).runs
    assert (run.time_unit, run.traces[0].name, run.traces[0].unit) == ("ms", "F", "")
    assert_array_equal(run.traces[0].values, A[10:])


@pytest.mark.parametrize(
    ("header", "time_unit", "units"),
    [
        ("% Time (min)     Heat (W), Point 1 Heat (kW), Point 2", "min", ["W", "kW"]),
        ("% Length unit:   mm\n% x      T (K)     p (Pa)", "mm", ["K", "Pa"]),
    ],
)
def test_comsol_units_are_extracted(write, header, time_unit, units):
    path = write(f"% Version:   COMSOL 6.1\n{header}\n{TWO_CHANNEL_BODY.replace(',', '   ')}")
    (run,) = read_runs(path, layout="channels").runs
    assert (run.time_unit, [trace.unit for trace in run.traces]) == (time_unit, units)


def test_ambiguous_spaced_names_with_units_are_rejected(write):
    path = write("gap width (mm) peak force (kN)\n" + BODY.replace(",", " "))
    with pytest.raises(InputError, match="names_line="):
        read_runs(path)


def test_spaced_units_skip_index_column(write):
    path = write("Index  t  Q\n     [min]  [mW]\n" + format_rows("{} {} {}", INDICES, TIME, A))
    (run,) = read_runs(path).runs
    assert (run.time_unit, run.traces[0].unit) == ("min", "mW")
