"""The ways to cut a log into training rows and held-out queries."""

import dataclasses
from collections.abc import Callable

import numpy as np

from dlan_tf.data import disk
from dlan_tf.data.columns import PARTS, SPLIT
from dlan_tf.data.local_time import iso
from dlan_tf.data.preparing import filters
from dlan_tf.data.preparing.sorted_check_ins import SortedCheckIns
from dlan_tf.errors import InputError, TooFewRows, check_choice

PAPER_CHECK_INS = 100
TRAJECTORY_LENGTH = 3
MIN_TRAINING_ROWS = 20
HISTORIES = ("all", "trajectory")

Cuts = tuple[int, int] | None


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """The rows that a protocol keeps, a mask over them for each part, and the count of the others by reason."""

    log: SortedCheckIns
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    dropped: dict[str, int]
    merges_stays: bool = False

    def later_training_rows(self) -> int:
        """How many training rows are no earlier than a held-out one, as in a split at random."""
        first = self.log.time.min(where=self.validation | self.test, initial=2**62)
        return int((self.train & (self.log.time >= first)).sum())


def _keep(log: SortedCheckIns, keep: np.ndarray, reason: str, dropped: dict[str, int]) -> SortedCheckIns:
    if not keep.any():
        raise InputError(f'no check-in is left once these are dropped: {reason}. Use the protocol "time".')
    if keep.all():
        return log
    dropped[reason] = int((~keep).sum())
    return log.where(keep)


def _frequent(log: SortedCheckIns, dropped: dict[str, int]) -> SortedCheckIns:
    return _keep(
        log, filters.frequent_rows(log.user, log.place), "the place or the user has under 10 check-ins", dropped
    )


def _distinct(log: SortedCheckIns, dropped: dict[str, int]) -> SortedCheckIns:
    return _keep(log, ~log.is_duplicate(), "exact duplicate", dropped)


def _by_time(log: SortedCheckIns, cuts: Cuts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if cuts is None:
        cuts = disk.nth_smallest(log.time, int(len(log) * 0.8)), disk.nth_smallest(log.time, int(len(log) * 0.9))
    train, test = log.time < cuts[0], log.time >= cuts[1]
    return train, ~train & ~test, test


def visits(log: SortedCheckIns, merges_stays: bool | None = None) -> Split:
    """The rows that the protocol `time` keeps, all for training. By default the log says whether it has pings."""
    dropped: dict[str, int] = {}
    log = _distinct(log, dropped)
    is_ping = log.by_user(filters.is_ping)
    merges_stays = filters.has_pings(is_ping) if merges_stays is None else merges_stays
    log = _keep(
        log, ~(is_ping & merges_stays), "a ping from the same place within 65 minutes, so the same stay", dropped
    )
    is_bot = filters.bots(np.diff(log.user_starts))[log.user]
    log = _keep(log, ~is_bot, "by a bot: an account with ten times the rows of a busy user", dropped)
    none = np.zeros(len(log), bool)
    return Split(log, ~none, none, none, dropped, merges_stays)


def _time(log: SortedCheckIns, cuts: Cuts) -> Split:
    kept = visits(log)
    train, validation, test = _by_time(kept.log, cuts)
    return dataclasses.replace(kept, train=train, validation=validation, test=test)


def _paper(log: SortedCheckIns, cuts: Cuts) -> Split:
    if cuts is not None:
        raise InputError('the protocol "paper" holds out the last check-ins, not a period. Leave out --split-at.')
    dropped: dict[str, int] = {}
    log = _frequent(log, dropped)
    log = _keep(log, log.step < PAPER_CHECK_INS, f"past the user's first {PAPER_CHECK_INS}", dropped)
    remaining = np.bincount(log.user)[log.user] - log.step
    return Split(log, remaining > 2, remaining == 2, remaining == 1, dropped)


def _trajectory(log: SortedCheckIns, cuts: Cuts) -> Split:
    dropped: dict[str, int] = {}
    log = _distinct(_frequent(log, dropped), dropped)
    trajectory = log.trajectory_start
    long_enough = np.bincount(trajectory)[trajectory] >= TRAJECTORY_LENGTH
    log = _keep(log, long_enough, f"in a trajectory of under {TRAJECTORY_LENGTH} check-ins", dropped)
    return _at_trajectory_ends(Split(log, *_by_time(log, cuts), dropped))


def _at_trajectory_ends(parts: Split) -> Split:
    log, is_last = parts.log, np.diff(parts.log.trajectory_start, append=-1) != 0
    asked = is_last & np.isin(log.user, log.user[parts.train]) & np.isin(log.place, log.place[parts.train])
    return dataclasses.replace(parts, validation=parts.validation & asked, test=parts.test & asked)


def _own(log: SortedCheckIns, protocol: str, cuts: Cuts) -> Split:
    """The log says which part each row is in. Nothing is filtered out, and the protocol only picks the queries."""
    if cuts is not None or protocol == "paper":
        raise InputError("a split of your own says which rows are held out. Leave out --split-at and --protocol paper.")
    dropped: dict[str, int] = {}
    log = _distinct(log, dropped)
    train, validation, test = (log.columns[SPLIT] == code for code in log.texts[SPLIT].get_indexer(PARTS))
    parts = Split(log, train, validation, test, dropped)
    return _at_trajectory_ends(parts) if protocol == "trajectory" else parts


PROTOCOLS: dict[str, Callable[[SortedCheckIns, Cuts], Split]] = {
    "time": _time,
    "paper": _paper,
    "trajectory": _trajectory,
}


def split(log: SortedCheckIns, protocol: str, cuts: Cuts = None) -> Split:
    check_choice("protocol", protocol, PROTOCOLS)
    if cuts is not None and cuts[0] >= cuts[1]:
        raise InputError(f"--split-at: {iso(cuts[0])} is not before {iso(cuts[1])}. Give the earlier time first.")
    is_own = SPLIT in log
    parts = _own(log, protocol, cuts) if is_own else PROTOCOLS[protocol](log, cuts)
    train, validation, test = (int(part.sum()) for part in (parts.train, parts.validation, parts.test))
    if train < MIN_TRAINING_ROWS or not validation or not test:
        advice = (
            "Check your split" if is_own else "Move --split-at" if cuts else "Give a longer log, or pass --from starter"
        )
        raise TooFewRows(
            f'the log is too small to split: the protocol "{protocol}" leaves {train} training rows, {validation} '
            f"validation and {test} test queries from {iso(log.time.min())} to {iso(log.time.max())}, and needs "
            f"{MIN_TRAINING_ROWS}, 1 and 1. {advice}."
        )
    return parts
