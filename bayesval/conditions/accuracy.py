"""Model bias and scatter for one quantity across conditions, and prediction at a new condition."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayesval.arguments import require_number
from bayesval.conditions.domain import (
    Conditions,
    Domain,
    as_conditions,
    format_conditions,
    format_value,
)
from bayesval.conditions.pairs import Pair
from bayesval.conditions.regression import ErrorRegression
from bayesval.data.signals import ROUNDING_TOLERANCE
from bayesval.errors import InputError
from bayesval.inference.bias_correction import clip_draws_to_include_estimate
from bayesval.inference.estimate import Estimate
from bayesval.text import (
    append_unit,
    escape_control_characters,
    format_count,
    format_list,
    format_name_list,
    format_probability,
    format_rows,
    format_significant_digits,
)

if TYPE_CHECKING:
    import pandas as pd

_MAX_LOG_RATIO = 50  # with two or three conditions, the posterior tails would overflow exp()
_PROFILE_POINT_COUNT = 25


@dataclass(frozen=True, eq=False, repr=False)
class Expectation:
    """The error to expect at one condition. `Accuracy.expect` returns it.

    Each estimate's value is a median, and its interval is for one new case, not for an average.

    Attributes
    ----------
    quantity : str
        The name of what is predicted.
    at : dict
        The condition.
    error : Estimate
        The model's value minus the true one, in percent of the true one. If the errors are not
        `Accuracy.relative`, it is in the quantity's unit.
    extrapolation : tuple of str
        How the condition lies outside what was tested. Empty if it does not.
    predicted, threshold : float or None
        The arguments of `Accuracy.expect`.
    true_value : Estimate or None
        What the true value is likely to be, given the ``predicted`` one.
    probability : float or None
        The probability that the true value exceeds the ``threshold``.
    """

    quantity: str
    at: Conditions
    error: Estimate
    extrapolation: tuple[str, ...]
    predicted: float | None = None
    true_value: Estimate | None = None
    threshold: float | None = None
    probability: float | None = None

    def __repr__(self) -> str:
        location = f" at {format_conditions(self.at)}" if self.at else ""
        text = f"For the {self.quantity}{location}, expect the model to be off by {self.error}."
        if self.true_value and self.predicted is not None:
            predicted = append_unit(format_value(self.predicted), self.true_value.unit)
            text += f" If the model gives {predicted}, the true value is {self.true_value}."
            if self.threshold is not None and self.probability is not None:
                limit = append_unit(format_value(self.threshold), self.true_value.unit)
                text += (
                    f" It exceeds {limit} with probability {format_probability(self.probability)}."
                )
        if self.extrapolation:
            reasons = "; ".join(self.extrapolation)
            text = f"EXTRAPOLATION: {reasons}. No test supports what follows. {text}"
        return escape_control_characters(text)


@dataclass(frozen=True, eq=False, repr=False)
class Accuracy:
    """How well a model predicts one quantity across conditions.

    `across` returns one, and `Assessment.across` holds those of a plan. Print it for a text
    summary.

    Attributes
    ----------
    name, unit : str
        The quantity's name and unit.
    bias_factor : Estimate
        The model's value divided by the true one, on average. NaN unless errors are `relative`.
    bias : Estimate
        The model's value minus the true one, on average, in the quantity's unit. It replaces the
        bias factor, and is NaN if errors are `relative`.
    scatter : Estimate
        The model's standard deviation about its bias, excluding the tests' uncertainty. It is
        in percent if errors are `relative`, and otherwise in the quantity's unit.
    trends : dict of Estimate
        For each condition, how much the error changes from its lowest tested value to its highest,
        with the others held fixed. It has the unit of the scatter.
    notes : tuple of str
        Caveats on these statistics.
    pairs : tuple
        Each test's values, including those of tests that the model was tuned on. See `table`.
    independent_errors : bool
        Whether the tests' stated errors are taken to be independent.
    source : (str, str)
        The path and the SHA-256 checksum of the file, if the pairs came from one.
    """

    name: str
    unit: str
    pairs: tuple[Pair, ...]
    independent_errors: bool = False
    bias_factor: Estimate = Estimate("bias_factor", np.nan)  # noqa: RUF009
    bias: Estimate = Estimate("bias", np.nan)  # noqa: RUF009
    scatter: Estimate = Estimate("scatter", np.nan)  # noqa: RUF009
    trends: dict[str, Estimate] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    source: tuple[str, str] = ("", "")

    @cached_property
    def evidence(self) -> list[Pair]:
        """The pairs that the statistics use: all but those used for calibration."""
        return [pair for pair in self.pairs if not pair.calibration]

    @cached_property
    def domain(self) -> Domain:
        return Domain([pair.at for pair in self.evidence])

    @cached_property
    def relative(self) -> bool:
        """Whether errors are ratios, and not differences.

        In every pair, both values must have the same sign, and the measured magnitude must exceed
        twice its uncertainty.
        """
        return all(map(_has_valid_ratio, self.evidence))

    @property
    def overall(self) -> Estimate:
        """The bias factor if errors are `relative`, and otherwise the bias."""
        return self.bias_factor if self.relative else self.bias

    @property
    def experimental_uncertainty(self) -> float:
        """The tests' root mean square standard uncertainty, in the unit of the scatter."""
        if not self.evidence:
            return np.nan
        sampling, stated, _ = self._uncertainty_components
        return float(np.sqrt(np.mean(np.hypot(sampling, stated) ** 2)) * self._display_scale)

    @property
    def clear_trends(self) -> dict[str, Estimate]:
        """The trends whose 90% intervals exclude zero, after a Bonferroni correction."""
        level = 1 - 0.1 / max(len(self.trends), 1)
        magnitudes = [100] if self.relative else [abs(pair.measured) for pair in self.evidence]
        return {
            name: trend
            for name, trend in self.trends.items()
            if abs(trend.value) > ROUNDING_TOLERANCE * max(magnitudes)
            and np.prod(np.sign(trend.interval(level))) > 0
        }

    @property
    def table(self) -> "pd.DataFrame":
        """A DataFrame of each test's conditions, values, uncertainty and use for calibration."""
        import pandas as pd

        columns = "measured", "predicted", "uncertainty", "calibration"
        rows = [{**pair.at, **{key: getattr(pair, key) for key in columns}} for pair in self.pairs]
        return pd.DataFrame(rows, pd.Index([pair.name for pair in self.pairs], name="case"))

    def compute_pair_error(self, pair: Pair) -> tuple[float, float]:
        """Return the observed error of ``pair`` and its uncertainty, in the unit of `scatter`.

        :meta private:
        """
        if not self.relative:
            return pair.predicted - pair.measured, pair.uncertainty
        ratio = pair.predicted / (pair.measured or np.nan)
        return 100 * (ratio - 1), 100 * pair.uncertainty * abs(ratio / (pair.measured or np.nan))

    def expect(
        self,
        at: Conditions | None = None,
        *,
        predicted: float | None = None,
        threshold: float | None = None,
    ) -> Expectation:
        """The error to expect at a condition that was not tested.

        Parameters
        ----------
        at : dict, optional
            A value for each of the tests' conditions, such as ``{"power": 40}``.
        predicted : float, optional
            The model's value there. It gives an interval for the true value.
        threshold : float, optional
            With ``predicted``, it gives the probability that the true value is higher than this.

        Returns
        -------
        Expectation
            Check its ``extrapolation``: no test supports an answer outside the tested range.

        Examples
        --------
        >>> import bayesval as bv
        >>> measured, predicted = [0.31, 0.42, 0.50, 0.66, 0.71], [0.33, 0.43, 0.56, 0.70, 0.79]
        >>> at = {"angle": [2, 4, 6, 8, 10]}
        >>> drag = bv.across(measured, predicted, at=at, measurement_uncertainty="3%")
        >>> expected = drag.expect({"angle": 7}, predicted=0.62)
        >>> round(expected.true_value.value, 2), expected.extrapolation
        (0.57, ())
        """
        at = as_conditions({} if at is None else at)
        require_prediction_arguments(predicted, threshold)
        if not self.overall.has_interval:
            raise InputError(f"cannot predict the error of {self.name}. {' '.join(self.notes)}")
        self.domain.require_same_variables(at)
        errors, extrapolation = self._draw_errors(at), self.domain.describe_extrapolation(at)
        error = self._make_estimate("error", np.median(errors), errors)
        if predicted is None:
            return Expectation(self.name, at, error, tuple(extrapolation))
        tested = [pair.predicted for pair in self.evidence]
        if self.relative and not any(predicted * value > 0 for value in tested):
            raise InputError(
                f"predicted must have the sign of the tests' values, not {predicted:g}"
            )
        if not min(tested) <= predicted <= max(tested):
            bounds = " to ".join(format_significant_digits(min(tested), max(tested)))
            extrapolation.append(f"the model gives {predicted:g}, but gave {bounds} in the tests")
        draws = predicted * _convert_to_ratios(-errors) if self.relative else predicted - errors
        return Expectation(
            quantity=self.name,
            at=at,
            error=error,
            extrapolation=tuple(extrapolation),
            predicted=float(predicted),
            true_value=Estimate("true_value", float(np.median(draws)), self.unit, draws),
            threshold=None if threshold is None else float(threshold),
            probability=None if threshold is None else float(np.mean(draws > threshold)),
        )

    def compute_error_profile(self) -> np.ndarray:
        """Return four rows: a grid on the only axis, the median error, and its 90% bounds.

        :meta private:
        """
        [name] = self.domain.axes
        make_grid = np.geomspace if self.domain.is_logarithmic(name) else np.linspace
        grid = make_grid(*self.domain.get_bounds(name), _PROFILE_POINT_COUNT)
        draws_by_point = (self._draw_errors({name: value}) for value in grid)
        errors = (self._make_estimate("error", np.median(draws), draws) for draws in draws_by_point)
        return np.array([grid, *np.transpose([(e.value, *e.interval()) for e in errors])])

    def describe_trend(self, name: str) -> str:
        subject = "the ratio of predicted to measured" if self.relative else "the error"
        caveat = "" if name in self.clear_trends else ", which may be chance"
        change = f"{subject} changes by {self.trends[name]}{caveat}"
        return f"As {name} goes from {self.domain.format_range(name)}, {change}."

    def __repr__(self) -> str:
        counts = format_count(len(self.evidence), "test")
        if calibration_count := len(self.pairs) - len(self.evidence):
            counts += f", and {calibration_count:,} for calibration"
        rows = [("Compared", f"{self.name}: {counts}")]
        if not np.isnan(self.overall.value):
            uncertainty = append_unit(
                format_significant_digits(self.experimental_uncertainty)[0], self.scatter.unit
            )
            rows += [
                ("Bias factor" if self.relative else "Bias", f"{self.overall}"),
                ("Scatter", f"{self.scatter}, without the tests' uncertainty of {uncertainty}"),
            ]
        rows += [("Trend", self.describe_trend(name)) for name in self.trends]
        return format_rows(rows + [("Note", note) for note in self.notes])

    @property
    def _display_scale(self) -> int:
        return 100 if self.relative else 1

    @cached_property
    def _uncertainty_components(self) -> np.ndarray:
        """The sampling, stated and distortion rows; fractions of the measurement if `relative`."""
        scales = np.array([abs(pair.measured) if self.relative else 1 for pair in self.evidence])
        components = [(pair.sampling, pair.stated, pair.distortion) for pair in self.evidence]
        return np.asarray(np.transpose(components) / scales)

    @cached_property
    def _observed_errors(self) -> np.ndarray:
        measured, predicted = np.transpose([(p.measured, p.predicted) for p in self.evidence])
        return np.asarray(np.log(predicted / measured) if self.relative else predicted - measured)

    @cached_property
    def _replicate_groups(self) -> np.ndarray:
        """Group indices: by condition, or by predicted value if no condition varies."""
        levels, indices = self.domain.levels, dict[object, int]()
        varies = any(len(values) > 1 for values in levels.values())
        keys = (tuple(map(p.at.get, levels)) if varies else p.predicted for p in self.evidence)
        return np.array([indices.setdefault(key, len(indices)) for key in keys])

    def _fit_regression(self, *, independent: bool) -> ErrorRegression:
        """Fit the regression, with the stated errors either independent or fully correlated."""
        sampling, stated, distortion = self._uncertainty_components
        return ErrorRegression(
            self._observed_errors,
            self._replicate_groups,
            self.domain.compute_covariates(self.domain.tests),
            independent_variances=sampling**2 + stated**2 if independent else sampling**2,
            shared_sds=[distortion] if independent else [distortion, stated],
        )

    @cached_property
    def _is_independence_rejected(self) -> bool:
        """Whether the errors are too underdispersed for `independent_errors` to hold."""
        return (
            self.independent_errors
            and any(pair.stated for pair in self.evidence)
            and self._fit_regression(independent=True).is_underdispersed
        )

    @cached_property
    def _regression(self) -> ErrorRegression:
        return self._fit_regression(
            independent=self.independent_errors and not self._is_independence_rejected
        )

    def _draw_errors(self, at: Conditions) -> np.ndarray:
        # The logarithm of an unbiased measurement is biased low by half its variance.
        offset = (self.experimental_uncertainty / 100) ** 2 / 2 if self.relative else 0
        [covariates] = self.domain.compute_covariates([at])
        return np.asarray(self._regression.draw_predictive(covariates) - offset)

    def _make_estimate(self, name: str, value: float, draws: np.ndarray) -> Estimate:
        """Wrap an error in an `Estimate`, converting log ratios to percent."""
        if not self.relative:
            return Estimate(name, float(value), self.unit, draws)
        percent = float(100 * (_convert_to_ratios(value) - 1))
        return Estimate(name, percent, "%", 100 * (_convert_to_ratios(draws) - 1))

    def _estimate_bias_and_scatter(self) -> tuple[Estimate, Estimate]:
        """Return the point estimates of the FDS Validation Guide, with posterior draws."""
        errors, scale = self._observed_errors, self._display_scale
        stated_variance = (self.experimental_uncertainty / scale) ** 2
        total_variance = errors.var(ddof=1)
        experimental_variance = min(stated_variance, total_variance / 2)
        model_variance = total_variance - experimental_variance
        name, unit, value = "bias", self.unit, float(errors.mean())
        draws, variance_draws = self._regression.draw_mean_and_variance()
        if self.relative:
            name, unit = "bias_factor", ""
            value = float(np.exp(value + (model_variance - experimental_variance) / 2))
            draws = _convert_to_ratios(draws + (variance_draws - stated_variance) / 2)
        sd = float(np.sqrt(model_variance))
        sd_draws = self._regression.draw_scatter(sd, stated_variance)
        return (
            Estimate(
                name,
                value,
                unit,
                clip_draws_to_include_estimate(value, draws.ravel()).reshape(draws.shape),
            ),
            Estimate("scatter", scale * sd, "%" if self.relative else unit, scale * sd_draws),
        )

    def _build_notes(self, *, has_trends: bool) -> list[str]:
        notes, axes = [], format_list(self.domain.axes)
        uncertainty = self.experimental_uncertainty / self._display_scale
        if not self.relative:
            names = format_name_list(
                pair.name for pair in self.evidence if not _has_valid_ratio(pair)
            )
            notes.append(
                f"A ratio means nothing for {names}: a value is near zero, or the signs differ. "
                "The errors are differences, and there is no bias factor."
            )
        if unquantified := [pair.name for pair in self.evidence if not pair.uncertainty]:
            names = (
                "the tests"
                if len(unquantified) == len(self.evidence)
                else format_name_list(unquantified)
            )
            notes.append(
                f"No uncertainty is known for {names}, so their errors count as the model's. "
                "State a measurement_uncertainty."
            )
        elif uncertainty > self._observed_errors.std(ddof=1) / np.sqrt(2):
            notes.append(
                "The model's scatter is poorly known, because the tests' uncertainty could explain "
                "most of what is seen. Half of the observed variance is counted as the model's."
            )
        if self._is_independence_rejected:
            notes.append(
                "The tests agree too well for independent errors of the stated size, so the "
                "intervals allow for their sharing one error."
            )
        if axes and not has_trends:
            notes.append(f"The tests are too few or too alike to tell the trends with {axes}.")
        if axes and 0 in self._regression.fit_probabilities:
            notes.append(
                "The error to expect is the same everywhere: no trend is known well enough."
            )
        return notes


def estimate_accuracy(
    name: str,
    unit: str,
    pairs: Sequence[Pair],
    independent_errors: bool = False,
    notes: Sequence[str] = (),
) -> Accuracy:
    """Estimate the bias, scatter and trends from ``pairs``, whose values must be finite."""
    accuracy = Accuracy(name, unit, tuple(pairs), independent_errors)
    if not accuracy._replicate_groups.any():
        reason = "Statistics need tests at two or more conditions, besides calibration."
        return replace(accuracy, notes=(*notes, reason))
    bias, scatter = accuracy._estimate_bias_and_scatter()
    changes = zip(accuracy.domain.axes, accuracy._regression.estimate_trends(), strict=False)
    trends = {axis: accuracy._make_estimate("trend", *change) for axis, change in changes}
    return replace(
        accuracy,
        bias_factor=bias if accuracy.relative else accuracy.bias_factor,
        bias=accuracy.bias if accuracy.relative else bias,
        scatter=scatter,
        trends=trends,
        notes=(*notes, *accuracy._build_notes(has_trends=bool(trends))),
    )


def require_prediction_arguments(predicted: object, threshold: object) -> None:
    """Validate the arguments of `Accuracy.expect` that do not depend on the tests."""
    for name, value in ("predicted", predicted), ("threshold", threshold):
        if value is not None:
            require_number(name, value)
    if threshold is not None and predicted is None:
        raise InputError("threshold needs predicted, the model's value at that condition")


def _has_valid_ratio(pair: Pair) -> bool:
    return pair.measured * pair.predicted > 0 and abs(pair.measured) > 2 * pair.uncertainty


def _convert_to_ratios(log_ratios: np.ndarray | float) -> np.ndarray:
    return np.asarray(np.exp(np.clip(log_ratios, -_MAX_LOG_RATIO, _MAX_LOG_RATIO)))
