"""Encode and decode one result in format version 2, which docs/saved-results.md specifies.

Every key is a literal in this package, or a public name, so that renaming an internal attribute
cannot change the format.
"""

from collections.abc import Sequence
from os import PathLike

import numpy as np
import xarray as xr

from bayesval.storage.analysis import decode_analysis, encode_analysis
from bayesval.storage.groups import build_group, encode_group, read_group
from bayesval.storage.inputs import decode_data, encode_data
from bayesval.storage.model import decode_model, encode_model
from bayesval.storage.netcdf import write_tree
from bayesval.storage.result_records import RESULT_CODEC
from bayesval.storage.score import (
    KernelLike,
    decode_options,
    decode_score,
    encode_score,
    require_same_kernel,
)
from bayesval.validation.datasets import get_curve_coords
from bayesval.validation.result import Result
from bayesval.validation.tree import UNCHAINED_GROUP, build_tree
from bayesval.validation.verdict import Verdict


def save_result(result: Result, path: str | PathLike[str]) -> None:
    """Write ``result`` and its verdicts to the netCDF file ``path``."""
    write_tree(encode_result(result, result.verdicts), path)


def encode_result(result: Result, verdicts: Sequence[Verdict]) -> xr.DataTree:
    """Return the runs and all answers, first computing those that are missing."""
    analysis, data = result.analysis, result.campaign
    analysis.compute_all_channels()
    groups = {
        name: node.to_dataset() for name, node in build_tree(analysis, saved=True).children.items()
    }
    groups |= encode_data(data) | encode_score(analysis.score) | encode_analysis(analysis)
    answers = RESULT_CODEC.encode_value(analysis, "saved")
    if test := answers.pop("test"):  # format 2 gives this answer a group
        groups["test"] = build_group({}, **test)
    groups |= encode_model(analysis.model) | {
        f"verdicts/{index}": encode_group(verdict).assign_coords(get_curve_coords(data))
        for index, verdict in enumerate(verdicts)
    }
    root = build_group(
        {},
        name=analysis.name,
        settings=analysis.options.to_record(),
        versions=result.versions,
        checksums=data.checksums,
        **answers,
    )
    return xr.DataTree.from_dict({"/": root, **groups})


def decode_result(tree: xr.DataTree, kernel: KernelLike | None) -> Result:
    """Invert `encode_result`. No answer that ``tree`` holds is computed again."""
    groups = {node.path[1:]: read_group(node) for node in tree.subtree}
    data = decode_data(tree, groups)
    model = decode_model(tree, groups, data, decode_options(groups, kernel))
    groups["posterior"] = {  # draws that are saved as one chain have `options.chains` in memory
        name: draws.reshape(model.options.chains, -1, *draws.shape[2:])
        for name, draws in (groups.get(UNCHAINED_GROUP, {}) | groups.get("posterior", {})).items()
        if np.ndim(draws) > 1
    }
    score = decode_score(tree, groups, data, model.options)
    if kernel is not None:
        require_same_kernel(score)
    verdicts: list[Verdict] = []
    while record := groups.get(f"verdicts/{len(verdicts)}"):
        tolerances = dict(zip(data.channels, record["smallest_tolerance"].tolist(), strict=True))
        verdicts.append(RESULT_CODEC.decode_record(Verdict, record, smallest_tolerances=tolerances))
    return Result(decode_analysis(groups, model, score), verdicts, groups[""]["versions"])
