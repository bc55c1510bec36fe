"""Convert a plan's requirements and stated uncertainties, and check them without reading runs."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from math import inf
from typing import Any

from bayesval.arguments import require_keys, require_number
from bayesval.data.amounts import parse_amount_terms
from bayesval.data.uncertainties import UNCERTAINTY_SOURCES
from bayesval.errors import InputError
from bayesval.io.uncertainty_columns import get_uncertainty_column_names
from bayesval.plan.tables import CaseAcceptTable
from bayesval.validation.requirements import (
    Requirement,
    check_requirement,
    check_requirement_count,
    normalise_requirements,
)


def parse_requirements(accept: CaseAcceptTable) -> list[Requirement]:
    """Check all of ``accept``, and return the requirements that it states."""
    if accept.coverage_factor != 1 and accept.measurement_uncertainty is None:
        raise InputError("coverage_factor is only used with a measurement_uncertainty")
    require_uncertainties(convert_toml_values(vars(accept)))
    tables = (
        accept.requirement if isinstance(accept.requirement, Sequence) else [accept.requirement]
    )
    check_requirement_count(tables)
    arguments = [
        _convert_toml_value(key, getattr(accept, key))
        for key in ("tolerance", "time_tolerance", "limits")
    ]
    has_arguments = any(argument is not None for argument in arguments)
    requirements = normalise_requirements(*arguments) if has_arguments or not tables else []
    for table in tables:
        if not isinstance(table, Requirement):
            require_keys(table, [field.name for field in fields(Requirement)])
            table = Requirement(**convert_toml_values(table))
        requirements.append(table)
    for requirement in requirements:
        check_requirement(requirement)
    return requirements


def require_uncertainties(options: Mapping[str, Any]) -> None:
    """Raise InputError for a scalar uncertainty that is malformed, negative or not finite."""
    # A measurement_uncertainty that is not an amount names a column, which only a file can confirm.
    columns = get_uncertainty_column_names(options.get("measurement_uncertainty"))
    for name in UNCERTAINTY_SOURCES:
        value = options.get(name)
        for amount in value.values() if isinstance(value, Mapping) else [value]:
            if isinstance(amount, str | int | float) and not (
                name == "measurement_uncertainty" and amount in columns
            ):
                terms = parse_amount_terms(name, amount) if isinstance(amount, str) else [amount]
                if min(require_number(name, term) for term in terms) < 0:
                    raise InputError(f"{name} must not be negative, but is {amount!r}")


def convert_toml_values(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return ``table`` with its amounts and limits in the forms that `validate` takes."""
    return {key: _convert_toml_value(key, value) for key, value in table.items()}


def _convert_toml_value(key: str, value: Any) -> Any:
    """TOML has no tuples and no None: a curve or a range is a list, and an open end is inf."""
    if key not in ("tolerance", "limits", *UNCERTAINTY_SOURCES):
        return value
    match value:
        case Mapping() if not value:
            raise InputError(f"{key} is empty")
        case Mapping():
            return {name: _convert_toml_value(key, nested) for name, nested in value.items()}
        case bool():
            raise InputError(f"{key} must be an amount, not {str(value).lower()}")
        case list() if key == "limits":
            return tuple(None if bound in (inf, -inf) else bound for bound in value)
        case list([list(), list()]):
            return tuple(value)
        case list() if any(isinstance(element, str) for element in value):
            raise InputError(f"{key} must be one amount, or a table by channel, not {value!r}")
    return value
