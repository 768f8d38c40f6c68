"""The floor for serving latency: a bare Python gRPC server, of stock TensorFlow calls, on a do-nothing SavedModel.

Run by serving.py, with the model's folder.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_service_pb2_grpc
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse


def save_do_nothing(folder: Path, query: dict[str, np.ndarray]) -> None:
    """Takes the same inputs as the real model, and answers with ten constant places."""
    specs = {name: tf.TensorSpec([None] * array.ndim, tf.as_dtype(array.dtype)) for name, array in query.items()}
    answer = tf.function(
        lambda **_: {"poi_ids": tf.constant(query["history_poi_ids"][:, :10]), "scores": tf.zeros([1, 10])},
        autograph=False,
    )
    tf.saved_model.save(tf.Module(), str(folder), answer.get_concrete_function(**specs))


class Bare(prediction_service_pb2_grpc.PredictionServiceServicer):
    def __init__(self, folder: str) -> None:
        self._model = tf.saved_model.load(folder)
        self._signature = self._model.signatures["serving_default"]

    def Predict(self, request: PredictRequest, context: grpc.ServicerContext) -> PredictResponse:
        outputs = self._signature(**{name: tf.constant(tf.make_ndarray(x)) for name, x in request.inputs.items()})
        return PredictResponse(outputs={name: tf.make_tensor_proto(y.numpy()) for name, y in outputs.items()})


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(8))
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(Bare(sys.argv[1]), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"127.0.0.1:{port}", flush=True)
    server.wait_for_termination()
