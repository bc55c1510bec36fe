from dataclasses import astuple

import numpy as np
import pytest

from bayesval.errors import InputError
from bayesval.studies import METHODS, grey_relational_grade, sprague_geers, theil

REFERENCE, SIMULATION = np.array([1.0, 2, 3, 4]), np.array([1.1, 1.8, 3.3, 4.4])


def test_measures_match_hand_calculation():
    assert theil(REFERENCE, SIMULATION) == pytest.approx(0.048182, abs=1e-6)
    assert grey_relational_grade(REFERENCE, SIMULATION) == pytest.approx(0.7125)
    assert astuple(sprague_geers(REFERENCE, SIMULATION)) == pytest.approx(
        (0.075484, 0.020135, 0.078124), abs=1e-6
    )


def test_sprague_geers_separates_gain_from_phase():
    time = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    errors = sprague_geers(np.sin(time), 1.2 * np.sin(time + 0.1 * np.pi), time=time)
    assert (errors.magnitude, errors.phase) == pytest.approx((0.2, 0.1))


def test_theil_depends_only_on_mean_curves():
    assert theil(
        [REFERENCE - 1, REFERENCE + 1], [SIMULATION - 5, SIMULATION, SIMULATION + 5]
    ) == pytest.approx(theil(REFERENCE, SIMULATION))


def test_uneven_times_use_trapezoid_weights():
    time = np.array([0, 0.1, 2, 7])

    def compute_norm(curve):
        return np.sqrt(np.trapezoid(curve**2, time))

    assert theil(REFERENCE, SIMULATION, time=time) == pytest.approx(
        compute_norm(REFERENCE - SIMULATION) / (compute_norm(REFERENCE) + compute_norm(SIMULATION))
    )
    assert sprague_geers(REFERENCE, SIMULATION, time=time).magnitude == pytest.approx(
        compute_norm(SIMULATION) / compute_norm(REFERENCE) - 1
    )
    grade = np.trapezoid(0.3 / (np.abs(REFERENCE - SIMULATION) + 0.2), time) / 7
    assert grey_relational_grade(REFERENCE, SIMULATION, time=time) == pytest.approx(grade)


def test_zero_curves_give_limiting_values_or_error():
    assert theil(0 * REFERENCE, 0 * REFERENCE) == 0
    assert theil(REFERENCE, 0 * REFERENCE) == 1
    assert grey_relational_grade(0 * REFERENCE, 0 * REFERENCE) == 1
    with pytest.raises(InputError, match="simulation is zero"):
        sprague_geers(REFERENCE, 0 * REFERENCE)


def test_grey_grade_ignores_error_magnitude_except_in_ranking():
    assert grey_relational_grade(REFERENCE, REFERENCE + 100) == pytest.approx(1)
    assert grey_relational_grade(
        REFERENCE, REFERENCE + 50 * (SIMULATION - REFERENCE)
    ) == pytest.approx(0.7125)
    ranking = METHODS["grey"].rank(REFERENCE, {"far": REFERENCE + 4, "near": REFERENCE + 1})
    assert list(ranking.items()) == [("near", 1), ("far", pytest.approx((1 + 2) / (4 + 2)))]


@pytest.mark.parametrize("seed", range(5))
def test_measures_are_bounded_symmetric_and_scale_invariant(seed):
    rng = np.random.default_rng(seed)
    reference, simulation = rng.normal(size=(3, 20)), rng.normal(size=(4, 20))
    assert 0 < theil(reference, simulation) == pytest.approx(theil(simulation, reference))
    assert theil(reference, -reference) == pytest.approx(1)
    assert 1 / 3 <= grey_relational_grade(reference, simulation) <= 1
    assert grey_relational_grade(reference, reference[::-1]) == 1
    assert sprague_geers(reference, reference).combined == pytest.approx(0, abs=1e-7)
    for unit in 1e-90, 1e90:
        scaled = unit * reference, unit * simulation
        assert theil(*scaled) == pytest.approx(theil(reference, simulation))
        assert sprague_geers(*scaled).phase == pytest.approx(sprague_geers(*scaled[::-1]).phase)
