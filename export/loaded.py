"""One version of a SavedModel, loaded and run in a session, as TF Serving does it."""

import re
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import config_pb2, meta_graph_pb2
from tensorflow_serving.apis import prediction_log_pb2

from dlan_tf.export.classify import EXAMPLES, Classified, check_signature, classified, serialized_examples
from dlan_tf.export.slices import in_row_slices
from dlan_tf.export.status import invalid
from dlan_tf.export.tensors import NUMPY_TYPES, to_array, to_arrays
from dlan_tf.internals import session_callable
from dlan_tf.memory import return_freed_memory

DEFAULT_SIGNATURE = "serving_default"
WARMUP_FILE = Path("assets.extra", "tf_serving_warmup_requests")
CARD_FILE = Path("assets.extra", "model_card.json")
MAX_WARMUP_REQUESTS = 1000

# The deprecated loader is the one that works as TF Serving's does.
tf.get_logger().addFilter(
    lambda record: not re.search(r"(load|tf_record_iterator) \(from .* is deprecated", record.getMessage())
)

_SESSION_CONFIG = config_pb2.ConfigProto(
    # Negative: a request's ops run on its own thread. Handing a small op to a pool costs more than the op.
    inter_op_parallelism_threads=-1,
    # Like the stock server; and a notebook's GPU stays free for training.
    device_count={"GPU": 0},
    allow_soft_placement=True,
)


class _Signature:
    """A signature's checks and its session callable, prepared once."""

    def __init__(self, session: tf.compat.v1.Session, definition: meta_graph_pb2.SignatureDef) -> None:
        self._inputs = {
            name: (NUMPY_TYPES[info.dtype], _declared_shape(info)) for name, info in definition.inputs.items()
        }
        self._defaults = {name: to_array(name, tensor) for name, tensor in definition.defaults.items()}
        fetches = list({info.name for info in definition.outputs.values()})
        self._outputs = {name: fetches.index(definition.outputs[name].name) for name in sorted(definition.outputs)}
        feeds = [definition.inputs[name].name for name in self._inputs]
        self._run = session_callable(session, config_pb2.CallableOptions(feed=feeds, fetch=fetches))

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        given = {**self._defaults, **inputs}
        if given.keys() != self._inputs.keys():
            extra, missing = given.keys() - self._inputs.keys(), self._inputs.keys() - given.keys()
            raise invalid(
                f"inputs do not match the signature. Missing but required: {{{','.join(sorted(missing))}}}. "
                f"Sent extra: {{{','.join(sorted(extra))}}}."
            )
        fetched = self._run(*[self._checked(name, given[name]) for name in self._inputs])
        return {name: np.asarray(fetched[index]) for name, index in self._outputs.items()}

    def _checked(self, name: str, value: np.ndarray) -> np.ndarray:
        dtype, shape = self._inputs[name]
        array = np.asarray(value)
        if array.dtype.kind in "SU":
            array = array.astype(object)
        if array.dtype != dtype:
            raise invalid(f"{name} must be {tf.as_dtype(dtype).name}. Received: {tf.as_dtype(array.dtype).name}.")
        # The session does not check shapes, though the graph was optimised for the declared ones.
        if shape is not None and (
            array.ndim != len(shape)
            or any(want not in (None, size) for want, size in zip(shape, array.shape, strict=True))
        ):
            raise invalid(f"{name} must have shape {shape}. Received: {list(array.shape)}.")
        return array


class LoadedVersion:
    """A version folder in a session of its own. `predict` may be called from many threads at once.

    A refused request raises the `tf.errors.OpError` whose code TF Serving would answer with.

    Attributes:
        signatures: The `SignatureDef` of each signature that can be called.
        meta_signatures: The same, and TensorFlow's own entries: what TF Serving lists as metadata.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder)
        self._is_ours = (self.folder / CARD_FILE).is_file()
        self._prepared: dict[str, _Signature] = {}
        self._preparing = threading.Lock()
        self._session: Any = tf.compat.v1.Session(graph=tf.Graph(), config=_SESSION_CONFIG)
        try:
            meta_graph = tf.compat.v1.saved_model.loader.load(self._session, [tf.saved_model.SERVING], str(folder))
        except BaseException:
            self.close()
            raise
        # Copies, since any part of a message keeps the whole graph's in memory.
        self.meta_signatures = {
            name: meta_graph_pb2.SignatureDef.FromString(definition.SerializeToString())
            for name, definition in sorted(meta_graph.signature_def.items())
        }
        self.signatures = {
            name: definition
            for name, definition in self.meta_signatures.items()
            if not name.startswith("__saved_model_")
        }

    def predict(self, signature_name: str, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Runs a signature (`""` is the default one). Strings go in as `str` or `bytes`, and come out as `bytes`."""
        name = signature_name or DEFAULT_SIGNATURE
        run = self._prepared.get(name) or self._prepare(name)
        return in_row_slices(run, inputs) if self._is_ours else run(inputs)

    def classify(self, signature_name: str, examples: np.ndarray) -> Classified:
        """Runs a signature on serialized `tf.train.Example`s, with the checks of TF Serving's Classify."""
        check_signature(signature_name or DEFAULT_SIGNATURE, self.signatures)
        return classified(self.predict(signature_name, {EXAMPLES: examples}), len(examples))

    def warm_up(self) -> None:
        """Optimises each signature's graph and replays the warm-up requests, so that no caller waits for either."""
        for name, definition in self.signatures.items():
            if _is_dense(definition):
                self._prepare(name)
        path = self.folder / WARMUP_FILE
        if not path.exists():
            return
        records = tf.compat.v1.io.tf_record_iterator(str(path))
        for count, record in enumerate(records, start=1):
            if count > MAX_WARMUP_REQUESTS:
                raise invalid(f"{path} holds more than {MAX_WARMUP_REQUESTS} warm-up requests.")
            log = prediction_log_pb2.PredictionLog.FromString(record)
            if log.HasField("predict_log"):
                request = log.predict_log.request
                self.predict(request.model_spec.signature_name, to_arrays(request.inputs))
            elif log.HasField("classify_log"):
                request = log.classify_log.request
                self.classify(request.model_spec.signature_name, serialized_examples(request.input))

    def close(self) -> None:
        """Frees the weights. No call may be under way."""
        self._prepared.clear()
        if self._session is not None:
            self._session.close()
        # Closing alone frees nothing: the session has to be collected.
        self._session = None
        return_freed_memory()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _prepare(self, name: str) -> _Signature:
        if name not in self.signatures:
            message = f'Serving signature key "{name}" not found. Choose from: {", ".join(self.signatures)}.'
            raise tf.errors.FailedPreconditionError(None, None, message)
        if not _is_dense(self.signatures[name]):
            raise invalid(f'Signature "{name}" has a sparse, ragged or opaque tensor, which a request cannot carry.')
        with self._preparing:
            if name not in self._prepared:
                self._prepared[name] = _Signature(self._session, self.signatures[name])
        return self._prepared[name]


def _declared_shape(info: meta_graph_pb2.TensorInfo) -> list[int | None] | None:
    shape = tf.TensorShape(info.tensor_shape)
    return None if shape.rank is None else shape.as_list()


def _is_dense(definition: meta_graph_pb2.SignatureDef) -> bool:
    return all(
        info.name and info.dtype in NUMPY_TYPES for info in (*definition.inputs.values(), *definition.outputs.values())
    )
