"""Coordinates: which are unusable, which the rest of a log can mend, and whether the two are swapped.

A position is `(2, rows)`: latitudes above longitudes, NaN where there are none.
"""

import numpy as np
import pandas as pd

from dlan_tf.data import disk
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
    pieces = ([values.numbers(rows.column(name, part)) for name in COORDINATES] for part in disk.parts(len(rows)))
    return disk.column(np.stack(piece).T for piece in pieces).T


def coordinate_faults(latitude: np.ndarray, longitude: np.ndarray) -> dict[str, np.ndarray]:
    return {
        "no_coordinates": np.isnan(latitude) | np.isnan(longitude),
        "coordinates_out_of_range": (latitude > 90) | (latitude < -90) | (longitude > 180) | (longitude < -180),
        "coordinates_zero": (latitude == 0) & (longitude == 0),
    }


def is_sound(position: np.ndarray) -> np.ndarray:
    return disk.computed(lambda *both: ~np.logical_or.reduce([*coordinate_faults(*both).values()]), *position)


def needs_no_mending(position: np.ndarray) -> bool:
    """A quick test that all rows are sound, and on one side of the equator and of Greenwich."""
    (south, west), (north, east) = position.min(axis=1).tolist(), position.max(axis=1).tolist()
    return south * north > 0 and west * east > 0 and max(-south, north) <= 90 and max(-west, east) <= 180


def of_places(position: np.ndarray, place: np.ndarray) -> np.ndarray:
    """`(2, places)`: the position of each place's middle row, which a stray row does not move, nor the date line."""
    sound, found = is_sound(position), np.full((2, place.max(initial=-1) + 1), np.nan)
    for rows in disk.marked_rows(sound):
        found[:, place[rows]] = position[:, rows]
    varies = np.zeros(found.shape[1], bool)
    for rows in disk.marked_rows(sound):
        varies[place[rows][(found[:, place[rows]] != position[:, rows]).any(axis=0)]] = True
    pieces = (
        {"place": place[rows], "position": position[:, rows].T} for rows in disk.marked_rows(sound & varies[place])
    )
    for group in disk.grouped(pieces, "place", disk.counts(place, len(varies)) * varies):
        order = np.lexsort((*group["position"].T, group["place"]))
        places, starts, counts = np.unique(group["place"][order], return_index=True, return_counts=True)
        found[:, places] = group["position"][order[starts + counts // 2]].T
    return found


def fill_from_other_rows(position: np.ndarray, place: np.ndarray) -> np.ndarray:
    """Gives rows with no sound coordinates those of their place. Returns which rows got any."""
    filled = ~is_sound(position)
    if filled.any():
        known = of_places(position, place)
        filled &= ~np.isnan(known[0])[place]
        for rows in disk.marked_rows(filled):
            position[:, rows] = known[:, place[rows]]
    return filled


def forget_unsound(position: np.ndarray) -> None:
    for rows in disk.marked_rows(~is_sound(position)):
        position[:, rows] = np.nan


def mend_signs(position: np.ndarray, user: np.ndarray, place: np.ndarray | None) -> np.ndarray:
    """Puts right the few rows that have lost or gained a minus sign, and returns which.

    The square degree that mirrors such a row has several times as many rows as its own. It also has rows of the same
    place, or of the same user, or most of the log.
    """
    mended, sound = np.zeros(len(user), bool), is_sound(position)
    counts = sum(np.bincount(_cell(position[:, rows]), minlength=_CELLS) for rows in disk.marked_rows(sound))

    def is_seen(ids: np.ndarray, doubtful: np.ndarray, target: np.ndarray) -> np.ndarray:
        asked, seen = pd.Index(ids[doubtful].astype(np.int64) * _CELLS + target), np.zeros(len(doubtful), bool)
        for rows in disk.marked_rows(sound):
            seen |= asked.isin(ids[rows].astype(np.int64) * _CELLS + _cell(position[:, rows]))
        return seen

    for axes in ([1], [0], [0, 1]):
        mirrored_counts = np.flip(np.reshape(counts, (181, 361)), tuple(axes)).ravel()
        if not (is_doubtful := (mirrored_counts >= _MIRROR_RATIO * counts) & (counts > 0)).any():
            continue
        doubtful = np.concatenate(
            [rows[is_doubtful[_cell(position[:, rows])]] for rows in disk.marked_rows(sound & ~mended)]
        )
        mirror = position[:, doubtful]
        mirror[axes] *= -1
        target = _cell(mirror)
        is_no_trip = (np.abs(mirror[axes]) > _FAR_FROM_AXIS).any(axis=0) | is_at_sea(*position[:, doubtful])
        flipped = is_no_trip & (is_seen(user, doubtful, target) | (np.take(counts, target) > sound.sum() / 2))
        flipped |= place is not None and is_seen(place, doubtful, target)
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
