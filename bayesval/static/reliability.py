"""The model reliability metric and its directional split (Ling & Mahadevan 2013)."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from bayesval.errors import InputError
from bayesval.static import checks
from bayesval.static.experiments import Experiments
from bayesval.static.means import estimate_t_difference, estimate_z_difference
from bayesval.static.predictions import PredictionLike, compute_moments
from bayesval.static.results import (
    BoolOrArray,
    Directional,
    FloatOrArray,
    as_bool_or_array,
    as_float_or_array,
)


@dataclass(frozen=True, eq=False)
class Reliability:
    """The answer of `~bayesval.static.reliability_metric`.

    Attributes
    ----------
    reliability : float or ndarray
        The chance that prediction and observation differ by less than the tolerance.
    threshold : float or ndarray
        The least reliability that passes.
    rejected : bool or ndarray
        Whether ``reliability`` is below ``threshold``.
    """

    reliability: FloatOrArray
    threshold: FloatOrArray
    rejected: BoolOrArray
    _directional: Directional[Reliability] | None = field(default=None, repr=False)

    @property
    def directional(self) -> Directional[Reliability]:
        """The probability on each side of zero error, each compared with half the threshold.

        This split is from the paper. At the default threshold it fails 19% of valid models when
        the tolerance is one standard error, and nearly all of them when it is several.
        """
        if self._directional is None:
            raise InputError("directional requires a difference with nonzero variance")
        return self._directional


def reliability_metric(
    observations: ArrayLike,
    prediction: PredictionLike,
    *,
    tolerance: ArrayLike,
    noise: float = 0.0,
    spread: Literal["model", "observations", "both"] = "model",
    threshold: float | None = None,
    alpha: float = 0.05,
) -> Reliability:
    r"""The chance that the prediction is within a tolerance of what is observed.

    Parameters
    ----------
    observations : array_like
        The measured values. Repeats of one experiment lie along the last axis, and different
        experiments along any others.
    prediction : float, array_like or SciPy distribution
        What the model predicts. An array is a sample of simulated runs, along its last axis.
    tolerance : float or array_like
        The largest acceptable difference, in the output's units.
    noise : float, default 0
        The standard deviation of the measurement error. Only ``spread="model"`` uses it, since
        the observations' own scatter already includes it.
    spread : {"model", "observations", "both"}, default "model"
        Where the uncertainty of the difference comes from. "model" and "observations" compare the
        means, with the standard error of `z_test` and of `t_test`. "both" compares one new
        observation with one new run, and needs a ``threshold``.
    threshold : float, optional
        The least reliability that passes. By default it is set so that the decision is that of
        the z-test or the t-test. The tolerance then has no effect on the decision.
    alpha : float, default 0.05
        The level of that z-test or t-test.

    Returns
    -------
    Reliability
        The ``reliability``, whether the model is ``rejected``, and the ``directional`` halves.

    Notes
    -----
    Let :math:`d` be the observed mean minus the predicted one, :math:`s` the standard deviation
    that ``spread`` selects, and :math:`\epsilon` the tolerance. For a normal output,

    .. math:: r = \Phi\left(\frac{\epsilon - d}{s}\right) - \Phi\left(\frac{-\epsilon - d}{s}\right)

    where :math:`\Phi` is the standard normal distribution function. Student's t replaces it if
    the prediction is a sample.

    References
    ----------
    Ling, Y. and Mahadevan, S. (2013). Quantitative model validation techniques: New insights.
    *Reliability Engineering & System Safety* 111, 217–231.

    The definition is from the paper, and the formula is derived. The choice of spread and the use
    of Student's t are reconstructions.

    Examples
    --------
    >>> from scipy import stats
    >>> from bayesval import static
    >>> measured = [10.2, 9.9, 10.6, 10.4, 10.9]
    >>> test = static.reliability_metric(measured, stats.norm(10, 0.5), tolerance=1, threshold=0.9)
    >>> round(test.reliability, 3), test.rejected
    (0.996, False)
    """
    experiments = Experiments(observations, prediction, noise)
    tolerance = experiments.broadcast_positive(tolerance, "tolerance")
    alpha = checks.require_probability(alpha, "alpha")
    if spread not in ("model", "observations", "both"):
        raise InputError(f"spread must be one of model, observations, both; got {spread!r}")
    if spread == "both" and threshold is None:
        raise InputError('spread="both" requires threshold, since no test provides a default')
    difference = (estimate_z_difference if spread == "model" else estimate_t_difference)(
        experiments
    )
    sd = difference.standard_error
    if spread == "both":
        sd = np.sqrt(compute_moments(experiments.values)[1] + experiments.prediction.variance)
    df = (
        difference.degrees_of_freedom if np.isfinite(experiments.prediction.sample_size) else np.inf
    )
    is_degenerate = sd == 0
    sd = np.where(is_degenerate, 1, sd)
    z, z_tolerance = difference.estimate / sd, tolerance / sd

    def compute_mass(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        # Reflect the interval into the lower tail, where the CDF has full relative precision.
        return np.asarray(stdtr(df, np.minimum(high, -low)) - stdtr(df, np.minimum(low, -high)))

    lower, upper = compute_mass(-z_tolerance - z, -z), compute_mass(-z, z_tolerance - z)
    reliability = np.where(is_degenerate, np.abs(z) < z_tolerance, np.minimum(lower + upper, 1))
    if threshold is None:
        critical = -stdtrit(difference.degrees_of_freedom, alpha / 2)
        minimum = np.where(
            is_degenerate, 1, compute_mass(-z_tolerance - critical, z_tolerance - critical)
        )
        # Reliability decreases with |z|. Compare |z|, since both probabilities can round to 1.
        rejected = np.where(is_degenerate, reliability < minimum, np.abs(z) > critical)
    else:
        minimum = np.asarray(checks.require_probability(threshold, "threshold"))
        rejected = reliability < minimum
    halves = (
        Reliability(
            reliability=as_float_or_array(half),
            threshold=as_float_or_array(minimum / 2),
            rejected=as_bool_or_array(half < minimum / 2),
        )
        for half in (lower, upper)
    )
    return Reliability(
        reliability=as_float_or_array(reliability),
        threshold=as_float_or_array(minimum),
        rejected=as_bool_or_array(rejected),
        _directional=None if is_degenerate.any() else Directional(*halves),
    )
