import json

import keras
import numpy as np
import pandas as pd
import pytest

import dlan_tf
from dlan_tf.evaluation.metrics import summarize
from dlan_tf.metrics import METRICS
from dlan_tf.training.fit import fit
from dlan_tf.training.job import Job

PARTS = ("validation", "test", "validation_without_time", "test_without_time")


def test_the_folder_holds_the_metrics_and_the_predictions_that_give_them(small_run):
    metrics = json.loads((small_run.folder / "metrics.json").read_text())
    assert all({"queries", *METRICS} <= set(metrics[part]) for part in PARTS)
    assert (metrics["replicas"], metrics["seed"], metrics["settings"]["epochs"]) == (1, 0, 3)
    assert len(metrics["data"]["fingerprint"]) == 16 and "keras" in metrics["versions"]
    predictions = dlan_tf.load_run(small_run.folder).predictions
    assert 0 < (coverage := metrics["test"]["coverage@10"]) <= 1
    stored = summarize(predictions[predictions["part"] == "test"])
    assert stored | {"coverage@10": coverage} == pytest.approx(metrics["test"])
    assert [path.name for path in small_run.folder.parent.iterdir()] == [small_run.folder.name]


def test_the_saved_model_has_learned_from_every_row(small_run, small_city):
    assert small_run.model.trained_until == small_city["timestamp"].max().timestamp()
    assert set(small_run.model.catalog.place_ids) == set(small_city["poi_id"])


def test_one_seed_gives_one_result(small_run, small_city):
    again = dlan_tf.train(small_city, settings={"epochs": 3}, progress=False)
    assert [again.metrics[part] for part in PARTS] == [small_run.metrics[part] for part in PARTS]
    for first, second in zip(again.model.get_weights(), small_run.model.get_weights(), strict=True):
        np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(("name", "protocol"), [("dlan", "time"), ("dlan-paper", "paper")])
def test_held_out_rows_do_not_reach_the_model_that_is_scored(small_city, name, protocol):
    data = dlan_tf.prepare(small_city, protocol)
    rows = data.split.log.row[~data.split.train]
    other = small_city.copy()
    # Held-out visits trade places, which leaves the protocol's filter as it was.
    columns = ["poi_id", "latitude", "longitude", "category", "name"]
    other.loc[rows, columns] = small_city.loc[np.roll(rows, 7), columns].set_axis(rows)
    weights = []
    for prepared in (data, dlan_tf.prepare(other, protocol)):
        keras.utils.set_random_seed(0)
        model = dlan_tf.create_model(name, prepared.catalog)
        fit(model, prepared.encoded, prepared.split.train, Job(), 2)
        weights.append(model.get_weights())
    for first, second in zip(*weights, strict=True):
        np.testing.assert_array_equal(first, second)


def test_a_run_is_never_overwritten(small_run, small_city):
    with pytest.raises(dlan_tf.InputError, match="exists already"):
        dlan_tf.train(small_city, small_run.folder)


def test_fine_tuning_adds_what_is_new_and_drops_what_is_gone(small_run, small_city, tmp_path):
    gone_user, gone_place = small_run.model.catalog.user_ids[0], small_run.model.catalog.place_ids[0]
    log = small_city[(small_city["user_id"] != gone_user) & (small_city["poi_id"] != gone_place)]
    week = log.tail(100).assign(timestamp=lambda rows: rows["timestamp"] + pd.Timedelta(days=28))
    week.iloc[:5, week.columns.get_indexer(["user_id", "poi_id"])] = ["newcomer", "just opened"]
    log = pd.concat([log, week])
    run = dlan_tf.train(log, tmp_path / "new", from_run=small_run.folder, progress=False)
    catalog = dlan_tf.load_model(tmp_path / "new").catalog
    assert (set(catalog.user_ids), set(catalog.place_ids)) == (set(log["user_id"]), set(log["poi_id"]))
    assert run.metrics["validation"]["queries"] + run.metrics["test"]["queries"] == 50
    assert run.metrics["gate"]["queries"] == 50 and abs(run.metrics["gate"]["difference"]) < 0.05
    assert "the new weights" in run.metrics["describes"]
    assert run.predictions["timestamp"].min().timestamp() > small_run.model.trained_until
    assert run.metrics["test"]["mrr@20"] > 0.15


def test_fine_tuning_with_an_older_log_remembers_what_was_learned(small_run, small_city):
    run = dlan_tf.train(small_city[:1200], from_run=small_run.folder, settings={"epochs": 2}, progress=False)
    assert run.model.trained_until == small_run.model.trained_until
    assert run.metrics["test"]["queries"] == 0
