import json
import zipfile

import numpy as np
import pytest

import dlan_tf
from dlan_tf.models.transfer import plain_copy, transfer
from tests.logs import catalog_of, log_of


def test_rows_follow_their_ids_into_a_new_catalog():
    before = catalog_of(log_of([("a", "x", 0), ("a", "y", 1), ("b", "x", 2), ("gone", "closed", 3)]))
    after = catalog_of(log_of([("b", "y", 0), ("b", "new", 1), ("a", "y", 2), ("c", "x", 3)]))
    old = dlan_tf.create_model("dlan-paper", before)
    old.network.friends.bank.assign(np.random.default_rng(0).normal(size=(3, 30)))
    new = plain_copy(old, after)

    def vector(model, place):
        return model.network.embedding.place.vectors.numpy()[model.catalog.place_ids.get_indexer([place])[0]]

    for place in ("x", "y", "new", "never seen"):
        np.testing.assert_array_equal(vector(new, place), vector(old, place))
    assert not (new.network.embedding.place.vectors.numpy() == vector(old, "closed")).all(axis=1).any()
    banks = [dict(zip(m.catalog.user_ids, m.network.friends.bank.numpy().tolist(), strict=True)) for m in (old, new)]
    assert banks[1] == {"a": banks[0]["a"], "b": banks[0]["b"], "c": [0] * 30}


def test_weights_do_not_move_into_another_shape(small_data):
    with pytest.raises(dlan_tf.InputError, match="change the shape"):
        transfer(dlan_tf.DLAN(small_data.catalog), dlan_tf.DLAN(small_data.catalog, d=8))


def test_what_is_not_a_model_is_refused(tmp_path):
    (tmp_path / "text.keras").write_text("no zip")
    for path, message in ((tmp_path, "no such file"), (tmp_path / "text.keras", "not a model of dlan-tf")):
        with pytest.raises(dlan_tf.InputError, match=message):
            dlan_tf.load_model(path)


def test_a_later_format_is_refused(small_run, tmp_path):
    with zipfile.ZipFile(small_run.folder / "model.keras") as old, zipfile.ZipFile(tmp_path / "m.keras", "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name == "config.json":
                config = json.loads(content)
                config["config"]["format_version"] += 1
                content = json.dumps(config)
            new.writestr(name, content)
    with pytest.raises(dlan_tf.InputError, match="from a later dlan-tf"):
        dlan_tf.load_model(tmp_path / "m.keras")
