"""A registered metric supports intervals, permutation tests, rankings and studies."""

import inspect
from dataclasses import fields

import numpy as np
import pytest
from scipy import stats

import bayesval as bv
from bayesval.cli import main
from bayesval.metrics.interface import Metric
from bayesval.metrics.registry import METRICS
from bayesval.options import Options

REFERENCE, SIMULATION = bv.studies.sine().draw(4, 3)


@pytest.fixture
def final_error(monkeypatch):
    def compute_final_error(reference, simulation, time):
        return np.abs(simulation.mean[..., -1] - reference.mean[..., -1])

    monkeypatch.setitem(METRICS, "final_error", Metric("final_error", compute_final_error))
    return "final_error"


def test_area_equals_time_average_of_wasserstein_distance():
    distances = list(map(stats.wasserstein_distance, REFERENCE.T, SIMULATION.T, strict=True))
    estimate = bv.validate(REFERENCE, SIMULATION).metric("area")
    assert estimate.value == pytest.approx(np.trapezoid(distances) / (len(distances) - 1))
    assert estimate.interval()[0] < estimate.value < estimate.interval()[1]


def test_registered_metric_is_estimated_tested_and_saved(final_error, tmp_path):
    result = bv.validate(REFERENCE, SIMULATION + 1)
    estimate = result.metric(final_error)
    final_values = REFERENCE[:, -1], SIMULATION[:, -1] + 1
    test = stats.permutation_test(
        final_values,
        lambda reference, simulation: abs(simulation.mean() - reference.mean()),
        alternative="greater",
    )
    assert (estimate.value, estimate.perfect.p_value) == pytest.approx(
        (test.statistic, test.pvalue)
    )
    assert result.tree["posterior"][final_error].shape == (1, 4000, 1)
    result.save(tmp_path / "result.nc")
    assert bv.load(tmp_path / "result.nc").metric(final_error).interval() == estimate.interval()


def test_registered_metric_works_in_rankings_and_studies(final_error):
    exact_at_end = np.c_[SIMULATION[:, :-1] + 9, np.full(3, REFERENCE[:, -1].mean())]
    ranking = bv.compare(REFERENCE, {"a": SIMULATION + 5, "b": exact_at_end}, by=final_error)
    assert list(ranking.results) == ["b", "a"]
    assert ranking.table.loc["b", "best"] > 0.95
    study = bv.studies.run_study(
        {"new": final_error}, {"sine": bv.studies.sine()}, runs=[4], replications=2, workers=1
    )
    assert (study["score"] < 0).all()


def test_every_option_appears_in_signature_docstring_and_help(capsys):
    with pytest.raises(SystemExit):
        main(["validate", "--help"])
    help_text = "".join(capsys.readouterr().out.split())
    for option in fields(Options):
        assert inspect.signature(bv.validate).parameters[option.name].default == option.default
        assert option.metadata["description"] in bv.compare.__doc__
        assert ("".join(option.metadata["description"].split()) in help_text) == (
            option.name != "progressbar"
        )
