"""Decomposition of the simulation's error into causes.

With r and s the mean curves of the reference and the simulation, the model is
s(t + delay) ≈ offset + (1 + gain) r(t). A penalised cost selects a subset of the three terms, and
the residual is reported as a shape error.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np

from bayesval.data.signals import (
    ROUNDING_TOLERANCE,
    compute_added_squared_error,
    compute_rms,
    find_delay,
    subtract_time_average,
)
from bayesval.inference.bias_correction import clip_draws_to_include_estimate, correct_draw_bias
from bayesval.inference.comparison import PosteriorComparison
from bayesval.inference.norms import compute_calibrated_norms, project_errors
from bayesval.inference.permutation import compute_central_interval
from bayesval.metrics.distortion import compute_level_delay, fit_gain_and_offset, remove_delay
from bayesval.metrics.registry import METRICS

type CauseKind = Literal["delay", "gain", "offset", "shape", "noise", "spread"]
_TERMS: tuple[CauseKind, ...] = ("delay", "gain", "offset")

# The significance level of each test. Under the null, more than two tests seldom apply at once.
_ALPHA = {"term": 0.03, "shape": 0.02, "scatter": 0.01}
_MIN_SHARE = 0.1  # of the squared error
_MIN_RATIO = 1.5  # of the larger side's noise or spread to the smaller side's
_MAX_SHAPE_WINDOWS = 3


@dataclass(frozen=True)
class Cause:
    """One way in which the simulation differs from the reference.

    Attributes
    ----------
    kind : {"delay", "gain", "offset", "shape", "noise", "spread"}
        What differs: the timing, the amplitude, the level, the shape of the curve, the noise within
        a run, or the spread between runs.
    size : float
        A time for delay, a fraction for gain, and the ratio of simulation to reference for noise
        and spread. For offset and shape it is in the output's units; for shape, it is the rms of
        the residual after removing the other causes.
    interval : (float, float) or None
        The 90% interval of ``size``, or None if neither side has scatter.
    share : float or None
        Its fraction of the squared error of the mean curves. None for noise and spread.
    between : (float, float) or None
        For shape, the start and end times of the window in which it differs.
    direction : int
        For shape, 1 if the simulation is too high in that window, -1 if too low, and 0 if both.
    clear : bool
        Whether it is statistically significant. False if scatter between runs could explain it.
    """

    kind: CauseKind
    size: float
    interval: tuple[float, float] | None
    share: float | None = None
    between: tuple[float, float] | None = None
    direction: int = 0
    clear: bool = True


def find_causes(comparison: PosteriorComparison, doubtful: bool = False) -> tuple[Cause, ...]:
    """Return the causes in the mean curves by decreasing share, followed by those in scatter.

    Args:
        doubtful: Whether to include causes in the mean curves that are not significant, for which
            ``clear`` is False. With three runs, there are often no others.
    """
    with np.errstate(all="ignore"):
        rounding_error = ROUNDING_TOLERANCE * np.abs(comparison.reference.estimate.mean).max()
        squared_error = comparison.difference**2 @ comparison.time_weights
        causes = []
        if rounding_error**2 < squared_error < np.inf:
            model = _DistortionModel(comparison, squared_error)
            causes = sorted(
                [*model.iter_term_causes(), *model.iter_shape_causes()],
                key=lambda cause: -(cause.share or 0),
            )
        causes += _iter_scatter_causes(comparison, squared_error)
    return tuple(cause for cause in causes if cause.clear or doubtful)


class _TermFit(NamedTuple):
    """A fit of the terms to a batch of curves.

    Attributes:
        coefficients: The delay, gain and offset: (batch, 3).
        residuals: (batch, time).
        weights: Time-averaging weights, which are 0 where the delay leaves no overlap.
    """

    coefficients: np.ndarray
    residuals: np.ndarray
    weights: np.ndarray


class _DistortionModel:
    """The lowest-cost subset of delay, gain and offset, fitted to the estimates and the draws."""

    def __init__(self, comparison: PosteriorComparison, squared_error: float) -> None:
        self.comparison, self.time, self.squared_error = comparison, comparison.time, squared_error
        r, s = comparison.reference.estimate.mean, comparison.simulation.estimate.mean
        self.estimate_delay: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray] = find_delay
        delay = find_delay(r, s, self.time)
        # Delay and gain are not identifiable for a constant reference, and would fit its noise.
        terms = _TERMS[2:] if comparison.is_reference_constant else _TERMS
        self.fits = {
            kinds: _fit_terms(r, s, self.time, kinds, delay)
            for count in range(4)
            for kinds in combinations(terms, count)
        }
        costs = {kinds: self._compute_cost(fit, len(kinds)) for kinds, fit in self.fits.items()}
        self.kinds = min(costs, key=costs.__getitem__)

        # A monotonic curve can correlate equally at every lag, so also try the level delay. It is
        # charged for 1.5 terms, so that it loses a tie with another single term.
        level_fit = _fit_terms(r, s, self.time, ("delay",), compute_level_delay(r, s, self.time))
        if "delay" in terms and self._compute_cost(level_fit, 1.5) < costs[self.kinds]:
            self.kinds, self.estimate_delay = ("delay",), compute_level_delay
            self.fits[self.kinds] = level_fit

        self.coefficients, self.residual, self.weights = (x[0] for x in self.fits[self.kinds])
        self.windows = _find_error_windows(self.residual**2 / squared_error, self.weights)
        self.coefficient_draws, self.window_error_draws = self._fit_draws()

    def _compute_unexplained_share(self, fit: _TermFit) -> float:
        return float(fit.residuals[0] ** 2 @ fit.weights[0] / self.squared_error)

    def _compute_cost(self, fit: _TermFit, term_count: float) -> float:
        """Return the unexplained share of the squared error, plus three penalties."""
        # Least squares would reduce a local error with a term that adds error at other times.
        added_share = (
            compute_added_squared_error(
                self.comparison.difference**2, fit.residuals[0] ** 2, self.time
            )
            / self.squared_error
        )
        # A delay could lower the residual by shifting the reference's variation out of the overlap.
        mean = self.comparison.reference.estimate.mean[0]
        record_sd, overlap_sd = (
            compute_rms(subtract_time_average(mean, weights), weights)
            for weights in (self.comparison.time_weights, fit.weights[0])
        )
        return float(
            self._compute_unexplained_share(fit)
            + _MIN_SHARE * term_count
            + 10 * added_share
            + np.fmax(1 - (overlap_sd / record_sd) ** 2, 0)
        )

    def _fit_draws(self) -> tuple[np.ndarray | None, np.ndarray]:
        """Return draws of the coefficients, (draw, 3), and of the errors, (window, draw, 3).

        The errors' columns are `project_errors` for the residual's sampling error, and the rms of
        the sampling error before the fit. The coefficients are None if neither side is uncertain.
        """
        if not self.comparison.is_uncertain:
            return None, np.empty(0)
        coefficients, errors = [], []
        for _, r, s in self.comparison.iter_draw_batches(METRICS["delay"].max_draws):
            delay = (
                self.estimate_delay(r.mean, s.mean, self.time) if "delay" in self.kinds else None
            )
            fit = _fit_terms(r.mean, s.mean, self.time, self.kinds, delay)
            before = s.mean - r.mean - self.comparison.difference
            after = (fit.residuals - self.residual) * (fit.weights > 0)
            coefficients.append(fit.coefficients)
            window_errors = [
                np.c_[project_errors(self.residual, after, window), compute_rms(before, window)]
                for window in self.windows
            ]
            errors.append(np.reshape(window_errors, (len(self.windows), len(before), 3)))
        return np.concatenate(coefficients), np.concatenate(errors, axis=1)

    def iter_term_causes(self) -> Iterator[Cause]:
        """Yield the fitted terms, dividing the explained share by their partial sums of squares."""
        unexplained = self._compute_unexplained_share(self.fits[self.kinds])
        partial_shares = {
            kind: max(
                self._compute_unexplained_share(
                    self.fits[tuple(k for k in self.kinds if k != kind)]
                )
                - unexplained,
                ROUNDING_TOLERANCE,
            )
            for kind in self.kinds
        }
        for kind in self.kinds:
            size = float(self.coefficients[_TERMS.index(kind)])
            share = (1 - unexplained) * partial_shares[kind] / sum(partial_shares.values())
            if share < _MIN_SHARE:
                continue
            if self.coefficient_draws is None:
                threshold = _compute_noise_threshold(self._run_noise_variance, self.weights) / 4
                yield Cause(kind, size, None, share, clear=share * self.squared_error > threshold)
                continue
            draws, welch = self.coefficient_draws[:, _TERMS.index(kind)], self.comparison.welch
            low, high = _compute_interval(size, correct_draw_bias(size, draws))
            critical_value = welch.compute_critical_value(_ALPHA["term"])
            exceeds = abs(size) > critical_value * welch.estimate_standard_error(draws - size)
            yield Cause(kind, size, (low, high), share, clear=exceeds and not low <= 0 <= high)

    def iter_shape_causes(self) -> Iterator[Cause]:
        """Yield the residual in each of `windows`."""
        for index, window in enumerate(self.windows):
            size, bias = float(compute_rms(self.residual, window)), self.residual @ window
            time_fraction, times = self.weights @ (window > 0), self.time[window > 0]
            interval, threshold = (
                (None, _compute_noise_threshold(self._run_noise_variance, window))
                if self.coefficient_draws is None
                else self._test_shape(size, window, self.window_error_draws[index], time_fraction)
            )
            yield Cause(
                "shape",
                size,
                interval,
                share=float(size**2 * time_fraction / self.squared_error),
                between=(float(times[0]), float(times[-1])),
                direction=int(np.sign(bias)) if abs(bias) > 0.8 * size else 0,
                clear=bool(size**2 > threshold),
            )

    def _test_shape(
        self, size: float, window: np.ndarray, errors: np.ndarray, time_fraction: float
    ) -> tuple[tuple[float, float], float]:
        """Return the interval of ``size``, the rms in ``window``, and the critical ``size**2``."""
        comparison, welch = self.comparison, self.comparison.welch
        parallel, after, before = np.median(np.abs(errors), axis=0) ** 2
        variance = comparison.variance @ window * after / (before or 1)
        noise = min(comparison.noise_variance @ window, variance)
        draws = compute_calibrated_norms(size, errors[:, :2] * welch.shrinkage, variance, noise)
        # Sampling error parallel to the residual is the likeliest to have produced it. That part
        # gets a Bonferroni correction, since `window` was selected from 1 / `time_fraction`.
        parallel_fraction = parallel / (after or 1)
        critical_square = (
            parallel_fraction * welch.compute_critical_value(_ALPHA["shape"] * time_fraction) ** 2
            + (1 - parallel_fraction) * welch.compute_critical_value(0.05) ** 2
        )
        return (
            _compute_interval(size, draws),
            critical_square * (variance - noise)
            + _compute_noise_threshold(comparison.noise_variance, window),
        )

    @property
    def _run_noise_variance(self) -> np.ndarray:
        """The noise variance of the difference of two single runs: (time,)."""
        sides = self.comparison.reference, self.comparison.simulation
        return np.asarray(
            np.nan_to_num([side.estimate.noise[0] ** 2 for side in sides]).sum(axis=0)
        )


def _fit_terms(
    r: np.ndarray,
    s: np.ndarray,
    time: np.ndarray,
    kinds: tuple[CauseKind, ...],
    delay: np.ndarray | None,
) -> _TermFit:
    """Fit the gain and offset, given ``delay``. A term that is not in ``kinds`` is fixed at 0."""
    if delay is None or "delay" not in kinds:
        delay = np.zeros(len(r))
    shifted, weights = remove_delay(s, time, delay)
    joint, separate = np.hsplit(np.nan_to_num(fit_gain_and_offset(r, shifted, weights)), 2)
    is_fitted = np.array(["gain" in kinds, "offset" in kinds])
    gain, offset = np.hsplit(joint if is_fitted.all() else separate * is_fitted, 2)
    residuals = (shifted - (1 + gain) * r - offset) * (weights > 0)
    return _TermFit(np.c_[delay, gain, offset], residuals, weights)


def _find_error_windows(squares: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Return averaging weights for each disjoint time window in which ``squares`` is concentrated.

    ``squares`` is the squared residual divided by the mean squared error. The largest comes first.
    """
    windows, is_unassigned = [], weights > 0
    median = np.quantile(squares, 0.5, weights=weights, method="inverted_cdf")
    for _ in range(_MAX_SHAPE_WINDOWS):
        remainder = (squares * is_unassigned) @ weights
        if remainder < _MIN_SHARE:
            break
        # The window is the maximum-sum subarray of `squares - baseline`, so it ends where `squares`
        # falls below a tenth of its self-weighted mean, or to the noise floor.
        self_weighted_mean = (squares**2 * is_unassigned) @ weights / remainder
        baseline = max(0.1 * self_weighted_mean, min(3 * median, 0.9 * remainder))
        cumulative = np.append(
            0, np.where(is_unassigned, (squares - baseline) * weights, -remainder)
        ).cumsum()
        stop = int((cumulative - np.minimum.accumulate(cumulative)).argmax())
        start = stop - 1 - int(cumulative[:stop][::-1].argmin())
        window = np.zeros_like(weights)
        window[start:stop], is_unassigned[start:stop] = weights[start:stop], False
        if squares @ window >= _MIN_SHARE:
            windows.append(window / window.sum())
    return windows


def _compute_noise_threshold(variance: np.ndarray, weights: np.ndarray) -> float:
    """Return the critical mean square of noise: twice ``variance``, plus (5 sd)² in one sample."""
    return float((variance @ weights) * (2 + 25 * weights @ weights))


def _compute_interval(value: float, draws: np.ndarray) -> tuple[float, float]:
    return compute_central_interval(clip_draws_to_include_estimate(value, draws), 0.9)


def _iter_scatter_causes(comparison: PosteriorComparison, squared_error: float) -> Iterator[Cause]:
    """Yield the spread and the noise, if their ratio is significant and beyond `_MIN_RATIO`."""
    sides = comparison.reference.estimate, comparison.simulation.estimate
    kinds: tuple[CauseKind, ...] = ("spread", "noise")
    variances = np.array(
        [
            [getattr(side, kind)[0] ** 2 @ comparison.time_weights for side in sides]
            for kind in kinds
        ]
    )
    # Ignore a difference that is small relative to `squared_error` or to a side's total variance.
    thresholds = (
        _MIN_SHARE * max(squared_error, *np.nansum(variances, axis=0)) * np.array([0.5, 0.05])
    )
    for kind, (reference, simulation), threshold in zip(kinds, variances, thresholds, strict=True):
        # A deterministic simulation does not model scatter, so only excess noise is an error.
        is_testable = comparison.is_replicated[1] or simulation > reference
        if not (is_testable and abs(simulation - reference) > threshold):
            continue
        ratio = comparison.estimate_metric(METRICS[f"{kind}_ratio"])
        low, high = (
            ratio.interval(1 - _ALPHA["scatter"])
            if ratio.has_interval
            else (ratio.value, ratio.value)
        )
        if (ratio.value > _MIN_RATIO and low > 1) or (ratio.value < 1 / _MIN_RATIO and high < 1):
            yield Cause(kind, ratio.value, ratio.interval() if ratio.has_interval else None)
