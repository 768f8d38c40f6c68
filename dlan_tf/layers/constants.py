from typing import Any

import keras
import numpy as np
from keras import ops

from dlan_tf.layers.base import Layer


class Constants(Layer):
    """Tables that are derived from the catalog.

    They are variables, so that a large catalog does not become part of a compiled program. They are not saved with
    the weights, since the model's config holds the catalog.
    """

    def constant(self, name: str, values: np.ndarray) -> keras.Variable:
        # TensorFlow keeps int32 variables on the host, where a program compiled for a GPU cannot read them.
        dtype = "float32" if values.dtype.kind == "f" else "int64"
        table = self.add_weight(
            name=name,
            shape=values.shape,
            dtype=dtype,
            initializer=lambda shape, dtype: ops.convert_to_tensor(values.astype(dtype)),
            trainable=False,
            autocast=False,
        )
        table.follows = "catalog"
        return table

    def save_own_variables(self, store: Any) -> None:
        pass

    def load_own_variables(self, store: Any) -> None:
        pass
