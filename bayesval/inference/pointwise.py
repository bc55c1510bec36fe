"""The outcome of a tolerance on the difference of the mean curves, at and between the samples."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from bayesval.data.aligned_data import AlignedData
from bayesval.data.amounts import Amount
from bayesval.inference.curve_equivalence import (
    EquivalenceTestResult,
    ToleranceBand,
    run_equivalence_test,
)
from bayesval.inference.outcome import Outcome, combine_decisions
from bayesval.inference.sample_size import forecast_sample_size
from bayesval.inference.sliding_maximum import compute_sliding_maximum
from bayesval.messages import Option
from bayesval.posterior.models.interface import CurveModel
from bayesval.posterior.uncertainty import StatedUncertainty
from bayesval.text import append_unit, format_list

INTERPOLATION_CAVEAT = (
    "but interpolation between a side's times could explain that; write the coarser side at more "
    "times"
)


class Failure(NamedTuple):
    """A time interval in which the simulation significantly exceeds a tolerance.

    Attributes
    ----------
    channel : str
        The channel's name.
    start, end : float
        The first and the last time of the interval.
    direction : {"above", "below"}
        The position of the simulation relative to the reference.
    difference : float
        The largest difference in the interval: the simulation's mean minus the reference's.
    """

    channel: str
    start: float
    end: float
    direction: Literal["above", "below"]
    difference: float


class ToleranceResult(NamedTuple):
    """The outcome of one tolerance, with the details that `Verdict` exposes."""

    outcome: Outcome
    test_result: EquivalenceTestResult
    channel_decisions: dict[str, str]
    failures: tuple[Failure, ...]
    smallest_tolerance: np.ndarray
    caveats: tuple[str, ...]
    tolerance: np.ndarray


def evaluate_tolerance(
    data: AlignedData,
    band: ToleranceBand,
    description: str,
    alphas: tuple[float, float],
    model: CurveModel,
) -> ToleranceResult:
    """Test ``band``. ``alphas`` are the levels for a wrong "valid" and for a wrong "invalid"."""
    data = data.to_unpaired()
    test_result = _run_band_test(data, model, band, *alphas)
    tolerance = Amount(band.absolute, band.relative, band.full_scale).to_absolute(
        data.values[0].mean(axis=0)
    )
    passes, smallest_tolerance, excursions = _check_between_samples(data, test_result, tolerance)
    caveats = [*data.omissions, *excursions]

    # An exceedance must not be an artefact of linear interpolation between a side's times.
    direction, is_artefact = test_result.direction, False
    if direction.any() and (interpolated := cross_interpolate(data)):
        retest = _run_band_test(interpolated, model, band, *alphas)
        direction = np.where(direction == retest.direction, direction, 0)
        if is_artefact := not direction.any():
            test_result = replace(test_result, exceedance_windows=retest.exceedance_windows)
            caveats.append(f"The difference exceeds the tolerance, {INTERPOLATION_CAVEAT}.")

    decisions = {
        data.channels[k]: (
            "invalid" if direction[:, k].any() else "valid" if passes[k] else "inconclusive"
        )
        for k in np.flatnonzero(np.isfinite(band.absolute).any(axis=0))
    }
    decision = combine_decisions(list(decisions.values()))
    failures = _find_failures(data, direction, test_result)
    reason = _explain_decision(decision, data, test_result, failures, caveats)
    if band.time_tolerance and decision != "invalid":
        reason += _describe_missed_event(data, band.time_tolerance, tolerance + test_result.margin)
    outcome = Outcome(description, decision, reason)
    if decision == "inconclusive":
        forecast = forecast_sample_size(
            *data.values,
            data.time,
            band,
            StatedUncertainty.from_data(data),
            *alphas,
            partial(model.estimate_scatters, data),
        )
        if is_artefact or (caveats and forecast.leans == "valid"):
            outcome = outcome._replace(
                leans="invalid" if excursions else forecast.leans, limited_by="what was compared"
            )
        else:
            outcome = outcome._replace(
                leans=forecast.leans,
                limited_by=forecast.limited_by,
                runs_needed=forecast.runs_needed,
                runs_each=forecast.runs_each,
            )
    return ToleranceResult(
        outcome, test_result, decisions, failures, smallest_tolerance, tuple(caveats), tolerance
    )


def evaluate_without_tolerance(
    data: AlignedData, alpha: float, model: CurveModel
) -> ToleranceResult:
    """Return the difference, its margin and the smallest tolerances, with an unbounded band."""
    data = data.to_unpaired()
    zeros = np.zeros(data.values[0].shape[1:])
    test_result = _run_band_test(data, model, ToleranceBand(zeros, zeros, zeros), alpha, None)
    _, smallest_tolerance, _ = _check_between_samples(data, test_result, zeros)
    return ToleranceResult(
        outcome=Outcome("", "inconclusive", ""),
        test_result=replace(test_result, low=zeros - np.inf, high=zeros + np.inf),
        channel_decisions={},
        failures=(),
        smallest_tolerance=smallest_tolerance,
        caveats=(),
        tolerance=zeros + np.inf,
    )


def _run_band_test(
    data: AlignedData,
    model: CurveModel,
    band: ToleranceBand,
    alpha_valid: float,
    alpha_invalid: float | None,
) -> EquivalenceTestResult:
    uncertainty = StatedUncertainty.from_data(data)
    estimate_scatters = partial(model.estimate_scatters, data)
    return run_equivalence_test(
        *data.values, data.time, band, uncertainty, alpha_valid, alpha_invalid, estimate_scatters
    )


def _check_between_samples(
    data: AlignedData, test_result: EquivalenceTestResult, tolerance: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return ``passes`` and ``smallest_tolerance`` with the intersample residuals, and caveats.

    A channel gets a caveat if it exceeds the tolerance mainly between the reference's times. The
    reference has no sample there, so that prevents "valid" but cannot establish "invalid".
    """
    passes, smallest = test_result.passes.copy(), test_result.smallest_tolerance.copy()
    if data.omissions:
        passes[:], smallest[:] = False, np.inf
    caveats: list[str] = []
    if (residuals := data.intersample_residuals) is None:
        return passes, smallest, caveats
    for k, channel in enumerate(data.channels):
        is_tested = np.isfinite(tolerance[:, k])
        has_excursion = (residuals.excursion[:, k] != 0) & (
            np.interp(residuals.time, data.time, is_tested) == 1
        )
        if not has_excursion.any():
            continue
        time = residuals.time[has_excursion]
        difference, low, high, half_width = (
            np.interp(time, data.time[is_tested], values[is_tested, k])
            for values in (test_result.difference, test_result.low, test_result.high, tolerance)
        )
        difference += residuals.excursion[has_excursion, k]
        excess = np.maximum(difference - high, low - difference)
        if np.isfinite(margin := test_result.margin[is_tested, k]).all():
            margin = np.interp(time, data.time[is_tested], margin)
            # The order of summation is that of `smallest`, so that rounding cannot make it fail.
            passes[k] &= ((difference + margin <= high) & (difference - margin >= low)).all()
            # Subtract the tolerance from the limits first: a large one would absorb `difference`.
            tube = np.where(difference > 0, high - half_width, -low - half_width).clip(0)
            smallest[k] = max(smallest[k], (np.abs(difference) - tube + margin).max())
        if excess[worst := excess.argmax()] > 2 * max(test_result.excess[:, k].max(), 0):
            size = append_unit(f"{difference[worst]:+.3g}", data.units[k])
            caveats.append(
                f"Between the reference's times, the simulated {channel} strays from it by {size} "
                f"{data.format_span(time[worst], time[worst])}, where no test has a value. If "
                f"the sensors average over each step, set {Option('average').render('any')}."
            )
    return passes, smallest, caveats


def cross_interpolate(data: AlignedData) -> AlignedData | None:
    """Resample each side through the other's original times, so that both lose the same detail.

    Return None if neither side was interpolated.
    """
    sides = [data.reference, data.simulation]
    if not any(len(knots) for side in sides for knots in side.knots):
        return None
    resampled = [replace(side, values=side.values.copy()) for side in sides]
    for side, other_side in zip(resampled, sides[::-1], strict=True):
        for k, knots in enumerate(other_side.knots):
            for run in side.values[..., k] if len(knots) else ():
                run[:] = np.interp(data.time, knots, np.interp(knots, data.time, run))
    return replace(data, reference=resampled[0], simulation=resampled[1])


def _find_failures(
    data: AlignedData, direction: np.ndarray, test_result: EquivalenceTestResult
) -> tuple[Failure, ...]:
    """Return the intervals of constant nonzero ``direction``, by decreasing relative excess."""
    keyed_failures, excess = [], test_result.excess
    for k, channel in enumerate(data.channels):
        for start, stop in pairwise(np.flatnonzero(np.diff(direction[:, k], prepend=0, append=0))):
            if sign := direction[start, k]:
                peak = start + np.abs(test_result.difference[start:stop, k]).argmax()
                failure = Failure(
                    channel=channel,
                    start=data.time[start].item(),
                    end=data.time[stop - 1].item(),
                    direction="above" if sign > 0 else "below",
                    difference=float(test_result.difference[peak, k]),
                )
                keyed_failures.append((-excess[peak, k] / abs(failure.difference), failure))
    return tuple(failure for _, failure in sorted(keyed_failures))


def _describe_missed_event(data: AlignedData, time_tolerance: float, threshold: np.ndarray) -> str:
    """Return a warning if the simulation omits an event shorter than the tube, or else ""."""
    channel_means = (runs.mean(axis=0).T for runs in data.values)
    for k, (reference, simulation) in enumerate(zip(*channel_means, strict=True)):
        shortfall = np.maximum(
            reference - compute_sliding_maximum(simulation, data.time, time_tolerance),
            -reference - compute_sliding_maximum(-simulation, data.time, time_tolerance),
        )
        if shortfall[worst := (shortfall - threshold[:, k]).argmax()] > threshold[worst, k]:
            span = data.format_span(data.time[worst], data.time[worst])
            size = append_unit(f"{shortfall[worst]:.3g}", data.units[k])
            return (
                f". BUT the simulation misses the reference's {data.channels[k]} {span} by "
                f"{size}. A time tolerance can hide such a brief event: add a limit on peak_error"
            )
    return ""


def _explain_decision(
    decision: str,
    data: AlignedData,
    test_result: EquivalenceTestResult,
    failures: tuple[Failure, ...],
    caveats: list[str],
) -> str:
    """Return the text of `Outcome.reason`."""

    def format_channels(*names: str) -> str:
        return f" in {format_list(list(names))}" if len(data.channels) > 1 else ""

    excess = test_result.excess
    is_tested = np.isfinite(excess).any(axis=1)
    if decision == "valid":
        span = data.format_span(*data.time[is_tested][[0, -1]])
        return f"the mean curves are shown to be within the tolerance at all times {span}"
    if decision == "inconclusive" and caveats:
        reason = format_list(caveats, " ", 3).removesuffix(".")
        return reason[0].lower() + reason[1:]
    unreplicated = np.array(data.channels)[np.isinf(test_result.smallest_tolerance)].tolist()
    obstacle = (
        f"the reference shows no scatter{format_channels(*unreplicated)}, so its uncertainty is "
        "unknown"
        if unreplicated
        else ""
    )
    if not (excess > 0).any():
        return (
            "the observed difference is within the tolerance, but "
            f"{obstacle or 'its uncertainty is too large to confirm that'}"
        )

    worst, k = divmod(int(excess.argmax()), excess.shape[1])
    size = append_unit(f"{test_result.difference[worst, k]:+.3g}", data.units[k])
    observation = (
        f"the observed difference exceeds the tolerance at {(excess > 0).any(axis=1).sum():,} of "
        f"{is_tested.sum():,} times (worst: {size}{format_channels(data.channels[k])} "
        f"{data.format_span(data.time[worst], data.time[worst])})"
    )
    if decision == "inconclusive":
        return f"{observation}, but {obstacle or 'chance could explain that'}"
    descriptions = [
        f"{failure.direction} the reference{format_channels(failure.channel)} "
        f"{data.format_span(failure.start, failure.end)}, by up to "
        + append_unit(
            f"{abs(failure.difference):.3g}", data.units[data.get_channel_index(failure.channel)]
        )
        for failure in failures
    ]
    return (
        f"the simulation is {format_list(descriptions, '; ', 3)}, which is too much to be chance. "
        f"In all, {observation}"
    )
