"""Encode and decode the model of the runs. Its draws are in ArviZ's groups."""

from dataclasses import replace

import xarray as xr

from bayesval.data.aligned_data import SIDES, AlignedData
from bayesval.options import Options
from bayesval.posterior.models.interface import CurveModel
from bayesval.posterior.models.registry import get_model_class, parse_model
from bayesval.posterior.models.sampled import SampledModel
from bayesval.posterior.sampled.specification import PYMC_MODELS, ModelSpecification
from bayesval.storage.groups import GroupRecords, build_group


def encode_model(model: CurveModel) -> dict[str, xr.Dataset]:
    """Return the ``model`` group. A model without samples is saved only as its option's value."""
    if (samples := model.samples) is None:
        return {}
    variable_names = {name: list(dataset.data_vars) for name, dataset in samples.groups.items()}
    sides = samples.specification.sides
    built_in = {side: name for side, name in sides.items() if isinstance(name, str)}
    dataset = build_group(
        {"order": ("sample", samples.order)}, drawn=variable_names, built_in=built_in
    )
    return {"model": dataset.merge(samples.checks)}


def decode_model(
    tree: xr.DataTree, groups: GroupRecords, data: AlignedData, options: Options
) -> CurveModel:
    """Invert `encode_model`. ``options`` has no model yet."""
    name = groups[""]["settings"].get("model")  # None for the default model
    if not (record := groups.get("model")):
        options = replace(options, model=parse_model(name))
        return get_model_class(options)(options)
    from bayesval.posterior.sampled.samples import PosteriorSamples  # imports ArviZ

    draws = {path: tree[path].to_dataset()[keys] for path, keys in record["drawn"].items()}
    checks = tree["model"].to_dataset().drop_vars("order").drop_attrs()
    checks = checks.assign_coords(side=list(SIDES), channel=list(data.channels))
    sides = {side: model for side, model in record["built_in"].items() if model in PYMC_MODELS}
    specification = ModelSpecification(name, sides)
    samples = PosteriorSamples(specification, data, draws, checks, record["order"])
    return SampledModel(replace(options, model=specification), samples)
