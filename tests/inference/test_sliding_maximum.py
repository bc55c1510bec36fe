import numpy as np
import pytest

from bayesval.inference.sliding_maximum import compute_sliding_maximum


def test_sliding_maximum_matches_manual_calculation():
    time, curve = np.array([0.0, 1, 2, 6]), np.array([0.0, 4, 0, 8])
    np.testing.assert_allclose(compute_sliding_maximum(curve, time, 0.5), [2, 4, 2, 8])
    np.testing.assert_allclose(compute_sliding_maximum(curve, time, 3), [4, 4, 6, 8])
    np.testing.assert_array_equal(compute_sliding_maximum(curve, time, 0), curve)


@pytest.mark.parametrize("seed", range(10))
def test_sliding_maximum_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    time, curve = rng.exponential(size=60).cumsum(), rng.normal(size=60).round(1)
    radius = 10 ** rng.uniform(-1, 2)
    windows = (np.r_[t - radius, time[np.abs(time - t) <= radius], t + radius] for t in time)
    expected = [np.interp(window, time, curve).max() for window in windows]
    np.testing.assert_allclose(compute_sliding_maximum(curve, time, radius), expected, atol=1e-12)
