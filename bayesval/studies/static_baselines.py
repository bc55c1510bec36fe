"""Baselines for static outputs: bootstrap with Bayes estimation, and multivariate areas."""

from dataclasses import dataclass
from math import isclose
from statistics import NormalDist
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from bayesval.errors import InputError
from bayesval.static import area_metric, checks
from bayesval.static.area import AreaMetric
from bayesval.static.predictions import compute_moments

_BATCH_VALUES = 1_000_000  # the size of a temporary array
_MIN_EIGENVALUE = 1e-10  # at or below this, a correlation matrix is treated as singular


@runtime_checkable
class MultivariateDistribution(Protocol):
    """A frozen multivariate distribution of SciPy."""

    def rvs(self, *, size: int, random_state: np.random.Generator) -> ArrayLike: ...


@dataclass(frozen=True)
class Overlap:
    """The area, from 0 to 1, that two fitted normal densities have in common, and the two fits."""

    score: float
    reference: NormalDist
    simulation: NormalDist


@dataclass(frozen=True, eq=False)
class PitArea:
    """The multivariate PIT area, and the model's joint CDF ``v`` at each observation."""

    statistic: float
    v: np.ndarray


def bootstrap_bayes(
    reference: ArrayLike, simulation: ArrayLike, *, resamples: int = 2_000, random_seed: int = 0
) -> Overlap:
    r"""Score two samples by the overlap of normal densities, fitted with bootstrapped priors.

    The score is not a test. Two samples of ten from one normal distribution score below 0.57
    with probability 0.05.

    Parameters
    ----------
    reference, simulation : array_like
        The two samples. Each needs at least two distinct values.
    resamples : int, default 2000
        The number of bootstrap resamples of each sample.
    random_seed : int, default 0
        The seed for those draws.

    Returns
    -------
    score : float
        A field of the result: the overlap, from 0 to 1.
    reference, simulation : statistics.NormalDist
        Its other fields: the two fitted densities.

    Notes
    -----
    The resamples' average mean and variance set the centre of a normal-inverse-gamma prior. They
    add no information, so the fits tend to those of maximum likelihood. For the fitted densities
    :math:`f` and :math:`g`, the score is

    .. math:: \int \min(f(y), g(y)) \, dy.

    References
    ----------
    A reconstruction after Song (2018). Its numbers are not that author's.

    Examples
    --------
    >>> from bayesval import studies
    >>> reference, simulation = [10.2, 9.9, 10.6, 10.4, 10.9], [9.4, 9.8, 10, 10.3, 11.5]
    >>> round(studies.bootstrap_bayes(reference, simulation).score, 2)
    0.64
    """
    rng = np.random.default_rng(checks.require_seed(random_seed))
    resamples = checks.require_draw_count(resamples, "resamples")
    reference_fit = _fit_normal(reference, "reference", resamples, rng)
    simulation_fit = _fit_normal(simulation, "simulation", resamples, rng)
    # NormalDist.overlap divides by the difference of the variances, which may be a rounding error.
    ratio = simulation_fit.stdev / reference_fit.stdev
    shift = (simulation_fit.mean - reference_fit.mean) / reference_fit.stdev
    standardised_fit = NormalDist(shift, 1 if isclose(ratio, 1, rel_tol=1e-7) else ratio)
    return Overlap(NormalDist().overlap(standardised_fit), reference_fit, simulation_fit)


def _fit_normal(
    sample: ArrayLike, name: str, resamples: int, rng: np.random.Generator
) -> NormalDist:
    values = checks.require_sample(sample, name, at_least=2)
    count = len(values)
    mean, variance = compute_moments(values)
    if not variance:
        raise InputError(f"{name} has no spread to fit a normal distribution to")
    batch_size = max(1, _BATCH_VALUES // count)
    batch_sizes = np.diff([*range(0, resamples, batch_size), resamples])
    resampled_moments = np.hstack(
        [compute_moments(rng.choice(values, (count, size))) for size in batch_sizes]
    )
    prior_mean, prior_variance = resampled_moments.mean(axis=1)
    sum_of_squares = (count - 1) * variance + count * (mean - prior_mean) ** 2 / (count + 1)
    posterior_variance = (prior_variance + sum_of_squares / 2) / (1 + count / 2)
    return NormalDist((prior_mean + count * mean) / (count + 1), np.sqrt(posterior_variance))


def pit_area(
    observations: ArrayLike,
    prediction: ArrayLike | MultivariateDistribution,
    *,
    draws: int = 10_000,
    random_seed: int = 0,
) -> PitArea:
    r"""The area metric for several outputs at once, through the model's joint distribution.

    PIT stands for probability integral transform.

    Parameters
    ----------
    observations : array_like
        The measured values, shaped (repeat, output).
    prediction : array_like or SciPy distribution
        Simulated runs shaped (run, output), or a multivariate distribution.
    draws : int, default 10000
        The number of runs to draw from a distribution.
    random_seed : int, default 0
        The seed for those draws.

    Returns
    -------
    statistic : float
        A field of the result: the area, which is 0 for a perfect match.
    v : ndarray
        Its other field: the model's joint distribution function at each observation.

    Notes
    -----
    Each observation becomes :math:`v = F(y)`, the probability that a run is at or below it in every
    output. Let :math:`S` be the distribution function of the observations' :math:`v`, and :math:`K`
    that of the model's runs, which is not uniform. The area is

    .. math:: \int_0^1 |S(v) - K(v)| \, dv.

    Both come from the model's :math:`m` runs, so the Monte Carlo error is about
    :math:`0.5 / \sqrt m`.

    References
    ----------
    Derived, after Li et al. (2014).

    Examples
    --------
    >>> from scipy import stats
    >>> from bayesval import studies
    >>> measured, model = [[0, 0], [1, -1], [0.5, 1.5]], stats.multivariate_normal([0, 0])
    >>> round(studies.pit_area(measured, model).statistic, 1)
    0.1
    """
    points = _parse_points(observations, "observations")
    runs = _get_prediction_runs(prediction, points.shape[1], 2, draws, random_seed)
    v = _count_dominated_runs(points, runs) / len(runs)
    model_v = (_count_dominated_runs(runs, runs) - 1) / (len(runs) - 1)  # excludes the run itself
    return PitArea(float(stats.wasserstein_distance(v, model_v)), v)


def _count_dominated_runs(points: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """Count the runs that are at or below each point in every output."""
    columns, batch_size = np.ascontiguousarray(runs.T), max(1, _BATCH_VALUES // len(runs))
    counts = []
    for batch in np.split(points, range(batch_size, len(points), batch_size)):
        is_dominated = np.ones((len(batch), len(runs)), dtype=bool)
        for column, limit in zip(columns, batch.T, strict=True):
            is_dominated &= column <= limit[:, None]
        counts.append(np.count_nonzero(is_dominated, axis=1))
    return np.concatenate(counts)


def mahalanobis_area(
    observations: ArrayLike,
    prediction: ArrayLike | MultivariateDistribution,
    *,
    alpha: float = 0.05,
    draws: int = 9_999,
    random_seed: int = 0,
) -> AreaMetric:
    r"""The area metric for several outputs at once, through their Mahalanobis distance.

    Parameters
    ----------
    observations : array_like
        The measured values, shaped (repeat, output).
    prediction : array_like or SciPy distribution
        Simulated runs shaped (run, output), or a multivariate distribution.
    alpha : float, default 0.05
        The level of the test.
    draws : int, default 9999
        The number of areas to simulate for the p-value, and of runs to draw from a non-normal
        distribution.
    random_seed : int, default 0
        The seed for those draws, and for splitting the runs in half.

    Returns
    -------
    AreaMetric
        The area as ``statistic``, and its ``p_value``.

    Notes
    -----
    With the model's mean :math:`\mu` and covariance :math:`\Sigma`, each observation becomes

    .. math:: D^2 = (y - \mu)^\top \Sigma^{-1} (y - \mu),

    and `bayesval.static.area_metric` compares those with their predicted distribution. For a normal
    model that is :math:`\chi^2`. Otherwise half of the runs give :math:`\mu` and :math:`\Sigma`,
    and the other half the distribution, which keeps the test exact. The method is a reconstruction.

    Examples
    --------
    >>> from scipy import stats
    >>> from bayesval import studies
    >>> measured, model = [[0, 0], [1, -1], [0.5, 1.5]], stats.multivariate_normal([0, 0])
    >>> round(studies.mahalanobis_area(measured, model).statistic, 3)
    0.143
    """
    points = _parse_points(observations, "observations")
    output_count = points.shape[1]
    if isinstance(prediction, type(stats.multivariate_normal())):
        _check_output_count(prediction.dim, output_count)
        mean, covariance, null_distribution = (
            prediction.mean,
            prediction.cov,
            stats.chi2(output_count),
        )
    else:
        runs = _get_prediction_runs(
            prediction, output_count, 2 * (output_count + 1), draws, random_seed
        )
        training_runs, held_out_runs = np.array_split(
            np.random.default_rng(random_seed).permutation(runs), 2
        )
        mean = training_runs.mean(axis=0)
        covariance = np.atleast_2d(np.cov(training_runs - training_runs[0], rowvar=False))
        null_distribution = _compute_squared_distances(held_out_runs - mean, covariance)
    distances = _compute_squared_distances(points - mean, covariance)
    return area_metric(
        distances, null_distribution, alpha=alpha, draws=draws, random_seed=random_seed
    )


def _compute_squared_distances(errors: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    # Use correlations, so that outputs of very different scales do not make the matrix singular.
    sd = np.sqrt(np.diag(covariance))
    if sd.all():
        eigenvalues, eigenvectors = np.linalg.eigh(covariance / np.outer(sd, sd))
        if eigenvalues[0] > _MIN_EIGENVALUE:
            return np.asarray(((errors / sd) @ eigenvectors) ** 2 @ (1 / eigenvalues))
    raise InputError(
        "prediction has a singular covariance; drop the outputs that are constant or that the "
        "others determine"
    )


def _parse_points(values: ArrayLike, name: str) -> np.ndarray:
    points = checks.require_finite(values, name)
    if points.ndim != 2:
        raise InputError(f"{name} must be shaped (run, output), got {points.shape}")
    return points


def _get_prediction_runs(
    prediction: ArrayLike | MultivariateDistribution,
    output_count: int,
    min_runs: int,
    draws: int,
    random_seed: int,
) -> np.ndarray:
    # A separate stream, so that the runs cannot repeat observations drawn from the same seed.
    rng = np.random.default_rng([checks.require_seed(random_seed), 3])
    if isinstance(prediction, MultivariateDistribution):
        samples = prediction.rvs(size=checks.require_draw_count(draws, "draws"), random_state=rng)
        prediction = np.reshape(samples, (draws, -1))
    runs = _parse_points(prediction, "prediction")
    _check_output_count(runs.shape[1], output_count)
    if len(runs) < min_runs:
        raise InputError(f"prediction needs at least {min_runs} runs, got {len(runs)}")
    return runs


def _check_output_count(predicted_count: int, output_count: int) -> None:
    if predicted_count != output_count:
        raise InputError(
            f"prediction has {predicted_count} outputs, but observations have {output_count}"
        )
