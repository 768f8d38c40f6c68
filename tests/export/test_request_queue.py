from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import tensorflow as tf

from dlan_tf.export.request_queue import Lane, RequestQueue
from tests.export.watching import wait_until


@pytest.fixture
def queue():
    small = Lane("small", max_rows=1, max_bytes=10, running=2, capacity=3, capacity_bytes=30)
    return RequestQueue([small, Lane("large", max_rows=9, max_bytes=100, running=1, capacity=5, capacity_bytes=150)])


def run(queue, size, log):
    with queue.enter(size) as ticket:
        queue.wait_for_turn(ticket)
        log.append(size)


def test_a_lane_runs_its_requests_in_the_order_that_they_came(queue):
    log = []
    with ThreadPoolExecutor(3) as pool, queue.enter(20) as first:
        queue.wait_for_turn(first)
        for count, size in enumerate([31, 33, 32], start=1):
            pool.submit(run, queue, size, log)
            wait_until(lambda count=count: queue.waiting() == {"small": 0, "large": count})
        run(queue, 1, log)
    assert log == [1, 31, 33, 32]


@pytest.mark.parametrize(("sizes", "lane"), [([1, 1, 1, 1], "small"), ([100, 39, 12], "large")])
def test_a_lane_is_full_by_requests_or_by_bytes_until_they_leave(queue, sizes, lane):
    for _ in range(2):
        with ExitStack() as stack:
            for size in sizes[:-1]:
                stack.enter_context(queue.enter(size))
            with pytest.raises(tf.errors.UnavailableError, match=f"queue of {lane} requests is full"):
                stack.enter_context(queue.enter(sizes[-1]))


def test_a_request_that_grows_counts_once_and_gives_up_its_turn_with_its_lane(queue):
    with queue.enter(0) as ticket, queue.enter(0) as other, queue.enter(0, wait_seconds=0) as third:
        for each in (ticket, other):
            queue.wait_for_turn(each)
        assert [queue.resize(ticket, 5), queue.resize(ticket, 5, rows=2), queue.resize(ticket, 100)] == [
            False,
            True,
            False,
        ]
        queue.wait_for_turn(third)
        queue.resize(other, 50)
        with pytest.raises(tf.errors.UnavailableError):
            queue.resize(other, 51)


def test_closing_refuses_what_still_waits_after_the_grace_period(queue):
    with ThreadPoolExecutor(1) as pool, queue.enter(20) as first:
        queue.wait_for_turn(first)
        waiting = pool.submit(run, queue, 20, [])
        wait_until(lambda: queue.waiting()["large"])
        queue.close(grace_seconds=0)
        assert waiting.exception(60).message == "The server is stopping."
