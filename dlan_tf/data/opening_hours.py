"""Opening hours in OpenStreetMap's syntax, as plain arrays that a TensorFlow graph can look up.

All times here are local. A place counts as open unless its hours say that it is closed, so "unknown" is open.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

import numpy as np
import opening_hours as osm
from numpy.typing import ArrayLike

MINUTES = 1440
# 1 January 1970 was a Thursday.
FIRST_WEEKDAY = 3
_MINUTE = timedelta(minutes=1)
# Months, Easter, week numbers, years, and weekdays such as Su[1], as the library writes them.
_DEPENDS_ON_DATE = re.compile(r"Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|easter|week|\d{4}|\[")
# Enough to tell a usual week from one with a holiday in it.
_MIN_DAYS = 28

_Days = tuple[int, ...]


def parse(text: str) -> osm.OpeningHours | None:
    """None if the text is not in the syntax. Typographic dashes and a last semicolon are forgiven."""
    try:
        return osm.OpeningHours(re.sub("[\N{HYPHEN}-\N{EM DASH}]", "-", " ".join(text.split())).rstrip("; "))
    except osm.ParserError:  # type: ignore[attr-defined]
        return None


@dataclass(frozen=True, eq=False)
class OpeningHours:
    """When each of some places is open.

    Attributes:
        schedule: int32 `(places,)`. Schedule 0 is always open, and 1 to `len(dated)` depend on the date.
        patterns: bool `(patterns, 1440)`: open or not in each minute of a day. Pattern 0 is the whole day.
        weekly: int32 `(schedules, 7)`: the pattern of Monday to Sunday. For a dated schedule, the commonest one.
        dated: int32 `(dated schedules, days)`: row `s - 1` has the pattern of schedule `s` on each day from
            `first_day`. On any other day `weekly` serves.
        first_day: in days since 1970.
        unreadable: how many places have a text that does not parse. They are always open.

    Example:
        >>> hours = OpeningHours.of(["Mo-Fr 09:00-17:00", ""], first_day=19723, last_day=20088)
        >>> hours.is_open([0, 1], 19723 * 86400).tolist()
        [False, True]
    """

    schedule: np.ndarray
    patterns: np.ndarray
    weekly: np.ndarray
    dated: np.ndarray
    first_day: int
    unreadable: int

    @classmethod
    def of(cls, texts: Iterable[str], first_day: int, last_day: int) -> Self:
        """Takes one text a place, with "" for no hours. Rules on dates hold from `first_day` to `last_day`, both in."""
        first_day, days = int(first_day), int(last_day - first_day) + 1
        if days < 1:
            raise ValueError(f"last_day must not be before first_day. Received: {first_day} and {last_day}.")
        texts = list(texts)
        parsed = {text: parse(text) for text in dict.fromkeys(texts)}
        patterns = {np.packbits(np.ones(MINUTES, bool)).tobytes(): 0}
        always: tuple[_Days, _Days] = ((0,) * 7, ())
        found = {
            text: always if hours is None else _schedule(hours, first_day, days, patterns)
            for text, hours in parsed.items()
        }
        others = dict.fromkeys(schedule for schedule in found.values() if schedule != always)
        schedules = [always, *sorted(others, key=lambda schedule: not schedule[1])]
        numbers = {schedule: number for number, schedule in enumerate(schedules)}
        number_of = {text: numbers[schedule] for text, schedule in found.items()}
        return cls(
            schedule=np.array([number_of[text] for text in texts], np.int32),
            patterns=np.unpackbits(np.frombuffer(b"".join(patterns), np.uint8)).view(bool).reshape(-1, MINUTES),
            weekly=np.array([week for week, _ in schedules], np.int32),
            dated=np.array([dates for _, dates in schedules if dates], np.int32).reshape(-1, days),
            first_day=first_day,
            unreadable=sum(parsed[text] is None and bool(text.strip()) for text in texts),
        )

    def is_open(self, places: ArrayLike, local_unix_seconds: ArrayLike) -> np.ndarray:
        """The arguments broadcast. A local time is Unix seconds plus the place's offset from UTC."""
        schedule, seconds = np.broadcast_arrays(self.schedule[np.asarray(places, np.int64)], local_unix_seconds)
        day, minute = np.divmod((seconds // 60).astype(np.int64), MINUTES)
        pattern = np.array(self.weekly[schedule, (day + FIRST_WEEKDAY) % 7])
        since = day - self.first_day
        is_dated = (schedule >= 1) & (schedule <= len(self.dated)) & (since >= 0) & (since < self.dated.shape[1])
        pattern[is_dated] = self.dated[schedule[is_dated] - 1, since[is_dated]]
        return self.patterns[pattern, minute]


def _schedule(hours: osm.OpeningHours, first_day: int, days: int, patterns: dict[bytes, int]) -> tuple[_Days, _Days]:
    """Returns the patterns of the week, and those of each day unless the week says it all. Numbers new `patterns`."""
    has_dates = _DEPENDS_ON_DATE.search(re.sub('"[^"]*"', "", str(hours)))
    minutes = _open_minutes(hours, first_day, max(days, _MIN_DAYS) if has_dates else 7)
    packed, size = np.packbits(minutes).tobytes(), MINUTES // 8
    daily = [patterns.setdefault(packed[at : at + size], len(patterns)) for at in range(0, len(packed), size)]
    starts = [(weekday - first_day - FIRST_WEEKDAY) % 7 for weekday in range(7)]
    if daily[7:] == daily[:-7]:
        return tuple(daily[start] for start in starts), ()
    return tuple(Counter(daily[start::7]).most_common(1)[0][0] for start in starts), tuple(daily[:days])


def _open_minutes(hours: osm.OpeningHours, first_day: int, days: int) -> np.ndarray:
    start = datetime(1970, 1, 1) + timedelta(first_day)
    minutes = np.ones(days * MINUTES, bool)
    for since, until, state, _ in hours.intervals(start, start + timedelta(days)):
        if state == osm.State.CLOSED:
            minutes[(since - start) // _MINUTE : until and (until - start) // _MINUTE] = False
    return minutes
