import numpy as np
import pytest
from scipy import stats

from bayesval.inference.decision_forecast import (
    DecisionForecast,
    MeanForecast,
    compute_decision_probability,
)


@pytest.mark.parametrize("additional_counts", [(5, 0), (0, 20), (40, 10)])
def test_decision_probability_matches_normal_formula_for_known_variances(additional_counts):
    run_count, variances, excess, draw_count = 5, np.array([1.0, 0.5]), -1.0, 20_000
    rng = np.random.default_rng(0)
    sides = [
        MeanForecast(
            run_count=run_count,
            degrees_of_freedom=np.array([1e6]),
            variance=np.array([variance]),
            correlated_fraction=1.0,
            basis=np.ones((1, 1)),
            draw_count=draw_count,
            rng=rng,
        )
        for variance in variances
    ]
    forecast = DecisionForecast(sides, lambda shift: excess + shift, 0.0, 0.05, 0.01)

    final_variance = variances @ (run_count / (run_count + np.array(additional_counts)))
    final_excess = stats.norm(excess, np.sqrt(variances.sum() - final_variance))
    low, high = stats.norm.ppf([0.05, 0.99], scale=np.sqrt(final_variance))
    assert compute_decision_probability([forecast], *additional_counts) == pytest.approx(
        final_excess.cdf(low) + final_excess.sf(high),
        abs=4 * np.sqrt(0.25 / draw_count),  # at least 4 standard errors
    )
