"""Apply a plan's values by channel name to cases that have only some of those channels."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from bayesval.data.names import find_name_indices
from bayesval.data.uncertainties import UNCERTAINTY_SOURCES
from bayesval.io.aligned_reading import read_aligned_data
from bayesval.io.uncertainty_columns import get_uncertainty_column_names
from bayesval.plan.case_specification import CaseSpecification
from bayesval.text import format_list
from bayesval.validation.requirements import Requirement
from bayesval.validation.validate import parse_options


def select_case_options(
    options: dict[str, Any], reference: Any, simulations: Mapping[str, Any]
) -> dict[str, Any]:
    """Return ``options`` without the uncertainties of channels that the runs do not have."""
    names = [name for name in UNCERTAINTY_SOURCES if isinstance(options.get(name), Mapping)]
    # Uncertainty columns determine which columns are channels, so reading depends on them.
    if not names or get_uncertainty_column_names(options.get("measurement_uncertainty")):
        return options
    reading = {
        key: options[key] for key in options if key not in (*UNCERTAINTY_SOURCES, "coverage_factor")
    }
    channels = read_aligned_data(reference, simulations, parse_options(reading))[0].channels
    return options | {name: _select_channel_values(options[name], channels) for name in names}


def select_case_requirements(
    requirements: Sequence[Requirement], channels: Sequence[str]
) -> list[Requirement]:
    """Restrict ``requirements`` to ``channels``.

    If none applies, all are returned, so that the verdict raises an error that names the channels.
    """
    selected = []
    for requirement in requirements:
        names = [name for name in _list_scope(requirement) if find_name_indices(name, channels)]
        if names or requirement.channel is None:
            limits = {
                metric: _select_channel_values(limit, channels)
                for metric, limit in (requirement.limits or {}).items()
            }
            tolerance = _select_channel_values(requirement.tolerance, channels)
            selected.append(
                replace(requirement, tolerance=tolerance, limits=limits, channel=names or None)
            )
    return selected or list(requirements)


def list_unmatched_channel_errors(
    cases: Sequence[CaseSpecification], channels_by_case: Sequence[Sequence[str]]
) -> list[str]:
    """Return an error for each channel name that matches in no case, and so was not checked."""
    candidates: dict[str, dict[str, None]] = defaultdict(dict)  # ordered sets of channels
    for case, channels in zip(cases, channels_by_case, strict=True):
        for name in _iterate_channel_names(case):
            candidates[name] |= dict.fromkeys(channels)
    return [
        f"the plan names the channel {name!r}, but its cases have "
        f"{format_list(list(channels), most=20)}"
        for name, channels in candidates.items()
        if not find_name_indices(name, list(channels))
    ]


def _select_channel_values(values: Any, channels: Sequence[str]) -> Any:
    """Drop the entries of other channels. If none matches, keep all, to be rejected later."""
    if not isinstance(values, Mapping):
        return values
    return {
        name: value for name, value in values.items() if find_name_indices(str(name), channels)
    } or values


def _iterate_channel_names(case: CaseSpecification) -> Iterator[str]:
    amounts = [case.options.get(name) for name in UNCERTAINTY_SOURCES]
    for requirement in case.requirements:
        yield from _list_scope(requirement)
        amounts += [requirement.tolerance, *(requirement.limits or {}).values()]
    yield from (str(name) for amount in amounts if isinstance(amount, Mapping) for name in amount)


def _list_scope(requirement: Requirement) -> Sequence[str]:
    channel = requirement.channel
    return [channel] if isinstance(channel, str) else channel or []
