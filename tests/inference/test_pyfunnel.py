import numpy as np
import pyfunnel
import pytest

from bayesval.inference.curve_equivalence import ToleranceBand, run_equivalence_test
from bayesval.posterior.uncertainty import StatedUncertainty


@pytest.mark.parametrize("kind", ["atoly", "ltoly", "rtoly"])
@pytest.mark.parametrize("seed", range(8))
def test_tube_matches_pyfunnel(kind, seed, tmp_path):
    rng = np.random.default_rng(seed)
    time = rng.uniform(0.2, 1.8, 200).cumsum() if seed % 2 else np.arange(200.0)
    reference = 4 + np.sin(time / rng.uniform(3, 12)) + 2 * np.tanh((time - 90) / 2)
    simulation = np.interp(time - 5, time, reference) + 0.5 * np.sin(time / 17)
    time_tolerance, size = rng.uniform(0.5, 4), 0.03
    pyfunnel.compareAndReport(
        time, reference, time, simulation, str(tmp_path), atolx=time_tolerance, **{kind: size}
    )
    expected = np.loadtxt(tmp_path / "errors.csv", delimiter=",", skiprows=1)[:, 1]

    tolerances = (np.full((200, 1), size * (kind == name)) for name in ("atoly", "ltoly", "rtoly"))
    sides = reference[None, :, None], simulation[None, :, None]
    uncertainty = StatedUncertainty(np.zeros((200, 1)), is_total=True)
    result = run_equivalence_test(
        *sides, time, ToleranceBand(*tolerances, time_tolerance), uncertainty, 0.05, 0.05
    )
    excess = result.excess.clip(0)[:, 0]
    assert 0 < np.count_nonzero(expected) < 200
    np.testing.assert_allclose(excess, np.abs(expected), atol=1e-5)  # pyfunnel writes six decimals
    np.testing.assert_array_equal(result.direction[:, 0] != 0, expected != 0)
