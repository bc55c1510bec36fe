import numpy as np
import pytest
from scipy.stats import wasserstein_distance

from bayesval.errors import InputError
from bayesval.studies import area_over_time

# The same five values at each of four times.
REFERENCE = np.outer([10.2, 9.9, 10.6, 10.4, 10.9], np.ones(4))
SIMULATION = np.outer([9.4, 9.8, 10, 10.3, 11.5], np.ones(4))


def test_areas_match_hand_calculation():
    unmodified = area_over_time(REFERENCE, SIMULATION)
    assert (unmodified.area, unmodified.plus, unmodified.minus) == pytest.approx((0.44, 0.32, 0.12))
    modified = area_over_time(REFERENCE, SIMULATION, modified=True)
    assert (modified.plus, modified.minus) == pytest.approx((0.610432, 0.205216), abs=1e-6)


@pytest.mark.parametrize(
    ("reference_count", "simulation_count"), [(1, 1), (1, 4), (3, 7), (6, 4), (5, 5)]
)
def test_area_by_time_matches_wasserstein_distance(reference_count, simulation_count):
    rng = np.random.default_rng(0)
    time = np.cumsum(rng.uniform(0.1, 1, 12))
    # Rounding creates ties.
    reference, simulation = (
        rng.normal(size=(count, 12)).round(1) for count in (reference_count, simulation_count)
    )
    result = area_over_time(reference, simulation, time=time)
    expected = list(map(wasserstein_distance, reference.T, simulation.T, strict=True))
    np.testing.assert_allclose(result.area_by_time, expected, atol=1e-12)
    assert result.area == pytest.approx(np.trapezoid(expected, time) / np.ptp(time))
    bias = reference.mean(axis=0) - simulation.mean(axis=0)
    np.testing.assert_allclose(result.plus_by_time - result.minus_by_time, bias, atol=1e-12)


def test_modified_area_rejects_single_reference_run():
    with pytest.raises(InputError, match="reference has 1 run"):
        area_over_time(REFERENCE[0], SIMULATION, modified=True)
