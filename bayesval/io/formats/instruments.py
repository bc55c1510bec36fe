"""Readers for the text formats of measuring instruments."""

import glob
import re
from dataclasses import replace
from functools import partial

import numpy as np

from bayesval.data.units import resolve_name_and_unit, split_unit, strip_unit_brackets
from bayesval.errors import InputError
from bayesval.io.formats.blocks import split_rows
from bayesval.io.formats.delimited import read_delimited
from bayesval.io.formats.parse_errors import HeaderFields, parse_required_number, require_format
from bayesval.io.formats.sections import read_section, split_sections
from bayesval.io.formats.source import Source
from bayesval.io.tables.table import Column, Table, make_uniform_time_column


def read_lvm(source: Source) -> list[Table]:
    """Read a LabVIEW file: segments, each below a header that has one cell for each channel."""
    text = source.read_text()
    separator = "," if re.search(r"(?m)^Separator.Comma", text) else "\t"
    decimal = "," if re.search(r"(?m)^(?:Decimal_Separator\t|X0\t-?\d+),", text) else "."
    has_time_column = not re.search(r"(?m)^X_Columns.No", text)
    text = re.sub(
        r"(?s)\*\*\*Start_Special.*?End_Special\*\*\*", lambda m: "\n" * m[0].count("\n"), text
    )
    headers = re.finditer(rf"(?m)^Channels{separator}(?:.*\n)+?X_Value.*\n", text)
    segments = []
    for header, body, line_offset in split_sections(text, headers):
        fields = HeaderFields(
            (cells[0], cells[1:]) for _, cells in split_rows(header[0].split("\n"), separator)
        )
        names = ["X_Value", *fields["X_Value"]]
        units = ["", *fields.get("Y_Unit_Label", []), *[""] * len(names)]
        axis_name = "".join(fields.get("X_Dimension", ["Time"])[:1])
        require_format(axis_name, "the field 'X_Dimension' is empty")
        axis_unit = "".join(fields.get("X_Unit_Label", [])[:1])
        axis_label = axis_name, axis_unit or ("s" if axis_name == "Time" else "")
        columns = read_section(
            source,
            line_offset,
            [
                axis_label if name == "X_Value" else resolve_name_and_unit(name, unit)
                for name, unit in zip(names, units, strict=False)
            ],
            separator,
            decimal=decimal,
            time_indices=[i for i, name in enumerate(names) if name == "X_Value"],
            text=re.sub(r"(?m)^(?:Notes|Test_\w+|UUT_\S+)\b.*", "", body),  # the next header's
        )
        if not has_time_column:
            starts, steps = (
                [parse_required_number(cell, decimal) for cell in fields[name] if cell]
                for name in ("X0", "Delta_X")
            )
            columns = [
                column
                for channel, start, step in zip(columns[1:], starts, steps, strict=False)
                for column in (
                    replace(columns[0], cells=start + step * np.arange(channel.cells.size)),
                    channel,
                )
            ]
        segments.append([column for column in columns if column.name not in ("Comment", "")])
    if len({tuple((c.name, c.unit) for c in segment) for segment in segments}) > 1:
        raise InputError(
            f"{source.path}: the segments have different channels; save each in its own file"
        )
    table = source.make_table(map(_concatenate_columns, zip(*segments, strict=True)))
    return [replace(table, decimal=decimal)]


def _concatenate_columns(columns: tuple[Column, ...]) -> Column:
    return replace(
        columns[0],
        cells=np.concatenate([column.cells for column in columns]),
        lines=np.concatenate([column.lines for column in columns]),
    )


def read_mme_channel(source: Source) -> list[Table]:
    """Read an ISO/TS 13499 channel: lines of "key :value", followed by one value on each line."""
    header = [line.split(":", 1) for line in source.read_lines(500) if ":" in line]
    fields = HeaderFields(
        (name.strip(), text.strip()) for name, text in header if text.strip() not in ("", "NOVALUE")
    )
    label = fields.get("Channel code", "value"), fields.get("Unit", "")
    [channel] = read_section(source, len(header), [label], time_indices=())
    sample_count = channel.cells.size
    declared_count = fields.get("Number of samples", str(sample_count))
    require_format(
        parse_required_number(declared_count) == sample_count,
        f"it has {sample_count} of {declared_count} samples",
    )
    if fields.get("Reference channel") == "explicit" or "Sampling interval" not in fields:
        raise InputError(
            f"{source.path} has no implicit times; export it with a 'Sampling interval' and an "
            "implicit 'Reference channel'"
        )
    if fields.get("Data status", "").lower() in ("channel failed", "meaningless data", "no data"):
        channel = replace(channel, cells=np.full(sample_count, np.nan))
    start, step = map(
        parse_required_number, (fields["Time of first sample"], fields["Sampling interval"])
    )
    return [source.make_table([make_uniform_time_column(start, step, sample_count), channel])]


def read_mme_test(source: Source) -> list[Table]:
    """Read an ISO/TS 13499 test: all files in the Channel directory next to the .mme file."""
    columns: list[Column] = []
    for path in sorted(source.path.parent.glob(f"[Cc]*/{glob.escape(source.path.stem)}.[0-9]*")):
        source.require_size(sum(column.cells.size for column in columns), path.stat().st_size)
        [table] = read_mme_channel(replace(source, path=path, first_bytes=path.read_bytes()))
        columns += table.columns
    return [source.make_table(columns)]


def read_ta(source: Source) -> list[Table]:
    """Read a TA Instruments thermal analysis, whose preamble names the signals."""
    lines = [line.strip() for line in source.read_lines(500)]
    require_format("StartOfData" in lines, "the line 'StartOfData' is missing")
    labels = [split_unit(m[1]) for line in lines if (m := re.fullmatch(r"Sig\d+\t(.*)", line))]
    # A negative time marks a row of flags, such as the end of a cycle.
    drop_flag_rows = partial(re.sub, r"(?m)^-.*", "")
    line_offset = lines.index("StartOfData") + 1
    columns = read_section(source, line_offset, labels, "\t", preprocess=drop_flag_rows)
    return [source.make_table(columns)]


def read_rigol(source: Source) -> list[Table]:
    """Read a Rigol export. The header has the start and step; rows may have a sample index."""
    names, units, *_ = (line.split(",") for line in [*source.read_lines(2), ""])
    if has_index := "Start" in names:
        column_count = names.index("Start")
        labels = list(zip(names[:column_count], units, strict=False))
        timing = units[column_count : column_count + 2]
    else:
        labels = [
            (m[1], strip_unit_brackets(m[2]))
            for name in names
            if (m := re.fullmatch(r"(CH\d)(.*)", name))
        ]
        timing = [name.split("=")[1] for name in names if "=" in name]
    require_format(len(timing) == 2, f"expected a start time and a time step, got {timing}")
    start, step = map(parse_required_number, timing)
    columns = read_section(source, 2 if has_index else 1, labels, ",", time_indices=())
    indices = columns.pop(0).cells if has_index else np.arange(columns[0].cells.size)
    require_format(indices.dtype != object, "a sample index in the first column is not a number")
    time = Column("Time", "s", start + step * indices, is_abscissa=True)
    return [source.make_table([time, *columns])]


def read_tektronix(source: Source) -> list[Table]:
    """Read a Tektronix export. A channel has three columns of settings, time, value and a gap."""
    rows = [cells for _, cells in split_rows(source.read_lines(30), ",")]
    labels = []
    for i in range(0, len(rows[0]) - 4, 6):
        fields = {cells[i]: cells[i + 1] for cells in rows if len(cells) > i + 1}
        time_label = "Time", fields.get("Horizontal Units", "s")
        value_label = fields.get("Source", f"CH{i // 6 + 1}"), fields.get("Vertical Units", "")
        labels += [("", ""), ("", ""), ("", ""), time_label, value_label, ("", "")]
    time_indices = range(3, len(labels), 6)
    columns = read_section(source, 0, labels, ",", time_indices=time_indices, has_row_labels=True)
    return [source.make_table(column for column in columns if column.name)]


def read_yokogawa(source: Source) -> list[Table]:
    """Read a Yokogawa export. A setting has one cell for each trace; data rows start empty."""
    rows = list(split_rows(source.read_lines(50), ","))
    fields = HeaderFields((cells[0], [*filter(None, cells[1:])]) for _, cells in rows)
    settings = [fields[name] for name in ("TraceName", "VUnit", "HOffset", "HResolution", "HUnit")]
    require_format(
        len(set(map(len, settings))) == 1,
        "TraceName, VUnit, HOffset, HResolution and HUnit have different numbers of values",
    )
    names, units, starts, steps, time_units = settings
    data_lines = [line_number for line_number, cells in rows if not cells[0]]
    require_format(data_lines, "the first 50 lines contain no data row")
    labels = [("", ""), *zip(names, units, strict=True)]
    traces = read_section(source, data_lines[0] - 1, labels, ",", time_indices=())[1:]
    columns = []
    for trace, start, step, unit in zip(traces, starts, steps, time_units, strict=True):
        time = make_uniform_time_column(
            parse_required_number(start), parse_required_number(step), trace.cells.size, unit
        )
        columns += [time, trace]
    return [source.make_table(columns)]


def read_keysight(source: Source) -> list[Table]:
    """Read a Keysight export, whose channel names are numbers that would be detected as data."""
    [table] = read_delimited(source.with_header_lines(names_line=1, units_line=2))
    return [replace(table, columns_are_channels=True)]
