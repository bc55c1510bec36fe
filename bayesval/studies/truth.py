"""A process's true curves: stated in closed form, or estimated by simulation."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike

from bayesval.data.curves import CurveDraws
from bayesval.data.noise import estimate_residual_noise
from bayesval.data.numbers import as_finite_array
from bayesval.errors import InputError

Process = Callable[[np.ndarray, int, np.random.Generator], np.ndarray]
"""``process(time, runs, rng)`` draws independent runs, shaped (run, time)."""

type CurveSource = ArrayLike | Callable[[np.ndarray], ArrayLike]

_BATCH_COUNT, _BATCH_RUN_COUNT = 200, 200  # the mean's standard error is then 0.5% of a run's sd
_MIN_SPREAD_FRACTION = 0.02  # of the total variance; less is within the error of the noise estimate


@dataclass(frozen=True, eq=False)
class KnownProcess:
    """A random process with its true curves, as one side of a `Scenario`.

    Each curve is a number, a value for each time, or a function of the times. It is not
    verified. An omitted curve is estimated from 40,000 runs.

    Parameters
    ----------
    process : callable
        ``process(time, runs, rng)`` draws runs, shaped (run, time).
    mean : float, array_like or callable, optional
        The mean over runs.
    spread : float, array_like or callable, optional
        The standard deviation from run to run, without the noise.
    noise : float, array_like or callable, optional
        The standard deviation of the component that is independent between times.

    Examples
    --------
    >>> import numpy as np
    >>> from bayesval import studies
    >>> def draw_ramps(time, runs, rng):
    ...     return time + rng.normal(0, 0.1, (runs, 1))
    >>> process = studies.KnownProcess(draw_ramps, mean=lambda time: time, spread=0.1, noise=0)
    >>> reference, simulation = studies.Scenario(np.arange(3.0), process, process).truth()
    >>> reference.mean.tolist()
    [0.0, 1.0, 2.0]
    """

    process: Process
    _: KW_ONLY
    mean: CurveSource | None = None
    spread: CurveSource | None = None
    noise: CurveSource | None = None

    def __call__(self, time: np.ndarray, runs: int, rng: np.random.Generator) -> np.ndarray:
        return self.process(time, runs, rng)

    def truth(self, time: np.ndarray) -> tuple[ArrayLike | None, ...]:
        return tuple(
            curve(time) if callable(curve) else curve
            for curve in (self.mean, self.spread, self.noise)
        )


def get_true_curves(process: Process, time: np.ndarray) -> CurveDraws:
    """Return each curve as (time,), estimating any that ``process.truth(time)`` does not state."""
    stated = process.truth(time) if hasattr(process, "truth") else [None] * 3
    mean, spread, noise = (
        None if curve is None else _parse_curve(name, curve, time)
        for name, curve in zip(CurveDraws._fields, stated, strict=True)
    )
    if mean is not None and spread is not None and noise is not None:
        return CurveDraws(mean, spread, noise)
    average, variance, noise_variance = _simulate_moments(process, time)
    if noise is None:
        noise = np.sqrt(
            (noise_variance if spread is None else variance - spread**2).clip(0, variance)
        )
    if spread is None:
        is_detectable = np.sum(variance - noise**2) > _MIN_SPREAD_FRACTION * variance.sum()
        spread = is_detectable * np.sqrt(np.maximum(variance - noise**2, 0))
    return CurveDraws(average if mean is None else mean, spread, noise)


def _parse_curve(name: str, curve: ArrayLike, time: np.ndarray) -> np.ndarray:
    values = as_finite_array(curve, f"the true {name}")
    if values.shape not in ((), time.shape):
        raise InputError(
            f"the true {name} must be one number, or one for each of the {len(time)} times, not "
            f"shaped {values.shape}"
        )
    if name != "mean" and values.min() < 0:
        raise InputError(f"the true {name} is a standard deviation, and must not be negative")
    return np.broadcast_to(values, time.shape).copy()


def _simulate_moments(
    process: Process, time: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean, the total variance and the noise variance.

    The seed is fixed, so that equal processes have equal true curves.
    """
    rng, means, variances, noise_variances = np.random.default_rng(0), [], [], []
    for _ in range(_BATCH_COUNT):
        runs = as_finite_array(process(time, _BATCH_RUN_COUNT, rng), "a process's runs")
        if runs.shape != (_BATCH_RUN_COUNT, len(time)):
            raise InputError(
                f"a process must return runs shaped (run, time) to estimate its true curves, not "
                f"{runs.shape} for {_BATCH_RUN_COUNT} runs of {len(time)} times"
            )
        deviations = runs - runs[0]  # exactly zero if the runs are identical
        means.append(runs[0] + deviations.mean(axis=0))
        variances.append(deviations.var(axis=0))
        noise_variances.append(
            estimate_residual_noise(deviations - deviations.mean(axis=0), time).mean(axis=0)
        )
    between_batch_variance = np.var(np.subtract(means, means[0]), axis=0)
    return (
        np.mean(means, axis=0),
        np.mean(variances, axis=0) + between_batch_variance,
        np.mean(noise_variances, axis=0),
    )
