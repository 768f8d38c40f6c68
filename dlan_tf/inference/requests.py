"""Turns a table of check-ins and the arguments of `recommend` into requests, and the answers back into a table.

Whatever the graph would refuse is refused here first: in TF Serving, one bad request fails its whole batch.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from dlan_tf.data import disk
from dlan_tf.data.check_ins import CheckIns
from dlan_tf.data.columns import CATEGORY, COORDINATES, LATITUDE, LONGITUDE, PLACE, TIME, USER
from dlan_tf.data.local_time import iso
from dlan_tf.data.preparing.sorted_check_ins import SortedCheckIns
from dlan_tf.data.texts import as_bytes
from dlan_tf.errors import InputError
from dlan_tf.inference.arguments import Request, distinct_ids
from dlan_tf.inference.by_user import ArgumentsByUser
from dlan_tf.limits import CLOCK_SKEW_SECONDS, MAX_EXCLUDED, MAX_HISTORY, MAX_ID_LENGTH

_TEXT = pd.Series([], dtype=str).dtype
_HISTORY_FIELDS = {name: f"history_{name}s" for name in (PLACE, TIME, LATITUDE, LONGITUDE)} | {
    CATEGORY: "history_categories"
}


class Histories:
    """The rows of a sorted log as the fields of a request."""

    def __init__(self, log: SortedCheckIns) -> None:
        self.log = log
        self._bytes = {name: as_bytes(log.texts[name]) for name in (PLACE, CATEGORY) if name in log}
        if CATEGORY in log:
            self._bytes[CATEGORY][[len(label) > MAX_ID_LENGTH for label in self._bytes[CATEGORY]]] = b""

    def _sent(self, name: str, rows: np.ndarray) -> np.ndarray:
        values = self.log.columns[name][rows]
        if name in COORDINATES:
            return np.where(np.isnan(values), 0, values)
        return self._bytes[name][values] if name in self._bytes else values

    def add_to(self, request: Request, earlier: np.ndarray) -> Request:
        """The request with the newest of these rows. The places of the others can still be excluded."""
        older, rows = earlier[:-MAX_HISTORY], earlier[-MAX_HISTORY:]
        history: Request = {
            field: self._sent(name, rows) for name, field in _HISTORY_FIELDS.items() if name in self.log
        }
        if request.get("exclude_visited") and len(older):
            older = np.setdiff1d(self.log.place[older], self.log.place[rows])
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
        zone, arguments: As for `ArgumentsByUser`, unless that is given as `checked`.
    """

    def __init__(
        self,
        history: CheckIns | pd.DataFrame,
        users: Iterable[str] | None,
        zone: str | None,
        checked: ArgumentsByUser | None = None,
        /,
        **arguments: Any,
    ) -> None:
        log = CheckIns.from_frame(history) if isinstance(history, pd.DataFrame) else history
        self.users = log.user_ids.tolist() if users is None else distinct_ids("users", users)
        log = SortedCheckIns.of(log if users is None else log.where(log.user_ids.isin(self.users)[log.user]))
        self.log = log.where(~log.is_duplicate())
        self._histories, codes = Histories(self.log), log.user_ids.get_indexer(self.users)
        self._starts, self._ends = (np.where(codes < 0, 0, self.log.user_starts[codes + end]) for end in (0, 1))
        self.arguments = checked or ArgumentsByUser(self.users, zone, **arguments)
        for user, start, end in zip(self.users, self._starts.tolist(), self._ends.tolist(), strict=True):
            self._request(user, start, end, whole=end - start > MAX_HISTORY)

    def in_parts(self, size: int) -> Iterator[tuple[list[Request], pd.DataFrame]]:
        """Some users' requests at a time, with their check-ins. There is at least one part."""
        for part in disk.parts(len(self), size):
            starts, ends = self._starts[part], self._ends[part]
            rows = np.concatenate([np.zeros(0, int), *map(np.arange, starts, ends)])
            yield [*map(self._request, self.users[part], starts, ends)], self.log.take(rows).frame()

    def _request(self, user: str, start: int, end: int, whole: bool = True) -> Request:
        request = _after(self.arguments, user, int(self.log.time[end - 1]) if end > start else 0)
        return self._histories.add_to(request, np.arange(start, end)) if whole else request

    def __len__(self) -> int:
        return len(self.users)

    def __iter__(self) -> Iterator[Request]:
        return map(self._request, self.users, self._starts, self._ends)


def tidy_request(history: dict[str, Any], zone: str | None, **arguments: Any) -> Request:
    """The one of `Requests`, from what `tidy_history` has found."""
    request = _after(ArgumentsByUser([history[USER]], zone, **arguments), history[USER], int(history[TIME][-1]))
    return request | {field: history[name] for name, field in _HISTORY_FIELDS.items() if name in history}


def _after(arguments: ArgumentsByUser, user: str, last: int) -> Request:
    """A user's request but for the history, whose `last` check-in is at this time."""
    request: Request = {USER: user} | arguments.of(user)
    is_now = request.pop("is_now", False)
    if request.get("query_time"):
        if not is_now and request["query_time"] < last - CLOCK_SKEW_SECONDS:
            raise InputError(
                f'at ({iso(request["query_time"])}) is before the last check-in of user "{user}" ({iso(last)}). '
                "Give a later time, or drop the later check-ins."
            )
        request["query_time"] = max(request["query_time"], last)
    return request


def in_batches(requests: Iterable[Request], size: int) -> Iterator[list[Request]]:
    requests = iter(requests)
    return iter(lambda: list(itertools.islice(requests, size)), [])


def to_frame(users: Iterable[str], poi_ids: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
    """A signature's `(B, K)` outputs as rows of `user_id`, `rank` (from 1), `poi_id` and `score`, without padding."""
    rows, ranks = np.nonzero(poi_ids != b"")
    columns = {USER: np.array(list(users), object)[rows], "rank": ranks + 1, "poi_id": as_texts(poi_ids[rows, ranks])}
    texts = {name: pd.array(columns[name], _TEXT) for name in (USER, "poi_id")}
    return pd.DataFrame(columns | texts | {"score": scores[rows, ranks]}, pd.RangeIndex(len(rows)), copy=False)


def empty_frame() -> pd.DataFrame:
    """The answer when there is nobody to answer."""
    return to_frame([], np.empty((0, 0), object), np.empty((0, 0), np.float32))


def as_texts(values: np.ndarray) -> np.ndarray:
    return np.array([value.decode() for value in values.ravel().tolist()], object).reshape(values.shape)
