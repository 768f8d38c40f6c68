"""TF Serving's REST routes: predict, classify, status and metadata."""

import asyncio
import re
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any

import tensorflow as tf
from aiohttp import web
from google.protobuf import json_format
from tensorflow_serving.apis.model_pb2 import ModelSpec

from dlan_tf.export.json_examples import JsonExamples
from dlan_tf.export.json_tensors import JsonRequest
from dlan_tf.export.manager import VersionManager
from dlan_tf.export.status import MAX_REQUEST_BYTES, TooLargeError, invalid, message_of

_ROUTE = re.compile(
    r"/v1/models/(?P<name>[^/:]+)(?:/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?"
    r"(?P<verb>:predict|:classify|:regress|/metadata|)",
    re.IGNORECASE | re.ASCII,
)
# Any other code is a 500.
_HTTP_STATUSES = {
    tf.errors.INVALID_ARGUMENT: 400,
    tf.errors.FAILED_PRECONDITION: 400,
    tf.errors.OUT_OF_RANGE: 400,
    tf.errors.UNAUTHENTICATED: 401,
    tf.errors.PERMISSION_DENIED: 403,
    tf.errors.NOT_FOUND: 404,
    tf.errors.ABORTED: 409,
    tf.errors.ALREADY_EXISTS: 409,
    tf.errors.RESOURCE_EXHAUSTED: 429,
    tf.errors.CANCELLED: 499,
    tf.errors.UNIMPLEMENTED: 501,
    tf.errors.UNAVAILABLE: 503,
    tf.errors.DEADLINE_EXCEEDED: 504,
}


class RestApi:
    """Predictions run on `workers`, so that the status route answers while they are busy."""

    def __init__(self, manager: VersionManager, workers: Executor) -> None:
        self._manager, self._workers = manager, workers

    @contextmanager
    def serving(self, listener: socket.socket, grace_seconds: float) -> Iterator[None]:
        """Serves from a thread and an event loop of its own, since a notebook's thread already runs a loop."""
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=grace_seconds)

        async def start() -> None:
            await runner.setup()
            await web.SockSite(runner, listener).start()

        loop = asyncio.new_event_loop()
        thread = threading.Thread(target=loop.run_forever, name="rest", daemon=True)
        thread.start()
        try:
            asyncio.run_coroutine_threadsafe(start(), loop).result()
            yield
        finally:
            asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()

    async def _handle(self, request: web.Request) -> web.Response:
        try:
            return await self._route(request)
        except TooLargeError as error:
            return _refusal(413, error.message)
        except tf.errors.OpError as error:
            return _refusal(_HTTP_STATUSES.get(error.error_code, 500), message_of(error))
        except web.HTTPRequestEntityTooLarge:
            return _refusal(413, TooLargeError("The body").message)
        except (web.RequestPayloadError, ConnectionError):
            return _refusal(400, "The body is cut short, or is not in the encoding that its headers name.")

    async def _route(self, request: web.Request) -> web.Response:
        if not request.path.lower().startswith("/v1/"):
            return _refusal(404, "No such route. They begin with /v1/models/.")
        route = _ROUTE.fullmatch(request.path)
        if not route or request.method != ("POST" if route["verb"].startswith(":") else "GET"):
            raise invalid(f"Malformed request: {request.method} {request.path}")
        version = route["version"] and {"value": int(route["version"])}
        spec = ModelSpec(name=route["name"], version=version, version_label=route["label"])
        match route["verb"].lower():
            case ":predict" | ":classify" as verb:
                if (request.content_length or 0) > MAX_REQUEST_BYTES:
                    raise TooLargeError("The body")
                body = await request.read()
                method = self._predict if verb == ":predict" else self._classify
                answer = await asyncio.wrap_future(self._workers.submit(method, spec, body))
                return web.Response(body=answer, content_type="application/json")
            case "/metadata":
                spec, signatures = self._manager.metadata(spec)
                metadata = {"signature_def": _as_json(signatures)}
                return web.json_response({"model_spec": _as_json(spec), "metadata": metadata})
            case "":
                return web.json_response(_as_json(self._manager.status(spec)))
        return _refusal(501, "Of the three methods, only :predict and :classify are served.")

    def _predict(self, spec: ModelSpec, body: bytes) -> bytes:
        request = JsonRequest(body)
        with self._manager.borrow(spec) as (_, loaded):
            outputs = loaded.predict(request.signature_name, request.inputs(loaded.signatures))
        return request.answer(outputs)

    def _classify(self, spec: ModelSpec, body: bytes) -> bytes:
        request = JsonExamples(body)
        with self._manager.borrow(spec) as (_, loaded):
            answer = loaded.classify(request.signature_name, request.examples())
        return request.answer(answer)


def _refusal(status: int, message: str) -> web.Response:
    return web.json_response({"error": message}, status=status)


def _as_json(message: Any) -> dict[str, Any]:
    return json_format.MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )
