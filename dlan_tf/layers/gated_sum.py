from typing import Any

import keras
from keras import ops

from dlan_tf.layers.base import Layer, Role, Tensor, as_float


class GatedSum(Layer):
    """Adds named features up, each with a weight that the query decides: sum over f of (b[f] + W[f] . query) x[f].

    Takes a `(batch, queries, d)` query and features of `(batch or 1, queries or 1, entries)`.

    >>> GatedSum()(np.ones((2, 3, 8), "f4"), {"near": np.ones((2, 3, 5), "f4")}).shape
    TensorShape([2, 3, 5])
    """

    def build(self, query_shape: Any, features_shape: dict[str, Any]) -> None:
        self.names = tuple(features_shape)
        self.kernel = self.add_weight(name="kernel", shape=(query_shape[-1], len(self.names)), initializer="zeros")
        self.bias = self.add_weight(name="bias", shape=(len(self.names),), initializer=keras.initializers.Constant(0.5))

    def role(self, weight_name: str) -> Role:
        return Role(columns=tuple(self.names))

    def call(self, query: Tensor, features: dict[str, Tensor]) -> Tensor:
        gates = ops.split(
            as_float(ops.matmul(query, ops.expand_dims(self.kernel, 0)) + self.bias), len(self.names), axis=2
        )
        first, *others = (gate * features[name] for gate, name in zip(gates, self.names, strict=True))
        return sum(others, first)
