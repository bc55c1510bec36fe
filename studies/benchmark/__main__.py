"""``python -m studies.benchmark [PART...] [--quick] [--out DIR] [--matl-db PATH]``."""

import argparse
import os
from importlib import import_module
from pathlib import Path

# One thread for bayesval and every peer library, in this process and its subprocesses.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import pandas as pd

from studies.output import write_table

PARTS = (
    "score",
    "scaling",
    "features",
    "baselines",
    "iso18571",
    "difference",
    "commands",
    "release",
    "mcmc",
    "hierarchical",
    "reading",
)

parser = argparse.ArgumentParser(prog="python -m studies.benchmark")
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
parser.add_argument("--quick", action="store_true", help="small inputs, for smoke tests")
parser.add_argument("--out", type=Path, default="results", metavar="DIR")
parser.add_argument("--matl-db", type=Path, metavar="PATH", help="a clone of MaCFP/matl-db")
options = parser.parse_args()
if unknown_parts := set(options.parts) - set(PARTS):
    parser.error(f"unknown part {unknown_parts.pop()!r}; choose from {', '.join(PARTS)}")

for part in options.parts or PARTS:
    data_arguments = [options.matl_db] if part == "commands" else []
    table = pd.DataFrame(
        import_module(f"studies.benchmark.{part}").measure(options.quick, *data_arguments)
    )
    table = table.map(
        lambda cell: f"{float(f'{cell:.3g}'):,g}" if isinstance(cell, float) else cell, "ignore"
    )
    suffix = "_quick" if options.quick else ""
    write_table(table, options.out, f"benchmark_{part}{suffix}")
    print(f"\n{part}\n{table.fillna('').to_string(index=False)}", flush=True)
