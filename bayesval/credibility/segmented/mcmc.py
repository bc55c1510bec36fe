"""Sample every segment's hyperparameters, and compare the two sides at each draw."""

import gc
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from bayesval import size_limits
from bayesval.credibility.gp.diagonal import DiagonalBatch
from bayesval.credibility.gp.spectrum import KernelSpectrum, Moments
from bayesval.credibility.segmented.model import MapFit, SegmentGP, apply_functions
from bayesval.data.aligned_data import SIDES, AlignedData
from bayesval.data.curves import CurveFunction
from bayesval.posterior.sampler.nuts import SamplerOptions
from bayesval.progress import open_progress_bar

SAMPLE_DIMS = ("chain", "draw")
FIT_DIMS = ("side", "segment", "channel")

_LATTICE_DENSITY = 256  # nodes for each unit of log ℓ
_BATCH_VALUES = 1_000_000  # draws × times predicted together


def sample_hyperparameters(
    data: AlignedData, model: SegmentGP, fit: MapFit, functions: dict[str, CurveFunction]
) -> xr.Dataset:
    """Return hyperparameter draws, ``functions`` at each, sample statistics and diagnostics."""
    options, fit_shape = model.options, fit.theta.shape[:-1]
    sample_shape = options.chains, options.draws
    size_limits.require_at_most(
        size_limits.SAMPLED_VALUES,
        options.chains * options.draws * fit_shape[1] * fit_shape[2],
        "MCMC draws × segments × channels",
        "request fewer draws, or use a longer window",
    )
    theta = np.empty((*sample_shape, *fit_shape, 3))
    values = np.empty((*sample_shape, *fit_shape[1:], len(functions)))
    statistics: dict[str, np.ndarray] = {}
    sampler_options = SamplerOptions(
        options.chains, options.draws, options.tune, options.target_accept
    )
    with _disable_garbage_collection():
        import nutpie  # noqa: F401

        from bayesval.credibility.gp.sampling import sample_posterior

    with (
        open_progress_bar("MCMC", math.prod(fit_shape), options.progressbar) as advance_progress,
        threadpool_limits(1, "blas"),  # BLAS threads change the rounding, and so the draws
    ):
        for (segment, channel), spectrum, moments in model.iter_moments(data, fit):
            for side in 0, 1:
                theta[:, :, side, segment, channel], fit_statistics = sample_posterior(
                    spectrum,
                    moments.select_fits(np.array([side])),
                    options.priors,
                    sampler_options,
                    options.make_rng("mcmc", side, segment, channel),
                    advance_progress,
                )
                for name, value in fit_statistics.items():
                    if name not in statistics:
                        statistics[name] = np.empty((*value.shape, *fit_shape), value.dtype)
                    statistics[name][..., side, segment, channel] = value
            channel_model = replace(model, imputes_variance=model.imputes_variance[:, [channel]])
            draws = round_to_lattice(theta[:, :, :, segment, channel])
            values[:, :, segment, channel] = _evaluate_draws(
                channel_model, functions, spectrum, moments, draws
            )

    variables = model.to_user_units(theta, data.time, fit) | statistics
    return xr.Dataset(
        {
            name: ((*SAMPLE_DIMS, *FIT_DIMS)[-array.ndim :], array)
            for name, array in variables.items()
        }
        | {
            name: ((*SAMPLE_DIMS, *FIT_DIMS[1:]), values[..., k])
            for k, name in enumerate(functions)
        },
        dict(zip(SAMPLE_DIMS, map(np.arange, sample_shape), strict=True))
        | get_fit_coords(data, model),
    )


def get_fit_coords(data: AlignedData, model: SegmentGP) -> dict[str, np.ndarray | list[str]]:
    """Return the coordinates of the dimensions in `FIT_DIMS`."""
    segments = np.arange(len(model.edges) - 1)
    return {"side": list(SIDES), "segment": segments, "channel": list(data.channels)}


def round_to_lattice(theta: np.ndarray) -> np.ndarray:
    """Round ℓ, by at most 0.2%, so that the draws in ``theta`` share eigendecompositions."""
    log_length = np.round(theta[..., :1] * _LATTICE_DENSITY) / _LATTICE_DENSITY
    return np.concatenate([log_length, theta[..., 1:]], axis=-1)


@contextmanager
def _disable_garbage_collection() -> Iterator[None]:
    """Speed up an import, which allocates many objects and frees few."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _evaluate_draws(
    model: SegmentGP,
    functions: dict[str, CurveFunction],
    spectrum: KernelSpectrum,
    moments: Moments,
    theta: np.ndarray,
) -> np.ndarray:
    """Return ``functions`` of one segment and channel at ``theta``, (chain, draw, side, 3)."""
    draws, values = theta.reshape(-1, 2, 3), []
    for chunk in np.array_split(draws, 1 + len(draws) * len(spectrum.x) // _BATCH_VALUES):
        curves = model.predict_curves(
            DiagonalBatch(spectrum, moments.select_fits(np.repeat([0, 1], len(chunk)))),
            chunk.swapaxes(0, 1).reshape(-1, 3),
            np.arange(2 * len(chunk)).reshape(2, -1, 1),
        )
        values.append(apply_functions(list(functions.values()), curves, spectrum.x))
    return np.concatenate(values).reshape(*theta.shape[:2], -1)
