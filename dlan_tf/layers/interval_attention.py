from typing import Any

from keras import ops

from dlan_tf.layers.base import MASKED, Layer, Tensor, as_float, inner_shape
from dlan_tf.layers.interval_bias import IntervalBias


class IntervalAttention(Layer):
    """Multi-head attention with an interval term for each head (DLAN, equations 13 to 15).

        head = softmax((Q K' + time bias + distance bias) / sqrt(d)) V

    Args:
        longest: The longest time and distance, in the units of the intervals. `None` leaves the interval term out.

    Call arguments:
        queries: `(batch, queries, d)`; for self-attention, the same as `entries`.
        entries: `(batch, entries, d)`.
        visible, times, distances: `(batch, queries, entries)`.

    Returns the `(batch, queries, d)` output, and the `(batch, heads, queries, entries)` weights. Both are zero for a
    query that sees nothing.

    >>> x, intervals, causal = np.ones((1, 5, 8)), np.ones((1, 5, 5), "f4"), np.tri(5, dtype=bool)[None]
    >>> IntervalAttention(8, heads=2, longest=(720.0, 50.0))(x, x, causal, intervals, intervals)[0].shape
    TensorShape([1, 5, 8])
    """

    def __init__(self, d: int, heads: int, longest: tuple[float, float] | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.d, self.heads = d, heads
        self.to_query, self.to_key, self.to_value, self.to_output = (
            self.dense(d, name, use_bias=False) for name in ("query", "key", "value", "output")
        )
        self.biases = [
            IntervalBias(bound, d, heads, dtype=self.dtype_policy, name=name)
            for name, bound in zip(("time", "distance"), longest or (), strict=False)
        ]

    def _split_heads(self, vectors: Tensor) -> Tensor:
        split = ops.reshape(vectors, [-1, inner_shape(vectors)[0], self.heads, self.d // self.heads])
        return ops.transpose(split, [0, 2, 1, 3])

    def call(
        self, queries: Tensor, entries: Tensor, visible: Tensor, times: Tensor, distances: Tensor
    ) -> tuple[Tensor, Tensor]:
        keys, values = self._split_heads(self.to_key(entries)), self._split_heads(self.to_value(entries))
        logits = as_float(ops.matmul(self._split_heads(self.to_query(queries)), ops.transpose(keys, [0, 1, 3, 2])))
        for bias, intervals in zip(self.biases, (times, distances), strict=False):
            logits += bias(intervals)
        visible = ops.expand_dims(visible, 1)
        weights = ops.softmax(ops.where(visible, logits / self.d**0.5, MASKED)) * as_float(visible)
        heads = ops.transpose(ops.matmul(ops.cast(weights, self.compute_dtype), values), [0, 2, 1, 3])
        return self.to_output(ops.reshape(heads, [-1, inner_shape(queries)[0], self.d])), weights
