import socket
from concurrent.futures import ThreadPoolExecutor

import grpc
import pandas as pd
import pytest

import dlan_tf
from dlan_tf.errors import InputError
from dlan_tf.export.server import Server
from tests.export import toys

HISTORY = pd.DataFrame(
    {
        "user_id": ["007", "007", "bo", "007"],
        "poi_id": ["café", "a", "c", "b"],
        "timestamp": pd.to_datetime(["2024-01-03", "2024-01-01", "2024-01-01", "2024-01-02"], utc=True),
    }
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    base = tmp_path_factory.mktemp("base")
    toys.save_recommender(base / "1", scale=4.0)
    toys.save_recommender(base / "2")
    with Server(base, port=0, rest_port=None, keep=2) as server:
        yield server


@pytest.fixture
def client(server):
    with dlan_tf.Client(server.address, batch_size=1) as client:
        yield client


@pytest.fixture
def silent_address():
    """Accepts connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"


def test_a_table_in_and_a_table_out(client):
    assert client.recommend(HISTORY, k=2, at="now").to_dict("list") == {
        "user_id": ["007", "007", "bo"],
        "rank": [1, 2, 1],
        "poi_id": ["café", "b", "c"],
        "score": [1, 0.5, 1],
    }


def test_a_time_with_no_zone_is_refused_and_not_guessed(client):
    with pytest.raises(InputError, match="names no time zone"):
        client.recommend(HISTORY, at="2024-02-16 13:00")


@pytest.mark.parametrize("arguments", [{"candidates": ["a"]}, {"category": ["a", "b"]}])
def test_an_export_of_format_1_is_not_asked_what_it_would_ignore(client, arguments):
    with pytest.raises(InputError, match="too old for"):
        client.recommend(HISTORY, **arguments)


def test_filters_reach_the_filtered_signature_of_such_an_export(client):
    answer = client.recommend(HISTORY, users=["new", "bo"], near=(1, 2), radius_km=3, category="bar:")
    assert answer.to_numpy().tolist() == [["bo", 1, "bar:c", 4]]


def test_nobody_to_answer(client):
    answer = client.recommend(HISTORY, users=[])
    assert answer.empty
    assert answer.dtypes.equals(client.recommend(HISTORY).dtypes)


def test_a_user_with_no_history_at_all(client):
    assert client.recommend(HISTORY[:0], users=["new"]).empty


def test_times_with_no_zone_are_in_the_clients(server):
    local = HISTORY.assign(timestamp=HISTORY["timestamp"].dt.tz_localize(None))
    with dlan_tf.Client(server.address, time_zone="Asia/Tokyo") as client, pytest.raises(InputError) as caught:
        client.recommend(local, at="2024-01-02 12:00")
    assert caught.match(r"2024-01-02T03:00:00Z.*2024-01-02T15:00:00Z")


def test_unusable_rows_are_counted_in_a_warning(client):
    history = pd.concat([HISTORY, HISTORY, HISTORY[:1].assign(poi_id=None)])
    with pytest.warns(UserWarning, match="skipped 1: no place id"):
        pd.testing.assert_frame_equal(client.recommend(history), client.recommend(HISTORY))


def test_a_chosen_version(server, client):
    assert client.recommend(HISTORY, version=1)["score"][0] == 4
    with dlan_tf.Client(server.address, version=1) as pinned:
        assert pinned.recommend(HISTORY)["score"][0] == 4
    with pytest.raises(InputError, match=r"Specific\(dlan, 9\)"):
        client.recommend(HISTORY, version=9)


def test_the_graphs_refusal_is_one_line(client):
    with pytest.raises(InputError, match=r"^[^\n]*k: at most 100[^\n]*$"):
        client.recommend(HISTORY, k=101)


def test_a_malformed_request_is_never_sent(silent_address):
    with dlan_tf.Client(silent_address, timeout=0.1) as client, pytest.raises(InputError, match='"007"'):
        client.recommend(HISTORY, at="2024-01-02T00:00:00Z")


def test_a_missed_deadline(silent_address):
    with dlan_tf.Client(silent_address, timeout=0.1) as client, pytest.raises(TimeoutError, match=silent_address):
        client.recommend(HISTORY)


@pytest.mark.parametrize(
    ("code", "words", "error", "advice"),
    [
        ("UNAVAILABLE", "The server is overloaded: its queue of small requests is full.", ConnectionError, "Wait and"),
        ("UNAVAILABLE", "The batch scheduling queue to which this task was submitted is full", ConnectionError, "Wait"),
        ("RESOURCE_EXHAUSTED", "Batching queue timeout exceeded while waiting", ConnectionError, "Wait and"),
        ("RESOURCE_EXHAUSTED", "Received message larger than max", InputError, "smaller batch_size"),
    ],
)
def test_overload_is_told_from_a_request_that_is_too_large(code, words, error, advice):
    refuse = grpc.unary_unary_rpc_method_handler(lambda _, context: context.abort(grpc.StatusCode[code], words))
    handler = grpc.method_handlers_generic_handler("tensorflow.serving.PredictionService", {"Predict": refuse})
    with ThreadPoolExecutor(1) as pool:
        server = grpc.server(pool, [handler])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        with dlan_tf.Client(f"127.0.0.1:{port}") as client, pytest.raises(error, match=advice):
            client.recommend(HISTORY)
        server.stop(0).wait()


def test_nothing_listening():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with dlan_tf.Client(address) as client, pytest.raises(ConnectionError, match=address):
            client.recommend(HISTORY)
