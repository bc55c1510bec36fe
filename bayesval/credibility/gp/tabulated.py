"""Any prior on a scale as a spline table, which NumPy and PyTensor evaluate and a file stores."""

from bisect import bisect_left
from collections.abc import Callable
from types import ModuleType

import numpy as np

from bayesval.credibility.gp.tensors import Tensor
from bayesval.errors import InputError

_PROBE_COUNT = 2**15  # evaluations that locate the support
_MAX_DEPTH = 1e8  # in log density below the maximum; no likelihood outweighs more
_BULK_DEPTH = 25  # in log density below the maximum
_MAX_BULK_INCREMENT = 0.25  # in log density, between adjacent knots within `_BULK_DEPTH`
_TOLERANCE = 1e-6  # in log density
_BOUND_MARGIN = 1e-7  # inside each bound of the support, at which the density may be zero
_MAX_KNOTS = 20_000
_MIN_MASS = 1e-3  # within the bounds


class TabulatedPrior:
    """The distribution of a scale's logarithm, whose log density is a cubic spline.

    Args:
        name: The name of the original distribution's family.
        knots: Logarithms of the scale. The first and the last are the bounds of the support.
        values: The unnormalised log density at each knot.

    Attributes:
        log_mass: The logarithm of the normalising constant.
        mode: The knot with the highest density.
    """

    def __init__(self, name: str, knots: np.ndarray, values: np.ndarray) -> None:
        from scipy.interpolate import CubicSpline

        self.name, self.knots, self.values = name, knots, values
        self.mode = float(knots[values.argmax()])
        self._coefficients = CubicSpline(knots, values - values.max()).c
        log_integral = np.log(self._compute_cdf()[1][-1])
        self._coefficients[-1] -= log_integral
        self.log_mass = values.max() + log_integral

    def compute_log_density(self, log_scale: Tensor, xp: ModuleType = np) -> Tensor:
        """Return the normalised log density at ``log_scale``, which must be within the support."""
        (a, b, c, d), x = self._get_cubic(log_scale, xp)
        return ((a * x + b) * x + c) * x + d

    def compute_derivatives(self, log_scale: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """Return the first and second derivatives of the log density."""
        (a, b, c, _), x = self._get_cubic(log_scale, np)
        return (3 * a * x + 2 * b) * x + c, 6 * a * x + 2 * b

    def evaluate_with_derivative(self, log_scale: float) -> tuple[float, float]:
        """Return the log density and its derivative at a scalar, without array overhead."""
        cell = bisect_left(self.knots, log_scale, 1, len(self.knots) - 1) - 1
        (a, b, c, d), x = self._coefficients[:, cell].tolist(), log_scale - self.knots.item(cell)
        return ((a * x + b) * x + c) * x + d, (3 * a * x + 2 * b) * x + c

    def compute_quantile(self, probability: np.ndarray | list[float]) -> np.ndarray:
        """Return quantiles of the scale's logarithm."""
        points, cdf = self._compute_cdf()
        return np.asarray(np.interp(probability, cdf, points))

    def to_dict(self) -> dict[str, str | float]:
        """Return the family name and three quantiles of the scale."""
        quantiles = np.exp(self.compute_quantile([0.05, 0.5, 0.95]))
        lower, median, upper = (float(f"{quantile:.4g}") for quantile in quantiles)
        return {"distribution": self.name, "5%": lower, "median": median, "95%": upper}

    def __repr__(self) -> str:
        return "{}(5%={:g}, median={:g}, 95%={:g})".format(*self.to_dict().values())

    def _get_cubic(self, log_scale: Tensor, xp: ModuleType) -> tuple[list[Tensor], Tensor]:
        """Return the coefficients of the cubic at ``log_scale``, and the offset from its knot."""
        cell = xp.searchsorted(self.knots[1:-1], log_scale)
        coefficients = [xp.take(row, cell) for row in self._coefficients]
        return coefficients, log_scale - xp.take(self.knots, cell)

    def _compute_cdf(self) -> tuple[np.ndarray, np.ndarray]:
        """Return 32 points for each knot interval, and the cumulative probability at each."""
        knot_count = len(self.knots)
        points = np.interp(np.arange(32 * knot_count - 31) / 32, np.arange(knot_count), self.knots)
        log_density = self.compute_log_density((points[1:] + points[:-1]) / 2)
        # A spline through too few knots can overshoot without bound.
        density = np.exp(np.minimum(log_density, _BULK_DEPTH))
        return points, np.r_[0, np.cumsum(density * np.diff(points))]


def tabulate_prior(
    name: str, log_density: Callable[[np.ndarray], np.ndarray], lower: float, upper: float
) -> TabulatedPrior:
    """Tabulate the ``log_density`` of a scale's logarithm, truncated to [lower, upper]."""
    knots = _build_initial_knots(log_density, lower, upper)
    while len(knots) <= _MAX_KNOTS:
        table, midpoints = (
            TabulatedPrior(name, knots, log_density(knots)),
            (knots[1:] + knots[:-1]) / 2,
        )
        exact = log_density(midpoints) - table.log_mass
        tolerance = _TOLERANCE * (1 + (exact.max() - exact) / _BULK_DEPTH)
        needs_knot = np.abs(table.compute_log_density(midpoints) - exact) > tolerance
        heights = np.array([table.values[:-1], exact + table.log_mass, table.values[1:]])
        is_in_bulk = heights.max(axis=0) > heights.max() - _BULK_DEPTH
        needs_knot |= is_in_bulk & (np.ptp(heights, axis=0) > _MAX_BULK_INCREMENT)
        if not needs_knot.any():
            _validate_table(table, lower, upper)
            return table
        if np.diff(knots)[needs_knot].min() < 1e-13:
            break
        knots = np.sort(np.r_[knots, midpoints[needs_knot]])
    raise InputError("must have a continuous density")


def _validate_table(table: TabulatedPrior, lower: float, upper: float) -> None:
    """Reject a prior under which the solver might not find the global mode."""
    if table.log_mass < np.log(_MIN_MASS):
        raise _build_low_mass_error(lower, upper)
    left, right = np.split(table.values, [table.values.argmax()])
    if any((np.maximum.accumulate(tail) - tail > 0.1).any() for tail in (left, right[::-1])):
        raise InputError("must be unimodal in the logarithm of the scale")
    slope, _ = table.compute_derivatives(table.mode)
    if table.mode in table.knots[[0, -1]] and abs(slope) > 1e-2 / _BOUND_MARGIN:
        raise InputError(f"must have a finite density at {np.exp(table.mode):.3g}")


def _build_initial_knots(
    log_density: Callable[[np.ndarray], np.ndarray], lower: float, upper: float
) -> np.ndarray:
    """Return evenly spaced knots on the support, with one moved to the approximate mode."""
    probes = np.linspace(lower, upper, _PROBE_COUNT)
    values = log_density(probes)
    if not np.isfinite(values).any():
        raise _build_low_mass_error(lower, upper)
    threshold = values[np.isfinite(values)].max() - _MAX_DEPTH
    support = np.flatnonzero(values > threshold)
    if len(support) <= np.ptp(support):
        raise InputError("must have no gaps in its support")

    def find_bound(index: int, direction: int) -> float:
        if not 0 <= index + direction < _PROBE_COUNT:
            return float(probes[index] - direction * _BOUND_MARGIN * np.isinf(values[index]))
        fine_probes = np.linspace(probes[index], probes[index + direction], _PROBE_COUNT)
        last_inside = fine_probes[log_density(fine_probes) > threshold][-1]
        return float(last_inside - direction * _BOUND_MARGIN)

    knots = np.linspace(find_bound(support[0], -1), find_bound(support[-1], 1), 257)
    mode = probes[support[values[support].argmax()]]
    if 0 < (nearest_index := np.abs(knots - mode).argmin()) < len(knots) - 1:
        knots[nearest_index] = mode
    return knots


def _build_low_mass_error(lower: float, upper: float) -> InputError:
    return InputError(
        f"has probability below {_MIN_MASS} in [{np.exp(lower):.2g}, {np.exp(upper):.4g}]. Specify "
        "it on the normalised scale: a fraction of the segment duration or of the value range"
    )
