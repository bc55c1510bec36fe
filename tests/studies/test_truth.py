"""Scenarios' true curves, and the intervals and verdicts that a study compares with them."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import bayesval as bv
from bayesval.studies import (
    KnownProcess,
    Scenario,
    Validation,
    coverage_table,
    discrepancy,
    force_load,
    run_study,
    sine,
)

TIME = np.linspace(0, 1, 21)
STUDY_OPTIONS = {"runs": [4], "replications": 2, "permutations": 0, "workers": 1, "progress": False}


def make_ramp_process(level, spread=0.1):
    def draw_runs(time, runs, rng):
        return level + time + rng.normal(0, spread, (runs, 1))

    return KnownProcess(draw_runs, mean=lambda time: level + time, spread=spread, noise=0)


BIASED = Scenario(TIME, make_ramp_process(2), make_ramp_process(2.5, 0.3))


def run_single_study(method, scenario=BIASED, **options):
    return run_study({"m": method}, {"s": scenario}, **STUDY_OPTIONS | options)


@pytest.mark.parametrize(
    "scenario",
    [sine(2), force_load(), discrepancy("spread", 5), discrepancy("phase", 3)],
    ids=["sine", "force", "spread", "phase"],
)
def test_closed_form_truth_matches_sample_moments(scenario):
    run_count, time = 20_000, scenario.time
    for process, truth in zip(
        (scenario.reference, scenario.simulation), scenario.truth(), strict=True
    ):
        runs = process(time, run_count, np.random.default_rng(1))
        squares = (runs - truth.mean) ** 2
        for values, expected in (runs, truth.mean), (squares, truth.spread**2 + truth.noise**2):
            assert np.abs((values.mean(axis=0) - expected) / stats.sem(values)).max() < 4.5


@pytest.mark.parametrize("scenario", [sine(2), force_load(), discrepancy("noise", 1)])
def test_simulated_truth_matches_closed_form(scenario):
    actual = replace(
        scenario, simulation=lambda *arguments: scenario.simulation(*arguments)
    ).truth()[1]
    exact = scenario.truth()[1]
    scatter = np.hypot(exact.spread, exact.noise)
    assert np.abs((actual.mean - exact.mean) / scatter).max() < 4.5 / np.sqrt(40_000)
    for name in "spread", "noise":
        actual_rms, expected_rms = (
            np.sqrt(np.mean(getattr(curves, name) ** 2)) for curves in (actual, exact)
        )
        assert actual_rms == pytest.approx(
            expected_rms, abs=4.5 * scatter.mean() / np.sqrt(2 * 40_000)
        )


def test_truth_keeps_stated_curves_and_is_equal_for_equal_processes():
    process = make_ramp_process(2).process
    estimated, repeated = Scenario(TIME, process, process).truth()
    np.testing.assert_array_equal(estimated, repeated)
    partly_stated, _ = Scenario(TIME, KnownProcess(process, mean=2 + TIME), process).truth()
    np.testing.assert_array_equal(
        [partly_stated.mean, partly_stated.spread], [2 + TIME, estimated.spread]
    )


@pytest.mark.parametrize(
    ("process", "message"),
    [
        (
            replace(make_ramp_process(1), mean=[1, 2]),
            "true mean must be one number, or one for each of the 21",
        ),
        (replace(make_ramp_process(1), noise=-1), "true noise .* must not be negative"),
        (replace(make_ramp_process(1), spread=np.nan), "true spread must be finite"),
        (lambda time, runs, rng: np.ones((runs, len(time), 2)), r"shaped \(run, time\)"),
    ],
)
def test_invalid_truth_is_rejected(process, message):
    with pytest.raises(bv.InputError, match=message):
        run_single_study(Validation(), Scenario(TIME, process, process))


def test_recorded_truth_is_metric_of_true_curves():
    def compute_final_ratio(reference, simulation, time):
        return simulation[-1] / reference[-1]

    names = [
        "bias",
        "skill",
        "spread_ratio",
        "integral_error",
        compute_final_ratio,
        "noise_ratio",
        "area",
    ]
    actual = run_single_study(Validation(names, span=(0.5, 1))).truth.isel(replication=0).squeeze()
    deviation = np.sqrt(np.trapezoid((TIME[10:] - 0.75) ** 2, TIME[10:]) / 0.5)
    np.testing.assert_allclose(actual, [0.5, 1 - 0.5 / deviation, 3, 0.25, 3.5 / 3, np.nan, np.nan])


@pytest.mark.slow
def test_coverage_matches_student_t_interval():
    # The runs differ by a normal offset and the simulation is exact, so the interval is Student's.
    actual = run_single_study(
        Validation("bias", prob=0.7, draws=250),
        BIASED.deterministic(),
        runs=[(4, 1)],
        replications=200,
    )
    row = coverage_table(actual).iloc[0]
    assert row.coverage == ((actual.low <= 0.5) & (actual.high >= 0.5)).mean()
    assert row.coverage == pytest.approx(0.7, abs=4 * row.coverage_se)
    width = 2 * stats.t.ppf(0.85, 3) * 0.1 * stats.chi.mean(3) / np.sqrt(3 * 4)
    assert row.width == pytest.approx(width, abs=4 * row.width_se)
    assert row.bias == pytest.approx(0, abs=4 * row.bias_se)


def test_credibility_truth_is_mean_of_other_replications():
    actual = run_single_study(Validation("credibility"), replications=3).squeeze()
    assert actual.truth[0] == pytest.approx(actual.value[1:].mean().item())
    assert run_single_study(Validation("credibility"), replications=1).covered.isnull().all()


@pytest.mark.parametrize(
    ("requirements", "meets"),
    [
        ({"tolerance": 0.5}, 1),
        ({"tolerance": 0.499}, 0),
        ({"tolerance": "25%"}, 1),
        ({"tolerance": "24.9%"}, 0),
        ({"tolerance": "49.9%FS"}, 0),
        ({"tolerance": [bv.Requirement("20%", span=(0.5, 1))]}, 1),
        ({"tolerance": [bv.Requirement(0.3, time_tolerance=0.2, span=(0, 0.8))]}, 1),
        ({"tolerance": 0.3, "time_tolerance": 0.2}, 0),
        ({"limits": {"bias": "20%"}}, 1),
        ({"limits": {"bias": "19.9%"}}, 0),
        ({"tolerance": 1, "limits": {"spread_ratio": 2}}, 0),
        ({"tolerance": 1, "limits": {"credibility": 0.5}}, np.nan),
    ],
    ids=str,
)
def test_meets_records_whether_truth_satisfies_requirements(requirements, meets):
    actual = run_single_study(Validation([], draws=50, **requirements), replications=1)
    np.testing.assert_equal(actual.meets.item(), meets)
    assert actual.decision.item() in ("valid", "invalid", "inconclusive")


def test_record_matches_validate_with_same_options():
    runs = BIASED.draw(4)
    fixed = Scenario(
        TIME, *(replace(make_ramp_process(2), process=lambda *_, r=r: r) for r in runs)
    )
    options = {"measurement_uncertainty": 0.2, "draws": 50}
    method = Validation("rms_error", prob=0.5, tolerance=0.1, alpha=0.2, **options)
    _, record = method.assess_against_truth(
        fixed.truth(), *runs, time=TIME, permutations=0, random_seed=3
    )
    result = bv.validate(*runs, time=TIME, random_seed=3, **options)
    error = result.metric("rms_error")
    assert record["intervals"]["rms_error"] == [error.value, *error.interval(0.5), 0]
    assert record["decision"] == result.verdict(0.1, alpha=0.2).decision


@pytest.mark.slow
@pytest.mark.parametrize("chain_offset", [0, 0.01], ids=["mixed", "stuck"])
def test_sampled_model_records_population_credibility_truth_and_convergence(chain_offset):
    errors = (
        np.random.default_rng(0).normal(chain_offset * np.arange(4), 0.001, (1000, 4)).T[..., None]
    )
    draws = {
        side: xr.Dataset(
            {
                name: (("chain", "draw", "time"), curve + errors)
                for name, curve in (("mean", 2 + TIME), ("spread", spread + 0 * TIME))
            }
        )
        for side, spread in (("reference", 0.1), ("simulation", 0.3))
    }
    method = Validation("population_credibility", model=draws)
    actual = run_single_study(
        method, Scenario(TIME, make_ramp_process(2), make_ramp_process(2, 0.3))
    )
    # The means are equal, and one band is a third of the other.
    np.testing.assert_allclose(actual.truth, 0.7 + 0.3 / 3)
    assert (actual.converged == (not chain_offset)).all()
    assert coverage_table(actual).iloc[0].get("unconverged") == (2 if chain_offset else None)


@pytest.mark.slow
def test_checkpoint_stores_records_in_first_release_database(tmp_path, recwarn):
    with closing(sqlite3.connect(tmp_path / "cells")) as database:
        database.execute(
            "CREATE TABLE study_cells (place TEXT, digest TEXT, score REAL NOT NULL, p_value REAL,"
            " accepted INTEGER, PRIMARY KEY (place, digest))"
        )
    method = Validation(["bias", "noise_ratio"], tolerance=1, draws=50)
    expected = run_single_study(method)
    for _ in range(2):
        xr.testing.assert_identical(
            run_single_study(method, checkpoint=tmp_path / "cells"), expected
        )
    assert not [warning for warning in recwarn if "checkpoint" in str(warning.message)]
    expected.to_netcdf(tmp_path / "study.nc", engine="h5netcdf")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "study.nc"), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": ["rmse"]}, "metrics must be functions or any of"),
        ({"metrics": "population_credibility"}, "metrics must be functions or any of"),
        ({"metrics": [lambda *_: 0, lambda *_: 1]}, "distinct names"),
        ({"prob": 90}, "prob"),
        ({"time_tolerance": 1}, "needs a tolerance"),
        ({"random_seed": 1}, "unsupported option random_seed"),
        ({"kernel": "gauss"}, "kernel"),
    ],
)
def test_invalid_options_are_rejected_by_constructor(options, message):
    with pytest.raises(bv.InputError, match=message):
        Validation(**options)
