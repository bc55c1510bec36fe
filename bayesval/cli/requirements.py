"""The flags that request a verdict, and the exit code of each decision."""

import argparse
import re
from collections import defaultdict
from typing import TYPE_CHECKING

import bayesval as bv
from bayesval.arguments import require_between
from bayesval.cli.options import make_flag_adder, parse_channel_amounts
from bayesval.errors import InputError
from bayesval.options import LIST_FLAG

if TYPE_CHECKING:
    from bayesval.validation.requirements import Requirement

EXIT_CODES = {"valid": 0, "inconclusive": 3, "invalid": 1}  # from the best decision to the worst

type _Span = tuple[float | None, float | None] | None


def add_requirement_flags(parser: argparse.ArgumentParser) -> None:
    description = "To apply a tolerance or a limit to part of the record, end it with @START:END."
    add_flag = make_flag_adder(parser.add_argument_group("verdict", description))
    add_flag(
        "--tolerance",
        metavar="[CHANNEL=]X",
        help="the largest acceptable difference of the mean curves: a number in the reference's "
        "units, 10%% (of its value), 5%%FS (of its range), or a sum such as 10%%+2",
        **LIST_FLAG,
    )
    add_flag(
        "--time-tolerance", type=float, metavar="T", help="how early or late the simulation may be"
    )
    add_flag(
        "--limits",
        "--limit",
        metavar="[CHANNEL:]METRIC=X",
        help="limits on metrics, such as rms_error=2, peak_error=15%%, skill=0.8 or bias=-1:3",
        **LIST_FLAG,
    )
    add_flag("--alpha", type=float, help="the chance allowed for a wrong verdict (default: 0.05)")


def parse_requirements(args: argparse.Namespace) -> "list[Requirement]":
    """Return the requirements that the flags state. Call it first, so that errors come early."""
    from bayesval.data.amounts import parse_amount_terms

    if args.time_tolerance is not None and not args.tolerance:
        raise InputError("--time-tolerance widens a tolerance: give --tolerance")
    if args.alpha is not None:
        require_between("--alpha", args.alpha, 0, 0.5)
        if not (args.tolerance or args.limits):
            raise InputError("--alpha only affects the verdict: give --tolerance or --limits")
    tolerances_by_span = defaultdict(list)
    for text, span in map(_split_span, args.tolerance or ()):
        parse_amount_terms("--tolerance", text.rpartition("=")[2])
        tolerances_by_span[span].append(text)
    requirements = []
    for span, texts in tolerances_by_span.items():
        tolerance = parse_channel_amounts("--tolerance", texts)
        # Without a span every channel needs a tolerance, so that none goes unchecked.
        channels = list(tolerance) if span and isinstance(tolerance, dict) else None
        requirements.append(
            bv.Requirement(
                tolerance, time_tolerance=args.time_tolerance, channel=channels, span=span
            )
        )
    for text, span in map(_split_span, args.limits or ()):
        subject, _, bounds = text.rpartition("=")
        channel, _, metric = subject.rpartition(":")
        if not metric:
            raise InputError(f"--limits takes METRIC=X, such as rms_error=2, not {text!r}")
        limit = tuple(bound or None for bound in bounds.split(":")) if ":" in bounds else bounds
        requirements.append(
            bv.Requirement(limits={metric.strip(): limit}, channel=channel or None, span=span)
        )
    return requirements


def _split_span(text: str) -> tuple[str, _Span]:
    """Split the suffix @START:END from ``text``."""
    if not (match := re.fullmatch(r"(.*)@([^@=]*)", text)):
        return text, None
    try:
        start, end = (float(bound) if bound.strip() else None for bound in match[2].split(":"))
    except ValueError:
        raise InputError(f"{text!r} must end in @START:END, such as @0:300") from None
    return match[1], (start, end)
