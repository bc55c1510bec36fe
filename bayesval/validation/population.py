"""The paper's formulas for the population of runs, at each draw of its true mean and spread."""

from collections.abc import Sequence

import numpy as np

from bayesval.credibility.consistency import compute_band_half_width, get_component_functions
from bayesval.credibility.gp.priors import NOISE_FLOOR
from bayesval.data.aligned_data import AlignedData
from bayesval.data.curves import CurveBatch, CurveDraws
from bayesval.data.signals import split_into_batches
from bayesval.posterior.models.interface import CurveModel


def compute_population_draws(data: AlignedData, model: CurveModel, edges: np.ndarray) -> np.ndarray:
    """Return the score's components at each draw: (chain, draw, segment, channel, component)."""
    channel_components = []
    for channel_index in range(len(data.channels)):
        posteriors = model.fit_posteriors(data, channel_index)
        # As in the paper's score, a side without scatter takes the width of the other's band.
        sources = [
            side if model.has_scatter(data, side, channel_index) else 1 - side for side in (0, 1)
        ]
        batch_components = []
        for batch in split_into_batches(posteriors.reference.draw_count, len(data.time)):
            draws = [posterior.draw_curves(batch) for posterior in posteriors]
            sides = [
                CurveDraws(curves.mean, draws[source].spread, draws[source].noise)
                for curves, source in zip(draws, sources, strict=True)
            ]
            batch_components.append(
                compute_population_components(sides, data.time, edges, model.options.band)
            )
        channel_components.append(np.concatenate(batch_components))
    return model.reshape_draws(np.stack(channel_components, axis=-2))


def compute_population_components(
    sides: Sequence[CurveBatch], time: np.ndarray, edges: np.ndarray, band: float
) -> np.ndarray:
    """Return the components for a batch of both sides' true curves: (draw, segment, component).

    The paper normalises by the extremes of the runs, which diverge as runs are added. This
    function normalises by the extremes of the two bands.
    """
    means = np.array([side.mean for side in sides])
    sds = np.array([np.hypot(side.spread, np.nan_to_num(side.noise)) for side in sides])
    half_width = compute_band_half_width(CurveDraws(means, sds, np.zeros(1)), band)
    origin = (means - half_width).min(axis=(0, 2))[:, None]
    span = (means + half_width).max(axis=(0, 2))[:, None] - origin
    span[span == 0] = 1
    means, sds = (means - origin) / span, np.maximum(sds / span, NOISE_FLOOR)
    components = []
    for segment in map(slice, edges[:-1], edges[1:], strict=True):
        reference, simulation = (
            CurveDraws(means[side, :, segment], sds[side, :, segment], np.zeros(1))
            for side in (0, 1)
        )
        components.append(
            [
                function(reference, simulation, time[segment])
                for function in get_component_functions(band)
            ]
        )
    return np.moveaxis(np.array(components), -1, 0)
