import dataclasses
from collections.abc import Callable
from pathlib import Path

import keras

from dlan_tf.data import disk
from dlan_tf.models.graphs import allows_xla
from dlan_tf.models.recommender import Recommender
from dlan_tf.progress import SILENT, Progress
from dlan_tf.training.checkpoint import SUFFIX, Checkpoint
from dlan_tf.training.devices import Devices


@dataclasses.dataclass(frozen=True)
class Job:
    """Where the fits of a run take place, and what they leave on disk. By default: one device, float32, and nothing.

    Attributes:
        checkpoints, tensorboard: Folders, in which each fit uses its own name.
        checkpoint_every: Seconds; `None` suits them to the time that writing takes.
        xla: `"on"`, `"off"`, or `"auto"`: where Keras allows it, and there is enough work to win back its compiling.
    """

    devices: Devices = dataclasses.field(default_factory=Devices)
    checkpoints: Path | None = None
    checkpoint_every: float | None = None
    tensorboard: Path | None = None
    seed: int = 0
    progress: Progress = SILENT
    xla: str = "auto"

    def build(self, make: Callable[..., Recommender]) -> Recommender:
        """Calls `make(dtype=...)` in the strategy's scope."""
        disk.tidy_up()
        keras.utils.set_random_seed(self.seed)
        with self.devices.strategy.scope():
            model = make(dtype=self.devices.precision)
        model.graphs.ranking_xla = self.compiles(True)
        disk.tidy_up()
        return model

    def compiles(self, pays: bool) -> bool:
        return self.xla == "on" or (self.xla == "auto" and pays and allows_xla())

    def checkpoint(self, name: str) -> Checkpoint | None:
        if self.checkpoints is None:
            return None
        return Checkpoint(self.checkpoints / f"{name}{SUFFIX}", self.devices, self.checkpoint_every)

    def tensorboard_folder(self, name: str) -> Path | None:
        return self.tensorboard / name if self.tensorboard and self.devices.is_chief else None
