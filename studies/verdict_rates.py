"""Measure the error rates and the power of tolerance verdicts, and check the run forecasts."""

from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from bayesval.inference.curve_equivalence import ToleranceBand, run_equivalence_test
from bayesval.inference.sample_size import compute_required_run_count, forecast_sample_size
from bayesval.inference.scan_statistic import compute_window_margins, iter_windows
from bayesval.inference.sliding_maximum import compute_sliding_maximum
from bayesval.posterior.scatter import estimate_scatter
from bayesval.posterior.uncertainty import StatedUncertainty
from studies import error_families
from studies.calibration import run_cells_in_parallel
from studies.error_families import (
    Family,
    compute_pulse,
    compute_wave,
    draw_run_effects,
    make_constant_sampler,
    make_time_grid,
    make_white_noise_sampler,
)
from studies.output import write_table

ALPHA = 0.05
# These target the method's weaknesses. The method was not tuned on them.
STRESS_FAMILIES = {
    "five pulses, own heights": Family(
        lambda t, n, rng: sum(
            compute_pulse(t + shift, 3) * (1 + draw_run_effects(n, rng, 0.1))
            for shift in (35, 15, -5, -25, -45)
        ),
        make_white_noise_sampler(0.01),
    ),
    "noise with a faint offset": Family(
        lambda t, n, rng: compute_wave(t) + draw_run_effects(n, rng, 0.07),
        make_white_noise_sampler(0.1),
    ),
    "hum of any phase": Family(
        lambda t, n, rng: (
            compute_wave(t) + 0.1 * np.sin(1.3 * t + rng.uniform(0, 2 * np.pi, (n, 1)))
        ),
        make_white_noise_sampler(0.03),
    ),
    "burst of noise": Family(
        make_constant_sampler(compute_wave),
        lambda t, n, rng: (
            make_white_noise_sampler(0.03)(t, n, rng) * (1 + 3 * (np.abs(t - 60) < 4))
        ),
    ),
    "12 times, gain and noise": Family(
        lambda t, n, rng: compute_wave(t) * (1 + draw_run_effects(n, rng, 0.03)),
        make_white_noise_sampler(0.05),
        time=make_time_grid(12),
    ),
}
GROUPS = {
    "chosen on": error_families.DEVELOPMENT_SET | error_families.HELD_OUT,
    "held out": error_families.OTHER_CURVES | error_families.SECOND_HELD_OUT,
    "fresh": STRESS_FAMILIES,
}
FAMILIES = {name: family for group in GROUPS.values() for name, family in group.items()}
GROUP_BY_FAMILY = {name: label for label, group in GROUPS.items() for name in group}
BAND_KINDS = "absolute", "relative", "full scale", "tube", "repeatability", "shared uncertainty"
ERROR_EXTENTS = "one time", "a stretch", "everywhere"
RUN_COUNTS = (3, 1), (3, 3), (5, 1), (10, 10), (30, 1)


def draw_runs(name, run_count, rng):
    family = FAMILIES[name]
    return family.curves(family.time, run_count, rng) + family.noise(family.time, run_count, rng)


@cache
def get_true_moments(name):
    """Return the family's times, its mean (to 0.5% of its sd) and its standard deviation."""
    family, rng = FAMILIES[name], np.random.default_rng(0)
    mean = np.mean([family.curves(family.time, 1000, rng).mean(axis=0) for _ in range(40)], axis=0)
    return family.time, mean, draw_runs(name, 4000, rng).std(axis=0)


def draw_sides(name, run_counts, error, rng):
    """Return reference runs, and simulation runs whose true mean is higher by ``error``."""
    simulation = (
        draw_runs(name, run_counts[1], rng)
        if run_counts[1] > 1
        else get_true_moments(name)[1][None]
    )
    return draw_runs(name, run_counts[0], rng)[..., None], (simulation + error)[..., None]


def make_band(time, absolute, relative=0.0, full_scale=0.0, time_tolerance=0.0):
    arrays = (np.full((len(time), 1), float(value)) for value in (absolute, relative, full_scale))
    return ToleranceBand(*arrays, time_tolerance)


def make_uncertainty(time, **fields):
    return StatedUncertainty(np.zeros((len(time), 1)), **fields)


def draw_error_mask(extent, time_count, rng):
    width = {"one time": 1, "a stretch": time_count // 5, "everywhere": time_count}[extent]
    start = rng.integers(time_count - width + 1)
    return (np.arange(time_count) >= start) & (np.arange(time_count) < start + width)


def draw_boundary_case(name, run_counts, kind, extent, rng, repeatability_ratio=1.0):
    """Return the data, band and uncertainty of a simulation that is at the limit over ``extent``.

    It is exact elsewhere, and the band is so wide that only ``extent`` affects the decision. The
    stated repeatability is ``repeatability_ratio`` times the true one.
    """
    time, mean, sd = get_true_moments(name)
    sign, absolute = rng.choice([1, -1]), 20 * sd.max()
    relative, full_scale = 0.2 * (kind == "relative"), 0.2 * (kind == "full scale")
    time_tolerance = 5.0 * (kind == "tube")
    limit = compute_sliding_maximum(sign * mean, time, time_tolerance) - sign * mean + absolute
    limit += relative * np.abs(mean) + full_scale * np.ptp(mean)
    error = sign * limit * draw_error_mask(extent, len(time), rng)
    reference, simulation = draw_sides(name, run_counts, error, rng)
    uncertainty = make_uncertainty(
        time, repeatability=repeatability_ratio * sd[:, None] if kind == "repeatability" else None
    )
    if kind == "shared uncertainty":
        uncertainty = StatedUncertainty(sd[:, None], is_total=run_counts[0] == 1)
        reference += 0 if uncertainty.is_total else rng.normal() * uncertainty.systematic
    band = make_band(time, absolute, relative, full_scale, time_tolerance)
    return reference, simulation, time, band, uncertainty


def label_cell(name, run_counts):
    return {"group": GROUP_BY_FAMILY[name], "family": name, "runs": "{} + {}".format(*run_counts)}


def measure_error_rates(name, run_counts, kind, extent, repeatability_ratio, replications, seed):
    rng = np.random.default_rng(seed)
    cases = [
        draw_boundary_case(name, run_counts, kind, extent, rng, repeatability_ratio)
        for _ in range(replications)
    ]
    results = [run_equivalence_test(*case, ALPHA, ALPHA) for case in cases]
    conflict_ratios = [
        uncertainty.compute_conflict(reference, simulation, time, 0)
        for reference, simulation, time, _, uncertainty in cases
    ]
    return label_cell(name, run_counts) | {
        "kind": kind,
        "place": extent,
        "stated over true": repeatability_ratio,
        "wrong valid": np.mean([result.passes[0] for result in results]),
        "wrong invalid": np.mean([result.direction.any() for result in results]),
        "contradicted": np.isfinite(conflict_ratios).mean(),
    }


def measure_worst_case(name, run_counts, replications, seed):
    """Return the error rates at the worst time and sign of the error, and measures of power.

    They are computed from the margins, so that each replication tests every time. Tolerances and
    excesses are in units of the rms standard deviation of a run.
    """
    rng, (time, _, sd) = np.random.default_rng(seed), get_true_moments(name)
    window_sets, zeros, rms_sd = list(iter_windows(len(time))), 0 * time, np.sqrt(np.mean(sd**2))
    passes, exceeds, smallest_tolerances, detectable_excesses = [], [], [], []
    for _ in range(replications):
        sides = [side[..., 0] for side in draw_sides(name, run_counts, 0, rng)]
        difference = sides[1].mean(axis=0) - sides[0].mean(axis=0)
        scatters = [estimate_scatter(side) for side in sides]
        margin = np.hypot(*(scatter.compute_margin(ALPHA) for scatter in scatters))
        passes.append(np.r_[difference > margin, -difference > margin])
        smallest_tolerances.append((np.abs(difference) + margin).max() / rms_sd)
        margin = np.concatenate(compute_window_margins(scatters, zeros, zeros + 1, ALPHA))
        masks = [draw_error_mask(extent, len(time), rng) for extent in ERROR_EXTENTS]
        curves = np.array([difference, *masks])
        mean, *overlaps = np.hstack([windows.compute_means(curves) for windows in window_sets])
        exceeds.append([(sign * mean > margin).any() for sign in (1, -1)])
        detectable_excesses.append(
            [(margin - mean)[overlap == 1].min() / rms_sd for overlap in overlaps]
        )
    # Each half of the replications selects the worst time for the other, to avoid selection bias.
    halves = [np.mean(passes[k::2], axis=0) for k in (0, 1)]
    excesses = np.quantile(detectable_excesses, 0.8, axis=0)
    return label_cell(name, run_counts) | {
        "wrong valid": (halves[0][halves[1].argmax()] + halves[1][halves[0].argmax()]) / 2,
        "wrong invalid": np.mean(exceeds, axis=0).max(),
        "wrong invalid, no tolerance": np.any(exceeds, axis=1).mean(),
        "smallest tolerance": np.median(smallest_tolerances),
        **{f"excess found, {extent}": excesses[k] for k, extent in enumerate(ERROR_EXTENTS)},
    }


def measure_forecasts(name, run_counts, replications, seed):
    """Return a row for each inconclusive case, retested with its forecast runs (up to 300)."""
    rng, (time, _, sd) = np.random.default_rng(seed), get_true_moments(name)
    rows = []
    for _ in range(replications):
        tolerance, error_ratio = rng.uniform(1, 4) * sd.max(), rng.uniform(0, 2)
        mask = draw_error_mask(rng.choice(ERROR_EXTENTS[1:]), len(time), rng)
        error = error_ratio * tolerance * mask * rng.choice([1, -1])
        reference, simulation = draw_sides(name, run_counts, error, rng)
        arguments = time, make_band(time, tolerance), make_uncertainty(time), ALPHA, ALPHA
        if is_conclusive(run_equivalence_test(reference, simulation, *arguments)):
            continue
        forecast = forecast_sample_size(reference, simulation, *arguments)
        row = {
            "added to": "neither",
            "further runs": np.nan,
            "settled": np.nan,
            "group": GROUP_BY_FAMILY[name],
            "runs": "{} + {}".format(*run_counts),
            "hopeless": forecast.is_futile,
            "leans rightly": (forecast.leans == "valid") == (error_ratio < 1),
        }
        if count := forecast.runs_needed or forecast.runs_each:
            row |= {
                "added to": "real runs" if forecast.runs_needed else "both",
                "further runs": count,
            }
        if count and count <= 300:
            new_reference, new_simulation = draw_sides(name, (count, count + 1), error, rng)
            reference = np.vstack([reference, new_reference])
            if not forecast.runs_needed:
                simulation = np.vstack([simulation, new_simulation[1:]])
            retest = run_equivalence_test(reference, simulation, *arguments)
            row["settled"] = float(is_conclusive(retest))
        rows.append(row)
    return rows


def is_conclusive(test_result):
    return test_result.passes.all() or test_result.direction.any()


def measure_planned_power(name, tolerance, error, replications, seed):
    """Return the rate of "valid" at the planned run count. Sizes are in units of the largest sd."""
    rng, (time, _, sd) = np.random.default_rng(seed), get_true_moments(name)
    run_count = compute_required_run_count(1, tolerance, error, 0.0, len(time))
    band = make_band(time, tolerance * sd.max())
    cases = (draw_sides(name, (run_count, 1), error * sd.max(), rng) for _ in range(replications))
    passes = [
        run_equivalence_test(*sides, time, band, make_uncertainty(time), ALPHA, ALPHA).passes[0]
        for sides in cases
    ]
    return {
        "family": name,
        "tolerance": tolerance,
        "error": error,
        "runs": run_count,
        "valid": np.mean(passes),
    }


def summarise_families(cells):
    """Return the median and the maximum of each error rate over the families, by run count."""
    rates = cells.set_index("runs").filter(like="wrong").groupby("runs", sort=False)
    table = rates.agg(["median", "max"]).rename(columns={"max": "worst"})
    return table.set_axis(table.columns.map(", ".join), axis=1)


def run(output_directory: Path, quick: bool) -> None:
    names = ["white noise", "step time"] if quick else list(FAMILIES)

    def tabulate_cells(measure, cells, replications):
        return pd.DataFrame(run_cells_in_parallel(measure, cells, 2 if quick else replications))

    rate_columns = ["wrong valid", "wrong invalid"]
    cells = [*product(names, RUN_COUNTS, BAND_KINDS, ERROR_EXTENTS, [1])]
    cells += product(names, [(1, 1)], BAND_KINDS[-2:], ERROR_EXTENTS, [1])
    rates = tabulate_cells(measure_error_rates, cells, 30)
    by_group = rates.groupby(["kind", "runs", "place", "group"], sort=False)[rate_columns].mean()
    write_table(by_group, output_directory, "verdict_levels")
    pooled = rates.groupby(["kind", "runs", "place"], sort=False)[rate_columns].mean()
    write_table(pooled.groupby("kind", sort=False).max(), output_directory, "verdict_bands")

    cells = product(
        names, [(1, 1), (3, 1), (10, 1)], ["repeatability"], ERROR_EXTENTS[::2], [0.25, 0.5, 2]
    )
    rates = tabulate_cells(measure_error_rates, cells, 20)
    by_ratio = rates.groupby(["stated over true", "runs", "place"], sort=False)
    summary = by_ratio[[*rate_columns, "contradicted"]].mean()
    write_table(summary, output_directory, "verdict_wrong_repeatability")

    worst_cases = tabulate_cells(measure_worst_case, product(names, RUN_COUNTS), 600)
    write_table(worst_cases, output_directory, "verdict_worst_cases")
    write_table(summarise_families(worst_cases), output_directory, "verdict_worst")

    cells = run_cells_in_parallel(
        measure_forecasts, product(names, [(3, 1), (3, 3), (5, 1)]), 4 if quick else 40
    )
    forecasts = pd.DataFrame([row for rows in cells for row in rows]).groupby(
        ["runs", "added to", "group"]
    )
    summary = forecasts.mean().assign(campaigns=forecasts.size())
    summary["further runs"] = forecasts["further runs"].median()
    write_table(summary, output_directory, "verdict_runs_needed")

    plan_names = ["white noise", "offset", "autocorrelated noise", "timing jitter"][: len(names)]
    cells = product(plan_names, (1, 2, 4), (0, 0.5))
    write_table(
        tabulate_cells(measure_planned_power, cells, 200), output_directory, "verdict_runs_to_plan"
    )
