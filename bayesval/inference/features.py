"""Features of runs for the difference test. None depends on the side to which a run belongs."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from bayesval.inference.feature_statistics import (
    FeatureStatistic,
    compute_hotelling_statistic,
    compute_max_t_statistic,
    compute_variance_statistic,
)

_RANGE_TOLERANCE = 1e-9  # relative to a channel's range; smaller variation is ignored
_ROUNDING_TOLERANCE = 1e-14  # relative to a value's magnitude
_WINSOR_MARGIN = 0.5  # the distance allowed beyond the inliers' range, as a fraction of that range
_MAX_WINDOWS = 32  # at the finest level of the search for a local difference
_SPIKE_COUNT = 16  # the number of single times that are tested in addition to the windows


class FeatureGroup(NamedTuple):
    """Features that are tested together.

    Attributes:
        aspect: The kind of difference that these features detect.
        weight: The weight of the group's p-value, where that of the runs' offsets is 1.
        values: (run, feature). Features that are constant over runs are omitted, so it may have
            no columns.
        statistic: The test statistic that compares the sides.
    """

    aspect: Literal["mean", "spread", "noise"]
    weight: float
    values: np.ndarray
    statistic: FeatureStatistic = compute_max_t_statistic


def extract_features(
    runs: np.ndarray, time: np.ndarray, outlier_count: int, paired: bool
) -> Iterator[FeatureGroup]:
    """Yield the feature groups of one channel.

    Args:
        runs: Both sides' runs, shaped (run, time). The array is overwritten to save memory.
        time: The times of ``runs``.
        outlier_count: The number of values to winsorise in each tail of a feature.
        paired: Whether the second side is the first reflected about the pooled mean. The sides
            can then differ only in their mean, so only "mean" features are computed.
    """

    def compute_robust_scores(values: np.ndarray) -> np.ndarray:
        return _standardise_columns(_winsorise_columns(values, outlier_count))

    curves = _winsorise_columns(runs, outlier_count)
    mean = curves.mean(axis=0)
    # The second term makes rounding error less than `_RANGE_TOLERANCE` in units of `scale`.
    scale = max(
        np.ptp(curves), np.abs(mean).max() * _ROUNDING_TOLERANCE / _RANGE_TOLERANCE
    ) or np.ptp(runs)
    if scale == 0:
        return
    curves /= scale
    runs -= mean
    runs /= scale
    runs.clip(-1e100, 1e100, out=runs)  # prevents overflow in the squares of a diverged run

    if paired:
        # Under skew, the sample mean and variance at one time are correlated, so standardising or
        # winsorising each time would inflate the type I error. Only whole runs are rescaled.
        deviations = _clip_run_norms(
            runs[:, np.ptp(runs, axis=0) > _RANGE_TOLERANCE], 2 * outlier_count
        )
        yield FeatureGroup("mean", 3, deviations, compute_hotelling_statistic)

    coefficients, residuals = _regress_on_modes(runs, mean / scale, time)
    for column in coefficients.T[..., None]:
        yield FeatureGroup(
            "mean", 1, compute_robust_scores(_replace_gross_errors(column, outlier_count))
        )
    if paired:
        return

    window_scores = compute_robust_scores(_average_over_windows(curves))
    curves = _standardise_columns(curves)
    yield FeatureGroup("mean", 1, curves, compute_hotelling_statistic)
    yield FeatureGroup("mean", 0.1, window_scores)
    # A narrow difference between the sides inflates the pooled residuals at its times.
    spikes = residuals[:, np.argsort(np.abs(residuals).mean(axis=0))[-_SPIKE_COUNT:]]
    yield FeatureGroup(
        "mean", 0.1, compute_robust_scores(np.hstack([_average_over_windows(residuals), spikes]))
    )

    # Each run's distance from the pooled mean: overall, in each window, and in each mode.
    yield FeatureGroup(
        "spread", 1, compute_robust_scores(np.linalg.norm(curves, axis=1, keepdims=True))
    )
    del curves
    yield FeatureGroup("spread", 0.1, compute_robust_scores(np.sqrt(np.abs(window_scores))))
    mode_scores = compute_robust_scores(coefficients)
    for columns in (mode_scores, *mode_scores.T[..., None]):
        yield FeatureGroup("spread", 0.05, columns, compute_variance_statistic)

    # Each run has many samples of its noise, so these tests have high power even at a low weight.
    level, profile = _estimate_noise_profile(residuals)
    yield FeatureGroup("noise", 0.1, compute_robust_scores(np.log(level)))
    yield FeatureGroup(
        "noise", 0.05, compute_robust_scores(np.sqrt(_average_over_windows(profile)))
    )
    yield FeatureGroup(
        "noise",
        0.05,
        _standardise_columns(np.sqrt(profile, out=profile)),
        compute_hotelling_statistic,
    )


def _regress_on_modes(
    deviations: np.ndarray, mean: np.ndarray, time: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each run's offset, gain and delay relative to ``mean``, and the residuals.

    The residuals overwrite ``deviations``.
    """
    modes = np.zeros((3, len(time)))
    modes[0], modes[1] = 1, mean - np.median(mean)
    if len(time) > 2:
        slope = np.gradient(modes[1], (time - time[0]) / np.diff(time).mean())
        # Orthogonalise the delay, which is an offset for a ramp and a gain for an exponential.
        modes[2] = slope - slope @ np.linalg.pinv(modes[:2], _RANGE_TOLERANCE) @ modes[:2]
    coefficients = deviations @ np.linalg.pinv(modes, _RANGE_TOLERANCE)
    deviations -= coefficients @ modes
    return coefficients * np.abs(modes).max(axis=1), deviations


def _estimate_noise_profile(residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each run's noise level, (run, 1), and its relative noise over time, (run, time)."""
    # Second differences remove the smooth component.
    profile = np.abs(np.diff(residuals, min(2, residuals.shape[1] - 1))).clip(_RANGE_TOLERANCE)
    level = profile.mean(axis=1, keepdims=True)
    profile /= level
    # Normalise each time by its mean over runs, so that low-noise times get equal weight.
    profile /= profile.mean(axis=0)
    level_correction = profile.mean(axis=1, keepdims=True)
    profile /= level_correction
    return level * level_correction, profile


def _average_over_windows(values: np.ndarray) -> np.ndarray:
    """Return each run's means over dyadic time windows, from `_MAX_WINDOWS` of them down to 2."""
    count = min(_MAX_WINDOWS, values.shape[1])
    edges = np.arange(count + 1) * values.shape[1] // count
    levels = [np.add.reduceat(values, edges[:-1], axis=1) / np.diff(edges)]
    while (finer := levels[-1]).shape[1] > 3:
        levels.append((finer[:, :-1:2] + finer[:, 1::2]) / 2)
    return np.hstack(levels)


def _winsorise_columns(values: np.ndarray, outlier_count: int) -> np.ndarray:
    """Clip each column to its range without ``outlier_count`` values per tail, plus a margin."""
    low, high = np.sort(values, axis=0)[[outlier_count, -1 - outlier_count]]
    margin = (high - low) * _WINSOR_MARGIN
    return values.clip(low - margin, high + margin)


def _clip_run_norms(deviations: np.ndarray, outlier_count: int) -> np.ndarray:
    """Rescale the ``outlier_count`` largest runs to at most twice the norm of the next largest."""
    norms = np.linalg.norm(deviations, axis=1).clip(_RANGE_TOLERANCE)
    return np.asarray(
        deviations * np.minimum(1, 2 * np.sort(norms)[-1 - outlier_count] / norms)[:, None]
    )


def _replace_gross_errors(values: np.ndarray, outlier_count: int) -> np.ndarray:
    """Replace values more than one winsorised range outside that range with the winsorised mean.

    At the mean, a value adds no evidence for either side.
    """
    winsorised = _winsorise_columns(values, outlier_count)
    return np.where(
        np.abs(values - winsorised) > np.ptp(winsorised, axis=0), winsorised.mean(axis=0), values
    )


def _standardise_columns(values: np.ndarray) -> np.ndarray:
    """Return the non-constant columns, each with a mean of 0 and a sum of squares of 1."""
    centred: np.ndarray = values - values.mean(axis=0)
    norms = np.sqrt(np.einsum("rf,rf->f", centred, centred))
    is_varying = norms > _RANGE_TOLERANCE * np.sqrt(len(values))
    centred = centred.compress(is_varying, axis=1)
    centred /= norms[is_varying]
    return centred
