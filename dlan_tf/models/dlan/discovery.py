"""How the default model scores the public places that a user has not been to."""

from typing import Any, NamedTuple

import numpy as np
from keras import ops

from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.layers.base import MASKED, Layer, Tensor, as_float, dot, per_entry, per_query
from dlan_tf.layers.catalog_tensors import CatalogTensors
from dlan_tf.layers.context import Context
from dlan_tf.layers.geometry import squared_chords
from dlan_tf.layers.pair_network import PairNetwork
from dlan_tf.layers.rows import Groups, flat_index, pick, sum_into
from dlan_tf.models.dlan.coarse_score import CoarseScore
from dlan_tf.models.dlan.revisit_features import log_km
from dlan_tf.models.ranking import TINY

CONSTANTS = {
    "shortlist": 128,  # how many of the coarse stage's best places the fine stage scores
    "scanned_places": 6,  # over the whole catalog, distances are from this many of the user's likeliest places
    "building_km2": 0.002,  # the squared radii of the same building, block and neighbourhood
    "block_km2": 0.05,
    "neighbourhood_km2": 1.0,
    "neighbour_ranks": [4, 32],  # a place's surroundings are the distances to its 4th and 32nd nearest public place
    "category_prior_places": 5.0,  # a user's share of a category starts as everyone's, worth this many places
    "hours_prior_visitors": 8.0,  # a place's hours count half with this many visitors
}


class DiscoveryQuery(NamedTuple):
    vector: Tensor  # (B, Q, d)
    first_visits: Tensor  # (B, Q, L) marks one visible check-in at each of the user's places
    revisit_weights: Tensor  # (B, Q, L) where the user is likely to be about now; they sum to one


class Discovery(Layer):
    """Two stages, which learn from the same sampled places.

    The `CoarseScore` ranks the whole catalog. The fine stage, a `PairNetwork` over richer features, shares out again
    the probability of the shortlist. A training target is counted in the place statistics, which a real first visit
    never is: `own` marks it, and its share is taken out again.
    """

    def __init__(
        self, catalog: Catalog, tensors: CatalogTensors, d: int, hidden: int, constants: Any, **kwargs: Any
    ) -> None:
        super().__init__(name="discovery", **kwargs)
        self.tensors, self.constants, self.width = tensors, constants, max(catalog.public, 1)
        self.radians_per_hour = 2 * np.pi / catalog.rhythm_hours.astype(np.float32)
        tight, wide = 0.5 * np.log(catalog.spacing_km(constants.neighbour_ranks) + 0.02) + 0.5
        share = np.bincount(catalog.category, catalog.visitors) / catalog.visitors.sum()
        tensors.hold(tight=tight, wide=wide, category_share=share[catalog.category], rhythm=catalog.rhythm)
        self.coarse = CoarseScore(tensors.categories, d, dtype=self.dtype_policy, name="coarse")
        self.fine = PairNetwork(hidden, dtype=self.dtype_policy, name="fine")

    def timeliness(self, context: Context, places: Tensor, own: Any = 0.0) -> Tensor:
        """`(B, Q, C)`: how well the query time agrees with the hours of the first visits to `(B, C)` places.

        It is zero without a query time, and small where visitors are few.
        """
        angles = per_query(context.query_hour) * self.radians_per_hour
        waves = ops.concatenate([ops.cos(angles), ops.sin(angles)], axis=2) * per_query(as_float(context.timed))
        agreement = dot(waves, self.tensors.take("rhythm", places)) - own * ops.sum(waves * waves, 2, keepdims=True)
        return agreement / (
            per_entry(self.tensors.take("visitors", places)) - own + self.constants.hours_prior_visitors
        )

    def coarse_features(self, places: Tensor | slice, here_km2: Tensor, density: Tensor, own: Any = 0.0) -> dict:
        """From each place's squared distance to the last check-in, and the density of likely places there."""
        return {
            "closeness": -log_km(here_km2),
            "near_likely_places": _log_density(density),
            "popularity": ops.log(per_entry(self.tensors.take("visitors", places)) - own + 0.5),
            "wide_spacing": per_entry(self.tensors.take("wide", places)),
        }

    def call(self, context: Context, query: DiscoveryQuery, places: Tensor, own: Any = 0.0) -> tuple[Tensor, Tensor]:
        """The coarse and fine logits, `(B, Q, C)`, of `(B, C)` places."""
        tensors, constants, visited = self.tensors, self.constants, query.first_visits
        category, km2 = tensors.take("category", places), squared_chords(context.position, tensors.locate(places))
        count = ops.sum(visited, axis=2, keepdims=True)
        spread = visited / (count + 1e-6)
        in_block = ops.matmul(
            ops.concatenate([query.revisit_weights, spread], axis=1), 1.0 / (km2 + constants.block_km2)
        )
        near_likely, near_all = ops.split(in_block, 2, axis=1)
        cheap = self.coarse_features(places, context.last(km2), near_likely, own)
        coarse, liking = self.coarse(query.vector, category, cheap)

        same_category = as_float(ops.equal(per_query(context.category), per_entry(category)))
        share, prior = per_entry(tensors.take("category_share", places)), constants.category_prior_places
        linked, users = tensors.links(context.last(context.anchor))
        is_link = ops.equal(ops.expand_dims(linked, 3), ops.reshape(places, [-1, 1, 1, places.shape[1]]))
        link_users = ops.sum(ops.where(is_link, ops.expand_dims(users, 3), 0.0), axis=2)
        features = {
            "distance": -cheap["closeness"],
            "near_likely_places": cheap["near_likely_places"],
            "near_own_places": _log_density(near_all),
            "building": _log_density(ops.matmul(visited, constants.building_km2 / (km2 + constants.building_km2))),
            "neighbourhood": _log_density(ops.matmul(spread, 1.0 / (km2 + constants.neighbourhood_km2))),
            "popularity": cheap["popularity"] - 1.0,
            "tight_spacing": per_entry(tensors.take("tight", places)),
            "wide_spacing": cheap["wide_spacing"],
            "liking": liking,
            "category_habit": ops.log((ops.matmul(visited, same_category) + prior * share) / (share * (count + prior))),
            "same_category": context.last(same_category),
            "links": ops.log1p(ops.relu(link_users - own)) * per_query(as_float(context.last(context.known))),
            "timeliness": self.timeliness(context, places, own),
        }
        return coarse, coarse + self.fine(query.vector, features)

    def scan(self, context: Context, query: DiscoveryQuery) -> Tensor:
        """The coarse logits, `(B, public)`, for windows of one query."""
        groups, public = Groups(context.key), slice(self.width)
        by_place = ops.where(groups.is_first(), groups.sum(query.revisit_weights)[:, 0], 0.0)
        weights, entries = ops.top_k(by_place, min(self.constants.scanned_places, context.length))
        anchors = ops.concatenate([context.anchor[:, -1:], pick(context.anchor, entries)], axis=1)
        km2 = squared_chords(self.tensors.locate(anchors), self.tensors.locate(public))
        density = ops.matmul(per_entry(ops.pad(weights, [(0, 0), (1, 0)])), 1.0 / (km2 + self.constants.block_km2))
        features = self.coarse_features(public, km2[:, :1], density)
        return self.coarse(query.vector, self.tensors.take("category", public), features)[0][:, 0]

    def distribution(self, context: Context, query: DiscoveryQuery) -> Tensor:
        """`(B, public)`: the probability of each place, given that the next one is public and new to the user."""
        public_visit = as_float(ops.logical_and(context.real, context.key < self.width))
        is_new = sum_into(public_visit, ops.clip(context.key, 0, self.width - 1), self.width) < 0.5
        coarse = ops.where(is_new, ops.softmax(ops.where(is_new, self.scan(context, query), MASKED)) + TINY, 0.0)
        shares, shortlist = ops.top_k(coarse, min(self.constants.shortlist, self.width))
        _, fine = self(context, query, shortlist)
        fine = ops.softmax(ops.where(shares > 0, fine[:, 0], MASKED)) * ops.sum(shares, axis=1, keepdims=True)
        flat = ops.reshape(flat_index(shortlist, self.width), [-1, 1])
        refined = ops.scatter_update(ops.reshape(coarse, [-1]), flat, ops.reshape(fine, [-1]))
        return ops.reshape(refined, [-1, self.width])


def _log_density(density: Tensor) -> Tensor:
    return 0.5 * ops.log(density + 1e-5)
