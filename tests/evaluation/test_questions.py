import keras
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import ndcg_score

import dlan_tf
from dlan_tf import metrics
from dlan_tf.cli.main import main
from dlan_tf.evaluation.predictions import describe
from dlan_tf.layers.base import dot
from dlan_tf.layers.embedding import Embedding


class Factors(dlan_tf.Recommender):
    """Its random scores have no ties."""

    def create_layers(self):
        self.last, self.next = (Embedding(self.tensors.places, 8, "place", 1.0, name=name) for name in ("last", "next"))

    def encode(self, context, training=False):
        return self.last(context.last(context.place))

    def match(self, context, state, places):
        return dot(state, self.next(places))


@pytest.fixture(scope="module")
def data(small_city):
    return dlan_tf.prepare(small_city, "paper")


@pytest.fixture(scope="module")
def model(data):
    keras.utils.set_random_seed(0)
    model = Factors(data.catalog)
    model.compile(jit_compile=False)
    return model


@pytest.fixture(scope="module")
def by_hand(model, data):
    """Each test query's logits for every place, its target, and which places the user has been to."""
    rows, place, log = data.held_out["test"].rows, data.encoded.place, data.split.log
    rows, size = rows[place[rows] < len(data.catalog)], len(data.catalog)
    assert len(rows) == len(data.held_out["test"])
    logits = model.last.vectors.numpy()[place[rows - 1].clip(max=size)] @ model.next.vectors.numpy()[:-1].T
    visited = np.array([np.isin(np.arange(size), place[row - log.step[row] : row]) for row in rows])
    return logits, place[rows], visited


def test_ndcg_is_scikit_learns_and_coverage_counts_the_places_in_the_lists(model, data, by_hand):
    logits, target, _ = by_hand
    found = dlan_tf.evaluate(model, data.test, metrics=["NDCG@3", "ndcg@40", "coverage@1", "coverage@12"])
    for k in (3, 40):
        assert found[f"ndcg@{k}"] == pytest.approx(ndcg_score(np.eye(logits.shape[1])[target], logits, k=k))
    for k in (1, 12):
        assert found[f"coverage@{k}"] == len(np.unique(np.argsort(-logits)[:, :k])) / logits.shape[1]
    assert found["ndcg@40"] > 0


def test_a_filter_narrows_the_lists_and_the_queries(model, data, by_hand):
    logits, target, visited = by_hand
    kinds = data.catalog.categories[data.catalog.category].to_numpy()
    common = pd.Series(kinds[target]).mode()[0]
    cases = [
        ({"exclude_visited": True}, ~visited),
        ({"exclude_categories": [common]}, np.tile(kinds != common, (len(target), 1))),
    ]
    for filters, allowed in cases:
        asked = allowed[np.arange(len(target)), target]
        ranks = ((logits >= logits[np.arange(len(target)), target, None]) & allowed).sum(axis=1)[asked]
        found = dlan_tf.evaluate(model, data.test, metrics=["mrr@200"], **filters)
        assert 0 < found["queries"] == asked.sum() < len(target)
        assert found["mrr@200"] == pytest.approx(np.mean(1 / ranks))
    assert describe(data.held_out["test"])["first_visit"].sum() == (~visited[np.arange(len(target)), target]).sum()


def test_a_new_kind_of_metric_is_one_entry(model, data, monkeypatch):
    monkeypatch.setitem(metrics.GAINS, "half", lambda rank, xp: xp.ones_like(rank) / 2)
    found = dlan_tf.evaluate(model, data.test, metrics=["half@30", "acc@30"])
    assert found["half@30"] == found["acc@30"] / 2 > 0


def test_compile_takes_keras_metrics_and_a_file_keeps_them(model, data, tmp_path):
    expected, own = dlan_tf.evaluate(model, data.test, metrics=["acc@1", "acc@30", "ndcg@30"]), model.copy()
    top = keras.metrics.SparseTopKCategoricalAccuracy(30, name="top")
    own.compile(metrics=[top, "accuracy", "ndcg@30"], jit_compile=False)
    own.save(tmp_path / "model.keras")
    logs = dlan_tf.load_model(tmp_path / "model.keras").evaluate(data.test, return_dict=True, verbose=0)
    assert [logs["accuracy"], logs["top"], logs["ndcg@30"]] == pytest.approx([*expected.values()][1:4])
    assert "val_top" in own.fit(data.train, validation_data=data.validation, verbose=0).history


def test_the_command_takes_metrics_and_filters(model, data, small_city, tmp_path, capsys):
    dlan_tf.create_model("nearby", dlan_tf.prepare(small_city).catalog).save(tmp_path / "model.keras")
    small_city.to_csv(tmp_path / "log.csv", index=False)
    assert (
        main(["evaluate", f"{tmp_path}/model.keras", f"{tmp_path}/log.csv", "--metric", "ndcg@7", "--exclude-visited"])
        == 0
    )
    header, test, _ = map(str.split, capsys.readouterr().out.splitlines())
    later = small_city["timestamp"] > pd.Timestamp(
        dlan_tf.load_model(tmp_path / "model.keras").trained_until, unit="s", tz="UTC"
    )
    first = ~small_city.sort_values("timestamp").duplicated(["user_id", "poi_id"])
    assert header == ["queries", "ndcg@7"] and int(test[1]) == (later & first).sum()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metrics": ["map@5"]}, 'unknown metric "map@5"'),
        ({"metrics": "acc@0"}, "then @ and k"),
        ({"exclude_visisted": True}, 'unknown argument "exclude_visisted"'),
        ({"metrics": ["acc@1000"], "exclude_visited": True}, "k is under 1,000"),
        ({"category": "Moon"}, "passes the filters"),
    ],
)
def test_a_bad_question_is_refused(model, data, arguments, message):
    with pytest.raises(dlan_tf.InputError, match=message):
        dlan_tf.evaluate(model, data.test, **arguments)
