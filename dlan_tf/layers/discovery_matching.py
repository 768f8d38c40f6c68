from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.layers.base import MASKED, Layer
from dlan_tf.layers.catalog_tensors import CatalogTensors
from dlan_tf.layers.constants import Constants
from dlan_tf.layers.context import Context, as_float, per_entry, per_query
from dlan_tf.layers.embedding import Embedding
from dlan_tf.layers.geometry import Tensor, squared_chords
from dlan_tf.layers.pair_network import PairNetwork
from dlan_tf.layers.revisit_features import log_km
from dlan_tf.layers.rows import Groups, flat_index, pick, sum_into

SHORTLIST = 128
SCAN_HAUNTS = 6
# The squared radii, in km², of the same building, the same block and the same neighbourhood.
BUILDING, BLOCK, NEIGHBOURHOOD = 0.002, 0.05, 1.0


class Seeker(NamedTuple):
    """A query in search of a new place."""

    vector: Tensor  # (B, Q, d)
    places: Tensor  # (B, Q, L) weights of the visible check-ins, such that each place counts once
    haunts: Tensor  # (B, Q, L) where the user is likely to be about now; sums to one


class Surroundings(Constants):
    """`table` is `(3, places)`: how far apart places lie around each, closely and widely, and its category's share."""

    def __init__(self, catalog: Catalog, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        spacing = 0.5 * np.log(catalog.spacing_km + 0.02) + 0.5
        share = np.bincount(catalog.category, catalog.visitors) / catalog.visitors.sum()
        self.table = self.constant("table", np.vstack([spacing, share[catalog.category]]))


class DiscoveryMatching(Layer):
    """Scores the public places that a user has not been to, in two stages.

    The coarse stage is cheap enough for a whole catalog: popularity, category and distance from the user's haunts,
    weighted by the query. The fine stage, a `PairNetwork` over richer features, shares out again the probability of
    the coarse stage's `SHORTLIST` best. Both learn from the same sampled places.

    A training target is counted in the crowd's statistics, which a real first visit never is. `own` marks it, and its
    share is taken out again.
    """

    def __init__(self, catalog: Catalog, tensors: CatalogTensors, d: int, hidden: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.tensors, self.width = tensors, max(catalog.public, 1)
        self.surroundings = Surroundings(catalog, name="surroundings")
        self.category = Embedding(tensors.categories, d, "category", dtype=self.dtype_policy, name="category")
        self.taste = self.dense(d, "taste")
        self.gates = self.dense(
            4, "gates", kernel_initializer="zeros", bias_initializer=keras.initializers.Constant(0.5)
        )
        self.fine = PairNetwork(hidden, dtype=self.dtype_policy, name="fine")

    def _coarse(self, seeker: Seeker, liking: Tensor, *features: Tensor) -> Tensor:
        gates = ops.split(as_float(self.gates(seeker.vector)), 4, axis=2)
        return sum((gate * x for gate, x in zip(gates, features, strict=True)), liking)

    def call(self, context: Context, seeker: Seeker, places: Tensor, own: Any = 0.0) -> tuple[Tensor, Tensor]:
        """The coarse and fine logits, `(B, Q, C)`, of `(B, C)` places."""
        tensors = self.tensors
        category = tensors.category(places)
        squared_km = squared_chords(context.position, tensors.locate(places))
        here = log_km(context.last(squared_km))
        spread = seeker.places / (ops.sum(seeker.places, axis=2, keepdims=True) + 1e-6)
        block = ops.matmul(ops.concatenate([seeker.haunts, spread], axis=1), 1.0 / (squared_km + BLOCK))
        near_haunts, near_places = ops.split(_log_density(block), 2, axis=1)
        others = per_entry(ops.take(tensors.visitors, places, axis=0)) - own
        popularity = ops.log(others + 0.5)
        tight, wide, category_share = (
            per_entry(x) for x in ops.unstack(ops.take(self.surroundings.table, places, axis=1))
        )
        taste = self.taste(seeker.vector)
        liking = as_float(ops.matmul(taste, ops.transpose(self.category(category), [0, 2, 1])))
        coarse = self._coarse(seeker, liking, -here, near_haunts, popularity, wide)

        same_category = as_float(ops.equal(per_query(context.category), per_entry(category)))
        expected = category_share * (ops.sum(seeker.places, axis=2, keepdims=True) + 5.0)
        linked, users = tensors.links(context.last(context.anchor))
        is_link = ops.equal(ops.expand_dims(linked, 3), ops.reshape(places, [-1, 1, 1, places.shape[1]]))
        link_users = ops.sum(ops.where(is_link, ops.expand_dims(users, 3), 0.0), axis=2)
        features = {
            "here": here,
            "near_haunts": near_haunts,
            "near_places": near_places,
            "building": _log_density(ops.matmul(seeker.places, BUILDING / (squared_km + BUILDING))),
            "neighbourhood": _log_density(ops.matmul(spread, 1.0 / (squared_km + NEIGHBOURHOOD))),
            "popularity": popularity - 1.0,
            "tight": tight,
            "wide": wide,
            "liking": liking,
            "category_habit": ops.log((ops.matmul(seeker.places, same_category) + 5.0 * category_share) / expected),
            "same_category": context.last(same_category),
            "links": ops.log1p(ops.relu(link_users - own)) * per_query(as_float(context.last(context.known))),
            "timeliness": tensors.timeliness(context, places, own),
        }
        fine = self.fine(seeker.vector, list(features.values()))
        return coarse, fine + coarse

    def _scan(self, context: Context, seeker: Seeker) -> Tensor:
        """The coarse logits, `(B, public)`, for windows of one query. Only the weightiest haunts count here."""
        tensors, width = self.tensors, self.width
        groups = Groups(context.key)
        by_place = ops.where(groups.is_first(), groups.sum(seeker.haunts)[:, 0], 0.0)
        weights, entries = ops.top_k(by_place, min(SCAN_HAUNTS, context.length))
        anchors = tensors.locate(ops.concatenate([context.anchor[:, -1:], pick(context.anchor, entries)], axis=1))
        squared_km = squared_chords(anchors, ops.expand_dims(tensors.position[:, :width], 1))
        near_haunts = ops.matmul(per_entry(ops.pad(weights, [(0, 0), (1, 0)])), 1.0 / (squared_km + BLOCK))
        likings = as_float(
            ops.matmul(self.taste(seeker.vector), ops.transpose(ops.cast(self.category.vectors, self.compute_dtype)))
        )
        return self._coarse(
            seeker,
            ops.take(likings, tensors.public_categories(width), axis=2),
            -log_km(squared_km[:, :1]),
            _log_density(near_haunts),
            ops.log(tensors.visitors[:width] + 0.5),
            self.surroundings.table[1, :width],
        )[:, 0]

    def distribution(self, context: Context, seeker: Seeker) -> Tensor:
        """`(B, public)`: the probability of each place, given that the next one is public and new to the user."""
        public_visit = as_float(ops.logical_and(context.real, context.key < self.width))
        is_new = sum_into(public_visit, ops.clip(context.key, 0, self.width - 1), self.width) < 0.5
        coarse = ops.where(is_new, ops.softmax(ops.where(is_new, self._scan(context, seeker), MASKED)) + 1e-30, 0.0)
        shares, shortlist = ops.top_k(coarse, min(SHORTLIST, self.width))
        _, fine = self(context, seeker, shortlist)
        fine = ops.softmax(ops.where(shares > 0, fine[:, 0], MASKED)) * ops.sum(shares, axis=1, keepdims=True)
        flat = ops.reshape(flat_index(shortlist, self.width), [-1, 1])
        refined = ops.scatter_update(ops.reshape(coarse, [-1]), flat, ops.reshape(fine, [-1]))
        return ops.reshape(refined, [-1, self.width])


def _log_density(density: Tensor) -> Tensor:
    return 0.5 * ops.log(density + 1e-5)
