"""Unit notations, and the rejection of ambiguous or inconsistent units."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesval.data.units import convert_values
from bayesval.errors import InputError
from bayesval.io.samples import read_samples

TIME = np.arange(21.0)


@pytest.fixture
def write_sides(table):
    def write_files(reference_header, simulation_header, measured=TIME, simulated=TIME):
        return (
            table("a.csv", f"t,{reference_header}", TIME, measured),
            table("b.csv", f"t,{simulation_header}", TIME, simulated),
        )

    return write_files


@pytest.mark.parametrize(
    ("unit", "target", "factor"),
    [
        ("MWatt", "W", 1e6),
        ("mWatt", "W", 1e-3),
        ("MPascal", "Pa", 1e6),
        ("KOhm", "ohm", 1e3),
        ("MOhm", "Ohms", 1e6),
        ("Millimeters", "m", 1e-3),
        ("Grad", "rad", np.pi / 180),
        ("Grad C", "°C", 1),
        ("Volt", "mV", 1e3),
        ("VOLTS", "V", 1),
        ("Amps", "mA", 1e3),
        ("Amp", "A", 1),
        ("Nmm", "Nm", 1e-3),
        ("kN-m", "N·m", 1e3),
        ("Ns/m", "kg/s", 1),
        ("mPas", "Pa s", 1e-3),
        ("W/mK", "mW/(m K)", 1e3),
        ("W/(mK)", "W/m/K", 1),
        ("W/m°C", "W/cmK", 0.01),
        ("J/kgK", "J/(g K)", 1e-3),
        ("kJ/kg°C", "J/kgK", 1e3),
        ("mK", "K", 1e-3),
        ("°C/min", "K/s", 1 / 60),
        ("ft-lb", "Nm", 0.3048 * 0.45359237 * 9.80665),
        ("lb", "kg", 0.45359237),
        ("tonne", "kg", 1e3),
        ("mAh", "Ah", 1e-3),
    ],
)
def test_unit_notation_converts_by_expected_factor(unit, target, factor):
    assert_allclose(convert_values(np.array(2.0), unit, target, "x"), 2 * factor, rtol=1e-12)


@pytest.mark.parametrize(
    ("unit", "target"),
    [
        ("ton", "kg"),
        ("kg", "Tons"),
        ("gal/min", "l/s"),
        ("grad", "rad"),
        ("MWATT", "W"),
        ("Mm", "m"),
    ],
)
def test_ambiguous_unit_is_rejected(unit, target):
    with pytest.raises(InputError, match="may mean"):
        convert_values(np.ones(1), unit, target, "x")


def test_name_suffix_is_unit_only_if_unambiguous(write_sides, aligned):
    data = aligned(*write_sides("F_kN_left", "F_N_left", simulated=1000 * TIME))
    assert_allclose(data.simulation.values.ravel(), TIME)
    for names in ("x_in", "x_out"), ("T_in", "T [K]"), ("TC_A", "T [K]"), ("e [%]", "true strain"):
        assert_allclose(aligned(*write_sides(*names)).simulation.values.ravel(), TIME)
    with pytest.raises(InputError, match="'in' of 'x_in' may or may not"):
        aligned(*write_sides("x [mm]", "x_in"))
    data = aligned(*write_sides("x [mm]", "x_in"), simulation_units={"x_in": "in"})
    assert_allclose(data.simulation.values.ravel(), 25.4 * TIME)


def test_temperature_difference_converts_without_offset(write_sides, aligned):
    for names in ("dT [°C]", "dT [K]"), ("Temperature rise [K]", "T [°C]"), ("ΔT [K]", "ΔT [degC]"):
        assert_allclose(aligned(*write_sides(*names)).simulation.values.ravel(), TIME)
    assert_allclose(
        aligned(*write_sides("dT [K]", "dT [°F]")).simulation.values.ravel(), TIME / 1.8
    )
    for names in ("T [°C]", "T [K]"), ("T [K]", "T [°C]"):
        with pytest.raises(InputError, match="only as a difference"):
            aligned(*write_sides(*names))
    cryogenic = aligned(*write_sides("T [°C]", "T [K]", TIME - 196.15, TIME + 77))
    assert_allclose(cryogenic.simulation.values, cryogenic.reference.values)
    assert "Converted from K to °C (- 273.15): T." in cryogenic.notes


@pytest.mark.parametrize(
    ("unit", "simulated", "true_unit"),
    [("kN", 1000 * TIME, "N"), ("%", TIME / 100, "-"), ("°C", TIME + 273.15, "K")],
)
def test_missing_unit_is_rejected_for_mismatched_magnitude(
    write_sides, aligned, unit, simulated, true_unit
):
    paths = write_sides(f"y [{unit}]", "y", simulated=simulated)
    with pytest.raises(InputError, match=r"has no unit.*simulation_units="):
        aligned(*paths)
    data = aligned(*paths, simulation_units={"y": true_unit})
    assert_allclose(data.simulation.values.ravel(), TIME, atol=1e-12)
    assert aligned(*write_sides(f"y [{unit}]", "y", simulated=3 * TIME)).units == (unit,)


def test_missing_time_unit_is_rejected_for_mismatched_duration(table, aligned):
    with pytest.raises(InputError, match="t has no unit"):
        aligned(table("a.csv", "t [s],y", TIME, TIME), table("b.csv", "t,y", TIME * 1000, TIME))


def test_static_samples_are_converted_to_reference_unit(write):
    paths = write("Force_kN\n1\n2\n3\n", "a.csv"), write("Force_N\n1500\n2500\n", "b.csv")
    _, simulated = read_samples(*paths)
    assert (simulated.values.tolist(), simulated.unit) == ([1.5, 2.5], "kN")
    assert simulated.notes == ("Converted from N to kN (× 0.001): Force_kN.",)
    assert read_samples(*paths, units=(None, {"Force_N": "kN"}))[1].values[0] == 1500


@pytest.mark.parametrize(("unit", "target"), [("MA", "A"), ("ML", "L")])
def test_uppercase_m_prefix_is_ambiguous(unit, target):
    with pytest.raises(InputError, match="milli or mega"):
        convert_values(np.ones(1), unit, target, "I")
