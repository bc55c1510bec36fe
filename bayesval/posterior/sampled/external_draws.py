"""Posterior draws from an external sampler, such as Stan or NumPyro."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesval import size_limits
from bayesval.data.aligned_data import AlignedData
from bayesval.errors import InputError
from bayesval.posterior.sampled.fit import (
    CURVE_NAMES,
    LOG_LIKELIHOOD,
    Arrays,
    SampledFit,
    broadcast_curve_draws,
    check_fit_convergence,
)

_MIN_DRAW_COUNT = 20
# ArviZ's name of a sample statistic, by each accepted name.
_STATISTIC_NAMES = {
    "diverging": "diverging",
    "reached_max_treedepth": "reached_max_treedepth",
    "maxdepth_reached": "reached_max_treedepth",  # nutpie
}


def read_draws(source: Mapping[str, Any], data: AlignedData, side: str) -> Arrays:
    """Return the curves as (chain, draw, time, channel), with any log likelihood and statistics.

    ``source`` maps variable names to draws, or is an ArviZ tree with a ``posterior`` group.
    """
    label, channel_count = f"the {side}'s draws", len(data.channels)
    posterior, run_count = source.get("posterior", source), len(getattr(data, side).values)
    if missing := [name for name in CURVE_NAMES[:2] if name not in posterior]:
        raise InputError(f"{label} have no variable named {missing[0]}")
    mean_shape = np.shape(posterior["mean"])
    axes = ["time"] if channel_count == 1 else ["time", f"{channel_count} channels"]
    sample_ndim = len(mean_shape) - len(axes)
    if sample_ndim not in (1, 2) or (channel_count > 1 and mean_shape[-1] != channel_count):
        raise InputError(
            f"{label}: mean must be shaped (chain, draw, {', '.join(axes)}) or "
            f"(draw, {', '.join(axes)}), not {mean_shape}"
        )
    variables = {
        name: posterior[name] for name in (*CURVE_NAMES, LOG_LIKELIHOOD) if name in posterior
    }
    if "posterior" in source and LOG_LIKELIHOOD in source:
        terms = [variable.to_numpy() for variable in source[LOG_LIKELIHOOD].data_vars.values()]
        if terms and all(term.shape[2:3] == (run_count,) for term in terms):
            variables[LOG_LIKELIHOOD] = sum(t.reshape(*t.shape[:3], -1).sum(-1) for t in terms)
    stats = source.get("sample_stats", source)
    variables |= {name: stats[alias] for alias, name in _STATISTIC_NAMES.items() if alias in stats}
    coordinate = getattr(posterior["mean"], "coords", {}).get("time")
    if coordinate is not None and not _is_valid_time_coordinate(coordinate.to_numpy(), data.time):
        raise InputError(f"{label} have a time coordinate that differs from the compared times")

    for name, draws in variables.items():
        size_limits.require_at_most(
            size_limits.DRAWN_VALUES,
            np.size(draws),
            f"values of {name} in {label}",
            "thin the draws",
        )
    arrays = {
        name: np.array(draws, float) if sample_ndim == 2 else np.array(draws, float)[None]
        for name, draws in variables.items()
    }
    sample_shapes = {name: draws.shape[:2] for name, draws in arrays.items()}
    if sample_shapes["mean"][1] < _MIN_DRAW_COUNT or len(set(sample_shapes.values())) > 1:
        raise InputError(
            f"{label}: all variables must have the same (chain, draw) shape, with at least "
            f"{_MIN_DRAW_COUNT} draws, not {sample_shapes}"
        )
    if (log_likelihood := arrays.get(LOG_LIKELIHOOD)) is not None and (
        log_likelihood.shape[2:] != (run_count,) or np.isnan(log_likelihood).any()
    ):
        raise InputError(f"{label}: each draw needs a log_likelihood for each of {run_count} runs")
    for name in arrays.keys() & CURVE_NAMES:
        if channel_count == 1:
            arrays[name] = arrays[name][..., None]
        elif arrays[name].shape[2:][-1:] != (channel_count,):
            raise InputError(
                f"{label}: the last axis of {name} must be the {channel_count} channels"
            )
    return arrays


def build_external_fit(
    arrays: Arrays, channel_index: int, time_count: int, side: str, chains: int, draws: int
) -> SampledFit:
    """Return one channel of `read_draws`, truncated to ``chains`` and ``draws``.

    The convergence checks cover all the draws, including those that truncation discards.
    """
    curves = {name: arrays[name][..., channel_index] for name in CURVE_NAMES if name in arrays}
    groups = {"posterior": broadcast_curve_draws(curves, time_count, f"the {side}'s draws")}
    if not np.ptp(curves["mean"], axis=(0, 1)).any():
        raise InputError(f"model[{side!r}]['mean'] has zero variance; expected posterior draws")
    if stats := {name: arrays[name] > 0 for name in _STATISTIC_NAMES if name in arrays}:
        groups["sample_stats"] = stats
    if LOG_LIKELIHOOD in arrays:
        groups[LOG_LIKELIHOOD] = {"runs": arrays[LOG_LIKELIHOOD]}
    return SampledFit(
        groups={
            group: {name: values[:chains, :draws] for name, values in variables.items()}
            for group, variables in groups.items()
        },
        checks=check_fit_convergence(groups["posterior"].values(), stats),
        method="passed in, from a sampler outside bayesval",
    )


def _is_valid_time_coordinate(coordinate: np.ndarray, time: np.ndarray) -> bool:
    """Return False if a numeric ``coordinate`` is neither ``time`` nor consecutive integers."""
    if coordinate.dtype.kind not in "iuf" or len(coordinate) != len(time):
        return True  # `broadcast_curve_draws` reports a length mismatch
    is_index = coordinate.dtype.kind != "f" and (np.diff(coordinate) == 1).all()
    return bool(is_index or np.abs(coordinate - time).max() <= np.diff(time).min() / 10)
