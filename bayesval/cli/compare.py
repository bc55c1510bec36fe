"""``bayesval compare``: several candidate models against the same reference runs."""

import argparse
from pathlib import Path

import bayesval as bv
from bayesval.cli import options, requirements
from bayesval.errors import InputError
from bayesval.options import LIST_FLAG
from bayesval.text import to_json


def add_parser(commands: options.Subparsers) -> None:
    parser = options.add_command(
        commands,
        "compare",
        "rank several models against the same real runs",
        run_command,
        usage="%(prog)s --reference PATH... (--model NAME PATH... | --models PATTERN) [options]",
        conflict_handler="resolve",
    )
    options.add_paths_flag(parser, "reference", "the real runs")
    requirements.add_requirement_flags(parser)
    options.add_common_flags(parser)
    add_flag = options.make_flag_adder(parser)
    # Here --model names a candidate, and replaces the flag of `Options.model`.
    parser.set_defaults(model=None)
    add_flag(
        "--model",
        dest="candidates",
        nargs="+",
        action="append",
        default=[],
        metavar=("NAME", "PATH"),
        help="a candidate's name, then its files, directories or patterns; repeat for each one",
    )
    add_flag(
        "--models",
        default=[],
        metavar="PATTERN",
        help="many candidates at once, by a quoted pattern in which {model} stands for the name, "
        "such as 'results/{model}_run*.csv'",
        **LIST_FLAG,
    )
    add_flag(
        "--by",
        default="skill",
        metavar="METRIC",
        help="the metric to rank by (default: %(default)s)",
    )
    add_flag("--channel", help="the output to rank by, if there are several")


def run_command(args: argparse.Namespace) -> int:
    from bayesval.report.record import build_ranking_record

    criteria = requirements.parse_requirements(args)
    ranking = bv.compare(
        args.reference,
        _collect_candidates(args),
        by=args.by,
        channel=args.channel,
        **options.get_option_keywords(args),
    )
    verdicts = {
        name: result.verdict(criteria, alpha=args.alpha or 0.05)
        for name, result in ranking.results.items()
        if criteria
    }
    if args.report:
        bv.report.write_ranking_report(ranking, args.report, verdicts=verdicts)
    print(
        to_json(build_ranking_record(ranking, verdicts), 2)
        if args.json
        else ranking.summary(verdicts)
    )
    # One valid candidate is sufficient, so the best decision sets the exit code.
    decisions = {verdict.decision for verdict in verdicts.values()}
    return next((code for name, code in requirements.EXIT_CODES.items() if name in decisions), 0)


def _collect_candidates(args: argparse.Namespace) -> dict[str, list[str | Path]]:
    from bayesval.io.candidates import find_candidates

    candidates: dict[str, list[str | Path]] = {}
    for pattern in args.models:
        for name, paths in find_candidates(pattern).items():
            candidates.setdefault(name, []).extend(paths)
    for name, *paths in args.candidates:
        if not paths or name in candidates:
            raise InputError(f"--model {name}: expected a unique name, then at least one path")
        candidates[name] = paths
    if len(candidates) < 2:
        raise InputError("give two or more models, with --model NAME PATH... or --models PATTERN")
    return candidates
