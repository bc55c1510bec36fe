"""Atomic writes that keep a file's permissions and never replace an input."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path

from bayesval.errors import InputError
from bayesval.hdf5 import HDF5_SIGNATURE, open_hdf5_stream


def detect_output_kind(path: Path) -> str | None:
    """Return "saved result" or "report" if this package wrote the file, judging by its contents."""
    try:
        with path.open("rb") as stream:
            head = stream.read(1024)
    except OSError:
        return None
    if b'<meta name="generator" content="bayesval' in head:
        return "report"
    if head.startswith(HDF5_SIGNATURE):
        import h5py

        # h5py raises nearly every type of exception on a damaged file.
        with open_hdf5_stream(path) as image, suppress(Exception), h5py.File(image) as file:
            return "saved result" if str(file.attrs.get("format")) == "bayesval" else None
    return None


def require_replaceable(path: str | PathLike[str], kind: str) -> None:
    """Let an output replace only an empty file, or an earlier output of the same ``kind``.

    Neither is ever read as runs, so no input can be lost, whatever path or link leads to it.
    """
    target = Path(path).expanduser()
    if os.path.exists(target) and not (
        target.is_file() and (not target.stat().st_size or detect_output_kind(target) == kind)
    ):
        raise InputError(
            f"cannot write {path}: it exists and is not a {kind}, or is a damaged one, so it may "
            "hold data; choose another name, or delete it first"
        )


@contextmanager
def replace_atomically(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, which replaces ``path`` only if the block succeeds."""
    target = Path(path).expanduser().resolve()
    temporary = target.parent / f".{secrets.token_hex(8)}.part"
    try:
        try:
            if target.exists():
                temporary.touch(0o600)
                _copy_permissions(target, temporary)
            else:
                temporary.touch()
            yield temporary
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the owner, group, mode and access control list, as far as this user may."""
    status = source.stat()
    if os.name == "posix":
        with suppress(OSError):
            os.chown(destination, -1, status.st_gid)
            os.chown(destination, status.st_uid, -1)
    with suppress(OSError):  # FAT and some network file systems have no permissions
        shutil.copystat(source, destination)
        if destination.stat().st_gid != status.st_gid:  # another group must not gain access
            destination.chmod(stat.S_IMODE(status.st_mode) & ~stat.S_IRWXG)
