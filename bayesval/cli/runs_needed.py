"""``bayesval runs-needed``: the sample size for a planned test series."""

import argparse

import bayesval as bv
from bayesval.cli import options
from bayesval.text import format_count, to_json

_PARAMETER_HELP = {
    "repeatability": "the standard deviation of one real run",
    "tolerance": "the largest acceptable difference of the mean curves",
    "expected_error": "how far off you expect the model to be, at its worst (default: 0)",
    "measurement_uncertainty": "the standard uncertainty that all runs share (default: 0)",
    "times": "how many independent errors a run has: its number of samples if the scatter is "
    "noise, or 1 if whole runs are high or low (default: 100)",
    "alpha": "the chance allowed for a wrong verdict (default: 0.05)",
    "power": 'the chance of "valid" that you want (default: 0.8)',
}


def add_parser(commands: options.Subparsers) -> None:
    summary = "say how many real runs to plan for, before any test is made"
    add_flag = options.make_flag_adder(
        options.add_command(commands, "runs-needed", summary, run_command)
    )
    for name, help_text in _PARAMETER_HELP.items():
        add_flag(
            f"--{name.replace('_', '-')}",
            type=int if name == "times" else float,
            required=name in ("repeatability", "tolerance"),
            metavar="X",
            help=help_text,
        )
    add_flag("--json", action="store_true", help="print one JSON object")


def run_command(args: argparse.Namespace) -> int:
    run_count = bv.runs_needed(
        **{name: value for name in _PARAMETER_HELP if (value := getattr(args, name)) is not None}
    )
    if args.json:
        print(to_json({"runs_needed": run_count}))
    elif run_count is None:
        print("No number of runs is enough: the error and the uncertainty use up the tolerance.")
    else:
        power = args.power or 0.8
        print(f'{format_count(run_count, "real run")} would give "valid" {power:.0%} of the time.')
    return 0
