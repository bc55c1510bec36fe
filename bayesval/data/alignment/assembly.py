"""Assemble `AlignedData` from runs that already have the same channels and units."""

import numpy as np

from bayesval import size_limits
from bayesval.data.aligned_data import AlignedData, Ensemble
from bayesval.data.alignment.duplicates import drop_duplicate_runs
from bayesval.data.alignment.gaps import STEP_TOLERANCE
from bayesval.data.alignment.grid import Span, choose_grid, get_run_span
from bayesval.data.alignment.interpolation import (
    average_over_windows,
    compute_averaging_windows,
    interpolate_runs,
)
from bayesval.data.alignment.intersample import compute_intersample_residuals
from bayesval.data.alignment.scales import RunsBySide
from bayesval.data.notes import Notes
from bayesval.data.runs import Run
from bayesval.errors import InputError
from bayesval.messages import Option
from bayesval.options import Options
from bayesval.size_limits import MIN_TIMES
from bayesval.text import format_count


def require_value_count_in_limit(value_count: int) -> None:
    """Raise InputError if ``value_count``, summed over all sides, exceeds the size limit."""
    size_limits.require_at_most(
        size_limits.VALUES, value_count, "values on all sides", "downsample the runs"
    )


def assemble_aligned_data(
    sides: RunsBySide,
    label: str,
    channels: tuple[str, ...],
    span: Span,
    options: Options,
    notes: list[Notes],
) -> AlignedData:
    """Resample the reference and the simulation ``label`` to one grid within ``span``."""
    (reference_runs, simulation_runs), (reference_notes, simulation_notes) = sides, notes
    max_gap, average = options.max_gap, options.average
    grid, omissions = choose_grid(sides, span, max_gap, reference_notes)
    if average:
        grid, windows = _select_averaging_windows(grid, average, simulation_runs)
    require_value_count_in_limit(sum(map(len, sides)) * grid.size * len(channels))

    values, knots = interpolate_runs(reference_runs, grid, max_gap, "reference", reference_notes)
    reference = drop_duplicate_runs(
        _build_ensemble(reference_runs, values, knots), "reference", reference_notes
    )
    values, knots = interpolate_runs(simulation_runs, grid, max_gap, label, simulation_notes)
    if average:
        values = average_over_windows(simulation_runs, windows)
        simulation_notes.add(
            f"Averaged the simulation over each step of the reference ({average})."
        )
    simulation = _build_ensemble(simulation_runs, values, knots)
    if not options.paired:  # two specimens may have identical simulations
        simulation = drop_duplicate_runs(simulation, label, simulation_notes)

    sentences = [
        *_describe_multi_run_files(reference_runs, "reference"),
        *_describe_multi_run_files(simulation_runs, "simulation"),
        *reference_notes.format_sentences(),
        *simulation_notes.format_sentences(),
    ]
    first_run = reference_runs[0]
    return AlignedData(
        reference=reference,
        simulation=simulation,
        time=grid,
        time_name=first_run.time_name or "time",
        time_unit=first_run.time_unit,
        channels=channels,
        units=tuple(trace.unit for trace in first_run.traces),
        notes=tuple(dict.fromkeys(sentences)),
        omissions=omissions,
        intersample_residuals=(
            compute_intersample_residuals(simulation_runs, grid, reference.values)
            if any(map(len, simulation.knots)) and not average
            else None
        ),
    )


def _build_ensemble(runs: list[Run], values: np.ndarray, knots: tuple[np.ndarray, ...]) -> Ensemble:
    return Ensemble(
        values=values,
        names=tuple(run.name for run in runs),
        sources=tuple(run.source for run in runs),
        checksums=tuple(run.checksum for run in runs),
        knots=knots,
    )


def _select_averaging_windows(
    grid: np.ndarray, average: str, runs: list[Run]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the times whose averaging windows all ``runs`` cover, and those windows."""
    windows = compute_averaging_windows(grid, average)
    starts, ends = zip(*map(get_run_span, runs), strict=True)
    tolerance = STEP_TOLERANCE * np.diff(grid).min()
    is_covered = (windows[0] >= max(starts) - tolerance) & (windows[1] <= min(ends) + tolerance)
    times = (trace.time for run in runs for trace in run.traces)
    if all(np.count_nonzero((t >= grid[0]) & (t <= grid[-1])) <= grid.size for t in times):
        raise InputError(
            t"{Option('average', average)} requires a simulation with more times than the reference"
        )
    if is_covered.sum() < MIN_TIMES:
        raise InputError(
            f"too few times: the simulation covers {is_covered.sum()} averaging windows, "
            f"but at least {MIN_TIMES} are required"
        )
    return grid[is_covered], windows[:, is_covered]


def _describe_multi_run_files(runs: list[Run], side: str) -> list[str]:
    """Return a note unless each file is one run, because channels may have been read as runs."""
    file_count = len({run.source for run in runs if run.source})
    if file_count in (0, len(runs)):
        return []
    return [
        f"Read {format_count(len(runs), f'{side} run')} from {format_count(file_count, 'file')}."
    ]
