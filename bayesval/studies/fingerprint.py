"""Digests of the code and values that a study's cells depend on.

No digest covers everything, such as a file that a method reads. A checkpoint therefore also
recomputes a sample of its cells before it reuses them.
"""

import hashlib
import site
import sys
import sysconfig
from contextvars import ContextVar
from importlib import metadata
from io import BytesIO
from pathlib import Path
from types import CodeType

import cloudpickle

from bayesval.private_apis import is_class_tracking_id

_PACKAGE_DIRECTORY = Path(__file__).parents[1]


def compute_environment_digest() -> str:
    """Hash all installed versions, and the source of bayesval and of the user's modules."""
    packages = [distribution.metadata for distribution in metadata.distributions()]
    versions = sorted({(str(package["Name"]), str(package["Version"])) for package in packages})
    paths = {*_PACKAGE_DIRECTORY.rglob("*.py"), *_find_user_modules()}
    return compute_digest((sys.version, versions, sorted(path.read_bytes() for path in paths)))


def compute_digest(value: object) -> str:
    """Hash ``value`` as cloudpickle would send it to a worker.

    The pickle holds its state, and all code that is not importable, with the values that the code
    uses. Importable code is pickled by name; `compute_environment_digest` covers its source.
    """
    pickler = cloudpickle.Pickler(buffer := BytesIO())
    pickler.persistent_id = _get_stable_substitute
    pickler.dump(value)
    return hashlib.sha256(buffer.getbuffer()).hexdigest()


def _get_stable_substitute(value: object) -> object:
    """Return what to pickle for ``value``, or None to pickle it unchanged.

    A substitute omits source positions, and whatever differs between two runs of one program.
    """
    if type(value) is str:
        # Cloudpickle gives each class a random label. Other strings are copied, because pickle
        # would record which of them are the same object.
        return b"class" if is_class_tracking_id(value) else ascii(value)
    if type(value) is set or type(value) is frozenset:
        return sorted(map(compute_digest, value))
    if isinstance(value, CodeType):
        return value.replace(co_filename="", co_firstlineno=1, co_linetable=b"")
    if type(value) is dict and "__firstlineno__" in value:  # a class namespace
        return value | {"__firstlineno__": 1}
    if isinstance(value, ContextVar):  # as in NumPy's errstate; pickle rejects it
        return value.name
    # A cached function would be pickled by name only, and a Numba function with a random label.
    if type(value).__name__ in ("_lru_cache_wrapper", "CPUDispatcher"):
        return (vars(value)["__wrapped__"],)
    return None


def _find_user_modules() -> set[Path]:
    """Return the files of imported modules that are not installed, except the running script."""
    libraries = sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()
    files = {getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()]}
    files.discard(getattr(sys.modules["__main__"], "__file__", None))
    paths = (Path(file) for file in files if isinstance(file, str))
    return {
        path for path in paths if not any(map(path.is_relative_to, libraries)) and path.is_file()
    }
