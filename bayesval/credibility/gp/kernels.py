"""Kernels, each defined once for both the NumPy solver and the PyMC model."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from types import ModuleType
from typing import Literal, NoReturn

import numpy as np

from bayesval.credibility.gp.matern import build_matern_formula
from bayesval.credibility.gp.tensors import Formula, Tensor
from bayesval.errors import InputError


@dataclass(frozen=True)
class Kernel:
    """The correlation function of the paper's Gaussian process.

    It is needed only for a user-defined formula, which `Kernel.stationary` takes. The built-in
    kernels are selected by name, as in ``validate(..., kernel="matern52")``.

    Parameters
    ----------
    name : str
        The name recorded in results.
    correlation : callable
        ``f(lag, length_scale, xp)``, applied elementwise. ``xp`` is NumPy or PyTensor.
    lag : str
        The first argument of ``correlation``: the ``"distance"`` between two times, the
        ``"chord"`` between them on a circle of one period, or their ``"product"``. A PyMC
        covariance takes all of a segment's times at once: unchanged (``"time"``) or, if it is
        stationary, as the time ``"elapsed"`` since the segment's midpoint.
    has_length_scale : bool
        Whether there is a length scale to fit.

    Notes
    -----
    Each segment's time is scaled to [−½, ½], so a length scale is a fraction of the segment's
    duration. A covariance from ``pymc.gp.cov`` receives time in the original unit.

    Examples
    --------
    >>> import bayesval as bv
    >>> bv.Kernel.matern(0.8).name
    'matern:0.8'
    """

    name: str
    correlation: Callable[..., Tensor]
    lag: Literal["distance", "chord", "product", "time", "elapsed"] = "distance"
    has_length_scale: bool = True

    @property
    def is_pymc_covariance(self) -> bool:
        return self.lag in ("time", "elapsed")

    @property
    def available(self) -> bool:
        """False for a user-defined kernel in a loaded result, since files contain no code."""
        return not isinstance(self.correlation, _MissingCorrelation)

    def compute_lags(
        self, x1: Tensor, x2: Tensor | float, period: np.ndarray | float, xp: ModuleType
    ) -> Tensor:
        # The first argument of `correlation` for the times x1 and x2, elementwise.
        if self.lag == "product":
            return x1 * x2
        distance = xp.abs(x1 - x2)
        if self.lag == "distance":
            return distance
        return period / np.pi * xp.abs(xp.sin(np.pi * distance / period))

    @classmethod
    def stationary(cls, name: str, formula: Formula) -> Kernel:
        """A kernel from a user-defined function of the distance between two times.

        Parameters
        ----------
        name : str
            The name recorded in results. It must not be the name of a built-in kernel.
        formula : callable
            ``formula(r, xp)``, where r is the distance in length scales. It must be 1 at r = 0,
            and take its functions from ``xp``, which is NumPy or PyTensor.

        Examples
        --------
        >>> import bayesval as bv
        >>> bv.Kernel.stationary("cauchy", lambda r, xp: 1 / (1 + r**2)).name
        'cauchy'
        """
        if not np.allclose(formula(np.zeros(1), np), 1):
            raise InputError(f"kernel {name!r} must be 1 at r = 0: the signal variance is fitted")
        if name.lower().partition(":")[0] in _BUILT_IN_KERNELS:  # saved files store only the name
            raise InputError(f"kernel {name!r} is built in; choose a different name")
        return _build_stationary_kernel(name, formula)

    @classmethod
    def matern(cls, nu: float) -> Kernel:
        """The Matérn kernel, for curves that are rougher than the default kernel allows.

        Parameters
        ----------
        nu : float
            The smoothness, any positive number. 0.5 gives jagged curves, and infinity gives the
            default kernel.
        """
        if not (isinstance(nu, Real) and nu > 0):
            raise InputError(f"the Matérn smoothness nu must be positive, not {nu!r}")
        formula = _MATERN_CLOSED_FORMS.get(nu) or build_matern_formula(nu)
        return _build_stationary_kernel(f"matern:{float(nu)}", formula)

    @classmethod
    def polynomial(cls, degree: int) -> Kernel:
        r"""The kernel for curves that are a polynomial within each segment.

        Parameters
        ----------
        degree : int
            1 for straight lines, 2 for parabolas, and so on.

        Notes
        -----
        The correlation is :math:`((x x' + \ell^2) / (1/4 + \ell^2))^d`, which is 1 at the
        segment's ends.
        """
        if not (isinstance(degree, Integral) and degree >= 1):
            raise InputError(f"the polynomial degree must be a positive integer, not {degree!r}")
        return cls(
            "linear" if degree == 1 else f"polynomial:{degree}",
            lambda lag, length, xp: ((lag + length**2) / (0.25 + length**2)) ** degree,
            "product",
        )

    @classmethod
    def create_placeholder(cls, name: str, has_length_scale: bool) -> Kernel:
        # The placeholder for a user-defined kernel in a loaded result.
        return cls(name, _MissingCorrelation(name), has_length_scale=has_length_scale)


@dataclass(frozen=True)
class _MissingCorrelation:
    name: str

    def __call__(self, *_: object) -> NoReturn:
        raise InputError(
            f"kernel {self.name!r} is user-defined, so the file does not contain it: "
            "pass load(path, kernel=...)"
        )


def _build_stationary_kernel(name: str, formula: Formula) -> Kernel:
    return Kernel(name, lambda lag, length, xp: formula(lag / length, xp))


_MATERN_CLOSED_FORMS: dict[float, Formula] = {
    0.5: lambda r, xp: xp.exp(-r),
    1.5: lambda r, xp: (1 + 3**0.5 * r) * xp.exp(-(3**0.5) * r),
    2.5: lambda r, xp: (1 + 5**0.5 * r + 5 / 3 * r**2) * xp.exp(-(5**0.5) * r),
    math.inf: lambda r, xp: xp.exp(-0.5 * r**2),
}

_RBF = _build_stationary_kernel("rbf", _MATERN_CLOSED_FORMS[math.inf])
_BUILT_IN_KERNELS = {
    "rbf": _RBF,
    "matern": Kernel.matern(2.5),
    "matern12": Kernel.matern(0.5),
    "matern32": Kernel.matern(1.5),
    "matern52": Kernel.matern(2.5),
    # With chordal distance, ℓ has the unit of time as in the other kernels, so they share a prior.
    "periodic": Kernel("periodic", _RBF.correlation, "chord"),
    "linear": Kernel.polynomial(1),
    "polynomial": Kernel.polynomial(2),
}


def as_kernel(kernel: object) -> Kernel:
    """Convert a name such as "matern:0.8", or a PyMC covariance, to a `Kernel`.

    A PyMC covariance is an instance from `pymc.gp.cov`, or a function of ℓ that returns one.
    """
    if isinstance(kernel, Kernel):
        return kernel
    if not callable(kernel):
        return _parse_kernel_name(str(kernel))
    from bayesval.credibility.gp.from_pymc import PyMCCorrelation

    correlation = PyMCCorrelation(kernel)
    return Kernel(
        name=correlation.name,
        correlation=correlation,
        lag="elapsed" if correlation.is_stationary else "time",
        has_length_scale=correlation.has_length_scale,
    )


@cache  # tabulating a Matérn kernel is slow
def _parse_kernel_name(name: str) -> Kernel:
    family, _, parameter = name.lower().partition(":")
    if not parameter and family in _BUILT_IN_KERNELS:
        return _BUILT_IN_KERNELS[family]
    try:
        if family == "matern":
            return Kernel.matern(float(parameter))
        if family == "polynomial":
            return Kernel.polynomial(int(parameter))
    except ValueError as error:
        raise InputError(f"kernel {name!r}: {error}") from None
    raise InputError(
        f"kernel must be {', '.join(_BUILT_IN_KERNELS)}, matern:NU, polynomial:DEGREE, a Kernel or "
        f"a pm.gp.cov covariance, not {name!r}"
    )
