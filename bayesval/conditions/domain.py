"""The validation domain: the tested conditions, and detection of extrapolation from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesval import size_limits
from bayesval.arguments import require_number
from bayesval.errors import InputError
from bayesval.text import format_list

type ConditionValue = float | str | bool
type Conditions = Mapping[str, ConditionValue]

_LOG_SCALE_RATIO = 10  # a positive variable is log-scaled if maximum / minimum exceeds this
_MAX_LISTED_LEVELS = 8


def as_conditions(at: object) -> dict[str, ConditionValue]:
    """Validate one test's conditions: a finite number, a string or a boolean for each name."""
    if not isinstance(at, Mapping):
        raise InputError(f"at must map condition names to values, like {{power = 10}}, not {at!r}")
    size_limits.require_at_most(
        size_limits.CONDITIONS, len(at), "conditions", "remove the least important variables"
    )
    conditions = {
        str(name): value.item() if isinstance(value, np.generic) else value
        for name, value in at.items()
    }
    for name, value in conditions.items():
        if not _is_categorical(value):
            require_number(f"at: {name}", value)
    return conditions


def format_conditions(at: Conditions) -> str:
    """Format conditions as "power = 10, fuel = gas"."""
    return ", ".join(f"{name} = {format_value(value)}" for name, value in at.items())


def format_value(value: ConditionValue) -> str:
    """Format a category verbatim, and a number to 10 significant digits."""
    return str(value) if _is_categorical(value) else f"{value:.10g}"


@dataclass(frozen=True, eq=False)
class Domain:
    """The conditions of a set of tests, which all have the same variables."""

    tests: Sequence[Conditions]

    @cached_property
    def levels(self) -> dict[str, list[ConditionValue]]:
        """The sorted distinct values of each variable."""
        names = self.tests[0] if self.tests else ()
        return {name: sorted({test[name] for test in self.tests}) for name in names}

    @cached_property
    def axes(self) -> list[str]:
        """The numeric variables with at least two levels, which are the regression covariates."""
        return [
            name
            for name, levels in self.levels.items()
            if len(levels) > 1 and not _is_categorical(levels[0])
        ]

    def get_bounds(self, name: str) -> tuple[float, float]:
        """Return the minimum and maximum tested values of the axis ``name``."""
        return float(self.levels[name][0]), float(self.levels[name][-1])

    def is_logarithmic(self, name: str) -> bool:
        """Return whether the axis ``name`` is log-scaled."""
        low, high = self.get_bounds(name)
        return 0 < _LOG_SCALE_RATIO * low < high

    def format_range(self, name: str) -> str:
        """Format the bounds of the axis ``name``."""
        return " to ".join(map(format_value, self.get_bounds(name)))

    def format_levels(self, name: str) -> str:
        """Format the levels of the variable ``name``, as a range if there are many."""
        levels = self.levels[name]
        if len(levels) > _MAX_LISTED_LEVELS and name in self.axes:
            return f"{len(levels):,} values from {self.format_range(name)}"
        return format_list(list(map(format_value, levels)), ", ", _MAX_LISTED_LEVELS)

    def compute_covariates(self, conditions: Sequence[Conditions]) -> np.ndarray:
        """Scale each axis so that its tested range is [-1, 1]. The shape is (condition, axis)."""
        covariates = np.empty((len(conditions), len(self.axes)))
        for index, name in enumerate(self.axes):
            values = np.array([*self.get_bounds(name), *(at[name] for at in conditions)], float)
            if self.is_logarithmic(name):
                if values.min() <= 0:
                    raise InputError(
                        f"at: {name} must be above 0, not {values.min():g}, because its tested "
                        f"range of {self.format_range(name)} is log-scaled"
                    )
                values = np.log(values)
            covariates[:, index] = 2 * (values[2:] - values[0]) / (values[1] - values[0]) - 1
        return covariates

    def require_same_variables(self, at: Conditions) -> None:
        """Raise InputError unless ``at`` has the variable names and types of the first test."""
        first = self.tests[0] if self.tests else at
        if set(at) != set(first):
            expected = ", ".join(first) or "no conditions"
            actual = ", ".join(at) or "none"
            raise InputError(f"at must give {expected}, as the first case does, but gives {actual}")
        for name, value in at.items():
            if _is_categorical(value) != _is_categorical(first[name]):
                raise InputError(
                    f"at: {name} is {value!r} here, but {first[name]!r} in the first case; "
                    "write numbers without quotes or units"
                )

    def describe_extrapolation(self, at: Conditions) -> list[str]:
        """Return the reasons why ``at`` is outside the domain, or an empty list."""
        reasons = []
        for name, levels in self.levels.items():
            label = format_conditions({name: at[name]})
            if name in self.axes:
                low, high = self.get_bounds(name)
                if not low <= float(at[name]) <= high:
                    reasons.append(f"{label} is outside the tested {self.format_range(name)}")
            elif at[name] not in levels:
                reasons.append(f"{label} was not tested, only {self.format_levels(name)}")
        if reasons or self._is_in_convex_hull(at):
            return reasons
        return ["each value is in its tested range, but no tests surround this combination"]

    def _is_in_convex_hull(self, at: Conditions) -> bool:
        """Return whether ``at`` is in the convex hull of the tests with the same categories."""
        from scipy.optimize import linprog

        factors = [name for name in self.levels if name not in self.axes]
        stratum = [test for test in self.tests if all(test[name] == at[name] for name in factors)]
        if not stratum:
            return False
        points = np.unique(self.compute_covariates(stratum), axis=0) - self.compute_covariates([at])
        system = np.vstack([points.T, np.ones(len(points))])
        solution = linprog(np.zeros(len(points)), A_eq=system, b_eq=np.eye(len(system))[-1])
        return bool(solution.success)


def _is_categorical(value: object) -> bool:
    return isinstance(value, str | bool)
