"""The places and users that a model knows, from training rows and listings alone."""

import dataclasses
import time
import zlib
from collections.abc import Mapping
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from dlan_tf.data import disk, local_time
from dlan_tf.data.columns import CATEGORY, LATITUDE, LONGITUDE, NAME, PLACE, TIME, USER
from dlan_tf.data.globe import on_globe
from dlan_tf.data.opening_hours import OpeningHours
from dlan_tf.data.preparing import place_statistics, stored_catalog
from dlan_tf.data.preparing.place_counts import PlaceCounts
from dlan_tf.data.preparing.place_tree import PlaceTree
from dlan_tf.data.preparing.privacy import Privacy
from dlan_tf.data.preparing.sorted_check_ins import SortedCheckIns
from dlan_tf.data.zones import zones_of
from dlan_tf.errors import InputError

_CALENDAR_DAYS = 400


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Catalog:
    """Users are ordered by their number of check-ins, and places by their visitors, within three tiers.

    Attributes:
        public: The first so many places may be recommended to anyone: those listed, or else all that are not private.
        shared: The first so many are not private. Each of the others is an unknown id to all but its own visitors.
        frequented: Which places have enough visitors to be nobody's home.
        private_visits: Sorted, `place * users + user` for each visitor of a place that is not frequented.
        knows_visitors: False for a model of format 1, which has no such record.
        ranks_all: For the metrics of a research protocol, every place counts as public. `offering` undoes that.
        origin: The Unix time at which the model's clock reads zero.
        trained_until: That of the newest row that the model has learned from.
        time_step: The seconds to which the log's times were rounded: 1, an hour or a day.
        merges_stays: Whether the log had pings, which were merged into one check-in a stay.
    """

    place_ids: pd.Index
    user_ids: pd.Index
    categories: pd.Index
    names: pd.Index
    opening_hours: pd.Index
    zones: pd.Index
    latitude: np.ndarray
    longitude: np.ndarray
    category: np.ndarray
    zone: np.ndarray
    visitors: np.ndarray
    check_ins: np.ndarray
    frequented: np.ndarray
    private_visits: np.ndarray
    rhythm: np.ndarray
    rhythm_hours: np.ndarray
    recent_visitors: np.ndarray
    link_start: np.ndarray
    link_place: np.ndarray
    link_users: np.ndarray
    max_links: int
    offsets: np.ndarray
    public: int
    shared: int
    has_listings: bool
    ranks_all: bool
    knows_visitors: bool
    min_visitors: int
    private_categories: pd.Index
    origin: int
    trained_from: int
    trained_until: int
    time_step: int
    merges_stays: bool

    def __post_init__(self) -> None:
        # A model has its own copy of these.
        for name in (*place_statistics.PER_PLACE, "link_place", "link_users"):
            object.__setattr__(self, name, disk.set_aside(getattr(self, name)))

    @classmethod
    def of(
        cls,
        log: SortedCheckIns,
        privacy: Privacy | None = None,
        *,
        rows: np.ndarray | None = None,
        links_all: bool = False,
        ranks_all: bool = False,
        merges_stays: bool = False,
    ) -> Self:
        """From the marked `rows`, or all.

        `links_all` keeps the links to places that are private now, for listings that may make them public.
        """
        privacy, rows = privacy or Privacy(), np.ones(len(log), bool) if rows is None else rows
        counts = PlaceCounts(log, rows, privacy)
        visitors, check_ins, frequented = counts.visitors, counts.check_ins, counts.frequented
        places, place = _renumbered(check_ins, np.lexsort((-check_ins, -visitors, ~frequented)))
        users, user = _renumbered(counts.user_rows, np.argsort(-counts.user_rows, kind="stable"))
        firsts = counts.first_visits
        private = disk.where(firsts, ~frequented[firsts[PLACE]])

        latitude, longitude = (degrees[places] for degrees in counts.degrees())
        category, categories = pd.factorize(counts.label(CATEGORY, places), sort=True)
        zone, zones = zones_of(latitude, longitude)
        time, at = disk.where({TIME: log.time, PLACE: log.place}, rows).values()
        origin = local_time.monday_before(disk.nth_smallest(time, len(time) // 2))
        span = int(time.min()), int(time.max())
        offsets = local_time.offset_table(zones, origin)

        def local(time: np.ndarray, place: np.ndarray) -> np.ndarray:
            return local_time.local_seconds(local_time.to_clock(time, origin), zone[place], offsets)

        visited = disk.computed(place.take, firsts[PLACE])
        linkable = len(places) if ranks_all or links_all else int(frequented.sum())
        trails = ((part.user, place[part.place]) for part in log.parts(rows))
        some = slice(None, None, 1 + len(time) // disk.PART_ROWS)
        step = local_time.time_step(local_time.to_clock(time[some], origin), local(time[some], place[at[some]]))
        return cls(
            place_ids=log.place_ids[places].astype(str),
            user_ids=log.user_ids[users].astype(str),
            categories=categories.astype(str),
            names=counts.label(NAME, places),
            opening_hours=pd.Index([""]).repeat(len(places)),
            zones=pd.Index(zones),
            latitude=latitude,
            longitude=longitude,
            category=category.astype(np.int32),
            zone=zone.astype(np.int32),
            visitors=visitors[places].astype(np.int32),
            check_ins=check_ins[places].astype(np.int32),
            frequented=frequented[places],
            private_visits=np.sort(place[private[PLACE]].astype(np.int64) * len(users) + user[private[USER]]),
            **place_statistics.of_first_visits(
                visited, firsts[TIME], disk.computed(local, firsts[TIME], visited), span, len(places)
            ),
            **place_statistics.links(trails, check_ins[places], linkable),
            offsets=offsets,
            public=len(places) if ranks_all else int(frequented.sum()),
            shared=len(places) if ranks_all else int(frequented.sum()),
            has_listings=False,
            ranks_all=ranks_all,
            knows_visitors=True,
            min_visitors=privacy.min_visitors,
            private_categories=pd.Index(privacy.categories),
            origin=origin,
            trained_from=span[0],
            trained_until=span[1],
            time_step=step,
            merges_stays=merges_stays,
        )

    def __len__(self) -> int:
        return len(self.place_ids)

    def __repr__(self) -> str:
        return (
            f"Catalog({len(self):,} places, {len(self.user_ids):,} users, until {local_time.iso(self.trained_until)})"
        )

    @property
    def has_log(self) -> bool:
        """If not, it was made of listings alone, and any check-in is later than it."""
        return self.trained_until > 0

    @property
    def privacy(self) -> Privacy:
        return Privacy(self.min_visitors, tuple(self.private_categories))

    @cached_property
    def is_private(self) -> np.ndarray:
        """By the rule, even where a research protocol or format 1 ranks such places."""
        return ~self.frequented & ((np.arange(len(self)) >= self.public) | (not self.has_listings))

    def may_see(self, user: np.ndarray, place: np.ndarray) -> np.ndarray:
        """Whether each place is in the catalog, and not private to others. The numbers are -1 for the unknown."""
        allowed = (place >= 0) & ~self.is_private[place]
        asks = np.flatnonzero((place >= 0) & ~allowed & (user >= 0))
        visits = place[asks].astype(np.int64) * len(self.user_ids) + user[asks]
        allowed[asks] = np.searchsorted(self.private_visits, visits, "right") > np.searchsorted(
            self.private_visits, visits
        )
        return allowed

    @property
    def main_zone(self) -> str:
        """The time zone of the most visited place, which stands in when a query has no known place."""
        return self.zones[self.zone[0]]

    @cached_property
    def centre(self) -> np.ndarray:
        """`(3, 1)`: the most visited place, or, if even that is private, somewhere in its region."""
        return on_globe(*(x[:1] if self.shared else x[:1].round() for x in (self.latitude, self.longitude)))

    @cached_property
    def position(self) -> np.ndarray:
        """`(3, places)`: kilometres from the centre. float32 holds them to a metre anywhere on Earth."""
        return (on_globe(self.latitude, self.longitude) - self.centre).astype(np.float32)

    @property
    def longest_intervals(self) -> tuple[float, float]:
        """Bounds on the hours and the kilometres between two training rows."""
        diagonal = float(np.linalg.norm(np.ptp(self.position[:, self.visitors > 0], axis=1)))
        return max((self.trained_until - self.trained_from) / local_time.HOUR, 1.0), max(diagonal, 0.01)

    @cached_property
    def _neighbours(self) -> dict[tuple[int, ...], np.ndarray]:
        return {}

    def spacing_km(self, ranks: list[int]) -> np.ndarray:
        """`(ranks, places)`: the distance to each place's n-th nearest public place, small in a crowded spot."""
        from scipy.spatial import KDTree

        if tuple(ranks) not in self._neighbours:
            tree = KDTree(self.position[:, : max(self.public, 1)].T, balanced_tree=False)
            distances = tree.query(self.position.T, k=[min(rank, tree.n) for rank in ranks])[0]
            self._neighbours[tuple(ranks)] = distances.T.astype(np.float32)
        return self._neighbours[tuple(ranks)]

    @cached_property
    def tree(self) -> PlaceTree:
        return PlaceTree.of(self.position[:, : self.public])

    @cached_property
    def hours(self) -> OpeningHours | None:
        """When the public places are open, if any says. Rules for dates are worked out up to 400 days from now."""
        texts = self.opening_hours[: self.public]
        first = (self.trained_until if self.has_log else self.origin) // local_time.DAY - 1
        if not (texts != "").any():
            return None
        return OpeningHours.of(texts, first, max(int(time.time()) // local_time.DAY, first) + _CALENDAR_DAYS)

    @cached_property
    def places(self) -> pd.DataFrame:
        """One row a place, private ones included, indexed by its id."""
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

    @property
    def digest(self) -> str:
        """Tells apart the catalogs that other listings or another privacy rule make of one log."""
        hours = "".join(self.opening_hours.tolist()).encode()
        checksum = zlib.crc32(self.position.tobytes() + self.category.tobytes() + hours, self.fingerprint)
        return f"{self.public:,} public ones, {checksum:08x}"

    def check_windows(self, fingerprint: int) -> None:
        if fingerprint != self.fingerprint:
            raise InputError(
                "the model's catalog is not that of this split. To score rows after "
                f"{local_time.iso(self.trained_until)}, give `dlan_tf.evaluate` the check-ins themselves; to learn "
                "from them, use `dlan_tf.train` with `from_run`."
            )

    def to_arrays(self) -> dict[str, np.ndarray]:
        return stored_catalog.to_arrays({field.name: getattr(self, field.name) for field in dataclasses.fields(self)})

    @classmethod
    def from_stored(cls, stored: Mapping[str, np.ndarray] | str) -> Self:
        """From `to_arrays`, or from the text of format 1."""
        return cls(**stored_catalog.fields_of(stored))


def _renumbered(counts: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The codes that occur, in this order, and each code's position among them."""
    used, number = order[counts[order] > 0], np.zeros(len(order), np.int32)
    number[used] = np.arange(len(used))
    return used, number
