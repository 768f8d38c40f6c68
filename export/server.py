"""A small stand-in for TF Serving, for a laptop or a notebook."""

import logging
import os
import re
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

import grpc

from dlan_tf.errors import InputError
from dlan_tf.export.dispatcher import Dispatcher
from dlan_tf.export.grpc_api import GrpcApi
from dlan_tf.export.health import Health
from dlan_tf.export.manager import VersionManager
from dlan_tf.export.rest_api import RestApi
from dlan_tf.export.status import MAX_REQUEST_BYTES

logger = logging.getLogger(__name__)

# Beyond one for each place in the queue, for refusals, status and health.
_SPARE_THREADS = 32
_GRACE_SECONDS = 10
_GRPC_OPTIONS = [
    # By default gRPC shares a taken port with its holder, and each gets some of the requests.
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    # How much gRPC takes in of a request that no thread reads yet. Left alone, it grows to many megabytes.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 2**18),
]


class Server:
    """Serves any SavedModel base folder with TF Serving's protocol, from background threads.

    ```python
    with Server("models/dlan", port=0, rest_port=None) as server:
        Client(server.address).recommend(history)
    ```

    Args:
        base: The folder of numbered versions.
        name: The model's name in requests.
        host: The address to listen on.
        port, rest_port: For gRPC and REST. 0 picks a free one, which the attribute holds once the server has
            started. A `rest_port` of `None` turns REST off.
        poll_seconds: How often to look for a new version.
        keep: How many of the newest versions to serve.
        rest_timeout_seconds: How long a REST request may take to arrive and to get its turn.
    """

    def __init__(
        self,
        base: str | os.PathLike[str],
        name: str = "dlan",
        host: str = "127.0.0.1",
        port: int = 8500,
        rest_port: int | None = 8501,
        poll_seconds: float = 1,
        keep: int = 1,
        rest_timeout_seconds: float = 30,
    ) -> None:
        if not re.fullmatch(r"[^/:]+", name):
            raise InputError(f'the model name is part of a URL, so it cannot be empty or hold "/" or ":": "{name}".')
        if not poll_seconds > 0:
            raise InputError(f"poll_seconds must be above 0. Received: {poll_seconds}.")
        if keep < 1:
            raise InputError(f"keep must be at least 1. Received: {keep}.")
        if not rest_timeout_seconds > 0:
            raise InputError(f"the REST timeout must be above 0 seconds. Received: {rest_timeout_seconds}.")
        if port and port == rest_port:
            raise InputError(f"gRPC and REST cannot share port {port}. Choose another for one of them.")
        self.name, self.host, self.port, self.rest_port = name, host, port, rest_port
        self._poll_seconds, self._rest_timeout_seconds = poll_seconds, rest_timeout_seconds
        self._manager = VersionManager(Path(base).absolute(), name, keep)
        self._running = ExitStack()

    @property
    def address(self) -> str:
        """`host:port` for gRPC."""
        return f"{self._url_host}:{self.port}"

    @property
    def rest_url(self) -> str | None:
        """The model's status route, to which the other routes add."""
        return None if self.rest_port is None else f"http://{self._url_host}:{self.rest_port}/v1/models/{self.name}"

    @property
    def versions(self) -> list[int]:
        """The versions being served."""
        return self._manager.versions

    def start(self) -> Self:
        """Returns once the model is loaded and warm, and the ports answer."""
        # A load can be slow, so a taken port is found first. The ports open last: an open port means "ready".
        for port in (self.port, self.rest_port):
            if port:
                self._listen(port).close()
        with ExitStack() as stack:
            stack.callback(self._manager.close)
            self._manager.open()
            stack.enter_context(self._polling())
            dispatcher, health = Dispatcher(self._manager), Health()
            if self.rest_port is not None:
                listener = stack.enter_context(self._listen(self.rest_port))
                self.rest_port = listener.getsockname()[1]
                rest = RestApi(self._manager, dispatcher, self._rest_timeout_seconds)
                stack.enter_context(rest.serving(listener, _GRACE_SECONDS))
            stack.enter_context(self._serving_grpc(dispatcher, health))
            # On the way out these come first, so the ports still answer health checks while the queue empties.
            stack.callback(dispatcher.queue.close, _GRACE_SECONDS)
            stack.callback(health.enter_graceful_shutdown)
            self._running = stack.pop_all()
        return self

    def stop(self) -> None:
        """Takes no more requests, answers those under way, and frees the ports and the model."""
        self._running.close()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def _url_host(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host

    def _listen(self, port: int) -> socket.socket:
        if not 0 <= port <= 65535:
            raise InputError(f"a port is a number from 0 to 65535. Received: {port}.")
        try:
            family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
            return socket.create_server((self.host, port), family=family)
        except OSError as error:
            raise self._cannot_listen(port, (error.strerror or "").partition(" (")[0]) from None

    def _cannot_listen(self, port: int, cause: str) -> InputError:
        return InputError(f"cannot listen on {self._url_host}:{port}: {cause}. Choose another port or host.")

    @contextmanager
    def _serving_grpc(self, dispatcher: Dispatcher, health: Health) -> Iterator[None]:
        with ThreadPoolExecutor(dispatcher.queue.capacity + _SPARE_THREADS, "grpc") as workers:
            server = grpc.server(workers, options=_GRPC_OPTIONS)
            GrpcApi(self._manager, dispatcher).add_to(server)
            health.add_to(server)
            try:
                self.port = server.add_insecure_port(self.address)
            except RuntimeError:
                raise self._cannot_listen(self.port, "gRPC could not bind it") from None
            server.start()
            try:
                yield
            finally:
                stopped = server.stop(_GRACE_SECONDS)
                health.end_watches()
                stopped.wait()

    @contextmanager
    def _polling(self) -> Iterator[None]:
        stopped = threading.Event()

        def poll() -> None:
            while not stopped.wait(self._poll_seconds):
                try:
                    self._manager.refresh()
                except OSError as error:
                    logger.warning("Cannot look for new versions of %s: %s", self.name, error)

        thread = threading.Thread(target=poll, name="versions", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()
