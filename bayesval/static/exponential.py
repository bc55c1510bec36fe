"""Tests for exponential lifetimes (after Tang & Wang 2002)."""

from dataclasses import dataclass
from decimal import Context, Decimal, localcontext
from math import comb

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtr, chdtrc, fdtr, fdtrc, fdtri

from bayesval.arguments import require_count
from bayesval.errors import InputError
from bayesval.static import checks
from bayesval.static.results import Significance, make_significance

# If λ is the first term of Fisher's series, term j is at most λ^j / j!, and 1 − p is at most e^−λ.
# Above _MAX_FIRST_TERM, p rounds to 1. Below it, these terms and digits give full float precision.
_MAX_FIRST_TERM, _MAX_TERM_COUNT, _DECIMAL_PRECISION = 40, 200, 60


@dataclass(frozen=True, eq=False)
class MeanRatio(Significance):
    """The answer of `~bayesval.static.exponential_test`.

    Attributes
    ----------
    statistic : float
        The reference's mean divided by the simulation's.
    p_value, alpha, smallest_p_value : float
        As in `~bayesval.static.results.Significance`.
    low, high : float
        The ends of the ratio's exact confidence interval, of level 1 − ``alpha``.
    """

    low: float
    high: float


def _require_lifetimes(values: ArrayLike, name: str, min_size: int = 1) -> np.ndarray:
    return checks.require_positive(
        checks.require_sample(values, name, min_size), f"{name} (lifetimes)"
    )


def failure_rate_test(
    lifetimes: ArrayLike,
    *,
    survivors: int = 0,
    total_time: float | None = None,
    alpha: float = 0.10,
) -> Significance:
    r"""Test whether the failure rate is constant, as it is for exponential lifetimes.

    Use it to check that assumption before `exponential_test` or `ratio_test`.

    Parameters
    ----------
    lifetimes : array_like
        The times to failure, in any order.
    survivors : int, default 0
        The number of units that still worked when testing stopped.
    total_time : float, optional
        The preset time, summed over all units, at which testing stopped. It needs ``survivors``.
        By default, testing stopped at the last failure.
    alpha : float, default 0.1
        The level of the two-sided test.

    Returns
    -------
    Significance
        A large ``statistic`` suggests a falling rate, and a small one a rising rate.

    Notes
    -----
    Let :math:`T_k` be the time on test, summed over all units, at failure :math:`k` of :math:`r`.
    Let :math:`T` be that sum when testing stopped. Then

    .. math:: \chi^2 = 2 \sum_k \ln(T / T_k)

    has :math:`2(r - 1)` degrees of freedom, or :math:`2r` with a preset ``total_time``.

    References
    ----------
    Tang and Wang (2002). *Journal of System Simulation*, issue 10, 1263–1265. In Chinese.

    The statistic and the level are from the paper. The meaning of :math:`T_k` is derived. So are
    the :math:`2(r - 1)` degrees of freedom: the paper prints :math:`2r`.

    Examples
    --------
    >>> from bayesval import static
    >>> round(static.failure_rate_test([12, 35, 58, 110, 190]).p_value, 2)
    0.98
    """
    times = np.sort(_require_lifetimes(lifetimes, "lifetimes", 2 if total_time is None else 1))
    survivor_counts = require_count("survivors", survivors, 0) + np.arange(len(times))[::-1]
    time_on_test = np.cumsum(times) + survivor_counts * times
    if total_time is None:
        total_time, time_on_test = float(time_on_test[-1]), time_on_test[:-1]
    else:
        total_time = checks.require_scalar(total_time, "total_time", minimum=time_on_test[-1])
        if not survivors:
            raise InputError(
                "total_time requires survivors > 0; otherwise testing ends at a failure"
            )
    statistic = max(2 * (np.log(total_time) - np.log(time_on_test)).sum(), 0.0)
    df = 2 * len(time_on_test)
    p_value = 2 * min(chdtr(df, statistic), chdtrc(df, statistic))
    return make_significance(statistic, p_value, alpha=alpha)


def exponential_test(
    reference: ArrayLike, simulation: ArrayLike, *, alpha: float = 0.05
) -> MeanRatio:
    r"""Test whether two samples of exponential lifetimes have the same mean.

    This is the test to use on such samples. It is exact for any sample sizes.

    Parameters
    ----------
    reference, simulation : array_like
        The real lifetimes and the simulated ones. All must be positive.
    alpha : float, default 0.05
        The test's level: the chance allowed for rejecting a model that is right.

    Returns
    -------
    MeanRatio
        The ratio of the means as ``statistic``, its interval from ``low`` to ``high``, and the
        two-sided ``p_value``.

    Notes
    -----
    For :math:`n` real and :math:`m` simulated lifetimes with one true mean, the ratio of their
    averages has an F distribution:

    .. math:: \bar x / \bar y \sim F(2n, 2m).

    The p-value is twice the smaller tail. The test is standard, and is not Tang and Wang's.

    Examples
    --------
    >>> from bayesval import static
    >>> real, simulated = [12, 35, 58, 110, 190], [95, 210, 340, 520, 780, 1300]
    >>> test = static.exponential_test(real, simulated)
    >>> round(test.p_value, 3), round(test.low, 2), round(test.high, 2)
    (0.005, 0.04, 0.54)
    """
    x, y = _require_lifetimes(reference, "reference"), _require_lifetimes(simulation, "simulation")
    ratio, df_x, df_y = float(x.mean()) / float(y.mean()), 2 * len(x), 2 * len(y)
    p_value = 2 * min(fdtr(df_x, df_y, ratio), fdtrc(df_x, df_y, ratio))
    return MeanRatio(
        **vars(make_significance(ratio, p_value, alpha=alpha)),
        low=float(ratio * fdtri(df_y, df_x, alpha / 2)),
        high=float(ratio / fdtri(df_x, df_y, alpha / 2)),
    )


def ratio_test(reference: ArrayLike, simulation: ArrayLike, *, alpha: float = 0.05) -> Significance:
    r"""Test whether the longest lifetime is too long for both samples to be one exponential sample.

    The test pools the samples and ignores their labels, so `exponential_test` has far more power.

    Parameters
    ----------
    reference, simulation : array_like
        The real lifetimes and the simulated ones. All must be positive.
    alpha : float, default 0.05
        The test's level: the chance allowed for rejecting a model that is right.

    Returns
    -------
    Significance
        The ``statistic`` is Fisher's g: the longest lifetime divided by the sum of all.

    Notes
    -----
    For :math:`r` lifetimes in all, the p-value is

    .. math:: \sum_{j=1}^{\lfloor 1/g \rfloor} (-1)^{j-1} \binom{r}{j} (1 - jg)^{r-1}.

    The other lifetimes' ordered ratios :math:`l_i` to the longest have the joint density
    :math:`r! \, (r - 1)! / (1 + \sum l_i)^r`, which depends on them only through :math:`g`.

    References
    ----------
    Tang and Wang (2002). *Journal of System Simulation*, issue 10, 1263–1265. In Chinese.

    The ratios are from the paper. Their density is derived: the print lacks the second factorial.
    The use of Fisher's g is a reconstruction.

    Examples
    --------
    It misses a difference that `exponential_test` finds:

    >>> from bayesval import static
    >>> real, simulated = [12, 35, 58, 110, 190], [95, 210, 340, 520, 780, 1300]
    >>> round(static.ratio_test(real, simulated).p_value, 2)
    0.13
    """
    pooled = np.append(
        _require_lifetimes(reference, "reference"), _require_lifetimes(simulation, "simulation")
    )
    g = float(pooled.max() / pooled.sum())
    return make_significance(g, _compute_fisher_g_p_value(g, len(pooled)), alpha=alpha)


def _compute_fisher_g_p_value(g: float, size: int) -> float:
    if size * (1 - g) ** (size - 1) > _MAX_FIRST_TERM:
        return 1.0
    # The series alternates, and cancellation would lose every digit of a float.
    with localcontext(Context(prec=_DECIMAL_PRECISION)):
        terms = (
            (-1) ** (j - 1) * comb(size, j) * (1 - j * Decimal(g)) ** (size - 1)
            for j in range(1, min(int(1 / g), _MAX_TERM_COUNT) + 1)
        )
        return float(sum(terms))
