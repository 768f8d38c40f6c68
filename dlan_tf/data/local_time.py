"""The model's clock, and the UTC offsets that travel with it.

A model counts int32 seconds from a Monday in the middle of its training rows. That is exact where float32 is not,
needs no int64 on an accelerator, and makes the hour of the week a remainder.
"""

from collections.abc import Sequence
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

HOUR = 3600
DAY = 24 * HOUR
WEEK = 7 * DAY
# The clock reaches about 32 years each way, so that the difference of any two times still fits in int32.
CLOCK_WEEKS = 1700
CLOCK_REACH = CLOCK_WEEKS * WEEK - 1
_FIRST_MONDAY = 96 * HOUR


def monday_before(unix_seconds: int) -> int:
    return unix_seconds - (unix_seconds - _FIRST_MONDAY) % WEEK


def to_clock(unix_seconds: np.ndarray, origin: int) -> np.ndarray:
    return np.clip(unix_seconds - origin, -CLOCK_REACH, CLOCK_REACH).astype(np.int32)


def iso(unix_seconds: int) -> str:
    return f"{np.datetime64(int(unix_seconds), 's')}Z"


def _utc_offsets(zone: str, unix_seconds: np.ndarray) -> np.ndarray:
    local = pd.DatetimeIndex(unix_seconds.astype("datetime64[s]"), tz="UTC").tz_convert(ZoneInfo(zone))
    return local.tz_localize(None).to_numpy("datetime64[s]").astype(np.int64) - unix_seconds


def offset_table(zones: Sequence[str], origin: int) -> np.ndarray:
    """`(zones, 2 * CLOCK_WEEKS, 3)`: each week's first offset, the clock time of a change, and its last offset."""
    edges = origin + WEEK * np.arange(-CLOCK_WEEKS, CLOCK_WEEKS + 1)
    table = np.zeros((len(zones), 2 * CLOCK_WEEKS, 3), np.int32)
    for weeks, zone in zip(table, zones, strict=True):
        offsets = _utc_offsets(zone, edges)
        weeks[:, 0], weeks[:, 2] = offsets[:-1], offsets[1:]
        changing = np.flatnonzero(np.diff(offsets))
        before, after = edges[changing], edges[changing + 1]
        while (after - before > 1).any():
            middle = (before + after) // 2
            unchanged = _utc_offsets(zone, middle) == offsets[changing]
            before, after = np.where(unchanged, middle, before), np.where(unchanged, after, middle)
        weeks[changing, 1] = after - origin
    return table


def local_seconds(clock: np.ndarray, zone: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """What the wall clock shows, counted like the model's clock."""
    before, change, after = offsets[zone, clock // WEEK + CLOCK_WEEKS].T
    return clock + np.where(clock < change, before, after)


def local_hours(clock: np.ndarray, zone: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Hours since Monday 00:00, local time."""
    return local_seconds(clock, zone, offsets) % WEEK / HOUR


def time_step(clock: np.ndarray, local: np.ndarray) -> int:
    """A day or an hour, if nearly all times fall on the same second of one, in UTC or locally. Otherwise 1."""
    for step in (DAY, HOUR):
        if any(np.bincount(times % step).max() >= max(0.9 * len(times), 50) for times in (clock, local)):
            return step
    return 1
