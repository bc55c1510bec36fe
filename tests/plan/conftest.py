import numpy as np
import pytest

import bayesval as bv
from bayesval.cli.example import write_example

TIME = np.linspace(0, 10, 41)


@pytest.fixture(scope="session")
def pulse():
    return 5 + 100 * np.exp(-((TIME - 5) ** 2) / 4)


@pytest.fixture(scope="session")
def make_case(pulse):
    """Return a factory of cases with one exact test, and a model ``ratio`` times as high."""

    def make_case(power, ratio=1.0, **overrides):
        sides = {"reference": power * pulse, "simulation": ratio * power * pulse}
        return {"at": {"power": power}, **sides, "time": TIME, "draws": 100} | overrides

    return make_case


@pytest.fixture(scope="session")
def run_cases():
    """Return a function that runs cases in this process, with a 2% uncertainty by default."""

    def run_cases(cases, **tables):
        defaults = {"measurement_uncertainty": "2%"}
        return bv.run_plan({"case": cases, "defaults": defaults} | tables, workers=1)

    return run_cases


@pytest.fixture(scope="session")
def example_path(tmp_path_factory):
    """The demo's plan, in a directory whose name contains wildcard characters."""
    return write_example(tmp_path_factory.mktemp("plans") / "rig [2]", 0)


@pytest.fixture(scope="session")
def example_assessment(example_path):
    return bv.run_plan(example_path, workers=1)
