"""Asks TF Serving, or `dlan serve`, for recommendations."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import grpc
import numpy as np
import pandas as pd
from tensorflow_serving.apis import prediction_service_pb2_grpc

from dlan_tf.data.reading.reader import read_checkins
from dlan_tf.errors import InputError
from dlan_tf.export.tensors import predict_request, to_arrays
from dlan_tf.inference.requests import Filters, QueryTime, batches, empty_frame, to_frame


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
        self.batch_size, self.time_zone = batch_size, time_zone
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
        k: int = 10,
        at: QueryTime = None,
        *,
        users: Iterable[str] | None = None,
        near: tuple[float, float] | None = None,
        radius_km: float = 0,
        category: str = "",
        exclude_visited: bool = False,
        exclude: Sequence[str] = (),
        version: int | None = None,
    ) -> pd.DataFrame:
        """The `k` likeliest next places of each user, as `user_id`, `rank`, `poi_id` and `score`.

        Args:
            history: Check-ins with `user_id`, `poi_id` and `timestamp`: a DataFrame or a file.
            k: How many places for each user.
            at: When the next visit happens: Unix seconds, `"now"`, a text or a datetime. With no zone, it is in the
                client's `time_zone`, or else UTC.
            users: Whom to answer, with or without check-ins. By default, everyone in `history`.
            near, radius_km, category, exclude_visited, exclude: See `Filters`.
            version: Overrides the client's.

        Raises:
            InputError: The request is malformed, or the server has no such model or version.
            TimeoutError: A request missed its deadline.
            ConnectionError: The server is out of reach, or failed.
        """
        filters = Filters(near, radius_km, category, exclude_visited, exclude)
        checkins = read_checkins(history, time_zone=self.time_zone, require_coordinates=False)
        frames = []
        for inputs in batches(checkins, k, at, filters, users, self.batch_size, self.time_zone or "UTC"):
            outputs = self._predict(filters.signature_name, inputs, self.version if version is None else version)
            frames.append(to_frame(inputs["user_id"], outputs["poi_ids"], outputs["scores"]))
        return pd.concat(frames, ignore_index=True) if frames else empty_frame()

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _predict(
        self, signature_name: str, inputs: dict[str, np.ndarray], version: int | None
    ) -> dict[str, np.ndarray]:
        request = predict_request(signature_name, inputs, self.name, version)
        try:
            return to_arrays(self._stub.Predict(request, timeout=self.timeout).outputs)
        except grpc.RpcError as error:
            raise self._explained(error.code(), " ".join((error.details() or "").split())) from error

    def _explained(self, code: grpc.StatusCode, cause: str) -> Exception:
        match code:
            case grpc.StatusCode.INVALID_ARGUMENT | grpc.StatusCode.FAILED_PRECONDITION:
                return InputError(f"{self.address} refused the request: {cause}")
            case grpc.StatusCode.NOT_FOUND:
                return InputError(f"{self.address}: {cause}. Check the model's name and version.")
            case grpc.StatusCode.RESOURCE_EXHAUSTED:
                return InputError(f"{self.address}: {cause}. Give the client a smaller batch_size.")
            case grpc.StatusCode.DEADLINE_EXCEEDED:
                return TimeoutError(f"{self.address} gave no answer in {self.timeout} s. Allow a longer timeout.")
            case grpc.StatusCode.UNAVAILABLE:
                return ConnectionError(
                    f"{self.address} is unavailable ({cause}). Is that a running server's gRPC port?"
                )
        return ConnectionError(f"{self.address} failed with {code.name}: {cause}")
