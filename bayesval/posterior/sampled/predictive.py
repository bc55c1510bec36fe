"""Prior and posterior predictive runs of a PyMC model."""

import numpy as np

from bayesval.errors import InputError
from bayesval.posterior.sampled.fit import NEW_RUN, Arrays
from bayesval.posterior.sampled.graphs import ModelFunctions
from bayesval.posterior.sampled.sampling import draw_variables
from bayesval.posterior.sampler.libraries import Tensor, pm, use_deterministic_compilation

# isort: split
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph import graph_replace, vectorize_graph


def draw_prior_runs(
    model: pm.Model, observed: np.ndarray, draw_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return prior predictive replicates of the ``observed`` runs: (draw, run, time)."""
    try:
        [runs] = draw_variables(
            [_build_runs_graph(ModelFunctions(model, observed))], draw_count, rng
        )
    except NotImplementedError as error:
        raise InputError(f"cannot draw from the model's prior: {error}") from error
    return runs.reshape(draw_count, *observed.shape)


def draw_posterior_runs(
    model: pm.Model, observed: np.ndarray, draws: Arrays, rng: np.random.Generator
) -> np.ndarray:
    """Return a replicate of the ``observed`` runs for each of the ``draws``: (draw, run, time)."""
    functions, has_new_run = ModelFunctions(model, observed), NEW_RUN in model.named_vars
    if has_new_run:  # the runs share the draw's mean, and have independent deviations from it
        graph = vectorize_graph(
            model[NEW_RUN] - model["mean"],
            {
                rv: change_dist_size(rv, observed.shape[:1], expand=True)
                for rv in functions.forward_variables
            },
        )
    else:
        graph = _build_runs_graph(functions)
    inputs = {rv: rv.type() for rv in functions.sampled_variables}
    values = [_remove_padding(draws[rv.name], rv.shape.eval(mode="FAST_COMPILE")) for rv in inputs]
    with use_deterministic_compilation():
        function = pm.compile(
            [*inputs.values()],
            graph_replace(graph, inputs, strict=False),
            random_seed=int(rng.integers(2**30)),
            mode="FAST_COMPILE",
            on_unused_input="ignore",
        )
        runs = np.array(
            [function(*point).reshape(observed.shape) for point in zip(*values, strict=True)]
        )
    return runs + draws["mean"][:, None] if has_new_run else runs


def _remove_padding(draws: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Return (draw, *shape), undoing padding to the largest channel and broadcasting over time."""
    padded = draws[..., 0] if draws.ndim - 1 > len(shape) else draws
    return padded[:, *map(slice, shape)]


def _build_runs_graph(functions: ModelFunctions) -> Tensor:
    """Return the observed variable, in the units of the runs."""
    if not functions.observation:
        raise InputError("predictive draws need a variable that observes the runs, or a new_run")
    variable, slope, intercept = functions.observation
    return (variable - intercept) / slope
