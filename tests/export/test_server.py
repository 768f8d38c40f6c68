import asyncio
import json
import socket
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from dlan_tf.errors import InputError
from dlan_tf.export.loaded import LoadedVersion
from dlan_tf.export.server import Server
from dlan_tf.export.tensors import predict_request
from tests.export import toys
from tests.export.watching import wait_until


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return toys.save_recommender(tmp_path_factory.mktemp("base") / "1").parent


def first_score_over_grpc(server):
    with grpc.insecure_channel(server.address) as channel:
        response = PredictionServiceStub(channel).Predict(predict_request("", toys.query()), timeout=60)
    return response.outputs["scores"].float_val[0]


def first_score_over_rest(server):
    body = json.dumps({"inputs": toys.query()}, default=np.ndarray.tolist).encode()
    with urllib.request.urlopen(f"{server.rest_url}:predict", body, timeout=60) as response:
        return json.load(response)["outputs"]["scores"][0][0]


CLIENTS = [first_score_over_grpc, first_score_over_rest]


def test_no_request_is_lost_across_swaps_with_a_corrupt_one(base, tmp_path, caplog):
    doubled = toys.save_recommender(tmp_path / "doubled", scale=2.0)
    toys.publish(base / "1", tmp_path / "1")
    done = threading.Event()
    seen = [[] for _ in range(4)]

    def ask(client, scores):
        while not done.wait(0.002):
            score = client(server)
            if scores[-1:] != [score]:
                scores.append(score)

    with Server(tmp_path, port=0, rest_port=0, poll_seconds=0.02) as server, ThreadPoolExecutor(4) as pool:
        asking = [pool.submit(ask, client, scores) for client, scores in zip(CLIENTS * 2, seen, strict=True)]
        try:
            wait_until(lambda: seen == [[1]] * 4)
            toys.publish(doubled, tmp_path / "2")
            wait_until(lambda: seen == [[1, 2]] * 4)
            toys.publish(doubled, tmp_path / "3", toys.spoil_weights)
            wait_until(lambda: "Skipped version 3" in caplog.text)
            toys.publish(base / "1", tmp_path / "4")
            wait_until(lambda: seen == [[1, 2, 1]] * 4 and server.versions == [4])
        finally:
            done.set()
            for client in asking:
                client.result()


@pytest.mark.parametrize("client", CLIENTS)
def test_stopping_answers_the_request_under_way(base, monkeypatch, client):
    started = threading.Event()
    predict = LoadedVersion.predict

    def slow_predict(*arguments):
        started.set()
        time.sleep(0.3)
        return predict(*arguments)

    with ThreadPoolExecutor(1) as pool, Server(base, port=0, rest_port=0) as server:
        monkeypatch.setattr(LoadedVersion, "predict", slow_predict)
        answer = pool.submit(client, server)
        assert started.wait(60)
    assert answer.result() == 1


def test_runs_inside_an_event_loop_and_frees_its_ports(base):
    async def notebook_cell(port, rest_port):
        with Server(base, port=port, rest_port=rest_port) as server:
            assert [client(server) for client in CLIENTS] == [1, 1]
        return server.port, server.rest_port

    ports = asyncio.run(notebook_cell(0, 0))
    assert asyncio.run(notebook_cell(*ports)) == ports


def test_listens_on_this_machine_only_by_default(base):
    assert Server(base).address == "127.0.0.1:8500"


@pytest.mark.parametrize("which", ["port", "rest_port"])
def test_a_taken_port_is_refused_even_if_its_holder_would_share_it(base, which):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as holder:
        port = holder.getsockname()[1]
        with pytest.raises(InputError, match=f"127.0.0.1:{port}: Address already in use. Choose another"):
            Server(base, **{"port": 0, "rest_port": 0, which: port}).start()


def test_does_not_share_its_own_port(base):
    with Server(base, port=0, rest_port=None) as server, pytest.raises(OSError, match="in use"):
        socket.create_server((server.host, server.port), reuse_port=True)


@pytest.mark.parametrize(
    "options",
    [
        {"port": 70000},
        {"port": 9, "rest_port": 9},
        {"name": "a/b"},
        {"keep": 0},
        {"poll_seconds": 0},
        {"rest_timeout_seconds": 0},
    ],
)
def test_bad_options_are_refused(base, options):
    with pytest.raises(InputError):
        Server(base, **{"port": 0, "rest_port": 0, **options}).start()
