"""Reads columns of written times: ISO 8601, numbers, and dates as people and spreadsheets write them."""

import contextlib
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from dlan_tf.data.reading import values
from dlan_tf.limits import MAX_UNIX_SECONDS

# Seconds since 1970 with NaN for what was not read, and whether each is UTC rather than a wall clock.
Times = tuple[np.ndarray, np.ndarray]

UNIX_FORMAT = "%s"
_EARLIEST_NUMBER = 3e8  # 1979: smaller numbers are counters, or dates such as 20240131
_SPREADSHEET_1970 = 25569
_NUMERIC_DATE = r"^\d\d?[./-]\d\d?[./-]\d\d"
_ABOVE_12 = r"(1[3-9]|2\d|3[01])"
_CLOCKS = ["%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%I:%M%p", "%H:%M:%S.%f", "%H:%M:%S%z", "%H:%M:%S %z"]
_NAMED_DATES = ["%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y"]
_FOURSQUARE = "%a %b %d %H:%M:%S %z %Y"
_MAX_SAMPLES = 20


class UnclearTimes(ValueError):
    """The column can be read in more than one way. `row` shows it."""

    def __init__(self, problem: str, row: int, advice: str) -> None:
        super().__init__(problem)
        self.row, self.advice = row, advice


def from_timestamps(column: pa.ChunkedArray) -> Times:
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    moments = column.cast(pa.timestamp(column.type.unit)).to_numpy()
    return _seconds(moments), np.full(len(column), column.type.tz is not None)


def _seconds(moments: np.ndarray) -> np.ndarray:
    return (moments.astype("datetime64[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def from_numbers(numbers: np.ndarray) -> Times:
    """The size of a number tells its unit: a spreadsheet's days, or Unix seconds down to nanoseconds."""
    is_days = (numbers > 30_000) & (numbers < 70_000)
    seconds = np.full(len(numbers), np.nan)
    seconds[is_days] = np.round((numbers[is_days] - _SPREADSHEET_1970) * 86400)
    for per_second in (1, 1e3, 1e6, 1e9):
        fits = (numbers >= _EARLIEST_NUMBER * per_second) & (numbers < MAX_UNIX_SECONDS * per_second)
        seconds[fits] = np.floor(numbers[fits] / per_second)
    return seconds, ~is_days


def from_text(text: pa.ChunkedArray, time_format: str | None, order: Callable[[], bool] | None = None) -> Times:
    """Tries one way of writing after another, each on the rows that are still unread.

    If the text is a part of a column, `order` is `is_day_first` of the whole.
    """
    if time_format == UNIX_FORMAT:
        return np.floor(values.numbers(text)), np.ones(len(text), bool)
    if time_format:
        return _with_format(text, time_format)
    seconds, is_utc = np.full(len(text), np.nan), np.zeros(len(text), bool)

    def unread() -> pa.ChunkedArray:
        missing = np.isnan(seconds)
        return text if missing.all() else text.filter(missing)

    def read(parse: Callable[..., Times], *arguments: str) -> None:
        if (missing := np.isnan(seconds)).any():
            seconds[missing], is_utc[missing] = parse(unread(), *arguments)

    tried: dict[str, str] = {}
    day_first = None
    while len(tried) < _MAX_SAMPLES and (sample := _next_shape(unread(), tried)):
        if re.fullmatch(r"[\d.,]+[eE]\+?\d+", sample):
            _check_precision(text)
        if re.fullmatch(r"\d+([.,]\d*)?([eE]\+?\d+)?", sample):
            read(lambda rest: from_numbers(values.numbers(rest)))
        elif re.match(r"\d{4}-\d\d?-\d", sample):
            read(_from_iso)
        elif re.match(_NUMERIC_DATE, sample) and day_first is None:
            day_first = order() if order else is_day_first(text)
        if found := next(_formats_of(sample, bool(day_first)), None):
            read(_with_format, found)
    return seconds, is_utc


def is_time_of_day(text: pa.ChunkedArray) -> bool:
    return bool(values.matches(text[:1000], r"^\d\d?:\d\d").any())


def on_dates(clocks: pa.ChunkedArray, dates: pa.ChunkedArray) -> pa.ChunkedArray:
    dates = pc.replace_substring_regex(dates, r"[ T]00:00:00[.0]*$", "")
    joined = pc.binary_join_element_wise(dates, clocks, pa.scalar(" ", clocks.type))
    return pc.if_else(pc.equal(clocks, ""), clocks, joined)


def is_readable(text: pa.ChunkedArray, dates: pa.ChunkedArray | None = None) -> bool:
    """Whether most of a sample are times, if need be with `--time-format`."""
    if dates is not None and is_time_of_day(text):
        text = on_dates(text, dates)
    try:
        return bool(np.isfinite(from_text(text, None)[0]).sum() > len(text) / 2)
    except UnclearTimes:
        return True


def _next_shape(text: pa.ChunkedArray, tried: dict[str, str]) -> str | None:
    """A value written unlike those tried so far. Each shape gets three tries, since a date may be impossible."""
    if not len(text):
        return None
    spread = text.take(np.linspace(0, len(text) - 1, min(len(text), 500)).astype(int))
    for value in spread.to_pylist():
        shape = re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", value))
        if "0" in shape and value not in tried and list(tried.values()).count(shape) < 3:
            tried[value] = shape
            return value
    return None


def _from_iso(text: pa.ChunkedArray) -> Times:
    for zone in ("UTC", None):
        # Arrow is twenty times as quick, but reads all or nothing.
        with contextlib.suppress(pa.ArrowInvalid):
            text[:100].cast(pa.timestamp("us", zone))
            return from_timestamps(text.cast(pa.timestamp("us", zone)))
    text = pc.replace_substring_regex(text, r" ?(UTC|GMT|z)$", "Z")
    is_iso = values.matches(text, r"^\d{4}-\d\d?-\d")
    is_utc = values.matches(text, r"\d[T ]\d.*(Z|[-+]\d\d?(:?\d\d)?)$")
    seconds = np.full(len(text), np.nan)
    # Apart, since pandas 2 lends a time without a zone the offset of the one before it.
    for rows in (is_iso & is_utc, is_iso & ~is_utc):
        seconds[rows] = _with_pandas(text.filter(rows), "ISO8601")
    return seconds, is_utc


def _with_pandas(text: pa.ChunkedArray, time_format: str) -> np.ndarray:
    # pandas reads "now" and "today" under any format.
    cells = np.where(values.matches(text, r"\d"), text.to_numpy(), "")
    return _seconds(pd.to_datetime(cells, format=time_format, errors="coerce", utc=True).tz_localize(None).to_numpy())


def _with_format(text: pa.ChunkedArray, time_format: str) -> Times:
    seconds = np.full(len(text), np.nan)
    if "%Z" not in time_format:
        seconds = from_timestamps(pc.strptime(text, time_format, "s", error_is_null=True))[0]
    # Arrow makes reading Foursquare's layout three times as fast, but lacks directives and rolls 31 April into May.
    day = (np.nan_to_num(seconds) // 86400 + 1).astype("datetime64[D]")
    month = day.astype("datetime64[M]")
    rolled = np.isin(month.astype(int) % 12 + 1, (3, 5, 7, 10, 12)) & ((day - month).astype(int) < 5)
    doubtful = rolled | ~(seconds > 0)
    seconds[doubtful] = _with_pandas(text.filter(doubtful), time_format)
    return seconds, np.full(len(text), "%z" in time_format.lower())


def _formats_of(sample: str, day_first: bool) -> Iterator[str]:
    """Formats that fit. Common ones come before pandas's guess, which fails on short years and on some of AM and PM."""
    order = ["%d", "%m"] if day_first else ["%m", "%d"]
    dates = [mark.join([*order, year]) for mark in "/.-" for year in ("%Y", "%y") if mark in sample]
    dates += [mark.join(["%Y", "%m", "%d"]) for mark in "/.-" if mark in sample] + _NAMED_DATES
    common = [*(date + gap + clock for date in dates for gap in (" ", ", ") for clock in _CLOCKS), *dates]
    with warnings.catch_warnings(action="ignore"):
        guess = guess_datetime_format(sample, dayfirst=day_first and bool(re.match(_NUMERIC_DATE, sample))) or ""
    is_sound = "%Y" in guess and "%d" in guess and not re.search("%Y.?%d", guess)
    if is_sound and "%m" in guess and not guess.startswith("%Y"):
        # Only the dates that `is_day_first` has seen have a known order.
        is_sound = bool(re.match(_NUMERIC_DATE, sample)) and guess.startswith(order[0])
    for candidate in [_FOURSQUARE, *common] + [guess] * is_sound:
        with contextlib.suppress(ValueError):
            datetime.strptime(sample, candidate)
            yield candidate


def is_day_first(text: pa.ChunkedArray) -> bool:
    """Decided once for the whole column, and only on evidence."""
    day_first = values.matches(text, rf"^{_ABOVE_12}[./-](0?\d|1[012])[./-]\d\d")
    month_first = values.matches(text, rf"^(0?\d|1[012])[./-]{_ABOVE_12}[./-]\d\d")
    row = int(values.matches(text, _NUMERIC_DATE).argmax())
    sample = text[row].as_py()
    formats = [next(_formats_of(sample, order), None) for order in (True, False)]
    advice = _pass_format([found for found in formats if found] or ["%d/%m/%Y"])
    if day_first.any() and month_first.any():
        odd = min(day_first, month_first, key=np.count_nonzero)
        raise UnclearTimes("some dates have the day first and some the month", int(odd.argmax()), advice)
    if not day_first.any() and not month_first.any():
        raise UnclearTimes("cannot tell day from month", row, advice)
    if re.match(r"\d\d[./-]\d\d[./-]\d\d\b", sample):
        # In 24/01/31 the year may be first. Read as the last, it would span decades.
        short = text.filter(values.matches(text, r"^\d\d.\d\d.\d\d\b"))
        if np.ptp(values.numbers(pc.utf8_slice_codeunits(short, 6, 8))) > 5:
            found = next(filter(None, formats), "%d/%m/%y")
            orders = (found[2].join(order) + found[8:] for order in (["%y", "%m", "%d"], ["%d", "%m", "%y"]))
            raise UnclearTimes("cannot tell day from year", row, _pass_format(orders))
    return bool(day_first.any())


def _pass_format(formats: Iterable[str]) -> str:
    return "Pass --time-format " + " or ".join(f'"{found}"' for found in formats)


def _check_precision(text: pa.ChunkedArray) -> None:
    if not values.matches(text, r"^\d[.,]\d{8,}[eE]").any():
        row = int(values.matches(text, r"^[\d.,]+[eE]").argmax())
        raise UnclearTimes("a spreadsheet has rounded the times", row, "Export them again with every digit")
