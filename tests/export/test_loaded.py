import shutil

import numpy as np
import pytest
import tensorflow as tf

from dlan_tf.export.loaded import LoadedVersion
from tests.export import toys


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return toys.save_recommender(tmp_path_factory.mktemp("base") / "1")


@pytest.fixture(scope="module")
def loaded(folder):
    with LoadedVersion(folder) as loaded:
        yield loaded


def test_predicts(loaded):
    assert set(loaded.signatures) == {"serving_default", "filtered"}
    outputs = loaded.predict("serving_default", toys.query() | {"user_id": np.array(["ann", "bo"])})
    assert outputs["poi_ids"].tolist() == [[b"c", b"b"], ["é".encode(), b""]]
    assert outputs["scores"].tolist() == [[1, 0.5], [1, 0]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"k": np.array([2, 2], np.int64)}, "k must be int32. Received: int64"),
        ({"k": np.int32(2)}, r"k must have shape \[None\]. Received: \[\]"),
        ({"top": np.int32(2)}, "Sent extra: {top}"),
        ({"k": np.array([2, 101], np.int32)}, "k: at most 100"),
    ],
)
def test_refuses_with_the_name_of_the_input(loaded, change, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        loaded.predict("", toys.query() | change)


def test_assets_tables_and_defaults_work(tmp_path):
    with LoadedVersion(toys.save_assorted(tmp_path / "1")) as loaded:
        assert loaded.predict("look_up", {"x": np.array(["one", "ten"])})["number"].tolist() == [1, -1]
        assert loaded.predict("shift", {"x": np.float32([1])})["y"].tolist() == [4]
        assert loaded.predict("shift", {"x": np.float32([1]), "by": np.float32([5])})["y"].tolist() == [6]


@pytest.mark.parametrize(
    ("queries", "message"),
    [([toys.query(), toys.query(k=101)], "k: at most 100"), ([toys.query()] * 1001, "more than 1000")],
)
def test_warm_up_replays_every_request(folder, tmp_path, queries, message):
    copy = shutil.copytree(folder, tmp_path / "1")
    toys.write_warmup(copy, queries)
    with LoadedVersion(copy) as loaded, pytest.raises(tf.errors.InvalidArgumentError, match=message):
        loaded.warm_up()
