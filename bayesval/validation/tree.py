"""A result's draws as ArviZ groups. Each variable's ``method`` attribute describes its source.

R-hat and ESS are only meaningful for MCMC chains. Draws that do not come from a sampler are
therefore stored as one chain. Draws derived from an unconverged fit are sorted, so that R-hat and
ESS flag them too.
"""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import numpy as np
import xarray as xr

from bayesval.credibility.consistency import SCORE_COMPONENTS
from bayesval.credibility.log_likelihood import build_likelihood_groups
from bayesval.credibility.score import CredibilityScore
from bayesval.credibility.segmented.mcmc import FIT_DIMS, SAMPLE_DIMS, get_fit_coords
from bayesval.credibility.segmented.model import HYPERPARAMETERS, check_draw_count
from bayesval.inference.estimate import POPULATION_CREDIBILITY
from bayesval.metrics.registry import METRICS
from bayesval.posterior.models.student_t import StudentTModel
from bayesval.validation.analysis import Analysis
from bayesval.validation.datasets import build_observed_dataset, get_unit_attributes

type Variable = xr.Variable[Any, Any, Any]
type Variables = dict[str, Variable]

UNCHAINED_GROUP = "calibrated"  # holds the non-MCMC draws if "posterior" holds MCMC draws
_CHANNEL_DIMS, _SEGMENT_DIMS = (*SAMPLE_DIMS, "channel"), (*SAMPLE_DIMS, *FIT_DIMS[1:])
_JACKKNIFE_METHOD = "Student-t noise with the jackknife's variance over runs, reflected at 0 and 1"


def build_tree(analysis: Analysis, saved: bool = False) -> xr.DataTree:
    """Return all groups. If ``saved``, omit those that can be recomputed, and sort no draws."""
    score, samples = analysis.score, analysis.model.samples
    groups: dict[str, Variables] = {"posterior": {}}
    if samples:
        groups |= _get_group_variables(samples.groups)
    elif score.mcmc is not None:
        groups |= _build_gp_groups(score, score.mcmc, saved)
    if stats := groups.get("sample_stats"):
        # ArviZ marks divergences on every variable's plot, and so needs one flag for all fits.
        flags = [
            flag.any(flag.dims[2:]) for name, flag in stats.items() if name.endswith("_diverging")
        ]
        stats["diverging"] = xr.Variable(
            SAMPLE_DIMS, np.any(flags, axis=0), {"method": "whether any fit diverged"}
        )
    status = "no" if analysis.unconverged else "yes"
    for group in groups.keys() - {"prior"}:
        groups[group] = {
            name: _with_status(variable, variable.data, status)
            for name, variable in groups[group].items()
        }

    for variables, has_chains in (
        (_build_score_variables(score, not saved), score.mcmc is not None),
        (_build_metric_variables(analysis) | _build_population_variables(analysis), bool(samples)),
    ):
        group, variables = _arrange_derived_draws(variables, has_chains, analysis, saved)
        groups[group] = groups.get(group, {}) | variables
    observed = build_observed_dataset(score.data)
    datasets = {
        group: _build_group_dataset(variables, score, observed)
        for group, variables in groups.items()
        if variables
    }
    return xr.DataTree.from_dict(dict(sorted((datasets | {"observed_data": observed}).items())))


def add_metrics(tree: xr.DataTree, analysis: Analysis) -> None:
    """Update ``tree`` with the metrics that were estimated after it was built."""
    group, variables = _arrange_derived_draws(
        _build_metric_variables(analysis), bool(analysis.model.samples), analysis, saved=False
    )
    tree[group].update(variables)


def _arrange_derived_draws(
    variables: Variables, has_chains: bool, analysis: Analysis, saved: bool
) -> tuple[str, Variables]:
    """Return the group for ``variables``, and the variables as the module docstring specifies."""
    arranged = {}
    for name, variable in variables.items():
        values, status = variable.data, "no" if analysis.unconverged else "yes"
        single_chain = values.reshape(1, -1, *values.shape[2:])
        if not has_chains:
            values, status = single_chain, "no sampler"
        elif analysis.unconverged and not saved:
            values = np.sort(single_chain, axis=1).reshape(values.shape)
            status = "no, and so sorted, to make R-hat fail"
        arranged[name] = _with_status(variable, values, status)
    return "posterior" if has_chains or analysis.mcmc_checks is None else UNCHAINED_GROUP, arranged


def _get_group_variables(groups: Mapping[str, xr.Dataset]) -> dict[str, Variables]:
    return {
        group: {str(name): array.variable for name, array in dataset.items()}
        for group, dataset in groups.items()
    }


def _with_status(variable: Variable, values: np.ndarray, status: str) -> Variable:
    """Return ``variable`` with ``values``, and with ``status`` as its ``converged`` attribute."""
    return xr.Variable(variable.dims, values, variable.attrs | {"converged": status})


def _build_group_dataset(
    variables: Variables, score: CredibilityScore, observed: xr.Dataset
) -> xr.Dataset:
    """Return ``variables`` with each coordinate whose length matches their dimension."""
    dataset = xr.Dataset(variables)
    coords: dict[Any, Any] = {
        **{name: np.arange(dataset.sizes[name]) for name in SAMPLE_DIMS},
        **get_fit_coords(score.data, score.segment_gp),
        **observed.coords,
    }
    return dataset.assign_coords(
        {name: labels for name, labels in coords.items() if dataset.sizes.get(name) == len(labels)}
    )


def _build_gp_groups(
    score: CredibilityScore, mcmc: xr.Dataset, saved: bool
) -> dict[str, Variables]:
    """Return the groups from MCMC on the paper's Gaussian process."""
    attributes = {"method": "NUTS on each mode, the modes mixed by their mass"}
    stats = {
        str(name): xr.Variable(variable.dims, variable.data.copy(), variable.attrs | attributes)
        for name, variable in mcmc.data_vars.variables.items()
        if "draw" in variable.dims and name not in SCORE_COMPONENTS
    }
    posterior = {name: stats.pop(name) for name in HYPERPARAMETERS}
    posterior["credibility_given_runs"] = xr.Variable(
        SAMPLE_DIMS,
        score.weights.compute_overall_score(score.conditional_components),
        {"method": "the paper's score at each NUTS draw of the hyperparameters"},
    )
    stats["fit_diverging"] = stats.pop("diverging")
    groups = {"posterior": posterior, "sample_stats": stats}
    return groups if saved else groups | _get_group_variables(build_likelihood_groups(score))


def _build_score_variables(score: CredibilityScore, include_segments: bool) -> Variables:
    """Return the draws of the paper's score, which include the run-to-run uncertainty."""
    if score.draws is None:
        return {}
    centre = "the MAP estimate" if score.mcmc is None else "its value at each NUTS draw"
    attributes = {"method": f"{centre}, plus {_JACKKNIFE_METHOD}"}
    variables = {
        "credibility": xr.Variable(SAMPLE_DIMS, score.draws.copy(), attributes),
        "channel_credibility": xr.Variable(
            _CHANNEL_DIMS, np.array(score.channel_draws), attributes
        ),
    }
    if include_segments:
        check_draw_count(score.draws.size, *score.segment_scores.shape)
        aggregates = {"segment_credibility": score.weights.compute_segment_scores} | {
            name: itemgetter((..., index)) for index, name in enumerate(SCORE_COMPONENTS)
        }
        variables |= {
            name: xr.Variable(_SEGMENT_DIMS, score.draw_weighted_scores(aggregate), attributes)
            for name, aggregate in aggregates.items()
        }
    return variables


def _build_metric_variables(analysis: Analysis) -> Variables:
    """Return each metric that has draws in any channel.

    A channel without draws holds its point estimate, or NaN if that was not computed.
    """
    options, channels = analysis.options, analysis.data.channels
    estimates = analysis.tabulate_estimates()
    names = {name for (name, _), estimate in estimates.items() if estimate.has_interval}
    variables: Variables = {}
    for (name, channel), estimate in estimates.items():
        if name in names and name not in analysis.score_names:
            if name not in variables:
                units = {estimates.get((name, other), estimate).unit for other in channels}
                variables[name] = xr.Variable(
                    _CHANNEL_DIMS,
                    np.full((options.chains, options.draws, len(channels)), np.nan),
                    {"method": _describe_method(name, analysis)}
                    | get_unit_attributes(estimate.unit if len(units) == 1 else ""),
                )
            values = estimate.value if estimate.draws is None else estimate.draws
            variables[name].data[..., channels.index(channel)] = values
    return variables


def _describe_method(metric: str, analysis: Analysis) -> str:
    source = "Student-t draws" if isinstance(analysis.model, StudentTModel) else "the model's draws"
    if metric in METRICS and METRICS[metric].input_kind == "runs" and not analysis.model.samples:
        return "the observed value, plus Student-t noise with the jackknife's variance over runs"
    return (
        f"the metric at {source} of both sides' curves, corrected for the bias that few runs "
        "cause; where it is costly, at fewer draws, which are repeated"
    )


def _build_population_variables(analysis: Analysis) -> Variables:
    if not analysis.model.samples:
        return {}
    attributes = {
        "method": "the paper's formulas at each of the model's draws of the mean and spread"
    }
    draws = analysis.get_estimate(POPULATION_CREDIBILITY).draws
    return {POPULATION_CREDIBILITY: xr.Variable(SAMPLE_DIMS, draws, attributes)} | {
        f"population_{name}": xr.Variable(
            _SEGMENT_DIMS, analysis.population_draws[..., index], attributes
        )
        for index, name in enumerate(SCORE_COMPONENTS)
    }
