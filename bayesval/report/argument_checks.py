"""Argument checks shared by the plot and report functions."""

import numpy as np

from bayesval.data.spread import compute_extremes, compute_min_max_scale
from bayesval.errors import InputError
from bayesval.validation.result import Result
from bayesval.validation.verdict import Verdict


def require_type(name: str, value: object, expected_type: type) -> None:
    """Raise InputError unless the argument ``name`` is an instance of ``expected_type``."""
    if not isinstance(value, expected_type):
        raise InputError(f"{name} must be a {expected_type.__name__}, not {type(value).__name__}")


def require_matching_verdict(name: str, verdict: Verdict, result: Result) -> None:
    """Raise InputError unless ``verdict`` has the channels and mean difference of ``result``."""
    require_type(name, verdict, Verdict)
    difference = result.analysis.error_budget["error"]
    tolerance = 1e-9 * compute_min_max_scale(*compute_extremes(*result.campaign.values))
    if not (
        tuple(verdict.smallest_tolerances) == result.campaign.channels
        and verdict.difference.shape == difference.shape
        and (np.abs(verdict.difference - difference) <= tolerance).all()
    ):
        raise InputError(
            f"{name} was computed from other runs; pass the return value of this result's verdict()"
        )
