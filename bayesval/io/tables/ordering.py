"""Sort the rows of one run by its abscissa, and handle repeated abscissa values."""

import re

import numpy as np

from bayesval.data.names import is_counter_name, rank_time_name
from bayesval.data.notes import Notes
from bayesval.data.units import is_time_unit
from bayesval.errors import InputError
from bayesval.io.tables.cells import classify_column
from bayesval.io.tables.options import ReadOptions
from bayesval.io.tables.table import Column, Table
from bayesval.messages import MessageSource, Option

_MAX_RESTARTS = 100
_NOISE_STEPS = 8  # a reversal of up to this many median steps is measurement noise
_REVERSAL_BOUNDS = 0.02, 0.05  # bounds on the accepted reversal, as fractions of the range


def is_time_like(column: Column) -> bool:
    """Return whether an abscissa is a time or a counter, and so must be monotonic."""
    is_count = is_counter_name(column.name) or re.match("iter", column.name, re.IGNORECASE)
    has_time_name = column.has_name and (rank_time_name(column.name) or is_count)
    return bool(has_time_name or is_time_unit(column.unit) or classify_column(column) == "stamp")


def compute_row_order(
    table: Table,
    time_column: Column,
    times: np.ndarray,
    rows: np.ndarray,
    options: ReadOptions,
    notes: Notes,
) -> np.ndarray | None:
    """Return the indices of ``times`` to keep, by increasing time; None if already sorted."""
    if (times[1:] >= times[:-1]).all():
        return None
    name = time_column.name
    if options.sort:
        notes.add(f"Sorted by {name}", table.name)
        return np.argsort(times, kind="stable")
    is_time = is_time_like(time_column)
    may_restart = (is_time or not time_column.has_name) and classify_column(time_column) != "stamp"
    if may_restart and (kept := _resolve_restarts(times, require_exact=not is_time)) is not None:
        notes.add("Kept the later rows where a restart repeats some times", table.name)
        return kept
    is_decreasing = not is_time and options.time is not None and _is_start_near_maximum(times)
    kept, error_index = _find_first_passage(-times if is_decreasing else times)
    if is_time:
        error_index = int((times[1:] < times[:-1]).argmax()) + 1
    if error_index is not None:
        location = table.format_location(time_column, int(rows[error_index]))
        raise InputError(
            t"{location}: {_describe_reversal(table, time_column, times, error_index)}"
        )
    if kept.size < times.size:
        notes.add(f"Left out rows where {name} has gone back a little", table.name)
    if is_decreasing or (np.diff(times[kept]) < 0).any():
        reason = "decreases" if is_decreasing else "is slightly out of order"
        notes.add(f"Sorted by {name}, which {reason}", table.name)
    return np.take(kept, np.argsort(times[kept], kind="stable"))


def _is_start_near_maximum(times: np.ndarray) -> bool:
    return bool(times[0] > times.max() - np.ptp(times) / 4)


def _resolve_restarts(times: np.ndarray, require_exact: bool) -> np.ndarray | None:
    """Return the indices to keep if every decrease is a solver restart from a checkpoint.

    With ``require_exact``, each restart must repeat an earlier time exactly.
    """
    restart_indices = np.flatnonzero(times[1:] < times[:-1]) + 1
    if restart_indices.size > _MAX_RESTARTS or times[-1] < times.max():
        return None
    is_kept = np.ones(times.size, bool)
    for index in restart_indices.tolist():
        is_replaced = is_kept[:index] & (times[:index] >= times[index])
        recomputed_count = np.count_nonzero(times[index:] <= times[index - 1])
        # A mistyped time does not cover the interval again, and a second run returns to the start.
        if (
            is_replaced.sum() < 2
            or recomputed_count < max(2, is_replaced.sum() / 4)
            or _is_return_to_start(times, index)
            or (require_exact and times[index] not in times[:index])
        ):
            return None
        is_kept[:index] &= ~is_replaced
    return np.flatnonzero(is_kept)


def _is_return_to_start(times: np.ndarray, index: int) -> bool:
    return index > 1 and times[index] <= times[0] + 0.1 * (times[index - 1] - times[0])


def _find_first_passage(abscissa: np.ndarray) -> tuple[np.ndarray, int | None]:
    """Return the indices outside reversals, and the start of the first excessive reversal, if any.

    Reversals within the noise are kept. A larger one, as in unloading or after fracture, lies on
    another branch of the curve, and sorting would interleave the two branches.
    """
    drawdown = np.maximum.accumulate(abscissa) - abscissa
    noise_level = _NOISE_STEPS * np.median(np.abs(np.diff(abscissa)))
    peak_indices = np.flatnonzero(drawdown == 0)
    lengths = np.diff(peak_indices, append=abscissa.size)
    max_drawdowns = np.maximum.reduceat(drawdown, peak_indices)
    lower, upper = np.multiply(_REVERSAL_BOUNDS, np.ptp(abscissa))
    is_excessive = max_drawdowns > np.clip(noise_level, lower, upper)
    is_excessive[-1] &= lengths[-1] - 1 > abscissa.size // 100  # the last 1% may follow a fracture
    is_noise = np.append(max_drawdowns[:-1] <= noise_level, False)
    kept = np.flatnonzero((drawdown == 0) | np.repeat(is_noise, lengths))
    return kept, int(peak_indices[is_excessive.argmax()]) + 1 if is_excessive.any() else None


def _describe_reversal(
    table: Table, time_column: Column, times: np.ndarray, index: int
) -> MessageSource:
    """Describe the reversal at ``times[index]``, and name the option that may resolve it."""
    is_measured = time_column.has_name and not is_time_like(time_column)
    subject = f"{time_column.name} turns back" if is_measured else "time runs backwards"
    problem = f"{subject}, from {times[index - 1]:.13g} to {times[index]:.13g}"
    if not time_column.has_name and len(table.columns) > times.size:
        return f"{problem}; if each row is a run, transpose the table and add a time column"
    if _is_return_to_start(times, index) and np.mean(times[1:] < times[:-1]) < 1 / 3:
        return (
            t"{problem}; if another run starts here, move it to a separate file, or set "
            t"{Option('run_column')} to the column that identifies the runs"
        )
    if is_time_like(time_column):
        return (
            t"{problem}; correct the row or, if the rows are unsorted, set {Option('sort', True)}"
        )
    if is_measured and _is_start_near_maximum(times) and _find_first_passage(-times)[1] is None:
        return t"{problem}; set {Option('time')} to the abscissa, even if it is this decreasing one"
    time_names = [
        column.name for column in table.columns if column.has_name and rank_time_name(column.name)
    ]
    example = f", such as {time_names[0]}" if time_names else ""
    return (
        t"{problem}. To compare a loop, set {Option('along', 'arc')}; for unordered points, set "
        t"{Option('sort', True)}; or set {Option('time')} to another abscissa{example}"
    )


def average_repeated_times(times: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first index of each distinct time, and the mean of its non-NaN ``values``."""
    start_indices = np.flatnonzero(np.diff(times, prepend=-np.inf))
    counts = np.add.reduceat(~np.isnan(values), start_indices)
    sums = np.add.reduceat(np.nan_to_num(values), start_indices)
    return start_indices, sums / np.where(counts, counts, np.nan)


def restore_rounded_times(times: np.ndarray) -> np.ndarray | None:
    """Interpolate times that repeat because of too few significant digits; otherwise return None.

    Such repeats start at a power of ten, where a digit is lost, at an unchanged sampling rate.
    """
    repeated = times[1:][times[1:] == times[:-1]]
    if repeated.size <= 2 or repeated[0] <= 0:
        return None
    start = np.searchsorted(times, 10 ** np.floor(np.log10(repeated[0])))
    unique_times, first_indices, counts = np.unique(times, return_index=True, return_counts=True)
    if not 10 <= start < len(unique_times) - 1:
        return None
    resolution = np.diff(unique_times[start:]).min()
    time_step = (times[start - 1] - times[start - 10]) / 9
    repeat_count = np.median(counts[start : start + 10])
    is_power_of_ten = abs(np.log10(resolution) - round(np.log10(resolution))) < 1e-6
    if not (
        is_power_of_ten and repeat_count >= 2 and 0.5 < repeat_count * time_step / resolution < 2
    ):
        return None
    centre_indices = first_indices + (counts - 1) / 2
    return np.asarray(np.interp(np.arange(len(times)), centre_indices, unique_times))


def reject_frequent_repeats(
    table: Table, time_column: Column, times: np.ndarray, values: np.ndarray, rows: np.ndarray
) -> None:
    """Raise if times repeat throughout, as in interleaved runs, and not only at solver events."""
    is_valid = ~np.isnan(values)
    repeats = np.flatnonzero((np.diff(times[is_valid]) == 0) & (np.diff(values[is_valid]) != 0))
    if repeats.size > max(2, is_valid.sum() // 5):
        location = table.format_location(time_column, int(rows[is_valid][repeats[0] + 1]))
        raise InputError(
            t"{location}: the time repeats with another value, as on {repeats.size - 1:,} more "
            t"rows; if the rows belong to several runs, set {Option('run_column')} to their "
            t"column; to average them, set {Option('sort', True)}"
        )
