from typing import Any, NamedTuple

import keras
from keras import ops

from dlan_tf.internals import ON_TENSORFLOW

Tensor = Any
# Far below any real logit, yet finite, so that a row with nothing to choose from gives no NaN.
MASKED = -1e9


class Role(NamedTuple):
    """What the loader and the optimizer need to know of a weight."""

    rows: str | None = None  # "place", "user" or "category" if its rows follow the catalog,
    has_unknown: bool = False  # and a last one stands for all that have none
    columns: tuple[str, ...] = ()  # the features that it weighs,
    axis: int = -1  # along this axis
    hidden: bool = False  # other weights silence it when they are zero, so if it is missing it stays random, to learn
    regularized: bool = False  # `LazyAdamW` takes smaller steps and decays it more


@keras.saving.register_keras_serializable("dlan_tf")
class Dense(keras.layers.Dense):
    """On rows of a matrix, where Keras's own spends two dozen graph ops on a batch of unknown size."""

    def call(self, inputs: Tensor) -> Tensor:
        outputs = super().call(ops.reshape(inputs, [-1, inputs.shape[-1]]))
        return ops.reshape(outputs, [-1, *inner_shape(inputs)[:-1], self.units])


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

    def dense(self, units: int, name: str, **kwargs: Any) -> Dense:
        return Dense(units, dtype=self.dtype_policy, name=name, **kwargs)


def inner_shape(values: Tensor) -> tuple[Any, ...]:
    """The shape without the batch, with no graph op where it is known."""
    return tuple(ops.shape(values)[1:] if None in values.shape[1:] else values.shape[1:])


def gather(values: Any, rows: Tensor, axis: int = 0, per_row: bool = False) -> Tensor:
    """`ops.take`, or `take_along_axis` for `per_row`, with no negative index. Keras spends a dozen ops on those."""
    if not ON_TENSORFLOW:
        return ops.take_along_axis(values, rows, axis) if per_row else ops.take(values, rows, axis)
    import tensorflow as tf

    return tf.gather(
        values.value if isinstance(values, keras.Variable) else values, rows, axis=axis, batch_dims=int(per_row)
    )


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
