"""Writers and shared styles for the studies' tables and figures."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from bayesval.studies.figures import COLOURS as COLOURS
from bayesval.studies.figures import MARKERS as MARKERS


def write_table(frame: pd.DataFrame, output_directory: Path, name: str) -> None:
    """Write ``name``.csv in full precision. A named index is kept."""
    frame = frame.reset_index(drop=not any(frame.index.names))
    output_directory.mkdir(parents=True, exist_ok=True)
    frame.to_csv(output_directory / f"{name}.csv", index=False)


def write_figure(figure: Figure, output_directory: Path, name: str) -> None:
    """Write ``name``.png."""
    output_directory.mkdir(parents=True, exist_ok=True)
    figure.savefig(output_directory / f"{name}.png", dpi=110, bbox_inches="tight")
