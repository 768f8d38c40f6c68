"""Rules for the rows that a protocol leaves out. The arrays are sorted by user, then time, unless a rule says not."""

from typing import Any

import numpy as np

# Rows at one place that follow each other within this time are one stay, in a log that has pings.
STAY_GAP_SECONDS = 3900
# Real check-ins have under 0.2% of their rows in such runs of three or more.
PINGS_SHARE = 0.02
BOT_ROWS, BOT_SHARE, BOT_RATIO = 500, 0.05, 10
MOST_QUERIES, MOST_QUERY_SHARE, MOST_QUERY_RATIO = 50, 0.03, 2.5


def frequent_rows(user_codes: np.ndarray, place_codes: np.ndarray, minimum: int = 10) -> np.ndarray:
    """Marks the rows, in any order, left after dropping places and then users with fewer than `minimum` check-ins.

    It is the filter of the DLAN paper's Table 1, in one pass: a place may fall below the minimum once users have gone.
    """
    at_frequent_place = np.bincount(place_codes)[place_codes] >= minimum
    return at_frequent_place & (np.bincount(user_codes, at_frequent_place)[user_codes] >= minimum)


def continues_stay(user: Any, place: Any, time: Any) -> Any:
    """For each row but the first: whether it is a ping from the place of the row before. Arrays or tensors."""
    return (user[1:] == user[:-1]) & (place[1:] == place[:-1]) & (time[1:] - time[:-1] <= STAY_GAP_SECONDS)


def is_ping(log: Any) -> np.ndarray:
    return np.append(False, continues_stay(log.user, log.place, log.time))[: len(log)]


def has_pings(pings: np.ndarray) -> bool:
    """Whether a log records where people are again and again, and not only where they arrive."""
    twice = pings[1:] & pings[:-1]
    return bool((np.append(twice, False) | np.append(False, twice)).mean() > PINGS_SHARE)


def bots(counts: np.ndarray) -> np.ndarray:
    """By each user's rows, marks the accounts that are a large part of the log, and far more active than the busy."""
    return _stands_out(counts, BOT_ROWS, BOT_SHARE, BOT_RATIO)


def fair_share(user: np.ndarray) -> np.ndarray:
    """Marks the queries to keep. A user with enough to sway the figures keeps a typical user's, evenly spread."""
    counts = np.bincount(user)
    if not (sways := _stands_out(counts, MOST_QUERIES, MOST_QUERY_SHARE, MOST_QUERY_RATIO)).any():
        return np.ones(len(user), bool)
    position, total = np.arange(len(user)) - (counts.cumsum() - counts)[user], counts[user]
    kept = np.where(sways[user], int(np.median(counts[counts > 0])), total)
    return (position + 1) * kept // total > position * kept // total


def _stands_out(counts: np.ndarray, rows: int, share: float, ratio: float) -> np.ndarray:
    """Marks the users who have over so many rows, over this share of all, and this ratio to the 90th percentile."""
    busy = np.quantile(counts[counts > 0], 0.9, method="lower")
    return counts > max(rows, share * counts.sum(), ratio * busy)
