"""How the default model scores the public places that a user has not been to."""

from typing import Any, NamedTuple, Self

import numpy as np
from keras import ops

from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.layers.base import Layer, Tensor, as_float, dot, gather, per_entry, per_query
from dlan_tf.layers.catalog_tensors import CatalogTensors
from dlan_tf.layers.context import Context, Point
from dlan_tf.layers.geometry import squared_chords
from dlan_tf.layers.pair_network import PairNetwork
from dlan_tf.layers.pool import Pool
from dlan_tf.layers.rows import Groups, flat_index, pick_rows
from dlan_tf.models.dlan.coarse_score import CoarseScore
from dlan_tf.models.dlan.retrieval import Retrieval
from dlan_tf.models.dlan.revisit_features import log_km

CONSTANTS = {
    "shortlist": 128,  # how many of the coarse stage's best places the fine stage scores
    "area_shortlist": 384,  # the same, given a point whose accuracy is an area and not a door:
    "area_km": 0.15,  # there the coarse stage has little left to go by
    "refill": 96,  # if fewer of those pass the filters, the best that do are added
    "point_power": 0.95,  # see `Discovery.power`
    "scanned_places": 6,  # over the whole catalog, distances are from this many of the user's likeliest places,
    "scan_spreads_rest": True,  # which stand in for the others too. Else the scan's total is too low.
    "building_km2": 0.002,  # the squared radii of the same building, block and neighbourhood
    "block_km2": 0.05,
    "neighbourhood_km2": 1.0,
    "neighbour_ranks": [4, 32],  # a place's surroundings are the distances to its 4th and 32nd nearest public place
    "category_prior_places": 5.0,  # a user's share of a category starts as everyone's, worth this many places
    "hours_prior_visitors": 8.0,  # a place's hours count half with this many visitors
    "category_prior_visitors": 20.0,  # and so do a category's hours and its visitors for each place
}


class DiscoveryQuery(NamedTuple):
    """All that discovery reads of Q queries."""

    vector: Tensor  # (B, Q, d)
    first_visits: Tensor  # (B, Q, L) marks one visible check-in at each of the user's places
    revisit_weights: Tensor  # (B, Q, L) where the user is likely to be about now; they sum to one
    here: Tensor  # (B, Q, 3) the position,
    last_place: Tensor  # (B, Q) the place or -1,
    last_category: Tensor  # (B, Q) and the category of the last check-in
    waves: Tensor  # (B, Q, n) the query time on the dials of `rhythm`; zero if it is withheld
    period: Tensor  # (B, Q) the query's column of `recent_visitors`
    positions: Tensor  # (B, L, 3) of the check-ins
    categories: Tensor  # (B, L)

    def picked(self, queries: Tensor) -> Self:
        """The `(B, P)` queries, each in a row of its own."""
        count = queries.shape[1]
        return type(self)(*(pick_rows(x, queries) for x in self[:-2]), *(ops.repeat(x, count, 0) for x in self[-2:]))


class Discovery(Layer):
    """Two stages, which learn from the same sampled places.

    The `CoarseScore` ranks the whole catalog. The fine stage, a `PairNetwork` over richer features, corrects it on a
    shortlist. A training target is counted in the place statistics, which a real first visit never is: `own` marks
    it, and its share is taken out again.
    """

    def __init__(self, tensors: CatalogTensors, d: int, hidden: int, constants: Any, **kwargs: Any) -> None:
        super().__init__(name="discovery", **kwargs)
        catalog = tensors.catalog
        self.tensors, self.constants, self.width = tensors, constants, max(catalog.public, 1)
        tight, wide = 0.5 * np.log(catalog.spacing_km(constants.neighbour_ranks) + 0.02) + 0.5
        statistics = _category_statistics(catalog, constants.category_prior_visitors)
        tensors.hold(tight=tight, wide=wide, rhythm=catalog.rhythm, recent=catalog.recent_visitors, **statistics)
        links = np.pad(np.c_[catalog.link_place, catalog.link_users], [(0, catalog.max_links), (0, 0)])
        tensors.hold(link_start=catalog.link_start, links=links)
        self.coarse = CoarseScore(tensors.categories, d, dtype=self.dtype_policy, name="coarse")
        self.fine = PairNetwork(hidden, dtype=self.dtype_policy, name="fine")
        is_large = catalog.public > constants.exact_places
        self.retrieval = Retrieval(self, wide, statistics["category_appeal"]) if is_large else None

    def waves(self, context: Context) -> Tensor:
        angles = per_query(context.query_hour) * (2 * np.pi / self.tensors.catalog.rhythm_hours.astype(np.float32))
        return ops.concatenate([ops.cos(angles), ops.sin(angles)], axis=2) * per_query(as_float(context.timed))

    def query(self, context: Context, vector: Tensor, first_visits: Tensor, weights: Tensor) -> DiscoveryQuery:
        catalog, positions = self.tensors.catalog, ops.transpose(context.position, [1, 2, 0])
        periods = catalog.recent_visitors.shape[1] - 1
        elapsed = as_float(context.query_time) - (catalog.trained_from - catalog.origin)
        period = ops.clip(elapsed * (periods / (catalog.trained_until - catalog.trained_from + 1)), 0, periods)
        return DiscoveryQuery(
            vector=vector,
            first_visits=first_visits,
            revisit_weights=weights,
            here=context.last(positions),
            last_place=context.last(ops.where(context.known, context.anchor, -1)),
            last_category=context.last(context.category),
            waves=self.waves(context),
            period=period,
            positions=positions,
            categories=context.category,
        )

    def timeliness(self, waves: Tensor, places: Tensor, own: Any = 0.0) -> Tensor:
        """`(B, Q, C)`: how well the query time agrees with the hours of the first visits to `(B, C)` places.

        It is zero without a query time, and small where visitors are few.
        """
        agreement = dot(waves, self.tensors.take("rhythm", places)) - own * ops.sum(waves * waves, 2, keepdims=True)
        others = per_entry(self.tensors.take("visitors", places)) - own
        return agreement / (others + self.constants.hours_prior_visitors)

    def links(self, places: Tensor) -> tuple[Tensor, Tensor]:
        """The places visited just before or after each of `places`, and by how many users: `(..., max_links)`."""
        tensors, places = self.tensors, ops.expand_dims(places, -1)
        slots = tensors.take("link_start", places) + np.arange(tensors.catalog.max_links, dtype=np.int32)
        linked, users = ops.unstack(tensors.take("links", slots), axis=-1)
        return linked, as_float(users) * as_float(slots < tensors.take("link_start", places + 1))

    def place_features(self, places: Tensor | slice, own: Any = 0.0) -> dict[str, Tensor]:
        """The coarse features that are the same for every query."""
        others = per_entry(self.tensors.take("visitors", places)) - own
        return {
            "popularity": ops.log(others + 0.5),
            "wide_spacing": per_entry(self.tensors.take("wide", places)),
            "category_appeal": per_entry(self.tensors.take("category_appeal", places)) / (others + 1.0),
        }

    def features(self, query: DiscoveryQuery, places: Tensor, own: Any = 0.0, point: Point | None = None) -> tuple:
        """The coarse and the fine features, each `(B, Q or 1, C)`, of `(B, C)` places."""
        tensors, constants, visited = self.tensors, self.constants, query.first_visits
        own = own if tensors.catalog.has_log else 0.0
        category, position = tensors.take("category", places), tensors.locate(places)
        km2, here_km2 = (squared_chords(ops.transpose(x, [2, 0, 1]), position) for x in (query.positions, query.here))
        count = ops.sum(visited, axis=2, keepdims=True)
        spread = visited / (count + 1e-6)
        in_block = ops.matmul(ops.concatenate([query.revisit_weights, spread], 1), 1.0 / (km2 + constants.block_km2))
        near_likely, near_all = ops.split(in_block, 2, axis=1)
        coarse = _nearness(here_km2, near_likely) | self.place_features(places, own)

        in_category = ops.matmul(visited, as_float(ops.equal(per_query(query.categories), per_entry(category))))
        share, prior = per_entry(tensors.take("category_share", places)), constants.category_prior_places
        linked, users = self.links(ops.maximum(query.last_place, 0))
        is_link = ops.equal(ops.expand_dims(linked, 3), places[:, None, None])
        link_users = ops.sum(ops.where(is_link, ops.expand_dims(users, 3), 0.0), axis=2)
        column = np.arange(tensors.catalog.recent_visitors.shape[1], dtype=np.float32)
        recent = dot(as_float(ops.equal(ops.floor(per_query(query.period)), column)), tensors.take("recent", places))
        accuracy, closeness = ops.zeros_like(here_km2), ops.zeros_like(here_km2)
        if point is not None:
            given, km = per_query(as_float(point.accuracy_km > 0)), per_query(point.accuracy_km) + 1e-6
            accuracy += given * (1.0 - 0.25 * ops.log(km))
            closeness += given / (1.0 + squared_chords(point.position, position) / (km * km))
        return coarse, {
            "distance": -coarse["closeness"],
            "near_likely_places": coarse["near_likely_places"],
            "near_own_places": _log_density(near_all),
            "building": _log_density(ops.matmul(visited, constants.building_km2 / (km2 + constants.building_km2))),
            "neighbourhood": _log_density(ops.matmul(spread, 1.0 / (km2 + constants.neighbourhood_km2))),
            "popularity": coarse["popularity"] - 1.0,
            "recent_visitors": ops.log1p(2.0 * recent),
            "tight_spacing": per_entry(tensors.take("tight", places)),
            "wide_spacing": coarse["wide_spacing"],
            "category_appeal": per_entry(tensors.take("category_appeal", places)),
            "category_habit": ops.log((in_category + prior * share) / (share * (count + prior))),
            "category_hours": dot(query.waves, tensors.take("category_rhythm", category)),
            "same_category": as_float(ops.equal(per_query(query.last_category), per_entry(category))),
            "links": ops.log1p(ops.relu(link_users - own)) * per_query(as_float(query.last_place >= 0)),
            "timeliness": self.timeliness(query.waves, places, own),
            "point_accuracy": accuracy,
            "point_closeness": closeness,
        }

    def logits(self, query: DiscoveryQuery, places: Tensor, coarse: dict, fine: dict) -> tuple[Tensor, Tensor]:
        """The coarse logits and the fine stage's corrections, `(B, Q, C)`, from `features`."""
        logits, liking = self.coarse(query.vector, self.tensors.take("category", places), coarse)
        return logits, self.fine(query.vector, fine | {"liking": liking})

    def anchors(self, context: Context, query: DiscoveryQuery) -> tuple[Tensor, Tensor]:
        """For windows of one query: the `(3, B, n)` positions of the last and the likeliest places, and weights."""
        groups = Groups(context.key)
        by_place = ops.where(groups.is_first(), groups.sum(query.revisit_weights)[:, 0], 0.0)
        weights, entries = ops.top_k(by_place, min(self.constants.scanned_places, context.length))
        if self.constants.scan_spreads_rest:
            weights /= ops.sum(weights, axis=1, keepdims=True) + 1e-9
        likely = gather(ops.reshape(context.position, [3, -1]), flat_index(entries, context.length), axis=1)
        return ops.concatenate([context.here, likely], axis=2), per_entry(ops.pad(weights, [(0, 0), (1, 0)]))

    def nearness(self, anchors: tuple[Tensor, Tensor], position: Tensor, spread_km2: Tensor = None) -> dict:
        """The other coarse features, as the `anchors` alone give them. A group of places has a spread."""
        km2 = squared_chords(anchors[0], position)
        km2 = km2 if spread_km2 is None else km2 + 0.5 * spread_km2
        return _nearness(km2[:, :1], ops.matmul(anchors[1], 1.0 / (km2 + self.constants.block_km2)))

    def scan(self, context: Context, query: DiscoveryQuery, pool: Pool) -> Tensor:
        """The coarse logits, `(B, width)`, for windows of one query."""
        features = self.nearness(self.anchors(context, query), self.tensors.locate(pool.places))
        gated = self.coarse.gates(query.vector, features | self.place_features(pool.places))[:, 0]
        return gated + pool.spread(self.coarse.likings(query.vector), "category")

    def power(self, point: Point, knows_points: bool) -> Tensor:
        """`(B, 1)`: what each place's weight is raised to. As trained, a model is too sure among neighbours."""
        return ops.where(point.accuracy_km > 0, self.constants.point_power if knows_points else 1.0, 1.0)


def _category_statistics(catalog: Catalog, prior_visitors: float) -> dict[str, np.ndarray]:
    """For each place, its category's share of all visitors, and how many a public place of it gets, against any."""
    kinds, public = len(catalog.categories) + 1, slice(max(catalog.public, 1))
    visitors = np.bincount(catalog.category, catalog.visitors, kinds)
    # A few busy places must not speak for the quiet ones, which are those that need their category.
    seen, places = (np.bincount(catalog.category[public], x, kinds) for x in (np.log1p(catalog.visitors[public]), None))
    usual = max(seen.sum() / places.sum(), 1e-6)
    rhythm = np.stack([np.bincount(catalog.category, wave, kinds) for wave in catalog.rhythm.T], axis=1)
    counts = visitors if visitors.any() else places
    return {
        "category_share": (np.maximum(counts, 0.5) / max(counts.sum(), 1))[catalog.category],
        "category_appeal": np.log((seen + prior_visitors * usual) / (places + prior_visitors) / usual)[
            catalog.category
        ],
        "category_rhythm": 2 * rhythm / (visitors[:, None] + prior_visitors),
    }


def _nearness(here_km2: Tensor, density: Tensor) -> dict[str, Tensor]:
    return {"closeness": -log_km(here_km2), "near_likely_places": _log_density(density)}


def _log_density(density: Tensor) -> Tensor:
    return 0.5 * ops.log(density + 1e-5)
