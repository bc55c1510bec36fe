"""Encode and decode an analysis: its metrics, diagnoses, error budget and difference test."""

import numpy as np
import xarray as xr

from bayesval.credibility.consistency import SCORE_COMPONENTS
from bayesval.credibility.score import CredibilityScore
from bayesval.inference.estimate import Estimate
from bayesval.posterior.models.interface import CurveModel
from bayesval.storage.groups import GroupRecords, build_group
from bayesval.storage.result_records import RESULT_CODEC
from bayesval.validation.analysis import Analysis, RunTiming, SavedResults
from bayesval.validation.datasets import build_error_dataset
from bayesval.validation.diagnosis import Diagnosis


def encode_analysis(analysis: Analysis) -> dict[str, xr.Dataset]:
    """Return the groups that tabulate the answers by channel."""
    channels = analysis.data.channels
    diagnoses = [
        RESULT_CODEC.encode_value(analysis.get_diagnosis(channel), "saved")
        | RESULT_CODEC.encode_value(analysis.get_timing(channel_index), "saved")
        for channel_index, channel in enumerate(channels)
    ]
    table = {
        (name, channel): estimate
        for (name, channel), estimate in analysis.tabulate_estimates().items()
        if name not in analysis.score_names
    }
    return {
        "metrics": build_group(
            {
                "metric": ("row", [name for name, _ in table]),
                "channel": ("row", [channels.index(channel) for _, channel in table]),
                "value": ("row", [estimate.value for estimate in table.values()]),
                "low": ("row", [estimate.ends[0] for estimate in table.values()]),
                "high": ("row", [estimate.ends[1] for estimate in table.values()]),
                "unit": ("row", [estimate.unit for estimate in table.values()]),
            },
            parts=[estimate.parts for estimate in table.values()],
            grades=[estimate.grade for estimate in table.values()],
        ),
        "diagnosis": build_group(
            {}, **{key: [record[key] for record in diagnoses] for key in diagnoses[0]}
        ),
        "comparison_error": build_error_dataset(analysis),
    }


def decode_analysis(groups: GroupRecords, model: CurveModel, score: CredibilityScore) -> Analysis:
    """Return the analysis with every saved answer. Format 1 has no metrics or diagnoses."""
    population_draws = None
    if model.samples:
        components = [groups["posterior"][f"population_{name}"] for name in SCORE_COMPONENTS]
        population_draws = np.stack(components, axis=-1)
    saved = RESULT_CODEC.decode_record(
        SavedResults,
        groups[""] | {"test": groups.get("test")},
        score=score,
        error_budget={
            name: values
            for name, values in groups.get("comparison_error", {}).items()
            if values.ndim == 2  # not a coordinate
        },
        population_draws=population_draws,
    )
    diagnoses, timings = {}, {}
    for index, channel in enumerate(score.data.channels):
        if record := {key: column[index] for key, column in groups.get("diagnosis", {}).items()}:
            diagnoses[index] = RESULT_CODEC.decode_record(Diagnosis, record, channel=channel)
            timings[index] = RESULT_CODEC.decode_record(RunTiming, record)
    return Analysis(
        groups[""]["name"],
        score.data,
        model,
        score.segment_gp,
        score.weights,
        saved=saved,
        estimates=_decode_estimates(groups) if "metrics" in groups else {},
        diagnoses=diagnoses,
        timings=timings,
    )


def _decode_estimates(groups: GroupRecords) -> dict[tuple[str, int], Estimate]:
    table, estimates = groups["metrics"], {}
    columns = (table[key].tolist() for key in ("metric", "channel", "value", "low", "unit"))
    for name, channel_index, value, low, unit, parts, grade in zip(
        *columns, table["parts"], table["grades"], strict=True
    ):
        draws = None if np.isnan(low) else groups["posterior"][name][..., channel_index]
        estimates[name, channel_index] = Estimate(name, value, unit, draws, parts, grade)
    return estimates
