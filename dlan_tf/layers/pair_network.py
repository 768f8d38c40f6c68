from typing import Any

import keras
from keras import ops

from dlan_tf.layers.base import Layer, Role, Tensor, as_float, inner_shape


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
        columns, queries = [features[name] for name in self.names], inner_shape(query)[0]
        full = [x if x.shape[1] == query.shape[1] else ops.repeat(x, queries, axis=1) for x in columns]
        # The shift rides on a constant feature, which saves a pass over the hidden layer in each direction.
        inputs = ops.cast(ops.stack([*full, ops.ones_like(full[0])], axis=2), self.compute_dtype)
        shift = ops.expand_dims(self.shift(query), -1)
        kernel = ops.concatenate([self.kernel * ops.ones_like(shift), shift], axis=-1)
        hidden = ops.relu(ops.matmul(kernel, inputs))
        return as_float(ops.squeeze(ops.matmul(ops.expand_dims(self.readout(query), 2), hidden), 2))
