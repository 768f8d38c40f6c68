"""Windows as `tf.data.Dataset`s.

Each has its `catalog`, and a `for_model` that cuts it anew for a model's settings and replicas.
"""

import itertools
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from dlan_tf.data.preparing.windows import Batch, Encoded, Queries, TrainingWindows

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
    dataset.catalog, dataset.queries, dataset.for_model = queries.encoded.catalog, queries, for_model
    return dataset


def training_dataset(encoded: Encoded, targets: np.ndarray, seed: int) -> Any:
    windows = TrainingWindows(encoded, targets, seed=seed)
    starts = itertools.count(step=windows.steps)

    def epoch() -> Iterable[Batch]:
        start = next(starts)
        return map(windows.batch, range(start, start + windows.steps))

    def for_model(model: Any, initial_epoch: int = 0) -> tuple[Any, int]:
        """Endless batches, from the first epoch that the model has not begun; and how many make an epoch."""
        own = training_windows(encoded, targets, model.settings, seed, model.distribute_strategy.num_replicas_in_sync)
        first = max(initial_epoch, -(-int(model.optimizer.iterations.numpy()) // own.steps))
        return _shared_out(model, own.batch, range(first * own.steps, sys.maxsize)), own.steps

    dataset = as_dataset(epoch, windows.batch(0), windows.steps)
    dataset.catalog, dataset.for_model = encoded.catalog, for_model
    return dataset
