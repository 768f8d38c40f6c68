"""Asks TF Serving, or `dlan serve`, for recommendations."""

import re
from collections.abc import Iterable
from typing import Any, Self

import grpc
import numpy as np
import pandas as pd
from tensorflow_serving.apis import prediction_service_pb2_grpc

from dlan_tf.data.reading.reader import read_checkins
from dlan_tf.data.reading.tidy import tidy_history
from dlan_tf.errors import InputError
from dlan_tf.export.tensors import predict_request, to_arrays
from dlan_tf.inference.arguments import Request, whole_number
from dlan_tf.inference.requests import Requests, empty_frame, in_batches, tidy_request, to_frame
from dlan_tf.inference.signatures import examples, later_fields, padded
from dlan_tf.limits import MAX_BATCH

# Overload shares its codes with "out of reach" and "too large". These are the words of `dlan serve` and TF Serving.
_OVERLOAD = re.compile(r"overloaded|queue.* is full|timeout exceeded while waiting", re.IGNORECASE)


class Client:
    """A gRPC connection to a served model. Threads may share one.

    ```python
    with Client("localhost:8500") as client:
        client.recommend(history, k=5, at="now")
    ```

    Args:
        address: The server's gRPC `host:port`.
        name: The model's name on the server.
        timeout: The deadline of each request, in seconds.
        version: The version to ask. By default, the newest.
        batch_size: The most users in one request. TF Serving refuses more than its `max_batch_size`.
        time_zone: The zone of times that name none, in a history and in `at`. The client cannot see the model's.
        credentials: For a server behind TLS, such as `grpc.ssl_channel_credentials()`.
    """

    def __init__(
        self,
        address: str,
        name: str = "dlan",
        timeout: float = 30,
        *,
        version: int | None = None,
        batch_size: int = 64,
        time_zone: str | None = None,
        credentials: grpc.ChannelCredentials | None = None,
    ) -> None:
        if address.startswith(("http://", "https://")):
            raise InputError(f'the address is a gRPC host and port, such as "localhost:8500". Received: "{address}".')
        if not timeout > 0:
            raise InputError(f"timeout must be a number of seconds above 0. Received: {timeout}.")
        self.address, self.name, self.timeout, self.version = address, name, timeout, version
        self.batch_size, self.time_zone = whole_number("batch_size", batch_size, MAX_BATCH), time_zone
        # A full batch's answer can pass gRPC's default of 4 MiB.
        options = [("grpc.max_receive_message_length", -1)]
        self._channel = (
            grpc.secure_channel(address, credentials, options)
            if credentials
            else grpc.insecure_channel(address, options)
        )
        self._stub = prediction_service_pb2_grpc.PredictionServiceStub(self._channel)

    def recommend(
        self,
        history: Any,
        k: Any = None,
        at: Any = None,
        *,
        users: Iterable[str] | None = None,
        version: int | None = None,
        **arguments: Any,
    ) -> pd.DataFrame:
        """The likeliest next places of each user, as `user_id`, `rank`, `poi_id` and `score`.

        It takes the arguments of `dlan_tf.recommend`, but for `listings` and `explain`. An `at` with no zone needs
        the client's `time_zone`. `version` overrides the client's.

        Raises:
            InputError: The request is malformed, or the server has no such model or version.
            TimeoutError: A request missed its deadline.
            ConnectionError: The server is out of reach, overloaded, or failed.
        """
        requests: Iterable[Request]
        if users is None and (tidy := tidy_history(history)):
            requests = [tidy_request(tidy, self.time_zone, k=k, at=at, **arguments)]
        else:
            checkins = read_checkins(history, require_coordinates=False, default_zone=self.time_zone, as_frame=False)
            requests = Requests(checkins, users, self.time_zone, k=k, at=at, **arguments)
        frames = []
        for batch in in_batches(requests, self.batch_size):
            answer = self._answer(batch, self.version if version is None else version)
            frames.append(to_frame((request["user_id"] for request in batch), *answer))
        return frames[0] if len(frames) == 1 else pd.concat(frames or [empty_frame()], ignore_index=True)

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _answer(self, requests: list[Request], version: int | None) -> tuple[np.ndarray, np.ndarray]:
        def predict(signature: str, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
            request = predict_request(signature, inputs, self.name, version)
            return to_arrays(self._stub.Predict(request, timeout=self.timeout).outputs)

        try:
            try:
                outputs = predict("recommend", examples(requests))
            except grpc.RpcError as error:
                if error.code() != grpc.StatusCode.FAILED_PRECONDITION:
                    raise
                # An export of format 1 has no such signature.
                if later := later_fields(requests):
                    raise InputError(f"the served export is too old for {later[0]}. Export the run again.") from error
                outputs = predict("filtered", padded(requests))
        except grpc.RpcError as error:
            raise self._explained(error.code(), " ".join((error.details() or "").split())) from error
        return outputs["classes" if "classes" in outputs else "poi_ids"], outputs["scores"]

    def _explained(self, code: grpc.StatusCode, cause: str) -> Exception:
        match code:
            case grpc.StatusCode.INVALID_ARGUMENT | grpc.StatusCode.FAILED_PRECONDITION:
                return InputError(f"{self.address} refused the request: {cause}")
            case grpc.StatusCode.NOT_FOUND:
                return InputError(f"{self.address}: {cause}. Check the model's name and version.")
            case grpc.StatusCode.UNAVAILABLE | grpc.StatusCode.RESOURCE_EXHAUSTED if _OVERLOAD.search(cause):
                return ConnectionError(f"{self.address} is overloaded. Wait and try again, or add servers. ({cause})")
            case grpc.StatusCode.RESOURCE_EXHAUSTED:
                return InputError(f"{self.address}: {cause}. Give the client a smaller batch_size.")
            case grpc.StatusCode.DEADLINE_EXCEEDED:
                return TimeoutError(f"{self.address} gave no answer in {self.timeout} s. Allow a longer timeout.")
            case grpc.StatusCode.UNAVAILABLE:
                return ConnectionError(
                    f"{self.address} is unavailable ({cause}). Is that a running server's gRPC port?"
                )
        return ConnectionError(f"{self.address} failed with {code.name}: {cause}")
