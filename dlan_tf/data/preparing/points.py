"""Simulated positions of the user, and the places that a position is confused with. Logs have no GPS of their own."""

import math

import numpy as np
from scipy.spatial import KDTree

from dlan_tf.data.preparing.catalog import Catalog

# Noise is a mixture of round Gaussians: the share of each, and its width in stated accuracies. Phones misstate their
# accuracy, and are sometimes far off. In all, about 68% of the points lie within the accuracy.
NOISE = {"noise_shares": [0.96, 0.036, 0.004], "noise_widths": [0.65, 2.8, 20.0]}
ACCURACIES_KM = (0.01, 3.0)
NEIGHBOURS = 32
# The neighbours of a point reach this many accuracies from it. In a crowded spot they are a sample.
REACH = 2.2
_THINNING = 2.5


def displaced(position: np.ndarray, centre: np.ndarray, sigma_km: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """`(n, 3)` positions, moved along the ground by `(n, 3)` standard normal numbers times each one's `sigma_km`."""
    up = position + centre.T
    up /= np.linalg.norm(up, axis=1, keepdims=True)
    return position + sigma_km[:, None] * (normal - up * (normal * up).sum(axis=1, keepdims=True))


class PointSampler:
    """Draws points around places, and for each point public places near it with their chances of being drawn.

    There is a tree of all public places, and trees of ever fewer, which keep popular ones longer. A point takes its
    nearest neighbours from a tree in which they just reach far enough. So all accuracies cost the same.
    """

    def __init__(self, catalog: Catalog, generator: np.random.Generator) -> None:
        self._catalog, public = catalog, max(catalog.public, 1)
        weight, draw = catalog.visitors[:public] + 1.0, generator.random(public)
        self._levels: list[tuple[np.ndarray, np.ndarray, KDTree]] = []
        while not self._levels or self._levels[-1][2].n > NEIGHBOURS:
            chance = np.minimum(weight / _THINNING ** len(self._levels), 1)
            kept = np.flatnonzero(draw < chance)
            tree = KDTree(catalog.position[:, kept].T, balanced_tree=False)
            # A tree with too few places answers with its size, and an endless distance.
            self._levels.append((np.append(kept, -1), np.append(np.log(chance[kept]), 0), tree))

    def draw(self, places: np.ndarray, uniform: np.ndarray, normal: np.ndarray) -> dict[str, np.ndarray]:
        """For `(B, P)` places, from `(B, P, 2)` uniform and `(B, P, 3)` normal numbers."""
        shape, (scale, component) = places.shape, uniform.reshape(-1, 2).T
        accuracy = ACCURACIES_KM[0] * (ACCURACIES_KM[1] / ACCURACIES_KM[0]) ** scale
        width = np.take(
            NOISE["noise_widths"], np.searchsorted(np.cumsum(NOISE["noise_shares"]), component), mode="clip"
        )
        true = self._catalog.position[:, places.ravel()].T.astype(float)
        point = displaced(true, self._catalog.centre, accuracy * width, normal.reshape(-1, 3))

        near, log_chance = np.zeros((len(point), NEIGHBOURS), np.int32), np.zeros((len(point), NEIGHBOURS), np.float32)
        reach, level, last = np.empty(len(point)), np.zeros(len(point), int), len(self._levels) - 1
        for number, (kept, chances, tree) in enumerate(self._levels):
            if not len(rows := np.flatnonzero(level == number)):
                continue
            km, found = tree.query(point[rows], NEIGHBOURS)
            near[rows], log_chance[rows], reach[rows] = (
                kept[found],
                chances[found],
                np.minimum(km[:, -1], math.tau * 1e4),
            )
            # The area to cover says how many trees to skip.
            trees = 2 * np.log(REACH * accuracy[rows] / (reach[rows] + 1e-3)) / np.log(_THINNING)
            level[rows] = np.where(trees > 0, np.minimum(number + np.maximum(trees, 1).astype(int), last), number)
        drawn = {"point": point, "point_accuracy_km": accuracy, "point_reach_km": reach, "point_log_chance": log_chance}
        arrays = {name: values.astype(np.float32) for name, values in drawn.items()} | {"point_places": near}
        return {name: values.reshape(*shape, *values.shape[1:]) for name, values in arrays.items()}
