"""An exact likelihood-ratio test for two uniform samples, replacing that of Tang & Wang (2002)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import exprel

from bayesval.errors import InputError
from bayesval.static import checks
from bayesval.static.results import Significance, make_significance


def uniform_test(
    reference: ArrayLike, simulation: ArrayLike, *, lower: float | None = None, alpha: float = 0.05
) -> Significance:
    r"""Test whether two samples from uniform distributions have the same ends.

    Parameters
    ----------
    reference, simulation : array_like
        The real values and the simulated ones.
        Each needs at least two that differ, unless ``lower`` is given.
    lower : float, optional
        The lower end of both, if it is known. One value a side is then enough.
    alpha : float, default 0.05
        The test's level: the chance allowed for rejecting a model that is right.

    Returns
    -------
    Significance
        The ``statistic`` w, and its exact ``p_value``.

    Notes
    -----
    This is the likelihood-ratio test. Let :math:`R_x` be the range of the :math:`n` real values,
    :math:`R_y` that of the :math:`m` simulated ones, and :math:`R` that of all together. Then

    .. math:: w = n \ln(R / R_x) + m \ln(R / R_y).

    With ``lower``, each range starts there and the p-value is :math:`e^{-w}`. Tang and Wang's test
    for uniform samples was not available, so this one is derived and is not theirs.

    Examples
    --------
    >>> from bayesval import static
    >>> test = static.uniform_test([0.2, 0.5, 0.9, 1.0], [0.7, 1.6, 2.5], lower=0)
    >>> round(test.p_value, 4)
    0.0256
    """
    min_size = 2 if lower is None else 1
    x = checks.require_sample(reference, "reference", min_size)
    y = checks.require_sample(simulation, "simulation", min_size)
    minima, maxima = np.array([x.min(), y.min()]), np.array([x.max(), y.max()])
    if lower is not None:
        if checks.require_scalar(lower, "lower") > minima.min():
            raise InputError(f"lower must not exceed the smallest value, {minima.min():g}")
        minima[:] = lower
    for name, sample_range in zip(("reference", "simulation"), maxima - minima, strict=True):
        if not sample_range:
            raise InputError(f"{name} has a range of zero, which no uniform distribution gives")
    n, m = len(x), len(y)
    w = float(np.log((maxima.max() - minima.min()) / (maxima - minima)) @ (n, m))
    if lower is not None:
        return make_significance(w, np.exp(-w), alpha=alpha)
    # Conditional on which samples contain the pooled extremes, w is a sum of two exponentials.
    rate_x, rate_y = 1 - 1 / n, 1 - 1 / m
    weighted_tails = (
        n * (n - 1) * _compute_hypoexponential_tail(w, rate_y, 1)
        + m * (m - 1) * _compute_hypoexponential_tail(w, rate_x, 1)
        + 2 * n * m * _compute_hypoexponential_tail(w, *sorted([rate_x, rate_y]))
    )
    return make_significance(w, weighted_tails / ((n + m) * (n + m - 1)), alpha=alpha)


def _compute_hypoexponential_tail(w: float, low_rate: float, high_rate: float) -> float:
    """Compute P(sum of two exponentials > w), stably for nearly equal rates."""
    return float(np.exp(-low_rate * w) * (1 + low_rate * w * exprel((low_rate - high_rate) * w)))
