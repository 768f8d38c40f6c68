"""Rules for the rows that a protocol leaves out. The arrays are sorted by user, then time, unless a rule says not."""

from typing import Any

import numpy as np

# Rows at one place that follow each other within this time are one stay, in a log that has pings.
STAY_GAP_SECONDS = 3900
# Real check-ins have under 0.2% of their rows in such runs of three or more.
PINGS_SHARE = 0.02
BOT_ROWS, BOT_SHARE, BOT_RATIO = 500, 0.05, 10
MOST_QUERY_SHARE = 0.03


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
    counts = np.bincount(user)
    busy = np.quantile(counts[counts > 0], 0.9, method="lower")
    return counts[user] > max(BOT_ROWS, BOT_SHARE * len(user), BOT_RATIO * busy)


def fair_share(user: np.ndarray) -> np.ndarray:
    """Marks the queries to keep, evenly spread, so that no user has more than a small share unless users are few."""
    counts = np.bincount(user)
    least = int(1.5 * np.quantile(counts[counts > 0], 0.9, method="lower"))
    most = counts.max()
    while (fair := max(int(MOST_QUERY_SHARE * np.minimum(counts, most).sum()), least)) < most:
        most = fair
    position, total = np.arange(len(user)) - (counts.cumsum() - counts)[user], counts[user]
    return (position + 1) * most // total > position * most // total
