"""The extensions that docs/architecture.md shows work as written."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import bayesval as bv
from bayesval.io.formats import instruments, registry
from bayesval.metrics.interface import Metric
from bayesval.metrics.registry import METRICS
from bayesval.posterior.models.interface import CurveModel
from bayesval.posterior.models.registry import MODELS
from bayesval.posterior.student.posterior import fit_run_posterior

PAGE = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text(encoding="utf-8")
RUNS = np.linspace(0, 1, 20) + np.array([[9], [1], [2], [3]])


def run_example(heading, namespace):
    """Execute a section's definition, and return the source of its registry line."""
    definition, registry_line, *_ = re.findall(r"(?s)```py\n(.*?)```", PAGE.split(heading)[1])
    exec(definition, namespace)
    # The registry refers to the function through the module that holds it.
    namespace["errors"] = namespace["instruments"] = SimpleNamespace(**namespace)
    return registry_line


def test_metric_example_gives_the_final_error(monkeypatch):
    namespace = {"Metric": Metric}
    [metric] = eval(run_example("## Add a metric", namespace), namespace)
    monkeypatch.setitem(METRICS, metric.name, metric)
    assert bv.validate(RUNS, RUNS[1]).metric("final_error").value == pytest.approx(2.75)


def test_format_example_reads_its_file(monkeypatch, tmp_path):
    namespace = vars(instruments) | {"Format": registry.Format}
    formats = eval(run_example("## Add a file format", namespace), namespace)
    monkeypatch.setattr(registry, "BINARY_FORMATS", registry.BINARY_FORMATS + formats)
    path = tmp_path / "run.rig"
    path.write_bytes(b"RIG1" + np.array([0, 5, 1, 6, 2, 8], "<f8").tobytes())
    [trace] = bv.read_runs(path).runs[0].traces
    assert (trace.unit, trace.values.tolist()) == ("kN", [5, 6, 8])


def test_model_example_uses_the_last_three_runs(monkeypatch):
    namespace = {"CurveModel": CurveModel, "fit_run_posterior": fit_run_posterior}
    registry_line = run_example("## Add a model of the runs", namespace)
    [(name, model)] = eval(f"{{{registry_line}}}", namespace).items()
    monkeypatch.setitem(MODELS, name, model)
    assert bv.validate(RUNS, RUNS[1], model=name).metric("bias").value == pytest.approx(-1)
