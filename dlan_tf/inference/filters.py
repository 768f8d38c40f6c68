"""Which places a request lets into its answer. TensorFlow ops on the fields of a few queries."""

import math
from typing import Any, NamedTuple

import tensorflow as tf

from dlan_tf.data.globe import EARTH_RADIUS_KM
from dlan_tf.inference.signatures import Fields, Lists
from dlan_tf.layers.catalog_tensors import CatalogTensors
from dlan_tf.layers.geometry import squared_chords


class OwnPlaces(NamedTuple):
    """A window's check-ins, as the catalog has them or else as they were sent. Each is `(B, WINDOW)`."""

    poi_ids: tf.Tensor
    categories: tf.Tensor  # names, or ""
    located: tf.Tensor
    position: tf.Tensor  # (3, B, WINDOW)


def is_filtered(fields: Fields) -> tf.Tensor:
    names = ("categories", "excluded_categories", "candidate_poi_ids", "excluded_poi_ids")
    entries = tf.add_n([tf.size(fields[name].values) for name in names if name in fields])
    return (entries > 0) | tf.reduce_any((fields["radius_m"] > 0) | (fields["exclude_visited"] > 0))


def allowed(
    fields: Fields, own: OwnPlaces, tensors: CatalogTensors, tables: dict[str, Any]
) -> tuple[tf.Tensor, tf.Tensor]:
    """Which public places pass, `(B, public)`, and which check-ins of the window."""
    public, size = tensors.public, tf.size(fields["user_id"])
    no_revisits = tf.expand_dims(fields["exclude_visited"] > 0, 1)
    centre = tensors.at(tf.expand_dims(fields["latitude"], 1), tf.expand_dims(fields["longitude"], 1))
    radius_km = tf.expand_dims(tf.cast(fields["radius_m"], tf.float32), 1) / 1000
    chord = 2 * EARTH_RADIUS_KM * tf.sin(tf.minimum(radius_km / (2 * EARTH_RADIUS_KM), math.pi / 2))

    def is_near(position: tf.Tensor, located: Any) -> tf.Tensor:
        return tf.equal(radius_km, 0) | (squared_chords(centre, position)[:, 0] <= chord * chord) & located

    def marked(names: Lists, table: str, width: int) -> tf.Tensor:
        """`(B, width)`: the places or the categories that each query names."""
        numbers = tables[table].lookup(names.values)
        cells = tf.where((numbers >= 0) & (numbers < width), names.rows * width + numbers, -1)
        return tf.reshape(tf.math.unsorted_segment_sum(tf.ones_like(cells), cells, size * width), [size, width]) > 0

    def passes(only: str, never: str, table: str, width: int, own_names: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        others, of_own = tf.ones([size, width], tf.bool), tf.ones_like(own_names, tf.bool)
        if only in fields:
            is_free = tf.expand_dims(tf.equal(fields[only].lengths, 0), 1)
            others, of_own = is_free | marked(fields[only], table, width), is_free | _is_in(own_names, fields[only])
        if never in fields:
            others, of_own = others & ~marked(fields[never], table, width), of_own & ~_is_in(own_names, fields[never])
        return others, of_own

    places, own_places = passes("candidate_poi_ids", "excluded_poi_ids", "place", public, own.poi_ids)
    kinds, own_kinds = passes("categories", "excluded_categories", "category", tensors.categories, own.categories)
    places &= tf.gather(kinds, tensors.take("category", slice(public))[0], axis=1)
    places &= is_near(tensors.locate(slice(public)), True)
    places &= ~(no_revisits & marked(fields["history_poi_ids"], "place", public))
    return places, own_places & own_kinds & is_near(own.position, own.located) & ~no_revisits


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
    size, width = tf.shape(scores)[0], scores.shape[1]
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
