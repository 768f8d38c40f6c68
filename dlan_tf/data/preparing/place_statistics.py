"""What all users together say about a place.

Each statistic counts a user once. One person's habit therefore cannot pass for everyone's, and training can take
the asking user's share out again by subtracting one.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from dlan_tf.data import disk
from dlan_tf.data.local_time import DAY, HOUR, WEEK
from dlan_tf.data.preparing.ordering import stable_order, starts_of_runs

PER_PLACE = ("rhythm", "recent_visitors")
MAX_LINKS = 48
PERIODS, FADING_DAYS = 12, 45
# Periods, in hours, of the waves that describe when a place is visited.
RHYTHM_HOURS = (24, 12, 168)


def of_first_visits(place: np.ndarray, time: np.ndarray, local: np.ndarray, span: tuple[int, int], places: int) -> dict:
    """Fields of a `Catalog`, from each first visit's place number, Unix time and local time.

    `rhythm` is `(places, 6)`: the sums of the cosines, then of the sines, of the visits' hours. `recent_visitors` is
    `(places, PERIODS + 1)`: the visits before each period of the log's `span` begins, and before its end. Older ones
    have faded. A training query reads the column of its own period, and so never counts its own visit.
    """
    rhythm, counts = np.zeros((2 * len(RHYTHM_HOURS), places)), np.zeros(places * PERIODS, np.float32)
    length = (span[1] - span[0] + 1) / PERIODS
    for part in disk.parts(len(place)):
        angles = [(2 * np.pi / period * (local[part] % WEEK / HOUR)).astype(np.float32) for period in RHYTHM_HOURS]
        for sums, values in zip(rhythm, (wave(x) for wave in (np.cos, np.sin) for x in angles), strict=True):
            np.add.at(sums, place[part], values.astype(float))
        period = ((time[part] - span[0]) / length).astype(np.int64)
        np.add.at(counts, place[part].astype(np.int64) * PERIODS + period, np.float32(1))
    age = np.arange(PERIODS + 1) - np.arange(1, PERIODS + 1)[:, None]
    fading = (age >= 0) * np.exp(-age.clip(0) * length / (FADING_DAYS * DAY))
    return {
        "rhythm": rhythm.T.astype(np.float32, order="C"),
        "rhythm_hours": np.array(RHYTHM_HOURS),
        "recent_visitors": counts.reshape(places, PERIODS) @ fading.astype(np.float32),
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


def moved_links(start: np.ndarray, linked: np.ndarray, users: np.ndarray, new: np.ndarray, places: int) -> dict:
    """The links, once each place has the number `new[place]`."""
    source = np.repeat(new, np.diff(start))
    order = stable_order(source)
    start = np.append(0, np.bincount(source, minlength=places).cumsum()).astype(np.int32)
    return {"link_start": start, "link_place": new[linked[order]].astype(np.int32), "link_users": users[order]}


def links(
    trails: Iterable[tuple[np.ndarray, np.ndarray]], check_ins: np.ndarray, public: int, most_links: int = MAX_LINKS
) -> dict[str, Any]:
    """For each place, the public places that were visited within two steps of it, and by how many users.

    The strongest `most_links` of each are kept, in compressed rows. A trail is some whole users' `user` and `place`.
    """
    places, found = len(check_ins), []
    pieces = (_users_of_links(*trail, places, public) for trail in trails)
    for group in disk.grouped(pieces, "source", 2 * check_ins):
        pair = (group["source"] - group["source"].min(initial=places)).astype(np.int64) * places + group["linked"]
        order = stable_order(pair)
        firsts = starts_of_runs(pair[order])
        source, linked = group["source"][order[firsts]], group["linked"][order[firsts]]
        users = np.add.reduceat(group["users"][order], firsts, dtype=np.int32)
        most = int(users.max(initial=0))
        order = stable_order(source.astype(np.int64) * (most + 1) + most - users)
        strongest = order[np.arange(len(order)) - np.searchsorted(source, source) < most_links]
        found.append((source[strongest], linked[strongest], users[strongest]))
    source, linked, users = map(np.concatenate, zip(*found, strict=True))
    start = np.append(0, disk.counts(source, places).cumsum()).astype(np.int32)
    return {"link_start": start, "link_place": linked, "link_users": users, "max_links": most_links}


def _users_of_links(user: np.ndarray, place: np.ndarray, places: int, public: int) -> disk.Columns:
    pairs, owners = [], []
    for lag in (1, 2):
        low, high = np.minimum(place[lag:], place[:-lag]), np.maximum(place[lag:], place[:-lag])
        keep = (user[lag:] == user[:-lag]) & (low != high) & (low < public)
        pairs.append(low[keep].astype(np.int64) * places + high[keep])
        owners.append(user[lag:][keep] - user[:1])
    pair, owner = np.concatenate(pairs), np.concatenate(owners)
    owner_count = int(owner.max(initial=0)) + 1
    if places**2 * owner_count < 2**63:
        visits = np.sort(pair * owner_count + owner)
        pair = visits[starts_of_runs(visits)] // owner_count
    else:
        pair = np.unique(np.stack([pair, owner]), axis=1)[0]
    firsts = starts_of_runs(pair)
    users, (low, high) = np.diff(firsts, append=len(pair)), np.divmod(pair[firsts], places)
    both = high < public
    columns = {"source": (high, low[both]), "linked": (low, high[both]), "users": (users, users[both])}
    return {name: np.concatenate(halves).astype(np.int32) for name, halves in columns.items()}
