"""A window with everything that is known about its check-ins looked up."""

from typing import NamedTuple, Self

import numpy as np
from keras import ops

from dlan_tf.data.local_time import HOUR
from dlan_tf.layers.base import Tensor, as_float, per_entry, per_query
from dlan_tf.layers.catalog_tensors import CatalogTensors
from dlan_tf.layers.geometry import kilometres
from dlan_tf.layers.rows import pick, sum_into


def hours_between(later: Tensor, earlier: Tensor) -> Tensor:
    """Subtracts clock times while they are integers. A negative interval, which only padding has, is zero."""
    return ops.cast(ops.maximum(later - earlier, 0), "float32") / HOUR


def previous(sequence: Tensor, fill: float, steps: int = 1) -> Tensor:
    """Moves a `(batch, length)` sequence `steps` positions later."""
    return ops.pad(sequence[:, :-steps], [(0, 0), (steps, 0)], constant_values=fill)


class Context(NamedTuple):
    """B windows of L check-ins, padded on the left, with a query after each of the last Q.

    All floats are float32 whatever the dtype policy. A query time that is withheld appears nowhere.
    """

    user: Tensor  # (B,) embedding row; the last row is the unknown user
    true_user: Tensor  # (B,) the same, even where training withholds the user; never an input to a score
    key: Tensor  # (B, L) equal for visits to the same place, known or not; -1 is padding
    real: Tensor  # (B, L) False for padding
    place: Tensor  # (B, L) embedding row; the last row is the unknown place
    known: Tensor  # (B, L)
    category: Tensor  # (B, L) embedding row
    anchor: Tensor  # (B, L) the place itself if it is known, or else the last known one before it
    position: Tensor  # (3, B, L) the anchor's
    time: Tensor  # (B, L) seconds on the model's clock
    hour: Tensor  # (B, L) hours since Monday 00:00, local time
    timed: Tensor  # (B, Q) whether the query time is given
    query_time: Tensor  # (B, Q) the last check-in's time if it is not
    query_hour: Tensor  # (B, Q)

    @classmethod
    def of(cls, window: dict[str, Tensor], tensors: CatalogTensors) -> Self:
        """Besides a window's usual arrays, `hidden_user` and `hidden_places` may mark what is to count as unknown."""
        key, timed, user = window["place"], window["timed"], ops.minimum(window["user"], tensors.users)
        queries, real = timed.shape[1], key >= 0
        known = ops.logical_and(real, key < tensors.places)
        if "hidden_places" in window:
            known = ops.logical_and(known, ops.logical_not(window["hidden_places"]))
        # Each known place opens a stretch. The stretch before the first one falls to place 0, the most visited.
        stretch = ops.cumsum(ops.cast(known, "int32"), axis=1)
        anchor = pick(sum_into(ops.where(known, key, 0), stretch, key.shape[1] + 1), stretch)
        place = ops.where(known, key, tensors.places)
        time = ops.where(real, window["time"], 0)
        query_time = ops.where(timed, window["query_time"], time[:, -queries:])
        hours = tensors.local_hour(
            ops.concatenate([time, query_time], axis=1), ops.concatenate([anchor, anchor[:, -queries:]], axis=1)
        )
        return cls(
            user=ops.where(window["hidden_user"], tensors.users, user) if "hidden_user" in window else user,
            true_user=user,
            key=key,
            real=real,
            place=place,
            known=known,
            category=tensors.take("category", place),
            anchor=anchor,
            position=tensors.locate(anchor),
            time=time,
            hour=hours[:, :-queries],
            timed=timed,
            query_time=query_time,
            query_hour=hours[:, -queries:],
        )

    @property
    def length(self) -> int:
        return self.key.shape[1]

    @property
    def queries(self) -> int:
        return self.timed.shape[1]

    def last(self, sequence: Tensor) -> Tensor:
        """Of a `(B, L, ...)` sequence, each query's last check-in."""
        return sequence[:, -self.queries :]

    @property
    def here(self) -> Tensor:
        """`(3, B, Q)`: the position of each query's last check-in."""
        return self.position[:, :, -self.queries :]

    @property
    def gap_hours(self) -> Tensor:
        """`(B, Q)`: from the last check-in to the query time. Zero if either is missing."""
        return hours_between(self.query_time, self.last(self.time)) * as_float(self.last(self.real))

    def intervals(self) -> tuple[Tensor, Tensor]:
        """`(B, L, L)`: the hours and the kilometres between check-ins (DLAN, equations 1 to 4)."""
        return hours_between(per_query(self.time), per_entry(self.time)), kilometres(self.position, self.position)

    def lag(self, queries: int | None = None) -> np.ndarray:
        """`(1, Q, L)`: how many check-ins lie between an entry and a query. Negative for the query's future."""
        return np.arange(self.length - (queries or self.queries), self.length)[None, :, None] - np.arange(self.length)

    def visible(self, queries: int | None = None) -> Tensor:
        """`(B, Q, L)`: the check-ins that each query, or each of the last `queries` positions, may see."""
        return ops.logical_and(per_entry(self.real), self.lag(queries) >= 0)
