"""Seeded estimates, verdicts, JSON and summaries equal their records.

The records detect unintended changes; other tests check the values against independent sources.
After an intended change, run these tests with BAYESVAL_UPDATE_RECORDS=1 and review the diff.
"""

import json
import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import bayesval as bv
from bayesval.cli import main

RECORDS = Path(__file__).parent / "records"
TIME = np.linspace(0, 6, 60)
UNEVEN_TIME = 6 * np.linspace(0, 1, 60) ** 1.5
REQUIREMENTS = [
    {"tolerance": 0.4},
    {"tolerance": 1.2},
    {"tolerance": "30%", "time_tolerance": 0.2},
    {"limits": {"rms_error": 0.5, "peak_error": "20%"}},
]


def make_runs(seed, run_count, *, gain=1.0, delay_sd=0.0, time=TIME):
    rng = np.random.default_rng(seed)
    delays = rng.normal(0, delay_sd, (run_count, 1))
    pulses = 2 + 8 * gain * np.exp(-(((time - 2.5 - delays) / 0.8) ** 2))
    return pulses + rng.normal(0, 0.15, (run_count, 1)) + rng.normal(0, 0.1, pulses.shape)


def make_draws(seed, runs):
    rng = np.random.default_rng(seed)
    shape = (4, 250, runs.shape[1])
    return {
        "mean": runs.mean(axis=0) + rng.normal(0, 0.07, (4, 250, 1)) + rng.normal(0, 0.04, shape),
        "spread": np.broadcast_to(rng.lognormal(np.log(0.15), 0.2, (4, 250, 1)), shape),
        "noise": np.broadcast_to(rng.lognormal(np.log(0.1), 0.1, (4, 250, 1)), shape),
    }


REFERENCE, SIMULATION = make_runs(1, 5), make_runs(2, 5, gain=1.08)
DETERMINISTIC = 2 + 8.5 * np.exp(-(((TIME - 2.6) / 0.8) ** 2))
INPUTS = {
    "default": (REFERENCE, SIMULATION, {}),
    "deterministic": (REFERENCE, DETERMINISTIC, {}),
    "timing_scatter": (make_runs(3, 6, delay_sd=0.4), DETERMINISTIC, {}),
    "uneven_grid": (
        make_runs(4, 4, time=UNEVEN_TIME),
        make_runs(5, 3, gain=1.05, time=UNEVEN_TIME),
        {"time": UNEVEN_TIME},
    ),
    "paired": (REFERENCE, SIMULATION + REFERENCE[:, :1] - 2, {"paired": True}),
    "stated": (
        REFERENCE,
        DETERMINISTIC,
        {"measurement_uncertainty": "2%", "numerical_uncertainty": 0.05, "repeatability": 0.2},
    ),
    "single_run": (REFERENCE[:1], SIMULATION, {"repeatability": 0.2}),
    "sampled": (
        REFERENCE,
        SIMULATION,
        {"model": {"reference": make_draws(6, REFERENCE), "simulation": make_draws(7, SIMULATION)}},
    ),
}


def describe_result(result):
    verdicts = [result.verdict(**requirement) for requirement in REQUIREMENTS]
    return {
        "summary": result.summary(verdicts[0]).splitlines(),
        "metrics": json.loads(result.metrics.to_json(orient="index")),
        "credibility": [result.credibility, *result.interval()],
        "p_value": result.p_value,
        "verdicts": [
            {
                "explanation": verdict.explanation,
                "next_step": verdict.next_step,
                "mean_margin": float(np.mean(verdict.margin)),
            }
            for verdict in verdicts
        ],
    }


def flatten_record(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    leaves = {}
    for key, item in items:
        if key not in ("versions", "checksums", "checksum", "folder"):  # these vary by machine
            leaves |= flatten_record(item, f"{path}/{key}")
    return leaves


def assert_matches_record(name, output):
    path = RECORDS / f"{name}.json"
    actual = flatten_record(output)
    if os.environ.get("BAYESVAL_UPDATE_RECORDS"):
        path.write_text(json.dumps(actual, indent=0, ensure_ascii=False) + "\n", encoding="utf-8")
    expected = json.loads(path.read_text(encoding="utf-8"))
    # The tolerance allows for another BLAS library under the GP's optimiser.
    approximate = partial(pytest.approx, rel=1e-6, abs=1e-9, nan_ok=True)
    assert actual == {
        key: approximate(value) if isinstance(value, float) else value
        for key, value in expected.items()
    }


def write_runs(name, runs):
    for index, run in enumerate(runs):
        table = np.c_[TIME, run, 20 + 3 * run[::-1]]
        header = "Time [s],Force [kN],Temperature [K]"
        np.savetxt(f"{name}{index}.csv", table, "%.6g", ",", header=header, comments="")
    return f"{name}*.csv"


@pytest.mark.parametrize("name", INPUTS)
def test_result_matches_record_before_and_after_saving(name, tmp_path):
    reference, simulation, options = INPUTS[name]
    result = bv.validate(reference, simulation, **{"time": TIME, "draws": 250} | options)
    assert_matches_record(name, describe_result(result))
    result.save(tmp_path / "result.nc")
    assert_matches_record(name, describe_result(bv.load(tmp_path / "result.nc")))


@pytest.mark.parametrize("command", ["validate", "compare", "run"])
def test_command_output_matches_record(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shared = ["--reference", write_runs("test", REFERENCE), "--tolerance", "15%", "--draws", "250"]
    first, second = write_runs("a", SIMULATION), write_runs("b", [DETERMINISTIC])
    main(["demo", "--write", "example"])
    capsys.readouterr()
    arguments = {
        "validate": [*shared, "--simulation", first],
        "compare": [*shared, "--model", "a", first, "--model", "b", second],
        "run": ["example/plan.toml", "--workers", "1"],
    }[command]
    exit_code = main([command, *arguments])
    summary = capsys.readouterr().out.splitlines()
    main([command, *arguments, "--json"])
    record = json.loads(capsys.readouterr().out.replace(str(tmp_path), "."))
    assert_matches_record(command, {"exit_code": exit_code, "summary": summary, "json": record})
