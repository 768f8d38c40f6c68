"""Indexing within each row of a batch."""

from keras import ops

from dlan_tf.layers.base import Tensor, gather

# Up to this many sums, as for one query, are quickest scattered. A training window's share one length x length matrix.
MOST_SCATTERED = 32


def flat_index(columns: Tensor, width: int) -> Tensor:
    """Where `(batch, n)` columns of a `(batch, width)` array lie once it is flattened."""
    return columns + ops.expand_dims(ops.arange(ops.shape(columns)[0], dtype="int32") * width, 1)


def sum_into(values: Tensor, columns: Tensor, width: int) -> Tensor:
    """Adds `(batch, n)` values at their columns of a `(batch, width)` array of zeros."""
    flat = ops.reshape(flat_index(columns, width), [-1])
    sums = ops.segment_sum(ops.reshape(values, [-1]), flat, num_segments=ops.shape(columns)[0] * width)
    return ops.reshape(sums, [-1, width])


def pick(values: Tensor, columns: Tensor) -> Tensor:
    """The `(batch, n)` columns of a `(batch, width)` array."""
    return gather(values, columns, axis=1, per_row=True)


def pick_rows(values: Tensor, columns: Tensor) -> Tensor:
    """The `(batch, n)` columns of a `(batch, width, ...)` array, as `(batch * n, 1, ...)`."""
    rows = ops.reshape(flat_index(columns, values.shape[1]), [-1, 1])
    return gather(ops.reshape(values, [-1, *values.shape[2:]]), rows, axis=0)


def carried_forward(values: Tensor, marked: Tensor) -> Tensor:
    """Each position takes the value of the last marked one up to it, or zero before the first."""
    stretch = ops.cumsum(ops.cast(marked, "int32"), axis=1)
    return pick(sum_into(ops.where(marked, values, 0), stretch, values.shape[1] + 1), stretch)


class Groups:
    """The positions of each row of `(batch, length)` keys, grouped by their key: a window's visits to each place."""

    def __init__(self, key: Tensor) -> None:
        self.length = key.shape[1]
        ordered, order = ops.top_k(key, self.length)
        changes = ops.pad(ops.cast(ops.not_equal(ordered[:, 1:], ordered[:, :-1]), "int32"), [(0, 0), (1, 0)])
        self._group = sum_into(ops.cumsum(changes, axis=1), order, self.length)

    def sum(self, values: Tensor) -> Tensor:
        """For each position of `(batch, n, length)` values, the sum over its group."""
        count, group = values.shape[1], ops.expand_dims(self._group, 1)
        if count > MOST_SCATTERED:
            return ops.matmul(values, ops.cast(ops.equal(ops.expand_dims(self._group, 2), group), values.dtype))
        # With the n values side by side, each position is one move and not n.
        flat = ops.reshape(flat_index(self._group, self.length), [-1])
        sums = ops.segment_sum(ops.reshape(ops.transpose(values, [0, 2, 1]), [-1, count]), flat, ops.shape(flat)[0])
        return ops.transpose(ops.reshape(gather(sums, flat), [-1, self.length, count]), [0, 2, 1])

    def is_first(self) -> Tensor:
        return self._is_largest(-1)

    def is_last(self) -> Tensor:
        return self._is_largest(1)

    def _is_largest(self, sign: int) -> Tensor:
        flat = ops.reshape(flat_index(self._group, self.length), [-1])
        size = ops.shape(flat)[0]
        position = sign * ops.arange(size, dtype="int32")
        largest = gather(ops.segment_max(position, flat, size), flat, axis=0)
        return ops.reshape(ops.equal(largest, position), [-1, self.length])
