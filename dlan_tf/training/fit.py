"""Fits a model as `dlan train` does: for a length that suits the log, with a look at validation after each epoch."""

import math
from typing import Any

import keras
import numpy as np

from dlan_tf.data.prepared import as_dataset
from dlan_tf.data.windows import Encoded, Queries, TrainingWindows
from dlan_tf.evaluation.metrics import summarize
from dlan_tf.evaluation.predictions import outcomes
from dlan_tf.models.recommender import Recommender
from dlan_tf.models.settings import Settings
from dlan_tf.progress import SILENT, Progress

# Without a set number of epochs, a log is passed over until about this many queries have been seen.
QUERY_BUDGET = 240_000
MOST_EPOCHS = 8
MOST_PATIENT_EPOCHS = 30
# Validation queries scored after each epoch: enough for a curve, or enough to stop on.
CURVE_QUERIES, STOPPING_QUERIES = 512, 2048

Curve = list[dict[str, float]]


def planned_epochs(settings: Settings, rows: int) -> int:
    if settings.epochs:
        return settings.epochs
    return MOST_PATIENT_EPOCHS if settings.patience else min(math.ceil(QUERY_BUDGET / rows), MOST_EPOCHS)


def training_windows(encoded: Encoded, targets: np.ndarray, settings: Settings, seed: int) -> TrainingWindows:
    names = ("history", "window_queries", "batch_queries", "negatives")
    return TrainingWindows(encoded, targets, seed=seed, **{name: getattr(settings, name) for name in names})


def fit(
    model: Recommender,
    windows: TrainingWindows,
    epochs: int,
    validation: Queries | None = None,
    progress: Progress = SILENT,
    rate: float = 1.0,
) -> Curve:
    """Returns each epoch's loss and validation figures. With `patience`, the model ends as its best epoch left it.

    `rate` multiplies the model's learning rate.
    """
    if not model.trainable_weights:
        return []
    model.compile()
    model.optimizer.learning_rate = rate * model.settings.learning_rate
    steps = windows.steps * epochs
    dataset = as_dataset(lambda: map(windows.batch, range(steps)), windows.batch(0), steps)
    watcher = _Watcher(validation, progress)
    callbacks = [watcher]
    if model.settings.patience and validation:
        callbacks.append(
            keras.callbacks.EarlyStopping(
                "val_mrr@20", mode="max", patience=model.settings.patience, restore_best_weights=True
            )
        )
    model.fit(dataset, steps_per_epoch=windows.steps, epochs=epochs, verbose=0, callbacks=callbacks)
    return watcher.curve


class _Watcher(keras.callbacks.Callback):
    """Shows progress, and scores validation with the very function that scores the finished model."""

    def __init__(self, validation: Queries | None, progress: Progress) -> None:
        super().__init__()
        self.validation, self.progress = validation, progress
        self.curve: Curve = []

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._bar = self.progress.bar(f"Epoch {epoch + 1}", self.params["steps"], "step")

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._bar.update()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._bar.close()
        if self.validation:
            sample = self.validation.sample(STOPPING_QUERIES if self.model.settings.patience else CURVE_QUERIES)
            metrics = summarize(outcomes(self.model, sample.batches(self.model.query_batch)))
            logs.update({f"val_{name}": metrics[name] for name in ("acc@1", "acc@10", "mrr@20")})
        self.curve.append({"epoch": epoch + 1, **{name: float(value) for name, value in logs.items()}})
        self.progress.note(f"Epoch {epoch + 1}: " + ", ".join(f"{name} {value:.3f}" for name, value in logs.items()))
