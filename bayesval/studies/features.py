"""A Bayes factor on six features of each run, after Yang, Qian and Li (2016)."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
import scipy
from numpy.typing import ArrayLike

from bayesval.data.time_weights import is_uniform_grid
from bayesval.errors import InputError
from bayesval.io.run_source import RunSource
from bayesval.studies.curves import align_runs

FEATURES = ("mean", "sd", "kurtosis", "period", "autocorrelation", "log peak density")


@dataclass(frozen=True)
class FeatureBayesFactor:
    """The result of `feature_bayes_factor`.

    Attributes
    ----------
    score : float
        From 0 to 1. The method accepts the simulation above 0.5.
    log_bayes_factors : dict
        By feature, the evidence that both sides share one distribution. A feature is omitted if
        it is undefined in some run, or equal in all.
    """

    score: float
    log_bayes_factors: dict[str, float]


def feature_bayes_factor(
    reference: RunSource, simulation: RunSource, *, time: ArrayLike | None = None
) -> FeatureBayesFactor:
    r"""Compare six features of the runs, each by a Bayes factor.

    The features are a run's mean, standard deviation, kurtosis, period, autocorrelation at one
    step, and the logarithm of its spectrum's peak.

    Parameters
    ----------
    reference, simulation : array_like
        The runs of one channel, in any form that `~bayesval.validate` accepts.
    time : array_like, optional
        The times, if the runs are plain arrays.

    Returns
    -------
    FeatureBayesFactor
        The ``score``, and the evidence from each feature.

    Raises
    ------
    InputError
        If the times are uneven, a side has one run, or no feature remains.

    Notes
    -----
    Each feature is standardised over all runs. Its Bayes factor :math:`B` weighs one normal
    distribution for both sides against one for each, under the priors
    :math:`\mu \mid \sigma^2 \sim N(0, \sigma^2)` and :math:`\sigma^2 \sim \text{InvGamma}(1, 1)`.
    With :math:`L` the average of :math:`\ln B` over the features, the score is
    :math:`1 / (1 + e^{-L})`.

    References
    ----------
    After Yang, Qian and Li (2016). The features, the use of a Bayesian test and the threshold are
    from the paper, as Yang et al. (2026) report them. All else is a reconstruction, so its results
    say nothing about the authors' own version.

    Examples
    --------
    >>> from bayesval import studies
    >>> scenario = studies.discrepancy("bias", 5)
    >>> reference, simulation = scenario.draw(10)
    >>> result = studies.feature_bayes_factor(reference, simulation, time=scenario.time)
    >>> min(result.log_bayes_factors, key=result.log_bayes_factors.get)
    'mean'
    """
    runs = align_runs(reference, simulation, time)
    values, is_usable = _select_features(np.vstack([runs.reference, runs.simulation]), runs.time)
    sides = values[: len(runs.reference)], values[len(runs.reference) :]
    log_factors = _compute_log_bayes_factors(*sides).tolist()
    return FeatureBayesFactor(
        score=float(compute_feature_score(*sides, runs.time)),
        log_bayes_factors=dict(zip(compress(FEATURES, is_usable), log_factors, strict=True)),
    )


def extract_features(runs: np.ndarray) -> np.ndarray:
    """Return the `FEATURES` of evenly sampled runs, shaped (run, feature). Time is in samples."""
    centred = runs - runs.mean(axis=1, keepdims=True)
    sum_of_squares = (centred**2).sum(axis=1)
    frequency, density = scipy.signal.periodogram(runs)
    with np.errstate(divide="ignore", invalid="ignore"):
        table = np.column_stack(
            [
                runs.mean(axis=1),
                runs.std(axis=1, ddof=1),
                runs.shape[1] * (centred**4).sum(axis=1) / sum_of_squares**2,
                1 / frequency[1:][density[:, 1:].argmax(axis=1)],
                (centred[:, 1:] * centred[:, :-1]).sum(axis=1) / sum_of_squares,
                np.log(density[:, 1:].max(axis=1)),
            ]
        )
    table[np.ptp(runs, axis=1) == 0, 2:] = np.nan  # for a constant run these are rounding errors
    return table


def compute_standardised_features(runs: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Return the usable features of the pooled runs, each with mean 0 and standard deviation 1."""
    return _select_features(runs, time)[0]


def compute_feature_score(
    reference: np.ndarray, simulation: np.ndarray, time: np.ndarray
) -> np.ndarray:
    """Return the score of standardised features shaped (..., run, feature)."""
    # The features are correlated, so a sum would count the same evidence several times.
    return np.asarray(
        scipy.special.expit(_compute_log_bayes_factors(reference, simulation).mean(axis=-1))
    )


def _select_features(runs: np.ndarray, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the standardised features that are finite and vary, and their mask in `FEATURES`."""
    if not is_uniform_grid(time):
        raise InputError("time must be evenly spaced for the periodogram; resample the runs")
    table = extract_features(runs / (np.abs(runs).max() or 1))  # makes the threshold unit-free
    table[~np.isfinite(table)] = np.nan
    is_usable = np.ptp(table, axis=0) > 1e-9 * np.maximum(1, np.abs(table).max(axis=0))
    if not is_usable.any():
        raise InputError("no feature varies between the runs of reference and simulation")
    table = table[:, is_usable]
    return (table - table.mean(axis=0)) / table.std(axis=0, ddof=1), is_usable


def _compute_log_bayes_factors(reference: np.ndarray, simulation: np.ndarray) -> np.ndarray:
    for side, values in ("reference", reference), ("simulation", simulation):
        if values.shape[-2] < 2:
            raise InputError(f"{side} has 1 run; the feature Bayes factor needs at least 2")
    pooled = np.concatenate([reference, simulation], axis=-2)
    return np.asarray(
        _compute_log_evidence(pooled)
        - _compute_log_evidence(reference)
        - _compute_log_evidence(simulation)
    )


def _compute_log_evidence(sample: np.ndarray) -> np.ndarray:
    """Return a normal sample's log marginal likelihood: μ | σ² ~ N(0, σ²), σ² ~ InvGamma(1, 1)."""
    count = sample.shape[-2]
    shape = 1 + count / 2
    rate = 1 + count / 2 * (sample.var(axis=-2) + sample.mean(axis=-2) ** 2 / (count + 1))
    constant = scipy.special.gammaln(shape) - np.log(count + 1) / 2 - count / 2 * np.log(2 * np.pi)
    return np.asarray(constant - shape * np.log(rate))
