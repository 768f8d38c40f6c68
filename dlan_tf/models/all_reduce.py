"""Sums a step's gradients over the replicas of a `tf.distribute` strategy, in one all-reduce.

Between machines each collective costs a round trip, and TensorFlow spends three on every sparse gradient. So all values
travel in one flat buffer, and the gradient of an embedding stays sparse on arrival.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

# A row number travels as two float32 digits of this base, since one float32 counts only to 2**24.
_BASE = 2**16

_Packed = tuple[tf.Tensor, Callable[[tf.Tensor], Any]]


def summed(values: list[Any], heights: list[int]) -> list[Any]:
    """Every replica's sum of float32 tensors, `IndexedSlices` and `None`s. `heights` are the rows of each embedding."""
    context = tf.distribute.get_replica_context()
    if context.num_replicas_in_sync == 1:
        return values
    sums, packed = list(values), {}
    for index, value in enumerate(values):
        if not isinstance(value, tf.IndexedSlices):
            if value is not None:
                packed[index] = value, tf.identity
        elif not value.values.shape.is_fully_defined():  # Keras has split a batch unevenly
            sums[index] = context.all_reduce("sum", value)
        elif heights[index] <= value.values.shape[0] * context.num_replicas_in_sync:
            packed[index] = _as_table(value, heights[index])
        else:
            packed[index] = _in_own_slot(value, context)
    flat = [tf.reshape(tensor, [-1]) for tensor, _ in packed.values()]
    parts = tf.split(context.all_reduce("sum", tf.concat(flat, 0)), tf.stack([tf.size(part) for part in flat]))
    for (index, (tensor, unpack)), part in zip(packed.items(), parts, strict=True):
        sums[index] = unpack(tf.reshape(part, tf.shape(tensor)))
    return sums


def _flat_rows(gradient: tf.IndexedSlices) -> tf.Tensor:
    return tf.reshape(gradient.values, [gradient.values.shape[0], -1])


def _like(gradient: tf.IndexedSlices, flat_rows: tf.Tensor, rows: tf.Tensor) -> tf.IndexedSlices:
    return tf.IndexedSlices(tf.reshape(flat_rows, [-1, *gradient.values.shape[1:]]), rows, gradient.dense_shape)


def _as_table(gradient: tf.IndexedSlices, height: int) -> _Packed:
    """A small embedding travels whole, with a last column that counts the uses of each row."""

    def unpack(table: tf.Tensor) -> tf.IndexedSlices:
        rows = tf.cast(tf.where(table[:, -1] > 0)[:, 0], tf.int32)
        return _like(gradient, tf.gather(table[:, :-1], rows), rows)

    counted = tf.pad(_flat_rows(gradient), [(0, 0), (0, 1)], constant_values=1.0)
    return tf.math.unsorted_segment_sum(counted, gradient.indices, height), unpack


def _in_own_slot(gradient: tf.IndexedSlices, context: tf.distribute.ReplicaContext) -> _Packed:
    """Of a large embedding, each replica sends its rows and zeros for the others', so that the sum joins them."""

    def unpack(slots: tf.Tensor) -> tf.IndexedSlices:
        rows = tf.cast(slots[:, -2], tf.int32) * _BASE + tf.cast(slots[:, -1], tf.int32)
        return _like(gradient, slots[:, :-2], rows)

    digits = tf.cast(tf.stack([gradient.indices // _BASE, gradient.indices % _BASE], axis=1), tf.float32)
    own = tf.concat([_flat_rows(gradient), digits], axis=1)
    is_own = tf.equal(tf.range(context.num_replicas_in_sync), context.replica_id_in_sync_group)
    return tf.reshape(tf.where(is_own[:, None, None], own, 0.0), [-1, own.shape[1]]), unpack
