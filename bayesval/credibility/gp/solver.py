"""MAP hyperparameters for a batch of segments, by a global search over the length scale.

A coarse grid search finds candidate intervals, a finer scan of those finds every candidate maximum,
and each candidate is refined. Length scales lie on a dyadic lattice, so that fits share
eigendecompositions. With PyMC priors or kernels, an exhaustive scan replaces the first two steps.

A *profile* is the log posterior maximised over s and σ at each node in log ℓ: (fit, node).
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from bayesval.credibility.gp.priors import (
    LOWER_BOUNDS,
    NOISE_FLOOR,
    UPPER_BOUNDS,
    LogNormal,
    Priors,
)
from bayesval.credibility.gp.variances import FitBatch, fit_variances


class OptimizerOptions(NamedTuple):
    """The accuracy of the search.

    Attributes:
        tolerance: The convergence tolerance, in log posterior.
        scan_subdivisions: The number of scan steps in one step of the coarse grid.
        grid_dtype: The coarse grid's dtype. It only selects intervals, so float32 can suffice.
    """

    tolerance: float
    scan_subdivisions: int
    grid_dtype: type[np.floating]


ACCURATE_OPTIMIZER = OptimizerOptions(1e-3, 3, np.float64)  # maxima can be 0.25 apart in log ℓ
FAST_OPTIMIZER = OptimizerOptions(5e-2, 1, np.float32)

_GRID_STEP = 0.375  # in log ℓ
_LONG_LOG_LENGTHS = [0.375, 1.5, 3.75]  # the profile varies slowly once ℓ exceeds the duration
_LOG_RATIOS = np.arange(-6.0, 31.0)  # log(N·s²/σ²)
_GRID_ERROR = 2.0  # the most by which the spacing of `_LOG_RATIOS` underestimates a maximum
_WEAK_PRECISION = 1.0  # priors on log s and log σ with a lower precision barely affect σ
_EXHAUSTIVE_STEP = 0.125  # in log ℓ
_EXHAUSTIVE_CHUNK_VALUES = 2_000_000  # eigenvector entries, or fits × times, in memory at once
_MAX_REFINEMENTS = 40


def fit_hyperparameters(
    batch: FitBatch, priors: Priors, options: OptimizerOptions = ACCURATE_OPTIMIZER
) -> np.ndarray:
    """Return each fit's posterior mode in (log ℓ, log s, log σ): (fit, 3)."""
    if priors.tabulated_priors or batch.kernel.is_pymc_covariance:
        points, profile = _scan_all_lengths(batch, priors, options.tolerance)
    else:
        steps = np.sort(np.diff(batch.x))
        min_log_length = max(
            math.log(steps[..., steps.shape[-1] // 4].min() / 2), LOWER_BOUNDS[0] + 1
        )
        short_log_lengths = _GRID_STEP * np.arange(round(min_log_length / _GRID_STEP), 0)
        nodes = np.concatenate(
            [LOWER_BOUNDS[:1], short_log_lengths, _LONG_LOG_LENGTHS, UPPER_BOUNDS[:1]]
        )
        points, profile = _search_grid(batch, priors, nodes, options.grid_dtype)
        points, profile = _scan_candidates(batch, priors, points, profile, options)
    if not batch.kernel.has_length_scale:
        return points[:, 0]
    fit_indices, node_indices = np.nonzero(_find_candidate_maxima(profile, margin=0))
    points, heights = _build_brackets(points, profile, fit_indices, node_indices)
    theta, height = _refine_maxima(batch, fit_indices, priors, points, heights, options.tolerance)
    order = np.lexsort((-height, fit_indices))
    return theta[order[np.searchsorted(fit_indices, np.arange(len(profile)))]]


def _search_grid(
    batch: FitBatch, priors: Priors, nodes: np.ndarray, dtype: type[np.floating] = np.float64
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best grid point at each of ``nodes`` in log ℓ, (fit, node, 3), and the profile.

    At a ratio r = N·s²/σ², the likelihood peaks at σ² = (N·Σz²/(1 + rλ) + W) / (N·w), so a grid
    over (ℓ, r) covers all three hyperparameters.
    """
    centre, precision = priors.centre.astype(dtype), priors.precision.astype(dtype)
    within_squares, run_count = (array.astype(dtype) for array in batch.moments[1:])
    time_count = batch.x.shape[-1]
    # Penalties and costs are −2 times log densities, with axes (node, fit, ratio).
    length_penalty = (precision[0] * (nodes - centre[0]) ** 2).astype(dtype)[:, None, None]
    log_ratios: np.ndarray = _LOG_RATIOS.astype(dtype)
    if precision[1:].sum() < _WEAK_PRECISION:  # σ² ≥ W/(N·w), so the bound on s also bounds r
        min_variance = np.maximum(within_squares / (run_count * time_count), NOISE_FLOOR**2)
        log_ratios = log_ratios[
            log_ratios <= 2 * UPPER_BOUNDS[1] + np.log(run_count / min_variance).max()
        ]

    points = np.empty((len(run_count), len(nodes), 3))
    points[..., 0] = nodes
    profile = np.empty(points.shape[:2])
    for chunk, log_determinant, mle_variance in batch.evaluate_grid(nodes, np.exp(log_ratios)):
        value_count = time_count * run_count[chunk, None]
        mle_variance *= 1 / time_count
        mle_variance += within_squares[chunk, None] / value_count
        offset = 0.5 * (log_ratios - np.log(run_count[chunk, None]))  # log(s/σ)
        log_noise, cost = _optimize_noise(mle_variance, value_count, offset, priors)
        # The other terms are a quadratic in log σ, whose coefficients do not depend on the node.
        centred_offset = offset - centre[1]
        linear = 2 * (value_count + precision[1] * centred_offset - precision[2] * centre[2])
        cost *= 2 * value_count
        cost += (precision[1:].sum() * log_noise + linear) * log_noise
        cost += precision[1] * centred_offset**2 + precision[2] * centre[2] ** 2
        cost += log_determinant + length_penalty
        cost[log_noise > float(UPPER_BOUNDS[1]) - offset] = np.inf
        row_starts = np.arange(0, cost.size, len(log_ratios)).reshape(len(nodes), -1)
        argmin = (row_starts + cost.argmin(axis=2)).T
        profile[chunk], points[chunk, :, 2] = -0.5 * cost.take(argmin), log_noise.take(argmin)
        points[chunk, :, 1] = log_noise.take(argmin) + offset.take(argmin % offset.size)
    return points, profile


def _optimize_noise(
    mle_variance: np.ndarray, value_count: np.ndarray, offset: np.ndarray, priors: Priors
) -> tuple[np.ndarray, np.ndarray]:
    """Return the optimal log σ subject to log s = log σ + offset, and ``mle_variance`` / 2σ²."""
    _, signal_precision, noise_precision = priors.precision
    precision = signal_precision + noise_precision
    if precision < _WEAK_PRECISION:
        noise_variance = np.maximum(mle_variance, NOISE_FLOOR**2)
        return 0.5 * np.log(noise_variance), 0.5 * mle_variance / noise_variance
    from scipy.special import wrightomega

    _, signal_centre, noise_centre = priors.centre
    base = (
        signal_precision * (signal_centre - offset) + noise_precision * noise_centre - value_count
    ) / precision
    omega = wrightomega(np.log(2 * value_count * mle_variance / precision + 1e-300) - 2 * base)
    log_noise = np.clip(base + omega / 2, LOWER_BOUNDS[2], UPPER_BOUNDS[2])
    return log_noise, 0.5 * mle_variance * np.exp(-2 * log_noise)


def _scan_candidates(
    batch: FitBatch,
    priors: Priors,
    grid_points: np.ndarray,
    grid_profile: np.ndarray,
    options: OptimizerOptions,
) -> tuple[np.ndarray, np.ndarray]:
    """Return finer points and their profile near the grid's candidate maxima; elsewhere −inf."""
    is_candidate = _find_candidate_maxima(grid_profile, margin=_GRID_ERROR)
    is_candidate |= grid_profile > grid_profile.max(axis=1, keepdims=True) - _GRID_ERROR
    node_count, subdivisions = grid_profile.shape[1], options.scan_subdivisions
    position = np.arange((node_count - 1) * subdivisions + 1) / subdivisions
    interpolation_matrix = np.maximum(1 - np.abs(position[:, None] - np.arange(node_count)), 0)
    points = interpolation_matrix @ grid_points
    points[..., 0] = np.round(points[0, :, 0] * 8) / 8
    profile = np.full(points.shape[:2], -np.inf)

    is_pending = _dilate_mask(is_candidate @ interpolation_matrix.T > 0)
    while is_pending.any():
        points[is_pending], profile[is_pending] = fit_variances(
            batch, np.nonzero(is_pending)[0], priors, points[is_pending], options.tolerance
        )
        # The grid only approximates the priors, so a maximum can lie outside its interval.
        is_pending = _dilate_mask(_find_local_maxima(profile)) & np.isinf(profile)
    return points, profile


def _scan_all_lengths(
    batch: FitBatch, priors: Priors, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return points and their profile at every node, from one start for each surrogate prior."""
    nodes = _build_exhaustive_nodes(priors)[: None if batch.kernel.has_length_scale else 1]
    fit_count, time_count = batch.moments.mean.shape
    points, profile = np.empty((fit_count, len(nodes), 3)), np.empty((fit_count, len(nodes)))
    surrogates = _build_surrogate_priors(priors)
    values_per_node = time_count * max(time_count, len(surrogates) * fit_count)
    chunk_size = max(1, _EXHAUSTIVE_CHUNK_VALUES // values_per_node)
    for start in range(0, len(nodes), chunk_size):
        chunk = slice(start, start + chunk_size)
        initial = np.array([_search_grid(batch, prior, nodes[chunk])[0] for prior in surrogates])
        fit_indices = np.indices(initial.shape[:3])[1].ravel()
        theta, height = fit_variances(batch, fit_indices, priors, initial.reshape(-1, 3), tolerance)
        height = height.reshape(initial.shape[:3])
        argmax = height.argmax(axis=0), *np.indices(height.shape[1:])
        points[:, chunk], profile[:, chunk] = theta.reshape(initial.shape)[argmax], height[argmax]
    return points, profile


def _build_exhaustive_nodes(priors: Priors) -> np.ndarray:
    """Return a lattice on the support of log ℓ, plus nodes where a tabulated prior varies fast."""
    lower, upper = priors.bounds[:, 0]
    nodes = np.arange(LOWER_BOUNDS[0], UPPER_BOUNDS[0], _EXHAUSTIVE_STEP)
    if table := priors.tabulated_priors.get(0):
        # A mode can lie just inside a bound, where `_refine_maxima` does not evaluate.
        near_bounds = np.array([lower, upper]) + np.array([1e-3, -1e-3]) * min(upper - lower, 1)
        nodes = np.r_[nodes, near_bounds, np.round(table.compute_quantile([0.1, 0.5, 0.9]), 4)]
    return np.unique(np.r_[lower, nodes[(lower < nodes) & (nodes < upper)], upper])


def _build_surrogate_priors(priors: Priors) -> list[Priors]:
    """Return log-normal replacements for tabulated priors, which `_search_grid` cannot use.

    The posterior mode can be near a tabulated prior's bulk or far from it, so both are tried.
    """
    alternatives = [[prior] for prior in priors]
    for index, table in priors.tabulated_priors.items():
        lower, median, upper = table.compute_quantile([0.16, 0.5, 0.84])
        flat, matched = (LogNormal(math.exp(median), sd) for sd in (math.inf, (upper - lower) / 2))
        alternatives[index] = [flat, matched] if index else [flat]
    return list(itertools.starmap(Priors, itertools.product(*alternatives)))


def _pad_indices(node_count: int) -> np.ndarray:
    """Return the node indices, padded by reflection with one more at each end."""
    return np.array([1, *range(node_count), node_count - 2])


def _dilate_mask(mask: np.ndarray) -> np.ndarray:
    padded = mask[:, _pad_indices(mask.shape[1])]
    return np.asarray(mask | padded[:, :-2] | padded[:, 2:])


def _find_local_maxima(profile: np.ndarray) -> np.ndarray:
    """Return a mask of the local maxima in each row. On a plateau it marks the first node."""
    is_maximum = np.ones(profile.shape, dtype=bool)
    is_rising = profile[:, 1:] > profile[:, :-1]
    is_maximum[:, 1:] = is_rising
    is_maximum[:, :-1] &= ~is_rising
    return is_maximum & np.isfinite(profile)


def _find_candidate_maxima(profile: np.ndarray, margin: float) -> np.ndarray:
    """Return a mask of the local maxima that, between nodes, could exceed the row's maximum."""
    mask = _find_local_maxima(profile)
    rows, columns = np.nonzero(mask)
    padded = _pad_indices(profile.shape[1])
    lower_neighbour = np.minimum(profile[rows, padded[columns]], profile[rows, padded[columns + 2]])
    upper_bound = profile[mask] + (profile[mask] - lower_neighbour) / 2 + margin
    mask[rows, columns] = upper_bound >= profile.max(axis=1)[rows]
    return mask


def _build_brackets(
    points: np.ndarray, profile: np.ndarray, fit_indices: np.ndarray, node_indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each candidate's bracket: its points, (candidate, 4, 3), and their log posteriors.

    The order is left neighbour, maximum, right neighbour, and the higher of the next two nodes.
    """
    last_index = profile.shape[1] - 1
    stencil = node_indices[:, None] + [-1, 0, 1, -2, 2]
    reflected = last_index - np.abs(last_index - np.abs(stencil))
    bound = points[0, np.where(stencil < 0, 0, last_index), 0]
    rows = fit_indices[:, None]
    points, heights = points[rows, reflected], profile[rows, reflected]
    # A node beyond a bound is the reflection of one inside it.
    points[..., 0] = np.where(stencil == reflected, points[..., 0], 2 * bound - points[..., 0])
    use_right = heights[:, 4] > heights[:, 3]
    points[use_right, 3], heights[use_right, 3] = points[use_right, 4], heights[use_right, 4]
    return points[:, :4], heights[:, :4]


def _refine_maxima(
    batch: FitBatch,
    fit_indices: np.ndarray,
    priors: Priors,
    points: np.ndarray,
    heights: np.ndarray,
    tolerance: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Shrink each bracket by interpolation until its middle is within ``tolerance`` of the peak."""
    rows, (lower, upper) = np.arange(len(points)), priors.bounds[:, 0]
    for _ in range(_MAX_REFINEMENTS):
        log_length, is_active = _propose_length(points[rows, :, 0].T, heights[rows].T, tolerance)
        is_active &= (lower < log_length) & (log_length < upper)
        rows, log_length = rows[is_active], log_length[is_active]
        if not len(rows):
            break
        side = np.where(log_length < points[rows, 1, 0], 0, 2)
        middle, end = points[rows, 1], points[rows, side]
        fraction = (log_length - middle[:, 0]) / (end[:, 0] - middle[:, 0])
        initial = middle + fraction[:, None] * (end - middle)
        initial[:, 0] = log_length
        theta, height = fit_variances(batch, fit_indices[rows], priors, initial, tolerance)

        # The discarded end of the bracket becomes its fourth point.
        has_improved = height > heights[rows, 1]
        discarded, target = np.where(has_improved, 2 - side, side), np.where(has_improved, 1, side)
        for bracket, new_entry in (points, theta), (heights, height):
            bracket[rows, 3], bracket[rows, discarded] = bracket[rows, discarded], bracket[rows, 1]
            bracket[rows, target] = new_entry
    return points[:, 1], heights[:, 1]


def _propose_length(
    x: np.ndarray, y: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each bracket's next log ℓ, and whether the expected gain exceeds ``tolerance``.

    ``x`` holds the brackets' log ℓ and ``y`` their log posteriors: (4, bracket).
    """
    left, right, outer = offsets = x[[0, 2, 3]] - x[1]
    slopes = (np.where(np.isfinite(y), y, y[1])[[0, 2, 3]] - y[1]) / offsets
    curvature = np.maximum(2 * (slopes[0] - slopes[1]) / (right - left), 1e-12)
    shift = (slopes[0] * right - slopes[1] * left) / (right - left) / curvature
    # The parabola's vertex has an error of up to left·right. If the fourth point is near, its cubic
    # term corrects the vertex and reduces that error.
    cubic = ((slopes[2] - slopes[1]) / (outer - right) + curvature / 2) / (outer - left) / curvature
    use_cubic = np.isfinite(y[3]) & (np.abs(outer) < 0.4) & (np.abs(cubic) < 2)
    shift += (
        use_cubic * cubic * ((shift - left) * (shift - right) + shift * (2 * shift - left - right))
    )
    shift_error = left * right * np.where(use_cubic, 4 * outer, 1)
    expected_gain = 0.5 * curvature * (shift**2 + shift_error**2)

    # The coarsest sufficient lattice maximises the sharing of eigendecompositions between fits.
    max_spacing = np.minimum(np.sqrt(4 * tolerance / curvature), np.maximum(-left, right) / 3)
    spacing = np.exp2(np.floor(np.log2(max_spacing)))
    proposal = np.round((x[1] + shift) / spacing) * spacing
    is_stalled = (np.abs(proposal - x[1]) < spacing / 2) | (proposal <= x[0]) | (proposal >= x[2])
    fallback = (np.round(x[1] / spacing) + np.where(right > -left, 1, -1)) * spacing
    return np.where(is_stalled, fallback, proposal), expected_gain > tolerance
