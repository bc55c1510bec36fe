"""The only calls to private or undocumented APIs of other libraries.

pyproject.toml has an upper bound on each of those libraries. Check this file before raising one.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from nutpie.compiled_pyfunc import PyFuncModel


def get_nogil_dispatcher(function: Any) -> Callable[..., Any]:
    """Return the Numba dispatcher inside a PyTensor function, configured to release the GIL."""
    function.vm.jit_fn.targetoptions["nogil"] = True
    return cast(Callable[..., Any], function.vm.jit_fn)


def build_nutpie_model(
    log_density: "Callable[[np.ndarray], tuple[float, np.ndarray]]",
    record_draw: "Callable[[np.ndarray], dict[str, np.ndarray]]",
    dimension: int,
    get_initial_point: "Callable[[int], np.ndarray]",
) -> "PyFuncModel":
    """Build a nutpie model from Python functions of a vector, which is recorded as ``z``."""
    import numpy as np
    from nutpie.compiled_pyfunc import from_pyfunc

    return from_pyfunc(
        ndim=dimension,
        make_logp_fn=lambda: log_density,
        make_expand_fn=lambda *_: record_draw,
        expanded_dtypes=[np.dtype(float)],
        expanded_shapes=[(dimension,)],
        expanded_names=["z"],
        make_initial_point_fn=get_initial_point,
    )


def get_nutpie_tables(trace: Any) -> "tuple[list[pa.RecordBatch], list[pa.RecordBatch]]":
    """Return a raw nutpie trace's draws and sample statistics, with an Arrow table a chain."""
    draws, stats = trace.get_arrow_trace()
    return draws, stats


def register_support_point(op_type: type, get_point: Callable[..., object]) -> None:
    """Register the point at which PyMC initialises variables of ``op_type``."""
    from pymc.distributions.distribution import _support_point

    _support_point.register(op_type, get_point)


def is_class_tracking_id(text: str) -> bool:
    """Return whether ``text`` is the random tracking ID that cloudpickle assigned to a class."""
    from cloudpickle import cloudpickle

    return text in cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID
