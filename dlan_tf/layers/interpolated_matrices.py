from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from dlan_tf.layers.base import Layer, Tensor


class InterpolatedMatrices(Layer):
    """A matrix for every interval, on the straight line between the learned matrices of the two nearest knots (ST-RNN).

        M(x) = (M[lower] (upper - x) + M[upper] (x - lower)) / (upper - lower)

    No matrix is ever built for an interval. The call maps `(..., d)` vectors to their `(..., knots, d)` images under
    each knot's matrix, and `shares` says how to mix those. Past the last knot, its matrix serves.

    >>> InterpolatedMatrices([0.0, 2.0, 6.0], d=8).shares(np.float32([3.0])).numpy()
    array([[0.  , 0.75, 0.25]], dtype=float32)
    """

    def __init__(self, knots: Sequence[float], d: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.knots, self.d = tuple(knots), d
        # Every interval starts by passing a vector on as it is.
        identities = np.tile(np.eye(d, dtype=np.float32), len(knots))
        self.matrices = self.add_weight(
            name="matrices", shape=identities.shape, initializer=keras.initializers.Constant(identities), autocast=False
        )

    def call(self, vectors: Tensor) -> Tensor:
        images = ops.matmul(ops.reshape(vectors, [-1, self.d]), ops.cast(self.matrices, self.compute_dtype))
        return ops.reshape(images, [-1, *ops.shape(vectors)[1:-1], len(self.knots), self.d])

    def shares(self, intervals: Tensor) -> Tensor:
        """`(..., knots)`: at most two are above zero, and they add up to one."""
        knots = np.array(self.knots, np.float32)
        passed = ops.clip((ops.expand_dims(intervals, -1) - knots[:-1]) / np.diff(knots), 0.0, 1.0)
        offsets = ops.sum(passed, axis=-1, keepdims=True) - np.arange(len(knots), dtype=np.float32)
        return ops.cast(ops.relu(1.0 - ops.abs(offsets)), self.compute_dtype)
