"""Check-ins as integer arrays: user by user, oldest first."""

import hashlib
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from dlan_tf.data import disk
from dlan_tf.data.check_ins import CheckIns
from dlan_tf.data.columns import COORDINATES, LABELS, PLACE, TIME, USER
from dlan_tf.data.local_time import DAY
from dlan_tf.data.preparing.ordering import first_of_each, is_tied, repeats, stable_order

_ROW = "row"


class SortedCheckIns(CheckIns):
    """Sorted by user, then time. The `user_ids` and `place_ids` are sorted too: nothing depends on a table's order."""

    @classmethod
    def of(cls, check_ins: CheckIns | pd.DataFrame) -> Self:
        """The rows are dealt out by ranges of users, and each range is sorted in memory."""
        log = CheckIns.from_frame(check_ins) if isinstance(check_ins, pd.DataFrame) else check_ins
        orders = {name: log.texts[name].argsort() for name in (USER, PLACE)}
        ranks = {name: np.argsort(order).astype(np.int32) for name, order in orders.items()}
        texts = log.texts | {name: log.texts[name][order] for name, order in orders.items()}

        row_type = np.int32 if len(log) < 2**31 else np.int64

        def renumbered(part: slice) -> disk.Columns:
            columns = log.take(part).columns | {_ROW: np.arange(part.start, part.stop, dtype=row_type)}
            return columns | {name: rank[columns[name]] for name, rank in ranks.items()}

        sizes = disk.counts(log.user, len(log.user_ids))[orders[USER]]
        groups = disk.grouped(map(renumbered, disk.parts(len(log))), USER, sizes)
        return cls(disk.joined(_sorted(group, texts[PLACE]) for group in groups), texts, log.summary)

    @property
    def row(self) -> np.ndarray:
        """Where each was in the table."""
        return self.columns[_ROW]

    @cached_property
    def user_starts(self) -> np.ndarray:
        """The rows of user u are from `user_starts[u]` up to `user_starts[u + 1]`."""
        return np.append(0, disk.counts(self.user, len(self.user_ids)).cumsum())

    def parts(self, keep: np.ndarray | None = None) -> Iterator[Self]:
        """Some whole users at a time: all of their rows, or those that `keep` marks."""
        edges = [0, len(self)]
        if len(self) > disk.PART_ROWS:
            at = np.searchsorted(self.user_starts, np.arange(0, len(self), disk.PART_ROWS))
            edges = np.unique([*self.user_starts[at], len(self)]).tolist()
        for rows in disk.between(edges):
            yield self.take(rows if keep is None else rows.start + np.flatnonzero(keep[rows]))

    def by_user(self, function: Callable[[Self], np.ndarray]) -> np.ndarray:
        """`function(self)`, for one that gives each row a value from its own user's rows."""
        return disk.column(map(function, self.parts()))

    def _since(self, begins: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """How far each row is from the last that is a user's first, or that `begins` marks by the time before it."""

        def since(part: Self) -> np.ndarray:
            rows, gaps = np.arange(len(part), dtype=np.int32), np.diff(part.time, prepend=0)
            return rows - np.maximum.accumulate(rows * ((np.diff(part.user, prepend=-1) != 0) | begins(gaps)))

        return self.by_user(since)

    @cached_property
    def step(self) -> np.ndarray:
        """How many rows of the same user come before each row."""
        return self._since(lambda gaps: gaps < 0)

    @cached_property
    def tied_before(self) -> np.ndarray:
        """How many of those have the same second. A held-out query sees none of them: they may have come later."""
        return self._since(lambda gaps: gaps > 0)

    @cached_property
    def trajectory_start(self) -> np.ndarray:
        """The first row of each row's trajectory: a user's check-ins with no gap of over a day."""
        return np.arange(len(self)) - self._since(lambda gaps: gaps > DAY)

    def pairs(self) -> np.ndarray:
        """A number for each row, equal for one user's visits to one place."""
        return (self.user - self.user[:1]).astype(np.int64) * len(self.place_ids) + self.place

    @cached_property
    def is_first_visit(self) -> np.ndarray:
        return self.by_user(lambda part: np.bincount(first_of_each(part.pairs()), minlength=len(part)) > 0)

    def is_duplicate(self) -> np.ndarray:
        return self.by_user(lambda part: repeats(part.user, part.place, part.time))

    def runs(self, marked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The last row and the size of each unbroken run of one user's marked rows."""
        goes_on = marked[1:] & marked[:-1] & (self.step[1:] > 0)
        starts = np.flatnonzero(marked & ~np.append(False, goes_on))
        ends = np.flatnonzero(marked & ~np.append(goes_on, False))
        return ends, ends - starts + 1

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for ids in (self.user_ids, self.place_ids):
            digest.update("\0".join(ids.tolist()).encode())
        for name in (name for name in (USER, PLACE, TIME, *COORDINATES, *LABELS) if name in self):
            seen = self.columns[name][:0]
            for part in disk.parts(len(self)):
                values = self.columns[name][part]
                if name in LABELS:  # numbered in the order in which they appear
                    known = len(seen)
                    values, seen = pd.factorize(np.append(seen, values))
                    values = values[known:]
                digest.update(np.ascontiguousarray(values).data)
        return digest.hexdigest()[:16]


def _sorted(columns: disk.Columns, place_ids: pd.Index) -> disk.Columns:
    user, time = columns[USER], columns[TIME]
    by_time = stable_order(time - time.min(initial=0))
    order = by_time[stable_order(user[by_time])]
    if len(tied := np.flatnonzero(is_tied(user[order], time[order]))):
        # The table's order among rows of one second may be that of their ids, which would give the next one away.
        rows = order[tied]
        ids = pd.util.hash_array(place_ids[columns[PLACE][rows]].to_numpy(object))
        order[tied] = rows[np.lexsort((pd.util.hash_array(ids + time[rows].astype(np.uint64)), time[rows], user[rows]))]
    return {name: values[order] for name, values in columns.items()}
