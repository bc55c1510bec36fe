"""The README's figure: one prediction of burning PMMA against three tests.

Run ``python -m studies.readme_figure PATH``, where PATH is a clone of MaCFP/matl-db.
"""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

import bayesval as bv
from studies.output import COLOURS, write_figure

REFERENCE = "Validation_Data/NIST*/*q50_MLR*.csv"
SIMULATION = "Validation_Results/NIST-StMU-FSRI/*q50_MLR*.csv"
SPAN = 0, 300  # seconds before the specimens burn out
UNIT = "g/m²/s"


def plot_prediction(matl_db: Path) -> Figure:
    """Plot both sides' runs, and shade the time range of the diagnosis's largest cause."""
    pmma_directory = matl_db / "PMMA"
    result = bv.validate(pmma_directory / REFERENCE, pmma_directory / SIMULATION, span=SPAN)
    data, error = result.campaign, result.metric("rms_error")
    cause = result.diagnosis().causes[0]
    assert cause.between is not None
    start, end = cause.between
    low, high = error.interval(0.9)

    figure = Figure(figsize=(6.4, 2.9), layout="constrained")
    axes = figure.subplots()
    axes.axvspan(start, end, color="0.92")
    axes.text(
        (start + end) / 2, 29, f"{cause.share:.0%} of the\nsquared error", ha="center", va="top"
    )
    reference_lines = axes.plot(data.time, data.reference.values[..., 0].T, c=COLOURS[0], lw=0.8)
    simulation_lines = axes.plot(
        data.time, data.simulation.values[..., 0].T, "--", c=COLOURS[2], lw=1.2
    )
    labels = [f"{len(reference_lines)} tests", f"{len(simulation_lines)} simulations"]
    axes.legend([reference_lines[0], simulation_lines[0]], labels, loc="lower right", frameon=False)
    axes.set(xlabel="Time (s)", ylabel=f"Mass loss rate ({UNIT})", xlim=SPAN, ylim=(0, 31))
    title = f"The model is off by {error.value:.1f} {UNIT} (90% interval {low:.1f} to {high:.1f})"
    axes.set_title(title, loc="left", fontsize="medium")
    axes.spines[["top", "right"]].set_visible(False)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("matl_db", type=Path, help="a clone of MaCFP/matl-db")
    figures_directory = Path(__file__).parents[1] / "docs" / "figures"
    write_figure(plot_prediction(parser.parse_args().matl_db), figures_directory, "readme")
