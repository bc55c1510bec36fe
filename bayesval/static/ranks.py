"""The pooled order of two samples, and permutation p-values for statistics of that order."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

from bayesval.inference import permutation
from bayesval.static import checks
from bayesval.static.quadrature import ArrayFunction

_MAX_TABLE_COLUMNS = 200  # values, or distinct values, for which a permutation table is fast


def compute_log_binomial(n: ArrayLike, k: ArrayLike) -> np.ndarray:
    """Compute the log of the binomial coefficient, which is −∞ where k > n."""
    return np.asarray(
        gammaln(np.add(n, 1)) - gammaln(np.add(k, 1)) - gammaln(np.subtract(n, k) + 1.0)
    )


class RankedSamples:
    """Two validated samples, tabulated by distinct value in increasing order.

    Attributes
    ----------
    n, m
        The sizes of ``reference`` and ``simulation``.
    pooled_counts, reference_counts
        The count of each distinct value in both samples, and in ``reference`` alone.
    can_tabulate
        Whether there are few enough distinct values for `run_permutation_test`.
    """

    def __init__(
        self, reference: ArrayLike, simulation: ArrayLike, permutations: int, random_seed: int
    ) -> None:
        self.reference = checks.require_sample(reference, "reference")
        self.simulation = checks.require_sample(simulation, "simulation")
        self.permutations = checks.require_draw_count(permutations, "permutations")
        self.random_seed = checks.require_seed(random_seed)
        self.n, self.m = len(self.reference), len(self.simulation)
        pooled = np.append(self.reference, self.simulation)
        self._order = np.argsort(pooled)
        ordered = pooled[self._order]
        self._edges = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
        self.pooled_counts = np.diff(self._edges)
        self.reference_counts = np.diff(np.append(0, np.cumsum(self._order < self.n))[self._edges])
        self.has_ties = len(self.pooled_counts) < len(pooled)
        self.can_tabulate = len(self.pooled_counts) <= _MAX_TABLE_COLUMNS

    @property
    def separation_probability(self) -> float:
        """The null probability, without ties, that the ranges of the samples do not overlap."""
        return float(2 * np.exp(-compute_log_binomial(self.n + self.m, self.n)))

    def run_permutation_test(self, compute_distance: ArrayFunction) -> tuple[float, float]:
        """Return `compute_p_values` for a distance that is a function of `reference_counts`."""
        rng = np.random.default_rng(self.random_seed)
        if self.n + self.m <= _MAX_TABLE_COLUMNS:
            # Row 0 is the observed assignment, with the columns in input order.
            assignments = permutation.draw_splits(self.n, self.m, self.permutations, rng)
            counts = np.add.reduceat(assignments[:, self._order], self._edges[:-1], 1, dtype=int)
        else:
            draws = rng.multivariate_hypergeometric(self.pooled_counts, self.n, self.permutations)
            counts = np.vstack([self.reference_counts, draws])
        return compute_p_values(compute_distance(counts))


def compute_p_values(distances: np.ndarray) -> tuple[float, float]:
    """Return the p-value of ``distances[0]``, the observed one, and the smallest attainable."""
    return permutation.compute_p_value(-distances), permutation.compute_p_value(np.sort(-distances))
