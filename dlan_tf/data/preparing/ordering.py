"""Stable orders of integer keys, and the repeats among them."""

import numpy as np
import pandas as pd


def stable_order(key: np.ndarray) -> np.ndarray:
    """A stable `argsort` of keys from 0 up. NumPy sorts values several times faster, so the index rides in the key."""
    bits = len(key).bit_length()
    if int(key.max(initial=0)).bit_length() + bits > 63:
        return np.argsort(key, kind="stable")
    packed = key.astype(np.int64) << bits
    packed |= np.arange(len(key))
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


def starts_of_runs(values: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.append(len(values) > 0, values[1:] != values[:-1]))


def first_of_each(key: np.ndarray) -> np.ndarray:
    """The index of the first occurrence of each distinct key."""
    order = stable_order(key)
    return order[starts_of_runs(key[order])]


def is_tied(user: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Of rows sorted by user and time, marks those that share both with another."""
    as_previous = np.append(False, (user[1:] == user[:-1]) & (time[1:] == time[:-1]))[: len(user)]
    return as_previous | np.roll(as_previous, -1)


def repeats(user: np.ndarray, place: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Of rows sorted by user and time, marks each that has the user, place and second of an earlier one."""
    tied = np.flatnonzero(is_tied(user, time))
    repeated = np.zeros(len(user), bool)
    repeated[tied] = pd.DataFrame({0: user[tied], 1: place[tied], 2: time[tied]}).duplicated()
    return repeated
