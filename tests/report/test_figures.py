import pickle
import subprocess
import sys
from io import BytesIO

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure

import bayesval as bv
from bayesval.report.downsampling import BIN_COUNT, downsample_band, downsample_lines
from bayesval.report.labels import format_percent, set_label

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


def get_legend_labels(figure):
    return [text.get_text().replace("\n", " ") for text in figure.axes[0].get_legend().get_texts()]


def get_area_vertices(figure, label):
    """Return the vertices of the filled area whose legend entry is ``label``."""
    [ax] = figure.axes
    colour = ax.get_legend().legend_handles[get_legend_labels(figure).index(label)].get_facecolor()
    [area] = [c for c in ax.collections if np.array_equal(c.get_facecolor()[:1], [colour])]
    return np.concatenate([path.vertices for path in area.get_paths()])


@pytest.fixture(params=["bands", "difference", "segments", "distribution", "ranking"])
def plot(request, result, ranking):
    arguments = {"difference": (result, result.verdict(0.3)), "ranking": (ranking,)}
    function = getattr(bv.report, f"plot_{request.param}")
    return lambda **options: function(*arguments.get(request.param, (result,)), **options)


def test_legend_is_inside_figure_and_below_axis_label(plot):
    figure = plot()
    assert figure._repr_png_().startswith(b"\x89PNG")
    [ax] = figure.axes
    legend_box = ax.get_legend().get_window_extent()
    assert legend_box.y1 <= ax.xaxis.label.get_window_extent().y0
    assert figure.bbox.contains(*legend_box.p0)
    assert figure.bbox.contains(*legend_box.p1)


def test_plot_uses_given_axes_and_preserves_rc_params(plot):
    original_rc_params = dict.copy(mpl.rcParams)
    figure = Figure()
    left, right = figure.subfigures(1, 1).subplots(1, 2)
    assert plot(ax=right) is figure
    assert right.has_data()
    assert not left.has_data()
    assert dict.copy(mpl.rcParams) == original_rc_params


def test_plot_bands_shows_runs_and_overlap_in_data_units(result):
    figure = bv.report.plot_bands(result)
    [ax] = figure.axes
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("time [s]", "force [kN]")
    runs = np.array(ax.collections[0].get_segments())
    np.testing.assert_array_equal(runs[..., 1], result.campaign.reference.values[..., 0])

    time, value = get_area_vertices(figure, "overlap").T
    assert not ((time > 3.05) & (time < 3.85)).any()
    curves = result.curves.isel(channel=0).sel(time=time)
    assert (value >= curves["lower"].max("side")).all()
    assert (value <= curves["upper"].min("side")).all()


def test_centred_bands_subtract_reference_mean(result):
    reference, simulation = bv.report.plot_bands(result, centred=True).axes[0].lines
    assert not reference.get_ydata().any()
    np.testing.assert_allclose(simulation.get_ydata(), result.curves["mean"].diff("side").squeeze())


def test_plot_difference_shows_failure_interval_and_tolerance(result):
    verdict = result.verdict(0.3, alpha=0.025)
    figure = bv.report.plot_difference(result, verdict)
    assert set(get_area_vertices(figure, "shown beyond the tolerance")[:, 0].round(9)) == {3.0, 3.9}
    assert (
        get_area_vertices(figure, "95% interval")[:, 1].max()
        == (verdict.difference + verdict.margin).max()
    )
    tolerance_lines = [line for line in figure.axes[0].lines if line.get_linestyle() == "--"]
    assert [set(line.get_ydata()) for line in tolerance_lines] == [{-0.3}, {0.3}]
    # The evidence for "invalid" is a window whose error bar lies outside the tolerance.
    bars = figure.axes[0].containers[0].lines[2][1].get_segments()
    assert max(bar[:, 1].min() for bar in bars) > 0.3


def test_segment_scores_average_to_credibility(make_runs):
    sides = [make_runs(3, seed=seed, bias=[0, seed], channels="ab") for seed in (0, 1)]
    result = bv.validate(*sides, channel_weights=[1, 3])
    for channel, score in (None, result.credibility), ("b", result.channels["b"]):
        line = bv.report.plot_segments(result, channel).axes[0].lines[-1]
        assert list(line.get_xdata()) == [0, 5, 5, 9.9]
        assert line.get_ydata().mean() == pytest.approx(score)


def test_batched_segment_intervals_equal_quantiles_of_tree_draws(make_runs):
    # 60 segments × 20,000 draws exceeds the batch size of compute_segment_profile.
    runs = (make_runs(3, seed=seed, time=np.arange(300) / 30) for seed in (0, 1))
    result = bv.validate(*runs, window=5, draws=5000)
    assert (result.draws.size, result.segments.sizes["segment"]) == (20_000, 60)
    draws = result.tree["posterior"]["segment_credibility"].squeeze("channel")
    expected = draws.quantile([0.05, 0.95], ["chain", "draw"])
    np.testing.assert_allclose(result.analysis.score.compute_segment_profile(0)[2], expected)


def test_plot_distribution_omits_at_most_two_percent_of_draws(result):
    draws, permutation_null = bv.report.plot_distribution(result).axes[0].patches
    assert draws.get_data().values.sum() >= 98
    assert permutation_null.get_data().values.sum() == pytest.approx(100)


def test_plot_ranking_has_best_model_on_top_and_literal_names(ranking, unusual_names):
    figure = pickle.loads(pickle.dumps(bv.report.plot_ranking(ranking)))
    figure.savefig(BytesIO())
    [ax] = figure.axes
    assert ax.yaxis_inverted()
    assert list(ax.lines[0].get_xdata()) == list(ranking.table["skill"])
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert labels[2] == unusual_names[2]
    assert labels[4] == "thermocouple th…thermocouple 7"


def test_legend_keeps_name_with_leading_underscore(ranking, unusual_names):
    figure = bv.report.plot_bands(ranking.results[unusual_names[3]])
    figure.savefig(BytesIO())
    assert get_legend_labels(figure)[2].startswith("_")
    assert get_legend_labels(figure)[2].endswith("95% band")


def test_default_channel_is_worst_channel(multichannel_result, unusual_names):
    assert bv.report.plot_bands(multichannel_result).axes[0].get_ylabel().startswith("<b>bold</b>")
    verdict = multichannel_result.verdict(
        dict.fromkeys(unusual_names, 9) | {unusual_names[2]: 0.01}
    )
    figure = bv.report.plot_difference(multichannel_result, verdict)
    figure.savefig(BytesIO())
    assert figure.axes[0].get_ylabel().split() == f"difference in {unusual_names[2]} [kN]".split()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("x" * 99 + "7", "xxxxxxx…xxxxxx7 [kN]"),
        ("a\tb\x1b", r"a b\x1b [kN]"),
        ("\U00018cd5", r"\U00018cd5 [kN]"),  # Khitan, which few fonts have
        ("\U0001d400", "\U0001d400 [kN]"),  # in a bundled fallback font only
    ],
)
def test_label_keeps_unit_and_renders_without_warnings(name, expected):
    figure = Figure()
    set_label(text := figure.text(0, 0, ""), name, "kN", width=20)
    figure.savefig(BytesIO())
    assert text.get_text() == expected


def test_format_percent_does_not_round_to_100():
    assert [format_percent(p) for p in (0.95, 0.999, 1 - 2 * 0.05)] == ["95%", "99.9%", "90%"]


def test_legend_explains_missing_intervals_for_single_runs(make_runs):
    result = bv.validate(make_runs(1, seed=0), make_runs(1, seed=1))
    assert get_legend_labels(bv.report.plot_distribution(result))[1].startswith("no draws")
    assert get_legend_labels(bv.report.plot_segments(result))[0] == "score"
    assert get_legend_labels(bv.report.plot_difference(result, result.verdict(1)))[1].startswith(
        "no interval"
    )


def test_epoch_times_are_unshifted_and_have_distinct_ticks(make_runs):
    time = 1.7e9 + np.arange(100) / 10
    result = bv.validate(*(make_runs(2, seed=seed, time=time) for seed in (0, 1)))
    figure = bv.report.plot_bands(result)
    figure.draw_without_rendering()
    ticks = [label.get_text() for label in figure.axes[0].get_xticklabels()]
    assert figure.axes[0].get_xlim() == (time[0], time[-1])
    assert len(set(ticks)) == len(ticks)


def test_downsample_lines_preserves_spikes_on_uneven_grid():
    time = np.geomspace(1, 1000, 100_000)
    values = np.zeros((2, len(time)))
    values[0, 1234], values[1, -2] = 5, -7
    bin_times, lines = downsample_lines(time, values)
    assert len(bin_times) <= 2 * BIN_COUNT
    assert (bin_times[0], bin_times[-1], lines[0].max(), lines[1].min()) == (1, 1000, 5, -7)
    assert bin_times[[lines[0].argmax(), lines[1].argmin()]] == pytest.approx(
        time[[1234, -2]], abs=1
    )


def test_long_record_is_plotted_as_range_that_includes_spike():
    runs = np.random.default_rng(0).normal(size=(3, 4000))
    runs[1, 1234] = 50
    figure = bv.report.plot_bands(bv.validate(runs, np.zeros(4000)))
    minimum_line, maximum_line = figure.axes[0].collections[0].get_segments()
    assert len(maximum_line) <= 2 * BIN_COUNT
    assert (minimum_line[:, 1].min(), maximum_line[:, 1].max()) == (runs.min(), 50)
    assert figure.axes[0].get_ylim()[1] > 50
    assert "range of 3 reference runs" in get_legend_labels(figure)


def test_downsample_band_contains_input_and_preserves_gaps():
    time = np.arange(10_000.0)
    lower = np.random.default_rng(0).normal(size=len(time))
    lower[5000:6000] = np.nan
    bin_times, low, high = downsample_band(time, lower, lower + 1)
    assert not (np.interp(time, bin_times, low) > lower).any()
    assert not (np.interp(time, bin_times, high) < lower + 1).any()
    assert np.isnan(low[(bin_times > 5010) & (bin_times < 5990)]).all()


def test_invalid_argument_raises_error_that_names_it(result, ranking, make_runs):
    other_result = bv.validate(make_runs(2, seed=5), make_runs(2, seed=6))
    calls = {
        "channel must be one of force, not 0": lambda: bv.report.plot_bands(result, 0),
        "channel must be one of force, not 'x'": lambda: bv.report.plot_segments(result, "x"),
        "result must be a Result, not Ranking": lambda: bv.report.plot_distribution(ranking),
        "ranking must be a Ranking": lambda: bv.report.plot_ranking(result),
        "ax must be one": lambda: bv.report.plot_bands(result, ax=Figure().subplots(2)),
        "verdict must be a Verdict, not float": lambda: bv.report.plot_difference(result, 0.3),
        "verdict was computed from other runs": lambda: bv.report.plot_difference(
            result, other_result.verdict(1)
        ),
    }
    for message, call in calls.items():
        with pytest.raises(bv.InputError, match=message):
            call()


def test_matplotlib_is_imported_lazily_and_pyplot_never():
    script = """
import sys
import bayesval.report.record, bayesval.report.text.static_summary
assert not {"matplotlib", "jinja2"} & set(sys.modules)
assert all(callable(getattr(bayesval.report, name)) for name in dir(bayesval.report))
assert "matplotlib.pyplot" not in sys.modules
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
