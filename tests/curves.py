"""Synthetic curves and helpers for tests of the default model, the metrics and the diagnosis."""

import numpy as np

from bayesval.inference.comparison import PosteriorComparison
from bayesval.metrics.registry import METRICS
from bayesval.posterior.student.posterior import fit_run_posterior

TIME = np.arange(100.0)


def make_pulse(time=TIME, center=45.0, width=10.0):
    return np.exp(-(((time - center) / width) ** 2))


def make_wave(time=TIME):
    return 2 + np.sin(2 * np.pi * time / 50)


def draw_noisy_runs(curve, run_count, sd, rng):
    return curve + rng.normal(0, sd, (run_count, np.shape(curve)[-1]))


def compare_runs(reference, simulation, time=TIME, draws=400, align=True, seed=0):
    rng = np.random.default_rng(seed)
    posteriors = (
        fit_run_posterior(np.atleast_2d(runs), time, draws, rng, align)
        for runs in (reference, simulation)
    )
    return PosteriorComparison(*posteriors, time)


def estimate_named_metric(name, *arguments, **options):
    return compare_runs(*arguments, **options).estimate_metric(METRICS[name])


def measure_coverage(metric, true_value, draw_sides, trial_count=200, **options):
    """Return the coverage of the 90% interval. ``draw_sides(rng)`` returns both sides' runs."""
    rng, metric = np.random.default_rng(1), METRICS.get(metric, metric)
    intervals = [
        compare_runs(*draw_sides(rng), seed=seed, **options).estimate_metric(metric).interval()
        for seed in range(trial_count)
    ]
    return np.mean([low <= true_value <= high for low, high in intervals])


def compute_rate_lower_bound(rate, trial_count=200):
    """Return ``rate`` minus three binomial standard errors for ``trial_count`` trials."""
    return rate - 3 * np.sqrt(rate * (1 - rate) / trial_count)
