import numpy as np
import pytest

from tests.result_builders import align_simulations


@pytest.fixture
def write(tmp_path):
    """A function that writes text or bytes to a file, and returns its path."""

    def write_file(content, name="run.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode(encoding) if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture
def table(write):
    """A function that writes a header and columns as CSV, and returns the path."""

    def write_table(name, header, *columns):
        rows = (",".join(map(str, row)) for row in zip(*columns, strict=True))
        return write("\n".join([header, *rows]) + "\n", name)

    return write_table


@pytest.fixture
def aligned():
    """A function that aligns one simulation with a reference."""
    return lambda reference, simulation, **options: align_simulations(
        reference, {"simulation": simulation}, **options
    )[0]


@pytest.fixture
def runs():
    """Random values shaped (side, run, time)."""
    return np.random.default_rng(0).normal(size=(2, 3, 20)).round(4)
