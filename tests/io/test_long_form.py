import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesval.errors import InputError

VALUES = np.random.default_rng(0).normal(size=(3, 20, 2)).round(4)


def make_long_frame(**columns):
    run, time, channel = np.indices(VALUES.shape).reshape(3, -1)
    frame = {"Run": run + 1, "Time": time, "Channel": np.array(["F", "T"])[channel]}
    return pd.DataFrame(frame | {"Value": VALUES.ravel()}).assign(**columns)


@pytest.mark.parametrize("order", [["Run", "Time"], ["Channel", "Run", "Time"], ["Time"]])
@pytest.mark.parametrize("index", [False, True])
def test_channel_column_is_unstacked(tmp_path, aligned, order, index):
    frame = make_long_frame(Unit=["kN", "K"] * 60).sort_values(
        order, kind="stable", ignore_index=True
    )
    frame.to_csv(path := tmp_path / "long.csv", index=index)
    data = aligned(path, frame)
    assert (data.channels, data.units) == (("F", "T"), ("kN", "K"))
    assert_allclose(data.reference.values, VALUES)
    assert_allclose(data.simulation.values, VALUES)
    assert_allclose(aligned(path, frame, value="T").reference.values, VALUES[..., 1:])


def test_alternately_logged_channels_stay_separate(aligned):
    frame = make_long_frame().query("Run == 1").drop(columns="Run")
    frame["Time"] = pd.date_range("2024-01-01", periods=40, freq="s")
    with pytest.raises(InputError, match="F, T runs or channels"):
        aligned(frame, frame)
    data = aligned(frame, frame, layout="channels")
    assert_allclose(data.time, np.arange(2, 39, 2))
    assert_allclose(data.reference.values[0, :, 0], VALUES[0, 1:, 0])
    assert_allclose(data.reference.values[0, :, 1], (VALUES[0, 1:, 1] + VALUES[0, :-1, 1]) / 2)


def test_run_without_stacked_channel_raises(aligned):
    with pytest.raises(InputError, match=r"index 80.*no channel T"):
        aligned(make_long_frame(), make_long_frame().query("Run < 3 or Channel == 'F'"))


def test_unit_column_is_applied_and_must_be_uniform(table, aligned):
    time, force = range(20), VALUES[0, :, 0]
    reference = table("test.csv", "Time,F [kN]", time, force)
    simulation = table("model.csv", "Time,F,Unit", time, force * 1000, ["N"] * 20)
    assert_allclose(aligned(reference, simulation).simulation.values.ravel(), force)
    with pytest.raises(InputError, match="N, kN"):
        aligned(reference, table("mixed.csv", "Time,F,Unit", time, force, ["N", "kN"] * 10))
