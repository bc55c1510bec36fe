"""A segment's whole posterior on a grid, to find the modes between which NUTS does not mix.

The grid is a stack of two-dimensional slices, one for each length scale, refined adaptively.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logit, logsumexp

from bayesval.credibility.gp.priors import Priors
from bayesval.credibility.gp.slices import PosteriorSlice, compute_slice
from bayesval.credibility.gp.spectrum import KernelSpectrum, Moments

_INITIAL_NODE_COUNT, _MAX_BISECTIONS = 129, 12  # in log ℓ
_REFINEMENT_TOLERANCE = 0.01  # an interval's probability times its change in log density
_MIN_VALLEY_DEPTH = 1.5  # in log density; chains cross a deeper valley too rarely
_MIN_MODE_MASS = 1e-3
_POINT_COUNT = 10_000
_SPLIT_QUANTILES = np.arange(1, 10) / 10
_MIN_SPLIT_GAIN = 0.1  # in mean log density


class PosteriorMode(NamedTuple):
    """An axis-aligned box of the posterior, such as that between two local minima in log ℓ.

    Attributes:
        mass: Its posterior probability.
        lower: Its lower bounds on (log ℓ, log s, log σ).
        upper: Its upper bounds.
        points: Independent draws from the grid: (point, 3).
    """

    mass: float
    lower: np.ndarray
    upper: np.ndarray
    points: np.ndarray

    def compute_logits(self) -> np.ndarray:
        """Return the logit of each point's fractional position between the bounds."""
        return np.asarray(logit((self.points - self.lower) / (self.upper - self.lower)))


def find_modes(
    spectrum: KernelSpectrum, moments: Moments, priors: Priors, rng: np.random.Generator
) -> list[PosteriorMode]:
    """Return the modes of a batch of one fit, which partition the support of ``priors``."""
    edges, log_density, slices = _build_grid(spectrum, moments, priors)
    mass = np.exp(log_density - log_density.max()) * np.diff(edges)
    mass /= mass.sum()

    modes = []
    for indices in _split_at_valleys(np.arange(len(slices)), log_density, mass):
        mode_mass = mass[indices].sum()
        counts = rng.multinomial(_POINT_COUNT, mass[indices] / mode_mass)
        points = np.concatenate(
            [
                np.column_stack(
                    [rng.uniform(edges[k], edges[k + 1], count), slices[k].draw_points(count, rng)]
                )
                for k, count in zip(indices, counts, strict=True)
                if count
            ]
        )
        lower, upper = priors.bounds
        lower[0], upper[0] = edges[indices[0]], edges[indices[-1] + 1]
        is_interior = ((lower < points) & (points < upper)).all(axis=1)
        modes.append(PosteriorMode(mode_mass, lower, upper, points[is_interior]))
    return modes


def compute_log_evidence(spectrum: KernelSpectrum, moments: Moments, priors: Priors) -> float:
    """Return log p(runs) of a batch of one fit, marginal over the curve and the hyperparameters."""
    edges, log_density, _ = _build_grid(spectrum, moments, priors)
    log_mass = logsumexp(log_density, b=np.diff(edges))
    # The slices omit the normalising constants. Any θ in the support gives that of the priors.
    theta = priors.draw_hyperparameters((), np.random.default_rng(0))
    penalty = sum(priors.compute_penalty(index, log_scale) for index, log_scale in enumerate(theta))
    constant = moments.run_count[0] * len(spectrum.x) * np.log(2 * np.pi)
    return float(log_mass + priors.compute_log_density(theta).sum() + (penalty - constant) / 2)


def split_mode(mode: PosteriorMode, max_depth: int = 2) -> list[PosteriorMode]:
    """Split a curved or multimodal ``mode`` into boxes whose logits are closer to normal."""
    if not max_depth:
        return [mode]
    thresholds = np.quantile(mode.points, _SPLIT_QUANTILES, axis=0)
    halves = min(
        (_bisect_mode(mode, axis, value) for (_, axis), value in np.ndenumerate(thresholds)),
        key=_compute_cross_entropy,
    )
    if _compute_cross_entropy([mode]) - _compute_cross_entropy(halves) < _MIN_SPLIT_GAIN:
        return [mode]
    return [box for half in halves for box in split_mode(half, max_depth - 1)]


def _bisect_mode(mode: PosteriorMode, axis: int, threshold: float) -> list[PosteriorMode]:
    is_axis, values = np.arange(3) == axis, mode.points[:, axis]
    is_below, is_above = values < threshold, values > threshold
    lower = np.where(is_axis, threshold, mode.lower)
    upper = np.where(is_axis, threshold, mode.upper)
    return [
        PosteriorMode(mode.mass * is_below.mean(), mode.lower, upper, mode.points[is_below]),
        PosteriorMode(mode.mass * (1 - is_below.mean()), lower, mode.upper, mode.points[is_above]),
    ]


def _compute_cross_entropy(boxes: list[PosteriorMode]) -> float:
    """Return the points' mean −log density, up to a constant, if each box's logits are normal."""
    total = 0.0
    for box in boxes:
        mass, lower, upper, points = box
        log_volume = np.linalg.slogdet(np.cov(box.compute_logits().T))[1] / 2
        log_jacobian = np.log((points - lower) * (upper - points) / (upper - lower)).sum(axis=1)
        total += mass * (log_volume + log_jacobian.mean() - np.log(mass))
    return total / sum(box.mass for box in boxes)


def _build_grid(
    spectrum: KernelSpectrum, moments: Moments, priors: Priors
) -> tuple[np.ndarray, np.ndarray, list[PosteriorSlice]]:
    """Return the cell edges in log ℓ, and each cell's marginal log density and slice."""
    slices: dict[float, PosteriorSlice] = {}
    lower, upper = priors.bounds[:, 0]
    new_nodes = np.linspace(lower, upper, _INITIAL_NODE_COUNT)
    if table := priors.tabulated_priors.get(0):
        new_nodes = np.union1d(new_nodes, table.compute_quantile([0.1, 0.5, 0.9]))
    for _ in range(_MAX_BISECTIONS + 1):
        for [index], eigenvalues, eigenvectors in spectrum.group_by_length(new_nodes):
            node, z = float(new_nodes[index]), moments.mean[0] @ eigenvectors
            slices[node] = compute_slice(node, eigenvalues, z, moments, priors)
        nodes = np.array(sorted(slices))
        log_density = np.array([slices[node].log_mass for node in nodes])
        log_height = np.maximum(log_density[1:], log_density[:-1]) - log_density.max()
        width = np.diff(nodes)
        # A narrow peak can lie between two nodes of equal density, but adjacent slopes are steep.
        slope = np.pad(np.abs(np.diff(log_density)) / width, 1)
        change = width * np.maximum.reduce([slope[:-2], slope[1:-1], slope[2:]])
        max_mass = np.exp(np.minimum(log_height + change, 0)) * width / (np.exp(log_height) @ width)
        midpoints = nodes[:-1] + width / 2
        new_nodes = midpoints[max_mass * change > _REFINEMENT_TOLERANCE]
        if not len(new_nodes):
            break
    edges = np.concatenate([nodes[:1], (nodes[1:] + nodes[:-1]) / 2, nodes[-1:]])
    return edges, log_density, [slices[node] for node in nodes]


def _split_at_valleys(
    indices: np.ndarray, log_density: np.ndarray, mass: np.ndarray
) -> list[np.ndarray]:
    """Split the cell ``indices`` at each deep local minimum that has mass on both sides."""
    profile, cumulative_mass = log_density[indices], np.cumsum(mass[indices])
    left_max, right_max = np.maximum.accumulate(profile), np.maximum.accumulate(profile[::-1])[::-1]
    depth = np.minimum(left_max, right_max) - profile
    depth[np.minimum(cumulative_mass, cumulative_mass[-1] - cumulative_mass) < _MIN_MODE_MASS] = 0
    if depth.max() < _MIN_VALLEY_DEPTH:
        return [indices]
    left, right = np.split(indices, [depth.argmax() + 1])
    return _split_at_valleys(left, log_density, mass) + _split_at_valleys(right, log_density, mass)
