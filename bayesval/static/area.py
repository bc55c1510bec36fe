"""The area metric with u-pooling (Ferson et al. 2008; Ling & Mahadevan 2013)."""

from dataclasses import dataclass, field
from functools import lru_cache
from math import ceil, sqrt

import numpy as np
from numpy.typing import ArrayLike

from bayesval.errors import InputError
from bayesval.static import checks
from bayesval.static.experiments import Experiments
from bayesval.static.predictions import PredictionLike, SamplePrediction
from bayesval.static.results import Significance, as_float_or_array

# At this many observations, the null distribution has its limiting shape to well within the Monte
# Carlo error. For more, it is rescaled by the standard error of the empirical CDF.
_MAX_SIMULATED_SIZE = 200
_TIE_TOLERANCE = 1e-12


@dataclass(frozen=True, eq=False)
class AreaMetric(Significance):
    """The answer of `~bayesval.static.area_metric`.

    Attributes
    ----------
    statistic : float
        The area, from 0 for a perfect match up to 0.5.
    p_value, alpha, smallest_p_value : float
        As in `~bayesval.static.results.Significance`.
    critical_value : float
        The area above which the model is rejected.
    bias : float
        The mean of ``u``, less 0.5. It is positive if the model predicts too low.
    u : ndarray
        The predicted probability of a value below each observation, with repeats on the last axis.
    """

    critical_value: float
    bias: float
    u: np.ndarray = field(repr=False)


def area_metric(
    observations: ArrayLike,
    prediction: PredictionLike,
    *,
    noise: float = 0.0,
    alpha: float = 0.05,
    draws: int = 9_999,
    random_seed: int = 0,
) -> AreaMetric:
    r"""Measure how far the observations are from their predicted distributions.

    All experiments are pooled into one number, so one observation of each is enough.

    Parameters
    ----------
    observations : array_like
        The measured values. Repeats of one experiment lie along the last axis, and different
        experiments along any others.
    prediction : float, array_like or SciPy distribution
        What the model predicts. An array is a sample of simulated runs, along its last axis.
        A single number needs ``noise``.
    noise : float, default 0
        The standard deviation of the measurement error.
    alpha : float, default 0.05
        The test's level: the chance allowed for rejecting a model that is right.
    draws : int, default 9999
        How many areas of a valid model to simulate, for the p-value and the critical value.
    random_seed : int, default 0
        The seed for those draws, for breaking ties, and for the noise that is added to a sample.

    Returns
    -------
    AreaMetric
        The area as ``statistic``, its ``p_value``, and the direction of the error as ``bias``.

    Notes
    -----
    Each observation becomes :math:`u_i = F_i(y_i)`, where :math:`F_i` is its predicted distribution
    function. This is called u-pooling. If the model is right, the :math:`u_i` are uniform between
    0 and 1. With :math:`S` their empirical distribution function, the area is

    .. math:: \int_0^1 |S(u) - u| \, du.

    Against a sample, :math:`u_i` comes from the observation's rank among the runs, and the critical
    value allows for the sample's size.

    References
    ----------
    Ling, Y. and Mahadevan, S. (2013). Quantitative model validation techniques: New insights.
    *Reliability Engineering & System Safety* 111, 217–231.

    The metric, after Ferson et al. (2008), is from the paper, which sets no threshold. The
    simulated threshold is derived, and the use of ranks is a reconstruction.

    Examples
    --------
    >>> from scipy import stats
    >>> from bayesval import static
    >>> measured = [10.2, 9.9, 10.6, 10.4, 10.9]
    >>> area = static.area_metric(measured, stats.norm(10, 0.5))
    >>> round(area.statistic, 3), area.rejected
    (0.244, False)
    """
    experiments = Experiments(observations, prediction, noise)
    experiments.require_independent_replicates()
    alpha, draws = (
        checks.require_probability(alpha, "alpha"),
        checks.require_draw_count(draws, "draws"),
    )
    random_seed = checks.require_seed(random_seed)
    model, values, noise = experiments.prediction, experiments.values, experiments.noise
    if isinstance(model, SamplePrediction):
        u = _compute_rank_u_values(values, model, noise, np.random.default_rng([random_seed, 1]))
        sample_count, run_count = model.mean.size, len(model.values)
    else:
        u = np.exp(model.compute_log_probability(np.full_like(values, -np.inf), values, noise))
        sample_count, run_count = 1, None
    area, max_area = as_float_or_array(_compute_area(np.sort(u, axis=None))), np.array(0.5)
    if run_count is not None and sample_count == 1:
        max_area = _compute_area(np.full(u.size, 0.5 / (run_count + 1)))
    null_areas = _simulate_null_areas(
        sample_count, u.size // sample_count, run_count, draws, random_seed
    )
    smaller_counts = np.searchsorted(null_areas, np.array([area, max_area]) - _TIE_TOLERANCE)
    p_value, smallest_p_value = ((1 + draws - smaller_counts) / (1 + draws)).tolist()
    tail_count = int(alpha * (1 + draws))
    return AreaMetric(
        statistic=area,
        p_value=p_value,
        alpha=alpha,
        smallest_p_value=smallest_p_value,
        critical_value=min(float(null_areas[-tail_count]), 0.5) if tail_count else 0.5,
        bias=float(u.mean() - 0.5),
        u=np.moveaxis(u, 0, -1),
    )


def _compute_area(u: np.ndarray) -> np.ndarray:
    """Compute the exact area for u-values that are sorted along the last axis."""
    levels = np.linspace(0, 1, u.shape[-1] + 1)
    after, before = levels[1:] - u, levels[:-1] - u
    return np.asarray((after * np.abs(after) - before * np.abs(before)).sum(-1) / 2)


def _compute_rank_u_values(
    values: np.ndarray, model: SamplePrediction, noise: float, rng: np.random.Generator
) -> np.ndarray:
    """Compute u-values from the ranks of ``values`` among the runs, breaking ties randomly."""
    if not (noise or model.variance.any()):
        raise InputError("prediction has runs that are all equal, so it has no distribution")
    observed = values.reshape(-1, *model.shape)
    runs = model.values + rng.normal(0, noise, model.values.shape)
    pooled = np.concatenate([observed, runs])
    order = np.lexsort((rng.random(pooled.shape), pooled), axis=0)
    ranks = np.empty(pooled.shape)
    np.put_along_axis(ranks, order, np.cumsum(order >= len(observed), axis=0), axis=0)
    u = _convert_ranks_to_u_values(ranks[: len(observed)], len(runs), model.mean.size, rng)
    return u.reshape(values.shape)


def _convert_ranks_to_u_values(
    ranks: np.ndarray, run_count: int, sample_count: int, rng: np.random.Generator
) -> np.ndarray:
    # Mid-ranks pooled over many samples are discrete; a uniform offset makes them uniform.
    offsets = 0.5 if sample_count == 1 else rng.random(ranks.shape)
    return np.asarray((ranks + offsets) / (run_count + 1))


@lru_cache(maxsize=32)
def _simulate_null_areas(
    sample_count: int, observation_count: int, run_count: int | None, draws: int, random_seed: int
) -> np.ndarray:
    """Return sorted areas under the null hypothesis.

    Each of ``sample_count`` samples has ``run_count`` runs and ``observation_count`` observations.
    ``run_count`` is None for an exact predictive distribution.
    """
    rng = np.random.default_rng(random_seed)
    block_size = min(observation_count, _MAX_SIMULATED_SIZE)
    block_count = min(sample_count, ceil(_MAX_SIMULATED_SIZE / block_size))
    u = rng.random((draws, block_count, block_size))
    if run_count is not None:
        spacings = np.diff(np.sort(u), prepend=0, append=1)
        ranks = rng.multinomial(run_count, spacings).cumsum(-1)[..., :-1]
        u = _convert_ranks_to_u_values(ranks, run_count, sample_count, rng)
    actual_variance, simulated_variance = (
        1 / size + (0 if run_count is None else (1 - 1 / size) / (run_count + 2))
        for size in (observation_count, block_size)
    )
    scale = sqrt(actual_variance / simulated_variance * block_count / sample_count)
    return np.asarray(scale * np.sort(_compute_area(np.sort(u.reshape(draws, -1)))))
