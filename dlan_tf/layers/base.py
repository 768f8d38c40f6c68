from typing import Any, NamedTuple

import keras
from keras import ops

Tensor = Any
# Far below any real logit, yet finite, so that a row with nothing to choose from gives no NaN.
MASKED = -1e9


class Role(NamedTuple):
    """What the loader and the optimizer need to know of a weight."""

    rows: str | None = None  # "place", "user" or "category" if its rows follow the catalog
    columns: tuple[str, ...] = ()  # the features that it weighs,
    axis: int = -1  # along this axis
    hidden: bool = False  # other weights silence it when they are zero, so if it is missing it stays random, to learn
    regularized: bool = False  # `LazyAdamW` takes smaller steps and decays it more


class Layer(keras.layers.Layer):
    """A layer that leaves its inputs' dtype alone: times and distances stay float32 under mixed precision.

    Keras's own `get_config` serves, since constructors take plain values.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        # Sublayers build themselves on their first call, so only a layer with its own `build` has to wait for one.
        self.built = type(self).build is keras.layers.Layer.build

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        keras.saving.register_keras_serializable("dlan_tf")(cls)

    def role(self, weight_name: str) -> Role:
        return Role()

    def dense(self, units: int, name: str, **kwargs: Any) -> keras.layers.Dense:
        return keras.layers.Dense(units, dtype=self.dtype_policy, name=name, **kwargs)


def per_query(values: Tensor) -> Tensor:
    """`(batch, queries)` to `(batch, queries, 1)`, to be set against check-ins or places."""
    return ops.expand_dims(values, 2)


def per_entry(values: Tensor) -> Tensor:
    """`(batch, n)` to `(batch, 1, n)`, to be set against queries."""
    return ops.expand_dims(values, 1)


def as_float(values: Tensor) -> Tensor:
    return ops.cast(values, "float32")


def dot(queries: Tensor, entries: Tensor) -> Tensor:
    """float32 `(B, Q, C)` from `(B, Q, d)` and `(B or 1, C, d)`."""
    return as_float(ops.matmul(queries, ops.transpose(entries, [0, 2, 1])))
