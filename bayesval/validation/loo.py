"""Leave-one-run-out cross-validation within each side."""

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from bayesval.credibility.log_likelihood import (
    build_likelihood_groups,
    compute_held_out_log_density,
)
from bayesval.data.aligned_data import SIDES
from bayesval.errors import InputError
from bayesval.posterior.sampled.fit import LOG_LIKELIHOOD
from bayesval.posterior.sampled.fitting import sample_side
from bayesval.validation.analysis import Analysis

_MAX_PARETO_K = 0.7  # Vehtari et al. (2024)


def compute_loo_table(analysis: Analysis, refit: bool | None) -> pd.DataFrame:
    """Return the table of `Result.loo`."""
    data, samples, rows = analysis.data, analysis.model.samples, {}
    groups = samples.groups if samples else build_likelihood_groups(analysis.score)
    likelihoods = groups.get(LOG_LIKELIHOOD, xr.Dataset())
    for side in (side for side in SIDES if side not in data.unreplicated):
        if samples and side not in likelihoods:
            raise InputError(
                f"the {side}'s model has no log likelihood for each run. Make the runs its "
                "observed variable, or define a variable log_likelihood with one entry per run"
            )
        for run_index, name in enumerate(getattr(data, side).names):
            elpd, pareto_k, should_refit = np.nan, np.nan, True
            if side in likelihoods:
                elpd, pareto_k = _compute_psis_elpd(likelihoods[side][..., run_index])
                should_refit = not pareto_k <= _MAX_PARETO_K if refit is None else refit
            if should_refit:
                elpd = _compute_refit_elpd(analysis, side, run_index)
            rows[side, name] = elpd, pareto_k, should_refit
    if not rows:
        raise InputError("loo requires a side with two or more runs that differ")
    index = pd.MultiIndex.from_tuples(rows, names=["side", "run"])
    return pd.DataFrame(list(rows.values()), index, ["elpd", "pareto_k", "refitted"])


def _compute_psis_elpd(log_likelihood: xr.DataArray) -> tuple[float, float]:
    """Return the log predictive density by Pareto-smoothed importance sampling, and Pareto k."""
    draws = log_likelihood.to_numpy().ravel()
    log_weights, pareto_k = array_stats.psislw(draws.copy())
    return float(logsumexp(log_weights + draws)), float(pareto_k)


def _compute_refit_elpd(analysis: Analysis, side: str, run_index: int) -> float:
    """Return a run's log density under a fit without it, or NaN if that fit does not converge."""
    if not (samples := analysis.model.samples):
        return compute_held_out_log_density(analysis.score, SIDES.index(side), run_index)
    total, stream = 0.0, f"{side} without {run_index}"
    for channel_index in (index for fit_side, index in samples.list_fits() if fit_side == side):
        fit = sample_side(analysis.data, side, channel_index, analysis.options, stream, run_index)
        draws = fit.groups[LOG_LIKELIHOOD]["runs"][..., run_index]
        total += logsumexp(draws) - np.log(draws.size) if fit.checks.converged else np.nan
    return float(total)
