from typing import Any

import keras

# Far below any real logit, yet finite, so that a row with nothing to choose from gives no NaN.
MASKED = -1e9


class Layer(keras.layers.Layer):
    """A layer that leaves its inputs' dtype alone: times and distances stay float32 under mixed precision.

    Keras's own `get_config` serves, since every constructor here takes plain values.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        # Sublayers build themselves on their first call, so only a layer with its own `build` has to wait for one.
        self.built = type(self).build is keras.layers.Layer.build

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        keras.saving.register_keras_serializable("dlan_tf")(cls)

    def dense(self, units: int, name: str, **kwargs: Any) -> keras.layers.Dense:
        return keras.layers.Dense(units, dtype=self.dtype_policy, name=name, **kwargs)
