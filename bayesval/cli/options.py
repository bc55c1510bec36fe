"""The flags that the commands share, and their conversion to keyword arguments."""

import argparse
import os
from collections.abc import Callable, Collection
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from bayesval.errors import InputError
from bayesval.files import require_replaceable
from bayesval.options import LIST_FLAG, Options
from bayesval.signatures import get_choices

type Subparsers = argparse._SubParsersAction[argparse.ArgumentParser]

_FLAG_OPTIONS = {option.name: option for option in fields(Options) if option.metadata["group"]}


class StoreOnce(argparse.Action):
    """Reject a repeated flag, of which argparse would keep only the last value."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        seen_flags = vars(namespace).setdefault("seen_flags", set())
        if self.dest in seen_flags:
            raise argparse.ArgumentError(self, "may be given only once")
        seen_flags.add(self.dest)
        setattr(namespace, self.dest, values)


def make_flag_adder(group: argparse._ActionsContainer) -> Callable[..., argparse.Action]:
    """Return ``group.add_argument`` with `StoreOnce` as the default action."""
    return partial(group.add_argument, action=StoreOnce)


def add_command(
    commands: Subparsers,
    name: str,
    summary: str,
    handler: Callable[[argparse.Namespace], int],
    **parser_options: Any,
) -> argparse.ArgumentParser:
    """Add a command that ``handler`` runs, and return its parser."""
    parser_options.setdefault("description", f"{summary.capitalize()}.")
    parser = commands.add_parser(name, help=summary, **parser_options)
    parser.set_defaults(run=handler)
    return parser


def add_paths_flag(parser: argparse.ArgumentParser, side: str, description: str) -> None:
    """Add the required flag that takes the files of ``side``."""
    help_text = f"files, directories or patterns of {description}"
    parser.add_argument(f"--{side}", required=True, metavar="PATH", help=help_text, **LIST_FLAG)


def add_option_flags(
    parser: argparse.ArgumentParser, names: Collection[str] = _FLAG_OPTIONS
) -> None:
    """Add a flag for each `Options` field in ``names``, under the title of its group."""
    options = [option for name, option in _FLAG_OPTIONS.items() if name in names]
    titles = dict.fromkeys(option.metadata["group"] for option in options)
    groups = {title: make_flag_adder(parser.add_argument_group(title)) for title in titles}
    for option in options:
        flag, help_text = dict(option.metadata["flag"]), option.metadata["description"]
        if option.type is not bool:
            flag = {"type": str.strip, "choices": get_choices(option) or None} | flag
        flag.pop("amount", None)
        name = flag.pop("name", option.name).replace("_", "-")
        if value_type := flag.pop("pairs", None):
            flag |= LIST_FLAG | {"type": partial(_parse_assignment, value_type=value_type)}
        if value_type := flag.pop("sided", None):
            flag |= {"action": "append", "type": partial(_parse_assignment, value_type=value_type)}
        if option.default is not None and option.default is not False:
            help_text += f" Default: {option.default}."
        groups[option.metadata["group"]](f"--{name}", dest=option.name, help=help_text, **flag)


def add_output_flags(parser: argparse.ArgumentParser, *, can_save: bool) -> None:
    """Add ``--json`` and ``--report``, and ``--save`` if ``can_save``."""
    add_flag = make_flag_adder(parser.add_argument_group("output"))
    add_flag("--json", action="store_true", help="print one JSON object and nothing else")
    add_flag("--report", type=parse_report_path, metavar="FILE.html", help="write a report")
    if can_save:
        parse_path = partial(_parse_output_path, kind="saved result", suffixes=(".nc",))
        help_text = "save the result, for bayesval.load"
        add_flag("--save", type=parse_path, metavar="FILE.nc", help=help_text)


def add_common_flags(parser: argparse.ArgumentParser, *, can_save: bool = False) -> None:
    """Add the flags of all `Options` fields, and the output flags."""
    add_option_flags(parser)
    add_output_flags(parser, can_save=can_save)


def get_option_keywords(
    args: argparse.Namespace, names: Collection[str] = _FLAG_OPTIONS
) -> dict[str, Any]:
    """Return the options in ``names`` that the command line sets, as keyword arguments."""
    values = {}
    for name, option in _FLAG_OPTIONS.items():
        if name not in names or (value := getattr(args, name)) is None:
            continue
        flag, flag_name = option.metadata["flag"], f"--{name.replace('_', '-')}"
        if "amount" in flag:
            value = parse_channel_amounts(flag_name, value)
        elif "pairs" in flag:
            if "" in dict(value) or len(dict(value)) < len(value):
                raise InputError(f"{flag_name} takes {flag['metavar']}, once for each")
            value = dict(value)
        elif "sided" in flag:
            value = _merge_assignments(
                value, f"{flag_name} may be given only once, or once for each side"
            )
        values[name] = value
    return values


def parse_channel_amounts(flag_name: str, texts: list[str]) -> str | dict[str, str]:
    """Return one amount, or a dict of amounts from ``texts`` of the form CHANNEL=X."""
    from bayesval.data.units import split_unit

    assignments = [_parse_assignment(text, str) for text in texts]
    if label := next((name for name, _ in assignments if split_unit(name)[1]), None):
        raise InputError(f"{flag_name} is in the reference's units: give {label!r} no unit")
    return _merge_assignments(
        assignments, f"{flag_name} takes one amount, or CHANNEL=X once for each channel"
    )


def parse_report_path(text: str) -> Path:
    """Check the argument of ``--report``."""
    return _parse_output_path(text, "report", (".html", ".htm"))


def _parse_output_path(text: str, kind: str, suffixes: tuple[str, ...]) -> Path:
    """Check an output path while parsing, so that a long computation is not lost to it."""
    if Path(text).suffix.lower() not in suffixes:
        raise argparse.ArgumentTypeError(f"{text!r} must end in {suffixes[0]}")
    target = os.path.abspath(os.path.expanduser(text))
    if not os.path.isdir(os.path.dirname(target)):
        raise argparse.ArgumentTypeError(f"the directory of {text!r} does not exist")
    if os.path.isdir(target) or not os.access(os.path.dirname(target), os.W_OK):
        raise argparse.ArgumentTypeError(f"{text!r} cannot be written")
    try:
        require_replaceable(text, kind)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return Path(text)


def _parse_assignment[T](text: str, value_type: Callable[[str], T]) -> tuple[str, T]:
    """Split NAME=VALUE. A bare VALUE has the name ""."""
    name, _, value = text.rpartition("=")
    try:
        return name, value_type(value)
    except ValueError:
        expected = "NAME=number" if name else "a number"
        raise argparse.ArgumentTypeError(f"{text!r} is not {expected}") from None


def _merge_assignments[T](assignments: list[tuple[str, T]], error_text: str) -> T | dict[str, T]:
    """Return a single bare value, or a dict of values that all have distinct names."""
    values = dict(assignments)
    if len(values) < len(assignments) or ("" in values and len(values) > 1):
        raise InputError(error_text)
    return values.get("", values)
