import base64
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from google.protobuf import json_format
from tensorflow.core.protobuf import config_pb2
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

import dlan_tf
from dlan_tf.export import writer
from dlan_tf.export.loaded import LoadedVersion
from dlan_tf.export.server import Server
from dlan_tf.export.tensors import predict_request, to_arrays
from dlan_tf.export.versions import versions_in
from dlan_tf.inference.ranker import Ranker
from dlan_tf.inference.signatures import examples
from dlan_tf.internals import session_callable
from tests.export.grpcurl import grpcurl, needs_grpcurl
from tests.export.stock_ops import assert_only_stock_ops
from tests.queries import changed, request_of, requests_of

WITHOUT_THIS_PACKAGE = """
import pickle, sys
sys.modules["dlan_tf"] = None
import tensorflow as tf
session = tf.compat.v1.Session(graph=tf.Graph())
with session.graph.as_default():
    signatures = tf.compat.v1.saved_model.loader.load(session, ["serve"], sys.argv[1]).signature_def
answers = {
    name: session.run(
        {key: info.name for key, info in signatures[name].outputs.items()},
        {signatures[name].inputs[key].name: value for key, value in inputs.items()},
    )
    for name, inputs in pickle.load(sys.stdin.buffer).items()
}
pickle.dump(answers, sys.stdout.buffer)
"""


@pytest.fixture(scope="module")
def version(small_run, tmp_path_factory):
    return dlan_tf.export_saved_model(small_run.model, tmp_path_factory.mktemp("base"), small_run.metrics)


@pytest.fixture(scope="module")
def requests(small_city):
    filtered = changed(request_of(small_city, filtered=True), exclude_visited=[True, False, False], radius_km=[0, 4, 0])
    filtered = changed(filtered, **{name: [small_city[name].median()] * 3 for name in ("latitude", "longitude")})
    near = small_city["latitude"].median(), small_city["longitude"].median()
    recommend = examples(requests_of(small_city, near=near, accuracy_m=800, max_per_category=3))
    return {"serving_default": request_of(small_city), "filtered": filtered, "recommend": recommend}


@pytest.fixture(scope="module")
def expected(small_run, requests):
    ranker = Ranker.of(small_run.model)
    return {
        name: ranker.function(name)(**{k: tf.constant(v) for k, v in inputs.items()})
        for name, inputs in requests.items()
    }


@pytest.fixture(scope="module")
def server(version):
    with Server(version.parent, port=0, rest_port=0) as server:
        yield server


def assert_same(answer, expected):
    assert np.min(expected["scores"]) > 0
    (ids,) = set(expected) - {"scores"}
    np.testing.assert_array_equal(np.array(answer[ids], bytes), np.array(np.asarray(expected[ids]), bytes))
    np.testing.assert_allclose(answer["scores"], expected["scores"], rtol=1e-4)


def test_the_reloaded_model_agrees(small_run, small_city):
    first, second = (dlan_tf.recommend(m, small_city) for m in (small_run.model, dlan_tf.load_model(small_run.folder)))
    assert first.equals(second)


def test_the_session_loader_agrees_in_a_process_without_this_package(version, requests, expected):
    command = [sys.executable, "-c", WITHOUT_THIS_PACKAGE, version]
    answers = pickle.loads(subprocess.check_output(command, input=pickle.dumps(requests), cwd=version))
    for name in requests:
        assert_same(answers[name], expected[name])


@pytest.mark.parametrize("signature", ["serving_default", "filtered", "recommend"])
class TestClients:
    def test_the_official_stubs_agree(self, server, requests, expected, signature):
        request = predict_pb2.PredictRequest(model_spec={"name": "dlan", "signature_name": signature})
        for name, values in requests[signature].items():
            request.inputs[name].CopyFrom(tf.make_tensor_proto(values))
        with grpc.insecure_channel(server.address) as channel:
            outputs = prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(request, timeout=30).outputs
        assert_same({name: tf.make_ndarray(tensor) for name, tensor in outputs.items()}, expected[signature])

    @needs_grpcurl
    def test_grpcurl_agrees(self, server, requests, expected, signature):
        body = json_format.MessageToJson(predict_request(signature, requests[signature], "dlan", None))
        answer = json_format.ParseDict(
            grpcurl(server, "PredictionService/Predict", body), predict_pb2.PredictResponse()
        )
        assert_same(to_arrays(answer.outputs), expected[signature])

    @pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on PATH")
    def test_curl_agrees(self, server, requests, expected, signature):
        body = {"signature_name": signature, "inputs": {k: v.tolist() for k, v in requests[signature].items()}}
        command = [
            "curl",
            "-sS",
            "--noproxy",
            "*",
            "-d",
            "@-",
            f"http://127.0.0.1:{server.rest_port}/v1/models/dlan:predict",
        ]
        answer = subprocess.check_output(
            command, input=json.dumps(body, default=lambda data: {"b64": base64.b64encode(data).decode()}).encode()
        )
        assert_same(json.loads(answer)["outputs"], expected[signature])


def test_rows_padded_as_tf_serving_pads_them_get_the_answers_they_get_alone(version, requests):
    batch = {name: values.copy() for name, values in requests["filtered"].items()}
    batch = changed(batch, excluded_poi_ids=[["x", "y"]] * 3, excluded_length=[2, 1, 0])
    lengths = {"history_poi_ids": "history_length", "history_timestamps": "history_length"}
    lengths["excluded_poi_ids"] = "excluded_length"
    for name, length in lengths.items():
        batch[name] = np.where(
            np.arange(batch[name].shape[1]) < batch[length][:, None], batch[name], batch[name][:, :1]
        )
    assert len(set(batch["history_length"])) > 1
    with LoadedVersion(version) as loaded:
        together = loaded.predict("filtered", batch)
        for row in range(3):
            alone = {name: values[row : row + 1] for name, values in batch.items()}
            alone |= {name: alone[name][:, : batch[length][row]] for name, length in lengths.items()}
            assert_same(loaded.predict("filtered", alone), {name: v[row : row + 1] for name, v in together.items()})


def test_a_large_request_which_the_server_slices_gets_the_answers_of_the_whole(version, requests):
    small = changed(requests["filtered"], k=[2, 7, 4])
    rows = np.r_[[0] * 64, 1, 2, [0] * 70]  # the slices' answers differ in width
    with LoadedVersion(version) as loaded:
        expected = {name: values[rows] for name, values in loaded.predict("filtered", small).items()}
        sliced = loaded.predict("filtered", {name: values[rows] for name, values in small.items()})
        assert sliced["poi_ids"].tolist() == expected["poi_ids"].tolist() and sliced["poi_ids"].shape == (136, 7)
        np.testing.assert_allclose(sliced["scores"], expected["scores"], rtol=1e-4)
        with pytest.raises(tf.errors.InvalidArgumentError, match="at most 1024 queries"):
            loaded.predict("filtered", {name: values[[0] * 1025] for name, values in small.items()})


def test_the_checks_survive_the_export(version, requests):
    with LoadedVersion(version) as loaded, pytest.raises(tf.errors.InvalidArgumentError, match="k: must be from 1"):
        loaded.predict("serving_default", changed(requests["serving_default"], k=[1, -1, 1]))


def test_it_uses_only_ops_of_the_stock_server_and_no_xla(version):
    assert_only_stock_ops(version)


def test_it_holds_a_model_card_and_warm_up_requests(version, small_run):
    card = json.loads((version / writer.CARD_FILE).read_text())
    assert (card["format_version"], card["data"]["users"]) == (2, 40)
    assert card["metrics"]["test"] == small_run.metrics["test"]
    assert len(list(tf.data.TFRecordDataset(str(version / writer.WARMUP_FILE)))) == 4


def test_drafts_that_finish_together_get_a_version_each(tmp_path):
    drafts = [tmp_path / f".draft{number}" for number in range(16)]
    for draft in drafts:
        (draft / draft.name).mkdir(parents=True)
    with ThreadPoolExecutor(16) as pool:
        folders = list(pool.map(lambda draft: writer._publish(draft, tmp_path), drafts))
    assert versions_in(tmp_path) == list(range(1, 17))
    assert all((folder / draft.name).is_dir() for folder, draft in zip(folders, drafts, strict=True))


def test_an_export_killed_while_it_writes_leaves_no_version(small_run, tmp_path):
    with subprocess.Popen([sys.executable, "-m", "dlan_tf", "export", small_run.folder, tmp_path]) as process:
        while not list(tmp_path.glob("*/*/variables")):
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.01)
        os.kill(process.pid, signal.SIGKILL)
    assert versions_in(tmp_path) == []


def test_a_model_with_broken_weights_is_not_exported(small_data, tmp_path):
    model = dlan_tf.DLAN(small_data.catalog)
    for weight in model.trainable_weights:
        weight.assign(np.full(weight.shape, np.nan))
    with pytest.raises(dlan_tf.InputError, match="not finite"):
        dlan_tf.export_saved_model(model, tmp_path)
    assert not list(tmp_path.iterdir())


def test_classify_takes_only_the_fields_that_a_caller_has(server, small_run, small_city):
    last = small_city.iloc[-1]
    example = {"user_id": last.user_id, "history_poi_ids": [last.poi_id], "k": 3, "categories": [], "accuracy_m": 40}
    example |= {
        "history_timestamps": [int(last.timestamp.timestamp())],
        "latitude": last.latitude,
        "longitude": last.longitude,
    }
    body = json.dumps({"signature_name": "recommend", "examples": [example]}).encode()
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"{server.rest_url}:classify", body
    ) as reply:
        ((places, scores),) = (zip(*result, strict=True) for result in json.load(reply)["results"])
    local = dlan_tf.recommend(small_run.model, small_city[-1:], 3, near=(last.latitude, last.longitude), accuracy_m=40)
    assert list(places) == local["poi_id"].tolist() and scores == pytest.approx(local["score"].tolist(), rel=1e-4)


def test_the_client_and_the_local_function_give_the_same_answers(server, small_run, small_city):
    log = small_city.replace({"poi_id": {small_city["poi_id"].iloc[-1]: "just opened"}})
    last = log.groupby("user_id").last()
    near = {user: (row.latitude, row.longitude) for user, row in last[::2].iterrows()}
    with dlan_tf.Client(server.address, time_zone=small_run.model.catalog.main_zone) as client:
        for arguments in (
            {"at": "2024-07-13 13:00", "near": near, "accuracy_m": 200, "exclude": last["poi_id"].to_dict()},
            {"near": near, "radius_km": 2, "category": ["Bar", "Park"], "exclude_visited": True, "max_per_category": 2},
            {"candidates": last["poi_id"], "exclude_categories": "Home"},
            {"candidates": []},
        ):
            served, local = client.recommend(log, **arguments), dlan_tf.recommend(small_run.model, log, **arguments)
            pd.testing.assert_frame_equal(served, local[served.columns], rtol=1e-4)
            assert served.empty == (arguments == {"candidates": []})


def test_the_graph_names_an_input_of_the_wrong_rank(version, requests):
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signature = tf.compat.v1.saved_model.loader.load(session, ["serve"], str(version)).signature_def["filtered"]
        feeds = {signature.inputs[name].name: values for name, values in requests["filtered"].items()}
        feeds[signature.inputs["history_length"].name] = requests["filtered"]["history_length"][:, None]
        # `Session.run` checks shapes itself, and TF Serving does not.
        run = session_callable(
            session, config_pb2.CallableOptions(feed=feeds, fetch=[signature.outputs["scores"].name])
        )
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"history_length\S* \[3,1\] is not compatible"):
            run(*feeds.values())


def test_a_full_disk_gets_one_line_and_leaves_no_version(small_run, tmp_path):
    limited = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)); import dlan_tf.__main__"
    command = [sys.executable, "-c", limited, "export", small_run.folder, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "could not be written" in done.stderr
    assert not list(tmp_path.iterdir())
