"""Match glob patterns. Unlike `glob.glob`, raise for a directory that cannot be searched."""

import errno
import fnmatch
import os
import re
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from bayesval.errors import InputError

_WILDCARD = re.compile(r"[*?[]")
_LOCK_PREFIXES = ("~$", ".#")  # Office and Emacs create these beside an open file
_EXTENSION = re.compile(r"\.[A-Za-z]\w{0,6}")


def has_wildcard(pattern: str) -> bool:
    """Return whether ``pattern`` contains a glob metacharacter."""
    return _WILDCARD.search(pattern) is not None


def match_pattern(pattern: str) -> list[Path]:
    """Return the matching paths, including dangling links, in arbitrary order."""
    if not pattern or "\0" in pattern:
        return []
    try:
        paths = set(_iterate_matches(Path(), Path(pattern).parts))
    except OSError as error:
        raise InputError(_describe_os_error(error)) from error
    return [path for path in paths if path.is_dir() or not pattern.endswith(("/", os.sep))]


def require_regular_file(path: Path) -> None:
    """Raise for a broken link or a special file. Opening a FIFO would block indefinitely."""
    try:
        mode = path.stat().st_mode
    except OSError as error:
        raise InputError(_describe_os_error(error)) from error
    if not stat.S_ISREG(mode):
        file_type = "a named pipe (FIFO)" if stat.S_ISFIFO(mode) else "a device or a socket"
        raise InputError(f"{path} is {file_type}, not a regular file; save its data to a file")


def is_broken_non_directory(path: Path) -> bool:
    """Return whether ``path`` is a broken link or special file, and has a file extension."""
    return bool(_EXTENSION.fullmatch(path.suffix)) and not (path.is_file() or path.is_dir())


def _iterate_matches(path: Path, components: Sequence[str]) -> Iterator[Path]:
    if not components:
        yield path
        return
    # stat() raises for a broken link, whose target may have been a directory of runs.
    if is_broken_non_directory(path) or not stat.S_ISDIR(path.stat().st_mode):
        return
    component, *remaining = components
    if component == "**":
        if path.is_symlink() and any(map(path.samefile, path.parents)):
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
        yield from _iterate_matches(path, remaining or ["*"])
        component, remaining = "*", list(components)
    for child in _list_children(path, component):
        yield from _iterate_matches(child, remaining)


def _list_children(directory: Path, component: str) -> list[Path]:
    if has_wildcard(component):
        excluded = _LOCK_PREFIXES if component.startswith(".") else (".", *_LOCK_PREFIXES)
        names = fnmatch.filter(os.listdir(directory), component)
        return [directory / name for name in names if not name.startswith(excluded)]
    try:
        (directory / component).lstat()  # lexists() would also hide a PermissionError
    except FileNotFoundError:
        return []
    return [directory / component]


def _describe_os_error(error: OSError) -> str:
    path = error.filename
    if error.errno == errno.ELOOP:
        return f"{path} is a symbolic link that forms a loop; correct or remove it"
    if error.errno in (errno.ENOENT, errno.ENOTDIR) and os.path.islink(path):
        return (
            f"{path} is a dangling symbolic link: its target, {os.readlink(path)}, does not exist; "
            "restore the target or remove the link"
        )
    return f"{path} cannot be read: {error.strerror}"
