from typing import Any, NamedTuple

import numpy as np
from keras import ops

from dlan_tf.data.local_time import HOUR
from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.layers.attention_matching import AttentionMatching
from dlan_tf.layers.catalog_tensors import CatalogTensors
from dlan_tf.layers.context import Context, as_float, hours_between, per_entry, per_query
from dlan_tf.layers.geometry import Tensor, kilometres
from dlan_tf.models import losses
from dlan_tf.models.dlan_network import Network
from dlan_tf.models.losses import Tensors
from dlan_tf.models.ranking import TINY, Proposal

# Up to this size, which covers the paper's two cities, training sums its softmax over every place. Above it, the
# sum is estimated from the sampled ones.
EXACT_PLACES = 8192


def longest_intervals(catalog: Catalog) -> tuple[float, float]:
    """Bounds on the hours and the kilometres between two training rows."""
    diagonal = float(np.linalg.norm(np.ptp(catalog.position, axis=1)))
    return max((catalog.trained_until - catalog.trained_from) / HOUR, 1.0), max(diagonal, 0.01)


class Trajectory(NamedTuple):
    check_ins: Tensor  # (B, L, d) R, after the attention
    mixed: Tensor  # (B, L, d) R', after the friends


class PaperNetwork(Network):
    """DLAN as its paper has it. The attention is causal, so that one pass serves every prefix of a window."""

    def __init__(self, catalog: Catalog, tensors: CatalogTensors, settings: Any, **kwargs: Any) -> None:
        longest = longest_intervals(catalog)
        super().__init__(tensors, settings, longest, categories=0, scale=0.3, **kwargs)
        longest_km = longest[1] if settings.intervals else None
        self.matching = AttentionMatching(settings.d, longest_km, dtype=self.dtype_policy, name="matching")
        self.scan_size = settings.history * tensors.places

    def call(self, context: Context, training: bool = False) -> Trajectory:
        embedded = self.dropout(self.embedding(context), training=training)
        visible = context.visible(context.length)
        hours = hours_between(per_query(context.time), per_entry(context.time))
        attended, _ = self.attention(embedded, embedded, visible, hours, kilometres(context.position, context.position))
        mixed = self.friends(attended, context.user, visible, attended) if self.settings.friends else attended
        return Trajectory(attended, mixed)

    def _logits(self, context: Context, state: Trajectory, places: Tensor) -> Tensor:
        distances = kilometres(context.position, self.tensors.locate(places))
        return self.matching(state.mixed, self.embedding.place(places), distances)

    def _mean_over_prefix(self, context: Context, votes: Tensor) -> Tensor:
        visible = as_float(context.visible())
        return ops.matmul(visible / ops.maximum(ops.sum(visible, axis=2, keepdims=True), 1.0), votes)

    def query_losses(self, context: Context, state: Trajectory, target: Tensors) -> Tensor:
        negatives = target["uniform"][:, : self.settings.balanced_negatives]
        logits = self._logits(context, state, losses.candidates(target, negatives, self.tensors.places))
        if self.tensors.places <= EXACT_PLACES:
            summed = self._logits(context, state, self.tensors.all_places())
        else:
            summed = self._logits(context, state, target["negatives"]) - per_entry(target["log_count"])
        log_sum = ops.logsumexp(summed, axis=2, keepdims=True)
        votes = ops.exp(ops.minimum(logits - log_sum, 0.0))
        has_history = as_float(context.last(context.real))
        return losses.balanced(self._mean_over_prefix(context, votes), target, negatives) * has_history

    def propose(self, context: Context, state: Trajectory) -> Proposal:
        logits = self._logits(context, state, self.tensors.all_places())
        votes = self._mean_over_prefix(context, ops.softmax(logits))[:, 0]
        popularity = self.tensors.check_ins / ops.sum(self.tensors.check_ins)
        return Proposal(ops.where(context.real[:, -1:], votes + TINY, popularity))
