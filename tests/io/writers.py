"""Encode one record in each file format, following its specification or using its own library.

A writer takes the times and two channels, and returns the file's content as text or bytes.
"""

import io
import struct
import zipfile
from collections.abc import Callable
from functools import partial
from tempfile import TemporaryDirectory
from typing import NamedTuple

import h5py
import numpy as np
import openpyxl
import pandas as pd
import scipy.io
import xarray as xr
import xlwt
from asammdf import MDF, Signal
from nptdms import ChannelObject, TdmsWriter

DEFAULT_LABELS = ["A [N]", "B [V]"]


def make_record(seed, size=9):
    """Return times and two channels, with values that every format represents exactly."""
    rng = np.random.default_rng(seed)
    time = (rng.integers(1, 9) + rng.integers(1, 9) * np.arange(size)) / 8
    return time, *(rng.integers(-100, 100, (2, size)) / 4)


def format_rows(template, *columns):
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return "".join(template.format(*row) + "\n" for row in rows)


def capture_bytes(write_to_stream):
    stream = io.BytesIO()
    write_to_stream(stream)
    return stream.getvalue()


def encode_lvm(time, a, b, x_columns="One", decimal="."):
    header = (
        f"LabVIEW Measurement\t\nSeparator\tTab\nDecimal_Separator\t.\nX_Columns\t{x_columns}\n"
    )
    gap = "\t\t" if x_columns == "Multi" else "\t"
    template = {"No": "\t{1}\t{2}", "One": "{0}\t{1}\t{2}", "Multi": "{0}\t{1}\t{0}\t{2}"}[
        x_columns
    ]
    names = "X_Value\tA\tX_Value\tB" if x_columns == "Multi" else "X_Value\tA\tB"
    step = time[1] - time[0]
    segments = [
        f"\t\nChannels\t2\nY_Unit_Label\tNewtons{gap}Volts\nX_Dimension\tTime{gap}Time\n"
        f"X0\t{time[rows][0]}{gap}{time[rows][0]}\nDelta_X\t{step}{gap}{step}\n"
        f"***End_of_Header***\n{names}\tComment\n"
        + format_rows(template, time[rows], a[rows], b[rows]).replace("\n", "\thammer\n", 1)
        for rows in (slice(0, 4), slice(4, None))
    ]
    return (header + "***End_of_Header***\n" + "".join(segments)).replace(".", decimal)


def encode_mme(time, a, b):
    fields = {
        "Test object number": 1,
        "Channel code": "11HEAD0000H3ACXP",
        "Unit": "m/(s*s)",
        "Reference channel": "implicit",
        "Cut off frequency": "NOVALUE",
        "Sampling interval": time[1] - time[0],
        "Time of first sample": time[0],
        "Number of samples": time.size,
    }
    return "".join(f"{name:<28}:{value}\n" for name, value in fields.items()) + format_rows("{}", a)


def encode_rigol(time, a, b):
    header = f"X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,{time[0]},{time[1] - time[0]}\n"
    return header + format_rows("{},{},{},", np.arange(time.size), a, b)


def encode_rigol_without_index(time, a, b):
    return f"CH1V,CH2V,t0 ={time[0]}, tInc = {time[1] - time[0]},\n" + format_rows("{},{},,", a, b)


def encode_tektronix(time, a, b):
    settings = ["Record Length,9", "Source,CH{}", "Vertical Units,V", "Horizontal Units,s"]
    settings += [","] * time.size
    return "".join(
        f"{setting.format(1)},,{t},{a_value},,{setting.format(2)},,{t},{b_value},\n"
        for setting, t, a_value, b_value in zip(settings, time, a, b, strict=False)
    )


def encode_yokogawa(time, a, b):
    start, step = time[0], time[1] - time[0]
    return (
        '"Header Size",6\n"TraceName","CH1","CH2"\n"VUnit","V","A"\n"HUnit","s","s"\n'
        f'"HResolution",{step},{step}\n"HOffset",{start},{start}\n' + format_rows(",{},{}", a, b)
    )


def encode_fluent_report(time, a, b):
    header = '"report"\n"Time Step" "A etc.."\n("Time Step" "A" "cl(wing)" "flow-time")\n'
    return header + format_rows("{} {} {} {}", np.arange(time.size), a, b, time)


def encode_fluent_plot(time, a, b):
    header = '(title "A")\n(labels "Position" "A")\n\n((xy/key/label "line")\n'
    return header + format_rows("{}\t{}", time[::-1], a[::-1]) + ")\n"


def encode_tecplot_block(time, a, b):
    header = f"variables=x,A,B\nzone i={time.size}\n DATAPACKING=BLOCK\n"
    return header + format_rows("{}", np.r_[time, a, b])


def encode_openfast(time, a, b, version):
    """Packed versions store ``1024 * value + 5``, and version 1 stores ``64 * time + 3``."""
    name_length, values = 12 if version == 4 else 10, np.c_[a, b]
    data = struct.pack("<h", version)
    if version == 4:
        data += struct.pack("<h", name_length)
    time_parameters = (64, 3) if version == 1 else (time[0], time[1] - time[0])
    data += struct.pack("<iidd", 2, time.size, *time_parameters)
    if version != 3:
        data += struct.pack("<4f", 1024, 1024, 5, 5)
    data += struct.pack("<i", 3) + b"abc"
    labels = "Time", "A", "B", "(s)", "(kN)", "(m)"
    data += "".join(label.ljust(name_length) for label in labels).encode()
    if version == 1:
        data += (64 * time + 3).astype("<i4").tobytes()
    return data + (values if version == 3 else (1024 * values + 5).astype("<i2")).tobytes()


def encode_mat(variables, **options):
    return capture_bytes(lambda stream: scipy.io.savemat(stream, variables, **options))


def encode_modelica(time, a, b, is_transposed=True):
    def make_char_matrix(*strings):
        return np.array([list(string.ljust(30)) for string in strings])

    matrices = {
        "name": make_char_matrix("Time", "A", "der(B)", "k"),
        "description": make_char_matrix(
            "Time in [s]", "Temperature [K|degC]", "An alias [m/s]", "Gain [1]"
        ),
        "dataInfo": np.array([[0, 1, 0, -1], [2, 2, 0, -1], [2, -3, 0, -1], [1, 2, 0, 0]], "i4"),
        "data_1": np.array([[time[0], 7.0], [time[-1], 7.0]]),
        "data_2": np.c_[time, a, -b],
    }
    if is_transposed:
        matrices = {name: np.ascontiguousarray(matrix.T) for name, matrix in matrices.items()}
    storage = "binTrans" if is_transposed else "binNormal"
    header = {"Aclass": make_char_matrix("Atrajectory", "1.1", "", storage)}
    return encode_mat(header | matrices, format="4")


def encode_tdms(time, a, b, is_waveform=True):
    timing = {"wf_start_offset": time[0], "wf_increment": time[1] - time[0]} if is_waveform else {}
    channels = [
        ChannelObject("Rig", "A", a, timing | {"unit_string": "N"}),
        ChannelObject("Rig", "B", b, timing | {"unit_string": "V"}),
    ]
    if not is_waveform:
        channels.append(ChannelObject("Rig", "Time (s)", time))
    stream = io.BytesIO()
    with TdmsWriter(stream) as writer:
        writer.write_segment(channels)
        return stream.getvalue()


def encode_mdf(time, a, b, version):
    with MDF(version=version) as file, TemporaryDirectory() as directory:
        file.append([Signal(a, time, "N", "A")])
        conversion = {"a": 0.25, "b": 1.0}
        file.append([Signal(((b - 1) * 4).astype("i2"), time, "V", "B", conversion)])
        return file.save(f"{directory}/run").read_bytes()


def encode_hdf5(arrays, units=None, **options):
    stream = io.BytesIO()
    with h5py.File(stream, "w", **options) as file:
        file.update(arrays)
        for name, unit in (units or {}).items():
            file[name].attrs["units"] = unit
    return stream.getvalue()


def encode_netcdf(time, a, b, engine):
    dataset = xr.Dataset({"A": ("time", a, {"units": "N"}), "B": ("time", b, {"units": "V"})})
    return bytes(dataset.assign_coords(time=time).to_netcdf(engine=engine))


def encode_xlsx(rows, number_formats=()):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(list(row))
    columns = workbook.active.iter_cols(min_row=2)
    for column, number_format in zip(columns, number_formats, strict=False):
        for cell in column:
            cell.number_format = number_format
    return capture_bytes(workbook.save)


def encode_xls(rows, number_formats=()):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("Data")
    styles = [xlwt.easyxf(num_format_str=number_format) for number_format in number_formats]
    for i, row in enumerate(rows):
        for j, cell in enumerate(row):
            sheet.write(i, j, cell, *styles[j : j + 1])
    return capture_bytes(workbook.save)


def encode_ods(rows, number_formats=()):
    def format_cell(cell, number_format):
        if isinstance(cell, str):
            return f'<t:table-cell o:value-type="string"><x:p>{cell}</x:p></t:table-cell>'
        if ":" in number_format:
            return f'<t:table-cell o:value-type="time" o:time-value="PT{24 * cell:.0f}H00M00S"/>'
        value_type = "percentage" if "%" in number_format else "float"
        return f'<t:table-cell o:value-type="{value_type}" o:value="{cell}"/>'

    padding = '<t:table-cell t:number-columns-repeated="16000"/>'
    formats = [*number_formats, "", "", ""]
    body = "".join(
        f"<t:table-row>{''.join(map(format_cell, row, formats, strict=False))}{padding}"
        "</t:table-row>"
        for row in rows
    )
    body += f'<t:table-row t:number-rows-repeated="1048000">{padding}</t:table-row>'
    namespaces = " ".join(
        f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for prefix, name in [("o", "office"), ("t", "table"), ("x", "text")]
    )
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        table = f'<t:table t:name="Data">{body}</t:table>'
        archive.writestr("content.xml", f"<o:document {namespaces}>{table}</o:document>")
    return stream.getvalue()


WORKBOOK_ENCODERS = {"xlsx": encode_xlsx, "xls": encode_xls, "ods": encode_ods}


def encode_workbook(*columns, suffix):
    return WORKBOOK_ENCODERS[suffix]([["Time [s]", *DEFAULT_LABELS], *np.c_[columns].tolist()])


def encode_text(header, row_template, *columns):
    return header + format_rows(row_template, *columns)


def label_columns(*columns):
    return dict(zip(["time", *DEFAULT_LABELS], columns, strict=True))


def make_structured_array(*columns):
    return np.rec.fromarrays(columns, names=["time", *DEFAULT_LABELS])


class Writer(NamedTuple):
    """A function that encodes a record, and the channel labels expected on reading it."""

    encode_record: Callable[..., str | bytes]
    labels: list[str] = DEFAULT_LABELS


LVM_LABELS = ["A [Newtons]", "B [Volts]"]
WRITERS = {
    "one.lvm": Writer(encode_lvm, LVM_LABELS),
    "none.lvm": Writer(partial(encode_lvm, x_columns="No", decimal=","), LVM_LABELS),
    "multi.lvm": Writer(partial(encode_lvm, x_columns="Multi"), LVM_LABELS),
    "test.001": Writer(encode_mme, ["11HEAD0000H3ACXP [m/(s*s)]"]),
    "ta.txt": Writer(
        partial(
            encode_text,
            "Nsig\t3\nSig1\tTime (min)\nSig2\tA (°C)\nSig3\tB (mg)\nStartOfData\n-3\t0\t1\n",
            "{}\t{}\t{}",
        ),
        ["A [°C]", "B [mg]"],
    ),
    "rigol.csv": Writer(encode_rigol, ["CH1 [Volt]", "CH2 [Volt]"]),
    "rigol-no-index.csv": Writer(encode_rigol_without_index, ["CH1 [V]", "CH2 [V]"]),
    "tektronix.csv": Writer(encode_tektronix, ["CH1 [V]", "CH2 [V]"]),
    "keysight.csv": Writer(
        partial(encode_text, "x-axis,1,2\nsecond,Volt,Volt\n", "{},{},{}"), ["1 [Volt]", "2 [Volt]"]
    ),
    "yokogawa.csv": Writer(encode_yokogawa, ["CH1 [V]", "CH2 [A]"]),
    "p": Writer(
        partial(
            encode_text,
            "# Probe 0 (0 0 0)\n# Probe 1 (1 0 0)\n#  Probe 0 1\n#  Time\n",
            "  {}  {}  {}",
        ),
        ["0", "1"],
    ),
    "forces.dat": Writer(
        partial(
            encode_text, "# Forces\n# Time  forces(pressure viscous)\n", "{}\t(({} {} 0) (1 2 3))"
        ),
        [f"forces_{force}_{axis}" for force in ("pressure", "viscous") for axis in "xyz"],
    ),
    "coefficient.dat": Writer(
        partial(encode_text, "# Force\n# Time   \tCd \tCl(f)\n", "{} \t{}\t{}"), ["Cd", "Cl(f)"]
    ),
    "report.out": Writer(encode_fluent_report, ["A", "cl(wing)"]),
    "plot.xy": Writer(encode_fluent_plot, ["A"]),
    "point.dat": Writer(
        partial(
            encode_text,
            'TITLE = "a"\nVARIABLES = "x"\n"A [N]" "B [V]"\nZONE T="z", F=POINT\n',
            "{} {}\n{}",
        )
    ),
    "block.dat": Writer(encode_tecplot_block, ["A", "B"]),
    "spice.txt": Writer(
        partial(encode_text, "time\tV(in)\tI(R1)\n", "{:.15e}\t{}\t{}"), ["V(in) [V]", "I(R1) [A]"]
    ),
    "bode.txt": Writer(
        partial(encode_text, "Freq.\tV(out)\n", "{:.14e}\t({}dB,{}°)"),
        ["V(out) [dB]", "V(out) phase [deg]"],
    ),
    "job.rpt": Writer(
        partial(
            encode_text,
            f"\n{'':26}RF PI: BAR{'':8}U PI: BAR\n{'':13}X{'':15}N: 1{'':13}N: 2\n\n",
            "{:14}{:18}{:18}",
        ),
        ["RF PI: BAR N: 1", "U PI: BAR N: 2"],
    ),
    **{
        f"{version}.outb": Writer(partial(encode_openfast, version=version), ["A [kN]", "B [m]"])
        for version in (1, 2, 3, 4)
    },
    "dsres.mat": Writer(encode_modelica, ["A [K]", "der(B) [m/s]"]),
    "normal.mat": Writer(partial(encode_modelica, is_transposed=False), ["A [K]", "der(B) [m/s]"]),
    "nested.mat": Writer(
        lambda time, a, b: encode_mat({"out": {"time": time, "signals": {"A [N]": a, "B [V]": b}}})
    ),
    "compressed.mat": Writer(
        lambda *columns: encode_mat(label_columns(*columns), do_compression=True)
    ),
    "hdf5.mat": Writer(lambda *columns: encode_hdf5(label_columns(*columns), userblock_size=512)),
    "waveform.tdms": Writer(encode_tdms),
    "timed.tdms": Writer(partial(encode_tdms, is_waveform=False)),
    "three.mdf": Writer(partial(encode_mdf, version="3.30")),
    "four.mf4": Writer(partial(encode_mdf, version="4.10")),
    "groups.h5": Writer(
        lambda time, a, b: encode_hdf5(
            {"rig/time": time, "rig/A": a, "rig/B": b}, {"rig/A": "N", "rig/B": b"V"}
        )
    ),
    "records.h5": Writer(lambda *columns: encode_hdf5({"log": make_structured_array(*columns)})),
    "records.npy": Writer(
        lambda *columns: capture_bytes(partial(np.save, arr=make_structured_array(*columns)))
    ),
    "run.npz": Writer(lambda *columns: capture_bytes(partial(np.savez, **label_columns(*columns)))),
    "classic.nc": Writer(partial(encode_netcdf, engine="scipy")),
    "hdf5.nc": Writer(partial(encode_netcdf, engine="h5netcdf")),
    "run.parquet": Writer(lambda *columns: pd.DataFrame(label_columns(*columns)).to_parquet()),
    **{
        f"run.{suffix}": Writer(partial(encode_workbook, suffix=suffix))
        for suffix in WORKBOOK_ENCODERS
    },
}
