"""`compare_samples`: every method that applies to a reference sample and a simulated one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from bayesval.errors import InputError
from bayesval.messages import Option
from bayesval.static import checks
from bayesval.static.area import area_metric
from bayesval.static.equality import equality_test
from bayesval.static.exponential import exponential_test, failure_rate_test, ratio_test
from bayesval.static.interval import interval_test
from bayesval.static.means import t_test, z_test
from bayesval.static.nonparametric import mood_test, rank_sum_test, runs_test, smirnov_test
from bayesval.static.reliability import Reliability, reliability_metric
from bayesval.static.results import BayesFactor, Significance
from bayesval.static.uniform import uniform_test

_FAMILIES = ("normal", "exponential", "uniform")

type _MethodResult = Significance | BayesFactor | Reliability
# The first three fields of a `Finding`, and the call that computes the others.
type _Method = tuple[str, str, str | None, Callable[[], _MethodResult]]


@dataclass(frozen=True)
class Finding:
    """One method's outcome in a `Comparison`.

    Attributes
    ----------
    method : str
        The name of the function that computed it.
    question : str
        The property that it compares, such as "mean" or "distribution".
    assumes : str or None
        The family of distributions that it needs, if any.
    statistic : float
        The test statistic, the reliability, or the logarithm of the Bayes factor.
    p_value : float or None
        None for a method that has none.
    decision : str
        For a test: "rejected", "not rejected", "cannot reject" (the samples are too small or too
        tied) or "unreliable" (the assumed family was rejected). For the reliability metric: "met"
        or "not met". For a Bayes factor: "supported" or "not supported".
    """

    method: str
    question: str
    assumes: str | None
    statistic: float
    p_value: float | None
    decision: str


@dataclass(frozen=True)
class Comparison:
    """The answer of `~bayesval.static.compare_samples`.

    Attributes
    ----------
    n_reference, n_simulation : int
        The numbers of real and of simulated values.
    family : str or None
        The family of distributions that was assumed, if any.
    alpha : float
        The level of each test.
    assumptions : tuple of Finding
        The checks of that family on each sample. Only the exponential family is checked.
    findings : tuple of Finding
        The outcome of each method that applies.
    skipped : dict
        For each method that cannot be applied to these samples, the reason.
    notes : tuple of str
        Caveats on the findings.
    """

    n_reference: int
    n_simulation: int
    family: str | None
    alpha: float
    assumptions: tuple[Finding, ...]
    findings: tuple[Finding, ...]
    skipped: dict[str, str]
    notes: tuple[str, ...]


def compare_samples(
    reference: ArrayLike,
    simulation: ArrayLike,
    *,
    family: str | None = None,
    alpha: float = 0.05,
    noise: float = 0.0,
    tolerance: float | None = None,
    bounds: tuple[float, float] | None = None,
    spread_tolerance: float | None = None,
    spread_bounds: tuple[float, float] | None = None,
    random_seed: int = 0,
) -> Comparison:
    """Run every method that applies to a real sample and a simulated one.

    `smirnov_test`, `rank_sum_test`, `mood_test`, `runs_test` and `area_metric` always run, since
    they assume no family of distributions. No test treats the simulated sample's mean as exact.
    The p-values are not adjusted for multiple comparisons, so choose one test in advance.

    Parameters
    ----------
    reference, simulation : array_like
        The real values and the simulated ones.
    family : {"normal", "exponential", "uniform"}, optional
        The values' distribution. "normal" adds the t and z tests, and the others add their exact
        tests. Without a family, the t-test is shown, marked as assuming normal values.
    alpha : float, default 0.05
        The level of each test: the chance allowed for rejecting a model that is right.
    noise : float, default 0
        The standard deviation of the reference's measurement error. The exponential and uniform
        families do not take it.
    tolerance : float, optional
        An acceptable error in the mean. Adds `reliability_metric`, which must reach 1 − ``alpha``.
    bounds : (low, high), optional
        The values that the output could take. Adds `equality_test`.
    spread_tolerance : float, optional
        An acceptable error in the standard deviation.
    spread_bounds : (low, high), optional
        The values that the standard deviation could take. With the three arguments above, adds
        `interval_test`.
    random_seed : int, default 0
        The seed for simulated p-values.

    Returns
    -------
    Comparison
        The ``findings`` of each method, those that were ``skipped``, and ``notes``.

    Examples
    --------
    >>> from bayesval import static
    >>> real, simulated = [12, 35, 58, 110, 190], [95, 210, 340, 520, 780, 1300]
    >>> for finding in static.compare_samples(real, simulated, family="exponential").findings:
    ...     print(finding.method, finding.decision)
    exponential_test rejected
    ratio_test not rejected
    smirnov_test rejected
    rank_sum_test rejected
    mood_test not rejected
    runs_test not rejected
    area_metric rejected
    """
    x, y = (
        checks.require_sample(reference, "reference"),
        checks.require_sample(simulation, "simulation"),
    )
    alpha = checks.require_probability(alpha, "alpha")
    noise = checks.require_scalar(noise, "noise", minimum=0)
    if family not in (None, *_FAMILIES):
        raise InputError(f"family must be one of {', '.join(_FAMILIES)}; got {family!r}")
    if noise and family not in (None, "normal"):
        raise InputError(
            t"{Option('noise', noise)} cannot be used with {Option('family', family)}, whose tests "
            t"assume exact observations"
        )
    skipped: dict[str, str] = {}
    assumptions = tuple(_run_methods(_select_assumption_checks(x, y, family), skipped))
    methods = chain(
        _select_parametric_tests(x, y, family, noise, alpha),
        _select_distribution_free_tests(x, y, noise, alpha, checks.require_seed(random_seed)),
        _select_tolerance_tests(
            x, y, noise, alpha, tolerance, bounds, spread_tolerance, spread_bounds
        ),
    )
    is_family_rejected = any(check.decision == "rejected" for check in assumptions)
    findings = tuple(
        replace(finding, decision="unreliable")
        if is_family_rejected and finding.assumes == family
        else finding
        for finding in _run_methods(methods, skipped)
    )
    notes = tuple(_generate_notes(findings, is_family_rejected, alpha, noise))
    return Comparison(len(x), len(y), family, alpha, assumptions, findings, skipped, notes)


def _bind_method[**P](
    question: str,
    assumes: str | None,
    function: Callable[P, _MethodResult],
    *args: P.args,
    **kwargs: P.kwargs,
) -> _Method:
    return function.__name__, question, assumes, partial(function, *args, **kwargs)


def _select_assumption_checks(
    x: np.ndarray, y: np.ndarray, family: str | None
) -> Iterator[_Method]:
    if family == "exponential":
        for side, values in ("reference", x), ("simulation", y):
            checks.require_positive(values, f"{side} (exponential lifetimes)")
            yield _bind_method(side, None, failure_rate_test, values)


def _select_parametric_tests(
    x: np.ndarray, y: np.ndarray, family: str | None, noise: float, alpha: float
) -> Iterator[_Method]:
    match family:
        case "exponential":
            yield _bind_method("mean", family, exponential_test, x, y, alpha=alpha)
            yield _bind_method("longest life", family, ratio_test, x, y, alpha=alpha)
        case "uniform":
            yield _bind_method("ends", family, uniform_test, x, y, alpha=alpha)
        case _:
            yield _bind_method("mean", "normal", t_test, x, y, alpha=alpha)
            if family:
                yield _bind_method("mean", family, z_test, x, y, noise=noise, alpha=alpha)


def _select_distribution_free_tests(
    x: np.ndarray, y: np.ndarray, noise: float, alpha: float, random_seed: int
) -> Iterator[_Method]:
    # A separate stream keeps the noise independent of samples that were drawn from random_seed.
    y = y + np.random.default_rng([random_seed, 2]).normal(0, noise, len(y))
    for test, question in (
        (smirnov_test, "distribution"),
        (rank_sum_test, "location"),
        (mood_test, "scale"),
        (runs_test, "distribution"),
        (area_metric, "distribution"),
    ):
        yield _bind_method(question, None, test, x, y, alpha=alpha, random_seed=random_seed)


def _select_tolerance_tests(
    x: np.ndarray,
    y: np.ndarray,
    noise: float,
    alpha: float,
    tolerance: float | None,
    bounds: tuple[float, float] | None,
    spread_tolerance: float | None,
    spread_bounds: tuple[float, float] | None,
) -> Iterator[_Method]:
    """Validate each argument here, so that an invalid one raises instead of skipping its method."""
    if tolerance is not None:
        checks.require_positive(tolerance, "tolerance")
        yield _bind_method(
            "mean",
            "normal",
            reliability_metric,
            x,
            y,
            tolerance=tolerance,
            noise=noise,
            spread="observations" if np.ptp(x) else "model",
            threshold=1 - alpha,
        )
    if bounds is not None:
        checks.require_bounds(bounds, "bounds")
        yield _bind_method("distribution", None, equality_test, x, y, bounds=bounds, noise=noise)
    if spread_tolerance is None and spread_bounds is None:
        return
    if tolerance is None or bounds is None or spread_tolerance is None or spread_bounds is None:
        raise InputError(
            t"the interval test needs all of {Option('tolerance')}, {Option('bounds')}, "
            t"{Option('spread_tolerance')} and {Option('spread_bounds')}"
        )
    checks.require_positive(spread_tolerance, "spread_tolerance")
    checks.require_bounds(spread_bounds, "spread_bounds", allow_equal=True)
    yield _bind_method(
        "mean, spread",
        "normal",
        interval_test,
        x,
        y,
        tolerance=tolerance,
        bounds=bounds,
        spread_tolerance=spread_tolerance,
        spread_bounds=spread_bounds,
        noise=noise,
    )


def _run_methods(methods: Iterator[_Method], skipped: dict[str, str]) -> Iterator[Finding]:
    """Yield a finding for each method, or record its InputError in ``skipped``."""
    # list() validates all arguments before the first method runs.
    for name, question, assumes, method in list(methods):
        try:
            yield Finding(name, question, assumes, *_summarize_result(method()))
        except InputError as error:
            skipped[name] = str(error)


def _summarize_result(result: _MethodResult) -> tuple[float, float | None, str]:
    """Return the statistic, p-value and decision of a `Finding`."""
    if isinstance(result, BayesFactor):
        decision = "not supported" if result.rejected else "supported"
        return float(result.log_bayes_factor), None, decision
    if isinstance(result, Reliability):
        return float(result.reliability), None, "not met" if result.rejected else "met"
    decision = "rejected" if result.rejected else "not rejected"
    return (
        float(result.statistic),
        float(result.p_value),
        decision if result.can_reject else "cannot reject",
    )


def _generate_notes(
    findings: tuple[Finding, ...], is_family_rejected: bool, alpha: float, noise: float
) -> Iterator[str]:
    if is_family_rejected:
        yield (
            "The failure rate is not constant at the 0.1 level, so the exponential tests' p-values "
            "cannot be trusted. Read the distribution-free tests instead."
        )
    if names := [finding.method for finding in findings if finding.decision == "cannot reject"]:
        yield (
            f"The samples are too small, or too tied, for {', '.join(names)} ever to reject at "
            f"the {alpha:g} level, however wrong the simulation is."
        )
    if noise:
        yield "For the distribution-free tests, random noise was added to the simulated values."
    if any(finding.decision in ("supported", "not supported") for finding in findings):
        yield (
            "A Bayesian test's statistic is its log Bayes factor. Supported means only that the "
            "simulation beats a flat guess within the bounds. Wider bounds make that easier."
        )
    yield (
        "Not rejected does not mean valid. Choose one test beforehand: the more you read, the "
        "likelier a false alarm."
    )
