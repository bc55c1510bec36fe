"""Edge cases: rounding differences, constant channels and high-frequency signal."""

import numpy as np
import pytest

import bayesval as bv

STEPS = np.arange(100)
WAVE, RINGING = np.sin(2 * np.pi * STEPS / 99), 0.5 * np.cos(2 * np.pi * STEPS / 3)


@pytest.fixture
def draw_runs():
    rng = np.random.default_rng(0)
    return lambda count: WAVE + rng.normal(0, 0.05, (count, 1)) + rng.normal(0, 0.05, (count, 100))


def stack_channels(*channels):
    return np.stack(channels, axis=-1)


def test_rounding_differences_do_not_count_as_replicates(draw_runs):
    reference, copies = draw_runs(5), np.array([WAVE, WAVE.astype("f4")])
    result = bv.validate(reference, copies)
    assert result.credibility == pytest.approx(bv.validate(reference, WAVE).credibility, abs=1e-4)
    assert result.p_value is None
    unreplicated = bv.validate(copies, WAVE + 0.1)
    assert (unreplicated.has_interval, unreplicated.verdict(1).decision) == (False, "inconclusive")


def test_score_penalises_high_frequency_error_of_deterministic_simulation(draw_runs):
    reference = draw_runs(5)
    low_frequency_score = bv.validate(
        reference, WAVE + 0.5 * np.cos(2 * np.pi * STEPS / 10)
    ).credibility
    assert bv.validate(reference, WAVE + RINGING).credibility == pytest.approx(
        low_frequency_score, abs=0.05
    )
    assert bv.validate(reference + RINGING, WAVE + RINGING).credibility > 0.9


def test_constant_channel_is_reported_and_allows_valid_verdict(draw_runs):
    constant_runs = np.full((5, 100), 0.3)
    result = bv.validate(
        stack_channels(draw_runs(5), constant_runs),
        stack_channels(draw_runs(5), 0 * constant_runs + 0.1 + 0.2),
    )
    assert list(result.channels.values())[1] == pytest.approx(1)
    assert "both sides are the same constant" in repr(result)
    assert result.verdict(1).decision == "valid"


def test_p_value_ignores_zero_weight_channel(draw_runs):
    reference, simulation = draw_runs(5), draw_runs(5)
    result = bv.validate(
        stack_channels(reference, reference),
        stack_channels(simulation, 2 * WAVE - simulation),
        channel_weights=[1, 0],
    )
    assert result.p_value == pytest.approx(bv.validate(reference, simulation).p_value, abs=0.01)


def test_values_whose_squares_underflow_raise(draw_runs):
    with pytest.raises(bv.InputError, match="smaller unit"):
        bv.validate(1e-170 * draw_runs(3), 1e-170 * draw_runs(3))
