"""``bayesval inspect``: how a file is parsed."""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from bayesval.cli import options
from bayesval.options import TableOptions
from bayesval.text import (
    append_unit,
    escape_control_characters,
    format_count,
    format_list,
    format_rows,
    to_json,
)

if TYPE_CHECKING:
    import numpy as np

    from bayesval.data.runs import Run

type _Record = dict[str, Any]

_READING_OPTIONS = [option.name for option in fields(TableOptions)]


def add_parser(commands: options.Subparsers) -> None:
    parser = options.add_command(
        commands,
        "inspect",
        "show how a file is read: its format, time, runs, channels, units and ranges",
        run_command,
        usage="%(prog)s FILE... [options]",
    )
    parser.add_argument("file", nargs="+", metavar="FILE", help="files, directories or patterns")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options.add_option_flags(parser, _READING_OPTIONS)


def run_command(args: argparse.Namespace) -> int:
    from bayesval.io.reading import inspect_runs
    from bayesval.io.tables.options import ReadOptions

    read_options = ReadOptions.from_options(
        TableOptions(**options.get_option_keywords(args, _READING_OPTIONS))
    )
    runs, ambiguity = inspect_runs(args.file, read_options, is_reference=False)
    record = {
        "runs": [_describe_run(run) for run in runs.runs],
        "notes": runs.notes,
        "question": ambiguity.render("any") if ambiguity else None,
    }
    print(to_json(record, 2) if args.json else _format_record(record))
    return 0


def _describe_run(run: "Run") -> _Record:
    time = max((trace.time for trace in run.traces), key=len)
    return {
        "name": run.name,
        "file": run.source,
        "format": run.format,
        "time": _describe_column(run.time_name or None, run.time_unit, time),
        "channels": [
            _describe_column(trace.name, trace.unit, trace.drop_missing()[1])
            for trace in run.traces
        ],
    }


def _describe_column(name: str | None, unit: str, values: "np.ndarray") -> _Record:
    return {
        "name": name,
        "unit": unit,
        "count": values.size,
        "first": values[0],
        "last": values[-1],
        "min": values.min(),
        "max": values.max(),
    }


def _format_record(record: _Record) -> str:
    runs = record["runs"]
    rows = [
        ("Format", format_list(list(dict.fromkeys(run["format"] for run in runs)))),
        ("Runs", f"{len(runs)}: {format_list([run['name'] for run in runs], most=10)}"),
        ("Time", _format_range([run["time"] for run in runs])),
    ]
    for index, columns in enumerate(zip(*(run["channels"] for run in runs), strict=True)):
        rows.append(("" if index else "Channels", _format_range(columns)))
    rows += [("Note", note) for note in record["notes"]]
    if record["question"]:
        rows.append(("Question", record["question"]))
    return escape_control_characters(format_rows(rows))


def _format_range(columns: Sequence[_Record]) -> str:
    """Describe one column over all runs, with a separate range for each unit."""
    extremes_by_unit: dict[str, list[float]] = defaultdict(list)
    for column in columns:
        extremes_by_unit[column["unit"] or "(no unit)"] += column["min"], column["max"]
    ranges = " and ".join(
        append_unit(f"{min(extremes):.10g} to {max(extremes):.10g}", unit)
        for unit, extremes in extremes_by_unit.items()
    )
    counts = [column["count"] for column in columns]
    count_prefix = f"{min(counts):,} to " if min(counts) < max(counts) else ""
    name = columns[0]["name"] or "none, so row numbers"
    return f"{name}: {ranges}, {count_prefix}{format_count(max(counts), 'value')}"
