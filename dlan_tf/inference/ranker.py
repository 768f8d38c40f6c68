"""Raw ids and times in, ranked ids out. `recommend` runs these graphs, and the export saves them."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import tensorflow as tf

from dlan_tf.data.local_time import CLOCK_REACH
from dlan_tf.data.preparing.catalog import EARTH_RADIUS_KM
from dlan_tf.data.preparing.windows import WINDOW, newest_rows
from dlan_tf.inference.checks import Inputs, checked, real_entries
from dlan_tf.layers.geometry import squared_chords
from dlan_tf.layers.rows import sum_into
from dlan_tf.limits import MAX_BATCH
from dlan_tf.models.graphs import traced
from dlan_tf.models.recommender import Recommender

_DEFAULT = {
    "user_id": (tf.string, 1),
    "history_poi_ids": (tf.string, 2),
    "history_timestamps": (tf.int64, 2),
    "history_length": (tf.int32, 1),
    "query_time": (tf.int64, 1),
    "k": (tf.int32, 1),
}
_FILTERS = {
    "latitude": (tf.float32, 1),
    "longitude": (tf.float32, 1),
    "radius_km": (tf.float32, 1),
    "category": (tf.string, 1),
    "exclude_visited": (tf.bool, 1),
    "excluded_poi_ids": (tf.string, 2),
    "excluded_length": (tf.int32, 1),
}
SIGNATURES = {
    signature: {name: tf.TensorSpec([None] * rank, dtype, name) for name, (dtype, rank) in inputs.items()}
    for signature, inputs in (("serving_default", _DEFAULT), ("filtered", _DEFAULT | _FILTERS))
}


class Request(NamedTuple):
    window: dict[str, tf.Tensor]
    poi_ids: tf.Tensor  # (B, WINDOW) the window's places as they were sent


class Ranker:
    """A model with the look-ups, checks, filters and top k around it. It uses only ops of the stock TF Serving."""

    def __init__(self, model: Recommender) -> None:
        self.model, self.catalog = model, model.catalog
        self.tables = {
            "place": _look_up(self.catalog.place_ids),
            "user": _look_up(self.catalog.user_ids),
            "category": _look_up(self.catalog.categories),
        }
        # Bounds a request's memory, yet always admits the batches of our client and batching config.
        self.max_batch = int(np.clip(2**26 // model.scan_size, 64, MAX_BATCH))

    @classmethod
    def of(cls, model: Recommender) -> "Ranker":
        """The model's own ranker, so that its graphs are traced once."""
        return model.graphs.get("ranker", lambda: cls(model))

    def function(self, signature: str) -> Any:
        """The concrete function of a signature. It takes the inputs as keywords."""
        trace = traced(lambda **inputs: self.rank(inputs)).get_concrete_function
        return self.model.graphs.get(signature, lambda: trace(**SIGNATURES[signature]))

    def rank(self, inputs: Inputs) -> dict[str, tf.Tensor]:
        inputs = checked(inputs, self.max_batch)
        request = self.request(inputs)
        scores = self.model(request.window)
        if "radius_km" in inputs:
            scores *= tf.cast(self._allowed(inputs, request), tf.float32)
        return self._top(scores, request, inputs["k"])

    def request(self, inputs: Inputs) -> Request:
        """The window that `dlan_tf.data.preparing.windows` cuts for the same query."""
        rows, real = newest_rows(inputs["history_length"], inputs["history_length"], WINDOW)

        def newest(history: tf.Tensor, padding: Any) -> tf.Tensor:
            padded = tf.pad(history, [(0, 0), (1, 0)], constant_values=padding)
            return tf.gather(padded, tf.maximum(rows + 1, 0), batch_dims=1)

        def clock(unix_seconds: tf.Tensor) -> tf.Tensor:
            return tf.cast(tf.clip_by_value(unix_seconds - self.catalog.origin, -CLOCK_REACH, CLOCK_REACH), tf.int32)

        poi_ids = newest(inputs["history_poi_ids"], "")
        query_time = tf.expand_dims(inputs["query_time"], 1)
        user = self._numbers("user", inputs["user_id"])
        window = {
            "user": tf.where(user < 0, len(self.catalog.user_ids), user),
            "place": tf.where(real, self._keys(poi_ids), -1),
            "time": clock(newest(inputs["history_timestamps"], 0)),
            "query_time": clock(query_time),
            "timed": query_time > 0,
        }
        return Request(window, poi_ids)

    def _numbers(self, kind: str, ids: tf.Tensor) -> tf.Tensor:
        return self.tables[kind].lookup(ids)

    def _keys(self, poi_ids: tf.Tensor) -> tf.Tensor:
        """The catalog's number for a known place. Unknown ones get larger numbers, equal where their ids are."""
        known = self._numbers("place", poi_ids)
        distinct = tf.reshape(tf.unique(tf.reshape(poi_ids, [-1])).idx, tf.shape(poi_ids))
        return tf.where(known < 0, distinct + len(self.catalog), known)

    def _allowed(self, inputs: Inputs, request: Request) -> tf.Tensor:
        """Which columns of the scores pass the filters. An unknown place is in no radius and of no category."""
        tensors, public, key = self.model.tensors, self.catalog.public, request.window["place"]
        centre = self._position(inputs["latitude"], inputs["longitude"])
        radius = tf.expand_dims(inputs["radius_km"], 1)
        chord = 2 * EARTH_RADIUS_KM * tf.sin(tf.minimum(radius / (2 * EARTH_RADIUS_KM), math.pi / 2))
        wanted = tf.expand_dims(inputs["category"], 1)

        def fits(position: tf.Tensor, category: tf.Tensor, known: Any) -> tf.Tensor:
            is_near = squared_chords(centre, position)[:, 0] <= chord * chord
            is_of_category = tf.equal(category, self._numbers("category", wanted))
            return (tf.equal(radius, 0) | is_near & known) & (tf.equal(wanted, "") | is_of_category & known)

        def listed(poi_ids: tf.Tensor, counted: tf.Tensor) -> tf.Tensor:
            numbers = self._numbers("place", poi_ids)
            columns = tf.where(counted & (numbers >= 0), tf.minimum(numbers, public), public)
            return sum_into(tf.ones_like(columns), columns, public + 1)[:, :public] > 0

        history, excluded = inputs["history_poi_ids"], inputs["excluded_poi_ids"]
        is_excluded, no_revisits = real_entries(excluded, inputs["excluded_length"]), inputs["exclude_visited"][:, None]
        others = fits(tensors.locate(slice(public)), tensors.take("category", slice(public)), True)
        others &= ~listed(excluded, is_excluded)
        others &= ~listed(history, real_entries(history, inputs["history_length"]) & no_revisits)
        place = tf.clip_by_value(key, 0, tensors.places - 1)
        own = fits(tensors.locate(place), tensors.take("category", place), key < tensors.places)
        own &= ~no_revisits & ~_is_in(request.poi_ids, excluded, is_excluded)
        return tf.concat([others, own], axis=1)

    def _position(self, latitude: tf.Tensor, longitude: tf.Tensor) -> tf.Tensor:
        """`(3, B, 1)`, as in `Catalog.position`."""
        north, east = (tf.cast(degrees, tf.float64) * (math.pi / 180) for degrees in (latitude, longitude))
        axes = tf.stack([tf.cos(north) * tf.cos(east), tf.cos(north) * tf.sin(east), tf.sin(north)])
        return tf.expand_dims(tf.cast(axes * EARTH_RADIUS_KM - self.catalog.centre, tf.float32), 2)

    @cached_property
    def _public_ids(self) -> np.ndarray:
        return np.array([*self.catalog.place_ids[: self.catalog.public].tolist(), ""], object)

    def _top(self, scores: tf.Tensor, request: Request, k: tf.Tensor) -> dict[str, tf.Tensor]:
        public = self.catalog.public
        most = tf.maximum(tf.reduce_max(k), 0)
        top, columns = tf.math.top_k(scores, tf.minimum(most, public + WINDOW))
        poi_ids = tf.where(
            columns < public,
            tf.gather(self._public_ids, tf.minimum(columns, public)),
            tf.gather(request.poi_ids, tf.maximum(columns - public, 0), batch_dims=1),
        )
        kept = (top > 0) & real_entries(top, k)
        padding = [(0, 0), (0, tf.maximum(most - (public + WINDOW), 0))]
        return {
            "poi_ids": tf.pad(tf.where(kept, poi_ids, ""), padding, constant_values=""),
            "scores": tf.pad(tf.where(kept, top, 0.0), padding),
        }


def _look_up(ids: pd.Index) -> tf.lookup.StaticHashTable:
    keys = tf.constant(ids.tolist(), tf.string)
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, tf.range(len(ids))), -1)


def _is_in(ids: tf.Tensor, listed: tf.Tensor, counted: tf.Tensor) -> tf.Tensor:
    """Whether each of a row's `ids` is among the row's `counted` entries of `listed`, in time linear in both."""
    both = tf.concat([ids, listed], axis=1)
    shape = tf.shape(both)
    number = tf.reshape(tf.unique(tf.reshape(both, [-1]), tf.int64).idx, shape)
    size = tf.cast(shape[0], tf.int64)
    pair = tf.unique(tf.reshape(number * size + tf.range(size)[:, None], [-1])).idx
    marks = tf.reshape(tf.pad(tf.cast(counted, tf.int32), [(0, 0), (WINDOW, 0)]), [-1])
    return tf.gather(tf.math.unsorted_segment_sum(marks, pair, tf.size(pair)), tf.reshape(pair, shape)[:, :WINDOW]) > 0
