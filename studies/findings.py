"""Insert measured results into the manual: ``python -m studies.findings [DIR]``.

The tables and figures that a full run wrote to DIR are copied to docs/tables and docs/figures.
Then, with or without DIR, the README and the pages are filled from docs/tables. Two kinds of HTML
comment mark the insertion points::

    <!-- table: NAME -->
    <!-- end -->

    <!-- value: NAME; COLUMN as FORMAT; KEY; KEY -->0.98<!-- end -->

The first inserts all of NAME.csv. The second inserts COLUMN from the rows in which each KEY matches
a cell; ``*`` is a wildcard. Several rows give "MINIMUM to MAXIMUM". "as FORMAT" is optional, and is
a Python format specification such as ``.1%``. A value marker must not begin a line, because
Markdown would parse that line as HTML.
"""

import argparse
import fnmatch
import re
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

DOCS = Path(__file__).parents[1] / "docs"
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
_MARKER_PATTERN = re.compile(r"(<!-- (table|value): (.+?) -->).*?(<!-- end -->)", re.DOTALL)
_NUMBER_PATTERN = re.compile(r"-?\d+(,\d{3})*(\.\d+)?(e[-+]\d+)?")


def copy_results(results_directory: Path, docs_directory: Path) -> None:
    """Copy a full run's tables, rounded, and figures into ``docs_directory``."""
    for timings_path in results_directory.glob("timings.csv"):
        latest_modes = pd.read_csv(timings_path).groupby("study")["mode"].last()
        if quick_studies := ", ".join(latest_modes.index[latest_modes == "quick"]):
            raise ValueError(
                f"{quick_studies} last ran with --quick, whose Monte Carlo error is too large"
            )
    table_paths = [
        path
        for path in results_directory.glob("*.csv")
        if not path.stem.endswith(("timings", "_quick"))
    ]
    if not table_paths:
        raise ValueError(f"{results_directory} contains no table of a full run")
    for path in table_paths:
        table = _read_table(path).map(_round_cell)
        table.to_csv(docs_directory / "tables" / path.name, index=False, lineterminator="\n")
    for path in results_directory.glob("*.png"):
        figure = Image.open(path).convert("RGB")
        quantized = figure.quantize(128, Image.Quantize.MAXCOVERAGE)  # a third of the file size
        quantized.save(docs_directory / "figures" / path.name, optimize=True)


def fill_markers(text: str, docs_directory: Path) -> str:
    """Return ``text`` with every marker filled from the tables in ``docs_directory``."""

    def render_marker(match: re.Match[str]) -> str:
        start, kind, arguments, end = match.groups()
        name, *selectors = arguments.split("; ")
        table = _read_table(docs_directory / "tables" / f"{name}.csv")
        try:
            return (
                start
                + (
                    _format_markdown_table(table)
                    if kind == "table"
                    else _format_value(table, *selectors)
                )
                + end
            )
        except (KeyError, ValueError) as error:
            raise ValueError(f"{start} matches no number in {name}.csv") from error

    return _MARKER_PATTERN.sub(render_marker, text)


def _read_table(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def _round_cell(cell: str) -> str:
    """Round a non-integer to 3 significant digits if its magnitude is below 1, else to 4."""
    if not _NUMBER_PATTERN.fullmatch(cell):
        return cell
    number = float(cell.replace(",", ""))
    digits = None if number.is_integer() else (4 if abs(number) >= 1 else 3)
    return np.format_float_positional(number, digits, fractional=False, trim="-")


def _format_cell(cell: str) -> str:
    return f"{int(cell):,}" if cell.isdecimal() else cell.replace("|", r"\|") or "–"


def _format_markdown_table(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "\n\n" + "".join(f"| {' | '.join(map(_format_cell, row))} |\n" for row in rows) + "\n"


def _format_value(table: pd.DataFrame, column: str, *keys: str) -> str:
    column, _, format_spec = column.partition(" as ")
    row_mask = [all(fnmatch.filter(row, key) for key in keys) for row in table.to_numpy()]
    cells = table.loc[row_mask, column]
    extremes = min(cells, key=float), max(cells, key=float)
    formatted = (
        format(float(extreme), format_spec) if format_spec else _format_cell(extreme)
        for extreme in extremes
    )
    return " to ".join(dict.fromkeys(formatted))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        prog="python -m studies.findings",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("results", nargs="?", type=Path, metavar="DIR")
    try:
        if results_directory := parser.parse_args().results:
            copy_results(results_directory, DOCS)
        for page in PAGES:
            page.write_text(fill_markers(page.read_text(encoding="utf-8"), DOCS), encoding="utf-8")
    except (OSError, ValueError) as error:
        parser.error(str(error))
