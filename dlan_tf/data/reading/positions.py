"""Coordinates: which are unusable, which the rest of a log can mend, and whether the two are swapped.

A position is `(2, rows)`: latitudes above longitudes, NaN where there are none.
"""

import numpy as np
import pandas as pd

from dlan_tf.data.columns import COORDINATES, LATITUDE, LONGITUDE
from dlan_tf.data.reading import values
from dlan_tf.data.reading.raw import Rows
from dlan_tf.data.zones import is_at_sea
from dlan_tf.errors import InputError

WRONG_SIGN = "had a wrong sign in their coordinates, which was put right"
FROM_OTHER_ROWS = "took their place's coordinates from its other rows"
_CELLS = 181 * 361
_MIRROR_RATIO = 4
# Closer to the equator or to Greenwich, a mirror image may be an ordinary trip: Saint-Malo is that of Paris.
_FAR_FROM_AXIS = 10


def read_position(rows: Rows) -> np.ndarray:
    if LATITUDE not in rows.headers:
        return np.full((2, len(rows)), np.nan)
    return np.stack([values.numbers(rows.column(name)) for name in COORDINATES])


def coordinate_faults(latitude: np.ndarray, longitude: np.ndarray) -> dict[str, np.ndarray]:
    return {
        "no_coordinates": np.isnan(latitude) | np.isnan(longitude),
        "coordinates_out_of_range": (np.abs(latitude) > 90) | (np.abs(longitude) > 180),
        "coordinates_zero": (latitude == 0) & (longitude == 0),
    }


def is_sound(position: np.ndarray) -> np.ndarray:
    return ~np.logical_or.reduce(list(coordinate_faults(*position).values()))


def needs_no_mending(position: np.ndarray) -> bool:
    """A quick test that all rows are sound, and on one side of the equator and of Greenwich."""
    (south, west), (north, east) = position.min(axis=1).tolist(), position.max(axis=1).tolist()
    return south * north > 0 and west * east > 0 and max(-south, north) <= 90 and max(-west, east) <= 180


def of_places(position: np.ndarray, place: np.ndarray) -> np.ndarray:
    """`(2, places)`: the position of each place's middle row, which a stray row does not move, nor the date line."""
    rows = np.flatnonzero(is_sound(position))
    found = np.full((2, place.max(initial=-1) + 1), np.nan)
    found[:, place[rows]] = position[:, rows]
    varies = np.zeros(found.shape[1], bool)
    varies[place[rows][(found[:, place[rows]] != position[:, rows]).any(axis=0)]] = True
    rows = rows[varies[place[rows]]]
    rows = rows[np.lexsort((*position[:, rows], place[rows]))]
    counts = np.bincount(place[rows], minlength=len(varies))[varies]
    found[:, varies] = position[:, rows[counts.cumsum() - counts + counts // 2]]
    return found


def fill_from_other_rows(position: np.ndarray, place: np.ndarray) -> np.ndarray:
    """Gives rows with no sound coordinates those of their place. Returns which rows got any."""
    filled = ~is_sound(position)
    if filled.any():
        known = of_places(position, place)
        filled &= ~np.isnan(known[0, place])
        position[:, filled] = known[:, place[filled]]
    return filled


def mend_signs(position: np.ndarray, user: np.ndarray, place: np.ndarray) -> np.ndarray:
    """Puts right the few rows that have lost or gained a minus sign, and returns which.

    The square degree that mirrors such a row has several times as many rows as its own. It also has rows of the same
    place, or of the same user, or most of the log.
    """
    mended = np.zeros(len(place), bool)
    rows = np.flatnonzero(is_sound(position))
    cell = _cell(position[:, rows])
    counts = np.bincount(cell, minlength=_CELLS)
    for axes in ([1], [0], [0, 1]):
        mirrored_counts = np.flip(counts.reshape(181, 361), tuple(axes)).ravel()
        doubtful = rows[(mirrored_counts >= _MIRROR_RATIO * counts)[cell] & ~mended[rows]]
        if not len(doubtful):
            continue
        mirror = position[:, doubtful]
        mirror[axes] *= -1
        target = _cell(mirror)
        same_place, same_user = (
            pd.Index(ids[doubtful] * _CELLS + target).isin(ids[rows] * _CELLS + cell) for ids in (place, user)
        )
        is_no_trip = (np.abs(mirror[axes]) > _FAR_FROM_AXIS).any(axis=0) | is_at_sea(*position[:, doubtful])
        flipped = same_place | is_no_trip & (same_user | (counts[target] > len(rows) / 2))
        position[:, doubtful[flipped]] = mirror[:, flipped]
        mended[doubtful[flipped]] = True
    return mended


def notes(mended: dict[str, np.ndarray]) -> list[str]:
    return [f"{which.sum():,} rows {what}" for what, which in mended.items() if which.any()]


def _cell(position: np.ndarray) -> np.ndarray:
    north, east = np.rint(position).astype(np.int64)
    return (north + 90) * 361 + east + 180


def check_not_swapped(position: np.ndarray, rows: Rows) -> None:
    """Swapped coordinates are often in range: New York's lie in Antarctica, and Paris's in the Indian Ocean."""
    latitude, longitude = position[:, :: 1 + position.shape[1] // 200]
    if np.abs(longitude).max() > 90 or _inhabited(latitude, longitude) or not _inhabited(longitude, latitude):
        return
    first, second = rows.headers[LATITUDE], rows.headers[LONGITUDE]
    option = f"--column {rows.prefix}"
    raise InputError(
        f"{rows.source}: the places lie {'in Antarctica' if np.median(latitude) < -60 else 'at sea'}, so latitude and "
        f'longitude are probably swapped. Pass {option}latitude="{second}" {option}longitude="{first}"; '
        f'or, if they are right, {option}latitude="{first}".'
    )


def _inhabited(latitude: np.ndarray, longitude: np.ndarray) -> bool:
    return bool(np.mean(is_at_sea(latitude, longitude) | (latitude < -60)) < 0.5)
