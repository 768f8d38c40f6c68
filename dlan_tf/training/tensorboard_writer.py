"""TensorBoard logs. `tf.summary.scalar` would need the tensorboard package, which only their reader does here."""

from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf


class TensorBoardWriter:
    """Writes scalars to a folder, or nothing if that is `None`. Points after `step`, from a killed fit, are void."""

    def __init__(self, folder: Path | None, step: int) -> None:
        self._writer = None
        if folder is not None:
            self._writer = tf.summary.create_file_writer(str(folder), flush_millis=10_000)
            start = tf.compat.v1.SessionLog(status=tf.compat.v1.SessionLog.START)
            event = tf.compat.v1.Event(step=step + 1, session_log=start)
            tf.raw_ops.ImportEvent(writer=self._writer._resource, event=event.SerializeToString())

    def write(self, step: int, scalars: Mapping[str, float]) -> None:
        if self._writer is not None:
            values = [{"tag": name, "simple_value": value} for name, value in scalars.items()]
            with self._writer.as_default():
                tf.summary.experimental.write_raw_pb(tf.compat.v1.Summary(value=values).SerializeToString(), step)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
