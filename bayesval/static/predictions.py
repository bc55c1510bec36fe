"""Predictive distributions, built from a number, a sample or a SciPy distribution.

Experiments are the trailing axes of every array in this module, so that the parameters of a
distribution broadcast against them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Protocol, TypeIs

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import ndtr

from bayesval.data.numbers import require_no_unit
from bayesval.errors import InputError
from bayesval.static import checks
from bayesval.static.quadrature import (
    ArrayFunction,
    append_axes,
    compute_logdiffexp,
    compute_logsumexp,
    compute_normal_log_likelihood,
)

type PredictionLike = ArrayLike | ScipyDistribution | Prediction

_BLOCK_SIZE = 100_000  # temporary values per block, so that a block fits in the CPU cache
_MIN_KDE_SAMPLE_SIZE = 30  # with fewer runs, a kernel density estimate underestimates the tails
# A larger sample is binned, which increases the kernel width by less than 0.02%.
_MAX_UNBINNED_SIZE, _BINS_PER_BANDWIDTH = 1_000, 16
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
_PANEL_Z_SCORES = np.linspace(-8, 8, 33)


class ScipyDistribution(Protocol):
    """The methods common to SciPy's frozen distributions and its random variables."""

    def support(self) -> tuple[ArrayLike, ArrayLike]: ...
    def median(self) -> ArrayLike: ...
    def mean(self) -> ArrayLike: ...
    def logpdf(self, x: np.ndarray, /) -> np.ndarray: ...
    def logcdf(self, x: np.ndarray, /) -> np.ndarray: ...


def is_scipy_distribution(value: object) -> TypeIs[ScipyDistribution]:
    """Use duck typing, because SciPy exports no common base class."""
    return hasattr(value, "support")


def compute_moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and unbiased variance along axis 0. Constant values give exactly 0."""
    shifted = values - values[0]
    shift = shifted.mean(0)
    return values[0] + shift, ((shifted - shift) ** 2).sum(0) / max(len(values) - 1, 1)


class Prediction(ABC):
    """The predictive distribution of one scalar output in each experiment.

    In each method, ``noise`` is the standard deviation of additive normal measurement error.

    Attributes
    ----------
    shape
        The shape of the experiments, or () if they all have the same prediction.
    mean, variance
        The moments of the output.
    sample_size
        The number of runs from which the moments were estimated, or infinity if they are exact.
    shared_variance
        The component of ``variance`` that is common to the replicates of an experiment.
    """

    shape: tuple[int, ...]
    mean: np.ndarray
    variance: np.ndarray
    sample_size: float = np.inf
    shared_variance: np.ndarray | float = 0.0

    @abstractmethod
    def compute_log_probability(
        self, low: np.ndarray, high: np.ndarray, noise: float
    ) -> np.ndarray:
        """Compute the log probability of [low, high], or the log density where low == high."""

    def compute_log_likelihood(self, low: np.ndarray, high: np.ndarray, noise: float) -> np.ndarray:
        """Compute the joint log probability of the replicates along axis 0."""
        return np.asarray(self.compute_log_probability(low, high, noise).sum(0))

    def _apply_in_blocks(
        self,
        function: Callable[[np.ndarray, np.ndarray], np.ndarray],
        low: np.ndarray,
        high: np.ndarray,
        expansion: int,
    ) -> np.ndarray:
        """Apply ``function``, which allocates ``expansion`` temporary values for each input."""
        lows, highs = low.reshape(-1, *self.shape), high.reshape(-1, *self.shape)
        step = max(1, _BLOCK_SIZE // (expansion * lows[0].size))
        blocks = [
            function(lows[i : i + step], highs[i : i + step]) for i in range(0, len(lows), step)
        ]
        return np.concatenate(blocks).reshape(low.shape)


class NormalPrediction(Prediction):
    """A normal distribution, or a deterministic prediction if ``variance`` is 0."""

    def __init__(self, mean: np.ndarray, variance: np.ndarray | float) -> None:
        self.mean, self.variance = np.broadcast_arrays(mean, variance)
        self.shape = self.mean.shape

    def compute_log_probability(
        self, low: np.ndarray, high: np.ndarray, noise: float
    ) -> np.ndarray:
        sd = np.sqrt(self.variance + noise**2)
        if not sd.all():
            raise InputError(
                "prediction is a single value, which has no density; give the measurement noise, "
                "or a prediction with some spread"
            )
        return compute_normal_log_likelihood(low, high, self.mean, sd)


class ScipyPrediction(Prediction):
    """A continuous SciPy distribution: frozen, like ``stats.gamma(2)``, or a random variable."""

    def __init__(self, distribution: ScipyDistribution) -> None:
        _require_unitless_parameters(distribution)
        self.distribution, self.median = distribution, np.asarray(distribution.median())
        self.shape = self.median.shape
        if not np.isfinite(self.median).all():
            raise InputError("prediction has invalid parameters, such as a scale of zero or NaN")
        # Compare class names: SciPy does not export DiscreteDistribution, and calling pmf() on a
        # transformed random variable never returns.
        bases = type(getattr(distribution, "dist", distribution)).__mro__
        if any(base.__name__ in ("rv_discrete", "DiscreteDistribution") for base in bases):
            raise InputError("prediction is discrete and has no density; pass a sample of it")
        is_frozen = hasattr(distribution, "ppf")
        self.ppf: ArrayFunction = getattr(distribution, "ppf" if is_frozen else "icdf")
        self._logsf: ArrayFunction = getattr(distribution, "logsf" if is_frozen else "logccdf")
        self._compute_variance = getattr(distribution, "var" if is_frozen else "variance")

    # The moments are lazy, because they may be slow or undefined and a likelihood needs neither.
    @cached_property
    def mean(self) -> np.ndarray:  # type: ignore[override]
        return checks.require_finite(self.distribution.mean(), "the prediction's mean")

    @cached_property
    def variance(self) -> np.ndarray:  # type: ignore[override]
        return checks.require_finite(self._compute_variance(), "the prediction's variance")

    def compute_log_probability(
        self, low: np.ndarray, high: np.ndarray, noise: float
    ) -> np.ndarray:
        if noise:
            expansion = 2 * len(_PANEL_Z_SCORES) * len(_NODES)
            return self._apply_in_blocks(partial(self._convolve_noise, noise), low, high, expansion)
        if np.all(low == high):
            return self.distribution.logpdf(low)
        with np.errstate(invalid="ignore"):  # SciPy warns about values that it then overwrites
            log_mass = np.where(
                low > self.median,
                compute_logdiffexp(self._logsf(low), self._logsf(high)),
                compute_logdiffexp(self.distribution.logcdf(high), self.distribution.logcdf(low)),
            )
        return np.where(low == high, self.distribution.logpdf(low), log_mass)

    @cached_property
    def _panel_quantiles(self) -> np.ndarray:
        return self.ppf(ndtr(append_axes(_PANEL_Z_SCORES, len(self.shape))))[:, None]

    def _convolve_noise(self, noise: float, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Integrate the density times the noise likelihood, by composite Gauss-Legendre quadrature.

        Either factor can be the narrower, so the panel edges cover the distribution's quantiles,
        the noise kernel at each endpoint, and the gap between that endpoint and the median.
        """
        endpoints = [high] if np.all((low == high) | np.isinf(low)) else [low, high]
        edges = [np.broadcast_to(self._panel_quantiles, (len(_PANEL_Z_SCORES), *low.shape))]
        for end in endpoints:
            edges.append(end + noise * append_axes(_PANEL_Z_SCORES[::4], low.ndim))
            edges.append(end + (self.median - end) * append_axes(np.arange(1, 8) / 8, low.ndim))
        panels = np.sort(np.clip(np.concatenate(edges), *self.distribution.support()), axis=0)
        half_widths = np.diff(panels, axis=0) / 2
        points = panels[:-1] + half_widths * (1 + append_axes(_NODES, panels.ndim))
        with np.errstate(divide="ignore", invalid="ignore"):
            log_weights = np.log(half_widths * append_axes(_WEIGHTS, panels.ndim))
            terms = self.distribution.logpdf(points) + log_weights
        # A node can round onto a pole at the boundary of the support, which has zero mass.
        terms = np.where(terms < np.inf, terms, -np.inf)
        terms += compute_normal_log_likelihood(low, high, points, noise)
        return compute_logsumexp(terms.reshape(-1, *low.shape))


def _require_unitless_parameters(distribution: object) -> None:
    parameters = [*getattr(distribution, "args", ()), *getattr(distribution, "kwds", {}).values()]
    require_no_unit(parameters, "a parameter of the distribution")


class MixturePrediction(Prediction):
    """A weighted mixture of the predictions along axis 0 of ``components``."""

    def __init__(self, components: Prediction, weights: np.ndarray) -> None:
        self.components, self.shape = components, components.shape[1:]
        self.weights = append_axes(weights / weights.sum(), len(self.shape))
        origin = components.mean[0]  # centering keeps the mean of equal components exact
        self.mean = origin + (self.weights * (components.mean - origin)).sum(0)
        self.between_variance = (self.weights * (components.mean - self.mean) ** 2).sum(0)
        self.variance = (self.weights * components.variance).sum(0) + self.between_variance

    def _evaluate_components(self, low: np.ndarray, high: np.ndarray, noise: float) -> np.ndarray:
        """Return log probabilities shaped (observation, component, *experiments)."""
        low, high = low[:, None], high[:, None]
        if not isinstance(self.components, NormalPrediction):
            low, high, _ = np.broadcast_arrays(low, high, self.components.mean)
        return self.components.compute_log_probability(low, high, noise)

    def compute_log_probability(
        self, low: np.ndarray, high: np.ndarray, noise: float
    ) -> np.ndarray:
        log_weights = np.log(self.weights)
        return self._apply_in_blocks(
            lambda lows, highs: compute_logsumexp(
                self._evaluate_components(lows, highs, noise) + log_weights, axis=1
            ),
            low,
            high,
            expansion=len(self.weights),
        )


class SamplePrediction(Prediction):
    """A sample of simulated runs, along axis 0 of ``values``."""

    def __init__(self, values: np.ndarray) -> None:
        self.values, self.sample_size, self.shape = values, len(values), values.shape[1:]
        self.mean, self.variance = compute_moments(values)

    def compute_log_probability(
        self, low: np.ndarray, high: np.ndarray, noise: float
    ) -> np.ndarray:
        """Evaluate a Gaussian KDE with Silverman's bandwidth, of which ``noise`` is a component."""
        sd, robust_sd = np.sqrt(self.variance), stats.iqr(self.values, axis=0, scale="normal")
        scale = np.where(robust_sd > 0, np.minimum(sd, robust_sd), sd)
        kernel_variance = np.maximum((0.9 * scale * self.sample_size**-0.2) ** 2 - noise**2, 0)
        centers, counts = self.values, np.ones(len(self.values), np.intp)
        bin_width = np.sqrt(kernel_variance + noise**2) / _BINS_PER_BANDWIDTH
        if not self.shape and self.sample_size > _MAX_UNBINNED_SIZE and bin_width:
            bins, counts = np.unique(
                np.round((centers - self.mean) / bin_width), return_counts=True
            )
            centers = self.mean + bin_width * bins
        density = MixturePrediction(NormalPrediction(centers, kernel_variance), counts)
        return density.compute_log_probability(low, high, noise)

    def compute_log_likelihood(self, low: np.ndarray, high: np.ndarray, noise: float) -> np.ndarray:
        # The error of the KDE accumulates over the observations.
        required_size = max(_MIN_KDE_SAMPLE_SIZE, len(low))
        if self.sample_size < required_size and self.variance.any():
            raise InputError(
                f"prediction has {self.sample_size} runs, too few to estimate its density; "
                f"give at least {required_size}, or a SciPy distribution"
            )
        return super().compute_log_likelihood(low, high, noise)


def as_prediction(prediction: PredictionLike) -> Prediction:
    """Convert a number, a sample along the last axis, or a SciPy distribution."""
    if isinstance(prediction, Prediction):
        return prediction
    if isinstance(prediction, stats.rv_continuous | stats.rv_discrete) and prediction.numargs:
        raise InputError("prediction needs its parameters, as in scipy.stats.gamma(2)")
    if not is_scipy_distribution(prediction):
        values = np.moveaxis(np.atleast_1d(checks.require_finite(prediction, "prediction")), -1, 0)
        return NormalPrediction(values[0], 0.0) if len(values) == 1 else SamplePrediction(values)
    if isinstance(getattr(prediction, "dist", None), type(stats.norm)) and hasattr(
        prediction, "stats"
    ):
        _require_unitless_parameters(prediction)
        return NormalPrediction(
            *(checks.require_finite(m, "prediction") for m in prediction.stats())
        )
    return ScipyPrediction(prediction)
