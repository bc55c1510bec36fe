"""Families of random curves for checking intervals and verdicts.

Each family maps times ``t``, a run count ``n`` and ``rng`` to an array of shape (run, time).
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.signal import lfilter

type RunSampler = Callable[[np.ndarray, int, np.random.Generator], np.ndarray]


def compute_sine(t):
    """Return a sine with mean 2 and period 50 at the times ``t``."""
    return 2 + np.sin(2 * np.pi * t / 50)


def _draw_white_noise(t, run_count, rng, sd=0.02):
    return rng.normal(0, sd, (run_count, len(t)))


def _draw_run_effects(run_count, rng, sd):
    return rng.normal(0, sd, (run_count, 1))


FAMILIES: dict[str, RunSampler] = {
    "amplitude and offset": lambda t, n, rng: (
        compute_sine(t)
        + _draw_run_effects(n, rng, 0.5) * (compute_sine(t) - 2)
        + _draw_run_effects(n, rng, 0.5)
    ),
    "amplitude": lambda t, n, rng: (
        compute_sine(t) * (1 + _draw_run_effects(n, rng, 0.1)) + _draw_white_noise(t, n, rng)
    ),
    "offset": lambda t, n, rng: (
        compute_sine(t) + _draw_run_effects(n, rng, 0.2) + _draw_white_noise(t, n, rng)
    ),
    "skewed offset": lambda t, n, rng: (
        compute_sine(t) + rng.exponential(0.2, (n, 1)) - 0.2 + _draw_white_noise(t, n, rng)
    ),
    "timing jitter": lambda t, n, rng: (
        np.exp(-(((t % 100 - 45 - _draw_run_effects(n, rng, 3)) / 10) ** 2))
        + _draw_white_noise(t, n, rng, 0.01)
    ),
    "independent noise": lambda t, n, rng: compute_sine(t) + _draw_white_noise(t, n, rng, 0.1),
    "autocorrelated noise": lambda t, n, rng: (
        compute_sine(t) + lfilter([1], [1, -0.9], rng.normal(0, 0.05, (n, len(t) + 50)))[:, 50:]
    ),
    "heavy-tailed noise": lambda t, n, rng: compute_sine(t) + 0.06 * rng.standard_t(3, (n, len(t))),
    "drift": lambda t, n, rng: (
        compute_sine(t) + _draw_run_effects(n, rng, 0.3) * t / t[-1] + _draw_white_noise(t, n, rng)
    ),
    "random walk": lambda t, n, rng: (
        compute_sine(t) + _draw_white_noise(t, n, rng, 0.3 / len(t) ** 0.5).cumsum(1)
    ),
    "decay rate": lambda t, n, rng: (
        2 * np.exp(-3 * t / t[-1] * np.exp(_draw_run_effects(n, rng, 0.2)))
        + _draw_white_noise(t, n, rng)
    ),
    "step time": lambda t, n, rng: (
        np.tanh((t % 100 - 40 - _draw_run_effects(n, rng, 4)) / 2)
        + _draw_white_noise(t, n, rng, 0.05)
    ),
    # Held out: the interval method was selected on the families above.
    "frequency": lambda t, n, rng: (
        compute_sine(t % 100 * (1 + _draw_run_effects(n, rng, 0.02))) + _draw_white_noise(t, n, rng)
    ),
}


@cache
def estimate_mean_curve(family, time_count):
    """Return the family's mean, with a Monte Carlo error of 1% of its standard deviation."""
    rng, t = np.random.default_rng(0), np.arange(float(time_count))
    return np.mean([FAMILIES[family](t, 500, rng).mean(axis=0) for _ in range(20)], axis=0)


def draw_sides(family, run_counts, segment_count, bias, rng):
    """Draw reference and simulation runs, and add ``bias`` to the simulation.

    A simulation with one run is the family's mean curve.
    """
    t = np.arange(50.0 * segment_count)
    reference = FAMILIES[family](t, run_counts[0], rng)
    if run_counts[1] == 1:
        return reference, estimate_mean_curve(family, len(t))[None] + bias
    return reference, FAMILIES[family](t, run_counts[1], rng) + bias
