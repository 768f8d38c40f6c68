"""One request, built ahead of time, over each protocol. A call returns the version that answered, if it is told."""

import http.client
import json
from collections.abc import Callable, Sequence
from typing import Any

import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from dlan_tf.export.tensors import predict_request
from dlan_tf.inference.arguments import FIELDS

Caller = Callable[[int], int | None]
TIMEOUT_SECONDS = 30


def over_grpc(address: str, queries: Sequence[dict[str, np.ndarray]], signature: str = "serving_default") -> Caller:
    # Without a pool of its own, every channel to one address would share a connection.
    stub = PredictionServiceStub(grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)]))
    requests = [predict_request(signature, inputs) for inputs in queries]

    def call(index: int) -> int:
        response = stub.Predict(requests[index % len(requests)], timeout=TIMEOUT_SECONDS)
        if not response.outputs["scores"].tensor_shape.dim[-1].size:
            raise RuntimeError("The answer holds no places.")
        return response.model_spec.version.value

    return call


def over_stubs(address: str, requests: Sequence[dict[str, Any]]) -> Caller:
    """Unlike the others, it builds each request as it is called, and reads the answer."""
    stub = PredictionServiceStub(grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)]))
    lists = [{name: np.atleast_1d(np.array(x, object)).tolist() for name, x in request.items()} for request in requests]
    kinds = {"string": "bytes_list", "int64": "int64_list", "float32": "float_list"}

    def call(index: int) -> None:
        example, request = (
            tf.train.Example(),
            PredictRequest(model_spec={"name": "dlan", "signature_name": "recommend"}),
        )
        for name, values in lists[index % len(lists)].items():
            own = getattr(example.features.feature[name], kinds[FIELDS[name].dtype])
            own.value.extend(map(str.encode, values) if isinstance(values[0], str) else values)
        request.inputs["inputs"].CopyFrom(tf.make_tensor_proto([example.SerializeToString()]))
        for output in stub.Predict(request, timeout=TIMEOUT_SECONDS).outputs.values():
            tf.make_ndarray(output).tolist()

    return call


def over_rest(address: str, queries: Sequence[dict[str, np.ndarray]]) -> Caller:
    connection = http.client.HTTPConnection(address, timeout=TIMEOUT_SECONDS)
    bodies = [json.dumps({"inputs": inputs}, default=np.ndarray.tolist).encode() for inputs in queries]

    def call(index: int) -> None:
        connection.request("POST", "/v1/models/dlan:predict", bodies[index % len(bodies)])
        answer = json.load(connection.getresponse())
        if "outputs" not in answer:
            raise RuntimeError(answer)

    return call
