"""Readers for the binary formats of data recorders, whose libraries are optional extras."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from bayesval.data.names import rank_time_name
from bayesval.data.units import resolve_name_and_unit, split_unit
from bayesval.io.formats.parse_errors import require_format
from bayesval.io.formats.source import Source
from bayesval.io.tables.table import Column, Table, make_uniform_time_column

if TYPE_CHECKING:
    from asammdf.blocks.mdf_common import GroupV3, GroupV4
    from nptdms import TdmsGroup

EXTRAS = {"nptdms": "tdms", "asammdf": "mdf"}  # the extra that installs each library


def read_tdms(source: Source) -> list[Table]:
    """Read an NI TDMS file: groups of channels, with a time channel or waveform properties."""
    from nptdms import TdmsFile

    with source.path.open("rb") as stream:  # with a path, npTDMS would trust a .tdms_index file
        groups = TdmsFile.open(stream).groups()
        source.require_size(sum(len(channel) for group in groups for channel in group.channels()))
        columns = [column for group in groups for column in _read_tdms_group(group)]
    is_one_group = len({column.group for column in columns}) == 1
    return [
        replace(
            source.make_table(columns),
            columns_are_channels=is_one_group,
            first_column_is_time=False,
        )
    ]


def _read_tdms_group(group: "TdmsGroup") -> Iterator[Column]:
    channels = [c for c in group.channels() if len(c) > 1 and c.dtype.kind in "fiubM"]
    time_channel = next(
        (c for c in channels if c.dtype.kind == "M" or rank_time_name(split_unit(c.name)[0]) > 1),
        None,
    )
    previous_timing = None
    for channel in sorted(channels, key=lambda channel: channel is not time_channel):
        properties = channel.properties
        start, step = properties.get("wf_start_offset", 0), properties.get("wf_increment", 0)
        if time_channel is None and step and (start, step, len(channel)) != previous_timing:
            require_format(
                isinstance(start, Real) and isinstance(step, Real),
                f"wf_start_offset and wf_increment of {channel.name!r} must be numbers",
            )
            previous_timing = start, step, len(channel)
            time_unit = str(properties.get("wf_xunit_string") or "s")
            yield replace(
                make_uniform_time_column(start, step, len(channel), time_unit), group=group.name
            )
        if step or not previous_timing:  # after a waveform, a channel with no step has settings
            unit = str(properties.get("unit_string") or properties.get("NI_UnitDescription", ""))
            name, unit = resolve_name_and_unit(channel.name, unit)
            yield Column(
                name, unit, channel[:], group=group.name, is_abscissa=channel is time_channel
            )


def read_mdf(source: Source) -> list[Table]:
    """Read an ASAM MDF 3 or 4 file: channel groups, each sampled at its master channel's times."""
    from asammdf import MDF

    columns: list[Column] = []
    with source.path.open("rb") as stream, MDF(stream) as file:
        groups: Sequence[GroupV3 | GroupV4] = file.groups
        source.require_size(sum(g.channel_group.cycles_nr * len(g.channels) for g in groups))
        for group_index, group in enumerate(groups):
            master_index = file.masters_db.get(group_index)
            if master_index is None or group.channel_group.cycles_nr < 2:
                continue
            master = group.channels[master_index]
            signals = file.select(
                [(None, group_index, i) for i in range(len(group.channels)) if i != master_index],
                ignore_value2text_conversions=True,
            )
            signals = [s for s in signals if s.samples.ndim == 1 and s.samples.dtype.kind in "fiub"]
            is_time = getattr(master, "sync_type", 1) < 2  # else an angle, a distance or an index
            name, unit = ("Time", "s") if is_time else (master.name, master.unit)
            columns += [Column(name, unit, s.timestamps, is_abscissa=True) for s in signals[:1]]
            for signal in signals:
                is_invalid = False if signal.invalidation_bits is None else signal.invalidation_bits
                is_duplicate = any(column.name == signal.name for column in columns)
                name = f"{signal.name} {group_index}" if is_duplicate else signal.name
                cells = np.where(is_invalid, np.nan, signal.samples)
                columns.append(Column(name, signal.unit, cells))
    return [source.make_table(columns)]
