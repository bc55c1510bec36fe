"""Resolve the paths and patterns that a plan names."""

import glob
import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from bayesval import size_limits
from bayesval.data.notes import Notes
from bayesval.errors import InputError
from bayesval.io.candidates import find_candidates
from bayesval.io.paths import expand_paths, is_path_source
from bayesval.io.patterns import has_wildcard
from bayesval.plan.case_specification import MODEL_PLACEHOLDER, CaseSpecification
from bayesval.text import format_list


def resolve_paths(source: Any, base_directory: str) -> Any:
    """Make paths absolute. Wildcard characters in ``base_directory`` itself are escaped."""
    if is_path_source(source) and isinstance(source, list | tuple | set):
        return type(source)(resolve_paths(path, base_directory) for path in source)
    if not isinstance(source, str | os.PathLike):
        return source
    path = os.path.expanduser(source)
    is_literal = os.path.exists(os.path.join(base_directory, path)) or not has_wildcard(path)
    return os.path.join(base_directory if is_literal else glob.escape(base_directory), path)


def make_paths_relative(text: str, base_directory: str) -> str:
    """Make the paths in ``text`` relative to ``base_directory``, as the plan has them."""
    if os.path.dirname(base_directory) == base_directory:
        return text
    return text.replace(glob.escape(base_directory) + os.sep, "").replace(
        base_directory + os.sep, ""
    )


def resolve_models(cases: list[CaseSpecification], base_directory: str) -> list[CaseSpecification]:
    """Expand ``{model}`` patterns, so that each case has every model that any case matches."""
    if MODEL_PLACEHOLDER in cases[0].simulations:
        matches = [_match_model_files(case, base_directory) for case in cases]
        if not (models := sorted(set().union(*matches))):
            raise InputError(f"no file matches {cases[0].simulations[MODEL_PLACEHOLDER]}")
        size_limits.require_at_most(
            size_limits.CASES, len(models) * len(cases), "cases × models", "pick fewer"
        )
        # A model without a match gets the path that it lacks, so that its case reports the error.
        cases = [
            replace(case, simulations={m: files.get(m) or _list_patterns(case, m) for m in models})
            for case, files in zip(cases, matches, strict=True)
        ]
    models = list(cases[0].simulations)
    for case in cases:
        names = [] if isinstance(case.calibration, bool) else case.calibration
        if undefined := [name for name in names if name not in models]:
            raise InputError(
                f"case {case.name!r}: calibration names {undefined[0]!r}, but the models are "
                f"{format_list(models, most=20)}"
            )
    return cases


def reject_overlapping_patterns(cases: list[CaseSpecification], base_directory: str) -> None:
    """Reject a pattern that includes another condition's runs, as test_10* includes test_100."""
    for model in None, *cases[0].simulations:
        cases_by_path: dict[Path, list[tuple[CaseSpecification, set[Path]]]] = defaultdict(list)
        patterns = []
        for case in cases:
            source = case.reference if model is None else case.simulations[model]
            if is_path_source(source):
                with suppress(InputError):  # the case reports this error when it runs
                    files = set(expand_paths(resolve_paths(source, base_directory), Notes()))
                    for path in files:
                        cases_by_path[path].append((case, files))
                    if "*" in str(source):
                        patterns.append((case, source, files))
        for case, source, files in patterns:
            for other, other_files in (entry for path in files for entry in cases_by_path[path]):
                if other_files < files and other.at != case.at:
                    raise InputError(
                        f"case {case.name!r}: {source} also matches the files of case "
                        f"{other.name!r}; make the pattern narrower"
                    )


def _match_model_files(case: CaseSpecification, base_directory: str) -> dict[str, list[Path]]:
    files_by_model: dict[str, list[Path]] = defaultdict(list)
    for pattern in _list_patterns(case, MODEL_PLACEHOLDER):
        if pattern.count(MODEL_PLACEHOLDER) != 1:
            raise InputError(f"{pattern}: list the models, as in models = [...]")
        absolute_pattern = os.path.join(base_directory, os.path.expanduser(pattern))
        for model, paths in find_candidates(absolute_pattern, allow_empty=True).items():
            files_by_model[model] += paths
    return files_by_model


def _list_patterns(case: CaseSpecification, model: str) -> list[str]:
    """Return the simulation patterns of ``case``, with ``model`` for the placeholder."""
    source = case.simulations[MODEL_PLACEHOLDER]
    patterns = [source] if isinstance(source, str) else source
    return [pattern.replace(MODEL_PLACEHOLDER, model) for pattern in patterns]
