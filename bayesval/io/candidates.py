"""Group files into candidate models by a pattern that captures the model name."""

import glob
import re
from pathlib import Path

from bayesval.errors import InputError
from bayesval.io.formats.registry import is_data_file
from bayesval.io.paths import is_output_file
from bayesval.io.patterns import is_broken_non_directory, match_pattern

_REGEXES = {"**/": "(?:.*/)?", "*": "[^/]*", "?": "[^/]", "{model}": "([^/]+)"}
_GLOBS = {"**/": "**/", "*": "*", "?": "?", "{model}": "?*"}


def find_candidates(pattern: str, *, allow_empty: bool = False) -> dict[str, list[Path]]:
    """Return the paths that match a pattern such as ``results/**/{model}_run*.csv``, by model.

    A broken link that may be a run is included, so that reading its model raises the error.
    """
    if pattern.count("{model}") != 1:
        raise InputError(f"{pattern}: the pattern must contain {{model}} exactly once")
    tokens = re.split(r"(\{model\}|\*\*/|\*|\?)", Path(pattern).expanduser().as_posix())
    regex = re.compile("".join(_REGEXES.get(token) or re.escape(token) for token in tokens))
    paths = match_pattern("".join(_GLOBS.get(token) or glob.escape(token) for token in tokens))

    paths_by_model: dict[str, list[Path]] = {}
    for path in sorted(paths):
        may_hold_runs = is_data_file(path) or path.suffix == Path(pattern).suffix
        is_skipped = is_output_file(path) or (is_broken_non_directory(path) and not may_hold_runs)
        if not is_skipped and (match := regex.fullmatch(path.as_posix())):
            paths_by_model.setdefault(match[1], []).append(path)
    if not (paths_by_model or allow_empty):
        raise InputError(f"{pattern}: no file matches")
    return paths_by_model
