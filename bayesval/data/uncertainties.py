"""User-specified uncertainties, which cannot be estimated from the runs."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayesval.arguments import require_between
from bayesval.data.aligned_data import AlignedData
from bayesval.data.amounts import resolve_amount

# By option: its key in `AlignedData.stated_uncertainties`, and the index of the side whose mean is
# the basis of a percentage.
UNCERTAINTY_SOURCES = {
    "measurement_uncertainty": ("measurement", 0),
    "numerical_uncertainty": ("numerical", 1),
    "input_uncertainty": ("input", 1),
    "repeatability": ("repeatability", 0),
}


def with_stated_uncertainties(
    data: AlignedData, options: Mapping[str, object], coverage_factor: float
) -> AlignedData:
    """Return ``data`` with a standard uncertainty for each source that ``options`` sets."""
    if all(options.get(option) is None for option in UNCERTAINTY_SOURCES):
        return data
    uncertainties = dict(data.stated_uncertainties)
    for option, (source, side) in UNCERTAINTY_SOURCES.items():
        if options.get(option) is None:
            continue
        terms, mean = resolve_amount(option, options[option], data), data.values[side].mean(axis=0)
        # A purely relative error changes sign with the value.
        is_relative = ~(terms.absolute + terms.full_scale).any(axis=0)
        uncertainty = np.where(is_relative, terms.relative * mean, terms.to_absolute(mean))
        if source == "measurement":
            uncertainty /= require_between("coverage_factor", coverage_factor, 0, np.inf)
        uncertainties[source] = uncertainty
    return replace(
        data, stated_uncertainties={source: sd for source, sd in uncertainties.items() if sd.any()}
    )
