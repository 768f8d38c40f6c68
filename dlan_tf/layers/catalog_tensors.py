from typing import Any

import keras
import numpy as np
from keras import ops

from dlan_tf.data.local_time import CLOCK_WEEKS, HOUR, WEEK
from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.data.preparing.place_statistics import MAX_LINKS, RHYTHM_HOURS
from dlan_tf.layers.constants import Constants
from dlan_tf.layers.context import Context, as_float, per_entry, per_query
from dlan_tf.layers.geometry import Tensor
from dlan_tf.layers.rows import pick, sum_into


class CatalogTensors(Constants):
    """Holds a catalog's facts as tensors, and turns a window into a `Context`."""

    def __init__(self, catalog: Catalog, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.places, self.public, self.min_visitors = len(catalog), catalog.public, catalog.min_visitors
        self.users, self.categories = len(catalog.user_ids), len(catalog.categories)
        self.position = self.constant("position", catalog.position)
        self.visitors = self.constant("visitors", catalog.visitors.astype(np.float32))
        self.check_ins = self.constant("check_ins", catalog.check_ins.astype(np.float32))
        self._rhythm = self.constant("rhythm", catalog.rhythm)
        self._category = self.constant("category", np.append(catalog.category, self.categories))
        self._zone = self.constant("zone", catalog.zone)
        self._offsets = self.constant("offsets", catalog.offsets.reshape(-1, 3))
        self._link_start = self.constant("link_start", catalog.link_start)
        self._links = self.constant(
            "links", np.pad(np.c_[catalog.link_place, catalog.link_users], [(0, MAX_LINKS), (0, 0)])
        )

    def all_places(self) -> Tensor:
        """`(1, places)`."""
        return ops.expand_dims(ops.arange(self.places, dtype="int32"), 0)

    def category(self, places: Tensor) -> Tensor:
        return _integers(self._category, places)

    def public_categories(self, width: int) -> Tensor:
        return ops.cast(self._category[:width], "int32")

    def locate(self, places: Tensor) -> Tensor:
        """`(3, *places.shape)`."""
        return ops.take(self.position, places, axis=1)

    def links(self, places: Tensor) -> tuple[Tensor, Tensor]:
        """The places visited just before or after each of `places`, and by how many users: `(..., MAX_LINKS)`."""
        places = ops.expand_dims(places, -1)
        slots = _integers(self._link_start, places) + np.arange(MAX_LINKS, dtype=np.int32)
        linked, users = ops.unstack(_integers(self._links, slots), axis=-1)
        return linked, as_float(users) * as_float(slots < _integers(self._link_start, places + 1))

    def timeliness(self, context: Context, places: Tensor, own: Any = 0.0) -> Tensor:
        """`(B, Q, C)`: how well the query time agrees with the hours of the first visits to `(B, C)` places.

        It is zero without a query time, and small where visitors are few. `own` is 1 where the query's own visit is
        among those, and has to be taken out.
        """
        angles = per_query(context.query_hour) * (2 * np.pi / np.array(RHYTHM_HOURS, np.float32))
        waves = ops.concatenate([ops.cos(angles), ops.sin(angles)], axis=2) * per_query(as_float(context.timed))
        agreement = ops.matmul(waves, ops.transpose(ops.take(self._rhythm, places, axis=0), [0, 2, 1]))
        agreement -= own * ops.sum(waves * waves, axis=2, keepdims=True)
        return agreement / (per_entry(ops.take(self.visitors, places, axis=0)) - own + 8.0)

    def _local_hour(self, time: Tensor, place: Tensor) -> Tensor:
        week = _integers(self._zone, place) * (2 * CLOCK_WEEKS) + CLOCK_WEEKS + time // WEEK
        before, change, after = ops.unstack(_integers(self._offsets, week), axis=-1)
        return as_float((time + ops.where(time < change, before, after)) % WEEK) / HOUR

    def call(self, window: dict[str, Tensor]) -> Context:
        """Besides a window's usual arrays, `hidden` may mark check-ins whose place is to count as unknown."""
        key, timed = window["place"], window["timed"]
        queries = timed.shape[1]
        real = key >= 0
        known = ops.logical_and(real, key < self.places)
        if "hidden" in window:
            known = ops.logical_and(known, ops.logical_not(window["hidden"]))
        # Each known place opens a stretch. The stretch before the first one falls to place 0, the most visited.
        stretch = ops.cumsum(ops.cast(known, "int32"), axis=1)
        anchor = pick(sum_into(ops.where(known, key, 0), stretch, key.shape[1] + 1), stretch)
        place = ops.where(known, key, self.places)
        time = ops.where(real, window["time"], 0)
        query_time = ops.where(timed, window["query_time"], time[:, -queries:])
        hours = self._local_hour(
            ops.concatenate([time, query_time], axis=1), ops.concatenate([anchor, anchor[:, -queries:]], axis=1)
        )
        return Context(
            user=ops.minimum(window["user"], self.users),
            key=key,
            real=real,
            place=place,
            known=known,
            category=self.category(place),
            anchor=anchor,
            position=self.locate(anchor),
            time=time,
            hour=hours[:, :-queries],
            timed=timed,
            query_time=query_time,
            query_hour=hours[:, -queries:],
        )


def _integers(table: keras.Variable, rows: Tensor) -> Tensor:
    return ops.cast(ops.take(table, rows, axis=0), "int32")
