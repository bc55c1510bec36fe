"""The cubic splines that represent every smooth curve of the hierarchical model."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import BSpline, make_lsq_spline
from scipy.ndimage import uniform_filter1d

from bayesval import size_limits
from bayesval.arguments import require_count
from bayesval.data.noise import estimate_curve_noise, estimate_residual_noise
from bayesval.data.numbers import as_finite_array
from bayesval.data.signals import compute_local_average
from bayesval.errors import InputError

_MIN_TIME_COUNT = 8
_MAX_INTERVAL_COUNT = 48  # the cost of a sampler step is cubic in the number of knot intervals
_MIN_INTERVAL_STEPS = 2
_MISFIT_TOLERANCE = 1e-3  # as a fraction of the runs' range; a smaller residual is ignored
_SPIKE_THRESHOLD = 4  # standard errors of the runs' average
_VARIANCE_WINDOW = 25  # times over which the variance for that standard error is averaged
_SPLIT_THRESHOLD = 3  # standard errors by which an interval's residuals must exceed the noise


@dataclass(frozen=True, eq=False)
class Splines:
    """Smooth basis curves for a model of the runs. Build them with `through`.

    They are cubic B-splines, whose knots are denser where the runs have more curvature. A curve is
    ``basis @ coefficients``, and each coefficient is close to the curve's value nearby.
    ``len(splines)`` is the number of coefficients.

    Attributes
    ----------
    basis : ndarray
        The value of each spline at each time, shaped (time, spline).
    position : ndarray
        The position of each time along the knots, from 0 to 1.
    average : ndarray
        The coefficients of the runs' average.
    slope : ndarray
        The coefficients of that average's derivative.
    spikes : ndarray
        At each time, any spike that the runs share and the splines cannot fit. Zero elsewhere.

    Examples
    --------
    >>> import bayesval as bv
    >>> scenario = bv.studies.discrepancy("bias", 0)
    >>> runs, _ = scenario.draw(5)
    >>> splines = bv.Splines.through(runs, scenario.time)
    >>> smooth = splines.basis @ splines.average
    >>> bool(abs(smooth - runs.mean(axis=0)).max() < 0.1)
    True
    """

    basis: np.ndarray
    position: np.ndarray
    average: np.ndarray
    slope: np.ndarray
    spikes: np.ndarray

    @classmethod
    def through(cls, runs: ArrayLike, time: ArrayLike) -> Splines:
        """Choose splines that fit the runs to within their noise, with at most 48 pieces.

        Parameters
        ----------
        runs : ndarray
            Shaped (run, time).
        time : ndarray
            At least 8 increasing times.
        """
        runs, time = as_finite_array(runs, "runs"), as_finite_array(time, "time")
        if runs.ndim != 2 or runs.shape[1:] != time.shape or not len(runs):
            raise InputError(f"runs must be shaped (run, {time.size} times), not {runs.shape}")
        size_limits.require_size(len(runs), len(time), 1, "runs")
        if len(time) < _MIN_TIME_COUNT or (np.diff(time) <= 0).any():
            raise InputError(
                f"the hierarchical model needs {_MIN_TIME_COUNT} or more increasing times"
            )
        knots = _select_knots(runs, time)
        spikes = _find_spikes(runs, time, knots)
        average = _fit_spline(runs.mean(axis=0) - spikes, time, knots)
        return cls(
            BSpline.design_matrix(time, average.t, 3).toarray(),
            np.interp(time, time[knots], np.linspace(0, 1, len(knots))),
            average.c,
            _fit_spline(average(time, 1), time, knots).c,
            spikes,
        )

    def __len__(self) -> int:
        return len(self.average)

    def ramps(self, count: int) -> np.ndarray:
        """Return the weights that interpolate linearly between ``count`` levels.

        Parameters
        ----------
        count : int
            The number of levels, which are evenly spaced along the knots.

        Returns
        -------
        ndarray
            Shaped (time, level), so that ``weights @ levels`` has a value for each time.
        """
        return _compute_ramps(self.position, count)

    def spline_ramps(self, count: int) -> np.ndarray:
        """Return the weights of `ramps` at each spline, shaped (spline, level).

        Parameters
        ----------
        count : int
            The number of levels.
        """
        return _compute_ramps(np.linspace(0, 1, len(self)), count)


def _compute_ramps(position: np.ndarray, count: int) -> np.ndarray:
    size = require_count("count", count, 1) * len(position)
    size_limits.require_at_most(size_limits.DRAWN_VALUES, size, "levels × times", "reduce count")
    return np.asarray(1 - np.abs(position[:, None] * (count - 1) - np.arange(count))).clip(0)


def _select_knots(runs: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Return the knots' time indices, by bisecting the intervals whose residuals exceed the noise.

    A final pass bisects every interval, to reduce the misfit well below the detectable level.
    """
    run_count, average = len(runs), runs.mean(axis=0)
    noise_estimates = (
        estimate_residual_noise(runs - average, time)
        if run_count > 1
        else [estimate_curve_noise(average, time)]
    )
    noise_variance = compute_local_average(np.mean(noise_estimates, axis=0), time)
    floor = (_MISFIT_TOLERANCE * (np.ptp(runs) or 1)) ** 2
    knots = np.array([0, len(time) // 2, len(time) - 1])
    while True:
        residuals, lengths = runs.T - _fit_spline(runs.T, time, knots)(time), np.diff(knots)
        run_ratio = (residuals**2).mean(axis=1) / (noise_variance + floor)
        mean_ratio = residuals.mean(axis=1) ** 2 / (noise_variance / run_count + floor)
        sums = np.add.reduceat([run_ratio - 1, mean_ratio - 1], knots[:-1], axis=1)
        misfit = (sums / np.sqrt(2 * lengths / [[run_count], [1]])).max(axis=0)
        misfit[lengths < 2 * _MIN_INTERVAL_STEPS] = -np.inf
        # Bisect the worst intervals first, so that the misfit is uniform if the limit is reached.
        exceeds_threshold = misfit > max(_SPLIT_THRESHOLD, misfit.max() / 4)
        is_final_pass = not exceeds_threshold.any() or len(lengths) >= _MAX_INTERVAL_COUNT
        worst = np.argsort(-misfit, kind="stable")[
            : (np.isfinite(misfit) if is_final_pass else exceeds_threshold).sum()
        ]
        split_indices = worst[: _MAX_INTERVAL_COUNT - len(lengths)]
        knots = np.union1d(knots, knots[split_indices] + lengths[split_indices] // 2)
        if is_final_pass:
            return knots


def _find_spikes(runs: np.ndarray, time: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return the residuals of the runs' average that exceed the noise, and zeros elsewhere."""
    residuals = runs - _fit_spline(runs.T, time, knots)(time).T
    mean_residual, run_count = residuals.mean(axis=0), len(runs)
    pointwise = (
        residuals.var(axis=0, ddof=1) if run_count > 1 else estimate_curve_noise(runs[0], time)
    )
    variance = (
        np.maximum(uniform_filter1d(pointwise, _VARIANCE_WINDOW), pointwise if run_count > 1 else 0)
        / run_count
    )
    return np.where(
        mean_residual**2 > _SPIKE_THRESHOLD**2 * variance + (_MISFIT_TOLERANCE * np.ptp(runs)) ** 2,
        mean_residual,
        0,
    )


def _fit_spline(values: np.ndarray, time: np.ndarray, knots: np.ndarray) -> BSpline:
    """Return the least-squares cubic spline of ``values``, whose first axis is time."""
    return make_lsq_spline(time, values, np.pad(time[knots], 3, "edge"))
