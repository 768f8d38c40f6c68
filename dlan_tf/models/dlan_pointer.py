from typing import Any, NamedTuple

from keras import ops

from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.layers.base import MASKED
from dlan_tf.layers.catalog_tensors import CatalogTensors
from dlan_tf.layers.context import Context, as_float, per_entry, per_query
from dlan_tf.layers.discovery_matching import SCAN_HAUNTS, DiscoveryMatching, Seeker
from dlan_tf.layers.geometry import Tensor
from dlan_tf.layers.pair_network import PairNetwork
from dlan_tf.layers.revisit_features import weigh_history
from dlan_tf.models import losses
from dlan_tf.models.dlan_network import Network
from dlan_tf.models.losses import Tensors
from dlan_tf.models.ranking import TINY, Proposal


class Choice(NamedTuple):
    check_ins: Tensor  # (B, L, d)
    attention: Tensor  # (B, heads, Q, L)
    logits: Tensor  # (B, Q, L + 2) for repeating each check-in, for a new public place, and for anywhere else
    seeker: Seeker


class PointerNetwork(Network):
    """The default: a query points at one of the user's past check-ins, or goes somewhere new.

    One softmax covers the check-ins, "a public place that is new to me" and "elsewhere" (a private place, or one that
    the model has never heard of). A place's probability is the sum over its check-ins, or, if it is new, the second
    entry's times its share in `DiscoveryMatching`. Since "elsewhere" has its own share, scores stay calibrated on
    logs in which many visits cannot be foreseen.
    """

    def __init__(self, catalog: Catalog, tensors: CatalogTensors, settings: Any, **kwargs: Any) -> None:
        # The intervals are logarithms here, so their bounds need not follow the data.
        super().__init__(tensors, settings, (1.0, 1.0), categories=tensors.categories, scale=0.05, **kwargs)
        d, dtype = settings.d, self.dtype_policy
        self.situation = self.dense(d, "situation")
        self.widen, self.narrow = self.dense(2 * d, "widen", activation="relu"), self.dense(d, "narrow")
        self.pointer = self.dense(d, "pointer")
        self.revisit = PairNetwork(settings.hidden, dtype=dtype, name="revisit")
        self.traits = self.dense(3, "traits")
        self.leave = self.dense(2, "leave")
        self.discovery = DiscoveryMatching(catalog, tensors, d, -(-settings.hidden // 2), dtype=dtype, name="discovery")
        self.scan_size = (SCAN_HAUNTS + 1) * self.discovery.width

    def _place_features(self, context: Context) -> list[Tensor]:
        """What the crowd and the category say about each check-in's place."""
        known = per_entry(as_float(context.known))
        traits = as_float(self.traits(4.0 * self.embedding.kind(context.category)))
        return [
            known * per_entry(0.5 * ops.log(ops.take(self.tensors.visitors, context.anchor, axis=0))),
            known * self.tensors.timeliness(context, context.anchor),
            *map(per_entry, ops.unstack(traits, axis=2)),
        ]

    def call(self, context: Context, training: bool = False) -> Choice:
        visible, evidence = context.visible(), weigh_history(context)
        check_ins = self.dropout(self.embedding(context), training=training)
        timed = per_query(ops.cast(context.timed, self.compute_dtype))
        query = context.last(check_ins) + timed * self.embedding.when(context.query_hour)
        query += self.situation(evidence.situation)
        attended, attention = self.attention(
            query, check_ins, visible, evidence.pairs["age"], evidence.pairs["distance"]
        )
        query += attended
        if self.settings.friends:
            query = self.friends(query, context.user, visible, check_ins)
        query += self.narrow(self.dropout(self.widen(query), training=training))

        affinity = as_float(ops.matmul(self.pointer(query), ops.transpose(check_ins, [0, 2, 1])))
        revisit = affinity
        if self.settings.revisit_features:
            features = [*evidence.pairs.values(), *self._place_features(context)]
            # Untrained, a place's weight grows with the square root of its visits.
            revisit += self.revisit(query, features) - evidence.pairs["visits"]
        revisit = ops.where(visible, revisit, MASKED)
        logits = ops.concatenate([revisit, as_float(self.leave(query))], axis=2)
        haunts = ops.stop_gradient(ops.softmax(revisit)) * as_float(visible)
        return Choice(check_ins, attention, logits, Seeker(query, evidence.places, haunts))

    def query_losses(self, context: Context, state: Choice, target: Tensors) -> Tensor:
        tensors, visible = self.tensors, context.visible()
        places = losses.candidates(target, target["negatives"], tensors.places)
        repeats = ops.logical_and(visible, ops.equal(per_query(target["place"]), per_entry(context.key)))
        is_first = ops.logical_not(ops.any(repeats, axis=2))
        # To the model in use, the place would be known and public only through its other visitors.
        others = ops.take(tensors.visitors, places[:, : context.queries], axis=0) - 1.0
        is_new = ops.logical_and(is_first, others >= max(tensors.min_visitors, 1))
        right = ops.concatenate([repeats, ops.stack([is_new, ops.logical_xor(is_first, is_new)], axis=2)], axis=2)
        loss = ops.logsumexp(state.logits, axis=2) - ops.logsumexp(ops.where(right, state.logits, MASKED), axis=2)

        seen = as_float(ops.equal(per_query(context.key), per_entry(target["negatives"])))
        allowed = ops.logical_and(
            ops.matmul(as_float(visible), seen) < 0.5, per_entry(target["negatives"] < tensors.public)
        )
        own = ops.convert_to_tensor(losses.own_column(context.queries, places.shape[1]))
        coarse, fine = (
            losses.sampled_softmax(logits, target, allowed)
            for logits in self.discovery(context, state.seeker, places, own)
        )
        # The coarse stage learns too, but is kept out of the reported value, which stays a log likelihood.
        return loss + as_float(is_new) * (fine + coarse - ops.stop_gradient(coarse))

    def propose(self, context: Context, state: Choice) -> Proposal:
        shares = ops.softmax(state.logits[:, 0])
        new = self.discovery.distribution(context, state.seeker) * (shares[:, -2:-1] + 1e-6)
        return Proposal(new, ops.where(context.real, shares[:, :-2] + TINY, 0.0))
