"""The way of a Predict or Classify request, over either protocol: through the queue, to a version, into the metrics."""

import time
import traceback
from collections.abc import Callable
from typing import Protocol

import tensorflow as tf
from tensorflow_serving.apis.model_pb2 import ModelSpec

from dlan_tf.export.loaded import LoadedVersion
from dlan_tf.export.manager import VersionManager
from dlan_tf.export.metrics import Labels, Metrics
from dlan_tf.export.request_queue import RequestQueue, Ticket
from dlan_tf.memory import return_freed_memory

# From this size on, a request or an answer is worth cleaning up after.
_BULKY_BYTES = 4 * 2**20
# About as long as copying a message holds the GIL: 60 ms for the largest.
_PAUSE_SECONDS_PER_BYTE = 2e-9


class Call(Protocol):
    """A parsed request. `rows` is its number of examples, or the longest first dimension of its inputs."""

    spec: ModelSpec
    signature_name: str
    rows: int

    def answer(self, version: int, loaded: LoadedVersion) -> bytes: ...


class Dispatcher:
    def __init__(self, manager: VersionManager) -> None:
        self._manager = manager
        self.queue = RequestQueue()
        self.metrics = Metrics(manager.name, self.queue)

    def answer(self, parse: Callable[[bytes], Call], body: bytes, ticket: Ticket, labels: Labels) -> bytes:
        """Waits for the request's turn, and runs it. It waits as bytes, which take a fraction of the memory."""
        answer = b""
        try:
            answer = self._run(parse, body, ticket, labels)
            return answer
        except tf.errors.OpError as error:
            # Its frames hold the parsed request, and would outlive the turn.
            traceback.clear_frames(error.__traceback__)
            raise
        finally:
            if len(body) + len(answer) > _BULKY_BYTES:
                if self.queue.is_alone(ticket):
                    return_freed_memory()
                _give_way(answer)

    def _run(self, parse: Callable[[bytes], Call], body: bytes, ticket: Ticket, labels: Labels) -> bytes:
        call = self._parse_in_turn(parse, body, ticket)
        # A few bytes can ask for many rows, which only parsing shows.
        if self.queue.resize(ticket, len(body), call.rows):
            del call
            call = self._parse_in_turn(parse, body, ticket)
        if call.spec.name != labels.model_name:
            labels.model_name = ""
        with self._manager.borrow(call.spec) as (version, loaded):
            labels.version = str(version)
            if call.signature_name in loaded.signatures:
                labels.signature = call.signature_name
            self.queue.check(ticket)
            return call.answer(version, loaded)

    def _parse_in_turn(self, parse: Callable[[bytes], Call], body: bytes, ticket: Ticket) -> Call:
        self.queue.wait_for_turn(ticket)
        _give_way(body)
        return parse(body)


def _give_way(message: bytes) -> None:
    """Lets small requests through between two copies of bulky messages. Back to back, the two stalls would add up."""
    if len(message) > _BULKY_BYTES:
        time.sleep(len(message) * _PAUSE_SECONDS_PER_BYTE)
