"""The static methods and baselines, compared with their SciPy or statsmodels equivalents."""

from functools import partial

import numpy as np
from scipy import stats
from statsmodels.sandbox.stats.runs import runstest_2samp

from bayesval import static, studies
from studies.benchmark.timing import SEED, draw_inputs, measure_milliseconds


def make_static_jobs(sample_size):
    """Return (bayesval's callable, the peer's callable or None) by method name."""
    rng = np.random.default_rng(SEED)
    x, y = rng.normal(10, 0.5, (2, sample_size))
    model, bounds, points = stats.norm(10, 0.5), (5, 15), rng.normal(size=(2, sample_size + 20, 3))
    interval_options = {"tolerance": 0.2, "spread_tolerance": 0.1, "spread_bounds": (0.1, 2)}
    return {
        "z_test": (lambda: static.z_test(x, model), None),
        "t_test": (lambda: static.t_test(x, model), lambda: stats.ttest_1samp(x, 10)),
        "interval_test": (
            lambda: static.interval_test(x, model, bounds=bounds, **interval_options),
            None,
        ),
        "equality_test": (lambda: static.equality_test(x, model, bounds=bounds), None),
        "reliability_metric": (lambda: static.reliability_metric(x, model, tolerance=0.5), None),
        "area_metric": (lambda: static.area_metric(x + rng.normal(0, 1e-9), model), None),
        "failure_rate_test": (lambda: static.failure_rate_test(x), None),
        "ratio_test": (lambda: static.ratio_test(x, y), None),
        "exponential_test": (lambda: static.exponential_test(x, y), None),
        "uniform_test": (lambda: static.uniform_test(x, y), None),
        "smirnov_test": (lambda: static.smirnov_test(x, y), lambda: stats.ks_2samp(x, y)),
        "rank_sum_test": (lambda: static.rank_sum_test(x, y), lambda: stats.mannwhitneyu(x, y)),
        "mood_test": (lambda: static.mood_test(x, y), lambda: stats.mood(x, y)),
        "runs_test": (lambda: static.runs_test(x, y), lambda: runstest_2samp(x, y)),
        "bootstrap_bayes": (lambda: studies.bootstrap_bayes(x, y), None),
        "pit_area": (lambda: studies.pit_area(*points), None),
        "mahalanobis_area": (lambda: studies.mahalanobis_area(*points), None),
    }


def make_curve_jobs(time_count):
    *runs, time = draw_inputs(10, time_count)
    return {
        f"{name}, with p-value": (partial(method.assess, *runs, time=time, permutations=199), None)
        for name, method in studies.METHODS.items()
        if name != "gp"
    }


def measure(quick):
    large_size = 500 if quick else 10_000
    rows = {}
    for size, sample_size, time_count in ("small", 8, 100), ("large", large_size, large_size):
        for name, (job, peer_job) in (
            make_static_jobs(sample_size) | make_curve_jobs(time_count)
        ).items():
            job_ms, *peer_ms = measure_milliseconds(
                *filter(None, [job, peer_job]), budget_seconds=0.2
            )
            ratio = peer_ms[0] / job_ms if peer_ms else None
            rows.setdefault(name, {"method": name}).update(
                {f"{size}, ms": job_ms, f"{size}, ratio": ratio}
            )
    return list(rows.values())
