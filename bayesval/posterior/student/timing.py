"""Align runs to their mean timing, if timing jitter attenuates their mean."""

from typing import NamedTuple

import numpy as np

from bayesval.data.signals import (
    advance_curves,
    compute_added_squared_error,
    compute_overlap_mask,
    find_delay,
    split_into_batches,
    subtract_time_average,
)
from bayesval.data.time_weights import compute_trapezoid_weights

_MIN_ATTENUATION = 0.005  # runs with a smaller `attenuation_fraction` are not aligned


class Alignment(NamedTuple):
    """Runs at their mean timing.

    Attributes:
        runs: The shifted runs. Samples shifted in from outside the record are the others' mean.
        shifts: Each run's delay relative to the mean timing.
        attenuation_fraction: The fraction of the aligned mean's variance over time that the
            unaligned mean lacks.
    """

    runs: np.ndarray
    shifts: np.ndarray
    attenuation_fraction: float


def align_runs(runs: np.ndarray, time: np.ndarray, noise_variance: float) -> Alignment | None:
    """Return the aligned runs, or None unless one shift per run corrects an attenuated mean."""
    weights = compute_trapezoid_weights(time)
    run_powers = subtract_time_average(runs, weights) ** 2 @ weights
    unaligned_power = subtract_time_average(runs.mean(axis=0), weights) ** 2 @ weights
    if len(time) < 16 or unaligned_power >= (1 - _MIN_ATTENUATION) * (
        run_powers.mean() - noise_variance
    ):
        return None

    template = runs[np.argsort(run_powers)[len(runs) // 2]]  # a single run is not attenuated
    batches = split_into_batches(*runs.shape)
    for _ in range(2):
        shifts = np.concatenate([find_delay(template, runs[batch], time) for batch in batches])
        shifts -= shifts.mean()
        aligned = np.concatenate([advance_curves(runs[b], time, shifts[b]) for b in batches])
        in_record = compute_overlap_mask(time, shifts)
        in_record |= ~in_record.any(axis=0)
        template = aligned.mean(axis=0, where=in_record)
    aligned = np.where(in_record, aligned, template)

    centred_template = subtract_time_average(template, weights)
    aligned_power = centred_template**2 @ weights
    if unaligned_power >= (1 - _MIN_ATTENUATION) * aligned_power:
        return None
    # Offsets and gains are regressed out, because a shift is not meant to correct them.
    gains = (aligned @ (weights * centred_template) / aligned_power)[:, None]
    offsets = (aligned @ weights)[:, None] - gains * (template @ weights)
    variance_before, variance_after = (
        (curves - offsets - gains * template).var(axis=0, ddof=1) for curves in (runs, aligned)
    )
    explained = (variance_before - variance_after) @ weights
    unexplained = variance_after @ weights - noise_variance
    # Shifts must explain most of the variance, and more than overfitting the noise could. They
    # must not align one event by misaligning another, as with equal starts and unequal ends.
    if (
        explained > max(3 * unexplained, noise_variance * max(0.5, 20 / len(time)))
        and unexplained < aligned_power / 10
        and compute_added_squared_error(runs.var(axis=0, ddof=1), variance_after, time)
        < explained / 100
    ):
        return Alignment(aligned, shifts, float(1 - unaligned_power / aligned_power))
    return None
