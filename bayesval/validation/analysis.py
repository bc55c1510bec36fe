"""The analysis of one simulation: its inputs, and every result computed from them on first use."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, count
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayesval.credibility.consistency import SCORE_COMPONENTS, ScoreWeights
from bayesval.credibility.score import CredibilityScore, requires_immediate_fit
from bayesval.credibility.segmented.model import SegmentGP
from bayesval.data.aligned_data import SIDES, AlignedData
from bayesval.data.signals import compute_rms
from bayesval.data.time_weights import compute_trapezoid_weights
from bayesval.errors import InputError
from bayesval.inference.comparison import PosteriorComparison
from bayesval.inference.difference import DifferenceTestResult, run_difference_test
from bayesval.inference.estimate import (
    CREDIBILITY,
    POPULATION_CREDIBILITY,
    Estimate,
    average_estimates,
)
from bayesval.inference.permutation import PerfectSimulation
from bayesval.metrics.custom import MetricFunction, make_custom_metric
from bayesval.metrics.interface import Metric
from bayesval.metrics.registry import METRICS
from bayesval.options import Options
from bayesval.posterior.models.interface import CurveModel, FitCache
from bayesval.posterior.models.registry import get_model_class
from bayesval.posterior.uncertainty import StatedUncertainty
from bayesval.validation.diagnosis import Diagnosis, diagnose_channel
from bayesval.validation.metric_estimation import (
    build_comparison,
    compute_permutation_null,
    estimate_metric,
)
from bayesval.validation.population import compute_population_draws

if TYPE_CHECKING:
    import xarray as xr

"""A custom metric: ``function(reference, simulation, time)`` of the two mean curves."""

# The other variables of the tree's posterior group, whose names a user's function must not take.
_RESERVED_NAMES = (
    *("chain", "draw", "side", "segment", "channel", CREDIBILITY, "credibility_given_runs"),
    *("channel_credibility", "segment_credibility", "mean_consistency", "range_consistency"),
    *("length_scale", "signal_variance", "noise_variance", "time", POPULATION_CREDIBILITY),
    *(f"population_{component}" for component in SCORE_COMPONENTS),
)


class RunTiming(NamedTuple):
    """The alignment of one channel's runs.

    Attributes:
        shifts: For each side that was aligned, each run's delay from the mean timing.
        half_width: The delay within which skill discounts most of a timing error.
    """

    shifts: dict[str, list[float]]
    half_width: float


@dataclass(frozen=True, eq=False, repr=False)
class SavedResults:
    """The values of the `Analysis` properties of the same names, as read from a file.

    Format 1 has no ``error_budget``, which is then computed on first use.
    """

    score: CredibilityScore
    difference_test: DifferenceTestResult | None
    error_budget: dict[str, np.ndarray] | None = None
    population_draws: np.ndarray | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """One simulation compared with the reference. Each result is computed once, or is loaded.

    Attributes:
        name: The simulation's label.
        data: The aligned runs of both sides.
        model: The model of the runs, which metrics, diagnoses and verdicts use.
        segment_gp: The segmentation and options for the paper's `score`. It holds no fit.
        weights: The weights of the channels, and of the score's segments and components.
        saved: The results that a file holds, if the analysis was loaded.
        estimates: The estimates computed or loaded so far, by metric name and channel index.
        diagnoses: The diagnoses, by channel index.
        timings: The alignments, by channel index.
        functions: The user's metric functions, by the names of their estimates.
    """

    name: str
    data: AlignedData
    model: CurveModel
    segment_gp: SegmentGP
    weights: ScoreWeights
    saved: SavedResults | None = None
    estimates: dict[tuple[str, int], Estimate] = field(default_factory=dict)
    diagnoses: dict[int, Diagnosis] = field(default_factory=dict)
    timings: dict[int, RunTiming] = field(default_factory=dict)
    functions: dict[str, MetricFunction] = field(default_factory=dict)

    @classmethod
    def from_data(cls, name: str, data: AlignedData, options: Options, cache: FitCache) -> Analysis:
        """Check the score's options against ``data``, and then run any sampler."""
        segment_gp = SegmentGP.from_data(data, options)
        weights = ScoreWeights.from_options(options, np.diff(segment_gp.edges), data)
        model = get_model_class(options).from_data(data, options, name, cache)
        analysis = cls(name, data, model, replace(segment_gp, options=model.options), weights)
        if requires_immediate_fit(options):
            _ = analysis.score
        return analysis

    @property
    def options(self) -> Options:
        """The options. Draws that the user passed in may have reduced ``chains`` and ``draws``."""
        return self.model.options

    @cached_property
    def score(self) -> CredibilityScore:
        """The paper's score. Nothing else fits its Gaussian process."""
        if self.saved:
            return self.saved.score
        return CredibilityScore.from_data(self.data, self.segment_gp, self.weights)

    @property
    def score_names(self) -> list[str]:
        """The names of the metrics that use the paper's formulas."""
        return [POPULATION_CREDIBILITY, CREDIBILITY] if self.model.samples else [CREDIBILITY]

    @property
    def mcmc_checks(self) -> "xr.Dataset | None":
        """The convergence checks of the model or of the score, whichever was sampled."""
        if self.model.samples:
            return self.model.samples.checks
        return self.score.mcmc if self._has_fitted_score else None

    @property
    def unconverged(self) -> list[str]:
        """The name of each fit that failed its convergence checks."""
        if self.model.samples:
            return self.model.samples.unconverged
        return self.score.unconverged if self._has_fitted_score else []

    @property
    def _has_fitted_score(self) -> bool:
        return self.saved is not None or self.options.inference == "mcmc"

    def get_estimate(self, metric: str | MetricFunction, channel: str | None = None) -> Estimate:
        """Return a metric's estimate. Without ``channel``, a dimensionless one is averaged."""
        data = self.data
        if callable(metric):
            return self._estimate_function(metric, data.get_channel_index(channel))
        names = [*dict.fromkeys([*METRICS, *self._list_estimated_names()]), *self.score_names]
        if not isinstance(metric, str) or metric not in names:
            raise InputError(
                f"metric must be a function or one of {', '.join(names)}, not {metric!r}"
            )
        if metric == CREDIBILITY:
            return self.score.get_estimate(channel)
        if metric == POPULATION_CREDIBILITY:
            return self._estimate_population_score(channel)
        if channel is None and len(data.channels) > 1 and self.is_dimensionless(metric):
            estimates = [self.get_estimate(metric, name) for name in data.channels]
            mean = average_estimates(estimates, self.weights.channels)
            grade = METRICS[metric].grade_function
            return replace(mean, grade=grade(mean.value) if grade else None)
        channel_index = data.get_channel_index(channel)
        if metric in METRICS:
            self.compute_channel(channel_index, [metric])
            test = self._bind_permutation_test(METRICS[metric], channel_index)
            return replace(self.estimates[metric, channel_index], _test=test)
        if (metric, channel_index) not in self.estimates:
            raise InputError(
                f"metric {metric!r} was not computed for channel {data.channels[channel_index]!r}; "
                "pass its function instead of its name"
            )
        return self.estimates[metric, channel_index]

    @staticmethod
    def is_dimensionless(name: str) -> bool:
        """Return whether the metric ``name`` has no unit, and so has a mean over channels."""
        return name == CREDIBILITY or (name in METRICS and METRICS[name].unit in ("none", "ratio"))

    def tabulate_estimates(
        self, channels: Iterable[str] | None = None
    ) -> dict[tuple[str, str], Estimate]:
        """Return the default metrics, any others computed so far, and the scores, by channel."""
        data, default_names = self.data, _list_default_metrics()
        indices = {
            channel: data.get_channel_index(channel) for channel in channels or data.channels
        }
        for channel_index in indices.values():
            self.compute_channel(channel_index, default_names)
        return {
            (name, channel): self.estimates[name, channel_index]
            for name in dict.fromkeys([*default_names, *self._list_estimated_names()])
            for channel, channel_index in indices.items()
            if (name, channel_index) in self.estimates
        } | {
            (name, channel): self.get_estimate(name, channel)
            for name in self.score_names
            for channel in indices
        }

    def rank_channels(self) -> list[str]:
        """Return the channels by increasing skill, with those of weight 0 last."""
        weights = dict(zip(self.data.channels, self.weights.channels, strict=True))

        def compute_sort_key(channel: str) -> tuple[bool, float]:
            skill = self.get_estimate("skill", channel).value
            return not weights[channel], float(METRICS["skill"].compute_closeness(skill))

        return sorted(weights, key=compute_sort_key)

    def get_diagnosis(self, channel: str | None = None) -> Diagnosis:
        """Return the diagnosis of ``channel``, by default the one with the lowest skill."""
        if channel is None and len(self.data.channels) > 1:
            channel = self.rank_channels()[0]
        channel_index = self.data.get_channel_index(channel)
        self.compute_channel(channel_index, ["rms_error", "skill"], diagnose=True)
        return self.diagnoses[channel_index]

    def get_timing(self, channel_index: int) -> RunTiming:
        """Return the alignment of one channel's runs."""
        if channel_index not in self.timings:
            self.compute_channel(channel_index, ["skill"])  # which every caller also needs
        return self.timings[channel_index]

    def compute_all_channels(self) -> None:
        """Compute the default metrics and the diagnosis of each channel, from one comparison."""
        for channel_index in range(len(self.data.channels)):
            self.compute_channel(channel_index, _list_default_metrics(), diagnose=True)

    def compute_channel(
        self, channel_index: int, metric_names: Iterable[str], diagnose: bool = False
    ) -> None:
        """Compute the missing results together, because a comparison is too large to cache."""
        missing = [name for name in metric_names if (name, channel_index) not in self.estimates]
        diagnose = diagnose and channel_index not in self.diagnoses
        if not (missing or diagnose):
            return
        data, comparison = self.data, self._compare_channel(channel_index)
        if "skill" in missing and ("rms_error", channel_index) not in self.estimates:
            missing.append("rms_error")  # a by-product of skill
        for name in missing:
            self.estimates[name, channel_index] = estimate_metric(
                data, channel_index, self.model, METRICS[name], comparison
            )
        if diagnose:
            self.diagnoses[channel_index] = diagnose_channel(
                data, channel_index, comparison, self.options.align_timing
            )

    def compute_ranking_draws(
        self, metric: str | MetricFunction, channel: str | None
    ) -> tuple[float, np.ndarray | None]:
        """Return the closeness of a metric's value, and of its draws, to the ideal value.

        All candidates share the reference's random numbers, and each has its own for the
        simulation. The draws are not corrected for the reference's error, which is common to all.
        """
        data, stream = self.data, f"candidate {self.name}"
        value = self.get_estimate(metric, channel).value
        if metric == CREDIBILITY:
            score = replace(self.score, stream=stream, saved=None)
            draws = score.get_estimate(channel).draws
            return value, None if draws is None else draws.ravel()
        definition = make_custom_metric(metric) if callable(metric) else METRICS[metric]
        weights = self._get_channel_weights(channel)
        estimates = [
            estimate_metric(data, index, self.model, definition, stream=stream, correct_bias=False)
            if weight
            else Estimate(definition.name, np.nan)
            for index, weight in enumerate(weights)
        ]
        draws = average_estimates(estimates, weights).draws
        closeness = float(definition.compute_closeness(value))
        return closeness, None if draws is None else definition.compute_closeness(draws.ravel())

    @cached_property
    def population_draws(self) -> np.ndarray:
        """The score's components at each draw: (chain, draw, segment, channel, component)."""
        if self.saved and self.saved.population_draws is not None:
            return self.saved.population_draws
        return compute_population_draws(self.data, self.model, self.segment_gp.edges)

    @cached_property
    def error_budget(self) -> dict[str, np.ndarray]:
        """The comparison error and its standard uncertainties (ASME V&V 20): (time, channel).

        "sampling" is the standard error of the means, and "combined" the root sum of squares.
        """
        if self.saved and self.saved.error_budget:
            return self.saved.error_budget
        components = StatedUncertainty.from_data(self.data).components
        uncertainties = {source: np.abs(sd) for source, sd in components.items()}
        error, uncertainties["sampling"] = self.model.estimate_error(self.data)
        combined = np.sqrt(sum(sd**2 for sd in uncertainties.values()))
        return {"error": error, **uncertainties, "combined": combined}

    def summarise_error_budget(self, channel: str) -> dict[str, float]:
        """Return each term's rms, and the fraction of time with ``|error| > 2 * combined``."""
        channel_index = self.data.get_channel_index(channel)
        time_weights = compute_trapezoid_weights(self.data.time)
        curves = {name: values[:, channel_index] for name, values in self.error_budget.items()}
        exceeds = np.abs(curves["error"]) > 2 * curves["combined"]
        rms = {name: float(compute_rms(curve, time_weights)) for name, curve in curves.items()}
        return rms | {"share_beyond": float(exceeds @ time_weights)}

    @cached_property
    def difference_test(self) -> DifferenceTestResult | None:
        """The permutation test of any difference. None unless both sides are replicated."""
        if self.saved:
            return self.saved.difference_test
        return run_difference_test(self.data, self.weights.channels, self.options)

    def _list_estimated_names(self) -> list[str]:
        return [name for name, _ in self.estimates]

    def _get_channel_weights(self, channel: str | None) -> np.ndarray:
        if channel is None:
            return self.weights.channels
        return np.eye(1, len(self.data.channels), self.data.get_channel_index(channel)).ravel()

    def _estimate_population_score(self, channel: str | None) -> Estimate:
        components = self.weights.segments @ (
            self._get_channel_weights(channel) @ self.population_draws
        )
        draws = components @ self.weights.components
        parts = dict(zip(SCORE_COMPONENTS, np.median(components, (0, 1)).tolist(), strict=True))
        return Estimate(POPULATION_CREDIBILITY, float(np.median(draws)), "", draws, parts)

    def _estimate_function(self, function: MetricFunction, channel_index: int) -> Estimate:
        """Estimate ``function`` without the cache, because state that it reads may change."""
        metric = make_custom_metric(function)
        stem = metric.name if metric.name.isidentifier() else "custom"
        # The name of a loaded estimate is not reserved, so that it can be computed again.
        reserved = {*METRICS, *_RESERVED_NAMES, *self.functions}
        if self.model.samples:
            reserved |= set(map(str, self.model.samples.groups["posterior"].variables))
        name = next(
            name
            for name in chain([stem], (f"{stem}_{suffix}" for suffix in count(2)))
            if self.functions.get(name) is function or name not in reserved
        )
        metric = replace(metric, name=name)
        estimate = estimate_metric(self.data, channel_index, self.model, metric)
        self.functions[name], self.estimates[name, channel_index] = function, estimate
        return replace(estimate, _test=self._bind_permutation_test(metric, channel_index))

    def _bind_permutation_test(
        self, metric: Metric, channel_index: int
    ) -> Callable[[], PerfectSimulation | None]:
        return partial(compute_permutation_null, self.data, channel_index, self.options, metric)

    def _compare_channel(self, channel_index: int) -> PosteriorComparison:
        posteriors = self.model.fit_posteriors(self.data, channel_index)
        shifts = {
            side: posterior.shifts.tolist()
            for side, posterior in zip(SIDES, posteriors, strict=True)
            if posterior.shifts is not None
        }
        self.timings.setdefault(
            channel_index, RunTiming(shifts, posteriors.reference.timing_half_width)
        )
        return build_comparison(self.data, channel_index, posteriors)

    def __repr__(self) -> str:
        return f"<Analysis of {self.name!r}>"


def _list_default_metrics() -> list[str]:
    return [name for name, metric in METRICS.items() if metric.is_default]
