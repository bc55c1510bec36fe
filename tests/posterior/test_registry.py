"""A model of the runs needs one class and one registry entry."""

import numpy as np
import pytest

import bayesval as bv
from bayesval.posterior.models.interface import CurveModel
from bayesval.posterior.models.registry import MODELS
from bayesval.posterior.student.posterior import fit_run_posterior
from tests.curves import draw_noisy_runs, make_pulse

RNG = np.random.default_rng(0)
CLEAN_RUNS = draw_noisy_runs(make_pulse(), 5, 0.02, RNG)
CONTAMINATED_RUNS = np.vstack([CLEAN_RUNS, make_pulse() + 6])


class TrimmedModel(CurveModel):
    """Student's t, without the run that is furthest from the median."""

    def fit_side(self, data, side_index, channel_index, rng):
        runs = data.values[side_index][..., 0]
        if len(runs) > 3:
            runs = np.delete(runs, np.abs(runs - np.median(runs, axis=0)).sum(axis=1).argmax(), 0)
        return fit_run_posterior(runs, data.time, self.options.chains * self.options.draws, rng)


@pytest.fixture(autouse=True)
def register_model(monkeypatch):
    monkeypatch.setitem(MODELS, "trimmed", TrimmedModel)


def validate_trimmed(simulation, **options):
    return bv.validate(CONTAMINATED_RUNS, simulation, model="trimmed", draws=200, **options)


def test_registered_model_drives_metrics_diagnosis_and_verdicts():
    simulation = make_pulse() - 0.1
    result, default = validate_trimmed(simulation), bv.validate(CONTAMINATED_RUNS, simulation)
    expected_bias = np.trapezoid(simulation - CLEAN_RUNS.mean(axis=0)) / 99
    assert result.metric("bias").value == pytest.approx(expected_bias)
    assert result.diagnosis().causes[0].kind == "offset"
    assert (result.verdict(1.5).decision, default.verdict(1.5).decision) == (
        "valid",
        "inconclusive",
    )
    assert result.verdict(0.03).decision == "invalid"
    assert result.verdict(limits={"bias": 0.2}).decision == "valid"
    np.testing.assert_allclose(result.comparison_error["error"], result.verdict(0.3).difference)


def test_registered_model_supports_stated_uncertainty_and_pairing():
    low, high = (
        validate_trimmed(make_pulse(), measurement_uncertainty=0.5).metric("bias").interval()
    )
    assert high - low == pytest.approx(2 * 1.645 * 0.5, rel=0.2)
    simulation = CONTAMINATED_RUNS + draw_noisy_runs(
        np.full(100, 0.1), 6, 0.01, np.random.default_rng(1)
    )
    paired_bias = validate_trimmed(simulation, paired=True).metric("bias")
    assert paired_bias.interval() == pytest.approx((0.1, 0.1), abs=0.01)


def test_registered_model_is_restored_from_a_saved_file(tmp_path):
    result = validate_trimmed(make_pulse() + 0.1)
    result.save(tmp_path / "result.nc")
    loaded = bv.load(tmp_path / "result.nc")
    assert loaded.summary(loaded.verdict(0.3)) == result.summary(result.verdict(0.3))
