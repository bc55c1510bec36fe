import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesval.errors import InputError
from bayesval.io.samples import read_samples

VALUES = [370, 1016.5, 12, 44]
COLUMN = "370\n1016.5\n12\n44\n"
PREAMBLE = "Fatigue lives, from 53(281), pp. 151-160\n1958\n   1. Response = life\n\n   SKIP 25\n"


@pytest.mark.parametrize(
    "text",
    [
        COLUMN,
        "\ufeff" + COLUMN,
        "Time to failure (h)\n\n" + COLUMN,
        PREAMBLE + "   Y\n------\n" + COLUMN,
        "Life\n" + COLUMN + "Mean 360.6\n",
        "Specimen;Life\nA;370\nB;1016,5\nC;12\nD;44\nMean;360,6\n",
        "Specimen,Life\n1,370\n2,1016.5\n3,12\n4,44\n",
        ",Life\n0,370\n1,1016.5\n2,12\n3,44\n",
    ],
)
def test_sample_column_is_read_completely(write, text):
    reference, simulation = read_samples(write(text), VALUES)
    assert reference.values.tolist() == simulation.values.tolist() == VALUES
    assert reference.source.endswith("run.csv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Life\nabout 370.5\n" + COLUMN, "line 2"),
        ("Life\n>1000\n" + COLUMN, "line 2"),
        ("Life\nNaN\n" + COLUMN, "line 2"),
        (COLUMN + "runout\n", "line 5"),
        (COLUMN + "broke\n" + COLUMN + COLUMN, "line 5"),
        ("Specimen,Life\nA,\nB,1\nC,2\n", "line 2"),
        ("Specimen,Life\nA,1\nB,2\nC,runout\n", "line 4"),
        ("Load,Life\n1.5,370\n2.5,12\n", "value=.*Load, Life"),
        ("Life\n370,5\n12,25\n", "decimal="),
    ],
)
def test_unreadable_sample_value_raises(write, text, message):
    with pytest.raises(InputError, match=message):
        read_samples(write(text), VALUES)


def test_decimal_option_applies_to_column_without_header(write):
    reference, _ = read_samples(write("1,5\n2\n3,25\n"), VALUES, decimal=",")
    assert reference.values.tolist() == [1.5, 2, 3.25]


def test_sample_columns_are_paired_and_converted(write):
    path = write("Test [kN],Model [N]\n1,1500\n2,2500\n,3500\n")
    reference, simulation = read_samples(path, path, value="Test=Model")
    assert (reference.values.tolist(), simulation.unit) == ([1, 2], "kN")
    assert_allclose(simulation.values, [1.5, 2.5, 3.5])
    with pytest.raises(InputError, match="Test, Model"):
        read_samples(path, path, value="Tset")


def test_in_memory_samples_are_copied():
    array = np.array(VALUES, float)
    frame = pd.DataFrame({"life": VALUES}, index=[3, 5, 8, 9])
    reference, simulation = read_samples(array, frame)
    array[:] = 0
    assert reference.values.tolist() == simulation.values.tolist() == VALUES


@pytest.mark.parametrize("simulation", [[], [1, np.nan], [1, np.inf], np.ones((2, 2)), [1j], None])
def test_invalid_array_error_names_side(simulation):
    with pytest.raises(InputError, match="simulation"):
        read_samples(VALUES, simulation)
