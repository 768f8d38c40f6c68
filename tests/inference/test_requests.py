import subprocess
import sys
import time
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest
from tensorflow.core.example.example_pb2 import Example

import dlan_tf
from dlan_tf.data.reading.tidy import tidy_history
from dlan_tf.errors import InputError
from dlan_tf.inference.arguments import unix_seconds
from dlan_tf.inference.requests import Requests, tidy_request, to_frame
from dlan_tf.inference.signatures import examples, padded
from dlan_tf.limits import MAX_EXCLUDED, MAX_HISTORY

NOON = 1_704_110_400  # 2024-01-01T12:00:00Z


def table(rows):
    frame = pd.DataFrame(rows, columns=["user_id", "poi_id", "timestamp"]).astype({"user_id": str, "poi_id": str})
    return frame.assign(timestamp=pd.DatetimeIndex(frame["timestamp"].to_numpy(int).view("M8[s]"), tz="UTC"))


HISTORY = table([("bo", "z", 3000), ("007", "x", 2000), ("bo", "y", 2500), ("bo", "w", 1000)])


def requests(history=HISTORY, users=None, **arguments):
    lists = Requests(history, users, "UTC", **arguments)
    return [{name: x.tolist() if isinstance(x, np.ndarray) else x for name, x in each.items()} for each in lists]


def test_histories_are_oldest_first():
    shared = {"k": 5, "query_time": 3000}
    assert requests(k=5, at=3000) == [
        {"user_id": "bo", "history_poi_ids": [b"w", b"y", b"z"], "history_timestamps": [1000, 2500, 3000]} | shared,
        {"user_id": "007", "history_poi_ids": [b"x"], "history_timestamps": [2000]} | shared,
    ]


def test_agrees_with_a_plain_loop_whatever_the_order_of_the_rows():
    rows = [
        (str(user), str(place), at) for user, place, at in np.random.default_rng(0).integers(0, 20, (500, 3)).tolist()
    ]
    found = {each["user_id"]: each for each in requests(table(rows))}
    assert found == {each["user_id"]: each for each in requests(table(sorted(rows)))}
    for user, each in found.items():
        visits = list(zip(each["history_timestamps"], each["history_poi_ids"], strict=True))
        assert sorted(visits) == sorted({(at, place.encode()) for owner, place, at in rows if owner == user})
        assert each["history_timestamps"] == sorted(each["history_timestamps"])


def test_only_the_newest_check_ins_are_sent_and_the_older_places_are_still_excluded():
    long = table([("a", str(second), second) for second in range(MAX_HISTORY + 3)])
    (request,) = requests(long, exclude_visited=True, exclude="x")
    assert request["history_timestamps"] == list(range(3, MAX_HISTORY + 3))
    assert request["excluded_poi_ids"] == ["x", "0", "1", "2"]
    with pytest.raises(InputError, match='user "a" has over 4,096 places to exclude'):
        Requests(long, None, "UTC", exclude_visited=True, exclude=[f"x{n}" for n in range(MAX_EXCLUDED)])


def test_named_users_are_answered_once_and_nobody_else_limits_the_time():
    found = requests(at=2000, users=["new", "007", "new", 7.0])
    assert [(each["user_id"], len(each["history_poi_ids"])) for each in found] == [("new", 0), ("007", 1), ("7", 0)]


def test_a_clock_that_runs_ahead_refuses_nobody():
    now = int(time.time())
    ahead = table([("a", "x", now + 30), ("b", "x", now + 7200), ("c", "x", now - 9)])
    times = [each["query_time"] for each in requests(ahead, at="now")]
    assert times[:2] == [now + 30, now + 7200] and now <= times[2] < now + 7200
    assert requests(ahead[:1], at=now)[0]["query_time"] == now + 30


def test_no_padded_tensor_is_empty_since_tf_serving_cannot_pad_one():
    inputs = padded(list(Requests(HISTORY[:0], "new", "UTC", at="now", exclude_visited=True)))
    assert all(array.size == 1 for array in inputs.values())
    assert (inputs["history_length"][0], inputs["excluded_length"][0]) == (0, 0)


def test_each_argument_may_be_a_mapping_by_user():
    near = pd.Series({"bo": (40.5, -74)})
    bo, other = requests(near=near, radius_km=2, at={"007": 2100}, exclude={"bo": ["x", "y", "x"]}, category="Bar")
    assert {name: bo[name] for name in bo if "history" not in name} == {
        "user_id": "bo",
        "latitude": 40.5,
        "longitude": -74,
        "radius_m": 2000,
        "excluded_poi_ids": ["x", "y"],
        "categories": ["Bar"],
    }
    assert [name for name in other if "history" not in name] == ["user_id", "categories", "query_time"]
    assert requests(exclude=HISTORY["poi_id"][:2])[1]["excluded_poi_ids"] == ["z", "x"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"radius_km": 1}, "radius_km needs a centre"),
        ({"accuracy_m": 1}, "accuracy_m needs a centre"),
        ({"near": (0, 0)}, "needs a distance"),
        ({"near": (0, 0), "radius_km": -1}, "radius_km"),
        ({"near": (0, 0), "accuracy_m": float("nan")}, "accuracy_m"),
        ({"near": (91, 0), "radius_km": 1}, "latitude"),
        ({"near": "12", "radius_km": 1}, "near must be"),
        ({"exclude_visited": "no"}, "True or False"),
        ({"exclude": [None]}, "exclude must be ids"),
        ({"exclude": ["x" * 257]}, "256 bytes"),
        ({"exclude": range(MAX_EXCLUDED + 1)}, "at most 4,096"),
        ({"exclude": {"x": True}}, 'a mapping by user, but "x"'),
        ({"candidates": {"bo": range(1001)}}, 'candidates of user "bo" takes at most 1,000'),
        ({"max_per_category": 0}, "max_per_category must be"),
        ({"excluded": ["x"]}, 'unknown argument "excluded"'),
        *(({"k": k}, "k must be") for k in (0, 1001, 2.5, True, "3")),
        *(({"at": at}, "milliseconds") for at in (NOON * 1000, -1, float("nan"))),
        *(({"at": at}, "at must be") for at in (True, pd.NaT, [1])),
        ({"at": 2600}, 'before the last check-in of user "bo"'),
    ],
)
def test_what_the_graph_would_refuse_is_refused_before_any_request(options, words):
    with pytest.raises(InputError, match=words):
        Requests(HISTORY, None, "UTC", **options)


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


def test_a_history_that_skips_the_reader_gives_the_request_that_reading_it_would(small_city):
    generator, skipped = np.random.default_rng(0), 0
    odd = {
        "poi_id": ["71.0", "1e+05", " p1", "", None, "a\0b", "é", "p-1_x", 7],
        "category": ["", " Bar", "Bar ", "A  B", "Cafe\u0301", "Café", '["Bar"]', None, "A|B", "x" * 300],
        "latitude": [np.nan, 0.0, -41.5, 91.0, 41.0],
        "longitude": [93.0, -181.0],
        "user_id": ["other", ""],
        "timestamp": [pd.NaT, pd.Timestamp("2200-01-01", tz="UTC"), pd.Timestamp("1960-01-01", tz="UTC"), "as another"],
    }
    for name, value in [(None, None), *((name, value) for name, values in odd.items() for value in values)]:
        history = small_city[small_city["user_id"] == "u1"].sample(frac=1, random_state=generator)
        history = history.astype(dict.fromkeys(["user_id", "poi_id", "category"], object))
        history["timestamp"] = history["timestamp"].dt.as_unit("us").dt.tz_convert("Asia/Tokyo") + pd.Timedelta(
            600, "ms"
        )
        if name:
            history.loc[history.index[3], name] = history[name].iloc[0] if value == "as another" else value
        if tidy := tidy_history(history):
            read = requests(dlan_tf.read_checkins(history, require_coordinates=False), k=3, at=2 * 10**9)
            ours, theirs = examples([tidy_request(tidy, "UTC", k=3, at=2 * 10**9), *read])["inputs"]
            assert Example.FromString(ours) == Example.FromString(theirs), (name, value)
            skipped += 1
    assert skipped == 6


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
