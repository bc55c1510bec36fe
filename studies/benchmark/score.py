"""The score, compared with scikit-learn and hetGPy fitting and predicting the same segments."""

import warnings
from functools import partial

import numpy as np
from hetgpy import homGP
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

import bayesval as bv
from bayesval.credibility.gp.kernels import _parse_kernel_name
from bayesval.studies import sine
from studies.benchmark.timing import draw_inputs, time_against_peer

KERNELS = ["matern12", "matern32", "matern52", "matern:0.8", "periodic", "linear", "polynomial"]


def fit_scikit_learn(x, runs):
    """Fit the stacked runs from one initial point, and predict at ``x``."""
    kernel = ConstantKernel(0.25) * RBF(0.3) + WhiteKernel(1e-3, (1e-8, 1))
    gp = GaussianProcessRegressor(kernel, alpha=0).fit(np.tile(x, (len(runs), 1)), runs.ravel())
    return gp.predict(x, return_std=True)


def fit_hetgpy(x, runs):
    """Fit from hetGPy's default initial point, with length scales from 0.007 to 5 segments."""
    gp = homGP()
    bounds = {"lower": np.array([1e-4]), "upper": np.array([50.0])}
    stacked = np.tile(x, (len(runs), 1)), runs.ravel()
    gp.mleHomGP(*stacked, covtype="Gaussian", known={"beta0": 0.0}, **bounds)
    return gp.predict(x)


def fit_segments(fit, reference, simulation, time):
    minimum, value_range = min(reference.min(), simulation.min()), np.ptp([reference, simulation])
    for start in range(0, len(time), 50):
        segment_time = time[start : start + 50, None]
        for runs in reference, simulation:
            fit(
                (segment_time - segment_time[0]) / (segment_time[-1] - segment_time[0]),
                (runs[:, start : start + 50] - minimum) / value_range,
            )


def time_case(case, data, fit_peer, target, query=lambda result: result.credibility, **options):
    def run_bayesval():
        _parse_kernel_name.cache_clear()  # every repetition starts with a cold kernel cache
        query(bv.validate(*data[:2], time=data[2], **options))

    peer_name = "hetGPy" if fit_peer is fit_hetgpy else "scikit-learn"
    return time_against_peer(
        case, run_bayesval, peer_name, partial(fit_segments, fit_peer, *data), target
    )


def measure(quick):
    warnings.simplefilter("ignore")  # the peers' convergence warnings
    long_time_count = 1_000 if quick else 10_000
    rows = []
    for name, scenario in ("force load", None), ("sine", sine()):
        short_data = draw_inputs(10, 100, scenario=scenario)
        rows += [
            time_case(f"{name}, 10 + 10 × 100", short_data, fit_scikit_learn, 100),
            time_case(f"{name}, 10 + 10 × 100", short_data, fit_hetgpy, 3),
            time_case(
                f"{name}, 10 + 10 × {long_time_count:,}",
                draw_inputs(10, long_time_count, scenario=scenario),
                fit_hetgpy,
                20,
            ),
            time_case(
                f"{name}, 10 + 10 × 100, with interval and p-value",
                short_data,
                fit_scikit_learn,
                2,
                lambda result: (result.interval(), result.perfect.p_value),
            ),
        ]
    for time_count in 100, 2_000:
        even, uneven = draw_inputs(10, time_count), draw_inputs(10, time_count, uneven=True)
        rows += [
            time_case(f"{kernel} × {time_count:,}", even, fit_hetgpy, 1, kernel=kernel)
            for kernel in KERNELS
        ]
        rows += [
            time_case(f"{kernel}, uneven × {time_count:,}", uneven, fit_hetgpy, 3, kernel=kernel)
            for kernel in ["rbf", *KERNELS]
        ]
    return rows
