from typing import Any

from keras import ops

from dlan_tf.layers.base import Layer, Role, Tensor, inner_shape


class FeatureDense(Layer):
    """A dense layer over named features. Each is `(..., n)`, under its n names joined by commas.

    >>> FeatureDense(8)({"gap": np.ones((2, 5, 1)), "sin,cos": np.ones((2, 5, 2))}).shape
    TensorShape([2, 5, 8])
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units

    def build(self, features_shape: dict[str, Any]) -> None:
        self.names = tuple(features_shape)
        self.kernel = self.add_weight(name="kernel", shape=(len(self.role("kernel").columns), self.units))
        self.bias = self.add_weight(name="bias", shape=(self.units,), initializer="zeros")

    def role(self, weight_name: str) -> Role:
        return Role(columns=tuple(",".join(self.names).split(",")), axis=0) if weight_name == "kernel" else Role()

    def call(self, features: dict[str, Tensor]) -> Tensor:
        inputs = ops.concatenate([features[name] for name in self.names], axis=-1)
        rows = ops.reshape(ops.cast(inputs, self.compute_dtype), [-1, inputs.shape[-1]])
        return ops.reshape(ops.matmul(rows, self.kernel) + self.bias, [-1, *inner_shape(inputs)[:-1], self.units])
