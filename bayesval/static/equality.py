"""The Bayesian equality test, and its relation to the p-value (Ling & Mahadevan 2013)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, stdtrit

from bayesval.arguments import require_count
from bayesval.errors import InputError
from bayesval.static import checks
from bayesval.static.experiments import Experiments, Intervals
from bayesval.static.predictions import PredictionLike
from bayesval.static.quadrature import LOG_SQRT_2PI, compute_normal_log_mass
from bayesval.static.results import BayesFactor, FloatOrArray, as_float_or_array

# An observation further outside the bounds than this multiple of noise is almost impossible under
# the alternative, so the Bayes factor would favour any model.
_MAX_NOISE_DISTANCE = 5
# An interval narrower than this fraction of the bounds is treated as a point, because its
# probability would be lost to cancellation.
_MIN_RELATIVE_WIDTH = 1e-9


def equality_test(
    observations: ArrayLike | Intervals,
    prediction: PredictionLike,
    *,
    bounds: checks.Bounds,
    noise: float = 0.0,
    threshold: ArrayLike = 1.0,
) -> BayesFactor:
    r"""Compare the predicted distribution with a uniform one, by a Bayes factor.

    The Bayes factor says how many times more probable the observations are under the prediction
    than if the output were uniform between the bounds.

    Parameters
    ----------
    observations : array_like or Intervals
        The measured values. Repeats of one experiment lie along the last axis, and different
        experiments along any others.
    prediction : float, array_like or SciPy distribution
        What the model predicts, or the result of `propagate`. A single number needs ``noise``. A
        sample needs at least 30 runs, and no fewer than there are repeats.
    bounds : (low, high)
        The values that the output could physically take. Do not take them from the data: wider
        bounds favour the model.
    noise : float, default 0
        The standard deviation of the measurement error.
    threshold : float or array_like, default 1
        The Bayes factor that the model must exceed. See `risk_threshold` and `matched_threshold`.

    Returns
    -------
    BayesFactor
        The ``bayes_factor``, its logarithm, and whether the model is ``rejected``.

    Notes
    -----
    For :math:`n` exact observations, a predicted density :math:`f` and bounds :math:`(a, b)`,

    .. math:: B = (b - a)^n \prod_{i=1}^n f(y_i).

    Noise widens the densities of both hypotheses. An interval contributes its probability instead
    of a density. A sample's density is a Gaussian kernel estimate.

    References
    ----------
    Ling, Y. and Mahadevan, S. (2013). Quantitative model validation techniques: New insights.
    *Reliability Engineering & System Safety* 111, 217–231.

    The hypotheses are from the paper, and the formulas are derived. The kernel estimate is a
    reconstruction.

    Examples
    --------
    >>> from scipy import stats
    >>> from bayesval import static
    >>> measured = [10.2, 9.9, 10.6, 10.4, 10.9]
    >>> test = static.equality_test(measured, stats.norm(10, 0.5), bounds=(8, 12), noise=0.1)
    >>> round(test.bayes_factor, 1), round(test.posterior(), 2)
    (21.1, 0.95)
    """
    experiments = Experiments(observations, prediction, noise)
    minimum, maximum = experiments.broadcast_bounds(bounds, "bounds")
    threshold = experiments.broadcast_positive(threshold, "threshold")
    low, high, noise = experiments.low, experiments.high, experiments.noise
    high = np.where(high - low < _MIN_RELATIVE_WIDTH * (maximum - minimum), low, high)
    excess = np.maximum(minimum - high, low - maximum) - _MAX_NOISE_DISTANCE * noise
    if np.any((excess > 0) | ((excess == 0) & (low < high))):
        raise InputError(
            "bounds must cover the observations, but one lies further outside them than the "
            "noise explains"
        )
    null = experiments.prediction.compute_log_likelihood(low, high, noise)
    alternative = np.log(_compute_uniform_likelihood(low, high, minimum, maximum, noise)).sum(0)
    return BayesFactor(as_float_or_array(null - alternative), as_float_or_array(threshold))


def _compute_uniform_likelihood(
    low: np.ndarray, high: np.ndarray, minimum: np.ndarray, maximum: np.ndarray, noise: float
) -> np.ndarray:
    """Compute each observation's likelihood for an output uniform on [minimum, maximum]."""
    is_point = low == high
    overlap = np.maximum(np.minimum(high, maximum) - np.maximum(low, minimum), 0)
    if not noise:
        return np.asarray(np.where(is_point, 1, overlap) / (maximum - minimum))
    mass = np.exp(compute_normal_log_mass((minimum - low) / noise, (maximum - low) / noise))
    if not is_point.all():
        z = -np.abs([high - minimum, low - minimum, high - maximum, low - maximum]) / noise
        # The antiderivative of the normal CDF minus its asymptote, which overlap accounts for.
        tails = noise * (z * ndtr(z) + np.exp(-0.5 * z * z - LOG_SQRT_2PI))
        mass = np.where(is_point, mass, overlap + (tails[0] - tails[1] - tails[2] + tails[3]))
    return np.asarray(mass / (maximum - minimum))


def bayes_factor_from_p_value(
    p_value: ArrayLike,
    *,
    width: ArrayLike,
    spread: ArrayLike,
    n: int = 1,
    observed_spread: ArrayLike | None = None,
) -> BayesFactor:
    r"""The Bayes factor of `equality_test` that goes with a two-sided p-value.

    It holds for a normal prediction and no noise. There is no universal conversion: the answer
    depends on every argument.

    Parameters
    ----------
    p_value : float or array_like
        From `z_test` if ``n`` is 1, and otherwise from `t_test`.
    width : float or array_like
        The width :math:`w` of the equality test's bounds.
    spread : float or array_like
        The prediction's standard deviation :math:`\sigma`.
    n : int, default 1
        The number of observations.
    observed_spread : float or array_like, optional
        Their standard deviation :math:`s`, with divisor n − 1. Give it if ``n`` is above 1.

    Returns
    -------
    BayesFactor
        With a threshold of 1.

    Notes
    -----
    .. math:: B = \left(\frac{w}{\sigma \sqrt{2\pi}}\right)^n e^{-Q/2}

    For one observation :math:`Q = z^2`, and for more :math:`Q = (n - 1 + t^2) s^2 / \sigma^2`. Here
    :math:`z` or :math:`t` is the statistic that has the given p-value.

    References
    ----------
    Ling, Y. and Mahadevan, S. (2013). Quantitative model validation techniques: New insights.
    *Reliability Engineering & System Safety* 111, 217–231.

    That the two are linked is from the paper, and the formulas are derived.

    Examples
    --------
    >>> from bayesval import static
    >>> round(static.bayes_factor_from_p_value(0.05, width=4, spread=0.5).bayes_factor, 2)
    0.47
    """
    if (require_count("n", n, 1) > 1) != (observed_spread is not None):
        raise InputError(f"observed_spread must be given if and only if n > 1; got n={n}")
    p_value, width, spread, observed_spread = checks.broadcast_arguments(
        p_value=checks.require_positive(p_value, "p_value"),
        width=checks.require_positive(width, "width"),
        spread=checks.require_positive(spread, "spread"),
        observed_spread=checks.require_positive(
            1 if observed_spread is None else observed_spread, "observed_spread"
        ),
    )
    if p_value.max() > 1:
        raise InputError(f"p_value must be at most 1, got {p_value.max():g}")
    sum_of_squares = (
        ndtri(p_value / 2) ** 2
        if n == 1
        else (observed_spread / spread) ** 2 * (n - 1 + stdtrit(n - 1, p_value / 2) ** 2)
    )
    log_bayes_factor = n * (np.log(width / spread) - LOG_SQRT_2PI) - sum_of_squares / 2
    return BayesFactor(as_float_or_array(log_bayes_factor), threshold=1.0)


def matched_threshold(*, width: ArrayLike, spread: ArrayLike, alpha: float = 0.05) -> FloatOrArray:
    r"""The threshold at which `equality_test` decides as `z_test` does, for one observation.

    It holds for a normal prediction and no noise.

    Parameters
    ----------
    width : float or array_like
        The width :math:`w` of the equality test's bounds.
    spread : float or array_like
        The prediction's standard deviation :math:`\sigma`.
    alpha : float, default 0.05
        The level of the z-test.

    Returns
    -------
    float or ndarray
        :math:`(w / \sigma) \, \varphi(z_{1 - \alpha/2})`, where :math:`\varphi` is the standard
        normal density.

    References
    ----------
    Ling, Y. and Mahadevan, S. (2013). Quantitative model validation techniques: New insights.
    *Reliability Engineering & System Safety* 111, 217–231.

    The link between the tests is from the paper, and the formula is derived.

    Examples
    --------
    >>> from bayesval import static
    >>> round(static.matched_threshold(width=4, spread=0.5), 2)
    0.47
    """
    alpha = checks.require_probability(alpha, "alpha")
    return bayes_factor_from_p_value(alpha, width=width, spread=spread).bayes_factor
