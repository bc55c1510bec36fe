"""The hierarchical model, compared end to end with the same model written explicitly in PyMC.

The explicit ("plain") model samples the mean's coefficients and detail and every run's random
effects, non-centred, with nutpie. Both use 4 chains of 500 tuning steps and 1,000 draws. The
effective sample size is the minimum bulk ESS of the mean and the spread over time, averaged over
the sides. Times are CPU times that exclude the first compilation and include bayesval's retries.
"""

import time
import warnings
from dataclasses import replace

import numpy as np
from arviz_stats.base import array_stats

import bayesval as bv
from bayesval.data.aligned_data import SIDES
from studies.benchmark.timing import SEED

SCENARIO = bv.studies.discrepancy("bias", 1)


def measure(quick: bool) -> list[dict]:
    """Return table rows of effective samples per second."""
    sampler_options = {"draws": 100, "tune": 100} if quick else {"draws": 1000, "tune": 500}
    times, rows = SCENARIO.time, []
    sample_marginal_model(SCENARIO.draw(5), times, draws=20, tune=20)
    for index in range(1 if quick else 3):  # the cost depends on whether the sampler retries
        sides = SCENARIO.draw(5, random_seed=SEED + index)
        row = _make_row(
            f"5 + 5 runs × 100 times, set {index + 1}",
            *sample_marginal_model(sides, times, **sampler_options),
        )
        ess, seconds = np.transpose(
            [sample_explicit_model(runs, times, **sampler_options) for runs in sides]
        )
        row |= {"plain ESS": ess.mean(), "plain seconds": seconds.sum()}
        rows.append(row | {"ratio": row["ESS/s"] * seconds.sum() / ess.mean(), "target": 20})
    long_scenario = replace(SCENARIO, time=np.linspace(times[0], times[-1], 200 if quick else 2000))
    case = f"5 + 5 runs × {len(long_scenario.time):,} times"
    return [
        *rows,
        _make_row(
            case,
            *sample_marginal_model(long_scenario.draw(5), long_scenario.time, **sampler_options),
        ),
    ]


def _make_row(case: str, ess: float, seconds: float) -> dict:
    return {"case": case, "ESS": ess, "seconds": seconds, "ESS/s": ess / seconds}


def compute_min_ess(*curves: np.ndarray) -> float:
    return float(array_stats.ess(np.moveaxis(np.concatenate(curves, axis=2), 2, 0)).min())


def sample_marginal_model(sides, times, **sampler_options) -> tuple[float, float]:
    start = time.process_time()
    result = bv.validate(
        *sides, time=times, model="hierarchical", progressbar=False, **sampler_options
    )
    seconds, posterior = time.process_time() - start, result.tree["posterior"]
    curves = (
        [posterior[f"{side}_{name}"].to_numpy()[..., 0] for name in ("mean", "spread")]
        for side in SIDES
    )
    return float(np.mean([compute_min_ess(*side_curves) for side_curves in curves])), seconds


def sample_explicit_model(runs, times, **sampler_options) -> tuple[float, float]:
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt

    # Reuse the marginal model's priors, and the covariance and noise derived from them.
    with bv.hierarchical_model(runs, times) as marginal:
        _, basis, origin, covariance, noise, detail = marginal["runs"].owner.inputs[2:8]
    knot_count, time_count = len(marginal["knots"].get_value()), len(times)
    with pm.Model() as model:
        for variable in marginal.free_RVs:
            if not variable.name.startswith(("mean_", "new_run")):
                model.register_rv(variable, variable.name)
        smooth = origin + basis @ pm.Flat("coefficients", shape=knot_count)
        pm.Deterministic(
            "mean", mean := smooth + detail * noise * pm.Normal("fine", shape=time_count)
        )
        factor = basis @ pt.linalg.cholesky(covariance + 1e-10 * np.eye(knot_count))
        pm.Deterministic("spread", pt.sqrt((factor**2).sum(axis=1)))
        run_effects = pm.Normal("own", shape=(len(runs), knot_count)) @ factor.T
        pm.Normal("runs", mean + run_effects, noise, observed=runs)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        compiled = nutpie.compile_pymc_model(model)
    start = time.process_time()
    trace = nutpie.sample(
        compiled, chains=4, seed=0, target_accept=0.9, progress_bar=False, **sampler_options
    )
    seconds = time.process_time() - start
    return compute_min_ess(
        *(trace["posterior"][name].to_numpy() for name in ("mean", "spread"))
    ), seconds
