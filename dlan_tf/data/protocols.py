"""The three ways to cut a log into training rows and held-out queries."""

import dataclasses
from collections.abc import Callable

import numpy as np

from dlan_tf.data.filters import frequent_rows
from dlan_tf.data.local_time import HOUR, iso
from dlan_tf.data.ordering import repeats
from dlan_tf.data.trails import Trails
from dlan_tf.errors import InputError, check_choice

PAPER_TRAIL_LENGTH = 100
TRAJECTORY_GAP = 24 * HOUR
TRAJECTORY_LENGTH = 3
# Logs hold people's homes, so a place with fewer visitors is recommended only to those who have been there.
MIN_VISITORS = 3
MIN_TRAINING_ROWS = 20

Cuts = tuple[int, int] | None


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """The rows that a protocol keeps, a mask over them for each part, and the count of the others by reason."""

    trails: Trails
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    dropped: dict[str, int]
    min_visitors: int = 0


def _keep(trails: Trails, keep: np.ndarray, reason: str, dropped: dict[str, int]) -> Trails:
    if not keep.any():
        raise InputError(f'no check-in is left once these are dropped: {reason}. Use the protocol "time".')
    if keep.all():
        return trails
    dropped[reason] = int((~keep).sum())
    return trails.where(keep)


def _frequent(trails: Trails, dropped: dict[str, int]) -> Trails:
    return _keep(
        trails, frequent_rows(trails.user, trails.place), "the place or the user has under 10 check-ins", dropped
    )


def _distinct(trails: Trails, dropped: dict[str, int]) -> Trails:
    return _keep(trails, ~repeats(trails.user, trails.place, trails.time), "exact duplicate", dropped)


def _by_time(trails: Trails, cuts: Cuts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if cuts is None:
        ranks = [int(len(trails) * 0.8), int(len(trails) * 0.9)]
        cuts = tuple(np.partition(trails.time, ranks)[ranks])
    train, test = trails.time < cuts[0], trails.time >= cuts[1]
    return train, ~train & ~test, test


def distinct(trails: Trails) -> tuple[Trails, dict[str, int]]:
    """The rows that the protocol `time` keeps, and the count of the others."""
    dropped: dict[str, int] = {}
    return _distinct(trails, dropped), dropped


def _time(trails: Trails, cuts: Cuts) -> Split:
    trails, dropped = distinct(trails)
    return Split(trails, *_by_time(trails, cuts), dropped, MIN_VISITORS)


def _paper(trails: Trails, cuts: Cuts) -> Split:
    if cuts is not None:
        raise InputError('the protocol "paper" holds out the end of each trail, not a period. Leave out --split-at.')
    dropped: dict[str, int] = {}
    trails = _frequent(trails, dropped)
    trails = _keep(trails, trails.step < PAPER_TRAIL_LENGTH, f"past the user's first {PAPER_TRAIL_LENGTH}", dropped)
    remaining = np.bincount(trails.user)[trails.user] - trails.step
    return Split(trails, remaining > 2, remaining == 2, remaining == 1, dropped)


def _trajectories(trails: Trails) -> np.ndarray:
    return np.cumsum((trails.step == 0) | (trails.time - np.roll(trails.time, 1) > TRAJECTORY_GAP))


def _trajectory(trails: Trails, cuts: Cuts) -> Split:
    dropped: dict[str, int] = {}
    trails = _distinct(_frequent(trails, dropped), dropped)
    trajectory = _trajectories(trails)
    long_enough = np.bincount(trajectory)[trajectory] >= TRAJECTORY_LENGTH
    trails = _keep(trails, long_enough, f"in a trajectory of under {TRAJECTORY_LENGTH} check-ins", dropped)
    train, validation, test = _by_time(trails, cuts)
    is_last = np.diff(_trajectories(trails), append=-1) != 0
    asked = is_last & np.isin(trails.user, trails.user[train]) & np.isin(trails.place, trails.place[train])
    return Split(trails, train, validation & asked, test & asked, dropped)


PROTOCOLS: dict[str, Callable[[Trails, Cuts], Split]] = {"time": _time, "paper": _paper, "trajectory": _trajectory}


def split(trails: Trails, protocol: str, cuts: Cuts = None) -> Split:
    check_choice("protocol", protocol, PROTOCOLS)
    if cuts is not None and cuts[0] >= cuts[1]:
        raise InputError(f"--split-at: {iso(cuts[0])} is not before {iso(cuts[1])}. Give the earlier time first.")
    parts = PROTOCOLS[protocol](trails, cuts)
    train, validation, test = (int(part.sum()) for part in (parts.train, parts.validation, parts.test))
    if train < MIN_TRAINING_ROWS or not validation or not test:
        advice = "Move --split-at" if cuts else "Give a longer log"
        raise InputError(
            f'the log is too small to split: the protocol "{protocol}" leaves {train} training rows, {validation} '
            f"validation and {test} test queries from {iso(trails.time.min())} to {iso(trails.time.max())}, and needs "
            f"{MIN_TRAINING_ROWS}, 1 and 1. {advice}."
        )
    return parts
