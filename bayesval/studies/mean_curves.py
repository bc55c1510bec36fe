"""The classical measures of the difference between two mean curves."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bayesval.errors import InputError
from bayesval.io.run_source import RunSource
from bayesval.metrics import mean_curves
from bayesval.studies.curves import align_runs


@dataclass(frozen=True)
class SpragueGeers:
    """The result of `sprague_geers`. Each error is 0 for a perfect match.

    Attributes
    ----------
    magnitude : float
        The relative error in magnitude. It is positive if the simulation is too large.
    phase : float
        The error in timing and shape, from 0 to 1.
    combined : float
        The root of the sum of their squares.
    """

    magnitude: float
    phase: float
    combined: float


def theil(reference: RunSource, simulation: RunSource, *, time: ArrayLike | None = None) -> float:
    r"""Theil's inequality coefficient of the mean curves.

    Parameters
    ----------
    reference, simulation : array_like
        The runs of one channel, in any form that `~bayesval.validate` accepts.
    time : array_like, optional
        The times, if the runs are plain arrays.

    Returns
    -------
    float
        From 0, for equal curves, to 1. It changes if one offset is added to both sides.

    Notes
    -----
    For the reference mean curve :math:`r` and the simulated one :math:`s`,

    .. math:: U = \frac{\lVert r - s \rVert}{\lVert r \rVert + \lVert s \rVert},

    where the norm is the root mean square over time. The formula is derived.

    Examples
    --------
    >>> from bayesval import studies
    >>> reference, simulation = [1, 2, 3, 4], [1.1, 1.8, 3.3, 4.4]
    >>> round(studies.theil(reference, simulation), 3)
    0.048
    """
    return float(
        mean_curves.compute_theil(*align_runs(reference, simulation, time).metric_arguments)
    )


def grey_relational_grade(
    reference: RunSource, simulation: RunSource, *, time: ArrayLike | None = None
) -> float:
    r"""Deng's grey relational grade of the mean curves.

    It depends on the shape of the error and not on its size, so any constant offset scores 1.
    To compare simulations, use ``METHODS["grey"].rank``, which puts them on one scale.

    Parameters
    ----------
    reference, simulation : array_like
        The runs of one channel, in any form that `~bayesval.validate` accepts.
    time : array_like, optional
        The times, if the runs are plain arrays.

    Returns
    -------
    float
        At most 1, the value for equal curves.

    Notes
    -----
    Let :math:`\Delta(t)` be the distance between the mean curves, and :math:`\rho = 0.5`. The grade
    is the average over time of

    .. math:: \frac{\Delta_{\min} + \rho \, \Delta_{\max}}{\Delta(t) + \rho \, \Delta_{\max}}.

    The formula is derived.

    Examples
    --------
    >>> from bayesval import studies
    >>> reference, simulation = [1, 2, 3, 4], [1.1, 1.8, 3.3, 4.4]
    >>> round(studies.grey_relational_grade(reference, simulation), 2)
    0.71
    """
    return float(
        mean_curves.compute_grey(*align_runs(reference, simulation, time).metric_arguments)
    )


def sprague_geers(
    reference: RunSource, simulation: RunSource, *, time: ArrayLike | None = None
) -> SpragueGeers:
    r"""The errors in magnitude and in phase between the mean curves.

    Parameters
    ----------
    reference, simulation : array_like
        The runs of one channel, in any form that `~bayesval.validate` accepts.
    time : array_like, optional
        The times, if the runs are plain arrays.

    Returns
    -------
    SpragueGeers
        The ``magnitude`` M, the ``phase`` P and the ``combined`` error C.

    Raises
    ------
    InputError
        If a mean curve is zero throughout.

    Notes
    -----
    For the reference mean curve :math:`r` and the simulated one :math:`s`,

    .. math::

        M = \frac{\lVert s \rVert}{\lVert r \rVert} - 1, \qquad
        P = \frac{1}{\pi} \arccos \frac{r \cdot s}{\lVert r \rVert \, \lVert s \rVert}, \qquad
        C = \sqrt{M^2 + P^2}.

    References
    ----------
    Sprague and Geers (2004). The formulas are derived.

    Examples
    --------
    >>> from bayesval import studies
    >>> reference, simulation = [1, 2, 3, 4], [1.1, 1.8, 3.3, 4.4]
    >>> errors = studies.sprague_geers(reference, simulation)
    >>> round(errors.magnitude, 3), round(errors.phase, 3)
    (0.075, 0.02)
    """
    arguments = align_runs(reference, simulation, time).metric_arguments
    magnitude, phase = map(float, mean_curves.compute_sprague_geers_components(*arguments).values())
    if np.isnan(phase):
        side = "simulation" if arguments[0].mean.any() else "reference"
        raise InputError(f"the mean of {side} is zero at all times, so its phase is undefined")
    return SpragueGeers(magnitude, phase, float(np.hypot(magnitude, phase)))
