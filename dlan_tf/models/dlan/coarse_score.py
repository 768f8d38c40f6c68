from typing import Any

from keras import ops

from dlan_tf.layers.base import Layer, Tensor, dot, gather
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
        taste, vectors = self.taste(query), self.category.vectors
        if category.shape[0] == 1 and category.shape[1] > vectors.shape[0]:
            # Many places that all queries share: one product for each category is quicker than one for each place.
            likings = dot(taste, ops.expand_dims(ops.cast(vectors, self.compute_dtype), 0))
            liking = gather(likings, category[0], axis=2)
        else:
            liking = dot(taste, self.category(category))
        return liking + self.gates(query, features), liking
