"""Raw ids and times in, ranked ids out. `recommend` runs these graphs, and the export saves them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from dlan_tf.data.local_time import CLOCK_REACH
from dlan_tf.data.preparing.filters import continues_stay
from dlan_tf.data.preparing.windows import WINDOW, newest_rows
from dlan_tf.inference import filters
from dlan_tf.inference.arguments import FIELDS, Request
from dlan_tf.inference.checks import checked_fields
from dlan_tf.inference.look_ups import LookUp, look_ups
from dlan_tf.inference.signatures import SIGNATURES, Fields, Lists, examples
from dlan_tf.layers.context import Narrowing
from dlan_tf.layers.pool import Pool, RetrievedPool
from dlan_tf.limits import MAX_K
from dlan_tf.models.graphs import Graphs, traced
from dlan_tf.models.recommender import Recommender

# A query's memory grows with its candidates, so a slice holds at most about this many of them.
SLICE_CANDIDATES = 4096
# A retrieved pool has the best k places that pass a filter if it has this many times as many that do.
SPARE = 4


class Query(NamedTuple):
    """A few queries, as a model reads them."""

    window: dict[str, tf.Tensor]
    own: filters.OwnPlaces
    own_allowed: tf.Tensor | None = None  # (B, WINDOW)
    narrowing: Narrowing | None = None


class Ranker:
    """A model with the look-ups, checks, filters and top k around it. It uses only ops of the stock TF Serving."""

    def __init__(self, model: Recommender, tables: dict[str, LookUp] | None = None, for_export: bool = False) -> None:
        """`tables` are those of another ranker with the same catalog."""
        self.model, self.catalog, self._graphs = model, model.catalog, Graphs(xla=False)
        self.tables = tables or look_ups(self.catalog, for_export)
        self._category_names = np.array([*self.catalog.categories.tolist(), ""], object)

    @classmethod
    def of(cls, model: Recommender) -> "Ranker":
        """The model's own ranker, so that its graphs are traced once."""
        return model.graphs.get("ranker", lambda: cls(model))

    def function(self, signature: str) -> Any:
        """The concrete function of a signature. It takes the inputs as keywords."""

        def rank(**inputs: tf.Tensor) -> dict[str, tf.Tensor]:
            poi_ids, scores = self._in_slices(checked_fields(signature, inputs))
            return {"classes" if signature == "recommend" else "poi_ids": poi_ids, "scores": scores}

        return self._graphs.get(signature, lambda: traced(rank).get_concrete_function(**SIGNATURES[signature]))

    def answer(self, requests: Iterable[Request]) -> tuple[np.ndarray, np.ndarray]:
        """The `(B, K)` ids, as bytes, and scores."""
        outputs = self.function("recommend")(inputs=tf.constant(examples(requests)["inputs"], tf.string))
        return outputs["classes"].numpy(), outputs["scores"].numpy()

    def last_check_in_passes(self, requests: Iterable[Request]) -> np.ndarray:
        """Whether each request's filters would let the place of its last check-in into the answer."""

        def passes(inputs: tf.Tensor) -> tf.Tensor:
            return self.query(checked_fields("recommend", {"inputs": inputs})).own_allowed[:, -1]  # type: ignore[index]

        function = self._graphs.get("passes", lambda: traced(passes).get_concrete_function(**SIGNATURES["recommend"]))
        return function(inputs=tf.constant(examples(requests)["inputs"], tf.string)).numpy()

    def _in_slices(self, fields: Fields) -> tuple[tf.Tensor, tf.Tensor]:
        """Works through a request a few queries at a time, which bounds its memory whatever its size."""
        size, step = tf.size(fields["user_id"]), self.model.query_batch
        width = tf.cast(tf.maximum(tf.reduce_max(fields["k"]), 0), tf.int32)
        if "candidate_poi_ids" in fields:
            step = tf.minimum(
                step, SLICE_CANDIDATES // tf.maximum(tf.reduce_max(fields["candidate_poi_ids"].lengths), 1)
            )

        def add_slice(start: tf.Tensor, *answers: tf.Tensor) -> tuple[tf.Tensor, ...]:
            end = tf.minimum(start + step, size)
            part = _rows(fields, start, end)
            return end, *(tf.concat(pair, 0) for pair in zip(answers, self._answers(part, width), strict=True))

        none = (0, tf.fill([0, width], ""), tf.zeros([0, width]))
        shapes = (tf.TensorShape([]), *[tf.TensorShape([None, None])] * 2)
        return tuple(tf.while_loop(lambda start, *_: start < size, add_slice, none, shapes, parallel_iterations=1)[1:])

    def query(self, fields: Fields) -> Query:
        """The window is the one that evaluation cuts for the same query."""
        catalog, tensors, ids = self.catalog, self.model.tensors, fields["history_poi_ids"]
        user, rows, times = self.tables["user"].lookup(fields["user_id"]), ids.rows, fields["history_timestamps"].values
        distinct = self._numbered(ids.values)
        kept, lengths = self._visits(rows, distinct, times, tf.size(user))
        cut, real = newest_rows(tf.cumsum(lengths), lengths, WINDOW)
        entry = tf.gather(tf.pad(kept, [(1, 0)]), tf.where(real, cut + 1, 0))

        def newest(values: tf.Tensor, padding: Any, at: tf.Tensor = entry, given: tf.Tensor = real) -> tf.Tensor:
            return tf.gather(tf.pad(values, [(1, 0)], constant_values=padding), tf.where(given, at + 1, 0))

        def sent(name: str, padding: Any, values: tf.Tensor | None = None) -> tf.Tensor:
            """A list of the history that some queries may lack."""
            at = entry + tf.expand_dims(fields[name].starts[:-1] - ids.starts[:-1], 1)
            values = fields[name].values if values is None else values
            return newest(values, padding, at, real & tf.expand_dims(fields[name].lengths > 0, 1))

        def clock(unix_seconds: tf.Tensor) -> tf.Tensor:
            return tf.cast(tf.clip_by_value(unix_seconds - catalog.origin, -CLOCK_REACH, CLOCK_REACH), tf.int32)

        def poi_ids(columns: tf.Tensor | None = None) -> tf.Tensor:
            at = tf.where(real, entry, -1)
            return _at_or_empty(ids.values, at if columns is None else tf.gather(at, columns, batch_dims=1))

        key, time = newest(distinct, -1), newest(times, 0)
        number = self._known_places(tf.where(key < len(catalog), key, -1), user)
        query_time = tf.expand_dims(fields["query_time"], 1)
        window = {
            "user": tf.where(user < 0, len(catalog.user_ids), user),
            # Unknown places get numbers past the catalog's, equal where their ids are.
            "place": tf.where(number >= 0, number, tf.where(real, key + len(catalog), -1)),
            "time": clock(time),
            "query_time": clock(tf.maximum(query_time, time[:, -1:])),
            "timed": query_time > 0,
        }

        def category() -> tf.Tensor:
            return tf.gather(self._category_names, tensors.take("category", tf.where(number < 0, len(catalog), number)))

        own = filters.OwnPlaces(poi_ids, category, number >= 0, tensors.locate(tf.maximum(number, 0)))
        if "history_categories" in fields:
            for name, field in FIELDS.items():
                if field.window:
                    window[field.window] = sent(name, 0) if field.most else tf.expand_dims(fields[name], 1)
            names, degrees = fields["history_categories"].values, (window["sent_latitude"], window["sent_longitude"])
            # Only the categories of places that the model does not know are read.
            named = tf.where(number < 0, sent("history_categories", -1, tf.range(tf.size(names))), -1)
            needed = tf.where(named >= 0)
            names_needed = tf.gather(names, tf.gather_nd(named, needed))
            found = tf.where(tf.equal(names_needed, ""), -1, self.tables["category"].lookup(names_needed))
            window["sent_category"] = tf.tensor_scatter_nd_update(named, needed, found)

            def category_or_sent() -> tf.Tensor:
                return tf.where(number >= 0, category(), _at_or_empty(names, named))

            if catalog.knows_visitors:
                located = own.located | (tf.abs(degrees[0]) + tf.abs(degrees[1]) > 0)
                position = tf.where(own.located, own.position, tensors.at(*degrees))
                own = filters.OwnPlaces(poi_ids, category_or_sent, located, position)
        if "radius_m" not in fields:
            return Query(window, own)
        return Query(
            window, own, filters.own_allowed(fields, own, tensors), filters.narrowing(fields, tensors, self.tables)
        )

    def _visits(
        self, rows: tf.Tensor, place: tf.Tensor, time: tf.Tensor, size: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The entries that training would have kept, and how many each query has: no duplicates, and no pings."""

        def without_duplicates() -> tf.Tensor:
            moments = tf.unique(time * tf.cast(size, tf.int64) + tf.cast(rows, tf.int64), tf.int64).idx
            visits = tf.unique(moments * 2**31 + tf.cast(place, tf.int64))
            return tf.math.unsorted_segment_min(tf.range(tf.size(place)), visits.idx, tf.size(visits.y))

        has_ties = tf.reduce_any(tf.equal(time[1:], time[:-1]))
        kept = tf.cond(has_ties, without_duplicates, lambda: tf.range(tf.size(place)))
        if self.catalog.merges_stays:
            is_ping = tf.pad(continues_stay(*(tf.gather(x, kept) for x in (rows, place, time))), [(1, 0)])
            kept = tf.gather(kept, tf.where(~is_ping[: tf.size(kept)])[:, 0])
        return kept, tf.math.unsorted_segment_sum(tf.ones_like(kept), tf.gather(rows, kept), size)

    def _numbered(self, poi_ids: tf.Tensor) -> tf.Tensor:
        """Each place's number in the catalog, or else a later one. They are equal where the ids are."""
        number = self.tables["place"].lookup(poi_ids)
        unknown = tf.where(number < 0)
        later = tf.unique(tf.gather_nd(poi_ids, unknown)).idx + len(self.catalog)
        return tf.tensor_scatter_nd_update(number, unknown, later)

    def _known_places(self, number: tf.Tensor, user: tf.Tensor) -> tf.Tensor:
        """Each place's number, or -1. To anyone but its own visitors, a private place is an id like any unknown one."""
        if "private_visit" not in self.tables:
            return number
        user = tf.expand_dims(tf.cast(user, tf.int64), 1)
        visit = self.tables["private_visit"].lookup(tf.cast(number, tf.int64) * len(self.catalog.user_ids) + user)
        return tf.where((number < self.catalog.shared) | (visit > 0) & (user >= 0), number, -1)

    def _answers(self, fields: Fields, width: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """A query for which retrieval has found too few places is asked again, of the whole catalog."""
        poi_ids, scores, is_short = self._best(fields, width)
        if is_short is None:
            return poi_ids, scores
        rows = tf.cast(tf.where(is_short), tf.int32)

        def ask_again(number: tf.Tensor, *answers: tf.Tensor) -> tuple[tf.Tensor, ...]:
            row = rows[number : number + 1]
            again = self._best(_rows(fields, row[0, 0], row[0, 0] + 1), width, exhaustive=True)[:2]
            return number + 1, *(
                tf.tensor_scatter_nd_update(old, row, new) for old, new in zip(answers, again, strict=True)
            )

        first = 0, poi_ids, scores
        return tuple(
            tf.while_loop(lambda number, *_: number < tf.size(rows), ask_again, first, parallel_iterations=1)[1:]
        )

    def _best(self, fields: Fields, width: tf.Tensor, exhaustive: bool = False) -> tuple[tf.Tensor, tf.Tensor, Any]:
        """The ids and the scores; and, after retrieval, which queries it has served badly."""
        query, k = self.query(fields), tf.cast(fields["k"], tf.int32)
        scores, _, pool = self.model.scores(query.window, query.narrowing, exhaustive)
        public = pool.width
        if query.own_allowed is not None:
            scores *= tf.pad(tf.cast(query.own_allowed, tf.float32), [(0, 0), (public, 0)], constant_values=1.0)
        whole = scores
        if "max_per_category" in fields:
            cap = fields["max_per_category"]
            scores = tf.cond(
                tf.reduce_any(cap > 0), lambda: filters.capped(whole, self._kinds(query, pool), cap, k), lambda: whole
            )
        top, columns = tf.math.top_k(scores, tf.minimum(width, public + WINDOW))
        poi_ids = tf.where(
            columns < public,
            tf.gather(self.tables["place"].keys, pool.places_at(tf.minimum(columns, tf.maximum(public - 1, 0)))),
            query.own.poi_ids(tf.maximum(columns - public, 0)),
        )
        kept = (top > 0) & (tf.range(tf.shape(top)[1]) < tf.expand_dims(k, 1))
        padding = [(0, 0), (0, tf.maximum(width - (public + WINDOW), 0))]
        is_short, may_narrow = None, query.narrowing is not None or self.catalog.hours is not None
        if isinstance(pool, RetrievedPool) and (may_narrow or pool.least_width < 2 * MAX_K):
            passing, given = (tf.reduce_sum(tf.cast(x, tf.int32), axis=1) for x in (whole > 0, kept))
            is_short = ~pool.is_complete & ((passing < tf.minimum(SPARE * k, pool.least_width // 2)) | (given < k))
        poi_ids = tf.pad(tf.where(kept, poi_ids, ""), padding, constant_values="")
        return poi_ids, tf.pad(tf.where(kept, top, 0.0), padding), is_short

    def _kinds(self, query: Query, pool: Pool) -> tf.Tensor:
        """A number for the category of each column of the scores, and 0 for none."""
        own, names = query.own.categories(), np.append([""], self._category_names)
        number = tf.unique(tf.concat([tf.constant(names, tf.string), tf.reshape(own, [-1])], 0)).idx
        public = pool.spread(tf.tile(number[None, 1 : len(names)], [tf.shape(own)[0], 1]), "category")
        return tf.concat([public, tf.reshape(number[len(names) :], tf.shape(own))], 1)


def _rows(fields: Fields, start: tf.Tensor, end: tf.Tensor) -> Fields:
    return {name: x.part(start, end) if isinstance(x, Lists) else x[start:end] for name, x in fields.items()}


def _at_or_empty(texts: tf.Tensor, at: tf.Tensor) -> tf.Tensor:
    """The texts at `(B, n)` positions, and "" at -1."""
    some = tf.cond(tf.size(texts) > 0, lambda: texts, lambda: tf.constant([""]))
    return tf.where(at >= 0, tf.gather(some, tf.maximum(at, 0)), "")
