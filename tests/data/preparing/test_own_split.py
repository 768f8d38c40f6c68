import numpy as np
import pandas as pd
import pytest

import dlan_tf
from dlan_tf.cli.main import main
from dlan_tf.data.preparing.training_windows import TrainingWindows


def parts_of(data):
    """The rows that a protocol keeps, cut in time as it cuts them."""
    log, split = data.split.log, data.split
    rows = log.frame()
    is_test = log.time > log.time[split.validation].max()
    return rows[split.train], rows[~split.train & ~is_test], rows[is_test]


def at_random(city):
    return city.assign(Part=np.random.default_rng(0).choice(["Train", " val", "TEST"], len(city), p=[0.8, 0.1, 0.1]))


def histories(data, part="test"):
    """Each query's row in the log, and the times that its window holds."""
    queries = data.held_out[part]
    window, _ = queries.batch(0, len(queries))
    times = window["time"] + data.catalog.origin
    return zip(queries.rows, (row[real] for row, real in zip(times, window["place"] >= 0, strict=True)), strict=True)


def test_the_trajectory_split_as_files_gives_a_model_the_very_same_windows(tmp_path):
    protocol = dlan_tf.prepare(dlan_tf.synthetic_city(users=30, places=100, check_ins=6000), "trajectory")
    files = [tmp_path / f"{name}.csv" for name in ("train", "val", "test")]
    for rows, file in zip(parts_of(protocol), files, strict=True):
        rows.sample(frac=1, random_state=0).to_csv(file, index=False)
    own = dlan_tf.prepare(files[0], "trajectory", validation=files[1], test=files[2])

    assert own.protocol == "own-trajectory" and "overlap" not in own.describe()
    assert own.catalog.digest == protocol.catalog.digest
    batches = [
        [TrainingWindows(*data.learned).batch(3), *(part.batch(0, len(part)) for part in data.held_out.values())]
        for data in (own, protocol)
    ]
    for ours, theirs in zip(*batches, strict=True):
        for name, values in (ours[0] | {f"target {name}": x for name, x in ours[1].items()}).items():
            other = theirs[1][name.removeprefix("target ")] if name.startswith("target ") else theirs[0][name]
            known = other < len(own.catalog) if name == "place" else ...  # an unknown place may have any number
            np.testing.assert_allclose(values[known], other[known], atol=1e-3, err_msg=name)


def test_every_held_out_row_of_a_split_column_is_a_query(small_city):
    city = at_random(small_city)
    data = dlan_tf.prepare(city, split_column="part")
    assert [len(part) for part in data.held_out.values()] == [(city["Part"] == x).sum() for x in (" val", "TEST")]
    assert data.catalog.check_ins.sum() == (city["Part"] == "Train").sum()
    assert data.catalog.public == len(data.catalog)


def test_in_a_split_at_random_no_query_sees_a_later_row_and_no_held_out_row_is_learned_from(small_city):
    data = dlan_tf.prepare(at_random(small_city), split_column="Part")
    log = data.split.log
    assert "training rows overlap the held-out ones in time" in data.describe()
    for row, times in histories(data):
        np.testing.assert_array_equal(times, log.time[(log.user == log.user[row]) & (log.time < log.time[row])])
    windows, learned = TrainingWindows(*data.learned), set()
    for window, _ in map(windows.batch, range(windows.steps)):
        learned |= {*window["time"][window["place"] >= 0], *window["query_time"][window["timed"]]}
    assert learned == set(log.time[data.split.train] - data.catalog.origin)


@pytest.mark.parametrize("options", [{}, {"split_column": "Part"}], ids=["by time", "at random"])
def test_with_the_history_trajectory_a_query_sees_training_rows_and_its_own_trajectory(small_city, options):
    data = dlan_tf.prepare(at_random(small_city), history="trajectory", **options)
    log, hidden = data.split.log, 0
    rows = pd.DataFrame({"user": log.user, "time": log.time})
    trajectory = (~(rows.groupby("user")["time"].diff() <= 86_400)).cumsum().to_numpy()
    for row, times in histories(data):
        earlier = (log.user == log.user[row]) & (log.time < log.time[row])
        seen = earlier & (data.split.train | (trajectory == trajectory[row]))
        np.testing.assert_array_equal(times, log.time[seen])
        np.testing.assert_array_equal(data.encoded.history_of(row), np.flatnonzero(seen))
        hidden += earlier.sum() - seen.sum()
    assert hidden > 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split_column": "fold"}, 'no column "fold" for --split-column'),
        ({"split_column": "category"}, r"must say train, validation, val or test \(row 1: "),
        ({"test": "test.csv"}, "--validation and --test go together"),
        ({"split_column": "Part", "validation": "a.csv", "test": "b.csv"}, "either by --split-column"),
        ({"split_column": "Part", "protocol": "paper"}, "Leave out --split-at and --protocol paper"),
        ({"split_column": "Part", "split_at": ["2024-01-01", "2024-02-01"]}, "Leave out --split-at"),
        ({"history": "none"}, "Choose from: all, trajectory"),
    ],
)
def test_a_bad_split_is_refused(small_city, options, message):
    with pytest.raises(dlan_tf.InputError, match=message):
        dlan_tf.prepare(at_random(small_city), **options)


def test_a_comparison_keeps_to_its_split_and_history(small_city, tmp_path, capsys):
    at_random(small_city).to_csv(tmp_path / "log.csv", index=False)
    command = ["compare", f"{tmp_path}/log.csv", "--out", f"{tmp_path}/out", "--models", "frequency"]
    assert main([*command, "--split-column", "Part", "--history", "trajectory"]) == 0
    assert "protocol own, with the query time given; the history is the training rows" in capsys.readouterr().out
    assert main([*command, "--split-column", "Part"]) == 2
    assert "differs in its history" in capsys.readouterr().err
