"""Encode and decode a plan's assessment, as docs/saved-results.md specifies."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from bayesval.plan.assessment import Assessment
from bayesval.plan.cases import Case
from bayesval.plan.model_result import ModelResult
from bayesval.plan.parsing import PlanMetadata
from bayesval.storage.groups import build_group, read_group
from bayesval.storage.netcdf import pack_tree, unpack_tree
from bayesval.storage.plan_records import PLAN_CODEC
from bayesval.storage.result import decode_result, encode_result
from bayesval.storage.score import KernelLike


def encode_assessment(
    metadata: PlanMetadata, models: Mapping[str, ModelResult], versions: Mapping[str, str]
) -> xr.DataTree:
    """Return a group for each model, and a packed group for each of its cases with a result."""
    groups = {
        "/": build_group({}, plan=PLAN_CODEC.encode_value(metadata, "saved"), versions=versions)
    }
    for model_index, model_result in enumerate(models.values()):
        draws: list[np.ndarray] = []
        record = PLAN_CODEC.encode_value(model_result, "saved", draws)
        path = f"model_{model_index}"
        groups[path] = build_group({"draws": ("row chain draw", draws)} if draws else {}, **record)
        for case_index, case in enumerate(model_result.cases.values()):
            if case.result:
                # The case's verdict is saved last, even if the result has evicted it since.
                verdicts = [other for other in case.result.verdicts if other is not case.verdict]
                verdicts += [case.verdict] if case.verdict else []
                groups[f"{path}_case_{case_index}"] = pack_tree(
                    encode_result(case.result, verdicts)
                )
    return xr.DataTree.from_dict(groups)


def decode_assessment(tree: xr.DataTree, kernel: KernelLike | None) -> Assessment:
    """Invert `encode_assessment`. No answer is computed again."""
    root = read_group(tree)
    models: dict[str, ModelResult] = {}
    while (path := f"model_{len(models)}") in tree.children:
        record, cases = read_group(tree.children[path]), {}
        for case_index, case_record in enumerate(record["cases"]):
            node = tree.children.get(f"{path}_case_{case_index}")
            result = None if node is None else decode_result(unpack_tree(node), kernel)
            verdict = result.verdicts[-1] if result and case_record["decision"] else None
            cases[case_record["name"]] = PLAN_CODEC.decode_record(
                Case, case_record, result=result, verdict=verdict
            )
        models[record["model"]] = PLAN_CODEC.decode_record(
            ModelResult, record, record.get("draws"), cases=cases
        )
    return Assessment(
        PLAN_CODEC.decode_record(PlanMetadata, root["plan"]), models, root["versions"]
    )
