"""Cuts sorted check-ins into the fixed-size batches that a model reads. NumPy alone.

A batch is `(window, target)`. A window holds up to `WINDOW` check-ins of one user, oldest first and padded on the
left. Its Q queries follow its last Q check-ins, so that query q sees no position after `length - Q + q`.

| window | shape | |
| --- | --- | --- |
| `user` | (B,) | index in the catalog; any larger number is an unknown user |
| `catalog` | (B,) | the catalog's fingerprint |
| `place` | (B, L) | likewise; two unknown places are the same if their numbers are; -1 is padding |
| `time` | (B, L) | seconds on the model's clock |
| `query_time`, `timed` | (B, Q) | when the next visit happens, and whether the model may know |
| `user_draw`, `place_draw`, `time_draw` | | training only: random numbers by which a model hides part of its input |

| target | shape | |
| --- | --- | --- |
| `place` | (B, Q) | the place visited next; -1 where there is no query |
| `weight` | (B, Q) | the query's share in the batch's loss |
| `negatives`, `log_count` | (B, S) | training only: sampled places, and the log of how often each is drawn on average |
| `uniform` | (B, 64) | training only: places drawn with equal chances |
"""

import dataclasses
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from dlan_tf.data.local_time import to_clock
from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.data.preparing.negatives import ANCHORS, NegativeSampler
from dlan_tf.data.preparing.sorted_check_ins import SortedCheckIns

WINDOW = 256
UNIFORM_DRAWS = 64
NEGATIVES = 128
BATCH_QUERIES = 256

Arrays = dict[str, np.ndarray]
Batch = tuple[Arrays, Arrays]


def newest_rows(end: Any, available: Any, length: int) -> tuple[Any, Any]:
    """The one cut of a window, for NumPy arrays and for tensors.

    Returns `(B, length)`: the rows up to each `end`, which is not among them, and which of those are real. Only the
    last `available` are; the others are padding, and stand for no row.
    """
    back = np.arange(length, 0, -1, dtype=np.int32)
    return end[:, None] - back, available[:, None] >= back


def share_of(replica: int, replicas: int) -> slice:
    """The windows of a batch that fall to one replica."""
    return slice(replica, None, replicas)


@dataclasses.dataclass(frozen=True, eq=False)
class Encoded:
    """Sorted check-ins in a catalog's numbers and on its clock."""

    log: SortedCheckIns
    catalog: Catalog
    user: np.ndarray
    place: np.ndarray
    time: np.ndarray

    @classmethod
    def of(cls, log: SortedCheckIns, catalog: Catalog) -> Self:
        def numbers(known: np.ndarray, size: int) -> np.ndarray:
            return np.where(known < 0, size + np.arange(len(known)), known).astype(np.int32)

        user = numbers(catalog.user_ids.get_indexer(log.user_ids), len(catalog.user_ids))
        place = numbers(catalog.place_ids.get_indexer(log.place_ids), len(catalog))
        return cls(log, catalog, user[log.user], place[log.place], to_clock(log.time, catalog.origin))

    def place_ids(self, numbers: np.ndarray) -> np.ndarray:
        return self.catalog.place_ids.append(self.log.place_ids)[numbers].to_numpy()

    def cut(self, last: np.ndarray, count: np.ndarray, length: int, queries: int) -> Batch:
        """Windows whose targets are the `count` rows that end at each of the rows `last`."""
        rows, real = newest_rows(last + 1, (self.log.step[last] + 1) * (count > 0), length + 1)
        rows = rows * real
        place, time = np.where(real, self.place[rows], -1), np.where(real, self.time[rows], 0)
        asked = newest_rows(last, count, queries)[1]
        window = {
            "user": self.user[last],
            "catalog": np.full(len(last), self.catalog.fingerprint, np.int32),
            "place": place[:, :-1],
            "time": time[:, :-1],
            "query_time": time[:, -queries:],
            "timed": asked,
        }
        return window, {"place": np.where(asked, place[:, -queries:], -1), "weight": asked.astype(np.float32)}


@dataclasses.dataclass(frozen=True, eq=False)
class Queries:
    """Held-out rows, each in a window of its own: exactly what the model would be served."""

    encoded: Encoded
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def sample(self, most: int) -> Self:
        """At most `most` of the queries, or all for 0. A smaller sample is part of every larger one."""
        if not 0 < most < len(self):
            return self
        return dataclasses.replace(self, rows=np.sort(np.random.default_rng(0).permutation(self.rows)[:most]))

    def batch(self, step: int, size: int, share: slice = slice(None)) -> Batch:
        """The last batch is filled with empty windows, so that one compiled shape serves all."""
        rows = self.rows[step * size :][:size]
        return self.encoded.cut(np.resize(rows, size)[share], (np.arange(size) < len(rows))[share] * 1, WINDOW, 1)

    def batches(self, size: int = 32) -> Iterator[Batch]:
        return (self.batch(step, size) for step in range(-(-len(self) // size)))


class TrainingWindows:
    """Every chosen row as a target once an epoch. A batch depends on the seed and its step number alone."""

    def __init__(
        self,
        encoded: Encoded,
        targets: np.ndarray,
        *,
        history: int = WINDOW,
        window_queries: int = 0,
        batch_queries: int = BATCH_QUERIES,
        negatives: int = NEGATIVES,
        replicas: int = 1,
        seed: int = 0,
    ) -> None:
        """`targets` marks the rows to learn from. `window_queries` of 0 suits the number to the histories' lengths."""
        self.encoded, self.seed, self.rows = encoded, seed, int(targets.sum())
        step = encoded.log.step
        rows = np.flatnonzero(targets)
        ends = np.flatnonzero(np.append((np.diff(rows) > 1) | (step[rows[1:]] == 0), True))
        runs = np.diff(ends, prepend=-1)
        self.length = min(history, max(int(step[rows].max()) + 1, 8))
        self.queries = min(window_queries or int(np.clip(2 ** np.round(np.log2(runs.mean() / 2)), 4, 32)), self.length)

        from_end = np.repeat(ends, runs) - np.arange(len(rows))
        closes = from_end % self.queries == 0
        self._last = rows[closes]
        self._count = np.minimum(np.repeat(runs, runs) - from_end, self.queries)[closes]
        self.size = replicas * -(-max(batch_queries // self.queries, 1) // replicas)
        self.steps = -(-len(self._last) // self.size)
        self._sampler = NegativeSampler(encoded.catalog, negatives)
        self._shuffled = -1, self._last[:0]

    @classmethod
    def of(cls, encoded: Encoded, targets: np.ndarray, settings: Any, seed: int, replicas: int = 1) -> Self:
        """The windows that a model's settings ask for."""
        sizes = {name: getattr(settings, name) for name in ("history", "window_queries", "batch_queries", "negatives")}
        return cls(encoded, targets, seed=seed, replicas=replicas, **sizes)

    def batch(self, step: int, share: slice = slice(None)) -> Batch:
        """The batch of a step, counted across epochs, or one replica's `share` of its windows."""
        epoch, number = divmod(step, self.steps)
        if self._shuffled[0] != epoch:
            self._shuffled = epoch, np.random.default_rng([self.seed, epoch]).permutation(self.steps * self.size)
        chosen = self._shuffled[1][number * self.size :][: self.size][share]
        exists = chosen < len(self._last)
        chosen = chosen * exists
        window, target = self.encoded.cut(self._last[chosen], self._count[chosen] * exists, self.length, self.queries)

        generator = np.random.default_rng([self.seed, epoch, number, 1])

        def uniform(columns: int) -> np.ndarray:
            return generator.random((self.size, columns), np.float32)[share]

        window["user_draw"] = uniform(1)[:, 0]
        window["time_draw"] = uniform(self.queries)
        # All visits to a place share a draw, so that it is hidden throughout a window or not at all.
        window["place_draw"] = np.take_along_axis(uniform(509), window["place"] % 509, axis=1)
        anchors = np.take_along_axis(
            target["place"], -1 - (uniform(ANCHORS) * self._count[chosen, None]).astype(int), axis=1
        )
        places = self._sampler.places
        target["negatives"], target["log_count"] = self._sampler.draw(anchors % places, uniform(self._sampler.count))
        target["uniform"] = (uniform(UNIFORM_DRAWS).astype(float) * places).astype(np.int32)
        target["weight"] *= self.steps / self.rows
        return window, target
