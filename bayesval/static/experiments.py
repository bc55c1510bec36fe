"""Observations paired with their predictions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bayesval.errors import InputError
from bayesval.static import checks
from bayesval.static.predictions import PredictionLike, SamplePrediction, as_prediction


@dataclass(frozen=True, eq=False)
class Intervals:
    """Observations that are known only to lie in a range.

    `equality_test` and `interval_test` take them in place of exact values. The interval test takes
    up to 500 distinct ranges in one experiment.

    Parameters
    ----------
    low, high : float or array_like
        The ends of each range. Equal ends make an exact value.

    Examples
    --------
    >>> from scipy import stats
    >>> from bayesval import static
    >>> reading = static.Intervals(10.2, 10.8)
    >>> test = static.equality_test(reading, stats.norm(10, 0.5), bounds=(8, 12), noise=0.1)
    >>> round(test.bayes_factor, 2)
    1.93
    """

    low: ArrayLike
    high: ArrayLike


class Experiments:
    """Validated observations, with one prediction for all experiments or one for each.

    The last axis of ``observations`` holds the replicates.

    Attributes
    ----------
    low, high
        The bounds of each observation, shaped ``(replicate_count, *shape)``.
    is_exact
        Whether ``low`` equals ``high`` for all observations.
    """

    def __init__(
        self, observations: ArrayLike | Intervals, prediction: PredictionLike, noise: float
    ) -> None:
        if isinstance(observations, Intervals):
            bounds = observations.low, observations.high
            low, high = checks.require_bounds(bounds, "observations", allow_equal=True)
        else:
            low = high = checks.require_finite(observations, "observations")
        self.is_exact = low is high or np.array_equal(low, high)
        model = as_prediction(prediction)
        if low.shape == model.shape:
            low, high = low[..., None], high[..., None]
        self.shape, self.replicate_count = low.shape[:-1], low.shape[-1]
        if model.shape == (1,) != self.shape and isinstance(model, SamplePrediction):
            model = SamplePrediction(model.values[:, 0])
        elif model.shape not in ((), self.shape):
            raise InputError(
                f"prediction is for experiments shaped {model.shape}, so observations must have "
                f"that shape, with an optional last axis of replicates; got shape {low.shape}"
            )
        elif not model.shape and self.shape == (model.sample_size,):
            raise InputError(
                f"prediction is ambiguous: it has {self.shape[0]} values, and there are "
                f"{self.shape[0]} experiments; pass prediction[:, None] for one number each, or "
                "prediction[None, :] for one sample common to all"
            )
        self.prediction, self.noise = model, checks.require_scalar(noise, "noise", minimum=0)
        self.low, self.high = np.moveaxis(low, -1, 0), np.moveaxis(high, -1, 0)

    @property
    def values(self) -> np.ndarray:
        """The exact observations. Raises InputError if any is an interval."""
        if not self.is_exact:
            raise InputError(
                "observations contains intervals, which only equality_test and interval_test accept"
            )
        return self.low

    def broadcast_positive(self, values: ArrayLike, name: str) -> np.ndarray:
        """Validate a positive argument, and broadcast it to `shape`."""
        return self._broadcast_argument(checks.require_positive(values, name), name)

    def broadcast_bounds(
        self, bounds: checks.Bounds, name: str, *, allow_equal: bool = False
    ) -> list[np.ndarray]:
        """Validate a (low, high) argument, and broadcast each bound to `shape`."""
        arrays = checks.require_bounds(bounds, name, allow_equal=allow_equal)
        return [self._broadcast_argument(array, name) for array in arrays]

    def require_independent_replicates(self) -> None:
        """Raise InputError if replicates are correlated through an unmeasured input."""
        if self.replicate_count > 1 and np.any(self.prediction.shared_variance):
            raise InputError(
                "prediction was propagated with shared=True, but this method needs independent "
                "replicates; use equality_test, z_test or t_test"
            )

    def _broadcast_argument(self, values: np.ndarray, name: str) -> np.ndarray:
        if values.shape not in ((), self.shape):
            raise InputError(
                f"{name} must be a scalar or have the experiments' shape {self.shape}; "
                f"got shape {values.shape}"
            )
        return np.broadcast_to(values, self.shape)
