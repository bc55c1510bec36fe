"""Sample size calculations: before any data, and after an inconclusive verdict."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bayesval.inference.curve_equivalence import (
    ChannelEquivalenceTest,
    ScatterSource,
    ToleranceBand,
    iter_channel_tests,
)
from bayesval.inference.decision_forecast import (
    DecisionForecast,
    MeanForecast,
    find_additional_runs,
    find_minimum_count,
)
from bayesval.posterior.scatter import (
    POOLING_DEGREES_OF_FREEDOM,
    POOLING_WIDTH,
    RunScatter,
    compute_moving_average,
    compute_skewness_correction,
    compute_t_critical_value,
    divide_or_zero,
)
from bayesval.posterior.uncertainty import StatedUncertainty

type ProbableDecision = Literal["valid", "invalid"]
type LimitingFactor = Literal[
    "few runs",
    "timing scatter",
    "the stated uncertainty",
    "the simulation's runs",
    "no scatter known",
]
_TARGET_PROBABILITY = 0.8  # of a decision after the additional runs
_DRAW_COUNT = 200
_MAX_TIME_COUNT = 200  # the forecast uses only the times that are closest to a decision boundary
_EFFECTIVE_TEST_COUNT = 25  # approximate number of independent tests in the scan for "invalid"
_EFFECTIVE_TIME_COUNT = 25  # independent values assumed in autocorrelated scatter, without data
_CANDIDATE_COUNTS = np.unique(np.geomspace(1, 10_000, 42).round().astype(int)).tolist()


@dataclass(frozen=True)
class SampleSizeForecast:
    """The additional runs that an inconclusive test needs.

    Attributes:
        leans: The decision if the denoised observed difference were the true difference.
        limited_by: The largest source of uncertainty.
        runs: The additional reference runs for a probable decision. None if no count reaches the
            target probability, or if the variance is unknown.
        probability: The probability of a decision after those runs, or after the largest count.
        runs_each: The additional runs per side for a probable decision, if reference runs alone
            are insufficient and the simulation is replicated.
    """

    leans: ProbableDecision
    limited_by: LimitingFactor
    runs_needed: int | None
    probability: float
    runs_each: int | None = None

    @property
    def is_futile(self) -> bool:
        """Whether the probability of a decision is below 0.5 for any number of reference runs."""
        return self.probability < 0.5 and self.limited_by != "no scatter known"


def forecast_sample_size(
    reference: np.ndarray,
    simulation: np.ndarray,
    time: np.ndarray,
    band: ToleranceBand,
    uncertainty: StatedUncertainty,
    alpha_valid: float,
    alpha_invalid: float,
    fit_posteriors: ScatterSource | None = None,
) -> SampleSizeForecast:
    """Forecast an inconclusive tolerance test from predictive draws of the mean difference."""
    all_tests = iter_channel_tests(reference, simulation, time, band, uncertainty, fit_posteriors)
    tests = [test for test in all_tests if test.is_tested.any()]
    if uncertainty.is_total or any(test.variance_unknown[test.is_tested].any() for test in tests):
        is_exceeded = any((test.compute_excess(test.difference) > 0).any() for test in tests)
        return SampleSizeForecast(
            leans="invalid" if is_exceeded else "valid",
            limited_by="the stated uncertainty" if uncertainty.is_total else "no scatter known",
            runs_needed=None,
            probability=0.0,
        )
    channels = [_ChannelForecast(test, alpha_valid, alpha_invalid / len(tests)) for test in tests]
    leans: ProbableDecision = (
        "invalid" if any(channel.is_exceeded for channel in channels) else "valid"
    )
    critical = max(channels, key=lambda channel: channel.criticality[leans].max())
    runs_needed, probability, runs_each = find_additional_runs(
        [channel.decisions for channel in channels], _CANDIDATE_COUNTS, _TARGET_PROBABILITY
    )
    limited_by = critical.find_limiting_factor(leans, ignore_reference=runs_needed is None)
    return SampleSizeForecast(leans, limited_by, runs_needed, probability, runs_each)


class _ChannelForecast:
    """The forecast of one channel's tolerance test, at its most critical times."""

    def __init__(
        self, test: ChannelEquivalenceTest, alpha_valid: float, alpha_invalid: float
    ) -> None:
        self.test = test
        scatters = test.reference_scatter, test.simulation_scatter
        noise_variances = [
            scatter.standard_error**2 * (1 - scatter.correlated_fraction) for scatter in scatters
        ]
        total_noise_variance = noise_variances[0] + noise_variances[1]
        # More runs average out the noise in the mean, but not a spike above 4 standard errors.
        noise = test.difference - compute_moving_average(test.difference, 9)
        noise *= noise**2 < 16 * total_noise_variance
        self.is_exceeded = bool((test.compute_excess(test.difference - noise) > 0).any())

        standard_error = np.sqrt(
            sum(scatter.standard_error**2 for scatter in scatters) + test.systematic_uncertainty**2
        )
        excess = test.compute_excess(test.difference)
        # Dividing by the scale makes channels with different units comparable.
        scale = np.abs(excess[test.is_tested]).max() + standard_error.max() or 1
        self.criticality = {
            "valid": (excess + 3 * standard_error) / scale,
            "invalid": excess / np.maximum(standard_error, 1e-9 * scale),
        }
        indices = np.unique(
            [np.argsort(scores)[-_MAX_TIME_COUNT // 2 :] for scores in self.criticality.values()]
        )
        rng = np.random.default_rng(test.channel_index)
        sides = [
            MeanForecast(
                run_count=scatter.run_count,
                degrees_of_freedom=scatter.degrees_of_freedom[indices],
                variance=scatter.standard_error[indices] ** 2,
                correlated_fraction=scatter.correlated_fraction[indices],
                basis=_compute_error_basis(scatter, indices),
                observed_noise=(noise * divide_or_zero(variance, total_noise_variance))[indices],
                gain=gain,
                draw_count=_DRAW_COUNT,
                rng=rng,
            )
            for scatter, variance, gain in zip(
                scatters, noise_variances, (test.tolerance_gain[indices], 1.0), strict=True
            )
        ]
        self.decisions = DecisionForecast(
            sides,
            lambda shift: test.compute_excess(test.difference[indices] + shift, indices),
            test.systematic_uncertainty[indices],
            alpha_valid,
            alpha_invalid / 2 / _EFFECTIVE_TEST_COUNT,
        )

    def find_limiting_factor(
        self, leans: ProbableDecision, ignore_reference: bool
    ) -> LimitingFactor:
        """Return the largest source of uncertainty at the most critical time."""
        test, index = self.test, int(self.criticality[leans].argmax())
        standard_errors: dict[LimitingFactor, float] = {
            "timing scatter" if _is_timing_scatter(test, index) else "few runs": (
                0 if ignore_reference else test.reference_scatter.standard_error[index]
            ),
            "the stated uncertainty": test.systematic_uncertainty[index],
            "the simulation's runs": test.simulation_scatter.standard_error[index],
        }
        return max(standard_errors, key=standard_errors.__getitem__)


def _compute_error_basis(scatter: RunScatter, time_indices: np.ndarray) -> np.ndarray:
    """Return the smoothed residuals, normalised at each time. One run gives a constant offset."""
    if scatter.run_count == 1:
        return np.ones((1, 1))
    residuals = compute_moving_average(scatter.residuals, 3)[:, time_indices]
    return divide_or_zero(residuals, np.linalg.norm(residuals, axis=0))


def _is_timing_scatter(test: ChannelEquivalenceTest, time_index: int) -> bool:
    """Return whether the variance peaks at ``time_index``, and time shifts explain most of it."""
    variance = test.reference_scatter.variance
    if variance[time_index] <= 4 * np.median(variance):
        return False
    in_peak = variance >= variance[time_index] / 2
    slope = np.gradient(compute_moving_average(test.reference_mean, 5), test.time)[in_peak]
    residuals = test.reference_scatter.residuals[:, in_peak]
    return bool(((residuals @ slope) ** 2).sum() > (slope @ slope) * (residuals**2).sum() / 2)


def compute_required_run_count(
    repeatability: float,
    tolerance: float,
    expected_error: float = 0.0,
    systematic_uncertainty: float = 0.0,
    times: int = 100,
    alpha: float = 0.05,
    power: float = 0.8,
) -> int | None:
    """Return the reference runs for "valid" with probability ``power``, or None if none suffice.

    The simulation is deterministic, with a constant ``expected_error``. The count holds both for
    autocorrelated scatter and for ``times`` independent errors per run. It is at least 2, because
    the variance is estimated from the runs.
    """
    from scipy.special import chdtri, ndtr, ndtri

    nodes = np.linspace(-6, 6, 97)  # of a quadrature over the standard normal distribution
    weights = np.exp(-(nodes**2) / 2) / np.exp(-(nodes**2) / 2).sum()
    offset = (expected_error + systematic_uncertainty * nodes)[:, None]

    def compute_power(run_count: int) -> float:
        degrees = run_count - 1
        standard_error = max(repeatability, 1e-12 * tolerance) / np.sqrt(run_count)
        variance_ratio = chdtri(degrees, ndtr(nodes)) / degrees  # sample variance / true variance
        correlated_quantile, noise_quantile = compute_t_critical_value(
            np.array([degrees, degrees * POOLING_WIDTH]), alpha
        )
        correlated_quantile += 1.5 * compute_skewness_correction(
            np.array(run_count > 3) / np.sqrt(run_count), run_count, alpha
        )
        # The correlated fraction that sampling error produces in white noise.
        fraction = 1 / np.sqrt(POOLING_WIDTH * degrees) if times >= POOLING_WIDTH else 1
        pooled_ratio = np.maximum(
            fraction * variance_ratio + 1 - fraction,
            variance_ratio * degrees / (degrees + POOLING_DEGREES_OF_FREEDOM),
        )
        powers: list[float] = []
        for quantile, ratio, test_count in (
            (correlated_quantile, variance_ratio, min(times, _EFFECTIVE_TIME_COUNT)),
            (fraction * correlated_quantile + (1 - fraction) * noise_quantile, pooled_ratio, times),
        ):
            margin = np.hypot(
                quantile * standard_error * np.sqrt(ratio), ndtri(alpha) * systematic_uncertainty
            )
            bound = np.maximum(tolerance - margin, 0)
            pass_probability = (
                ndtr((bound - offset) / standard_error) - ndtr((-bound - offset) / standard_error)
            ) @ weights
            powers.append(pass_probability**test_count @ weights)
        return min(powers)

    return find_minimum_count(range(2, 1_000_000), power, compute_power)
