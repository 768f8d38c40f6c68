"""TF Serving's gRPC methods: Predict, Classify, GetModelMetadata and GetModelStatus."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import grpc
import tensorflow as tf
from tensorflow_serving.apis import model_service_pb2_grpc, prediction_service_pb2_grpc
from tensorflow_serving.apis.classification_pb2 import ClassificationRequest, ClassificationResponse
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest, GetModelMetadataResponse
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest, GetModelStatusResponse
from tensorflow_serving.apis.model_pb2 import ModelSpec
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse

from dlan_tf.export.classify import fill_result, serialized_examples
from dlan_tf.export.loaded import DEFAULT_SIGNATURE
from dlan_tf.export.manager import VersionManager
from dlan_tf.export.status import invalid, message_of
from dlan_tf.export.tensors import fill, to_arrays

# TensorFlow and gRPC number their codes alike.
_GRPC_CODES = {code.value[0]: code for code in grpc.StatusCode}


def _rpc(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any, grpc.ServicerContext], Any]:
    @wraps(method)
    def answer(self: Any, request: Any, context: grpc.ServicerContext) -> Any:
        try:
            if not request.HasField("model_spec"):
                raise invalid("Missing ModelSpec")
            return method(self, request)
        except tf.errors.OpError as error:
            context.abort(_GRPC_CODES[error.error_code], message_of(error))

    return answer


class GrpcApi(prediction_service_pb2_grpc.PredictionServiceServicer, model_service_pb2_grpc.ModelServiceServicer):
    """The services' other methods answer UNIMPLEMENTED."""

    def __init__(self, manager: VersionManager) -> None:
        self._manager = manager

    def add_to(self, server: grpc.Server) -> None:
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(self, server)
        model_service_pb2_grpc.add_ModelServiceServicer_to_server(self, server)

    @_rpc
    def Predict(self, request: PredictRequest) -> PredictResponse:
        spec = request.model_spec
        with self._manager.borrow(spec) as (version, loaded):
            outputs = loaded.predict(spec.signature_name, to_arrays(request.inputs))
        response = PredictResponse()
        _fill_spec(response.model_spec, spec, version)
        for name in _chosen_outputs(request.output_filter, list(outputs)):
            fill(response.outputs[name], outputs[name])
        return response

    @_rpc
    def Classify(self, request: ClassificationRequest) -> ClassificationResponse:
        spec = request.model_spec
        with self._manager.borrow(spec) as (version, loaded):
            answer = loaded.classify(spec.signature_name, serialized_examples(request.input))
        response = ClassificationResponse()
        _fill_spec(response.model_spec, spec, version)
        fill_result(response.result, answer)
        return response

    @_rpc
    def GetModelMetadata(self, request: GetModelMetadataRequest) -> GetModelMetadataResponse:
        if set(request.metadata_field) != {"signature_def"}:
            raise invalid(f'metadata_field must be "signature_def". Received: {list(request.metadata_field)}.')
        spec, signatures = self._manager.metadata(request.model_spec)
        response = GetModelMetadataResponse(model_spec=spec)
        response.metadata["signature_def"].Pack(signatures)
        return response

    @_rpc
    def GetModelStatus(self, request: GetModelStatusRequest) -> GetModelStatusResponse:
        return self._manager.status(request.model_spec)


def _fill_spec(answering: ModelSpec, asked: ModelSpec, version: int) -> None:
    answering.name = asked.name
    answering.signature_name = asked.signature_name or DEFAULT_SIGNATURE
    answering.version.value = version


def _chosen_outputs(output_filter: Sequence[str], names: list[str]) -> list[str]:
    chosen: list[str] = []
    for name in output_filter:
        if name not in names:
            raise invalid(f"output tensor alias not found in signature: {name}. Choose from: {', '.join(names)}.")
        if name in chosen:
            raise invalid(f"duplicate output tensor alias: {name}")
        chosen.append(name)
    return chosen or names
