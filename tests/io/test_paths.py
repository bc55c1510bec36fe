"""A path that may hold a run is read, or raises an error that names it and the cause."""

import glob
import os
from contextlib import contextmanager
from pathlib import Path

import pytest

import bayesval as bv
from bayesval.cli import main
from bayesval.io.candidates import find_candidates
from bayesval.io.patterns import match_pattern

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs symbolic links and FIFOs")

BROKEN_ENTRY_FACTORIES = {
    "dangling": lambda path: Path(path).symlink_to("absent"),
    "loop": lambda path: Path(path).symlink_to(Path(path).name),
    "FIFO": lambda path: os.mkfifo(path),
}
NOBODY_UID = 65534


@pytest.fixture(autouse=True)
def run_files(tmp_path, monkeypatch, table, runs):
    monkeypatch.chdir(tmp_path)
    for model, values in zip("ab", runs, strict=True):
        for index in 1, 2:
            table(f"data/{model}/run{index}.csv", "t,F", range(20), values[index])


@contextmanager
def restrict_access(path, mode):
    """Set the permissions of ``path``. Root ignores them, so drop its privileges meanwhile."""
    bv.read_runs("data/a")  # completes the lazy imports, which may need those privileges
    original_uid = os.geteuid()
    for entry in Path(), *Path().rglob("*"):
        entry.chmod(0o755)
    os.chmod(path, mode)
    os.seteuid(original_uid or NOBODY_UID)
    try:
        yield
    finally:
        os.seteuid(original_uid)
        os.chmod(path, 0o755)


def read_candidates(pattern):
    return {model: bv.read_runs(paths) for model, paths in find_candidates(pattern).items()}


def write_report(path):
    Path(path).write_text('<meta name="generator" content="bayesval 0.1">')


@pytest.mark.parametrize("cause", BROKEN_ENTRY_FACTORIES)
@pytest.mark.parametrize(
    "source",
    ["data/a", "data/a/*.csv", "data/**/run*", ["data/a/run1.csv", "data/a/run3.csv"]],
    ids=str,
)
def test_broken_run_file_raises_on_either_side(aligned, cause, source):
    BROKEN_ENTRY_FACTORIES[cause]("data/a/run3.csv")
    for sides in (source, "data/b"), ("data/b", source):
        with pytest.raises(bv.InputError, match=rf"^data/a/run3\.csv is .*{cause}"):
            aligned(*sides)


@pytest.mark.parametrize("cause", BROKEN_ENTRY_FACTORIES)
@pytest.mark.parametrize("pattern", ["data/{model}", "data/{model}/*.csv", "**/{model}/run*"])
def test_broken_run_file_of_candidate_raises(cause, pattern):
    BROKEN_ENTRY_FACTORIES[cause]("data/b/run3.csv")
    with pytest.raises(bv.InputError, match=rf"^data/b/run3\.csv is .*{cause}"):
        read_candidates(pattern)


def test_dangling_run_file_exits_with_input_error_code(capsys):
    Path("data/a/run3.csv").symlink_to("moved.csv")
    assert main(["validate", "--reference", "data/a", "--simulation", "data/b"]) == 2
    assert "its target, moved.csv, does not exist" in capsys.readouterr().err


@pytest.mark.parametrize("cause", ["dangling", "loop"])
@pytest.mark.parametrize(
    ("read", "source"),
    [
        (bv.read_runs, "data/c"),
        (bv.read_runs, "data/c/run1.csv"),
        (bv.read_runs, "data/*/run1.csv"),
        (bv.read_runs, "data/**/*.csv"),
        (read_candidates, "data/{model}"),
        (read_candidates, "data/{model}/run1.csv"),
        (read_candidates, "data/**/{model}.csv"),
    ],
)
def test_broken_directory_link_raises(cause, read, source):
    BROKEN_ENTRY_FACTORIES[cause]("data/c")
    with pytest.raises(bv.InputError, match=f"^data/c is .*{cause}"):
        read(source)


def test_link_to_ancestor_raises_in_recursive_pattern():
    Path("data/a/parent").symlink_to("..")
    with pytest.raises(bv.InputError, match=r"^data/a/parent is .*loop"):
        bv.read_runs("data/**/*.csv")


def test_dangling_run_in_unsupported_format_raises():
    Path("data/a/run3.sie").symlink_to("absent")
    with pytest.raises(bv.InputError, match=r"run3\.sie is a dangling"):
        bv.read_runs("data/a")


@pytest.mark.parametrize(
    ("path", "mode"), [("data/b", 0o000), ("data/b", 0o444), ("data/b/run1.csv", 0o000)]
)
@pytest.mark.parametrize(
    ("read", "source"),
    [
        (bv.read_runs, "data/b"),
        (bv.read_runs, "data/b/run1.csv"),
        (bv.read_runs, "data/*/run1.csv"),
        (bv.read_runs, "data/**/*.csv"),
        (read_candidates, "data/{model}/run1.csv"),
        (read_candidates, "data/**/{model}.csv"),
    ],
)
def test_unreadable_path_raises(path, mode, read, source):
    expected = r"^data/b(/run\d\.csv)? cannot be read: Permission denied"
    with restrict_access(path, mode), pytest.raises(bv.InputError, match=expected):
        read(source)


@pytest.mark.parametrize("cause", BROKEN_ENTRY_FACTORIES)
@pytest.mark.parametrize("name", [".#run1.csv", "~$run1.xlsx", "notes.png", "run1.png"])
def test_broken_entry_that_is_not_a_run_is_skipped(cause, name):
    BROKEN_ENTRY_FACTORIES[cause](f"data/a/{name}")
    for source in "data/a", "data/a/*", "data/a/**/*.csv":
        assert bv.read_runs(source).names == ("run1", "run2")
    assert len(read_candidates("data/{model}/*")["a"]) == 2


@pytest.mark.parametrize(
    "paths",
    [
        ["data/b", "data/a/report.html"],
        ["data/a/*.csv", "data/a/report.html"],
        ["data/b/run1.csv", "data/a/report.html"],
        ["data/a/run1.csv", "data/a/report.html"],
    ],
)
def test_explicitly_named_output_raises(paths):
    write_report("data/a/report.html")
    with pytest.raises(bv.InputError, match=r"report\.html is a saved result or a report"):
        bv.read_runs(paths)


@pytest.mark.parametrize(
    ("output", "patterns", "run_count"),
    [
        ("data/a/report.html", ["data/a/*.csv", "data/a/*.html"], 2),
        ("data/out/report.html", ["data/*/r*"], 4),
    ],
)
def test_output_in_several_globs_or_another_directory_is_skipped(output, patterns, run_count):
    Path("data/out").mkdir()
    Path("data/a/README.md").touch()
    write_report(output)
    paths = [path for pattern in patterns for path in glob.glob(pattern)]
    assert output in paths
    assert len(bv.read_runs(paths)) == run_count


def test_output_in_shell_expansion_is_skipped_unless_named_like_a_run():
    write_report("data/a/report.html")
    assert len(bv.read_runs(glob.glob("data/*/*"))) == 4
    write_report("data/a/run3.html")
    with pytest.raises(bv.InputError, match=r"run3\.html is a saved result or a report"):
        bv.read_runs(glob.glob("data/*/*"))


@pytest.mark.parametrize(
    "pattern",
    ["**/*.csv", "data/*/", "data/*", "*/[ab]/run?.csv", "data/.*/*", "data/a/../b/*", "x/*", ""],
)
def test_match_pattern_agrees_with_glob(write, pattern):
    write("", "data/.hidden/run1.csv")
    write("", "data/notes.txt")
    Path("data/link").symlink_to("a")
    expected = sorted(map(Path, glob.glob(pattern, recursive=True)))
    assert sorted(match_pattern(pattern)) == expected
