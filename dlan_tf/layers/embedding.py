from typing import Any

import keras
from keras import ops

from dlan_tf.layers.base import Layer, Role, Tensor, gather


class Embedding(Layer):
    """One learned vector for each of `size` things, and a last one for whatever is unknown.

    Args:
        of: `"place"`, `"user"` or `"category"` if the rows are the catalog's, so that they follow it when it changes.
        scale: The standard deviation of the first values.
        regularized: Asks `LazyAdamW` for smaller steps and a stronger decay, for rows that would memorise.

    >>> Embedding(100, 8, of="place")(np.array([[3, 100]])).shape
    TensorShape([1, 2, 8])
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
        self.of, self.regularized = of, regularized
        initializer = keras.initializers.RandomNormal(stddev=scale)
        # Without autocast, mixed precision casts the rows that are used and not all of them.
        self.vectors = self.add_weight(name="vectors", shape=(size + 1, width), initializer=initializer, autocast=False)

    def role(self, weight_name: str) -> Role:
        return Role(rows=self.of, has_unknown=True, regularized=self.regularized)

    def call(self, rows: Tensor) -> Tensor:
        return ops.cast(gather(self.vectors, rows), self.compute_dtype)
