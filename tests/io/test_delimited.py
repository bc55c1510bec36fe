"""Every variant of a delimited table gives the same values, or an error that names the cause."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bayesval.errors import InputError
from bayesval.io.reading import read_runs

BODY = "0,1.5\n0.5,-2.25\n1,1200.5\n2,4\n"
CLEAN = "Time,Force\ns,kN\n" + BODY
EUROPEAN = "Time;Force\ns;kN\n0;1,5\n0,5;-2,25\n1;1200,5\n2;4\n"

VARIANTS = {
    "clean": CLEAN,
    "units above": "s,kN\nTime,Force\n" + BODY,
    "units in brackets": "Time,Force\n[s],(kN)\n" + BODY,
    "units in names": "Time [s],Force (kN)\n" + BODY,
    "units in words": "Time in s,Force / kN\n" + BODY,
    "unit as suffix": "time_s,Force（kN）\n" + BODY,
    "dashes under units": "Time (s),Force (kN)\n-,-\n" + BODY,
    "wrapped names": '"Time\n(s)","Force\n(kN)"\n' + BODY,
    "title": "Tensile test 3, 21 May\n\n" + CLEAN,
    "metadata": "Operator,Ann\nRate,100\nDate,2024-05-21\nSerial,1234\n\n" + CLEAN,
    "long metadata": "".join(f"Setting {i},{i}\n" for i in range(80)) + CLEAN,
    "group names": "Clock,Cell\n" + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "decimal commas": EUROPEAN,
    "decimal commas and tabs": EUROPEAN.replace(";", "\t"),
    "decimal commas and thousands": EUROPEAN.replace("1200,5", "1.200,5"),
    "quoted decimal commas": 'Time,Force\ns,kN\n0,"1,5"\n"0,5","-2,25"\n1,"1200,5"\n2,4\n',
    "thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "Swiss thousands": CLEAN.replace("1200.5", "1'200.5"),
    "minus sign": CLEAN.replace("-", "−"),
    "Fortran": CLEAN.replace("1200.5", "1.2005D+03"),
    "tabs": CLEAN.replace(",", "\t"),
    "padded": CLEAN.replace(",", "  ,  ").replace("\n", " \n "),
    "space after commas": "Test 1, 2 and 3\n" + CLEAN.replace(",", ", "),
    "numbers in titles": "Rig 1\nRate 100\nGain 2\n" + CLEAN.replace(",", "\t"),
    "rows commented out": "# 0,9\n# 1,9\n" + CLEAN,
    "repeated header": "Block,1\n" + CLEAN.replace("1,12", "Block,2\nTime,Force\ns,kN\n1,12"),
    "quoted": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "blank rows": CLEAN.replace("\n", "\n\n,\n  \n"),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r").rstrip(),
    "comments": "# rig 2\n# Time,Force\n# s,kN\n" + BODY.replace("1,", "# door, open, at 1\n1,"),
    "spaces": "Time  Force\n s  kN\n" + BODY.replace(",", "   ").replace("\n", "\n  "),
    "spaces within names": "# Time (s) Force (kN)\n" + BODY.replace(",", " "),
    "underlined": "Time    Force\ns    kN\n----  -----\n" + BODY.replace(",", " "),
    "Markdown": "| Time (s) | Force (kN) |\n|---|---|\n"
    + "".join(f"| {line.replace(',', ' | ')} |\n" for line in BODY.splitlines()),
    "capitals": "TIME,FORCE\ns,kN\n" + BODY,
    "totals": CLEAN + "\nTotal,1203.75\nEnd of test\n",
    "saved index": ",Time [s],Force [kN]\n0,0,1.5\n1,0.5,-2.25\n2,1,1200.5\n3,2,4\n",
    "scan number": "Scan,Time [s],Force [kN]\n1,0,1.5\n2,0.5,-2.25\n3,1,1200.5\n4,2,4\n",
    "time last": "Force,Time\nkN,s\n1.5,0\n-2.25,0.5\n1200.5,1\n4,2\n",
    "remarks": 'Time [s],Force [kN],Note\n0,1.5,go\n0.5,-2.25,\n1,1200.5,"a; b, c"\n2,4\n',
    "value without a time": CLEAN + ",7\n",
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_gives_values_of_clean_file(write, variant):
    (run,) = read_runs(write(VARIANTS[variant])).runs
    (trace,) = run.traces
    assert_array_equal(trace.time, [0, 0.5, 1, 2])
    assert_array_equal(trace.values, [1.5, -2.25, 1200.5, 4])
    assert (run.time_name.lower(), run.time_unit) == ("time", "s")
    assert (trace.name.lower(), trace.unit) == ("force", "kN")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("unit", ["°C", "µm", "m/s²", "N·m"])
def test_unit_is_preserved_in_each_encoding(write, encoding, unit):
    path = write(f"t,x\ns,{unit}\n{BODY}", encoding=encoding)
    assert read_runs(path).runs[0].traces[0].unit == unit


def test_headerless_table_keeps_first_row(write):
    assert read_runs(write(BODY)).runs[0].traces[0].values[0] == 1.5


def test_parenthesised_qualifier_is_not_unit(write):
    path = write("t,TC (left),TC (right)\n0,1,2\n1,2,3\n2,3,5\n")
    assert read_runs(path, layout="channels").channels == ("TC (left)", "TC (right)")


def test_dropped_content_is_noted(write):
    assert "Total" in read_runs(write(VARIANTS["totals"])).notes[0]
    assert "Note" in read_runs(write(VARIANTS["remarks"])).notes[0]
    assert "no time" in read_runs(write(VARIANTS["value without a time"])).notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("Time,Force\n", "no rows of numbers"),
        (CLEAN.replace("1.5", "about 1.5"), "line 3, column 'Force': 'about 1.5'"),
        (CLEAN.replace("0,1.5", "#REF!,#REF!"), "line 3, column 'Time'"),
        (CLEAN.replace("0,1.5", "start,1.5"), "line 3, column 'Time'"),
        (CLEAN.replace("1200.5", "#DIV/0!"), "line 5, column 'Force'"),
        (CLEAN.replace("1200.5", "inf"), "line 5, column 'Force'.*infinite"),
        (CLEAN.replace("1200.5", "1e200"), "line 5.*too large"),
        (CLEAN.replace("1200.5", "-9999"), "line 5.*missing="),
        (CLEAN.replace("1200.5", "1,200.5"), "line 5: more cells"),
        (CLEAN + BODY, "line 7.*backwards.*run_column="),
        (CLEAN + CLEAN, "line 9, column 'Time'.*run_column="),
        (EUROPEAN.replace(";", ","), "line 3.*decimal="),
        (EUROPEAN.replace("1200,5", "1200.5"), "line 5.*decimal mark"),
        ("t\tx\n0\t1,234\n1\t2,345\n2\t3,456\n", "line 2.*decimal="),
        ("t,x\n0,1\n1,2\n", "too few times"),
        ("t,x\n0,NaN\n1,\n2,NaN\n", "no values"),
        ("t a b\n0 1 2\n1 2 3\n2 4\n3 4 5\n", "line 4: fewer than 3 cells"),
        ('t,x,note\n0,1,\n1,2,"\n2,3,\n3,4,"\n4,5,\n5,6,\n', "line 3: a quote"),
        ("t,x\n" + "".join(f"{i},1\n" for i in range(700)) + "700,1,2\n", "line 702: 3 cells"),
        ("t,x\n0,1\n0,2\n1,3\n1,4\n2,5\n2,6\n", "repeats.*run_column="),
    ],
)
def test_malformed_table_error_names_line_and_cause(write, text, message):
    with pytest.raises(InputError, match=f"run.csv.*{message}"):
        read_runs(write(text))


@pytest.mark.parametrize(("decimal", "expected"), [(",", 1.234), (".", 1234)])
def test_decimal_option_resolves_ambiguous_comma(write, decimal, expected):
    path = write("t\tx\n0\t1,234\n1\t2,345\n2\t3,456\n")
    assert read_runs(path, decimal=decimal).runs[0].traces[0].values[0] == expected


def test_decimal_option_does_not_affect_unambiguous_file(write):
    paths = [write(CLEAN), write(CLEAN.replace(",", ";").replace(".", ","), "commas.csv")]
    assert [run.traces[0].values[0] for run in read_runs(paths, decimal=",").runs] == [1.5, 1.5]


@pytest.mark.parametrize("sentinel", [-9999, "OPEN"])
def test_missing_option_masks_sentinel(write, sentinel):
    runs = read_runs(write(CLEAN.replace("1200.5", str(sentinel))), missing=sentinel)
    assert_array_equal(runs.runs[0].traces[0].values, [1.5, -2.25, np.nan, 4])


@pytest.mark.parametrize(
    "timestamps",
    [
        ["2024-01-31 23:59:59", "2024-01-31 23:59:59.5", "2024-02-01 00:00:01"],
        ["2024-03-31T01:59:59+01:00", "2024-03-31T01:59:59.5+01:00", "2024-03-31T03:00:01+02:00"],
        ["31/01/2024 23:59:59", "31/01/2024 23:59:59.5", "01/02/2024 00:00:01"],
        ["1/31/2024 11:59:59 PM", "1/31/2024 11:59:59.5 PM", "2/1/2024 12:00:01 AM"],
        ["01.02.2024 23:59:59", "01.02.2024 23:59:59,5", "02.02.2024 00:00:01"],
        ["31 Jan 2024 23:59:59", "31 Jan 2024 23:59:59.5", "1 Feb 2024 00:00:01"],
        ["01/02/2024 10:00:00", "01/02/2024 10:00:00.5", "01/02/2024 10:00:02"],
        ["14:59:59", "14:59:59.5", "15:00:01"],
        ["00:00.0", "00:00.5", "00:02.0"],
    ],
)
def test_timestamps_are_converted_to_seconds(write, timestamps):
    (run,) = read_runs(write("When;x\n" + "".join(f"{s};1\n" for s in timestamps))).runs
    assert_array_equal(run.traces[0].time, [0, 0.5, 2])
    assert run.time_unit == "s"


@pytest.mark.parametrize("separator", [",", " "])
def test_separate_date_and_time_columns_cross_midnight(write, separator):
    text = "Date,Time,x\n2024-01-31,23:59:59,1\n2024-02-01,00:00:00,2\n2024-02-01,00:00:01,3\n"
    runs = read_runs(write(text.replace(",", separator)))
    assert_array_equal(runs.runs[0].traces[0].time, [0, 1, 2])


def test_ambiguous_dates_require_date_order(write):
    path = write("Date,x\n01/01/2024,1\n01/02/2024,2\n01/03/2024,3\n")
    with pytest.raises(InputError, match=r"line 3.*date_order="):
        read_runs(path)
    for order, days in [("mdy", [0, 1, 2]), ("dmy", [0, 31, 60])]:
        assert_array_equal(read_runs(path, date_order=order).runs[0].traces[0].time / 86400, days)


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("Time,Force\nSeconds,Newtons", ("Time", "Force", "Newtons")),
        ("Time,10:32\nStrain,Stress", ("Strain", "Stress", "")),
        ("s,F\nmm,N", ("s", "F", "N")),
        ("Time,1", ("Time", "1", "")),
        ("t,T\ns,K", ("t", "T", "K")),
    ],
)
def test_names_row_is_distinguished_from_adjacent_rows(write, header, expected):
    (run,) = read_runs(write(f"{header}\n{BODY}")).runs
    assert (run.time_name, run.traces[0].name, run.traces[0].unit) == expected
