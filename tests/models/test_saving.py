import json
import zipfile

import h5py
import keras
import numpy as np
import pytest

import dlan_tf
from dlan_tf.models.weights import stable_names, transfer
from tests.logs import assert_same, catalog_of, log_of


def test_rows_follow_their_ids_into_a_new_catalog():
    before = catalog_of(log_of([("a", "x", 0), ("a", "y", 1), ("b", "x", 2), ("gone", "closed", 3)]))
    after = catalog_of(log_of([("b", "y", 0), ("b", "new", 1), ("a", "y", 2), ("c", "x", 3)]))
    old = dlan_tf.create_model("dlan-paper", before)
    old.friends.bank.assign(np.random.default_rng(0).normal(size=(3, 30)))
    new = old.copy(after)

    def vector(model, place):
        return model.embedding.place.vectors.numpy()[model.catalog.place_ids.get_indexer([place])[0]]

    for place in ("x", "y", "new", "never seen"):
        np.testing.assert_array_equal(vector(new, place), vector(old, place))
    assert not (new.embedding.place.vectors.numpy() == vector(old, "closed")).all(axis=1).any()
    banks = [dict(zip(m.catalog.user_ids, m.friends.bank.numpy().tolist(), strict=True)) for m in (old, new)]
    assert banks[1] == {"a": banks[0]["a"], "b": banks[0]["b"], "c": [0] * 30}


def test_only_the_busiest_places_keep_a_vector_when_the_catalog_changes():
    before = catalog_of(log_of([("a", place, hour) for hour, place in enumerate("xxxyyz")]))
    after = catalog_of(log_of([("a", place, hour) for hour, place in enumerate("zzzxxy")]))
    old = dlan_tf.DLAN(before, id_vectors=2)
    x, _, unknown = old.embedding.place.vectors.numpy()
    np.testing.assert_array_equal(old.copy(after).embedding.place.vectors, [unknown, x, unknown])


def test_weights_do_not_move_into_another_shape(small_data):
    with pytest.raises(
        dlan_tf.InputError, match=r"its embedding.user.vectors has the shape \(1, 8\) and not \(1, 32\)"
    ):
        transfer(dlan_tf.DLAN(small_data.catalog), dlan_tf.DLAN(small_data.catalog, d=8))


def test_a_file_names_each_weight_and_column_once(small_data, tmp_path):
    model = dlan_tf.DLAN(small_data.catalog)
    model.save_weights(tmp_path / "model.weights.h5")
    with h5py.File(tmp_path / "model.weights.h5") as file:
        assert list(file) == ["vars"]
        assert file["vars/revisit.kernel:columns"][:].tobytes().startswith(b"age,distance,")
        np.testing.assert_array_equal(file["vars/revisit.readout.bias"], model.revisit.readout.bias)
    assert "fit" in dir(model)


def test_a_missing_branch_is_zero_and_one_too_many_is_named(small_data, tmp_path):
    window, _ = next(small_data.held_out["test"].batches(2))
    without, with_friends = (dlan_tf.DLAN(small_data.catalog, friends=friends) for friends in (0, 2))
    with_friends.friends.bank.assign(np.ones(with_friends.friends.bank.shape))
    transfer(without, with_friends)
    np.testing.assert_allclose(with_friends(window), without(window), atol=1e-7)

    with_friends.settings = without.settings
    with_friends.save(tmp_path / "model.keras")
    with pytest.raises(dlan_tf.InputError, match=r"model.keras: .* do not fit the model: it has no friends.bank"):
        dlan_tf.load_model(tmp_path / "model.keras")


def test_stored_constants_outlive_a_change_of_the_defaults(small_data, tmp_path):
    dlan_tf.DLAN(small_data.catalog, constants={"shortlist": 5}).save(tmp_path / "model.keras")
    assert dlan_tf.load_model(tmp_path / "model.keras").copy().constants.shortlist == 5


def test_a_statistic_that_a_stored_catalog_lacks_is_neutral(small_data):
    older = {name: x for name, x in small_data.catalog.to_arrays().items() if not name.startswith(("rhythm", "link"))}
    model = dlan_tf.DLAN(dlan_tf.Catalog.from_stored(older))
    window, _ = next(small_data.held_out["test"].batches(2))
    context = model.context(keras.tree.map_structure(keras.ops.convert_to_tensor, window))
    assert not np.any(model.discovery.timeliness(model.discovery.waves(context), context.anchor))
    assert not np.any(model.discovery.links(context.anchor)[1])


def test_the_catalog_is_arrays_in_the_file_and_a_config_finds_it_without_one(small_city, tmp_path):
    data = dlan_tf.prepare(small_city)
    model, (window, _) = dlan_tf.DLAN(data.catalog, d=8), next(data.held_out["test"].batches(2))
    model.compile()
    model.build_optimizer()
    model.optimizer.iterations.assign(7)
    model.save(tmp_path / "model.keras")
    assert dlan_tf.DLAN.from_config(json.loads(json.dumps(model.get_config()))).catalog is data.catalog
    with zipfile.ZipFile(tmp_path / "model.keras") as old, zipfile.ZipFile(tmp_path / "m.keras", "w") as new:
        assert len(old.read("config.json")) < 6000
        for name in old.namelist():  # as if from another process
            new.writestr(name, old.read(name).replace(model.get_config()["catalog"]["key"].encode(), b"unknown"))
    loaded = keras.models.load_model(tmp_path / "m.keras")
    assert loaded.catalog is not data.catalog
    assert_same(loaded.catalog, data.catalog)
    assert int(loaded.optimizer.iterations) == 7
    np.testing.assert_array_equal(loaded(window), model(window))


def test_unnamed_layers_keep_their_names_from_one_process_to_the_next():
    assert stable_names(["dense_10", "place", "dense_9"]) == stable_names(["dense_1", "place", "dense"])
    assert stable_names(["dense_10", "place", "dense_9"]) == ["dense_1", "place", "dense"]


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
