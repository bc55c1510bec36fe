import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bayesval.errors import InputError
from tests.result_builders import align_simulations


def test_input_arrays_are_copied(aligned, runs):
    time, original = np.arange(20.0), runs.copy()
    data = aligned(*runs, time=time)
    runs[:], time[:] = 0, 0
    assert_array_equal(data.reference.values[..., 0], original[0])
    assert_array_equal(data.time, np.arange(20))
    assert data.notes == ()


def test_fast_path_matches_general_path(aligned, runs):
    sides = runs.reshape(2, 3, 10, 2)
    fast, general = aligned(*sides), aligned(*sides, span=(0, 9))
    assert_array_equal(fast.simulation.values, general.simulation.values)
    for name in ("channels", "units", "time_name", "notes"):
        assert getattr(fast, name) == getattr(general, name)
    assert fast.reference.names == general.reference.names


def test_lists_and_integers_are_converted_to_float64(aligned):
    data = aligned([[1, 2, 3], [2, 3, 5]], np.array([1, 2, 4], np.uint8), time=range(3))
    assert data.simulation.values.tolist() == [[[1.0], [2.0], [4.0]]]
    assert data.reference.values.dtype == data.time.dtype == np.float64


def test_list_of_points_is_one_run(aligned):
    data = aligned([(0, 1.0), (2, 3.0), (4, 2.0)], [([0, 1, 4], [0, 1, 4])])
    assert data.simulation.values.ravel().tolist() == [0, 2, 4]


@pytest.mark.parametrize("start", [np.datetime64("2024-01-01"), np.timedelta64(0, "s")])
def test_datetimes_and_durations_are_converted_to_seconds(aligned, runs, start):
    data = aligned(*runs, time=start + np.arange(20) * np.timedelta64(250, "ms"))
    assert_array_equal(data.time, np.arange(20) / 4)
    assert data.time_unit == "s"


def test_value_option_names_or_selects_channels(aligned, runs):
    sides = runs.reshape(2, 3, 10, 2)
    assert aligned(*sides, value=["F", "T"]).channels == ("F", "T")
    assert_array_equal(aligned(*sides, value="channel 1").reference.values, sides[0][..., 1:])
    with pytest.raises(InputError, match="channel 0, channel 1"):
        aligned(*sides, value="F")


@pytest.mark.parametrize("masked", [False, True])
def test_missing_value_is_interpolated_with_note(aligned, runs, masked):
    mask = np.zeros((3, 20), bool)
    mask[1, 5] = True
    reference = np.ma.array(runs[0], mask=mask) if masked else np.where(mask, np.nan, runs[0])
    data = aligned(reference, runs[1])
    assert_allclose(data.reference.values[1, 5, 0], runs[0, 1, [4, 6]].mean())
    assert data.notes == ("Interpolated 1 missing value in reference: run 1.",)


def test_duplicate_runs_are_dropped_from_reference_and_kept_in_simulation(aligned, runs):
    data = aligned(runs[0, [0, 1, 0]], runs[1, [2, 2, 2]])
    assert (len(data.reference.values), len(data.simulation.values)) == (2, 1)
    assert "run 2 = run 0" in data.notes[0]
    assert "3 runs of simulation are identical" in data.notes[1]
    assert len(aligned(runs[0], runs[1, [0, 1, 0]]).simulation.values) == 3


def test_runs_equal_at_one_time_are_not_duplicates(aligned, runs):
    runs[:, :, 10] = 0
    assert aligned(*runs).notes == ()


def make_runs_with_value(index, value):
    array = np.arange(60.0).reshape(3, 20)
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("simulation", "options", "message"),
    [
        ([], {}, "simulation is empty"),
        (None, {}, "simulation must be"),
        (np.ones((0, 20)), {}, "simulation is empty"),
        (np.ones((2, 20, 1, 1)), {}, "simulation must be shaped"),
        (np.ones((3, 19)), {}, "shapes do not match"),
        (np.ones((3, 20, 2)), {}, "number of channels"),
        (np.ones((3, 20), complex), {}, "real numbers"),
        ([[1, 2, 3], [1, 2, 3, 4]], {}, "runs of different lengths"),
        ([["a"] * 20], {}, "real numbers"),
        ((np.arange(20), np.ones(20)), {}, "two runs or one"),
        ([np.c_[:20, :20], np.c_[:20, 1:21]], {}, "looks like its times"),
        ([(np.arange(20), np.ones(19))], {}, r"simulation\[0\] has 20 times"),
        (make_runs_with_value((1, 4), np.inf), {}, "simulation, run 1, index 4.*infinite"),
        (make_runs_with_value(1, np.nan), {}, "simulation, run 1.*all NaN"),
        (make_runs_with_value((1, slice(4, 12)), np.nan), {}, "run 1 has a gap.*max_gap="),
        (
            make_runs_with_value((1, slice(12, 20)), np.nan),
            {},
            r"run 1 covers 0 to 11.*span=\(0, 11\)",
        ),
        (np.ones(20), {"time": np.arange(19)}, "time has 19"),
        (np.ones(20), {"time": -np.arange(20)}, "backwards"),
        (np.ones(20), {"time": np.full(20, np.nan)}, "time must be finite"),
        (np.ones(20), {"time": np.ones((2, 20))}, "time must be"),
        (np.ones(20), {"time": "Time"}, "arrays have no columns"),
        (np.ones(20), {"span": (5, 1)}, "span must start"),
        (np.ones(20), {"span": 5}, "span must be two"),
        (np.ones(20), {"span": (30, 40)}, "does not overlap"),
        (np.ones(20), {"span": (0, 1)}, "too few times"),
        (np.ones(20), {"max_gap": -1}, "max_gap"),
        (np.ones(20), {"layout": "wide"}, "layout must be 'runs' or 'channels'"),
        (np.broadcast_to(1.0, (1001, 20)), {}, "runs in simulation.*limit"),
        (np.broadcast_to(1.0, (1000, 2_000_000)), {}, "values in simulation.*limit"),
    ],
)
def test_invalid_input_raises_specific_error(aligned, runs, simulation, options, message):
    with pytest.raises(InputError, match=message):
        aligned(runs[0], simulation, **options)


def test_two_times_raise_too_few_times(aligned):
    with pytest.raises(InputError, match="too few times"):
        aligned([[1, 2], [3, 4]], [[1, 2], [3, 5]])


@pytest.mark.parametrize("value", [0.0, np.nan])
def test_peak_memory_is_about_one_copy_of_input(value):
    sides = np.random.default_rng(0).normal(size=(2, 30, 20_000))
    sides[0, 3, 500] = value
    tracemalloc.start()
    align_simulations(sides[0], {"simulation": sides[1]})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.25 * sides.nbytes


def test_array_input_imports_no_heavy_library():
    script = (
        "import sys; from tests.result_builders import align_simulations;"
        "align_simulations([[1, 2, 3, 4]], {'a': [[1, float('nan'), 3, 5]], 'b': [1, 2, 3, 4]});"
        "print({'pandas', 'xarray', 'pint', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
