"""Readers for the result files of simulation codes."""

import math
import re
from dataclasses import replace
from functools import partial
from itertools import islice, takewhile

import numpy as np

from bayesval.data.names import rank_time_name
from bayesval.data.units import split_unit, strip_unit_brackets
from bayesval.io.formats.delimited import read_delimited
from bayesval.io.formats.parse_errors import parse_required_number, require_format
from bayesval.io.formats.sections import read_section, split_sections
from bayesval.io.formats.source import Source
from bayesval.io.tables.table import Column, Table, make_uniform_time_column
from bayesval.messages import Option

_COMPONENT_NAMES = {1: "", 3: "x y z", 6: "xx xy xz yy yz zz", 9: "xx xy xz yx yy yz zx zy zz"}
_QUOTED_TEXT = re.compile(r'"([^"]*)"')


def read_openfoam(source: Source) -> list[Table]:
    """Read the output of an OpenFOAM function object, where vectors are in parentheses."""
    lines = source.read_lines(5000)
    header = list(takewhile(lambda line: not line.strip() or line.startswith("#"), lines))
    require_format(len(header) < len(lines), f"there is no data row up to line {len(lines)}")
    comments = ["", *(line.lstrip("# \t").rstrip() for line in header)]
    # "forces(pressure viscous)" denotes two vectors, and "(total_x total_y total_z)" one.
    names = re.sub(
        r"(\w*)\((\w+(?:,? \w+)+)\)",
        lambda m: " ".join(f"{m[1]}_{word}".lstrip("_") for word in re.split(",? ", m[2])),
        comments[-1].removeprefix("Time"),
    ).split()
    first_row = re.findall(r"\([^()]*\)|[^\s()]+", lines[len(header)])
    sizes = [len(field.split()) for field in first_row[1:]]
    if not names:  # older versions number the probes on the previous line, or not at all
        probes = re.fullmatch(r"Probe([\s\d]+)", comments[-2])
        names = probes[1].split() if probes else [str(i) for i in range(len(sizes))]
    if len(names) != sum(sizes):
        require_format(
            len(names) == len(sizes) and _COMPONENT_NAMES.keys() >= set(sizes),
            f"the {len(names)} names do not match the {sum(sizes)} values in the first data row",
        )
        names = [
            f"{name}_{component}".rstrip("_")
            for name, size in zip(names, sizes, strict=True)
            for component in _COMPONENT_NAMES[size].split(" ")
        ]
    labels = [(name, "") for name in ["Time", *names]]
    columns = read_section(source, len(header), labels, preprocess=_strip_parentheses)
    if names[:1] in (["patch"], ["field"]):  # there is one row for each patch at each time
        groups = columns.pop(1).cells.astype(str)
        columns = [
            column
            for group in dict.fromkeys(groups.tolist())
            for column in _select_rows(columns, groups == group, group)
        ]
    return [source.make_table(columns)]


def _strip_parentheses(text: str) -> str:
    """Also replace -1e+300, which OpenFOAM writes for a probe outside the mesh."""
    return text.replace("(", " ").replace(")", " ").replace("-1e+300", "nan")


def _select_rows(columns: list[Column], selection: np.ndarray, group: str) -> list[Column]:
    return [replace(c, cells=c.cells[selection], lines=None, group=group) for c in columns]


def read_fluent_report(source: Source) -> list[Table]:
    """Read a Fluent report. Column 0 counts the steps, and the optional flow-time is the time."""
    lines = source.read_lines(3)
    names_line = 2 if lines[1].startswith("(") else 3
    names = _QUOTED_TEXT.findall(lines[names_line - 1])
    columns = read_section(
        source,
        names_line,
        [(name, "s" if name == "flow-time" else "") for name in names],
        time_indices=[i for i, name in enumerate(names) if name == "flow-time"],
        preprocess=partial(re.sub, r'\(?".*', ""),  # a restarted run repeats the header
    )
    return [source.make_table(columns)]


def read_fluent_plot(source: Source) -> list[Table]:
    """Read a Fluent XY plot, which lists the points of each surface in mesh order."""
    text = source.read_text()
    labels = [(name, "") for name in _QUOTED_TEXT.findall(text.split("\n", 2)[1])]
    headers = re.finditer(r'\(\(xy/key/label "(.*)"\)', text)
    columns = []
    for header, body, line_offset in split_sections(text, headers):
        curve = read_section(source, line_offset, labels, text=_strip_parentheses(body))
        positions = curve[0].cells
        require_format(positions.dtype != object, f"a position of {header[1]!r} is not a number")
        columns += _select_rows(curve, np.argsort(positions, kind="stable"), header[1])
    return [source.make_table(columns)]


def read_tecplot(source: Source) -> list[Table]:
    """Read Tecplot ASCII: a list of variables, and zones with POINT or BLOCK packing."""
    text = re.sub(r"(?im)^[ \t]*(?:#|(?:dataset|var)?auxdata|text\b).*", "", source.read_text())
    # A header extends to the first line that starts with a number.
    headers = re.finditer(
        r"(?im)^[ \t]*(?:variables *=|zone\b).*\n?(?:(?![ \t]*[-+.\d]).*\n)*", text
    )
    columns: list[Column] = []
    labels = []
    for zone_number, (header, body, line_offset) in enumerate(split_sections(text, headers), 1):
        if names := re.match(r'(?is)\s*variables *=((?:"[^"]*"|(?!\bzone\b)[^"])*)', header[0]):
            tokens = re.findall(r'"([^"]*)"|\'([^\']*)\'|([^\s,]+)', names[1])
            labels = [split_unit("".join(token).strip()) for token in tokens]
        time_index = next((i for i, (name, _) in enumerate(labels) if rank_time_name(name) == 3), 0)
        title = re.search(r'(?i)\bt *= *(?:"([^"]*)"|(\w+))', header[0])
        zone = (title and (title[1] or title[2] or "").strip()) or f"zone {zone_number}"
        if any(column.group == zone for column in columns):
            zone = f"{zone} {zone_number}"
        body = body.replace(",", " ")
        settings = _QUOTED_TEXT.sub("", header[0]).lower()
        is_block = re.search(r"= *(?:fe)?block", settings)
        is_wrapped = "point" in settings and len(body.strip().split("\n")[0].split()) != len(labels)
        if is_block or is_wrapped or re.search(r"= *fe", settings):
            values = np.array([parse_required_number(token) for token in body.split()])
            # Element connectivity, or variables shared with another zone, would shift the columns.
            sizes = re.findall(r"\b(?:[ijkn]|nodes) *= *(\d{1,18})", settings)
            point_count = math.prod(map(int, sizes)) if sizes else values.size // (len(labels) or 1)
            require_format(
                labels and values.size == len(labels) * point_count,
                f"{zone} has {values.size} values, but one for each variable at each point makes "
                f"{len(labels)} × {point_count}",
            )
            matrix = values.reshape(len(labels), -1, order="C" if is_block else "F")
            columns += [
                Column(name, unit, matrix[i], group=zone, is_abscissa=i == time_index)
                for i, (name, unit) in enumerate(labels)
            ]
        elif body.strip():
            section = read_section(
                source, line_offset, labels, time_indices=[time_index], text=body
            )
            columns += [replace(column, group=zone) for column in section]
    return [replace(source.make_table(columns), columns_are_channels=len(columns) == len(labels))]


def read_ltspice(source: Source) -> list[Table]:
    """Read an LTspice export. Each step of a sweep is a run, and a phasor is two channels."""
    text = source.read_text()
    axis_name, *names = text[: text.index("\n")].split("\t")
    labels = [(axis_name, {"time": "s", "Freq.": "Hz"}.get(axis_name, ""))]
    for name in names:
        unit = {"V": "V", "I": "A"}[name[0]] if re.fullmatch(r"[VI]\w?\([^()]*\)", name) else ""
        if "dB," in text:
            labels += [(name, "dB"), (f"{name} phase", "deg")]
        elif axis_name == "Freq." and re.search(r"\d,-?\d+\.", text):
            labels += [(f"{name} real", unit), (f"{name} imaginary", unit)]
        else:
            labels.append((name, unit))
    step_headers = list(re.finditer(r"(?m)^Step Information.*\n", text))
    headers = step_headers or islice(re.finditer(r".*\n", text), 1)
    columns = []
    for step_number, (_, body, line_offset) in enumerate(split_sections(text, headers), 1):
        if "," in body:
            body = re.sub(r"[()]|dB|[^\x00-\x7f]", "", body).replace(",", "\t")
        section = read_section(source, line_offset, labels, "\t", text=body)
        columns += [replace(c, run=f"step {step_number}" if step_headers else "") for c in section]
    return [source.make_table(columns)]


def read_abaqus(source: Source) -> list[Table]:
    """Read an Abaqus XY report, whose names wrap over several lines above their columns."""
    lines = source.read_lines(30)
    names_line = next(i for i, line in enumerate(lines, 1) if re.match(r" +X  ", line))
    phrases = [[*re.finditer(r"\S+(?: \S+)*", line)] for line in lines[:names_line]]
    centres = np.array([sum(phrase.span()) / 2 for phrase in phrases[-1]])
    names = [""] * centres.size
    for phrase in (phrase for line_phrases in phrases for phrase in line_phrases):
        names[np.abs(centres - sum(phrase.span()) / 2).argmin()] += f" {phrase[0]}"
    require_format(
        not re.search(r"(?m)^ +X  ", "".join(source.iterate_blocks(names_line))),
        t"it contains several tables; to read the first, set {Option('last_line')}",
    )
    labels = [(name.strip(), "") for name in names]
    return [source.make_table(read_section(source, names_line, labels))]


def read_energyplus(source: Source) -> list[Table]:
    """Read an EnergyPlus CSV. Dates are month/day, and infrequent outputs omit their cells."""
    [table] = read_delimited(source.with_header_lines(names_line=1))
    time, *outputs = table.columns
    year = "2000" if any(str(cell).startswith("02/29") for cell in time.cells) else "2001"
    timestamps = np.array([f"{year}/{cell}" for cell in time.cells], object)
    # A name ends in its reporting frequency, such as "(Hourly)".
    outputs = [replace(column, name=re.sub(r"\([\w ]+\)$", "", column.name)) for column in outputs]
    return [source.make_table([replace(time, cells=timestamps, is_abscissa=True), *outputs])]


def read_openfast(source: Source) -> list[Table]:
    """Read an OpenFAST binary. Versions 1, 2 and 4 pack values in 16 bits; only 1 stores times."""
    data, offset = source.path.read_bytes(), 0

    def read_array(dtype: str, count: int = 1) -> np.ndarray:
        nonlocal offset
        start, offset = offset, offset + count * np.dtype(dtype).itemsize
        require_format(
            start <= offset <= len(data),
            f"expected {count} values at byte {start}, but the file has {len(data)} bytes",
        )
        return np.frombuffer(data, dtype, count, start)

    version = read_array("<i2").item()
    require_format(version in (1, 2, 3, 4), f"expected a version from 1 to 4, got {version}")
    name_length = read_array("<i2").item() if version == 4 else 10
    channel_count, time_count = read_array("<i4", 2).tolist()
    require_format(
        min(name_length, channel_count, time_count) > 0,
        f"the header declares {channel_count} channels, {time_count} times and names of "
        f"{name_length} characters",
    )
    source.require_size(value_count=(channel_count + 1) * time_count)
    time_parameters = read_array("<f8", 2).tolist()
    scales, intercepts = (
        (1, 0) if version == 3 else read_array("<f4", 2 * channel_count).reshape(2, -1)
    )
    read_array("u1", read_array("<i4").item())  # the description
    labels = read_array(f"S{name_length}", 2 * channel_count + 2).reshape(2, -1)
    names, units = ([label.decode("latin-1").strip() for label in row[1:]] for row in labels)
    if version == 1:
        time_scale, time_intercept = time_parameters
        times = (read_array("<i4", time_count) - time_intercept) / time_scale
        time = Column("Time", "s", times, is_abscissa=True)
    else:
        start_time, time_step = time_parameters
        time = make_uniform_time_column(start_time, time_step, time_count)
    packed = read_array("<f8" if version == 3 else "<i2", channel_count * time_count)
    values = (packed.reshape(time_count, channel_count).astype(float) - intercepts) / scales
    return [
        source.make_table(
            [time, *map(Column, names, map(strip_unit_brackets, units), values.T, strict=True)]
        )
    ]
