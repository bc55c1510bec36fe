"""Extract group labels and units from the rows around a table's names."""

import re
from collections import Counter
from itertools import accumulate

from bayesval.data.names import get_name_stem, normalise_name, rank_time_name, split_run_label
from bayesval.data.units import is_time_unit, is_unit_like, split_unit, strip_unit_brackets

UNIT_LABEL = re.compile(r"([\w ]*?)[ _-]?(?:units?|einheit)(?:_label)?\b *[:=]?", re.IGNORECASE)
_ABSCISSA_WORDS = ("x", "h", "horizontal", "time")
_VALUE_WORDS = ("", "y", "v", "vertical", "value", "data", "signal", "physical", "engineering")


def find_group_labels(rows: list[list[str]], headings: list[str]) -> tuple[int | None, list[str]]:
    """Return the index and labels of the first row that names runs or disambiguates ``headings``.

    An empty cell inherits the label to its left, as in merged cells.
    """
    names = [split_unit(heading)[0] for heading in headings]
    counts = Counter(headings)
    duplicate_indices = [
        i
        for i, name in enumerate(names)
        if name and not rank_time_name(name) and counts[headings[i]] > 1
    ]
    for row_index, cells in enumerate(rows):
        labels = list(accumulate(cells, lambda previous, cell: cell or previous, initial=""))[1:]
        filled_cells = [cell for cell in cells if cell]
        if len(filled_cells) > 1 and all(split_run_label(cell)[0] for cell in filled_cells):
            return row_index, labels
        qualified_names = {(labels[i], names[i]) for i in duplicate_indices if labels[i]}
        if len(qualified_names) == len(duplicate_indices) > 0:
            return row_index, [labels[i] if counts[h] > 1 else "" for i, h in enumerate(headings)]
    return None, [""] * len(headings)


def fill_units(
    lines: list[str], headings: list[str], units: list[str], numeric_indices: frozenset[int]
) -> list[str]:
    """Fill the gaps in ``units`` from lines like "Unit: kN", "Vertical Units,V,A" or "F [kN]"."""
    names = [split_unit(heading)[0] for heading in headings]
    time_indices = [i for i, name in enumerate(names) if rank_time_name(name)]
    if not time_indices and len(numeric_indices) > 1:
        time_indices = [min(numeric_indices)]
    value_indices = sorted(numeric_indices - set(time_indices))
    is_one_quantity = len({get_name_stem(names[i]) for i in value_indices}) == 1
    index_by_name = {normalise_name(name): i for i, name in enumerate(names) if name}
    unit_by_index: dict[int, str] = {}
    for line in lines:
        for name, unit in map(split_unit, re.split(r"\t|[:,;] ", line[:2000])):
            if unit and normalise_name(name) in index_by_name:
                unit_by_index[index_by_name[normalise_name(name)]] = unit
        if not (label := UNIT_LABEL.match(line)):
            continue
        subject, remainder = normalise_name(label[1]), line[label.end() :].strip(" ")
        # The label occupies column 0, and a tab after it already yields that cell.
        cells = re.split(r"\t|[,;] *", remainder if "\t" in remainder else f"\t{remainder}")
        line_units = {
            i: cell
            for i, cell in enumerate(cells)
            if cell and (is_unit_like(cell) or is_time_unit(cell))
        }
        first_unit = next(iter(line_units.values()), "")
        if subject in _ABSCISSA_WORDS:
            unit_by_index |= dict.fromkeys(time_indices, first_unit)
        elif subject in index_by_name:
            unit_by_index[index_by_name[subject]] = first_unit
        elif subject == "length":  # COMSOL's unit for the coordinates
            unit_by_index |= {index_by_name[a]: first_unit for a in "xyzr" if a in index_by_name}
        elif subject in _VALUE_WORDS and len(line_units) > 1:
            is_list = len(line_units) == len(numeric_indices) or 0 in line_units
            indices = sorted(numeric_indices) if is_list else list(line_units)
            unit_by_index |= zip(indices, line_units.values(), strict=False)
        elif subject in _VALUE_WORDS and is_one_quantity:
            unit_by_index |= dict.fromkeys(value_indices, first_unit)
    return [
        unit
        or ("" if split_unit(headings[i])[1] else strip_unit_brackets(unit_by_index.get(i, "")))
        for i, unit in enumerate(units)
    ]
