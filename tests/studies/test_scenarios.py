import numpy as np
import pytest

from bayesval.errors import InputError
from bayesval.studies import discrepancy, force_load, sine
from bayesval.studies.scenarios import DISCREPANCIES

RUN_COUNT = 1000
SD_TOLERANCE = 4 / np.sqrt(2 * RUN_COUNT)  # four relative standard errors of a standard deviation


def fit_harmonics(runs, angle):
    """Return each run's least-squares offset, sine and cosine coefficients, and residuals."""
    design = np.column_stack([np.ones_like(angle), np.sin(angle), np.cos(angle)])
    coefficients = np.linalg.lstsq(design, runs.T)[0]
    return *coefficients, runs - (design @ coefficients).T


@pytest.mark.parametrize(
    ("setting", "variances"),
    [
        (1, [(0.25, 0.25), (0.25, 0.25)]),
        (2, [(0.25, 0.25), (0.5, 0.25)]),
        (3, [(0.25, 0.5), (0.25, 0.25)]),
    ],
)
def test_sine_matches_published_distributions(setting, variances):
    scenario = sine(setting)
    assert scenario.time[[0, -1]].tolist() == [0, 19]
    for runs, expected in zip(scenario.draw(RUN_COUNT), variances, strict=True):
        offset, amplitude, _, residuals = fit_harmonics(runs, 0.2 * np.pi * scenario.time)
        assert np.abs(residuals).max() < 1e-12
        for values, variance in zip((amplitude, offset - 1), expected, strict=True):
            assert values.mean() == pytest.approx(1, abs=4 * np.sqrt(variance / RUN_COUNT))
            assert values.std() == pytest.approx(np.sqrt(variance), rel=SD_TOLERANCE)


def test_force_load_matches_published_times_period_and_errors():
    scenario = force_load(0.03)
    assert "Stand-in" in scenario.description
    np.testing.assert_allclose(scenario.time, np.linspace(1.01, 2, 100))
    force = force_load(0).draw(1)[1][0]
    np.testing.assert_allclose(force[:50], force[50:])
    for runs, error in zip(scenario.draw(RUN_COUNT), (0.01, 0.03), strict=True):
        # The mean of two gauges.
        assert (runs / force - 1).std() == pytest.approx(error / np.sqrt(2), rel=SD_TOLERANCE / 10)


@pytest.mark.parametrize("kind", DISCREPANCIES)
def test_discrepancy_changes_only_the_named_parameter(kind):
    scenario = discrepancy(kind, 0.5)
    offset, sin, cos, residuals = fit_harmonics(
        scenario.draw(RUN_COUNT)[1], 2 * np.pi * scenario.time
    )
    spread = 0.1 * (1.5 if kind == "spread" else 1)
    noise = 0.05 * (1.5 if kind == "noise" else 1)
    deviations = {
        "bias": offset - 2,
        "phase": np.arctan2(cos, sin),
        "amplitude": np.hypot(sin, cos) - 1,
    }
    for name, values in deviations.items():
        assert values.mean() == pytest.approx(
            0.05 if name == kind else 0, abs=4 * spread / np.sqrt(RUN_COUNT)
        )
        # Fitting adds 2/100 of the noise's variance at most.
        assert values.std() == pytest.approx(np.hypot(spread, 0.14 * noise), rel=SD_TOLERANCE)
    assert residuals.std() == pytest.approx(noise * np.sqrt(97 / 100), rel=SD_TOLERANCE / 9)


@pytest.mark.parametrize("kind", DISCREPANCIES)
def test_zero_discrepancy_gives_independent_draws_of_one_process(kind):
    scenario = discrepancy(kind, 0)
    assert scenario.reference == scenario.simulation
    assert not np.allclose(*scenario.draw(3))


def test_draw_uses_seed_and_run_counts():
    reference, simulation = sine().draw(3, 7, random_seed=4)
    assert (reference.shape, simulation.shape) == ((3, 100), (7, 100))
    np.testing.assert_array_equal(reference, sine().draw(3, random_seed=4)[0])
    assert not np.allclose(reference, sine().draw(3)[0])


@pytest.mark.parametrize(
    ("call", "argument"),
    [
        (lambda: sine(4), "setting"),
        (lambda: force_load(-0.1), "error"),
        (lambda: discrepancy("drift"), "kind"),
        (lambda: discrepancy("bias", np.nan), "size"),
        (lambda: sine().draw(0), "n_reference"),
        (lambda: sine().draw(3, 2.5), "n_simulation"),
        (lambda: sine().draw(10**9), "n_reference"),
        (lambda: sine().draw(3, random_seed=None), "random_seed"),
    ],
)
def test_invalid_argument_is_named_in_error(call, argument):
    with pytest.raises(InputError, match=argument):
        call()
