"""Metrics and diagnoses through `validate`, in cases where the paper's score is misleading."""

import numpy as np
import pytest
import xarray as xr
from objective_rating_metrics.rating import ISO18571

import bayesval as bv

TIME = np.arange(300) / 1000


def make_pulse(time=TIME, delay=0.0, height=30.0, width=0.008):
    return height * np.exp(-(((time - 0.1 - delay) / width) ** 2))


def draw_runs(curve, run_count=5, sd=0.2, seed=0):
    return curve + np.random.default_rng(seed).normal(0, sd, (run_count, np.shape(curve)[-1]))


def build_data_array(runs, time=TIME, name="a", unit="g"):
    coords = {"time": ("time", time, {"units": "s"})}
    return xr.DataArray(np.atleast_2d(runs), coords, ("run", "time"), name, {"units": unit})


def test_diagnosis_reports_pure_delay():
    result = bv.validate(
        build_data_array(draw_runs(make_pulse())), build_data_array(make_pulse(delay=0.01))
    )
    [cause] = result.diagnosis().causes
    assert (cause.kind, cause.size) == ("delay", pytest.approx(0.01, rel=0.02))
    assert cause.share > 0.95
    assert "late by 0.01 s" in result.summary()
    assert result.metrics.unit[["rms_error", "delay", "integral_error"]].tolist() == [
        "g",
        "s",
        "g·s",
    ]


@pytest.mark.parametrize("time_count", [300, 6000])
def test_skill_of_zero_output_is_nonpositive_for_any_record_length(time_count):
    time = np.arange(time_count) / 1000
    skill = bv.validate(draw_runs(make_pulse(time)), 0 * time, time=time).metric("skill")
    assert skill.value <= 0
    assert skill.interval()[1] <= 0


def test_true_pulse_outranks_attenuated_pulse_only_with_alignment():
    reference = draw_runs(make_pulse(delay=np.array([-0.02, -0.008, 0, 0.009, 0.019])[:, None]))
    models = {"attenuated": reference.mean(axis=0), "true": make_pulse()}
    assert models["attenuated"].max() < 14
    ranking = bv.compare(reference, models, time=TIME)
    assert list(ranking.results) == ["true", "attenuated"]
    exact = ranking.results["true"]
    assert abs(exact.metric("peak_error").value) < 0.5
    assert "mean timing" in exact.notes[0]
    assert np.ptp(exact.metric("delay").interval()) > 0.02  # 2·t·s/√5 of the shifts is 0.029
    unaligned = bv.compare(reference, models, time=TIME, align_timing=False)
    assert list(unaligned.results) == ["attenuated", "true"]


def test_outlier_run_is_reported_and_does_not_mask_difference():
    reference, simulation = draw_runs(make_pulse(), 8), draw_runs(make_pulse() + 1, 8, seed=1)
    reference[3] += 40
    result = bv.validate(reference, simulation)
    assert result.p_value < 0.01 < result.perfect.p_value
    [outlier] = result.diagnosis().odd_runs
    assert (outlier.side, outlier.name, outlier.decisive) == ("reference", "run 3", True)
    assert "The verdict is then valid" in " ".join(result.summary(result.verdict(2)).split())


def test_rms_error_includes_intersample_oscillation():
    fine_time = np.arange(2991) / 10_000
    ringing = make_pulse(fine_time) + 5 * np.sin(
        2 * np.pi * 1000 * fine_time
    )  # zero at every sample
    reference = [(TIME, run) for run in draw_runs(make_pulse())]
    result = bv.validate(reference, [(fine_time, ringing)])
    assert result.metric("rms_error").value == pytest.approx(5 / 2**0.5, rel=0.1)
    assert (
        bv.validate(reference, [(fine_time, make_pulse(fine_time))]).metric("rms_error").value
        < 0.12
    )


def test_summary_reports_interpolation_error():
    sparse_time = np.linspace(0, 0.299, 7)
    reference = [(TIME, run) for run in draw_runs(np.sin(30 * TIME), sd=0.01)]
    assert (
        "only 7 output times"
        in bv.validate(reference, [(sparse_time, np.sin(30 * sparse_time))]).summary()
    )


def compute_threshold_delay(reference, simulation, time):
    return time[np.argmax(simulation > 20)] - time[np.argmax(reference > 20)]


def test_custom_metric_has_interval_and_is_saved(tmp_path):
    result = bv.validate(draw_runs(make_pulse(), sd=2), make_pulse(delay=0.005), time=TIME)
    tree = result.tree
    estimate = result.metric(compute_threshold_delay)
    assert estimate.interval()[0] <= 0.005 <= estimate.interval()[1] < 0.008
    np.testing.assert_array_equal(
        tree["posterior"]["compute_threshold_delay"].squeeze(), estimate.draws.ravel()
    )
    values = [
        result.metric(lambda reference, simulation, time, value=value: value).value
        for value in (1, 2)
    ]
    assert values == result.metrics.value[["custom", "custom_2"]].tolist() == [1, 2]
    result.save(tmp_path / "result.nc")
    loaded = bv.load(tmp_path / "result.nc")
    assert loaded.metric("compute_threshold_delay").interval() == estimate.interval()
    assert loaded.metrics.equals(result.metrics)
    assert loaded.diagnosis() == result.diagnosis()


def test_custom_metric_does_not_shadow_registered_metric():
    def bias(reference, simulation, time):
        return 7.0

    result = bv.validate(draw_runs(make_pulse()), make_pulse())
    assert (result.metric(bias).name, abs(result.metric("bias").value) < 0.1) == ("bias_2", True)


def test_single_runs_have_values_without_intervals():
    result = bv.validate(make_pulse(), 1.1 * make_pulse(), time=TIME)
    assert result.metric("gain").value == pytest.approx(0.1)
    assert result.metrics[["low", "high"]].isna().all(axis=None)
    with pytest.raises(bv.InputError, match="no interval for gain"):
        result.metric("gain").interval()


def test_channels_keep_units_and_skill_is_weighted_mean():
    def build_dataset(runs, offset):
        return xr.merge(
            [build_data_array(runs), build_data_array(1e3 * runs + offset, name="b", unit="N")]
        )

    result = bv.validate(
        build_dataset(draw_runs(make_pulse()), 0),
        build_dataset(make_pulse(), 2e3),
        channel_weights=[1, 3],
    )
    first, second = (result.metric("skill", channel) for channel in "ab")
    np.testing.assert_allclose(result.metric("skill").draws, (first.draws + 3 * second.draws) / 4)
    assert result.metrics.loc["bias", "b"].tolist()[::3] == [pytest.approx(2e3, rel=0.02), "N"]
    assert (result.diagnosis().channel, result.diagnosis().causes[0].kind) == ("b", "offset")
    with pytest.raises(bv.InputError, match="channel must be one of a, b"):
        result.metric("bias")


@pytest.mark.slow
@pytest.mark.parametrize("time_count", [400, 3000])
def test_iso_18571_matches_reference_implementation_and_has_interval(time_count):
    time = np.arange(time_count) / 10_000
    shape = np.exp(-((np.linspace(-3, 4, time_count) - [[0], [0.2]]) ** 2))
    reference, simulation = draw_runs(shape[0], 4, 0.03), 1.2 * shape[1]
    estimate = bv.validate(reference, simulation, time=time).metric("iso18571")
    expected = ISO18571(np.c_[time, reference.mean(axis=0)], np.c_[time, simulation])
    assert estimate.value == pytest.approx(expected.overall_rating(ndigits=-1), abs=1e-6)
    assert estimate.parts["slope"] == pytest.approx(expected.slope_rating(ndigits=-1), abs=1e-6)
    assert estimate.grade == ("good" if estimate.value > 0.8 else "fair")
    assert estimate.interval()[0] <= estimate.value <= estimate.interval()[1] <= 1
