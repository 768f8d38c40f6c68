"""Chooses what a map shows, so that neither a stray point nor a second city shrinks the first to a dot."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from dlan_tf.data.globe import EARTH_RADIUS_KM, on_globe

MOST_AREAS = 4
LEAST_SHARE = 0.03
# Points belong to one area if a chain of occupied cells of this size joins them.
CELL_KM = 25.0
# The share of an area's weight that may lie far out on each side without widening its frame.
STRAY_SHARE = 0.03
LEAST_REACH_KM = 0.25


class Area(NamedTuple):
    """A square with its middle at a position, and `reach_km` from there to each side."""

    latitude: float
    longitude: float
    reach_km: float

    def project(self, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        """`(2, points)`: kilometres east and north. Azimuthal equidistant, so it holds at a pole and at 180°."""
        x, y, z = on_globe(latitude, longitude - self.longitude) / EARTH_RADIUS_KM
        sine, cosine = np.sin(np.radians(self.latitude)), np.cos(np.radians(self.latitude))
        north, up = cosine * z - sine * x, sine * z + cosine * x
        bearing = np.arctan2(y, north)
        return EARTH_RADIUS_KM * np.arctan2(np.hypot(y, north), up) * np.stack([np.sin(bearing), np.cos(bearing)])

    def holds(self, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        return np.abs(self.project(latitude, longitude)).max(axis=0) <= self.reach_km


def find_areas(latitude: np.ndarray, longitude: np.ndarray, weight: np.ndarray) -> list[Area]:
    """Frames for the weightiest groups of one or more points, weightiest first."""
    cells, cell = np.unique(np.floor(on_globe(latitude, longitude) / CELL_KM).T, axis=0, return_inverse=True)
    touching = KDTree(cells).query_pairs(1.8, output_type="ndarray").T
    graph = coo_array((np.ones(touching.shape[1]), tuple(touching)), shape=(len(cells), len(cells)))
    group = connected_components(graph, directed=False)[1][cell.ravel()]
    shares = np.bincount(group, weight) / weight.sum()
    largest = np.argsort(-shares, kind="stable")[:MOST_AREAS]
    members = [group == number for number in largest if shares[number] >= LEAST_SHARE]
    if sum(weight[member].sum() for member in members) < weight.sum() / 2:  # scattered, with no city to speak of
        members = [np.ones(len(weight), bool)]
    return [_frame(latitude[member], longitude[member], weight[member]) for member in members]


def _frame(latitude: np.ndarray, longitude: np.ndarray, weight: np.ndarray) -> Area:
    points = on_globe(latitude, longitude)
    flat = _above(points @ weight).project(latitude, longitude)
    low, high = np.array(
        [np.quantile(axis, [STRAY_SHARE, 1 - STRAY_SHARE], weights=weight, method="inverted_cdf") for axis in flat]
    ).T[:, :, None]
    slack = 0.25 * (high - low).max() + LEAST_REACH_KM
    kept = ((flat >= low - slack) & (flat <= high + slack)).all(axis=0)
    area = _above(points[:, kept].min(axis=1) + points[:, kept].max(axis=1))
    reach_km = np.abs(area.project(latitude[kept], longitude[kept])).max()
    return area._replace(reach_km=max(1.12 * float(reach_km), LEAST_REACH_KM))


def _above(point: np.ndarray) -> Area:
    x, y, z = point
    return Area(float(np.degrees(np.arctan2(z, np.hypot(x, y)))), float(np.degrees(np.arctan2(y, x))), 0.0)
