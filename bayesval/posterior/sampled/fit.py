"""The draws of one side in one channel, from any sampler, and their diagnostics."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from bayesval.data.noise import estimate_curve_noise
from bayesval.data.signals import compute_local_average
from bayesval.errors import InputError
from bayesval.posterior.sampler.convergence import ConvergenceChecks, check_convergence

type Arrays = dict[str, np.ndarray]  # by variable name

CURVE_NAMES = ("mean", "spread", "noise")
LOG_LIKELIHOOD, NEW_RUN = "log_likelihood", "new_run"

MAX_MISFIT = 5  # standard errors
_MISFIT_ERROR_FLOOR = 1e-3  # as a fraction of the runs' range
_CHECKED_ELEMENT_COUNT = 25  # evenly spaced elements of each variable


@dataclass(frozen=True, eq=False, repr=False)
class SampledFit:
    """The output of a sampler. The first axes of every array are (chain, draw).

    Attributes:
        groups: The variables of each ArviZ group. The posterior has `CURVE_NAMES` over time,
            though "noise" is optional. The log likelihood has one variable, "runs".
        method: A description of the sampler, for the ``method`` attribute in the tree.
        dims: The names of the remaining axes, for the variables that declare them.
    """

    groups: dict[str, Arrays]
    checks: ConvergenceChecks
    method: str
    dims: Mapping[str, Sequence[str | None]] = field(default_factory=dict)


def broadcast_curve_draws(variables: Arrays, time_count: int, label: str) -> Arrays:
    """Return the draws of `CURVE_NAMES` as (chain, draw, time), broadcasting scalar draws."""
    curves = {name: variables[name] for name in CURVE_NAMES if name in variables}
    for name, draws in curves.items():
        if draws.shape[2:] not in ((), (1,), (time_count,)):
            raise InputError(
                f"{label}: {name} must have a value for each of the {time_count:,} times that are "
                f"compared, but each draw has the shape {draws.shape[2:]}"
            )
        if not np.isfinite(draws).all() or (name != "mean" and draws.min() < 0):
            raise InputError(
                f"{label}: {name} must be finite{'' if name == 'mean' else ' and not negative'}"
            )
    return {
        name: np.broadcast_to(np.atleast_3d(draws), (*draws.shape[:2], time_count))
        for name, draws in curves.items()
    }


def check_fit_convergence(variables: Iterable[np.ndarray], stats: Arrays) -> ConvergenceChecks:
    """Check the elements of ``variables`` that vary. A statistic absent from ``stats`` passes."""
    draws = np.concatenate([_select_checked_elements(variable) for variable in variables], axis=-1)
    varies = np.ptp(draws, axis=(0, 1)) > 0
    defaults = dict.fromkeys(
        ("diverging", "reached_max_treedepth"), np.zeros(draws.shape[:2], bool)
    )
    return check_convergence(draws[..., varies] if varies.any() else draws, defaults | stats)


def _select_checked_elements(draws: np.ndarray) -> np.ndarray:
    """Return evenly spaced elements of a variable, and the three whose half-chains differ most."""
    flat = draws.reshape(*draws.shape[:2], -1)
    half_chains = [half for chain in flat for half in np.array_split(chain, 2)]
    within = np.min([half.std(axis=0) for half in half_chains], axis=0)
    between = np.ptp([half.mean(axis=0) for half in half_chains], axis=0)
    worst = np.argsort(-between / (within + 1e-9 * between + 1e-300))[:3]
    size = flat.shape[2]
    return flat[..., np.union1d(worst, np.arange(0, size, 1 + size // _CHECKED_ELEMENT_COUNT))]


def compute_misfit(mean_draws: np.ndarray, runs: np.ndarray, time: np.ndarray) -> float:
    """Return the largest difference of the posterior and sample means, in its standard errors."""
    draws, average, run_count = mean_draws.reshape(-1, len(time)), runs.mean(axis=0), len(runs)
    pointwise = runs.var(axis=0, ddof=1) if run_count > 1 else estimate_curve_noise(average, time)
    run_variance = np.maximum(pointwise, compute_local_average(pointwise, time))
    variance = (
        run_variance / run_count + draws.var(axis=0) + (_MISFIT_ERROR_FLOOR * np.ptp(runs)) ** 2
    )
    return float((np.abs(draws.mean(axis=0) - average) / np.sqrt(variance + 1e-300)).max())
