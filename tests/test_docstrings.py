"""The reference is complete, and the examples in its docstrings run."""

import doctest
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

import bayesval as bv

ROOT = Path(__file__).parents[1]
PUBLIC = {
    f"{module.__name__}.{name}".removeprefix("bayesval."): getattr(module, name)
    for module in (bv, bv.report, bv.static, bv.studies)
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
}
BUILT_BY_USERS = {
    *("Kernel", "LogNormal", "Priors", "Requirement", "static.Intervals"),
    *("studies.GPScore", "studies.KnownProcess", "studies.Scenario", "studies.Score"),
    *("studies.SkillScore", "studies.Validation"),
}
EXAMPLES = [
    example
    for path in sorted((ROOT / "bayesval").rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
    for parts in [path.relative_to(ROOT).with_suffix("").parts]
    # With no globals, an example must import whatever it uses.
    for example in doctest.DocTestFinder().find(
        import_module(".".join(parts).removesuffix(".__init__")), globs={}
    )
    if example.examples
]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_example_prints_what_it_shows(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = []
    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    assert not runner.run(example, out=report.append).failed, "".join(report)


def test_the_reference_lists_the_public_names():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert set(PUBLIC) <= set(re.findall(r"(?m)^\| `([\w.]+)` \|", page))


def iterate_public_callables():
    """Public functions, the classes that users build, and the methods that the site shows."""
    for name, member in PUBLIC.items():
        if inspect.isfunction(member) or name in BUILT_BY_USERS:
            yield pytest.param(member, id=name)
        for key in vars(member) if inspect.isclass(member) else ():
            method = getattr(member, key, None)
            if key.startswith("_") or not inspect.isroutine(method) or not callable(method):
                continue
            if method.__doc__ and not re.search(":meta private:|are those of `", method.__doc__):
                yield pytest.param(method, id=f"{name}.{key}")


@pytest.mark.parametrize("member", list(iterate_public_callables()))
def test_every_parameter_is_documented(member):
    sections = re.split(r"(?m)^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(member.__doc__))
    documented = {
        name.lstrip("*")
        for title, text in zip(sections[1::2], sections[2::2], strict=True)
        if title in ("Parameters", "Other Parameters")
        for names in re.findall(r"(?m)^(\S.*?)(?: :.*)?$", text)
        for name in names.split(", ")
    }
    assert documented == set(inspect.signature(member).parameters) - {"self"}
