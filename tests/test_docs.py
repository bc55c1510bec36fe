"""The manual's examples run, and give what the manual says that they give.

A page's ``python`` and ``console`` blocks run in order, in one directory. The checks are: a
value in a comment, a ``text`` block that directly follows a ``python`` block, and the output under
a ``$ bayesval`` command. In quoted output, a line of ``...`` stands for lines that are left out.
"""

import ast
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesval as bv
from bayesval.cli import main
from studies import readme_figure

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"```(python|console)\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
COMMENTED_VALUE = re.compile(r"  # ('\w+'|True|False|-?[\d.]+|\([-\d., ]+\))(?::|,|$)")
NUMBER = r"(-?\d+(?:\.\d+)?)"
USES_THE_TUTORIALS_FILES = "(tutorial.md#make-the-example-files)"


def read_page(page):
    return page.read_text(encoding="utf-8")


def find_examples(page, on_real_data=False):
    """Each block's language, code and quoted output. One on real data starts with ``cd``."""
    blocks = EXAMPLE.findall(read_page(page))
    return [block for block in blocks if block[1].startswith("$ cd ") == on_real_data]


def compute_last_digit_value(number):
    return 10.0 ** -len(number.partition(".")[2])


def check_output(quoted, printed):
    """The words must match. Numbers may move a little, as draws do between library versions."""
    parts = [" ".join(part.split()) for part in re.split(r"(?m)^\.\.\.$", quoted)]
    pattern = ".*?".join(NUMBER.join(map(re.escape, re.split(NUMBER, part)[::2])) for part in parts)
    match = re.fullmatch(pattern, " ".join(printed.split()))
    assert match, f"The manual quotes:\n{quoted}\nbut the output is:\n{printed}"
    for documented, actual in zip(re.findall(NUMBER, quoted), match.groups(), strict=True):
        tolerance = 1.01 * compute_last_digit_value(documented) if "." in documented else 0
        assert float(actual) == pytest.approx(float(documented), rel=0.02, abs=tolerance), printed


def run_python(source, names):
    """Run a block, and check each expression against the value in its comment."""
    for statement in ast.parse(source).body:
        documented = COMMENTED_VALUE.search(source.splitlines()[statement.end_lineno - 1])
        if not (documented and isinstance(statement, ast.Expr)):
            exec(ast.unparse(statement), names)
            continue
        value, expected = eval(ast.unparse(statement), names), ast.literal_eval(documented[1])
        if not isinstance(expected, str | bool):
            expected = pytest.approx(
                expected, abs=compute_last_digit_value(re.findall(NUMBER, documented[1])[-1])
            )
        if isinstance(value, tuple) and "(" not in documented[1]:
            value = value[0]
        assert value == expected, f"{ast.unparse(statement)} is {value}"


def run_commands(session, capsys):
    for command, quoted in COMMAND.findall(session):
        program, *arguments = shlex.split(command.replace("\\\n", " "))
        assert program == "bayesval"
        main(arguments)
        check_output(quoted, "".join(capsys.readouterr()))


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if find_examples(p)], ids=lambda p: p.name)
def test_examples_give_the_documented_output(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    if USES_THE_TUTORIALS_FILES in read_page(page):
        run_python(find_examples(ROOT / "docs" / "tutorial.md")[0][1], {})
    names = {"__name__": "__main__"}
    for language, code, quoted in find_examples(page):
        if language == "console":
            run_commands(code, capsys)
            continue
        run_python(code, names)
        printed = capsys.readouterr().out
        if quoted:
            check_output(quoted, printed)


@pytest.mark.parametrize("page", [p for p in PAGES if find_examples(p, True)], ids=lambda p: p.name)
def test_examples_on_real_data_give_the_documented_output(page, real_data, monkeypatch, capsys):
    for _, session, _ in find_examples(page, on_real_data=True):
        cd_command, _, commands = session.partition("\n")
        monkeypatch.chdir(real_data / cd_command.removeprefix("$ cd "))
        run_commands(commands, capsys)


@pytest.mark.parametrize(
    "printed", ["Error 2.6 kN\nNote x", "Error 2.0 N\nNote x", "Note x\nError 2.0 kN", ""]
)
def test_stale_output_fails_the_check(printed):
    check_output("Error 2.0 kN\n...\n", "Error  2.1\n  kN\nNote x")
    with pytest.raises(AssertionError):
        check_output("Error 2.0 kN\n...\n", printed)


def test_readme_error_matches_the_files_and_the_figure(real_data):
    """The quoted error is recomputed from the files with pandas."""
    directory, time = real_data / "matl-db" / "PMMA", np.arange(301)

    def read_mean_curve(pattern):
        tables = [pd.read_csv(path, skiprows=[1]).dropna() for path in directory.glob(pattern)]
        assert len(tables) == 3
        return np.mean([np.interp(time, table["Time"], table["MLR"]) for table in tables], axis=0)

    difference = read_mean_curve(readme_figure.SIMULATION) - read_mean_curve(
        readme_figure.REFERENCE
    )
    rms = np.sqrt(np.trapezoid(difference**2, time) / 300)
    [(_, session, _)] = find_examples(ROOT / "README.md", on_real_data=True)
    assert f" {rms:.2f} g/m2/s" in " ".join(session.split())
    [axes] = readme_figure.plot_prediction(real_data / "matl-db").axes
    assert f" {rms:.1f} g/m²/s" in axes.get_title("left")


def find_anchors(page):
    prose = re.sub(r"```.*?```", "", read_page(page), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_have_existing_targets(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_page(page)):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in find_anchors(target), f"{name}#{anchor}"


def test_the_index_names_every_static_method():
    named = re.findall(r"`(static|studies)\.(\w+)", read_page(ROOT / "docs" / "published.md"))
    assert all(hasattr(getattr(bv, module), name) for module, name in named)
    unlisted = set(bv.static.__all__) - {name for _, name in named}
    assert unlisted == {"compare_samples", "failure_percentages"}
