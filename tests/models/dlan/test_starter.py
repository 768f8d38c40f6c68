import numpy as np
import pandas as pd
import pytest

import dlan_tf
from dlan_tf.cli.main import main
from dlan_tf.models.dlan.starter import FILE, Starter


@pytest.fixture(scope="module")
def listings(small_city):
    return small_city.drop_duplicates("poi_id").drop(columns=["user_id", "timestamp"])


def test_it_is_small_and_has_no_row_for_a_user_or_a_place():
    stored = Starter.load().stored
    assert FILE.stat().st_size <= 300_000
    assert len(stored["embedding.user.vectors"]) == len(stored["embedding.place.vectors"]) == 1


@pytest.mark.parametrize("category", [lambda names: names, lambda names: "kind " + names, lambda names: ""])
def test_it_beats_counting_with_no_fit_whatever_the_categories(small_city, category):
    data = dlan_tf.prepare(small_city.assign(category=category(small_city["category"])))
    models = dlan_tf.starter(data.catalog), dlan_tf.create_model("frequency", data.catalog)
    ours, counting = (dlan_tf.evaluate(model, data.validation)["mrr@20"] for model in models)
    assert ours > counting + 0.02


def test_a_category_is_found_in_any_spelling_and_an_unknown_one_is_none(small_city):
    names = {"Bar": "COFFEE_SHOP", "Gym": "Coffee Shop", "Park": "Quidditch Pitch", "Shop": ""}
    model = dlan_tf.starter(dlan_tf.prepare(small_city.replace({"category": names})).catalog)
    rows = model.embedding.category.vectors.numpy()[model.catalog.categories.get_indexer([*names.values()])]
    np.testing.assert_array_equal(rows[[0, 2]], rows[[1, 3]])
    assert (rows[0] != rows[2]).any()


def test_listings_alone_give_local_lists_and_a_log_can_follow(small_city, listings, tmp_path, capsys):
    listings.to_csv(file := tmp_path / "listings.csv", index=False)
    assert main(["train", "--from", "starter", "--listings", str(file), "--out", str(tmp_path / "run")]) == 0
    assert "no metrics" in capsys.readouterr().out
    model, cafe = dlan_tf.load_model(tmp_path / "run"), listings[listings["category"] == "Café"].iloc[0]
    assert not model.catalog.visitors.any()
    here = {"near": (cafe["latitude"], cafe["longitude"]), "accuracy_m": 10}
    lists = dlan_tf.recommend(model, small_city[:0], users=["anyone"], at="now", **here)
    assert lists["poi_id"][0] == cafe["poi_id"]
    assert "Home" not in set(lists["category"])
    with pytest.raises(dlan_tf.InputError, match="no figures to report"):
        dlan_tf.report(tmp_path / "run")

    night = dlan_tf.train(small_city[:600], from_run=tmp_path / "run", progress=False)
    assert night.metrics["gate"]["against"] > 0.2
    assert night.model.catalog.visitors.any()


@pytest.mark.filterwarnings("error:You are using a softmax")
@pytest.mark.parametrize("rows", [3, 60])
def test_one_user_is_enough(small_city, rows):
    log = small_city[small_city["user_id"] == small_city["user_id"].mode()[0]][:rows]
    run = dlan_tf.train(log, from_run="starter", fit=rows < 10, progress=False)
    assert ("test" in run.metrics) == (rows == 60)
    assert set(dlan_tf.recommend(run.model, log)["poi_id"]) <= set(log["poi_id"])


def test_it_is_used_only_when_asked_for(small_city, listings):
    with pytest.raises(dlan_tf.InputError, match="pass --from starter"):
        dlan_tf.train(small_city[:5], progress=False)
    with pytest.raises(dlan_tf.InputError, match="give DATA"):
        dlan_tf.train(None, listings=pd.DataFrame(listings), progress=False)
