"""Resamples of aligned data, in which runs are excluded, repeated or assigned to the other side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesval.data.aligned_data import AlignedData


@dataclass(frozen=True, eq=False)
class Resamples:
    """A batch of resamples, represented by the multiplicity of each run.

    Attributes
    ----------
    runs
        Arrays shaped (run, time, channel), whose concatenation is the pool of runs.
    counts
        The multiplicity of each pooled run on each side: (side, resample, run).
    scatter_inflation
        A factor on each side's deviations from its mean: (side, resample).
    range_extension
        The decrease of the minimum and the increase of the maximum, for a model that uses min-max
        normalisation: (2, resample, channel).
    """

    time: np.ndarray
    runs: Sequence[np.ndarray]
    counts: np.ndarray
    scatter_inflation: np.ndarray | None = None
    range_extension: np.ndarray | None = None

    @classmethod
    def from_observed(cls, data: AlignedData) -> Self:
        """Return the identity resample, which has each run once on its original side."""
        counts = np.repeat(np.eye(2), [len(side) for side in data.values], axis=1)
        return cls(data.time, data.values, counts[:, None])

    def __len__(self) -> int:
        return len(self.counts[0])

    @property
    def has_duplicate_sides(self) -> bool:
        """Whether about half of the sides are duplicates, as in a jackknife.

        A jackknife excludes one run at a time, which rarely changes the other side.
        """
        return self.scatter_inflation is not None
