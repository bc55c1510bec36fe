"""Expand a plan's ``case`` tables into one specification for each combination of conditions."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from os import PathLike
from typing import Any

from bayesval import size_limits
from bayesval.arguments import prefix_errors, require_keys
from bayesval.conditions.domain import as_conditions, format_conditions
from bayesval.errors import InputError
from bayesval.io.tables.options import ReadOptions, as_span
from bayesval.plan.acceptance import convert_toml_values, parse_requirements, require_uncertainties
from bayesval.plan.tables import AcceptTable, CaseAcceptTable, CaseTable, PlanTable
from bayesval.plan.toml_file import BACKSLASH_HINT
from bayesval.text import format_list
from bayesval.validation.requirements import Requirement
from bayesval.validation.validate import parse_options

DEFAULT_MODEL_NAME = "simulation"
MODEL_PLACEHOLDER = "{model}"

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


@dataclass(frozen=True, eq=False)
class CaseSpecification:
    """The inputs of one case, for all models.

    Attributes
    ----------
    simulations
        The runs by model name. A pattern that has yet to be matched has the key "{model}".
    calibration
        Whether all models were tuned on this case, or the names of those that were.
    options
        Keyword arguments of `validate`.
    requirements
        Empty if the plan requests no verdict.
    """

    name: str
    at: dict[str, Any]
    reference: Any
    simulations: dict[str, Any]
    calibration: bool | list[str]
    options: dict[str, Any]
    requirements: list[Requirement]

    @property
    def has_several_models(self) -> bool:
        return len(self.simulations) > 1 or MODEL_PLACEHOLDER in self.simulations

    def is_calibration_for(self, model: str) -> bool:
        return self.calibration if isinstance(self.calibration, bool) else model in self.calibration


def expand_case_table(
    table: Mapping[str, Any], plan: PlanTable, default_name: str, previous_count: int
) -> list[CaseSpecification]:
    """Return the cases of ``table``. ``previous_count`` cases precede them in ``plan``."""
    overrides, merged_table = CaseTable.from_table(table), {**plan.defaults, **table}
    require_keys(merged_table, merged_table, ["reference", "simulation"])
    case = CaseTable.from_table(merged_table)
    options = _parse_options(case.options)
    with prefix_errors("accept"):
        CaseAcceptTable.from_table(overrides.accept)
        accept_table = {**plan.accept, **plan.defaults.get("accept", {}), **overrides.accept}
        accept = AcceptTable.from_table(accept_table)
        requirements = parse_requirements(accept) if accept_table else []
    if accept.measurement_uncertainty is not None:
        if "measurement_uncertainty" in table:
            raise InputError(
                "measurement_uncertainty is also under accept; move that one to [defaults]"
            )
        # As an argument of the verdict only, it would not reach the statistics and predictions.
        options |= convert_toml_values(
            {key: getattr(accept, key) for key in ("measurement_uncertainty", "coverage_factor")}
        )

    conditions = {**plan.defaults.get("at", {}), **overrides.at}
    levels = [v if isinstance(v, list | tuple) and v else [v] for v in conditions.values()]
    models = list(dict.fromkeys(plan.models))
    case_count = previous_count + math.prod(map(len, levels))
    size_limits.require_at_most(size_limits.CASES, case_count, "cases", "split the plan")
    size_limits.require_at_most(
        size_limits.CASES, case_count * len(models), "cases × models", "split the plan"
    )
    calibration = (
        list(case.calibration) if isinstance(case.calibration, Iterable) else bool(case.calibration)
    )
    cases = []
    for values in product(*levels):
        at = as_conditions(dict(zip(conditions, values, strict=True)))
        cases.append(
            CaseSpecification(
                name=_fill_placeholders(clean_text(case.name), at)
                or format_conditions(at)
                or default_name,
                at=at,
                reference=fill_paths("reference", case.reference, at),
                simulations=_parse_simulations(case.simulation, at, models),
                calibration=calibration,
                options=options,
                requirements=requirements,
            )
        )
    if len(cases) > 1 and len({repr((c.reference, c.simulations)) for c in cases}) < len(cases):
        raise InputError(
            "at lists several conditions that would read the same files; put each condition in "
            "the paths, like test_{power}.csv"
        )
    return cases


def fill_paths(key: str, source: Any, at: Mapping[str, Any]) -> Any:
    """Substitute the conditions ``at`` into paths. Runs in memory are returned unchanged."""
    if isinstance(source, Iterator):  # such as Path.glob: single-use, and in arbitrary order
        elements = list(source)
        return set(elements) if all(isinstance(e, str | PathLike) for e in elements) else elements
    if isinstance(source, list) and source and all(isinstance(path, str) for path in source):
        return [fill_paths(key, path, at) for path in source]
    if isinstance(source, int | float):
        raise InputError(f"{key} must be a path in quotes, or a list of them, not {source!r}")
    if not isinstance(source, str):
        return source
    if not source.strip():
        raise InputError(f"{key} is empty")
    if re.search(r"[\b\t\n\f\r]", source):
        raise InputError(
            f"{key} is {source!r}, since \\ starts an escape in TOML; {BACKSLASH_HINT}"
        )
    if undefined := [name for name in _PLACEHOLDER.findall(source) if name not in at]:
        raise InputError(f"{key} has {{{undefined[0]}}} in it, but at has no such condition")
    return _fill_placeholders(source.replace("\\", "/"), at)


def clean_text(text: str) -> str:
    """Strip a title or a name, and expand the tabs that would misalign a table."""
    return text.strip().expandtabs(4)


def _parse_options(table_options: Mapping[str, Any]) -> dict[str, Any]:
    """Return keyword arguments for `validate`, after every check that needs no runs."""
    keywords = convert_toml_values(table_options)
    options = parse_options(keywords)
    ReadOptions.from_options(options)
    as_span(options.span)
    require_uncertainties(keywords)
    return keywords


def _parse_simulations(source: Any, at: Mapping[str, Any], models: list[str]) -> dict[str, Any]:
    """Return the runs by model name, from a case's ``simulation`` and the plan's ``models``."""
    if isinstance(source, Mapping):
        if not source:
            raise InputError("simulation is empty")
        if models and set(source) != set(models):
            raise InputError(f"simulation must name the models {format_list(models, most=20)}")
        sources = {str(model): runs for model, runs in source.items()}
    elif (models or "model" not in at) and any(
        isinstance(path, str) and MODEL_PLACEHOLDER in path
        for path in (source if isinstance(source, list) else [source])
    ):
        sources = dict.fromkeys(models or [MODEL_PLACEHOLDER], source)
    elif len(models) > 1:
        raise InputError("simulation must have {model} in its path, or name each model's runs")
    else:
        return {models[0] if models else DEFAULT_MODEL_NAME: fill_paths("simulation", source, at)}
    return {
        model: fill_paths("simulation", runs, {**at, "model": model})
        for model, runs in sources.items()
    }


def _fill_placeholders(text: str, at: Mapping[str, Any]) -> str:
    return _PLACEHOLDER.sub(lambda match: str(at.get(match[1], match[0])), text)
