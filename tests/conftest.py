import os
from pathlib import Path

import pytest

pytest_plugins = ["tests.file_fixtures"]

# Tests run in parallel processes, where BLAS threads would only compete.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.fixture(scope="session")
def real_data():
    """The directory of public data sets that CONTRIBUTING.md lists."""
    directory = Path(os.environ.get("BAYESVAL_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not directory.is_dir():
        if "BAYESVAL_DATA" in os.environ:
            pytest.fail(f"BAYESVAL_DATA is {directory}, which is not a directory")
        pytest.skip("no real data: set BAYESVAL_DATA")
    return directory
