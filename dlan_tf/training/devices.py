"""The strategy and the precision of a fit, and how its workers agree with each other."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dlan_tf.data.preparing.windows import Batch, share_of
from dlan_tf.errors import InputError, check_choice
from dlan_tf.internals import mirrored_strategy
from dlan_tf.progress import SILENT, Progress
from dlan_tf.training.cluster import PRECISIONS, Cluster, read_cluster
from dlan_tf.training.gpus import why_no_gpu
from dlan_tf.training.interrupts import killable

_LOST_CONTACT = (
    tf.errors.UnavailableError,
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
)


@dataclasses.dataclass(frozen=True)
class Devices:
    """Where a model is built and trained. Every worker must call the same methods in the same order."""

    strategy: tf.distribute.Strategy = dataclasses.field(default_factory=tf.distribute.get_strategy)
    precision: str = "float32"

    @property
    def replicas(self) -> int:
        return self.strategy.num_replicas_in_sync

    @property
    def workers(self) -> int:
        return self.replicas // len(self._local_replicas)

    @property
    def is_chief(self) -> bool:
        return self._local_replicas[0] == 0

    @functools.cached_property
    def _local_replicas(self) -> list[int]:
        replicas: list[int] = []
        self._each(replicas.append)
        return replicas

    def _each(self, function: Callable[[int], Any]) -> Any:
        return self.strategy.experimental_distribute_values_from_function(
            lambda context: function(context.replica_id_in_sync_group)
        )

    def __str__(self) -> str:
        kind = "GPU" if tf.config.get_visible_devices("GPU") else "CPU"
        replicas = f"{self.replicas} {kind} replica" + "s" * (self.replicas > 1)
        workers = f" on {self.workers} workers" * (self.workers > 1)
        return f"{self.name} ({replicas}{workers}), in {self.precision}"

    @property
    def name(self) -> str:
        """As `--strategy` has it."""
        if isinstance(self.strategy, tf.distribute.MultiWorkerMirroredStrategy):
            return "multi-worker"
        return "mirrored" if isinstance(self.strategy, tf.distribute.MirroredStrategy) else "one-device"

    def shares(self, batch: Callable[[int, slice], Batch], step: int) -> Any:
        """A step's batch, of which only the local replicas' shares are built."""
        with tf.device("CPU:0"):
            return self._each(
                lambda replica: tf.nest.map_structure(tf.constant, batch(step, share_of(replica, self.replicas)))
            )

    def _sum(self, numbers: np.ndarray) -> np.ndarray:
        """Over the workers."""
        values = self._each(lambda replica: tf.constant(numbers * (replica == self._local_replicas[0]), tf.int64))
        return self.strategy.reduce("sum", values, axis=None).numpy()

    def gather_bytes(self, own: bytes) -> list[bytes]:
        """What each worker passed, the chief's first."""
        if self.workers == 1:
            return [own]
        is_own = np.arange(self.workers) == self._local_replicas[0] // len(self._local_replicas)
        sizes = self._sum(is_own * len(own))
        if not sizes.any():
            return [b""] * self.workers
        starts = sizes.cumsum() - sizes
        words = np.zeros(-(-sizes.sum() // 8), np.int64)
        words.view(np.uint8)[starts[is_own][0] :][: len(own)] = np.frombuffer(own, np.uint8)
        joined = self._sum(words).view(np.uint8)
        return [joined[start : start + size].tobytes() for start, size in zip(starts, sizes, strict=True)]

    def gather(self, value: Any) -> list[Any]:
        """Each worker's value, as JSON carries it."""
        return [json.loads(text) for text in self.gather_bytes(json.dumps(value).encode())]

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """Ends when every worker has run the block. If one of them was refused, all are, and all say why."""
        with self.watching():
            try:
                yield
            except (InputError, OSError) as error:
                self.gather_bytes(str(error).encode(errors="replace"))
                raise
            for worker, message in enumerate(self.gather_bytes(b"")):
                if message:
                    raise InputError(f"worker {worker} stopped: {message.decode()}")

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Turns TensorFlow's report of a dead worker into one line."""
        try:
            yield
        except _LOST_CONTACT as error:
            if self.workers == 1:
                raise
            raise ConnectionError(
                "lost contact with another worker. Run the same command again on every worker to go on."
            ) from error


def choose_devices(
    strategy: str | tf.distribute.Strategy = "auto", precision: str = "auto", progress: Progress = SILENT
) -> Devices:
    """Resolves `--strategy` and `--precision`. In a cluster, it returns once every worker has called it."""
    check_choice("precision", precision, PRECISIONS)
    if keras.backend.backend() != "tensorflow":
        raise InputError("`train` needs Keras's TensorFlow back end. Set KERAS_BACKEND=tensorflow, or use `model.fit`.")
    if tf.distribute.has_strategy():
        raise InputError("`train` enters a strategy's scope by itself. Call it outside, and pass it `strategy=`.")
    if isinstance(strategy, str):
        cluster = read_cluster(strategy)
        if cluster and cluster not in _joined:
            progress.note(f"Listening at {cluster.own}, and waiting for all {len(cluster.addresses)} workers.")
            _joined[cluster] = _join(cluster)
        strategy = _joined[cluster] if cluster else _local_strategy(strategy)
    if not tf.config.get_visible_devices("GPU") and (cause := why_no_gpu()):
        progress.note(cause)
    if precision == "auto":
        details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
        precision = best_precision([gpu.get("compute_capability", (0, 0)) for gpu in details])
    return Devices(strategy, precision)


def best_precision(compute_capabilities: list[tuple[int, int]]) -> str:
    """Tensor cores came with Volta, and take bfloat16, which needs no loss scaling, since Ampere."""
    oldest = min(compute_capabilities, default=(0, 0))
    return "mixed_bfloat16" if oldest >= (8, 0) else "mixed_float16" if oldest >= (7, 0) else "float32"


def _local_strategy(name: str) -> tf.distribute.Strategy:
    gpus = tf.config.list_logical_devices("GPU")
    if name == "mirrored" or (name == "auto" and len(gpus) > 1):
        return _mirrored(tuple(device.name for device in gpus or tf.config.list_logical_devices("CPU")))
    return tf.distribute.get_strategy()


@functools.cache
def _mirrored(devices: tuple[str, ...]) -> tf.distribute.Strategy:
    try:
        return mirrored_strategy(devices)
    except json.JSONDecodeError as error:
        raise InputError("TF_CONFIG is not JSON, and TensorFlow reads it under any strategy. Unset it.") from error


# A process can join a cluster only once.
_joined: dict[Cluster, tf.distribute.Strategy] = {}


def _join(cluster: Cluster) -> tf.distribute.Strategy:
    try:
        with killable():
            # TensorFlow uses NCCL, which is made for GPUs, only when asked to.
            kind = tf.distribute.experimental.CommunicationImplementation
            chosen = kind.NCCL if tf.config.get_visible_devices("GPU") else kind.AUTO
            options = tf.distribute.experimental.CommunicationOptions(implementation=chosen)
            return tf.distribute.MultiWorkerMirroredStrategy(communication_options=options)
    except RuntimeError as error:
        raise InputError(
            "TF_CONFIG is set, but TensorFlow has started without the cluster. Make a MultiWorkerMirroredStrategy "
            "first of all, and pass it as `strategy=`."
        ) from error
    except tf.errors.OpError as error:
        raise ConnectionError(
            f"TF_CONFIG: could not form the cluster at {cluster.own} ({error.message.splitlines()[0]}). "
            "Check that the port is free, and that every worker runs and can reach the others."
        ) from error
