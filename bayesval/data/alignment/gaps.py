"""Distinguish dropouts and pauses from a low sampling rate or an adaptive time step."""

from string.templatelib import Template
from typing import cast

import numpy as np

from bayesval.data.notes import to_option_value
from bayesval.messages import Option

STEP_TOLERANCE = 1e-6  # as a fraction of a time step; closer times differ only by rounding
_MAX_GAP_STEPS = 5


def find_long_gaps(
    time: np.ndarray,
    grid: np.ndarray | None,
    step: float,
    max_gap: float | None,
    has_measured_abscissa: bool = False,
) -> list[tuple[float, float]]:
    """Return the intervals between samples that are too long to interpolate across.

    With a ``grid``, only intervals that contain one of its times count. If ``max_gap`` is None, the
    threshold depends on the adjacent steps, so that a dropout exceeds it but a slow channel or an
    adaptive solver does not. A measured abscissa has random steps, so its gaps must also exceed
    1/40 of the record.
    """
    time = np.unique(time)
    steps = np.diff(time)
    quarter_span = np.ptp(time if grid is None else grid) / 4

    def compute_threshold(typical_step: np.ndarray | float) -> np.ndarray:
        threshold = np.clip(quarter_span, 2.5 * typical_step, _MAX_GAP_STEPS * typical_step)
        minimum = quarter_span / 10 if has_measured_abscissa else 0
        return cast(np.ndarray, np.maximum(threshold, minimum) * (1 + STEP_TOLERANCE))

    indices = np.flatnonzero(steps > (compute_threshold(step) if max_gap is None else max_gap))
    if grid is not None:
        first = np.searchsorted(grid, time[indices] + STEP_TOLERANCE * step)
        indices = indices[first < np.searchsorted(grid, time[indices + 1] - STEP_TOLERANCE * step)]
    if max_gap is None and indices.size:
        # Use the median of three steps on each side, so that consecutive gaps are both detected.
        left, right = (np.pad(steps, 3)[indices + k + np.arange(3)[:, None]] for k in (0, 4))
        is_growing = (left[0] > 0) & (left[1:] > 1.2 * left[:-1]).all(axis=0)
        left_step = np.where(is_growing, left[2], np.median(left, axis=0))
        local_step = np.maximum(left_step, np.median(right, axis=0))
        local_step = np.maximum(local_step, np.sort(steps)[(steps.size - 1) // 2])
        indices = indices[steps[indices] > compute_threshold(local_step)]
    return [(float(time[i]), float(time[i + 1])) for i in indices]


def format_max_gap_advice(length: float) -> Template:
    """Return advice with a ``max_gap`` that allows interpolation across a gap of ``length``."""
    max_gap = to_option_value(float(f"{length * 1.01:.3g}"))
    return t"bridge it with a straight line by {Option('max_gap', max_gap)}"
