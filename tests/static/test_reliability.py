import numpy as np
import pytest
from scipy import stats

from bayesval import static
from bayesval.errors import InputError
from tests.static.common import MODEL, OBSERVATIONS, approx_decimals, assert_rate


def test_reliability_matches_worked_example():
    result = static.reliability_metric(10.6, MODEL, tolerance=0.5)
    assert (result.reliability, result.threshold) == approx_decimals((0.406837, 0.166998))
    assert result.directional.upper.reliability == approx_decimals(0.305671)
    assert result.directional.lower.reliability == approx_decimals(0.101166)
    paper_example = static.reliability_metric(0, stats.norm(0, 0.0203), tolerance=0.025)
    assert paper_example.threshold == approx_decimals(0.2325, 4)


def test_reliability_has_tabulated_size(rng):
    result = static.reliability_metric(rng.normal(10, 0.5, (40_000, 1)), MODEL, tolerance=0.5)
    assert_rate(result.rejected, 0.05)
    assert_rate(result.directional.rejected, 0.187, 20_000)


@pytest.mark.parametrize(
    ("spread", "test"), [("model", static.z_test), ("observations", static.t_test)]
)
@pytest.mark.parametrize("sampled", [False, True])
def test_default_threshold_reproduces_z_and_t_test_decisions(spread, test, sampled, rng):
    y = rng.normal(10.3, 0.5, (5_000, 6))
    model = rng.normal(10, 0.5, (5_000, 5)) if sampled else MODEL
    expected = test(y, model).rejected
    result = static.reliability_metric(y, model, tolerance=0.3, spread=spread)
    assert np.array_equal(result.reliability < result.threshold, expected)
    for tolerance in (1e-20, 0.3, 1e3):
        result = static.reliability_metric(y, model, tolerance=tolerance, spread=spread)
        assert np.array_equal(result.rejected, expected)


def test_spread_both_matches_simulated_differences(rng):
    result = static.reliability_metric(
        OBSERVATIONS, MODEL, tolerance=1, spread="both", threshold=0.9
    )
    differences = rng.normal(OBSERVATIONS.mean(), OBSERVATIONS.std(ddof=1), 100_000) - MODEL.rvs(
        100_000, rng
    )
    assert_rate(np.abs(differences) < 1, result.reliability)
    assert result.rejected


def test_zero_variance_gives_indicator_reliability():
    result = static.reliability_metric([[10.2], [11]], 10, tolerance=0.5)
    assert (list(result.reliability), list(result.rejected)) == ([1, 0], [False, True])
    with pytest.raises(InputError, match="nonzero variance"):
        _ = result.directional


@pytest.mark.parametrize(
    ("options", "message"),
    [({"tolerance": 0}, "tolerance"), ({"spread": "x"}, "spread"), ({"spread": "both"}, "thresh")],
)
def test_reliability_raises_for_invalid_arguments(options, message):
    with pytest.raises(InputError, match=message):
        static.reliability_metric(OBSERVATIONS, MODEL, **{"tolerance": 1} | options)
