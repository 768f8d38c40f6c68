"""Distances between positions. A position is kilometres along three axes, and the axes are the first dimension."""

from keras import ops

from dlan_tf.data.globe import EARTH_RADIUS_KM
from dlan_tf.layers.base import Tensor


def squared_chords(first: Tensor, second: Tensor) -> Tensor:
    """Squared straight-line kilometres, `(batch, m, n)`, between `(3, batch, m)` and `(3, batch or 1, n)`.

    Below 1,000 km a chord is within 0.1% of the way over the ground, and it is always in the same order.
    """
    squares = [
        ops.square(ops.expand_dims(one, 2) - ops.expand_dims(other, 1))
        for one, other in zip(ops.unstack(first), ops.unstack(second), strict=True)
    ]
    return squares[0] + squares[1] + squares[2]


def ground_km(squared_chord: Tensor) -> Tensor:
    """The haversine distance (DLAN, equations 2 and 3), to one part in 8,000 at the antipodes and exact nearby.

    XLA's arcsine on a CPU costs as much as the rest of a model, so the angle is halved and given to Newton's formula.
    """
    haversine = ops.minimum(squared_chord / (2 * EARTH_RADIUS_KM) ** 2, 1.0)
    cosine = ops.sqrt(0.5 + 0.5 * ops.sqrt(1.0 - haversine))
    return ops.sqrt(squared_chord) * (14.0 + cosine) / (cosine * (9.0 + 6.0 * cosine))


def kilometres(first: Tensor, second: Tensor) -> Tensor:
    return ground_km(squared_chords(first, second))
