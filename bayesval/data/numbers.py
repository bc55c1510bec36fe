"""Convert user input to arrays of real numbers."""

from typing import Any

import numpy as np

from bayesval import size_limits
from bayesval.data.units import convert_values
from bayesval.errors import InputError


def as_real_array(data: object, name: str, advice: str = "") -> np.ndarray:
    """Return ``data`` as a real array, without a copy if possible. Masked entries become NaN."""
    try:
        if isinstance(data, list | tuple) and any(map(np.ma.isMaskedArray, data)):
            data = np.ma.stack(data)
        array = np.asanyarray(data)
        size_limits.require_at_most(
            size_limits.VALUES, array.size, f"values in {name}", "downsample the runs"
        )
        if array.dtype == object:
            array = array.astype(float)
    except InputError:  # a subclass of ValueError
        raise
    except TypeError, ValueError, OverflowError:
        raise InputError(f"{name} must be real numbers in a regular array{advice}") from None
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name} must be real numbers, not {array.dtype}")
    # The type check avoids importing numpy.ma for a plain array.
    if type(array) is not np.ndarray and np.ma.isMaskedArray(array):
        array = np.ma.filled(array.astype(float), np.nan)
    return np.asarray(array)


def as_finite_array(values: object, name: str) -> np.ndarray:
    """Return the argument ``name`` as a non-empty array of finite, unitless floats."""
    require_no_unit(values, name)
    array = as_real_array(values, name).astype(float, copy=False)
    if array.size == 0:
        raise InputError(f"{name} is empty")
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, but contains NaN, infinite or masked values")
    return array


def require_no_unit(values: object, name: str) -> None:
    """Reject a Pint, Astropy or unyt quantity, also in a container: NumPy would drop its unit."""
    is_quantity = any(hasattr(type(values), method) for method in ("m_as", "to_value", "in_units"))
    if is_quantity or hasattr(getattr(values, "dtype", None), "ureg"):
        raise InputError(
            f"{name} has a unit, but must be plain numbers in the reference's unit; convert it, "
            'as in quantity.m_as("kN")'
        )
    if hasattr(values, "dims"):
        require_no_unit(getattr(values, "data", None), name)
    elif getattr(values, "dtype", None) == np.dtype(object):
        require_no_unit(np.asarray(values).tolist(), name)
    elif isinstance(values, list | tuple):
        for value in values:
            if not isinstance(value, float | int):
                require_no_unit(value, name)


def strip_unit(data: Any) -> tuple[Any, str]:
    """Return the magnitude and unit of Pint quantities or a labelled array, or (``data``, "")."""
    if isinstance(data, list | tuple) and data and hasattr(type(data[0]), "m_as"):
        quantities = list(map(strip_unit, data))
        target_unit = quantities[0][1]
        magnitudes = [
            convert_values(magnitude, unit, target_unit, "an item of a list")
            for magnitude, unit in quantities
        ]
        return magnitudes, target_unit
    if hasattr(type(data), "m_as"):
        return data.magnitude, f"{data.units:~C}"
    return data, str(getattr(data, "attrs", {}).get("units", ""))
