"""Reading a plan: file encodings, expansion into cases, and the messages for invalid plans."""

from dataclasses import fields

import pytest

import bayesval as bv
from bayesval import size_limits
from bayesval.options import Options
from bayesval.plan.parsing import read_plan

PLAN = """\
title = "Wärme"
[accept]
tolerance = "10%"
[[case]]
name = "first"
at = { power = 1 }
reference = "tests/a.csv"
simulation = "b.csv"
[[case]]
name = "second"
at = { power = 2 }
reference = "tests/c.csv"
simulation = "d.csv"
"""


@pytest.fixture
def get_plan_error(tmp_path):
    """Return a function that gives the error of a plan. Only parse errors name the plan's file."""

    def get_plan_error(text, encoding="utf-8"):
        (tmp_path / "plan.toml").write_text(text, encoding)
        with pytest.raises(bv.InputError) as raised:
            bv.run_plan(tmp_path / "plan.toml")
        assert str(raised.value).startswith(f"{tmp_path / 'plan.toml'}: ")
        return str(raised.value)

    return get_plan_error


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("repeatibility = 1", "did you mean repeatability?"),
        ("tolerance = 1", "belongs under [accept]"),
        ("repeatability = '5 percent'", "repeatability must be a number"),
        ("measurement_uncertainty = -1", "must not be negative"),
        ("measurement_uncertainty = true", "must be an amount"),
        ("coverage_factor = 2", "only used with"),
        ("draws = 'many'", "draws must be"),
        ("omega = [0.9, 0.9]", "sum to 1"),
        ("accept.tolerance = ['5%', 1]", "one amount"),
        ("span = [5, 1]", "span must start before"),
        ("max_gap = '5'", "max_gap must be"),
        ("kernel = 'os.system'", "kernel"),
        ("layout = 'rows'", "layout must be"),
        ("sheet = 2", "sheet must be a name"),
        ("time_step = 0", "time_step must be a number above 0"),
        ("input_uncertainty = { T = '-1%' }", "input_uncertainty must not be negative"),
        ("repeatability = nan", "repeatability must be a finite number"),
        ("sort = 'yes'", "sort must be a boolean, not 'yes'"),
        ("accept = 5", "accept must be a table of keys and values, not 5"),
        ("accept.requirement = [5]", "expected a table of keys and values, not 5"),
        ("accept.requirement = { tolerance = 1, spam = 1 }", "did you mean span?"),
        ("calibration = 'yes'", "calibration"),
        ("accept = { alpha = 0.2 }", "'alpha' is not a key"),
        ("accept = { tolerance = '10 pc' }", "tolerance must be"),
        ("accept = { time_tolerance = -1 }", "time_tolerance must be"),
        ("accept.limits = { rms = 1 }", "not 'rms'"),
        ("accept.limits = { skill = 80 }", "is a fraction"),
        ("accept.limits = { bias = [3, 1] }", "low below high"),
        ("accept.requirement = [{ tolerance = 1, spam = [0, 1] }]", "did you mean span?"),
    ],
)
def test_case_error_names_case_before_any_work(get_plan_error, line, message):
    error_text = get_plan_error(PLAN + line)
    assert "plan.toml: case 'second'" in error_text
    assert message in error_text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[accept]", "[acept]", "did you mean accept?"),
        ("tolerance =", "tolerence =", "accept: 'tolerence'"),
        ('"Wärme"', "2026-01-01", "title must be a string in quotes, not datetime.date("),
        ('"Wärme"', "5", "title must be a string in quotes, not 5"),
        ('"Wärme"', '"a"\nmodels = "fine"', "models must be a list of names"),
        ("[accept]", "[accept]\nalpha = 0.7", "accept: alpha must be a number between 0 and 0.5"),
        ("[accept]", "[defaults]\ndraws = 1.5\n[accept]", "defaults: draws must be an integer"),
        ('"d.csv"', '"d.csv"\n[[predict]]\npredicted = "x"', "predict 1: predicted must be a"),
        ('"d.csv"', '"d.csv"\n[[pairs]]\nmeasured = 1\npredicted = 1', "pairs 1: measured must"),
        ('"10%"', "10%", 'in quotes, like "10%"'),
        ('"first"', "“first”", "straight quotes"),
        ("tests/a", "tests\\a", "'single quotes'"),
        ("tests/a", "tests\\ta", "'single quotes'"),
        ("power = 2", "powr = 2", "must give power"),
        ("power = 2", 'power = "2 kW"', "without quotes or units"),
        ("power = 2", "power = nan", "finite"),
        ("power = 2", "power = [2, 3]", "would read the same files"),
        ("c.csv", "{pwer}.csv", "at has no such condition"),
        ('"second"', '"first"', "2 cases are named 'first'"),
        ('simulation = "d.csv"', "", "simulation is missing"),
        ('"d.csv"', '{ a = "d.csv", b = "e.csv" }', "its models are a, b"),
        ('"d.csv"', '"d.csv"\n[[predict]]\nat = { power = 3 }\nthreshold = 1', "needs predicted"),
        ('"d.csv"', '"d.csv"\n[[predict]]\nat = { flux = 3 }', "predict 1: at must give power"),
        ('"d.csv"', '"d.csv"\n[features]\nx = "lambda c, t: 1"', "feature 'x': of must be one of"),
        ('"d.csv"', '"d.csv"\n[features]\nx = "time_to"', "level must be"),
        ('"d.csv"', '"d.csv"\n[[pairs]]\nmeasured = [1]', "pairs 1: predicted is missing"),
        ('"d.csv"', '"d.csv"\n[[pairs]]\nmeasured = [1]\npredicted = [1, 2]', "one value for each"),
    ],
)
def test_plan_error_is_reported_before_any_work(get_plan_error, old, new, message):
    assert message in get_plan_error(PLAN.replace(old, new))


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_non_utf8_file_is_rejected(get_plan_error, encoding):
    assert "UTF-8" in get_plan_error(PLAN, encoding)


def test_bom_crlf_and_backslashes_are_accepted(tmp_path):
    text = PLAN.replace('"tests/a.csv"', "'tests\\a.csv'").replace("\n", "\r\n")
    (tmp_path / "plan.toml").write_bytes(text.encode("utf-8-sig"))
    plan = read_plan(tmp_path / "plan.toml")
    assert plan.metadata.title == "Wärme"
    assert [case.reference for case in plan.cases] == ["tests/a.csv", "tests/c.csv"]


def test_every_option_is_a_case_key():
    for option in fields(Options):
        if option.name != "progressbar":
            with pytest.raises(bv.InputError, match="reference is missing"):
                read_plan({"case": [{option.name: option.default}]})


def test_baseline_accepts_true():
    [case] = read_plan({"case": {"reference": "a", "simulation": "b", "baseline": True}}).cases
    assert case.options == {"baseline": True}


def test_condition_lists_expand_into_cases():
    case = {"at": {"q": [1, 2.5]}, "reference": "{fuel}_{q}.csv", "simulation": "{model}/{q}.csv"}
    plan = read_plan({"models": ["a", "b"], "defaults": {"at": {"fuel": ["x", "y"]}}, "case": case})
    assert [case.reference for case in plan.cases] == [
        "x_1.csv",
        "x_2.5.csv",
        "y_1.csv",
        "y_2.5.csv",
    ]
    assert plan.cases[1].simulations == {"a": "a/2.5.csv", "b": "b/2.5.csv"}
    assert plan.cases[1].name == "fuel = x, q = 2.5"


def test_size_limits_are_enforced(get_plan_error):
    assert "past the limit" in get_plan_error(PLAN + "#" * size_limits.PLAN_BYTES)
    levels = list(range(1000))
    assert "past the limit" in get_plan_error(
        PLAN.replace("power = 1", f"a = {levels}, b = {levels}")
    )
    assert "TOML" in get_plan_error("a = " + "[" * 100_000)
