import grpc
import pytest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from dlan_tf.export.server import Server
from dlan_tf.export.tensors import predict_request
from tests.export import toys
from tests.export.rest import call
from tests.export.watching import REQUESTS, samples, total, wait_until

LATENCY = ":tensorflow:serving:request_latency"
EXAMPLES = {"examples": [{"words": "a"}]}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return toys.save_classifier(tmp_path_factory.mktemp("source") / "1")


@pytest.fixture
def server(source, tmp_path):
    toys.publish(source, tmp_path / "1")
    with Server(tmp_path, port=0, rest_port=0, poll_seconds=0.02) as server:
        yield server


def table(server, name, *labels):
    return {tuple(sample.labels[label] for label in labels): sample.value for sample in samples(server, name)}


def test_requests_errors_and_latency_go_by_signature_and_version(server, source, tmp_path):
    call(server, EXAMPLES, "dlan:classify")
    toys.publish(source, tmp_path / "2")
    wait_until(lambda: server.versions == [2])
    call(server, EXAMPLES, "dlan:classify")
    call(server, {"examples": [{"weight": "heavy"}]}, "dlan:classify")
    with grpc.insecure_channel(server.address) as channel:
        for _ in range(2):
            PredictionServiceStub(channel).Predict(predict_request("echo", {"inputs": toys.query()["user_id"]}))

    assert table(server, REQUESTS, "model_name", "signature", "version", "status") == {
        ("dlan", "serving_default", "1", "OK"): 1,
        ("dlan", "serving_default", "2", "OK"): 1,
        ("dlan", "serving_default", "2", "INVALID_ARGUMENT"): 1,
        ("dlan", "echo", "2", "OK"): 2,
    }
    assert table(server, f"{LATENCY}_count", "signature", "version", "API", "entrypoint") == {
        ("serving_default", "1", "classify", "REST"): 1,
        ("serving_default", "2", "classify", "REST"): 1,
        ("echo", "2", "Predict", "GRPC"): 2,
    }
    # In microseconds: no request fits in the first bucket.
    buckets = [total(server, f"{LATENCY}_bucket", signature="echo", le=limit) for limit in ("10.0", "+Inf")]
    assert buckets == [0, 2]


def test_no_label_holds_what_a_caller_made_up(server):
    for number in (7, 8):
        call(server, EXAMPLES, f"model{number}:classify")
        call(server, EXAMPLES, f"dlan/versions/{number}:classify")
        call(server, EXAMPLES | {"signature_name": f"signature{number}"}, "dlan:classify")
        call(server, f"broken{number}", "dlan:predict")
    assert table(server, REQUESTS, "model_name", "signature", "version", "status") == {
        ("", "", "", "NOT_FOUND"): 2,
        ("dlan", "", "", "NOT_FOUND"): 2,
        ("dlan", "", "1", "INVALID_ARGUMENT"): 2,
        ("dlan", "", "", "INVALID_ARGUMENT"): 2,
    }
