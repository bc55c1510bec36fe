"""The Bayesian interval test of mean and spread (Ling & Mahadevan 2013)."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from bayesval import size_limits
from bayesval.errors import InputError
from bayesval.static import checks
from bayesval.static.experiments import Experiments, Intervals
from bayesval.static.predictions import PredictionLike, compute_moments
from bayesval.static.quadrature import (
    LOG_SQRT_2PI,
    ArrayFunction,
    compute_log_integral,
    compute_logsumexp,
    compute_normal_log_likelihood,
    compute_normal_log_mass,
)
from bayesval.static.results import BayesFactor, Directional, FloatOrArray, as_float_or_array

_MAX_DISTINCT_INTERVALS = 500  # per experiment; each is evaluated on a two-dimensional grid

# The prior's support is partitioned into six cells, so that no marginal likelihood is computed by
# subtraction. Cells 0 to 3 have an acceptable standard deviation and increasing means, of which
# those of 1 and 2 are acceptable. In cells 4 and 5, the standard deviation is too low or too high.
_LOWER_CELL, _UPPER_CELL = 1, 2
_MEAN_EDGE_INDICES = np.array([(0, 1), (1, 2), (2, 3), (3, 4), (0, 4), (0, 4)]).T
_SD_EDGE_INDICES = np.array([(1, 2), (1, 2), (1, 2), (1, 2), (0, 1), (2, 3)]).T


@dataclass(frozen=True, eq=False)
class IntervalFactor(BayesFactor):
    """The answer of `~bayesval.static.interval_test`.

    Attributes
    ----------
    log_bayes_factor, threshold : float or ndarray
        As in `~bayesval.static.results.BayesFactor`.
    """

    _directional: Directional[BayesFactor] | None = field(repr=False)

    @property
    def directional(self) -> Directional[BayesFactor]:
        """The test repeated for each side of zero error.

        The split is from the paper. Comparing each half with its complement is our choice.
        """
        if self._directional is None:
            raise InputError("directional requires the predicted mean strictly inside the bounds")
        return self._directional


def interval_test(
    observations: ArrayLike | Intervals,
    prediction: PredictionLike,
    *,
    tolerance: ArrayLike,
    bounds: checks.Bounds,
    spread_bounds: checks.Bounds,
    spread_tolerance: float | checks.Bounds | None = None,
    noise: float = 0.0,
    threshold: ArrayLike = 1.0,
) -> IntervalFactor:
    r"""Weigh "the predicted mean and scatter are within tolerance" against "they are not".

    The output is assumed to be normal.

    Parameters
    ----------
    observations : array_like or Intervals
        The measured values. Repeats of one experiment lie along the last axis, and different
        experiments along any others.
    prediction : float, array_like or SciPy distribution
        What the model predicts. An array is a sample of simulated runs, along its last axis.
        The standard errors of a sample's mean and scatter must be within half their tolerances.
    tolerance : float or array_like
        The largest acceptable error in the mean.
    bounds : (low, high)
        The values that the true mean could take.
    spread_bounds : (low, high)
        The values that the true standard deviation could take. Equal ends fix it, and then only
        the mean is tested. (0, 0) is a deterministic system, and needs ``noise``.
    spread_tolerance : float or (low, high), optional
        The largest acceptable error in the standard deviation, or the limits on the predicted one
        minus the true one. Needed unless ``spread_bounds`` has equal ends.
    noise : float, default 0
        The standard deviation of the measurement error.
    threshold : float or array_like, default 1
        The Bayes factor that the model must exceed. See `risk_threshold`.

    Returns
    -------
    IntervalFactor
        The ``bayes_factor``, whether the model is ``rejected``, and the ``directional`` halves.

    Notes
    -----
    The two pairs of bounds make a rectangle of true means :math:`\mu` and standard deviations
    :math:`\sigma`. Let :math:`A` be the part within both tolerances, and :math:`\bar A` the rest.
    The Bayes factor is the average likelihood :math:`L` over the one, divided by that over the
    other:

    .. math::

        B = \frac{\iint_A L(\mu, \sigma) \, d\mu \, d\sigma \,/\, |A|}
                 {\iint_{\bar A} L(\mu, \sigma) \, d\mu \, d\sigma \,/\, |\bar A|}

    References
    ----------
    Ling, Y. and Mahadevan, S. (2013). Quantitative model validation techniques: New insights.
    *Reliability Engineering & System Safety* 111, 217–231.

    The hypotheses are from the paper, and the likelihood is derived. The uniform priors are a
    reconstruction.

    Examples
    --------
    >>> from scipy import stats
    >>> from bayesval import static
    >>> measured = [10.2, 9.9, 10.6, 10.4, 10.9]
    >>> test = static.interval_test(
    ...     measured,
    ...     stats.norm(10, 0.5),
    ...     tolerance=0.25,
    ...     bounds=(8, 12),
    ...     spread_tolerance=0.1,
    ...     spread_bounds=(0.1, 1.5),
    ...     noise=0.1,
    ... )
    >>> round(test.bayes_factor, 2)
    5.08
    """
    experiments = Experiments(observations, prediction, noise)
    experiments.require_independent_replicates()
    threshold = as_float_or_array(experiments.broadcast_positive(threshold, "threshold"))
    means = _compute_mean_edges(experiments, tolerance, bounds)[_MEAN_EDGE_INDICES]
    sd_edges = _compute_sd_edges(experiments, spread_tolerance, spread_bounds)
    sds, is_sd_fixed = sd_edges[_SD_EDGE_INDICES], np.array_equal(sd_edges[0], sd_edges[-1])
    if is_sd_fixed:
        means, sds = means[:, :4], sds[:, :4]
    areas = (means[1] - means[0]) * (1 if is_sd_fixed else sds[1] - sds[0])
    log_integrals = _integrate_cells(experiments, means, sds, is_sd_fixed)

    def compute_log_bayes_factor(*null_cells: int) -> FloatOrArray:
        is_null = np.isin(np.arange(len(areas)), null_cells)
        if not (areas[is_null].sum(0).all() and areas[~is_null].sum(0).all()):
            raise InputError(
                "tolerance and spread_tolerance must mark out a region around the prediction that "
                "overlaps bounds and spread_bounds without filling them"
            )
        null, alternative = (
            compute_logsumexp(log_integrals[mask]) - np.log(areas[mask].sum(0))
            for mask in (is_null, ~is_null)
        )
        return as_float_or_array(null - alternative)

    cells = [_LOWER_CELL, _UPPER_CELL]
    halves = (BayesFactor(compute_log_bayes_factor(cell), threshold) for cell in cells)
    return IntervalFactor(
        log_bayes_factor=compute_log_bayes_factor(*cells),
        threshold=threshold,
        _directional=Directional(*halves) if areas[cells].all() else None,
    )


def _compute_mean_edges(
    experiments: Experiments, tolerance: ArrayLike, bounds: checks.Bounds
) -> np.ndarray:
    model, tolerance = (
        experiments.prediction,
        experiments.broadcast_positive(tolerance, "tolerance"),
    )
    low, high = experiments.broadcast_bounds(bounds, "bounds")
    if np.isfinite(model.sample_size):
        standard_error = np.sqrt(model.variance / model.sample_size)
        _require_precision(standard_error, tolerance, "mean", "tolerance")
    inner_edges = [np.clip(model.mean + sign * tolerance, low, high) for sign in (-1, 0, 1)]
    return np.array([low, *inner_edges, high])


def _compute_sd_edges(
    experiments: Experiments, tolerance: float | checks.Bounds | None, bounds: checks.Bounds
) -> np.ndarray:
    low, high = experiments.broadcast_bounds(bounds, "spread_bounds", allow_equal=True)
    if low.min() < 0 or low.min() + experiments.noise == 0:
        raise InputError("spread_bounds must start above 0, or at 0 if there is noise")
    if np.array_equal(low, high):
        return np.array([low] * 4)
    if tolerance is None:
        raise InputError("spread_tolerance is required unless both spread_bounds are equal")
    if not np.iterable(tolerance):
        half_width = checks.require_positive(tolerance, "spread_tolerance")
        tolerance = -half_width, half_width
    min_error, max_error = experiments.broadcast_bounds(tolerance, "spread_tolerance")
    sd = np.sqrt(experiments.prediction.variance)
    standard_error = sd / np.sqrt(2 * (experiments.prediction.sample_size - 1))
    _require_precision(standard_error, (max_error - min_error) / 2, "spread", "spread_tolerance")
    return np.array(
        [low, np.clip(sd - max_error, low, high), np.clip(sd - min_error, low, high), high]
    )


def _require_precision(
    standard_error: np.ndarray, tolerance: np.ndarray, moment_name: str, tolerance_name: str
) -> None:
    if np.any(2 * standard_error > tolerance):
        raise InputError(
            f"prediction has too few runs: the standard error of its {moment_name}, "
            f"{standard_error.max():.3g}, is more than half of {tolerance_name}; simulate more, "
            "or pass a SciPy distribution"
        )


def _integrate_cells(
    experiments: Experiments, means: np.ndarray, sds: np.ndarray, is_sd_fixed: bool
) -> np.ndarray:
    """Return the log integral of the likelihood over each cell.

    ``means`` and ``sds`` are the bounds of the cells, shaped (2, cell, *experiments).
    """
    noise = experiments.noise

    def integrate_over_sd(log_marginal: ArrayFunction, sd_bounds: np.ndarray) -> np.ndarray:
        if is_sd_fixed:
            return log_marginal(np.hypot(sd_bounds[0], noise))
        # Substitute u = log(sd + noise), because the likelihood's width is proportional to sd.
        low, high = np.log(sd_bounds + noise)
        return compute_log_integral(
            lambda u: log_marginal(np.hypot(np.exp(u) - noise, noise)) + u, low, high
        )

    if experiments.is_exact:
        return integrate_over_sd(_make_exact_log_marginal(experiments.values, means), sds)
    intervals, log_integrals = (
        np.array([experiments.low, experiments.high]),
        np.empty(sds.shape[1:]),
    )
    for index in np.ndindex(log_integrals.shape):
        log_marginal = _make_censored_log_marginal(intervals[:, :, *index[1:]], *means[:, *index])
        log_integrals[index] = integrate_over_sd(log_marginal, sds[:, *index])
    return log_integrals


def _make_exact_log_marginal(values: np.ndarray, mean_bounds: np.ndarray) -> ArrayFunction:
    """Return the log likelihood integrated over the mean, as a function of the total sd."""
    n = len(values)
    mean, variance = compute_moments(values)
    low, high = (mean_bounds - mean) * np.sqrt(n)
    return lambda sd: (
        compute_normal_log_mass(low / sd, high / sd)
        - (n - 1) * (np.log(sd) + LOG_SQRT_2PI + 0.5 * variance / sd**2)
        - 0.5 * np.log(n)
    )


def _make_censored_log_marginal(
    intervals: np.ndarray, min_mean: float, max_mean: float
) -> ArrayFunction:
    """Like `_make_exact_log_marginal`, by quadrature, for ``intervals`` shaped (2, replicate)."""
    (low, high), counts = np.unique(intervals, axis=1, return_counts=True)
    size_limits.require_at_most(
        _MAX_DISTINCT_INTERVALS,
        len(counts),
        "distinct intervals in one experiment's observations",
        "round their ends outwards to a common grid",
    )
    return lambda sd: compute_log_integral(
        lambda mean: (
            compute_normal_log_likelihood(low, high, mean[..., None], sd[..., None]) @ counts
        ),
        np.full_like(sd, min_mean),
        np.full_like(sd, max_mean),
    )
