"""TF Serving's REST routes: predict, classify, status, metadata and metrics."""

import asyncio
import re
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import tensorflow as tf
from aiohttp import web
from google.protobuf import json_format
from tensorflow_serving.apis.model_pb2 import ModelSpec

from dlan_tf.export.dispatcher import Call, Dispatcher
from dlan_tf.export.json_examples import JsonClassify
from dlan_tf.export.json_tensors import JsonPredict
from dlan_tf.export.manager import VersionManager
from dlan_tf.export.metrics import METRICS_PATH
from dlan_tf.export.request_queue import Ticket
from dlan_tf.export.status import MAX_REQUEST_BYTES, TooLargeError, cancelled, invalid, message_of

_ROUTE = re.compile(
    r"/v1/models/(?P<name>[^/:]+)(?:/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?"
    r"(?P<verb>:predict|:classify|:regress|/metadata|)",
    re.IGNORECASE | re.ASCII,
)
_CALLS: dict[str, Callable[[ModelSpec, bytes], Call]] = {"predict": JsonPredict, "classify": JsonClassify}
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
    """Requests wait and run on worker threads, so that the other routes answer while the model is busy.

    Args:
        timeout_seconds: How long a request may take to arrive and to get its turn. HTTP carries no deadline.
    """

    def __init__(self, manager: VersionManager, dispatcher: Dispatcher, timeout_seconds: float) -> None:
        self._manager, self._dispatcher, self._timeout_seconds = manager, dispatcher, timeout_seconds
        self._queue = dispatcher.queue
        # A thread for every place in the queue, so that none waits for a thread. They start only when needed.
        self._workers = ThreadPoolExecutor(self._queue.capacity, "rest")

    @contextmanager
    def serving(self, listener: socket.socket, grace_seconds: float) -> Iterator[None]:
        """Serves from a thread and an event loop of its own, since a notebook's thread already runs a loop."""
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=grace_seconds, handler_cancellation=True)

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
            self._workers.shutdown()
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

    async def _route(self, request: web.Request) -> web.Response:
        if request.path == METRICS_PATH and request.method == "GET":
            page, content_type = self._dispatcher.metrics.page()
            return web.Response(body=page, headers={"Content-Type": content_type})
        if not request.path.lower().startswith("/v1/"):
            return _refusal(404, "No such route. They begin with /v1/models/.")
        route = _ROUTE.fullmatch(request.path)
        if not route or request.method != ("POST" if route["verb"].startswith(":") else "GET"):
            raise invalid(f"Malformed request: {request.method} {request.path}")
        version = route["version"] and {"value": int(route["version"])}
        spec = ModelSpec(name=route["name"], version=version, version_label=route["label"])
        match route["verb"].lower():
            case ":predict" | ":classify" as verb:
                answer = await self._infer(request, spec, verb.removeprefix(":"))
                return web.Response(body=answer, content_type="application/json")
            case "/metadata":
                spec, signatures = self._manager.metadata(spec)
                metadata = {"signature_def": _as_json(signatures)}
                return web.json_response({"model_spec": _as_json(spec), "metadata": metadata})
            case "":
                return web.json_response(_as_json(self._manager.status(spec)))
        return _refusal(501, "Of the three methods, only :predict and :classify are served.")

    async def _infer(self, request: web.Request, spec: ModelSpec, method: str) -> bytes:
        with (
            self._dispatcher.metrics.recording(method, "REST") as labels,
            self._queue.enter(0, self._timeout_seconds) as ticket,
        ):
            body = await self._read(request, ticket)
            parse = partial(_CALLS[method], spec)
            work = self._workers.submit(self._dispatcher.answer, parse, body, ticket, labels)
            try:
                return await asyncio.wrap_future(work)
            except asyncio.CancelledError:
                self._queue.cancel(ticket)
                # A request that is already in the model keeps its turn until it comes out.
                with suppress(tf.errors.OpError, asyncio.CancelledError):
                    await asyncio.wrap_future(work)
                raise cancelled() from None
            finally:
                # A refusal and this frame refer to each other, which would keep the body until a garbage collection.
                del work, body

    async def _read(self, request: web.Request, ticket: Ticket) -> bytes:
        """Counts the bytes as they come: a header may be absent, and says nothing of a compressed body."""
        if (request.content_length or 0) > MAX_REQUEST_BYTES:
            raise TooLargeError("The body")
        chunks, size = [], 0
        try:
            async with asyncio.timeout(self._timeout_seconds):
                async for chunk in request.content.iter_any():
                    size += len(chunk)
                    if size > MAX_REQUEST_BYTES:
                        raise TooLargeError("The body")
                    self._queue.resize(ticket, size)
                    chunks.append(chunk)
            return b"".join(chunks)
        except TimeoutError:
            raise tf.errors.DeadlineExceededError(None, None, "The body did not arrive in time.") from None
        except (web.RequestPayloadError, ConnectionError):
            raise invalid("The body is cut short, or is not in the encoding that its headers name.") from None
        except asyncio.CancelledError:
            raise cancelled() from None
        finally:
            chunks.clear()


def _refusal(status: int, message: str) -> web.Response:
    return web.json_response({"error": message}, status=status)


def _as_json(message: Any) -> dict[str, Any]:
    return json_format.MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )
