"""An analysis computes only what is requested, once, and independently of the order of requests."""

import inspect
import pickle
import pydoc
from dataclasses import fields

import numpy as np
import pytest
import xarray as xr

import bayesval as bv
from bayesval.credibility import score as score_module
from bayesval.credibility.gp.solver import fit_hyperparameters
from bayesval.inference.comparison import PosteriorComparison
from bayesval.posterior.student.posterior import fit_run_posterior
from tests.curves import draw_noisy_runs, make_pulse
from tests.profiling import count_calls

TIME = 99 * np.linspace(0, 1, 80) ** 1.5
RNG = np.random.default_rng(0)
REFERENCE, SIMULATION = (
    draw_noisy_runs(make_pulse(TIME), 4, 0.05, RNG),
    draw_noisy_runs(1.1 * make_pulse(TIME), 3, 0.05, RNG),
)


def validate_pulse(**options):
    return bv.validate(REFERENCE, SIMULATION, time=TIME, draws=100, **options)


def test_only_the_credibility_score_fits_a_gaussian_process():
    with count_calls(fit_hyperparameters) as counter:
        result = validate_pulse()
        result.verdict(0.3, limits={"rms_error": 0.1})
        result.metric("area"), result.diagnosis(), result.comparison_error
        assert result.p_value < 1
        assert (result.notes, result.mcmc, result.unconverged) == ([], None, [])
        bv.compare(REFERENCE, {"a": SIMULATION, "b": 2 * SIMULATION}, time=TIME, draws=100)
        assert counter.call_count == 0
        assert 0 < result.credibility < 1
    assert counter.call_count > 0


@pytest.mark.parametrize(
    "options",
    [
        {"window": 1},
        {"breaks": [1000]},
        {"window": "period"},
        {"omega": (0.9, 0.9)},
        {"segment_weights": [1, 2, 3]},
        {"channel_weights": [1, 2]},
    ],
)
def test_validate_rejects_invalid_score_options_immediately(options):
    with pytest.raises(bv.InputError):
        validate_pulse(**options)


def test_score_attribute_error_names_the_public_alternatives():
    result = validate_pulse()
    with pytest.raises(AttributeError, match=r"result\.credibility .*result\.metric"):
        _ = result.score
    with pytest.raises(AttributeError, match="no attribute 'scores'"):
        _ = result.scores


def iter_reachable_objects(value, visited):
    """Yield each bayesval object that public attributes and containers lead to from ``value``."""
    if id(value) in visited:
        return
    visited[id(value)] = value  # the reference prevents reuse of the id
    children = []
    if type(value).__module__.startswith("bayesval"):
        yield value
        children = [getattr(value, name) for name in dir(value) if not name.startswith("_")]
    elif isinstance(value, dict | list | tuple):
        children = value.values() if isinstance(value, dict) else value
    for child in children:
        yield from iter_reachable_objects(child, visited)


def test_reachable_objects_have_short_reprs(tmp_path):
    fine_time = np.linspace(0, 99, 400)
    result = bv.validate(REFERENCE, [(fine_time, 1.1 * make_pulse(fine_time))], time=TIME)
    result.verdict(0.01, limits={"rms_error": 0.1})
    result.save(tmp_path / "result.nc")
    ranking = bv.compare(REFERENCE, {"a": SIMULATION, "b": 2 * SIMULATION}, time=TIME, draws=100)
    roots = [result, result.diagnosis(), bv.load(tmp_path / "result.nc"), ranking]
    objects = list(iter_reachable_objects(roots, {}))
    assert any(value is result.campaign.intersample_residuals for value in objects)
    text_types = bv.Result | bv.Ranking | bv.Verdict | bv.Diagnosis  # whose repr is a summary
    assert not {
        type(value).__name__
        for value in objects
        if len(repr(value)) > (3000 if isinstance(value, text_types) else 400)
    }
    assert len(repr(result.campaign)) < 150


@pytest.mark.parametrize(
    "name", ["validate", "compare", "segment_model", "Result", "Ranking", "Diagnosis"]
)
def test_public_signatures_are_typed_and_render_in_help(name):
    public_object = getattr(bv, name)
    members = inspect.getmembers(public_object, inspect.isfunction)
    for function in public_object, *(method for key, method in members if key[0] != "_"):
        assert "Any" not in str(inspect.signature(function))
    assert inspect.getdoc(public_object).splitlines()[0] in pydoc.render_doc(public_object)


def test_options_do_not_hold_posterior_draws():
    draws = {
        "mean": draw_noisy_runs(make_pulse(TIME), 100, 0.02, np.random.default_rng(1)),
        "spread": np.ones(100),
    }
    result = bv.validate(REFERENCE, make_pulse(TIME), time=TIME, model={"reference": draws})
    options = result.analysis.options
    assert options.to_record()["model"] == "draws passed in"
    assert len(pickle.dumps(options.model)) < 1000 < draws["mean"].nbytes


def test_summary_does_not_change_later_results():
    summarised, untouched = validate_pulse(), validate_pulse()
    summarised.summary()
    assert summarised.notes == untouched.notes
    xr.testing.assert_identical(summarised.tree, untouched.tree)
    for field in fields(bv.Verdict):
        np.testing.assert_equal(
            *(getattr(result.verdict(0.2), field.name) for result in (summarised, untouched))
        )


@pytest.mark.parametrize("is_long_record", [False, True])
def test_summary_is_independent_of_earlier_calls_and_of_saving(
    is_long_record, monkeypatch, tmp_path
):
    if is_long_record:  # a subsample this small differs from the full mean in the printed digits
        monkeypatch.setattr(score_module, "_SUBSAMPLE_SIZE", 10)
    expected, result = validate_pulse(window=10).summary(), validate_pulse(window=10)
    assert (
        f"would score about {result.perfect.mean:.3f}" in " ".join(expected.split())
    ) != is_long_record
    result.verdict(0.3, limits={"area": 0.1}), result.tree, result.predictive(2)
    result.metric(lambda reference, simulation, time: simulation[0])
    result.draws[:] = result.metric("skill").draws[:] = 0
    result.save(tmp_path / "result.nc")
    assert result.summary() == expected
    loaded_summary = bv.load(tmp_path / "result.nc").summary()
    assert f"would score about {result.perfect.mean:.3f}" in " ".join(loaded_summary.split())
    assert is_long_record or loaded_summary == expected


def test_summary_does_not_change_the_saved_file(tmp_path):
    summarised, untouched = validate_pulse(), validate_pulse()
    summarised.summary()
    summarised.save(tmp_path / "summarised.nc")
    untouched.save(tmp_path / "untouched.nc")
    xr.testing.assert_identical(
        *(xr.load_datatree(tmp_path / name) for name in ("summarised.nc", "untouched.nc"))
    )


def test_save_compares_each_channel_once_and_never_refits(tmp_path):
    result = validate_pulse()
    with count_calls(PosteriorComparison.__init__) as counter:
        result.save(tmp_path / "first.nc")
    assert counter.call_count == 1
    with count_calls(fit_run_posterior, fit_hyperparameters) as counter:
        result.save(tmp_path / "second.nc")
        bv.load(tmp_path / "second.nc").save(tmp_path / "third.nc")
    assert counter.call_count == 0
