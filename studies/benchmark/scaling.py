"""Scaling of time with length, runs and channels, and the time and memory of a long record."""

import json
import resource
import subprocess
import sys
from functools import partial
from time import perf_counter

import bayesval as bv
from studies.benchmark.timing import draw_inputs, measure_milliseconds


def run_full_analysis(reference, simulation, time):
    result = bv.validate(reference, simulation, time=time, permutations=199)
    return result.summary(result.verdict(1))


def compute_score(reference, simulation, time):
    result = bv.validate(reference, simulation, time=time)
    _ = result.credibility  # forces the GP fit
    return result


def measure_long_record(time_count):
    """Return (seconds, peak GB) for the score, and for the full analysis, of 30 + 30 runs."""

    def get_usage():
        return perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6

    run_full_analysis(*draw_inputs(3, 100))  # warm-up, so that neither time includes the imports
    reference, simulation, time = draw_inputs(30, time_count)
    score_usages = []
    for _ in range(3):
        start = perf_counter()
        result = compute_score(reference, simulation, time)
        score_usages.append(get_usage())
    result.summary(result.verdict(1))
    return min(score_usages), get_usage()


def measure(quick):
    time_count = 100 if quick else 10_000
    length_label = f"score, {time_count:,} to {10 * time_count:,} times"
    runs_label = f"score, 3 to 30 runs a side × {time_count:,}"
    # (label, job, small input size, large input size, maximum growth)
    cases = [
        (length_label, compute_score, (10, time_count), (10, 10 * time_count), 12),
        ("score, 10 to 100 channels × 1,000", compute_score, (10, 1000, 10), (10, 1000, 100), 12),
        (runs_label, compute_score, (3, time_count), (30, time_count), None),
        ("all, 500 to 5,000 times", run_full_analysis, (10, 500), (10, 5000), 12),
        ("all, 3 to 30 channels × 100", run_full_analysis, (10, 100, 3), (10, 100, 30), 12),
    ]
    rows = []
    for case, job, small, large, max_growth in cases:
        small_ms, large_ms = measure_milliseconds(
            *(partial(job, *draw_inputs(*size)) for size in (small, large))
        )
        rows.append({"case": case, "seconds": large_ms / 1e3, "growth": large_ms / small_ms})
        rows[-1]["target"] = max_growth and f"growth ≤ {max_growth}"
    # A subprocess, so that the peak memory excludes the cases above.
    output = subprocess.check_output([sys.executable, "-m", __name__, str(10 * time_count)])
    (score_seconds, score_gb), (total_seconds, total_gb) = json.loads(output)
    size = f"30 + 30 × {10 * time_count:,}"
    rows.append(
        {"case": f"score, {size}", "seconds": score_seconds, "peak GB": score_gb, "target": "1 GB"}
    )
    rows.append(
        {
            "case": f"score to all, {size}",
            "seconds": total_seconds,
            "growth": total_seconds / score_seconds,
            "peak GB": total_gb,
            "target": "growth ≤ 30, 1 GB",
        }
    )
    return [
        {key: row.get(key) for key in ("case", "seconds", "growth", "peak GB", "target")}
        for row in rows
    ]


if __name__ == "__main__":
    print(json.dumps(measure_long_record(int(sys.argv[1]))))
