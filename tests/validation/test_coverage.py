"""A verdict applies only to the times that were compared."""

import re

import numpy as np
import pint
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.integrate import quad

import bayesval as bv

TIME, FINE_TIME = np.linspace(0, 10, 101), np.linspace(0, 10, 10_001)
SIGNALS = {
    "slow wave": np.sin,
    "five samples a period": lambda t: 3 * np.sin(4 * np.pi * t + 0.3),
    "step": lambda t: 5.0 * (t > 3.033),
    "kink": lambda t: 20 * np.abs(t - 4.44),
    "fast start": lambda t: 10 * (1 - np.exp(-t / 0.15)),
    "pulse": lambda t: 30 * np.exp(-(((t - 5.05) / 0.2) ** 2)),
    "steep ramp": lambda t: 100 * t,
}


def draw_reference(signal=np.sin, times=(TIME,) * 5, seed=0):
    rng = np.random.default_rng(seed)
    return [(t, signal(t) + rng.normal(0, 0.02) + rng.normal(0, 0.01, len(t))) for t in times]


def compute_verdict(reference, time, values, tolerance=0.2, **options):
    return bv.validate(reference, [(time, values)], **options).verdict(tolerance)


def compute_spike(t, height=50):
    return height * np.exp(-(((t - 7.05) / 0.005) ** 2))


def compute_ringing(t):
    return 5 * np.sin(2 * np.pi * 50 * t)


@pytest.mark.parametrize("signal", SIGNALS.values(), ids=SIGNALS)
def test_error_between_reference_samples_is_inconclusive(signal):
    reference = draw_reference(signal)
    assert compute_verdict(reference, FINE_TIME, signal(FINE_TIME)).decision == "valid"
    for compute_error, amplitude in (compute_spike, 50), (compute_ringing, 5):
        verdict = compute_verdict(
            reference, FINE_TIME, signal(FINE_TIME) + compute_error(FINE_TIME)
        )
        assert verdict.decision == "inconclusive"
        assert "Between the reference's times" in verdict.reservations[0]
        assert verdict.smallest_tolerance > 0.9 * amplitude


def test_spike_on_steep_ramp_sets_smallest_tolerance():
    ramp = SIGNALS["steep ramp"]
    result = bv.validate(
        draw_reference(ramp), [(FINE_TIME, ramp(FINE_TIME) + compute_spike(FINE_TIME, 1))]
    )
    smallest = result.verdict(0.2).smallest_tolerance
    assert smallest == pytest.approx(1, abs=0.05)
    assert [result.verdict(factor * smallest).decision for factor in (0.999, 1)] == [
        "inconclusive",
        "valid",
    ]


def test_spike_on_irregular_grids_sets_smallest_tolerance():
    rng = np.random.default_rng(0)
    times = [np.sort([0, 10, 7.05, *rng.uniform(0, 10, 2000)]) for _ in range(3)]
    simulation = [(t, np.sin(t) + compute_spike(t) + 0.01 * index) for index, t in enumerate(times)]
    smallest = bv.validate(draw_reference(), simulation).verdict(0.2).smallest_tolerance
    assert smallest == pytest.approx(50, abs=0.1)


def test_value_before_jump_sets_smallest_tolerance():
    time = np.insert(TIME, 50, 5.0)
    values = np.sin(time) + 9 * (np.arange(102) == 50)
    assert compute_verdict(draw_reference(), time, values).smallest_tolerance == pytest.approx(
        9, abs=0.1
    )


def test_figure_limits_include_spike_between_samples():
    result = bv.validate(
        draw_reference(), [(FINE_TIME, np.sin(FINE_TIME) + compute_spike(FINE_TIME))]
    )
    for figure in (
        bv.report.plot_bands(result),
        bv.report.plot_bands(result, centred=True),
        bv.report.plot_difference(result, result.verdict(0.2)),
    ):
        assert figure.axes[0].get_ylim()[1] > 49


@pytest.mark.parametrize(
    ("average", "window"), [("centred", (-0.05, 0.05)), ("trailing", (-0.1, 0))]
)
def test_average_option_matches_averaging_sensor(average, window):
    def compute_signal(t):
        return 3 * t + np.sin(2 * np.pi * 13 * t)

    def compute_readings(times):
        return np.array(
            [quad(compute_signal, t + window[0], t + window[1])[0] / 0.1 for t in times]
        )

    reference, simulation = (
        draw_reference(compute_readings),
        [(FINE_TIME, compute_signal(FINE_TIME))],
    )
    assert bv.validate(reference, simulation).verdict(0.2).decision != "valid"
    result = bv.validate(reference, simulation, average=average)
    observed = result.tree["observed_data"]["simulation"]
    assert_allclose(observed.values.ravel(), compute_readings(observed["time"].values), atol=1e-3)
    assert result.verdict(0.2).decision == "valid"
    assert (
        compute_verdict(
            reference,
            FINE_TIME,
            compute_signal(FINE_TIME) + compute_spike(FINE_TIME),
            average=average,
        ).decision
        == "invalid"
    )
    with pytest.raises(bv.InputError, match="more times than the reference"):
        compute_verdict(reference, TIME, compute_signal(TIME), average=average)


@pytest.mark.slow
@pytest.mark.parametrize("signal", SIGNALS.values(), ids=SIGNALS)
@pytest.mark.parametrize("time_count", [7, 21, 100])
def test_interpolation_error_alone_is_not_invalid(signal, time_count):
    time, reference = np.linspace(0, 10, time_count), draw_reference(signal, [FINE_TIME[::10]] * 5)
    assert compute_verdict(reference, time, signal(time)).decision != "invalid"
    assert compute_verdict(reference, time, signal(time) + 1).decision == "invalid"


def test_reservation_reports_coarse_simulation_output():
    time = np.linspace(0, 10, 7)
    assert "more times" in compute_verdict(draw_reference(), time, np.sin(time)).reservations[0]


def test_verdict_is_inconclusive_for_undersampled_channel():
    simulation = np.column_stack([np.sin(TIME)] * 2)
    reference = simulation + np.random.default_rng(0).normal(0, 0.01, (5, 101, 2))
    reference[:, np.arange(101) % 20 > 0, 1] = np.nan
    assert (
        bv.validate(reference, simulation[None], time=TIME).verdict(0.2).decision == "inconclusive"
    )


@pytest.mark.parametrize("span", [None, (0, 10)])
def test_truncated_run_raises_error_with_its_name(span):
    with pytest.raises(bv.InputError, match=r"reference\[5\] covers 0 to 0.7"):
        compute_verdict(
            draw_reference(times=[TIME] * 5 + [TIME[:8]]), TIME, np.sin(TIME), span=span
        )


INCOMPLETE_OVERLAPS = {
    "the model stops": ([TIME] * 5, TIME[:93], np.sin(TIME[:93])),
    "the model starts late": ([TIME] * 5, TIME[5:], np.sin(TIME[5:])),
    "the model turns NaN": ([TIME] * 5, TIME, np.where(TIME > 9.2, np.nan, np.sin(TIME))),
    "a test ends early": ([TIME] * 5 + [TIME[:60]], TIME, np.sin(TIME)),
    "most tests end early": ([TIME] + [TIME[:30]] * 3, TIME, np.sin(TIME)),
    "one of two tests ends early": ([TIME, TIME[:90]], TIME, np.sin(TIME)),
    "the logger pauses": ([np.delete(TIME, range(40, 60))] * 5, TIME, np.sin(TIME)),
}


@pytest.mark.parametrize(
    ("times", "time", "values"), INCOMPLETE_OVERLAPS.values(), ids=INCOMPLETE_OVERLAPS
)
def test_incomplete_overlap_is_inconclusive_until_suggested_option_is_set(times, time, values):
    reference = draw_reference(times=times)
    result = bv.validate(reference, [(time, values)])
    verdict = result.verdict(1)
    assert (verdict.decision, verdict.smallest_tolerance) == ("inconclusive", np.inf)
    assert "Nothing was compared" in result.summary()
    with pytest.raises(bv.InputError, match=r"(reference|simulation)\[\d\]"):
        compute_verdict(reference, time, values, span=(0, 10))
    name, value = re.search(
        r"\((span|max_gap)=(\S+|\(.*?\)) in Python", verdict.reservations[0]
    ).groups()
    assert compute_verdict(reference, time, values, 1, **{name: eval(value)}).decision == "valid"


def test_error_within_overlap_is_invalid():
    assert compute_verdict(draw_reference(), TIME[:93], np.sin(TIME[:93]) + 1).decision == "invalid"


def test_error_within_interpolated_gap_is_inconclusive():
    reference = draw_reference(np.zeros_like, [np.delete(TIME, range(40, 60))] * 5)
    simulation = 5.0 * (np.abs(TIME - 5) < 0.5)
    assert compute_verdict(reference, TIME, 0 * TIME, max_gap=3).decision == "valid"
    assert compute_verdict(reference, TIME, simulation, max_gap=3).decision == "inconclusive"


@pytest.mark.parametrize("span", [None, (0, 10), (None, 5)])
@pytest.mark.parametrize("times", [[TIME[:-1]] + [TIME] * 4, [TIME] * 4 + [np.arange(150) / 10]])
def test_small_differences_in_run_length_remain_valid(times, span):
    assert (
        compute_verdict(
            draw_reference(times=times), FINE_TIME, np.sin(FINE_TIME), span=span
        ).decision
        == "valid"
    )


def test_duplicate_runs_do_not_reduce_smallest_tolerance():
    runs = np.array([values for _, values in draw_reference(times=[TIME] * 2)])
    original, duplicated = (
        bv.validate(reference, np.sin(TIME)).verdict(1)
        for reference in (runs, np.tile(runs, (5, 1)))
    )
    assert duplicated.smallest_tolerance == original.smallest_tolerance


def validate_with_unit(unit):
    runs = np.array([values for _, values in draw_reference()])
    sides = runs, np.sin(TIME)[None] + 1
    return bv.validate(
        *(xr.DataArray(side, dims=("run", "time"), attrs={"units": unit}) for side in sides)
    )


@pytest.mark.parametrize(
    ("unit", "quantity_arguments", "expected"),
    [
        ("kN", (5, "N"), 0.005),
        ("K", (9, "delta_degF"), 5),
        ("°C", (2, "K"), 2),
        ("K", (2, "degC"), 2),
    ],
)
def test_tolerance_quantity_is_converted_as_difference(unit, quantity_arguments, expected):
    result, quantity = validate_with_unit(unit), pint.Quantity(*quantity_arguments)
    for amount in quantity, {"value": quantity}, [quantity] * 101:
        verdict = result.verdict(amount, measurement_uncertainty=amount)
        assert_allclose([verdict.tolerance, verdict.measurement_uncertainty], expected)


def test_unconvertible_quantity_raises_input_error():
    for unit, message in ("kN", "cannot be converted"), ("", "not known"):
        with pytest.raises(bv.InputError, match=message):
            validate_with_unit(unit).verdict(pint.Quantity(5, "m"))
    with pytest.raises(bv.InputError, match="plain numbers"):
        bv.validate(draw_reference(), draw_reference(seed=1), breaks=pint.Quantity([5], "ms"))
