"""Adapters from the user's PyMC distributions and covariances to functions of NumPy arrays."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import cast

import numpy as np

from bayesval.credibility.gp.tensors import Tensor
from bayesval.errors import InputError
from bayesval.posterior.sampler.libraries import pm, pt, pytensor

# isort: split
from pymc.gp import cov
from pymc.logprob.abstract import MeasurableOp
from pytensor.graph.traversal import ancestors

_STATIONARY_TYPES = cov.Stationary, cov.Constant, cov.Circular, cov.WrappedPeriodic
_COMPOSITE_TYPES = cov.Add, cov.Prod, cov.Exponentiated


def compile_log_density(
    distribution: Tensor,
) -> tuple[str, Callable[[np.ndarray], np.ndarray]]:
    """Return the family name of ``distribution``, and the log density of its logarithm."""
    op = getattr(distribution.owner, "op", None)
    name = type(op).__name__.removesuffix("RV")
    if not isinstance(op, MeasurableOp) or "float" not in distribution.dtype or name == "Censored":
        raise InputError("must be a continuous distribution, such as pm.Gamma.dist(2, 4)")
    if distribution.ndim:
        raise InputError(f"must be a scalar distribution, but has ndim={distribution.ndim}")
    log_scale = pt.dvector()
    with pytensor.config.change_flags(cxx=""):
        log_density = pm.logp(distribution, pt.exp(log_scale), warn_rvs=False) + log_scale
    if _has_random_variables(log_density):
        raise InputError("must have constant parameters, not random variables")
    return name, _compile_graph([log_scale], log_density, "cannot be evaluated")


class PyMCCorrelation:
    """`Kernel.correlation` for a `pymc.gp.cov` covariance, or a function of ℓ that returns one.

    It takes all of a segment's times, in the user's unit, instead of lags.

    Attributes:
        name: The covariance expression as text.
        is_stationary: Whether it depends only on the distance between two times.
        has_length_scale: Whether it depends on the length scale.
    """

    def __init__(self, kernel: Callable[..., cov.BaseCovariance]) -> None:
        self._factory = (lambda _: kernel) if isinstance(kernel, cov.BaseCovariance) else kernel
        times, length = pt.dvector(), pt.dscalar("ls")
        covariance = _call_user_code(self._factory, length)
        _validate_covariance(covariance)
        matrix = self.build_graph(times, length, times[:, None])
        if _has_random_variables(matrix):
            raise InputError(
                "kernel has random variables as parameters, but only its length scale can be "
                "fitted. Pass lambda ls: pm.gp.cov.Matern52(1, ls) and Priors(length_scale=...)"
            )
        self.name = _format_expression(covariance, length)
        self.is_stationary = all(
            isinstance(component, _STATIONARY_TYPES + _COMPOSITE_TYPES)
            for component in _list_components(covariance)
        )
        self.has_length_scale = length in ancestors([matrix])
        self._compute_matrix = _compile_graph(
            [times, length], matrix, f"kernel {self.name!r} cannot be evaluated"
        )

    def __call__(self, times: np.ndarray, lengths: np.ndarray, xp: ModuleType) -> np.ndarray:
        """Return the flattened matrix at each of ``lengths``, in fractions of the duration."""
        absolute_lengths = np.ravel(lengths) * (times[-1] - times[0])
        return np.array(
            [self._compute_matrix(times, length).ravel() for length in absolute_lengths]
        )

    def build_graph(
        self,
        times: Tensor,
        length: Tensor,
        X: Tensor,
        Xs: Tensor | None = None,
        diag: bool = False,
    ) -> Tensor:
        """Return ``covariance(X, Xs, diag)``, scaled to a mean variance of 1 over ``times``."""
        with pytensor.config.change_flags(cxx=""):
            evaluate_covariance = partial(_call_user_code, _call_user_code(self._factory, length))
            variance = evaluate_covariance(times[:, None], diag=True)
            return evaluate_covariance(X, Xs, diag=diag) / variance.mean()


def _call_user_code[T](function: Callable[..., T], *args: object, **kwargs: object) -> T:
    try:
        return function(*args, **kwargs)
    except Exception as error:
        raise InputError(
            "kernel must be a pm.gp.cov covariance, or a function of the length scale alone "
            f"that returns one; it raised {type(error).__name__}: {error}"
        ) from error


def _validate_covariance(covariance: object) -> None:
    if not isinstance(covariance, cov.BaseCovariance):
        raise InputError(
            "a function passed as kernel must return a pm.gp.cov covariance, not "
            f"{type(covariance).__name__}; for a formula, use Kernel.stationary"
        )
    for component in _list_components(covariance):
        if isinstance(component, cov.WhiteNoise):
            raise InputError("kernel must not include WhiteNoise: the noise variance is fitted")
        if (input_dim := getattr(component, "input_dim", 1)) != 1:
            raise InputError(f"kernel must have input_dim=1 (time), not {input_dim}")


def _list_components(node: object) -> list[cov.BaseCovariance]:
    """Return every covariance in ``node``, recursing into lists and covariances' attributes."""
    if isinstance(node, list):
        return [component for child in node for component in _list_components(child)]
    if isinstance(node, cov.BaseCovariance):
        return [node, *_list_components(list(vars(node).values()))]
    return []


def _format_expression(node: object, length: Tensor) -> str:
    """Format a covariance, or one of its parameters, approximately as its source code."""
    if isinstance(node, cov.Add | cov.Prod):
        operands = next(value for value in vars(node).values() if type(value) is list)
        return (" + " if isinstance(node, cov.Add) else " * ").join(
            ("({})" if isinstance(operand, cov.Add) else "{}").format(
                _format_expression(operand, length)
            )
            for operand in operands
        )
    if isinstance(node, cov.BaseCovariance):
        arguments = (
            f"{name}={_format_expression(value, length)}"
            for name, value in vars(node).items()
            if name not in ("input_dim", "active_dims") and value is not None
        )
        return f"{type(node).__name__}({', '.join(arguments)})"
    if isinstance(node, pt.TensorVariable) and length in ancestors([node]):
        return "ℓ" if node is length else "f(ℓ)"
    value = np.asarray(node.data if isinstance(node, pt.TensorConstant) else None)
    value = np.asarray(node) if isinstance(node, int | float | np.number) else value
    return f"{value.item():g}" if value.size == 1 and value.dtype.kind in "iuf" else "…"


def _has_random_variables(graph: Tensor) -> bool:
    return any(v.owner and isinstance(v.owner.op, MeasurableOp) for v in ancestors([graph]))


def _compile_graph(
    inputs: list[Tensor], output: Tensor, error_prefix: str
) -> Callable[..., np.ndarray]:
    """Compile the user's graph with the Python backend, whose compile time is negligible."""
    mode = pytensor.compile.mode.Mode("py", "stabilize")
    with pytensor.config.change_flags(cxx=""):
        user_function = pytensor.function(inputs, output, mode=mode, on_unused_input="ignore")

    @np.errstate(all="ignore")
    def evaluate_graph(*arguments: np.ndarray | float) -> np.ndarray:
        try:
            return cast(np.ndarray, user_function(*arguments))
        except Exception as error:  # the user's graph can contain any operation
            raise InputError(f"{error_prefix}: {str(error).splitlines()[0]}") from error

    return evaluate_graph
