"""Cuts sorted check-ins into the fixed-size batches that a model reads. NumPy alone.

A batch is `(window, target)`. A window holds up to `WINDOW` check-ins of one user, oldest first and padded on the
left. Its Q queries follow its last Q check-ins, so that query q sees no position after `length - Q + q`.

| window | shape | |
| --- | --- | --- |
| `user` | (B,) | index in the catalog; any larger number is an unknown user |
| `catalog` | (B,) | the catalog's fingerprint |
| `place` | (B, L) | likewise; two unknown places are the same if their numbers are; -1 is padding |
| `time` | (B, L) | seconds on the model's clock |
| `query_time`, `timed` | (B, Q) | when the next visit happens, and whether the model may know |
| `sent_latitude`, `sent_longitude`, `sent_category` | (B, L) | held out only: as the history has them, or 0, 0, -1 |
| `user_draw`, `place_draw`, `time_draw` | | training only: random numbers by which a model hides part of its input |

| target | shape | |
| --- | --- | --- |
| `place` | (B, Q) | the place visited next; -1 where there is no query |
| `weight` | (B, Q) | the query's share in the batch's loss |
| `negatives`, `log_count` | (B, S) | training only: sampled places, and the log of how often each is drawn on average |
| `uniform` | (B, 64) | training only: places drawn with equal chances |
| `point_query`, `point`, `point_...` | (B, P, ...) | training only: some queries' simulated positions (see `points`) |
"""

import dataclasses
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np

from dlan_tf.data import disk
from dlan_tf.data.columns import CATEGORY, COORDINATES
from dlan_tf.data.local_time import to_clock
from dlan_tf.data.preparing import filters
from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.data.preparing.sorted_check_ins import SortedCheckIns
from dlan_tf.data.texts import positions_in

WINDOW = 256
PER_CHECK_IN = ("place", "time", "place_draw", "sent_latitude", "sent_longitude", "sent_category")

Arrays = dict[str, np.ndarray]
Batch = tuple[Arrays, Arrays]


def newest_rows(end: Any, available: Any, length: int) -> tuple[Any, Any]:
    """The one cut of a window, for NumPy arrays and for tensors.

    Returns `(B, length)`: the rows up to each `end`, which is not among them, and which of those are real. Only the
    last `available` are; the others are padding, and stand for no row.
    """
    back = np.arange(length, 0, -1, dtype=np.int32)
    return end[:, None] - back, available[:, None] >= back


def share_of(replica: int, replicas: int) -> slice:
    """The windows of a batch that fall to one replica."""
    return slice(replica, None, replicas)


@dataclasses.dataclass(frozen=True, eq=False)
class Encoded:
    """Sorted check-ins in a catalog's numbers and on its clock.

    With `remembered`, a held-out query sees only these rows and its own trajectory.
    """

    log: SortedCheckIns
    catalog: Catalog
    user: np.ndarray
    place: np.ndarray
    time: np.ndarray
    remembered: np.ndarray | None = None

    @classmethod
    def of(cls, log: SortedCheckIns, catalog: Catalog) -> Self:
        """A private place is unknown to all but its visitors, as it would be in serving."""
        users, places = positions_in(catalog.user_ids, log.user_ids), positions_in(catalog.place_ids, log.place_ids)
        hides = catalog.knows_visitors and not catalog.ranks_all

        def encoded(part: SortedCheckIns) -> Arrays:
            user, place = users[part.user], places[part.place]
            known = catalog.may_see(user, place) if hides else place >= 0
            return {
                "user": np.where(user < 0, len(catalog.user_ids), user).astype(np.int32),
                "place": np.where(known, place, len(catalog) + part.place).astype(np.int32),
                "time": to_clock(part.time, catalog.origin),
            }

        columns = disk.joined(map(encoded, log.parts()))
        return cls(log, catalog, columns["user"], columns["place"], columns["time"])

    @cached_property
    def _categories(self) -> np.ndarray:
        return self.catalog.categories.get_indexer(self.log.texts.get(CATEGORY, [""])).astype(np.int32)

    def sent(self, rows: np.ndarray) -> Arrays:
        """These rows' own coordinates and category, which stand in where the catalog does not know their place."""

        def column(name: str) -> np.ndarray:
            return self.log.columns[name][rows] if name in self.log else np.zeros(rows.shape, np.int32)

        degrees = {f"sent_{name}": np.nan_to_num(column(name).astype(np.float32)) for name in COORDINATES}
        return degrees | {"sent_category": self._categories[column(CATEGORY)]}

    def place_ids(self, numbers: np.ndarray) -> np.ndarray:
        return self.catalog.place_ids.append(self.log.place_ids)[numbers].to_numpy()

    def seen(self, last: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
        """What held-out rows may see: `(B, length)` rows, of which the last so many are real, or all if it is more."""
        log = self.log
        first, end = last - log.step[last], last - log.tied_before[last]
        if self.remembered is None:
            return newest_rows(end, end, length)[0], end - first
        start = log.trajectory_start[last]
        low, high = (np.searchsorted(self.remembered, row)[:, None] for row in (first, start))
        own = newest_rows(end - start, end, length)[0]
        rows = np.where(own >= 0, start[:, None] + own, self.remembered.take(high + own, mode="clip"))
        return rows, end - start + (high - low)[:, 0]

    def history_of(self, row: int) -> np.ndarray:
        """All the rows that one held-out row may see."""
        rows, count = self.seen(np.array([row]), self.log.step[row])
        return rows[0, rows.shape[1] - count[0] :]

    def cut(self, last: np.ndarray, count: np.ndarray, length: int, queries: int, held_out: bool = False) -> Batch:
        """Windows whose targets are the `count` rows that end at each of the rows `last`."""
        if held_out:
            rows, available = self.seen(last, length)
            real = newest_rows(last, available * (count > 0), length)[1]
        else:
            rows, real = newest_rows(last, self.log.step[last] * (count > 0), length)
        targets, asked = newest_rows(last + 1, count, queries)
        rows, targets = np.where(real, rows, last[:, None]), np.where(asked, targets, last[:, None])
        window = {
            "user": self.user[last],
            "catalog": np.full(len(last), self.catalog.fingerprint, np.int32),
            "place": np.where(real, self.place[rows], -1),
            "time": self.time[rows] * real,
            "query_time": self.time[targets] * asked,
            "timed": asked,
        }
        if held_out:
            window |= {name: values * real for name, values in self.sent(rows).items()}
        return window, {"place": np.where(asked, self.place[targets], -1), "weight": asked.astype(np.float32)}


@dataclasses.dataclass(frozen=True, eq=False)
class Queries:
    """Held-out rows, each in a window of its own: exactly what the model would be served."""

    encoded: Encoded
    rows: np.ndarray
    left_out: dict[str, int] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, encoded: Encoded, rows: np.ndarray, fair: bool = True) -> Self:
        """Those of the sorted `rows` that are queries. `fair` lets no user have more than a small share of them."""
        catalog, place = encoded.catalog, encoded.place
        listed = rows[place[rows] < catalog.public] if catalog.has_listings else rows
        kept = listed[filters.fair_share(encoded.log.user[listed])] if fair and len(listed) else listed
        counts = {
            "at a place that is not listed": len(rows) - len(listed),
            "past a user's fair share": len(listed) - len(kept),
        }
        return cls(encoded, kept, {reason: count for reason, count in counts.items() if count})

    def __len__(self) -> int:
        return len(self.rows)

    def sample(self, most: int) -> Self:
        """At most `most` of the queries, or all for 0. A smaller sample is part of every larger one."""
        if not 0 < most < len(self):
            return self
        return dataclasses.replace(self, rows=np.sort(np.random.default_rng(0).permutation(self.rows)[:most]))

    def batch(self, step: int, size: int, share: slice = slice(None)) -> Batch:
        """The last batch is filled with empty windows, so that one compiled shape serves all."""
        rows = self.rows[step * size :][:size]
        count = (np.arange(size) < len(rows)).astype(int)
        return self.encoded.cut(np.resize(rows, size)[share], count[share], WINDOW, 1, held_out=True)

    def batches(self, size: int = 32) -> Iterator[Batch]:
        return (self.batch(part.start, size) for part in disk.between(range(-(-len(self) // size) + 1)))
