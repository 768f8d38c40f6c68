"""A log made ready for `model.fit` and `evaluate`."""

import itertools
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from dlan_tf.data import protocols
from dlan_tf.data.catalog import Catalog
from dlan_tf.data.reader import read_checkins
from dlan_tf.data.times import parse_time
from dlan_tf.data.trails import Trails
from dlan_tf.data.windows import Batch, Encoded, Queries, TrainingWindows
from dlan_tf.errors import InputError

Step = Callable[[int, slice], Batch]


def share_of(replica: int, replicas: int) -> slice:
    """The windows of a batch that fall to one replica."""
    return slice(replica, None, replicas)


def training_windows(
    encoded: Encoded, targets: np.ndarray, settings: Any, seed: int, replicas: int = 1
) -> TrainingWindows:
    """The windows that a model's settings ask for."""
    names = ("history", "window_queries", "batch_queries", "negatives")
    sizes = {name: getattr(settings, name) for name in names}
    return TrainingWindows(encoded, targets, seed=seed, replicas=replicas, **sizes)


def as_dataset(batches: Callable[[], Iterable[Batch]], example: Batch, count: int | None = None) -> Any:
    """A `tf.data.Dataset` of batches shaped like `example`: `count` of them, if that is known."""
    import tensorflow as tf

    signature = tf.nest.map_structure(lambda array: tf.TensorSpec(array.shape, array.dtype), example)
    dataset = tf.data.Dataset.from_generator(batches, output_signature=signature)
    if count is not None:
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(count))
    return dataset.prefetch(2)


def _shared_out(model: Any, batch: Step, steps: range) -> Any:
    """A dataset in which each worker builds the shares of its own replicas, and no others."""

    def local(worker: int, workers: int, replicas: int) -> Any:
        own = range(worker * replicas // workers, (worker + 1) * replicas // workers)
        shares = [share_of(replica, replicas) for replica in own]
        return as_dataset(
            lambda: (batch(step, share) for step in steps for share in shares), batch(steps[0], shares[0])
        )

    if not model.distributed:
        return local(0, 1, 1)
    return model.distribute_strategy.distribute_datasets_from_function(
        lambda context: local(context.input_pipeline_id, context.num_input_pipelines, context.num_replicas_in_sync)
    )


def queries_dataset(queries: Queries, size: int = 32) -> Any:
    def for_model(model: Any) -> tuple[Any, int]:
        replicas = model.distribute_strategy.num_replicas_in_sync
        whole = replicas * -(-size // replicas)

        def batch(step: int, share: slice) -> Batch:
            window, target = next(Queries(queries.encoded, queries.rows[step * whole :][:whole]).batches(whole))
            return {name: x[share] for name, x in window.items()}, {name: x[share] for name, x in target.items()}

        steps = -(-len(queries) // whole)
        return _shared_out(model, batch, range(steps)), steps

    dataset = as_dataset(lambda: queries.batches(size), next(queries.batches(size)), -(-len(queries) // size))
    # `evaluate` reads `queries`, to make sure that the numbers in the windows are its model's.
    dataset.queries, dataset.for_model = queries, for_model
    return dataset


class Prepared:
    """A catalog built from the training rows, and `train`, `validation` and `test` as batched `tf.data.Dataset`s."""

    def __init__(self, split: protocols.Split, protocol: str, seed: int = 0) -> None:
        self.split, self.protocol, self.seed = split, protocol, seed
        self.catalog = Catalog.of(split.trails.where(split.train), split.min_visitors)
        self.encoded = Encoded.of(split.trails, self.catalog)
        self.held_out = {
            "validation": Queries(self.encoded, split.validation.nonzero()[0]),
            "test": Queries(self.encoded, split.test.nonzero()[0]),
        }

    def __repr__(self) -> str:
        return f"Prepared({'; '.join(self.describe().splitlines())})"

    def describe(self) -> str:
        sizes = " and ".join(f"{len(queries):,} {name}" for name, queries in self.held_out.items())
        lines = [
            f'protocol "{self.protocol}": {self.split.train.sum():,} training rows at {len(self.catalog):,} places, '
            f"{sizes} queries",
            *(f"dropped {count:,}: {reason}" for reason, count in self.split.dropped.items()),
        ]
        return "\n".join(lines)

    @cached_property
    def train(self) -> Any:
        """Shuffled and sampled anew each time that it is read. `model.fit` cuts it to the model's own settings."""
        windows = TrainingWindows(self.encoded, self.split.train, seed=self.seed)
        starts = itertools.count(step=windows.steps)

        def epoch() -> Iterable[Batch]:
            start = next(starts)
            return map(windows.batch, range(start, start + windows.steps))

        dataset = as_dataset(epoch, windows.batch(0), windows.steps)
        dataset.for_model = self._train_for_model
        return dataset

    def _train_for_model(self, model: Any, initial_epoch: int = 0) -> tuple[Any, int]:
        """Endless batches, from the first epoch that the model has not begun; and how many make an epoch."""
        replicas = model.distribute_strategy.num_replicas_in_sync
        windows = training_windows(self.encoded, self.split.train, model.settings, self.seed, replicas)
        epoch = max(initial_epoch, -(-int(model.optimizer.iterations.numpy()) // windows.steps))
        return _shared_out(model, windows.batch, range(epoch * windows.steps, sys.maxsize)), windows.steps

    @cached_property
    def validation(self) -> Any:
        return queries_dataset(self.held_out["validation"])

    @cached_property
    def test(self) -> Any:
        return queries_dataset(self.held_out["test"])


def split_log(check_ins: Any, protocol: str, split_at: Sequence[Any] | None) -> protocols.Split:
    cuts = None
    if split_at is not None:
        if len(split_at) != 2:
            raise InputError("--split-at takes two times, where validation and test begin: 2024-05-01,2024-06-01.")
        cuts = parse_time(str(split_at[0]), "UTC"), parse_time(str(split_at[1]), "UTC")
    return protocols.split(Trails.of(read_checkins(check_ins)), protocol, cuts)


def prepare(
    check_ins: Any, protocol: str = "time", *, split_at: Sequence[Any] | None = None, seed: int = 0
) -> Prepared:
    """Splits a log, and builds the catalog from its training rows.

    Args:
        check_ins: Anything that `read_checkins` takes.
        protocol: `"time"`, `"paper"` or `"trajectory"`.
        split_at: The times at which validation and test begin, in UTC unless they say otherwise. By default they
            leave 80% and 10% of the rows before and between them.
        seed: Decides the order of the training windows and the sampled negatives.
    """
    return Prepared(split_log(check_ins, protocol, split_at), protocol, seed)
