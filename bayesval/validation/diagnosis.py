"""The causes of one channel's error and its outlier runs, as data and as sentences."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesval.data.aligned_data import SIDES, AlignedData
from bayesval.data.time_weights import compute_trapezoid_weights
from bayesval.inference.comparison import PosteriorComparison
from bayesval.inference.diagnosis import Cause, find_causes
from bayesval.inference.diagnosis_text import describe_cause, describe_outlier
from bayesval.inference.outliers import compute_outlier_influence, find_outlier
from bayesval.metrics.registry import METRICS
from bayesval.text import format_count


class OddRun(NamedTuple):
    """A run that is an outlier among the runs of its side.

    Attributes
    ----------
    side : {"reference", "simulation"}
        The side that it belongs to.
    name : str
        The run's name.
    distance : float
        Its distance from the mean of the other runs, in their standard deviations.
    decisive : bool
        Whether the causes of the error change when it is excluded.
    sentence : str
        A description of the outlier, as the summary prints it.
    """

    side: str
    name: str
    distance: float
    decisive: bool
    sentence: str


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """Why the simulation is wrong in one channel, as `Result.diagnosis` returns it.

    Attributes
    ----------
    channel : str
        The channel's name.
    causes : tuple of Cause
        Those with the largest share of the error come first, and differences in scatter last. Each
        has a ``kind`` ("delay", "gain", "offset", "shape", "noise" or "spread"), a ``size``, its
        90% ``interval``, and a ``share`` of the squared error.
    sentences : tuple of str
        A description of each cause, or the reason why none is reported.
    odd_runs : tuple of OddRun
        The outlier runs. Each has a ``side`` and a ``name``, and is ``decisive`` if the causes
        change when it is excluded.

    Examples
    --------
    The model's pulse comes 2 s late:

    >>> import numpy as np
    >>> import bayesval as bv
    >>> time = np.arange(60.0)
    >>> pulse = 30 * np.exp(-(((time - 25) / 6) ** 2))
    >>> tests = pulse + np.random.default_rng(0).normal(0, 0.1, (5, 60))
    >>> cause = bv.validate(tests, np.roll(pulse, 2), time=time).diagnosis().causes[0]
    >>> cause.kind, round(cause.size, 1)
    ('delay', 2.0)
    """

    channel: str
    causes: tuple[Cause, ...]
    sentences: tuple[str, ...]
    odd_runs: tuple[OddRun, ...]

    def __repr__(self) -> str:
        return "\n".join([*self.sentences, *(run.sentence for run in self.odd_runs)])


def list_outlier_runs(data: AlignedData) -> list[tuple[str, str]]:
    """Return the side and name of each run that is an outlier in any channel."""
    data, outlier_runs = data.to_unpaired(), []
    for side, runs in zip(SIDES, (data.reference, data.simulation), strict=True):
        outliers = (find_outlier(values, data.time) for values in np.moveaxis(runs.values, 2, 0))
        outlier_runs += [(side, runs.names[outlier.run_index]) for outlier in outliers if outlier]
    return list(dict.fromkeys(outlier_runs))


def diagnose_channel(
    data: AlignedData, channel_index: int, comparison: PosteriorComparison, align_timing: bool
) -> Diagnosis:
    """Return the causes of one channel's error, and its outlier runs."""
    align_timing = align_timing and not data.paired  # the runs of a pair must share one shift
    data = data.to_unpaired()
    unit = data.units[channel_index]
    candidates = find_causes(comparison, doubtful=True)
    # Report a cause that is not significant only if the overall error is.
    error = comparison.estimate_metric(METRICS["rms_error"])
    is_significant = error.ends[0] > error.value / 4
    causes = tuple(cause for cause in candidates if cause.clear or is_significant)
    sentences = [describe_cause(cause, unit, data.time_unit) for cause in causes]
    if sentence := _describe_interpolation_error(data, channel_index):
        causes, sentences = (), [sentence]  # the causes would be artefacts of the interpolation
    elif not any(cause.share for cause in causes):
        sentences.append(_describe_error_location(data, comparison))
    reference, simulation = (runs[..., channel_index] for runs in data.values)
    outlier_runs = []
    for outlier in compute_outlier_influence(reference, simulation, data.time, align=align_timing):
        name = getattr(data, outlier.side).names[outlier.run_index]
        sentence = describe_outlier(outlier, name, unit)
        outlier_runs.append(
            OddRun(outlier.side, name, outlier.distance, outlier.changes_diagnosis, sentence)
        )
    return Diagnosis(data.channels[channel_index], causes, tuple(sentences), tuple(outlier_runs))


def _describe_error_location(data: AlignedData, comparison: PosteriorComparison) -> str:
    """Report no cause, and any quarter of the time that has over 60% of the squared error."""
    sentence = "The mean curves show no clear difference, given their uncertainty."
    error, time, weights = comparison.difference, comparison.time, comparison.time_weights
    cumulative = np.append(0, (error**2 * weights).cumsum())
    stops = np.searchsorted(time, time + np.ptp(time) / 4, side="right")
    window_sums = cumulative[stops] - cumulative[:-1]
    start = int(window_sums.argmax())
    if window_sums[start] > 0.6 * cumulative[-1] > 0:
        window = slice(start, stops[start])
        direction = "above" if (error * np.abs(error))[window] @ weights[window] > 0 else "below"
        sentence += (
            f" Of the squared error, {window_sums[start] / cumulative[-1]:.0%} lies "
            f"{data.format_span(*time[window][[0, -1]])}, mostly {direction} the reference."
        )
    return sentence


def _describe_interpolation_error(data: AlignedData, channel_index: int) -> str | None:
    """Return a sentence if interpolating a sparse simulation causes most of the squared error."""
    time, knots = data.time, data.simulation.knots[channel_index] if data.simulation.knots else ()
    if not 0 < len(knots) < len(time) / 2:
        return None
    reference, simulation = (runs[..., channel_index].mean(axis=0) for runs in data.values)
    resampled = np.interp(time, knots, np.interp(knots, time, reference))
    total, residual = (simulation - [reference, resampled]) ** 2 @ compute_trapezoid_weights(time)
    if residual >= total / 2:
        return None
    return (
        f"The simulation has only {format_count(len(knots), 'output time')}, and interpolating "
        f"between them causes {1 - residual / total:.0%} of the squared error. Write its output "
        "more often."
    )
