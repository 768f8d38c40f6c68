"""What all users together say about a place.

Each statistic counts a user once. One person's habit therefore cannot pass for the crowd's, and training can take
the asking user's share out again by subtracting one.
"""

import numpy as np

MAX_LINKS = 48
# Periods, in hours, of the waves that describe when a place is visited.
RHYTHM_HOURS = (24, 12, 168)


def first_of_each(key: np.ndarray) -> np.ndarray:
    """The index of the first occurrence of each distinct key."""
    order = np.argsort(key, kind="stable")
    return order[np.diff(key[order], prepend=-1) != 0]


def rhythms(place: np.ndarray, hour_of_week: np.ndarray, places: int) -> np.ndarray:
    """Returns `(places, 6)`: the sums of the cosines, then of the sines, of the given visits' hours."""
    angles = [(2 * np.pi / period * hour_of_week).astype(np.float32) for period in RHYTHM_HOURS]
    sums = [np.bincount(place, wave(angle), places) for wave in (np.cos, np.sin) for angle in angles]
    return np.stack(sums, axis=1).astype(np.float32)


def links(user: np.ndarray, place: np.ndarray, places: int, public: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each place, the public places that were visited within two steps of it, and by how many users.

    Returns the strongest `MAX_LINKS` of each in compressed rows: `start`, `linked` and `users`.
    """
    pairs, owners = [], []
    for lag in (1, 2):
        near = (user[lag:] == user[:-lag]) & (place[lag:] != place[:-lag])
        for source, linked in ((place[lag:], place[:-lag]), (place[:-lag], place[lag:])):
            keep = near & (linked < public)
            pairs.append(source[keep].astype(np.int64) * places + linked[keep])
            owners.append(user[lag:][keep])
    pair, owner = np.concatenate(pairs), np.concatenate(owners)
    owner_count = int(user.max()) + 1
    if places**2 * owner_count < 2**63:
        visits = np.sort(pair * owner_count + owner)
        pair = visits[np.diff(visits, prepend=-1) != 0] // owner_count
    else:
        pair = np.unique(np.stack([pair, owner]), axis=1)[0]
    firsts = np.flatnonzero(np.diff(pair, prepend=-1))
    users = np.diff(firsts, append=len(pair))
    source, linked = np.divmod(pair[firsts], places)
    order = np.argsort(source * (owner_count + 1) - users, kind="stable")
    counts = np.bincount(source, minlength=places)
    strongest = order[np.arange(len(order)) - (counts.cumsum() - counts)[source] < MAX_LINKS]
    start = np.append(0, np.minimum(counts, MAX_LINKS).cumsum())
    return start.astype(np.int32), linked[strongest].astype(np.int32), users[strongest].astype(np.int32)
