"""The places and users that a model knows, from training rows alone."""

import base64
import dataclasses
import io
import json
import zlib
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from dlan_tf.data import local_time
from dlan_tf.data.columns import CATEGORY, LATITUDE, LONGITUDE, NAME, PLACE
from dlan_tf.data.preparing import place_statistics
from dlan_tf.data.preparing.ordering import first_of_each
from dlan_tf.data.preparing.sorted_check_ins import SortedCheckIns
from dlan_tf.data.zones import zones_of
from dlan_tf.errors import InputError

EARTH_RADIUS_KM = 6371.0088


def on_globe(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Returns `(3, points)`: kilometres from the Earth's centre."""
    north, east = np.radians(latitude), np.radians(longitude)
    return EARTH_RADIUS_KM * np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Catalog:
    """Places are ordered by their number of visitors and users by their number of check-ins, largest first.

    The first `public` places may be recommended to anyone. `origin` is the Unix time at which the model's clock
    reads zero, and `trained_until` that of the newest row that it has learned from.
    """

    place_ids: pd.Index
    user_ids: pd.Index
    categories: pd.Index
    names: pd.Index
    zones: pd.Index
    latitude: np.ndarray
    longitude: np.ndarray
    category: np.ndarray
    zone: np.ndarray
    visitors: np.ndarray
    check_ins: np.ndarray
    rhythm: np.ndarray
    rhythm_hours: np.ndarray
    max_links: int
    link_start: np.ndarray
    link_place: np.ndarray
    link_users: np.ndarray
    offsets: np.ndarray
    min_visitors: int
    origin: int
    trained_from: int
    trained_until: int

    @classmethod
    def of(cls, log: SortedCheckIns, min_visitors: int) -> Self:
        codes = len(log.place_ids)
        first_visits = first_of_each(log.user.astype(np.int64) * codes + log.place)
        visitors = np.bincount(log.place[first_visits], minlength=codes)
        check_ins = np.bincount(log.place, minlength=codes)
        places = np.lexsort((-check_ins, -visitors))[: np.count_nonzero(check_ins)]
        index = np.empty(codes, np.int32)
        index[places] = np.arange(len(places))
        place = index[log.place]
        activity = np.bincount(log.user)
        users = np.argsort(-activity, kind="stable")[: np.count_nonzero(activity)]

        latitude, longitude = (log.column(name).groupby(place).median().to_numpy() for name in (LATITUDE, LONGITUDE))
        category, categories = pd.factorize(_newest_text(log, CATEGORY, place, len(places)), sort=True)
        zone, zones = zones_of(latitude, longitude)
        origin = local_time.monday_before(int(np.median(log.time)))
        offsets = local_time.offset_table(zones, origin)
        clock = local_time.to_clock(log.time[first_visits], origin)
        hours = local_time.local_hours(clock, zone[place[first_visits]], offsets)
        link_start, link_place, link_users = place_statistics.links(
            log.user, place, len(places), int((visitors[places] >= min_visitors).sum())
        )
        return cls(
            place_ids=log.place_ids[places].astype(str),
            user_ids=log.user_ids[users].astype(str),
            categories=categories.astype(str),
            names=_newest_text(log, NAME, place, len(places)),
            zones=pd.Index(zones),
            latitude=latitude,
            longitude=longitude,
            category=category.astype(np.int32),
            zone=zone.astype(np.int32),
            visitors=visitors[places].astype(np.int32),
            check_ins=check_ins[places].astype(np.int32),
            rhythm=place_statistics.rhythms(place[first_visits], hours, len(places)),
            rhythm_hours=np.array(place_statistics.RHYTHM_HOURS),
            max_links=place_statistics.MAX_LINKS,
            link_start=link_start,
            link_place=link_place,
            link_users=link_users,
            offsets=offsets,
            min_visitors=min_visitors,
            origin=origin,
            trained_from=int(log.time.min()),
            trained_until=int(log.time.max()),
        )

    def __len__(self) -> int:
        return len(self.place_ids)

    def __repr__(self) -> str:
        return (
            f"Catalog({len(self):,} places, {len(self.user_ids):,} users, until {local_time.iso(self.trained_until)})"
        )

    @cached_property
    def public(self) -> int:
        return int((self.visitors >= self.min_visitors).sum())

    @property
    def main_zone(self) -> str:
        """The time zone of the most visited place, which stands in when a query has no known place."""
        return self.zones[self.zone[0]]

    @cached_property
    def centre(self) -> np.ndarray:
        return on_globe(self.latitude[:1], self.longitude[:1])

    @cached_property
    def position(self) -> np.ndarray:
        """`(3, places)`: kilometres from the most visited place. float32 holds them to a metre anywhere on Earth."""
        return (on_globe(self.latitude, self.longitude) - self.centre).astype(np.float32)

    @property
    def longest_intervals(self) -> tuple[float, float]:
        """Bounds on the hours and the kilometres between two training rows."""
        diagonal = float(np.linalg.norm(np.ptp(self.position, axis=1)))
        return max((self.trained_until - self.trained_from) / local_time.HOUR, 1.0), max(diagonal, 0.01)

    def spacing_km(self, ranks: list[int]) -> np.ndarray:
        """`(ranks, places)`: the distance to each place's n-th nearest public place, small in a crowded spot."""
        from scipy.spatial import KDTree

        tree = KDTree(self.position[:, : max(self.public, 1)].T, balanced_tree=False)
        return tree.query(self.position.T, k=[min(rank, tree.n) for rank in ranks])[0].T.astype(np.float32)

    @cached_property
    def places(self) -> pd.DataFrame:
        """One row a place, indexed by its id."""
        columns = {LATITUDE: self.latitude, LONGITUDE: self.longitude}
        texts = {NAME: self.names, CATEGORY: self.categories[self.category]}
        return pd.DataFrame(
            {name: text for name, text in texts.items() if (text != "").any()} | columns, self.place_ids.rename(PLACE)
        )

    @cached_property
    def fingerprint(self) -> int:
        """Tells windows that were encoded for this catalog from others, whose numbers are other places."""
        texts = (str(self.origin), str(self.trained_until), *self.place_ids.tolist(), *self.user_ids.tolist())
        return zlib.crc32("\0".join(texts).encode()) >> 1

    def check_windows(self, fingerprint: int) -> None:
        if fingerprint != self.fingerprint:
            raise InputError(
                "the model's catalog is not that of this split. To score rows after "
                f"{local_time.iso(self.trained_until)}, give `dlan_tf.evaluate` the check-ins themselves; to learn "
                "from them, use `dlan_tf.train` with `from_run`."
            )

    def to_text(self) -> str:
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        arrays: dict[str, Any] = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        others = json.dumps({name: values[name] for name in values if name not in arrays}, default=pd.Index.tolist)
        buffer = io.BytesIO()
        np.savez(buffer, json=np.frombuffer(others.encode(), np.uint8), **arrays)
        return base64.b64encode(buffer.getbuffer()).decode()

    @classmethod
    def from_text(cls, text: str) -> Self:
        values = dict(np.load(io.BytesIO(base64.b64decode(text))))
        for name, value in json.loads(values.pop("json").tobytes()).items():
            values[name] = pd.Index(value) if isinstance(value, list) else value
        return cls(**place_statistics.neutral(len(values["place_ids"])) | values)


def _newest_text(log: SortedCheckIns, column: str, place: np.ndarray, places: int) -> pd.Index:
    """Each place's most recent non-empty value of an optional column."""
    if column not in log.check_ins:
        return pd.Index([""]).repeat(places)
    text = log.check_ins[column]
    filled = (text != "").to_numpy(bool)[log.row]
    newness = np.where(filled, log.time - log.time.min() + 1, 0) * len(log) + np.arange(len(log))
    newest = np.zeros(places, np.int64)
    np.maximum.at(newest, place, newness)
    return pd.Index(text.array.take(log.row[newest % len(log)])).astype(str)
