"""The types that can specify the runs of one side."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from numpy.typing import ArrayLike

    from bayesval.data.runs import Runs

type StrPath = str | PathLike[str]

type PathSource = StrPath | Iterable[StrPath]
"""Files, directories or glob patterns."""

type TimedData = pd.DataFrame | pd.Series | xr.DataArray | xr.Dataset | tuple[ArrayLike, ArrayLike]
"""A pandas or xarray object, or a (time, value) pair."""

type RunSource = (
    PathSource
    | Runs
    | ArrayLike
    | TimedData
    | Iterable[Runs | TimedData]
    | Mapping[str, ArrayLike | TimedData]
)
"""Any input that specifies the runs of one side."""
