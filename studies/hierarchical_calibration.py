"""Simulation-based calibration of the hierarchical model (Talts et al. 2018).

Parameters are drawn from the model's prior, and runs are simulated from them with NumPy. If the
likelihood and the sampler are correct, the true value's rank among the posterior draws is uniform.
The mean has a flat prior, so its ranks are uniform for any fixed true curve.
"""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats

import bayesval as bv
from bayesval.posterior.sampler.nuts import SamplerOptions, sample_nuts
from studies.output import write_table

if TYPE_CHECKING:
    from bayesval.posterior.sampled.graphs import ModelFunctions

TIME = np.linspace(0, 1, 30) ** 1.2
RUN_COUNT, RANK_COUNT, THINNING = 4, 20, 15
SAMPLER_OPTIONS = SamplerOptions(
    chains=1, draws=THINNING * (RANK_COUNT - 1), tune=300, target_accept=0.9, maxdepth=8
)


def run(output_directory: Path, quick: bool) -> None:
    rows = []
    for student, dataset_count in [(False, 4)] if quick else [(False, 300), (True, 60)]:
        jobs = (delayed(compute_ranks)(range(k, dataset_count, 2), student) for k in range(2))
        table = pd.DataFrame([row for batch in Parallel()(jobs) for row in batch])
        p_values = table.apply(compute_uniformity_p_value)
        rows.append(
            {
                "model": "hierarchical-t" if student else "hierarchical",
                "data sets": dataset_count,
                "quantities": len(p_values),
                "least p-value": p_values.min(),
                "of": p_values.idxmin(),
                "the same, times their number": min(len(p_values) * p_values.min(), 1),
                "share within the 90% intervals": table.isin(range(1, RANK_COUNT - 1)).mean(
                    axis=None
                ),
            }
        )
        write_table(pd.DataFrame(rows), output_directory, "hierarchical_calibration")


def compute_uniformity_p_value(rank_values: pd.Series) -> float:
    """Return the p-value of a chi-square test on ten bins of ranks."""
    return stats.chisquare(np.bincount(rank_values * 10 // RANK_COUNT, minlength=10)).pvalue


def sample_one_chain(
    functions: "ModelFunctions",
    options: SamplerOptions,
    rng: np.random.Generator,
    thinning: int = 1,
) -> dict[str, np.ndarray]:
    """Return thinned draws, without the checks and retries that would be too slow for many fits."""
    from bayesval.posterior.sampled.sampling import find_initial_points, make_recorder

    log_density = functions.compile_log_density()
    initial_points = find_initial_points(log_density, functions.initial_point, 1, rng)
    points, _ = sample_nuts(log_density, initial_points, options, rng)
    return make_recorder(functions, rng)(points[:, ::thinning].copy())["posterior"]


def compute_ranks(seeds: range, student: bool) -> list[dict[str, int]]:
    """Return, for each seed, the rank of each true value in its posterior, from 0 to 19."""
    import pymc as pm

    from bayesval.posterior.sampled.graphs import ModelFunctions
    from bayesval.posterior.sampled.sampling import draw_variables

    # Pilot runs determine the splines and the priors, which are fixed for all data sets.
    pilot = np.sin(5 * TIME) + np.random.default_rng(0).normal(0, 0.05, (RUN_COUNT, len(TIME)))
    model, rng = bv.hierarchical_model(pilot, TIME, student=student), np.random.default_rng(seeds)
    functions, rows = ModelFunctions(model, pilot), []
    prior = draw_variables(
        [*model["runs"].owner.inputs[2:8], *functions.sampled_variables], len(seeds), rng
    )
    for scales, basis, origin, covariance, noise, detail, *values in zip(*prior, strict=True):
        mean = rng.normal(origin, detail * noise)
        effects = rng.multivariate_normal(
            0 * covariance[0], covariance, RUN_COUNT, check_valid="ignore"
        )
        runs = rng.normal(mean + np.sqrt(scales)[:, None] * effects @ basis.T, noise)
        truth = {
            rv.name: value for rv, value in zip(functions.sampled_variables, values, strict=True)
        }
        truth |= {"mean": mean, "spread": np.sqrt(np.diag(basis @ covariance @ basis.T))}

        pm.set_data({"values": runs}, model)
        posterior = sample_one_chain(functions, SAMPLER_OPTIONS, rng, THINNING)
        rows.append(
            {
                f"{name}[{k}]": int(rank)
                for name, true_value in truth.items()
                for k, rank in enumerate(np.ravel((posterior[name][0] < true_value).sum(axis=0)))
                if name not in ("mean", "spread") or k % 7 == 0
            }
        )
    return rows
