"""The convergence diagnostics, on synthetic chains with known defects."""

import numpy as np
import pytest
from scipy.signal import lfilter

from bayesval.posterior.sampler.convergence import check_convergence, combine_checks


@pytest.fixture
def trace():
    """Independent standard normal draws, sample statistics without failures, and grid points."""
    rng = np.random.default_rng(0)
    stats = {name: np.zeros((4, 1000), bool) for name in ("diverging", "reached_max_treedepth")}
    return rng.normal(size=(4, 1000, 3)), stats, rng.normal(size=(10_000, 3))


@pytest.mark.parametrize("chain_count", [1, 4])
def test_independent_draws_converge(trace, chain_count):
    theta, stats, grid_points = trace
    diagnostics = check_convergence(theta[:chain_count, :999], stats, grid_points)
    assert diagnostics.converged
    assert diagnostics.ess_bulk == pytest.approx(1000 * chain_count, rel=0.25)


def test_offset_chains_fail_r_hat(trace):
    theta, stats, grid_points = trace
    theta[:2, :, 1] += [[0.3], [-0.3]]
    diagnostics = check_convergence(theta, stats, grid_points)
    assert not diagnostics.converged
    assert diagnostics.r_hat == pytest.approx(np.sqrt(1 + 4 * 0.3**2 / 7), abs=0.01)


def test_autocorrelated_chains_fail_ess(trace):
    theta, stats, grid_points = trace
    autocorrelated = lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], theta, axis=1)
    diagnostics = check_convergence(autocorrelated, stats, grid_points)
    assert not diagnostics.converged
    assert diagnostics.ess_bulk == pytest.approx(4000 * 0.1 / 1.9, rel=0.5)


@pytest.mark.filterwarnings("error")
def test_constant_chains_fail_without_warning(trace):
    theta, stats, grid_points = trace
    assert not check_convergence(np.zeros_like(theta), stats, grid_points).converged


@pytest.mark.parametrize(("name", "max_count"), [("diverging", 4), ("reached_max_treedepth", 40)])
def test_failed_trajectories_above_limit_fail(trace, name, max_count):
    theta, stats, grid_points = trace
    stats[name][0, :max_count] = True
    assert check_convergence(theta, stats, grid_points).converged
    stats[name][0, max_count] = True
    assert not check_convergence(theta, stats, grid_points).converged


def test_unvisited_small_mode_fails_despite_r_hat_and_ess(trace):
    theta, stats, grid_points = trace
    grid_points[:300, 2] += 8
    diagnostics = check_convergence(theta, stats, grid_points)
    assert diagnostics.r_hat < 1.01
    assert diagnostics.ess_tail > 2000
    assert not diagnostics.converged


def test_combined_diagnostics_take_worst_values_and_sum_divergences(trace):
    passing = check_convergence(*trace)._replace(divergences=2)
    failing = passing._replace(converged=False, r_hat=1.2, ess_tail=7.0, divergences=3)
    assert combine_checks([passing, failing]) == failing._replace(divergences=5)
