"""Which places a request lets into its answer. TensorFlow ops on the fields of a few queries."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from dlan_tf.data.globe import EARTH_RADIUS_KM
from dlan_tf.inference.signatures import Fields, Lists
from dlan_tf.layers.catalog_tensors import CatalogTensors
from dlan_tf.layers.context import Narrowing
from dlan_tf.layers.geometry import squared_chords
from dlan_tf.layers.pool import Pool

_PLACES, _CATEGORIES = ("candidate_poi_ids", "excluded_poi_ids"), ("categories", "excluded_categories")


class OwnPlaces(NamedTuple):
    """A window's check-ins, as the catalog has them or else as they were sent. Each is `(B, WINDOW)`.

    Strings are slow to copy, so they are functions, for the few requests that need them.
    """

    poi_ids: Callable[..., tf.Tensor]  # of all, or of `(B, n)` columns
    categories: Callable[[], tf.Tensor]  # names, or ""
    located: tf.Tensor
    position: tf.Tensor  # (3, B, WINDOW)


def is_filtered(fields: Fields) -> tf.Tensor:
    entries = tf.add_n([tf.size(fields[name].values) for name in (*_PLACES, *_CATEGORIES) if name in fields])
    return (entries > 0) | tf.reduce_any((fields["radius_m"] > 0) | (fields["exclude_visited"] > 0))


def narrowing(fields: Fields, tensors: CatalogTensors, tables: dict[str, Any]) -> Narrowing:
    """The filters as they bear on the public places."""
    size = tf.size(fields["user_id"])
    named = fields.get("candidate_poi_ids") or Lists(tf.zeros([0], tf.string), tf.zeros([size + 1], tf.int32))
    entries = tf.range(tf.reduce_max(named.lengths))
    at = tf.where(entries < tf.expand_dims(named.lengths, 1), tf.expand_dims(named.starts[:-1], 1) + entries + 1, 0)
    candidates = tf.gather(tf.pad(tables["place"].lookup(named.values), [(1, 0)], constant_values=-1), at)

    def allows(pool: Pool) -> tf.Tensor:
        allowed = tf.cond(
            is_filtered(fields), lambda: _allowed(fields, pool, tables), lambda: tf.ones([size, pool.width], tf.bool)
        )
        return tf.reshape(allowed, [size, pool.width])

    return Narrowing(allows, candidates, named.lengths > 0, *_circle(fields, tensors))


def _circle(fields: Fields, tensors: CatalogTensors) -> tuple[tf.Tensor, tf.Tensor]:
    """The centre, and the radius as a chord."""
    centre = tensors.at(tf.expand_dims(fields["latitude"], 1), tf.expand_dims(fields["longitude"], 1))
    radius_km = tf.expand_dims(tf.cast(fields["radius_m"], tf.float32), 1) / 1000
    return centre, 2 * EARTH_RADIUS_KM * tf.sin(tf.minimum(radius_km / (2 * EARTH_RADIUS_KM), math.pi / 2))


def _is_near(fields: Fields, tensors: CatalogTensors, position: tf.Tensor, located: Any = True) -> tf.Tensor:
    centre, chord = _circle(fields, tensors)
    return tf.equal(chord, 0) | (squared_chords(centre, position)[:, 0] <= chord * chord) & located


def _passes(fields: Fields, only: str, never: str, is_named: Callable[[Lists], tf.Tensor]) -> Any:
    passes: Any = True
    if only in fields:
        passes = tf.expand_dims(tf.equal(fields[only].lengths, 0), 1) | is_named(fields[only])
    return passes & ~is_named(fields[never]) if never in fields else passes


def _allowed(fields: Fields, pool: Pool, tables: dict[str, Any]) -> tf.Tensor:
    tensors, size = pool.tensors, tf.size(fields["user_id"])

    def marked(names: Lists, columns: tf.Tensor, width: Any) -> tf.Tensor:
        cells = tf.where(columns >= 0, names.rows * width + columns, -1)
        return tf.reshape(tf.math.unsorted_segment_sum(tf.ones_like(cells), cells, size * width), [size, width]) > 0

    def places(names: Lists) -> tf.Tensor:
        return marked(names, pool.columns_of(tables["place"].lookup(names.values), names.rows), pool.width)

    def kinds(names: Lists) -> tf.Tensor:
        return marked(names, tables["category"].lookup(names.values), tensors.categories)

    allowed = _passes(fields, *_PLACES, places) & pool.spread(_passes(fields, *_CATEGORIES, kinds), "category")
    allowed &= _is_near(fields, tensors, tensors.locate(pool.places))
    return allowed & ~(tf.expand_dims(fields["exclude_visited"] > 0, 1) & places(fields["history_poi_ids"]))


def own_allowed(fields: Fields, own: OwnPlaces, tensors: CatalogTensors) -> tf.Tensor:
    """Which check-ins of the window pass."""

    def passes() -> tf.Tensor:
        poi_ids, categories = own.poi_ids(), own.categories()
        allowed = _passes(fields, *_PLACES, lambda names: _is_in(poi_ids, names))
        allowed &= _passes(fields, *_CATEGORIES, lambda names: _is_in(categories, names))
        allowed &= _is_near(fields, tensors, own.position, own.located)
        return allowed & tf.expand_dims(tf.equal(fields["exclude_visited"], 0), 1)

    return tf.cond(is_filtered(fields), passes, lambda: tf.ones_like(own.located))


def _is_in(names: tf.Tensor, listed: Lists) -> tf.Tensor:
    """Whether each of a row's `(B, n)` names is in the row's list, in time linear in both. No name is never in it."""
    size, length = tf.shape(names)[0], names.shape[1]
    rows = tf.concat([tf.range(size * length) // length, listed.rows], 0)
    number = tf.unique(tf.concat([tf.reshape(names, [-1]), listed.values], 0)).idx
    pair = tf.unique(number * size + rows).idx
    counts = tf.math.unsorted_segment_sum(tf.ones_like(listed.rows), pair[size * length :], tf.size(pair))
    return (tf.reshape(tf.gather(counts, pair[: size * length]), [size, length]) > 0) & tf.not_equal(names, "")


def capped(scores: tf.Tensor, kinds: tf.Tensor, cap: tf.Tensor, k: tf.Tensor) -> tf.Tensor:
    """The scores, with zero past the best `cap` of each kind, as far down as `k` needs. Kind or cap 0 is free."""
    size, width = tf.shape(scores)[0], scores.shape[1] or tf.shape(scores)[1]
    cap = tf.expand_dims(tf.cast(cap, tf.int32), 1)

    def among_best(count: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        top, columns = tf.math.top_k(scores, count)
        kind = tf.gather(kinds, columns, batch_dims=1)
        # `top_k` is stable, so each kind's places stay in the order of their scores.
        ordered, order = tf.math.top_k(kind, count)
        earlier = tf.range(count) - tf.searchsorted(-ordered, -ordered)
        passes = (earlier < cap) | tf.equal(ordered, 0) | tf.equal(cap, 0)
        kept = tf.gather(top, order, batch_dims=1) * tf.cast(passes, tf.float32)
        cells = tf.gather(columns, order, batch_dims=1) + tf.expand_dims(tf.range(size) * width, 1)
        enough = (tf.reduce_sum(tf.cast(kept > 0, tf.int32), axis=1) >= k) | tf.equal(top[:, -1], 0)
        kept = tf.reshape(tf.math.unsorted_segment_sum(kept, cells, size * width), [size, width])
        return tf.minimum(count * 8, width), kept, tf.reduce_all(enough) | tf.equal(count, width)

    first = tf.minimum(tf.maximum(16 * tf.reduce_max(k), 256), width), scores, False
    return tf.while_loop(lambda count, kept, done: ~done, lambda count, kept, done: among_best(count), first)[1]
