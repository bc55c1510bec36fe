"""Exact permutation tests of the hypothesis that the runs of both sides are exchangeable."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from math import comb

import numpy as np

from bayesval.arguments import require_between
from bayesval.data.aligned_data import AlignedData
from bayesval.data.resamples import Resamples
from bayesval.options import Options

_TIE_TOLERANCE = 1e-9  # relative; scores that differ only by summation order are ties
_LONG_RECORD_SIZE = 5_000  # times × channels; above it, the default is 199 permutations, not 999


@dataclass(frozen=True, eq=False)
class PerfectSimulation:
    """The distribution of a metric for a perfect simulation, with these numbers of runs.

    It is the permutation null distribution: whole runs are reassigned between the two sides, as if
    both came from one process.

    Attributes
    ----------
    scores : numpy.ndarray
        The metric for each permutation, with the observed assignment first.
    p_value : float
        The fraction of permutations whose agreement is no better than the observed one.
    smallest_p_value : float
        The lowest p-value attainable with these numbers of runs and permutations.
    exhaustive : bool
        True if all permutations were scored, and False for a random sample of them.
    """

    scores: np.ndarray
    p_value: float
    smallest_p_value: float
    exhaustive: bool

    @property
    def reassigned(self) -> np.ndarray:
        """The scores other than the observed one, which with few runs would be the lower bound."""
        null_scores = self.scores[self.scores != self.scores[0]]
        return null_scores if len(null_scores) else self.scores

    @property
    def mean(self) -> float:
        """The expected value for a perfect simulation, with these numbers of runs."""
        return float(self.reassigned.mean())

    def interval(self, prob: float = 0.9) -> tuple[float, float]:
        """Return the equal-tailed interval of the permuted scores.

        Parameters
        ----------
        prob : float, default 0.9
            The fraction of the scores within the interval.

        Returns
        -------
        tuple of float
            The lower and upper bounds.
        """
        return compute_central_interval(self.reassigned, prob)

    def __repr__(self) -> str:
        return f"PerfectSimulation(mean={self.mean:.3f}, p_value={self.p_value:.3g})"


def compute_central_interval(draws: np.ndarray, prob: float) -> tuple[float, float]:
    """Return the equal-tailed interval that contains the fraction ``prob`` of ``draws``."""
    require_between("prob", prob, 0, 1)
    low, high = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2])
    return float(low), float(high)


def compute_null_distribution(
    data: AlignedData,
    evaluate: Callable[[Resamples], list[np.ndarray]],
    options: Options,
    symmetric: bool = False,
) -> PerfectSimulation | None:
    """Evaluate a metric at each split of `draw_data_splits`. Return None if there are no splits.

    Args:
        evaluate: Returns the metric of each resample, followed by one or more agreement scores.
        symmetric: Whether ``evaluate`` is invariant to swapping the sides. With equal run counts,
            a split and its complement are then evaluated once.
    """
    if (splits := draw_data_splits(data, options)) is None:
        return None
    n, m = map(len, data.values)
    merges_complements = symmetric and n == m
    distinct, inverse = np.unique(
        splits == splits[:, :1] if merges_complements else splits, axis=0, return_inverse=True
    )
    resamples = Resamples(data.time, data.values, np.array([distinct, ~distinct], float))
    values, *agreements = (scores[inverse.ravel()] for scores in evaluate(resamples))
    return PerfectSimulation(
        values,
        p_value=compute_p_value(*agreements),
        smallest_p_value=max(1 / len(splits), (2 if merges_complements else 1) / comb(n + m, n)),
        exhaustive=len(splits) == comb(n + m, n),
    )


def draw_data_splits(data: AlignedData, options: Options) -> np.ndarray | None:
    """Return `draw_splits` for ``data``, or None if it is paired or has an unreplicated side."""
    if data.unreplicated or data.paired:
        return None
    reference, simulation = data.values
    permutations = options.permutations or (999 if reference[0].size <= _LONG_RECORD_SIZE else 199)
    return draw_splits(
        len(reference), len(simulation), permutations, options.make_rng("permutations")
    )


def draw_splits(
    reference_count: int, simulation_count: int, permutations: int, rng: np.random.Generator
) -> np.ndarray:
    """Return masks of the pooled runs assigned to the reference: (split, run), observed first.

    All splits are enumerated if there are at most ``permutations`` besides the observed one.
    Otherwise ``permutations`` splits are drawn with replacement, which keeps the test exact.
    """
    run_count = reference_count + simulation_count
    if comb(run_count, reference_count) > permutations + 1:
        observed = np.arange(run_count) < reference_count
        return np.vstack([observed, rng.permuted(np.tile(observed, (permutations, 1)), axis=1)])
    reference_indices = np.array(list(combinations(range(run_count), reference_count)))
    splits = np.zeros((len(reference_indices), run_count), dtype=bool)
    np.put_along_axis(splits, reference_indices, True, axis=1)
    return splits


def compute_p_value(*scores: np.ndarray) -> float:
    """Return the fraction of splits whose agreement is no better than that of split 0.

    Each of ``scores`` has one value per split, higher for closer agreement. Splits are ranked by
    their smallest p-value (Westfall and Young's min-p), and ``scores[0]`` breaks ties.
    """
    p_values = np.array([_compute_empirical_cdf(values) for values in scores])
    min_p, first = p_values.min(axis=0), p_values[0]
    return float(np.mean((min_p < min_p[0]) | ((min_p == min_p[0]) & (first <= first[0]))))


def _compute_empirical_cdf(scores: np.ndarray) -> np.ndarray:
    if np.isnan(scores).any():
        raise FloatingPointError("scores contains NaN for at least one permutation of the runs")
    tolerance = _TIE_TOLERANCE * np.abs(scores[np.isfinite(scores)]).max(initial=0)
    return np.asarray(np.sort(scores).searchsorted(scores + tolerance, side="right") / len(scores))
