"""The built-in metrics. Each entry gets an interval, a test, a ranking and a row in reports."""

from bayesval.metrics import area, distortion, errors, iso18571, mean_curves, peaks, scatter
from bayesval.metrics.interface import Metric

METRICS = {
    metric.name: metric
    for metric in (
        Metric("rms_error", errors.compute_rms_error, interval_method="norm"),
        Metric("skill", errors.compute_skill, unit="none", ideal_value=1, interval_method="skill"),
        Metric("max_error", errors.compute_max_error, interval_method="maximum"),
        Metric("bias", errors.compute_bias, is_signed=True),
        Metric(
            "gain",
            distortion.compute_gain,
            unit="none",
            max_draws=512,
            is_signed=True,
            requires_variation=True,
        ),
        Metric(
            "delay",
            distortion.compute_delay,
            unit="time",
            max_draws=512,
            is_signed=True,
            requires_variation=True,
        ),
        Metric("peak_error", peaks.compute_peak_error, is_signed=True),
        Metric(
            "peak_delay",
            peaks.compute_peak_delay,
            unit="time",
            is_signed=True,
            requires_variation=True,
        ),
        Metric(
            "integral_error", errors.compute_integral_error, unit="output × time", is_signed=True
        ),
        Metric(
            "spread_ratio",
            scatter.compute_spread_ratio,
            unit="ratio",
            ideal_value=1,
            input_kind="scatter",
            is_signed=True,
        ),
        Metric(
            "noise_ratio",
            scatter.compute_noise_ratio,
            unit="ratio",
            ideal_value=1,
            input_kind="scatter",
            is_signed=True,
        ),
        Metric(
            "area",
            area.compute_area,
            input_kind="runs",
            population_function=area.compute_normal_area,
        ),
        Metric(
            "sprague_geers",
            mean_curves.compute_sprague_geers,
            unit="none",
            parts_function=mean_curves.compute_sprague_geers_components,
        ),
        Metric(
            "iso18571",
            iso18571.compute_iso18571,
            unit="none",
            ideal_value=1,
            max_draws=200,
            parts_function=iso18571.compute_iso18571_components,
            grade_function=iso18571.get_grade,
        ),
        Metric("theil", mean_curves.compute_theil, unit="none", is_default=False),
        Metric("grey", mean_curves.compute_grey, unit="none", ideal_value=1, is_default=False),
    )
}
