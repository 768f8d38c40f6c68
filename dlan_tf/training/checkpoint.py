"""The state of one fit in one file, which is replaced whole or not at all."""

import dataclasses
import io
import json
import time
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from dlan_tf.errors import InputError
from dlan_tf.models.weights import Stored
from dlan_tf.training.devices import Devices
from dlan_tf.writing import written_whole

SUFFIX = ".checkpoint"
CHECKPOINT_SECONDS = 10.0
# Unless an interval is given, writing takes at most this share of a fit's time.
WRITING_SHARE = 0.02

_ARRAYS = ("variables", "best")

Curve = list[dict[str, float]]


@dataclasses.dataclass
class State:
    """All that a fit needs to go on. A batch follows from the step's number, so the input has no state.

    Attributes:
        step: How many steps are done, over all epochs.
        loss_sum: Over those of the current epoch.
        variables: The model's, dropout seeds and friends' bank included, and until it is `finished` the optimizer's.
        best: The model's variables after its best epoch, if it stops on validation.
    """

    step: int = 0
    loss_sum: float = 0.0
    first_loss: float = 0.0
    finished: bool = False
    curve: Curve = dataclasses.field(default_factory=list)
    variables: Stored = dataclasses.field(default_factory=dict)
    best: Stored = dataclasses.field(default_factory=dict)


class Checkpoint:
    """Only the chief touches `file`. It sends what it reads to the other workers, so they need no shared disk."""

    def __init__(self, file: Path, devices: Devices, every_seconds: float | None = None) -> None:
        self.file, self.devices, self.every_seconds = file, devices, every_seconds
        self._written, self._cost = time.monotonic(), 0.0

    def is_due(self, ends_epoch: bool) -> bool:
        seconds = self.every_seconds
        if seconds is None:
            seconds = max(0.0 if ends_epoch else CHECKPOINT_SECONDS, self._cost / WRITING_SHARE)
        return time.monotonic() - self._written >= seconds

    def write(self, state: State) -> None:
        began = time.monotonic()
        arrays: dict[str, Any] = {f"{part}/{name}": x for part in _ARRAYS for name, x in getattr(state, part).items()}
        with written_whole(self.file) as draft, draft.open("wb") as stream:
            np.savez(stream, header=json.dumps(vars(state) | {part: {} for part in _ARRAYS}), **arrays)
        self._written = time.monotonic()
        self._cost = self._written - began

    def read(self) -> State | None:
        exists = self.devices.is_chief and self.file.exists()
        content = self.devices.gather_bytes(self.file.read_bytes() if exists else b"")[0]
        if not content:
            return None
        try:
            with np.load(io.BytesIO(content)) as archive:
                fields = json.loads(archive["header"].item())
                for key in set(archive) - {"header"}:
                    part, _, name = key.partition("/")
                    fields[part][name] = archive[key]
            return State(**fields)
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(
                f"the checkpoint {self.file} is damaged. Remove {self.file.parent} to start anew."
            ) from error
