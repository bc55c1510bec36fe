"""Two-sample test statistics of features, vectorised over all splits of the runs.

Each statistic is minus the logarithm of an approximate p-value. A `FeatureStatistic` takes:

- ``values``, shaped (run, feature). Each column has a mean of 0 and a sum of squares of 1, except
  that `compute_hotelling_statistic` accepts any column scales.
- ``splits``, shaped (split, run), which is True for the runs assigned to the reference.
"""

from collections.abc import Callable, Iterator

import numpy as np

type FeatureStatistic = Callable[[np.ndarray, np.ndarray], np.ndarray]

_BATCH_VALUES = 1_000_000  # splits × runs per batch
_EPSILON = 1e-6  # bounds fractions away from 0 and 1, where rounding would decide the ranking


def compute_max_t_statistic(values: np.ndarray, splits: np.ndarray) -> np.ndarray:
    """Apply Student's t test to each feature, and Bonferroni's correction to the maximum."""
    run_count, feature_count = values.shape
    r_squared = np.concatenate([batch.max(axis=0) for batch in _iter_r_squared(values, splits)])
    return np.asarray(
        compute_neg_log_beta_tail(r_squared, 1 / 2, (run_count - 2) / 2) - np.log(feature_count)
    )


def compute_hotelling_statistic(values: np.ndarray, splits: np.ndarray) -> np.ndarray:
    """Apply a ridge Hotelling test, so that a mode with high variance does not mask the others."""
    run_count, feature_count = values.shape
    if feature_count < run_count:
        modes, singular_values, _ = np.linalg.svd(values, full_matrices=False)
        variances = singular_values**2
    else:
        variances, modes = np.linalg.eigh(values @ values.T)
    weights = variances / (variances + variances.sum() / run_count)
    statistic = np.concatenate([weights @ batch for batch in _iter_r_squared(modes, splits)])

    # `statistic` lies between the minimum and maximum of the `run_count - 1` largest weights. Fit a
    # beta distribution on that range to its moments under a uniformly random contrast.
    spectrum = np.sort(np.pad(weights, (0, run_count - len(weights))))[1:]
    minimum, span = spectrum[0], np.ptp(spectrum)
    if span < _EPSILON:
        return np.zeros(len(splits))
    mean = (spectrum.mean() - minimum) / span
    concentration = mean * (1 - mean) / (2 * np.var(spectrum / span) / (run_count + 1)) - 1
    return compute_neg_log_beta_tail(
        (statistic - minimum) / span, mean * concentration, (1 - mean) * concentration
    )


def compute_variance_statistic(values: np.ndarray, splits: np.ndarray) -> np.ndarray:
    """Apply a two-sided F test to the within-side sums of squares, summed over the features."""
    run_squares = np.square(values).sum(axis=1)
    sums_of_squares, shapes = [], []
    for masks in splits, ~splits:
        run_count = masks[0].sum()
        if run_count == 1:
            return np.zeros(len(splits))
        batch_sums = [
            batch @ run_squares - np.square(values.T @ batch.T).sum(axis=0) / run_count
            for batch in _iter_batches(masks)
        ]
        sums_of_squares.append(np.concatenate(batch_sums).clip(_EPSILON))
        shapes.append(values.shape[1] * (run_count - 1) / 2)
    fractions = np.array(sums_of_squares) / sum(sums_of_squares)
    one_sided = np.maximum(
        compute_neg_log_beta_tail(fractions[0], shapes[0], shapes[1]),
        compute_neg_log_beta_tail(fractions[1], shapes[1], shapes[0]),
    )
    return np.asarray(one_sided - np.log(2))


def compute_empirical_statistic(statistic: np.ndarray) -> np.ndarray:
    """Return −log p for any ``statistic``, from an exponential fit to its upper quartile."""
    tail = np.sort(statistic)[-(len(statistic) // 4 + 1) :]
    scale = tail.mean() - tail[0] + _EPSILON * np.abs(tail).max()
    return np.asarray(np.log(4) + (statistic - tail[0]) / (scale or 1))


def compute_neg_log_beta_tail(x: np.ndarray, a: float, b: float) -> np.ndarray:
    """Return a saddlepoint approximation of −log P(Beta(a, b) > x), constant below the mean."""
    mean = a / (a + b)
    x = x.clip(mean, 1 - _EPSILON)
    deviance = a * np.log(mean / x) + b * np.log((1 - mean) / (1 - x))
    z = (x - mean) * np.sqrt((a + b) / (mean * (1 - mean)))
    return np.asarray(deviance + np.log(3 + np.sqrt(2 * np.pi) * z))


def _iter_r_squared(values: np.ndarray, splits: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each feature's between-side fraction of variance, in batches: (feature, split)."""
    fraction = splits[0].mean()
    values = values / np.sqrt(len(values) * fraction * (1 - fraction))
    return (np.square(values.T @ (batch - fraction).T) for batch in _iter_batches(splits))


def _iter_batches(splits: np.ndarray) -> Iterator[np.ndarray]:
    size = _BATCH_VALUES // splits.shape[1]
    return (splits[start : start + size].astype(float) for start in range(0, len(splits), size))
