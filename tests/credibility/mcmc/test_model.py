"""The PyMC model, evaluated by PyTensor's Python backend so that nothing needs compiling."""

import numpy as np
import pytest
from scipy import special, stats

import bayesval as bv
from bayesval.credibility.gp.model import FREE_VARIABLE_NAMES, pm
from bayesval.credibility.gp.priors import LOWER_BOUNDS, UPPER_BOUNDS

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
TIME = 1e3 + np.sort(RNG.uniform(0, 6, 12))
RUNS = 40 + 5 * np.sin(TIME) + RNG.normal(size=(3, 12))
DURATION, PERIOD = np.ptp(TIME), 2.5
X, Y = (TIME - TIME[0]) / DURATION - 0.5, (RUNS - RUNS.min()) / np.ptp(RUNS)
LENGTH, SIGNAL, NOISE = THETA = np.array([0.35, 0.6, 0.08])
STACKED_X = np.tile(X, 3)[:, None]


@pytest.fixture(autouse=True)
def _python_backend():
    import pytensor

    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield


def to_point(model, theta):
    logits = special.logit((np.log(theta) - LOWER_BOUNDS) / (UPPER_BOUNDS - LOWER_BOUNDS))
    return {value.name: logit for value, logit in zip(model.value_vars, logits, strict=True)}


def compute_log_likelihood(model):
    return model.compile_fn(model.datalogp)(to_point(model, THETA))


def compute_deterministics(model, point):
    values = model.replace_rvs_by_values(model.deterministics)
    return model.compile_fn(values, inputs=model.value_vars)(point)


def make_polynomial_covariance(degree):
    return pm.gp.cov.Polynomial(1, c=0, d=degree, offset=LENGTH**2) * (0.25 + LENGTH**2) ** -degree


@pytest.mark.parametrize(
    ("kernel", "pymc_covariance"),
    [
        ("rbf", pm.gp.cov.ExpQuad(1, LENGTH)),
        ("matern12", pm.gp.cov.Matern12(1, LENGTH)),
        ("matern32", pm.gp.cov.Matern32(1, LENGTH)),
        ("matern52", pm.gp.cov.Matern52(1, LENGTH)),
        ("periodic", pm.gp.cov.Periodic(1, PERIOD / DURATION, np.pi * LENGTH * DURATION / PERIOD)),
        ("linear", make_polynomial_covariance(1)),
        ("polynomial:3", make_polynomial_covariance(3)),
        (
            bv.Kernel.stationary("cauchy", lambda r, xp: 1 / (1 + r**2 / 2)),
            pm.gp.cov.RatQuad(1, alpha=1, ls=LENGTH),
        ),
    ],
)
def test_log_likelihood_equals_stacked_gp(kernel, pymc_covariance):
    period = PERIOD if kernel == "periodic" else None
    model = bv.segment_model(RUNS, TIME, kernel=kernel, period=period)
    with pm.Model() as stacked_model:
        gp = pm.gp.Marginal(cov_func=pymc_covariance * SIGNAL**2)
        gp.marginal_likelihood("y", STACKED_X, Y.ravel(), sigma=NOISE, jitter=0.0)
    # PyMC adds 1e-12 under the root of a distance, which lowers Matern12's diagonal by 1e-6.
    tolerance = 1e-4 if kernel == "matern12" else 1e-8
    assert compute_log_likelihood(model) == pytest.approx(
        stacked_model.compile_logp()({}), abs=tolerance
    )


@pytest.mark.parametrize("nu", [0.3, 0.8, 4.2])
def test_matern_log_likelihood_matches_bessel_form(nu):
    r = np.sqrt(2 * nu) * np.abs(STACKED_X - STACKED_X.T) / LENGTH
    with np.errstate(invalid="ignore"):
        matern = np.where(r > 0, 2 ** (1 - nu) / special.gamma(nu) * r**nu * special.kv(nu, r), 1)
    normal = stats.multivariate_normal(cov=SIGNAL**2 * matern + NOISE**2 * np.eye(len(r)))
    model = bv.segment_model(RUNS, TIME, kernel=f"matern:{nu}")
    assert compute_log_likelihood(model) == pytest.approx(normal.logpdf(Y.ravel()), abs=1e-7)


@pytest.mark.parametrize("runs", [Y[:1], np.tile(Y[:1], (3, 1))], ids=["one", "identical"])
def test_log_likelihood_includes_single_and_duplicate_runs(runs):
    x, y = np.tile(X, len(runs)), ((runs - runs.min()) / np.ptp(runs)).ravel()
    signal = SIGNAL**2 * np.exp(-0.5 * ((x[:, None] - x) / LENGTH) ** 2)
    expected = stats.multivariate_normal(cov=signal + NOISE**2 * np.eye(len(x))).logpdf(y)
    assert compute_log_likelihood(bv.segment_model(runs, TIME)) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("priors", ["default", "flat"])
def test_priors_are_normal_or_flat_in_log_scale(priors):
    model = bv.segment_model(RUNS, TIME, priors=priors)
    normal, other_theta = stats.norm(np.log([0.3, 0.5, 0.03]), [1.5, 1.5, 2.5]), [40, 1e-3, 2]
    log_ratio = (normal.logpdf(np.log(other_theta)) - normal.logpdf(np.log(THETA))).sum()
    logp = model.compile_fn(model.varlogp_nojac)
    actual = logp(to_point(model, other_theta)) - logp(to_point(model, THETA))
    assert actual == pytest.approx(log_ratio if priors == "default" else 0, abs=1e-9)


@pytest.mark.parametrize("priors", ["default", "flat"])
def test_find_map_converges_to_solver_mode(priors):
    result = bv.validate(RUNS, RUNS[::-1] + 3, time=TIME, priors=priors)
    model = bv.segment_model(result, side="simulation")
    start = to_point(model, np.exp(result.analysis.score.fit.theta[1, 0, 0] + [0.2, -0.3, 0.3]))
    map_point = pm.find_MAP(
        initvals=start, jitter=False, return_inferencedata=True, model=model, progressbar=False
    )["posterior"]

    # The solver stops within 5e-4 of the peak, which is 0.03 posterior sds from the mode.
    logp = model.compile_logp(jacobian=False)
    max_logp = logp(
        to_point(model, np.exp([map_point[name].item() for name in FREE_VARIABLE_NAMES]))
    )
    assert max_logp == pytest.approx(
        logp(to_point(model, np.exp(result.analysis.score.fit.theta[1, 0, 0]))), abs=1e-3
    )
    for name in "length_scale", "signal_variance", "noise_variance":
        assert map_point[name].item() == pytest.approx(result.segments[name][1].item(), rel=0.04)


def test_model_of_result_starts_at_map_in_user_units():
    rng = np.random.default_rng(1)
    time = np.arange(30) * 0.25
    runs = (np.sin(time)[:, None] + rng.normal(0, 0.1, (2, 4, 30, 2))) * [1, 300]
    result = bv.validate(*runs, time=time, window=12)
    model = bv.segment_model(result, side="simulation", segment=1, channel="channel 1")
    fitted = result.segments.sel(side="simulation", segment=1, channel="channel 1")

    expected = [fitted[variable.name] for variable in model.deterministics]
    np.testing.assert_allclose(
        compute_deterministics(model, model.initial_point()), expected, rtol=1e-9
    )
    scaled = (runs[1, :, 12:24, 1] - runs[..., 1].min()) / np.ptp(runs[..., 1])
    np.testing.assert_allclose(model["mean"].get_value(), scaled.mean(axis=0), atol=1e-12)


def test_prediction_at_new_times_equals_stacked_gp():
    model = bv.segment_model(RUNS, TIME, kernel="periodic", period=PERIOD)
    new_x = np.array([[-0.21], [0.0], [0.7]])
    point = dict(zip(FREE_VARIABLE_NAMES, np.log(THETA), strict=True))
    actual = model.gp.predict(new_x, point=point, diag=True, jitter=0.0, model=model)
    with pm.Model():
        periodic = pm.gp.cov.Periodic(1, PERIOD / DURATION, np.pi * LENGTH * DURATION / PERIOD)
        gp = pm.gp.Marginal(cov_func=SIGNAL**2 * periodic)
        gp.marginal_likelihood("y", STACKED_X, Y.ravel(), sigma=NOISE, jitter=0.0)
        np.testing.assert_allclose(actual, gp.predict(new_x, diag=True, jitter=0.0), rtol=1e-8)


def test_pymc_sample_recovers_noise_variance():
    model = bv.segment_model(RUNS, TIME)
    options = {"chains": 1, "progressbar": False, "compute_convergence_checks": False}
    trace = pm.sample(30, tune=30, model=model, nuts_sampler="pymc", random_seed=0, **options)
    assert 0.3 < trace["posterior"]["noise_variance"].median() < 3  # the true value is 1


@pytest.mark.parametrize("priors", ["default", "flat"])
def test_copied_and_transformed_models_start_at_map(priors):
    model = bv.segment_model(RUNS, TIME, priors=priors)
    start = model.initial_point()
    result = bv.validate(RUNS, RUNS, time=TIME, window=12, priors=priors)
    fitted = result.analysis.score.fit.theta[0, 0, 0]
    assert start == pytest.approx(to_point(model, np.exp(fitted)))
    assert model.copy().initial_point() == start
    joint_logp = model.compile_logp(jacobian=False)(start)
    log_prior = model.compile_logp(model["log_noise"], jacobian=False)(start)
    del start["log_noise_interval__"]
    for transform, expected in (pm.observe, joint_logp), (pm.do, joint_logp - log_prior):
        fixed = transform(model, {"log_noise": fitted[2]})
        assert fixed.initial_point() == start
        assert fixed.compile_logp(jacobian=False)(start) == pytest.approx(expected)


def test_pymc_compute_log_likelihood_matches_scipy():
    model = bv.segment_model(RUNS, TIME, kernel="rbf")
    options = {"chains": 1, "progressbar": False, "compute_convergence_checks": False}
    trace = pm.sample(2, tune=0, model=model, step=pm.Metropolis(model=model), **options)
    pm.compute_log_likelihood(trace, model=model, progressbar=False)
    length, signal, noise = (
        np.exp(trace["posterior"][name].values[0, 0]) for name in FREE_VARIABLE_NAMES
    )
    covariance = signal**2 * np.exp(-0.5 * ((X[:, None] - X) / length) ** 2)
    distribution = stats.multivariate_normal(cov=covariance + noise**2 / 3 * np.eye(12))
    assert trace["log_likelihood"]["y"].values[0, 0] == pytest.approx(
        distribution.logpdf(Y.mean(axis=0))
    )


@pytest.mark.parametrize("runs", [np.zeros((3, 50)), np.linspace(0, 1, 50)], ids=["zero", "ramp"])
def test_density_and_gradient_are_finite_for_noise_free_segment(runs):
    model = bv.segment_model(runs)
    start = model.initial_point()
    assert np.isfinite([model.compile_logp()(start), *model.compile_dlogp()(start)]).all()
    assert compute_deterministics(model, start)[2] == pytest.approx(1e-8, rel=1e-4)


@pytest.mark.parametrize(
    ("runs", "options", "message"),
    [
        (RUNS[:, :2], {}, "runs must be"),
        (np.ones((2, 5, 2)), {}, "runs must be"),
        ([1, np.nan, 2, 3], {}, "runs must be finite"),
        (np.arange(1001), {}, "times in runs"),
        (RUNS, {"time": TIME[1:]}, "time must be 12 increasing"),
        (RUNS, {"time": TIME[::-1]}, "time must be 12 increasing"),
        (RUNS, {"period": 2}, "period is only used"),
        (RUNS, {"segment": 0}, "segment: only a Result"),
        (RUNS, {"kernel": bv.Kernel.stationary("sinc", lambda r, xp: xp.sinc(r))}, "kernel 'sinc'"),
    ],
)
def test_invalid_array_arguments_raise(runs, options, message):
    with pytest.raises(bv.InputError, match=message):
        bv.segment_model(runs, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "segment must be one of 0 to 1, not None"),
        ({"segment": 2}, "segment must be one of 0 to 1, not 2"),
        ({"segment": 0, "side": "real"}, "side must be one of reference, simulation"),
        ({"segment": 0, "channel": "force"}, "channel must be one of value"),
        ({"segment": 0, "kernel": "rbf"}, "kernel: a Result has its own"),
    ],
)
def test_invalid_result_selection_raises(options, message):
    with pytest.raises(bv.InputError, match=message):
        bv.segment_model(bv.validate(RUNS, RUNS + 1, window=6), **options)
