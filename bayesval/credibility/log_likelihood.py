"""The segment GP's likelihoods and priors, for comparing it with other models of the same runs.

Every likelihood is a density in the user's units. The normalisation, which also sets the GP's
prior mean, is always that of all the runs.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from bayesval.arguments import require_count
from bayesval.credibility.gp.likelihood import compute_log_conditionals, compute_log_marginal
from bayesval.credibility.gp.spectrum import KernelSpectrum, Moments
from bayesval.credibility.score import CredibilityScore
from bayesval.credibility.segmented.model import HYPERPARAMETERS
from bayesval.data.aligned_data import SIDES
from bayesval.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

_MARGINAL = "log_marginal_likelihood"
_METHOD_BY_GROUP = {
    "prior": "independent draws from the prior, within the solver's bounds",
    "log_prior": "the log density of this variable's logarithm, at each posterior draw",
    "log_likelihood": "log p(run | this side's other runs, hyperparameters), in real units",
}


def compute_log_marginal_likelihood(score: CredibilityScore) -> np.ndarray:
    """Return log p(a side's runs | the MAP hyperparameters): (side, segment, channel).

    It is NaN for a loaded result that has neither these values nor its kernel.
    """
    fit = score.fit
    if _MARGINAL not in fit.likelihoods:
        values = np.full(fit.theta.shape[:-1], np.nan)
        if not score.options.kernel.available:
            return values
        for index, spectrum, moments in score.segment_gp.iter_moments(score.data, fit):
            log_jacobian = moments.run_count * len(spectrum.x) * np.log(fit.span[index[1]])
            values[:, *index] = (
                compute_log_marginal(spectrum, moments, fit.theta[:, *index]) - log_jacobian
            )
        fit.likelihoods[_MARGINAL] = values
    return fit.likelihoods[_MARGINAL].copy()


def build_likelihood_groups(score: CredibilityScore) -> "dict[str, xr.Dataset]":
    """Return ArviZ's ``prior``, ``log_prior`` and ``log_likelihood``, or no group without MCMC.

    ``log_likelihood`` has an entry for each run of a replicated side, and is omitted if empty.
    """
    if score.mcmc is None:
        return {}
    import xarray as xr

    model, time, priors = score.segment_gp, score.data.time, score.options.priors
    posterior = score.mcmc[list(HYPERPARAMETERS)]
    theta = model.to_log_scale(posterior, time, score.fit).clip(*priors.bounds)
    prior_draws = priors.draw_hyperparameters(theta.shape[:-1], score.options.make_rng("prior"))
    # The logarithm of a variance is twice that of its sd. An absent length scale has no density.
    densities = priors.compute_log_density(theta) - np.log([1, 2, 2])
    densities[..., 0] *= score.options.kernel.has_length_scale
    groups = {
        "prior": posterior.copy(data=model.to_user_units(prior_draws, time, score.fit)),
        "log_prior": posterior.copy(
            data=dict(zip(HYPERPARAMETERS, np.moveaxis(densities, -1, 0), strict=True))
        ),
    }
    if likelihoods := _compute_run_log_likelihoods(score):
        groups["log_likelihood"] = xr.Dataset(
            {
                side: (("chain", "draw", f"{side}_run"), values.copy())
                for side, values in likelihoods.items()
            },
            {name: posterior[name] for name in ("chain", "draw")}
            | {f"{side}_run": list(getattr(score.data, side).names) for side in likelihoods},
        )
    for name, group in groups.items():
        for variable in group.values():
            variable.attrs = {"method": _METHOD_BY_GROUP[name]}
    return groups


def compute_held_out_log_density(score: CredibilityScore, side_index: int, run_index: int) -> float:
    """Return log p(run | the side's other runs), marginalised over the hyperparameters.

    It is a ratio of two marginal likelihoods, each computed by quadrature, and needs no draws.
    """
    from bayesval.credibility.gp.quadrature import compute_log_evidence

    side, run_count = SIDES[side_index], len(score.data.values[side_index])
    if side in score.data.unreplicated:
        raise InputError(f"no run can be held out of the {side}, whose runs do not differ")
    if require_count("run", run_index, 0) >= run_count:
        raise InputError(f"run must be below {run_count}, the {side}'s run count, not {run_index}")

    def sum_log_evidence(run_mask: np.ndarray) -> float:
        total = 0.0
        for _, spectrum, runs in _iter_segment_runs(score, side_index):
            mean = runs[run_mask].mean(axis=0, keepdims=True)
            moments = Moments(
                mean, np.square(runs[run_mask] - mean).sum()[None], run_mask.sum()[None]
            )
            total += compute_log_evidence(spectrum, moments, score.options.priors)
        return total

    cache, key = score.fit.likelihoods, f"{side}_log_evidence"
    if key not in cache:
        cache[key] = np.array(sum_log_evidence(np.ones(run_count, bool)))
    return float(
        cache[key]
        - sum_log_evidence(np.arange(run_count) != run_index)
        - _compute_log_jacobian(score)
    )


def collect_log_likelihoods(score: CredibilityScore) -> dict[str, np.ndarray]:
    """Return the likelihoods to save, so that a loaded result has them without its kernel."""
    likelihoods = {
        f"{side}_log_likelihood": values
        for side, values in _compute_run_log_likelihoods(score).items()
    }
    marginal = compute_log_marginal_likelihood(score)
    return likelihoods if np.isnan(marginal).all() else likelihoods | {_MARGINAL: marginal}


def _compute_run_log_likelihoods(score: CredibilityScore) -> dict[str, np.ndarray]:
    """Return each replicated side's `compute_log_conditionals` at the draws: (chain, draw, run)."""
    if score.mcmc is None:
        return {}
    from bayesval.credibility.segmented.mcmc import round_to_lattice

    cache, keys = score.fit.likelihoods, {side: f"{side}_log_likelihood" for side in SIDES}
    for side_index, (side, key) in enumerate(keys.items()):
        is_missing = key not in cache and side not in score.data.unreplicated
        if is_missing and score.options.kernel.available:
            theta = round_to_lattice(
                score.segment_gp.to_log_scale(score.mcmc, score.data.time, score.fit)
            )[:, :, side_index]
            total = sum(
                compute_log_conditionals(spectrum, runs, theta[:, :, *index].reshape(-1, 3))
                for index, spectrum, runs in _iter_segment_runs(score, side_index)
            )
            cache[key] = np.reshape(total, (*theta.shape[:2], -1)) - _compute_log_jacobian(score)
    return {side: cache[key] for side, key in keys.items() if key in cache}


def _iter_segment_runs(
    score: CredibilityScore, side_index: int
) -> Iterator[tuple[tuple[int, int], KernelSpectrum, np.ndarray]]:
    """Yield each (segment, channel), its spectrum and one side's normalised runs: (run, time)."""
    fit, values = score.fit, score.data.values[side_index]
    for (segment, channel), spectrum, _ in score.segment_gp.iter_moments(score.data, fit):
        runs = values[:, slice(*score.segment_gp.edges[segment : segment + 2]), channel]
        yield (segment, channel), spectrum, (runs - fit.origin[channel]) / fit.span[channel]


def _compute_log_jacobian(score: CredibilityScore) -> float:
    """Return a run's log density on the normalised scale minus that in the user's units."""
    return float(len(score.data.time) * np.log(score.fit.span).sum())
