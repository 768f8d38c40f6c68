"""TF Serving's gRPC methods: Predict, Classify, GetModelMetadata and GetModelStatus."""

import threading
from collections.abc import Callable, Iterator
from functools import partial

import grpc
import tensorflow as tf
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest, GetModelMetadataResponse
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest

from dlan_tf.export.dispatcher import Call, Dispatcher
from dlan_tf.export.grpc_calls import GrpcClassify, GrpcPredict, read_request
from dlan_tf.export.manager import VersionManager
from dlan_tf.export.status import GRPC_CODES, cancelled, invalid, message_of

PREDICTION_SERVICE = "tensorflow.serving.PredictionService"
MODEL_SERVICE = "tensorflow.serving.ModelService"
# gRPC tells a request's size only once all of it is in memory, so this many at most are received at once.
_RECEIVING = 8
# A wait ends this much before the caller's deadline, so that the caller still hears why.
_MARGIN_SHARE, _MAX_MARGIN_SECONDS = 0.1, 1

_Method = Callable[[Iterator[bytes], grpc.ServicerContext], bytes]


class GrpcApi:
    """The services' other methods answer UNIMPLEMENTED."""

    def __init__(self, manager: VersionManager, dispatcher: Dispatcher) -> None:
        self._manager, self._dispatcher = manager, dispatcher
        self._receiving = threading.Semaphore(_RECEIVING)

    def add_to(self, server: grpc.Server) -> None:
        services: dict[str, dict[str, _Method]] = {
            PREDICTION_SERVICE: {
                "Predict": partial(self._infer, "Predict", GrpcPredict),
                "Classify": partial(self._infer, "Classify", GrpcClassify),
                "GetModelMetadata": self._metadata,
            },
            MODEL_SERVICE: {"GetModelStatus": self._status},
        }
        for service, methods in services.items():
            handlers = {name: _handler(method) for name, method in methods.items()}
            server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, handlers)])

    def _infer(
        self, api: str, parse: Callable[[bytes], Call], messages: Iterator[bytes], context: grpc.ServicerContext
    ) -> bytes:
        queue = self._dispatcher.queue
        with self._dispatcher.metrics.recording(api, "GRPC") as labels:
            body = self._receive(messages)
            seconds = context.time_remaining()
            with queue.enter(len(body), seconds - min(_MARGIN_SHARE * seconds, _MAX_MARGIN_SECONDS)) as ticket:
                if not context.add_callback(partial(queue.cancel, ticket)):
                    raise cancelled()
                return self._dispatcher.answer(parse, body, ticket, labels)

    def _metadata(self, messages: Iterator[bytes], _: grpc.ServicerContext) -> bytes:
        request = read_request(GetModelMetadataRequest, self._receive(messages))
        if set(request.metadata_field) != {"signature_def"}:
            raise invalid(f'metadata_field must be "signature_def". Received: {list(request.metadata_field)}.')
        spec, signatures = self._manager.metadata(request.model_spec)
        response = GetModelMetadataResponse(model_spec=spec)
        response.metadata["signature_def"].Pack(signatures)
        return response.SerializeToString()

    def _status(self, messages: Iterator[bytes], _: grpc.ServicerContext) -> bytes:
        request = read_request(GetModelStatusRequest, self._receive(messages))
        return self._manager.status(request.model_spec).SerializeToString()

    def _receive(self, messages: Iterator[bytes]) -> bytes:
        with self._receiving:
            try:
                return next(messages)
            except (StopIteration, grpc.RpcError):
                raise cancelled() from None


def _handler(method: _Method) -> grpc.RpcMethodHandler:
    def answer(messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        try:
            return method(messages, context)
        except tf.errors.OpError as error:
            # Not `abort`, whose exception would keep the request's bytes until the next garbage collection.
            context.set_code(GRPC_CODES[error.error_code])
            context.set_details(message_of(error))
            return b""

    # A stream of one request is the same on the wire as one request, and lets the method choose when to receive it.
    return grpc.stream_unary_rpc_method_handler(answer)
