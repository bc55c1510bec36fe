"""``bayesval run``: a whole validation from a plan file."""

import argparse
import signal
import sys

import bayesval as bv
from bayesval.cli import options
from bayesval.cli.requirements import EXIT_CODES
from bayesval.errors import InputError
from bayesval.text import format_list, to_json


def add_parser(commands: options.Subparsers) -> None:
    parser = options.add_command(
        commands,
        "run",
        "validate over all the cases of a plan file",
        run_command,
        epilog="To start from an example, use: bayesval demo --write DIRECTORY",
    )
    parser.add_argument("plan", metavar="PLAN.toml")
    options.make_flag_adder(parser)(
        "--workers",
        type=int,
        metavar="N",
        help="how many cases run at once (default: one per core)",
    )
    options.add_output_flags(parser, can_save=True)


def run_command(args: argparse.Namespace) -> int:
    from bayesval.report.record import build_assessment_record

    # Exiting by an exception shuts the workers down, and releases their semaphores.
    previous_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        assessment = bv.run_plan(
            args.plan, workers=args.workers, all_metrics=bool(args.json or args.save)
        )
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    if args.save:
        assessment.save(args.save)
    if args.report:
        bv.report.write_report(assessment, args.report)
    print(to_json(build_assessment_record(assessment), 2) if args.json else assessment.summary())
    exit_code = EXIT_CODES[assessment.decision or "valid"]
    # Exit code 0 requires that every part of the plan was assessed, for every model.
    if exit_code == 0 and assessment.errors:
        raise InputError(format_list(assessment.errors, "; ", 3))
    return exit_code
