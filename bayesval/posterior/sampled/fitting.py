"""Sample the model of each side and channel, and assemble the draws into ArviZ groups."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np
import xarray as xr

from bayesval import size_limits
from bayesval.data.aligned_data import SIDES, AlignedData
from bayesval.data.spread import has_spread
from bayesval.errors import InputError
from bayesval.messages import Option
from bayesval.options import Options
from bayesval.posterior.sampled.external_draws import build_external_fit, read_draws
from bayesval.posterior.sampled.fit import CURVE_NAMES, LOG_LIKELIHOOD, SampledFit, compute_misfit
from bayesval.posterior.sampled.samples import PosteriorSamples
from bayesval.posterior.sampled.specification import ModelSpecification
from bayesval.posterior.sampler.convergence import ConvergenceChecks
from bayesval.posterior.sampler.nuts import SamplerOptions

type _Fits = dict[tuple[str, int], SampledFit]  # by side and channel index

_MAX_TREE_DEPTH = 10
_UNSAMPLED_CHECKS = ConvergenceChecks(True, np.nan, np.nan, np.nan, 0, 0.0, 0.0)


def sample_model(
    data: AlignedData, options: Options, name: str, cache: dict[Hashable, SampledFit]
) -> tuple[Options, PosteriorSamples]:
    """Sample ``options.model`` for the simulation ``name``.

    The returned options hold no draws. External draws determine their ``chains`` and ``draws``.
    ``cache`` holds the reference's fits, so that all candidates of a ranking share them.
    """
    assert options.model is not None
    specification, time_count = options.model, len(data.time)
    external = {
        side: read_draws(specification.sides[side], data, side)
        for side in SIDES
        if specification.has_draws(side)
    }
    shapes = [arrays["mean"].shape[:2] for arrays in external.values()]
    chains, draws = np.min(shapes, axis=0).tolist() if shapes else (options.chains, options.draws)
    without_draws = specification.drop_draws()
    options = replace(options, model=without_draws, chains=chains, draws=draws)
    fit_keys = list(_iterate_fit_keys(data, specification))
    size_limits.require_at_most(
        size_limits.DRAWN_VALUES,
        chains * draws * time_count * len(fit_keys),
        "draws × times × channels × sides of a sampled model",
        t"reduce {Option('draws')} or shorten {Option('span')}",
    )
    fits: _Fits = {}
    for side, k in fit_keys:
        stream = side if side == SIDES[0] else f"{side} {name}"
        key = stream, k, data.time.tobytes(), data.values[0][..., k].tobytes()
        if side in external:
            cache[key] = build_external_fit(external[side], k, time_count, side, chains, draws)
            external[side].pop(LOG_LIKELIHOOD, None)  # it covers all channels, so count it once
        elif key not in cache:
            cache[key] = sample_side(data, side, k, options, stream)
        fits[side, k] = cache[key] if side == SIDES[0] else cache.pop(key)
    return options, PosteriorSamples(
        specification=without_draws,
        data=data,
        groups=_build_groups(fits, data),
        checks=_tabulate_checks(fits, data),
        order=options.make_rng("order").permutation(chains * draws),
    )


def sample_side(
    data: AlignedData,
    side: str,
    channel_index: int,
    options: Options,
    stream: str,
    omitted_run: int | None = None,
) -> SampledFit:
    """Sample ``options.model`` for one side and channel, optionally without one run."""
    assert options.model is not None
    model, runs = options.model.build_pymc_model(data, side, channel_index), getattr(data, side)
    from bayesval.posterior.sampled.sampling import sample_pymc_model

    label = f"Sampling the {side}"
    if omitted_run is not None:
        label += f" without run {omitted_run + 1} of {len(runs.names)}"
    return sample_pymc_model(
        model,
        runs.values[..., channel_index],
        SamplerOptions(
            options.chains, options.draws, options.tune, options.target_accept, _MAX_TREE_DEPTH
        ),
        options.make_rng(f"model of {stream}", channel_index),
        label if options.progressbar else None,
        omitted_run,
    )


def _iterate_fit_keys(
    data: AlignedData, specification: ModelSpecification
) -> Iterator[tuple[str, int]]:
    """Yield each (side, channel index) to sample. Identical runs are treated as exact.

    A side with identical runs in every channel is still sampled if it is the reference, or if it
    has external draws.
    """
    for side, runs in zip(SIDES, data.values, strict=True):
        is_sampled = has_spread(runs)
        if not is_sampled.any() and (side == SIDES[0] or specification.has_draws(side)):
            is_sampled = np.ones_like(is_sampled)
        if is_sampled.any() and side not in specification.sides:
            raise InputError(f"model has no entry for the {side}")
        yield from ((side, k) for k in np.flatnonzero(is_sampled).tolist())


def _build_groups(fits: _Fits, data: AlignedData) -> dict[str, xr.Dataset]:
    """Return the ArviZ groups, with the side as a prefix and the channel as the last axis."""
    groups: defaultdict[str, dict[str, xr.DataArray]] = defaultdict(dict)
    for side in SIDES:
        side_fits = {k: fit for (fit_side, k), fit in fits.items() if fit_side == side}
        # The longest description is that of a retry, if any channel needed one.
        method = max((fit.method for fit in side_fits.values()), key=len, default="")
        fit_by_variable = {
            (group, name): fit
            for fit in side_fits.values()
            for group, variables in fit.groups.items()
            for name in variables
        }
        for (group, name), fit in fit_by_variable.items():
            by_channel = {
                k: channel_fit.groups[group][name]
                for k, channel_fit in side_fits.items()
                if name in channel_fit.groups.get(group, {})
            }
            if group == LOG_LIKELIHOOD:  # of whole runs, so summed over the channels
                key, values, dims = side, np.sum([*by_channel.values()], axis=0), [f"{side}_run"]
            else:
                key, values = f"{side}_{name}", _stack_channels(by_channel, len(data.channels))
                dims = [*_get_dims(side, name, fit, values.shape[2:-1], len(data.time)), "channel"]
            groups[group][key] = xr.DataArray(
                values,
                dims=["chain", "draw", *dims],
                attrs={"method": "drawn forward from the prior" if group == "prior" else method},
            )
    return {group: xr.Dataset(variables) for group, variables in groups.items()}


def _stack_channels(by_channel: dict[int, np.ndarray], channel_count: int) -> np.ndarray:
    """Stack arrays on a last axis, padded with NaN, or with 0 for integers and booleans."""
    first = next(iter(by_channel.values()))
    if channel_count == 1:
        return np.ascontiguousarray(first)[..., None]
    shape = np.max([values.shape for values in by_channel.values()], axis=0)
    stacked = np.full(
        (*shape, channel_count), np.nan if first.dtype.kind == "f" else 0, first.dtype
    )
    for k, values in by_channel.items():
        stacked[..., k][tuple(map(slice, values.shape))] = values
    return stacked


def _get_dims(
    side: str, name: str, fit: SampledFit, shape: tuple[int, ...], time_count: int
) -> list[str]:
    """Return the names of the axes in ``shape``. The sides share only "time"."""
    declared = ("time",) if name in CURVE_NAMES else fit.dims.get(name, ())
    dims = declared if len(declared) == len(shape) else [None] * len(shape)
    return [
        "time" if (dim, size) == ("time", time_count) else f"{side}_{dim or f'{name}_dim_{k}'}"
        for k, (dim, size) in enumerate(zip(dims, shape, strict=True))
    ]


def _tabulate_checks(fits: _Fits, data: AlignedData) -> xr.Dataset:
    """Return the convergence checks and the misfit by side and channel."""
    rows = [
        {"sampled": True}
        | fit.checks._asdict()
        | {"misfit": compute_misfit(fit.groups["posterior"]["mean"], runs[..., k], data.time)}
        if (fit := fits.get((side, k)))
        else {"sampled": False} | _UNSAMPLED_CHECKS._asdict() | {"misfit": 0.0}
        for side, runs in zip(SIDES, data.values, strict=True)
        for k in range(len(data.channels))
    ]
    return xr.Dataset(
        {
            name: (("side", "channel"), np.reshape([row[name] for row in rows], (2, -1)))
            for name in rows[0]
            if name != "quadrature_z"  # only the paper's GP has a quadrature
        },
        {"side": list(SIDES), "channel": list(data.channels)},
    )
