"""Pair each reference run with the simulation of the same specimen."""

import re
from collections import Counter
from dataclasses import replace
from functools import reduce
from operator import and_

from bayesval.data.aligned_data import AlignedData
from bayesval.errors import InputError
from bayesval.messages import Option
from bayesval.text import format_count, format_list


def pair_specimens(data: AlignedData, method: bool | str, label: str) -> AlignedData:
    """Reorder the runs of the simulation ``label`` to match the reference runs.

    ``method`` is "order" or "name". True means "order", but raises if the names contradict it.
    """
    reference_names, simulation = data.reference.names, data.simulation
    if len(reference_names) != len(simulation.names) or len(reference_names) < 2:
        raise InputError(
            t"{Option('paired', True)} requires one run of {label} for each of two or more "
            t"distinct tests, but there are {format_count(len(reference_names), 'test')} and "
            t"{format_count(len(simulation.names), 'run')}"
        )
    reference_ids, simulation_ids = map(_extract_specimen_ids, (reference_names, simulation.names))
    are_unique = len(set(reference_ids)) == len(reference_ids)
    can_pair_by_name = are_unique and set(reference_ids) == set(simulation_ids)
    if method == "name":
        if not can_pair_by_name:
            raise InputError(
                f"cannot pair by name: the identifiers in the reference's run names "
                f"({format_list(list(reference_names))}) do not match those of {label} "
                f"({format_list(list(simulation.names))})"
            )
        simulation = simulation.select_runs(list(map(simulation_ids.index, reference_ids)))
    elif method is True and can_pair_by_name and reference_ids != simulation_ids:
        raise InputError(
            t"the names and the order of the runs of {label} imply different pairs; to pair "
            t"according to name or to order, set {Option('paired', 'name')} or "
            t"{Option('paired', 'order')}"
        )
    pairs = list(map("{} with {}".format, reference_names, simulation.names, strict=True))
    note = (
        f"Paired by {'name' if method == 'name' else 'order'}: {format_list(pairs, '; ', most=12)}."
    )
    return replace(data, simulation=simulation, paired=True, notes=(*data.notes, note))


def _extract_specimen_ids(names: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Return the tokens of each name that not all ``names`` contain: ("3",) for "test_R03"."""
    token_counts = [
        Counter(token.lstrip("0") or "0" for token in re.findall(r"\d+|[^\W\d_]+", name.casefold()))
        for name in names
    ]
    common = reduce(and_, token_counts)
    return [tuple((counts - common).elements()) for counts in token_counts]
