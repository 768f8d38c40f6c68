"""Fits a model as `dlan train` does: for a length that suits the log, with a look at validation after each epoch.

The loop is not Keras's, which can only resume at the start of an epoch, but the step is the one that `model.fit` takes.
"""

import dataclasses
import math
from concurrent.futures import ThreadPoolExecutor
from typing import NoReturn

import numpy as np

from dlan_tf.data import disk
from dlan_tf.data.preparing.training_windows import TrainingWindows
from dlan_tf.data.preparing.windows import Encoded, Queries
from dlan_tf.evaluation.metrics import summarize
from dlan_tf.evaluation.predictions import outcomes
from dlan_tf.models import weights
from dlan_tf.models.recommender import Recommender
from dlan_tf.models.settings import Settings
from dlan_tf.models.trainable import Diverged
from dlan_tf.training.checkpoint import Curve, State
from dlan_tf.training.interrupts import Interrupts
from dlan_tf.training.job import Job
from dlan_tf.training.tensorboard_writer import tensorboard_writer

# Without a set number of epochs, a log is passed over until about this many queries have been seen.
QUERY_BUDGET = 200_000
MOST_EPOCHS = 4
MOST_PATIENT_EPOCHS = 30
# Validation queries scored after each epoch: enough for a curve, or enough to stop on.
CURVE_QUERIES, STOPPING_QUERIES = 512, 2048
# XLA takes seconds to compile, which less work than this does not win back.
XLA_STEPS, XLA_RANKED_BATCHES = 250, 400
# An epoch whose loss is this many times the first step's has diverged, though every number may be finite.
EXPLODED = 20
# Workers ask each other whether one has been interrupted after this many steps.
POLL_STEPS = 16


def planned_epochs(settings: Settings, rows: int) -> int:
    if settings.epochs:
        return settings.epochs
    return MOST_PATIENT_EPOCHS if settings.patience else min(math.ceil(QUERY_BUDGET / rows), MOST_EPOCHS)


def scorer(model: Recommender) -> Recommender:
    """The model as it would be served: in float32, on one device. It is the same object, compiled once, each time."""
    if not model.distributed and model.compute_dtype == "float32":
        return model
    plain = model.graphs.get("scorer", model.copy)
    plain.graphs.ranking_xla = model.graphs.ranking_xla
    weights.transfer(model, plain)
    return plain


def fit(
    model: Recommender,
    encoded: Encoded,
    targets: np.ndarray,
    job: Job,
    epochs: int = 0,
    *,
    validation: Queries | None = None,
    rate: float = 1.0,
    like: np.ndarray | None = None,
    name: str = "training",
) -> Curve:
    """Returns each epoch's loss and validation figures. With `patience`, the model ends as its best epoch left it.

    Args:
        targets: Marks the rows to learn from.
        epochs: By default, as the settings say.
        rate: Multiplies the model's learning rate.
        like: Rows whose windows give these their shape, so that a model's next fit needs no new graph.
        job, name: If the job holds a checkpoint of this name, the fit goes on from it.
    """
    if not model.trainable_weights:
        return []
    settings = model.settings
    windows = TrainingWindows.of(encoded, targets, settings, job.seed, job.devices.replicas, like=like)
    epochs = epochs or planned_epochs(settings, windows.rows)
    if not model.compiled:
        model.compile(jit_compile=job.compiles(windows.steps * epochs >= XLA_STEPS))
        # After the fit, validation and test are each ranked with the query time and without.
        looks = min(len(validation or ()), STOPPING_QUERIES if settings.patience else CURVE_QUERIES)
        batches = (4 * len(validation or ()) + epochs * looks) / model.query_batch
        model.graphs.ranking_xla = job.compiles(validation is None or batches >= XLA_RANKED_BATCHES)
        model.build_optimizer()
    # Each fit starts its optimizer anew, as it would after an interruption between two of them.
    moments = weights.named_moments(model.optimizer, weights.named_weights(model))
    weights.restore(moments, model.graphs.get("first moments", lambda: weights.store(moments)))
    model.optimizer.learning_rate = rate * model.settings.learning_rate
    model.anneal(windows.steps * epochs)
    disk.tidy_up()
    curve = _Fit(model, windows, validation, job, name).run(epochs)
    del windows
    disk.tidy_up()
    return curve


class _Fit:
    def __init__(
        self, model: Recommender, windows: TrainingWindows, validation: Queries | None, job: Job, name: str
    ) -> None:
        self.model, self.windows, self.validation, self.progress = model, windows, validation, job.progress
        self.devices, self.checkpoint = job.devices, job.checkpoint(name)
        self.patience = model.settings.patience if validation else 0
        self.own = weights.named_weights(model, seeds=True)
        self.state = self._restored()
        self.writer = tensorboard_writer(job.tensorboard_folder(name), self.state.step)
        self.interrupts = Interrupts(held=self.checkpoint is not None)

    def run(self, epochs: int) -> Curve:
        state = self.state
        with self.writer as self.log, self.interrupts, ThreadPoolExecutor(1) as builder:
            while not state.finished:
                self._take_steps(builder)
                figures = self._end_epoch()
                if len(state.curve) >= epochs or 0 < self.patience <= self._epochs_since_best():
                    weights.restore(self.own if state.best else {}, state.best)
                    state.finished, state.best = True, {}
                self._save_if_due(ends_epoch=True)
                self.progress.note(f"Epoch {len(state.curve)}: {figures}")
        return state.curve

    def _take_steps(self, builder: ThreadPoolExecutor) -> None:
        """The rest of the current epoch. The next batch is built while the devices work on this one."""
        state, steps = self.state, self.windows.steps
        epoch = len(state.curve) + 1
        upcoming = builder.submit(self.devices.shares, self.windows.batch, state.step)
        with self.progress.bar(f"Epoch {epoch}", steps, "step", done=state.step - (epoch - 1) * steps) as bar:
            while state.step < epoch * steps:
                batch = upcoming.result()
                if state.step + 1 < epoch * steps:
                    upcoming = builder.submit(self.devices.shares, self.windows.batch, state.step + 1)
                loss = float(self.model.on_replicas(self.model.train_step)(batch)["step_loss"])
                state.step += 1
                state.first_loss = state.first_loss or loss
                if not math.isfinite(loss):
                    raise Diverged(f"at step {state.step}", self.model)
                state.loss_sum += loss
                bar.update()
                self.log(state.step, {"step/loss": loss})
                if received := self._interruption():
                    bar.close()
                    self._stop(received)
                self._save_if_due()

    def _end_epoch(self) -> str:
        state = self.state
        if not all(np.isfinite(weight.numpy()).all() for weight in self.model.trainable_weights):
            raise Diverged(f"at step {state.step}", self.model)
        self.model.end_epoch()
        logs = {"loss": state.loss_sum / self.windows.steps}
        if logs["loss"] > EXPLODED * max(state.first_loss, 1.0):
            raise Diverged(f"in epoch {len(state.curve) + 1}", self.model)
        if self.validation:
            sample = self.validation.sample(STOPPING_QUERIES if self.patience else CURVE_QUERIES)
            plain = scorer(self.model)
            metrics = summarize(outcomes(plain, sample.batches(plain.query_batch)))
            logs |= {f"val_{name}": float(metrics[name]) for name in ("acc@1", "acc@10", "mrr@20")}
        # Unlike machines may round a rank differently, and must yet stop after the same epoch.
        logs = self.devices.gather(logs)[0]
        state.curve.append({"epoch": len(state.curve) + 1, **logs})
        state.loss_sum = 0.0
        if self.patience and not self._epochs_since_best():
            state.best = weights.store(self.own)
        self.log(state.step, {f"epoch/{name}": value for name, value in logs.items()})
        return ", ".join(f"{name} {value:.3f}" for name, value in logs.items())

    def _epochs_since_best(self) -> int:
        curve = self.state.curve
        return len(curve) - 1 - int(np.argmax([epoch["val_mrr@20"] for epoch in curve]))

    def _interruption(self) -> int:
        """The signal that any worker has received, or 0."""
        if self.checkpoint is None or (self.devices.workers > 1 and self.state.step % POLL_STEPS):
            return 0
        own = self.interrupts.received
        return max(b"".join(self.devices.gather_bytes(bytes([own] if own else []))), default=0)

    def _stop(self, received: int) -> NoReturn:
        with self.devices.together():
            self._save()
        self.progress.note(f"Saved a checkpoint at step {self.state.step:,}. The same command goes on from it.")
        self.interrupts.deliver(received)

    def _save_if_due(self, ends_epoch: bool = False) -> None:
        if self.checkpoint and (self.state.finished or self.checkpoint.is_due(ends_epoch)):
            self._save()

    def _variables(self, state: State) -> weights.Named:
        return self.own if state.finished else self.model.state(seeds=True)

    def _save(self) -> None:
        if self.checkpoint and self.devices.is_chief:
            self.checkpoint.write(dataclasses.replace(self.state, variables=weights.store(self._variables(self.state))))

    def _restored(self) -> State:
        state = self.checkpoint.read() if self.checkpoint else None
        if state is None:
            return State()
        weights.restore(self._variables(state), state.variables)
        where = "the end of this fit" if state.finished else f"step {state.step:,}, in epoch {len(state.curve) + 1}"
        self.progress.note(f"Resuming from the checkpoint at {where}.")
        return dataclasses.replace(state, variables={})
