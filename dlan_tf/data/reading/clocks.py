"""Decides whose clock each time of a log was read from, and turns it into UTC."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dlan_tf.data.columns import TIME
from dlan_tf.data.reading import night, positions, times
from dlan_tf.data.reading.raw import Rows
from dlan_tf.data.reading.settings import Settings
from dlan_tf.data.zones import zones_of
from dlan_tf.errors import InputError

LOCAL = "local"
_SAMPLE = 20_000


@dataclass(frozen=True)
class Visits:
    """The rows of a source that are kept.

    Attributes:
        row: the index of each in `rows`.
        seconds: since 1970, in UTC where `is_utc`, and else on a wall clock.
        known_zones: for each code in `place`, the name of its zone or None.
    """

    rows: Rows
    row: np.ndarray
    user: np.ndarray
    seconds: np.ndarray
    is_utc: np.ndarray
    place: np.ndarray
    position: np.ndarray
    known_zones: np.ndarray | None

    def sample(self) -> "Visits":
        some = np.random.default_rng(0).choice(len(self.row), min(len(self.row), _SAMPLE), replace=False)
        columns = (self.row, self.user, self.seconds, self.is_utc, self.place, self.position)
        row, user, seconds, is_utc, place, position = (column[..., some] for column in columns)
        return Visits(self.rows, row, user, seconds, is_utc, place, position, self.known_zones)

    def as_written(self) -> np.ndarray:
        """The clock that each time shows, whatever zone it states."""
        if not self.is_utc.any():
            return self.seconds
        return self.seconds + self.is_utc * times.stated_offsets(self.rows.column(TIME).take(self.row))

    def zones(self) -> pd.Categorical:
        """Each row's is its place's, so that one row's stray coordinates do not move its time."""
        where = positions.of_places(self.position, self.place)
        names = np.full(where.shape[1], None) if self.known_zones is None else self.known_zones[: where.shape[1]].copy()
        placed = pd.isna(names) & ~np.isnan(where[0])
        codes, found = zones_of(*where[:, placed])
        names[placed] = np.array(found, object)[codes]
        return pd.Categorical(names)[self.place]


def to_utc(visits: Visits, settings: Settings) -> tuple[np.ndarray, str]:
    """Returns Unix seconds, and what was assumed."""
    if settings.time_zone == LOCAL:
        return _from_local(visits, visits.as_written(), np.ones_like(visits.is_utc), settings, "as given")
    wall = ~visits.is_utc
    if not wall.any():
        utc, assumed = visits.seconds, "stated in the times"
    elif zone := settings.time_zone or times.zone_in_header(visits.rows):
        utc = np.where(wall, times.from_wall_clock(visits.seconds, zone), visits.seconds)
        assumed = f"{zone}, as {'given' if settings.time_zone else 'the header says'}"
    else:
        utc, assumed = _from_local(visits, visits.seconds, wall, settings, "assumed")
    if settings.check_nights and len(utc) >= night.MIN_ROWS:
        _check_nights(visits, utc)
    return utc, assumed


def overrules(visits: Visits, zone: str | None) -> bool:
    """Whether every time states a zone of its own, and the one given would have read some of them otherwise."""
    if not zone or zone == LOCAL or not visits.is_utc.all():
        return False
    some = visits.sample()
    return bool((times.from_wall_clock(some.as_written(), zone) != some.seconds).any())


def _from_local(
    visits: Visits, clock: np.ndarray, wall: np.ndarray, settings: Settings, why: str
) -> tuple[np.ndarray, str]:
    zones = visits.zones()
    _fill_from_nearest(zones, visits.user, clock)
    if (nowhere := wall & zones.isna()).any():
        if not settings.default_zone:
            where = visits.rows.cite(TIME, visits.row[nowhere.argmax()])
            raise InputError(
                f"{visits.rows.source}: a time has no zone and no coordinates ({where}). "
                "Pass --time-zone, as in Europe/Paris."
            )
        zones = zones.set_categories(sorted({*zones.categories, settings.default_zone})).fillna(settings.default_zone)
    utc = clock.copy()
    utc[wall] = _by_zone(times.from_wall_clock, clock[wall], zones[wall])
    names = sorted(zones[wall].unique())
    if nowhere.any() and nowhere[wall].all():
        return utc, f"{settings.default_zone}, assumed"
    return utc, f"local time at each place, {why} ({', '.join(names[:3])}{', ...' * (len(names) > 3)})"


def _fill_from_nearest(zones: pd.Categorical, user: np.ndarray, seconds: np.ndarray) -> None:
    """Gives each row with no zone that of the same user's nearest row in time that has one."""
    missing = zones.isna()
    if missing.any() and not missing.all():
        rows = pd.DataFrame({"user": user, "time": seconds, "zone": zones}).sort_values("time", kind="stable")
        without = rows[rows["zone"].isna()].drop(columns="zone")
        nearest = pd.merge_asof(without, rows.dropna(), on="time", by="user", direction="nearest")
        zones[without.index.to_numpy()] = nearest["zone"].array


def _by_zone(
    convert: Callable[[np.ndarray, str], np.ndarray], seconds: np.ndarray, zones: pd.Categorical
) -> np.ndarray:
    converted = np.empty_like(seconds)
    for code, rows in pd.Series(zones.codes).groupby(zones.codes).indices.items():
        converted[rows] = convert(seconds[rows], zones.categories[code])
    return converted


def _check_nights(visits: Visits, utc: np.ndarray) -> None:
    some = visits.sample()
    zones, written = some.zones(), some.as_written()
    as_read, as_utc = (
        _by_zone(times.to_wall_clock, seconds, zones)
        for seconds in (utc[np.searchsorted(visits.row, some.row)], some.seconds)
    )
    # A date with no time of day says nothing of sleep.
    timed = written % 86400 != 0
    if timed.mean() * len(utc) >= night.MIN_ROWS:
        others = {"UTC": as_utc[timed], "local": written[timed]}
        night.check_nights(as_read[timed], others, some.user[timed], visits.rows.source)
