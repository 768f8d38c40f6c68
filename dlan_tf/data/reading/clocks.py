"""Decides whose clock each time of a log was read from, and turns it into UTC."""

import dataclasses
from collections.abc import Callable

import numpy as np
import pandas as pd

from dlan_tf.data import disk
from dlan_tf.data.columns import TIME
from dlan_tf.data.reading import night, positions, times
from dlan_tf.data.reading.raw import Rows
from dlan_tf.data.reading.settings import Settings
from dlan_tf.data.zones import zones_of
from dlan_tf.errors import InputError

LOCAL = "local"
_SAMPLE = 20_000


@dataclasses.dataclass(frozen=True)
class Visits:
    """The rows of a source that are kept.

    Attributes:
        row: the index of each in `rows`.
        seconds: since 1970, in UTC where `is_utc`, and else on a wall clock.
        position: `(rows, 2)`.
        known_zones: for each code in `place`, the name of its zone or None.
    """

    rows: Rows
    known_zones: np.ndarray | None
    row: np.ndarray
    user: np.ndarray
    place: np.ndarray
    seconds: np.ndarray
    is_utc: np.ndarray
    position: np.ndarray

    def take(self, some: np.ndarray | slice) -> "Visits":
        columns = (getattr(self, field.name)[some] for field in dataclasses.fields(self)[2:])
        return Visits(self.rows, self.known_zones, *columns)

    def sample(self) -> np.ndarray:
        return np.sort(np.random.default_rng(0).choice(len(self.row), min(len(self.row), _SAMPLE), replace=False))

    def as_written(self) -> np.ndarray:
        """The clock that each time shows, whatever zone it states."""
        if not self.is_utc.any():
            return self.seconds
        parts = map(self.take, disk.parts(len(self.row)))
        return disk.column(x.seconds + x.is_utc * times.stated_offsets(self.rows.take(TIME, x.row)) for x in parts)

    def zones(self) -> pd.Categorical:
        """Each row's is its place's, so that one row's stray coordinates do not move its time."""
        where = positions.of_places(self.position.T, self.place)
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
        utc = disk.computed(lambda x, wall: np.where(wall, times.from_wall_clock(x, zone), x), visits.seconds, wall)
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
    some = visits.take(visits.sample())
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

    def converted(clock: np.ndarray, wall: np.ndarray, zones: pd.Categorical) -> np.ndarray:
        utc = clock.copy()
        utc[wall] = _by_zone(times.from_wall_clock, clock[wall], zones[wall])
        return utc

    utc = disk.computed(converted, clock, wall, zones)
    names = sorted(zones[wall].unique())
    if nowhere.any() and nowhere[wall].all():
        return utc, f"{settings.default_zone}, assumed"
    return utc, f"local time at each place, {why} ({', '.join(names[:3])}{', ...' * (len(names) > 3)})"


def _fill_from_nearest(zones: pd.Categorical, user: np.ndarray, seconds: np.ndarray) -> None:
    """Gives each row with no zone that of the same user's nearest row in time that has one."""
    if not (missing := zones.isna()).any() or missing.all():
        return
    columns = {"user": user, "time": seconds, "zone": zones.codes}
    pieces = (
        {name: x[part] for name, x in columns.items()} | {"row": np.arange(part.start, part.stop)}
        for part in disk.parts(len(user))
    )
    for group in disk.grouped(pieces, "user", disk.counts(user, user.max() + 1)):
        rows = pd.DataFrame(group).sort_values("time", kind="stable")
        without, placed = rows[rows["zone"] < 0].drop(columns="zone"), rows[rows["zone"] >= 0].drop(columns="row")
        nearest = pd.merge_asof(without, placed, on="time", by="user", direction="nearest").dropna()
        zones[nearest["row"].to_numpy()] = zones.categories[nearest["zone"].astype(int)]


def _by_zone(
    convert: Callable[[np.ndarray, str], np.ndarray], seconds: np.ndarray, zones: pd.Categorical
) -> np.ndarray:
    converted = np.empty_like(seconds)
    for code, rows in pd.Series(zones.codes).groupby(zones.codes).indices.items():
        converted[rows] = convert(seconds[rows], zones.categories[code])
    return converted


def _check_nights(visits: Visits, utc: np.ndarray) -> None:
    some = visits.take(sample := visits.sample())
    zones, written = some.zones(), some.as_written()
    as_read, as_utc = (_by_zone(times.to_wall_clock, seconds, zones) for seconds in (utc[sample], some.seconds))
    # A date with no time of day says nothing of sleep.
    timed = written % 86400 != 0
    if timed.mean() * len(utc) >= night.MIN_ROWS:
        others = {"UTC": as_utc[timed], "local": written[timed]}
        night.check_nights(as_read[timed], others, some.user[timed], visits.rows.source)
