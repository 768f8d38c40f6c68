"""Turns a table of check-ins and the arguments of `recommend` into requests, and the answers back into a table.

Whatever the graph would refuse is refused here first: in TF Serving, one bad request fails its whole batch.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from dlan_tf.data.columns import CATEGORY, COORDINATES, USER
from dlan_tf.data.local_time import iso
from dlan_tf.data.preparing.ordering import repeats
from dlan_tf.data.preparing.sorted_check_ins import SortedCheckIns
from dlan_tf.errors import InputError, check_choice
from dlan_tf.inference.arguments import ARGUMENTS, Request, distinct_ids, unix_seconds
from dlan_tf.limits import CLOCK_SKEW_SECONDS, MAX_EXCLUDED, MAX_HISTORY, MAX_ID_LENGTH


class Histories:
    """The rows of a sorted log as the fields of a request."""

    def __init__(self, log: SortedCheckIns) -> None:
        self.log, table = log, log.check_ins
        self._poi_ids = np.array([poi_id.encode() for poi_id in log.place_ids.tolist()], object)
        self._sent: dict[str, np.ndarray] = {}
        for name in set(COORDINATES) & set(table):
            self._sent[f"history_{name}s"] = np.nan_to_num(table[name].to_numpy(np.float32))[log.row]
        if CATEGORY in table:
            codes, names = pd.factorize(table[CATEGORY])
            labels = [label if len(label) <= MAX_ID_LENGTH else b"" for label in map(str.encode, names.tolist())]
            self._sent["history_categories"] = np.array(labels, object)[codes[log.row]]

    def add_to(self, request: Request, start: int, end: int) -> Request:
        """The request with the newest of these rows. The places of the others can still be excluded."""
        rows = slice(max(start, end - MAX_HISTORY), end)
        history = {"history_poi_ids": self._poi_ids[self.log.place[rows]], "history_timestamps": self.log.time[rows]}
        history |= {name: values[rows] for name, values in self._sent.items()}
        if request.get("exclude_visited") and start < rows.start:
            older = np.setdiff1d(self.log.place[start : rows.start], self.log.place[rows])
            history["excluded_poi_ids"] = [*request.get("excluded_poi_ids", ()), *self.log.place_ids[older]]
            if len(history["excluded_poi_ids"]) > MAX_EXCLUDED:
                raise InputError(
                    f'exclude_visited: user "{request[USER]}" has over {MAX_EXCLUDED:,} places to exclude, besides '
                    f"those of the last {MAX_HISTORY:,} check-ins. Leave that user out, or send fewer check-ins."
                )
        return request | history


class Requests:
    """One request for each user. Everything is checked here, before the first.

    Args:
        history: Clean check-ins, in any order.
        users: Whom to answer, in this order, with or without check-ins. By default everyone, by first appearance.
        zone: That of an `at` which names none. With `None`, such a time is refused.
        arguments: `at`, and those of `ARGUMENTS`: each one value for all, or a mapping by user.
    """

    def __init__(self, history: pd.DataFrame, users: Iterable[str] | None, zone: str | None, **arguments: Any) -> None:
        for name in arguments:
            check_choice("argument", name, ["at", "users", *ARGUMENTS])
        self.users = history[USER].unique().tolist() if users is None else distinct_ids("users", users)
        log = SortedCheckIns.of(history if users is None else history[history[USER].isin(self.users)])
        log = log.where(~repeats(log.user, log.place, log.time))
        self._histories, codes = Histories(log), log.user_ids.get_indexer(self.users)
        self._starts, self._ends = (np.searchsorted(log.user, codes, side) for side in ("left", "right"))

        def time_fields(name: str, at: Any) -> Request:
            return {"query_time": unix_seconds(at, zone), "is_now": isinstance(at, str) and at == "now"}

        self._for_all: Request = {}
        self._by_user: dict[str, Request] = {}
        for name, value in arguments.items():
            self._add(name, value, time_fields if name == "at" else ARGUMENTS[name].fields)
        for name, field in (("accuracy_m", "accuracy_m"), ("radius_km", "radius_m")):
            if self.values(field) and arguments.get("near") is None:
                raise InputError(f"{name} needs a centre. Give near, a latitude and a longitude, too.")
        for user, start, end in zip(self.users, self._starts.tolist(), self._ends.tolist(), strict=True):
            self._request(user, start, end, whole=end - start > MAX_HISTORY)

    def _add(self, name: str, value: Any, fields: Callable[[str, Any], Request]) -> None:
        if isinstance(value, pd.Series):
            # A column of ids is one list for all. A series of lists, or of single values of any other kind, is by user.
            is_one_list = name != "at" and ARGUMENTS[name].is_list and not value.map(pd.api.types.is_list_like).any()
            value = value if is_one_list else value.to_dict()
        if not isinstance(value, Mapping):
            self._for_all |= {} if value is None else fields(name, value)
            return
        by_user = {distinct_ids(f"the users of {name}", user)[0]: own for user, own in value.items()}
        if by_user and self.users and by_user.keys().isdisjoint(self.users):
            raise InputError(
                f'{name} is a mapping by user, but "{next(iter(by_user))}" and its other keys are no users here.'
            )
        for user, own in by_user.items():
            self._by_user.setdefault(user, {}).update({} if own is None else fields(f'{name} of user "{user}"', own))

    def values(self, field: str) -> list[Any]:
        """What the arguments have put in a field, for any user."""
        return [request[field] for request in (self._for_all, *self._by_user.values()) if field in request]

    def _request(self, user: str, start: int, end: int, whole: bool = True) -> Request:
        request: Request = {USER: user} | self._for_all | self._by_user.get(user, {})
        if "latitude" not in request:  # others have a position, and this user has none
            request = {name: value for name, value in request.items() if name not in ("accuracy_m", "radius_m")}
        elif "accuracy_m" not in request and "radius_m" not in request:
            raise InputError("near needs a distance. Give accuracy_m, for evidence, or radius_km, for a limit.")
        last, is_now = int(self._histories.log.time[end - 1]) if end > start else 0, request.pop("is_now", False)
        if request.get("query_time"):
            if not is_now and request["query_time"] < last - CLOCK_SKEW_SECONDS:
                raise InputError(
                    f'at ({iso(request["query_time"])}) is before the last check-in of user "{user}" ({iso(last)}). '
                    "Give a later time, or drop the later check-ins."
                )
            request["query_time"] = max(request["query_time"], last)
        return self._histories.add_to(request, start, end) if whole else request

    def __len__(self) -> int:
        return len(self.users)

    def __iter__(self) -> Iterator[Request]:
        return map(self._request, self.users, self._starts, self._ends)


def in_batches(requests: Iterable[Request], size: int) -> Iterator[list[Request]]:
    requests = iter(requests)
    return iter(lambda: list(itertools.islice(requests, size)), [])


def to_frame(users: Iterable[str], poi_ids: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
    """A signature's `(B, K)` outputs as rows of `user_id`, `rank` (from 1), `poi_id` and `score`, without padding."""
    rows, ranks = np.nonzero(poi_ids != b"")
    columns = {USER: np.array(list(users), object)[rows], "rank": ranks + 1, "poi_id": as_texts(poi_ids[rows, ranks])}
    texts = {name: pd.Series(columns[name], dtype=str) for name in (USER, "poi_id")}
    return pd.DataFrame(columns | texts | {"score": scores[rows, ranks]}, copy=False)


def empty_frame() -> pd.DataFrame:
    """The answer when there is nobody to answer."""
    return to_frame([], np.empty((0, 0), object), np.empty((0, 0), np.float32))


def as_texts(values: np.ndarray) -> np.ndarray:
    return np.array([value.decode() for value in values.ravel().tolist()], object).reshape(values.shape)
