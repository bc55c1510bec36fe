"""Interleaved timing, and synthetic inputs of any size."""

from dataclasses import replace
from time import perf_counter

import numpy as np

from bayesval.studies import force_load

SEED = 20270102


def measure_milliseconds(*jobs, budget_seconds=1.0):
    """Return each job's minimum time, over at most 50 calls or ``budget_seconds`` per job.

    The calls are interleaved, so that background load affects all jobs equally.
    """
    min_seconds, total_seconds = np.full(len(jobs), np.inf), np.zeros(len(jobs))
    for _ in range(50):
        for index in np.flatnonzero(total_seconds < budget_seconds):
            start = perf_counter()
            jobs[index]()
            seconds = perf_counter() - start
            # The first call may include imports, so it is charged at most half the budget,
            # unless it exceeds 3 times the budget.
            total_seconds[index] += (
                seconds
                if min_seconds[index] < np.inf or seconds > 3 * budget_seconds
                else min(seconds, budget_seconds / 2)
            )
            min_seconds[index] = min(min_seconds[index], seconds)
    return (1e3 * min_seconds).tolist()


def time_against_peer(case, job, peer_name=None, peer_job=None, target=None, budget_seconds=1.0):
    """Return a table row of timings, whose ratio is ``peer_job``'s time over ``job``'s."""
    if peer_job is None:
        return {
            "case": case,
            "ours, ms": measure_milliseconds(job, budget_seconds=budget_seconds)[0],
        }
    job_ms, peer_ms = measure_milliseconds(job, peer_job, budget_seconds=budget_seconds)
    row = {
        "case": case,
        "ours, ms": job_ms,
        "peer": peer_name,
        "theirs, ms": peer_ms,
        "ratio": peer_ms / job_ms,
    }
    return row | ({"target": target} if target else {})


def draw_inputs(run_count, time_count, channel_count=1, scenario=None, uneven=False):
    """Draw a scenario's (reference, simulation, time), extended at its sampling rate."""
    scenario = scenario or force_load()
    steps = (
        np.random.default_rng(SEED).uniform(0.5, 1.5, time_count) if uneven else np.ones(time_count)
    )
    time = scenario.time[0] + (scenario.time[1] - scenario.time[0]) * (steps.cumsum() - steps[0])
    channel_runs = [
        replace(scenario, time=time).draw(run_count, random_seed=SEED + channel)
        for channel in range(channel_count)
    ]
    reference, simulation = (
        np.moveaxis(channel_runs, 0, -1) if channel_count > 1 else channel_runs[0]
    )
    return reference, simulation, time
