"""What all users together say about a place.

Each statistic counts a user once. One person's habit therefore cannot pass for everyone's, and training can take
the asking user's share out again by subtracting one.
"""

from typing import Any

import numpy as np

from dlan_tf.data.local_time import DAY, HOUR, WEEK
from dlan_tf.data.preparing.ordering import stable_order, starts_of_runs
from dlan_tf.data.preparing.sorted_check_ins import SortedCheckIns

PER_PLACE = ("rhythm", "recent_visitors")
MAX_LINKS = 48
PERIODS, FADING_DAYS = 12, 45
# Periods, in hours, of the waves that describe when a place is visited.
RHYTHM_HOURS = (24, 12, 168)


def of(log: SortedCheckIns, place: np.ndarray, first_visits: np.ndarray, local: np.ndarray, linkable: int) -> dict:
    """The statistics, as fields of a `Catalog`, from each row's place number and local time."""
    places = int(place.max()) + 1
    link_start, link_place, link_users = links(log.user, place, places, linkable)
    return {
        "rhythm": rhythms(place[first_visits], local[first_visits] % WEEK / HOUR, places),
        "rhythm_hours": np.array(RHYTHM_HOURS),
        "recent_visitors": recent_visitors(place[first_visits], log.time[first_visits], log.time, places),
        "link_start": link_start,
        "link_place": link_place,
        "link_users": link_users,
        "max_links": MAX_LINKS,
    }


def neutral(places: int) -> dict[str, Any]:
    """What stands in for a statistic that a stored catalog lacks, since it is older than the statistic."""
    return {
        "rhythm": np.zeros((places, 6), np.float32),
        "rhythm_hours": np.array([24, 12, 168]),
        "recent_visitors": np.zeros((places, 1), np.float32),
        "link_start": np.zeros(places + 1, np.int32),
        "link_place": np.zeros(0, np.int32),
        "link_users": np.zeros(0, np.int32),
        "max_links": 48,
    }


def recent_visitors(place: np.ndarray, time: np.ndarray, all_times: np.ndarray, places: int) -> np.ndarray:
    """`(places, PERIODS + 1)`: the first visits before each period of the log begins, and before its end.

    Older ones have faded. A training query reads the column of its own period, and so never counts its own visit.
    """
    start, length = all_times.min(), (np.ptp(all_times) + 1) / PERIODS
    period = ((time - start) / length).astype(np.int64)
    counts = np.bincount(place.astype(np.int64) * PERIODS + period, minlength=places * PERIODS).reshape(places, PERIODS)
    age = np.arange(PERIODS + 1) - np.arange(1, PERIODS + 1)[:, None]
    fading = (age >= 0) * np.exp(-age.clip(0) * length / (FADING_DAYS * DAY))
    return counts.astype(np.float32) @ fading.astype(np.float32)


def moved_links(start: np.ndarray, linked: np.ndarray, users: np.ndarray, new: np.ndarray, places: int) -> dict:
    """The links, once each place has the number `new[place]`."""
    source = np.repeat(new, np.diff(start))
    order = stable_order(source)
    start = np.append(0, np.bincount(source, minlength=places).cumsum()).astype(np.int32)
    return {"link_start": start, "link_place": new[linked[order]].astype(np.int32), "link_users": users[order]}


def rhythms(place: np.ndarray, hour_of_week: np.ndarray, places: int) -> np.ndarray:
    """Returns `(places, 6)`: the sums of the cosines, then of the sines, of the given visits' hours."""
    angles = [(2 * np.pi / period * hour_of_week).astype(np.float32) for period in RHYTHM_HOURS]
    sums = [np.bincount(place, wave(angle), places) for wave in (np.cos, np.sin) for angle in angles]
    return np.stack(sums, axis=1).astype(np.float32)


def links(
    user: np.ndarray, place: np.ndarray, places: int, public: int, most_links: int = MAX_LINKS
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each place, the public places that were visited within two steps of it, and by how many users.

    Returns the strongest `most_links` of each in compressed rows: `start`, `linked` and `users`.
    """
    pairs, owners = [], []
    for lag in (1, 2):
        low, high = np.minimum(place[lag:], place[:-lag]), np.maximum(place[lag:], place[:-lag])
        keep = (user[lag:] == user[:-lag]) & (low != high) & (low < public)
        pairs.append(low[keep].astype(np.int64) * places + high[keep])
        owners.append(user[lag:][keep])
    pair, owner = np.concatenate(pairs), np.concatenate(owners)
    owner_count = int(user.max()) + 1
    if places**2 * owner_count < 2**63:
        visits = np.sort(pair * owner_count + owner)
        pair = visits[starts_of_runs(visits)] // owner_count
    else:
        pair = np.unique(np.stack([pair, owner]), axis=1)[0]
    firsts = starts_of_runs(pair)
    users = np.diff(firsts, append=len(pair))
    low, high = np.divmod(pair[firsts], places)
    both = high < public
    source, linked, users = np.append(high, low[both]), np.append(low, high[both]), np.append(users, users[both])
    most = users.max(initial=0)
    order = stable_order(source * (most + 1) + most - users)
    counts = np.bincount(source, minlength=places)
    strongest = order[np.arange(len(order)) - (counts.cumsum() - counts)[source[order]] < most_links]
    start = np.append(0, np.minimum(counts, most_links).cumsum())
    return start.astype(np.int32), linked[strongest].astype(np.int32), users[strongest].astype(np.int32)
