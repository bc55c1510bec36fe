"""SciPy's random variables and Pint's quantities, as arguments of the static methods."""

import numpy as np
import pint
import pytest
import xarray as xr
from scipy import stats

from bayesval import static
from bayesval.errors import InputError

Z = stats.Normal()
OBSERVED = np.array([0.3, 0.55, 0.8, 0.9])
UNITS = pint.UnitRegistry()


class NormalMixture(stats.rv_continuous):
    def _pdf(self, x):
        return (stats.norm.pdf(x) + stats.norm.pdf(x, 2)) / 2

    def _cdf(self, x):
        return (stats.norm.cdf(x) + stats.norm.cdf(x, 2)) / 2

    def _stats(self):
        return 1.0, 2.0, None, None


# Each random variable, and the equivalent frozen distribution.
EQUIVALENT_DISTRIBUTIONS = {
    "truncated": (stats.truncate(Z, lb=0), stats.halfnorm()),
    "doubly truncated": (stats.truncate(Z, lb=-1, ub=2), stats.truncnorm(-1, 2)),
    "shifted and scaled": (2 * Z + 1, stats.norm(1, 2)),
    "mirrored": (2 - stats.make_distribution(stats.expon)(), stats.weibull_max(1, loc=2)),
    "exp": (stats.exp(Z), stats.lognorm(1)),
    "log": (stats.log(stats.make_distribution(stats.gamma)(a=2)), stats.loggamma(2)),
    "abs": (stats.abs(Z), stats.halfnorm()),
    "square": (Z**2, stats.chi2(1)),
    "mixture": (stats.Mixture([Z, Z + 2]), NormalMixture()()),
    "order": (stats.order_statistic(stats.Uniform(a=0, b=1), r=2, n=4), stats.beta(2, 3)),
    "make_distribution": (stats.make_distribution(stats.gamma)(a=2), stats.gamma(2)),
}
WIDE_BOUNDS = {"bounds": (-9, 9)}
INTERVALS = static.Intervals(OBSERVED - 0.1, OBSERVED + 0.05)
METHODS = {
    "z": lambda distribution: static.z_test(OBSERVED, distribution).p_value,
    "t": lambda distribution: static.t_test(OBSERVED, distribution).p_value,
    "reliability": lambda distribution: (
        static.reliability_metric(OBSERVED, distribution, tolerance=1).reliability
    ),
    "area": lambda distribution: static.area_metric(OBSERVED, distribution).statistic,
    "noisy area": lambda distribution: (
        static.area_metric(OBSERVED, distribution, noise=0.2).statistic
    ),
    "equality": lambda distribution: (
        static.equality_test(OBSERVED, distribution, **WIDE_BOUNDS).log_bayes_factor
    ),
    "noisy": lambda distribution: (
        static.equality_test(OBSERVED, distribution, noise=0.2, **WIDE_BOUNDS).log_bayes_factor
    ),
    "intervals": lambda distribution: (
        static.equality_test(INTERVALS, distribution, **WIDE_BOUNDS).log_bayes_factor
    ),
    "interval": lambda distribution: (
        static.interval_test(
            OBSERVED,
            distribution,
            tolerance=0.5,
            spread_tolerance=0.1,
            spread_bounds=(0.01, 5),
            **WIDE_BOUNDS,
        ).log_bayes_factor
    ),
    "average": lambda distribution: static.average_models(
        distribution, stats.norm(), weight=0.3
    ).pdf(OBSERVED),
    "propagate": lambda distribution: static.propagate(np.tanh, distribution, nodes=65).mean,
}


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
@pytest.mark.parametrize(
    ("variable", "frozen"), EQUIVALENT_DISTRIBUTIONS.values(), ids=EQUIVALENT_DISTRIBUTIONS
)
def test_random_variable_matches_equivalent_frozen_distribution(method, variable, frozen):
    assert method(variable) == pytest.approx(method(frozen), rel=1e-6, abs=1e-8)


def test_z_test_raises_for_discrete_distribution():
    distributions = [
        stats.poisson(2),
        stats.rv_discrete(values=([0, 1], [0.5, 0.5])),
        stats.Binomial(n=5, p=0.3),
        stats.make_distribution(stats.poisson)(mu=2),
    ]
    for distribution in distributions:
        with pytest.raises(InputError, match="discrete"):
            static.z_test(OBSERVED, distribution)


@pytest.mark.parametrize("unit", [UNITS.kN, UNITS.percent], ids=str)
@pytest.mark.parametrize(
    ("name", "make_argument"),
    [
        ("tolerance", lambda unit: 5 * unit),
        ("noise", lambda unit: 5 * unit),
        ("alpha", lambda unit: 0.5 * unit),
        ("bounds", lambda unit: (0, 5 * unit)),
        ("bounds", lambda unit: [0, 5] * unit),
        ("reference", lambda unit: OBSERVED * unit),
        ("reference", lambda unit: [value * unit for value in OBSERVED]),
        ("reference", lambda unit: np.fromiter(OBSERVED * unit, object)),
        ("simulation", lambda unit: xr.DataArray(OBSERVED * unit)),
    ],
)
def test_compare_samples_raises_for_argument_with_unit(name, make_argument, unit):
    arguments = {"reference": OBSERVED, "simulation": OBSERVED + 1, name: make_argument(unit)}
    with pytest.raises(InputError, match=f"{name} has a unit"):
        static.compare_samples(**arguments)


@pytest.mark.filterwarnings("ignore::pint.UnitStrippedWarning")
@pytest.mark.parametrize(
    "call",
    [
        lambda quantity: static.z_test(OBSERVED, quantity),
        lambda quantity: static.z_test(OBSERVED, stats.norm(quantity, 1)),
        lambda quantity: static.z_test(OBSERVED, stats.gamma(2, scale=quantity)),
        lambda quantity: static.z_power(quantity, 1, 3),
        lambda quantity: static.equality_test(
            static.Intervals([[0]], [[quantity]]), Z, **WIDE_BOUNDS
        ),
        lambda quantity: static.propagate(lambda x: x * quantity, (0, 1)),
    ],
)
def test_methods_raise_for_prediction_or_interval_with_unit(call):
    with pytest.raises(InputError, match="has a unit"):
        call(5 * UNITS.kN)
