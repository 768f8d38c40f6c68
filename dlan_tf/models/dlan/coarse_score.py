from typing import Any

from keras import ops

from dlan_tf.layers.base import Layer, Tensor, dot
from dlan_tf.layers.embedding import Embedding
from dlan_tf.layers.gated_sum import GatedSum


class CoarseScore(Layer):
    """A logit for a new place that is cheap enough for a whole catalog: liking + `GatedSum` of a few features.

    Takes a `(B, Q, d)` query, `(B or 1, C)` categories, and the features. Returns the logits and the liking, which is
    the query's taste for each place's category.
    """

    def __init__(self, categories: int, d: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.category = Embedding(categories, d, "category", dtype=self.dtype_policy, name="category")
        self.taste = self.dense(d, "taste")
        self.gates = GatedSum(dtype=self.dtype_policy, name="gates")

    def call(self, query: Tensor, category: Tensor, features: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        liking = dot(self.taste(query), self.category(category))
        return liking + self.gates(query, features), liking

    def likings(self, query: Tensor) -> Tensor:
        """`(B, categories)`, for one query a row. For many places, that is quicker than a product for each."""
        vectors = ops.cast(self.category.vectors[:-1], self.compute_dtype)
        return dot(self.taste(query), ops.expand_dims(vectors, 0))[:, 0]
