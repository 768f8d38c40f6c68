"""Mends what Keras 3's `fit` and `evaluate` get wrong under `tf.distribute`."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import keras

ON_TENSORFLOW = keras.backend.backend() == "tensorflow"


def traced(function: Callable[..., Any], xla: bool = False) -> Callable[..., Any]:
    import tensorflow as tf

    # TensorFlow counts traces by code object, and would warn of retracing when each of six models traces once.
    return tf.function(functools.partial(function), jit_compile=xla, autograph=False)


class Replicated(keras.Model):
    """A model that, once built in a strategy's scope, can be compiled and fitted inside it or outside."""

    @property
    def distributed(self) -> bool:
        """Whether the model was built in a strategy's scope."""
        return getattr(self, "_distribute_strategy", None) is not None

    def _scope(self) -> contextlib.AbstractContextManager[Any]:
        return self.distribute_strategy.scope() if self.distributed else contextlib.nullcontext()

    def _in_scope(self, optimizer: Any) -> Any:
        """An optimizer that was made outside the scope has its variables on one device, so a copy takes its place."""
        if not self.distributed or not isinstance(optimizer, keras.Optimizer):
            return optimizer
        if self.distribute_strategy.extended.variable_created_in_scope(optimizer.variables[0].value):
            return optimizer
        return type(optimizer).from_config(optimizer.get_config())

    def build_optimizer(self) -> None:
        if not self.optimizer.built:
            with self._scope():
                self.optimizer.build(self.trainable_weights)

    def _maybe_symbolic_build(self, *args: Any, **kwargs: Any) -> None:
        """Keras's own averages a batch over the workers, which fails. The model is built already."""
        self.build_optimizer()

    def evaluate(self, x: Any = None, *args: Any, **kwargs: Any) -> Any:
        if self.distributed and hasattr(x, "for_model"):
            x, steps = x.for_model(self)
            kwargs["steps"] = min(kwargs.get("steps") or steps, steps)
        return super().evaluate(x, *args, **kwargs)

    def on_replicas(self, step: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """Traces a step that each replica takes on its share of a batch. The first local replica gives the result."""
        import tensorflow as tf

        def run(batch: Any) -> Any:
            strategy = self.distribute_strategy
            # `Strategy.run` would rewrite the step's source with AutoGraph, which takes seconds and is not needed.
            results = strategy.run(tf.autograph.experimental.do_not_convert(step), args=(batch,))
            return strategy.experimental_local_results(results)[0]

        return run if self.run_eagerly else traced(run)

    def _make_function(self, step_function: Any, *args: Any, **kwargs: Any) -> Any:
        """Keras's own fails on the logs of several workers, and on several steps an execution under any strategy."""
        if not ON_TENSORFLOW:
            return super()._make_function(step_function, *args, **kwargs)
        run = self.on_replicas(step_function)

        def execute(batches: Iterator[Any]) -> Any:
            logs = run(next(batches))
            for batch in itertools.islice(batches, self.steps_per_execution - 1):
                logs = run(batch)
            return logs

        return execute
