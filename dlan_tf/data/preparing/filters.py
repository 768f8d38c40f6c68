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


def has_pings(continues: np.ndarray) -> bool:
    """Whether a log records where people are again and again, and not only where they arrive."""
    stay = np.cumsum(~continues)
    return bool((continues & (np.bincount(stay)[stay] >= 3)).mean() > PINGS_SHARE)


def bots(user: np.ndarray) -> np.ndarray:
    """Marks the rows of accounts that are a large part of the log, and many times as active as the busy users."""
    return _stands_out(user, BOT_ROWS, BOT_SHARE, BOT_RATIO)


def fair_share(user: np.ndarray) -> np.ndarray:
    """Marks the queries to keep. A user with enough to sway the figures keeps a typical user's, evenly spread."""
    counts = np.bincount(user)
    position, total = np.arange(len(user)) - (counts.cumsum() - counts)[user], counts[user]
    sways = _stands_out(user, MOST_QUERIES, MOST_QUERY_SHARE, MOST_QUERY_RATIO)
    kept = np.where(sways, int(np.median(counts[counts > 0])), total)
    return (position + 1) * kept // total > position * kept // total


def _stands_out(user: np.ndarray, rows: int, share: float, ratio: float) -> np.ndarray:
    """Marks the rows of users who have over so many, over this share of all, and this ratio to the 90th percentile."""
    counts = np.bincount(user)
    busy = np.quantile(counts[counts > 0], 0.9, method="lower")
    return counts[user] > max(rows, share * len(user), ratio * busy)
