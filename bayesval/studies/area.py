"""The area between the two sides' empirical distributions, at each time."""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import ArrayLike

from bayesval.data.time_weights import compute_trapezoid_weights
from bayesval.errors import InputError
from bayesval.io.run_source import RunSource
from bayesval.metrics.area import compute_one_sided_areas
from bayesval.studies.curves import align_runs


@dataclass(frozen=True, eq=False)
class AreaOverTime:
    """The result of `area_over_time`, in the output's units.

    The truth is assumed to lie between the prediction minus ``minus`` and the prediction plus
    ``plus``.

    Attributes
    ----------
    area : float
        The sum of ``plus`` and ``minus``. Unless it is modified, this is the area metric.
    plus, minus : float
        The area by which the reference lies above the simulation, and that by which it lies
        below, averaged over time.
    time : ndarray
        The times that were compared.
    plus_by_time, minus_by_time : ndarray
        The two areas at each time.
    """

    area: float
    plus: float
    minus: float
    time: np.ndarray
    plus_by_time: np.ndarray
    minus_by_time: np.ndarray

    @property
    def area_by_time(self) -> np.ndarray:
        """The sum of the two areas at each time."""
        return np.asarray(self.plus_by_time + self.minus_by_time)


def area_over_time(
    reference: RunSource,
    simulation: RunSource,
    *,
    time: ArrayLike | None = None,
    modified: bool = False,
) -> AreaOverTime:
    r"""The area between the two sides' distributions at each time, and its average.

    Parameters
    ----------
    reference, simulation : array_like
        The runs of one channel, in any form that `~bayesval.validate` accepts.
    time : array_like, optional
        The times, if the runs are plain arrays.
    modified : bool, default False
        Whether to widen the areas by the confidence interval of the reference's mean. That
        requires at least two reference runs.

    Returns
    -------
    AreaOverTime
        The ``area``, and its parts ``plus`` and ``minus``.

    Notes
    -----
    Let :math:`Q_r` and :math:`Q_s` be the quantile functions of the reference and the simulation
    at one time. The two parts of the area are

    .. math:: d^\pm = \int_0^1 \max\left(\pm(Q_r(u) - Q_s(u)) + h,\; 0\right) du.

    Here :math:`h` is 0 or, if modified, :math:`t_{0.95,\,n-1} \, s / \sqrt n` for :math:`n`
    reference runs with standard deviation :math:`s`. No safety factor is applied.

    References
    ----------
    The area, after Ferson et al. (2008), and its split, after Voyles and Roy (2015), are derived.
    The average over time, by the trapezoid rule, is a reconstruction. So is :math:`h`, after
    Whiting et al. (2023).

    Examples
    --------
    The simulation is 0.5 too high:

    >>> from bayesval import studies
    >>> scenario = studies.discrepancy("bias", 5)
    >>> reference, simulation = scenario.draw(10)
    >>> areas = studies.area_over_time(reference, simulation, time=scenario.time)
    >>> round(areas.plus, 2), round(areas.minus, 2)
    (0.0, 0.52)
    """
    runs = align_runs(reference, simulation, time)
    margin = _compute_margin(runs.reference) if modified else 0
    plus_by_time, minus_by_time = compute_one_sided_areas(runs.reference, runs.simulation, margin)
    weights = compute_trapezoid_weights(runs.time)
    plus, minus = float(plus_by_time @ weights), float(minus_by_time @ weights)
    return AreaOverTime(plus + minus, plus, minus, runs.time, plus_by_time, minus_by_time)


def compute_modified_area_score(
    reference: np.ndarray, simulation: np.ndarray, time: np.ndarray
) -> np.ndarray:
    """Return the negated mean modified area of runs shaped (..., run, time)."""
    plus, minus = compute_one_sided_areas(reference, simulation, _compute_margin(reference))
    return np.asarray(-(plus + minus) @ compute_trapezoid_weights(time))


def _compute_margin(reference: np.ndarray) -> np.ndarray:
    run_count = reference.shape[-2]
    if run_count < 2:
        raise InputError("reference has 1 run; the modified area metric needs at least 2")
    sd = reference.std(axis=-2, ddof=1, keepdims=True)
    return np.asarray(scipy.special.stdtrit(run_count - 1, 0.95) * sd / np.sqrt(run_count))
