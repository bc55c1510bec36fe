"""Bayes risk and model averaging (Ling & Mahadevan 2013).

The concepts are from the paper, and the formulas are derived.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from bayesval.errors import InputError
from bayesval.static import checks
from bayesval.static.predictions import Prediction, PredictionLike, as_prediction
from bayesval.static.results import FloatOrArray, as_float_or_array


def risk_threshold(
    *, prior: float = 0.5, rejection_cost: float = 1.0, acceptance_cost: float = 1.0
) -> FloatOrArray:
    r"""The Bayes factor above which accepting the model has the lower expected cost.

    Parameters
    ----------
    prior : float, default 0.5
        The probability that the model is valid, before the data are seen.
    rejection_cost : float, default 1
        The cost :math:`c_r` of rejecting a valid model.
    acceptance_cost : float, default 1
        The cost :math:`c_a` of accepting an invalid one.

    Returns
    -------
    float
        The ``threshold`` for `equality_test` or `interval_test`.

    Notes
    -----
    .. math:: \text{threshold} = \frac{(1 - \text{prior}) \, c_a}{\text{prior} \cdot c_r}

    References
    ----------
    Ling, Y. and Mahadevan, S. (2013). Quantitative model validation techniques: New insights.
    *Reliability Engineering & System Safety* 111, 217–231.

    The concept is from the paper, and the formula is derived.

    Examples
    --------
    >>> from bayesval import static
    >>> static.risk_threshold(acceptance_cost=2)
    2.0
    """
    type_i_cost, type_ii_cost = _weight_costs(prior, rejection_cost, acceptance_cost)
    return as_float_or_array(type_ii_cost / type_i_cost)


def bayes_risk(
    type_i: ArrayLike,
    type_ii: ArrayLike,
    *,
    prior: float = 0.5,
    rejection_cost: float = 1.0,
    acceptance_cost: float = 1.0,
) -> FloatOrArray:
    r"""The expected cost of a rule for accepting or rejecting models.

    Parameters
    ----------
    type_i : float or array_like
        The chance :math:`\alpha` that the rule rejects a valid model.
    type_ii : float or array_like
        The chance :math:`\beta` that it accepts an invalid one.
    prior : float, default 0.5
        The probability that the model is valid, before the data are seen.
    rejection_cost : float, default 1
        The cost :math:`c_r` of rejecting a valid model.
    acceptance_cost : float, default 1
        The cost :math:`c_a` of accepting an invalid one.

    Returns
    -------
    float or ndarray
        The risk, in the unit of the costs.

    Notes
    -----
    .. math:: \text{risk} = \text{prior} \cdot c_r \, \alpha + (1 - \text{prior}) \, c_a \, \beta

    References
    ----------
    Ling, Y. and Mahadevan, S. (2013). Quantitative model validation techniques: New insights.
    *Reliability Engineering & System Safety* 111, 217–231.

    The concept is from the paper, and the formula is derived.

    Examples
    --------
    >>> from bayesval import static
    >>> round(static.bayes_risk(0.05, 0.2, acceptance_cost=2), 3)
    0.225
    """
    type_i_cost, type_ii_cost = _weight_costs(prior, rejection_cost, acceptance_cost)
    alpha, beta = checks.broadcast_arguments(
        type_i=_require_unit_interval(type_i, "type_i"),
        type_ii=_require_unit_interval(type_ii, "type_ii"),
    )
    return as_float_or_array(type_i_cost * alpha + type_ii_cost * beta)


def _weight_costs(
    prior: float, rejection_cost: float, acceptance_cost: float
) -> tuple[np.ndarray, np.ndarray]:
    """Multiply the cost of each error by the prior probability of the hypothesis that it needs."""
    prior = checks.require_probability(prior, "prior")
    return (
        prior * checks.require_positive(rejection_cost, "rejection_cost"),
        (1 - prior) * checks.require_positive(acceptance_cost, "acceptance_cost"),
    )


def _require_unit_interval(values: ArrayLike, name: str) -> np.ndarray:
    array = checks.require_finite(values, name)
    if (invalid := array[(array < 0) | (array > 1)]).size:
        raise InputError(f"{name} must be in [0, 1], got {invalid[0]:g}")
    return array


@dataclass(frozen=True, eq=False)
class AveragedModel:
    """The answer of `~bayesval.static.average_models`. It includes no measurement noise.

    Attributes
    ----------
    weight : float or ndarray
        The model's weight in the mixture.
    mean, variance : float or ndarray
        The mixture's mean and variance.
    """

    weight: FloatOrArray
    mean: FloatOrArray
    variance: FloatOrArray
    _components: tuple[Prediction, Prediction] = field(repr=False)

    def pdf(self, values: ArrayLike) -> FloatOrArray:
        """The mixture's probability density.

        Parameters
        ----------
        values : array_like
            Where to evaluate it. With many experiments, they lie along the last axes.
        """
        y, _ = checks.broadcast_arguments(
            values=checks.require_finite(values, "values"), mean=np.asarray(self.mean)
        )
        model, alternative = (
            np.exp(component.compute_log_probability(y, y, 0.0)) for component in self._components
        )
        return as_float_or_array(self.weight * model + (1 - self.weight) * alternative)


def average_models(
    prediction: PredictionLike, alternative: PredictionLike, *, weight: ArrayLike
) -> AveragedModel:
    """Mix a prediction with its alternative, so that its variance includes model uncertainty.

    Parameters
    ----------
    prediction : float, array_like or SciPy distribution
        What the model predicts. An array is a sample of simulated runs, along its last axis.
    alternative : float, array_like or SciPy distribution
        What to expect if the model is wrong. After `equality_test`, that is the uniform
        distribution between its bounds.
    weight : float or array_like
        The probability :math:`w` that the model is valid, such as a Bayes factor's ``posterior()``.

    Returns
    -------
    AveragedModel
        The mixture's ``mean``, ``variance`` and ``pdf``.

    Notes
    -----
    With the prediction's density :math:`f_0` and the alternative's :math:`f_1`,

    .. math:: f(y) = w f_0(y) + (1 - w) f_1(y).

    References
    ----------
    Ling, Y. and Mahadevan, S. (2013). Quantitative model validation techniques: New insights.
    *Reliability Engineering & System Safety* 111, 217–231.

    The concept is from the paper, and the formulas are derived.

    Examples
    --------
    A 5% probability that the model is invalid raises this prediction's variance from 0.25:

    >>> from scipy import stats
    >>> from bayesval import static
    >>> mixed = static.average_models(stats.norm(10, 0.5), stats.uniform(8, 4), weight=0.95)
    >>> round(mixed.variance, 3)
    0.304
    """
    null, alternative = as_prediction(prediction), as_prediction(alternative)
    weight, null_mean, alternative_mean = checks.broadcast_arguments(
        weight=_require_unit_interval(weight, "weight"),
        prediction=null.mean,
        alternative=alternative.mean,
    )
    within_variance = weight * null.variance + (1 - weight) * alternative.variance
    between_variance = weight * (1 - weight) * (null_mean - alternative_mean) ** 2
    return AveragedModel(
        weight=as_float_or_array(weight),
        mean=as_float_or_array(weight * null_mean + (1 - weight) * alternative_mean),
        variance=as_float_or_array(within_variance + between_variance),
        _components=(null, alternative),
    )
