import pickle
import shlex
import tomllib

import pytest

from bayesval.errors import InputError
from bayesval.messages import Message, Option


@pytest.mark.parametrize(
    ("option", "python", "shell", "toml"),
    [
        (Option("run_column"), "run_column=", "--run-column", "run_column"),
        (Option("sort", True), "sort=True", "--sort", "sort = true"),
        (Option("unwrap", False), "unwrap=False", "--no-unwrap", "unwrap = false"),
        (Option("span", (0, 2.5)), "span=(0, 2.5)", "--span 0 2.5", "span = [0, 2.5]"),
    ],
)
def test_option_renders_in_the_syntax_of_each_interface(option, python, shell, toml):
    assert [option.render(name) for name in ("python", "shell", "toml")] == [python, shell, toml]
    assert option.render("any") == f"{shell} ({python} in Python)"


@pytest.mark.parametrize("value", ["Zeit [s]", "a'b\"c", "$(pwd); °C", "back\\slash"])
def test_suggested_text_parses_back_to_its_value(value):
    option = Option("time", value)
    assert shlex.split(option.render("shell")) == ["--time", value]
    assert tomllib.loads(option.render("toml")) == {"time": value}


def test_nested_message_keeps_options_and_format_specifications():
    advice = Message(t"set {Option('max_gap')}")
    message = Message(t"{'a{b}'!r} has {1234:,} gaps; {advice}")
    assert message.render("shell") == "'a{b}' has 1,234 gaps; set --max-gap"


def test_input_error_keeps_its_message_across_processes():
    error = pickle.loads(pickle.dumps(InputError(t"set {Option('time')}")))
    assert (str(error), error.message.render("shell")) == ("set time=", "set --time")


@pytest.mark.parametrize("arguments", [(), (KeyError("force"),), (3,), (["a", "b"],)])
def test_input_error_formats_arguments_like_value_error(arguments):
    assert str(InputError(*arguments)) == str(ValueError(*arguments))
