"""The bases of the models that count and do not learn."""

from typing import Any

import numpy as np
from keras import ops

from dlan_tf.layers.base import Tensor, as_float
from dlan_tf.layers.context import Context
from dlan_tf.layers.rows import sum_into
from dlan_tf.models.losses import Tensors
from dlan_tf.models.ranking import Proposal
from dlan_tf.models.recommender import Recommender


class CountingBaseline(Recommender):
    """A model with nothing to learn. Its scores are weights divided by their sum."""

    def query_losses(self, context: Context, state: Any, target: Tensors) -> Tensor:
        return ops.zeros_like(target["place"], dtype="float32")

    def popularity(self) -> Tensor:
        """`(1, places)`: each place's share of the check-ins. Equal counts keep the catalog's order."""
        weights = self.tensors.take("check_ins") + 0.1 * (1.0 - as_float(self.all_places()) / self.tensors.places)
        return weights / ops.sum(weights)


class VisitCounting(CountingBaseline):
    """Ranks the user's own places, known to the catalog or not, by the weights of the visits to them.

    The rest of the catalog follows, by popularity.
    """

    # All new places together weigh less than the lightest visit of the user's own.
    CONSTANTS = {"new_places_weight": 1e-6}

    def visit_weights(self, context: Context) -> Tensor:
        """`(B or 1, L)`, each above `new_places_weight`."""
        raise NotImplementedError

    def propose(self, context: Context, state: Any) -> Proposal:
        tensors = self.tensors
        own = as_float(context.real) * self.visit_weights(context)
        visits = sum_into(as_float(ops.equal(context.key, context.anchor)), context.anchor, tensors.places)
        new = ops.where(visits > 0, 0.0, self.constants.new_places_weight * self.popularity())[:, : tensors.public]
        total = ops.maximum(ops.sum(own, axis=1, keepdims=True) + ops.sum(new, axis=1, keepdims=True), 1e-20)
        return Proposal(new / total, own / total)


def once_each(context: Context) -> np.ndarray:
    """`(1, L)`: one for each visit, and so little more for a later one that it only breaks ties."""
    return (1.0 + 0.05 / (1.0 + context.lag(1)[0])).astype(np.float32)
