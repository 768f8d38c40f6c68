"""Time zones from coordinates."""

import numpy as np
import pandas as pd
import tzfpy
from numpy.typing import ArrayLike


def zones_of(latitude: ArrayLike, longitude: ArrayLike) -> tuple[np.ndarray, list[str]]:
    """Returns an int32 code for each point, and the IANA name of each code. The open sea has nautical zones."""
    points = np.asarray(longitude, np.float64) + 1j * np.asarray(latitude, np.float64)
    point_codes, distinct = pd.factorize(points)
    found = list(map(tzfpy.get_tz, distinct.real.tolist(), distinct.imag.tolist()))
    # tzfpy simplifies its borders, which may leave a sliver between two zones.
    for index in [index for index, name in enumerate(found) if not name]:
        found[index] = _zone_beside(distinct[index])
    zone_codes, names = pd.factorize(np.array(found, object))
    return zone_codes.astype(np.int32)[point_codes], names.tolist()


def is_at_sea(latitude: ArrayLike, longitude: ArrayLike) -> np.ndarray:
    codes, names = zones_of(latitude, longitude)
    return np.array([name.startswith("Etc/") for name in names], bool)[codes]


def _zone_beside(point: complex) -> str:
    neighbours = (point + step * way for step in (0.001, 0.01, 0.1) for way in (1, -1, 1j, -1j))
    return next(filter(None, (tzfpy.get_tz(near.real, near.imag) for near in neighbours)), "UTC")
