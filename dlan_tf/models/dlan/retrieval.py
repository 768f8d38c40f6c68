"""Finds a query's likely new places in a large catalog, at a cost that does not grow with it.

It walks down a `PlaceTree`. A node gets the coarse score of an average place of its own, the best few are opened, and
the weight of the others is added up, so that scores stay probabilities over the whole catalog.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops

from dlan_tf.data.preparing.place_tree import FAN
from dlan_tf.layers.base import MASKED, Tensor, per_entry
from dlan_tf.layers.catalog_tensors import joined_runs
from dlan_tf.layers.context import Context, Narrowing
from dlan_tf.layers.geometry import squared_chords
from dlan_tf.layers.pool import RetrievedPool
from dlan_tf.layers.rows import pick
from dlan_tf.models import evidence

if TYPE_CHECKING:
    from dlan_tf.models.dlan.discovery import Discovery, DiscoveryQuery

CONSTANTS = {
    "exact_places": 50_000,  # up to so many public places, every query scans them all
    "opened_nodes": 96,  # at each level above the leaves
    "opened_leaves": 320,
}
_FACTS = ("log_count", "spread_km2", "reach_km", "popularity", "wide_spacing", "category_appeal")
_OF_A_POOL = ["position", "visitors", "wide", "category_appeal", "category", "hours_of_place"]


class Retrieval:
    def __init__(self, discovery: "Discovery", wide: np.ndarray, category_appeal: np.ndarray) -> None:
        self.discovery, self.tensors, self.constants = discovery, discovery.tensors, discovery.constants
        catalog = self.tensors.catalog
        tree, weight = catalog.tree, catalog.visitors + 0.5
        centres, spread_km2, reach_km = tree.extents(catalog.position)
        counts = tree.counts()
        log_count = np.where(counts > 0, np.log(counts.clip(1)), MASKED)
        means = np.log(tree.means(weight).clip(0.5)), tree.means(wide), tree.means(category_appeal / (weight + 0.5))
        self.levels = [len(tree.slots) // size for size in tree.sizes]
        self.no_leaf = self.levels[-1] - 1
        # Below the top, a node's children are one row of their level's table.
        top, *lower = np.split(
            np.stack([*centres, log_count, spread_km2, reach_km, *means]), np.cumsum(self.levels[:-1]), 1
        )
        self.tensors.hold_in_runs(tree.slots.reshape(-1, FAN).clip(min=0), _OF_A_POOL)
        self.tensors.hold(
            tree_0=top,
            **{f"tree_{level}": nodes.reshape(len(top), -1, FAN) for level, nodes in enumerate(lower, 1)},
            tree_leaves=tree.slots.reshape(-1, FAN),
            tree_slot=np.argsort(tree.slots)[-catalog.public :],
            public_share=np.bincount(catalog.category[: catalog.public], minlength=self.tensors.categories)
            / catalog.public,
        )

    def pool(self, context: Context, query: "DiscoveryQuery", narrowing: Narrowing | None, power: Any) -> RetrievedPool:
        anchors, point = self.discovery.anchors(context, query), context.point
        likings = self.discovery.coarse.likings(query.vector)
        liking = ops.logsumexp(likings + ops.log(self.tensors.take("public_share") + 1e-30), axis=1, keepdims=True)

        def for_the_user(position: Tensor, facts: dict[str, Tensor]) -> Tensor:
            features = self.discovery.nearness(anchors, position, per_entry(facts["spread_km2"]))
            features |= {name: per_entry(facts[name]) for name in _FACTS[3:]}
            return self.discovery.coarse.gates(query.vector, features)[:, 0] + liking

        def for_the_point(position: Tensor, facts: dict[str, Tensor]) -> Tensor:
            if point is None:
                return for_the_user(position, facts)
            likelihood = evidence.likelihood(point, position, self.constants, 2 * facts["spread_km2"])
            return power * (for_the_user(position, facts) + ops.log(likelihood + 1e-36))

        leaves, rest = self._walk(for_the_user)
        found, point_rest, is_complete = [leaves, leaves[:, :0]], rest, rest[:, 0] < MASKED / 2
        if point is not None:
            found[1], point_rest = self._walk_for(point.accuracy_km > 0, for_the_point)
        if narrowing is not None:

            def within_radius(position: Tensor, facts: dict[str, Tensor]) -> Tensor:
                km = ops.sqrt(squared_chords(narrowing.centre, position)[:, 0]) - facts["reach_km"]
                return ops.where(km <= narrowing.radius_km + 0.01, for_the_point(position, facts), MASKED)

            near, near_rest = self._walk_for(narrowing.radius_km > 0, within_radius)
            named = narrowing.candidates
            slots = self.tensors.take("tree_slot", ops.clip(named, 0, self.tensors.public - 1))
            is_public = (named >= 0) & (named < self.tensors.public)
            found.append(ops.concatenate([near, ops.where(is_public, slots // FAN, self.no_leaf)], axis=1))
            is_complete |= narrowing.has_candidates | (narrowing.radius_km > 0)[:, 0] & (near_rest[:, 0] < MASKED / 2)
        return RetrievedPool(self.tensors, found, (rest, point_rest), is_complete)

    def _walk(self, logits_of: Any) -> tuple[Tensor, Tensor]:
        """The best `(B, n)` leaves, and the log of the weight of the rest."""
        nodes, rest = None, []
        for level in range(len(self.levels)):
            name = f"tree_{level}"
            table = joined_runs(self.tensors.take(name, nodes, 1)) if level else self.tensors.take(name, axis=1)
            facts = dict(zip(_FACTS, ops.unstack(table[3:]), strict=True))
            logits = logits_of(table[:3], facts) + facts["log_count"]
            opened = self.constants.opened_leaves if level == len(self.levels) - 1 else self.constants.opened_nodes
            best, columns = ops.top_k(logits, min(opened, table.shape[2]))
            rest.append(ops.where(logits < best[:, -1:], logits, MASKED))
            nodes = pick(nodes, columns // FAN) * FAN + columns % FAN if level else columns
        return nodes, ops.logsumexp(ops.concatenate(rest, axis=1), axis=1, keepdims=True)

    def _walk_for(self, rows: Tensor, logits_of: Any) -> tuple[Tensor, Tensor]:
        """The same for the `(B, 1)` marked rows. The others get no leaf, and with none marked nothing is done."""

        def walk() -> tuple[Tensor, Tensor]:
            leaves, rest = self._walk(logits_of)
            return ops.where(rows, leaves, self.no_leaf), rest

        return ops.cond(ops.any(rows), walk, lambda: (ops.cast(rows, "int32")[:, :0], ops.cast(rows, "float32")))
