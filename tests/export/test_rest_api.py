import gzip
import json

import pytest

from dlan_tf.export.server import Server
from dlan_tf.export.status import MAX_REQUEST_BYTES
from tests.export import toys
from tests.export.rest import call, curl, needs_curl

COLUMNS = {name: array.tolist() for name, array in toys.query().items()}
ROWS = [{name: column[row] for name, column in COLUMNS.items()} for row in range(2)]
OUTPUTS = {"poi_ids": [["c", "b"], ["é", ""]], "scores": [[1, 0.5], [1, 0]]}


def serve(save, tmp_path_factory):
    return Server(save(tmp_path_factory.mktemp("base") / "3").parent, port=0, rest_port=0)


@pytest.fixture(scope="module")
def recommender(tmp_path_factory):
    with serve(toys.save_recommender, tmp_path_factory) as server:
        yield server


@pytest.fixture(scope="module")
def assorted(tmp_path_factory):
    with serve(toys.save_assorted, tmp_path_factory) as server:
        yield server


def test_rows_and_columns(recommender):
    assert call(recommender, {"inputs": COLUMNS}) == (200, {"outputs": OUTPUTS})
    rows = [{"poi_ids": ["c", "b"], "scores": [1, 0.5]}, {"poi_ids": ["é", ""], "scores": [1, 0]}]
    assert call(recommender, {"instances": ROWS}, "dlan/versions/3:predict") == (200, {"predictions": rows})


def test_a_chosen_signature_and_an_empty_list(recommender):
    filters = {name: array.tolist() for name, array in toys.filters(categories=["bar:"]).items()}
    body = {"signature_name": "filtered", "inputs": COLUMNS | filters | {"excluded_poi_ids": [[], []]}}
    assert call(recommender, body)[1]["outputs"]["poi_ids"] == [["bar:c", "bar:b"], ["bar:é", ""]]


@pytest.mark.parametrize(
    ("body", "answer"),
    [
        ({"instances": [1, 2.0, 0.4]}, {"predictions": [2.5, 3.0, 2.2]}),
        ({"instances": [{"x": 1}]}, {"predictions": [2.5]}),
        ({"inputs": [1, float("inf")]}, {"outputs": [2.5, float("inf")]}),
        ({"signature_name": "total", "inputs": {"x": [1, 2]}}, {"outputs": 3}),
        (
            {"signature_name": "look_up", "instances": [{"b64": "/w"}, "one"]},
            {
                "predictions": [
                    {"number": -1, "same_bytes": {"b64": "/w=="}},
                    {"number": 1, "same_bytes": {"b64": "b25l"}},
                ]
            },
        ),
    ],
)
def test_single_tensors_go_without_names_and_bytes_as_base64(assorted, body, answer):
    assert call(assorted, body) == (200, answer)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"signature_name": "total", "instances": [1]}, "scalar"),
        ({"signature_name": "shift", "inputs": {"x": [1]}}, "Missing named input: {by}"),
        ({"inputs": [1e300]}, "x is not a tensor of float32"),
    ],
)
def test_what_rest_cannot_carry_is_refused(assorted, body, words):
    status, answer = call(assorted, body)
    assert status == 400
    assert words in answer["error"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "JSON Parse error"),
        (b'{"inputs": ', "JSON Parse error"),
        (b'{"inputs": "\xff"}', "JSON Parse error"),
        pytest.param(b"[" * 100_000, "JSON Parse error", id="deep"),
        pytest.param(b"[" * 300_000, "JSON Parse error", id="deep and large"),
        pytest.param({"inputs": COLUMNS | {"history_poi_ids": [["a"] * 1024, ["a"]]}}, "differ in length", id="ragged"),
        (b"[]", "JSON object"),
        ({}, "either 'instances' or 'inputs'"),
        ({"inputs": COLUMNS, "instances": ROWS}, "either 'instances' or 'inputs'"),
        ({"instances": []}, "at least one"),
        ({"instances": [1]}, "must be an object with these keys"),
        ({"instances": [ROWS[0], {"k": 1}]}, "Element 1"),
        (
            {"instances": [ROWS[0], ROWS[1] | {"history_poi_ids": ["a"]}]},
            "history_poi_ids is not a tensor of string: its",
        ),
        ({"inputs": COLUMNS, "signature_name": 1}, "must be a string"),
        ({"inputs": COLUMNS, "signature_name": "other"}, '"other" not found'),
        ({"inputs": COLUMNS, "signature_name": "\ud800"}, "not found"),
        ({"inputs": COLUMNS | {"radius_km": [1, 1]}}, "Sent extra: {radius_km}"),
        ({"inputs": COLUMNS | {"k": [2, 2.0]}}, "k is not a tensor of int32: it holds 2.0"),
        ({"inputs": COLUMNS | {"k": [2, "2"]}}, 'it holds "2"'),
        ({"inputs": COLUMNS | {"k": [2, True]}}, "it holds true"),
        ({"inputs": COLUMNS | {"k": [2, None]}}, "it holds null"),
        ({"inputs": COLUMNS | {"k": [2, 2**31]}}, "k is not a tensor of int32"),
        ({"inputs": COLUMNS | {"k": json.loads("[" * 100 + "]" * 100)}}, "k is not a tensor of int32"),
        ({"inputs": COLUMNS | {"k": 2}}, "k must have shape"),
        ({"inputs": COLUMNS | {"k": [2, 101]}}, "k: at most 100"),
        ({"inputs": COLUMNS | {"user_id": [1, 2]}}, "user_id is not a tensor of string"),
        ({"inputs": COLUMNS | {"user_id": ["a", {"b64": "!"}]}}, "user_id is not a tensor of string"),
        ({"inputs": COLUMNS | {"user_id": ["a", {"id": "b"}]}}, "b64"),
        ({"inputs": COLUMNS | {"user_id": ["a", "\ud800"]}}, "user_id is not a tensor of string"),
    ],
)
def test_a_bad_body_is_a_400_and_the_server_lives_on(recommender, body, words):
    status, answer = call(recommender, body)
    assert status == 400
    assert words in answer["error"]
    assert call(recommender, {"inputs": COLUMNS})[0] == 200


@pytest.mark.parametrize(
    ("route", "body", "status"),
    [
        ("other:predict", {"inputs": COLUMNS}, 404),
        ("dlan/versions/0:predict", {"inputs": COLUMNS}, 404),
        ("dlan/labels/stable:predict", {"inputs": COLUMNS}, 400),
        ("dlan:regress", {}, 501),
        ("dlan:predict", None, 400),
        ("dlan", {}, 400),
        ("dlan/versions/" + "9" * 30, None, 400),
        ("dlan/versions/4", None, 404),
        ("other", None, 404),
        ("%FF", None, 404),
        ("other/metadata", None, 404),
    ],
)
def test_a_bad_route(recommender, route, body, status):
    received, answer = call(recommender, body, route)
    assert (received, list(answer)) == (status, ["error"])


@pytest.mark.parametrize("form", ["inputs", "instances"])
def test_a_large_body_is_read_and_answered_like_a_small_one(recommender, form):
    histories = [[f"{row}:{column}" for column in range(300)] for row in range(200)]
    rows = [ROWS[0] | {"history_poi_ids": places, "history_length": 300, "k": 100} for places in histories]
    columns = {name: [row[name] for row in rows] for name in COLUMNS}
    text = json.dumps({form: columns if form == "inputs" else rows}, indent=1)
    _, answer = call(recommender, text)
    places = answer["outputs"]["poi_ids"] if form == "inputs" else [row["poi_ids"] for row in answer["predictions"]]
    assert places == [history[:-101:-1] for history in histories]
    assert "JSON Parse error" in call(recommender, text[:-9])[1]["error"]
    assert "differ in length" in call(recommender, text.replace('"199:298",', ""))[1]["error"]


def test_an_oversized_body_is_refused(recommender):
    # Nothing is sent after the headers, so only a server that goes by them can answer.
    assert call(recommender, b"", headers={"Content-Length": str(MAX_REQUEST_BYTES + 1)})[0] == 413
    zipped = {"Content-Encoding": "gzip"}
    assert call(recommender, gzip.compress(b" " * (MAX_REQUEST_BYTES + 1), 1), headers=zipped)[0] == 413
    assert call(recommender, gzip.compress(json.dumps({"inputs": COLUMNS}).encode()), headers=zipped)[0] == 200


def test_status_and_metadata(recommender):
    version = {"version": "3", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    assert call(recommender, route="dlan") == (200, {"model_version_status": [version]})
    _, answer = call(recommender, route="dlan/versions/3/metadata")
    assert answer["model_spec"] == {"name": "dlan", "signature_name": "", "version": "3"}
    k = answer["metadata"]["signature_def"]["signature_def"]["serving_default"]["inputs"]["k"]
    assert (k["dtype"], k["tensor_shape"]["dim"]) == ("DT_INT32", [{"size": "-1", "name": ""}])


@needs_curl
def test_curl(recommender):
    assert curl(f"{recommender.rest_url}:predict", {"inputs": COLUMNS}) == {"outputs": OUTPUTS}
