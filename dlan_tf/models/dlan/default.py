import dataclasses
from typing import NamedTuple

import keras
from keras import ops

from dlan_tf.data.preparing.place_tree import FAN
from dlan_tf.data.preparing.training_windows import POINTS
from dlan_tf.layers.base import MASKED, Dense, Tensor, as_float, dot, per_entry, per_query
from dlan_tf.layers.context import Context, Narrowing, Point
from dlan_tf.layers.feature_dense import FeatureDense
from dlan_tf.layers.geometry import squared_chords
from dlan_tf.layers.pair_network import PairNetwork
from dlan_tf.layers.pool import Pool
from dlan_tf.layers.rows import Groups, pick_rows, sum_into
from dlan_tf.models import evidence, losses
from dlan_tf.models.dlan import discovery, retrieval, revisit_features
from dlan_tf.models.dlan.base import DLAN, DLANSettings
from dlan_tf.models.dlan.discovery import Discovery, DiscoveryQuery
from dlan_tf.models.dlan.new_places import new_places
from dlan_tf.models.losses import Tensors
from dlan_tf.models.ranking import TINY, Proposal

SMALL_LOG_ROWS = 64_000
# A query with a point weighs as much as this many without.
POINT_WEIGHT = 2.0


@dataclasses.dataclass(frozen=True)
class DefaultSettings(DLANSettings):
    """
    Attributes:
        hidden: The width of the revisit network. The discovery network has half of it.
        revisit_features: Whether the model sees more of a past check-in than its vector.
        points: How many queries of a window also learn with a simulated position. With 0, Bayes's rule serves.
        id_vectors: So many of the busiest users and places get a vector of their own, which tends to learn by heart.
    """

    hidden: int = 32
    revisit_features: bool = True
    points: int = POINTS
    id_vectors: int = 0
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
    CONSTANTS = DLAN.CONSTANTS | revisit_features.CONSTANTS | discovery.CONSTANTS | retrieval.CONSTANTS
    # Jumps of all lengths are about equally likely, on a log scale. This makes their density sum to about one.
    CONSTANTS |= {"jump_spread": 30.0}
    uses_query_time = reads_point = True

    @property
    def scan_size(self) -> int:
        places = self.constants.opened_leaves * FAN if self.retrieves else self.discovery.width
        return (self.constants.scanned_places + 1) * places

    @property
    def weight_decay(self) -> float:
        """A small log has few steps in which to decay, and most need of it."""
        return self.settings.weight_decay * min(max(SMALL_LOG_ROWS / int(self.catalog.check_ins.sum() or 1), 1), 8)

    def create_layers(self) -> None:
        d, hidden, dtype = self.settings.d, self.settings.hidden, self.dtype_policy

        def dense(units: int, name: str, activation: str | None = None) -> keras.Layer:
            return Dense(units, activation, dtype=dtype, name=name)

        # The intervals are logarithms here, so their bounds need not follow the data.
        self.create_shared_layers((1.0, 1.0), self.tensors.categories, scale=0.05, ids=self.settings.id_vectors)
        self.situation = FeatureDense(d, dtype=dtype, name="situation")
        self.widen, self.narrow, self.pointer = dense(2 * d, "widen", "relu"), dense(d, "narrow"), dense(d, "pointer")
        self.revisit = PairNetwork(hidden, dtype=dtype, name="revisit")
        self.traits, self.leave = dense(3, "traits"), dense(2, "leave")
        self.discovery = Discovery(self.tensors, d, -(-hidden // 2), self.constants, dtype=dtype)
        self.retrieves = self.discovery.retrieval is not None
        if self.settings.points:
            self.elsewhere = PairNetwork(8, dtype=dtype, name="elsewhere")

    def _place_features(self, context: Context) -> dict[str, Tensor]:
        """What other users and the category say about each check-in's place."""
        known, visitors = per_entry(as_float(context.known)), self.tensors.take("visitors", context.anchor)
        traits = as_float(self.traits(4.0 * self.embedding.category(context.category)))
        return {
            "visitors": known * per_entry(0.5 * ops.log(ops.maximum(visitors, 1.0))),
            "timeliness": known * self.discovery.timeliness(self.discovery.waves(context), context.anchor),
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
        discovery = self.discovery.query(context, query, features.first_visits, revisit_weights)
        return Choice(check_ins, attention, logits, discovery)

    def query_losses(self, context: Context, state: Choice, target: Tensors) -> Tensor:
        tensors, visible = self.tensors, context.visible()
        places = losses.candidates(target, target["negatives"], tensors.places)
        repeats = ops.logical_and(visible, ops.equal(per_query(target["place"]), per_entry(context.key)))
        is_first = ops.logical_not(ops.any(repeats, axis=2))
        is_new = ops.logical_and(is_first, self._would_be_public(places[:, : context.queries]))
        right = ops.concatenate([repeats, ops.stack([is_new, ops.logical_xor(is_first, is_new)], axis=2)], axis=2)
        loss = ops.logsumexp(state.logits, axis=2) - ops.logsumexp(ops.where(right, state.logits, MASKED), axis=2)

        seen = as_float(ops.equal(per_query(context.key), per_entry(target["negatives"])))
        is_unseen = ops.matmul(as_float(visible), seen) < 0.5
        allowed = ops.logical_and(is_unseen, per_entry(target["negatives"] < tensors.public))
        own = ops.convert_to_tensor(losses.own_column(context.queries, places.shape[1]))
        query = state.discovery
        coarse, corrections = self.discovery.logits(query, places, *self.discovery.features(query, places, own))
        coarse_loss, fine_loss = (losses.sampled_softmax(x, target, allowed) for x in (coarse, coarse + corrections))
        # Only the fine stage is in the reported value, which so stays a log likelihood. All the terms learn.
        unreported = as_float(is_new) * coarse_loss
        if self.settings.points and "point" in target:
            negatives = ops.where(allowed, coarse[:, :, context.queries :] - per_entry(target["log_count"]), MASKED)
            log_total = ops.stop_gradient(ops.logsumexp(negatives, axis=2))
            unreported += self._point_losses(context, state, target, right, log_total)
        return loss + as_float(is_new) * fine_loss + unreported - ops.stop_gradient(unreported)

    def _would_be_public(self, places: Tensor) -> Tensor:
        """To the model in use, a place that is not listed would be public only through its other visitors."""
        catalog = self.catalog
        least = -1 if catalog.has_listings else 1 if catalog.ranks_all else catalog.min_visitors
        return ops.logical_and(places < catalog.public, self.tensors.take("visitors", places) > least)

    def _point_losses(
        self, context: Context, state: Choice, target: Tensors, right: Tensor, log_total: Tensor
    ) -> Tensor:
        """`(B, Q)`: for a few queries, the loss given a point. It is one softmax over all that lies within its reach.

        `log_total` estimates the log of the sum that turns a query's coarse logits into probabilities.
        """
        picked, count = target["point_query"], target["point_query"].shape[1]
        # The point teaches the fine stage and the chance of elsewhere. The rest learns best without it.
        state = keras.tree.map_structure(ops.stop_gradient, state)
        drawn = {name: ops.reshape(x, [-1, 1, *x.shape[2:]]) for name, x in target.items() if name.startswith("point")}
        point = Point(ops.transpose(drawn["point"], [2, 0, 1]), drawn["point_accuracy_km"])
        query, place = state.discovery.picked(picked), ops.maximum(pick_rows(target["place"], picked), 0)
        logits, right, visible = (pick_rows(x, picked)[:, 0] for x in (state.logits, right, context.visible()))
        key, located = (ops.repeat(x, count, axis=0) for x in (context.key, context.located))
        history = context._replace(position=ops.transpose(query.positions, [2, 0, 1]), located=located)

        near = drawn["point_places"][:, 0]
        places = ops.concatenate([place, ops.maximum(near, 0)], axis=1)
        own = ops.convert_to_tensor(losses.own_column(1, places.shape[1]))
        coarse, corrections = self.discovery.logits(query, places, *self.discovery.features(query, places, own, point))
        coarse, position = ops.stop_gradient(coarse), self.tensors.locate(places)
        new = (
            coarse[:, 0] - pick_rows(log_total, picked) + ops.log(evidence.likelihood(point, position, self.constants))
        )
        new -= ops.pad(drawn["point_log_chance"][:, 0], [(0, 0), (1, 0)])
        is_seen = ops.any(ops.logical_and(per_query(visible), ops.equal(per_query(key), per_entry(near))), axis=1)
        is_other = (near >= 0) & (near < self.tensors.public) & ops.not_equal(near, place) & ~is_seen
        new = ops.where(ops.concatenate([right[:, -2:-1], is_other], axis=1), new, MASKED)

        reach_km2 = ops.square(drawn["point_reach_km"])
        revisit = logits[:, :-2] + ops.log(evidence.history_likelihood(point, history, self.constants))
        is_near = ops.logical_or(squared_chords(point.position, history.position)[:, 0] <= reach_km2, ~located)
        elsewhere = logits[:, -1:] + self._log_density_elsewhere(query, point)
        parts = [ops.where(is_near, revisit, MASKED), elsewhere, logits[:, -2:-1] + new + corrections[:, 0]]
        logits = ops.concatenate(parts, axis=1)
        right = ops.concatenate([right[:, :-2], right[:, -1:], right[:, -2:-1], ops.zeros_like(is_other)], axis=1)
        loss = ops.logsumexp(logits, axis=1) - ops.logsumexp(ops.where(right, logits, MASKED), axis=1)
        is_reached = squared_chords(point.position, position[:, :, :1])[:, 0, 0] <= reach_km2[:, 0]
        loss = ops.where(
            is_reached & (loss < -MASKED / 2) & (pick_rows(log_total, picked)[:, 0] > MASKED / 2), loss, 0.0
        )
        return POINT_WEIGHT * sum_into(ops.reshape(loss, [-1, count]), picked, context.queries)

    def _log_density_elsewhere(self, query: DiscoveryQuery, point: Point) -> Tensor:
        """`(B, 1)`: of the point, given a next place that cannot be named. It starts as that of a jump from here."""
        scale = ops.square(point.accuracy_km) + 1e-12
        km2, here_km2 = (
            squared_chords(point.position, ops.transpose(x, [2, 0, 1])) for x in (query.positions, query.here)
        )
        jump = -ops.log(self.constants.jump_spread * (here_km2[:, 0] + scale + self.constants.block_km2))
        if not self.settings.points:
            return jump
        spread = query.first_visits / (ops.sum(query.first_visits, axis=2, keepdims=True) + 1e-6)
        near_own = ops.sum(spread / (km2 + per_query(scale) + self.constants.block_km2), axis=2, keepdims=True)
        features = {
            "distance": revisit_features.log_km(here_km2),
            "near_own_places": 0.5 * ops.log(near_own + 1e-5),
            "point_accuracy": per_query(revisit_features.log_km(scale)),
        }
        return jump + self.elsewhere(query.vector, features)[:, 0]

    def retrieve(self, context: Context, state: Choice, narrowing: Narrowing | None) -> Pool | None:
        if self.discovery.retrieval is None:
            return None
        power = 1.0 if context.point is None else self.discovery.power(context.point, self.settings.points > 0)
        return self.discovery.retrieval.pool(context, state.discovery, narrowing, power)

    def propose(self, context: Context, state: Choice) -> Proposal:
        shares, point = ops.softmax(state.logits[:, 0]), context.point
        new = new_places(self.discovery, context, state.discovery, knows_points=self.settings.points > 0)
        history, is_new = shares[:, :-2], shares[:, -2:-1] + 1e-6
        if point is not None:
            history *= evidence.history_likelihood(point, context, self.constants)
            elsewhere = shares[:, -1:] * ops.exp(self._log_density_elsewhere(state.discovery, point))
            power = self.discovery.power(point, self.settings.points > 0)
            history *= ops.power(Groups(context.key).sum(per_entry(history))[:, 0] + 1e-30, power - 1.0)
            is_new, elsewhere = ops.power(is_new, power), ops.power(elsewhere, power)
            total = ops.sum(history, axis=1, keepdims=True) + is_new * new.total + elsewhere + 1e-37
            history, is_new = (x / ops.where(point.accuracy_km > 0, total, 1.0) for x in (history, is_new))
        catalog = ops.where(new.is_new, ops.minimum(new.weights * is_new, 1.0) + TINY, 0.0)
        return Proposal(catalog, ops.where(context.real, history + TINY, 0.0))
