from typing import Any

import keras

from dlan_tf.layers.base import Layer
from dlan_tf.layers.catalog_tensors import CatalogTensors
from dlan_tf.layers.check_in_embedding import CheckInEmbedding
from dlan_tf.layers.interval_attention import IntervalAttention
from dlan_tf.layers.user_similarity import UserSimilarity


class Network(Layer):
    """The layers that both settings of DLAN have."""

    def __init__(
        self,
        tensors: CatalogTensors,
        settings: Any,
        longest: tuple[float, float],
        categories: int,
        scale: float,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.tensors, self.settings = tensors, settings
        d, dtype = settings.d, self.dtype_policy
        self.embedding = CheckInEmbedding(
            tensors.users, tensors.places, d, categories, scale, dtype=dtype, name="embedding"
        )
        self.dropout = keras.layers.Dropout(settings.dropout, dtype=dtype, name="dropout")
        bounds = longest if settings.intervals else None
        self.attention = IntervalAttention(d, settings.heads, bounds, dtype=dtype, name="attention")
        if settings.friends:
            self.friends = UserSimilarity(tensors.users, d, settings.friends, settings.mix, dtype=dtype, name="friends")
