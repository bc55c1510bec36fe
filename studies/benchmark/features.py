"""Each feature of the Python API, on a short and a long record. Times include ``validate``."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import bayesval as bv
from studies.benchmark.timing import draw_inputs, measure_milliseconds


def write_runs(directory, side, runs, time):
    for index, run in enumerate(runs):
        table = np.column_stack([time, run])
        path = directory / f"{side}_{index}.csv"
        np.savetxt(path, table, "%.8g", ",", header="Time,Force\n[s],[kN]", comments="")
    return sorted(directory.glob(f"{side}_*.csv"))


def prepare_jobs(directory, time_count):
    """Write the input files to ``directory``, and return each feature's callable by label."""
    reference, simulation, time = draw_inputs(10, time_count)
    multichannel_runs = draw_inputs(10, time_count // 10 + 40, 20)[:2]
    paths = write_runs(directory, "run", reference, time)

    def run_validation(**options):
        return bv.validate(reference, simulation, time=time, **options)

    result = run_validation()
    result.save(directory / "result.nc")
    candidates = {f"model {factor}": simulation + factor / 100 for factor in range(5)}
    cases = [
        {"at": {"load": factor}, "reference": factor * reference, "simulation": factor * simulation}
        for factor in range(1, 6)
    ]
    pairs = np.exp(reference[0] / 10), np.exp(simulation[0] / 10)
    return {
        "score, by window": lambda: run_validation().credibility,
        "score, by detected period": lambda: run_validation(window="period").credibility,
        "score, by break times": lambda: run_validation(breaks=time[40:-20:70]).credibility,
        "score, by change points": lambda: run_validation(window="changepoints").credibility,
        "score, 20 channels, a tenth as long": lambda: bv.validate(*multichannel_runs).credibility,
        "the score's interval": lambda: run_validation().interval(),
        "the score's own test": lambda: run_validation().perfect,
        "skill and rms error, with intervals": lambda: run_validation().metric("skill").interval(),
        "all metrics": lambda: run_validation().metrics,
        "diagnosis": lambda: run_validation().diagnosis(),
        "p-value": lambda: run_validation().p_value,
        "verdict": lambda: run_validation().verdict(0.5),
        "verdict, with a tube and two limits": lambda: run_validation().verdict(
            "5%", time_tolerance=time[3] - time[0], limits={"rms_error": 1, "peak_error": "5%"}
        ),
        "summary": lambda: run_validation().summary(),
        "tree": lambda: run_validation().tree,
        "ranking of 5, with probabilities": lambda: bv.compare(reference, candidates).table,
        "plan of 5 cases": lambda: bv.run_plan({"accept": {"tolerance": 1}, "case": cases}),
        "across, a pair for each time": lambda: bv.across(*pairs, at={"time": time}),
        "runs_needed": lambda: bv.runs_needed(0.5, 1, expected_error=0.2, times=time_count),
        "predictive draws (alone)": result.predictive,
        "save (alone)": lambda: result.save(directory / "again.nc"),
        "load (alone)": lambda: bv.load(directory / "result.nc"),
        "report (alone)": lambda: bv.report.write_report(result, directory / "report.html"),
        "read 10 files (alone)": lambda: bv.read_runs(paths),
        "the same by pandas.read_csv, unchecked": lambda: [
            pd.read_csv(path, skiprows=[1]) for path in paths
        ],
    }


def measure(quick):
    columns = {}
    for time_count in 100, 500 if quick else 10_000:
        with TemporaryDirectory() as directory:
            durations_ms = {
                feature: measure_milliseconds(job, budget_seconds=0.5)[0]
                for feature, job in prepare_jobs(Path(directory), time_count).items()
            }
        columns[f"10 + 10 × {time_count:,}, ms"] = durations_ms
    return pd.DataFrame(columns).rename_axis("feature").reset_index().to_dict("records")
