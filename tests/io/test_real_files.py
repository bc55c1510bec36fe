from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesval.errors import InputError
from bayesval.io.reading import read_runs
from bayesval.io.samples import read_samples
from tests.result_builders import align_simulations


def test_real_tables_match_numpy_genfromtxt(real_data):
    paths = sorted(real_data.rglob("*.csv"))
    assert len(paths) > 100
    for path in paths:
        if path.name == "UMET_Gasification_q50_Mass_R3.csv":
            with pytest.raises(InputError, match=r"line 484.*backwards"):
                read_runs(path)
            continue
        expected = np.genfromtxt(path, delimiter=",", skip_header=1, encoding="utf-8")
        expected = expected[~np.isnan(expected[:, 0])]
        runs = read_runs(path, layout="channels")
        (run,) = runs.runs
        actual = np.column_stack([run.traces[0].time, *(trace.values for trace in run.traces)])
        if "lack of digits" in "".join(runs.notes):  # three digits resolve one second
            assert_allclose(actual[:, 0], expected[:, 0], atol=0.5, rtol=0)
            actual[:, 0] = expected[:, 0]
        if "Averaged the readings" in "".join(runs.notes):  # repeated heights in a plume
            expected = pd.DataFrame(expected).groupby(0, as_index=False).mean().to_numpy()
        assert_allclose(actual, expected[:, ~np.isnan(expected).all(axis=0)], rtol=1e-14)


def test_pmma_models_give_expected_rmse(real_data):
    pmma, models = real_data / "matl-db/PMMA", defaultdict(list)
    for path in sorted((pmma / "Validation_Results").rglob("*q50_MLR*")):
        models[path.name.split("_")[0]].append(path)
    reference = pmma / "Validation_Data/*/*q50_MLR*"
    datasets = align_simulations(reference, models, value="MLR=MLR_Combined", span=(0, 399))
    errors = {
        name: np.sqrt(
            np.mean((data.simulation.values.mean(0) - data.reference.values.mean(0)) ** 2)
        )
        for name, data in zip(models, datasets, strict=True)
    }
    assert len(errors) == 12
    for name, error in {"UMET": 2.04, "BUW-FZJ-C": 2.25, "NIST-FSRI": 6.60, "EDF": 5.42}.items():
        assert errors[name] == pytest.approx(error, abs=0.005)


def test_thermocouple_groups_align_on_all_channels(real_data, aligned):
    directory = real_data / "firemodels-exp/Vettori_Flat_Ceiling"
    data = aligned(directory / "*_0[1-3].csv", directory / "*_1[1-3].csv", value="TC_*")
    assert data.simulation.values.shape == (3, 9, 56)


@pytest.mark.parametrize("name", ["BIRNSAUN", "NELSON3", "FULLER2", "VANGEL31"])
def test_dataplot_samples_skip_preamble(real_data, name):
    path = real_data / f"dataplot/lib/data/{name}.DAT"
    assert read_samples(path, path)[0].values.tolist() == np.loadtxt(path, skiprows=25).tolist()
