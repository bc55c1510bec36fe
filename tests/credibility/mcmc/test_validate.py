"""``inference="mcmc"``, through the public API."""

import gc
import os
import signal
import subprocess
import sys
import time
from statistics import NormalDist

import numpy as np
import pytest
import xarray as xr

import bayesval as bv
from tests.result_builders import replace_score

pytestmark = pytest.mark.slow

TIME = 5 + 0.25 * np.arange(22)
RUNS = (np.sin(TIME)[:, None] + np.random.default_rng(0).normal(0, 0.1, (7, 22, 2))) * [1, 300]
RUNS[4:, :, 1] = RUNS[4, :, 1]  # the simulation's second channel has no spread
OPTIONS = {"window": 12, "inference": "mcmc", "chains": 2, "draws": 400, "tune": 200}


@pytest.fixture(scope="module")
def result():
    return bv.validate(RUNS[:4], RUNS[4:], time=TIME, **OPTIONS)


def predict_dense(runs, time, draw):
    """Return the stacked GP's mean, and its sd with the noise, on the scale of ``runs``."""
    length, variance, noise = (
        draw[name].item() for name in ("length_scale", "signal_variance", "noise_variance")
    )
    stacked = np.tile(time, len(runs))
    covariance = variance * np.exp(-0.5 * ((stacked[:, None] - stacked) / length) ** 2)
    cross = covariance[: len(time)]
    gain = np.linalg.solve(covariance + noise * np.eye(len(stacked)), cross.T).T
    return gain @ runs.ravel(), np.sqrt(variance - np.diag(gain @ cross.T) + noise)


@pytest.mark.parametrize("channel", [0, 1])
def test_draw_components_match_paper_formulas(result, channel):
    draw = result.mcmc.isel(chain=1, draw=7, segment=1, channel=channel)
    values = RUNS[..., channel] - RUNS[..., channel].min()
    (reference, reference_sd), (simulation, simulation_sd) = (
        np.array(predict_dense(runs[:, 12:], TIME[12:], draw.isel(side=k))) / values.max()
        for k, runs in enumerate([values[:4], values[4:]])
    )
    reference_half_width, simulation_half_width = NormalDist().inv_cdf(0.975) * np.array(
        [reference_sd, reference_sd if channel else simulation_sd]
    )
    cosine = reference @ simulation / np.linalg.norm(reference) / np.linalg.norm(simulation)
    mean_consistency = (1 / (1 + np.linalg.norm(reference - simulation)) + (1 + cosine) / 2) / 2
    overlap = (
        (
            np.minimum(reference + reference_half_width, simulation + simulation_half_width)
            - np.maximum(reference - reference_half_width, simulation - simulation_half_width)
        )
        .clip(0)
        .sum()
    )
    # The length scale is rounded by up to 0.2% for the prediction.
    assert draw.mean_consistency == pytest.approx(mean_consistency, abs=5e-4)
    assert draw.range_consistency == pytest.approx(
        overlap / (2 * sum(reference_half_width + simulation_half_width) - overlap), abs=5e-4
    )


def test_every_fit_converges_near_its_map_estimate(result):
    assert result.unconverged == []
    for name in "length_scale", "signal_variance", "noise_variance":
        logs = np.log(result.tree["posterior"][name] / result.segments[name])
        # The mode of a unimodal distribution is within √3 sds of its mean.
        assert (abs(logs.mean(["chain", "draw"])) < 3**0.5 * logs.std(["chain", "draw"])).all()


def test_garbage_collection_stays_enabled(result):
    assert gc.isenabled()


def test_loaded_result_has_identical_draws(result, tmp_path):
    result.save(tmp_path / "result.nc")
    loaded = bv.load(tmp_path / "result.nc")
    xr.testing.assert_identical(loaded.predictive(5), result.predictive(5))
    assert loaded.summary() == result.summary()


def test_predictive_noise_matches_posterior_noise_variance(result):
    runs = result.predictive(800)["posterior_predictive"]["reference"][0, :, :, :12, 1]
    variance = runs.var("reference_run", ddof=1).mean("time").to_numpy()
    expected = result.mcmc.noise_variance[:, :, 0, 0, 1].mean().item()
    assert variance.mean() == pytest.approx(expected, abs=4 * variance.std() / 800**0.5)


@pytest.mark.filterwarnings("ignore:num_samples")
@pytest.mark.parametrize("inference", ["map", "mcmc"])
def test_tree_is_accepted_by_arviz(result, inference):
    import arviz as az
    from matplotlib import pyplot as plt

    if inference == "map":
        result = bv.validate(RUNS[:4], RUNS[4:], time=TIME)
    else:
        result = replace_score(result, mcmc=result.mcmc.copy(deep=True))
        result.mcmc["diverging"][0, 3, 1, 0, 1] = True
        assert result.tree["sample_stats"]["diverging"][0, 3]
    tree = result.predictive(20)
    mean = az.summary(tree, round_to="none").loc["credibility", "mean"]
    assert mean == pytest.approx(result.draws.mean())
    az.plot_trace(tree, var_names=["credibility", "segment_credibility"])
    az.plot_forest(tree, var_names=["segment_credibility"])
    az.plot_dist(tree, var_names=["credibility"])
    az.plot_ppc_dist(tree, var_names=["reference"])
    plt.close("all")


def test_fits_use_independent_streams_and_report_failures():
    options = {"inference": "mcmc", "chains": 1, "draws": 20, "tune": 20}
    first, same_seed, other_seed = (
        bv.validate(RUNS[:4, :, 0], RUNS[:4, :, 0], random_seed=seed, **options)
        for seed in (3, 3, 4)
    )
    xr.testing.assert_identical(first.mcmc, same_seed.mcmc)
    lengths = first.mcmc.length_scale
    assert not np.isin(lengths[:, :, 0], lengths[:, :, 1]).any()
    assert not np.isin(lengths, other_seed.mcmc.length_scale).any()
    assert first.mcmc.resampled.all()
    assert first.unconverged[0].startswith("the reference's segment 0")
    assert "MCMC FAILED" in first.summary()


@pytest.mark.parametrize("model", ["EDF", "DBI-1"])
def test_real_single_run_and_all_zero_segments_converge(real_data, model):
    directory = real_data / "matl-db" / "PMMA"
    reference = sorted(directory.glob("Validation_Data/*/*q50_MLR*"))
    simulation = sorted(directory.glob(f"Validation_Results/**/{model}_*q50_MLR*"))
    result = bv.validate(
        reference, simulation, span=(300, 399), inference="mcmc", chains=2, draws=600, tune=300
    )
    runs = result.campaign.simulation.values
    assert len(runs) == 1 or not runs[:, -50:].any()
    assert result.unconverged == []


def test_map_imports_no_sampler_and_mcmc_no_pymc():
    script = """
import sys, numpy as np, bayesval as bv
runs = np.random.default_rng(0).normal(size=(6, 3000))
result = bv.validate(runs[:3, :40], runs[3:, :40])
result.summary(), result.predictive(5)
try:
    bv.validate(runs[:3], runs[3:], window=20, inference="mcmc", draws=25_000)
except bv.InputError as error:
    print(error)
print({"pymc", "pytensor", "nutpie", "numba"} & set(sys.modules))
bv.validate(runs[:3, :20], runs[3:, :20], inference="mcmc", chains=1, draws=20, tune=20)
print({"pymc", "pytensor"} & set(sys.modules))
"""
    lines = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert lines[0].startswith("MCMC draws × segments × channels: 15,000,000 is past the limit")
    assert lines[1:] == ["set()", "set()"]


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_script_without_compiler_is_silent_reproducible_and_interruptible(result, tmp_path):
    np.savez(tmp_path / "runs.npz", runs=RUNS, time=TIME)
    (tmp_path / "script.py").write_text(f"""
import signal, numpy as np, bayesval as bv
signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs inherit "ignore"
runs, time = np.load("runs.npz").values()
print(bv.validate(runs[:4], runs[4:], time=time, **{OPTIONS}).draws.sum(), flush=True)
try:
    bv.validate(runs[:4], runs[4:], inference="mcmc", tune=100_000, chains=20)
except KeyboardInterrupt:
    print("interrupted")
""")
    # With no PATH there is no compiler. An empty cache directory reveals any first-import warning.
    environment = os.environ | {"PATH": "", "XDG_CACHE_HOME": str(tmp_path)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "script.py"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment, **pipes) as script:
        try:
            total = float(script.stdout.readline())
            time.sleep(2)
            script.send_signal(signal.SIGINT)
            output = script.communicate(timeout=60)
        finally:
            script.kill()
    assert (*output, script.returncode) == ("interrupted\n", "", 0)
    assert total == result.draws.sum()
