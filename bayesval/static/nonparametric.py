"""The distribution-free tests that Tang & Wang (2002) name, by their standard formulas."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import ndtr

from bayesval.static.ranks import RankedSamples, compute_log_binomial, compute_p_values
from bayesval.static.results import Significance, make_significance

_MAX_EXACT_PAIRS = 10_000  # the time for the exact rank-sum distribution is quadratic in n × m
# The normal approximation to a sum of scores needs this many terms per unit of kurtosis, and this
# many distinct scores.
_MIN_TERMS_PER_KURTOSIS, _MIN_DISTINCT_SCORES = 10, 20


def smirnov_test(
    reference: ArrayLike,
    simulation: ArrayLike,
    *,
    alpha: float = 0.05,
    permutations: int = 9_999,
    random_seed: int = 0,
) -> Significance:
    r"""Test whether two samples differ in any way, by the largest gap between their distributions.

    Parameters
    ----------
    reference, simulation : array_like
        The real values and the simulated ones.
    alpha : float, default 0.05
        The test's level: the chance allowed for rejecting a model that is right.
    permutations : int, default 9999
        The number of random permutations, used where the p-value has no formula, as with ties.
        If there are at most this many possible permutations, all are enumerated.
    random_seed : int, default 0
        The seed for those permutations.

    Returns
    -------
    Significance
        The ``statistic`` D, its ``p_value``, and whether such samples ``can_reject`` at all.

    Notes
    -----
    With the two samples' empirical distribution functions :math:`F` and :math:`G`,

    .. math:: D = \max_y |F(y) - G(y)|.

    The p-value is SciPy's, which is exact up to 10,000 values a side. Ties are handled by
    permutation. Among more than 200 distinct values they are ignored, which is conservative.

    References
    ----------
    Tang and Wang (2002). *Journal of System Simulation*, issue 10, 1263–1265. In Chinese.

    The paper names the test. The formula is the standard one.

    Examples
    --------
    >>> from bayesval import static
    >>> real, simulated = [12, 35, 58, 110, 190], [95, 210, 340, 520, 780, 1300]
    >>> test = static.smirnov_test(real, simulated)
    >>> round(test.statistic, 2), round(test.p_value, 3)
    (0.83, 0.026)
    """
    samples = RankedSamples(reference, simulation, permutations, random_seed)
    n, m = samples.n, samples.m

    def compute_ks_statistic(counts: np.ndarray) -> np.ndarray:
        differences = np.cumsum(counts * (n + m) - samples.pooled_counts * n, axis=-1)
        return np.asarray(np.abs(differences).max(-1) / (n * m))

    statistic = compute_ks_statistic(samples.reference_counts)
    if samples.has_ties and samples.can_tabulate:
        p_value, smallest_p_value = samples.run_permutation_test(compute_ks_statistic)
    else:
        # At the minimum statistic, SciPy's exact sum can round to above 1, and it then fails.
        is_minimum = n == m and statistic <= 1 / n
        p_value = (
            1.0 if is_minimum else stats.ks_2samp(samples.reference, samples.simulation).pvalue
        )
        smallest_p_value = min(samples.separation_probability, p_value)
    return make_significance(statistic, p_value, smallest_p_value, alpha=alpha)


def rank_sum_test(
    reference: ArrayLike,
    simulation: ArrayLike,
    *,
    alpha: float = 0.05,
    permutations: int = 9_999,
    random_seed: int = 0,
) -> Significance:
    r"""Test whether one sample tends to be larger: the Wilcoxon-Mann-Whitney test.

    Parameters
    ----------
    reference, simulation : array_like
        The real values and the simulated ones.
    alpha : float, default 0.05
        The test's level: the chance allowed for rejecting a model that is right.
    permutations : int, default 9999
        The number of random permutations, used where the p-value has no formula, as with ties.
        If there are at most this many possible permutations, all are enumerated.
    random_seed : int, default 0
        The seed for those permutations.

    Returns
    -------
    Significance
        The ``statistic`` U, its two-sided ``p_value``, and whether such samples ``can_reject``.

    Notes
    -----
    If the :math:`n` real values have the ranks :math:`R_i` among all values,

    .. math:: U = \sum_i R_i - n (n + 1) / 2.

    The p-value is exact for small samples. For large ones it comes from the normal distribution,
    with a continuity correction. Where ties or one small sample invalidate both, it comes from
    permutations.

    References
    ----------
    Tang and Wang (2002). *Journal of System Simulation*, issue 10, 1263–1265. In Chinese.

    The paper names the test. The formula is the standard one.

    Examples
    --------
    >>> from bayesval import static
    >>> real, simulated = [12, 35, 58, 110, 190], [95, 210, 340, 520, 780, 1300]
    >>> round(static.rank_sum_test(real, simulated).p_value, 3)
    0.017

    Three values a side can never reach the 5% level:

    >>> static.rank_sum_test(real[:3], simulated[:3]).can_reject
    False
    """
    samples = RankedSamples(reference, simulation, permutations, random_seed)
    if not samples.has_ties and samples.n * samples.m <= _MAX_EXACT_PAIRS:
        u, p_value = stats.mannwhitneyu(samples.reference, samples.simulation, method="exact")
        return make_significance(u, p_value, samples.separation_probability, alpha=alpha)
    scores = _compute_centered_midranks(samples)
    _, p_value, smallest_p_value = _test_score_sum(samples, scores, continuity_correction=0.5)
    u = samples.reference_counts @ scores + samples.n * samples.m / 2
    return make_significance(u, p_value, smallest_p_value, alpha=alpha)


def mood_test(
    reference: ArrayLike,
    simulation: ArrayLike,
    *,
    alpha: float = 0.05,
    permutations: int = 9_999,
    random_seed: int = 0,
) -> Significance:
    r"""Test whether one sample scatters more than the other, if their centres are equal.

    Parameters
    ----------
    reference, simulation : array_like
        The real values and the simulated ones.
    alpha : float, default 0.05
        The test's level: the chance allowed for rejecting a model that is right.
    permutations : int, default 9999
        The number of random permutations, used where the p-value has no formula, as with ties.
        If there are at most this many possible permutations, all are enumerated.
    random_seed : int, default 0
        The seed for those permutations.

    Returns
    -------
    Significance
        The ``statistic`` z, positive if the reference scatters more, and its two-sided ``p_value``.

    Notes
    -----
    If the real values have the ranks :math:`R_i` among all :math:`N` values, Mood's statistic is

    .. math:: M = \sum_i \left(R_i - \frac{N + 1}{2}\right)^2,

    and z is :math:`M` standardised, as in ``scipy.stats.mood``. SciPy always takes the p-value from
    the normal distribution. Here, small or heavily tied samples use permutations.

    References
    ----------
    Tang and Wang (2002). *Journal of System Simulation*, issue 10, 1263–1265. In Chinese.

    The paper names the test. The formula is the standard one.

    Examples
    --------
    >>> from bayesval import static
    >>> test = static.mood_test([6, 8, 12, 15, 17], [9.6, 9.9, 10.1, 10.3, 10.8])
    >>> round(test.statistic, 2), round(test.p_value, 3)
    (2.48, 0.016)
    """
    samples = RankedSamples(reference, simulation, permutations, random_seed)
    # Tied values get the mean of their squared ranks. The factor 12 makes each score an integer.
    tie_terms = samples.pooled_counts**2 - (samples.n + samples.m) ** 2
    scores = 12 * _compute_centered_midranks(samples) ** 2 + tie_terms
    z, p_value, smallest_p_value = _test_score_sum(samples, scores, continuity_correction=0.0)
    return make_significance(z, p_value, smallest_p_value, alpha=alpha)


def _compute_centered_midranks(samples: RankedSamples) -> np.ndarray:
    counts = samples.pooled_counts
    return np.asarray(np.cumsum(counts) - (counts + samples.n + samples.m) / 2)


def _test_score_sum(
    samples: RankedSamples, scores: np.ndarray, continuity_correction: float
) -> tuple[float, float, float]:
    """Return z, the p-value and the smallest p-value for the reference's sum of ``scores``.

    ``scores`` has one entry for each distinct value, and a pooled mean of 0.
    """
    if np.ptp(scores) == 0:
        return 0.0, 1.0, 1.0
    pooled_size, smaller_size = samples.n + samples.m, min(samples.n, samples.m)
    squares, observed = scores**2, samples.reference_counts @ scores
    variance = samples.pooled_counts @ squares / pooled_size
    sd = np.sqrt(variance * samples.n * samples.m / (pooled_size - 1))
    kurtosis = samples.pooled_counts @ squares**2 / pooled_size / variance**2
    if smaller_size >= _MIN_TERMS_PER_KURTOSIS * kurtosis and len(scores) >= _MIN_DISTINCT_SCORES:
        return observed / sd, 2 * ndtr((continuity_correction - abs(observed)) / sd), 0.0
    if samples.can_tabulate:
        return observed / sd, *samples.run_permutation_test(lambda counts: np.abs(counts @ scores))
    rng, pooled = np.random.default_rng(samples.random_seed), scores.repeat(samples.pooled_counts)
    sums = [
        rng.choice(pooled, smaller_size, replace=False).sum() for _ in range(samples.permutations)
    ]
    return observed / sd, *compute_p_values(np.abs([observed, *sums]))


def runs_test(
    reference: ArrayLike,
    simulation: ArrayLike,
    *,
    alpha: float = 0.05,
    permutations: int = 9_999,
    random_seed: int = 0,
) -> Significance:
    r"""Test whether two samples differ, by how their sorted values alternate (Wald-Wolfowitz).

    Sort all values together. Here a "run" is a maximal sequence of values from one sample.
    Samples that differ form few, long runs.

    Parameters
    ----------
    reference, simulation : array_like
        The real values and the simulated ones.
    alpha : float, default 0.05
        The test's level: the chance allowed for rejecting a model that is right.
    permutations : int, default 9999
        The number of random permutations, used where the p-value has no formula, as with ties.
        If there are at most this many possible permutations, all are enumerated.
    random_seed : int, default 0
        The seed for those permutations.

    Returns
    -------
    Significance
        The ``statistic`` R is the number of runs. The ``p_value`` is its lower-tail probability.

    Notes
    -----
    If :math:`s_i` says which sample the i-th smallest value is from,

    .. math:: R = 1 + \sum_i [s_i \ne s_{i+1}].

    Without ties the p-value is exact. With ties, :math:`R` is the mean over their possible orders,
    and the p-value comes from permutations. Among more than 200 distinct values that mean is
    rounded up and the exact tail is used, which is conservative.

    References
    ----------
    Tang and Wang (2002). *Journal of System Simulation*, issue 10, 1263–1265. In Chinese.

    The paper names the test. The formula is the standard one. The treatment of ties is a
    reconstruction.

    Examples
    --------
    >>> from bayesval import static
    >>> real, simulated = [12, 35, 58, 110, 190], [95, 210, 340, 520, 780, 1300]
    >>> test = static.runs_test(real, simulated)
    >>> test.statistic, round(test.p_value, 3)
    (4.0, 0.11)
    """
    samples = RankedSamples(reference, simulation, permutations, random_seed)

    def count_runs(counts: np.ndarray) -> np.ndarray:
        """Return the number of runs, averaged over all orders of the tied values."""
        fractions = counts / samples.pooled_counts
        left, right = fractions[..., :-1], fractions[..., 1:]
        changes_within_ties = 2 * (counts * (1 - fractions)).sum(-1)
        return np.asarray(1 + changes_within_ties + (left + right - 2 * left * right).sum(-1))

    statistic = count_runs(samples.reference_counts)
    if samples.has_ties and samples.can_tabulate:
        p_value, smallest_p_value = samples.run_permutation_test(lambda counts: -count_runs(counts))
        return make_significance(statistic, p_value, smallest_p_value, alpha=alpha)
    # Runs alternate, so r runs are ⌊r/2⌋ from one sample and ⌈r/2⌉ from the other.
    r = np.arange(2, int(np.ceil(statistic)) + 1)
    cut_counts, fewer, more = np.arange(r[-1] // 2 + 1), r // 2 - 1, (r - 1) // 2
    log_x, log_y = (compute_log_binomial(size - 1, cut_counts) for size in (samples.n, samples.m))
    log_counts = np.array([log_x[fewer] + log_y[more], log_x[more] + log_y[fewer]])
    p_value = np.exp(log_counts - compute_log_binomial(samples.n + samples.m, samples.n)).sum()
    return make_significance(statistic, p_value, samples.separation_probability, alpha=alpha)
