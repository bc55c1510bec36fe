"""Migrate format version 1 to version 2.

Version 1 stored the fit and not the answers. The formulas that gave them are frozen here, so that
a change to the live ones cannot change an old result.
"""

import json
from ast import literal_eval
from contextlib import suppress
from statistics import NormalDist

import numpy as np
import xarray as xr

from bayesval.storage.groups import build_group, read_group


def migrate_version_1(tree: xr.DataTree) -> xr.DataTree:
    """Return the version 2 groups that `load` reads. Other answers are computed on first use."""
    fields = {
        name: json.loads(node.attrs.get("fields", "{}")) for name, node in tree.children.items()
    }
    plan, fit = read_group(tree.children["plan"]), read_group(tree.children["fit"])
    data, options = fields["campaign"], json.loads(tree.attrs["settings"])
    for name, text in options.pop("reading").items():  # version 1 stores these as Python's repr
        options[name] = text
        with suppress(ValueError, SyntaxError):
            options[name] = literal_eval(text)

    runs = {"time": ("time", tree["campaign"]["time"]), "channel": ("channel", data["channels"])}
    inputs = {"unit": ("channel", data["units"])}
    for side in "reference", "simulation":
        runs[side] = f"{side}_run time channel", tree[side]["values"]
        runs[f"{side}_run"] = f"{side}_run", fields[side]["names"]
        inputs[f"{side}_source"] = f"{side}_run", fields[side]["sources"]
        inputs[f"{side}_checksum"] = f"{side}_run", fields[side]["checksums"]
    observed = build_group(runs)
    observed["time"].attrs = {"long_name": data["time_name"], "units": data["time_unit"]}

    segment_scores = fit["parts"] @ options["omega"]
    channel_scores = plan["segment_weights"] @ segment_scores
    mean = fit["lowest"] + fit["span"] * fit["mean"]
    sd = np.where(plan["borrows"][:, None], fit["sd"][::-1], fit["sd"])
    half_width = fit["span"] * (-NormalDist().inv_cdf((1 - options["band"]) / 2) * sd)
    bands = {"mean": mean, "lower": mean - half_width, "upper": mean + half_width}
    groups = {
        "/": xr.Dataset(attrs=tree.attrs | build_group({}, settings=options).attrs),
        "observed_data": observed,
        "inputs": build_group(inputs, notes=data["notes"], omissions=[], paired=False),
        "curves": build_group(
            {name: ("side time channel", values) for name, values in bands.items()}
        ),
        "segments": build_group(
            {
                "credibility": ("segment channel", segment_scores),
                "mean_consistency": ("segment channel", fit["parts"][..., 0]),
                "range_consistency": ("segment channel", fit["parts"][..., 1]),
                "weight": ("segment", plan["segment_weights"]),
            }
        ),
        "score": build_group(
            {
                "credibility": ("", np.clip(channel_scores @ plan["channel_weights"], 0, 1)),
                "channel_credibility": ("channel", channel_scores.clip(0, 1)),
                "channel_weight": ("channel", plan["channel_weights"]),
            }
        ),
        "gp": build_group(
            {
                "edges": ("edge", plan["edges"]),
                "period": ("", fields["plan"]["period"]),
                "borrows": ("side channel", plan["borrows"]),
                "origin": ("channel", fit["lowest"]),
                "scale": ("channel", fit["span"]),
                "log_hyperparameters": ("side segment channel hyperparameter", fit["theta"]),
            }
        ),
    }
    for name in {"jackknife", "perfect", "posterior", "mcmc"} & set(tree.children):
        groups[name] = tree.children[name].to_dataset()
        groups[name].attrs = build_group({}, **fields[name]).attrs
    if "perfect" in groups:  # in version 1, a result's p-value is that of its score
        groups["test"] = build_group({}, **fields["perfect"], aspect=None, channel=None)
    return xr.DataTree.from_dict(groups)
