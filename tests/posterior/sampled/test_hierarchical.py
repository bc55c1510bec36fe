"""Sampling of the hierarchical model."""

import json

import numpy as np
import pandas as pd
import pytest

import bayesval as bv
from bayesval.cli import main
from studies import hierarchical_calibration, hierarchical_fit

pytestmark = pytest.mark.slow

SAMPLER_OPTIONS = {"draws": 500, "tune": 300, "progressbar": False}


def test_simulation_based_calibration():
    ranks = pd.DataFrame(hierarchical_calibration.compute_ranks(range(30), student=False))
    # 30 data sets are too few to test each quantity, but their mean ranks are independent.
    for statistic, expected in (ranks, 9.5), ((ranks - 9.5) ** 2, (20**2 - 1) / 12):
        dataset_means = statistic.mean(axis=1)
        assert abs(dataset_means.mean() - expected) < 3.5 * dataset_means.sem()


def test_predictive_runs_match_pmma_autocorrelation(real_data):
    directory = real_data / "matl-db/PMMA/Validation_Data/NIST_Gasification_Apparatus"
    reference = sorted(directory.glob("*q50_MLR*"))
    simulation = min((real_data / "matl-db/PMMA/Validation_Results/Aalto-I").glob("*q50_MLR*"))
    result = bv.validate(
        reference, simulation, value="MLR", model="hierarchical", **SAMPLER_OPTIONS
    )
    assert not result.unconverged
    observed = hierarchical_fit.compute_check_statistics(result.campaign.reference.values[..., 0])
    name = "correlation of residuals 20 s apart"
    for model, is_consistent in (
        (result, True),
        (bv.validate(reference, simulation, value="MLR"), False),
    ):
        draws = model.predictive(100)["posterior_predictive"]["reference"].to_numpy()[0, ..., 0]
        low, high = np.quantile(
            hierarchical_fit.compute_check_statistics(draws)[name], [0.01, 0.99]
        )
        assert (low < observed[name] < high) == is_consistent


@pytest.mark.parametrize(("effect_size", "is_preferred"), [(0.1, True), (0.0, False)])
def test_loo_prefers_hierarchical_model_only_with_run_effects(effect_size, is_preferred):
    runs = hierarchical_fit.draw_random_effect_runs(np.random.default_rng(0), effect_size)
    time = hierarchical_fit.TIME
    hierarchical_loo = bv.validate(
        runs, runs[0], time=time, model="hierarchical", **SAMPLER_OPTIONS
    ).loo(refit=False)
    gp_loo = bv.validate(runs, runs[0], time=time).loo()
    assert (hierarchical_loo["elpd"].sum() > gp_loo["elpd"].sum()) == is_preferred


def test_spike_in_all_runs_is_preserved():
    rng, time = np.random.default_rng(0), np.linspace(0, 4, 200)
    truth = 5 + np.sin(2 * time) + (np.arange(200) == 77)
    runs = truth + rng.normal(0, 0.05, (5, 200))
    result = bv.validate(runs, truth, time=time, model="hierarchical", **SAMPLER_OPTIONS)
    draws = result.tree["posterior"]["reference_mean"][:, :, 77]
    assert abs(draws.mean() - truth[77]) < 3.5 * draws.std() < 0.15
    assert result.verdict(0.2).decision == "valid"


def test_result_saved_by_cli_gives_predictive_runs(tmp_path, capsys):
    scenario = bv.studies.discrepancy("bias", 8)
    for side, runs in zip(("tests", "model"), scenario.draw(4, 1), strict=True):
        columns = {"time": scenario.time} | {f"run{k}": run for k, run in enumerate(runs)}
        pd.DataFrame(columns).to_csv(tmp_path / f"{side}.csv", index=False)
    files = f"--reference {tmp_path}/tests.csv --simulation {tmp_path}/model.csv"
    options = f"--model hierarchical --draws 500 --tolerance 0.2 --json --save {tmp_path}/r.nc"
    assert main(f"validate {files} {options}".split()) == 1
    assert "population_credibility" in json.loads(capsys.readouterr().out)["metrics"]
    draws = bv.load(tmp_path / "r.nc").predictive(50)["posterior_predictive"]["reference"]
    assert draws.std("reference_run").mean() == pytest.approx(0.14, rel=0.6)
