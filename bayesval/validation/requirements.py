"""Parse requirements, and resolve them to tolerance bands and metric limits on aligned data."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from bayesval.data.aligned_data import AlignedData
from bayesval.data.alignment.gaps import STEP_TOLERANCE
from bayesval.data.amounts import (
    Amount,
    convert_difference,
    parse_amount_terms,
    resolve_amount,
    split_amount_by_channel,
)
from bayesval.data.names import find_name_indices
from bayesval.data.noise import estimate_curve_noise, is_constant_within_noise
from bayesval.data.numbers import as_finite_array
from bayesval.errors import InputError
from bayesval.inference.curve_equivalence import ToleranceBand
from bayesval.inference.estimate import CREDIBILITY
from bayesval.io.tables.options import as_span
from bayesval.messages import Option
from bayesval.metrics.custom import MetricFunction, make_custom_metric
from bayesval.metrics.empirical import SampleCurves
from bayesval.metrics.interface import Metric
from bayesval.metrics.registry import METRICS
from bayesval.options import AmountInput
from bayesval.schema import SupportsArray
from bayesval.size_limits import DRAWN_VALUES, MIN_TIMES, REQUIREMENTS, require_at_most
from bayesval.text import append_unit, format_list

type ToleranceInput = AmountInput | Requirement | Sequence[Requirement]
type TimeToleranceInput = float | SupportsArray  # a number or a Pint quantity

_MAX_STEP_RATIO = 5  # a time step longer than this multiple of the median step is a gap


class LimitsInput(Protocol):
    """A mapping from metric names or functions to limits.

    It is a protocol because ``Mapping`` is invariant in its key, and would reject ``dict[str, …]``.
    """

    def items(self) -> Iterable[tuple[str | MetricFunction, AmountInput]]: ...
    def values(self) -> Iterable[AmountInput]: ...


@dataclass(frozen=True, eq=False)
class Requirement:
    """A tolerance or limits that apply to some channels, or to part of the time.

    Pass a list of these to `Result.verdict`, which documents the tolerance and limit formats.

    Parameters
    ----------
    tolerance : float, str, array or dict, optional
        The largest acceptable difference of the two mean curves.
    time_tolerance : float, optional
        How much earlier or later the simulation may match the reference.
    limits : dict, optional
        Bounds on metrics, such as ``{"peak_error": "15%"}``.
    channel : str or list of str, optional
        The channels, by name or by a pattern such as ``"TC_*"``. By default, all.
    span : (float, float), optional
        The start and end time. By default, the whole record. Either end may be None.

    Examples
    --------
    This simulation is exact before time 30, and has an error of 5 from then on:

    >>> import numpy as np
    >>> import bayesval as bv
    >>> time = np.arange(50.0)
    >>> truth = 20 * np.sin(time / 10)
    >>> tests = truth + np.random.default_rng(0).normal(0, 0.1, (5, 50))
    >>> result = bv.validate(tests, truth + 5 * (time >= 30), time=time)
    >>> early, late = bv.Requirement(1, span=(0, 25)), bv.Requirement(2, span=(25, None))
    >>> [outcome.decision for outcome in result.verdict([early, late]).requirements]
    ['valid', 'invalid']
    """

    tolerance: AmountInput | None = None
    _: KW_ONLY
    time_tolerance: TimeToleranceInput | None = None
    limits: LimitsInput | None = None
    channel: str | Sequence[str] | None = None
    span: Sequence[float | None] | None = None


class ResolvedTolerance(NamedTuple):
    """A band around the reference's mean curve; infinite outside the selected channels and span."""

    description: str
    is_fully_compared: bool
    band: ToleranceBand
    kind: str = "tolerance"


class ResolvedLimit(NamedTuple):
    """Bounds on one metric in one channel.

    Attributes
    ----------
    is_fully_compared
        Whether the whole span was compared, so that omissions at other times do not apply.
    time_slice
        The time indices over which the metric is computed.
    relative
        The bound as a fraction of the reference's magnitude if it is a percentage, otherwise 0.
    """

    description: str
    is_fully_compared: bool
    metric: Metric
    channel_index: int
    time_slice: slice
    low: float
    high: float
    relative: float

    @property
    def kind(self) -> str:
        return self.metric.name


type ResolvedRequirement = ResolvedTolerance | ResolvedLimit


def normalise_requirements(
    tolerance: ToleranceInput | None,
    time_tolerance: TimeToleranceInput | None,
    limits: LimitsInput | None,
) -> list[Requirement]:
    """Convert the arguments of `Result.verdict` to a list of requirements."""
    elements = tolerance if isinstance(tolerance, list | tuple) else [tolerance]
    requirements = [element for element in elements if isinstance(element, Requirement)]
    if not (requirements or isinstance(tolerance, Requirement)):
        return [Requirement(tolerance, time_tolerance=time_tolerance, limits=limits)]
    if time_tolerance is not None or len(requirements) < len(elements):
        raise InputError(
            "with a list of requirements, specify each tolerance and time_tolerance in a "
            "Requirement"
        )
    return [*requirements, Requirement(limits=limits)] if limits else requirements


def check_requirement_count(requirements: Sequence[object]) -> None:
    """Raise InputError if there are more than `REQUIREMENTS` requirements."""
    require_at_most(REQUIREMENTS, len(requirements), "requirements", "combine some of them")


def check_requirement(requirement: Requirement) -> None:
    """Raise InputError for a malformed requirement, without data. Arrays are not checked."""
    as_span(requirement.span)
    channel = requirement.channel
    patterns = channel if isinstance(channel, Sequence) else [channel]
    if not all(isinstance(pattern, str | None) for pattern in patterns):
        raise InputError(f"channel must be a name or a list of names, not {channel!r}")
    _require_complete(requirement)
    for tolerance in _list_scalar_values(requirement.tolerance):
        _require_nonnegative_amount("tolerance", tolerance)
    time_tolerance = requirement.time_tolerance
    # Converting a Pint quantity requires the data's time unit.
    if time_tolerance is not None and not hasattr(time_tolerance, "m_as"):
        _parse_time_tolerance(time_tolerance, "", "time")
    for key, limit in (requirement.limits or {}).items():
        metric = _resolve_metric(key)
        for bounds in () if callable(key) else _list_scalar_values(limit):
            if key == "max_error" and not isinstance(bounds, str):
                _require_nonnegative_amount(f"the limit on {metric.name}", bounds)
            else:
                _parse_bounds(metric, bounds, partial(_parse_nominal_bound, metric))


def resolve_requirements(
    requirements: Sequence[Requirement], data: AlignedData
) -> list[ResolvedRequirement]:
    """Return one entry per tolerance, and one per limit and channel."""
    check_requirement_count(requirements)
    band_count = sum(requirement.tolerance is not None for requirement in requirements)
    require_at_most(
        DRAWN_VALUES,
        band_count * len(data.time) * len(data.channels),
        "tolerances × times × channels",
        "use one time-varying tolerance",
    )
    resolved: list[ResolvedRequirement] = []
    for requirement in requirements:
        _require_complete(requirement)
        scope = _Scope(requirement, data)
        if requirement.tolerance is not None:
            resolved.append(
                scope.resolve_tolerance(
                    "tolerance", requirement.tolerance, requirement.time_tolerance
                )
            )
        for key, limit in (requirement.limits or {}).items():
            resolved += scope.resolve_limit(key, limit)
    return resolved


class _Scope:
    """The channels and times to which a requirement applies."""

    def __init__(self, requirement: Requirement, data: AlignedData) -> None:
        self.data = data
        self.channel_indices = _find_channel_indices(requirement.channel, data.channels)
        self.time_slice = _find_time_slice(requirement.span, data)
        # Only the names and units are selected: amounts are resolved without the runs.
        self.selection = replace(
            data,
            channels=tuple(data.channels[index] for index in self.channel_indices),
            units=tuple(data.units[index] for index in self.channel_indices),
        )
        steps = np.diff(data.time)
        has_gap = steps[self.time_slice][:-1].max() > _MAX_STEP_RATIO * np.median(steps)
        self.is_fully_compared = bool(np.isfinite(as_span(requirement.span)).all() and not has_gap)
        self.span_suffix = (
            ""
            if requirement.span is None
            else " " + data.format_span(*data.time[self.time_slice][[0, -1]])
        )

    def resolve_tolerance(
        self, name: str, tolerance: object, time_tolerance: object = None
    ) -> ResolvedTolerance:
        data, terms = self.data, resolve_amount(name, tolerance, self.selection)
        for index, full_scale in zip(self.channel_indices, terms.full_scale.T, strict=True):
            mean = data.reference.values[..., index].mean(axis=0)
            if full_scale.any() and is_constant_within_noise(
                mean, np.sqrt(estimate_curve_noise(mean, data.time))
            ):
                raise InputError(
                    f"{name}: {data.channels[index]} is constant within its noise, so it has no "
                    "full scale"
                )
        description, max_shift = f"within {terms.format_terms(self.selection)}", 0.0
        if time_tolerance is not None:
            max_shift = _parse_time_tolerance(time_tolerance, data.time_unit, data.time_name)
            description += f" and {append_unit(f'{max_shift:.10g}', data.time_unit)} in time"
        if len(self.channel_indices) < len(data.channels):
            description += f" in {format_list(list(self.selection.channels))}"
        grids = Amount(*np.zeros((3, len(data.time), len(data.channels))))
        grids.absolute[:] = np.inf
        for grid, term in zip(grids, terms, strict=True):
            grid[self.time_slice, self.channel_indices] = term[self.time_slice]
        return ResolvedTolerance(
            description + self.span_suffix,
            self.is_fully_compared,
            ToleranceBand(*grids, time_tolerance=max_shift),
        )

    def resolve_limit(
        self, key: str | MetricFunction, limit: object
    ) -> Iterator[ResolvedRequirement]:
        data, metric = self.data, _resolve_metric(key)
        name = f"the limit on {metric.name}"
        if key == "max_error":  # equivalent to a tolerance, whose test has more power
            if isinstance(limit, str):  # a percentage is relative to the maximum absolute value
                limit = {
                    data.channels[index]: self._resolve_bound(metric, index, limit)[0]
                    for index in self.channel_indices
                }
            tolerance = self.resolve_tolerance(name, limit)
            yield tolerance._replace(
                description=f"max_error {tolerance.description}", kind="max_error"
            )
            return
        if key == CREDIBILITY and self.span_suffix:
            raise InputError(
                t"{name} cannot have its own span; set {Option('span')} for the whole validation"
            )
        channel_limits = [limit] * len(self.channel_indices)
        if isinstance(limit, Mapping):
            channel_limits = self.selection.order_by_channel(name, limit)
        elif metric.unit.startswith("output") or callable(key):
            # Reject one unitless number for channels that have different units.
            for bound in limit if isinstance(limit, tuple | list) else [limit]:
                split_amount_by_channel(name, bound or 0, self.selection)
        for index, bounds in zip(self.channel_indices, channel_limits, strict=True):
            low, high, relative = _parse_bounds(
                metric, bounds, partial(self._resolve_bound, metric, index)
            )
            bounds_text = _format_bounds(low, high, metric.get_unit(data, index))
            percentage_suffix = f" ({100 * relative:g}%)" if relative else ""
            channel_suffix = f" in {data.channels[index]}" if len(data.channels) > 1 else ""
            yield ResolvedLimit(
                f"{metric.name} {bounds_text}{percentage_suffix}{channel_suffix}{self.span_suffix}",
                self.is_fully_compared,
                metric,
                index,
                self.time_slice,
                low,
                high,
                relative,
            )

    def _resolve_bound(
        self, metric: Metric, channel_index: int, bound: object
    ) -> tuple[float, float]:
        """Return ``bound`` in the metric's unit, and its relative term."""
        absolute, relative, full_scale = _parse_bound_terms(
            metric, bound, metric.get_unit(self.data, channel_index)
        )
        if not (relative or full_scale):
            return absolute, 0.0
        # A percentage is relative to the metric's value for a simulation whose output is 0.
        runs = self.data.reference.values[..., channel_index]
        mean = runs[:, self.time_slice].mean(axis=0)[None, None]
        time = self.data.time[self.time_slice]
        magnitude = abs(metric.function(SampleCurves(mean), SampleCurves(0 * mean), time)[0])
        return (
            float(absolute + relative * magnitude + full_scale * np.ptp(runs.mean(axis=0))),
            relative,
        )


def _require_complete(requirement: Requirement) -> None:
    if requirement.tolerance is None and not requirement.limits:
        raise InputError("a verdict needs a tolerance or limits")
    if requirement.tolerance is None and requirement.time_tolerance is not None:
        raise InputError("time_tolerance needs a tolerance; use 0 to allow only a time shift")
    if not isinstance(requirement.limits, Mapping | None):
        raise InputError(
            f'limits must be a mapping such as {{"rms_error": 2}}, not {requirement.limits!r}'
        )


def _require_nonnegative_amount(name: str, value: object) -> None:
    if isinstance(value, tuple):
        raise InputError(f"{name} must be a number, a percentage or (times, values), not {value!r}")
    terms = (
        parse_amount_terms(name, value) if isinstance(value, str) else as_finite_array(value, name)
    )
    if np.min(terms) < 0:
        raise InputError(f"{name} must not be negative, but is {value!r}")


def _list_scalar_values(option: object) -> list[object]:
    """Return the values of ``option`` that need no data to check: numbers, text and ranges."""
    values = option.values() if isinstance(option, Mapping) else [option]
    return [value for value in values if isinstance(value, str | int | float) or _is_range(value)]


def _is_range(value: object) -> bool:
    return (
        isinstance(value, tuple)
        and len(value) > 0
        and all(isinstance(bound, str | int | float | None) for bound in value)
    )


def _parse_time_tolerance(value: object, time_unit: str, time_name: str) -> float:
    time_tolerance = convert_difference("time_tolerance", value, time_unit, time_name)
    if time_tolerance.ndim or time_tolerance < 0:
        raise InputError(f"time_tolerance must be one number, 0 or more, not {value!r}")
    return float(time_tolerance)


def _parse_nominal_bound(metric: Metric, bound: object) -> tuple[float, float]:
    """As `_Scope._resolve_bound`, for a reference whose magnitude and range are 1."""
    absolute, relative, full_scale = _parse_bound_terms(metric, bound, "")
    return absolute + relative + full_scale, relative


def _parse_bound_terms(metric: Metric, bound: object, unit: str) -> tuple[float, float, float]:
    """Return the absolute, relative and full-scale terms of one bound on ``metric``."""
    name = f"the limit on {metric.name}"
    if not isinstance(bound, str):
        number = convert_difference(name, bound, unit, metric.name)
        if number.ndim:
            raise InputError(f"{name} must be one number or (low, high), not {bound!r}")
        return float(number), 0.0, 0.0
    absolute, relative, full_scale = parse_amount_terms(name, bound)
    if metric.unit in ("none", "ratio") and not full_scale:
        return absolute + relative, 0.0, 0.0
    if (relative and not metric.unit.startswith("output")) or (
        full_scale and metric.unit != "output"
    ):
        raise InputError(f"{name} must be a plain number, not {bound!r}")
    return absolute, relative, full_scale


def _parse_bounds(
    metric: Metric, bounds: object, parse_bound: Callable[[object], tuple[float, float]]
) -> tuple[float, float, float]:
    """Return the fields ``low``, ``high`` and ``relative`` of a `ResolvedLimit`."""
    name = f"the limit on {metric.name}"
    if isinstance(bounds, tuple | list):
        if len(bounds) != 2:
            raise InputError(f"{name} must be one number or (low, high), not {bounds!r}")
        low = -np.inf if bounds[0] is None else parse_bound(bounds[0])[0]
        high = np.inf if bounds[1] is None else parse_bound(bounds[1])[0]
        if not low < high:
            raise InputError(f"{name} must be (low, high) with low below high, not {bounds!r}")
        return low, high, 0.0
    bound, relative = parse_bound(bounds)
    is_percentage = isinstance(bounds, str) and "%" in bounds
    if metric.unit == "none" and bound > 1 and (metric.ideal_value or not is_percentage):
        raise InputError(f'{name} is a fraction; for {bound:g} percent, write "{bound:g}%"')
    if metric.ideal_value and metric.unit != "ratio":
        return bound, np.inf, 0.0
    if bound <= 0:
        raise InputError(f"{name} must be above 0, not {bounds!r}")
    if metric.unit != "ratio":
        return (-bound if metric.is_signed else -np.inf), bound, relative
    if is_percentage:
        return 1 - bound, 1 + bound, 0.0
    return min(bound, 1 / bound), max(bound, 1 / bound), 0.0


def _resolve_metric(key: str | MetricFunction) -> Metric:
    if callable(key):
        return make_custom_metric(key)
    if key == CREDIBILITY:  # a limit uses only the scale, which is that of skill
        return replace(METRICS["skill"], name=CREDIBILITY)
    if key not in METRICS:
        raise InputError(
            f"limits must name functions or any of {', '.join(METRICS)}, {CREDIBILITY}, not {key!r}"
        )
    return METRICS[key]


def _find_channel_indices(channel: str | Sequence[str] | None, names: tuple[str, ...]) -> list[int]:
    if channel is None:
        return list(range(len(names)))
    patterns = [channel] if isinstance(channel, str) else channel
    matches = [find_name_indices(str(pattern), names) for pattern in patterns]
    if not (matches and all(matches)):
        raise InputError(f"channel must be among {format_list(list(names))}, not {channel!r}")
    return sorted({index for indices in matches for index in indices})


def _find_time_slice(span: Sequence[float | None] | None, data: AlignedData) -> slice:
    time, (start, end) = data.time, as_span(span)
    steps = np.diff(time)
    if -np.inf < start < time[0] - 1.5 * steps[0] or time[-1] + 1.5 * steps[-1] < end < np.inf:
        raise InputError(
            f"a requirement's span is {start:g} to {end:g}, but the runs were compared "
            f"{data.format_span(time[0], time[-1])}"
        )
    rounding_error = STEP_TOLERANCE * steps.min()
    first, stop = np.searchsorted(time, [start - rounding_error, end + rounding_error]).tolist()
    if stop - first < MIN_TIMES:
        raise InputError(
            f"a requirement's span, {start:g} to {end:g}, contains fewer than {MIN_TIMES} times"
        )
    return slice(first, stop)


def _format_bounds(low: float, high: float, unit: str) -> str:
    if low == -high:
        return append_unit(f"within ±{high:.4g}", unit)
    if np.isfinite([low, high]).all():
        return append_unit(f"from {low:.4g} to {high:.4g}", unit)
    return append_unit(f"at most {high:.4g}" if high < np.inf else f"at least {low:.4g}", unit)
