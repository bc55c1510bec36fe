"""Results from external draws. The draws are from an exact posterior, so no sampler runs."""

import json

import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy import integrate, stats

import bayesval as bv
from bayesval.report.record import build_result_record

TIME = np.linspace(0, 4, 30)
CURVE = 5 + np.sin(2 * TIME)


def draw_runs(bias=0.5, run_count=5, seed=0):
    rng = np.random.default_rng(seed)
    return CURVE + rng.normal(0, 0.2, (run_count, 1)), CURVE + bias + rng.normal(
        0, 0.3, (run_count, 1)
    )


def draw_offset_posterior(runs, seed=0, shape=(4, 500, 1)):
    """Return posterior draws for runs that differ only by an offset, under Jeffreys's prior."""
    rng, run_count = np.random.default_rng(seed), len(runs)
    sd = runs[:, 0].std(ddof=1) * np.sqrt((run_count - 1) / rng.chisquare(run_count - 1, shape))
    return {
        "mean": runs.mean(axis=0) + rng.normal(0, sd / np.sqrt(run_count)),
        "spread": sd + 0 * TIME,
    }


def validate_with_draws(reference, simulation, **options):
    model = {"reference": draw_offset_posterior(reference)}
    if simulation.ndim > 1:
        model["simulation"] = draw_offset_posterior(simulation, 1)
    return bv.validate(reference, simulation, time=TIME, model=model, **options)


def test_linear_metric_interval_matches_posterior():
    reference, _ = draw_runs()
    estimate = validate_with_draws(reference, CURVE + 0.5).metric("bias")
    errors = CURVE[0] + 0.5 - reference[:, 0]
    expected = stats.t.interval(0.9, 4, errors.mean(), stats.sem(errors))
    # The Monte Carlo error of a 5% quantile of t(4), from 2,000 draws, is 0.09 standard errors.
    np.testing.assert_allclose(estimate.interval(), expected, atol=0.3 * stats.sem(errors))


def test_metric_draws_are_aligned_with_curve_draws():
    posterior = validate_with_draws(*draw_runs()).tree["posterior"].sel(channel="value")
    difference = (posterior["simulation_mean"] - posterior["reference_mean"]).mean("time")
    assert (
        stats.spearmanr(difference.to_numpy().ravel(), posterior["bias"].to_numpy().ravel())[0]
        > 0.999
    )


def test_credibility_and_p_value_are_independent_of_model():
    sides = draw_runs()
    with_model, baseline = validate_with_draws(*sides), bv.validate(*sides, time=TIME)
    assert (with_model.credibility, with_model.p_value) == (baseline.credibility, baseline.p_value)


def test_population_credibility_matches_paper_formulas_for_each_draw():
    result = validate_with_draws(*draw_runs(), window=15)
    draws = result.tree["posterior"].sel(channel="value", chain=2, draw=7)
    means, half_widths = (
        factor * np.array([draws[f"{side}_{name}"] for side in ("reference", "simulation")])
        for name, factor in [("mean", 1), ("spread", stats.norm.ppf(0.975))]
    )
    low, span = (
        (means - half_widths).min(),
        (means + half_widths).max() - (means - half_widths).min(),
    )
    means, half_widths, scores = (means - low) / span, half_widths / span, []
    for (r, s), half_width in zip(
        np.split(means, 2, axis=1), np.split(half_widths, 2, axis=1), strict=True
    ):
        cosine = r @ s / np.linalg.norm(r) / np.linalg.norm(s)
        mean_consistency = (1 / (1 + np.linalg.norm(r - s)) + (1 + cosine) / 2) / 2
        overlap = (
            (np.add([r, s], half_width).min(axis=0) - ([r, s] - half_width).max(axis=0))
            .clip(0)
            .sum()
        )
        scores.append(0.7 * mean_consistency + 0.3 * overlap / (2 * half_width.sum() - overlap))
    assert draws["population_credibility"] == pytest.approx(np.mean(scores))


def test_population_credibility_converges_with_run_count():
    with_5_runs, with_200_runs, with_800_runs = (
        validate_with_draws(*draw_runs(run_count=run_count)).metric("population_credibility")
        for run_count in (5, 200, 800)
    )
    assert np.ptp(with_800_runs.interval()) < np.ptp(with_5_runs.interval()) / 5
    assert with_200_runs.value == pytest.approx(
        with_800_runs.value, abs=np.ptp(with_200_runs.interval())
    )


def test_area_metric_matches_area_between_normal_cdfs():
    result = validate_with_draws(*draw_runs())
    draws = result.tree["posterior"].isel(time=0, channel=0)
    r, s = (
        stats.norm(draws[f"{side}_mean"].mean(), draws[f"{side}_spread"].median())
        for side in ("reference", "simulation")
    )
    expected = integrate.quad(lambda x: abs(r.cdf(x) - s.cdf(x)), 0, 10)[0]
    assert result.metric("area").value == pytest.approx(expected, rel=0.01)


def test_verdict_margin_matches_posterior_quantile():
    reference, _ = draw_runs()
    result, error = validate_with_draws(reference, CURVE + 0.5), stats.sem(reference[:, 0])
    verdict = result.verdict(1.0)
    np.testing.assert_allclose(verdict.margin, stats.t.ppf(0.95, 4) * error, rtol=0.12)
    decisions = [result.verdict(tolerance).decision for tolerance in (0.1, 0.5, 1.0)]
    assert decisions == ["invalid", "inconclusive", "valid"]
    assert result.verdict(verdict.smallest_tolerance * 1.0001).decision == "valid"


def test_verdict_is_inconclusive_for_overdispersed_draws():
    reference, _ = draw_runs()
    draws = draw_offset_posterior(reference)
    draws["mean"] = reference.mean(axis=0) + 20 * (draws["mean"] - reference.mean(axis=0))
    result = bv.validate(reference, CURVE + 0.5, time=TIME, model={"reference": draws})
    for requirement in {"tolerance": 0.1}, {"tolerance": 1}, {"limits": {"rms_error": 1}}:
        assert result.verdict(**requirement).decision == "inconclusive"


@pytest.mark.slow
@pytest.mark.parametrize("truth", [0.4, 0.6])
def test_verdict_error_rate_at_tolerance_is_within_alpha(truth):
    """The true difference is 1e-6 inside or outside the tolerance."""
    wrong_decision, tolerance = (
        ("invalid", truth + 1e-6) if truth < 0.5 else ("valid", truth - 1e-6)
    )
    decisions = []
    for seed in range(60):
        reference = draw_runs(seed=seed)[0]
        model = {"reference": draw_offset_posterior(reference, seed, (2, 500, 1))}
        result = bv.validate(reference, CURVE + truth, time=TIME, model=model)
        decisions.append(result.verdict(tolerance).decision)
    assert decisions.count(wrong_decision) <= stats.binom.ppf(0.999, 60, 0.05)


def test_spike_absent_from_draws_prevents_valid_verdict():
    reference, _ = draw_runs()
    model = {"reference": draw_offset_posterior(reference)}
    reference[:, 10] += 3
    assert bv.validate(reference, CURVE, time=TIME, model=model).verdict(1).decision != "valid"


@pytest.mark.parametrize("simulation", [CURVE, CURVE + 3 * (TIME[10] == TIME)])
def test_verdict_is_limited_by_misfitted_model(simulation):
    reference, _ = draw_runs()
    model = {"reference": draw_offset_posterior(reference)}
    reference[:, 10] += 3
    result = bv.validate(reference, simulation, time=TIME, model=model)
    assert "POOR FIT" in result.summary()
    for requirement in {"tolerance": 1}, {"limits": {"max_error": 1}}:
        assert result.verdict(**requirement).limited_by == "the model"


@pytest.mark.parametrize("fault", ["one time", "discarded chain", "tree depth"])
def test_convergence_checks_detect_fault(fault):
    reference, simulation = draw_runs()
    model = {
        "reference": draw_offset_posterior(reference),
        "simulation": draw_offset_posterior(simulation),
    }
    if fault == "tree depth":
        model["reference"]["maxdepth_reached"] = np.ones((4, 500))
    else:
        model["reference"]["mean"][3, :, 11 if fault == "one time" else slice(None)] += 0.3
    if fault == "discarded chain":
        model["simulation"] = {name: values[0] for name, values in model["simulation"].items()}
    result = bv.validate(reference, simulation, time=TIME, model=model)
    assert "the reference's model" in result.unconverged


def test_compare_rejects_simulation_draws():
    reference, runs = draw_runs()
    model = {
        "reference": draw_offset_posterior(reference),
        "simulation": draw_offset_posterior(runs),
    }
    with pytest.raises(bv.InputError, match="several simulations"):
        bv.compare(reference, {"A": runs, "B": runs + 3}, time=TIME, model=model)


def test_stated_uncertainties_widen_the_draws():
    baseline, with_uncertainty = (
        validate_with_draws(*draw_runs(), **o) for o in ({}, {"measurement_uncertainty": 1})
    )
    assert np.ptp(with_uncertainty.metric("bias").interval()) > 2 * 1.6
    assert (baseline.verdict(1.5).decision, with_uncertainty.verdict(1.5).decision) == (
        "valid",
        "inconclusive",
    )


def test_verdict_supports_span_and_time_tolerance():
    result = validate_with_draws(draw_runs()[0], CURVE + 2 * (TIME > 2))
    early_requirement = bv.Requirement(0.5, span=(0, 1.9), limits={"rms_error": 0.5})
    assert result.verdict([early_requirement]).decision == "valid"
    assert result.verdict(0.5, time_tolerance=0.1).decision == "invalid"


def test_unconverged_chains_give_inconclusive_verdict(tmp_path):
    reference, _ = draw_runs()
    draws = draw_offset_posterior(reference)
    draws["mean"][0] += 0.1
    result = bv.validate(reference, CURVE, time=TIME, model={"reference": draws})
    assert result.unconverged == ["the reference's model"]
    verdict = result.verdict(100, limits={"rms_error": 100})
    assert (verdict.decision, verdict.smallest_tolerance) == ("inconclusive", np.inf)
    assert "MCMC FAILED" in result.summary(verdict)
    for name in "rms_error", "population_credibility":
        assert az.rhat(result.tree["posterior"][name].to_numpy().reshape(4, -1)) > 1.5
    bv.report.write_report(result, tmp_path / "report.html", verdict=verdict)
    assert "FAILED" in (tmp_path / "report.html").read_text()


def test_result_survives_save_load_and_report(tmp_path):
    result = validate_with_draws(*draw_runs())
    verdict = result.verdict(1)
    result.save(tmp_path / "result.nc")
    loaded = bv.load(tmp_path / "result.nc")
    assert loaded.tree.identical(result.tree)
    assert loaded.summary(loaded.verdict(1)) == result.summary(verdict)
    np.testing.assert_array_equal(loaded.verdict(0.7).margin, result.verdict(0.7).margin)
    np.testing.assert_array_equal(loaded.metric("theil").draws, result.metric("theil").draws)
    bv.report.write_report(loaded, tmp_path / "report.html", verdict=verdict)
    assert "draws passed in" in (tmp_path / "report.html").read_text()
    assert "population_credibility" in json.dumps(
        list(build_result_record(loaded, None)["metrics"])
    )
    with pytest.raises(bv.InputError, match="needs the reference's PyMC model"):
        loaded.predictive()


def test_draw_formats_give_identical_intervals():
    reference, _ = draw_runs()
    draws = draw_offset_posterior(reference)
    terms = np.random.default_rng(0).normal(size=(4, 500, 5, 30))
    groups = {"posterior": draws, "log_likelihood": {"y": terms}}
    forms = [
        draws,
        {name: values.reshape(-1, 30) for name, values in draws.items()},
        az.from_dict(groups),
    ]
    results = [bv.validate(reference, CURVE, time=TIME, model={"reference": f}) for f in forms]
    assert len({result.metric("bias").interval() for result in results}) == 1
    np.testing.assert_allclose(results[2].tree["log_likelihood"]["reference"], terms.sum(axis=-1))


def test_draws_are_read_by_channel():
    reference, _ = draw_runs()
    draws = {k: np.stack([v, 10 * v], -1) for k, v in draw_offset_posterior(reference).items()}
    sides = (np.stack([values, 10 * values], -1) for values in (reference, CURVE[None] + 0.5))
    result = bv.validate(*sides, time=TIME, model={"reference": draws})
    first, second = (result.metric("bias", name).draws for name in result.campaign.channels)
    np.testing.assert_allclose(second, 10 * first, rtol=1e-6)


def test_compare_shares_reference_draws_among_candidates():
    reference, _ = draw_runs()
    candidates = {"far": CURVE + 2.1, "near": CURVE + 2}
    model = {"reference": draw_offset_posterior(reference)}
    assert bv.compare(reference, candidates, time=TIME, model=model).table["best"]["near"] > 0.99


VALID_DRAWS = draw_offset_posterior(draw_runs()[0])
REVERSED_TIME_DRAWS = xr.DataArray(
    VALID_DRAWS["mean"], {"time": TIME[::-1]}, ["chain", "draw", "time"]
)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "bayesian"}, "must be hierarchical, hierarchical-t"),
        ({"model": VALID_DRAWS}, "by side"),
        ({"model": {"simulation": VALID_DRAWS}}, "no entry for the reference"),
        ({"model": {"reference": {"mean": VALID_DRAWS["mean"]}}}, "no variable named spread"),
        (
            {"model": {"reference": VALID_DRAWS | {"mean": VALID_DRAWS["mean"][..., :9]}}},
            "each of the 30 times",
        ),
        ({"model": {"reference": VALID_DRAWS | {"mean": CURVE}}}, r"shaped \(chain, draw, time\)"),
        (
            {"model": {"reference": VALID_DRAWS | {"spread": -VALID_DRAWS["spread"]}}},
            "not negative",
        ),
        ({"model": {"reference": VALID_DRAWS | {"mean": np.nan * VALID_DRAWS["mean"]}}}, "finite"),
        (
            {"model": {"reference": VALID_DRAWS | {"spread": VALID_DRAWS["spread"][:2]}}},
            r"same \(chain, draw\) shape",
        ),
        (
            {"model": {"reference": VALID_DRAWS | {"mean": 0 * VALID_DRAWS["mean"]}}},
            "zero variance",
        ),
        (
            {"model": {"reference": VALID_DRAWS | {"mean": REVERSED_TIME_DRAWS}}},
            "differs from the compared times",
        ),
        ({"model": {"reference": VALID_DRAWS}, "repeatability": 1}, "make it a prior"),
        ({"model": "hierarchical", "paired": True}, "cannot be paired"),
        ({"model": "hierarchical", "inference": "mcmc"}, "always sampled"),
    ],
)
def test_invalid_model_is_rejected(options, message):
    with pytest.raises(bv.InputError, match=message):
        bv.validate(draw_runs()[0], CURVE, time=TIME, **options)


def test_excessive_draw_count_is_rejected_before_sampling():
    runs = np.random.default_rng(0).normal(size=(3, 2000))
    with pytest.raises(bv.InputError, match="past the limit"):
        bv.validate(runs, runs + 1, model="hierarchical", draws=20_000)
