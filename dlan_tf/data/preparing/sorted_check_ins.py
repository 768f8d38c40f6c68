"""Check-ins as integer arrays: user by user, oldest first."""

import dataclasses
import hashlib
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from dlan_tf.data.columns import CATEGORY, LATITUDE, LONGITUDE, NAME, PLACE, TIME, USER
from dlan_tf.data.local_time import DAY
from dlan_tf.data.preparing.ordering import is_tied, stable_order


@dataclasses.dataclass(frozen=True, eq=False)
class SortedCheckIns:
    """Rows of `check_ins` sorted by user, then time.

    `user` and `place` index the sorted `user_ids` and `place_ids`. Nothing depends on the order of the table.
    """

    check_ins: pd.DataFrame
    user_ids: pd.Index
    place_ids: pd.Index
    row: np.ndarray
    user: np.ndarray
    place: np.ndarray
    time: np.ndarray

    @classmethod
    def of(cls, check_ins: pd.DataFrame) -> Self:
        user, user_ids = pd.factorize(check_ins[USER], sort=True)
        place, place_ids = pd.factorize(check_ins[PLACE], sort=True)
        time = check_ins[TIME].to_numpy("datetime64[s]").astype(np.int64)
        by_time = stable_order(time - time.min(initial=0))
        row = by_time[stable_order(user[by_time])]
        tied = np.flatnonzero(is_tied(user[row], time[row]))
        if len(tied):
            # The table's order among rows of one second may be that of their ids, which would give the next one away.
            rows = row[tied]
            draw = pd.util.hash_array(
                pd.util.hash_array(place_ids[place[rows]].to_numpy(object)) + time[rows].astype(np.uint64)
            )
            row[tied] = rows[np.lexsort((draw, time[rows], user[rows]))]
        return cls(
            check_ins, user_ids, place_ids, row, user[row].astype(np.int32), place[row].astype(np.int32), time[row]
        )

    def __len__(self) -> int:
        return len(self.row)

    def where(self, keep: np.ndarray) -> Self:
        return dataclasses.replace(
            self, row=self.row[keep], user=self.user[keep], place=self.place[keep], time=self.time[keep]
        )

    @cached_property
    def step(self) -> np.ndarray:
        """How many rows of the same user come before each row."""
        counts = np.bincount(self.user)
        return (np.arange(len(self)) - (counts.cumsum() - counts)[self.user]).astype(np.int32)

    @cached_property
    def tied_before(self) -> np.ndarray:
        """How many of those have the same second. A held-out query sees none of them: they may have come later."""
        rows = np.arange(len(self))
        begins = (self.step == 0) | (self.time != np.roll(self.time, 1))
        return (rows - np.maximum.accumulate(rows * begins)).astype(np.int32)

    @cached_property
    def trajectory_start(self) -> np.ndarray:
        """The first row of each row's trajectory: a user's check-ins with no gap of over a day."""
        begins = (self.step == 0) | (self.time - np.roll(self.time, 1) > DAY)
        return np.maximum.accumulate(np.arange(len(self)) * begins)

    def column(self, name: str) -> pd.Series:
        """A column of the table in this order."""
        return self.check_ins[name].take(self.row).reset_index(drop=True)

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for ids in (self.user_ids, self.place_ids):
            digest.update("\0".join(ids.tolist()).encode())
        for values in (self.user, self.place, self.time):
            digest.update(values.tobytes())
        for name in (LATITUDE, LONGITUDE, CATEGORY, NAME):
            if name in self.check_ins:
                values = self.column(name)
                digest.update(
                    (values if name in (LATITUDE, LONGITUDE) else pd.Series(values.factorize()[0])).to_numpy()
                )
        return digest.hexdigest()[:16]
