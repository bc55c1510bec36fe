"""PyMC covariances as kernels, against a stacked `pm.gp.Marginal` and the built-in kernels."""

import numpy as np
import pytest
import xarray as xr

import bayesval as bv
from bayesval.credibility.gp.model import FREE_VARIABLE_NAMES, pm
from bayesval.credibility.log_likelihood import compute_log_marginal_likelihood
from tests.dense import compute_stacked_log_density, maximize_multistart

pytestmark = pytest.mark.slow

cov = pm.gp.cov
RNG = np.random.default_rng(0)
# The segments have the same scaled times, but the last has twice the duration.
TIME = 10 + np.r_[np.arange(20), 20 + 2 * np.arange(10)] * 0.25
RUNS = 40 + 5 * np.sin(2 * np.pi * TIME / 2.5) + TIME + RNG.normal(size=(6, 30))
KERNELS = {
    "instance": cov.Matern52(1, 0.8),
    "product": lambda ls: 3 * cov.ExpQuad(1, ls) * cov.Periodic(1, period=2.5, ls=0.7),
    "sum": lambda ls: cov.Matern32(1, ls) + 0.01 * cov.Linear(1, c=12) + 2,
    "warped": lambda ls: cov.WarpedInput(1, cov.ExpQuad(1, ls), lambda t: t**2 / 30),
}


@pytest.fixture(autouse=True)
def _python_backend():
    import pytensor

    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield


def validate_with_kernel(kernel, time=TIME, **options):
    return bv.validate(RUNS[:3], RUNS[3:], time=time, window=10, kernel=kernel, **options)


@pytest.mark.parametrize("segment", [1, 2])
@pytest.mark.parametrize("name", KERNELS)
def test_fit_matches_stacked_pymc_gp_in_user_units(name, segment):
    result, time_slice = validate_with_kernel(KERNELS[name]), slice(10 * segment, 10 * segment + 10)
    fitted = result.segments.isel(side=1, segment=segment, channel=0)
    covariance = KERNELS[name] if name == "instance" else KERNELS[name](fitted.length_scale.item())
    times, new_times = TIME[time_slice, None], TIME[time_slice, None] + 0.1
    scale = fitted.signal_variance.item() / covariance(times, diag=True).eval().mean()
    with pm.Model() as model:
        gp = pm.gp.Marginal(mean_func=pm.gp.mean.Constant(RUNS.min()), cov_func=covariance * scale)
        points = np.tile(times, (3, 1)), RUNS[3:, time_slice].ravel()
        gp.marginal_likelihood("y", *points, sigma=fitted.noise_variance.item() ** 0.5, jitter=0.0)
        mean, variance = gp.predict(times, diag=True, pred_noise=True, jitter=0.0)
        expected_prediction = gp.predict(new_times, diag=True, jitter=0.0)
    expected = model.compile_logp()({})
    assert compute_log_marginal_likelihood(result.analysis.score)[1, segment, 0] == pytest.approx(
        expected, abs=1e-6
    )
    curves = result.curves.isel(side=1, time=time_slice, channel=0)
    np.testing.assert_allclose(curves["mean"], mean, rtol=1e-8)
    np.testing.assert_allclose(curves["upper"], mean + 1.959963985 * variance**0.5, rtol=1e-8)

    segment_model = bv.segment_model(result, side="simulation", segment=segment)
    scaled_logp = segment_model.compile_fn(
        segment_model.datalogp, inputs=segment_model.value_vars, on_unused_input="ignore"
    )
    span = np.ptp(RUNS)
    actual = scaled_logp(segment_model.initial_point()) - 30 * np.log(span)
    assert actual == pytest.approx(expected, abs=1e-4)
    point = dict(
        zip(FREE_VARIABLE_NAMES, result.analysis.score.fit.theta[1, segment, 0], strict=True)
    )
    x = (new_times - times[0]) / np.ptp(times) - 0.5
    mean, variance = segment_model.gp.predict(
        x, point=point, diag=True, jitter=0.0, model=segment_model
    )
    np.testing.assert_allclose(
        [RUNS.min() + span * mean, span**2 * variance], expected_prediction, rtol=1e-6
    )


def test_optimum_is_global_for_sum_kernel():
    result, times = validate_with_kernel(KERNELS["sum"], priors="flat"), TIME[20:]
    runs = (RUNS[:3, 20:] - RUNS.min()) / np.ptp(RUNS)

    def evaluate_objective(theta):
        length, signal, noise = np.exp(theta)
        r = 3**0.5 * np.abs(times[:, None] - times) / (length * np.ptp(times))
        matrix = (1 + r) * np.exp(-r) + 0.01 * np.outer(times - 12, times - 12) + 2
        return compute_stacked_log_density(
            runs, matrix / matrix.diagonal().mean(), signal**2, noise**2
        )

    maximum = maximize_multistart(evaluate_objective, RNG, support=([-9, -5, -5], [7, 2, 1]))
    assert maximum - evaluate_objective(result.analysis.score.fit.theta[0, 2, 0]) < 0.01


@pytest.mark.parametrize("origin", [0, 1.7e9])
def test_covariance_factory_matches_built_in_kernel(origin):
    built_in, from_pymc = (
        validate_with_kernel("matern52"),
        validate_with_kernel(lambda ls: cov.Matern52(1, ls), TIME + origin),
    )
    # Each optimisation stops within 0.03 posterior sds of the mode.
    np.testing.assert_allclose(
        from_pymc.segments.length_scale, built_in.segments.length_scale, rtol=0.03
    )
    assert from_pymc.interval() == pytest.approx(built_in.interval(), abs=2e-3)


def test_covariance_instance_has_no_length_scale_and_rejects_its_prior():
    assert validate_with_kernel(KERNELS["instance"]).segments.length_scale.isnull().all()
    with pytest.raises(bv.InputError, match="no length scale to fit"):
        validate_with_kernel(KERNELS["instance"], priors=bv.Priors(bv.LogNormal(1, 1)))


@pytest.mark.parametrize(
    ("name", "expected_name"),
    [
        ("instance", "Matern52(ls=0.8)"),
        ("sum", "Matern32(ls=ℓ) + Linear(c=12) * 0.01 + Constant(c=2)"),
    ],
)
def test_loaded_result_preserves_values_and_requires_original_kernel(name, expected_name, tmp_path):
    result, path = validate_with_kernel(KERNELS[name]), tmp_path / "result.nc"
    result.save(path)
    loaded = bv.load(path)
    assert loaded.analysis.options.kernel.name == expected_name
    xr.testing.assert_identical(loaded.segments, result.segments)
    np.testing.assert_array_equal(
        *(compute_log_marginal_likelihood(r.analysis.score) for r in (loaded, result))
    )
    with pytest.raises(bv.InputError, match="is user-defined"):
        loaded.predictive(2)
    xr.testing.assert_equal(bv.load(path, kernel=KERNELS[name]).predictive(2), result.predictive(2))
    with pytest.raises(bv.InputError, match="not the one that this result was fitted with"):
        bv.load(path, kernel=KERNELS["product"])


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (cov.ExpQuad(1, 1) + cov.WhiteNoise(0.1), "must not include WhiteNoise"),
        (cov.ExpQuad(2, [1, 2]), "input_dim=1"),
        (cov.ExpQuad(1, pm.Gamma.dist(2, 1)), "random variables"),
        (cov.ExpQuad, "function of the length scale alone"),
        (lambda r, xp: xp.exp(-r), "function of the length scale alone"),
        (lambda ls: 1 / (1 + ls), "must return a pm.gp.cov covariance"),
        (cov.ExpQuad(1, 1) + -0.9 * cov.ExpQuad(1, 0.1), "not positive definite"),
        (cov.ExpQuad(1, 1) * np.eye(3), "kernel .* cannot be evaluated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_pymc_kernel_raises(kernel, message):
    with pytest.raises(bv.InputError, match=message):
        validate_with_kernel(kernel).interval()
