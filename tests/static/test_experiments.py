"""Broadcasting, input validation and directional bias, across Ling and Mahadevan's methods."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

from bayesval import static
from bayesval.errors import InputError
from tests.static.common import MODEL, OBSERVATIONS

INTERVAL_OPTIONS = {"bounds": (0, 20), "spread_bounds": (0.05, 3), "spread_tolerance": 0.3}
METHODS = {
    "p_value": partial(static.z_test, noise=0.1),
    "statistic": static.t_test,
    "reliability": partial(static.reliability_metric, tolerance=0.5),
    "log_bayes_factor": partial(static.equality_test, bounds=(0, 20), noise=0.1),
    "bayes_factor": partial(static.interval_test, tolerance=0.5, **INTERVAL_OPTIONS),
}


@pytest.mark.parametrize("field", METHODS)
@pytest.mark.parametrize("kind", ["normal", "skewed", "sample", "number"])
def test_vectorized_call_equals_loop_over_experiments(field, kind, rng):
    means = rng.uniform(9, 11, 4)
    y, runs = rng.normal(means[:, None], 0.5, (4, 4)), rng.normal(means[:, None], 0.5, (4, 50))
    make_prediction = {
        "normal": lambda i: stats.norm(means[i], 0.5),
        "skewed": lambda i: stats.gamma(4, means[i] - 1, 0.25),
        "sample": lambda i: runs[i],
        "number": lambda i: means[i, None],
    }[kind]
    vectorized = getattr(METHODS[field](y, make_prediction(slice(None))), field)
    looped = [getattr(METHODS[field](y[i], make_prediction(i)), field) for i in range(4)]
    assert vectorized == pytest.approx(looped)


@pytest.mark.parametrize("method", [*METHODS.values(), static.area_metric])
@pytest.mark.parametrize(
    ("observations", "prediction", "message"),
    [
        ([10, np.nan], MODEL, "observations must be finite"),
        ([10, np.inf], MODEL, "observations must be finite"),
        (np.ma.masked_less(OBSERVATIONS, 10), MODEL, "observations must be finite"),
        ([1e200, -1e200], MODEL, "larger unit"),
        ([], MODEL, "observations is empty"),
        (["a"], MODEL, "observations must be real"),
        ([1j], MODEL, "observations must be real"),
        ([[1, 2], [3]], MODEL, "regular array"),
        (OBSERVATIONS, [10, np.nan], "prediction must be finite"),
        (OBSERVATIONS, stats.norm(10, -1), "prediction"),
        (OBSERVATIONS, stats.gamma(np.nan), "invalid parameters"),
        (OBSERVATIONS, stats.gamma, "needs its parameters"),
        (OBSERVATIONS, stats.poisson(10), "discrete"),
        (OBSERVATIONS, stats.norm([1, 2]), "experiments shaped"),
        (np.ones((3, 2)), [1, 2, 3], "one number each"),
    ],
)
def test_methods_raise_for_invalid_input(method, observations, prediction, message):
    with pytest.raises(InputError, match=message):
        method(observations, prediction)


def test_single_sample_broadcasts_to_all_experiments(rng):
    y, runs = rng.normal(size=(3, 4)), rng.normal(size=3)
    expected = [static.z_test(row, runs).p_value for row in y]
    assert static.z_test(y, runs[None]).p_value == pytest.approx(expected)


def test_z_test_raises_for_interval_observations():
    with pytest.raises(InputError, match="intervals"):
        static.z_test(static.Intervals(OBSERVATIONS, OBSERVATIONS + 1), MODEL)


def test_failure_percentages_are_computed_per_group():
    result = static.z_test([0, 5, 5, 5, 0], stats.norm(np.zeros(5)))
    percentages = static.failure_percentages(result, ["b", "b", "a", "a", "a"])
    assert percentages == pytest.approx({"b": 50, "a": 200 / 3})
    for groups in (["a"], [1, 1, 2, 2, np.nan]):
        with pytest.raises(InputError, match="groups"):
            static.failure_percentages(result, groups)


def test_directional_tests_and_area_metric_detect_one_sided_bias(rng):
    means = rng.uniform(9, 11, 140)
    model, y = stats.norm(means, 0.5), means + rng.uniform(0.75, 0.9, 140)
    interval = static.interval_test(
        y, model, tolerance=0.6, spread_tolerance=0.1, bounds=(8, 13), spread_bounds=(0.1, 1)
    )
    reliability = static.reliability_metric(y, model, tolerance=0.6)
    for two_sided in (static.z_test(y, model), interval, reliability):
        assert not two_sided.rejected.any()
    for directional in (interval.directional, reliability.directional):
        assert directional.lower.rejected.all()
        assert not directional.upper.rejected.any()
    area = static.area_metric(y, model)
    assert area.rejected
    assert area.bias > 0.4
