"""A study's tables and figures."""

import io

import numpy as np
import pytest
from scipy import stats

from bayesval.errors import InputError
from bayesval.studies import (
    Validation,
    coverage_table,
    discrepancy,
    plot_study,
    rate_table,
    run_study,
)

INVALID_TEX_NAME = "_$\\bad{$"


def score_or_raise(reference, simulation, time):
    if np.concatenate([reference, simulation]).mean() > 2.125:
        raise ValueError("too high")
    return -abs(reference.mean() - simulation.mean())


@pytest.fixture(scope="module")
def study():
    methods = {
        INVALID_TEX_NAME: Validation(tolerance=0.3, alpha=0.4, draws=50),
        "unreliable": score_or_raise,
        "theil": "theil",
    }
    scenarios = {"near": discrepancy("bias", 2.5), INVALID_TEX_NAME: discrepancy("bias", 3.2)}
    options = {"replications": 12, "permutations": 19, "workers": 1, "progress": False}
    with pytest.warns(UserWarning, match="cells failed"):
        return run_study(methods, scenarios, runs=[(5, 3), 3], **options)


@pytest.mark.slow
def test_rate_table_standard_errors_match_scipy(study):
    row = rate_table(study, alpha=0.1).loc["theil", "near", "5+3"]
    cells = study.isel(metric=2, scenario=0, runs=0)
    assert (row.score, row.score_se) == pytest.approx(
        (cells.score.mean().item(), stats.sem(cells.score.values))
    )
    rejection_rate = np.mean(cells.p_value.values <= 0.1)
    assert 0 < rejection_rate < 1
    assert (row.rejected, row.rejected_se) == pytest.approx(
        (rejection_rate, stats.binom.std(12, rejection_rate) / 12)
    )


@pytest.mark.slow
def test_zero_rate_has_positive_standard_error(study):
    row = rate_table(study, alpha=0.01).iloc[0]  # below the minimum p-value of 19 permutations
    assert (row.rejected, row.rejected_se) == pytest.approx((0, stats.binom.std(12, 1 / 13) / 12))


def test_failed_replications_are_counted_separately(study):
    row = rate_table(study).loc["unreliable", "near", 3]
    cells = study.isel(metric=1, scenario=0, runs=1)
    succeeded = cells.error.values == ""
    assert 0 < succeeded.sum() < 12
    assert (row.replications, row.failed) == (succeeded.sum(), 12 - succeeded.sum())
    assert row.accepted == pytest.approx(cells.accepted.values[succeeded].mean())
    assert np.isnan(row.valid)


def test_wrong_rate_counts_verdicts_that_contradict_truth(study):
    table = rate_table(study.sel(metric=INVALID_TEX_NAME)).droplevel("method")
    np.testing.assert_allclose(table[["valid", "invalid", "inconclusive"]].sum(axis=1), 1)
    assert table.wrong.any()
    assert table.wrong["near"].equals(table.invalid["near"])
    assert table.wrong[INVALID_TEX_NAME].equals(table.valid[INVALID_TEX_NAME])


def test_coverage_table_has_one_row_per_recorded_interval(study):
    table = coverage_table(study)
    assert table.index.names == ["method", "scenario", "runs", "quantity"]
    assert table.truth.tolist() == pytest.approx([0.25] * 4 + [0.32] * 4)
    assert r"rms\_error" in table.to_latex(escape=True)
    assert len(coverage_table(study.sel(quantity="bias", runs=3))) == 2


def test_plot_matches_table_and_shows_names_literally(study):
    figure = plot_study(study.sel(quantity="bias"))
    figure.savefig(io.BytesIO(), format="png")
    assert [ax.get_title() for ax in figure.axes] == ["near: bias", f"{INVALID_TEX_NAME}: bias"]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [INVALID_TEX_NAME]
    assert [label.get_text() for label in figure.axes[0].get_xticklabels()] == ["5+3", "3+3"]
    expected = coverage_table(study).xs(("near", "bias"), level=["scenario", "quantity"])
    points, _, [bars] = figure.axes[0].containers[0]
    np.testing.assert_allclose(points.get_ydata().astype(float), expected.coverage)
    np.testing.assert_allclose(np.ptp(bars.get_segments(), axis=1)[:, 1], 2 * expected.coverage_se)
    assert len(plot_study(study, "rejected").axes[0].containers) == 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda study: rate_table(study.score), "study must be the dataset"),
        (lambda study: rate_table(study, alpha=5), "alpha"),
        (lambda study: coverage_table(study.drop_dims("quantity")), "has no intervals"),
        (lambda study: plot_study(study, "power"), "measure must be one that the study has"),
    ],
)
def test_invalid_argument_is_named_in_error(study, call, message):
    with pytest.raises(InputError, match=message):
        call(study)
