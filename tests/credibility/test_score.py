import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

import bayesval as bv
from bayesval.studies.scenarios import force_load, sine

KERNELS = ["rbf", "matern12", "matern:0.8", "linear", "polynomial:3"]


def compute_paper_score(reference_band, simulation_band, omega=(0.7, 0.3)):
    """Evaluate the paper's formulas. Each band is a pair of its mean and its half-width."""
    means, half_widths = np.stack([reference_band, simulation_band], axis=1)
    cosine = means[0] @ means[1] / np.linalg.norm(means, axis=1).prod()
    mean_consistency = (1 / (1 + np.linalg.norm(means[1] - means[0])) + (1 + cosine) / 2) / 2
    overlap = (means + half_widths).min(axis=0) - (means - half_widths).max(axis=0)
    intersection = np.maximum(overlap, 0).sum()
    union = 2 * half_widths.sum() - intersection
    return omega[0] * mean_consistency + omega[1] * intersection / union


def compute_scikit_learn_score(reference, simulation, window=50):
    low, high = min(reference.min(), simulation.min()), max(reference.max(), simulation.max())
    x = np.linspace(0, 1, window)[:, None]

    def fit_band(runs):
        kernel = ConstantKernel(0.3, (1e-2, 1e2)) * RBF(0.3, (0.02, 3)) + WhiteKernel(
            0.01, (1e-6, 1)
        )
        gp = GaussianProcessRegressor(kernel, alpha=0, n_restarts_optimizer=2, random_state=0)
        gp.fit(np.tile(x, (len(runs), 1)), (runs.ravel() - low) / (high - low))
        mean, sd = gp.predict(x, return_std=True)
        return mean, norm.ppf(0.975) * sd

    segments = [slice(start, start + window) for start in range(0, reference.shape[1], window)]
    return np.mean(
        [
            compute_paper_score(fit_band(reference[:, segment]), fit_band(simulation[:, segment]))
            for segment in segments
        ]
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "scenario", [sine(1), sine(2), sine(3), force_load(0.01), force_load(0.03)], ids=range(5)
)
def test_score_of_paper_examples_matches_scikit_learn(scenario):
    runs = scenario.draw(10)
    expected = compute_scikit_learn_score(*runs)
    flat = bv.validate(*runs, time=scenario.time, priors="flat")
    assert flat.credibility == pytest.approx(expected, abs=1e-4)
    assert bv.validate(*runs, time=scenario.time).credibility == pytest.approx(expected, abs=0.002)


def draw_random_case(seed):
    rng = np.random.default_rng(seed)
    time_count = rng.integers(8, 130)
    time = (
        np.arange(time_count) * 0.25
        if rng.random() < 0.6
        else rng.uniform(0.1, 1, time_count).cumsum()
    )
    phase = np.linspace(0, rng.uniform(1, 25), time_count)
    sides = [
        rng.normal(1, 0.2, (run_count, 1)) * np.sin(phase + rng.normal(0, 0.3))
        + 10 ** rng.uniform(-3, -0.5) * rng.normal(size=(run_count, time_count))
        for run_count in rng.integers(2, 7, 2)
    ]
    window = [None, 20, "changepoints"][rng.integers(3)]
    return *sides, {"time": time, "window": window, "kernel": rng.choice(KERNELS)}, rng


@pytest.mark.slow
@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 2**32))
def test_score_is_in_range_and_invariant(seed):
    reference, simulation, options, rng = draw_random_case(seed)
    score = bv.validate(reference, simulation, **options).credibility
    assert 0 <= score <= 1
    unit, time = 10 ** rng.uniform(-12, 12), options["time"]
    transformed = [
        bv.validate((reference + 273.15) * unit, (simulation + 273.15) * unit, **options),
        bv.validate(reference, simulation, **options | {"time": time * unit}),
        bv.validate(reference, simulation, **options | {"time": time + 1.7e9}),
        bv.validate(rng.permutation(reference), simulation[::-1], **options),
        bv.validate(simulation, reference, **options),
    ]
    assert [result.credibility for result in transformed] == pytest.approx([score] * 5, abs=1e-6)


def test_curves_and_segments_are_in_user_units():
    case = force_load()
    reference, simulation = case.draw(10)
    options = {"band": 0.8, "omega": (0.4, 0.6), "segment_weights": [3, 1]}
    result = bv.validate(reference, simulation, time=case.time, **options)
    low, span = min(reference.min(), simulation.min()), np.ptp([reference, simulation])
    scores = []
    for segment in slice(0, 50), slice(50, 100):
        curves = result.curves.isel(time=segment, channel=0)
        means = (curves["mean"].values - low) / span
        half_widths = (curves.upper - curves["mean"]).values / span
        scores.append(compute_paper_score(*zip(means, half_widths, strict=True), (0.4, 0.6)))
    np.testing.assert_allclose(result.segments.credibility[:, 0], scores)
    assert result.credibility == pytest.approx(0.75 * scores[0] + 0.25 * scores[1])

    band = result.curves.sel(side="reference").squeeze()
    is_in_band = (band.lower.values < reference) & (reference < band.upper.values)
    assert is_in_band.mean() == pytest.approx(0.8, abs=0.05)  # 4 standard errors of 1000 values
    noise = result.segments.noise_variance.sel(side="reference").mean()
    assert noise == pytest.approx(reference.var(axis=0, ddof=1).mean(), rel=0.1)
    rescaled = bv.validate(reference, simulation, time=60 * case.time, **options)
    np.testing.assert_allclose(rescaled.segments.length_scale, 60 * result.segments.length_scale)


@pytest.mark.parametrize("level", [0.0, 0.1, -7e9])
@pytest.mark.parametrize("run_counts", [(1, 1), (3, 5)])
def test_equal_constants_score_one(level, run_counts):
    assert bv.validate(
        *(np.full((count, 60), level) for count in run_counts)
    ).credibility == pytest.approx(1)


def test_mean_consistency_of_zero_mean_uses_only_distance():
    reference = 1 + np.random.default_rng(0).normal(0, 0.05, (3, 50))
    result = bv.validate(reference, np.zeros(50))
    distance = np.linalg.norm(result.curves["mean"].sel(side="reference")) / reference.max()
    assert result.segments.mean_consistency.item() == pytest.approx(1 / (1 + distance))


@pytest.mark.parametrize("copy_count", [1, 4])
def test_unreplicated_side_uses_band_width_of_other_side(copy_count):
    reference, _ = sine().draw(5)
    exact = np.tile(reference.mean(axis=0), (copy_count, 1))
    for result, side in (bv.validate(reference, exact), 1), (bv.validate(exact, reference), 0):
        width = (result.curves.upper - result.curves.lower).values
        np.testing.assert_allclose(width[0], width[1])
        assert result.credibility > 0.97
        assert f"The {['reference', 'simulation'][side]} has no run-to-run" in " ".join(
            result.notes
        )
        assert result.p_value is None


def test_summary_reports_misfitting_kernel():
    runs = force_load().draw(5)
    assert "POOR FIT" in repr(bv.validate(*runs, kernel="linear"))
    assert bv.validate(*runs).share_misfitted == 0


def test_channels_are_scored_independently_and_weighted():
    first, second = sine().draw(4), force_load().draw(4)
    channel_scores = [bv.validate(*runs).credibility for runs in (first, second)]
    stacked = [np.stack([first[side], 1e6 * second[side]], axis=-1) for side in (0, 1)]
    result = bv.validate(*stacked, channel_weights=[1, 3])
    assert list(result.channels.values()) == pytest.approx(channel_scores)
    assert result.credibility == pytest.approx(np.average(channel_scores, weights=[1, 3]))
    by_name = dict(zip(reversed(result.channels), [3, 1], strict=True))
    assert bv.validate(*stacked, channel_weights=by_name).credibility == result.credibility


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 2}, "window"),
        ({"window": 12.5}, "window"),
        ({"window": "auto"}, "window"),
        ({"window": 20, "breaks": [5]}, "not both"),
        ({"window": 20, "period": 5}, "period is only used"),
        ({"period": -1}, "period"),
        ({"period": 0.5}, "fewer than 3 times"),
        ({"breaks": [500]}, "breaks: 500"),
        ({"breaks": [np.nan]}, "breaks"),
        ({"band": 95}, "band"),
        ({"omega": (0.7, 0.7)}, "omega"),
        ({"omega": 0.7}, "omega"),
        ({"segment_weights": [1, 2, 3]}, "3 values for 2 segment"),
        ({"segment_weights": [0, 0]}, "segment_weights"),
        ({"segment_weights": [-1, 2]}, "segment_weights"),
        ({"channel_weights": {"x": 1}}, "the channels are"),
        ({"priors": "weak"}, "priors"),
        ({"inference": "vi"}, "inference"),
        ({"draws": 10**6}, "past the limit"),
        ({"permutations": 0}, "permutations"),
        ({"random_seed": -1}, "random_seed"),
    ],
)
def test_invalid_option_raises_with_its_name(options, message):
    with pytest.raises(bv.InputError, match=message):
        bv.validate(*sine().draw(3), **options)


def test_window_above_size_limit_raises():
    with pytest.raises(bv.InputError, match="past the limit of 1,000"):
        bv.validate(np.arange(50_000.0), np.arange(50_000.0), window=50_000)
