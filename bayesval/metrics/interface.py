"""The definition of a metric: its function, and the properties that inference needs."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np

from bayesval.data.aligned_data import AlignedData
from bayesval.data.curves import CurveBatch, CurveFunction


@dataclass(frozen=True)
class Metric:
    """A number that compares the simulation with the reference.

    Attributes:
        name: The name under which users request it.
        function: Maps both sides' `CurveBatch` and the times to one value per row, which is NaN
            where the metric is undefined.
        unit: The dimension of the value. A "ratio" is dimensionless and is ranked on a log scale,
            so 2 and ½ are equally far from `ideal_value`.
        ideal_value: The value for a perfect simulation.
        input_kind: What `function` reads. A posterior has no draws of individual "runs", so such
            a metric gets its interval from the jackknife.
        interval_method: How `PosteriorComparison.estimate_metric` computes the draws.
            "generic" evaluates `function` at each posterior draw and corrects the bias. "norm" is
            the calibrated interval of the rms error, "skill" divides that by the reference's
            variation, and "maximum" is "generic" with the rms error as a lower bound.
        population_function: Replaces a `function` of "runs" under a sampled model.
        is_signed: True if values can lie on both sides of `ideal_value`; False for a distance.
        requires_variation: Whether it is undefined for a reference that is constant within noise.
        max_draws: The maximum number of draws at which an expensive `function` is evaluated.
        parts_function: Returns the metric's components by name. If they include a more precise
            "value", the draws are shifted to match it.
        grade_function: Returns the category of a value.
        is_default: Whether tables and saved files include it without a request.
    """

    name: str
    function: CurveFunction
    unit: Literal["output", "time", "output × time", "none", "ratio", "unknown"] = "output"
    ideal_value: float = 0.0
    _: KW_ONLY
    input_kind: Literal["means", "scatter", "runs"] = "means"
    interval_method: Literal["generic", "norm", "skill", "maximum"] = "generic"
    population_function: CurveFunction | None = None
    is_signed: bool = False
    requires_variation: bool = False
    max_draws: int | None = None
    parts_function: (
        Callable[[CurveBatch, CurveBatch, np.ndarray], Mapping[str, np.ndarray]] | None
    ) = None
    grade_function: Callable[[float], str | None] | None = None
    is_default: bool = True

    def get_unit(self, data: AlignedData, channel_index: int) -> str:
        """Return the metric's unit in one channel, or "" if it is dimensionless or unknown."""
        output, time = data.units[channel_index], data.time_unit
        product = f"{output}·{time}" if output and time else ""
        return {"output": output, "time": time, "output × time": product}.get(self.unit, "")

    def compute_closeness(self, values: np.ndarray | float) -> np.ndarray:
        """Return minus the distance of ``values`` from `ideal_value`, and -inf for NaN."""
        with np.errstate(divide="ignore", invalid="ignore"):
            distance = np.abs(np.log(values) if self.unit == "ratio" else values - self.ideal_value)
        return np.where(np.isnan(distance), -np.inf, -distance)
