"""Parse a time column, converting dates and times of day to seconds."""

import datetime as dt
import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from bayesval.data.units import convert_values
from bayesval.errors import InputError
from bayesval.io.tables.cells import DATE_PATTERN, classify_cell, classify_column, parse_column
from bayesval.io.tables.options import ReadOptions
from bayesval.io.tables.table import Column, Table
from bayesval.io.tables.timestamps import to_elapsed_seconds
from bayesval.messages import Option

_TIMESTAMP_FIELDS = re.compile(
    rf"({DATE_PATTERN})?[T ,_]*(?:(\d{{1,6}}):(\d\d)(?::(\d\d))?([.,]\d+)?)? ?([AP]M)?"
    r" ?(?:Z|UTC|GMT)?(?:([-+])(\d\d):?(\d\d)?)?",
    re.IGNORECASE,
)
_YEAR_LAST_DATE = re.compile(r"(\d\d?)([-/.])(\d\d?)[-/.]\d+")
_SECONDS_PER_DAY = 86_400


class ParsedTimes(NamedTuple):
    """Times (NaN where missing), their unit, and their origin as a Unix time if it is known."""

    times: np.ndarray
    unit: str
    epoch: float | None


def parse_times(table: Table, column: Column, options: ReadOptions) -> ParsedTimes:
    """Parse a column of numbers, timestamps or durations."""
    if classify_column(column) == "stamp":
        if column.cells.dtype == object or column.lines is not None:
            options.applied.add("date_order")
        times, epoch = _parse_timestamps(table, column, options.date_order)
        return ParsedTimes(times, "s", epoch)
    unit, has_origin, origin_text = column.unit.partition(" since ")  # the CF convention
    if not has_origin:
        return ParsedTimes(parse_column(table, column), unit, None)
    import pandas as pd

    origin = pd.to_datetime(origin_text, utc=True, errors="coerce")
    times = convert_values(
        parse_column(table, column), unit, "s", f"{table.location}: {column.name}"
    )
    return ParsedTimes(times, "s", None if pd.isna(origin) else origin.timestamp())


def _parse_timestamps(
    table: Table, column: Column, date_order: str | None
) -> tuple[np.ndarray, float | None]:
    """Return elapsed seconds and the epoch. Undated times that start in hour 0 are durations."""
    if column.cells.dtype != object:
        return to_elapsed_seconds(column.cells)
    if isinstance(column.cells[0], str) and re.match(r"\d{4}-", column.cells[0]):
        import pandas as pd

        with suppress(ValueError, TypeError):  # the vectorised fast path, for ISO 8601
            timestamps = pd.to_datetime(column.cells, format="ISO8601", utc=True)
            return to_elapsed_seconds(timestamps.tz_localize(None).to_numpy())

    dates, time_of_day = _split_timestamps(table, column)
    # Take missing dates from the preceding column, so that a record can span several days.
    index = table.columns.index(column)
    previous = table.columns[index - 1]
    if (
        index
        and not any(dates)
        and previous.cells.dtype == object
        and classify_column(previous) == "stamp"
    ):
        previous_dates, previous_time_of_day = _split_timestamps(table, previous)
        if all(previous_dates) and not previous_time_of_day.any():
            dates = previous_dates
    if re.fullmatch(r"(?:mm?|min):(?:ss?|sec)", column.unit, re.IGNORECASE):
        parsed_as_hours = [bool(re.fullmatch(r"\d+:\d\d", str(cell))) for cell in column.cells]
        return np.where(parsed_as_hours, time_of_day / 60, time_of_day), None

    has_dates = any(dates)
    seconds = time_of_day + (_parse_dates(table, column, dates, date_order) if has_dates else 0)
    valid_rows = np.flatnonzero(~np.isnan(seconds))
    if not valid_rows.size:
        return seconds, None
    first = valid_rows[0]
    if not has_dates:
        if isinstance(column.cells[first], dt.timedelta) or seconds[first] < 3600:
            return seconds, None
        earlier, later = time_of_day[valid_rows[:-1]], time_of_day[valid_rows[1:]]
        crosses_midnight = (earlier >= 23 * 3600) & (earlier < _SECONDS_PER_DAY) & (later < 3600)
        seconds[valid_rows[1:]] += _SECONDS_PER_DAY * np.cumsum(crosses_midnight)
    # Subtract dates and times of day separately, to keep fractional seconds exact.
    midnights = np.round(seconds - time_of_day)
    elapsed = midnights - midnights[first] + (time_of_day - time_of_day[first])
    return np.round(elapsed, 9), float(seconds[first])


def _split_timestamps(table: Table, column: Column) -> tuple[list[str], np.ndarray]:
    """Return each cell's date, or "" if it has none, and its seconds since midnight."""
    dates, time_of_day = [""] * column.cells.size, np.full(column.cells.size, np.nan)
    for row, cell in enumerate(column.cells):
        if isinstance(cell, dt.timedelta):
            time_of_day[row] = cell.total_seconds()
        elif (text := str(cell).strip()) and (match := _TIMESTAMP_FIELDS.fullmatch(text)):
            dates[row], time_of_day[row] = match[1] or "", _compute_time_of_day(match)
        elif classify_cell(cell) != "missing":
            raise InputError(
                f"{table.format_location(column, row)}: {text[:40]!r} is not a date or time"
            )
    return dates, time_of_day


def _compute_time_of_day(match: re.Match[str]) -> float:
    """Return the seconds since midnight, in UTC if the timestamp has an offset."""
    _, hour, minute, second, fraction, meridiem, sign, offset_hour, offset_minute = match.groups()
    if fraction and not second:  # the spreadsheet format mm:ss.0
        hour, minute, second = None, hour, minute
    hours = int(hour or 0)
    if meridiem:
        hours = hours % 12 + (12 if meridiem.upper() == "PM" else 0)
    offset = int(offset_hour or 0) * 3600 + int(offset_minute or 0) * 60
    whole_seconds = hours * 3600 + int(minute or 0) * 60 + int(second or 0)
    whole_seconds += offset if sign == "-" else -offset
    return whole_seconds + float((fraction or "0").replace(",", "."))


def _parse_dates(
    table: Table, column: Column, dates: list[str], date_order: str | None
) -> np.ndarray:
    """Return the Unix time of each date's midnight, or NaN for an empty date."""
    import pandas as pd

    unique_dates = [date for date in dict.fromkeys(dates) if date]
    matches = [match for date in unique_dates if (match := _YEAR_LAST_DATE.fullmatch(date))]
    unambiguous = next((match for match in matches if max(int(match[1]), int(match[3])) > 12), None)
    if unambiguous:
        inferred_order = "dmy" if int(unambiguous[1]) > 12 else "mdy"
        if date_order not in (None, inferred_order):
            location = table.format_location(column, dates.index(unambiguous[0]))
            raise InputError(
                t"{location}: {unambiguous[0]!r} cannot be {date_order}; correct "
                t"{Option('date_order')}, or set it for one side, as reference={date_order}"
            )
        date_order = inferred_order
    elif matches and not date_order and matches[0][2] == ".":
        date_order = "dmy"
    elif len(matches) > 1 and not date_order:  # with one date, elapsed times do not depend on it
        raise InputError(
            t"{table.format_location(column, dates.index(matches[1][0]))}: {matches[1][0]!r} may "
            t"have the day or the month first; set {Option('date_order')} to dmy or mdy"
        )
    unix_times = {"": np.nan}
    for date in unique_dates:
        day_first = date_order == "dmy" and bool(_YEAR_LAST_DATE.fullmatch(date))
        try:
            midnight = pd.to_datetime(date, format="mixed", dayfirst=day_first)
            if day_first and midnight.day != int(re.split("[-/.]", date)[0]):
                raise ValueError(date)  # pandas treats dayfirst only as a hint
            unix_times[date] = midnight.timestamp()
        except ValueError, OverflowError:
            location = table.format_location(column, dates.index(date))
            raise InputError(f"{location}: {date!r} is not a date") from None
    return np.array([unix_times[date] for date in dates])
