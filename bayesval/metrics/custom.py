"""A metric from a user's function of two mean curves."""

from collections.abc import Callable

import numpy as np

from bayesval.arguments import require_count
from bayesval.data.curves import CurveBatch
from bayesval.errors import InputError
from bayesval.metrics.interface import Metric

type MetricFunction = Callable[[np.ndarray, np.ndarray, np.ndarray], float]


def make_custom_metric(function: MetricFunction, max_draws: int = 512) -> Metric:
    """Wrap ``function(reference, simulation, time)``, which maps 1-D curves to a number.

    ``function`` receives copies, so it may modify them. If it fails, that row of the batch is NaN.
    For a batch of one row, such as the estimated curves, the failure raises `InputError`.
    """
    name = getattr(function, "__name__", type(function).__name__)

    def evaluate_pair(reference: np.ndarray, simulation: np.ndarray, time: np.ndarray) -> float:
        try:
            output = function(reference.copy(), simulation.copy(), time.copy())
        except Exception as error:
            raise InputError(f"the metric {name} raised {error!r}") from error
        number = np.asarray(np.nan if output is None else output)
        if number.size != 1 or number.dtype.kind not in "biuf":
            raise InputError(f"the metric {name} must return one real number, not {output!r:.60}")
        return float(number.item())

    def evaluate_batch(
        reference: CurveBatch, simulation: CurveBatch, time: np.ndarray
    ) -> np.ndarray:
        values = np.full(len(reference.mean), np.nan)
        for index in range(len(values)):
            try:
                values[index] = evaluate_pair(reference.mean[index], simulation.mean[index], time)
            except InputError:
                if len(values) == 1:
                    raise
        return values

    return Metric(
        name,
        evaluate_batch,
        unit="unknown",
        is_signed=True,
        max_draws=require_count("max_draws", max_draws, 20),
    )
