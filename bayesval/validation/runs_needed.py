"""Sample size calculation before any data are collected."""

import numpy as np

from bayesval import size_limits
from bayesval.arguments import require_at_least, require_between, require_count
from bayesval.inference.sample_size import compute_required_run_count


def runs_needed(
    repeatability: float,
    tolerance: float,
    *,
    expected_error: float = 0.0,
    measurement_uncertainty: float = 0.0,
    times: int = 100,
    alpha: float = 0.05,
    power: float = 0.8,
) -> int | None:
    """Compute the number of reference runs to plan for, before any test.

    With this number of runs, a deterministic model with ``expected_error`` gets "valid" with
    probability ``power``. All amounts are in the output's units.

    Parameters
    ----------
    repeatability : float
        The standard deviation of one reference run.
    tolerance : float
        The largest acceptable difference of the mean curves.
    expected_error : float, default 0.0
        The expected maximum absolute error of the model.
    measurement_uncertainty : float, default 0.0
        The standard uncertainty of an error that all runs share, such as a calibration error.
    times : int, default 100
        The number of independent errors in a run: its number of samples if the scatter is white
        noise, or 1 if each run has a constant offset.
    alpha : float, default 0.05
        The significance level of the verdict.
    power : float, default 0.8
        The required probability of "valid".

    Returns
    -------
    int or None
        The number of runs, at least 2. None if the expected error and the measurement uncertainty
        leave too little of the tolerance for any number of runs to reach ``power``.

    See Also
    --------
    Verdict.runs_needed : The number of additional runs after an inconclusive verdict.

    Examples
    --------
    >>> import bayesval as bv
    >>> bv.runs_needed(repeatability=0.5, tolerance=1, expected_error=0.2)
    9
    >>> bv.runs_needed(repeatability=0.5, tolerance=1, expected_error=1.2) is None
    True
    """
    return compute_required_run_count(
        require_between("repeatability", repeatability, 0, np.inf),
        require_between("tolerance", tolerance, 0, np.inf),
        require_at_least("expected_error", expected_error, 0),
        require_at_least("measurement_uncertainty", measurement_uncertainty, 0),
        require_count("times", times, 1, size_limits.TIMES),
        require_between("alpha", alpha, 0, 0.5),
        require_between("power", power, 0, 1),
    )
