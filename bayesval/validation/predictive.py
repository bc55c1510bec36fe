"""Prior and posterior predictive runs, as ArviZ groups."""

from functools import partial

import numpy as np
import xarray as xr

from bayesval import size_limits
from bayesval.arguments import require_count
from bayesval.credibility.predictive import draw_gp_runs
from bayesval.credibility.segmented.mcmc import SAMPLE_DIMS
from bayesval.data.aligned_data import SIDES
from bayesval.validation.analysis import Analysis


def add_predictive_groups(tree: xr.DataTree, analysis: Analysis, draw_count: int) -> xr.DataTree:
    """Return a copy of ``tree`` with ``prior_predictive`` and ``posterior_predictive`` groups.

    Each draw has the shape of ``observed_data``. It comes from the sampled model if there is one,
    and otherwise from the paper's Gaussian process.
    """
    require_count("draws", draw_count, 1, size_limits.DRAWS)
    size_limits.require_at_most(
        size_limits.DRAWN_VALUES,
        int(draw_count) * sum(runs.size for runs in analysis.data.values),
        "draws × runs × times × channels",
        "reduce draws",
    )
    samples = analysis.model.samples
    draw_runs = samples.draw_runs if samples else partial(draw_gp_runs, analysis.score)
    groups = {node.path: node.to_dataset(inherit=False).copy(deep=True) for node in tree.subtree}
    observed = groups["/observed_data"]
    coords = observed.coords.assign(chain=[0], draw=np.arange(draw_count))
    for name in "prior_predictive", "posterior_predictive":
        sides = draw_runs(
            draw_count, analysis.options.make_rng(name), name == "posterior_predictive"
        )
        variables = {
            side: ((*SAMPLE_DIMS, *observed[side].dims), runs[None])
            for side, runs in zip(SIDES, sides, strict=True)
        }
        groups[name] = xr.Dataset(variables, coords)
    return xr.DataTree.from_dict(groups, name=tree.name)
