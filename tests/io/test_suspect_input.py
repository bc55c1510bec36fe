"""Input that would silently give a wrong result: swapped axes, sentinels, ineffective options."""

import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

from bayesval.data.spikes import reject_spikes
from bayesval.errors import InputError
from bayesval.io.reading import read_runs
from bayesval.io.samples import read_samples


def make_sine_runs(run_count, time_count, noise=0.05, seed=0):
    rng = np.random.default_rng(seed)
    offsets = rng.normal(0, noise, (run_count, 1))
    signal = np.sin(np.linspace(0, 7, time_count))
    return signal + offsets + rng.normal(0, noise, (run_count, time_count))


@pytest.mark.parametrize("shape", [(5, 1000), (1, 300), (3, 20), (40, 40), (200, 50)])
@pytest.mark.parametrize("has_times", [False, True])
@pytest.mark.parametrize(
    "convert", [np.asarray, xr.DataArray, lambda array: np.dstack([array, -array])]
)
def test_transposed_array_raises(aligned, shape, has_times, convert):
    reference, simulation = make_sine_runs(*shape), -make_sine_runs(*shape, seed=1)
    options = {"time": np.arange(shape[1])} if has_times else {}
    assert (
        len(aligned(convert(reference), convert(simulation), **options).reference.values)
        == shape[0]
    )
    with pytest.raises(InputError, match=r"reference looks transposed.*\.T"):
        aligned(convert(reference.T), convert(simulation.T), **options)


@pytest.mark.parametrize("noise", [0.001, 1, 100])
def test_very_tall_array_raises_at_any_noise_level(aligned, noise):
    with pytest.raises(InputError, match="transposed"):
        aligned(make_sine_runs(5, 1000, noise).T, make_sine_runs(5, 1000).T)


def test_transposed_channels_and_array_files_raise(aligned, tmp_path):
    array = np.stack([make_sine_runs(5, 60, seed=seed) for seed in range(4)], axis=1)
    with pytest.raises(InputError, match="60 channels of 4 times"):
        aligned(array, array)
    np.save(tmp_path / "tall.npy", make_sine_runs(5, 1000).T)
    np.savez(tmp_path / "square.npz", time=np.arange(40), force=make_sine_runs(40, 40).T)
    for name in "tall.npy", "square.npz":
        with pytest.raises(InputError, match=f"{name}.*transposed"):
            read_runs(tmp_path / name)


def test_parameter_sweep_is_accepted_with_time_option(aligned):
    sweep = np.linspace(1, 2, 200)[:, None] * make_sine_runs(1, 50)
    assert len(aligned(make_sine_runs(3, 50), sweep, time=np.arange(50)).simulation.values) == 200


@pytest.mark.parametrize("code", [9999, -999, 32767, 1e30, 4321.5])
@pytest.mark.parametrize("rows", [[70], [0], [199], [70, 71, 72, 73], [70, 72], [20, 90, 150]])
@pytest.mark.parametrize("run_count", [1, 4])
def test_sentinel_raises_unless_listed_in_missing(aligned, code, rows, run_count):
    reference, simulation = (
        20 + 10 * make_sine_runs(run_count, 200),
        20 + 10 * make_sine_runs(3, 200, seed=1),
    )
    for run in range(run_count):
        reference[run, np.add(rows, 9 * run) % 200] = code
    with pytest.raises(InputError, match=r"reference.* index \d+.*missing="):
        aligned(reference, simulation)
    with pytest.raises(InputError, match="missing="):
        aligned(reference, simulation, missing=-1)
    assert aligned(reference, simulation, missing=code, span=(1, 198)).reference.values.max() < 40
    assert code in aligned(reference, simulation, missing="none").reference.values
    assert code in aligned(simulation, reference).simulation.values


def test_common_sentinel_raises_over_long_interval(aligned):
    reference = make_sine_runs(3, 200)
    reference[1, 50:120] = 32767
    with pytest.raises(InputError, match=r"run 1, index 50.*missing="):
        aligned(reference, make_sine_runs(3, 200))


def test_sentinel_error_quotes_unconverted_value(table, aligned):
    time, values = np.arange(200), make_sine_runs(3, 200)
    values[1] *= 1000
    values[1, 50], values[1, 120] = 7777777, -999999
    units = ["kN", "N", "kN"]
    paths = [table(f"{i}.csv", f"t,F [{units[i]}]", time, values[i]) for i in range(3)]
    with pytest.raises(InputError, match=r"1\.csv, line 52, F: 7777777.*missing="):
        aligned(paths, values[0], missing=-999999)
    with pytest.raises(InputError, match=r"1\.csv, line 122.*-999999.*missing="):
        aligned(paths, values[0], missing=7777777)
    assert aligned(paths, values[0], missing=-999999, span=(60, 199)).reference.values.max() < 2
    accepted_runs = read_runs(paths, missing=[-999999, "none"])
    assert aligned(accepted_runs, values[0]).reference.values.max() == pytest.approx(7777.777)


@pytest.mark.parametrize("code", [-999.9, 1e30])
def test_sentinel_matches_in_single_precision(aligned, code):
    reference = make_sine_runs(3, 50).astype(np.float32)
    reference[1, 9] = code
    assert (
        np.abs(aligned(reference, make_sine_runs(3, 50), missing=code).reference.values).max() < 2
    )


def test_physical_transients_are_not_sentinels(aligned):
    shared, pulse, impact, step, start = (
        make_sine_runs(run_count, 200) for run_count in (4, 4, 1, 1, 1)
    )
    shared[range(4), [100, 102, 99, 100]] += [500, 300, 700, 450]
    pulse[0, 98:103] += [30, 200, 500, 250, 60]
    impact[0, 100:] += 500 * 0.5 ** np.arange(100)
    step[0, 100:] += 500
    start = np.where(np.arange(200), start + 500, 0)
    flicker = np.where(np.arange(200) == 80, 20.1, 20.0)[None]
    for reference in shared, pulse, impact, step, start, flicker:
        assert_array_equal(
            aligned(reference, make_sine_runs(2, 200)).reference.values[..., 0], reference
        )


@pytest.mark.parametrize(
    ("shape", "draw_count"), [((5, 400_000), 2), ((5, 300), 100), ((1, 2000), 100)]
)
def test_heavy_tailed_noise_is_not_sentinel(aligned, shape, draw_count):
    rng = np.random.default_rng(0)
    for _ in range(draw_count):
        noise = rng.standard_t(3, shape)
        assert_array_equal(aligned(noise, noise[0]).reference.values[..., 0], noise)


def test_real_measurements_have_no_sentinels(real_data):
    paths = [path for path in real_data.rglob("*.csv") if "Results" not in str(path)]
    assert len(paths) > 20
    for path in paths:  # separately, because a peak that other runs share is accepted
        runs = read_runs(path, layout="channels").runs
        reject_spikes(runs, runs, (-np.inf, np.inf))


@pytest.mark.parametrize("method", ["path", "symlink", "hard link", "copy", "saved again"])
def test_file_on_both_sides_raises(table, aligned, tmp_path, method):
    paths = [
        table(f"{i}.csv", "t,F", range(30), run) for i, run in enumerate(make_sine_runs(3, 30))
    ]
    duplicate = paths[0] if method == "path" else tmp_path / "model.csv"
    {
        "path": lambda: None,
        "symlink": lambda: duplicate.symlink_to(paths[0]),
        "hard link": lambda: duplicate.hardlink_to(paths[0]),
        "copy": lambda: shutil.copy(paths[0], duplicate),
        "saved again": lambda: duplicate.write_text(paths[0].read_text().replace(",", ";")),
    }[method]()
    for sides in (paths, duplicate), (read_runs(paths), read_runs(duplicate)), (duplicate, paths):
        with pytest.raises(InputError, match="in both the reference"):
            aligned(*sides)
    data = aligned(paths[0], duplicate)
    assert_array_equal(data.reference.values, data.simulation.values)


def test_files_supply_both_sides_from_different_columns(table, aligned):
    values = [make_sine_runs(4, 30, seed=seed).round(4) for seed in range(2)]
    paths = [table(f"{i}.csv", "t,Exp1,Exp2,Sim1,Sim2", range(30), *values[i]) for i in range(2)]
    data = aligned(paths, paths, value="Exp*=Sim*")
    assert np.allclose(data.simulation.values[..., 0], np.vstack([array[2:] for array in values]))


@pytest.mark.parametrize(
    "option",
    [
        {"run_column": "Specimen"},
        {"sheet": "Data"},
        {"origin": "clock"},
        {"time": "2"},
        {"decimal": ","},
        {"date_order": "dmy"},
    ],
)
def test_option_without_effect_raises(table, aligned, runs, option):
    [name] = option
    paths = [table(f"{i}.csv", "", range(20), side[0]) for i, side in enumerate(runs)]
    for sides in paths, runs, list(map(read_runs, paths)):
        with pytest.raises(InputError, match=name):
            aligned(*sides, **option)
    if name != "origin":
        with pytest.raises(InputError, match=name):
            read_runs(paths, **option)


def test_option_inapplicable_to_source_raises(table, aligned, runs):
    path = table("a.csv", "t,F", range(20), [*runs[0, 0, :9], -5, *runs[0, 0, 10:]])
    for call, message in [
        (lambda: aligned(*runs, layout="runs"), "layout"),
        (lambda: aligned(read_runs(path), read_runs(path), missing=-1), "read_runs"),
        (lambda: aligned(read_runs(path), runs[1], missing=-5), "read_runs"),
        (lambda: read_runs(path, time=np.arange(20) / 2), "times of its own"),
        (lambda: read_samples(path, path, value="F", sheet="Data"), "sheet"),
        (lambda: read_samples([1, 2, 3], [1, 2, 4], value="Life"), "Life"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_option_is_accepted_if_it_applies_to_one_side_or_matches_data(table, aligned, runs):
    stacked = table("a.csv", "lot,t,F", np.repeat([1, 2, 3], 20), [*range(20)] * 3, runs[0].ravel())
    single = table("b.csv", "t,F", range(20), runs[1, 0])
    data = aligned(stacked, single, run_column="lot", decimal=".", missing=-9999)
    assert np.allclose(data.reference.values[..., 0], runs[0])
    frame = pd.DataFrame({"t": [0, 1, 2], "F": ["1,250", "2,500", "3,125"]})
    assert read_runs(frame, decimal=",").runs[0].traces[0].values.tolist() == [1.25, 2.5, 3.125]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,F\n0,1\n1,2\n,50\n3,4\n4,5\n", "line 4.*no time"),
        ("t,F\n0,1\n1,2\n2,3\n,4\n,5\n", "line 5.*no time"),
        ("t,Run 1,Run 2,Run 3\n" + "".join(f"{i},1,2,failed\n" for i in range(9)), "Run 3"),
        ("t,A,B\n0,1,1\n" + "".join(f"{i},2,diverged\n" for i in range(1, 9)), "line 3.*B"),
        ("t,A,B\n" + "".join(f"{i},2,#NUM!\n" for i in range(9)), "line 2.*B"),
    ],
)
def test_invalid_cells_raise_and_are_not_skipped(write, text, message):
    with pytest.raises(InputError, match=message):
        read_runs(write(text), layout="runs")


def test_failed_column_is_not_substituted(table, aligned, runs, tmp_path):
    reference = table("a.csv", "t,Force", range(20), runs[0, 0])
    simulation = table("b.csv", "t,Force,Energy", range(20), ["NaN"] * 20, runs[1, 0])
    with pytest.raises(InputError, match="'Force' holds no values"):
        aligned(reference, simulation)
    assert aligned(reference, simulation, value="Force=Energy").channels == ("Force",)
    np.savez(tmp_path / "c.npz", t=np.arange(20), Force=runs[1, 0, 1:], Energy=runs[1, 1])
    with pytest.raises(InputError, match="'Force' has 19 values"):
        aligned(reference, tmp_path / "c.npz")


def test_output_with_time_like_name_is_kept(table, runs):
    path = table("a.csv", "t,Elapsed time,Delay time,F", range(20), range(20), *runs[0, :2])
    assert read_runs(path, layout="channels").channels == ("Delay time", "F")


def test_run_in_unsupported_format_raises(table, write, runs, tmp_path):
    for i in range(2):
        table(f"run{i}.csv", "t,F", range(20), runs[0, i])
    write("picture", "run1.png")
    assert len(read_runs(tmp_path)) == 2
    write("data", "run2.sie")
    with pytest.raises(InputError, match=r"run2\.sie is named like the runs"):
        read_runs(tmp_path)


@pytest.mark.parametrize("step", [0.2, 0.37])
def test_times_rounded_to_three_digits_are_restored(tmp_path, step):
    time = np.arange(0, 200, step)
    np.savetxt(tmp_path / "a.csv", np.c_[time, np.sin(time)], "%.2e", ",", header="Time,HRR")
    actual = read_runs(tmp_path / "a.csv").runs[0].traces[0].time
    assert np.abs(actual - time).max() <= 0.5
    assert np.abs(actual - time)[(time > 102) & (time < 198)].max() < step


def test_interleaved_runs_are_not_treated_as_rounded_times(tmp_path):
    time = np.r_[np.arange(100.0), np.arange(100.0, 200).repeat(3)]
    np.savetxt(tmp_path / "a.csv", np.c_[time, np.sin(np.arange(400))], "%g", ",", header="Time,F")
    with pytest.raises(InputError, match="the time repeats"):
        read_runs(tmp_path / "a.csv")
