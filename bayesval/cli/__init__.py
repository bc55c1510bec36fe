"""The command line: arguments in, exit code out. Nothing heavy is imported until a command runs."""

import argparse
import io
import re
import sys
from collections.abc import Sequence
from contextlib import suppress

from bayesval import __version__
from bayesval.cli import compare, demo, inspect, run, runs_needed, static, validate
from bayesval.errors import InputError
from bayesval.text import escape_control_characters

_EXIT_CODE_HELP = """exit codes: 0 done (and valid, if judged), 1 invalid, 2 bad input or usage,
3 inconclusive, 4 internal error, 130 interrupted, 141 output closed"""

_NEGATIVE_NUMBER = re.compile(r"-(?:[\d.,]+(?:e[-+]?\d+|#\w+)?|inf|infinity|nan)", re.IGNORECASE)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    parser = argparse.ArgumentParser(
        prog="bayesval",
        description="How far a simulation can be trusted, from only a few real runs.",
        epilog=_EXIT_CODE_HELP,
    )
    parser.add_argument("--version", action="version", version=f"bayesval {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in demo, validate, compare, run, inspect, runs_needed, static:
        command.add_parser(commands)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name such as °C must not fail to print
        sys.stdout.reconfigure(errors="backslashreplace")
    # argparse parses -1e-3 and -inf as flags, unless they start with a space.
    tokens = sys.argv[1:] if argv is None else argv
    args = parser.parse_args([f" {t}" if _NEGATIVE_NUMBER.fullmatch(t) else t for t in tokens])
    try:
        exit_code: int = args.run(args)
        print(end="", flush=True)  # raises a pending write error inside this block
        return exit_code
    except InputError as error:
        print(
            f"bayesval: {escape_control_characters(error.message.render('shell'))}", file=sys.stderr
        )
        return 2
    except OSError as error:
        try:
            print(end="", flush=True)
        except OSError:
            with suppress(OSError):
                sys.stdout.close()  # prevents a second failed flush at interpreter exit
        if isinstance(error, BrokenPipeError):
            return 141
        print(f"bayesval: {escape_control_characters(str(error))}", file=sys.stderr)
        return 2
    except MemoryError:
        print("bayesval: out of memory; compare fewer channels or a shorter span", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("bayesval: interrupted", file=sys.stderr)
        return 130
    except Exception as error:  # Python's own exit code, 1, would read as "invalid"
        sys.excepthook(type(error), error, error.__traceback__)
        return 4
