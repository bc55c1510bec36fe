"""Read the runs of one side, from files or from memory."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from bayesval import size_limits
from bayesval.data.alignment.channel_matching import match_channels
from bayesval.data.names import find_first_alternative
from bayesval.data.notes import Notes, format_available_columns
from bayesval.data.preparation import combine_sensors
from bayesval.data.runs import Run, Runs
from bayesval.errors import InputError
from bayesval.io.formats.registry import read_file_tables
from bayesval.io.objects import convert_to_tables
from bayesval.io.paths import expand_paths, is_path_source
from bayesval.io.run_labels import apply_unit_overrides, deduplicate_names
from bayesval.io.run_source import RunSource
from bayesval.io.side_checks import describe_ambiguous_layout, require_options_applied
from bayesval.io.tables.cells import parse_missing_codes
from bayesval.io.tables.layout import split_into_runs
from bayesval.io.tables.options import ReadOptions
from bayesval.io.tables.table import Table
from bayesval.messages import Message, Option
from bayesval.options import TableOptions
from bayesval.signatures import accept_options


@accept_options(TableOptions)
def read_runs(paths: RunSource, *, units: Mapping[str, str] | None = None, **options: Any) -> Runs:
    r"""Read runs from text tables, workbooks, or the files of instruments and solvers.

    `validate` accepts paths directly. Use this function to inspect how files are read, or to read
    each side with different options. :doc:`/formats` lists the formats, and :doc:`/input` the
    layouts.

    Parameters
    ----------
    paths : str, path-like or list
        A file, a directory, a glob pattern such as ``"tests/*.csv"``, or a list of them.
    units : dict, optional
        Units by column name or pattern, which override those in the files.

    Returns
    -------
    Runs
        The runs, to pass to `validate` or `compare` as either side. They have ``names``,
        ``channels``, and ``notes`` on what was skipped or assumed.

    Raises
    ------
    InputError
        If a file cannot be read, or is ambiguous. The message names the option that resolves an
        ambiguity.

    Examples
    --------
    >>> from pathlib import Path
    >>> import bayesval as bv
    >>> _ = Path("pull.csv").write_text("Time [s],Force [kN]\n0,1.5\n1,2.5\n2,4.0\n")
    >>> bv.read_runs("pull.csv")
    1 run of Force [kN] against Time
      pull: 3 times, 0 to 2 s
    """
    read_options = ReadOptions.from_options(TableOptions(**options), units)
    runs, ambiguity = inspect_runs(paths, read_options, is_reference=True)
    if ambiguity:
        raise InputError(ambiguity)
    return runs


def inspect_runs(
    source: RunSource, options: ReadOptions, *, is_reference: bool
) -> tuple[Runs, Message | None]:
    """Return the runs of one side, and a message if their layout is ambiguous."""
    notes = Notes()
    runs = read_side(
        source, "paths", options.for_side("reference"), notes, is_reference=is_reference
    )
    ambiguity = describe_ambiguous_layout([runs], [source], options)
    channels, (runs,) = match_channels([runs], options.value, [notes])
    require_options_applied(runs, options)
    for index, run in enumerate(runs):
        traces = tuple(
            replace(trace, name=channel, has_name=trace.has_name or channel != trace.name)
            for trace, channel in zip(run.traces, channels, strict=True)
        )
        runs[index] = replace(run, traces=traces, columns=channels)
    return Runs(tuple(runs), notes.format_sentences()), ambiguity


def read_side(
    source: RunSource, location: str, options: ReadOptions, notes: Notes, *, is_reference: bool
) -> list[Run]:
    """Read ``source`` into runs with unique names. ``location`` names it in error messages."""
    elements = source if isinstance(source, list | tuple) else [source]
    collections = [element for element in elements if isinstance(element, Runs)]
    if len(collections) == len(elements):
        runs = _merge_runs(collections, location, options, notes)
    else:
        runs = _parse_runs(source, location, options, notes, is_reference)
    if not runs:
        raise InputError(f"{location} is empty")
    if options.skips_sentinel_check:
        options.applied.add("missing")
        runs = [replace(run, skip_sentinel_check=True) for run in runs]
    return apply_unit_overrides(runs, options.units, location, notes)


def _merge_runs(
    collections: Sequence[Runs], location: str, options: ReadOptions, notes: Notes
) -> list[Run]:
    """Concatenate results of `read_runs`."""
    runs = [run for collection in collections for run in collection.runs]
    for note in chain.from_iterable(collection.notes for collection in collections):
        notes.add(note)
    if options.time and find_first_alternative(options.time, [run.time_name for run in runs])[1]:
        options.applied.add("time")
    codes = list(parse_missing_codes(options.missing))
    if codes and any(np.isin(trace.values, codes).any() for run in runs for trace in run.traces):
        raise InputError(
            f"{location} is already read, and contains the missing-value codes; "
            "pass missing= to read_runs"
        )
    return deduplicate_names(runs, [Path(run.source).stem for run in runs])


def _parse_runs(
    source: RunSource, location: str, options: ReadOptions, notes: Notes, is_reference: bool
) -> list[Run]:
    options.applied.add("missing")
    sensor_groups = options.combine or {}
    if options.value:  # the sensors to combine are read in addition to the selected columns
        options = replace(options, value=tuple(chain(options.value, *sensor_groups.values())))
    runs, table_names, value_count = [], [], 0
    for table, path, checksum in iterate_tables(source, location, options, notes):
        for run in split_into_runs(table, options, is_reference, notes):
            if (combined_run := combine_sensors(run, sensor_groups, notes)) is not run:
                options.applied.add("combine")
            runs.append(replace(combined_run, source=path, checksum=checksum, format=table.format))
            table_names.append(table.name)
            value_count += sum(trace.values.size for trace in run.traces)
            size_limits.require_size(len(runs), 1, 1, location)
            advice = t"select fewer with {Option('value')}; {format_available_columns(run.columns)}"
            size_limits.require_at_most(
                size_limits.CHANNELS, len(run.traces), f"channels in {location}", advice
            )
        size_limits.require_at_most(
            size_limits.VALUES, value_count, f"values in {location}", "select fewer columns"
        )
    return deduplicate_names(runs, table_names)


def iterate_tables(
    source: object, location: str, options: ReadOptions, notes: Notes
) -> Iterator[tuple[Table, str, str]]:
    """Yield each table with its file's path and checksum, reading one file at a time."""
    if isinstance(source, Iterator):  # such as Path.glob, whose order is arbitrary
        elements = list(source)
        has_only_paths = is_path_source(elements)
        source = set(elements) if has_only_paths else elements
    if is_path_source(source):
        for path in expand_paths(source, notes):
            tables, checksum = read_file_tables(path, options, notes)
            yield from ((table, str(path), checksum) for table in tables)
    else:
        for table in convert_to_tables(source, location, options, notes):
            if any(column.cells.dtype == object for column in table.columns):
                options.applied.add("decimal")
            yield replace(table, decimal=options.decimal), "", ""
