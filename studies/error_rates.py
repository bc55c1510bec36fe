"""Type I error rate of the permutation test of the paper's score."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import bayesval as bv
from studies.calibration import run_cells_in_parallel
from studies.families import draw_sides
from studies.output import write_table

FAMILY_NAMES = ["amplitude and offset", "timing jitter", "heavy-tailed noise"]


def measure_test_size(family, run_count, replications, seed):
    rng = np.random.default_rng(seed)
    data_sets = (draw_sides(family, (run_count, run_count), 2, 0, rng) for _ in range(replications))
    p_values = [
        bv.validate(
            *sides, missing="none", permutations=39, random_seed=replication
        ).perfect.p_value
        for replication, sides in enumerate(data_sets)
    ]
    rates = {
        f"rejected at {level}": np.mean(np.less_equal(p_values, level)) for level in (0.05, 0.1)
    }
    return {"family": family, "runs": f"{run_count} + {run_count}"} | rates


def run(output_directory: Path, quick: bool) -> None:
    rows = run_cells_in_parallel(
        measure_test_size, product(FAMILY_NAMES, (3, 5, 10)), 3 if quick else 2000
    )
    write_table(pd.DataFrame(rows), output_directory, "test_size")
