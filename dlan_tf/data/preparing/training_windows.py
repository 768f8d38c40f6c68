"""Which rows make each training batch, and its random draws. NumPy alone."""

from typing import Any, NamedTuple, Self

import numpy as np

from dlan_tf.data.preparing.negatives import ANCHORS, NegativeSampler
from dlan_tf.data.preparing.points import PointSampler
from dlan_tf.data.preparing.windows import WINDOW, Batch, Encoded

UNIFORM_DRAWS = 64
NEGATIVES = 128
POINTS = 4
BATCH_QUERIES = 256
# Short histories go into batches of shorter windows. Each length needs a graph of its own, so it must save as much
# padding in an epoch as this many batches of the longest windows hold.
SHORT_LENGTHS, GRAPH_BATCHES = (32, 64, 128), 80


class _Epoch(NamedTuple):
    number: int
    windows: np.ndarray  # (steps, size) -1 where a batch is not full
    lengths: np.ndarray  # (steps,)
    point_sampler: PointSampler | None


class TrainingWindows:
    """Every chosen row as a target once an epoch. A batch depends on the seed and its step number alone.

    Each row of the batches draws on one stretch of the log. So a worker reads only the stretches of its own rows.
    """

    def __init__(
        self,
        encoded: Encoded,
        targets: np.ndarray,
        *,
        history: int = WINDOW,
        window_queries: int = 0,
        batch_queries: int = BATCH_QUERIES,
        negatives: int = NEGATIVES,
        points: int = POINTS,
        replicas: int = 1,
        seed: int = 0,
        graph_cost: float = 1.0,
        like: np.ndarray | None = None,
    ) -> None:
        """
        Args:
            targets: Marks the rows to learn from.
            window_queries: 0 suits the number to the histories' lengths.
            graph_cost: Multiplies `GRAPH_BATCHES`. If it is infinite, all batches have one shape.
            like: Other targets, whose windows give these their shapes, so that both share their graphs.
        """
        self.encoded, self.seed, self.rows = encoded, seed, int(np.count_nonzero(targets))
        step, runs = encoded.log.step, encoded.log.runs(targets if like is None else like)
        longest = min(history, max(int(step[runs[0]].max()) + 1, 8))
        usual = int(np.clip(2 ** np.round(np.log2(runs[1].mean() / 2)), 4, 32))
        self.queries = min(window_queries or usual, longest)
        self.size = replicas * -(-max(batch_queries // self.queries, 1) // replicas)
        self._last, self._count = _cut_up(*runs, self.queries)
        self.lengths = self._lengths(step[self._last], longest, graph_cost * GRAPH_BATCHES)
        if like is not None:
            self._last, self._count = _cut_up(*encoded.log.runs(targets), self.queries)
        fitting = np.searchsorted(self.lengths[:-1], step[self._last])
        self._by_length = [np.flatnonzero(fitting == number) for number in range(len(self.lengths))]
        self.steps = sum(-(-len(windows) // self.size) for windows in self._by_length)
        self._sampler = NegativeSampler(encoded.catalog, negatives)
        self.points = min(points, self.queries)
        self._epoch: _Epoch | None = None

    @classmethod
    def of(
        cls, encoded: Encoded, targets: np.ndarray, settings: Any, seed: int, replicas: int = 1, **more: Any
    ) -> Self:
        """The windows that a model's settings ask for."""
        sizes = {name: getattr(settings, name) for name in ("history", "window_queries", "batch_queries", "negatives")}
        points = getattr(settings, "points", 0)
        return cls(encoded, targets, points=points, seed=seed, replicas=replicas, **sizes, **more)

    def _lengths(self, histories: np.ndarray, longest: int, least: float) -> list[int]:
        lengths = [longest]

        def saving(length: int) -> float:
            now = np.take(lengths, np.searchsorted(lengths, histories[histories <= length]))
            return (now - length).clip(min=0).sum() / (longest * self.size)

        while shorter := [x for x in SHORT_LENGTHS if self.queries <= x < longest and saving(x) >= least]:
            lengths = sorted([*lengths, max(shorter, key=saving)])
        return lengths

    def _shuffled(self, epoch: int) -> _Epoch:
        generator, tables = np.random.default_rng([self.seed, epoch]), []
        for windows in self._by_length:
            stretches = np.pad(windows, (0, -len(windows) % self.size), constant_values=-1).reshape(self.size, -1)
            tables.append(generator.permuted(stretches, axis=1).T)
        order, lengths = generator.permutation(self.steps), np.repeat(self.lengths, [*map(len, tables)])
        point_sampler = PointSampler(self.encoded.catalog, generator) if self.points else None
        return _Epoch(epoch, np.concatenate(tables)[order], lengths[order], point_sampler)

    def batch(self, step: int, share: slice = slice(None)) -> Batch:
        """The batch of a step, counted across epochs, or one replica's `share` of its windows."""
        epoch, number = divmod(step, self.steps)
        if self._epoch is None or self._epoch.number != epoch:
            self._epoch = self._shuffled(epoch)
        _, windows, lengths, point_sampler = self._epoch
        chosen = windows[number, share]
        count = self._count[chosen]
        window, target = self.encoded.cut(self._last[chosen], count * (chosen >= 0), lengths[number], self.queries)

        generator = np.random.default_rng([self.seed, epoch, number, 1])

        def uniform(columns: int) -> np.ndarray:
            return generator.random((self.size, columns), np.float32)[share]

        window["user_draw"] = uniform(1)[:, 0]
        window["time_draw"] = uniform(self.queries)
        # All visits to a place share a draw, so that it is hidden throughout a window or not at all.
        window["place_draw"] = np.take_along_axis(uniform(509), window["place"] % 509, axis=1)
        anchors = np.take_along_axis(target["place"], -1 - (uniform(ANCHORS) * count[:, None]).astype(int), axis=1)
        places = self._sampler.places
        target["negatives"], target["log_count"] = self._sampler.draw(anchors % places, uniform(self._sampler.count))
        target["uniform"] = (uniform(UNIFORM_DRAWS).astype(float) * places).astype(np.int32)
        if point_sampler:
            # Rows without a query come last, and weigh nothing.
            picked = np.argsort(uniform(self.queries) - window["timed"], axis=1)[:, : self.points].astype(np.int32)
            draws = uniform(2 * self.points), generator.standard_normal((self.size, self.points, 3))[share]
            target |= point_sampler.draw(np.take_along_axis(target["place"], picked, axis=1) % places, *draws)
            target["point_query"] = picked
        target["weight"] *= self.steps / self.rows
        return window, target


def _cut_up(ends: np.ndarray, sizes: np.ndarray, queries: int) -> tuple[np.ndarray, np.ndarray]:
    """Each window's last target and their number. A run of targets is cut from its end."""
    windows = -(-sizes // queries)
    later = queries * (np.repeat(windows.cumsum() - 1, windows) - np.arange(windows.sum()))
    return np.repeat(ends, windows) - later, np.minimum(np.repeat(sizes, windows) - later, queries).astype(np.int32)
