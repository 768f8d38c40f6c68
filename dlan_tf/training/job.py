import dataclasses
from collections.abc import Callable
from pathlib import Path

import keras

from dlan_tf.models.recommender import Recommender
from dlan_tf.training.checkpoint import SUFFIX, Checkpoint
from dlan_tf.training.devices import Devices
from dlan_tf.training.tensorboard_writer import TensorBoardWriter


@dataclasses.dataclass(frozen=True)
class Job:
    """Where the fits of a run take place, and what they leave on disk. By default: one device, float32, and nothing.

    Attributes:
        checkpoints, tensorboard: Folders, in which each fit uses its own name.
        checkpoint_every: Seconds; `None` suits them to the time that writing takes.
    """

    devices: Devices = dataclasses.field(default_factory=Devices)
    checkpoints: Path | None = None
    checkpoint_every: float | None = None
    tensorboard: Path | None = None

    def build(self, make: Callable[..., Recommender], seed: int) -> Recommender:
        """Calls `make(dtype=...)` in the strategy's scope."""
        keras.utils.set_random_seed(seed)
        with self.devices.strategy.scope():
            return make(dtype=self.devices.precision)

    def checkpoint(self, name: str) -> Checkpoint | None:
        if self.checkpoints is None:
            return None
        return Checkpoint(self.checkpoints / f"{name}{SUFFIX}", self.devices, self.checkpoint_every)

    def writer(self, name: str, step: int) -> TensorBoardWriter:
        return TensorBoardWriter(self.tensorboard / name if self.tensorboard and self.devices.is_chief else None, step)
