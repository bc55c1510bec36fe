"""Run the studies: ``python -m studies [NAME...] [--quick] [--out DIR]``."""

import argparse
import os
from importlib import import_module
from pathlib import Path
from time import perf_counter

import pandas as pd
from joblib import cpu_count, parallel_config

from studies.output import write_table

STUDIES = (
    "paper",
    "blind_spots",
    "comparison",
    "calibration",
    "error_rates",
    "metric_coverage",
    "difference",
    "verdict_rates",
    "limit_rates",
    "across_conditions",
    "sensitivity",
    "static_methods",
    "pmma",
)
SLOW_STUDIES = (  # run only when named on the command line
    "calibration_mcmc",
    "hierarchical_calibration",
    "hierarchical_fit",
    "hierarchical_sine",
)
MATL_DB_STUDIES = ("pmma", "hierarchical_fit")


def main(arguments: list[str] | None = None) -> None:
    """Call each study's ``run(output_directory, quick)``, and record its duration."""
    parser = argparse.ArgumentParser(prog="python -m studies", description="Run the studies.")
    all_names = STUDIES + SLOW_STUDIES
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(all_names)}")
    parser.add_argument("--quick", action="store_true", help="few replications, for smoke tests")
    parser.add_argument("--out", type=Path, default="results", metavar="DIR")
    parser.add_argument("--matl-db", type=Path, metavar="PATH", help="a clone of MaCFP/matl-db")
    parser.add_argument("--workers", type=int, metavar="N", help="at most N cores (default: all)")
    options = parser.parse_args(arguments)

    if unknown_names := sorted(set(options.names) - set(all_names)):
        parser.error(f"unknown study {unknown_names[0]!r}; choose from {', '.join(all_names)}")
    names_requiring_data = [name for name in options.names if name in MATL_DB_STUDIES]
    if names_requiring_data and not options.matl_db:
        parser.error(f"{names_requiring_data[0]} requires --matl-db")
    if options.matl_db and not (options.matl_db / "PMMA").is_dir():
        parser.error(f"--matl-db: {options.matl_db} has no PMMA directory")
    if options.workers is not None:
        if options.workers < 1:
            parser.error(f"--workers must be at least 1, not {options.workers}")
        os.environ["LOKY_MAX_CPU_COUNT"] = str(options.workers)  # the core count for n_jobs=-1

    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.names or STUDIES:
        if name == "pmma" and not options.matl_db:
            print("pmma: skipped, because --matl-db is not set")
            continue
        data_arguments = [options.matl_db] if name in MATL_DB_STUDIES else []
        start = perf_counter()
        with parallel_config(n_jobs=-1):
            import_module(f"studies.{name}").run(options.out, options.quick, *data_arguments)
        _record_timing(options.out, name, options.quick, perf_counter() - start)


def _record_timing(output_directory: Path, name: str, quick: bool, seconds: float) -> None:
    """Update timings.csv: one row per study, mode and core count, with the latest run last."""
    print(f"{name}: {seconds:.1f} s")
    mode = "quick" if quick else "full"
    row = {"study": name, "mode": mode, "cores": cpu_count(), "seconds": round(seconds)}
    previous_tables = [
        pd.read_csv(path)[list(row)] for path in output_directory.glob("timings.csv")
    ]
    table = pd.concat([*previous_tables, pd.DataFrame([row])], ignore_index=True)
    table = table.drop_duplicates(["study", "mode", "cores"], keep="last")
    single_core_seconds = table.seconds.where(table.cores == 1).groupby(
        [table.study, table["mode"]]
    )
    write_table(
        table.assign(**{"speed-up": single_core_seconds.transform("max") / table.seconds}),
        output_directory,
        "timings",
    )


if __name__ == "__main__":
    main()
