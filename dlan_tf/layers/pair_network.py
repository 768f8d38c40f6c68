from typing import Any

import keras
import numpy as np
from keras import ops

from dlan_tf.layers.base import Layer, Role, Tensor, as_float


class PairNetwork(Layer):
    """Scores pairs of a query and an entry from named features, with one hidden layer that the query steers.

        logit = (v + V q) . relu(W x + b + B q)

    Takes a `(batch, queries, d)` query and features of `(batch, queries or 1, entries)`. The entries are the last axis
    throughout, which is the layout in which a CPU runs this fastest.

    >>> PairNetwork(16)(np.ones((2, 3, 8)), {"age": np.ones((2, 3, 5)), "visitors": np.ones((2, 1, 5))}).shape
    TensorShape([2, 3, 5])
    """

    def __init__(self, hidden: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.hidden = hidden
        self.shift = self.dense(hidden, "shift", kernel_initializer="zeros")
        self.readout = self.dense(
            hidden, "readout", kernel_initializer="zeros", bias_initializer=keras.initializers.RandomNormal(stddev=0.2)
        )

    def build(self, query_shape: Any, features_shape: dict[str, Any]) -> None:
        self.names = tuple(features_shape)
        self.kernel = self.add_weight(name="kernel", shape=(self.hidden, len(self.names)))
        for dense in (self.shift, self.readout):
            dense.build(query_shape)

    def role(self, weight_name: str) -> Role:
        return Role(columns=tuple(self.names), hidden=True)

    def call(self, query: Tensor, features: dict[str, Tensor]) -> Tensor:
        # A feature that all queries share is weighed once. The others then need no gradient, unless one is learned.
        shared = [name for name in self.names if features[name].shape[1] == 1 != query.shape[1]]
        own = [name for name in self.names if name not in shared]

        def weighing(names: list[str]) -> Tensor:
            columns = np.array([*map(self.names.index, names)], np.int32)
            return ops.take(self.kernel, columns, axis=1) if shared else self.kernel

        def stacked(columns: list[Tensor]) -> Tensor:
            return ops.cast(ops.stack(columns, axis=2), self.compute_dtype)

        # The shift rides on a constant feature, which saves a pass over the hidden layer in each direction.
        ones = ops.ones_like(features[own[0]] if own else features[shared[0]] * as_float(query[:, :, :1]))
        inputs = stacked([*(features[name] for name in own), ones])
        shift = ops.expand_dims(self.shift(query), -1)
        hidden = ops.matmul(ops.concatenate([weighing(own) * ops.ones_like(shift), shift], axis=-1), inputs)
        if shared:
            hidden += ops.einsum("hf,bqfe->bqhe", weighing(shared), stacked([features[name] for name in shared]))
        hidden = ops.relu(hidden)
        return as_float(ops.squeeze(ops.matmul(ops.expand_dims(self.readout(query), 2), hidden), 2))
