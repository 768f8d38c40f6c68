"""A window with everything that is known about its check-ins looked up."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from keras import ops

from dlan_tf.data.local_time import DAY, HOUR, WEEK
from dlan_tf.layers.base import Tensor, as_float, gather, per_entry, per_query
from dlan_tf.layers.catalog_tensors import CatalogTensors
from dlan_tf.layers.geometry import kilometres
from dlan_tf.layers.pool import Pool
from dlan_tf.layers.rows import carried_forward, flat_index


def hours_between(later: Tensor, earlier: Tensor) -> Tensor:
    """Subtracts clock times while they are integers. A negative interval, which only padding has, is zero."""
    return ops.cast(ops.maximum(later - earlier, 0), "float32") / HOUR


def previous(sequence: Tensor, fill: float, steps: int = 1) -> Tensor:
    """Moves a `(batch, length)` sequence `steps` positions later."""
    return ops.pad(sequence[:, :-steps], [(0, 0), (steps, 0)], constant_values=fill)


class Point(NamedTuple):
    """Evidence of where the next visit is: within `accuracy_km` of the position 68% of the time. 0 is no evidence."""

    position: Tensor  # (3, B, 1)
    accuracy_km: Tensor  # (B, 1)


class Narrowing(NamedTuple):
    """A request's filters, as far as a model needs to know them."""

    allows: Callable[[Pool], Tensor]  # gives (B, width): which places may be in the answer
    candidates: Tensor  # (B, n) places, or -1
    has_candidates: Tensor  # (B,)
    centre: Tensor  # (3, B, 1)
    radius_km: Tensor  # (B, 1); 0 is no limit


class Context(NamedTuple):
    """B windows of L check-ins, padded on the left, with a query after each of the last Q.

    All floats are float32 whatever the dtype policy. A query time that is withheld appears nowhere.
    """

    user: Tensor  # (B,) embedding row; the last row is the unknown user
    true_user: Tensor  # (B,) the same, even where training withholds the user; never an input to a score
    key: Tensor  # (B, L) equal for visits to the same place, known or not; -1 is padding
    real: Tensor  # (B, L) False for padding
    place: Tensor  # (B, L) embedding row; the last row is the unknown place
    known: Tensor  # (B, L) whether the training rows have the place
    category: Tensor  # (B, L) embedding row
    anchor: Tensor  # (B, L) the place itself if the catalog has it, or else the last such one before it
    located: Tensor  # (B, L) whether the catalog or the history says where the place is
    position: Tensor  # (3, B, L) if not, that of the last such place before it
    time: Tensor  # (B, L) seconds on the model's clock
    hour: Tensor  # (B, L) hours since Monday 00:00, local time
    timed: Tensor  # (B, Q) whether the query time is given
    query_time: Tensor  # (B, Q) the last check-in's time if it is not
    query_hour: Tensor  # (B, Q)
    # For windows of one query, if the request has them:
    point: Point | None = None
    pool: Pool | None = None  # the public places to rank, if not all
    allowed: Tensor = None  # (B, width) those that may be in the answer
    is_open: Tensor = None  # (B, n) by the table `hours_of_place`
    wanted: Tensor = None  # (B,) how many of the allowed need the full model

    @classmethod
    def of(cls, window: dict[str, Tensor], tensors: CatalogTensors) -> Self:
        """Besides its usual arrays, a window may have a request's inputs for the model, and what training withholds.

        That is `hidden_user` and `hidden_places`, of which the `sent_places` keep their position and category.
        """
        key, timed, user = window["place"], window["timed"], ops.minimum(window["user"], tensors.users)
        queries, real = timed.shape[1], key >= 0
        shown = in_catalog = ops.logical_and(real, key < tensors.places)
        if "hidden_places" in window:
            shown = ops.logical_and(shown, ops.logical_not(window["hidden_places"]))
            in_catalog = ops.logical_or(shown, ops.logical_and(in_catalog, window["sent_places"]))
        # Before the first place of the catalog stands place 0, the most visited.
        anchor = carried_forward(key, in_catalog)
        known = ops.logical_and(shown, tensors.take("visitors", anchor) > 0)
        category = tensors.take("category", ops.where(in_catalog, key, tensors.places))
        located, position = in_catalog, tensors.locate(anchor)
        if not tensors.catalog.shared:  # even place 0 is private
            position *= as_float(carried_forward(key + 1, in_catalog) > 0)
        if "sent_latitude" in window and tensors.catalog.knows_visitors:
            located, position, category = _with_sent_places(window, tensors, located, position, category)

        zone = tensors.take("zone", ops.concatenate([anchor, anchor[:, -queries:]], axis=1))
        point = None
        if "accuracy_m" in window:
            at = tensors.at(window["latitude"], window["longitude"])
            point, there = Point(at, as_float(window["accuracy_m"]) / 1000), tensors.zone_at(at)
            is_placed = ops.pad(ops.cumsum(ops.cast(in_catalog, "int32"), axis=1) > 0, [(0, 0), (0, 1)])
            zone = ops.where(ops.logical_or(is_placed, point.accuracy_km <= 0), zone, there)
            zone = ops.concatenate([zone[:, :-1], ops.where(timed, zone[:, -1:], zone[:, -2:-1])], axis=1)
        time = ops.where(real, window["time"], 0)
        times = ops.concatenate([time, ops.where(timed, window["query_time"], time[:, -queries:])], axis=1)
        local = tensors.local_seconds(times, zone)
        if (step := tensors.catalog.time_step) > 1:
            # The model has seen nothing finer. In a log of dates, midnight UTC stands for that date.
            times = local = (
                (ops.where(ops.equal(times % DAY, 0), times, local) if step == DAY else local) // step * step
            )
        hours = as_float(local % WEEK) / HOUR
        return cls(
            user=ops.where(window["hidden_user"], tensors.users, user) if "hidden_user" in window else user,
            true_user=user,
            key=key,
            real=real,
            place=ops.where(known, key, tensors.places),
            known=known,
            category=category,
            anchor=anchor,
            located=located,
            position=position,
            time=times[:, :-queries],
            hour=hours[:, :-queries],
            timed=timed,
            query_time=times[:, -queries:],
            query_hour=hours[:, -queries:],
            point=point,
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


def _with_sent_places(
    window: dict[str, Tensor], tensors: CatalogTensors, located: Tensor, position: Tensor, category: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Where the catalog does not have a check-in's place, the history may say where it is, and of what kind."""
    latitude, longitude, length = window["sent_latitude"], window["sent_longitude"], located.shape[1]
    is_new = ops.logical_and(window["place"] >= 0, ops.logical_not(located))
    is_sent = ops.logical_and(is_new, ops.abs(latitude) + ops.abs(longitude) > 0)
    category = ops.where(ops.logical_and(is_new, window["sent_category"] >= 0), window["sent_category"], category)
    located, position = ops.logical_or(located, is_sent), ops.where(is_sent, tensors.at(latitude, longitude), position)
    source = carried_forward(ops.zeros_like(category) + np.arange(length, dtype=np.int32), located)
    return located, gather(ops.reshape(position, [3, -1]), flat_index(source, length), axis=1), category
