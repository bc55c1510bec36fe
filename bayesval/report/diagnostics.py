"""The diagnostics section of a report: draw counts, the permutation test and MCMC checks."""

from collections.abc import Sequence

import numpy as np

from bayesval.data.aligned_data import SIDES
from bayesval.report.tables import MAX_ROWS, TRUNCATED_ROW_COUNT, ReportTable, TextColumn
from bayesval.text import Rows, format_count
from bayesval.validation.result import Result

# By heading: the variable of `Result.mcmc`, and its format specification.
_CHECK_COLUMNS = {
    "R\N{NON-BREAKING HYPHEN}hat": ("r_hat", ".3f"),
    "Bulk ESS": ("ess_bulk", ",.0f"),
    "Tail ESS": ("ess_tail", ",.0f"),
    "Divergences": ("divergences", ",.0f"),
    "At full depth": ("max_depth_share", ".1%"),
    "Quadrature z": ("quadrature_z", ".1f"),
}


def list_sampling_details(result: Result) -> Rows:
    """Describe how the interval, the p-value and any MCMC fits were computed."""
    rows = {"Interval": "none", "Test": "none", "MCMC": "not used: each fit is the MAP estimate"}
    if test := result.analysis.difference_test:
        rows["Test"] = f"reassigns whole runs; its least p-value is {test.smallest_p_value:.3g}"
    if samples := result.analysis.model.samples:
        rows["Interval"] = (
            f"{len(samples.order):,} draws of the model, {samples.specification.name}"
        )
    elif result.has_interval:
        rows["Interval"] = f"{result.draws.size:,} draws, with the run as the unit"
    if result.mcmc is not None:
        fit_count = len(samples.list_fits()) if samples else result.mcmc["converged"].size
        rows["MCMC"] = (
            f"{fit_count - len(result.unconverged):,} of {format_count(fit_count, 'fit')} "
            "passed the checks"
        )
    return list(rows.items())


def tabulate_convergence_checks(results: Sequence[Result]) -> ReportTable:
    """Tabulate each fit's MCMC checks: failed fits first, then by decreasing R-hat."""
    from bayesval.posterior.sampler import convergence

    datasets = [result.mcmc for result in results if result.mcmc is not None]
    has_segments = "segment" in datasets[0].dims

    def stack_variable(name: str) -> np.ndarray:
        """Return the variable of all ``datasets``, shaped (model, side, segment, channel)."""
        values = np.array([dataset[name] for dataset in datasets])
        return values if has_segments else values[:, :, None]

    converged = stack_variable("converged")
    order = np.lexsort((-stack_variable("r_hat").ravel(), converged.ravel()))
    if not has_segments:
        order = order[stack_variable("sampled").ravel()[order]]
    if (fit_count := len(order)) > MAX_ROWS:
        order = order[: min((~converged).sum() + TRUNCATED_ROW_COUNT, MAX_ROWS)]
    models, sides, segments, channels = indices = np.unravel_index(order, converged.shape)

    columns: dict[str, list[str]] = (
        {"Model": TextColumn(results[index].name for index in models)} if len(results) > 1 else {}
    )
    columns["Side"] = TextColumn(SIDES[index] for index in sides)
    if has_segments:
        columns["Segment"] = list(map(str, segments))
    if len(channel_names := results[0].campaign.channels) > 1:
        columns["Channel"] = TextColumn(channel_names[index] for index in channels)
    columns["Checks"] = TextColumn(
        "passed" if passed else "FAILED" for passed in converged[indices]
    )
    for heading, (name, format_spec) in _CHECK_COLUMNS.items():
        if name in datasets[0]:
            columns[heading] = [format(x, format_spec) for x in stack_variable(name)[indices]]
    quadrature_criterion = (
        f"; and draws within {convergence.MAX_QUADRATURE_Z} standard errors (z) of a quadrature "
        "of its posterior"
    )
    return ReportTable(
        f"{len(order)} of {format_count(fit_count, 'fit')}, the worst first. To pass, a fit needs "
        f"R-hat at most {convergence.MAX_R_HAT}; effective sample sizes (ESS) of "
        f"{convergence.MIN_ESS_PER_CHAIN} a chain, for up to four; at most "
        f"{convergence.MAX_DIVERGING_FRACTION:.1%} of draws diverging and "
        f"{convergence.MAX_TREE_DEPTH_FRACTION:.0%} at full tree depth"
        f"{quadrature_criterion if has_segments else ''}.",
        columns,
    )
