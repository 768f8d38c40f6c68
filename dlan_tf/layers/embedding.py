from typing import Any

import keras
from keras import ops

from dlan_tf.layers.base import Layer
from dlan_tf.layers.geometry import Tensor


class Embedding(Layer):
    """One learned vector for each of `size` things, and a last one for whatever is unknown.

    Args:
        of: `"place"`, `"user"` or `"category"` if the rows follow the catalog, so that they can follow it when it
            changes; `None` for anything else, such as hours.
        scale: The standard deviation of the first values.
        regularized: Asks `LazyAdamW` for smaller steps and a stronger decay, for rows that would memorise.
    """

    def __init__(
        self,
        size: int,
        width: int,
        of: str | None = None,
        scale: float = 0.05,
        regularized: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.size, self.width, self.of, self.scale = size, width, of, scale
        # Without autocast, mixed precision casts the rows that are used and not the whole table.
        self.vectors = self.add_weight(
            name="vectors",
            shape=(size + 1, width),
            initializer=keras.initializers.RandomNormal(stddev=scale),
            autocast=False,
        )
        self.vectors.follows, self.vectors.regularized = of, regularized

    def call(self, rows: Tensor) -> Tensor:
        return ops.cast(ops.take(self.vectors, rows, axis=0), self.compute_dtype)
