"""MCMC against plain PyMC: effective samples per second, and the latency to the first draws.

The baseline is `pm.gp.Marginal` on all runs stacked, with the same priors and bounds, initialised
near the mode, and sampled by nutpie with the same chains, tuning steps and draws. Its cost is cubic
in the number of stacked points, so the case is small enough to run without extrapolation.

Each measurement runs in a new process, after a short run that fills the compilation cache. A fit's
effective sample size (ESS) is the minimum bulk ESS of its three hyperparameters, and each side has
one fit. Seconds are CPU time, because the baseline's chains use every core.
"""

import json
import subprocess
import sys
import time
from typing import TYPE_CHECKING

import numpy as np

import bayesval as bv

if TYPE_CHECKING:
    import pymc as pm

RUN_COUNT, TIME_COUNT = 5, 25
CHAINS, TARGET_ACCEPT = 4, 0.9


def measure(quick: bool) -> list[dict]:
    """Return rows whose ratio is bayesval's speedup, and whose target is the minimum ratio."""
    draws = 100 if quick else 1000
    _run_job("measure_baseline", 20)
    bayesval_result, baseline_result = (
        _run_job("measure_bayesval", draws),
        _run_job("measure_baseline", draws),
    )
    rows = []
    for part, time_key in ("whole process", "seconds"), ("sampling alone", "sampling"):
        bayesval_rate, baseline_rate = (
            result["ess"] / result[time_key] for result in (bayesval_result, baseline_result)
        )
        rows.append(
            {
                "case": f"MCMC, {RUN_COUNT} + {RUN_COUNT} × {TIME_COUNT}, {part}",
                "ours": bayesval_rate,
                "peer": "pm.gp.Marginal on stacked points",
                "theirs": baseline_rate,
                "unit": "ESS/s",
                "ratio": bayesval_rate / baseline_rate,
                "our ESS": bayesval_result["ess"],
                "their ESS": baseline_result["ess"],
            }
        )
    import_seconds, first_draw_seconds = (
        min(_run_job(job)["seconds"] for _ in range(2))
        for job in ("bare_import", "measure_first_draws")
    )
    latency_row = {
        "case": "MCMC's first draws",
        "ours": first_draw_seconds,
        "peer": "import pymc",
        "theirs": import_seconds,
    }
    return [
        *rows,
        latency_row | {"unit": "s", "ratio": import_seconds / first_draw_seconds, "target": 1 / 3},
    ]


def _run_job(job: str, *arguments: int) -> dict[str, float]:
    """Run the function named ``job`` in a subprocess, whose total CPU time is under "seconds"."""
    command = [sys.executable, "-P", __file__, job, *map(str, arguments)]
    if job == "bare_import":
        command[2:] = "-c", "import pymc, time; print('{\"seconds\": %f}' % time.process_time())"
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def _run_validation(**options: object) -> bv.Result:
    from bayesval.studies.scenarios import force_load

    scenario = force_load()
    sides = (runs[:, :TIME_COUNT] for runs in scenario.draw(RUN_COUNT))
    return bv.validate(*sides, time=scenario.time[:TIME_COUNT], progressbar=False, **options)


def measure_first_draws() -> dict[str, float]:
    """Stop at the convergence check that follows the first fit's draws."""
    from contextlib import suppress
    from unittest.mock import patch

    from bayesval.credibility.gp import sampling

    stop = patch.object(sampling, "check_convergence", side_effect=KeyboardInterrupt)
    with stop, suppress(KeyboardInterrupt):
        _run_validation(inference="mcmc", draws=20, tune=20)
    return {}


def measure_bayesval(draws: int) -> dict[str, float]:
    """Time everything but the imports as "sampling", including the quadrature and the checks."""
    import nutpie  # noqa: F401

    _ = _run_validation().credibility  # a MAP fit, which triggers the lazy imports
    start = time.process_time()
    options = {"chains": CHAINS, "draws": draws, "tune": draws // 2, "target_accept": TARGET_ACCEPT}
    ess = _run_validation(inference="mcmc", **options).mcmc["ess_bulk"].mean().item()
    return {"ess": ess, "sampling": time.process_time() - start}


def measure_baseline(draws: int) -> dict[str, float]:
    """Time "sampling" without the imports, or the compilation that both sides share."""
    import nutpie
    from arviz_stats.base import array_stats

    result = _run_validation()
    fit = result.analysis.score.fit
    sides = [((runs - fit.origin) / fit.span).ravel() for runs in result.campaign.values]
    mode = fit.theta[:, 0, 0].mean(axis=0)
    compiled = nutpie.compile_pymc_model(
        _build_baseline_model(sides[0]), initial_points={"logs": mode}, jitter_rvs=set()
    )
    start, ess_values = time.process_time(), []
    options = {"chains": CHAINS, "draws": draws, "tune": draws // 2, "target_accept": TARGET_ACCEPT}
    for seed, values in enumerate(sides):
        side_model = compiled.with_data(values=values)
        logs = nutpie.sample(side_model, **options, seed=seed, progress_bar=False)["posterior"][
            "logs"
        ]
        ess_values.append(array_stats.ess(np.moveaxis(logs.to_numpy(), -1, 0), method="bulk").min())
    return {"ess": np.mean(ess_values), "sampling": time.process_time() - start}


def _build_baseline_model(values: np.ndarray) -> "pm.Model":
    import pymc as pm

    priors = bv.Priors()
    x = np.tile(np.linspace(-0.5, 0.5, TIME_COUNT), RUN_COUNT)[:, None]
    with pm.Model() as model:
        lower, upper = priors.bounds
        normal = priors.centre, priors.precision**-0.5
        logs = pm.TruncatedNormal("logs", *normal, lower=lower, upper=upper)
        length, signal, noise = pm.math.exp(logs)
        gp = pm.gp.Marginal(cov_func=signal**2 * pm.gp.cov.ExpQuad(1, length))
        gp.marginal_likelihood("y", x, pm.Data("values", values), sigma=noise, jitter=0.0)
    return model


if __name__ == "__main__":
    measurements = globals()[sys.argv[1]](*map(int, sys.argv[2:]))
    print(json.dumps(measurements | {"seconds": time.process_time()}))
