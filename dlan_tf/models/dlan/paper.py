import dataclasses
from typing import NamedTuple

from keras import ops

from dlan_tf.layers.attention_matching import AttentionMatching
from dlan_tf.layers.base import Tensor, as_float, per_entry
from dlan_tf.layers.context import Context
from dlan_tf.layers.geometry import kilometres
from dlan_tf.models import losses
from dlan_tf.models.dlan.base import DLAN, DLANSettings
from dlan_tf.models.losses import Tensors
from dlan_tf.models.ranking import TINY, Proposal

# Up to this size, which covers the paper's two cities, training sums its softmax over every place. Above it, the
# sum is estimated from the sampled ones.
EXACT_PLACES = 8192


@dataclasses.dataclass(frozen=True)
class PaperSettings(DLANSettings):
    """The paper's section 6.3: a window holds a user's 100 check-ins, and a step 16 windows.

    Attributes:
        balanced_negatives: How many negatives the balanced sampler draws.
    """

    d: int = 30
    heads: int = 5
    friends: int = 2
    history: int = 100
    window_queries: int = 100
    batch_queries: int = 1600
    negatives: int = 1024
    dropout: float = 0.2
    learning_rate: float = 0.004
    patience: int = 3
    hide_users: float = 0.0
    hide_places: float = 0.0
    balanced_negatives: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("balanced_negatives", 1 <= self.balanced_negatives <= 64, "from 1 to 64")


class Trajectory(NamedTuple):
    check_ins: Tensor  # (B, L, d) R, after the attention
    mixed: Tensor  # (B, L, d) R', after the friends


class PaperDLAN(DLAN, stored_as="dlan-paper"):
    """DLAN as its paper has it. The attention is causal, so that one pass serves every prefix of a window."""

    Settings = PaperSettings

    @property
    def scan_size(self) -> int:
        return self.settings.history * self.tensors.places

    def create_layers(self) -> None:
        longest = self.catalog.longest_intervals
        self.create_shared_layers(longest, categories=0, scale=0.3, ids=max(self.tensors.users, self.tensors.places))
        longest_km = longest[1] if self.settings.intervals else None
        self.matching = AttentionMatching(self.settings.d, longest_km, dtype=self.dtype_policy, name="matching")

    def encode(self, context: Context, training: bool = False) -> Trajectory:
        embedded, visible = self.embed(context, training), context.visible(context.length)
        attended, _ = self.attention(embedded, embedded, visible, *context.intervals())
        mixed = self.friends(attended, context.true_user, visible, attended) if self.settings.friends else attended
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
            summed = self._logits(context, state, self.all_places())
        else:
            summed = self._logits(context, state, target["negatives"]) - per_entry(target["log_count"])
        log_sum = ops.logsumexp(summed, axis=2, keepdims=True)
        votes = ops.exp(ops.minimum(logits - log_sum, 0.0))
        has_history = as_float(context.last(context.real))
        return losses.balanced(self._mean_over_prefix(context, votes), target, negatives) * has_history

    def propose(self, context: Context, state: Trajectory) -> Proposal:
        votes = self._mean_over_prefix(context, ops.softmax(self._logits(context, state, self.all_places())))[:, 0]
        popularity = self.tensors.take("check_ins") / ops.sum(self.tensors.take("check_ins"))
        return Proposal(ops.where(context.real[:, -1:], votes + TINY, popularity))
