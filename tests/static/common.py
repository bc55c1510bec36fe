"""Example data and tolerances for the static tests."""

import numpy as np
import pytest
from scipy import stats

OBSERVATIONS = np.array([10.2, 9.9, 10.6, 10.4, 10.9])
MODEL = stats.norm(10, 0.5)
REFERENCE_LIFETIMES = np.array([12.0, 35, 58, 110, 190])
SIMULATED_LIFETIMES = np.array([95.0, 210, 340, 520, 780, 1300])


def approx_decimals(value, decimals=6):
    """Match a ``value`` that was rounded to ``decimals`` places."""
    return pytest.approx(value, abs=0.5 * 10.0**-decimals)


def compute_rate_tolerance(rate, trials):
    """Return four binomial standard errors of ``rate``."""
    return 4 * np.sqrt(rate * (1 - rate) / trials)


def assert_rate(rejected, rate, rate_trials=np.inf):
    """Assert that the rejection rate is ``rate``, which was estimated from ``rate_trials``."""
    error = np.hypot(
        compute_rate_tolerance(rate, np.size(rejected)), compute_rate_tolerance(rate, rate_trials)
    )
    assert np.mean(rejected) == pytest.approx(rate, abs=error)


def assert_rate_at_most(rejected, rate):
    assert np.mean(rejected) <= rate + compute_rate_tolerance(rate, np.size(rejected))
