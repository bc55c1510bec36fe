"""Non-monotonic abscissae, and the preprocessing of runs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayesval as bv
from bayesval.errors import InputError
from bayesval.io.reading import read_runs

TIME = np.arange(101.0)


def read_curve(table, header, *columns, **options):
    trace = read_runs(table("a.csv", header, *columns), **options).runs[0].traces[0]
    return trace.time, trace.values


@pytest.mark.parametrize("seed", range(6))
def test_noisy_abscissa_gives_unbiased_curve(table, aligned, seed):
    rng, strain = np.random.default_rng(seed), np.linspace(0, 10, 3000)
    sign = -1 if seed % 2 else 1  # strain decreases in compression
    paths = [
        table(f"{k}.csv", "Strain,Stress", sign * (strain + rng.normal(0, 0.01, 3000)), 3 * strain)
        for k in range(3)
    ]
    simulation = table("model.csv", "Strain,Stress", [-11, 11], [-33 * sign, 33 * sign])
    data = aligned(paths, simulation, time="Strain")
    error = data.reference.values - data.simulation.values
    assert not data.omissions
    assert np.abs(error).max() < 3 * 6 * 0.01
    assert abs(error.mean()) < 3 * 0.01 / 10  # a running maximum would have a much larger bias


def test_unloading_rows_are_dropped(table):
    loading = np.arange(2001.0)
    strain = np.r_[
        loading[:1001], 999 - loading[:30], 971 + loading[:29], loading[1001:], 1995, 1990, 3
    ]
    stress = np.r_[loading[:1001], np.zeros(59), loading[1001:], 0, 0, 0]
    assert_array_equal(read_curve(table, "Strain,Stress", strain, stress), [loading, loading])


def test_loop_error_suggests_along_and_time_column(table):
    angle = np.sin(TIME / 16)
    with pytest.raises(InputError, match=r"line 28.*Angle turns back.*along=.*such as Time"):
        read_curve(table, "Time,Angle,Torque", TIME, angle, TIME, time="Angle")


def test_repeated_abscissa_is_averaged_but_repeated_time_is_kept(table):
    columns = [0, 1, 1, 2, 3, 3, 3], [0, 1, 3, 4, 5, "", 7]
    assert_array_equal(read_curve(table, "Height,T", *columns), [[0, 1, 2, 3], [0, 2, 4, 6]])
    assert read_curve(table, "Time,T", *columns)[1].size == 7


def test_labelled_repeats_require_run_column(table):
    columns = TIME.repeat(2), ["A", "B"] * 101, np.arange(202)
    with pytest.raises(InputError, match="run_column="):
        read_curve(table, "Height,Batch,T", *columns)
    assert_array_equal(
        read_curve(table, "Height,Batch,T", *columns, run_column="Batch")[1], 2 * TIME
    )


@pytest.mark.parametrize("header", ["Time,F", "Iteration,F", ""])
def test_restart_replaces_overlapping_rows(table, header):
    time = np.r_[TIME[:60], TIME[40:80], TIME[70:]]
    actual = read_curve(table, header, time, np.repeat([1, 2, 3], [60, 40, 31]))
    assert_array_equal(actual, [TIME, np.repeat([1, 2, 3], [40, 30, 31])])


@pytest.mark.parametrize(
    "time",
    [
        np.r_[TIME, TIME[1:], 101],  # a second run
        np.r_[TIME[:60], 16, TIME[61:]],  # a mistyped value
        np.r_[TIME[:60], 600, TIME[61:]],
        np.r_[TIME, TIME[40:60]],  # the later rows end before the earlier ones
        [f"2024-10-27 0{1 + k // 60}:{k % 60:02}" for k in [*range(120), *range(60, 180)]],
    ],
)
def test_other_backward_steps_are_rejected(table, time):
    with pytest.raises(InputError, match="backwards"):
        read_curve(table, "Time,F", time, np.ones(len(time)))


def test_two_points_suffice_for_simulation_but_not_reference(aligned):
    ramp, line = [(TIME, TIME)], [([0, 100], [0, 100])]
    assert_allclose(aligned(ramp, line).simulation.values.ravel(), TIME)
    with pytest.raises(InputError, match="too few times"):
        aligned(line, ramp)


@pytest.mark.parametrize("options", [{"value": ["x", "F"]}, {"time": "x"}, {}])
def test_loops_are_aligned_by_arc_length(table, aligned, options):
    """A range-scaled ellipse is a circle, whose arc length is its angle at any sampling rate."""
    uneven_angle, even_angle = (
        2 * np.pi * np.linspace(0, 1, 900) ** 3,
        np.linspace(0, 2 * np.pi, 400),
    )
    noise = np.random.default_rng(0).normal(0, 0.002, 900)
    reference = table(
        "a.csv",
        "t,x [mm],F [kN]",
        range(900),
        5 * np.cos(uneven_angle),
        np.sin(uneven_angle) + noise,
    )
    simulation = table(
        "b.csv", "x [m],F [N]", 0.005 * np.cos(even_angle), 1000 * np.sin(even_angle)
    )
    data = aligned(reference, simulation, along="arc", **options)
    angle = data.time * 2 * np.pi / 100
    assert (data.time_name, data.time_unit, data.omissions) == ("arc length", "%", ())
    for side in data.values:
        assert_allclose(side[0] / [5, 1], np.c_[np.cos(angle), np.sin(angle)], atol=0.02)


@pytest.mark.parametrize("channels", [["x", "F"], ["F", "x"]])
def test_arc_length_keeps_both_values_of_a_jump_in_every_channel(table, aligned, channels):
    time = np.r_[0:51, 50:101]
    x = time + np.repeat([0, 100], 51)
    columns = {"x": x, "F": 3 * x}  # a straight path, with half of its length in the jump
    path = table("a.csv", ",".join(["t", *channels]), time, *map(columns.get, channels))
    data = aligned(path, path, along="arc", layout="channels")
    for index, channel in enumerate(data.channels):
        expected = data.time / 100 * columns[channel][-1]
        assert_allclose(data.reference.values[0, :, index], expected, atol=1e-9)


def test_cycles_of_different_lengths_are_aligned_in_percent(table, aligned):
    strides = [(t := np.linspace(k, 2 * k, 50 * k + 1), np.sin(t / k - 1) * k) for k in (1, 2, 3)]
    simulation = table("b.csv", "Gait [%],value", TIME, np.sin(TIME / 100))
    data = aligned(strides, simulation, along="cycle")
    assert_allclose(data.time, TIME, atol=1e-12)
    assert_allclose(
        data.reference.values[..., 0], np.outer([1, 2, 3], np.sin(TIME / 100)), atol=1e-4
    )


def test_normalise_divides_by_first_value(table, aligned):
    mass_fraction = 1 - TIME / 200
    references = [
        table(f"{m}.csv", "t,m [mg],T [K]", TIME, m * mass_fraction, 300 + TIME + m) for m in (4, 7)
    ]
    simulation = table("model.csv", "t,m [%],T [°C]", TIME, 100 * mass_fraction, 26.85 + TIME)
    data = aligned(references, simulation, normalise="m")
    assert data.units == ("-", "K")
    assert_allclose(np.vstack(data.values)[..., 0], [mass_fraction] * 3)
    assert_allclose(data.simulation.values[0, :, 1], 300 + TIME)
    for options, message in [({"normalise": "x"}, "'x'"), ({"baseline": True}, "near zero")]:
        with pytest.raises(InputError, match=message):
            aligned(references, simulation, **{"normalise": "m"} | options)


def test_baseline_is_subtracted_from_each_run(aligned):
    time = TIME - 10
    pulse, ripple = time.clip(0), (-1) ** TIME * (time < 0)
    references, simulation = (
        [(time, k * pulse + ripple + 5 * k) for k in (1, 2)],
        [(TIME, TIME + 9)],
    )
    data = aligned(references, simulation, baseline=(-10, -1), span=(0, 90))
    assert_allclose(np.vstack(data.values)[..., 0], np.outer([1, 2, 1], TIME[:91]))
    assert (
        aligned(references, simulation, baseline=True, span=(0, 90)).reference.values[0, 0, 0] == -1
    )
    with pytest.raises(InputError, match=r"baseline.*no value from -30 to -20"):
        aligned(references, simulation, baseline=(-30, -20))


@pytest.mark.parametrize("value", [None, "T"])
def test_redundant_sensors_are_averaged(table, aligned, value):
    reference = table("a.csv", "t,TC_1 [K],TC_2 [°C]", TIME, 300 + TIME, [*(28.85 + TIME[:-1]), ""])
    simulation = table("b.csv", "t,T [K]", TIME, 301 + TIME)
    data = aligned(reference, simulation, combine={"T": "TC_*"}, value=value)
    assert (data.channels, data.time[-1]) == (("T",), 99)
    assert_allclose(data.reference.values, data.simulation.values)


@pytest.mark.parametrize(("unit", "period"), [("deg", 360), ("rad", 2 * np.pi)])
def test_angles_are_unwrapped(table, aligned, unit, period):
    angle = period * (TIME / 40 - 0.001)
    representations = angle % period, (angle + period / 2) % period - period / 2 + 1e-9, angle
    *references, simulation = (
        table(f"{k}.csv", f"t,a [{unit}]", TIME, values) for k, values in enumerate(representations)
    )
    data = aligned(references, simulation)
    assert_allclose(np.vstack(data.values)[..., 0], [angle + period] * 3, atol=1e-8)
    assert_array_equal(
        aligned(references, simulation, unwrap=False).reference.values[0, :, 0], representations[0]
    )
    step = table("step.csv", f"t,a [{unit}]", TIME, (TIME > 50) * 0.6 * period)
    assert aligned(step, step).reference.values.max() == 0.6 * period


def test_saved_result_records_preparation_steps(table, tmp_path):
    rng = np.random.default_rng(0)
    paths = [
        table(f"{k}.csv", "t,A,B", TIME * (1 + k), *(TIME + rng.normal(9, 1, (2, 101))))
        for k in range(4)
    ]
    steps = {"combine": {"T": ["A", "B"]}, "baseline": (0, 10), "along": "cycle"}
    bv.validate(paths[:3], paths[3], encoding={"reference": "utf-8"}, **steps).save(
        tmp_path / "r.nc"
    )
    result = bv.load(tmp_path / "r.nc")
    for phrase in "mean of A, B", "Zeroed each run on its mean from 0 to 10 %", "0 to 100%":
        assert any(phrase in note for note in result.notes)
    assert result.analysis.options.combine == steps["combine"]
