"""Scalar features of a curve, such as its peak, and their uncertainty in one case."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, replace

import numpy as np

from bayesval.arguments import require_keys, require_number
from bayesval.conditions.pairs import Pair
from bayesval.data.aligned_data import AlignedData
from bayesval.data.alignment.conversion import AffineConversion, Quantity, resolve_common_unit
from bayesval.data.names import find_name_indices
from bayesval.data.noise import estimate_curve_noise
from bayesval.data.notes import Notes
from bayesval.data.signals import advance_curves
from bayesval.data.time_weights import compute_trapezoid_weights
from bayesval.errors import InputError
from bayesval.io.tables.options import as_span
from bayesval.posterior.student.posterior import fit_run_posterior

type FeatureFunction = Callable[[np.ndarray, np.ndarray], float]

_KINDS = ("peak", "integral", "mean", "rise", "peak_time", "value", "time_to")
_NOISE_DRAW_COUNT = 16
# Adding the noise a second time raises a flat maximum by about half of the original noise bias.
_NOISE_BIAS_FACTOR = 2


@dataclass(frozen=True)
class Feature:
    """A scalar function of a curve.

    Attributes
    ----------
    of
        The name of a built-in feature, or ``function(curve, time)``.
    channel
        The name or pattern of the channels to which it applies. None selects all.
    span
        The time interval over which it is evaluated. An infinite bound is the end of the curve.
    time
        For "value", the time at which the curve is interpolated.
    level
        For "time_to", the threshold whose first crossing is located.
    """

    of: str | FeatureFunction
    channel: str | None = None
    span: tuple[float, float] = (-np.inf, np.inf)
    time: float | None = None
    level: float | None = None

    @classmethod
    def from_specification(cls, specification: object) -> Feature:
        """Validate a mapping of the attributes, or the value of ``of`` alone."""
        table = specification if isinstance(specification, Mapping) else {"of": specification}
        require_keys(table, [field.name for field in fields(cls)], ["of"])
        feature = cls(**table)
        if not (callable(feature.of) or feature.of in _KINDS):
            raise InputError(f"of must be one of {', '.join(_KINDS)}, not {feature.of!r}")
        for key, kind in ("time", "value"), ("level", "time_to"):
            if feature.of == kind:
                require_number(key, table.get(key))
            elif key in table:
                raise InputError(f'{key} has no effect unless of is "{kind}"')
        if not isinstance(feature.channel, str | None):
            raise InputError(f"channel must be a name or a pattern, not {feature.channel!r}")
        return replace(feature, span=as_span(feature.span))

    def is_applicable_to(self, channel: str) -> bool:
        """Return whether the feature is evaluated on ``channel``."""
        return self.channel is None or bool(find_name_indices(self.channel, [channel]))

    def derive_unit(self, channel_unit: str, time_unit: str) -> str:
        """Return the unit of the feature, or "" if it is unknown."""
        if callable(self.of):
            return ""
        if self.of == "integral":
            return f"{channel_unit}·{time_unit}" if channel_unit and time_unit else ""
        return time_unit if self.of in ("peak_time", "time_to") else channel_unit

    def __call__(self, curve: np.ndarray, time: np.ndarray, sign: int) -> float:
        """Return the value, or NaN if it is undefined. If ``sign`` is -1, the peak is a minimum."""
        start = time[0] if self.span[0] == -np.inf else self.span[0]
        end = time[-1] if self.span[1] == np.inf else self.span[1]
        if not time[0] <= start < end <= time[-1]:
            return np.nan
        if (start, end) != (time[0], time[-1]):
            window = np.concatenate([[start], time[(time > start) & (time < end)], [end]])
            curve, time = np.interp(window, time, curve), window
        if callable(self.of):
            return _call_user_function(self.of, curve.copy(), time.copy())
        if self.time is not None:
            return float(np.interp(self.time, time, curve, np.nan, np.nan))
        if self.level is not None:
            return _find_crossing_time(self.level, curve, time)
        if self.of in ("mean", "integral"):
            mean = curve @ compute_trapezoid_weights(time)
            return float(mean if self.of == "mean" else mean * (end - start))
        peak_index = (sign * curve).argmax()
        if self.of == "peak_time":
            return float(time[peak_index])
        return float(curve[peak_index] - curve[0] if self.of == "rise" else curve[peak_index])


DEFAULT_FEATURES = {name: Feature(name) for name in ("peak", "integral", "mean")}


class FeatureExtractor:
    """Extracts features from one channel of one case.

    ``conversions`` converts the channel's values and times to the units of the first case.
    """

    def __init__(
        self,
        data: AlignedData,
        channel_index: int,
        conversions: list[AffineConversion],
        align_timing: bool,
    ) -> None:
        (scale, offset), (time_scale, time_offset) = conversions
        self.time, self.paired = time_scale * data.time + time_offset, data.paired
        self.runs = [scale * side[..., channel_index] + offset for side in data.values]
        self.stated_errors = {
            source: scale * errors[:, channel_index]
            for source, errors in data.stated_uncertainties.items()
        }
        # As for the metrics, align runs whose timing jitter would attenuate the mean curve. Paired
        # simulations reuse the shifts of the reference.
        shifts = None
        for side_index, runs in enumerate(self.runs):
            if align_timing and not (side_index and self.paired):
                shifts = fit_run_posterior(runs, self.time, 2, np.random.default_rng(0)).shifts
            if shifts is not None:
                self.runs[side_index] = advance_curves(runs, self.time, shifts)
        self.means = [runs.mean(axis=0) for runs in self.runs]
        self.sign = -1 if -self.means[0].min() > 1.1 * self.means[0].max() else 1
        # The prediction includes simulated spikes that fall between the reference's samples.
        fine_time, spikes = data.upsample_curve(
            np.zeros_like(self.time), channel_index, "excursion"
        )
        self.fine_time = time_scale * fine_time + time_offset
        self.fine_prediction = np.interp(self.fine_time, self.time, self.means[1]) + scale * spikes

    def compute_pair(self, feature: Feature, template: Pair) -> Pair:
        """Copy ``template`` with the feature of both mean curves, and its uncertainties."""
        pair = template._replace(
            measured=self._evaluate_feature(feature, self.means[0]),
            predicted=feature(self.fine_prediction, self.fine_time, self.sign),
        )
        if not np.isfinite([pair.measured, pair.predicted]).all():
            return pair
        jackknife = [
            np.array([self._evaluate_feature(feature, mean) for mean in _iterate_jackknife(runs)])
            for runs in self.runs
        ]
        if self.paired:
            jackknife = [jackknife[1] - jackknife[0]]
        variance = sum(np.nan_to_num(values.var() * (len(values) - 1)) for values in jackknife)
        if len(self.runs[0]) == 1:
            variance += self._propagate_error(feature, "repeatability", self.means[0]) ** 2
        measurement_error = self._propagate_error(feature, "measurement", self.means[0])
        input_error = self._propagate_error(feature, "input", self.means[1])
        biases = [self._estimate_noise_bias(feature, mean) for mean in self.means]
        return pair._replace(
            sampling=float(np.sqrt(variance)),
            stated=float(np.hypot(measurement_error, input_error)),
            distortion=float(np.nan_to_num(_NOISE_BIAS_FACTOR * abs(biases[1] - biases[0]))),
        )

    def _evaluate_feature(self, feature: Feature, curve: np.ndarray) -> float:
        return feature(curve, self.time, self.sign)

    def _propagate_error(self, feature: Feature, source: str, mean: np.ndarray) -> float:
        """Return the change in ``feature`` due to the stated error of ``source``.

        It is the larger change from an error that has the sign of the curve, or a constant sign.
        """
        if (signed_error := self.stated_errors.get(source)) is None:
            return 0.0
        perturbed = [
            [self._evaluate_feature(feature, mean + sign * error) for sign in (1, -1)]
            for error in (signed_error, np.abs(signed_error))
        ]
        changes = np.abs(np.subtract(perturbed, self._evaluate_feature(feature, mean)))
        return float(np.ma.masked_invalid(changes).mean(axis=1).filled(0).max())

    def _estimate_noise_bias(self, feature: Feature, mean: np.ndarray) -> float:
        """Return the mean change in ``feature`` when noise of the curve's own level is added."""
        if not (noise_sd := np.sqrt(estimate_curve_noise(mean, self.time).mean())):
            return 0.0
        rng = np.random.default_rng(0)
        noises = (noise_sd * rng.standard_normal(len(mean)) for _ in range(_NOISE_DRAW_COUNT))
        perturbed = [
            self._evaluate_feature(feature, mean + sign * noise)
            for noise in noises
            for sign in (1, -1)
        ]
        return float(np.mean(perturbed)) - self._evaluate_feature(feature, mean)


def find_unit_conversions(
    target: tuple[AlignedData, int], source: tuple[AlignedData, int]
) -> list[AffineConversion] | None:
    """Return the value and time conversions from ``source`` to ``target``; None if incompatible.

    Each argument is a case's data and a channel index.
    """
    channels = [
        Quantity(data.channels[i], data.units[i], data.reference.values[0, :, i], "", Notes())
        for data, i in (target, source)
    ]
    times = [
        Quantity(data.time_name, data.time_unit, data.time, "", Notes())
        for data, _ in (target, source)
    ]
    try:
        return [
            AffineConversion()
            if quantities[0].unit == quantities[1].unit
            else resolve_common_unit(quantities, "")[1][1]
            for quantities in (channels, times)
        ]
    except InputError:
        return None


def _iterate_jackknife(runs: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the leave-one-out means, or the run itself if there is only one."""
    total = runs.sum(axis=0)
    return ((total - run) / (len(runs) - 1) if len(runs) > 1 else run for run in runs)


def _find_crossing_time(level: float, curve: np.ndarray, time: np.ndarray) -> float:
    excess = (curve - level) * np.sign(level - curve[0])
    if not (index := int((excess >= 0).argmax())):
        return float(time[0]) if curve[0] == level else np.nan
    return float(np.interp(0, excess[index - 1 : index + 1], time[index - 1 : index + 1]))


def _call_user_function(function: FeatureFunction, curve: np.ndarray, time: np.ndarray) -> float:
    try:
        value = function(curve, time)
    except Exception as error:
        raise InputError(f"its function raised {error!r}") from error
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"its function must return one number, not {value!r:.60}") from error
