"""Detect duplicate runs, so that they do not count as independent runs."""

import numpy as np

from bayesval.data.aligned_data import Ensemble
from bayesval.data.notes import Notes
from bayesval.data.spread import VALUE_TOLERANCE


def drop_duplicate_runs(ensemble: Ensemble, label: str, notes: Notes) -> Ensemble:
    """Keep the first of equal runs. Duplicates would understate the variance and its uncertainty.

    A stochastic simulation with few outcomes produces equal runs, so the duplicates in an in-memory
    simulation are kept, unless all of its runs are equal.
    """
    values, names = ensemble.values, ensemble.names
    run_count, time_count, _ = values.shape
    # A file that was saved in another unit differs by rounding.
    tolerance = VALUE_TOLERANCE if any(ensemble.sources) else 0.0
    midpoints = np.sort(values[:, time_count // 2, 0])
    if (np.diff(midpoints) > tolerance * np.abs(midpoints[1:])).all():  # fast path: all distinct
        return ensemble
    weights = np.sqrt(np.arange(1, values[0].size + 1))
    hashes = np.array([(np.abs(run).ravel() * weights).sum() for run in values])
    originals: dict[int, int] = {}  # by the index of each duplicate
    for index, run in enumerate(values):
        is_candidate = np.abs(hashes[:index] - hashes[index]) <= 2 * tolerance * hashes[index]
        for candidate in np.flatnonzero(is_candidate).tolist():
            if np.allclose(run, values[candidate], rtol=tolerance, atol=0):
                originals[index] = originals.get(candidate, candidate)
                break
    if not originals:
        return ensemble
    pairs = [f"{names[duplicate]} = {names[original]}" for duplicate, original in originals.items()]
    if len(originals) == run_count - 1:
        notes.add(f"The {run_count} runs of {label} are identical, and count as one.")
    elif label != "reference" and not any(ensemble.sources):
        notes.add(f"Some runs of {label} are identical, and were kept", *pairs)
        return ensemble
    else:
        notes.add(f"Counted identical runs of {label} once", *pairs)
    return ensemble.select_runs([index for index in range(run_count) if index not in originals])
