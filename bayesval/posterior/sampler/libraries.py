"""PyMC and PyTensor, imported without PyTensor's warning about a missing C++ compiler."""

import logging
from contextlib import AbstractContextManager
from typing import Any

# PyTensor logs that warning on import, on Windows. The Numba backend needs no C++ compiler.
logging.getLogger("pytensor.configdefaults").addFilter(lambda r: "g++ not" not in r.getMessage())

import pymc as pm  # noqa: E402
import pytensor  # noqa: E402
import pytensor.tensor as pt  # noqa: E402

__all__ = ["Tensor", "pm", "pt", "pytensor", "use_deterministic_compilation"]

type Tensor = Any
"""A PyTensor variable. Its operators are not annotated, so a narrower type would check nothing."""


def use_deterministic_compilation() -> AbstractContextManager[object]:
    """Return a context in which PyTensor uses neither a C++ compiler nor Numba's ``fastmath``.

    With either, new and cached code round differently, so seeded draws would not be reproducible.
    """
    return pytensor.config.change_flags(cxx="", numba__fastmath=False)
