"""``bayesval demo``: a whole validation, or the force-load case of Yang et al. (2026)."""

import argparse
import shlex
from pathlib import Path
from tempfile import TemporaryDirectory

import bayesval as bv
from bayesval.arguments import require_count
from bayesval.cli import options
from bayesval.errors import InputError
from bayesval.text import escape_control_characters

_TOLERANCE = 0.5  # kN: 5% of the mean force
_PAPER_INTRODUCTION = """\
The force-load example of Yang et al. (2026), with generated data in place of their unpublished
model. A periodic force is worked out from measured strains. The reference is 10 runs with 1% strain
error, and each of two models has 10 runs. The tolerance on the mean force is 0.5 kN."""


def add_parser(commands: options.Subparsers) -> None:
    summary = "run an example on generated data, and write a report"
    parser = options.add_command(commands, "demo", summary, run_command)
    parser.add_argument(
        "example",
        nargs="?",
        choices=["plan", "paper"],
        default="plan",
        help="a validation over six conditions (the default), or the paper's force-load case",
    )
    add_flag = options.make_flag_adder(parser)
    add_flag(
        "--write",
        type=Path,
        metavar="DIRECTORY",
        help="write the example plan and its data, and stop",
    )
    add_flag(
        "--inference",
        choices=["map", "mcmc"],
        default="map",
        help="how the paper's score is fitted",
    )
    add_flag("--seed", type=int, default=0, metavar="N", help="the random seed (default: 0)")
    add_flag(
        "--report",
        type=options.parse_report_path,
        metavar="FILE.html",
        help="where to write the report (default: bayesval-demo.html)",
    )


def run_command(args: argparse.Namespace) -> int:
    from bayesval.cli.example import write_example
    from bayesval.files import require_replaceable

    require_count("--seed", args.seed, 0)
    if args.write:
        if args.example == "paper" or args.seen_flags & {"report", "inference"}:
            raise InputError("--write only writes the example plan, and takes no option but --seed")
        plan = escape_control_characters(
            shlex.quote(str(write_example(args.write.expanduser(), args.seed)))
        )
        print(f"Wrote the plan and its data. Next: bayesval run {plan} --report report.html")
        return 0
    report_path = args.report or "bayesval-demo.html"
    require_replaceable(report_path, "report")
    if args.example == "paper":
        _run_paper_example(args, report_path)
        return 0
    with TemporaryDirectory() as directory:
        assessment = bv.run_plan(
            write_example(Path(directory), args.seed, args.inference), workers=1
        )
    bv.report.write_report(assessment, report_path)
    print(
        f"{assessment.summary()}\n\nThe report is in {escape_control_characters(str(report_path))}."
    )
    print("To start from this plan and its data: bayesval demo --write DIRECTORY")
    return 0


def _run_paper_example(args: argparse.Namespace, report_path: str | Path) -> None:
    import xarray as xr

    from bayesval.studies.scenarios import force_load

    print(_PAPER_INTRODUCTION)
    for name, strain_error in ("S1", 0.01), ("S2", 0.03):
        scenario = force_load(strain_error)
        time = {"time": ("time", scenario.time, {"units": "s"})}
        sides = [
            xr.DataArray(runs, time, ("run", "time"), "force", {"units": "kN"})
            for runs in scenario.draw(10, random_seed=args.seed)
        ]
        result = bv.validate(*sides, inference=args.inference, random_seed=args.seed)
        verdict = result.verdict(_TOLERANCE)
        print(f"\nModel {name}, with {strain_error:.0%} strain error\n{result.summary(verdict)}")
    bv.report.write_report(result, report_path, verdict=verdict)
    print(f"\nThe report on S2 is in {escape_control_characters(str(report_path))}.")
