"""Draws the places that a training query's target is compared with."""

import numpy as np

from dlan_tf.data.preparing.catalog import Catalog

# A draw lands within one of these shares of all visitors around a place of the window. The first is everywhere.
REACHES = np.array([1, 1 / 8, 1 / 64, 1 / 512])
ANCHORS = 8
_BITS = 21


def _along_curve(catalog: Catalog) -> np.ndarray:
    """The places in Morton order, in which most neighbours on the map are neighbours in the list."""
    cells = [
        ((degrees / 360 + 0.5) * (2**_BITS - 1)).astype(np.int64) for degrees in (catalog.latitude, catalog.longitude)
    ]
    code = np.zeros(len(catalog), np.int64)
    for bit in range(_BITS):
        for axis, cell in enumerate(cells):
            code |= (cell >> bit & 1) << (2 * bit + axis)
    return np.argsort(code, kind="stable")


class NegativeSampler:
    """Samples popular places and places near a window's own, and says how likely each draw was.

    The places are laid on a ring of length one, in an order that follows the map, each as wide as its share of
    visitors. A draw is a point near one of the window's places. Its density is known exactly, so the log-probability
    correction is exact, and a draw costs the same in a catalog of any size.
    """

    def __init__(self, catalog: Catalog, count: int) -> None:
        self.places = len(catalog)
        self.samples = 0 < count < self.places
        self.count = count if self.samples else self.places
        # A listed place is drawn even if nobody has been there.
        weights = catalog.visitors + catalog.has_listings * (np.arange(self.places) < catalog.public)
        self._share = weights / weights.sum()
        self._order = _along_curve(catalog)
        self._ends = self._share[self._order].cumsum()
        self._middle = np.empty(self.places)
        self._middle[self._order] = self._ends - self._share[self._order] / 2

    def draw(self, anchors: np.ndarray, uniform: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Maps `(batch, ANCHORS)` places and `(batch, count)` random numbers to places and log expected counts."""
        if not self.samples:
            return np.tile(np.arange(self.places, dtype=np.int32), (len(anchors), 1)), np.zeros_like(
                uniform, np.float32
            )
        centres = self._middle[anchors]
        # Every other draw is by popularity alone; the rest go round the anchors and the narrower reaches.
        slot = np.arange(self.count)
        anchor, level = slot // 2 % ANCHORS, slot % 2 * (1 + slot // (2 * ANCHORS) % (len(REACHES) - 1))
        points = (centres[:, anchor] + (uniform - 0.5) * REACHES[level]) % 1
        draws = np.zeros((ANCHORS, len(REACHES)))
        np.add.at(draws, (anchor, level), 1)
        apart = np.abs((points[:, :, None] - centres[:, None] + 0.5) % 1 - 0.5)
        density = sum((apart <= reach / 2 + 1e-12) @ (draws[:, i] / reach) for i, reach in enumerate(REACHES))
        places = self._order[np.searchsorted(self._ends, points).clip(max=self.places - 1)]
        return places.astype(np.int32), np.log(density * self._share[places]).astype(np.float32)
