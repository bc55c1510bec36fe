"""The input of the curve baselines: validated, aligned runs of one channel."""

import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from bayesval.errors import InputError
from bayesval.io.aligned_reading import read_aligned_data
from bayesval.io.run_source import RunSource
from bayesval.metrics.empirical import SampleCurves
from bayesval.options import Options
from bayesval.schema import SupportsArray


class RunArrays(NamedTuple):
    """Both sides' runs, shaped (run, time), and their times: the arguments of a score function."""

    reference: np.ndarray
    simulation: np.ndarray
    time: np.ndarray

    @property
    def metric_arguments(self) -> tuple[SampleCurves, SampleCurves, np.ndarray]:
        """The arguments of a metric's function."""
        return SampleCurves(self.reference), SampleCurves(self.simulation), self.time


def align_runs(reference: RunSource, simulation: RunSource, time: ArrayLike | None) -> RunArrays:
    """Validate one simulation, and align it with the reference."""
    return align_simulations(reference, {"simulation": simulation}, time)[0]


def align_simulations(
    reference: RunSource, simulations: Mapping[str, RunSource], time: ArrayLike | None
) -> list[RunArrays]:
    """Validate several simulations, and align them with the reference on one time grid."""
    options = Options(time=cast("Sequence[object] | SupportsArray | None", time))
    alignments = read_aligned_data(reference, simulations, options)
    if (channel_count := len(alignments[0].channels)) > 1:
        raise InputError(f"reference has {channel_count} channels; a baseline takes exactly one")
    if not all(np.array_equal(data.time, alignments[0].time) for data in alignments):
        raise InputError("simulations must cover the same times, for a baseline to rank them")
    # A baseline's result has no notes. Notes on files are routine, and validate shows them.
    for data in alignments:
        if data.notes and not any(data.reference.sources + data.simulation.sources):
            warnings.warn(" ".join(data.notes), stacklevel=4)
    return [
        RunArrays(data.reference.values[..., 0], data.simulation.values[..., 0], data.time)
        for data in alignments
    ]
