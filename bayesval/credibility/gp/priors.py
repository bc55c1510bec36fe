"""Priors and bounds on a segment's hyperparameters, shared by MAP and MCMC."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesval.credibility.gp.tabulated import TabulatedPrior, tabulate_prior
from bayesval.errors import InputError

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

type Prior = LogNormal | TabulatedPrior
type PriorLike = Prior | TensorVariable[Any, Any]

NOISE_FLOOR = 1e-4
# The support of (log ℓ, log s, log σ). In practice only `NOISE_FLOOR` is active; the other bounds
# keep flat priors proper and the covariance within double precision.
LOWER_BOUNDS = np.array([-9.0, math.log(1e-6), math.log(NOISE_FLOOR)])
UPPER_BOUNDS = np.array([7.0, math.log(100), math.log(10)])


@dataclass(frozen=True)
class LogNormal:
    """A prior on a positive scale, whose logarithm is normal.

    Parameters
    ----------
    median : float
        The scale's median, in the units that `Priors` describes.
    spread : float
        The standard deviation of its natural logarithm. Infinity makes the prior flat.

    Examples
    --------
    >>> import bayesval as bv
    >>> bv.Priors(noise=bv.LogNormal(median=0.01, spread=1.0)).noise
    LogNormal(median=0.01, spread=1.0)
    """

    median: float
    spread: float

    def __post_init__(self) -> None:
        is_numeric = isinstance(self.median, Real) and isinstance(self.spread, Real)
        if not (is_numeric and 0 < self.median < math.inf and self.spread > 0):
            raise InputError(f"median must be positive and finite, and spread positive, not {self}")

    def to_dict(self) -> dict[str, float]:
        return dict(vars(self))

    def evaluate_with_derivative(self, log_scale: float) -> tuple[float, float]:
        # The unnormalised log density at `log_scale`, and its derivative.
        z = (log_scale - math.log(self.median)) / self.spread
        return -0.5 * z * z, -z / self.spread


@dataclass(frozen=True)
class Priors:
    """The priors of the Gaussian process behind the paper's score.

    Each is a `LogNormal`, or a PyMC distribution such as ``pm.Gamma.dist(2, 4)``. Pass the set to
    `validate` as ``priors``.

    Parameters
    ----------
    length_scale : LogNormal or PyMC distribution, default LogNormal(0.3, 1.5)
        The prior on the correlation time, as a fraction of the segment's duration.
    signal : LogNormal or PyMC distribution, default LogNormal(0.5, 1.5)
        The prior on the curve's standard deviation, as a fraction of the range of all values.
    noise : LogNormal or PyMC distribution, default LogNormal(0.03, 2.5)
        The prior on the noise's standard deviation, as a fraction of the same range.

    Notes
    -----
    The default fit is the posterior's mode in the logarithms of the three scales, so flat priors
    give maximum likelihood.

    Examples
    --------
    >>> import bayesval as bv
    >>> smooth = bv.Priors(length_scale=bv.LogNormal(median=0.5, spread=0.5))
    >>> smooth.noise
    LogNormal(median=0.03, spread=2.5)
    """

    length_scale: PriorLike = LogNormal(0.3, 1.5)
    signal: PriorLike = LogNormal(0.5, 1.5)
    noise: PriorLike = LogNormal(0.03, 2.5)

    def __post_init__(self) -> None:
        for (name, prior), lower, upper in zip(
            vars(self).items(), LOWER_BOUNDS, UPPER_BOUNDS, strict=True
        ):
            try:
                object.__setattr__(self, name, _convert_prior(prior, lower, upper))
            except InputError as error:
                raise InputError(t"priors.{name} {error.message}") from error.__cause__

    def __iter__(self) -> Iterator[Prior]:
        return iter(vars(self).values())

    @classmethod
    def flat(cls) -> Priors:
        """Priors that are uniform in the logarithms, which give the paper's maximum likelihood."""
        return cls(*(LogNormal(prior.median, math.inf) for prior in vars(cls()).values()))

    def to_dict(self) -> dict[str, dict[str, str | float]]:
        return {name: prior.to_dict() for name, prior in vars(self).items()}

    @property
    def tabulated_priors(self) -> dict[int, TabulatedPrior]:
        # The priors that were converted from PyMC, by hyperparameter index.
        return {
            index: prior for index, prior in enumerate(self) if isinstance(prior, TabulatedPrior)
        }

    @property
    def centre(self) -> np.ndarray:
        # The means of (log ℓ, log s, log σ) under the `LogNormal` priors.
        return np.log([p.median if isinstance(p, LogNormal) else 1 for p in self])

    @property
    def precision(self) -> np.ndarray:
        # The inverse variances of (log ℓ, log s, log σ); zero for a flat or tabulated prior.
        return np.array([p.spread**-2.0 if isinstance(p, LogNormal) else 0 for p in self])

    @property
    def bounds(self) -> np.ndarray:
        # The lower and upper bounds of the support: (2, 3).
        bounds = np.array([LOWER_BOUNDS, UPPER_BOUNDS])
        for index, table in self.tabulated_priors.items():
            bounds[:, index] = table.knots[[0, -1]]
        return bounds

    def compute_penalty(self, index: int, log_scale: np.ndarray | float) -> np.ndarray:
        # −2 times the log density of hyperparameter `index`, up to a constant.
        prior = list(self)[index]
        if isinstance(prior, TabulatedPrior):
            return np.asarray(-2 * prior.compute_log_density(log_scale))
        return np.asarray(prior.spread**-2.0 * (log_scale - np.log(prior.median)) ** 2)

    def compute_log_density(self, theta: np.ndarray) -> np.ndarray:
        # The log density of each of (log ℓ, log s, log σ), which lie along the last axis.
        marginals = enumerate(self._build_marginals())
        return np.stack([m.compute_log_density(theta[..., k]) for k, m in marginals], axis=-1)

    def draw_hyperparameters(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        # Draws of (log ℓ, log s, log σ): (*shape, 3).
        uniforms, marginals = rng.random((*shape, 3)), enumerate(self._build_marginals())
        return np.stack([m.compute_quantile(uniforms[..., k]) for k, m in marginals], axis=-1)

    def _build_marginals(self) -> list[TabulatedPrior | _TruncatedPrior]:
        return [
            prior if isinstance(prior, TabulatedPrior) else _TruncatedPrior(prior, lower, upper)
            for prior, lower, upper in zip(self, LOWER_BOUNDS, UPPER_BOUNDS, strict=True)
        ]


class _TruncatedPrior:
    """The distribution of the logarithm of a `LogNormal`, truncated to [lower, upper]."""

    def __init__(self, prior: LogNormal, lower: float, upper: float) -> None:
        from scipy import stats

        # Freezing a SciPy distribution takes longer than evaluating it, so bind its parameters.
        family, parameters = stats.uniform, {"loc": lower, "scale": upper - lower}
        if prior.spread < math.inf:
            mean, sd = math.log(prior.median), prior.spread
            a, b = (lower - mean) / sd, (upper - mean) / sd
            family, parameters = stats.truncnorm, {"a": a, "b": b, "loc": mean, "scale": sd}
        self.compute_log_density = partial(family.logpdf, **parameters)
        self.compute_quantile = partial(family.ppf, **parameters)


def _convert_prior(prior: PriorLike, lower: float, upper: float) -> Prior:
    if isinstance(prior, LogNormal):
        return prior
    if isinstance(prior, TabulatedPrior):
        if prior.knots[0] < lower or prior.knots[-1] > upper:
            raise InputError("was tabulated for another hyperparameter; pass the PyMC distribution")
        return prior
    if not type(prior).__module__.startswith("pytensor."):
        raise InputError(
            "must be a bayesval.LogNormal or a PyMC distribution, such as pm.Gamma.dist(2, 4), "
            f"not {prior!r}"
        )
    from bayesval.credibility.gp.from_pymc import compile_log_density

    return tabulate_prior(*compile_log_density(prior), lower, upper)


def as_priors(priors: str | Priors) -> Priors:
    """Convert "default" or "flat" to `Priors`."""
    if isinstance(priors, Priors):
        return priors
    if priors not in ("default", "flat"):
        raise InputError(f'priors must be "default", "flat" or a Priors, not {priors!r}')
    return Priors.flat() if priors == "flat" else Priors()
