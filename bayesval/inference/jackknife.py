"""Jackknife draws of a statistic's sampling distribution, with the run as the sampling unit.

The statistic is recomputed with each run excluded. A draw multiplies each run's influence by one
random weight, which all segments and channels share. The draws thus have the jackknife variance,
and Student t tails with the degrees of freedom of the runs.

Excluding a run cannot show the effect of a larger scatter or of a more extreme value. So it
underestimates the variance where the bands barely overlap, or where one outlier determines the
min-max normalisation. Perturbations add that variance: they are resamples in which one side's
scatter, or one extreme, changes by one standard error.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesval.data.aligned_data import AlignedData
from bayesval.data.resamples import Resamples
from bayesval.data.spread import (
    compute_extremes,
    compute_min_max_scale,
    compute_welch_degrees_of_freedom,
    has_spread,
)
from bayesval.options import Options

type ResampleStatistic = Callable[[Resamples], np.ndarray]
type LinearReduction = Callable[[np.ndarray], np.ndarray]

_MAX_TAIL_FACTOR = 1.75  # tuned for coverage under Student t noise with 3 degrees of freedom


@dataclass(frozen=True, eq=False, repr=False)
class Jackknife:
    """A factorisation of the draws, whose deviations from the estimate are ``weights @ influence``.

    Attributes:
        influence: The effect of each run or perturbation: (source, segment, channel, function).
        weights: (chain, draw, source).
        is_clipped: Whether it was loaded from a file that clipped the score's draws to [0, 1].
    """

    influence: np.ndarray
    weights: np.ndarray
    is_clipped: bool = False

    def draw_values(self, reduce: LinearReduction, values: np.ndarray) -> np.ndarray:
        """Return draws of the weighted sum ``reduce(values)``: (chain, draw, ...)."""
        draws = np.tensordot(self.weights, reduce(self.influence), 1)
        draws += reduce(values)
        return draws


def compute_jackknife(
    data: AlignedData,
    evaluate: ResampleStatistic,
    observed: np.ndarray,
    options: Options,
    stream: str,
    reduce: LinearReduction,
) -> Jackknife | None:
    """Return the jackknife of ``evaluate``, or None if neither side is replicated.

    Args:
        evaluate: Returns the statistic of each resample: (resample, segment, channel, function).
        observed: The statistic of ``data`` itself.
        stream: The name of the simulation's random number stream. All candidates of a ranking
            share the reference's stream.
        reduce: Sums the statistic to the scalar that determines the degrees of freedom.
    """
    sides, identity = data.values, Resamples.from_observed(data)
    is_replicated = np.array([has_spread(runs).any() for runs in sides])
    if not is_replicated.any():
        return None
    # The resamples are one exclusion for each run of a replicated side, then the perturbations.
    exclusions = np.eye(identity.counts.shape[2])[is_replicated @ identity.counts[:, 0] > 0]
    inflation, extension = _make_perturbations(sides, is_replicated)
    values = evaluate(
        replace(
            identity,
            counts=identity.counts * (1 - np.pad(exclusions, ((0, inflation.shape[1]), (0, 0)))),
            scatter_inflation=np.pad(inflation, ((0, 0), (len(exclusions), 0)), constant_values=1),
            range_extension=np.pad(extension, ((0, 0), (len(exclusions), 0), (0, 0))),
        )
    )
    influences = [
        (side.mean(axis=0) - side) * np.sqrt(1 - 1 / len(side)) if len(side) else side
        for side in np.split(values[: len(exclusions)], [len(sides[0]) if is_replicated[0] else 0])
    ]
    if not is_replicated[0]:
        influences[0] = _impute_reference_influence(data, evaluate)
    return Jackknife(
        influence=np.concatenate([*influences, values[len(exclusions) :] - observed]),
        weights=_draw_weights([reduce(side) for side in influences], options, stream),
    )


def _make_perturbations(
    sides: Sequence[np.ndarray], is_replicated: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `Resamples.scatter_inflation` and `Resamples.range_extension` for six perturbations.

    They increase and decrease each side's scatter, lower the minimum, and raise the maximum.
    """
    from scipy.special import chdtri, ndtr

    span = compute_min_max_scale(*compute_extremes(*sides))
    inflation, extension = np.ones((2, 6)), np.zeros((2, 6, len(span)))
    tail_factors = np.ones((2, len(span)))
    for k in np.flatnonzero(is_replicated).tolist():
        residuals = (sides[k] - sides[k].mean(axis=0)) / span
        tail_factors[k] = _compute_tail_factor(residuals)
        df = _estimate_variance_degrees_of_freedom(residuals)
        inflation[k, 2 * k : 2 * k + 2] = np.sqrt(df / chdtri(df, ndtr([1, -1])))
    for bound, run_peaks in enumerate(
        [[-runs.min(axis=1) for runs in sides], [runs.max(axis=1) for runs in sides]]
    ):
        # The standard error of an extreme is the sd of the runs' peaks on the side that attains it.
        side_peaks = np.array([peaks.max(axis=0) for peaks in run_peaks])
        peak_sds = np.array([peaks.std(axis=0, ddof=len(peaks) > 1) for peaks in run_peaks])
        extension[bound, 4 + bound] = np.max(
            tail_factors * peak_sds * (side_peaks == side_peaks.max(axis=0)), axis=0
        )
    return inflation, extension


def _compute_tail_factor(residuals: np.ndarray) -> np.ndarray:
    """Return √(kurtosis / 3) by channel. Under heavy tails, a few peaks underestimate their sd."""
    squares = residuals**2
    kurtosis = (squares**2).mean(axis=(0, 1)) / (squares.mean(axis=(0, 1)) ** 2 + 1e-300)
    return np.asarray(np.clip(np.sqrt(kurtosis / 3), 1, _MAX_TAIL_FACTOR))


def _estimate_variance_degrees_of_freedom(residuals: np.ndarray) -> float:
    """Return (runs − 1) × the effective rank of the covariance Σ, for a side's total variance.

    The effective rank is tr(Σ)² / tr(Σ²), from estimates of both that are unbiased under normality.
    """
    df = len(residuals) - 1
    if df == 1:
        return 1.0
    rows = residuals.reshape(len(residuals), -1) / np.abs(residuals).max()
    gram = rows @ rows.T
    excess = max((gram**2).sum() / np.trace(gram) ** 2 - 1 / df, 1e-9)
    effective_rank = (df - 1) * (df + 2) / df**2 / excess - 2 / df
    return float(df * max(effective_rank, 1))


def _impute_reference_influence(data: AlignedData, evaluate: ResampleStatistic) -> np.ndarray:
    """Return influences for one reference run, assuming that it has the simulation's scatter."""
    simulation = data.simulation.values
    n = len(simulation)
    imputed_runs = data.reference.values[0] + simulation - simulation.mean(axis=0)
    counts = np.zeros((2, n, 2 * n))
    counts[0, :, :n], counts[1, :, n:] = np.eye(n), 1
    values = evaluate(Resamples(data.time, [imputed_runs, simulation], counts))
    return np.asarray((values - values.mean(axis=0)) / np.sqrt(n - 1))


def _draw_weights(influences: list[np.ndarray], options: Options, stream: str) -> np.ndarray:
    """Return `Jackknife.weights`: multivariate t for the runs, and normal for the perturbations.

    ``influences`` holds each side's scalar influences, which determine the degrees of freedom.
    """
    from scipy.special import chdtri

    shape = options.chains, options.draws
    rngs = options.make_rng("reference"), options.make_rng(f"simulation {stream}")
    scatter = np.array([rng.standard_normal(shape) for rng in rngs])
    # A positive draw weights the increase of that side's scatter, and a negative one the decrease.
    scatter_weights = np.maximum([scatter[0], -scatter[0], scatter[1], -scatter[1]], 0)
    extreme_weights = rngs[0].standard_normal((2, *shape))

    components = [(side @ side + 1e-30, len(side) - 1) for side in influences if len(side)]
    df = compute_welch_degrees_of_freedom(sum(variance for variance, _ in components), *components)
    t_scale = np.sqrt(df / chdtri(df, rngs[0].uniform(1e-12, 1, shape)))
    run_weights = [
        t_scale * rng.standard_normal((len(side), *shape))
        for rng, side in zip(rngs, influences, strict=True)
    ]
    return np.moveaxis(
        np.concatenate([*run_weights, scatter_weights, extreme_weights]), 0, -1
    ).copy()
