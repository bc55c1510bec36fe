"""The rating of ISO/TS 18571, compared with objective-rating-metrics."""

import numpy as np
from objective_rating_metrics.rating import ISO18571

from bayesval.metrics.iso18571 import compute_rating
from studies.benchmark.timing import SEED, time_against_peer


def time_case(sample_count, pair_count):
    """Time both ratings on noisy pulses; the simulated pulses are delayed and 10% too high."""
    time = np.arange(sample_count) / 10_000
    pulses = np.exp(-(((np.linspace(0, 1, sample_count) - [[0.4], [0.43]]) / 0.1) ** 2)) * [
        [1],
        [1.1],
    ]
    curves = pulses[:, None] + np.random.default_rng(SEED).normal(
        0, 0.02, (2, pair_count, sample_count)
    )

    def run_bayesval():
        return compute_rating(*curves, time, max_samples=sample_count).overall

    def run_peer():
        return [
            ISO18571(np.c_[time, reference], np.c_[time, simulation]).overall_rating(ndigits=-1)
            for reference, simulation in zip(*curves, strict=True)
        ]

    # This call also excludes the peer's JIT compilation from the timing.
    max_difference = float(np.abs(run_bayesval() - run_peer()).max())
    case, target = f"{pair_count} × {sample_count:,} samples", 20 if sample_count == 1_500 else None
    return time_against_peer(case, run_bayesval, "objective-rating-metrics", run_peer, target) | {
        "largest gap": max_difference
    }


def measure(quick):
    sizes = [(100, 1), (100, 200), (1_500, 1), (1_500, 50), (5_000, 1)]
    return [time_case(*size) for size in sizes[: 1 if quick else None]]
