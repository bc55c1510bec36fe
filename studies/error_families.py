"""Families of runs whose true curves are known, for the metrics' intervals and the diagnosis.

A family draws noise-free curves and noise separately, so that either can be modified. Both samplers
map times ``t``, a run count ``n`` and ``rng`` to an array of shape (run, time).
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

TIME = np.arange(100.0)


def make_time_grid(time_count, exponent=1):
    """Return a grid on [0, 99], which is uneven unless ``exponent`` is 1."""
    return 99 * np.linspace(0, 1, time_count) ** exponent


def compute_wave(t):
    return 2 + np.sin(2 * np.pi * t / 50)


def compute_pulse(t, width=10):
    return np.exp(-(((t - 45) / width) ** 2))


def compute_ringing(t, rate=1, frequency=1):
    t = np.maximum(t - 10, 0)
    return np.exp(-rate * t / 30) * np.sin(frequency * t / 4) * (1 - np.exp(-t / 2))


def compute_burn_rate(t, end=75):
    return (1 + t / 100) / (1 + np.exp(-(t - 15) / 2)) / (1 + np.exp((t - end) / 2))


def draw_run_effects(run_count, rng, sd):
    """Draw one normal random effect per run, with shape (run, 1)."""
    return rng.normal(0, sd, (run_count, 1))


def make_white_noise_sampler(sd):
    return lambda t, n, rng: rng.normal(0, sd, (n, len(t)))


def make_constant_sampler(curve):
    """Return a sampler whose runs all equal ``curve``."""
    return lambda t, n, rng: np.tile(curve(t), (n, 1))


def draw_ar1_noise(t, run_count, rng):
    return lfilter([1], [1, -0.9], rng.normal(0, 0.05, (run_count, len(t) + 50)))[:, 50:]


def draw_smooth_noise(run_count, rng):
    return gaussian_filter1d(rng.normal(0, 0.3, (run_count, 160)), 5)[:, 30:130]


class Family(NamedTuple):
    """Samplers of curves and noise. With timing jitter, ``aligned(t)`` is the unshifted curve."""

    curves: Callable
    noise: Callable
    aligned: Callable | None = None
    time: np.ndarray = TIME


def make_jitter_family(curve, jitter_sd, noise_sd, time=TIME):
    return Family(
        lambda t, n, rng: curve(t - draw_run_effects(n, rng, jitter_sd)),
        make_white_noise_sampler(noise_sd),
        curve,
        time,
    )


# Development set: the interval method was selected on these families.
DEVELOPMENT_SET = {
    "offset": Family(
        lambda t, n, rng: compute_wave(t) + draw_run_effects(n, rng, 0.2),
        make_white_noise_sampler(0.02),
    ),
    "amplitude and offset": Family(
        lambda t, n, rng: (
            compute_wave(t)
            + draw_run_effects(n, rng, 0.2) * (compute_wave(t) - 2)
            + draw_run_effects(n, rng, 0.2)
        ),
        make_white_noise_sampler(0.02),
    ),
    "timing jitter": make_jitter_family(compute_pulse, 3, 0.01),
    "white noise": Family(make_constant_sampler(compute_wave), make_white_noise_sampler(0.1)),
    "autocorrelated noise": Family(make_constant_sampler(compute_wave), draw_ar1_noise),
    "skewed offset": Family(
        lambda t, n, rng: compute_pulse(t) + rng.exponential(0.05, (n, 1)) - 0.05,
        make_white_noise_sampler(0.01),
    ),
    "decay rate": Family(
        lambda t, n, rng: compute_ringing(t, np.exp(draw_run_effects(n, rng, 0.2))),
        make_white_noise_sampler(0.01),
    ),
    "burn-out time": Family(
        lambda t, n, rng: compute_burn_rate(t, 75 + draw_run_effects(n, rng, 3)),
        make_white_noise_sampler(0.02),
    ),
}
# Held out: the same time grid, with other kinds of between-run variation.
HELD_OUT = {
    "amplitude": Family(
        lambda t, n, rng: compute_pulse(t) * (1 + draw_run_effects(n, rng, 0.1)),
        make_white_noise_sampler(0.01),
    ),
    "step time": make_jitter_family(lambda t: np.tanh((t - 40) / 3), 4, 0.05),
    "frequency": Family(
        lambda t, n, rng: compute_ringing(t, 1, 1 + draw_run_effects(n, rng, 0.03)),
        make_white_noise_sampler(0.01),
    ),
    "second mode": Family(
        lambda t, n, rng: compute_wave(t) + draw_run_effects(n, rng, 0.15) * np.sin(t / 3),
        make_white_noise_sampler(0.02),
    ),
    "heavy-tailed noise": Family(
        make_constant_sampler(compute_wave), lambda t, n, rng: 0.06 * rng.standard_t(3, (n, 100))
    ),
    "signal-dependent noise": Family(
        make_constant_sampler(compute_pulse),
        lambda t, n, rng: make_white_noise_sampler(1)(t, n, rng) * (0.01 + 0.1 * compute_pulse(t)),
    ),
    "skewed noise": Family(
        make_constant_sampler(compute_burn_rate),
        lambda t, n, rng: rng.exponential(0.1, (n, 100)) - 0.1,
    ),
    "smooth noise": Family(
        lambda t, n, rng: compute_wave(t) + draw_smooth_noise(n, rng),
        make_white_noise_sampler(0.01),
    ),
    "drift": Family(
        lambda t, n, rng: compute_burn_rate(t) + draw_run_effects(n, rng, 0.2) * t / 100,
        make_white_noise_sampler(0.02),
    ),
    "mixed": Family(
        lambda t, n, rng: (
            compute_ringing(t - draw_run_effects(n, rng, 0.5)) * (1 + draw_run_effects(n, rng, 0.1))
            + draw_run_effects(n, rng, 0.03)
        ),
        lambda t, n, rng: (
            0.3 * draw_ar1_noise(t, n, rng) + make_white_noise_sampler(0.02)(t, n, rng)
        ),
    ),
}
# Other time grids and mean curves.
OTHER_CURVES = {
    "40 times, width": Family(
        lambda t, n, rng: compute_pulse(t, 12 * np.exp(draw_run_effects(n, rng, 0.1))),
        make_white_noise_sampler(0.02),
        time=make_time_grid(40),
    ),
    "2,000 times, gain and noise": Family(
        lambda t, n, rng: compute_ringing(t) * (1 + draw_run_effects(n, rng, 0.08)),
        make_white_noise_sampler(0.05),
        time=make_time_grid(2000),
    ),
    "uneven times, rise time": Family(
        lambda t, n, rng: 1 / (1 + np.exp((35 - t) / (6 + draw_run_effects(n, rng, 0.8)))),
        make_white_noise_sampler(0.01),
        time=make_time_grid(120, 1.7),
    ),
    "narrow pulse, jitter": make_jitter_family(
        lambda t: compute_pulse(t, 2), 0.7, 0.01, make_time_grid(300)
    ),
    "oscillation, phase": make_jitter_family(
        lambda t: np.sin(t / 2.5), 0.5, 0.05, make_time_grid(200)
    ),
    "sharp step, height": Family(
        lambda t, n, rng: np.tanh(2 * (t - 30)) * (1 + draw_run_effects(n, rng, 0.05)),
        make_white_noise_sampler(0.03),
    ),
    "heating, time constant": Family(
        lambda t, n, rng: 1 - np.exp(-np.maximum(t - 5, 0) / (30 + draw_run_effects(n, rng, 3))),
        make_white_noise_sampler(0.01),
    ),
    "two pulses, random walk": Family(
        make_constant_sampler(lambda t: compute_pulse(t + 20, 5) + 0.9 * compute_pulse(t - 30, 8)),
        lambda t, n, rng: (
            make_white_noise_sampler(0.008)(t, n, rng).cumsum(axis=1)
            + make_white_noise_sampler(0.01)(t, n, rng)
        ),
    ),
}
# A second held-out set, with time grids and mean curves unlike those above.
SECOND_HELD_OUT = {
    "40 times, cooling": Family(
        lambda t, n, rng: np.exp(
            -np.maximum(t - 10, 0) / 25 * np.exp(draw_run_effects(n, rng, 0.15))
        ),
        make_white_noise_sampler(0.015),
        time=make_time_grid(40),
    ),
    "2,000 times, chirp": Family(
        lambda t, n, rng: (
            np.sin(t**2 / 300) * (1 + draw_run_effects(n, rng, 0.05))
            + draw_run_effects(n, rng, 0.05)
        ),
        draw_ar1_noise,
        time=make_time_grid(2000),
    ),
    "random times, two steps": Family(
        lambda t, n, rng: (
            np.tanh((t - 25) / 2) + (0.6 + draw_run_effects(n, rng, 0.1)) * np.tanh((t - 70) / 2)
        ),
        make_white_noise_sampler(0.03),
        time=np.sort(np.r_[0, np.random.default_rng(0).uniform(0, 99, 148), 99]),
    ),
    "narrow pulse, lognormal height": Family(
        lambda t, n, rng: compute_pulse(t, 1.5) * np.exp(draw_run_effects(n, rng, 0.2)),
        make_white_noise_sampler(0.005),
        time=make_time_grid(250),
    ),
    "beats, trigger time": make_jitter_family(
        lambda t: np.sin(t / 1.5) * compute_pulse(t, 20), 0.4, 0.02, make_time_grid(200)
    ),
    "hardening, uniform strength": Family(
        lambda t, n, rng: np.log1p(np.maximum(t - 8, 0) / 5) * rng.uniform(0.9, 1.1, (n, 1)),
        make_white_noise_sampler(0.02),
        time=make_time_grid(60),
    ),
}
GROUPS = {
    "chosen on": DEVELOPMENT_SET,
    "held out": HELD_OUT,
    "other curves": OTHER_CURVES,
    "fresh": SECOND_HELD_OUT,
}
FAMILIES = {name: family for group in GROUPS.values() for name, family in group.items()}
CAUSES = ("offset", "gain", "delay", "shape")


def draw_family_runs(family_name, run_count, rng, *, delay=0.0, noise=1.0, **errors):
    """Draw runs with the injected ``delay`` and ``errors``; ``noise`` multiplies the noise."""
    family = FAMILIES[family_name]
    curves = distort_curves(
        family.curves(family.time - delay, run_count, rng), family.time, **errors
    )
    return curves + noise * family.noise(family.time, run_count, rng)


def distort_curves(curves, time, offset=0.0, gain=0.0, shape=0.0):
    return (1 + gain) * curves + offset + shape * compute_pulse(time - 15, 6)


@cache
def estimate_mean_curve(family_name, delay):
    """Return the pointwise mean, with a Monte Carlo error of 0.5% of the standard deviation."""
    family, rng = FAMILIES[family_name], np.random.default_rng(0)
    return np.mean([family.curves(family.time - delay, 1000, rng).mean(0) for _ in range(40)], 0)


def compute_true_curve(family_name, aligned=False, *, delay=0.0, **errors):
    """Return the mean curve with injected errors; ``aligned`` excludes the timing jitter."""
    family = FAMILIES[family_name]
    curve = (
        family.aligned(family.time - delay) if aligned else estimate_mean_curve(family_name, delay)
    )
    return distort_curves(curve, family.time, **errors)


@cache
def compute_error_size(family_name, cause, sd_multiple):
    """Return the size of ``cause`` whose rms error is ``sd_multiple`` times a run's sd.

    A delay is capped at 20% of the duration, beyond which the error saturates.
    """
    sd = np.sqrt(draw_family_runs(family_name, 4000, np.random.default_rng(0)).var(axis=0).mean())

    def compute_rms_error(size):
        return np.sqrt(
            np.mean(
                (compute_true_curve(family_name, **{cause: size}) - compute_true_curve(family_name))
                ** 2
            )
        )

    if cause != "delay":
        return sd_multiple * sd / compute_rms_error(1.0)
    delays = [0, 0.25, 0.5, 1, 2, 4, 7, 10, 15, 20]
    errors = np.maximum.accumulate([compute_rms_error(float(delay)) for delay in delays])
    return float(np.interp(sd_multiple * sd, errors, delays))
