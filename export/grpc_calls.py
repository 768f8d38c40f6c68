"""The messages of gRPC's Predict and Classify."""

from collections.abc import Sequence
from typing import Any

from google.protobuf.message import DecodeError
from google.protobuf.wrappers_pb2 import BytesValue
from tensorflow_serving.apis.classification_pb2 import (
    ClassificationRequest,
    ClassificationResponse,
    ClassificationResult,
)
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse

from dlan_tf.export.classify import examples_of, serialized_examples
from dlan_tf.export.loaded import DEFAULT_SIGNATURE, LoadedVersion
from dlan_tf.export.status import invalid
from dlan_tf.export.tensors import fill, to_arrays


def read_request(message_type: Any, body: bytes) -> Any:
    try:
        request = message_type.FromString(body)
    except DecodeError:
        raise invalid(f"The request is not a {message_type.DESCRIPTOR.name}.") from None
    if not request.HasField("model_spec"):
        raise invalid("Missing ModelSpec")
    return request


class _GrpcCall:
    def __init__(self, message_type: Any, body: bytes) -> None:
        self._request = read_request(message_type, body)
        self.spec = self._request.model_spec
        self.signature_name = self.spec.signature_name or DEFAULT_SIGNATURE

    def _response(self, message_type: Any, version: int) -> Any:
        response = message_type()
        response.model_spec.name = self.spec.name
        response.model_spec.signature_name = self.signature_name
        response.model_spec.version.value = version
        return response


class GrpcPredict(_GrpcCall):
    def __init__(self, body: bytes) -> None:
        super().__init__(PredictRequest, body)
        shapes = (tensor.tensor_shape.dim for tensor in self._request.inputs.values())
        self.rows = max((shape[0].size for shape in shapes if shape), default=0)

    def answer(self, version: int, loaded: LoadedVersion) -> bytes:
        outputs = loaded.predict(self.signature_name, to_arrays(self._request.inputs))
        response = self._response(PredictResponse, version)
        for name in _chosen_outputs(self._request.output_filter, list(outputs)):
            fill(response.outputs[name], outputs[name])
        return response.SerializeToString()


class GrpcClassify(_GrpcCall):
    def __init__(self, body: bytes) -> None:
        super().__init__(ClassificationRequest, body)
        self.rows = len(examples_of(self._request.input))

    def answer(self, version: int, loaded: LoadedVersion) -> bytes:
        classes, scores = loaded.classify(self.signature_name, serialized_examples(self._request.input))
        # Serialized a row at a time, since a million classes at once hold the GIL for over 100 ms.
        result = b"".join(_serialized_row(*row) for row in zip(classes, scores, strict=True))
        # A BytesValue's `value` and the response's `result` are both field 1, and alike on the wire.
        wrapped = BytesValue(value=result).SerializeToString()
        return wrapped + self._response(ClassificationResponse, version).SerializeToString()


def _serialized_row(labels: Any, scores: Any) -> bytes:
    result = ClassificationResult()
    add = result.classifications.add().classes.add
    try:
        for label, score in zip(labels.tolist(), scores.tolist(), strict=True):
            add(label=label.decode(), score=score)
    except UnicodeDecodeError:
        raise invalid("A class is not UTF-8 text, which Classify cannot carry. Use Predict.") from None
    return result.SerializeToString()


def _chosen_outputs(output_filter: Sequence[str], names: list[str]) -> list[str]:
    chosen: list[str] = []
    for name in output_filter:
        if name not in names:
            raise invalid(f"output tensor alias not found in signature: {name}. Choose from: {', '.join(names)}.")
        if name in chosen:
            raise invalid(f"duplicate output tensor alias: {name}")
        chosen.append(name)
    return chosen or names
