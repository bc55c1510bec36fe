"""Batches of curves: the output of every model, and the input of every metric."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np


class CurveBatch(Protocol):
    """Estimates or draws of one side's curves. Time is the last axis of each array."""

    @property
    def mean(self) -> np.ndarray:
        """The mean over runs."""

    @property
    def spread(self) -> np.ndarray:
        """The standard deviation between runs, excluding the noise."""

    @property
    def noise(self) -> np.ndarray:
        """The standard deviation of the noise within a run."""


class CurveDraws(NamedTuple):
    """A `CurveBatch` whose arrays are precomputed."""

    mean: np.ndarray
    spread: np.ndarray
    noise: np.ndarray


type CurveFunction = Callable[[Any, Any, np.ndarray], np.ndarray]
"""``function(reference, simulation, time)`` maps two `CurveBatch` objects to one value per row.

The batches are typed ``Any`` because a metric of individual runs requires a `SampleCurves`.
"""
