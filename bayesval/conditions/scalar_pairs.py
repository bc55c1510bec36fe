"""`across`: accuracy from measured and predicted scalars, given as arrays or as table columns."""

from collections.abc import Mapping, Sequence, Sized
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from bayesval import size_limits
from bayesval.arguments import require_between
from bayesval.conditions.accuracy import Accuracy, estimate_accuracy
from bayesval.conditions.columns import ColumnResolver
from bayesval.conditions.domain import Domain, as_conditions
from bayesval.conditions.pairs import Pair
from bayesval.data.alignment.conversion import Quantity, resolve_common_unit
from bayesval.data.amounts import is_amount, parse_amount_terms
from bayesval.data.notes import Notes
from bayesval.data.numbers import as_finite_array, strip_unit
from bayesval.data.units import find_conversion
from bayesval.errors import InputError
from bayesval.schema import require_type

if TYPE_CHECKING:
    import pandas as pd


def across(
    measured: ArrayLike | str,
    predicted: ArrayLike | str,
    *,
    table: "str | PathLike[str] | pd.DataFrame | None" = None,
    at: Mapping[str, ArrayLike | str] | Sequence[str] | str | None = None,
    measurement_uncertainty: ArrayLike | str | None = None,
    coverage_factor: float = 1.0,
    calibration: ArrayLike | str | None = None,
    independent_errors: bool = False,
    name: str | None = None,
    **reading: str | int | None,
) -> Accuracy:
    r"""Compare predicted with measured values across conditions, with one pair for each test.

    Parameters
    ----------
    measured, predicted : array_like or str
        The tests' values and the model's, or the names of their columns in ``table``.
    table : str, path or DataFrame, optional
        A table with a row for each test. Any argument that has a value for each test may then
        name one of its columns.
    at : dict, str or list of str, optional
        The tests' conditions, such as ``{"power": [10, 20, 40]}``, or the names of their columns.
    measurement_uncertainty : float, str or array_like, optional
        The uncertainty of a measured value: a number, text such as "5%" or "5% + 2", or a value
        for each test. Without it, the tests' errors count as the model's.
    coverage_factor : float, default 1
        How many standard deviations that uncertainty is.
    calibration : array_like of bool or str, optional
        For each test, whether the model was tuned on it. All statistics exclude such tests.
    independent_errors : bool, default False
        Whether the tests' measurement errors are independent. By default the intervals allow for
        one error that all tests share, as when one instrument measured them.
    name : str, optional
        The name of the quantity. By default, the name of the measured column.
    **reading
        How to read the file, as in `read_runs`: ``sheet``, ``decimal``, ``encoding``,
        ``separator``, and the lines of its names, units and data.

    Returns
    -------
    Accuracy
        The model's bias factor, its scatter and its trends, each with an interval.

    Notes
    -----
    Let :math:`u^2` be the variance of :math:`\ln(M/E)` over the predicted values :math:`M` and the
    measured ones :math:`E`. Let :math:`s_E` be the tests' relative uncertainty, capped at
    :math:`u / \sqrt 2`. The model's scatter :math:`s_M` and its bias factor :math:`\delta` are

    .. math::

        s_M = \sqrt{u^2 - s_E^2}, \qquad
        \delta = \exp\left(\overline{\ln(M/E)} + \frac{s_M^2 - s_E^2}{2}\right).

    References
    ----------
    These two estimates are those of NIST's FDS Validation Guide. The intervals are ours: see
    :doc:`/across-method`.

    Examples
    --------
    The model is 8% too high on average:

    >>> import bayesval as bv
    >>> measured, predicted = [0.31, 0.42, 0.50, 0.66, 0.71], [0.33, 0.43, 0.56, 0.70, 0.79]
    >>> at = {"angle": [2, 4, 6, 8, 10]}
    >>> drag = bv.across(measured, predicted, at=at, measurement_uncertainty="3%")
    >>> round(drag.bias_factor.value, 2)
    1.08
    """
    require_type("independent_errors", independent_errors, bool)
    resolver = ColumnResolver(table, reading)
    name = str(name or (measured if isinstance(measured, str) else "value"))
    measurements, measured_unit = resolver.read_numbers("measured", measured)
    predictions, predicted_unit = resolver.read_numbers("predicted", predicted)
    test_count = len(measurements)
    size_limits.require_at_most(size_limits.PAIRS, test_count, "pairs", "compare fewer")
    _require_length("predicted", predictions, test_count)
    quantities = [
        Quantity(name, measured_unit, measurements, "measured", Notes()),
        Quantity(name, predicted_unit, predictions, "predicted", Notes()),
    ]
    unit, (_, predicted_conversion) = resolve_common_unit(quantities, name)
    predictions = predicted_conversion.apply_to(predictions)

    if not isinstance(at, Mapping):
        at = {column: column for column in np.ravel(at or []).tolist()}
    variables = {key: resolver.read_conditions("at", argument) for key, argument in at.items()}
    for key, values in variables.items():
        _require_length(f"at: {key}", values, test_count)

    uncertainties = _read_uncertainties(measurement_uncertainty, measurements, unit, resolver)
    if measurement_uncertainty is None and coverage_factor != 1:
        raise InputError("coverage_factor is only used with a measurement_uncertainty")
    uncertainties = uncertainties / require_between("coverage_factor", coverage_factor, 0, np.inf)
    is_calibration = resolver.read_booleans(
        "calibration", np.zeros(test_count, bool) if calibration is None else calibration
    )
    _require_length("calibration", is_calibration, test_count)

    pairs = [
        Pair(
            name=resolver.get_row_label(index),
            at=as_conditions({key: values[index] for key, values in variables.items()}),
            measured=float(measurements[index]),
            predicted=float(predictions[index]),
            stated=float(uncertainties[index]),
            calibration=is_calibration[index],
        )
        for index in range(test_count)
    ]
    domain = Domain([pair.at for pair in pairs])
    for conditions in domain.tests:
        domain.require_same_variables(conditions)
    return replace(
        estimate_accuracy(name, unit, pairs, bool(independent_errors)), source=resolver.source
    )


def _require_length(name: str, values: Sized, test_count: int) -> None:
    if len(values) != test_count:
        raise InputError(
            f"{name} must have one value for each of the {test_count:,} tests, not {len(values):,}"
        )


def _read_uncertainties(
    argument: ArrayLike | None, measurements: np.ndarray, unit: str, resolver: ColumnResolver
) -> np.ndarray:
    """Convert ``measurement_uncertainty`` to one absolute value per test, in ``unit``."""
    name, magnitudes = "measurement_uncertainty", np.abs(measurements)
    if isinstance(argument, str) and (is_amount(argument) or resolver.table is None):
        absolute, relative, full_scale = terms = parse_amount_terms(name, argument)
        if full_scale or min(terms) < 0:
            raise InputError(
                f"{name} must be a non-negative number or a percentage of the measured value, "
                f'such as "5%", not {argument!r}'
            )
        return np.asarray(absolute + relative * magnitudes)
    if argument is not None and (isinstance(argument, str | list | tuple) or np.ndim(argument)):
        values, source_unit = resolver.read_numbers(name, argument)
    else:
        scalar, source_unit = strip_unit(0 if argument is None else argument)
        values, source_unit = as_finite_array(scalar, name), source_unit.replace("Δ", "")
    if values.min() < 0:
        raise InputError(f"{name} must not be negative, but contains {values.min():g}")
    if values.size == 1:
        values = np.full(len(measurements), values.item())
    _require_length(name, values, len(measurements))
    if source_unit == "%" != unit:
        return np.asarray(values / 100 * magnitudes)
    if (affine := find_conversion(source_unit, unit)) is None:
        raise InputError(f"{name} is in {source_unit}, which cannot be converted to {unit}")
    return np.asarray(values * affine[0])
