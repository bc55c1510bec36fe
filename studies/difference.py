"""Type I error rate and power of the difference test.

The test's weights were tuned on the comparison study's cells, with different seeds. `ALTERNATIVES`
were not used for tuning, although the test was designed for two of them: a bias masked by an
outlier run, and noise at different times.
"""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from bayesval.inference.difference import run_permutation_test
from bayesval.studies import METHODS, discrepancy, force_load, sine
from bayesval.studies.scenarios import DISCREPANCIES
from studies.families import FAMILIES, compute_sine
from studies.output import write_table

SEED = 20270119
TIME = np.arange(100.0)
BASELINE_METHODS = ("gp", "features", "sprague-geers")

NULL_FAMILIES = FAMILIES | {
    "skewed noise": lambda t, n, rng: (
        compute_sine(t) + 0.1 * (rng.exponential(size=(n, len(t))) - 1)
    ),
    "heavy-tailed offset": lambda t, n, rng: (
        FAMILIES["independent noise"](t, n, rng) + 0.2 * rng.standard_t(2, (n, 1))
    ),
}


def make_transformed_sampler(family, transform):
    """Return a sampler of both sides from ``family``, with ``transform`` applied to the second."""
    draw = NULL_FAMILIES[family]
    return lambda n, rng: (draw(TIME, n, rng), transform(draw(TIME, n, rng)))


def make_scenario_sampler(scenario):
    return lambda n, rng: scenario.draw(n, random_seed=int(rng.integers(2**31)))


def draw_bias_with_outlier(n, rng):
    reference, simulation = make_scenario_sampler(discrepancy("bias", 3))(n, rng)
    reference[0] += 100
    return reference, simulation


def draw_time_reversed_noise(n, rng):
    noise_sd = np.where(TIME < 50, 0.05, 0.1)
    return (
        NULL_FAMILIES["offset"](TIME, n, rng) + rng.normal(0, sd, (n, len(TIME)))
        for sd in (noise_sd, noise_sd[::-1])
    )


ALTERNATIVES = {
    "a bump in autocorrelated noise": make_transformed_sampler(
        "autocorrelated noise", lambda y: y + 0.25 * np.exp(-(((TIME - 60) / 5) ** 2))
    ),
    "a drift in a random walk": make_transformed_sampler(
        "random walk", lambda y: y + 0.4 * TIME / 100
    ),
    "a harmonic in heavy-tailed noise": make_transformed_sampler(
        "heavy-tailed noise", lambda y: y + 0.04 * np.sin(6 * np.pi * TIME / 50)
    ),
    "a late pulse among jittered ones": make_transformed_sampler(
        "timing jitter", lambda y: np.roll(y, 4, axis=1)
    ),
    "clipped peaks": make_transformed_sampler("amplitude", lambda y: y.clip(max=2.9)),
    "a bias of skewed offsets": make_transformed_sampler("skewed offset", lambda y: y + 0.25),
    "a bias behind an outlier run": draw_bias_with_outlier,
    "noise in the other half": draw_time_reversed_noise,
    "the paper's sine, setting 2": make_scenario_sampler(sine(2)),
    "the force, 1.3% error against 1%": make_scenario_sampler(force_load(0.013)),
}


def run(output_directory: Path, quick: bool) -> None:
    rng = np.random.default_rng(SEED)
    tables = {
        "difference_power": measure_power(3 if quick else 1_000, rng),
        "difference_false_alarms": measure_type_i_error(3 if quick else 400, rng),
        "difference_alternatives": compare_power(1 if quick else 100, rng),
    }
    for name, table in tables.items():
        write_table(table, output_directory, name)


def compute_p_value(reference, simulation, rng):
    return run_permutation_test(reference[..., None], simulation[..., None], TIME, 99, rng).p_value


def measure_power(replications, rng):
    """Return the percentage rejected at the 10% level, in the cells of the comparison study."""
    rates = {}
    for kind, size, n in product(DISCREPANCIES, (1, 2), (5, 10)):
        draw = make_scenario_sampler(discrepancy(kind, size))
        rejections = [compute_p_value(*draw(n, rng), rng) <= 0.1 for _ in range(replications)]
        rates.setdefault(f"{n} + {n}", {})[f"{kind} {size}"] = 100 * np.mean(rejections)
    return pd.DataFrame(rates).rename_axis("scenario")


def measure_type_i_error(replications, rng):
    """Return the percentage rejected at the 5% level, when both sides come from one process."""
    rates = {}
    for (family, draw), (n, m) in product(NULL_FAMILIES.items(), [(5, 5), (3, 12), (20, 6)]):
        rejections = [
            compute_p_value(draw(TIME, n, rng), draw(TIME, m, rng), rng) <= 0.05
            for _ in range(replications)
        ]
        rates.setdefault(f"{n} + {m}", {})[family] = 100 * np.mean(rejections)
    return pd.DataFrame(rates).rename_axis("family")


def compare_power(replications, rng):
    """Return each method's percentage rejected at the 10% level, on the same 6 + 6 runs."""
    rates = {}
    for name, draw in ALTERNATIVES.items():
        p_values = []
        for seed in range(replications):
            sides = tuple(draw(6, rng))
            baseline_p_values = [
                METHODS[method].assess(*sides, permutations=99, random_seed=seed).p_value
                for method in BASELINE_METHODS
            ]
            p_values.append([compute_p_value(*sides, rng), *baseline_p_values])
        rates[name] = 100 * np.mean(np.array(p_values) <= 0.1, axis=0)
    return pd.DataFrame(rates, index=["difference", *BASELINE_METHODS]).T.rename_axis("alternative")
