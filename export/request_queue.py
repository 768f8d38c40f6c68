"""Decides when a request runs. Each size has a bounded lane of its own, so small requests pass large ones."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf

from dlan_tf.export.status import MAX_REQUEST_BYTES, cancelled, queue_full, stopping, waited_too_long

_KIB, _MIB = 2**10, 2**20


class Lane(NamedTuple):
    """A request belongs to the first lane that takes both its rows and its bytes.

    Attributes:
        running: How many requests are parsed, run and turned into an answer at once.
        capacity, capacity_bytes: The most requests, and the most bytes of them, that arrive, wait or run.
    """

    name: str
    max_rows: float
    max_bytes: int
    running: int
    capacity: int
    capacity_bytes: int


LANES = (
    # One query with the longest history fits here, and a batch of `Client` in the next.
    Lane("small", 8, 256 * _KIB, running=8, capacity=256, capacity_bytes=32 * _MIB),
    Lane("medium", 64, 4 * _MIB, running=2, capacity=64, capacity_bytes=64 * _MIB),
    Lane("large", math.inf, MAX_REQUEST_BYTES, running=1, capacity=16, capacity_bytes=4 * MAX_REQUEST_BYTES),
)


class _Traffic:
    """What is in one lane. The first `lane.running` tickets in `line` are running."""

    def __init__(self, lane: Lane) -> None:
        self.lane = lane
        self.requests = self.bytes = 0
        self.line: list[Ticket] = []

    def is_running(self, ticket: "Ticket") -> bool:
        return ticket in self.line[: self.lane.running]


@dataclass(eq=False)
class Ticket:
    """One request's place in the queue. Only the queue reads or changes it."""

    deadline: float
    traffic: _Traffic | None = None
    bytes: int = 0
    refusal: Callable[[], tf.errors.OpError] | None = None
    # Of its own, so that a free turn wakes one thread and not the whole line.
    changed: threading.Condition | None = None


class RequestQueue:
    """Refuses as TF Serving's batching queue does: UNAVAILABLE when full, RESOURCE_EXHAUSTED after too long a wait.

    ```python
    with queue.enter(len(body), wait_seconds=30) as ticket:
        queue.wait_for_turn(ticket)
        ...
    ```
    """

    def __init__(self, lanes: Sequence[Lane] = LANES) -> None:
        self.capacity = sum(lane.capacity for lane in lanes)
        self._traffic = [_Traffic(lane) for lane in lanes]
        self._mutex = threading.RLock()
        self._emptied = threading.Condition(self._mutex)
        self._closed = False

    @contextmanager
    def enter(self, size_bytes: int, wait_seconds: float = math.inf) -> Iterator[Ticket]:
        """Holds a request's place, and its turn once it has one, until the block ends."""
        ticket = Ticket(time.monotonic() + wait_seconds)
        with self._mutex:
            if self._closed:
                raise stopping()
            self.resize(ticket, size_bytes)
        try:
            yield ticket
        finally:
            with self._mutex:
                self._leave(ticket)

    def resize(self, ticket: Ticket, size_bytes: int, rows: int = 0) -> bool:
        """Notes that more of a request is known. Returns whether it changed lanes, and so lost its turn."""
        traffic = next(
            each for each in self._traffic if rows <= each.lane.max_rows and size_bytes <= each.lane.max_bytes
        )
        with self._mutex:
            moves = traffic is not ticket.traffic
            requests = traffic.requests + moves
            total_bytes = traffic.bytes + size_bytes - (0 if moves else ticket.bytes)
            if requests > traffic.lane.capacity or total_bytes > traffic.lane.capacity_bytes:
                raise queue_full(traffic.lane.name)
            traffic.requests, traffic.bytes = requests, total_bytes
            if moves:
                self._leave(ticket)
            ticket.traffic, ticket.bytes = traffic, size_bytes
        return moves

    def wait_for_turn(self, ticket: Ticket) -> None:
        """Returns when the request may run. First come, first served."""
        with self._mutex:
            traffic = ticket.traffic
            assert traffic
            traffic.line.append(ticket)
            while not ticket.refusal and not traffic.is_running(ticket):
                seconds = ticket.deadline - time.monotonic()
                if seconds <= 0:
                    raise waited_too_long(traffic.lane.name)
                ticket.changed = ticket.changed or threading.Condition(self._mutex)
                ticket.changed.wait(min(seconds, threading.TIMEOUT_MAX))
        self.check(ticket)

    def check(self, ticket: Ticket) -> None:
        """Raises if the request is no longer wanted."""
        if ticket.refusal:
            raise ticket.refusal()

    def cancel(self, ticket: Ticket) -> None:
        """The caller has gone. A request that is already in the model cannot be stopped."""
        with self._mutex:
            ticket.refusal = cancelled
            _wake(ticket)

    def is_alone(self, ticket: Ticket) -> bool:
        """Whether no other request is in its lane."""
        return ticket.traffic is None or ticket.traffic.requests == 1

    def waiting(self) -> dict[str, int]:
        """How many requests wait for their turn, in each lane."""
        with self._mutex:
            return {each.lane.name: max(len(each.line) - each.lane.running, 0) for each in self._traffic}

    def close(self, grace_seconds: float) -> None:
        """Refuses new requests, gives those in the queue time to finish, and then refuses those that still wait."""
        with self._mutex:
            self._closed = True
            self._emptied.wait_for(lambda: not any(each.requests for each in self._traffic), grace_seconds)
            for traffic in self._traffic:
                for ticket in traffic.line:
                    ticket.refusal = stopping
                    _wake(ticket)

    def _leave(self, ticket: Ticket) -> None:
        traffic = ticket.traffic
        if traffic is None:
            return
        traffic.requests -= 1
        traffic.bytes -= ticket.bytes
        if ticket in traffic.line:
            traffic.line.remove(ticket)
        for running in traffic.line[: traffic.lane.running]:
            _wake(running)
        if self._closed:
            self._emptied.notify_all()


def _wake(ticket: Ticket) -> None:
    if ticket.changed:
        ticket.changed.notify()
