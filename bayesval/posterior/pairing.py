"""The posteriors of paired runs, where run k of each side belongs to specimen k."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesval.data.aligned_data import AlignedData
from bayesval.data.signals import advance_curves
from bayesval.posterior.student.posterior import RunPosterior, draw_t_weights, fit_run_posterior


def align_pairs(data: AlignedData) -> tuple[AlignedData, np.ndarray | None]:
    """Shift both runs of each pair by the reference run's delay, preserving their difference.

    ``data`` has one channel. The shifts are None if the runs need no alignment.
    """
    shifts = fit_run_posterior(
        data.reference.values[..., 0], data.time, 2, np.random.default_rng(0)
    ).shifts
    if shifts is None:
        return data, None
    reference, simulation = (
        replace(side, values=advance_curves(side.values[..., 0], data.time, shifts)[..., None])
        for side in (data.reference, data.simulation)
    )
    return replace(data, reference=reference, simulation=simulation), shifts


def add_specimen_effects(
    posteriors: Sequence[RunPosterior], data: AlignedData, rng: np.random.Generator
) -> Sequence[RunPosterior]:
    """Add the same draws of the specimens' effects to both means, so the difference is unchanged.

    ``data`` has one channel, and ``posteriors`` were fitted to its unpaired form.
    """
    if posteriors[0].run_count <= 1:
        return posteriors
    simulation = data.simulation.values[..., 0]
    effects = simulation - simulation.mean(axis=0)
    reference, pair_count = posteriors[0], len(simulation)
    # Reuse the reference's weights if it has one per run, to keep its correlation with `effects`.
    weights = reference.weights[:, :pair_count]
    if not reference.run_count == weights.shape[1] == pair_count:
        weights, _ = draw_t_weights(pair_count, reference.draw_count, rng)
    return [posterior.add_deviations(effects, weights) for posterior in posteriors]
