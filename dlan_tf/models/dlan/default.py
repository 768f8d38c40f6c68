import dataclasses
from typing import NamedTuple

import keras
from keras import ops

from dlan_tf.layers.base import MASKED, Tensor, as_float, dot, per_entry, per_query
from dlan_tf.layers.context import Context
from dlan_tf.layers.feature_dense import FeatureDense
from dlan_tf.layers.pair_network import PairNetwork
from dlan_tf.models import losses
from dlan_tf.models.dlan import discovery, revisit_features
from dlan_tf.models.dlan.base import DLAN, DLANSettings
from dlan_tf.models.dlan.discovery import Discovery, DiscoveryQuery
from dlan_tf.models.losses import Tensors
from dlan_tf.models.ranking import TINY, Proposal

SMALL_LOG_ROWS = 64_000


@dataclasses.dataclass(frozen=True)
class DefaultSettings(DLANSettings):
    """
    Attributes:
        hidden: The width of the revisit network. The discovery network has half of it.
        revisit_features: Whether the model sees more of a past check-in than its vector.
    """

    hidden: int = 32
    revisit_features: bool = True
    learning_rate: float = 0.012
    weight_decay: float = 0.05
    hide_time: float = 0.3
    hide_users: float = 0.2
    hide_places: float = 0.3

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("hidden", self.hidden > 0, "above 0")


class Choice(NamedTuple):
    check_ins: Tensor  # (B, L, d)
    attention: Tensor  # (B, heads, Q, L)
    logits: Tensor  # (B, Q, L + 2) for repeating each check-in, for a new public place, and for anywhere else
    discovery: DiscoveryQuery


class DefaultDLAN(DLAN, stored_as="dlan-pointer"):
    """The default: a query points at one of the user's past check-ins, or goes somewhere new.

    One softmax covers the check-ins, "a public place that is new to me" and "elsewhere" (a private place, or one that
    the model has never heard of). A place's probability is the sum over its check-ins, or, if it is new, the second
    entry's times its share in `Discovery`. Since "elsewhere" has its own share, scores stay calibrated on logs in
    which many visits cannot be foreseen.
    """

    Settings = DefaultSettings
    CONSTANTS = DLAN.CONSTANTS | revisit_features.CONSTANTS | discovery.CONSTANTS
    uses_query_time = True

    @property
    def scan_size(self) -> int:
        return (self.constants.scanned_places + 1) * self.discovery.width

    @property
    def weight_decay(self) -> float:
        """A small log has few steps in which to decay, and most need of it."""
        return self.settings.weight_decay * min(max(SMALL_LOG_ROWS / int(self.catalog.check_ins.sum()), 1), 8)

    def create_layers(self) -> None:
        d, hidden, dtype = self.settings.d, self.settings.hidden, self.dtype_policy

        def dense(units: int, name: str, activation: str | None = None) -> keras.Layer:
            return keras.layers.Dense(units, activation, dtype=dtype, name=name)

        # The intervals are logarithms here, so their bounds need not follow the data.
        self.create_shared_layers((1.0, 1.0), self.tensors.categories, scale=0.05)
        self.situation = FeatureDense(d, dtype=dtype, name="situation")
        self.widen, self.narrow, self.pointer = dense(2 * d, "widen", "relu"), dense(d, "narrow"), dense(d, "pointer")
        self.revisit = PairNetwork(hidden, dtype=dtype, name="revisit")
        self.traits, self.leave = dense(3, "traits"), dense(2, "leave")
        self.discovery = Discovery(self.catalog, self.tensors, d, -(-hidden // 2), self.constants, dtype=dtype)

    def _place_features(self, context: Context) -> dict[str, Tensor]:
        """What other users and the category say about each check-in's place."""
        known = per_entry(as_float(context.known))
        traits = as_float(self.traits(4.0 * self.embedding.category(context.category)))
        return {
            "visitors": known * per_entry(0.5 * ops.log(self.tensors.take("visitors", context.anchor))),
            "timeliness": known * self.discovery.timeliness(context, context.anchor),
            **{f"category_trait_{n}": per_entry(trait) for n, trait in enumerate(ops.unstack(traits, axis=2), 1)},
        }

    def encode(self, context: Context, training: bool = False) -> Choice:
        visible, features = context.visible(), revisit_features.of_history(context, self.constants)
        check_ins = self.embed(context, training)
        timed = per_query(ops.cast(context.timed, self.compute_dtype))
        query = context.last(check_ins) + timed * self.embedding.when(context.query_hour)
        query += self.situation(features.situation)
        attended, attention = self.attention(
            query, check_ins, visible, features.pairs["age"], features.pairs["distance"]
        )
        query += attended
        if self.settings.friends:
            query = self.friends(query, context.true_user, visible, check_ins)
        query += self.narrow(self.dropout(self.widen(query), training=training))

        revisit = dot(self.pointer(query), check_ins)
        if self.settings.revisit_features:
            # Untrained, a place's weight grows with the square root of its visits.
            revisit += self.revisit(query, features.pairs | self._place_features(context)) - features.pairs["visits"]
        revisit = ops.where(visible, revisit, MASKED)
        logits = ops.concatenate([revisit, as_float(self.leave(query))], axis=2)
        revisit_weights = ops.stop_gradient(ops.softmax(revisit)) * as_float(visible)
        return Choice(check_ins, attention, logits, DiscoveryQuery(query, features.first_visits, revisit_weights))

    def query_losses(self, context: Context, state: Choice, target: Tensors) -> Tensor:
        tensors, visible = self.tensors, context.visible()
        places = losses.candidates(target, target["negatives"], tensors.places)
        repeats = ops.logical_and(visible, ops.equal(per_query(target["place"]), per_entry(context.key)))
        is_first = ops.logical_not(ops.any(repeats, axis=2))
        # To the model in use, the place would be known and public only through its other visitors.
        others = tensors.take("visitors", places[:, : context.queries]) - 1.0
        is_new = ops.logical_and(is_first, others >= max(tensors.min_visitors, 1))
        right = ops.concatenate([repeats, ops.stack([is_new, ops.logical_xor(is_first, is_new)], axis=2)], axis=2)
        loss = ops.logsumexp(state.logits, axis=2) - ops.logsumexp(ops.where(right, state.logits, MASKED), axis=2)

        seen = as_float(ops.equal(per_query(context.key), per_entry(target["negatives"])))
        is_unseen = ops.matmul(as_float(visible), seen) < 0.5
        allowed = ops.logical_and(is_unseen, per_entry(target["negatives"] < tensors.public))
        own = ops.convert_to_tensor(losses.own_column(context.queries, places.shape[1]))
        both = self.discovery(context, state.discovery, places, own)
        coarse, fine = (losses.sampled_softmax(logits, target, allowed) for logits in both)
        # The coarse stage learns too, but is kept out of the reported value, which stays a log likelihood.
        return loss + as_float(is_new) * (fine + coarse - ops.stop_gradient(coarse))

    def propose(self, context: Context, state: Choice) -> Proposal:
        shares = ops.softmax(state.logits[:, 0])
        new = self.discovery.distribution(context, state.discovery) * (shares[:, -2:-1] + 1e-6)
        return Proposal(new, ops.where(context.real, shares[:, :-2] + TINY, 0.0))
