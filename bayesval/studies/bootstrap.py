"""A band for the difference of the mean curves, from resampling whole runs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bayesval import size_limits
from bayesval.arguments import require_between, require_count
from bayesval.data.time_weights import compute_sample_weights
from bayesval.errors import InputError
from bayesval.io.run_source import RunSource
from bayesval.studies.curves import align_runs


@dataclass(frozen=True, eq=False)
class BootstrapBand:
    """The result of `bootstrap_band`, in the output's units.

    Attributes
    ----------
    score : float
        Minus the root mean square of the resampled difference, so that higher is closer.
    statistic : float
        The largest absolute value of Welch's t over time.
    p_value : float
        For the null hypothesis of equal mean curves. It is at most 1 − ``level`` exactly when the
        band excludes zero at some time.
    time : ndarray
        The times that were compared.
    difference : ndarray
        The simulation's mean minus the reference's, at each time.
    lower, upper : ndarray
        The band's bounds.
    """

    score: float
    statistic: float
    p_value: float
    time: np.ndarray
    difference: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def bootstrap_band(
    reference: RunSource,
    simulation: RunSource,
    *,
    time: ArrayLike | None = None,
    level: float = 0.95,
    resamples: int = 999,
    random_seed: int = 0,
) -> BootstrapBand:
    r"""A simultaneous confidence band for the difference of the mean curves.

    With few runs the band is too wide, because a resample that repeats one run shows almost no
    scatter. A side with one run is treated as exact.

    Parameters
    ----------
    reference, simulation : array_like
        The runs of one channel, in any form that `~bayesval.validate` accepts.
    time : array_like, optional
        The times, if the runs are plain arrays.
    level : float, default 0.95
        The band's confidence level.
    resamples : int, default 999
        The number of bootstrap resamples of each side's runs.
    random_seed : int, default 0
        The seed for the resamples.

    Returns
    -------
    BootstrapBand
        The ``difference``, its band, a ``p_value`` and a ``score``.

    Raises
    ------
    InputError
        If neither side has two runs, or the resamples are too few for the level.

    Notes
    -----
    This is the bootstrap-t. With the difference :math:`d(t)` and its standard error :math:`s(t)`,
    the band is :math:`d(t) \pm c \, s(t)`. Here :math:`c` is the ``level`` quantile, over the
    resamples :math:`(d^*, s^*)`, of

    .. math:: \max_t \frac{|d^*(t) - d(t)|}{s^*(t)}.

    The band and its test are derived, and the score is a reconstruction.

    Examples
    --------
    >>> from bayesval import studies
    >>> scenario = studies.discrepancy("bias", 5)
    >>> reference, simulation = scenario.draw(10)
    >>> studies.bootstrap_band(reference, simulation, time=scenario.time).p_value < 0.05
    True
    """
    require_count("resamples", resamples, 1, size_limits.DRAWS)
    require_count("random_seed", random_seed, 0)
    require_between("level", level, 0, 1)
    tail_count = int((1 - level) * (resamples + 1) + 1e-9)
    if not 1 <= tail_count <= resamples:
        raise InputError(f"resamples: {resamples} are too few for a band of level {level}")
    runs = align_runs(reference, simulation, time)
    if len(runs.reference) == len(runs.simulation) == 1:
        raise InputError("reference and simulation have 1 run each; there is nothing to resample")
    size_limits.require_at_most(
        size_limits.DRAWN_VALUES, resamples * len(runs.time), "resamples × times", "lower resamples"
    )

    rng = np.random.default_rng(random_seed)
    (reference_shift, reference_variance), (simulation_shift, simulation_variance) = (
        _resample_mean(side, resamples, rng) for side in runs[:2]
    )
    # Where all runs are equal, the floor prevents division by a rounding error.
    floor = 1e-12 * (max(np.abs(side).max() for side in runs[:2]) or 1)
    standard_error = np.maximum(np.sqrt(reference_variance + simulation_variance), floor)
    null_statistics = np.sort(
        (np.abs(simulation_shift - reference_shift) / standard_error)[1:].max(axis=1)
    )

    difference = runs.simulation.mean(axis=0) - runs.reference.mean(axis=0)
    statistic = float(np.max(np.abs(difference) / standard_error[0]))
    half_width = null_statistics[-tail_count] * standard_error[0]
    return BootstrapBand(
        score=float(compute_bootstrap_score(*runs)),
        statistic=statistic,
        p_value=float(1 + np.sum(null_statistics >= statistic)) / (1 + resamples),
        time=runs.time,
        difference=difference,
        lower=difference - half_width,
        upper=difference + half_width,
    )


def compute_bootstrap_score(
    reference: np.ndarray, simulation: np.ndarray, time: np.ndarray
) -> np.ndarray:
    """Return the score of runs shaped (..., run, time), in the limit of infinite resamples."""
    mean_square = (simulation.mean(axis=-2) - reference.mean(axis=-2)) ** 2
    for side in reference, simulation:
        mean_square += side.var(axis=-2) / side.shape[-2]
    return np.asarray(-np.sqrt(mean_square @ compute_sample_weights(time)))


def _resample_mean(
    runs: np.ndarray, resamples: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return each resample's shift of the mean, and the mean's variance. Row 0 is the sample."""
    run_count = len(runs)
    uniform_weights = np.full(run_count, 1 / run_count)
    weights = np.vstack(
        [uniform_weights, rng.multinomial(run_count, uniform_weights, resamples) / run_count]
    )
    residuals = runs - runs.mean(axis=0)
    shift = weights @ residuals
    return shift, np.maximum(weights @ residuals**2 - shift**2, 0) / max(run_count - 1, 1)
