import numpy as np
import pandas as pd
import pytest

import dlan_tf
from dlan_tf.data.preparing.protocols import split
from dlan_tf.data.preparing.sorted_check_ins import SortedCheckIns
from tests.logs import log_of, random_log

KEY = ["user_id", "poi_id", "timestamp"]


def rows_of(parts, mask):
    return sorted(parts.log.row[mask])


def frequent(log):
    for column in ("poi_id", "user_id"):
        log = log[log.groupby(column)["timestamp"].transform("size") >= 10]
    return log


def by_time(log):
    times = log["timestamp"].sort_values()
    first, second = times.iloc[int(len(log) * 0.8)], times.iloc[int(len(log) * 0.9)]
    return (
        log[log.timestamp < first],
        log[(log.timestamp >= first) & (log.timestamp < second)],
        log[log.timestamp >= second],
    )


def literal_time(log):
    return by_time(log.drop_duplicates(KEY))


def literal_paper(log):
    log = frequent(log).sort_values("timestamp", kind="stable").groupby("user_id").head(100)
    left = log.groupby("user_id").cumcount(ascending=False)
    return log[left > 1], log[left == 1], log[left == 0]


def literal_trajectory(log):
    log = frequent(log).drop_duplicates(KEY).sort_values(["user_id", "timestamp"], kind="stable")
    log["trajectory"] = (~(log.groupby("user_id").timestamp.diff() <= pd.Timedelta(hours=24))).cumsum()
    log = log[log.groupby("trajectory").timestamp.transform("size") >= 3]
    train, *later = by_time(log)
    last = log.groupby("trajectory").tail(1).index
    return train, *(
        part[part.index.isin(last) & part.user_id.isin(train.user_id) & part.poi_id.isin(train.poi_id)]
        for part in later
    )


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("protocol", "literal"), [("time", literal_time), ("paper", literal_paper), ("trajectory", literal_trajectory)]
)
def test_a_protocol_equals_its_literal_reading(protocol, literal, seed):
    log = random_log(seed)
    # Rows of one second are in no order of the table's, so the literal readings are given ours.
    log = log.iloc[SortedCheckIns.of(log).row].reset_index(drop=True)
    expected = literal(log)
    if any(part.empty for part in expected):
        with pytest.raises(dlan_tf.InputError, match="too small to split"):
            split(SortedCheckIns.of(log), protocol)
        return
    parts = split(SortedCheckIns.of(log), protocol)
    for mask, part in zip((parts.train, parts.validation, parts.test), expected, strict=True):
        assert rows_of(parts, mask) == sorted(part.index)
    assert len(parts.log) + sum(parts.dropped.values()) == len(log)


def test_the_order_of_rows_of_one_second_is_neither_the_tables_nor_that_of_their_ids():
    rows = [("a", place, day * 24) for day in range(40) for place in "xyz"]
    one, other = (SortedCheckIns.of(log_of(each)) for each in (rows, rows[::-1]))
    assert list(one.place) == list(other.place) and len({tuple(day) for day in one.place.reshape(-1, 3)}) == 6
    log = SortedCheckIns.of(log_of([("a", "z", 2), ("b", "x", 0), ("a", "y", 2), ("a", "x", 1)]))
    assert list(log.tied_before) == [0, 0, 1, 0]
    assert list(log.step) == [0, 1, 2, 0]


def test_the_fingerprint_follows_the_rows_and_not_their_interleaving():
    log = random_log(0)
    fingerprint = SortedCheckIns.of(log).fingerprint()
    assert SortedCheckIns.of(log.sort_values("user_id", kind="stable")).fingerprint() == fingerprint
    assert SortedCheckIns.of(log.iloc[1:]).fingerprint() != fingerprint
    assert SortedCheckIns.of(log.assign(latitude=log.latitude + 0.1)).fingerprint() != fingerprint


def test_split_at_sets_the_two_cuts():
    log = log_of([("a", f"p{hour % 3}", hour) for hour in range(96)])
    parts = dlan_tf.prepare(log, split_at=["2024-01-03", "2024-01-04T12:00"]).split
    assert [int(mask.sum()) for mask in (parts.train, parts.validation, parts.test)] == [48, 36, 12]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protocol": "random"}, 'unknown protocol "random"'),
        ({"split_at": ["2024-01-04", "2024-01-03"]}, "earlier time first"),
        ({"split_at": ["2024-01-03"]}, "takes two times"),
        ({"split_at": ["2025-01-03", "2025-01-04"]}, "Move --split-at"),
        ({"protocol": "paper", "split_at": ["2024-01-03", "2024-01-04"]}, "Leave out --split-at"),
    ],
)
def test_an_impossible_split_names_its_cause(options, message):
    with pytest.raises(dlan_tf.InputError, match=message):
        dlan_tf.prepare(random_log(0), **options)


@pytest.mark.parametrize("protocol", ["time", "paper", "trajectory"])
def test_a_tiny_log_is_refused(protocol):
    with pytest.raises(dlan_tf.InputError, match=r"too small|no check-in is left"):
        dlan_tf.prepare(log_of([("a", "x", hour) for hour in range(5)]), protocol)


def test_the_trajectory_protocol_gives_the_published_split_of_nyc(real_data):
    data = dlan_tf.prepare(real_data / "dataset_TSMC2014_NYC.txt.xz", "trajectory")
    log = data.split.log
    assert (len(log), len(np.unique(log.user)), len(np.unique(log.place))) == (105_302, 1075, 5121)
    assert pd.Timestamp(data.catalog.trained_until, unit="s").date().isoformat() == "2012-11-09"
