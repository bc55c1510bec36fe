"""Split a table into runs: a single run, wide format, or long format with a run column."""

import re
from collections import Counter, defaultdict
from dataclasses import replace

from bayesval.data.names import (
    SUMMARY_LABEL_PATTERN,
    find_first_alternative,
    is_channel_name,
    rank_time_name,
    split_run_label,
)
from bayesval.data.notes import Notes
from bayesval.data.runs import Run
from bayesval.errors import InputError
from bayesval.io.tables.abscissa import select_time_columns
from bayesval.io.tables.long_form import find_run_column, group_rows_by_run, unstack_channels
from bayesval.io.tables.options import ReadOptions
from bayesval.io.tables.table import Column, Table
from bayesval.io.tables.traces import ChannelColumn, RunBuilder
from bayesval.io.tables.value_columns import select_value_columns
from bayesval.size_limits import require_size


def split_into_runs(
    table: Table, options: ReadOptions, is_reference: bool, notes: Notes
) -> list[Run]:
    """Build the runs of ``table``. Columns that ``options.value`` excludes are not parsed."""
    run_column = find_run_column(table, options)
    columns = [column for column in table.columns if column is not run_column]
    time_columns = select_time_columns(table, columns, options, is_reference)
    columns = [column for column in columns if column not in time_columns]
    columns = unstack_channels(table, _resolve_groups(columns, options))
    value_columns = select_value_columns(table, columns, options, notes)
    column_groups = _group_columns_by_run(table, value_columns, options, is_reference, notes)
    row_groups = group_rows_by_run(table, run_column)
    run_count = len(column_groups) * len(row_groups)
    require_size(run_count, 1, 1, table.location)
    if table.footer:
        notes.add("Left out lines under the table", *(repr(line[:30]) for line in table.footer))
    if not all(column.run and not column.group for column in value_columns):
        options.applied.add("layout")

    skipped_names = tuple(column.name for column in columns if column not in value_columns)
    builder = RunBuilder(table, time_columns, options, is_reference, notes)
    runs = []
    for column_label, channels in column_groups.items():
        selected = _select_channels(channels, options.value, is_reference)
        has_channel_names = all(is_channel_name(name) for _, name in selected)
        for row_label, rows in row_groups.items():
            label = " ".join(filter(None, [row_label, column_label]))
            run = builder.build_run(selected or channels[:1], rows, parse_values=bool(selected))
            runs.append(
                replace(
                    run,
                    name=table.name if run_count == 1 else label,
                    location=table.location if run_count == 1 else f"{table.location}, {label}",
                    columns=tuple(name or column.name for column, name in channels),
                    has_channel_traces=bool(label)
                    or table.columns_are_channels
                    or has_channel_names,
                    non_numeric_columns=skipped_names,
                )
            )
    return runs


def _resolve_groups(columns: list[Column], options: ReadOptions) -> list[Column]:
    """Use ``Column.group`` as the run name if ``layout`` is "runs", or else as a name prefix."""
    if len({column.group for column in columns}) < 2:
        return columns
    if options.layout == "runs" and len({column.name for column in columns}) < len(columns):
        return [replace(column, run=column.run or column.group) for column in columns]
    return [
        replace(column, name=f"{column.group}{'.' if column.lines is None else ' '}{column.name}")
        if column.group and not rank_time_name(column.name)
        else column
        for column in columns
    ]


def _group_columns_by_run(
    table: Table, columns: list[Column], options: ReadOptions, is_reference: bool, notes: Notes
) -> dict[str, list[ChannelColumn]]:
    """Group the value columns by run name, which is "" if they all belong to one run."""
    groups: dict[str, list[ChannelColumn]] = defaultdict(list)
    channels = [(column, column.name if column.has_name else "") for column in columns]
    if any(column.run for column in columns):
        for column, name in channels:
            if column.run:
                groups[column.run].append((column, name))
            else:
                notes.add("Left out variables that are the same for all runs", column.name)
        return groups

    selected = [column for column, _ in _select_channels(channels, options.value, is_reference)]
    selected = selected or columns
    summaries = [column for column in selected if SUMMARY_LABEL_PATTERN.fullmatch(column.name)]
    replicates = [column for column in selected if column not in summaries]
    [(commonest_name, max_count)] = Counter(column.name for column in selected).most_common(1)
    run_names = {split_run_label(column.name)[0] for column in replicates}
    has_numbered_runs = len(run_names) > 1 and "" not in run_names
    occurrences: Counter[str] = Counter()
    if table.columns_are_channels and not options.layout and not has_numbered_runs:
        for column, name in channels:  # a solver may write one output twice
            occurrences[name] += 1
            unique_name = name if occurrences[name] == 1 else f"{name} ({occurrences[name]})"
            groups[""].append((column, unique_name))
        return groups
    if options.layout == "channels" or len(selected) == 1:
        if max_count > 1:
            raise InputError(
                f"{table.location} has several columns named {commonest_name!r}; rename them"
            )
        return {"": channels}
    # Runs of one side share a prefix, unlike "Exp 1" and "Sim 1".
    prefixes = {re.sub(r"[ _#-]*\d+$|[ _-].$", "", name.lower()) for name in run_names}
    if has_numbered_runs and len(prefixes) == 1:
        for column in replicates:
            run_name, channel_name = split_run_label(column.name)
            groups[run_name].append((column, channel_name))
    elif max_count > 1:
        for column in replicates:
            occurrences[column.name] += 1
            groups[f"run {occurrences[column.name]}"].append((column, column.name))
    elif options.layout == "runs":
        groups = {column.name: [(column, "")] for column in replicates}
    if groups and summaries:
        names = (column.name for column in summaries)
        notes.add("Left out columns that summarise the runs", *names)
    return groups or {"": channels}


def _select_channels(
    channels: list[ChannelColumn], patterns: tuple[str, ...], is_reference: bool
) -> list[ChannelColumn]:
    """Select the channels whose heading matches a pattern, with or without its run number."""
    if not patterns or len(channels) == 1 or not any(name for _, name in channels):
        return channels
    headings = [column.name for column, _ in channels]
    names = headings + [split_run_label(heading)[1] or heading for heading in headings]
    indices = {
        index % len(channels)
        for pattern in patterns
        for index in find_first_alternative(pattern, names, is_reference)[1]
    }
    return [channels[index] for index in sorted(indices)]
