"""How likely a point is, given the place that the user goes to next."""

import math
from typing import Any

from keras import ops

from dlan_tf.data.preparing.points import NOISE
from dlan_tf.layers.base import Tensor, as_float
from dlan_tf.layers.context import Context, Point
from dlan_tf.layers.geometry import squared_chords

# A check-in at a place with no position may be about this far from the place before it.
CONSTANTS = NOISE | {"unplaced_km": 2.0}


def likelihood(point: Point, position: Tensor, constants: Any, blur_km2: Any = 0.0) -> Tensor:
    """`(B, C)`: the density of the point, per km², around each of `(3, B or 1, C)` positions. 1 without a point.

    Past the widest Gaussian it falls as a power of the distance, so that a point far from everything still ranks.
    """
    scale = ops.square(point.accuracy_km) + blur_km2 + 1e-12
    squared = squared_chords(point.position, position)[:, 0] / scale
    *gaussians, (last_share, last_width) = zip(constants.noise_shares, constants.noise_widths, strict=True)
    density = last_share / (2 * math.pi * last_width**2) / ops.square(1.0 + squared * (0.5 / last_width**2))
    for share, width in gaussians:
        density += share / (2 * math.pi * width**2) * ops.exp(ops.maximum(squared * (-0.5 / width**2), -60.0))
    return ops.where(point.accuracy_km > 0, density / scale, 1.0)


def history_likelihood(point: Point, context: Context, constants: Any) -> Tensor:
    """`(B, L)`: the same around each check-in."""
    return likelihood(point, context.position, constants, (1.0 - as_float(context.located)) * constants.unplaced_km**2)
