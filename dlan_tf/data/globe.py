"""Points on the Earth as kilometres along three axes, in which a distance needs no trigonometry."""

import math
from typing import Any

import numpy as np

EARTH_RADIUS_KM = 6371.0088


def on_globe(latitude: Any, longitude: Any, xp: Any = np) -> Any:
    """Returns `(3, ...)`: kilometres from the Earth's centre. `xp` is `numpy` or `keras.ops`."""
    north, east = latitude * (math.pi / 180), longitude * (math.pi / 180)
    return EARTH_RADIUS_KM * xp.stack([xp.cos(north) * xp.cos(east), xp.cos(north) * xp.sin(east), xp.sin(north)])
