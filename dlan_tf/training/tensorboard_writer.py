"""TensorBoard logs. `tf.summary.scalar` would need the tensorboard package, which only their reader does here."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf


@contextlib.contextmanager
def tensorboard_writer(folder: Path | None, first_step: int) -> Iterator[Callable[[int, Mapping[str, float]], None]]:
    """Gives a function that writes a step's scalars, or nothing. A killed fit's points after `first_step` are void."""
    if folder is None:
        yield lambda step, scalars: None
        return
    folder.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(folder / f"events.out.tfevents.{time.time_ns()}")) as records:

        def write(step: int, **content: Any) -> None:
            records.write(tf.compat.v1.Event(wall_time=time.time(), step=step, **content).SerializeToString())
            records.flush()

        write(0, file_version="brain.Event:2")
        write(first_step + 1, session_log={"status": "START"})
        yield lambda step, scalars: write(
            step, summary={"value": [{"tag": name, "simple_value": value} for name, value in scalars.items()]}
        )
