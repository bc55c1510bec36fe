"""Bayesian polynomial regression of model errors on test conditions.

An error is a log ratio or a difference. It is modelled as a polynomial trend, plus model scatter,
plus experimental error. Conditional on the total variance, all other unknowns are normal, so the
posterior is evaluated on a deterministic Fibonacci lattice. With no experimental error, it
reproduces Student's t intervals.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from itertools import combinations

import numpy as np

from bayesval.inference.bias_correction import compute_ranks

type _Term = tuple[int, ...]  # the indices of the covariates in a monomial; () is the intercept

# Consecutive Fibonacci numbers give the most uniform two-dimensional lattice.
_LATTICE_SIZE, _LATTICE_STRIDE = 1597, 987
_QUANTILE_LEVELS = (np.arange(_LATTICE_SIZE) + 0.5) / _LATTICE_SIZE
_MIN_PREDICTION_DF = 2  # residual degrees of freedom that a trend needs to be used for prediction
_RANK_TOLERANCE = 1e-8  # relative to the largest singular value of the design matrix


@dataclass(frozen=True, eq=False)
class _PolynomialFit:
    """A least-squares fit. ``pseudoinverse``, shaped (term, group), maps errors to coefficients."""

    terms: list[_Term]
    pseudoinverse: np.ndarray
    residual_sum_of_squares: float
    degrees_of_freedom: float


class ErrorRegression:
    """The posterior given errors at two or more distinct conditions.

    Replicates have the same model error, so each group of them is reduced to its mean. All draws
    are shaped (2, lattice size).

    Parameters
    ----------
    errors
        The observed error of each test.
    groups
        The replicate group of each test, numbered from 0.
    covariates
        The conditions scaled to [-1, 1], shaped (test, axis).
    independent_variances
        The variance of each test's experimental error that is independent of the other tests.
    shared_sds
        The standard deviations of fully correlated experimental errors, shaped (source, test).

    Attributes
    ----------
    independent_variance
        The variance of a group mean due to independent errors, averaged over the groups.
    within_variance
        The model variance within a group, which the group means do not show.
    """

    def __init__(
        self,
        errors: np.ndarray,
        groups: np.ndarray,
        covariates: np.ndarray,
        independent_variances: np.ndarray,
        shared_sds: list[np.ndarray],
    ) -> None:
        counts = np.bincount(groups)

        def average_by_group(values: np.ndarray) -> np.ndarray:
            return np.bincount(groups, values) / counts

        self.errors = average_by_group(errors)
        self.covariates = covariates[np.unique(groups, return_index=True)[1]]
        self.shared_sds = np.array([average_by_group(source) for source in shared_sds])
        experimental = average_by_group(independent_variances)
        observed = average_by_group((errors - self.errors[groups]) ** 2)
        self.independent_variance = float(np.mean(experimental / counts))
        self.within_variance = max(float(np.mean(observed - experimental * (1 - 1 / counts))), 0)

    def draw_mean_and_variance(self) -> tuple[np.ndarray, np.ndarray]:
        """Draw the mean error over the conditions, and the model variance about it."""
        from scipy.special import ndtri

        fit, group_count = self._fits[0], len(self.errors)
        variance = self._draw_total_variance(fit)
        draws = self._draw_linear_combination(fit.pseudoinverse[0], variance)
        # Cornish-Fisher correction, applied only on the side of the long tail.
        skewness = self._compute_standardized_moment(3, self.errors.mean())
        standard_error = np.sqrt(fit.residual_sum_of_squares / fit.degrees_of_freedom / group_count)
        z = ndtri((compute_ranks(draws.ravel()) + 0.5) / draws.size).reshape(draws.shape)
        shift = standard_error * skewness * (2 * z**2 + 1) / (6 * np.sqrt(group_count))
        model_variance = variance - self.independent_variance + self.within_variance
        return np.where(skewness * z > 0, draws + shift, draws), model_variance

    def draw_scatter(self, estimate: float, experimental_variance: float) -> np.ndarray:
        """Draw the model standard deviation about the mean error, with median ``estimate``.

        The lower half subtracts all of ``experimental_variance`` from the observed variance. The
        upper half subtracts only the independent part, since a shared error adds no variance.
        """
        fit, n = self._fits[0], len(self.errors)
        # Heavy tails reduce the effective degrees of freedom of a sample variance.
        kurtosis = max(self._compute_standardized_moment(4, np.median(self.errors)), 3)
        effective_df = max(2 * n / (kurtosis - (n - 3) / (n - 1)), min(fit.degrees_of_freedom, 2))
        sum_of_squares = fit.residual_sum_of_squares * effective_df / fit.degrees_of_freedom
        fit = replace(fit, residual_sum_of_squares=sum_of_squares, degrees_of_freedom=effective_df)
        total = sum_of_squares / _compute_chi_square_quantiles(effective_df, 1.0)
        low = np.sqrt(np.maximum(total + self.within_variance - experimental_variance, 0))
        high = np.sqrt(self._compute_model_variance(self._draw_total_variance(fit)))
        draws = np.where(
            _QUANTILE_LEVELS > 0.5, np.minimum(low, estimate), np.maximum(high, estimate)
        )
        return np.array([draws, draws])

    def estimate_trends(self) -> list[tuple[float, np.ndarray]]:
        """Return the value and draws of the linear change in error over each covariate's range.

        The list is empty if there are too few groups, or if the covariates are collinear.
        """
        if (fit := self._fits.get(1)) is None:
            return []
        variance = self._draw_total_variance(fit)
        return [
            (2 * weights @ self.errors, 2 * self._draw_linear_combination(weights, variance))
            for weights in fit.pseudoinverse[1:]
        ]

    def draw_predictive(self, covariates: np.ndarray) -> np.ndarray:
        """Draw the model error of a new case at ``covariates``, excluding experimental error.

        Outside [-1, 1], the square of the extrapolated part of the trend is added to the variance.
        """
        draws_by_fit = []
        points = np.array([covariates, covariates.clip(-1, 1)])
        for fit in (self._fits[index] for index in self.fit_probabilities):
            weights, boundary_weights = _build_design_matrix(points, fit.terms) @ fit.pseudoinverse
            variance = self._draw_total_variance(fit)
            extrapolated = (weights - boundary_weights) @ self.errors
            added_variance = self._compute_model_variance(variance) + extrapolated**2
            draws_by_fit.append(self._draw_linear_combination(weights, variance, added_variance))
        edges = np.cumsum(list(self.fit_probabilities.values()))[:-1]
        fit_indices = np.searchsorted(edges, np.arange(_LATTICE_SIZE) * np.sqrt(2) % 1)
        return np.asarray(np.choose(fit_indices, draws_by_fit))

    @cached_property
    def fit_probabilities(self) -> dict[int, float]:
        """The model-averaging weights by fit index, under Zellner's unit-information g-prior.

        The constant fit, index 0, is only a fallback: dropping an uncertain trend would make the
        intervals too narrow near the bounds of the tested range.
        """
        fits = {
            index: fit
            for index, fit in self._fits.items()
            if index and fit.degrees_of_freedom >= _MIN_PREDICTION_DF
        }
        if not fits:
            return {0: 1.0}
        n, total = len(self.errors), self._fits[0].residual_sum_of_squares or 1
        degrees_of_freedom, unexplained = np.transpose(
            [(fit.degrees_of_freedom, fit.residual_sum_of_squares / total) for fit in fits.values()]
        )
        log_odds = (degrees_of_freedom * np.log1p(n) - (n - 1) * np.log1p(n * unexplained)) / 2
        odds = np.exp(log_odds - log_odds.max())
        return dict(zip(fits, (odds / odds.sum()).tolist(), strict=True))

    @property
    def is_underdispersed(self) -> bool:
        """Whether the observed variance is below `independent_variance` at the 1% level."""
        return self._compute_dispersion_p_value(self._fits[0]) < 0.01

    @cached_property
    def _fits(self) -> dict[int, _PolynomialFit]:
        """The identifiable fits: 0 is constant, 1 is linear, and the others are second-order."""
        axes = range(self.covariates.shape[1])
        linear: list[_Term] = [(axis,) for axis in axes]
        squares = [(axis, axis) for axis in axes if len(np.unique(self.covariates[:, axis])) > 2]
        products = list(combinations(axes, 2))
        candidates = [[], linear, linear + squares, linear + products, linear + squares + products]
        return {
            index: fit
            for index, terms in enumerate(dict.fromkeys(map(tuple, candidates)))
            if (fit := self._fit_polynomial([(), *terms]))
        }

    def _fit_polynomial(self, terms: list[_Term]) -> _PolynomialFit | None:
        design = _build_design_matrix(self.covariates, terms)
        residual_df = len(design) - len(terms)
        if residual_df < 1 or np.linalg.matrix_rank(design, rtol=_RANK_TOLERANCE) < len(terms):
            return None
        pseudoinverse = np.linalg.pinv(design)
        residuals = self.errors - design @ (pseudoinverse @ self.errors)
        return _PolynomialFit(terms, pseudoinverse, float(residuals @ residuals), residual_df)

    def _compute_standardized_moment(self, order: int, center: float) -> float:
        return float(np.mean(((self.errors - center) / (self.errors.std() or 1)) ** order))

    def _compute_dispersion_p_value(self, fit: _PolynomialFit) -> float:
        """Return the lower-tail probability of the residuals under independent errors alone."""
        from scipy.special import chdtr

        if not self.independent_variance:
            return 1.0
        statistic = fit.residual_sum_of_squares / self.independent_variance
        return float(chdtr(fit.degrees_of_freedom, statistic))

    def _draw_total_variance(self, fit: _PolynomialFit) -> np.ndarray:
        """Draw the variance under Jeffreys's prior, truncated below at `independent_variance`."""
        mass = self._compute_dispersion_p_value(fit)
        if mass < 1e-200:  # the limit as the residuals tend to 0
            return self.independent_variance * _QUANTILE_LEVELS ** (-2 / fit.degrees_of_freedom)
        # A negligible truncation is ignored, so that the cached quantiles are reused.
        quantiles = _compute_chi_square_quantiles(
            fit.degrees_of_freedom, 1.0 if mass > 1 - 1e-6 else mass
        )
        return np.asarray(fit.residual_sum_of_squares / quantiles)

    def _compute_model_variance(self, variance: np.ndarray) -> np.ndarray:
        """Subtract `independent_variance` from ``variance``, and add `within_variance`.

        As in the FDS Validation Guide, at most ``variance / 2`` is subtracted, because the
        experimental uncertainty may be overstated.
        """
        between_variance = np.maximum(variance - self.independent_variance, variance / 2)
        return np.asarray(between_variance + self.within_variance)

    def _draw_linear_combination(
        self, weights: np.ndarray, variance: np.ndarray, added_variance: np.ndarray | float = 0
    ) -> np.ndarray:
        """Draw the estimand of ``weights @ errors``, in antithetic pairs."""
        shared_variance = np.sum((self.shared_sds @ weights) ** 2)
        sd = np.sqrt(weights @ weights * variance + shared_variance + added_variance)
        deviations = _compute_normal_lattice() * sd
        return np.asarray(weights @ self.errors + np.array([deviations, -deviations]))


def _build_design_matrix(covariates: np.ndarray, terms: list[_Term]) -> np.ndarray:
    return np.column_stack([covariates[:, list(term)].prod(axis=1) for term in terms])


@cache
def _compute_normal_lattice() -> np.ndarray:
    """Return the second lattice coordinate as normal quantiles.

    It is shifted so that no point is extreme in both coordinates.
    """
    from scipy.special import ndtri

    indices = (np.arange(_LATTICE_SIZE) * _LATTICE_STRIDE + _LATTICE_SIZE // 3) % _LATTICE_SIZE
    return np.asarray(ndtri(_QUANTILE_LEVELS[indices]))


@lru_cache(maxsize=16)
def _compute_chi_square_quantiles(degrees_of_freedom: float, mass: float) -> np.ndarray:
    """Return the lattice quantiles of a chi-square truncated to its lowest ``mass``."""
    from scipy.special import gammaincinv

    return np.asarray(2 * gammaincinv(degrees_of_freedom / 2, mass * _QUANTILE_LEVELS))
