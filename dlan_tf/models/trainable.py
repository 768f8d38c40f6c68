"""How a recommender takes part in Keras's `compile`, `fit`, `evaluate` and `predict`."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import keras
from keras import ops

from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.errors import NotSaved
from dlan_tf.internals import ON_TENSORFLOW, SelfBuiltModel
from dlan_tf.layers.base import Tensor, as_float
from dlan_tf.metrics import REPORTED, list_length
from dlan_tf.models import ranking
from dlan_tf.models.graphs import Graphs, traced, xla_pays
from dlan_tf.models.logged_metrics import LoggedMetrics
from dlan_tf.models.losses import Tensors
from dlan_tf.models.optimizer import LazyAdamW, take_summed_gradients
from dlan_tf.models.weights import named_weights


class Diverged(NotSaved):
    """Training has made the loss or a weight explode."""

    def __init__(self, where: str, model: "Trainable") -> None:
        precision = "" if model.compute_dtype == "float32" else ", or use the precision float32"
        super().__init__(
            f"training diverged {where}: the loss or a weight has exploded. Lower the setting learning_rate, "
            f"which is {model.settings.learning_rate:g}{precision}."
        )


class Trainable(SelfBuiltModel):
    """A model that, once built in a strategy's scope, can be compiled and fitted inside it or outside.

    On TensorFlow, XLA compiles the gradients and not the whole step. The optimizer then updates an embedding's rows in
    place, and the same step runs under any `tf.distribute` strategy, whose all-reduce XLA cannot hold. Other back ends
    use Keras's own steps.
    """

    # Whether a query ranks only the places that were retrieved for it.
    retrieves = False

    def __init__(self, catalog: Catalog, settings: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.catalog, self.settings, self.graphs = catalog, settings, Graphs(xla_pays(catalog.check_ins.sum()))
        self.distributed = False
        if ON_TENSORFLOW:
            import tensorflow as tf

            self.distributed = tf.distribute.has_strategy()
        self._logged = LoggedMetrics()

    @property
    def metrics(self) -> list[keras.Metric]:
        return [*super().metrics, *self._logged.of_ranks, *self._logged.of_scores]

    @property
    def weight_decay(self) -> float:
        return self.settings.weight_decay

    def loss_and_tallies(self, window: Tensors, target: Tensors) -> tuple[Tensor, list[Tensor]]:
        """A training batch's loss, and what it adds to each of `tally_variables`."""
        raise NotImplementedError

    def scores(self, window: Tensors) -> ranking.Scores:
        raise NotImplementedError

    @property
    def tally_variables(self) -> list[keras.Variable]:
        """Sums over training batches, kept by the step and not by the optimizer."""
        return []

    def end_epoch(self) -> None:
        """Called after an epoch's last step, before its validation."""

    def _scope(self) -> contextlib.AbstractContextManager[Any]:
        return self.distribute_strategy.scope() if self.distributed else contextlib.nullcontext()

    def compile(
        self, optimizer: Any = None, loss: None = None, metrics: Any = None, jit_compile: Any = "auto", **kwargs: Any
    ) -> None:
        """Takes Keras's arguments, but the model brings its own loss, and by default a `LazyAdamW`.

        `metrics` are logged on held-out queries: Keras's sparse categorical ones, or names such as `"ndcg@5"`.
        """
        if loss is not None:
            raise ValueError(f"The model has its own loss. Received: loss={loss}")
        metrics = [*(metrics or ()), *(kwargs.pop("weighted_metrics", None) or ())]
        xla = xla_pays(self.catalog.check_ins.sum()) if jit_compile == "auto" else bool(jit_compile)
        self.graphs = Graphs(xla, eager=bool(kwargs.get("run_eagerly")))
        with self._scope():
            self._logged = LoggedMetrics(metrics)
            if optimizer is None:
                optimizer = LazyAdamW(self.settings.learning_rate, self.weight_decay)
            elif self.distributed and isinstance(optimizer, keras.Optimizer):
                # One that was made outside the scope has its variables on one device, so a copy takes its place.
                in_scope = self.distribute_strategy.extended.variable_created_in_scope(optimizer.variables[0].value)
                optimizer = optimizer if in_scope else type(optimizer).from_config(optimizer.get_config())
            if isinstance(optimizer, LazyAdamW):
                optimizer.regularize(weight for weight, role in named_weights(self).values() if role.regularized)
            super().compile(optimizer, jit_compile=False if ON_TENSORFLOW else jit_compile, **kwargs)
        if ON_TENSORFLOW:
            take_summed_gradients(self.optimizer)

    def build_optimizer(self) -> None:
        if not self.optimizer.built:
            with self._scope():
                self.optimizer.build(self.trainable_weights)

    def anneal(self, steps: int, done: int = 0) -> None:
        """Tells the default optimizer how long the fit is. With `patience` that is unknown, and its rate is level."""
        optimizer = getattr(self.optimizer, "inner_optimizer", self.optimizer)
        if isinstance(optimizer, LazyAdamW):
            optimizer.anneal(0 if self.settings.patience else steps, done)

    def get_compile_config(self) -> dict[str, Any]:
        config = super().get_compile_config()
        return config and {**config, "jit_compile": self.graphs.xla, "metrics": self._logged.get_config()}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        """Keras compiles a loaded model with its own `compile` only if this method is overridden too."""
        self.compile(**keras.saving.deserialize_keras_object(config))
        self.build_optimizer()

    def fit(self, x: Any = None, *args: Any, callbacks: Any = None, **kwargs: Any) -> Any:
        """Keras's `fit`. The windows of `prepare` follow the model's settings, and each worker builds its own share."""
        first = kwargs.get("initial_epoch", 0)
        x, kwargs["steps_per_epoch"] = self._own_windows(
            x, kwargs.get("steps_per_epoch"), first, kwargs.get("epochs", 1)
        )
        validation = self._own_windows(kwargs.get("validation_data"), kwargs.get("validation_steps"))
        kwargs["validation_data"], kwargs["validation_steps"] = validation
        return super().fit(x, *args, callbacks=[_Epochs(first), *(callbacks or [])], **{"shuffle": False} | kwargs)

    def evaluate(self, x: Any = None, *args: Any, steps: int | None = None, **kwargs: Any) -> Any:
        x, steps = self._own_windows(x, steps)
        return super().evaluate(x, *args, steps=steps, **kwargs)

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        """A row of scores for each query, laid out as `dlan_tf.models.ranking` says."""
        self._own_windows(x, None)
        return super().predict(x, *args, **kwargs)

    def _own_windows(
        self, x: Any, steps: int | None, initial_epoch: int | None = None, epochs: int = 1
    ) -> tuple[Any, int | None]:
        if not ON_TENSORFLOW:
            return x, steps
        from dlan_tf.data.preparing.feeds import windows_for

        return windows_for(self, x, steps, initial_epoch, epochs)

    def on_replicas(self, step: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """Traces a step that each replica takes on its share of a batch. The first local replica gives the result."""
        import tensorflow as tf

        def run(batch: Any) -> Any:
            strategy = self.distribute_strategy
            # `Strategy.run` would rewrite the step's source with AutoGraph, which takes seconds and is not needed.
            results = strategy.run(tf.autograph.experimental.do_not_convert(step), args=(batch,))
            return strategy.experimental_local_results(results)[0]

        return self.graphs.get(step.__name__, lambda: run if self.run_eagerly else traced(run))

    def _execution(self, step: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """Keras's own fails on the logs of several workers, and on several steps an execution under any strategy."""

        def execute(batches: Iterator[Any]) -> Any:
            own = itertools.chain([next(batches)], itertools.islice(batches, self.steps_per_execution - 1))
            logs = [self.on_replicas(step)(batch) for batch in own][-1]
            return {name: value for name, value in logs.items() if name != "step_loss"}

        return execute

    def make_train_function(self, force: bool = False) -> None:
        super().make_train_function(force)
        if ON_TENSORFLOW:
            self.train_function = self._execution(self.train_step)

    def make_test_function(self, force: bool = False) -> None:
        super().make_test_function(force)
        if ON_TENSORFLOW:
            self.test_function = self._execution(self.test_step)

    def _gradients(self, window: Tensors, target: Tensors) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        import tensorflow as tf

        with tf.GradientTape() as tape:
            loss, tallies = self.loss_and_tallies(window, target)
            scaled = self.optimizer.scale_loss(loss)
        return loss, tape.gradient(scaled, self.trainable_weights), tallies

    def train_step(self, *args: Any) -> Any:
        """One replica's part in a step, for `model.fit` and `dlan train` alike. It logs the whole batch's loss."""
        if not ON_TENSORFLOW:
            return super().train_step(*args)
        from dlan_tf.models.all_reduce import summed

        weights, loss = self.trainable_weights, ops.zeros(())
        if weights:
            loss, gradients, tallies = self.graphs.compiled(self._gradients, self.graphs.xla)(*args[0])
            *sums, loss = summed([*gradients, *tallies, loss], [(*weight.shape, 0)[0] for weight in weights])
            self.optimizer.apply(sums[: len(weights)], weights)
            self._add_tallies(sums[len(weights) :])
        self.metrics[0].update_state(loss)
        return {"loss": self.metrics[0].result(), "step_loss": loss}

    def _add_tallies(self, tallies: list[Tensor]) -> None:
        for variable, tally in zip(self.tally_variables, tallies, strict=True):
            variable.assign_add(tally)

    def _outcomes(self, window: Tensors, target: Tensor, k: int) -> Tensors:
        scores, key, _ = self.scores(keras.tree.map_structure(ops.convert_to_tensor, window))
        return ranking.outcomes(scores, key, target, k) | (
            {"scores": scores, "key": key} if self._logged.of_scores else {}
        )

    def outcomes(self, window: Tensors, target: Tensors, k: int = 1) -> Tensors:
        """The rank and the score of each held-out window's target, and at least the model's `k` first choices."""
        k = max(k, list_length(REPORTED))  # so that one graph serves all that a run asks
        # XLA has no binary search, and compares every pair in its place.
        xla = self.graphs.ranking_xla and not self.retrieves
        return self.graphs.compiled(self._outcomes, xla)(window, target["place"][:, -1:], k)

    def test_step(self, *args: Any) -> Any:
        if not ON_TENSORFLOW:
            return super().test_step(*args)
        window, target = args[0]
        outcomes = self.outcomes(window, target)
        self.metrics[0].update_state(*_held_out_losses(outcomes, target))
        self._logged.update(outcomes, target)
        return self.get_metrics_result()

    def predict_step(self, *args: Any) -> Any:
        scores = super().predict_step(*args)
        if ON_TENSORFLOW and isinstance(args[0], tuple):
            return scores[args[0][1]["place"][:, -1] >= 0]  # empty windows fill the last batch
        return scores

    def compute_loss(self, x: Any, y: Any, y_pred: Any = None, sample_weight: Any = None, training: bool = True) -> Any:
        """In training the target is set against sampled places, and so `y_pred`, the whole catalog, is not needed."""
        if training:
            loss, tallies = self.loss_and_tallies(x, y)
            self._add_tallies(tallies)
            return loss
        loss, counted = _held_out_losses(ranking.outcomes(y_pred, x["place"], y["place"]), y)
        return ops.sum(loss * counted) / ops.maximum(ops.sum(counted), 1.0)

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Tensors:
        if "negatives" in y:
            return {"loss": self.metrics[0].result()}
        self._logged.update(ranking.outcomes(y_pred, x["place"], y["place"]) | {"scores": y_pred, "key": x["place"]}, y)
        return self.get_metrics_result()


def _held_out_losses(outcomes: Tensors, target: Tensors) -> tuple[Tensor, Tensor]:
    """The negative log likelihood and its weight. A target that the model cannot reach is left out."""
    score = outcomes["score"]
    return -ops.log(ops.maximum(score, ranking.TINY)), as_float(target["weight"][:, -1]) * as_float(score > 0)


class _Epochs(keras.callbacks.Callback):
    """Tells the optimizer how long the fit is, and the model when an epoch's steps are done."""

    def __init__(self, initial_epoch: int) -> None:
        super().__init__()
        self.first_epoch = initial_epoch

    def on_train_begin(self, logs: Any = None) -> None:
        steps = self.params["steps"] or 0
        self.model.anneal(steps * self.params["epochs"], done=steps * self.first_epoch)

    def on_test_begin(self, logs: Any = None) -> None:
        self.model.end_epoch()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if "val_loss" not in logs:
            self.model.end_epoch()
        if not math.isfinite(logs["loss"]) and not self.model.stop_training:
            raise Diverged(f"in epoch {epoch + 1}", self.model)
