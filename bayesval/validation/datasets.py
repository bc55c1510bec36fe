"""Results as xarray objects, in the user's units."""

import xarray as xr

from bayesval.credibility.consistency import SCORE_COMPONENTS
from bayesval.credibility.log_likelihood import compute_log_marginal_likelihood
from bayesval.credibility.score import CredibilityScore
from bayesval.credibility.segmented.mcmc import FIT_DIMS, get_fit_coords
from bayesval.data.aligned_data import SIDES, AlignedData
from bayesval.validation.analysis import Analysis

BAND_NAMES = ("mean", "lower", "upper")


def build_segment_dataset(score: CredibilityScore) -> xr.Dataset:
    """Return the score, its components and the hyperparameters, by segment."""
    data, (start, end) = score.data, score.segment_gp.get_time_bounds(score.data.time)
    scores = {"credibility": score.segment_scores} | {
        name: score.components[..., index] for index, name in enumerate(SCORE_COMPONENTS)
    }
    fit_values = score.segment_gp.to_user_units(score.fit.theta, data.time, score.fit)
    fit_values["log_marginal_likelihood"] = compute_log_marginal_likelihood(score)
    return xr.Dataset(
        {name: (FIT_DIMS[1:], values.copy()) for name, values in scores.items()}
        | {name: (FIT_DIMS, values) for name, values in fit_values.items()},
        get_fit_coords(data, score.segment_gp)
        | {
            "start": ("segment", start, get_unit_attributes(data.time_unit)),
            "end": ("segment", end, get_unit_attributes(data.time_unit)),
            "weight": ("segment", score.weights.segments.copy()),
        },
    )


def build_curve_dataset(score: CredibilityScore) -> xr.Dataset:
    """Return the fitted means, and the bands that were scored."""
    data, dims = score.data, ("side", "time", "channel")
    attributes = get_unit_attributes(data.units[0] if len(set(data.units)) == 1 else "")
    return xr.Dataset(
        {
            name: (dims, values.copy(), attributes)
            for name, values in zip(BAND_NAMES, score.bands, strict=True)
        },
        {"side": list(SIDES), "unit": ("channel", list(data.units))} | get_curve_coords(data),
        {"band": score.options.band},
    )


def build_error_dataset(analysis: Analysis) -> xr.Dataset:
    """Return the comparison error and its uncertainties."""
    return xr.Dataset(
        {
            name: (("time", "channel"), values.copy())
            for name, values in analysis.error_budget.items()
        },
        get_curve_coords(analysis.data),
    )


def build_observed_dataset(data: AlignedData) -> xr.Dataset:
    """Return the aligned runs of both sides."""
    sides = dict(zip(SIDES, (data.reference, data.simulation), strict=True))
    return xr.Dataset(
        {
            side: ((f"{side}_run", "time", "channel"), runs.values.copy())
            for side, runs in sides.items()
        },
        {f"{side}_run": list(runs.names) for side, runs in sides.items()} | get_curve_coords(data),
    )


def get_curve_coords(data: AlignedData) -> dict[str, object]:
    """Return the coordinates of the time and channel dimensions."""
    attrs = {"long_name": data.time_name} | get_unit_attributes(data.time_unit)
    return {"time": ("time", data.time, attrs), "channel": list(data.channels)}


def get_unit_attributes(unit: str) -> dict[str, str]:
    """Return the CF ``units`` attribute, or no attribute if ``unit`` is empty."""
    return {"units": unit} if unit else {}
