"""A busy server, from outside. The model holds a request for as long as the test wants, so nothing here is timed."""

import http.client
import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import grpc
import numpy as np
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from tensorflow_serving.apis.classification_pb2 import ClassificationRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from dlan_tf.export.request_queue import LANES
from dlan_tf.export.server import Server
from dlan_tf.export.tensors import predict_request
from tests.export import toys
from tests.export.grpcurl import grpcurl, needs_grpcurl
from tests.export.rest import call
from tests.export.watching import REQUESTS, total, wait_until

pytestmark = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes")

_, MEDIUM, LARGE = LANES
MANY_ROWS = [""] * (MEDIUM.max_rows + 1)
MANY_BYTES = ["x" * MEDIUM.max_bytes]
FORMS = ["grpc predict", "grpc classify", "rest predict", "rest classify"]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return toys.save_gated(tmp_path_factory.mktemp("base") / "1").parent


@pytest.fixture
def server(base):
    with Server(base, port=0, rest_port=0) as server:
        yield server


@pytest.fixture
def pool():
    with ThreadPoolExecutor(LARGE.capacity) as pool:
        yield pool


def send(server, form, rows, timeout=60):
    """The gRPC code or the HTTP status, and the message of a refusal."""
    if form.startswith("rest"):
        body = {"instances": rows} if form == "rest predict" else {"examples": [{"x": row} for row in rows]}
        status, answer = call(server, body, f"dlan:{form.split()[1]}")
        return "OK" if status == 200 else (status, answer["error"])
    with grpc.insecure_channel(server.address) as channel:
        stub = PredictionServiceStub(channel)
        try:
            if form == "grpc predict":
                stub.Predict(predict_request("", {"inputs": np.array(rows, object)}), timeout=timeout)
            else:
                examples = [{"features": {"feature": {"x": {"bytes_list": {"value": [row.encode()]}}}}} for row in rows]
                listed = {"example_list": {"examples": examples}}
                stub.Classify(ClassificationRequest(model_spec={"name": "dlan"}, input=listed), timeout=timeout)
        except grpc.RpcError as error:
            return error.code().name, error.details()
    return "OK"


@contextmanager
def held(server, tmp_path):
    """Keeps a large request in the model until the block ends."""
    os.mkfifo(path := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(send, server, "grpc predict", [f"@{path}@", *MANY_ROWS])
        with path.open() as pipe:
            try:
                yield
            finally:
                pipe.read()
    assert answer.result() == "OK"


def wait_for_queue(server, length):
    wait_until(lambda: total(server, "dlan_waiting_requests", size="large") == length)


@pytest.mark.parametrize("rows", [MANY_ROWS, MANY_BYTES], ids=["rows", "bytes"])
def test_smaller_requests_pass_large_ones(server, pool, tmp_path, rows):
    with held(server, tmp_path):
        large = [pool.submit(send, server, form, rows) for form in FORMS]
        wait_for_queue(server, 4)
        assert [send(server, form, smaller) for form in FORMS for smaller in ([""], MANY_ROWS[1:])] == ["OK"] * 8
        assert not any(answer.done() for answer in large)
    assert [answer.result() for answer in large] == ["OK"] * 4


def test_a_full_queue_refuses_only_its_own_size(server, pool, tmp_path):
    full = "The server is overloaded: its queue of large requests is full. Try again later."
    with held(server, tmp_path):
        waiting = [pool.submit(send, server, FORMS[index % 4], MANY_ROWS) for index in range(1, LARGE.capacity)]
        wait_for_queue(server, len(waiting))
        for rows in (MANY_ROWS, MANY_BYTES):
            assert [send(server, form, rows) for form in FORMS] == [("UNAVAILABLE", full)] * 2 + [(503, full)] * 2
        assert [send(server, form, [""]) for form in FORMS] == ["OK"] * 4
    assert {answer.result() for answer in waiting} == {"OK"}
    assert total(server, REQUESTS, status="UNAVAILABLE") == 8


def test_a_wait_past_the_deadline_is_refused(base, tmp_path):
    with Server(base, port=0, rest_port=0, rest_timeout_seconds=1) as server, held(server, tmp_path):
        status, message = send(server, "rest classify", MANY_ROWS)
        assert status == 429
        assert "overloaded: timeout exceeded while waiting" in message
        # On a slow machine the caller's own clock can run out first.
        wait_until(lambda: send(server, "grpc predict", MANY_ROWS, timeout=1) == ("RESOURCE_EXHAUSTED", message))


def test_a_body_that_stops_coming_is_refused(base):
    with Server(base, port=0, rest_port=0, rest_timeout_seconds=0.05) as server:
        assert call(server, b"{", headers={"Content-Length": "9"}) == (
            504,
            {"error": "The body did not arrive in time."},
        )


def test_a_request_whose_caller_has_gone_is_not_run(server, tmp_path):
    rows = [f"@{tmp_path}/ran@", *MANY_ROWS]
    connection = http.client.HTTPConnection(server.host, server.rest_port)
    with held(server, tmp_path):
        with grpc.insecure_channel(server.address) as channel, closing(connection):
            answer = PredictionServiceStub(channel).Predict.future(predict_request("", {"inputs": np.array(rows)}))
            connection.request("POST", "/v1/models/dlan:predict", json.dumps({"instances": rows}))
            wait_for_queue(server, 2)
            answer.cancel()
        wait_until(lambda: total(server, REQUESTS, status="CANCELLED") == 2)
    assert send(server, "grpc predict", MANY_ROWS) == "OK"
    assert not (tmp_path / "ran").exists()
    assert send(server, "grpc predict", rows) == "OK"
    assert (tmp_path / "ran").exists()


def test_a_busy_server_is_healthy_and_a_stopping_one_is_not(server, pool, tmp_path):
    with grpc.insecure_channel(server.address) as channel:
        health = HealthStub(channel)
        with held(server, tmp_path):
            waiting = pool.submit(send, server, "rest predict", MANY_ROWS)
            wait_for_queue(server, 1)
            watch = health.Watch(HealthCheckRequest(service="tensorflow.serving.PredictionService"), timeout=60)
            assert next(watch).status == HealthCheckResponse.SERVING
            stopped = pool.submit(server.stop)
            assert next(watch).status == HealthCheckResponse.NOT_SERVING
            assert health.Check(HealthCheckRequest()).status == HealthCheckResponse.NOT_SERVING
            wait_until(lambda: send(server, "grpc predict", [""]) == ("UNAVAILABLE", "The server is stopping."))
            assert send(server, "rest predict", [""]) == (503, "The server is stopping.")
        stopped.result(60)
    assert waiting.result() == "OK"


@needs_grpcurl
def test_grpcurl_checks_health(server):
    assert grpcurl(server, "Health/Check", "{}") == {"status": "SERVING"}
