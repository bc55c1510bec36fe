"""Encode and decode the aligned data. The runs' values are in ArviZ's ``observed_data`` group."""

import numpy as np
import xarray as xr

from bayesval.data.aligned_data import SIDES, AlignedData, Ensemble, IntersampleResiduals
from bayesval.storage.groups import GroupRecords, build_group, encode_group
from bayesval.storage.result_records import RESULT_CODEC


def encode_data(data: AlignedData) -> dict[str, xr.Dataset]:
    """Return the groups of the runs' provenance, stated uncertainties and original sampling."""
    ensembles = dict(zip(SIDES, (data.reference, data.simulation), strict=True))
    labels = {"unit": ("channel", data.units)}
    for side, runs in ensembles.items():
        labels[f"{side}_source"] = f"{side}_run", runs.sources
        labels[f"{side}_checksum"] = f"{side}_run", runs.checksums
    groups = {
        "inputs": build_group(
            labels, notes=data.notes, omissions=data.omissions, paired=data.paired
        )
    }
    if data.stated_uncertainties:
        groups["stated"] = build_group(
            {source: ("time channel", sd) for source, sd in data.stated_uncertainties.items()}
        )
    for side, runs in ensembles.items():
        if any(counts := [len(knots) for knots in runs.knots]):
            groups[f"{side}_times"] = build_group(
                {"time": ("time", np.concatenate(runs.knots)), "count": ("channel", counts)}
            )
    if data.intersample_residuals:
        groups["between"] = encode_group(data.intersample_residuals)
    return groups


def decode_data(tree: xr.DataTree, groups: GroupRecords) -> AlignedData:
    """Invert `encode_data`."""
    observed, inputs, residuals = groups["observed_data"], groups["inputs"], groups.get("between")
    time_attributes = tree["observed_data"]["time"].attrs
    return AlignedData(
        reference=_decode_ensemble(groups, "reference"),
        simulation=_decode_ensemble(groups, "simulation"),
        time=observed["time"],
        time_name=time_attributes["long_name"],
        time_unit=time_attributes.get("units", ""),
        channels=tuple(observed["channel"].tolist()),
        units=tuple(inputs["unit"].tolist()),
        notes=tuple(inputs["notes"]),
        omissions=tuple(inputs["omissions"]),
        intersample_residuals=(
            RESULT_CODEC.decode_record(IntersampleResiduals, residuals) if residuals else None
        ),
        paired=inputs["paired"],
        stated_uncertainties=groups.get("stated", {}),
    )


def _decode_ensemble(groups: GroupRecords, side: str) -> Ensemble:
    observed, inputs, knots = groups["observed_data"], groups["inputs"], groups.get(f"{side}_times")
    return Ensemble(
        values=observed[side],
        names=tuple(observed[f"{side}_run"].tolist()),
        sources=tuple(inputs[f"{side}_source"].tolist()),
        checksums=tuple(inputs[f"{side}_checksum"].tolist()),
        knots=tuple(np.split(knots["time"], knots["count"].cumsum()[:-1])) if knots else (),
    )
