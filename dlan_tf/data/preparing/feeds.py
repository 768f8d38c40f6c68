"""Windows as `tf.data.Dataset`s."""

import itertools
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from dlan_tf.data.preparing.training_windows import TrainingWindows
from dlan_tf.data.preparing.windows import PER_CHECK_IN, Batch, Encoded, Queries, share_of
from dlan_tf.errors import InputError
from dlan_tf.internals import DatasetWrapper

QUERY_BATCH = 32
# Of one more length of window, in a fit of one epoch. Outside the commands, XLA takes three times as long to compile.
_GRAPH_COST = 7.5


def as_dataset(
    batches: Callable[[], Iterable[Batch]], example: Batch, count: int | None = None, one_length: bool = True
) -> tf.data.Dataset:
    """A dataset of batches shaped like `example`: `count` of them, if that is known."""
    signature = tf.nest.map_structure(lambda array: tf.TensorSpec(array.shape, array.dtype), example)
    if not one_length:
        window = signature[0]
        window |= {x: tf.TensorSpec([window[x].shape[0], None], window[x].dtype) for x in PER_CHECK_IN if x in window}
    dataset = tf.data.Dataset.from_generator(batches, output_signature=signature)
    if count is not None:
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(count))
    return dataset.prefetch(2)


class _WindowDataset(DatasetWrapper, tf.data.Dataset):
    def __init__(self, wrapped: tf.data.Dataset) -> None:
        self.wrapped = wrapped
        super().__init__(tf.data.experimental.to_variant(wrapped))

    @property
    def element_spec(self) -> Any:
        return self.wrapped.element_spec


class QueryDataset(_WindowDataset):
    """Held-out queries, one a window."""

    def __init__(self, queries: Queries) -> None:
        self.queries = queries
        count = -(-len(queries) // QUERY_BATCH)
        super().__init__(as_dataset(lambda: queries.batches(QUERY_BATCH), next(queries.batches(QUERY_BATCH)), count))


class TrainingDataset(_WindowDataset):
    """An epoch of training windows, shuffled and sampled anew each time that it is read."""

    def __init__(self, encoded: Encoded, targets: np.ndarray, seed: int) -> None:
        self.encoded, self.targets, self.seed = encoded, targets, seed
        windows = TrainingWindows(encoded, targets, seed=seed, graph_cost=np.inf)
        epochs = (range(start, start + windows.steps) for start in itertools.count(step=windows.steps))
        super().__init__(as_dataset(lambda: map(windows.batch, next(epochs)), windows.batch(0), windows.steps))


def windows_for(
    model: Any, dataset: Any, steps: int | None, initial_epoch: int | None, epochs: int
) -> tuple[Any, int | None]:
    """A dataset cut anew for a model's settings and replicas, and its steps. Only training has an `initial_epoch`."""
    if isinstance(dataset, tf.data.Dataset):
        _check(model, dataset, training=initial_epoch is not None)
    replicas = model.distribute_strategy.num_replicas_in_sync
    if isinstance(dataset, TrainingDataset) and initial_epoch is not None and model.compiled:
        cost = _GRAPH_COST / max(epochs, 1)
        own = TrainingWindows.of(
            dataset.encoded, dataset.targets, model.settings, dataset.seed, replicas, graph_cost=cost
        )
        # Endless batches, from the first epoch that the model has not begun.
        first = max(initial_epoch, -(-int(model.optimizer.iterations.numpy()) // own.steps))
        return _shared_out(
            model, own.batch, range(first * own.steps, sys.maxsize), len(own.lengths) == 1
        ), steps or own.steps
    if isinstance(dataset, QueryDataset) and model.distributed:
        queries, size = dataset.queries, replicas * -(-QUERY_BATCH // replicas)
        count = min(-(-len(queries) // size), steps or sys.maxsize)
        return _shared_out(model, lambda step, share: queries.batch(step, size, share), range(count)), count
    return dataset, steps


def _check(model: Any, dataset: tf.data.Dataset, training: bool) -> None:
    """By its first batch, since a dataset that was derived from one of ours no longer has its type."""
    for batch in dataset.take(1):
        window, target = batch if isinstance(batch, tuple) else (batch, {})
        model.catalog.check_windows(int(window["catalog"].numpy().flat[0]))
        if training and "negatives" not in target:
            raise InputError("these are held-out queries, which are not for learning. Give `fit` the `data.train`.")


def _shared_out(model: Any, batch: Callable[[int, slice], Batch], steps: range, one_length: bool = True) -> Any:
    """A dataset in which each worker builds the shares of its own replicas, and no others."""

    def local(context: tf.distribute.InputContext) -> tf.data.Dataset:
        replicas = context.num_replicas_in_sync
        own = np.split(np.arange(replicas), context.num_input_pipelines)[context.input_pipeline_id]
        shares = [share_of(replica, replicas) for replica in own]
        return as_dataset(
            lambda: (batch(step, x) for step in steps for x in shares),
            batch(steps[0], shares[0]),
            one_length=one_length,
        )

    if not model.distributed:
        return local(tf.distribute.InputContext())
    return model.distribute_strategy.distribute_datasets_from_function(local)
