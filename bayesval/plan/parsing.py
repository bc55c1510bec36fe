"""Read a plan and check it before any work starts. A plan is plain data, and runs no code."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from bayesval import size_limits
from bayesval.arguments import prefix_errors
from bayesval.conditions.accuracy import require_prediction_arguments
from bayesval.conditions.domain import Domain, as_conditions
from bayesval.conditions.features import DEFAULT_FEATURES, Feature
from bayesval.errors import InputError
from bayesval.io.paths import is_path_source
from bayesval.plan.acceptance import parse_requirements
from bayesval.plan.case_specification import (
    CaseSpecification,
    clean_text,
    expand_case_table,
    fill_paths,
)
from bayesval.plan.tables import (
    AcceptTable,
    CaseAcceptTable,
    CaseTable,
    PairsTable,
    PlanTable,
    PredictTable,
    Subtables,
)
from bayesval.plan.toml_file import read_toml
from bayesval.text import format_list


class PlanMetadata(NamedTuple):
    """The title and origin of a plan. The field names are keys in saved files.

    Attributes
    ----------
    alpha
        The significance level of the verdict over all cases.
    folder
        The base directory of relative paths.
    source, checksum, text
        The plan file's name, SHA-256 and contents. All are "" for a dictionary.
    """

    title: str
    intended_use: str
    alpha: float
    folder: str
    source: str = ""
    checksum: str = ""
    text: str = ""


@dataclass(frozen=True, eq=False)
class Plan:
    """A checked plan, with its cases expanded. ``pairs`` is keyed by the tables' names."""

    metadata: PlanMetadata
    cases: list[CaseSpecification]
    features: dict[str, Feature]
    pairs: dict[str, PairsTable]
    predictions: list[PredictTable]
    independent_errors: bool


def read_plan(source: str | PathLike[str] | Mapping[str, Any]) -> Plan:
    """Return the plan in a TOML file, or in a dictionary with the same keys."""
    if isinstance(source, Mapping):
        return _parse_plan(source, folder=str(Path.cwd()))
    if not isinstance(source, str | PathLike):
        raise InputError(f"plan must be a TOML file or a dictionary, not {type(source).__name__}")
    path = Path(source).expanduser()
    with prefix_errors(str(source)):
        document, text = read_toml(path)
        return _parse_plan(
            document,
            folder=str(path.parent.absolute()),
            source=path.name,
            checksum=sha256(path.read_bytes()).hexdigest(),
            text=text,
        )


def _parse_plan(document: Mapping[str, Any], **origin: str) -> Plan:
    """``origin`` holds the fields of the heading that describe the file."""
    plan = PlanTable.from_table(document)
    with prefix_errors("accept"):
        accept = AcceptTable.from_table(plan.accept)
        if plan.accept.keys() & {"tolerance", "time_tolerance", "limits", "requirement"}:
            parse_requirements(accept)
    cases = _parse_cases(plan)
    pairs = _parse_pairs(plan.pairs)
    if plan.accept and not cases:
        raise InputError("accept judges cases, and there are none; bare pairs get no verdict")
    if pairs and cases and cases[0].has_several_models:
        raise InputError("bare pairs belong to one model, so they need a separate plan")
    if not (cases or pairs):
        raise InputError("the plan has no cases; add a [[case]] with a reference and a simulation")
    size_limits.require_at_most(
        size_limits.PLAN_ENTRIES, len(plan.features), "features", "keep those that matter"
    )
    features = dict(DEFAULT_FEATURES)
    for name, definition in plan.features.items():
        with prefix_errors(f"feature {name!r}"):
            features[str(name)] = Feature.from_specification(definition)
    predictions = []
    for number, table in enumerate(
        _list_tables("predict", plan.predict, size_limits.PLAN_ENTRIES), 1
    ):
        with prefix_errors(f"predict {number}"):
            predictions.append(_parse_prediction(table, features, cases, list(pairs)))
    title = clean_text(plan.title) or "Validation"
    heading = PlanMetadata(title, clean_text(plan.intended_use), float(accept.alpha), **origin)
    return Plan(heading, cases, features, pairs, predictions, bool(plan.independent_errors))


def _parse_cases(plan: PlanTable) -> list[CaseSpecification]:
    with prefix_errors("defaults"):
        defaults = CaseTable.from_table(plan.defaults)
        with prefix_errors("accept"):
            CaseAcceptTable.from_table(defaults.accept)
    cases: list[CaseSpecification] = []
    for number, table in enumerate(_list_tables("case", plan.case, size_limits.CASES), 1):
        name = isinstance(table, Mapping) and table.get("name")
        with prefix_errors(
            f"case {name!r}" if name and isinstance(name, str) else f"case {number}"
        ):
            cases += expand_case_table(table, plan, f"case {number}", len(cases))
    _require_consistent_cases(cases)
    result_count = sum(len(case.simulations) for case in cases)
    size_limits.require_at_most(size_limits.CASES, result_count, "cases × models", "split the plan")
    return cases


def _require_consistent_cases(cases: Sequence[CaseSpecification]) -> None:
    for name, count in Counter(case.name for case in cases).items():
        if count > 1:
            raise InputError(
                f"{count} cases are named {name!r}; names must be unique, and may contain a "
                "condition, like {power}"
            )
    has_requirements = any(case.requirements for case in cases)
    calibrations = {_compute_input_key(case): case.name for case in cases if case.calibration}
    for case in cases:
        with prefix_errors(f"case {case.name!r}"):
            Domain([cases[0].at]).require_same_variables(case.at)
            is_candidate = calibrations and not case.calibration
            if is_candidate and (duplicate := calibrations.get(_compute_input_key(case))):
                raise InputError(
                    f"it repeats the calibration case {duplicate!r}, and is no evidence; remove it"
                )
            if has_requirements and not case.requirements:
                raise InputError("it has no requirement, though others have; add an [accept] table")
            if set(case.simulations) != set(cases[0].simulations):
                raise InputError(
                    f"its models are {format_list(list(case.simulations))}, but the first case's "
                    f"are {format_list(list(cases[0].simulations))}"
                )


def _compute_input_key(case: CaseSpecification) -> str:
    """Return a key that is equal for cases that read the same runs with the same options."""
    sources = case.reference, *case.simulations.values()
    identities = [source if is_path_source(source) else id(source) for source in sources]
    return repr((identities, sorted(case.options.items())))


def _parse_pairs(tables: Subtables) -> dict[str, PairsTable]:
    pairs_by_name = {}
    for number, table in enumerate(_list_tables("pairs", tables, size_limits.PLAN_ENTRIES), 1):
        with prefix_errors(label := f"pairs {number}"):
            pairs = PairsTable.from_table(table)
            default_name = pairs.measured if isinstance(pairs.measured, str) else label
            name = clean_text(default_name if pairs.name is None else pairs.name)
            if name in pairs_by_name:
                raise InputError(f"name {name!r} is already used by another table of pairs")
            if pairs.table is None:  # inline values are part of the plan, so their errors are too
                pairs.estimate_accuracy(independent_errors=False)
            pairs_by_name[name] = replace(
                pairs, name=name, table=fill_paths("table", pairs.table, {})
            )
    return pairs_by_name


def _parse_prediction(
    table: Mapping[str, Any],
    features: Mapping[str, Feature],
    cases: Sequence[CaseSpecification],
    pairs_names: Sequence[str],
) -> PredictTable:
    prediction = PredictTable.from_table(table)
    at, predicted = as_conditions(prediction.at), prediction.predicted
    for value in predicted.values() if isinstance(predicted, Mapping) else [predicted]:
        require_prediction_arguments(value, prediction.threshold)
    if cases and cases[0].has_several_models and not isinstance(predicted, Mapping | None):
        raise InputError("predicted needs a value for each model, like {fine = 172, coarse = 160}")
    if cases and clean_text(prediction.channel or "") not in pairs_names:
        if prediction.feature not in (None, *features):
            raise InputError(
                f"feature must be one of {', '.join(features)}, not {prediction.feature!r}"
            )
        Domain([cases[0].at]).require_same_variables(at)
    return replace(prediction, at=at)


def _list_tables(key: str, tables: Subtables, max_count: int) -> Sequence[Any]:
    tables = [tables] if isinstance(tables, Mapping) else tables
    size_limits.require_at_most(max_count, len(tables), f"[[{key}]] tables", "split the plan")
    return tables
