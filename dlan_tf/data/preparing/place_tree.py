"""A spatial index of the public places, as arrays that a graph can walk. NumPy alone."""

from typing import NamedTuple, Self

import numpy as np

# The places of a leaf, and the children of any other node.
FAN = 16
_MOST_TOP_NODES = 512
_TIER_GROWTH = 4


class PlaceTree(NamedTuple):
    """Node n of a level has the children `n * FAN` to `n * FAN + FAN - 1` in the next, and a leaf those `slots`.

    The places come in the order of their popularity, and each tier of it is divided up on its own. So a node's places
    are alike in that too, and the few that people go far for are together.

    Attributes:
        slots: The place in each slot of each leaf, or -1.
        sizes: How many slots a node spans, for each level from the top down to the leaves.
    """

    slots: np.ndarray
    sizes: list[int]

    @classmethod
    def of(cls, position: np.ndarray) -> Self:
        """For `(3, places)` positions."""
        places, sizes = position.shape[1], [FAN * FAN, FAN]
        while places > _MOST_TOP_NODES * sizes[0]:
            sizes.insert(0, sizes[0] * FAN)
        # One more leaf than is needed stays empty, and stands for none.
        slots, start, end = np.full(-(-(places + FAN) // sizes[0]) * sizes[0], -1, np.int32), 0, sizes[0]
        while start < places:
            order = _by_halving(position[:, start:end])
            slots[start : start + len(order)] = start + order
            start, end = end, end * _TIER_GROWTH
        return cls(slots, sizes)

    def means(self, values: np.ndarray) -> np.ndarray:
        """The mean of each place's value over every node, level after level."""
        filled = np.where(self.slots >= 0, values[self.slots], 0.0)
        return np.concatenate([filled.reshape(-1, size).sum(axis=1) for size in self.sizes]) / self.counts().clip(1)

    def counts(self) -> np.ndarray:
        return np.concatenate([(self.slots >= 0).reshape(-1, size).sum(axis=1) for size in self.sizes])

    def extents(self, position: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each node's `(3, nodes)` centre, and its places' mean squared and largest distance from that."""
        centres, start, squares = np.stack([self.means(axis) for axis in position]), 0, []
        for size in self.sizes:
            slots = self.slots.reshape(-1, size)
            own = centres[:, start : start + len(slots), None].astype(np.float32)
            squares.append(((position[:, slots] - own) ** 2).sum(axis=0) * (slots >= 0))
            start += len(slots)
        total, largest = (np.concatenate([reduce(level, axis=1) for level in squares]) for reduce in (np.sum, np.max))
        return centres, total / self.counts().clip(1), np.sqrt(largest)


def _by_halving(position: np.ndarray) -> np.ndarray:
    """The order of a k-d tree, in which each aligned run of `FAN` times a power of two is compact."""
    order = np.arange(position.shape[1])
    size = FAN << int(np.ceil(np.log2(max(len(order) / FAN, 1))))
    while size > FAN:
        whole = len(order) // size * size
        for runs in (order[:whole].reshape(-1, size), order[whole:][None]):
            if runs.shape[1] > size // 2:
                points = position[:, runs]
                widest = points[np.ptp(points, axis=2).argmax(axis=0), np.arange(len(runs))]
                runs[:] = np.take_along_axis(runs, np.argpartition(widest, size // 2, axis=1), axis=1)
        size //= 2
    return order
