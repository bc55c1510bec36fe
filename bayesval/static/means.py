"""The z and t tests of a predicted mean, and their power (Ling & Mahadevan 2013)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from bayesval.data.spread import compute_welch_degrees_of_freedom
from bayesval.errors import InputError
from bayesval.static import checks
from bayesval.static.experiments import Experiments
from bayesval.static.predictions import PredictionLike, compute_moments
from bayesval.static.results import FloatOrArray, Significance, as_float_or_array, make_significance


@dataclass(frozen=True, eq=False)
class MeanDifference:
    """The observed mean minus the predicted mean, with its sampling distribution."""

    estimate: np.ndarray
    standard_error: np.ndarray
    degrees_of_freedom: np.ndarray | float


def estimate_z_difference(experiments: Experiments) -> MeanDifference:
    """Estimate the mean difference, with the variance given by the prediction and the noise."""
    model = experiments.prediction
    n, m = experiments.replicate_count, model.sample_size
    model_variance = model.variance * (1 / n + 1 / m) + model.shared_variance * (1 - 1 / n)
    variance = model_variance + experiments.noise**2 / n
    return MeanDifference(
        estimate=compute_moments(experiments.values)[0] - model.mean,
        standard_error=np.broadcast_to(np.sqrt(variance), experiments.shape),
        degrees_of_freedom=m
        if np.isinf(m)
        else compute_welch_degrees_of_freedom(variance, (model_variance, m - 1)),
    )


def estimate_t_difference(experiments: Experiments) -> MeanDifference:
    """Estimate the mean difference, with the sample variance of the observations."""
    model = experiments.prediction
    n, m = experiments.replicate_count, model.sample_size
    if n < 2:
        raise InputError("observations need at least 2 replicates to estimate their spread, got 1")
    mean, sample_variance = compute_moments(experiments.values)
    model_variance = model.variance / m if np.isfinite(m) else 0.0
    variance = sample_variance / n + model_variance + model.shared_variance
    df: np.ndarray | float = min(n, m) - 1
    # At other sizes, Welch's test is anticonservative: 12% at the 5% level for n=2 and m=20.
    if np.isfinite(m) and (min(n, m) >= 10 or (min(n, m) >= 5 and max(n, m) <= 2 * min(n, m))):
        df = compute_welch_degrees_of_freedom(
            variance, (sample_variance / n, n - 1), (model_variance, m - 1)
        )
    return MeanDifference(mean - model.mean, np.sqrt(variance), df)


def _test_difference(
    difference: MeanDifference, alpha: float, zero_variance_message: str
) -> Significance:
    if not np.all(difference.standard_error):
        raise InputError(zero_variance_message)
    statistic = difference.estimate / difference.standard_error
    p_value = 2 * stdtr(difference.degrees_of_freedom, -np.abs(statistic))
    return make_significance(statistic, p_value, alpha=alpha)


def z_test(
    observations: ArrayLike, prediction: PredictionLike, *, noise: float = 0.0, alpha: float = 0.05
) -> Significance:
    r"""Test whether the true mean is the predicted one, taking the scatter from the model.

    One observation is enough. The output is assumed to be normal.

    Parameters
    ----------
    observations : array_like
        The measured values. Repeats of one experiment lie along the last axis, and different
        experiments along any others.
    prediction : float, array_like or SciPy distribution
        What the model predicts. An array is a sample of simulated runs, along its last axis.
        A single number needs ``noise``.
    noise : float, default 0
        The standard deviation of the measurement error.
    alpha : float, default 0.05
        The test's level: the chance allowed for rejecting a model that is right.

    Returns
    -------
    Significance
        The ``statistic`` z, its two-sided ``p_value``, and whether the model is ``rejected``.

    See Also
    --------
    t_test : Takes the scatter from the observations.
    z_power : How often this test would detect a given bias.

    Notes
    -----
    For :math:`n` observations with mean :math:`\bar y`, and a prediction with mean :math:`\mu` and
    standard deviation :math:`\sigma`,

    .. math:: z = \frac{\bar y - \mu}{\sqrt{(\sigma^2 + \text{noise}^2) / n}}.

    A sample of :math:`m` simulated runs gives :math:`\mu` and :math:`\sigma` only roughly. The
    variance under the root then gains :math:`\sigma^2 / m`, and the p-value comes from Student's t.

    References
    ----------
    Ling, Y. and Mahadevan, S. (2013). Quantitative model validation techniques: New insights.
    *Reliability Engineering & System Safety* 111, 217–231.

    The hypothesis is from the paper, and the formulas are derived.

    Examples
    --------
    >>> from scipy import stats
    >>> from bayesval import static
    >>> measured = [10.2, 9.9, 10.6, 10.4, 10.9]
    >>> test = static.z_test(measured, stats.norm(10, 0.5))
    >>> round(test.p_value, 3), test.rejected
    (0.074, False)
    """
    return _test_difference(
        estimate_z_difference(Experiments(observations, prediction, noise)),
        alpha,
        "prediction has no spread for the z-test to borrow; give the noise, or use the t-test",
    )


def t_test(
    observations: ArrayLike, prediction: PredictionLike, *, alpha: float = 0.05
) -> Significance:
    r"""Test whether the true mean is the predicted one, taking the scatter from the observations.

    It needs at least two observations that differ. The output is assumed to be normal.

    Parameters
    ----------
    observations : array_like
        The measured values. Repeats of one experiment lie along the last axis, and different
        experiments along any others.
    prediction : float, array_like or SciPy distribution
        What the model predicts. An array is a sample of simulated runs, along its last axis.
    alpha : float, default 0.05
        The test's level: the chance allowed for rejecting a model that is right.

    Returns
    -------
    Significance
        The ``statistic`` t, its two-sided ``p_value``, and whether the model is ``rejected``.

    See Also
    --------
    z_test : Takes the scatter from the model.
    t_power : How often this test would detect a given bias.

    Notes
    -----
    For :math:`n` observations with mean :math:`\bar y` and standard deviation :math:`s`, and a
    predicted mean :math:`\mu`,

    .. math:: t = \frac{\bar y - \mu}{s / \sqrt n},

    with :math:`n - 1` degrees of freedom. Against a sample of :math:`m` runs, whose mean is
    uncertain too, this is Welch's test. Welch's test rejects too often if the smaller side has
    under 5 values, or under 10 and less than half as many as the larger. Hsu's conservative
    :math:`\min(n, m) - 1` degrees of freedom are then used.

    References
    ----------
    Ling, Y. and Mahadevan, S. (2013). Quantitative model validation techniques: New insights.
    *Reliability Engineering & System Safety* 111, 217–231.

    The hypothesis is from the paper, and the formulas are derived.

    Examples
    --------
    >>> from bayesval import static
    >>> round(static.t_test([10.2, 9.9, 10.6, 10.4, 10.9], 10).p_value, 3)
    0.079
    """
    return _test_difference(
        estimate_t_difference(Experiments(observations, prediction, noise=0.0)),
        alpha,
        "observations are all equal, so the t-test has no spread to use; see the z-test",
    )


def z_power(
    bias: ArrayLike, spread: ArrayLike, n: ArrayLike, *, alpha: float = 0.05
) -> FloatOrArray:
    r"""The chance that `z_test` detects a given bias, if the predicted scatter is right.

    Parameters
    ----------
    bias : float or array_like
        The true mean minus the predicted one.
    spread : float or array_like
        The standard deviation of one observation, noise included.
    n : int or array_like
        The number of observations.
    alpha : float, default 0.05
        The test's level: the chance allowed for rejecting a model that is right.

    Returns
    -------
    float or ndarray
        The power, from ``alpha`` for no bias up to 1.

    Notes
    -----
    With :math:`\delta = \sqrt n \cdot \text{bias} / \text{spread}` and the standard normal
    distribution function :math:`\Phi`, the power is

    .. math:: \Phi(\delta - z_{1 - \alpha/2}) + \Phi(-\delta - z_{1 - \alpha/2}).

    It holds for a prediction that is a number or a distribution, not a sample.

    References
    ----------
    Ling, Y. and Mahadevan, S. (2013). Quantitative model validation techniques: New insights.
    *Reliability Engineering & System Safety* 111, 217–231.

    The formula is derived.

    Examples
    --------
    >>> from bayesval import static
    >>> round(static.z_power(bias=0.5, spread=0.5, n=5), 2)
    0.61
    """
    noncentrality, _ = _compute_noncentrality(bias, spread, n, min_size=1)
    critical_value = -ndtri(checks.require_probability(alpha, "alpha") / 2)
    return as_float_or_array(
        ndtr(noncentrality - critical_value) + ndtr(-noncentrality - critical_value)
    )


def t_power(
    bias: ArrayLike, spread: ArrayLike, n: ArrayLike, *, alpha: float = 0.05
) -> FloatOrArray:
    r"""The chance that `t_test` detects a given bias.

    Parameters
    ----------
    bias : float or array_like
        The true mean minus the predicted one.
    spread : float or array_like
        The standard deviation of one observation, noise included.
    n : int or array_like
        The number of observations.
    alpha : float, default 0.05
        The test's level: the chance allowed for rejecting a model that is right.

    Returns
    -------
    float or ndarray
        The power, from ``alpha`` for no bias up to 1.

    Notes
    -----
    The power is :math:`P(|T| > t_{1 - \alpha/2})`, where :math:`T` has the noncentral t
    distribution with :math:`n - 1` degrees of freedom and noncentrality
    :math:`\sqrt n \cdot \text{bias} / \text{spread}`. So ``n`` must be at least 2. It holds for a
    prediction that is a number or a distribution, not a sample.

    References
    ----------
    Ling, Y. and Mahadevan, S. (2013). Quantitative model validation techniques: New insights.
    *Reliability Engineering & System Safety* 111, 217–231.

    The formula is derived.

    Examples
    --------
    Five tests would usually miss a bias of one standard deviation, and fifteen would not:

    >>> from bayesval import static
    >>> static.t_power(bias=0.5, spread=0.5, n=[5, 15]).round(2).tolist()
    [0.4, 0.95]
    """
    noncentrality, n = _compute_noncentrality(bias, spread, n, min_size=2)
    critical_value = stdtrit(n - 1, checks.require_probability(alpha, "alpha") / 2)
    # Use t² and the noncentral F, because SciPy's noncentral t returns NaN in the far tail.
    return as_float_or_array(
        stats.ncf.sf(critical_value**2, 1, n - 1, np.clip(noncentrality**2, 1e-12, 1e9))
    )


def _compute_noncentrality(
    bias: ArrayLike, spread: ArrayLike, n: ArrayLike, min_size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the noncentrality parameter, and ``n`` broadcast to its shape."""
    bias, spread, n = checks.broadcast_arguments(
        bias=checks.require_finite(bias, "bias"),
        spread=checks.require_positive(spread, "spread"),
        n=checks.require_finite(n, "n"),
    )
    if (invalid := n[(n < min_size) | (n % 1 != 0)]).size:
        raise InputError(f"n must be an integer of at least {min_size}, got {invalid[0]:g}")
    return np.sqrt(n) * bias / spread, n
