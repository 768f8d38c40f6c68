from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from dlan_tf.layers.base import Layer
from dlan_tf.layers.context import as_float
from dlan_tf.layers.geometry import Tensor


class PairNetwork(Layer):
    """Scores pairs of a query and an entry from their features, with one hidden layer that the query steers.

        logit = (v + V q) . relu(W x + b + B q)

    The entries are the last axis throughout, which is the layout in which a CPU runs this fastest.

    Call arguments:
        query: `(batch, queries, d)`.
        features: a list of `(batch, queries, entries)`; `queries` may be 1 in all but the first.
    """

    def __init__(self, hidden: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.hidden = hidden
        self.shift = self.dense(hidden, "shift", kernel_initializer="zeros")
        self.readout = self.dense(
            hidden, "readout", kernel_initializer="zeros", bias_initializer=keras.initializers.RandomNormal(stddev=0.2)
        )

    def build(self, query_shape: Any, features_shape: Any) -> None:
        self.kernel = self.add_weight(name="kernel", shape=(self.hidden, len(features_shape)))

    def call(self, query: Tensor, features: Sequence[Tensor]) -> Tensor:
        queries = query.shape[1]
        # The shift rides on a constant feature, which saves a pass over the hidden layer in each direction.
        full = [x if x.shape[1] == queries else ops.repeat(x, queries, axis=1) for x in features]
        inputs = ops.cast(ops.stack([*full, ops.ones_like(full[0])], axis=2), self.compute_dtype)
        shift = ops.expand_dims(self.shift(query), -1)
        kernel = ops.concatenate([self.kernel * ops.ones_like(shift), shift], axis=-1)
        hidden = ops.relu(ops.matmul(kernel, inputs))
        return as_float(ops.squeeze(ops.matmul(ops.expand_dims(self.readout(query), 2), hidden), 2))
