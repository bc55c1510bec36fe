"""Alignment of spans, gaps, channels, units and duplicate runs."""

import argparse
import ast
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bayesval.cli import options as cli
from bayesval.data.units import convert_values, is_different_unit
from bayesval.errors import InputError
from bayesval.io.reading import read_runs
from tests.result_builders import align_simulations

TIME = np.arange(101.0)


def make_linear_run(time):
    """Return one run that linear interpolation recovers exactly."""
    time = np.asarray(time, float)
    return [(time, 2 * time)]


def parse_cli_options(text):
    parser = argparse.ArgumentParser()
    cli.add_common_flags(parser)
    return cli.get_option_keywords(parser.parse_args(shlex.split(text)))


def test_candidates_are_aligned_independently():
    first, second = align_simulations(
        make_linear_run(TIME),
        {"a": make_linear_run(np.linspace(0, 95.5, 37)), "b": make_linear_run(TIME[1:])},
    )
    assert_array_equal(first.time, TIME[:96])
    assert_array_equal(second.time, TIME[1:])
    assert_allclose(first.simulation.values.ravel(), 2 * first.time)
    assert (len(first.omissions), len(second.omissions)) == (1, 0)


def test_grid_is_independent_of_run_order(aligned):
    reference = (
        make_linear_run(TIME)
        + make_linear_run(TIME[::2])
        + make_linear_run(np.linspace(0, 100, 101) ** 2 / 100)
    )
    assert_array_equal(
        aligned(reference, make_linear_run(TIME)).time,
        aligned(reference[::-1], make_linear_run(TIME)).time,
    )


@pytest.mark.parametrize("time", [TIME, TIME / 3e7 - 1e-6, TIME / 7 + 1.7e9])
def test_truncated_simulation_error_suggests_usable_span(aligned, time):
    with pytest.raises(InputError, match=r"simulation\[0\] covers") as error:
        aligned(make_linear_run(time), make_linear_run(time[:60]))
    options = parse_cli_options(
        re.search(r"--span \S+ \S+", error.value.message.render("shell"))[0]
    )
    assert_array_equal(
        aligned(make_linear_run(time), make_linear_run(time[:60]), **options).time, time[:60]
    )
    span = ast.literal_eval(str(error.value).partition("span=")[2])
    assert span == (time[0], time[59])


def test_much_longer_simulation_adds_note(aligned):
    assert any(
        "0 to 1000" in note
        for note in aligned(make_linear_run(TIME), make_linear_run(range(1001))).notes
    )


def test_truncated_simulation_is_rejected_with_wide_span(aligned):
    with pytest.raises(InputError, match="59%"):
        aligned(make_linear_run(TIME), make_linear_run(TIME[:60]), span=(0, 1000))


def test_disjoint_runs_align_with_start_origin(aligned):
    for sides in [
        (make_linear_run(TIME), make_linear_run(TIME + 500)),
        (make_linear_run(TIME) + make_linear_run(TIME + 500), make_linear_run(TIME)),
    ]:
        with pytest.raises(InputError, match=r"not overlap.*origin='start'"):
            aligned(*sides)
        assert_array_equal(aligned(*sides, origin="start").time, TIME)


def test_overlapping_timestamps_require_origin(aligned):
    stamps = pd.date_range("2024-01-01", periods=101, freq="s")
    sides = pd.Series(TIME, stamps), pd.Series(TIME[5:], stamps[5:])
    with pytest.raises(InputError, match=r"origin='start'.*origin='clock'"):
        aligned(*sides)
    for origin, offset in [("clock", 0), ("start", 5)]:
        data = aligned(*sides, origin=origin)
        assert_allclose(data.simulation.values - data.reference.values, offset)


def test_long_gap_is_interpolated_only_with_max_gap(aligned):
    sides = (
        make_linear_run(TIME),
        make_linear_run(np.delete(TIME, [*range(20, 30), *range(31, 50)])),
    )
    with pytest.raises(InputError, match="gap in value, with no values from 30 to 50") as error:
        aligned(*sides)
    options = parse_cli_options(re.search(r"--max-gap \S+", error.value.message.render("shell"))[0])
    assert_allclose(aligned(*sides, **options).simulation.values.ravel(), 2 * TIME)
    assert aligned(*sides, span=(50, 100)).time.size == 51


def test_dropout_in_single_reference_run_is_rejected(aligned):
    with pytest.raises(InputError, match="reference has a gap"):
        aligned(np.where((TIME > 20) & (TIME < 80), np.nan, TIME), TIME)


def test_reference_pause_is_recorded_as_omission(aligned):
    data = aligned(make_linear_run(np.delete(TIME, range(20, 50))), make_linear_run(TIME))
    assert "19 to 50" in data.omissions[0]
    assert data.omissions[0].endswith("--max-gap 31.3 (max_gap=31.3 in Python).")


def test_omission_suggests_span_without_exponent_or_trailing_zero(aligned):
    time = TIME / 2**20
    (omission,) = aligned(make_linear_run(time), make_linear_run(time[:97])).omissions
    end = "0.000091552734375"  # 96 / 2**20
    assert omission.endswith(f"--span 0 {end} (span=(0, {end}) in Python).")


@pytest.mark.parametrize("time", [TIME[::10], [0, *np.geomspace(1e-6, 100, 40)]])
def test_coarse_and_adaptive_steps_are_not_gaps(aligned, time):
    assert_allclose(
        aligned(make_linear_run(TIME), make_linear_run(time)).simulation.values.ravel(), 2 * TIME
    )


def test_repeated_time_is_treated_as_jump(aligned):
    jump = [([0, 2, 2, 4], [0, 2, 10, 12])]
    assert aligned(make_linear_run(range(5)), jump).simulation.values.ravel().tolist() == [
        0,
        1,
        10,
        11,
        12,
    ]
    assert aligned(jump, make_linear_run(range(5))).reference.values.ravel().tolist() == [0, 10, 12]


def test_channels_with_different_rates_and_lengths_are_aligned(table, write, aligned):
    slow_values = [3 * t if t % 10 == 0 and t <= 90 else "" for t in TIME]
    shared_clock = table("shared.csv", "t,F [N],T [K]", TIME, 2 * TIME, slow_values)
    rows = [f"{t},{2 * t}," + (f"{10 * t},{30 * t}" if t <= 10 else ",") for t in TIME]
    separate_clocks = write("Time,F [N],Time,T [K]\n" + "\n".join(rows), "separate.csv")
    data = aligned(shared_clock, separate_clocks)
    for side in (data.reference, data.simulation):
        assert_allclose(side.values[0], np.outer(TIME[:91], [2, 3]))
    assert_array_equal(aligned(shared_clock, separate_clocks, value="T").time, TIME[:91:10])


def test_time_option_selects_another_abscissa(table, aligned):
    reference = table("a.csv", "Time,Temp [K],Mass", TIME, 300 + TIME, 2 * TIME)
    simulation = table("b.csv", "T [°C],Mass", 26.85 + TIME, 2 * TIME)
    with pytest.raises(InputError, match="time="):
        aligned(reference, simulation, value="Mass")
    data = aligned(reference, simulation, time="Temp=T")
    assert (data.time_name, data.time_unit, data.time.size) == ("Temp", "K", 101)
    assert_allclose(data.simulation.values, data.reference.values, atol=1e-9)


@pytest.fixture
def candidate_files(table):
    return table("test.csv", "t,MLR", TIME, TIME), {
        "plain": table("plain.csv", "Time,mlr", TIME, TIME + 1),
        "split": table("split.csv", "Time,MLR_Gas,MLR_All", TIME, TIME + 2, TIME + 3),
    }


@pytest.mark.parametrize("value", ["MLR=MLR_All", "MLR_All"])
def test_value_option_matches_differently_named_columns(candidate_files, value):
    datasets = align_simulations(*candidate_files, value=value)
    assert [data.simulation.values[0, 0, 0] for data in datasets] == [1, 3]
    assert any("MLR with MLR_All" in note for note in datasets[1].notes)


@pytest.mark.parametrize("value", [None, "MLR", "MLR_Al", "MLR=MLR_Al"])
def test_missing_column_error_lists_available_columns(candidate_files, value):
    with pytest.raises(InputError, match="MLR_Gas, MLR_All"):
        align_simulations(*candidate_files, value=value)


def test_single_column_does_not_substitute_for_another_channel(table, aligned):
    reference = table("a.csv", "t,F,T", TIME, TIME, -TIME)
    simulation = table("b.csv", "t,F", TIME, TIME)
    with pytest.raises(InputError, match=r"b\.csv has no column 'T'"):
        aligned(reference, simulation, value="T")
    with pytest.raises(InputError, match=r"b\.csv has no channel T"):
        aligned(reference, simulation, layout="channels")


def test_wildcard_patterns_pair_columns_by_matched_text(table, aligned):
    reference = table("a.csv", "t,TC_1,TC_2,TC_B,P", TIME, TIME, -TIME, TIME, TIME)
    simulation = table("b.csv", "t,T2,T1", TIME, -TIME, TIME)
    data = aligned(reference, simulation, value="TC_[1-9]=T?")
    assert data.channels == ("TC_1", "TC_2")
    assert_array_equal(data.simulation.values, data.reference.values)


def test_files_of_different_quantities_are_rejected_as_runs(table):
    paths = [table(f"{name}.csv", f"t,{name}", TIME, TIME) for name in ("Mass", "Temp")]
    with pytest.raises(InputError, match=r"'Mass' but .* 'Temp'.*value='Mass=Temp'"):
        read_runs(paths)
    assert read_runs(paths, value="Mass=Temp").channels == ("Mass",)


def test_replicated_reference_files_imply_channel_layout(table, aligned):
    paths = [table(f"{i}.csv", "t,A,B", TIME, TIME + i, -TIME) for i in range(3)]
    assert aligned(paths[:2], paths[2]).channels == ("A", "B")


@pytest.mark.parametrize(
    ("unit", "target", "expected"),
    [
        ("ms", "s", 0.002),
        ("MS", "S", 0.002),
        ("°C", "K", 275.15),
        ("deg C", "K", 275.15),
        ("C", "F", 35.6),
        ("kg/m2/s", "g/(m² s)", 2000),
        ("kW/m2K", "W m-2 K-1", 2000),
        ("kNm", "N·m", 2000),
        ("N/mm2", "MPA", 2),
        ("kn", "N", 2000),
        ("µε", "%", 0.0002),
        ("%", "-", 0.02),
        ("g", "m/s^2", 19.6133),
        ("rpm", "rad/s", np.pi / 15),
    ],
)
def test_unit_conversion_gives_expected_value(unit, target, expected):
    assert_allclose(convert_values(np.array(2.0), unit, target, "x"), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("unit", "target"),
    [("g", "s"), ("rpm", "Hz"), ("dB", "%"), ("counts", "V"), ("9^9^9^9", "m"), ("m//(", "m")],
)
def test_incompatible_or_malformed_units_are_rejected(unit, target):
    with pytest.raises(InputError, match="cannot be converted"):
        convert_values(np.ones(1), unit, target, "x")


def test_equivalent_unit_notations_are_not_different():
    assert not any(
        is_different_unit("g/m2/s", unit) for unit in ["g/s/m²", "g m-2 s-1", "g/(m^2*s)"]
    )
    assert is_different_unit("mW", "MW")


@pytest.mark.parametrize("header", ["t [ms],F [N]", "time_ms,F_N"])
def test_simulation_is_converted_to_reference_units(table, aligned, header):
    reference = table("a.csv", "t [s],F_kN", TIME, TIME)
    data = aligned(reference, table("b.csv", header, 1000 * TIME, 1000 * TIME))
    assert_allclose(data.simulation.values.ravel(), TIME)
    assert (data.time_unit, data.units) == ("s", ("kN",))
    assert "Converted from N to kN (× 0.001): F_kN." in data.notes


def test_simulation_units_override_wrong_label(table, aligned):
    sides = table("a.csv", "t,m\ns,g", TIME, TIME), table("b.csv", "t,m\ng,", TIME, TIME)
    with pytest.raises(InputError, match=r"b\.csv.*simulation_units="):
        aligned(*sides)
    data = aligned(*sides, **parse_cli_options("--simulation-units t=s m=kg"))
    assert_allclose(data.simulation.values.ravel(), 1000 * TIME)
    with pytest.raises(InputError, match="no column 'mass'"):
        aligned(*sides, simulation_units={"mass": "kg"})


def test_duplicate_file_counts_as_one_run(table, write, aligned):
    first, second = (table(f"{i}.csv", "t,x", TIME, TIME + i) for i in range(2))
    resaved = write(first.read_text().replace(",", ";"), "copy.csv")
    data = aligned([first, second, resaved, second], make_linear_run(TIME))
    assert data.reference.names == ("0", "1")
    assert "Counted identical runs of reference once: copy = 0, 1 (2) = 1." in data.notes


def test_cli_keywords_contain_only_specified_options():
    assert parse_cli_options("") == {}
    assert parse_cli_options("--value a b --value c --missing -9999") == {
        "value": ["a", "b", "c"],
        "missing": ["-9999"],
    }
