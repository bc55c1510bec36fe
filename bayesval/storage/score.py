"""Encode and decode the credibility score, and the options with which it was fitted."""

from collections.abc import Callable
from dataclasses import fields, replace

import numpy as np
import xarray as xr

from bayesval.credibility.consistency import SCORE_COMPONENTS, ScoreWeights
from bayesval.credibility.gp.kernels import Kernel, as_kernel
from bayesval.credibility.gp.priors import LogNormal, Priors
from bayesval.credibility.gp.tabulated import TabulatedPrior
from bayesval.credibility.log_likelihood import (
    collect_log_likelihoods,
    compute_log_marginal_likelihood,
)
from bayesval.credibility.score import CredibilityScore, SavedScore
from bayesval.credibility.segmented.model import MapFit, SegmentGP
from bayesval.data.aligned_data import AlignedData
from bayesval.errors import InputError
from bayesval.inference.jackknife import Jackknife
from bayesval.inference.permutation import PerfectSimulation
from bayesval.options import Options
from bayesval.storage.groups import GroupRecords, build_group, encode_group
from bayesval.storage.result_records import RESULT_CODEC
from bayesval.validation.datasets import BAND_NAMES, build_curve_dataset, build_segment_dataset

type KernelLike = Kernel | str | Callable[..., object]  # a PyMC covariance is callable

_PRIOR_NAMES = "length_scale", "signal", "noise"
_LIKELIHOOD_DIMS = {
    "log_marginal_likelihood": "side segment channel",
    "reference_log_likelihood": "chain draw reference_run",
    "simulation_log_likelihood": "chain draw simulation_run",
}


def encode_score(score: CredibilityScore) -> dict[str, xr.Dataset]:
    """Return the groups of the score, its fit, its jackknife and its permutation null."""
    groups = {"segments": build_segment_dataset(score), "curves": build_curve_dataset(score)}
    groups["score"] = build_group(
        {
            "credibility": ("", score.value),
            "channel_credibility": ("channel", score.channel_scores),
            "channel_weight": ("channel", score.weights.channels),
        },
        covariation=score.covariation,
        share_misfitted=score.misfit_fraction,
    )
    groups["gp"] = build_group(
        {
            "edges": ("edge", score.segment_gp.edges),
            "period": ("", score.segment_gp.period),
            "borrows": ("side channel", score.segment_gp.imputes_variance),
            "origin": ("channel", score.fit.origin),
            "scale": ("channel", score.fit.span),
            "log_hyperparameters": ("side segment channel hyperparameter", score.fit.theta),
        }
        | {
            f"{_PRIOR_NAMES[index]}_prior": (
                f"column {_PRIOR_NAMES[index]}_knot",
                [prior.knots, prior.values],
            )
            for index, prior in score.options.priors.tabulated_priors.items()
        }
        | {
            name: (_LIKELIHOOD_DIMS[name], values)
            for name, values in collect_log_likelihoods(score).items()
        },
        has_length_scale=score.options.kernel.has_length_scale,
    )
    if score.jackknife:
        groups["jackknife"] = encode_group(score.jackknife)
    if score.permutation_null:
        groups["perfect"] = encode_group(score.permutation_null)
    return groups if score.mcmc is None else groups | {"mcmc": score.mcmc}


def decode_score(
    tree: xr.DataTree, groups: GroupRecords, data: AlignedData, options: Options
) -> CredibilityScore:
    """Return the saved score, without fitting it."""
    gp, segments, totals = groups["gp"], groups["segments"], groups["score"]
    mcmc = tree.children["mcmc"].to_dataset() if "mcmc" in groups else None
    likelihoods = {name: gp[name] for name in _LIKELIHOOD_DIMS if name in gp}
    jackknife, permutation_null = groups.get("jackknife"), groups.get("perfect")
    return CredibilityScore(
        data,
        SegmentGP(options, gp["edges"], gp["period"], gp["borrows"]),
        ScoreWeights(np.array(options.omega), segments["weight"], totals["channel_weight"]),
        MapFit(gp["origin"], gp["scale"], gp["log_hyperparameters"], likelihoods),
        np.array([groups["curves"][name] for name in BAND_NAMES]),
        np.stack([segments[name] for name in SCORE_COMPONENTS], axis=-1),
        mcmc and mcmc.assign_coords({name: axis.to_numpy() for name, axis in mcmc.coords.items()}),
        saved=SavedScore(
            value=totals["credibility"],
            channel_scores=totals["channel_credibility"],
            segment_scores=segments["credibility"],
            draws=groups["posterior"].get("credibility"),
            jackknife=RESULT_CODEC.decode_record(Jackknife, jackknife) if jackknife else None,
            permutation_null=(
                RESULT_CODEC.decode_record(PerfectSimulation, permutation_null)
                if permutation_null
                else None
            ),
            channel_draws=groups["posterior"].get("channel_credibility"),
            covariation=totals.get("covariation"),
            misfit_fraction=totals.get("share_misfitted"),
        ),
    )


def decode_options(groups: GroupRecords, kernel: KernelLike | None) -> Options:
    """Return the saved options, with ``kernel`` if it is not None. An absent one is the default."""
    record = groups[""]["settings"]
    options = Options(
        **{option.name: record[option.name] for option in fields(Options) if option.name in record}
    )
    try:
        kernel = as_kernel(options.kernel if kernel is None else kernel)
    except InputError:
        if kernel is not None:
            raise
        kernel = Kernel.create_placeholder(  # the file names a user-defined kernel
            record["kernel"], groups["gp"].get("has_length_scale", True)
        )
    priors = [
        TabulatedPrior(prior["distribution"], *groups["gp"][f"{name}_prior"])
        if "distribution" in (prior := record["priors"][name])
        else LogNormal(prior["median"], prior["spread"])
        for name in _PRIOR_NAMES
    ]
    return replace(options, kernel=kernel, priors=Priors(*priors))


def require_same_kernel(score: CredibilityScore) -> None:
    """Raise InputError if the kernel does not reproduce the saved log marginal likelihood."""
    expected = score.fit.likelihoods.get("log_marginal_likelihood")
    uncached_score = replace(score, fit=replace(score.fit, likelihoods={}))
    if expected is not None and not np.allclose(
        compute_log_marginal_likelihood(uncached_score), expected, rtol=1e-4, atol=1e-2
    ):
        raise InputError(
            f"kernel {score.options.kernel.name!r} is not the one that this result was fitted with"
        )
