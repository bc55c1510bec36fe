"""Test whether the simulation's mean is within a band about the reference's mean, or beyond it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayesval.data.spread import find_constant_channels, has_spread
from bayesval.inference.posterior_margins import compute_posterior_margins
from bayesval.inference.scan_statistic import compute_window_margins, iter_windows
from bayesval.inference.sliding_maximum import (
    compute_sliding_argmax,
    compute_sliding_maximum,
    interpolate_at_indices,
)
from bayesval.posterior.scatter import RunScatter, divide_or_zero
from bayesval.posterior.uncertainty import StatedUncertainty

_MAX_REPORTED_WINDOWS = 5  # per channel


@dataclass(frozen=True)
class ToleranceBand:
    """One requirement, in arrays shaped (time, channel). Its three tolerances are added.

    Attributes:
        absolute: In the channel's units; infinite where the requirement does not apply.
        relative: A fraction of the magnitude of the reference's true mean at that time.
        full_scale: A fraction of the range of the reference's true mean curve.
        time_tolerance: The maximum time shift at which the simulation may match the reference.
    """

    absolute: np.ndarray
    relative: np.ndarray
    full_scale: np.ndarray
    time_tolerance: float = 0.0


type ScatterSource = Callable[[int], Sequence[RunScatter]]
"""`CurveModel.estimate_scatters` of the tested data, as a function of the channel index."""


class Stretch(NamedTuple):
    """The test of whether the difference exceeds a tolerance over one time window.

    Attributes
    ----------
    channel : int
        The channel's index.
    start, end : float
        The first and the last time of the window.
    side : int
        1 for the tolerance's upper limit, and -1 for its lower limit.
    difference, limit : float
        The means of the difference and of that limit over the window.
    margin : float
        The allowance for uncertainty. ``shown`` is true if the excess over the limit is larger.
    """

    channel: int
    start: float
    end: float
    side: int
    difference: float
    margin: float
    limit: float

    @property
    def shown(self) -> bool:
        return self.side * (self.difference - self.limit) > self.margin


@dataclass(frozen=True)
class EquivalenceTestResult:
    """The statistics behind a decision, in arrays shaped (time, channel) or (channel,).

    Attributes:
        difference: The simulation's mean minus the reference's.
        low: The minimum difference that the band allows, and ``high`` the maximum.
        margin: A channel ``passes`` if ``difference ± margin`` is within those limits.
        smallest_tolerance: The minimum constant tolerance that passes, at the band's
            ``time_tolerance``.
        direction: 1 where the simulation is significantly above the band, -1 below, otherwise 0.
        exceedance_windows: For each tested channel, the windows with the most significant excess,
            or the closest one if none is significant. Their margins are simultaneous.
    """

    difference: np.ndarray
    low: np.ndarray
    high: np.ndarray
    margin: np.ndarray
    passes: np.ndarray
    smallest_tolerance: np.ndarray
    direction: np.ndarray
    exceedance_windows: tuple[Stretch, ...]

    @property
    def excess(self) -> np.ndarray:
        """The distance of ``difference`` beyond the nearer limit; negative inside the band."""
        return np.asarray(np.maximum(self.difference - self.high, self.low - self.difference))


def run_equivalence_test(
    reference: np.ndarray,
    simulation: np.ndarray,
    time: np.ndarray,
    band: ToleranceBand,
    uncertainty: StatedUncertainty,
    alpha_valid: float,
    alpha_invalid: float | None,
    estimate_scatters: ScatterSource | None = None,
) -> EquivalenceTestResult:
    """Test runs shaped (run, time, channel) against ``band``. A single simulation run is exact.

    ``alpha_valid`` bounds the probability that all channels pass wrongly, and ``alpha_invalid``
    that of any wrong nonzero ``direction``. If it is None, the exceedance test is skipped.
    """
    tests = list(
        iter_channel_tests(reference, simulation, time, band, uncertainty, estimate_scatters)
    )
    tested_count = max(sum(test.is_tested.any() for test in tests), 1)
    margins, passes, smallest_tolerances = zip(
        *(test.run_containment_test(alpha_valid) for test in tests), strict=True
    )
    direction, exceedance_windows = np.zeros(reference.shape[1:], dtype=int), list[Stretch]()
    if alpha_invalid is not None:
        for k, test in enumerate(tests):
            direction[:, k], windows = test.run_exceedance_test(alpha_invalid / tested_count)
            exceedance_windows += windows
    return EquivalenceTestResult(
        difference=np.column_stack([test.difference for test in tests]),
        low=np.column_stack([-test.limits[-1] for test in tests]),
        high=np.column_stack([test.limits[1] for test in tests]),
        margin=np.column_stack(margins),
        passes=np.array(passes),
        smallest_tolerance=np.array(smallest_tolerances),
        direction=direction,
        exceedance_windows=tuple(exceedance_windows),
    )


def iter_channel_tests(
    reference: np.ndarray,
    simulation: np.ndarray,
    time: np.ndarray,
    band: ToleranceBand,
    uncertainty: StatedUncertainty,
    estimate_scatters: ScatterSource | None = None,
) -> Iterator[ChannelEquivalenceTest]:
    """Yield the test of each channel."""
    # If the runs differ in another channel, a channel with one value on both sides is exact.
    is_exact = uncertainty.is_total | (
        has_spread(reference).any() & find_constant_channels(reference, simulation)
    )
    for k in range(reference.shape[2]):
        scatters = (
            estimate_scatters(k)
            if estimate_scatters
            else uncertainty.estimate_scatters(reference, simulation, time, k)
        )
        sample_difference = simulation[..., k].mean(axis=0) - reference[..., k].mean(axis=0)
        yield ChannelEquivalenceTest(
            k, scatters, sample_difference, time, band, uncertainty, is_exact[k]
        )


class ChannelEquivalenceTest:
    """The test of one channel. A ``sign`` is 1 for the band's upper limit, and -1 for its lower."""

    def __init__(
        self,
        index: int,
        scatters: Sequence[RunScatter],
        sample_difference: np.ndarray,
        time: np.ndarray,
        band: ToleranceBand,
        uncertainty: StatedUncertainty,
        is_exact: bool,
    ) -> None:
        self.channel_index, self.time, self.time_tolerance = index, time, band.time_tolerance
        self.systematic_uncertainty = uncertainty.systematic[:, index]
        self.reference_scatter, self.simulation_scatter = scatters
        self.reference_mean = self.reference_scatter.mean
        self.difference = self.simulation_scatter.mean - self.reference_mean
        self.model_residual = sample_difference - self.difference
        self.variance_unknown = (self.reference_scatter.degrees_of_freedom == 0) & (not is_exact)

        self.is_tested = np.isfinite(band.absolute[:, index])
        relative, self.full_scale = band.relative[:, index], band.full_scale[:, index]
        # An error in the reference's mean also changes a relative tolerance.
        self.tolerance_gain = 1 + relative
        tolerance = band.absolute[:, index] + self.full_scale * np.ptp(self.reference_mean)
        self.match_indices = {
            sign: compute_sliding_argmax(sign * self.reference_mean, time, self.time_tolerance)
            for sign in (1, -1)
        }
        extremes = interpolate_at_indices(
            self.reference_mean, np.array(list(self.match_indices.values()))
        )
        self.tube = {1: extremes[0] - self.reference_mean, -1: self.reference_mean - extremes[1]}
        self.limits = {
            sign: tolerance
            + (sign * (extremes - self.reference_mean) + relative * np.abs(extremes)).max(axis=0)
            for sign in (1, -1)
        }

    def compute_excess(
        self, difference: np.ndarray, indices: np.ndarray | slice = np.s_[:]
    ) -> np.ndarray:
        """Return the distance of ``difference`` beyond the nearer limit at the time ``indices``."""
        return np.asarray(
            np.maximum(difference - self.limits[1][indices], -difference - self.limits[-1][indices])
        )

    def _compute_reference_margin(self, level: float, test_count: int = 1) -> np.ndarray:
        """Return the margin of the reference's mean, including the systematic uncertainty."""
        from scipy.special import ndtri

        return np.asarray(
            np.hypot(
                self.reference_scatter.compute_margin(level, test_count),
                ndtri(level / test_count) * self.systematic_uncertainty,
            )
        )

    def run_containment_test(self, alpha: float) -> tuple[np.ndarray, bool, float]:
        """Return the margin for "valid", whether the channel passes, and the smallest tolerance.

        This is an intersection-union test over time, so it needs no multiplicity correction.
        """
        if self.variance_unknown[self.is_tested].any():
            return np.full(len(self.time), np.inf), False, np.inf
        reference_margin = self._compute_reference_margin(alpha)
        simulation_margin = self.simulation_scatter.compute_margin(alpha)
        combined_margin = np.hypot(reference_margin, simulation_margin)
        margin = np.hypot(self.tolerance_gain * reference_margin, simulation_margin)
        required = np.abs(self.difference) + combined_margin
        if self.time_tolerance:
            margin, required = self._compute_tube_margin(alpha, reference_margin, simulation_margin)
        if self.full_scale.any():  # noise inflates the observed range
            bound = self._compute_reference_margin(alpha, len(self.time))
            min_range = (self.reference_mean - bound).max() - (self.reference_mean + bound).min()
            margin = margin + self.full_scale * (np.ptp(self.reference_mean) - max(min_range, 0))
        # A model may smooth out a spike, so the difference of the sample means must also pass.
        required += np.maximum(np.abs(self.model_residual) - combined_margin, 0)
        margin = np.maximum(margin, np.abs(self.model_residual))
        return (
            np.where(self.variance_unknown, np.inf, margin),
            all((sign * self.difference + margin <= self.limits[sign]).all() for sign in (1, -1)),
            float(required[self.is_tested].max(initial=0)),
        )

    def _compute_tube_margin(
        self, alpha: float, reference_margin: np.ndarray, simulation_margin: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the margin and the required tolerance at each time, with a ``time_tolerance``.

        Selecting the best match is a multiple comparison, so a shifted match uses a margin that is
        corrected for ``4 * candidate_count`` tests.
        """
        stops = np.searchsorted(self.time, self.time + 2 * self.time_tolerance, side="right")
        candidate_count = int((stops - np.arange(len(stops))).max())
        match_margin = np.where(
            self.variance_unknown,
            np.ptp(self.reference_mean),
            self._compute_reference_margin(alpha, 4 * candidate_count),
        )
        required, clearances, slacks = [], [], []
        for sign in 1, -1:
            signed_mean = sign * self.reference_mean
            tube_lower_bound = (
                compute_sliding_maximum(signed_mean - match_margin, self.time, self.time_tolerance)
                - signed_mean
            )
            # The uncertain part of the tube's width, without and with the relative tolerance.
            absolute_margin, margin = (
                np.minimum(
                    gain * self.tube[sign] + np.hypot(gain * reference_margin, simulation_margin),
                    gain * (self.tube[sign] - tube_lower_bound) + simulation_margin,
                )
                for gain in (1, self.tolerance_gain)
            )
            required.append(sign * self.difference - self.tube[sign] + absolute_margin)
            clearances.append(
                np.where(self.is_tested, self.limits[sign], 0) - sign * self.difference
            )
            slacks.append(clearances[-1] - margin)
        # This symmetric margin passes if and only if the margins of both signs pass.
        return (
            np.min(clearances, axis=0) - np.min(slacks, axis=0),
            np.max(required, axis=0) * (1 + 1e-9),
        )

    def run_exceedance_test(self, alpha: float) -> tuple[np.ndarray, list[Stretch]]:
        """Return the sign of a significant excess at each time, and the most significant windows.

        If the mean over a window is beyond the band, so is the difference at some time in it.
        """
        direction = np.zeros(len(self.time), dtype=int)
        indices = np.flatnonzero(self.is_tested & ~self.variance_unknown)
        if not len(indices):
            return direction, []
        range_margin = self._compute_reference_margin(alpha)[
            [self.reference_mean.argmax(), self.reference_mean.argmin()]
        ].sum()
        margins, window_tests = list[np.ndarray](), []
        for sign in 1, -1:
            if self.time_tolerance or not margins:
                margins = self._compute_window_margins(sign, indices, alpha)
            excess = (sign * self.difference - self.limits[sign])[indices]
            edges = np.zeros(len(indices) + 1)  # its cumulative sum counts the significant windows
            for windows, margin in zip(iter_windows(len(indices)), margins, strict=True):
                margin = np.maximum(
                    margin + range_margin * windows.compute_means(self.full_scale[indices]),
                    -sign * windows.compute_means(self.model_residual[indices]),
                )
                mean, stops = windows.compute_means(excess), windows.starts + windows.width
                edges[windows.starts[mean > margin]] += 1
                edges[stops[mean > margin]] -= 1
                ratio = np.where((margin == 0) & (mean > 0), np.inf, divide_or_zero(mean, margin))
                window_tests.append(
                    [ratio, windows.starts, stops, np.full(len(mean), sign), margin]
                )
            direction[indices[(edges.cumsum()[:-1] > 0) & (excess > 0)]] = sign
        return direction, self._select_windows(np.hstack(window_tests), indices)

    def _compute_window_margins(
        self, sign: int, indices: np.ndarray, alpha: float
    ) -> list[np.ndarray]:
        """Return the margins of all windows over the time ``indices``, for the limit ``sign``."""
        match_indices, gain = self.match_indices[sign][indices], self.tolerance_gain[indices]
        systematic = np.maximum(
            interpolate_at_indices(self.systematic_uncertainty, match_indices),
            self.systematic_uncertainty[indices],
        )
        reference, simulation = self.reference_scatter, self.simulation_scatter
        if reference.error_draws is not None and simulation.error_draws is not None:
            error_draws = simulation.error_draws[:, indices] - gain * interpolate_at_indices(
                reference.error_draws, match_indices
            )
            return compute_posterior_margins(error_draws, systematic, gain, alpha)
        scatters = [
            _resample_scatter(reference, match_indices),
            _resample_scatter(simulation, indices),
        ]
        return compute_window_margins(scatters, systematic, gain, alpha)

    def _select_windows(self, window_tests: np.ndarray, indices: np.ndarray) -> list[Stretch]:
        """Return the window with the largest excess over margin, then disjoint significant ones."""
        selected: list[Stretch] = []
        while window_tests.size and len(selected) < _MAX_REPORTED_WINDOWS:
            ratios, starts, stops = window_tests[:3]
            _, start, stop, sign, margin = window_tests[:, np.lexsort([stops - starts, ratios])[-1]]
            window = indices[int(start) : int(stop)]
            selected.append(
                Stretch(
                    channel=self.channel_index,
                    start=self.time[window[0]].item(),
                    end=self.time[window[-1]].item(),
                    side=int(sign),
                    difference=float(self.difference[window].mean()),
                    margin=float(margin),
                    limit=float(sign * self.limits[int(sign)][window].mean()),
                )
            )
            window_tests = window_tests[:, (ratios > 1) & ((stops <= start) | (starts >= stop))]
        return selected


def _resample_scatter(scatter: RunScatter, indices: np.ndarray) -> RunScatter:
    """Return ``scatter`` at fractional time ``indices``."""
    nearest = indices.round().astype(int)
    return replace(
        scatter,
        mean=scatter.mean[nearest],
        residuals=interpolate_at_indices(scatter.residuals, indices),
        variance=scatter.variance[nearest],
        correlated_fraction=scatter.correlated_fraction[nearest],
        degrees_of_freedom=scatter.degrees_of_freedom[nearest],
        has_prior=scatter.has_prior[nearest],
    )
