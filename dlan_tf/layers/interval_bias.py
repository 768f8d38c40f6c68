from typing import Any

import keras
from keras import ops

from dlan_tf.layers.base import Layer, Tensor


class IntervalBias(Layer):
    """Turns one kind of interval, of time or of distance, into an attention bias (DLAN, equations 9 to 12).

    The paper interpolates between a vector for the shortest interval, zero, and one for the `longest`, and sums the
    result over its `width`. That sum is affine in the interval, so the vectors are summed first.

    >>> IntervalBias(longest=50.0, width=8, heads=2)(np.ones((1, 3, 5), "f4")).shape  # (batch, heads, queries, entries)
    TensorShape([1, 2, 3, 5])
    """

    def __init__(self, longest: float, width: int, heads: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.longest = longest
        self.ends = self.add_weight(
            name="ends", shape=(2, heads, 1, 1, width), initializer=keras.initializers.RandomNormal(), autocast=False
        )

    def call(self, intervals: Tensor) -> Tensor:
        shortest, longest = ops.unstack(ops.sum(self.ends, axis=-1))
        return shortest + (longest - shortest) / self.longest * ops.expand_dims(intervals, 1)
