"""Result types of the static methods. Fields are scalars for one experiment, arrays for many."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit

from bayesval.errors import InputError
from bayesval.static import checks

type FloatOrArray = float | NDArray[np.float64]
type BoolOrArray = bool | NDArray[np.bool_]

# An exact p-value can equal alpha, and rounding error must not change the decision.
_ALPHA_ROUNDING_FACTOR = 1 + 1e-10


class DecisionResult(Protocol):
    """A result with a decision for each experiment."""

    @property
    def rejected(self) -> BoolOrArray: ...


def as_float_or_array(values: ArrayLike) -> FloatOrArray:
    """Convert a zero-dimensional result to a Python float. Raise InputError for any NaN."""
    array = np.asarray(values)
    if np.isnan(array).any():
        raise InputError("the result is undefined: the inputs' scales are too far apart")
    return array if array.ndim else float(array)


def as_bool_or_array(values: ArrayLike) -> BoolOrArray:
    """Convert a zero-dimensional decision to a Python bool."""
    return np.asarray(values) if np.ndim(values) else bool(values)


@dataclass(frozen=True, eq=False)
class Significance:
    """The answer of a significance test. Fields are arrays if there are many experiments.

    Attributes
    ----------
    statistic : float or ndarray
        The test statistic.
    p_value : float or ndarray
        The chance of a statistic at least this extreme, if the model is right.
    alpha : float
        The level at which `rejected` is decided.
    smallest_p_value : float
        The least p-value that any samples of these sizes, with these ties, could give.
    """

    statistic: FloatOrArray
    p_value: FloatOrArray
    alpha: float
    smallest_p_value: float

    @property
    def rejected(self) -> BoolOrArray:
        """Whether the p-value is at most ``alpha``. Not rejected does not mean valid."""
        return self.p_value <= self.alpha * _ALPHA_ROUNDING_FACTOR

    @property
    def can_reject(self) -> bool:
        """False if the samples are too small, or too tied, for the test ever to reject."""
        return self.smallest_p_value <= self.alpha * _ALPHA_ROUNDING_FACTOR


def make_significance(
    statistic: ArrayLike, p_value: ArrayLike, smallest_p_value: float = 0.0, *, alpha: float
) -> Significance:
    """Validate ``alpha``, clip the p-values to at most 1, and build a `Significance`."""
    return Significance(
        alpha=checks.require_probability(alpha, "alpha"),
        statistic=as_float_or_array(statistic),
        p_value=as_float_or_array(np.minimum(p_value, 1.0)),
        smallest_p_value=min(float(smallest_p_value), 1.0),
    )


@dataclass(frozen=True, eq=False)
class BayesFactor:
    """The answer of a Bayesian test. Fields are arrays if there are many experiments.

    Attributes
    ----------
    log_bayes_factor : float or ndarray
        The natural logarithm of the Bayes factor. Above 0, the data favour the model.
    threshold : float or ndarray
        The Bayes factor that the model must exceed. Unlike a test's level, it does not limit how
        often a valid model is rejected.
    """

    log_bayes_factor: FloatOrArray
    threshold: FloatOrArray

    @property
    def bayes_factor(self) -> FloatOrArray:
        """How many times more probable the data are under the model than under its alternative.

        With many observations it can round to 0 or to infinity. Use its logarithm then.
        """
        with np.errstate(over="ignore"):
            return as_float_or_array(np.exp(self.log_bayes_factor))

    @property
    def rejected(self) -> BoolOrArray:
        """Whether the Bayes factor fails to exceed the threshold."""
        return as_bool_or_array(self.log_bayes_factor <= np.log(self.threshold))

    def posterior(self, prior: float = 0.5) -> FloatOrArray:
        """The probability that the model is valid, given the data.

        Parameters
        ----------
        prior : float, default 0.5
            That probability before the data were seen.
        """
        log_prior_odds = logit(checks.require_probability(prior, "prior"))
        return as_float_or_array(expit(self.log_bayes_factor + log_prior_odds))


@dataclass(frozen=True, eq=False)
class Directional[Half: DecisionResult]:
    """A test split at zero error, to detect a directional bias.

    Attributes
    ----------
    lower : BayesFactor or Reliability
        The half in which the truth lies below the prediction.
    upper : BayesFactor or Reliability
        The half in which it lies above.
    """

    lower: Half
    upper: Half

    @property
    def rejected(self) -> BoolOrArray:
        """Whether either half fails. Valid models fail this more often than the unsplit test."""
        return self.lower.rejected | self.upper.rejected


def failure_percentages(result: DecisionResult, groups: ArrayLike) -> dict[Hashable, float]:
    """The percentage of each group's experiments in which the model is rejected.

    Parameters
    ----------
    result : the answer of a test
        A test of many experiments, or its ``directional`` form.
    groups : array_like
        One label for each experiment.

    Returns
    -------
    dict
        A percentage for each label, in order of first appearance.

    Examples
    --------
    >>> from scipy import stats
    >>> from bayesval import static
    >>> tests = static.z_test([1.1, 2.0, 3.1, 4.9], stats.norm([1, 2, 3, 4], 0.2))
    >>> static.failure_percentages(tests, ["cold", "cold", "hot", "hot"])
    {'cold': 0.0, 'hot': 50.0}
    """
    rejected, labels = np.asarray(result.rejected), np.asarray(groups)
    if labels.shape != rejected.shape or pd.isna(labels).any():
        raise InputError(
            f"groups must have shape {rejected.shape}, with one label for each experiment and no "
            f"missing labels; got shape {labels.shape}"
        )
    rates = pd.Series(rejected.ravel()).groupby(labels.ravel(), sort=False).mean()
    return dict((100 * rates).items())
