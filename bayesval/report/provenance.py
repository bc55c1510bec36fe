"""The options and checksums that a reader needs to reproduce a result."""

from collections.abc import Sequence

import numpy as np

from bayesval.data.aligned_data import AlignedData
from bayesval.data.amounts import Amount
from bayesval.report.tables import MAX_ROWS
from bayesval.text import Rows, format_list
from bayesval.validation.result import Result
from bayesval.validation.verdict import Verdict


def list_options(result: Result) -> Rows:
    """List the options of `validate` that are not None, by their Python keywords."""
    return [
        (name, _format_option_value(value))
        for name, value in result.analysis.options.to_record().items()
        if value is not None
    ]


def list_verdict_options(verdict: Verdict | None, data: AlignedData) -> Rows:
    """List the requirements, measurement uncertainty and significance level of ``verdict``."""
    if verdict is None:
        return [("Requirements", "none given")]
    zeros = np.zeros_like(verdict.difference)
    return [
        (
            "Requirements",
            format_list([outcome.requirement for outcome in verdict.requirements], "; ", MAX_ROWS),
        ),
        (
            "Measurement uncertainty",
            Amount(verdict.measurement_uncertainty, zeros, zeros).format_terms(data),
        ),
        ("Level of the verdict", f"{verdict.alpha:g}"),
    ]


def list_checksums(results: Sequence[Result]) -> Rows:
    """List the SHA-256 of each distinct file, and of each side's aligned values."""
    checksums: dict[str, str] = {}
    for result in results:
        checksums |= result.checksums
        if len(results) > 1:
            checksums[f"simulation values of {result.name}"] = checksums.pop("simulation values")
    return list(checksums.items())


def _format_option_value(value: object) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_format_option_value(item)}" for key, item in value.items())
    return (
        format_list(list(map(_format_option_value, value)), ", ", MAX_ROWS)
        if isinstance(value, list)
        else str(value)
    )
