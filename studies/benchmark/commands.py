"""Wall time of CLI commands, including start-up, compared with importing the scientific stack."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from studies.benchmark.features import write_runs
from studies.benchmark.timing import SEED, draw_inputs, measure_milliseconds


def run_python(directory, *arguments):
    process = subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=directory, capture_output=True
    )
    if process.returncode not in (0, 1, 3) or process.stderr:
        raise RuntimeError(process.stderr.decode())


def prepare_commands(directory, quick, matl_db):
    """Write the input files to ``directory``, and return each command's arguments by label."""
    long_time_count = 500 if quick else 10_000
    side_arguments = {}
    for time_count in 100, long_time_count:
        *runs, time = draw_inputs(10, time_count)
        reference, simulation = (
            write_runs(directory, f"{index}-{time_count}", side_runs, time)
            for index, side_runs in enumerate(runs)
        )
        side_arguments[time_count] = ["--reference", *reference, "--simulation", *simulation]
    for index, sample in enumerate(
        np.random.default_rng(SEED).exponential(size=(2, long_time_count))
    ):
        np.savetxt(directory / f"sample{index}.txt", sample)
    sample_arguments = ["--reference", "sample0.txt", "--simulation", "sample1.txt"]
    commands = {
        "--help": ["--help"],
        "demo (a plan of six cases), with report": ["demo"],
        "demo paper, with report": ["demo", "paper", "--report", "paper.html"],
        f"inspect, 10 files × {long_time_count:,}": [
            "inspect",
            *side_arguments[long_time_count][1:11],
        ],
        "validate, 10 + 10 × 100": ["validate", *side_arguments[100]],
        "the same, periodic by period": [
            "validate",
            *side_arguments[100],
            "--kernel",
            "periodic",
            "--window",
            "period",
        ],
        "the same, verdict, saved": [
            "validate",
            *side_arguments[100],
            "--tolerance",
            1,
            "--save",
            "r.nc",
        ],
        "the same, MCMC": ["validate", *side_arguments[100], "--inference", "mcmc"],
        f"validate, 10 + 10 × {long_time_count:,}": ["validate", *side_arguments[long_time_count]],
        f"static, {long_time_count:,} + {long_time_count:,}": [
            "static",
            *sample_arguments,
            "--family",
            "exponential",
        ],
    }
    if matl_db:
        pmma_directory = matl_db.resolve() / "PMMA"
        reference_arguments = [
            "--reference",
            pmma_directory / "Validation_Data/*/*q50_MLR*",
            "--span",
            0,
            399,
        ]
        simulation_pattern = str(
            pmma_directory / "Validation_Results/**/{model}_Gasification_q50_MLR*"
        )
        for model in "UMET", "EDF":
            validate_arguments = [
                "validate",
                *reference_arguments,
                "--simulation",
                simulation_pattern.format(model=model),
            ]
            commands[f"validate, PMMA, {model} (target: at most 2)"] = validate_arguments
        commands["the same, with report"] = [*validate_arguments, "--report", "r.html"]
        commands["compare, 12 PMMA models, with report"] = [
            *("compare", *reference_arguments, "--models", simulation_pattern),
            *("--value", "MLR=MLR_Combined", "--report", "r.html"),
        ]
    return commands


def measure(quick, matl_db):
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        cases = {"import pandas, xarray, scipy.stats": ["-c", "import pandas, xarray, scipy.stats"]}
        cases |= {
            label: ["-m", "bayesval", *arguments]
            for label, arguments in prepare_commands(directory, quick, matl_db).items()
        }
        durations_ms = measure_milliseconds(
            *(partial(run_python, directory, *arguments) for arguments in cases.values()),
            budget_seconds=3,
        )
    return [
        {
            "command": case,
            "seconds": duration_ms / 1e3,
            "times the import": duration_ms / durations_ms[0],
        }
        for case, duration_ms in zip(cases, durations_ms, strict=True)
    ]
