"""One segment as a PyMC model: a marginal Gaussian process on the mean over runs.

With ȳ the mean of N runs at w times, and W the sum of squares about it, exactly

    log p(Y) = log N(ȳ | 0, K + σ²/N·I) − (N−1)·w/2·log(2πσ²) − W/(2σ²) − w/2·log N
"""

import math
from functools import partial

import numpy as np

from bayesval import private_apis
from bayesval.credibility.gp.from_pymc import PyMCCorrelation
from bayesval.credibility.gp.kernels import Kernel
from bayesval.credibility.gp.priors import Prior, Priors
from bayesval.credibility.gp.spectrum import KernelSpectrum, Moments
from bayesval.credibility.gp.tabulated import TabulatedPrior
from bayesval.credibility.gp.tensors import Tensor
from bayesval.errors import InputError
from bayesval.posterior.sampler.libraries import pm, pt

# isort: split
from pymc.distributions.continuous import TruncatedNormalRV
from pytensor.tensor.random.basic import UniformRV

FREE_VARIABLE_NAMES = ("log_length_scale", "log_signal", "log_noise")


class SegmentModel(pm.Model):  # type: ignore[misc]
    """A `pymc.Model` whose ``gp`` is the segment's `pymc.gp.Marginal`."""

    gp: pm.gp.Marginal

    def add_deterministics(self, units: dict[str, float]) -> None:
        """Add ℓ, s² and σ² as deterministics, with the names and the scale factors in ``units``."""
        exponents = 1, 2, 2
        for name, log_scale, exponent in zip(units, self.free_RVs, exponents, strict=True):
            if not math.isnan(units[name]):  # NaN marks a kernel without a length scale
                pm.Deterministic(name, units[name] * pt.exp(exponent * log_scale), model=self)


def get_model_data(spectrum: KernelSpectrum, moments: Moments) -> dict[str, np.ndarray]:
    """Return the values of the model's `pymc.Data` variables, for a batch of one fit."""
    return {
        "x": spectrum.x[:, None],
        "lags": spectrum.lags,
        "lag_index": spectrum.lag_index.ravel().astype("int32"),
        "mean": moments.mean[0],
        "scatter": np.array(moments.within_squares[0], float),
        "runs": np.array(moments.run_count[0], float),
    }


def build_model(
    kernel: Kernel, priors: Priors, data: dict[str, np.ndarray], period: float, start: np.ndarray
) -> SegmentModel:
    """Build the model of ``data``, from `get_model_data`. ``period`` is in scaled time.

    The free variables are the logarithms, so that `pymc.find_MAP`, which omits the Jacobian, finds
    the same mode as the solver. The initial point is ``start``, clipped to just inside the bounds.
    """
    lower, upper = priors.bounds
    start = np.clip(start, lower + 1e-6, upper - 1e-6)
    model = SegmentModel()
    with model:
        x, lags, lag_index, mean, within_squares, run_count = (
            pm.Data(name, values) for name, values in data.items()
        )
        theta = list(map(_add_prior, FREE_VARIABLE_NAMES, priors, lower, upper, start, strict=True))
        length, signal, noise = map(pt.exp, theta)
        model.gp = pm.gp.Marginal(
            cov_func=_RescaledCovariance(kernel.correlation, length, signal**2, x, times=lags)
            if isinstance(kernel.correlation, PyMCCorrelation)
            else _KernelCovariance(kernel, length, signal**2, period, (x, lags, lag_index))
        )
        model.gp.marginal_likelihood("y", x, mean, sigma=noise / pt.sqrt(run_count), jitter=0.0)
        constant = (run_count - 1) * (math.log(2 * math.pi) + 2 * theta[2]) + pt.log(run_count)
        pm.Potential("between_runs", -0.5 * (x.shape[0] * constant + within_squares / noise**2))
    return model


def _add_prior(name: str, prior: Prior, lower: float, upper: float, start: float) -> Tensor:
    """Register a free variable on [lower, upper] whose support point is ``start``."""
    if isinstance(prior, TabulatedPrior):
        return pm.CustomDist(
            name,
            logp=lambda value: pm.math.where(
                (value >= lower) & (value <= upper), prior.compute_log_density(value, pt), -np.inf
            ),
            random=lambda rng, size: prior.compute_quantile(rng.random(size)),
            support_point=lambda variable, *_: pt.full_like(variable, start),
            default_transform=pm.distributions.transforms.Interval(lower, upper),
        )
    bounds = {"lower": np.array(lower), "upper": np.array(upper)}
    if prior.spread == math.inf:
        variable = _UniformRV(start).make_variable_like(pm.Uniform.dist(**bounds))
    else:
        mu, sigma = np.log(prior.median), np.array(prior.spread, float)
        template = pm.TruncatedNormal.dist(mu, sigma, **bounds)
        variable = _TruncatedNormalRV(start).make_variable_like(template)
    return pm.modelcontext(None).register_rv(variable, name)


class _SupportPointMixin:
    """Gives a random variable's op the support point ``start``, where PyMC initialises it.

    ``initval`` has the same effect, but PyMC cannot copy or transform a model that uses it.
    """

    def __init__(self, start: float, **properties: object) -> None:
        super().__init__(**properties)
        self.start = float(start)

    def make_variable_like(self: Tensor, template: Tensor) -> Tensor:
        """Return a variable of this op with the parameters of ``template``."""
        return self.make_node(*template.owner.inputs).outputs[template.index]


class _UniformRV(_SupportPointMixin, UniformRV):
    __props__ = (*UniformRV.__props__, "start")  # type: ignore[assignment]


class _TruncatedNormalRV(_SupportPointMixin, TruncatedNormalRV):  # type: ignore[misc]
    __props__ = (*TruncatedNormalRV.__props__, "start")


private_apis.register_support_point(
    _SupportPointMixin, lambda op, variable, *_: pt.constant(op.start, dtype=variable.dtype)
)


class _KernelCovariance(pm.gp.cov.Covariance):  # type: ignore[misc]
    """A `Kernel` as a PyMC covariance. On the training grid it evaluates each unique lag once."""

    def __init__(
        self,
        kernel: Kernel,
        length: Tensor,
        variance: Tensor,
        period: float,
        training_grid: tuple[Tensor, Tensor, Tensor],
    ) -> None:
        super().__init__(input_dim=1)
        self.kernel, self.length, self.variance, self.period = kernel, length, variance, period
        self.x, self.lags, self.lag_index = training_grid

    def full(self, X: Tensor, Xs: Tensor | None = None) -> Tensor:
        if X is self.x and Xs is None:
            covariance = self._compute_covariance(self.lags)[self.lag_index]
            return covariance.reshape((X.shape[0], X.shape[0]))
        x1, x2 = X[:, 0][:, None], (X if Xs is None else Xs)[:, 0]
        return self._compute_covariance(self.kernel.compute_lags(x1, x2, self.period, pt))

    def diag(self, X: Tensor) -> Tensor:
        return self._compute_covariance(self.kernel.compute_lags(X[:, 0], X[:, 0], self.period, pt))

    def _compute_covariance(self, lag: Tensor) -> Tensor:
        if self.kernel.lag == "product":
            return self.variance * self._compute_correlation(lag)
        # A formula such as exp(−√r) has no gradient at r = 0, where it is 1 at any length scale.
        correlation = self._compute_correlation(pm.math.where(lag > 0, lag, 1.0))
        return self.variance * pm.math.where(lag > 0, correlation, 1.0)

    def _compute_correlation(self, lag: Tensor) -> Tensor:
        try:
            return self.kernel.correlation(lag, self.length, pt)
        except InputError:
            raise
        except (AttributeError, NotImplementedError, TypeError, ValueError) as error:
            raise InputError(
                f"kernel {self.kernel.name!r} cannot be used with PyMC; its formula may use only "
                f"functions of xp that exist in both NumPy and pytensor.tensor: {error}"
            ) from error


class _RescaledCovariance(pm.gp.cov.Covariance):  # type: ignore[misc]
    """The user's PyMC covariance, which takes unscaled times, as a function of scaled times."""

    def __init__(
        self,
        correlation: PyMCCorrelation,
        length: Tensor,
        variance: Tensor,
        x: Tensor,
        times: Tensor,
    ) -> None:
        super().__init__(input_dim=1)
        self.variance, self.x, self.times, self.duration = variance, x, times, times[-1] - times[0]
        self.build_correlation = partial(correlation.build_graph, times, length * self.duration)

    def full(self, X: Tensor, Xs: Tensor | None = None) -> Tensor:
        new_times = None if Xs is None else self._to_times(Xs)
        return self.variance * self.build_correlation(self._to_times(X), new_times)

    def diag(self, X: Tensor) -> Tensor:
        return self.variance * self.build_correlation(self._to_times(X), diag=True)

    def _to_times(self, X: Tensor) -> Tensor:
        if X is self.x:
            return self.times[:, None]
        return self.times[0] + (pt.as_tensor(X) + 0.5) * self.duration
