"""The value of one metric, and its uncertainty."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress

import numpy as np

from bayesval.errors import InputError
from bayesval.inference.permutation import PerfectSimulation, compute_central_interval
from bayesval.text import append_unit, format_significant_digits

CREDIBILITY = "credibility"  # the paper's score, which `CredibilityScore` computes
POPULATION_CREDIBILITY = "population_credibility"  # its formulas at each posterior draw


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """The value of one metric and its uncertainty, as `Result.metric` returns them.

    Attributes
    ----------
    name : str
        The metric's name.
    value : float
        Its value for the estimated mean curves, or NaN if it is undefined for them.
    unit : str
        The unit of the value, or "" if it is dimensionless or the unit is unknown.
    draws : numpy.ndarray or None
        The draws that define the interval, shaped (chain, draw). None if there is no interval.
    parts : dict
        The value of each component of a composite metric, such as "iso18571" or "sprague_geers".
    grade : str or None
        The category of the value, if the metric defines categories, as "iso18571" does.

    Examples
    --------
    >>> import numpy as np
    >>> import bayesval as bv
    >>> truth = np.linspace(0, 10, 50) ** 2
    >>> tests = truth + np.random.default_rng(0).normal(0, 1, (5, 50))
    >>> bias = bv.validate(tests, truth + 3).metric("bias")
    >>> low, high = bias.interval(0.9)
    >>> low < 3 < high
    True
    """

    name: str
    value: float
    unit: str = ""
    draws: np.ndarray | None = None
    parts: dict[str, float] = field(default_factory=dict)
    grade: str | None = None
    _test: Callable[[], PerfectSimulation | None] | None = None
    # Only `PosteriorComparison.estimate_metric` sets the next two fields. Rankings use the draws
    # before bias correction, where draw k of every candidate shares draw k of the reference.
    uncorrected_draws: np.ndarray | None = None
    undefined_fraction: float = 0.0  # the fraction of draws at which the metric was not finite

    @property
    def has_interval(self) -> bool:
        """Whether there is an interval, which requires runs that differ or a stated uncertainty."""
        return self.draws is not None

    def interval(self, prob: float = 0.9) -> tuple[float, float]:
        """Return an equal-tailed interval for the metric of the true mean curves.

        The paper's score is the exception: see `Result.interval`.

        Parameters
        ----------
        prob : float, default 0.9
            The probability mass of the interval. Each tail has ``(1 - prob) / 2``.

        Returns
        -------
        tuple of float
            The lower and upper bounds.

        Raises
        ------
        InputError
            If there is no interval; see `Estimate.has_interval`.

        Notes
        -----
        Sampling error biases an observed distance, such as "rms_error", upwards. The interval
        corrects for that bias, so it can lie almost entirely below ``value``.
        """
        if self.draws is None:
            raise InputError(
                f"there is no interval for {self.name}: neither side has runs that differ, "
                "or the metric is undefined for the mean curves"
            )
        return compute_central_interval(self.draws, prob)

    @property
    def ends(self) -> tuple[float, float]:
        """The 90% interval, or ``(nan, nan)`` if there is none."""
        return self.interval() if self.has_interval else (np.nan, np.nan)

    @cached_property
    def perfect(self) -> PerfectSimulation | None:
        """The metric's distribution for a perfect simulation, with these numbers of runs.

        It has a ``mean``, an ``interval(prob)``, and the ``p_value`` of the observed value. It is
        None if the runs are paired or a side has no runs that differ. With several channels,
        request one channel's metric; only the paper's score has it for all channels together.
        """
        return self._test() if self._test else None

    def __str__(self) -> str:
        if np.isnan(self.value):
            return "undefined"
        if not self.has_interval:
            return append_unit(format_significant_digits(self.value)[0], self.unit)
        value, low, high = format_significant_digits(self.value, *self.interval())
        return f"{append_unit(value, self.unit)} (90% interval {low} to {high})"

    def __repr__(self) -> str:
        return f"{self.name}: {self}" + (f", {self.grade}" if self.grade else "")


def average_estimates(estimates: Sequence[Estimate], weights: np.ndarray) -> Estimate:
    """Return the weighted mean of the channels' ``estimates``, excluding those that are NaN.

    Draw k weights the runs identically in every channel, so the mean of the draws accounts for the
    covariance between channels.
    """
    values = np.array([estimate.value for estimate in estimates])
    is_included = (weights > 0) & ~np.isnan(values)
    if not is_included.any():
        return Estimate(estimates[0].name, np.nan)
    weights = weights[is_included] / weights[is_included].sum()
    included, draws = list(compress(estimates, is_included)), None
    if any(estimate.has_interval for estimate in included):
        channel_draws = [e.value if e.draws is None else e.draws for e in included]
        draws = np.tensordot(weights, np.broadcast_arrays(*channel_draws), 1)
    return Estimate(estimates[0].name, float(weights @ values[is_included]), draws=draws)
