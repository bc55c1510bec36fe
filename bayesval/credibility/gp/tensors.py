"""Type aliases for formulas that run on both NumPy and PyTensor."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

type Tensor = Any
"""A NumPy array or a PyTensor variable, as selected by an ``xp`` argument. They share no type."""

type Formula = Callable[[Tensor, ModuleType], Tensor]
"""``formula(r, xp)``: the correlation at a distance of ``r`` length scales."""
