import grpc
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import json_format
from tensorflow_serving.apis import (
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
    regression_pb2,
)
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest, SignatureDefMap
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest, ModelVersionStatus

from dlan_tf.export.server import Server
from dlan_tf.export.status import MAX_REQUEST_BYTES
from tests.export import toys
from tests.export.grpcurl import grpcurl, needs_grpcurl

Code = grpc.StatusCode


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    base = tmp_path_factory.mktemp("base")
    toys.save_recommender(base / "3")
    with Server(base, port=0, rest_port=None) as server:
        yield server


@pytest.fixture(scope="module")
def channel(server):
    with grpc.insecure_channel(server.address) as channel:
        yield channel


@pytest.fixture(scope="module")
def stub(channel):
    return prediction_service_pb2_grpc.PredictionServiceStub(channel)


def request(inputs=None, output_filter=(), **spec):
    tensors = {name: tf.make_tensor_proto(array) for name, array in (inputs or toys.query()).items()}
    return predict_pb2.PredictRequest(model_spec={"name": "dlan", **spec}, inputs=tensors, output_filter=output_filter)


def refusal(method, message):
    with pytest.raises(grpc.RpcError) as caught:
        method(message, timeout=30)
    return caught.value.code(), caught.value.details()


def test_predict_answers_in_the_listed_fields(stub):
    response = stub.Predict(request())
    assert response.outputs["scores"].float_val == [1, 0.5, 1, 0]
    assert tf.make_ndarray(response.outputs["poi_ids"]).tolist() == [[b"c", b"b"], ["é".encode(), b""]]
    spec = response.model_spec
    assert (spec.name, spec.version.value, spec.signature_name) == ("dlan", 3, "serving_default")


def test_a_version_a_signature_and_outputs_can_be_chosen(stub):
    inputs = toys.query() | toys.filters(radius_m=10_000)
    response = stub.Predict(request(inputs, ["scores"], signature_name="filtered", version={"value": 3}))
    assert {name: list(tensor.float_val) for name, tensor in response.outputs.items()} == {"scores": [11, 10.5, 11, 0]}


def with_k(k):
    return request(toys.query() | {"k": k})


@pytest.mark.parametrize(
    ("build", "code", "words"),
    [
        (predict_pb2.PredictRequest, Code.INVALID_ARGUMENT, "Missing ModelSpec"),
        (lambda: request(name=""), Code.INVALID_ARGUMENT, "no name"),
        (lambda: request(name="other"), Code.NOT_FOUND, "Latest(other)"),
        (lambda: request(name="é" * 100_000), Code.NOT_FOUND, "TRUNCATED"),
        (lambda: request(version={"value": 0}), Code.NOT_FOUND, "Specific(dlan, 0)"),
        (lambda: request(version_label="stable"), Code.INVALID_ARGUMENT, "label: stable"),
        (lambda: request(signature_name="other"), Code.FAILED_PRECONDITION, '"other" not found'),
        (lambda: request(signature_name="filtered"), Code.INVALID_ARGUMENT, "Missing but required: {category,"),
        (lambda: request(output_filter=["other"]), Code.INVALID_ARGUMENT, "not found in signature: other"),
        (lambda: request(output_filter=["scores"] * 2), Code.INVALID_ARGUMENT, "duplicate"),
        (lambda: with_k(np.float32([2, 2])), Code.INVALID_ARGUMENT, "k must be int32"),
        (lambda: with_k(np.int32([2, 101])), Code.INVALID_ARGUMENT, "k: at most 100"),
        (lambda: with_k(np.zeros(MAX_REQUEST_BYTES // 4, np.int32)), Code.RESOURCE_EXHAUSTED, str(MAX_REQUEST_BYTES)),
    ],
)
def test_a_bad_request_is_refused_and_the_server_lives_on(stub, build, code, words):
    received, details = refusal(stub.Predict, build())
    assert received == code
    assert words in details
    assert stub.Predict(request()).outputs["scores"].float_val[0] == 1


def test_many_rows_keep_their_order(stub):
    inputs = {name: np.repeat(array[:1], 1500, axis=0) for name, array in toys.query(k=1).items()}
    inputs["history_poi_ids"][:, 2] = places = [b"%d" % (row % 700) for row in range(1500)]
    outputs = stub.Predict(request(inputs)).outputs
    assert (outputs["poi_ids"].string_val, outputs["scores"].float_val) == (places, [1] * 1500)


def test_bytes_that_are_no_request_are_refused(channel):
    predict = channel.unary_unary("/tensorflow.serving.PredictionService/Predict")
    assert refusal(predict, b"\xff") == (Code.INVALID_ARGUMENT, "The request is not a PredictRequest.")


def test_metadata_lists_the_signatures(stub):
    response = stub.GetModelMetadata(
        GetModelMetadataRequest(model_spec={"name": "dlan"}, metadata_field=["signature_def"])
    )
    signatures = SignatureDefMap()
    assert response.metadata["signature_def"].Unpack(signatures)
    assert set(signatures.signature_def["filtered"].inputs) == {*toys.QUERY, *toys.FILTERS}
    assert response.model_spec.version.value == 3
    no_field = GetModelMetadataRequest(model_spec={"name": "dlan"})
    assert refusal(stub.GetModelMetadata, no_field)[0] == Code.INVALID_ARGUMENT


def test_status(channel):
    status = model_service_pb2_grpc.ModelServiceStub(channel).GetModelStatus
    (version,) = status(GetModelStatusRequest(model_spec={"name": "dlan"})).model_version_status
    assert (version.version, version.state, version.status.error_code) == (3, ModelVersionStatus.AVAILABLE, 0)
    for spec in ({"name": "other"}, {"name": "dlan", "version": {"value": 4}}):
        assert refusal(status, GetModelStatusRequest(model_spec=spec))[0] == Code.NOT_FOUND


def test_other_methods_are_unimplemented(stub):
    assert refusal(stub.Regress, regression_pb2.RegressionRequest())[0] == Code.UNIMPLEMENTED


@needs_grpcurl
def test_grpcurl(server):
    answer = grpcurl(server, "PredictionService/Predict", json_format.MessageToJson(request()))
    assert json_format.ParseDict(answer, predict_pb2.PredictResponse()).outputs["scores"].float_val == [1, 0.5, 1, 0]
    status = grpcurl(server, "ModelService/GetModelStatus", '{"model_spec": {"name": "dlan"}}')
    assert status["model_version_status"][0]["state"] == "AVAILABLE"
