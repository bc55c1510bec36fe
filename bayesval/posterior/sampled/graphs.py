"""A PyMC model's log density and recorded variables, compiled as functions of one flat vector.

The model's data are inputs of these functions. Models that differ only in their `pymc.Data`, such
as those of two sides or channels, therefore share one compilation, in memory and on disk.
"""

import warnings
from collections import deque
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayesval import private_apis
from bayesval.errors import InputError
from bayesval.posterior.sampled.fit import CURVE_NAMES, LOG_LIKELIHOOD, NEW_RUN
from bayesval.posterior.sampler.libraries import (
    Tensor,
    pm,
    pt,
    pytensor,
    use_deterministic_compilation,
)
from bayesval.text import format_list

# isort: split
# These follow `libraries`, which must install its log filter before PyTensor is imported.
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile import SharedVariable
from pytensor.graph import ancestors, clone_replace, graph_replace
from pytensor.graph.basic import equal_computations

type CompiledFunction = Callable[..., Sequence[np.ndarray]]

# The inputs, outputs and function of the latest compilations.
_cache: deque[tuple[list[Tensor], list[Tensor], CompiledFunction]] = deque(maxlen=17)


class ModelFunctions:
    """Compiles the functions of one PyMC model of ``runs``, which are shaped (run, time).

    Attributes:
        sampled_variables: The free variables that NUTS samples.
        forward_variables: The free variables that have no random parents, and on which the
            likelihood does not depend. They are drawn from their priors.
        initial_point: The model's initial point, as a flat vector.
    """

    def __init__(self, model: pm.Model, runs: np.ndarray) -> None:
        if not isinstance(model, pm.Model):
            raise InputError(f"a model function must return a pymc.Model, not {model!r:.60}")
        if missing := [name for name in CURVE_NAMES[:2] if name not in model.named_vars]:
            raise InputError(f"the model has no variable named {format_list(missing, ' or ')}")
        if not (model.observed_RVs or model.potentials):
            raise InputError("the model has no likelihood: no observed variable and no potential")
        self.model, self.runs = model, runs
        self.forward_variables = _find_forward_variables(model)
        self.sampled_variables = [rv for rv in model.free_RVs if rv not in self.forward_variables]
        if discrete := [
            rv.name for rv in self.sampled_variables if not rv.dtype.startswith("float")
        ]:
            raise InputError(
                f"NUTS cannot sample {format_list(discrete)}; marginalise discrete variables"
            )
        if not self.sampled_variables:
            raise InputError("the model has no free variable that its likelihood depends on")

        point = model.initial_point(0)
        values = [model.rvs_to_values[rv] for rv in self.sampled_variables]
        self.initial_point = np.concatenate([np.ravel(point[value.name]) for value in values])
        # Each value variable is replaced by a reshaped slice of the flat vector.
        self._vector, self._replacements, offset = pt.vector(), {}, 0
        for value in values:
            shape = pytensor.shared(np.array(point[value.name].shape, "int64"), shape=(value.ndim,))
            block = self._vector[offset : offset + shape.prod()].reshape(shape)
            self._replacements[value] = pt.specify_shape(block, value.type.shape).astype(
                value.dtype
            )
            offset = offset + shape.prod()

    def compile_log_density(self, omitted_run: int | None = None) -> CompiledFunction:
        """Return a function for the log posterior and its gradient, optionally without one run."""
        model = self.model
        total = model.logp([*self.sampled_variables, *model.observed_RVs, *model.potentials])
        if omitted_run is not None:
            total -= self.log_likelihood[pytensor.shared(omitted_run)]
        return self._compile_with_data([], [total], self._replacements, with_gradient=True)

    def compile_recorder(self) -> tuple[list[tuple[str, str]], list[Tensor], CompiledFunction]:
        """Return each recorded (group, name), the forward variables needed, and the function.

        The function takes the flat vector, then a value of each of those forward variables.
        """
        model, sampled = self.model, self.sampled_variables
        curves = [model[name] for name in CURVE_NAMES if name in model.named_vars]
        recorded = [
            variable
            for variable in [*sampled, *model.deterministics, *curves]
            if variable.name not in (LOG_LIKELIHOOD, NEW_RUN)
        ]
        keys = [("posterior", v.name) for v in recorded] + [("log_prior", v.name) for v in sampled]
        graphs = [
            *model.replace_rvs_by_values(recorded),
            *model.logp(sampled, jacobian=False, sum=False),
        ]
        outputs = dict(zip(keys, graphs, strict=True))
        if self.log_likelihood is not None:
            outputs[LOG_LIKELIHOOD, "runs"] = self.log_likelihood

        dependencies = set(ancestors(outputs.values()))
        inputs = {
            rv: rv.type()
            for rv in self.forward_variables
            if model.rvs_to_values[rv] in dependencies
        }
        replacements = self._replacements | {
            model.rvs_to_values[rv]: value
            if (transform := model.rvs_to_transforms[rv]) is None
            else transform.forward(value, *rv.owner.inputs)
            for rv, value in inputs.items()
        }
        function = self._compile_with_data([*inputs.values()], [*outputs.values()], replacements)
        return list(outputs), list(inputs), function

    @cached_property
    def log_likelihood(self) -> Tensor:
        """One term for each run, or None if the model's likelihood cannot be split by run."""
        model = self.model
        if LOG_LIKELIHOOD in model.named_vars:
            return model.replace_rvs_by_values([model[LOG_LIKELIHOOD]])[0]
        if model.potentials or not self.observation:
            return None
        variable, slope, _ = self.observation
        [terms] = model.logp([variable], sum=False)
        if not terms.ndim:
            return None  # a joint density of all the runs
        by_run = terms.reshape((pytensor.shared(len(self.runs)), -1)).sum(axis=1)
        return by_run + pytensor.shared(self.runs.shape[1] * np.log(slope))

    @cached_property
    def observation(self) -> tuple[Tensor, float, float] | None:
        """The (variable, slope, intercept) whose observed data are ``slope × runs + intercept``."""
        runs = self.runs.ravel()
        for variable in self.model.observed_RVs:
            values = self.model.rvs_to_values[variable].eval(mode="FAST_COMPILE")
            if values.shape in (self.runs.shape, runs.shape):
                slope = values.std() / runs.std() if runs.std() else 1.0
                intercepts = values.ravel() - slope * runs
                if slope and np.ptp(intercepts) <= 1e-6 * np.ptp(values):
                    return variable, float(slope), float(intercepts.mean())
        return None

    def _compile_with_data(
        self,
        extra_inputs: list[Tensor],
        outputs: list[Tensor],
        replacements: dict[Tensor, Tensor],
        with_gradient: bool = False,
    ) -> CompiledFunction:
        """Compile ``outputs`` with the shared variables as inputs, and bind their values."""
        outputs = graph_replace(outputs, replacements, strict=False)
        data_inputs: dict[Any, Tensor] = {
            shared: shared.type()
            for shared in ancestors(outputs)
            if isinstance(shared, SharedVariable)
        }
        function = _compile_cached(
            [self._vector, *extra_inputs, *data_inputs.values()],
            graph_replace(outputs, data_inputs),
            with_gradient,
        )
        # Contiguous, writable copies: Numba would recompile for any other layout.
        values = [np.array(shared.get_value(), shared.dtype, order="C") for shared in data_inputs]
        return lambda *arguments: function(*arguments, *values)


def _find_forward_variables(model: pm.Model) -> list[Tensor]:
    random_variables = set(model.basic_RVs)
    parents = {rv: set(ancestors(rv.owner.inputs)) & random_variables for rv in model.basic_RVs}
    dependencies = set(ancestors(model.potentials)).union(*parents.values())
    return [rv for rv in model.free_RVs if rv not in dependencies and not parents[rv]]


def _compile_cached(
    inputs: list[Tensor], outputs: list[Tensor], with_gradient: bool
) -> CompiledFunction:
    """Compile with Numba. ``with_gradient`` adds the only output's gradient in ``inputs[0]``."""
    types = [variable.type for variable in inputs + outputs]
    for cached_inputs, cached_outputs, function in _cache:
        if types == [
            variable.type for variable in cached_inputs + cached_outputs
        ] and equal_computations(outputs, cached_outputs, inputs, cached_inputs):
            return function
    with use_deterministic_compilation(), warnings.catch_warnings():
        # Without a C++ compiler, PyTensor fuses at most 32 operands, and warns about the others.
        warnings.filterwarnings("ignore", "Loop fusion failed")
        graphs = outputs
        if with_gradient:
            value = rewrite_pregrad(clone_replace(outputs[0]))  # the rewrite mutates its argument
            graphs = [value, pt.grad(value, inputs[0])]
        function = private_apis.get_nogil_dispatcher(
            pm.compile(inputs, graphs, mode="NUMBA", on_unused_input="ignore")
        )
    _cache.append((inputs, outputs, function))
    return function
