import os
import subprocess
import sys
from importlib import import_module, metadata
from types import SimpleNamespace

import pytest

from bayesval.studies import METHODS, GPScore, discrepancy, fingerprint, force_load, sine
from bayesval.studies.fingerprint import compute_digest, compute_environment_digest

# Each source defines `method`, whose behaviour depends on the placeholder X.
SOURCES = {
    "constant": "def method(): return X",
    "default": "def method(a=X): return a",
    "keyword": "def method(*, a=X): return a",
    "closure": "method = (lambda a: lambda: a)(X)",
    "global": "a = X\ndef method(): return [a for _ in 'b']",
    "array": "import numpy\na = numpy.zeros(5000); a[2500] = X\ndef method(): return a",
    "helper": "def helper(): return X\ndef method(): return helper()",
    "recursion": "def helper(): return method() + X\ndef method(): return helper()",
    "set": "def method(a): return a in {'p', 'q', 'r', X}",
    "partial": "import functools\nmethod = functools.partial(max, X)",
    "cached": "import functools\n@functools.cache\ndef method(): return X",
    "vectorize": "import numpy\nmethod = numpy.vectorize(lambda a: X)",
    "decorated": "import numpy\nmethod = numpy.errstate(all='ignore')(lambda: X)",
    "class": "class A:\n def __call__(self): return X\nmethod = A()",
    "base": "class A:\n @staticmethod\n def f(): return X\nclass B(A): pass\nmethod = B()",
    "property": "class A:\n @property\n def f(self): return X\nmethod = A()",
    "dynamic class": "method = type('A', (), {'__module__': 'types', 'f': lambda self: X})()",
    "bound": "class A:\n def f(self): return self.a\na = A(); a.a = X; method = a.f",
    "dataclass": "import dataclasses as d\n@d.dataclass\nclass A:\n a: int\nmethod = A(X)",
    "wrapped partial": "import functools as t\ndef f(k): return k\n"
    "method = t.update_wrapper(t.partial(f, k=X), f)",
    "class decorator": "import functools as t\nclass D:\n def __init__(self, f, k):\n"
    "  t.update_wrapper(self, f); self.k = k\nmethod = D(lambda: 0, X)",
    "numba": "import numba\n@numba.njit\ndef method(): return X",
    "scipy": "from scipy.stats import ttest_ind as t\ndef method(a): return t(a, X)",
}


def hash_source(source, value=1):
    namespace = {"__name__": "__main__"}
    exec(source.replace("X", str(value)), namespace)
    return compute_digest(namespace["method"])


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_digest_changes_with_code_but_not_with_comments(source):
    assert hash_source(source) == hash_source("# a comment\n\n" + source) != hash_source(source, 2)


def test_environment_digest_changes_with_imported_module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "user_method.py").write_text("from user_constants import K")
    digests = []
    for value in "1", "1", "1 + 1":
        (tmp_path / "user_constants.py").write_text(f"K = {value}")
        import_module("user_method")
        digests.append(compute_environment_digest())
        del sys.modules["user_method"], sys.modules["user_constants"]
    assert digests[0] == digests[1] != digests[2]


def test_built_in_methods_and_scenarios_have_distinct_digests():
    values = [*METHODS.values(), GPScore(window=20), discrepancy("bias"), discrepancy("bias", 2)]
    assert len(set(map(compute_digest, values))) == len(values)


def compute_all_digests():
    built_in = [*METHODS.values(), discrepancy("bias"), sine(), force_load()]
    return [*map(hash_source, SOURCES.values()), *map(compute_digest, built_in)]


@pytest.mark.slow
def test_digests_are_equal_across_processes():
    code = f"import runpy; print(*runpy.run_path({__file__!r})['compute_all_digests']())"
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": hash_seed}
        )
        for hash_seed in "12"
    )
    assert first == second
    assert len(first.split()) > len(SOURCES)


def test_environment_digest_changes_with_versions_and_package_source(monkeypatch, tmp_path):
    def hash_environment(version, source):
        package = SimpleNamespace(metadata={"Name": "numpy", "Version": version})
        monkeypatch.setattr(metadata, "distributions", lambda: [package])
        (tmp_path / "score.py").write_text(source)
        return compute_environment_digest()

    monkeypatch.setattr(fingerprint, "_PACKAGE_DIRECTORY", tmp_path)
    assert hash_environment("2.0", "a") == hash_environment("2.0", "a")
    assert (
        len(
            {
                hash_environment("2.0", "a"),
                hash_environment("2.1", "a"),
                hash_environment("2.0", "b"),
            }
        )
        == 3
    )
