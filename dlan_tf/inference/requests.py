"""Turns a table of check-ins into the inputs of the serving signatures, and their outputs back into a table.

Whatever the graph would refuse is refused here first: in TF Serving, one bad request fails its whole batch.
"""

import math
import numbers
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from dlan_tf.data.local_time import iso
from dlan_tf.data.preparing.ordering import repeats
from dlan_tf.data.reading.times import parse_time
from dlan_tf.errors import InputError
from dlan_tf.limits import MAX_BATCH, MAX_EXCLUDED, MAX_HISTORY, MAX_ID_LENGTH, MAX_K, MAX_UNIX_SECONDS

QueryTime = int | float | str | date | np.datetime64 | None


@dataclass(frozen=True)
class Filters:
    """Which places may be recommended.

    Attributes:
        near, radius_km: Only places within `radius_km` of this (latitude, longitude).
        category: Only places of this category.
        exclude_visited: No place from the user's history.
        exclude: None of these places.
    """

    near: tuple[float, float] | None = None
    radius_km: float = 0.0
    category: str = ""
    exclude_visited: bool = False
    exclude: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.radius_km, numbers.Real) or not 0 <= self.radius_km < math.inf:
            raise InputError(f"radius_km must be a number of kilometres above 0. Received: {self.radius_km!r}.")
        if self.near is None and self.radius_km:
            raise InputError("radius_km needs a centre. Give near, a latitude and a longitude, too.")
        if self.near is not None:
            if not self.radius_km:
                raise InputError("near needs a distance. Give radius_km too.")
            object.__setattr__(self, "near", _position(self.near))
        if not isinstance(self.category, str) or len(self.category.encode()) > MAX_ID_LENGTH:
            raise InputError(
                f"category must be one name of at most {MAX_ID_LENGTH} bytes. Received: {self.category!r:.80}."
            )
        if not isinstance(self.exclude_visited, bool | np.bool_):
            raise InputError(f"exclude_visited must be True or False. Received: {self.exclude_visited!r:.80}.")
        object.__setattr__(self, "exclude", tuple(_distinct_ids("exclude", self.exclude)))
        if len(self.exclude) > MAX_EXCLUDED:
            raise InputError(f"exclude takes at most {MAX_EXCLUDED:,} places. Received: {len(self.exclude):,}.")

    def __bool__(self) -> bool:
        return bool(self.radius_km or self.category or self.exclude_visited or self.exclude)

    @property
    def signature_name(self) -> str:
        return "filtered" if self else "serving_default"

    def inputs(self, size: int) -> dict[str, np.ndarray]:
        """The inputs that the `filtered` signature adds, for `size` queries."""
        latitude, longitude = self.near or (0, 0)
        return {
            "latitude": np.full(size, latitude, np.float32),
            "longitude": np.full(size, longitude, np.float32),
            "radius_km": np.full(size, self.radius_km, np.float32),
            "category": np.full(size, self.category, object),
            "exclude_visited": np.full(size, self.exclude_visited, bool),
            # Never empty, since TF Serving cannot pad an empty tensor to the width of its batch.
            "excluded_poi_ids": np.tile(np.array(self.exclude or [""], object), (size, 1)),
            "excluded_length": np.full(size, len(self.exclude), np.int32),
        }


def batches(
    history: pd.DataFrame,
    k: int,
    at: QueryTime,
    filters: Filters,
    users: Iterable[str] | None = None,
    batch_size: int = 64,
    zone: str = "UTC",
) -> Iterator[dict[str, np.ndarray]]:
    """One query for each user, in batches. Everything is checked by this call, before the first batch.

    Args:
        history: Clean check-ins, in any order. Those of the same second keep theirs.
        k: How many places to ask for.
        at: When the next visit happens: Unix seconds, `"now"`, a text or a datetime. `None` or 0 for "whenever".
        filters: If any is set, the batches are for the `filtered` signature.
        users: Whom to answer, in this order, with or without check-ins. By default everyone, by first appearance.
        batch_size: The most queries in a batch.
        zone: The time zone of an `at` that names none.
    """
    _check_count("k", k, MAX_K)
    _check_count("batch_size", batch_size, MAX_BATCH)
    query_time = unix_seconds(at, zone)
    histories = _Histories(history, users)
    if query_time:
        histories.check_all_end_by(query_time)

    def batch(start: int) -> dict[str, np.ndarray]:
        inputs = histories.inputs(slice(start, start + batch_size))
        size = len(inputs["user_id"])
        inputs["query_time"] = np.full(size, query_time, np.int64)
        inputs["k"] = np.full(size, k, np.int32)
        return inputs | filters.inputs(size) if filters else inputs

    return (batch(start) for start in range(0, len(histories.user_ids), batch_size))


def to_frame(user_ids: np.ndarray, poi_ids: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
    """A signature's `(B, K)` outputs as rows of `user_id`, `rank` (from 1), `poi_id` and `score`, without padding."""
    places = as_texts(poi_ids)
    rows, ranks = np.nonzero(places != "")
    return pd.DataFrame(
        {
            "user_id": pd.Series(as_texts(user_ids)[rows], dtype=str),
            "rank": ranks + 1,
            "poi_id": pd.Series(places[rows, ranks], dtype=str),
            "score": np.asarray(scores)[rows, ranks],
        }
    )


def empty_frame() -> pd.DataFrame:
    """The answer when there is nobody to answer."""
    return to_frame(np.empty(0, object), np.empty((0, 0), object), np.empty((0, 0), np.float32))


def unix_seconds(at: QueryTime, zone: str = "UTC") -> int:
    """The `query_time` input for `at`."""
    if at is None:
        return 0
    seconds: Any
    if isinstance(at, numbers.Real) and not isinstance(at, bool):
        seconds = at
    elif isinstance(at, str):
        seconds = time.time() if at == "now" else parse_time(at, zone)
    elif isinstance(at, date | np.datetime64) and not pd.isna(at):
        seconds = parse_time(pd.Timestamp(at).isoformat(), zone)
    else:
        raise InputError(f'at must be Unix seconds, "now", a text or a datetime. Received: {at!r:.80}.')
    if not 0 <= seconds < MAX_UNIX_SECONDS:
        raise InputError(f"at must be from 1970 to 2286: Unix seconds, not milliseconds. Received: {at!r:.80}.")
    return int(seconds)


class _Histories:
    """Each user's newest check-ins, as runs of flat arrays, so that only one batch at a time is padded."""

    def __init__(self, history: pd.DataFrame, users: Iterable[str] | None) -> None:
        owners, user_ids = pd.factorize(history["user_id"])
        if users is not None:
            wanted = pd.Index(_distinct_ids("users", users), dtype=user_ids.dtype)
            owners, user_ids = wanted.get_indexer(user_ids)[owners], wanted
            history, owners = history[owners >= 0], owners[owners >= 0]
        self.user_ids = np.asarray(user_ids, object)

        seconds = history["timestamp"].array.as_unit("s").asi8
        wrong = np.flatnonzero((seconds < 0) | (seconds >= MAX_UNIX_SECONDS))
        if wrong.size:
            raise InputError(
                f'user "{self.user_ids[owners[wrong[0]]]}" has a check-in at {seconds[wrong[0]]} Unix seconds, '
                "outside 1970 to 2286. Times are in seconds, not milliseconds."
            )
        # One key sorts several times faster than two, and in linear time if the log is already in order.
        order = np.argsort(owners * MAX_UNIX_SECONDS + seconds, kind="stable")
        places, poi_ids = pd.factorize(history["poi_id"])
        # The model has learned without exact duplicates.
        order = order[~repeats(owners[order], places[order], seconds[order])]
        # Each array ends with the padding, which index -1 selects.
        self._poi_ids = np.append(np.asarray(poi_ids, object), [""])
        self._places = np.append(places[order], -1)
        self._seconds = np.append(seconds[order], 0)
        counts = np.bincount(owners[order], minlength=len(user_ids))
        self._ends = np.cumsum(counts)
        self._lengths = np.minimum(counts, MAX_HISTORY)

    def check_all_end_by(self, query_time: int) -> None:
        last = self._seconds[np.where(self._lengths > 0, self._ends - 1, -1)]
        if last.max(initial=0) > query_time:
            user = last.argmax()
            raise InputError(
                f'at ({iso(query_time)}) is before the last check-in of user "{self.user_ids[user]}" '
                f"({iso(last[user])}). Give a later time, or drop the later check-ins."
            )

    def inputs(self, users: slice) -> dict[str, np.ndarray]:
        lengths = self._lengths[users, None]
        # At least one column, since TF Serving cannot pad an empty tensor to the width of its batch.
        columns = np.arange(lengths.max(initial=1))
        rows = np.where(columns < lengths, self._ends[users, None] - lengths + columns, -1)
        return {
            "user_id": self.user_ids[users],
            "history_poi_ids": self._poi_ids[self._places[rows]],
            "history_timestamps": self._seconds[rows],
            "history_length": lengths[:, 0].astype(np.int32),
        }


def _check_count(name: str, value: int, limit: int) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not 1 <= value <= limit:
        raise InputError(f"{name} must be a whole number from 1 to {limit:,}. Received: {value!r:.80}.")


def _position(near: Any) -> tuple[float, float]:
    try:
        latitude, longitude = np.asarray(near, float).tolist()
        if abs(latitude) <= 90 and abs(longitude) <= 180:
            return latitude, longitude
    except (TypeError, ValueError):
        pass
    raise InputError(f"near must be a latitude within ±90, then a longitude within ±180. Received: {near!r:.80}.")


def _distinct_ids(name: str, ids: Any) -> list[str]:
    """Ids as text, each once. One id may stand alone, and whole numbers are the ids that they are in a table."""
    ids = list(ids) if pd.api.types.is_list_like(ids) else [ids]
    for value in ids:
        if not isinstance(value, str | numbers.Integral) or len(str(value).encode()) > MAX_ID_LENGTH:
            raise InputError(f"{name} takes ids of at most {MAX_ID_LENGTH} bytes. Received: {value!r:.80}.")
    return list(dict.fromkeys(map(str, ids)))


def as_texts(values: np.ndarray) -> np.ndarray:
    array = np.asarray(values)
    texts = [value.decode() if isinstance(value, bytes) else value for value in array.ravel().tolist()]
    return np.array(texts, object).reshape(array.shape)
