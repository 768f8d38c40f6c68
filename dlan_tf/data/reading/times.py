"""From times as a source has them to Unix seconds. A time with no zone is a wall clock somewhere."""

import functools
import re
import time
import zoneinfo
from datetime import UTC, datetime, timedelta, timezone, tzinfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dlan_tf.data import disk
from dlan_tf.data.columns import TIME
from dlan_tf.data.reading import time_formats, values
from dlan_tf.data.reading.headers import DATE
from dlan_tf.data.reading.raw import Rows
from dlan_tf.data.reading.time_formats import UNIX_FORMAT, Times, UnclearTimes
from dlan_tf.errors import InputError
from dlan_tf.limits import MAX_UNIX_SECONDS

_OFFSET = r"([-+])([01]?\d)(?::?([0-5]\d))?"
_STATED_OFFSET = r"(?:\d:\d\d|T\d\d)[\d.,]*[ A-Z]*(?P<offset>[-+]\d\d?(?::?\d\d)?)\b"
_FEW = 0.05
# Offsets change only on the quarter hour, so one look-up serves every row in it.
_QUARTER_HOUR = 900


def find_zone(name: str) -> tzinfo:
    """An IANA name in any case, or a fixed offset such as +02:00 or UTC-5."""
    if re.fullmatch(rf"(?:UTC|GMT)?{_OFFSET}", name.upper()):
        return timezone(_offset_of(name))
    if name.upper() in ("UTC", "Z"):
        return UTC
    try:
        return zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        for known in zoneinfo.available_timezones():
            if known.lower() == name.lower().replace(" ", "_"):
                return zoneinfo.ZoneInfo(known)
    raise InputError(f'unknown time zone "{name}". Give an IANA name such as Europe/Paris, or UTC, or +02:00.')


def _offset_of(text: str) -> timedelta:
    found = re.search(f"{_OFFSET}$", text)
    return int(found[1] + "1") * timedelta(hours=int(found[2]), minutes=int(found[3] or 0)) if found else timedelta()


def check_format(time_format: str) -> None:
    try:
        if time_format != UNIX_FORMAT:
            known = datetime(2024, 11, 23, tzinfo=UTC)
            if datetime.strptime(known.strftime(time_format), time_format).date() != known.date():
                raise ValueError("it lacks the year, the month or the day")
    except (ValueError, re.error) as error:
        raise InputError(f'--time-format "{time_format}": {error}. Write it like "%d/%m/%Y %H:%M".') from None


def parse_time(text: str, zone: str | None = None) -> int:
    """Unix seconds for one time, written as a file may have it. With no zone of its own it is in `zone`."""
    advice = "Write it like 2024-05-17T18:30, with Z or an offset if need be, or in Unix seconds."
    try:
        seconds, is_utc = time_formats.from_text(pa.chunked_array([[str(text).strip()]]), None)
    except UnclearTimes as error:
        raise InputError(f'time "{text}": {error}. {advice}') from None
    if not 0 <= seconds[0] < MAX_UNIX_SECONDS:
        raise InputError(f'cannot read "{text}" as a time. {advice}')
    return int((seconds if is_utc[0] else from_wall_clock(seconds, zone or "UTC"))[0])


def is_typed(column: pa.ChunkedArray) -> bool:
    return pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)


def read_times(rows: Rows, time_format: str | None) -> Times:
    """NaN marks a time that is missing, unreadable, or outside the years 1970 to 2286."""

    def text_of(part: slice, on_dates: bool) -> pa.ChunkedArray:
        text = pc.utf8_trim_whitespace(values.filled(rows.column(TIME, part)))
        return time_formats.on_dates(text, values.filled(rows.column(DATE, part))) if on_dates else text

    def refusal(error: UnclearTimes, row: int) -> InputError:
        where = f"{rows.where(row)}: {text_of(slice(row, row + 1), on_dates)[0].as_py()[:60]!r}"
        return InputError(f'{rows.source}: {error} in "{rows.headers[TIME]}" ({where}). {error.advice}.')

    @functools.cache
    def is_day_first() -> bool:
        """Each date's first row in each part speaks for the others."""
        numbers, samples = [], []
        for part in disk.parts(len(rows)):
            text = text_of(part, on_dates)
            firsts = np.unique(values.codes(pc.utf8_slice_codeunits(text, 0, 8))[0], return_index=True)[1]
            numbers += (part.start + firsts).tolist()
            samples += text.take(firsts).chunks
        try:
            return time_formats.is_day_first(pa.chunked_array(samples))
        except UnclearTimes as error:
            raise refusal(error, numbers[error.row]) from None

    def read(part: slice) -> disk.Columns:
        if typed:
            seconds, is_utc = time_formats.from_timestamps(rows.column(TIME, part))
        else:
            try:
                seconds, is_utc = time_formats.from_text(text_of(part, on_dates), time_format, is_day_first)
            except UnclearTimes as error:
                raise refusal(error, part.start + error.row) from None
        seconds[(seconds < 0) | (seconds >= MAX_UNIX_SECONDS)] = np.nan
        return {"seconds": seconds, "is_utc": is_utc}

    typed = is_typed(rows.column(TIME, slice(0)))
    on_dates = not typed and DATE in rows.headers and time_formats.is_time_of_day(text_of(slice(1000), False))
    if on_dates:
        rows.headers[TIME] = f"{rows.headers[DATE]} + {rows.headers[TIME]}"
    found = disk.joined(map(read, disk.parts(len(rows))))
    return found["seconds"], found["is_utc"]


def zone_in_header(rows: Rows) -> str | None:
    """The zone that a header such as `utcTimestamp` or `Time (GMT+2)` states."""
    headers = {part.headers[TIME] for part in rows.parts}
    found = (re.search(rf"(?:utc|gmt)({_OFFSET})?", header, re.IGNORECASE) for header in headers)
    zones = {match and "UTC" + (match[1] or "") for match in found}
    if len(zones) > 1:
        raise InputError(f"{rows.source}: the parts disagree on the zone ({', '.join(headers)}). Pass --time-zone.")
    return zones.pop()


def stated_offsets(column: pa.ChunkedArray) -> np.ndarray:
    """The seconds by which each time says that it is ahead of UTC: 0 for Z, a Unix time, or no word on it."""
    if is_typed(column):
        clock = pc.local_timestamp(column) if pa.types.is_timestamp(column.type) else column
        return time_formats.from_timestamps(clock)[0] - time_formats.from_timestamps(column)[0]
    found = pc.extract_regex(values.filled(column), _STATED_OFFSET)
    codes, offsets = values.codes(values.filled(pc.struct_field(found, "offset")))
    return np.array([_offset_of(offset).total_seconds() for offset in offsets])[codes]


def stray_future(seconds: np.ndarray) -> np.ndarray:
    """Future rows are typos or sentinels, and would pass for the log's end, unless the whole calendar is shifted.

    Then they are more than a few, and run on from the log's first rows with no long gap.
    """
    today = time.time() // 86400
    future = seconds >= (today + 3) * 86400
    if future.sum() <= _FEW * len(seconds):
        return future
    days = (seconds[part][~np.isnan(seconds[part])].astype(np.int64) // 86400 for part in disk.parts(len(seconds)))
    counts = np.cumsum(sum(np.bincount(part, minlength=MAX_UNIX_SECONDS // 86400 + 1) for part in days))
    start = int(np.searchsorted(counts, int(_FEW * (counts[-1] - 1)), side="right"))
    run = np.flatnonzero(np.diff(counts, prepend=0))
    run = run[run >= run[run <= max(start, today + 2)].max()]
    gaps = np.flatnonzero(np.diff(run) > (365 if start > today else 31))
    return seconds >= (run[gaps[0] if len(gaps) else -1] + 1) * 86400


def from_wall_clock(wall: np.ndarray, zone: str) -> np.ndarray:
    """An hour that the clocks repeat is read as its first passing; one that they skip, as if they had not."""
    codes, quarters = pd.factorize(wall.astype(np.int64) // _QUARTER_HOUR)
    offsets = map(find_zone(zone).utcoffset, (quarters * _QUARTER_HOUR).astype("datetime64[s]").tolist())
    return wall - np.array([offset.total_seconds() if offset else 0 for offset in offsets])[codes]


def to_wall_clock(seconds: np.ndarray, zone: str) -> np.ndarray:
    moments = pd.DatetimeIndex(seconds.astype("datetime64[s]"), tz="UTC").tz_convert(find_zone(zone))
    return moments.tz_localize(None).to_numpy("datetime64[s]").astype(np.float64)
