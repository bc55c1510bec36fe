"""The hierarchical model's algebra against dense computations on all the values at once."""

import numpy as np
import pytensor
import pytest
from scipy.linalg import block_diag

import bayesval as bv

pytestmark = pytest.mark.slow

TIME = np.linspace(0, 1, 24) ** 1.3


def make_runs(seed=0, run_count=4):
    rng = np.random.default_rng(seed)
    run_curves = rng.normal(1, 0.2, (run_count, 1)) * np.sin(5 * TIME) + rng.normal(
        0, 0.1, (run_count, 1)
    )
    return 3 + run_curves + rng.normal(0, 0.03, (run_count, len(TIME)))


class DenseModel:
    """All runs stacked in one normal vector, with a flat prior on the mean's coefficients."""

    def __init__(self, scales, basis, covariance, noise, detail):
        self.basis, self.detail_covariance = basis, np.diag((detail * noise) ** 2)
        self.run_covariances = [
            scale * basis @ covariance @ basis.T + np.diag(noise**2) for scale in scales
        ]

    def stack_runs(self, run_indices):
        total = block_diag(*(self.run_covariances[k] for k in run_indices))
        total += np.kron(np.ones((len(run_indices),) * 2), self.detail_covariance)
        return np.linalg.inv(total), np.tile(self.basis, (len(run_indices), 1))

    def compute_log_density(self, runs, run_indices):
        (precision, design), y = self.stack_runs(run_indices), runs[run_indices].ravel()
        information = design.T @ precision @ design
        residuals = y - design @ np.linalg.solve(information, design.T @ precision @ y)
        log_determinant = np.linalg.slogdet(information)[1] - np.linalg.slogdet(precision)[1]
        return (
            -(
                log_determinant
                + residuals @ precision @ residuals
                + (len(y) - len(information)) * np.log(2 * np.pi)
            )
            / 2
        )

    def compute_mean_posterior(self, runs):
        """Return the posterior mean and covariance of basis @ coefficients + detail."""
        design = np.hstack([self.basis, np.eye(len(TIME))])
        precisions = np.linalg.inv(self.run_covariances)
        prior = block_diag(
            np.zeros((self.basis.shape[1],) * 2), np.linalg.inv(self.detail_covariance)
        )
        covariance = np.linalg.inv(prior + design.T @ precisions.sum(axis=0) @ design)
        centre = covariance @ design.T @ np.einsum("rts,rs->t", precisions, runs)
        return design @ centre, design @ covariance @ design.T


@pytest.fixture(scope="module", params=[False, True], ids=["normal", "student"])
def case(request):
    runs = make_runs()
    model = bv.hierarchical_model(runs, TIME, student=request.param)
    scales, basis, _, covariance, noise, detail = model["runs"].owner.inputs[2:8]
    named = [model[name] for name in ("log_likelihood", "mean", "spread", "new_run")]
    graphs = model.replace_rvs_by_values([scales, basis, covariance, noise, detail, *named])
    outputs = [model.logp(model.observed_RVs), *graphs]
    function = pytensor.function(
        model.value_vars, outputs, mode="FAST_COMPILE", on_unused_input="ignore"
    )
    rng = np.random.default_rng(1)
    point = {k: v + rng.normal(0, 1, v.shape) for k, v in model.initial_point().items()}
    point["detail_log__"] = np.log(0.4)
    actual = function(**point)
    return runs, DenseModel(*actual[1:6]), function, point, model


def test_likelihood_matches_dense_computation(case):
    runs, dense, function, point, _ = case
    assert function(**point)[0] == pytest.approx(
        dense.compute_log_density(runs, [0, 1, 2, 3]), rel=1e-9
    )


def test_run_log_likelihood_is_conditional_on_other_runs(case):
    runs, dense, function, point, _ = case
    joint = dense.compute_log_density(runs, [0, 1, 2, 3])
    expected = [joint - dense.compute_log_density(runs, np.delete(range(4), k)) for k in range(4)]
    np.testing.assert_allclose(function(**point)[6], expected, rtol=1e-8)


def compute_moments(function, point, names, select_output):
    """Return the mean and covariance of an output linear in the standard normal ``names``."""
    zero = point | {name: 0 * point[name] for name in names}
    centre = select_output(function(**zero))
    unit_vectors = [(name, unit) for name in names for unit in np.eye(len(point[name]))]
    columns = np.array(
        [select_output(function(**zero | {name: unit})) - centre for name, unit in unit_vectors]
    )
    return centre, columns.T @ columns


def test_mean_draws_match_dense_posterior(case):
    runs, dense, function, point, _ = case
    actual = compute_moments(
        function, point, ["mean_smooth", "mean_fine"], lambda outputs: outputs[7]
    )
    for moment, expected in zip(actual, dense.compute_mean_posterior(runs), strict=True):
        np.testing.assert_allclose(moment, expected, rtol=1e-6, atol=1e-10)


def test_new_run_variance_is_spread_plus_noise(case):
    _, _, function, point, _ = case
    point = point | {name: 0.0 for name in point if name.startswith("new_run_scale")}
    names = ["new_run_smooth", "new_run_fine"]
    centre, actual = compute_moments(
        function, point, names, lambda outputs: outputs[9] - outputs[7]
    )
    _, _, basis, covariance, noise, *_, spread, _ = function(**point)
    np.testing.assert_allclose(centre, 0, atol=1e-12)
    np.testing.assert_allclose(actual, basis @ covariance @ basis.T + np.diag(noise**2), atol=1e-10)
    np.testing.assert_allclose(np.diag(actual), spread**2 + noise**2)


def test_leave_one_out_gradient_matches_finite_differences(case):
    _, _, function, point, model = case
    names = ["gain_sd_log__", "departure_length_log__", "noise_sd_log__", "detail_log__"]
    variables = [value for value in model.value_vars if value.name in names]
    [by_run] = model.replace_rvs_by_values([model["log_likelihood"]])
    gradients = pytensor.grad(model.logp(model.observed_RVs) - by_run[1], variables)
    gradient = pytensor.function(
        model.value_vars, gradients, mode="FAST_COMPILE", on_unused_input="ignore"
    )
    for value, derivative in zip(variables, gradient(**point), strict=True):
        perturbed = (function(**point | {value.name: point[value.name] + h}) for h in (1e-5, -1e-5))
        up, down = (outputs[0] - outputs[6][1] for outputs in perturbed)
        assert derivative.sum() == pytest.approx((up - down) / 2e-5, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("seed", range(20))
def test_spline_error_is_below_noise(seed):
    rng = np.random.default_rng(seed)
    time = np.sort(rng.uniform(0, 10, size := int(rng.integers(200, 600)))) + 1e-3 * np.arange(size)
    curve = np.sin(rng.uniform(0.2, 2) * time) + np.exp(-(((time - rng.uniform(2, 8)) / 0.3) ** 2))
    runs = curve + rng.normal(0, noise := 10 ** rng.uniform(-2, -1), (5, size))
    splines = bv.Splines.through(runs, time)
    np.testing.assert_allclose(splines.basis.sum(axis=1), 1)
    # The error of an average of five runs would be 0.45 of the noise, with no smoothing at all.
    assert np.std(splines.basis @ splines.average - curve) < 0.3 * noise


@pytest.mark.parametrize("times", range(8, 20))
def test_short_record_has_fewer_splines_than_times(times):
    runs = np.random.default_rng(times).normal(size=(3, times)).cumsum(axis=1) ** 3
    assert len(bv.Splines.through(runs, np.arange(times))) < times


@pytest.mark.parametrize(
    ("runs", "time", "message"),
    [
        (make_runs()[:, :5], TIME[:5], "8 or more"),
        (make_runs().T, TIME, "shaped"),
        (make_runs()[:1], TIME, "two runs that differ, or a repeatability"),
        (make_runs() * np.nan, TIME, "finite"),
    ],
)
def test_invalid_runs_are_rejected(runs, time, message):
    with pytest.raises(bv.InputError, match=message):
        bv.hierarchical_model(runs, time)


def test_repeatability_sets_spread_prior():
    import pymc as pm

    model = bv.hierarchical_model(make_runs()[:1], TIME, repeatability=0.5)
    spread = pm.draw(model["spread"], 200, random_seed=0, mode="FAST_COMPILE")
    assert 0.4 < np.median(np.sqrt((spread**2).mean(axis=1))) < 0.8
