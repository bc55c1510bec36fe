"""``bayesval static``: compare two samples of a scalar output."""

import argparse
from dataclasses import asdict, replace
from functools import partial

from bayesval.cli.options import (
    Subparsers,
    add_command,
    add_option_flags,
    get_option_keywords,
    make_flag_adder,
)
from bayesval.errors import InputError
from bayesval.text import to_json

_READ_OPTION_NAMES = (
    *("sheet", "decimal", "reference_units", "simulation_units", "encoding", "separator"),
    *("names_line", "units_line", "data_line", "last_line"),
)
# The methods that run only on request, unlike those that run on every pair of samples.
_FLAG_BY_METHOD = {
    "z_test": "--family",
    "exponential_test": "--family",
    "uniform_test": "--family",
    "reliability_metric": "--tolerance",
    "equality_test": "--bounds",
    "interval_test": "--spread-tolerance",
}


def add_parser(commands: Subparsers) -> None:
    """Add the command and its options."""
    parser = add_command(
        commands,
        "static",
        "compare real and simulated runs that each give one number",
        run_command,
        usage="%(prog)s --reference PATH --simulation PATH [options]",
        description="Run every test that applies to a real sample and a simulated one. "
        "The exit code is 0 whatever the tests decide, and 2 if a requested test is skipped.",
    )
    add = make_flag_adder(parser)
    add("--reference", required=True, metavar="PATH", help="real values: a table or a bare column")
    add("--simulation", required=True, metavar="PATH", help="simulated values")
    add("--value", metavar="COLUMN", help="the column to compare, if there are several")
    add(
        "--family",
        choices=("normal", "exponential", "uniform"),
        help="add the tests that assume this distribution; exponential is checked first",
    )
    add("--alpha", type=float, default=0.05, help="the significance level (default: %(default)s)")
    add("--seed", type=int, default=0, metavar="N", help="for simulated p-values (default: 0)")
    add("--json", action="store_true", help="print one JSON object instead of the table")

    add = make_flag_adder(parser.add_argument_group("limits, in the reference's unit"))
    add_number = partial(add, type=float, metavar="X")
    add_bounds = partial(add, type=float, nargs=2, metavar=("LOW", "HIGH"))
    add_number("--noise", default=0.0, help="standard deviation of the measurement error")
    add_number("--tolerance", help="acceptable error in the mean: adds the reliability metric")
    add_bounds("--bounds", help="the output's physical range: adds the Bayesian equality test")
    add_number("--spread-tolerance", help="acceptable error in the standard deviation")
    add_bounds(
        "--spread-bounds",
        help="the standard deviation's range: with the three above, adds the interval test",
    )
    add_option_flags(parser, _READ_OPTION_NAMES)


def run_command(args: argparse.Namespace) -> int:
    """Read the samples, compare them and print a table or JSON."""
    from rich.console import Console

    from bayesval.io.samples import read_samples
    from bayesval.report.text.static_summary import render_comparison
    from bayesval.static import compare_samples

    options = get_option_keywords(args, _READ_OPTION_NAMES)
    units = options.pop("reference_units", None), options.pop("simulation_units", None)
    reference, simulation = read_samples(
        args.reference, args.simulation, value=args.value, units=units, **options
    )
    comparison = compare_samples(
        reference.values,
        simulation.values,
        family=args.family,
        alpha=args.alpha,
        noise=args.noise,
        tolerance=args.tolerance,
        bounds=args.bounds,
        spread_tolerance=args.spread_tolerance,
        spread_bounds=args.spread_bounds,
        random_seed=args.seed,
    )
    comparison = replace(comparison, notes=(*reference.notes, *simulation.notes, *comparison.notes))
    if args.json:
        sources = {"reference": str(reference.source), "simulation": str(simulation.source)}
        document = {**sources, "value": reference.name, "unit": reference.unit}
        print(to_json(document | asdict(comparison)))
    else:
        console = Console()
        with console.capture() as capture:  # on a closed pipe, Rich itself would exit with 1
            console.print(render_comparison(comparison, reference, simulation))
        print(capture.get(), end="")
    for method, reason in comparison.skipped.items():
        if flag := _FLAG_BY_METHOD.get(method):
            raise InputError(f"{flag} requests {method}, which was skipped: {reason}")
    return 0
