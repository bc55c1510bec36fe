"""Sentences on what an analysis compared and assumed, for `Result.notes` and for reports."""

import numpy as np

from bayesval.data.aligned_data import SIDES, AlignedData
from bayesval.data.spread import find_constant_channels
from bayesval.inference.diagnosis_text import describe_shifts
from bayesval.messages import Option
from bayesval.posterior.uncertainty import StatedUncertainty
from bayesval.text import append_unit, format_count, format_list
from bayesval.validation.analysis import Analysis


def describe_data(data: AlignedData, with_simulation: bool = True) -> str:
    """Return a phrase with the channels, the numbers of runs and the time span of ``data``."""
    channels = [
        append_unit(channel, unit, "{} [{}]")
        for channel, unit in zip(data.channels, data.units, strict=True)
    ]
    runs = format_count(len(data.reference.values), "reference run")
    if with_simulation:
        runs += f" and {format_count(len(data.simulation.values), 'simulation run')}"
    abscissa = "times" if data.time_name.lower() == "time" else f"values of {data.time_name}"
    span = data.format_span(*data.time[[0, -1]])
    return f"{format_list(channels)}: {runs}, at {len(data.time):,} {abscissa} {span}"


def list_analysis_notes(analysis: Analysis) -> list[str]:
    """Return a sentence for each special case that applies to ``analysis``."""
    data, segment_gp, notes = analysis.data, analysis.segment_gp, _describe_alignment(analysis)
    channels, uncertainty = np.array(data.channels), StatedUncertainty.from_data(data)
    if not (analysis.model.samples or uncertainty.has_reference_uncertainty()):
        if data.unreplicated == ["reference"]:
            notes.append(
                "The intervals assume that real runs would scatter as the simulation's do."
            )
        elif len(data.unreplicated) == 2 and not uncertainty.components:
            notes.append(
                "No intervals: neither side has runs that differ, and validate had no uncertainty."
            )
    if analysis.options.period is None and segment_gp.period < np.inf:
        period = append_unit(f"{segment_gp.period:.5g}", data.time_unit)
        notes.append(f"Detected a period of {period}.")
    for side_index, is_imputed in enumerate(segment_gp.imputes_variance):
        if is_imputed.any():
            scope = "" if is_imputed.all() else f" in {format_list(channels[is_imputed].tolist())}"
            notes.append(
                f"The {SIDES[side_index]} has no run-to-run spread{scope}, so the paper's score "
                f"uses the {SIDES[1 - side_index]}'s band width."
            )
    if constants := channels[find_constant_channels(*data.values)].tolist():
        notes.append(f"Scored 1, since both sides are the same constant: {format_list(constants)}.")
    return notes


def _describe_alignment(analysis: Analysis) -> list[str]:
    data, notes = analysis.data, []
    timings = {channel: analysis.get_timing(index) for index, channel in enumerate(data.channels)}
    half_widths = max(timing.half_width for timing in timings.values()), 0.0
    for side, half_width in zip(SIDES, half_widths, strict=True):
        if channels := [channel for channel, timing in timings.items() if side in timing.shifts]:
            scope = f"In {format_list(channels)}: " if len(data.channels) > 1 else ""
            shifts = np.concatenate([timings[channel].shifts[side] for channel in channels])
            notes.append(
                f"{scope}{describe_shifts(side, shifts, data.time_unit, half_width)} Tolerances "
                "and the paper's score use the unaligned runs. Turn alignment off with "
                f"{Option('align_timing', False).render('any')}."
            )
    return notes
