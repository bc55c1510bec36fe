"""``bayesval validate``: one simulation against reference runs."""

import argparse

import bayesval as bv
from bayesval.cli import options, requirements
from bayesval.text import to_json


def add_parser(commands: options.Subparsers) -> None:
    parser = options.add_command(
        commands,
        "validate",
        "say how wrong a simulation is, why, and whether it is good enough",
        run_command,
        usage="%(prog)s --reference PATH... --simulation PATH... [--tolerance X] [options]",
    )
    options.add_paths_flag(parser, "reference", "the real runs")
    options.add_paths_flag(parser, "simulation", "the simulated runs")
    requirements.add_requirement_flags(parser)
    options.add_common_flags(parser, can_save=True)


def run_command(args: argparse.Namespace) -> int:
    from bayesval.report.record import build_result_record

    criteria = requirements.parse_requirements(args)
    result = bv.validate(args.reference, args.simulation, **options.get_option_keywords(args))
    verdict = result.verdict(criteria, alpha=args.alpha or 0.05) if criteria else None
    if args.save:
        result.save(args.save)
    if args.report:
        bv.report.write_report(result, args.report, verdict=verdict)
    print(
        to_json(build_result_record(result, verdict), 2) if args.json else result.summary(verdict)
    )
    return requirements.EXIT_CODES[verdict.decision] if verdict else 0
