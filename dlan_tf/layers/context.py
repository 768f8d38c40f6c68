"""A window with everything that is known about its check-ins looked up."""

from typing import NamedTuple

import numpy as np
from keras import ops

from dlan_tf.data.local_time import HOUR
from dlan_tf.layers.geometry import Tensor


def hours_between(later: Tensor, earlier: Tensor) -> Tensor:
    """Subtracts clock times while they are integers. A negative interval, which only padding has, is zero."""
    return ops.cast(ops.maximum(later - earlier, 0), "float32") / HOUR


def previous(sequence: Tensor, fill: float, steps: int = 1) -> Tensor:
    """Moves a `(batch, length)` sequence `steps` positions later."""
    return ops.pad(sequence[:, :-steps], [(0, 0), (steps, 0)], constant_values=fill)


def per_query(values: Tensor) -> Tensor:
    """`(batch, queries)` to `(batch, queries, 1)`, to be set against check-ins or places."""
    return ops.expand_dims(values, 2)


def per_entry(values: Tensor) -> Tensor:
    """`(batch, n)` to `(batch, 1, n)`, to be set against queries."""
    return ops.expand_dims(values, 1)


def as_float(values: Tensor) -> Tensor:
    return ops.cast(values, "float32")


class Context(NamedTuple):
    """B windows of L check-ins, padded on the left, with a query after each of the last Q.

    All floats are float32 whatever the dtype policy. A query time that is withheld appears nowhere.
    """

    user: Tensor  # (B,) table row; the last row is the unknown user
    key: Tensor  # (B, L) equal for visits to the same place, known or not; -1 is padding
    real: Tensor  # (B, L) False for padding
    place: Tensor  # (B, L) table row; the last row is the unknown place
    known: Tensor  # (B, L)
    category: Tensor  # (B, L) table row
    anchor: Tensor  # (B, L) the place itself if it is known, or else the last known one before it
    position: Tensor  # (3, B, L) the anchor's
    time: Tensor  # (B, L) seconds on the model's clock
    hour: Tensor  # (B, L) hours since Monday 00:00, local time
    timed: Tensor  # (B, Q) whether the query time is given
    query_time: Tensor  # (B, Q) the last check-in's time if it is not
    query_hour: Tensor  # (B, Q)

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

    def lag(self, queries: int | None = None) -> np.ndarray:
        """`(1, Q, L)`: how many check-ins lie between an entry and a query. Negative for the query's future."""
        return np.arange(self.length - (queries or self.queries), self.length)[None, :, None] - np.arange(self.length)

    def visible(self, queries: int | None = None) -> Tensor:
        """`(B, Q, L)`: the check-ins that each query, or each of the last `queries` positions, may see."""
        return ops.logical_and(per_entry(self.real), self.lag(queries) >= 0)
