"""The types of the options, and the errors for wrong keywords and values."""

import inspect
from dataclasses import fields
from fractions import Fraction
from types import MappingProxyType

import numpy as np
import pandas as pd
import pint
import pytest
import xarray as xr

import bayesval as bv
from bayesval.options import Options

RUNS = np.sin(np.arange(30) / 5) + np.random.default_rng(0).normal(0, 0.1, (3, 30))
Quantity = pint.get_application_registry().Quantity
SELF_CHECKED_OPTIONS = ("kernel", "priors", "model")  # parsed after `Options.checked`


@pytest.mark.parametrize(
    ("function", "arguments", "keyword", "nearest"),
    [
        (bv.validate, (RUNS, RUNS), "windw", "window"),
        (bv.validate, (RUNS, RUNS), "seed", "random_seed"),
        (bv.compare, (RUNS, {"a": RUNS, "b": RUNS}), "chanel", "channel"),
        (bv.read_runs, ("absent.csv",), "Sheets", "sheet"),
    ],
)
def test_unknown_keyword_error_names_function_and_nearest(function, arguments, keyword, nearest):
    message = rf"^{function.__name__}\(\) .* '{keyword}'; the nearest valid keyword is '{nearest}'$"
    with pytest.raises(TypeError, match=message) as raised:
        function(*arguments, **{keyword: 1})
    assert isinstance(raised.value, bv.InputError)


def test_unknown_keyword_without_close_match_gets_no_suggestion():
    with pytest.raises(TypeError, match=r"'tolerance'; help\(bayesval.validate\) lists"):
        bv.validate(RUNS, RUNS, tolerance=1)


@pytest.mark.parametrize(
    ("name", "value", "allowed"),
    [
        ("draws", "many", "an integer of at least 20"),
        ("chains", True, "an integer of at least 1"),
        ("window", 2.5, "an integer, 'period' or 'changepoints'"),
        ("paired", "yes", "a boolean, 'order' or 'name'"),
        ("band", np.nan, "a number between 0 and 1"),
        ("period", np.inf, "a number above 0"),
        ("max_gap", Quantity(5, "s"), "a number above 0"),
        ("breaks", ["10"], "a number or a list of numbers"),
        (
            "names_line",
            {"reference": "2"},
            "an integer or a dict of those for reference or simulation",
        ),
    ],
)
def test_wrong_type_error_names_option_value_and_allowed_forms(name, value, allowed):
    with pytest.raises(bv.InputError) as raised:
        bv.validate(RUNS, RUNS, **{name: value})
    assert str(raised.value) == f"{name} must be {allowed}, not {value!r}"


@pytest.mark.parametrize(
    "name", [option.name for option in fields(Options) if option.name not in SELF_CHECKED_OPTIONS]
)
def test_every_option_rejects_an_arbitrary_object(name):
    with pytest.raises(bv.InputError, match=f"^{name} must be"):
        Options.from_keywords(**{name: object()})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("draws", np.int32(100)),
        ("band", np.float32(0.5)),
        ("band", np.float64(0.5)),
        ("band", Fraction(1, 2)),
        ("sort", np.True_),
        ("progressbar", 0),
        ("layout", np.str_("runs")),
        ("max_gap", np.inf),
        ("span", np.array([0, 10])),
        ("span", [np.float64(1), None]),
        ("baseline", (0, np.int64(3))),
        ("omega", np.array([0.5, 0.5])),
        ("omega", [1, 0]),
        ("breaks", range(10, 30, 10)),
        ("segment_weights", xr.DataArray([1, 2])),
        ("channel_weights", pd.Series([1.0, 2.0])),
        ("channel_weights", MappingProxyType({np.str_("T"): np.float32(1)})),
        ("time", range(30)),
        ("time", pd.date_range("2024", periods=30)),
        ("time", Quantity(np.arange(30), "ms")),
        ("value", pd.Index(["a", "b"])),
        ("value", {"a": 1}.keys()),
        ("missing", [-9999, "none"]),
        ("normalise", {"a"}),
        ("repeatability", Quantity(2, "kN")),
        ("repeatability", (np.arange(3), np.ones(3))),
        ("repeatability", {"T": Quantity(1, "K"), "F": "2%"}),
    ],
)
def test_array_library_values_are_accepted_unchanged(name, value):
    assert getattr(Options.from_keywords(**{name: value}), name) is value


def test_signature_has_annotation_and_default_of_every_option():
    parameters = inspect.signature(bv.validate).parameters
    for option in fields(Options):
        assert parameters[option.name].default == option.default
        assert str(parameters[option.name].annotation) != "typing.Any"
    assert "chains : int, default 4" in bv.validate.__doc__
    assert 'layout : {"runs", "channels"}, optional' in bv.validate.__doc__
