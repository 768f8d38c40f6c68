"""Classify, over gRPC and REST."""

import base64
import shutil

import grpc
import pytest
import tensorflow as tf
from google.protobuf import json_format, text_format
from tensorflow_serving.apis.classification_pb2 import ClassificationRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from dlan_tf.export.loaded import LoadedVersion
from dlan_tf.export.server import Server
from tests.export import toys
from tests.export.grpcurl import grpcurl, needs_grpcurl
from tests.export.rest import call, curl, needs_curl

Code = grpc.StatusCode


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return toys.save_classifier(tmp_path_factory.mktemp("base") / "3")


@pytest.fixture(scope="module")
def server(folder):
    with Server(folder.parent, port=0, rest_port=0) as server:
        yield server


@pytest.fixture(scope="module")
def stub(server):
    with grpc.insecure_channel(server.address) as channel:
        yield PredictionServiceStub(channel)


def example(*words, **floats):
    features = {name: {"float_list": {"value": [value]}} for name, value in floats.items()}
    return {"features": {"feature": {"words": {"bytes_list": {"value": words}}} | features}}


TWO = (example(b"a", "é".encode()), example(b"c", weight=4))


def request(examples=TWO, context=None, **spec):
    kind, more = ("example_list_with_context", {"context": context}) if context else ("example_list", {})
    return ClassificationRequest(model_spec={"name": "dlan", **spec}, input={kind: {"examples": examples, **more}})


def pairs(response):
    return [[(each.label, each.score) for each in row.classes] for row in response.result.classifications]


def classify(server, body):
    return call(server, body, "dlan:classify")


def test_grpc_answers_each_example_and_names_what_answered(stub):
    response = stub.Classify(request())
    assert pairs(response) == [[("a", 1), ("é", 0.5)], [("c", 4), ("", 0)]]
    spec = response.model_spec
    assert (spec.name, spec.version.value, spec.signature_name) == ("dlan", 3, "serving_default")


def test_the_context_fills_what_an_example_lacks(server, stub):
    response = stub.Classify(request(context=example(b"unused", weight=2)))
    assert pairs(response) == [[("a", 2), ("é", 1)], [("c", 4), ("", 0)]]
    body = {"context": {"words": "a", "weight": 0.2}, "examples": [{}, {"words": ["é"], "weight": 4.0, "count": 1}]}
    assert classify(server, body) == (200, {"results": [[["a", 0.2]], [["é", 5]]]})


def test_a_signature_may_give_scores_alone(server, stub):
    assert pairs(stub.Classify(request(TWO[:1], signature_name="scores_and_more"))) == [[("", 1), ("", 0.5)]]
    body = {"signature_name": "scores_and_more", "examples": [{"words": "a"}]}
    assert call(server, body, "dlan/versions/3:classify") == (200, {"results": [[["", 1]]]})


@pytest.mark.parametrize(
    ("value", "feature"),
    [
        (2, "int64_list { value: 2 }"),
        ([True, False, -(2**63)], "int64_list { value: [1, 0, -9223372036854775808] }"),
        (2.0, "float_list { value: 2 }"),
        ([40.7312345, float("inf")], "float_list { value: [40.7312345, inf] }"),
        ("é", 'bytes_list { value: "é" }'),
        (["", {"b64": "/w"}], r'bytes_list { value: ["", "\377"] }'),
        ([], ""),
    ],
)
def test_the_json_decides_the_type_of_a_feature(server, value, feature):
    _, answer = classify(server, {"signature_name": "echo", "examples": [{"x": value}]})
    (((label, score),),) = answer["results"]
    received = tf.train.Example.FromString(base64.urlsafe_b64decode(label))
    assert dict(received.features.feature) == {"x": text_format.Parse(feature, tf.train.Feature())}
    assert score == 0


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"{", "JSON Parse error"),
        ({"instances": [{}]}, "'examples' must be a list"),
        ({"examples": []}, "at least one"),
        ({"examples": {"words": "a"}}, "'examples' must be a list"),
        ({"examples": [{}, 1]}, "Example 1 must be a JSON object"),
        ({"examples": [{}], "context": None}, "'context' must be a JSON object"),
        ({"examples": [{"x": None}]}, "Example 0, feature x: it holds null"),
        ({"examples": [{"x": [[1]]}]}, "a list in a list"),
        ({"examples": [{"x": [0, 0.5]}]}, "mixes whole numbers and floats"),
        ({"examples": [{"x": [0, "a"]}]}, "mixes strings and numbers"),
        ({"examples": [{"x": 2**63}]}, "feature x: Value out of range"),
        ({"examples": [{"x": {"id": 1}}]}, "b64"),
        ({"examples": [{"x": {"b64": "!"}}]}, "feature x"),
        ({"examples": [{"x": "\ud800"}]}, "feature x"),
        ({"examples": [{"\ud800": 1}]}, "Example 0, feature"),
        ({"examples": [{"weight": 2}]}, "weight"),
        ({"examples": [{}], "signature_name": "other"}, "No signature was found with the name: other"),
    ],
)
def test_a_bad_body_is_a_400(server, body, words):
    status, answer = classify(server, body)
    assert status == 400
    assert words in answer["error"]


@pytest.mark.parametrize(
    ("message", "code", "words"),
    [
        (ClassificationRequest(), Code.INVALID_ARGUMENT, "Missing ModelSpec"),
        (ClassificationRequest(model_spec={"name": "dlan"}), Code.INVALID_ARGUMENT, "Input is empty"),
        (request([], context=example(b"a")), Code.INVALID_ARGUMENT, "Input is empty"),
        (request(version={"value": 1}), Code.NOT_FOUND, "Specific(dlan, 1)"),
        (request(signature_name="other"), Code.INVALID_ARGUMENT, "name: other. Choose from: echo,"),
        (request(signature_name="other_input"), Code.INVALID_ARGUMENT, 'unlike "other_input"'),
        (request(signature_name="other_output"), Code.INVALID_ARGUMENT, 'unlike "other_output"'),
        (request(signature_name="three_outputs"), Code.INVALID_ARGUMENT, 'unlike "three_outputs"'),
        (request(signature_name="flat_classes"), Code.INVALID_ARGUMENT, "shape [2, K] for Classify, not [2]"),
        (request(signature_name="one_row"), Code.INVALID_ARGUMENT, "shape [2, K] for Classify, not [1, 1]"),
        (request(signature_name="text_scores"), Code.INVALID_ARGUMENT, "scores must be float32"),
        (request(signature_name="one_class"), Code.INVALID_ARGUMENT, "1 classes and 2 scores"),
        (request([example(b"\xff")]), Code.INVALID_ARGUMENT, "not UTF-8"),
        (request([example(count=1.5)]), Code.INVALID_ARGUMENT, "count"),
    ],
)
def test_a_bad_grpc_request_is_refused(stub, message, code, words):
    with pytest.raises(grpc.RpcError) as caught:
        stub.Classify(message, timeout=30)
    assert caught.value.code() == code
    assert words in caught.value.details()


def test_a_context_counts_once_for_each_example_towards_the_size_limit(server, stub):
    with pytest.raises(grpc.RpcError) as caught:
        stub.Classify(request([{}] * 1024, context=example(b"a" * 2**15)), timeout=30)
    assert caught.value.code() == Code.RESOURCE_EXHAUSTED
    assert classify(server, {"context": {"words": "a" * 2**15}, "examples": [{}] * 1024})[0] == 413


def test_warm_up_replays_classify_requests(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "1")
    with LoadedVersion(copy) as loaded:
        toys.write_warmup(copy, classify_requests=[request()])
        loaded.warm_up()
        toys.write_warmup(copy, classify_requests=[request(), request([example(count=1.5)])])
        with pytest.raises(tf.errors.InvalidArgumentError, match="count"):
            loaded.warm_up()


@needs_curl
def test_curl(server):
    answer = curl(f"{server.rest_url}:classify", {"examples": [{"words": ["a", "b"], "count": True}]})
    assert answer == {"results": [[["a", 2], ["b", 1.5]]]}


@needs_grpcurl
def test_grpcurl(server):
    answer = grpcurl(server, "PredictionService/Classify", json_format.MessageToJson(request(TWO[1:])))
    assert answer["result"] == {"classifications": [{"classes": [{"label": "c", "score": 4}]}]}
