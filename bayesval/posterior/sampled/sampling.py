"""NUTS on one side's PyMC model, with convergence checks and one retry."""

import warnings
from collections import defaultdict
from collections.abc import Callable
from itertools import islice

import numpy as np
from numba.core.errors import NumbaWarning
from threadpoolctl import threadpool_limits

from bayesval import size_limits
from bayesval.errors import InputError
from bayesval.messages import Option
from bayesval.posterior.sampled.fit import (
    CURVE_NAMES,
    LOG_LIKELIHOOD,
    Arrays,
    SampledFit,
    broadcast_curve_draws,
    check_fit_convergence,
)
from bayesval.posterior.sampled.graphs import CompiledFunction, ModelFunctions
from bayesval.posterior.sampler.libraries import Tensor, pm, use_deterministic_compilation
from bayesval.posterior.sampler.nuts import RETRY_THINNING, SamplerOptions, sample_nuts
from bayesval.progress import open_progress_bar

_PRIOR_DRAW_COUNT = 500
_JITTERED_POINT_COUNT = 100  # candidates for the chains' initial points


def sample_pymc_model(
    model: pm.Model,
    runs: np.ndarray,
    options: SamplerOptions,
    rng: np.random.Generator,
    progress_label: str | None,
    omitted_run: int | None = None,
) -> SampledFit:
    """Sample a model of ``runs``. A ``progress_label`` of None disables the progress bars."""
    functions, shows_progress = ModelFunctions(model, runs), progress_label is not None
    size_limits.require_at_most(
        size_limits.DRAWN_VALUES,
        options.chains * (options.tune + options.draws) * len(functions.initial_point),
        "draws × the model's free parameters",
        t"reduce {Option('draws')} or marginalise variables",
    )
    # Each chain has its own thread. PyTensor installs its filters for Numba's warnings during the
    # first compilation, where `catch_warnings` discards them.
    with (
        threadpool_limits(1, "blas"),
        warnings.catch_warnings(action="ignore", category=NumbaWarning),
    ):
        with open_progress_bar("Compiling the model (cached for reuse)", None, shows_progress):
            log_density = functions.compile_log_density(omitted_run)
            record_draws = make_recorder(functions, rng)
            starts = find_initial_points(log_density, functions.initial_point, options.chains, rng)
            record_draws(starts[None, :1])  # raises for invalid curves before the slow sampling
        attempt, method = options, "NUTS"
        for thinning in 1, RETRY_THINNING:
            with open_progress_bar(
                f"{progress_label}{', again' if thinning > 1 else ''}",
                attempt.chains * (attempt.tune + attempt.draws),
                shows_progress,
            ) as advance:
                points, stats = sample_nuts(log_density, starts, attempt, rng, advance)
            # Check every free parameter: one can fail to mix while the curves appear converged.
            checks = check_fit_convergence(np.moveaxis(points, 2, 0), stats)
            if checks.converged:
                break
            attempt = options.make_retry_options()
            method = f"NUTS, at a second attempt, thinned by {RETRY_THINNING}"
            if not checks.divergences:  # a smaller step size would only cost time
                attempt = attempt._replace(target_accept=options.target_accept)
        groups = record_draws(np.ascontiguousarray(points[:, ::thinning]))
    groups["sample_stats"] = {name: values[:, ::thinning] for name, values in stats.items()}
    if omitted_run is None and (prior := _draw_prior(functions.sampled_variables, rng)):
        groups["prior"] = prior
    return SampledFit(groups, checks, method, dict(model.named_vars_to_dims))


def find_initial_points(
    log_density: CompiledFunction, default: np.ndarray, chains: int, rng: np.random.Generator
) -> np.ndarray:
    """Return up to ``chains`` points where ``log_density`` and its gradient are finite.

    The candidates are ``default`` with PyMC's uniform jitter, and finally ``default`` itself.
    """
    candidates = [*default + rng.uniform(-1, 1, (_JITTERED_POINT_COUNT, len(default))), default]
    finite = (p for p in candidates if all(np.isfinite(output).all() for output in log_density(p)))
    if not (points := list(islice(finite, chains))):
        raise InputError(
            "the model's density is not finite at its initial point; try model.debug()"
        )
    return np.array(points)


def make_recorder(
    functions: ModelFunctions, rng: np.random.Generator
) -> Callable[[np.ndarray], dict[str, Arrays]]:
    """Return a function from points, (chain, draw, dimension), to `SampledFit.groups`."""
    keys, forward_variables, function = functions.compile_recorder()
    run_count, time_count = functions.runs.shape
    required_names = {*(rv.name for rv in functions.sampled_variables), *CURVE_NAMES, "runs"}

    def record_draws(points: np.ndarray) -> dict[str, Arrays]:
        sample_shape = points.shape[:2]
        forward_draws = draw_variables(forward_variables, sample_shape[0] * sample_shape[1], rng)
        groups: defaultdict[str, Arrays] = defaultdict(dict)
        for k, index in enumerate(np.ndindex(sample_shape)):
            outputs = function(points[index], *(np.array(draws[k]) for draws in forward_draws))
            for (group, name), value in zip(keys, outputs, strict=True):
                # A deterministic with a value for each run and time would exhaust the memory.
                if k == 0 and (np.size(value) <= time_count or name in required_names):
                    groups[group][name] = np.empty(sample_shape + np.shape(value))
                if name in groups[group]:
                    groups[group][name][index] = value
        groups["posterior"] |= broadcast_curve_draws(groups["posterior"], time_count, "the model")
        if LOG_LIKELIHOOD in groups and groups[LOG_LIKELIHOOD]["runs"].shape[2:] != (run_count,):
            raise InputError(
                f"the model's log_likelihood must have one entry for each of the {run_count} runs"
            )
        return dict(groups)

    return record_draws


def draw_variables(
    variables: list[Tensor], draw_count: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Return forward draws of ``variables``, each with the draws on its first axis."""
    if not variables:
        return []
    with use_deterministic_compilation():
        arrays = pm.draw(
            variables, draw_count, random_seed=int(rng.integers(2**30)), mode="FAST_COMPILE"
        )
    return [draws[None] if draw_count == 1 else draws for draws in map(np.asarray, arrays)]


def _draw_prior(variables: list[Tensor], rng: np.random.Generator) -> Arrays:
    """Return one chain of prior draws, or an empty dictionary if any prior is improper."""
    try:
        arrays = draw_variables(variables, _PRIOR_DRAW_COUNT, rng)
    except NotImplementedError:
        return {}
    return {rv.name: draws[None] for rv, draws in zip(variables, arrays, strict=True)}
