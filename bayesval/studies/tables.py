"""A study's results as tables: means over the replications, with their Monte Carlo errors."""

import pandas as pd
import xarray as xr

from bayesval.arguments import require_between
from bayesval.errors import InputError
from bayesval.studies.interface import ALPHA

_CELL_DIMS = "metric", "scenario", "runs", "replication"
_CONTINUOUS_MEASURES = "score", "width", "bias"  # every other measure is a rate


def rate_table(study: xr.Dataset, *, alpha: float = ALPHA) -> pd.DataFrame:
    """Tabulate each method's mean score, and how often it rejects, accepts and decides.

    Parameters
    ----------
    study : xarray.Dataset
        The result of `run_study`, or a selection such as ``study.sel(scenario="biased")``.
    alpha : float, default 0.05
        A p-value at or below this counts as ``rejected``.

    Returns
    -------
    pandas.DataFrame
        A row for each method, scenario and number of runs. The columns are the mean ``score``, and
        the rates ``rejected`` and ``accepted``. Verdicts add the rates ``valid``, ``invalid``,
        ``inconclusive`` and ``wrong``. Each has its Monte Carlo standard error in a column that
        ends in ``_se``. Replications that ``failed`` are excluded from all of them.

    Examples
    --------
    >>> from bayesval import studies
    >>> methods = {"theil": studies.METHODS["theil"]}
    >>> scenarios = {"biased": studies.discrepancy("bias", 5)}
    >>> study = studies.run_study(methods, scenarios, runs=[3, 5], replications=5, workers=1)
    >>> studies.rate_table(study).loc[("theil", "biased", 5), "rejected"].item()
    1.0
    """
    require_between("alpha", alpha, 0, 1)
    study = _restore_dims(study, _CELL_DIMS)
    measures = {
        "score": study["score"],
        "rejected": (study["p_value"] <= alpha).where(study["p_value"].notnull()),
        "accepted": study["accepted"],
    }
    if "decision" in study:
        decision, meets = study["decision"], study["meets"]
        for name in "valid", "invalid", "inconclusive":
            measures[name] = (decision == name).where(decision != "")
        measures["wrong"] = measures["invalid"].where(
            meets == 1, measures["valid"].where(meets == 0)
        )
    available_measures = {name: values for name, values in measures.items() if values.count()}
    return _to_dataframe(
        _summarise_measures(available_measures) | _count_replications(study, study["error"] == ""),
        _CELL_DIMS,
    )


def coverage_table(study: xr.Dataset) -> pd.DataFrame:
    """Tabulate how often the intervals of each `Validation` contain the true value.

    Parameters
    ----------
    study : xarray.Dataset
        The result of `run_study`, or a selection such as ``study.sel(scenario="biased")``.

    Returns
    -------
    pandas.DataFrame
        A row for each method, scenario, number of runs and quantity. The columns are the
        ``truth``, the proportion of intervals that contain it (``coverage``), their mean ``width``,
        and the estimate's ``bias``. The last three have their Monte Carlo standard errors in
        columns that end in ``_se``. ``replications`` counts those that gave an interval.

    Examples
    --------
    >>> from bayesval import studies
    >>> methods = {"bayesval": studies.Validation("bias")}
    >>> scenarios = {"biased": studies.discrepancy("bias", 2)}
    >>> study = studies.run_study(methods, scenarios, runs=[5], replications=3, workers=1)
    >>> studies.coverage_table(study)["truth"].round(2).tolist()
    [0.2]
    """
    if isinstance(study, xr.Dataset) and "covered" not in study:
        raise InputError("study has no intervals: include a Validation in the methods of run_study")
    study = _restore_dims(study, dims := (*_CELL_DIMS, "quantity"))
    measures = {
        "coverage": study["covered"],
        "width": study["high"] - study["low"],
        "bias": study["value"] - study["truth"],
    }
    columns = {"truth": compute_mean_and_standard_error(study["truth"])[0]} | _summarise_measures(
        measures
    )
    table = _to_dataframe(columns | _count_replications(study, study["low"].notnull()), dims)
    # Rows whose replications all failed are retained, to show the failure.
    failed = (study["error"] != "").all("replication") & study["prob"].notnull()
    is_retained = study["value"].notnull().any("replication") | failed
    return table[_to_dataframe({"is_retained": is_retained}, dims)["is_retained"]]


def compute_mean_and_standard_error(
    values: xr.DataArray, *, is_rate: bool = False
) -> tuple[xr.DataArray, xr.DataArray]:
    """Return the mean over the replications that have a value, and its standard error."""
    count = values.count("replication")
    mean = values.sum("replication") / count.where(count > 0)
    if is_rate:
        # A rate of 0 or 1 is not exact: use the standard error after one more, opposite outcome.
        clipped_rate = mean.clip(1 / (count + 1), count / (count + 1))
        return mean, (clipped_rate * (1 - clipped_rate) / count) ** 0.5
    sum_of_squares = ((values - mean) ** 2).sum("replication")
    return mean, (sum_of_squares / (count - 1).where(count > 1) / count) ** 0.5


def _restore_dims(study: object, dims: tuple[str, ...]) -> xr.Dataset:
    """Validate ``study``, and restore the dimensions that a selection dropped."""
    if not (isinstance(study, xr.Dataset) and "error" in study and set(dims) <= set(study.coords)):
        raise InputError("study must be the dataset that run_study returned, or a selection of it")
    return study.expand_dims([name for name in dims if name not in study.dims])


def _summarise_measures(measures: dict[str, xr.DataArray]) -> dict[str, xr.DataArray]:
    columns = {}
    for name, values in measures.items():
        columns[name], columns[f"{name}_se"] = compute_mean_and_standard_error(
            values, is_rate=name not in _CONTINUOUS_MEASURES
        )
    return columns


def _count_replications(study: xr.Dataset, has_result: xr.DataArray) -> dict[str, xr.DataArray]:
    masks = {"replications": has_result, "failed": study["error"] != ""}
    if "converged" in study and (study["converged"] == 0).any():
        masks["unconverged"] = study["converged"] == 0
    return {name: mask.sum("replication") for name, mask in masks.items()}


def _to_dataframe(columns: dict[str, xr.DataArray], dims: tuple[str, ...]) -> pd.DataFrame:
    index_names = [name for name in dims if name != "replication"]
    dataset = xr.Dataset({name: values.reset_coords(drop=True) for name, values in columns.items()})
    return dataset.to_dataframe(index_names).rename_axis(index={"metric": "method"})
