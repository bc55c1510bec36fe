"""One permutation test for any difference between the two sides' runs: in mean, spread or noise.

The pooled runs are reduced to features once. For each split of the runs into two sides, each
feature group gives an approximate p-value, and the splits are ranked by the weighted harmonic mean
of those p-values. The approximations only put the groups on a common scale: the test is exact
regardless of their accuracy, because the same statistic is computed for every split.

Ranking by the minimum of several permutation p-values would need no approximation. But each of them
attains its minimum at some split, so with many channels or few splits, the observed split could at
best tie with many others.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from bayesval.data.aligned_data import AlignedData
from bayesval.data.resamples import Resamples
from bayesval.inference.feature_statistics import compute_empirical_statistic
from bayesval.inference.features import extract_features
from bayesval.inference.permutation import compute_p_value, draw_splits
from bayesval.metrics.covariation import compute_covariation
from bayesval.options import Options


@dataclass(frozen=True)
class DifferenceTestResult:
    """The result of testing the null hypothesis that both sides come from one process.

    Attributes:
        p_value: The fraction of splits whose statistic is at least the observed one.
        smallest_p_value: The lowest p-value attainable with these splits.
        aspect: The largest difference: "mean", "spread", "noise", or a key of ``extra_scores``.
            It is informative only if `p_value` is small, and is None if no feature varies.
        channel: The channel index of that difference, or None for one of ``extra_scores``.
    """

    p_value: float
    smallest_p_value: float
    aspect: str | None
    channel: int | None


def run_difference_test(
    data: AlignedData, channel_weights: np.ndarray, options: Options
) -> DifferenceTestResult | None:
    """Test the channels of nonzero weight. Return None unless both sides are replicated."""
    if data.unreplicated:
        return None
    observed, indices = Resamples.from_observed(data), np.flatnonzero(channel_weights)

    def score_covariation(splits: np.ndarray) -> np.ndarray:
        resamples = replace(observed, counts=np.array([splits, ~splits]))
        return np.asarray(compute_covariation(resamples, channel_weights))

    reference, simulation = (
        runs if channel_weights.all() else runs[..., indices] for runs in observed.runs
    )
    has_covariation = compute_covariation(observed, channel_weights) is not None
    test = run_permutation_test(
        reference,
        simulation,
        observed.time,
        options.permutations or 999,
        options.make_rng("difference"),
        {"covariation": score_covariation} if has_covariation else {},
        data.paired,
    )
    return test if test.channel is None else replace(test, channel=int(indices[test.channel]))


def run_permutation_test(
    reference: np.ndarray,
    simulation: np.ndarray,
    time: np.ndarray,
    permutations: int,
    rng: np.random.Generator,
    extra_scores: Mapping[str, Callable[[np.ndarray], np.ndarray]] | None = None,
    paired: bool = False,
) -> DifferenceTestResult:
    """Test whether the two sides' runs come from one process.

    Args:
        reference: Finite values, shaped (run, time, channel).
        simulation: Finite values, shaped (run, time, channel).
        time: The increasing times of both sides.
        permutations: The number of splits to draw. If there are no more than that, all are used.
        rng: The generator for the splits.
        extra_scores: Additional agreement scores by name. Each maps the output of `draw_splits` to
            one finite value per split, which is higher for closer agreement.
        paired: Whether run k of each side belongs to specimen k. The null hypothesis is then that
            the pairs' differences are symmetric about 0, and only the mean is compared.
    """
    n, m = len(reference), len(simulation)
    if paired:  # remove each specimen's effect by centring its pair on the pooled mean
        half_differences = (simulation - reference) / 2
        pooled_mean = (reference + simulation).mean(axis=0) / 2
        reference, simulation = pooled_mean - half_differences, pooled_mean + half_differences
        splits, extra_scores = _draw_paired_splits(n, permutations, rng), None
    else:
        splits = draw_splits(n, m, permutations, rng)
    # Allow a tenth of the runs to be outliers, and at least 1, but never a whole side.
    outlier_count = min(max(1, (n + m) // 10), n - 1, m - 1)

    # For split 0: each group's aspect, channel index, and log(weight / p-value).
    observed: list[tuple[str, int | None, float]] = []
    log_total = np.full(len(splits), -np.inf)
    for channel in range(reference.shape[2]):
        pooled = np.concatenate([reference[..., channel], simulation[..., channel]], dtype=float)
        for group in extract_features(pooled, time, outlier_count, paired):
            if group.values.size:
                log_term = group.statistic(group.values, splits) + np.log(group.weight)
                log_total = np.logaddexp(log_total, log_term)
                observed.append((group.aspect, channel, log_term[0]))
    # An extra score has about the total weight of all features, which is 5 per varying channel.
    extra_weight = 5 * (len({channel for _, channel, _ in observed}) or 1)
    for name, score_splits in (extra_scores or {}).items():
        log_term = compute_empirical_statistic(-score_splits(splits)) + np.log(extra_weight)
        log_total = np.logaddexp(log_total, log_term)
        observed.append((name, None, log_term[0]))

    p_value = compute_p_value(-log_total)
    # Split 0 ties with its duplicates and with its complement.
    matches = splits == splits[0]
    tie_fraction = float(np.mean(matches.all(axis=1) | ~matches.any(axis=1)))
    aspect, channel_index, _ = max(observed, key=_compute_aspect_priority, default=(None, None, 0))
    return DifferenceTestResult(p_value, min(tie_fraction, p_value), aspect, channel_index)


def _draw_paired_splits(pair_count: int, permutations: int, rng: np.random.Generator) -> np.ndarray:
    """Return splits as `draw_splits` does, but swap runs only within their pairs."""
    if 2**pair_count > permutations + 1:
        is_unswapped = np.vstack(
            [np.ones(pair_count, dtype=bool), rng.random((permutations, pair_count)) < 0.5]
        )
    else:
        is_unswapped = np.array(list(product([True, False], repeat=pair_count)))
    return np.hstack([is_unswapped, ~is_unswapped])


def _compute_aspect_priority(term: tuple[str | None, int | None, float]) -> float:
    """Discount "spread", which also responds to noise and to a shift of a much smaller side."""
    aspect, _, log_term = term
    return min(log_term, 2 + log_term / 2) if aspect == "spread" else log_term
