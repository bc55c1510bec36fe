"""Timings of the difference test and of spm1d's non-parametric two-sample test.

spm1d is licensed under the GPL, so it is not a dependency. It is timed only if it is installed.
"""

from importlib import import_module
from importlib.util import find_spec

import numpy as np

from bayesval.inference.difference import run_permutation_test
from studies.benchmark.timing import SEED, draw_inputs, time_against_peer

PERMUTATIONS = 999


def time_difference_test(run_count, time_count):
    reference, simulation, time = draw_inputs(run_count, time_count)
    nonparam = find_spec("spm1d") and import_module("spm1d.stats.nonparam")  # not timed

    def run_bayesval():
        rng = np.random.default_rng(SEED)
        return run_permutation_test(
            reference[..., None], simulation[..., None], time, PERMUTATIONS, rng
        )

    def run_spm1d():
        test = nonparam.ttest2(reference, simulation)
        return test.inference(two_tailed=True, iterations=PERMUTATIONS)

    case = f"{run_count} + {run_count} × {time_count:,}"
    return time_against_peer(case, run_bayesval, "spm1d", nonparam and run_spm1d, target=3)


def measure(quick):
    sizes = [(10, 100)] if quick else [(10, 100), (10, 1_500), (30, 10_000), (30, 100_000)]
    return [time_difference_test(*size) for size in sizes]
