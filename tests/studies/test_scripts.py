import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure

from studies import comparison, findings, paper
from studies.__main__ import main
from studies.output import write_figure, write_table


@pytest.fixture
def docs(tmp_path):
    """A documentation directory with one copied table and one copied figure."""
    for directory in "tables", "figures":
        (tmp_path / directory).mkdir()
    columns = {"peer": ["x", "y", "x"], "n": [3, 12345, "1,740"], "p": [1 / 3, np.nan, 14.15926]}
    frame = pd.DataFrame(columns, pd.Index(["a|b", "c", "c, uneven"], name="case"))
    write_table(frame, tmp_path / "results", "t")
    write_table(frame, tmp_path / "results", "t_quick")
    write_figure(Figure(figsize=(1, 1)), tmp_path / "results", "f")
    findings.copy_results(tmp_path / "results", tmp_path)
    return tmp_path


def test_results_are_exact_and_manual_copy_is_rounded(docs):
    assert pd.read_csv(docs / "results" / "t.csv").p[0] == pytest.approx(1 / 3, abs=1e-15)
    assert {path.name for path in docs.glob("[tf]*/*")} == {"t.csv", "f.png"}
    assert (docs / "tables" / "t.csv").read_text().splitlines() == [
        "case,peer,n,p",
        "a|b,x,3,0.333",
        "c,y,12345,",
        '"c, uneven",x,1740,14.16',
    ]


def test_copy_results_rejects_quick_results(docs):
    results = docs / "results"
    write_table(pd.DataFrame({"x": [7]}), results, "t")
    write_table(pd.DataFrame({"study": "s", "mode": ["full", "quick"]}), results, "timings")
    with pytest.raises(ValueError, match="--quick"):
        findings.copy_results(results, docs)
    assert "uneven" in (docs / "tables" / "t.csv").read_text()

    write_table(pd.DataFrame({"study": "s", "mode": ["quick", "full"]}), results, "timings")
    findings.copy_results(results, docs)
    assert (docs / "tables" / "t.csv").read_text() == "x\n7\n"
    with pytest.raises(ValueError, match="no table"):
        findings.copy_results(docs / "mistyped", docs)


def test_table_marker_is_filled_with_table(docs):
    page = findings.fill_markers("Before\n<!-- table: t -->\nstale\n<!-- end -->\nAfter", docs)
    assert page.splitlines() == [
        "Before",
        "<!-- table: t -->",
        "",
        "| case | peer | n | p |",
        "| --- | --- | --- | --- |",
        r"| a\|b | x | 3 | 0.333 |",
        "| c | y | 12,345 | – |",
        "| c, uneven | x | 1,740 | 14.16 |",
        "",
        "<!-- end -->",
        "After",
    ]


@pytest.mark.parametrize(
    ("selector", "expected"),
    [("n; c", "12,345"), ("n; c*; x", "1,740"), ("n; x", "3 to 1,740"), ("p as .0%; a*", "33%")],
)
def test_value_marker_is_filled_with_cell_or_range(docs, selector, expected):
    line = f"Is <!-- value: t; {selector} -->{{}}<!-- end --> here"
    assert findings.fill_markers(line.format("stale"), docs) == line.format(expected)


@pytest.mark.parametrize("selector", ["n; no such row", "no such column; c", "p; c"])
def test_value_marker_for_missing_cell_is_rejected(docs, selector):
    with pytest.raises(ValueError, match=selector):
        findings.fill_markers(f"Is <!-- value: t; {selector} -->1<!-- end -->", docs)


@pytest.mark.parametrize("page", findings.PAGES, ids=lambda page: page.name)
def test_pages_match_tables(page):
    text = page.read_text(encoding="utf-8")
    assert findings.fill_markers(text, findings.DOCS) == text, "run python -m studies.findings"
    assert not re.search(r"^[-\s]*<!-- value", text, re.MULTILINE), "a value begins a line"


@pytest.mark.parametrize(
    ("values", "side", "verdict"),
    [
        ([1] * 90 + [-1] * 10, ">", "holds"),
        ([1] * 70 + [-1] * 30, ">", "holds on average"),
        ([1] * 55 + [-1] * 45, ">", "fails"),
        ([1] * 100, "<", "fails"),
        ([-1] * 100, "<", "holds"),
    ],
)
def test_claim_verdict_follows_stated_criterion(values, side, verdict):
    claims = pd.DataFrame([paper.Claim("e", "q", side, 0, value) for value in values])
    assert paper.evaluate_claims(claims).verdict.item() == verdict


def test_comparison_counts_only_differences_beyond_monte_carlo_error():
    alternating = np.arange(100) % 2
    outcomes = {
        "gp": alternating,
        "bayesval": alternating,
        "always": 0 * alternating + 1,
        "never": 0 * alternating,
        "even": 1 - alternating,
    }
    values = xr.DataArray(
        list(outcomes.values()), {"metric": list(outcomes), "replication": range(100)}
    )
    row = comparison.compare_with_gp(values.expand_dims(scenario=["s"], runs=[5])).loc["s"]
    assert row.tolist() == [1, 1, "always (5)", "50 (always, 5)"]


@pytest.mark.slow
def test_pmma_study_ranks_twelve_models(real_data, tmp_path):
    main(["pmma", "--matl-db", str(real_data / "matl-db"), "--out", str(tmp_path)])
    scores = pd.read_csv(tmp_path / "pmma_scores.csv", index_col="model")
    assert len(scores) == 12
    # From a separate computation on the same files.
    expected = {"UMET": 2.04, "BUW-FZJ-C": 2.25, "NIST-FSRI": 6.60, "EDF": 5.42}
    assert scores.rmse[list(expected)].to_dict() == pytest.approx(expected, abs=0.005)
    expected = {"UMET": 0.707, "BUW-FZJ-C": 0.667, "NIST-FSRI": 0.519, "EDF": 0.616}
    assert scores["gp"][list(expected)].to_dict() == pytest.approx(expected, abs=0.002)
    assert pd.read_csv(tmp_path / "timings.csv").study.tolist() == ["pmma"]


@pytest.mark.parametrize("arguments", [["nothing"], ["pmma"], ["--workers", "0"]])
def test_usage_error_exits_with_status_2(arguments):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
