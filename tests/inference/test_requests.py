import subprocess
import sys
import time
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest

from dlan_tf.errors import InputError
from dlan_tf.inference.requests import Filters, batches, to_frame, unix_seconds
from dlan_tf.limits import MAX_EXCLUDED, MAX_HISTORY

NOON = 1_704_110_400  # 2024-01-01T12:00:00Z


def table(rows):
    frame = pd.DataFrame(rows, columns=["user_id", "poi_id", "timestamp"]).astype({"user_id": str, "poi_id": str})
    return frame.assign(timestamp=pd.DatetimeIndex(frame["timestamp"].to_numpy(int).view("M8[s]"), tz="UTC"))


HISTORY = table([("bo", "z", 30), ("007", "x", 20), ("bo", "y", 30), ("bo", "w", 10)])


def lists(batch):
    return {name: array.tolist() for name, array in batch.items()}


def test_histories_are_oldest_first_and_ties_keep_their_order():
    (batch,) = batches(HISTORY, 5, 30, Filters())
    assert lists(batch) == {
        "user_id": ["bo", "007"],
        "history_poi_ids": [["w", "z", "y"], ["x", "", ""]],
        "history_timestamps": [[10, 30, 30], [20, 0, 0]],
        "history_length": [3, 1],
        "query_time": [30, 30],
        "k": [5, 5],
    }
    assert [array.dtype.name for array in batch.values()] == ["object", "object", "int64", "int32", "int64", "int32"]


def test_agrees_with_a_plain_loop():
    random = np.random.default_rng(0)
    rows = [(str(user), str(place), second) for user, place, second in random.integers(0, 40, (500, 3)).tolist()]
    found = {}
    for batch in map(lists, batches(table(rows), 1, None, Filters(), batch_size=7)):
        assert len(batch["user_id"]) <= 7
        for user, places, length in zip(
            batch["user_id"], batch["history_poi_ids"], batch["history_length"], strict=True
        ):
            found[user] = places[:length]
    in_order = sorted(dict.fromkeys(rows), key=lambda row: row[2])
    assert found == {user: [place for owner, place, _ in in_order if owner == user] for user, _, _ in rows}


def test_only_the_newest_check_ins_are_sent():
    (batch,) = batches(table([("a", str(second), second) for second in range(MAX_HISTORY + 3)]), 1, None, Filters())
    assert batch["history_length"].tolist() == [MAX_HISTORY]
    assert batch["history_timestamps"][0, [0, -1]].tolist() == [3, MAX_HISTORY + 2]


def test_named_users_are_answered_once_and_nobody_else_limits_the_time():
    (batch,) = batches(HISTORY, 1, 25, Filters(), users=["new", "007", "new", 7])
    assert batch["user_id"].tolist() == ["new", "007", "7"]
    assert batch["history_length"].tolist() == [0, 1, 0]


def test_no_tensor_is_empty_since_tf_serving_cannot_pad_one():
    (batch,) = batches(HISTORY[:0], 1, "now", Filters(exclude_visited=True), users="new")
    assert all(array.size == 1 for array in batch.values())
    assert (batch["history_length"][0], batch["excluded_length"][0]) == (0, 0)


def test_an_empty_table_has_no_batches():
    assert list(batches(HISTORY[:0], 1, "now", Filters())) == []


def test_filters_add_their_inputs():
    filters = Filters((40.5, -74), 2, "Bar", True, ["x", "y", "x"])
    first, _ = batches(HISTORY, 1, None, filters, batch_size=1)
    assert dict(list(lists(first).items())[6:]) == {
        "latitude": [40.5],
        "longitude": [-74],
        "radius_km": [2],
        "category": ["Bar"],
        "exclude_visited": [True],
        "excluded_poi_ids": [["x", "y"]],
        "excluded_length": [2],
    }
    assert (filters.signature_name, Filters().signature_name) == ("filtered", "serving_default")
    assert Filters(exclude="home").exclude == ("home",)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"radius_km": 1}, "needs a centre"),
        ({"near": (0, 0)}, "needs a distance"),
        ({"near": (0, 0), "radius_km": -1}, "radius_km"),
        ({"near": (0, 0), "radius_km": float("nan")}, "radius_km"),
        ({"near": (139, 35), "radius_km": 1}, "latitude"),
        ({"near": (0, float("nan")), "radius_km": 1}, "longitude"),
        ({"near": "12", "radius_km": 1}, "near must be"),
        ({"category": ["Bar"]}, "one name"),
        ({"exclude_visited": "no"}, "True or False"),
        ({"exclude": [None]}, "exclude takes ids"),
        ({"exclude": ["x" * 257]}, "256 bytes"),
        ({"exclude": range(MAX_EXCLUDED + 1)}, "at most 4,096"),
    ],
)
def test_bad_filters_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        Filters(**options)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        *(({"k": k}, "k must be") for k in (0, 1001, 2.5, True, "3")),
        ({"batch_size": 1025}, "batch_size"),
        *(({"at": at}, "milliseconds") for at in (NOON * 1000, -1, float("nan"))),
        *(({"at": at}, "at must be") for at in (True, pd.NaT, [1])),
        ({"at": 29}, 'before the last check-in of user "bo"'),
        ({"history": table([("bo", "x", NOON * 1000)])}, 'user "bo".*milliseconds'),
    ],
)
def test_what_the_graph_would_refuse_is_refused_before_any_batch(options, words):
    with pytest.raises(InputError, match=words):
        batches(**{"history": HISTORY, "k": 1, "at": None, "filters": Filters(), **options})


@pytest.mark.parametrize(
    ("at", "zone", "seconds"),
    [
        (None, "UTC", 0),
        (NOON + 0.5, "Asia/Tokyo", NOON),
        (np.int64(NOON), "UTC", NOON),
        (str(NOON), "Asia/Tokyo", NOON),
        ("2024-01-01 12:00", "UTC", NOON),
        ("2024-01-01 21:00", "Asia/Tokyo", NOON),
        ("2024-01-01T07:00:00-05:00", "Asia/Tokyo", NOON),
        (datetime(2024, 1, 1, 21), "Asia/Tokyo", NOON),
        (datetime(2024, 1, 1, 12, 0, 0, 500, tzinfo=UTC), "Asia/Tokyo", NOON),
        (np.datetime64("2024-01-01T12:00"), "UTC", NOON),
        (date(2024, 1, 1), "UTC", NOON - 12 * 3600),
    ],
)
def test_query_times(at, zone, seconds):
    assert unix_seconds(at, zone) == seconds


def test_now():
    assert int(time.time()) <= unix_seconds("now") <= time.time()


def test_to_frame_drops_the_padding():
    poi_ids = np.array([["é".encode(), b"007"], [b"", b""], [b"c", b""]], object)
    frame = to_frame(np.array(["a", "b", "c"]), poi_ids, np.float32([[0.5, 0.25], [0, 0], [0, 0]]))
    assert list(frame) == ["user_id", "rank", "poi_id", "score"]
    assert frame.to_numpy().tolist() == [["a", 1, "é", 0.5], ["a", 2, "007", 0.25], ["c", 1, "c", 0]]


def test_imports_neither_tensorflow_nor_keras():
    code = "import sys, dlan_tf.inference.requests; sys.exit('tensorflow' in sys.modules or 'keras' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
