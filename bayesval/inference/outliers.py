"""Detection of an outlier run on each side, and its influence on the diagnosis."""

from typing import NamedTuple

import numpy as np

from bayesval.data.noise import estimate_residual_noise
from bayesval.data.signals import ROUNDING_TOLERANCE, compute_rms
from bayesval.data.time_weights import compute_trapezoid_weights
from bayesval.inference.comparison import PosteriorComparison
from bayesval.inference.diagnosis import find_causes
from bayesval.posterior.student.posterior import fit_run_posterior

_ALPHA = 0.01  # per side, in the worst case, where the runs' covariance has rank 1


class Outlier(NamedTuple):
    """A run's index, and its rms distance from the other runs' mean, in their rms sd."""

    run_index: int
    distance: float


class OutlierInfluence(NamedTuple):
    """An `Outlier` of the "reference" or the "simulation", and the effect of excluding it.

    Attributes:
        rms_errors: The rms error with the run, and without it.
        changes_diagnosis: Whether the kinds or the signs of the causes change without it.
    """

    side: str
    run_index: int
    distance: float
    rms_errors: tuple[float, float]
    changes_diagnosis: bool


def compute_outlier_influence(
    reference: np.ndarray,
    simulation: np.ndarray,
    time: np.ndarray,
    *,
    align: bool = True,
) -> tuple[OutlierInfluence, ...]:
    """Return each side's outlier run, if any. The arrays hold one channel: (run, time)."""

    def diagnose_runs(sides: dict[str, np.ndarray]) -> tuple[float, set[tuple[str, bool]]]:
        """Return the rms error, and each cause's kind and whether the simulation is too high."""
        rng = np.random.default_rng(0)
        r, s = (fit_run_posterior(runs, time, 512, rng, align) for runs in sides.values())
        comparison = PosteriorComparison(r, s, time)
        rms_error = compute_rms(s.estimate.mean - r.estimate.mean, comparison.time_weights)
        return float(rms_error[0]), {
            (cause.kind, cause.size > (1 if cause.kind in ("noise", "spread") else 0))
            for cause in find_causes(comparison)
        }

    sides = {"reference": reference, "simulation": simulation}
    outliers = {
        side: outlier for side, runs in sides.items() if (outlier := find_outlier(runs, time))
    }
    if not outliers:
        return ()
    error, causes = diagnose_runs(sides)
    influences = []
    for side, (run_index, distance) in outliers.items():
        reduced_error, reduced_causes = diagnose_runs(
            sides | {side: np.delete(sides[side], run_index, axis=0)}
        )
        influences.append(
            OutlierInfluence(
                side, run_index, distance, (error, reduced_error), reduced_causes != causes
            )
        )
    return tuple(influences)


def find_outlier(runs: np.ndarray, time: np.ndarray) -> Outlier | None:
    """Return the run furthest from the mean, if it lies outside the others' prediction limit.

    Return None for fewer than 3 ``runs``.
    """
    from scipy.special import stdtrit

    run_count, weights = len(runs), compute_trapezoid_weights(time)
    if run_count < 3:
        return None
    run_index = int(compute_rms(runs - runs.mean(axis=0), weights).argmax())
    other_runs = np.delete(runs, run_index, axis=0)
    mean, variance = other_runs.mean(axis=0), other_runs.var(axis=0, ddof=1) @ weights
    squared_distance = (runs[run_index] - mean) ** 2 @ weights
    prediction_factor = run_count / (run_count - 1)
    if (
        variance <= (ROUNDING_TOLERANCE * compute_rms(mean, weights)) ** 2
        or squared_distance <= 3**2 * variance * prediction_factor
    ):
        return None  # the second bound is the minimum of `limit`, at `noise == variance`
    noise = min(estimate_residual_noise(other_runs - mean, time).mean(axis=0) @ weights, variance)
    # The spread has `run_count - 2` degrees of freedom, and the noise has many. The floor of 6
    # allows for skewed scatter, and the cap of 60 lets 3 runs detect a gross error.
    critical_value = np.clip(-stdtrit(run_count - 2, _ALPHA / (2 * run_count)), 6, 60)
    limit = (critical_value**2 * (variance - noise) + 3**2 * noise) * prediction_factor
    distance = float(np.sqrt(squared_distance / variance))
    return Outlier(run_index, distance) if squared_distance > limit else None
