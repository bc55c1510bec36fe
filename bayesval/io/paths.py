"""Expand paths, directories and glob patterns into data files."""

import glob
import os
import re
from collections.abc import Collection, Sequence
from itertools import takewhile
from pathlib import Path
from typing import TypeGuard

from bayesval import size_limits
from bayesval.data.notes import Notes
from bayesval.errors import InputError
from bayesval.files import detect_output_kind
from bayesval.io.formats.registry import is_data_file
from bayesval.io.patterns import has_wildcard, match_pattern, require_regular_file
from bayesval.io.run_source import PathSource


def is_path_source(source: object) -> TypeGuard[PathSource]:
    """Return whether ``source`` is a path, or a non-empty list, tuple or set of paths."""
    if isinstance(source, list | tuple | set):
        return bool(source) and all(isinstance(path, str | os.PathLike) for path in source)
    return isinstance(source, str | os.PathLike)


def is_output_file(path: Path) -> bool:
    """Return whether ``path`` is a saved result or a report."""
    return path.is_file() and detect_output_kind(path) is not None


def expand_paths(paths: PathSource, notes: Notes) -> list[Path]:
    """List the files in argument order, and in natural order within a directory or pattern."""
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    elif isinstance(paths, set):
        paths = sorted(paths, key=str)
    arguments = [os.path.expanduser(os.fsdecode(path)) for path in paths]
    files: list[Path] = []
    for argument in arguments:
        path = Path(argument)
        if os.path.isdir(argument) or not os.path.lexists(argument):
            files += _find_data_files(argument, notes)
        elif not is_output_file(path):
            require_regular_file(path)
            files.append(path)
        elif not _is_in_shell_expansion(path, set(map(Path, arguments))):
            raise InputError(f"{argument} is a saved result or a report, and holds no runs to read")
    size_limits.require_at_most(size_limits.RUNS, len(files), "files on one side", "select fewer")
    return files


def _find_data_files(argument: str, notes: Notes) -> list[Path]:
    """List the data files in the directory, or matching the pattern, ``argument``."""
    is_directory = os.path.isdir(argument)
    matches = match_pattern(os.path.join(glob.escape(argument), "*") if is_directory else argument)
    if not (matches or is_directory):
        raise InputError(
            f"no file matches {argument}"
            if has_wildcard(argument)
            else f"{argument!r} does not exist"
        )
    entries = [path for path in sorted(matches, key=_make_sort_key) if not is_output_file(path)]
    files = [path for path in entries if not path.is_dir()]
    # A pattern that matches only unknown extensions selects those files deliberately.
    if is_directory or any(map(is_data_file, files)):
        files = [path for path in files if is_data_file(path)]
    if not files:
        raise InputError(f"{argument} has no data files; specify the files, or a pattern for them")
    for path in files:
        require_regular_file(path)
    if skipped := sorted(set(entries) - set(files)):
        for path in _select_series_members(skipped, files):
            require_regular_file(path)
            raise InputError(
                f"{path} is named like the runs beside it, but has an unsupported format; "
                "save it as CSV, or specify a pattern that excludes it"
            )
        notes.add("Left out what is not a data file", *(path.name for path in skipped))
    return files


def _is_in_shell_expansion(output: Path, arguments: set[Path]) -> bool:
    """Return whether a shell wildcard, and not the user, put ``output`` among ``arguments``.

    A wildcard lists every path that has the arguments' common prefix and suffix, and one of their
    extensions, either in the directory of ``output`` (``tests/*``) or at its depth (``*/*.nc``).
    """
    siblings = {path for path in arguments if path.parent == output.parent}
    for paths in siblings, {path for path in arguments if len(path.parts) == len(output.parts)}:
        inputs = [path for path in paths if path.exists() and not is_output_file(path)]
        if inputs and not _select_series_members([output], inputs):
            components = zip(*(path.parts for path in paths), strict=True)
            matches = map(Path, glob.glob(os.path.join(*map(_infer_wildcard, components))))
            extensions = {path.suffix for path in paths}
            if all(path in paths for path in matches if path.suffix in extensions):
                return True
    return False


def _infer_wildcard(names: Sequence[str]) -> str:
    """Return a pattern with at most one ``*`` that matches all of ``names``."""
    prefix = _find_common_prefix(names)
    suffix = _find_common_prefix([name.removeprefix(prefix)[::-1] for name in names])[::-1]
    return glob.escape(prefix) + (f"*{glob.escape(suffix)}" if len(set(names)) > 1 else "")


def _find_common_prefix(names: Sequence[str]) -> str:
    columns = takewhile(lambda characters: len(set(characters)) == 1, zip(*names, strict=False))
    return "".join(characters[0] for characters in columns)


def _select_series_members(paths: Collection[Path], run_files: Collection[Path]) -> list[Path]:
    """Select the ``paths`` whose names differ from one of ``run_files`` only in a number.

    Beside run1.csv and run2.csv, run3.sie is another run, whereas run1.png is an attachment.
    """
    run_stems = {path.name.split(".")[0] for path in run_files}
    series = {re.sub(r"\d+", "0", stem) for stem in run_stems}
    stems = {path: path.name.split(".")[0] for path in paths if not path.is_dir()}
    return [
        path
        for path, stem in stems.items()
        if stem not in run_stems and re.sub(r"\d+", "0", stem) in series
    ]


def _make_sort_key(path: Path) -> list[int | str]:
    """Compare digit groups numerically, so that run2 precedes run10."""
    parts = re.split(r"([0-9]+)", str(path))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
