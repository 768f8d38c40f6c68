"""How a recommender takes part in Keras's `compile`, `fit` and `evaluate`."""

import math
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from dlan_tf.errors import InputError
from dlan_tf.layers.context import as_float
from dlan_tf.layers.geometry import Tensor
from dlan_tf.models import ranking
from dlan_tf.models.losses import Tensors
from dlan_tf.models.optimizer import LazyAdamW, take_pooled_gradients
from dlan_tf.models.replicated import ON_TENSORFLOW, Replicated, traced


class Diverged(InputError):
    """Training has made a number that is not finite."""

    def __init__(self, where: str, model: keras.Model) -> None:
        precision = "" if model.compute_dtype == "float32" else ", or use the precision float32"
        super().__init__(
            f"training diverged {where}: the loss or a weight is not finite. Lower the setting learning_rate, "
            f"which is {model.settings.learning_rate:g}{precision}."
        )


class Trainable(Replicated):
    """On TensorFlow, XLA compiles the gradients and not the whole step.

    The optimizer then updates a table's rows in place, and the same step runs under any `tf.distribute` strategy,
    whose all-reduce XLA cannot hold. Other back ends use Keras's own steps.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._xla = self.ranks_with_xla = True
        self.traced: Any = _Traced()
        self._trackers = [keras.metrics.Mean(name=name) for name in ("acc@1", "acc@5", "acc@10", "mrr@20")]

    @property
    def weight_decay(self) -> float:
        return self.settings.weight_decay

    def training_loss(self, encoded: Any, target: Tensors) -> Tensor:
        raise NotImplementedError

    def tallies(self, encoded: Any, target: Tensors) -> list[Tensor]:
        """What a batch adds to each of `tally_variables`."""
        return []

    @property
    def tally_variables(self) -> list[keras.Variable]:
        """Sums over training batches, kept by the step and not by the optimizer."""
        return []

    def end_epoch(self) -> None:
        """Called by `fit` after an epoch's last step, before its validation."""

    def compile(
        self, optimizer: Any = None, loss: None = None, jit_compile: bool | str = "auto", **kwargs: Any
    ) -> None:
        """Takes Keras's arguments, but the model brings its own loss and metrics, and by default a `LazyAdamW`."""
        if loss is not None or kwargs.get("metrics"):
            raise ValueError(f"The model has its own loss and metrics. Received: loss={loss}, {kwargs}")
        self._xla, self.traced = bool(jit_compile) and not kwargs.get("run_eagerly"), _Traced()
        self.ranks_with_xla = self._xla
        with self._scope():
            if optimizer is None:
                optimizer = LazyAdamW(self.settings.learning_rate, self.weight_decay)
            super().compile(self._in_scope(optimizer), jit_compile=False if ON_TENSORFLOW else jit_compile, **kwargs)
        if ON_TENSORFLOW:
            take_pooled_gradients(self.optimizer)

    def anneal(self, steps: int, done: int = 0) -> None:
        """Tells the default optimizer how long the fit is. With `patience` that is unknown, and its rate is level."""
        optimizer = getattr(self.optimizer, "inner_optimizer", self.optimizer)
        if isinstance(optimizer, LazyAdamW):
            optimizer.anneal(0 if self.settings.patience else steps, done)

    def get_compile_config(self) -> dict[str, Any]:
        config = super().get_compile_config()
        return config and {**config, "jit_compile": self._xla}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        """Keras compiles a loaded model with its own `compile` only if this method is overridden too."""
        self.compile(**keras.saving.deserialize_keras_object(config))
        self.build_optimizer()

    def fit(self, x: Any = None, *args: Any, callbacks: Any = None, **kwargs: Any) -> Any:
        """Keras's `fit`. The windows of `prepare` follow the model's settings, and each worker builds its own share."""
        first = kwargs.get("initial_epoch", 0)
        self._check_catalog(x, kwargs.get("validation_data"))
        if ON_TENSORFLOW and self.compiled and hasattr(x, "for_model"):
            x, steps = x.for_model(self, first)
            kwargs["steps_per_epoch"] = kwargs.get("steps_per_epoch") or steps
        if self.distributed and hasattr(kwargs.get("validation_data"), "for_model"):
            kwargs["validation_data"], steps = kwargs["validation_data"].for_model(self)
            kwargs["validation_steps"] = min(kwargs.get("validation_steps") or steps, steps)
        kwargs.setdefault("shuffle", False)
        return super().fit(x, *args, callbacks=[_Epochs(first), *(callbacks or [])], **kwargs)

    def evaluate(self, x: Any = None, *args: Any, **kwargs: Any) -> Any:
        self._check_catalog(x)
        return super().evaluate(x, *args, **kwargs)

    def _check_catalog(self, *datasets: Any) -> None:
        for dataset in datasets:
            self.catalog.check_windows(getattr(dataset, "catalog", self.catalog))

    def _compiled(self, function: Callable[..., Any], xla: bool) -> Callable[..., Any]:
        if not ON_TENSORFLOW or self.run_eagerly:
            return function
        if not hasattr(self.traced, function.__name__):
            setattr(self.traced, function.__name__, traced(function, xla))
        return getattr(self.traced, function.__name__)

    def _gradients(self, window: Tensors, target: Tensors) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        import tensorflow as tf

        with tf.GradientTape() as tape:
            encoded = self(window, training=True)
            loss = self.training_loss(encoded, target)
            scaled = self.optimizer.scale_loss(loss)
        return loss, tape.gradient(scaled, self.trainable_weights), self.tallies(encoded, target)

    def learn(self, batch: tuple[Tensors, Tensors]) -> Tensor:
        """One replica's part in a step. Returns the loss of the whole batch."""
        from dlan_tf.models.all_reduce import summed

        weights = self.trainable_weights
        loss, gradients, tallies = self._compiled(self._gradients, self._xla)(*batch)
        *pooled, loss = summed(
            [*gradients, *tallies, loss], [weight.shape[0] if weight.ndim else 0 for weight in weights]
        )
        self.optimizer.apply(pooled[: len(weights)], weights)
        self._add_tallies(pooled[len(weights) :])
        return loss

    def train_step(self, *args: Any) -> Any:
        if not ON_TENSORFLOW:
            return super().train_step(*args)
        self._loss_tracker.update_state(self.learn(args[0]) if self.trainable_weights else 0.0)
        return {"loss": self._loss_tracker.result()}

    def _add_tallies(self, tallies: list[Tensor]) -> None:
        for variable, tally in zip(self.tally_variables, tallies, strict=True):
            variable.assign_add(tally)

    def _outcomes(self, window: Tensors, target: Tensor) -> Tensors:
        return ranking.outcomes(self(window), window["place"], target)

    def outcomes(self, window: Tensors, target: Tensors) -> Tensors:
        """The rank and the score of each held-out window's target, and the model's first choice."""
        return self._compiled(self._outcomes, self.ranks_with_xla)(window, target["place"][:, -1:])

    def test_step(self, *args: Any) -> Any:
        if not ON_TENSORFLOW:
            return super().test_step(*args)
        window, target = args[0]
        outcomes, asked = self.outcomes(window, target), as_float(target["place"][:, -1] >= 0)
        self._loss_tracker.update_state(*_held_out_loss(outcomes, asked))
        return {"loss": self._loss_tracker.result(), **self._track(outcomes, asked)}

    def _track(self, outcomes: Tensors, asked: Tensor) -> Tensors:
        rank = as_float(outcomes["rank"])
        values = rank <= 1, rank <= 5, rank <= 10, as_float(rank <= 20) / rank
        for tracker, value in zip(self._trackers, values, strict=True):
            tracker.update_state(as_float(value), sample_weight=asked)
        return {tracker.name: tracker.result() for tracker in self._trackers}

    def compute_loss(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None, training: bool = True) -> Tensor:
        if training:
            self._add_tallies(self.tallies(y_pred, y))
            return self.training_loss(y_pred, y)
        loss, counted = _held_out_loss(ranking.outcomes(y_pred, x["place"], y["place"]), y["weight"][:, 0])
        return ops.sum(loss * counted) / ops.maximum(ops.sum(counted), 1.0)

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Tensors:
        logs = {"loss": self._loss_tracker.result()}
        if isinstance(y_pred, tuple):
            return logs
        return logs | self._track(ranking.outcomes(y_pred, x["place"], y["place"]), y["weight"][:, 0])


def _held_out_loss(outcomes: Tensors, asked: Tensor) -> tuple[Tensor, Tensor]:
    """The negative log likelihood and its weight. A target that the model cannot reach is left out."""
    return -ops.log(ops.maximum(outcomes["score"], ranking.TINY)), asked * as_float(outcomes["score"] > 0)


class _Traced:
    """Holds traced functions where neither Keras nor a SavedModel looks for state."""


class _Epochs(keras.callbacks.Callback):
    """Tells the optimizer how long the fit is, and the model when an epoch's steps are done."""

    def __init__(self, initial_epoch: int) -> None:
        super().__init__()
        self._initial_epoch, self._stepped = initial_epoch, False

    def on_train_begin(self, logs: Any = None) -> None:
        steps = self.params["steps"] or 0
        self.model.anneal(steps * self.params["epochs"], done=steps * self._initial_epoch)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._stepped = True

    def on_test_begin(self, logs: Any = None) -> None:
        self.on_epoch_end(0)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self._stepped:
            self.model.end_epoch()
        self._stepped = False
        if logs and not math.isfinite(logs["loss"]) and not self.model.stop_training:
            raise Diverged(f"in epoch {epoch + 1}", self.model)
