"""A catalog that counts as large, and of which a query retrieves about a tenth, against its exhaustive ranking."""

import numpy as np
import pandas as pd
import pytest

import dlan_tf
from dlan_tf.data.preparing.offering import offering
from dlan_tf.data.preparing.place_tree import FAN, PlaceTree
from dlan_tf.evaluation.predictions import outcomes
from dlan_tf.export.loaded import LoadedVersion
from dlan_tf.inference.ranker import Ranker
from dlan_tf.inference.requests import Requests
from dlan_tf.inference.signatures import examples
from dlan_tf.models import weights
from tests.export.stock_ops import assert_only_stock_ops

PLACES = 12_000
CENTRE, FAR = (41.5, -93.0), (41.75, -93.3)


@pytest.fixture(scope="module")
def listings(small_city):
    generator, visited = np.random.default_rng(0), small_city.drop_duplicates("poi_id")
    others = pd.DataFrame(generator.normal(CENTRE, 0.15, (PLACES, 2)), columns=["latitude", "longitude"])
    others = others.assign(poi_id=others.index.map("n{}".format), category=generator.choice(["Bar", "Shop"], PLACES))
    others.loc[:11, "category"] = [f"Rare {number % 6}" for number in range(12)]
    others["opening_hours"] = np.where(others.index % 3 == 2, "off", "")
    return dlan_tf.read_listings(pd.concat([visited[["poi_id", "latitude", "longitude", "category"]], others]))


@pytest.fixture(scope="module")
def exact(small_run, listings):
    return small_run.model.copy(offering(small_run.model.catalog, listings))


@pytest.fixture(scope="module")
def large(exact):
    model = dlan_tf.DLAN(exact.catalog, constants={"exact_places": 1000, "opened_nodes": 24, "opened_leaves": 80})
    weights.transfer(exact, model)
    model.compile(jit_compile=False)
    return model


def ask(model, city, **arguments):
    return Ranker.of(model).answer(Requests(city, None, "UTC", at="2024-07-03 18:00", **arguments))


def overlap(ours, theirs):
    return np.mean([len(set(one) & set(other)) / len(set(other)) for one, other in zip(ours, theirs, strict=True)])


@pytest.mark.parametrize("places", [1, 16, 300, 140_000])
def test_the_tree_holds_each_place_once_in_compact_leaves(places):
    position = np.random.default_rng(0).random((3, places)).astype(np.float32) * np.float32([[1], [1], [0]])
    tree = PlaceTree.of(position)
    assert np.sort(tree.slots[tree.slots >= 0]).tolist() == list(range(places)) and (tree.slots[-FAN:] == -1).all()
    leaves = len(tree.slots) // FAN
    reach = tree.extents(position)[2][-leaves:]
    assert places < 1000 or np.median(reach) < 2 * np.sqrt(FAN / places)


@pytest.mark.parametrize(
    "arguments",
    [{}, {"exclude_visited": True}, {"near": FAR, "accuracy_m": 50}, {"near": CENTRE, "accuracy_m": 3000}],
    ids=str,
)
def test_the_lists_and_their_scores_are_nearly_the_exhaustive_ones(exact, large, small_city, arguments):
    (ours, our_scores), (theirs, their_scores) = (ask(model, small_city, **arguments) for model in (large, exact))
    assert overlap(ours, theirs) > 0.97
    assert np.median(np.abs(np.log(our_scores / their_scores))) < 0.05


@pytest.mark.parametrize(
    "arguments",
    [
        {"near": FAR, "radius_km": 6, "k": 500},
        {"candidates": [f"n{number}" for number in (*range(0, PLACES, 100), 100)]},
        {"category": ["Rare 0", "Rare 1", "Rare 2"]},
        {"max_per_category": 1, "k": 40},
    ],
    ids=["a radius far away", "candidates", "rare categories", "a cap"],
)
def test_a_narrow_request_gets_every_answer_that_exists(exact, large, small_city, arguments):
    city = small_city[small_city["user_id"].isin(["u1", "u2", "u3"])]
    ours, theirs = (ask(model, city, **arguments)[0] for model in (large, exact))
    assert overlap(ours, theirs) == 1 and (ours != b"").sum() == (theirs != b"").sum() > 9


def test_an_answer_depends_neither_on_its_batch_nor_on_a_filter(large, small_city):
    alone = dict(zip(*(x[0] for x in ask(large, small_city[small_city["user_id"] == "u1"], k=20)), strict=True))
    others = {"near": {"u2": FAR}, "accuracy_m": 100, "radius_km": 5, "exclude": {"u1": next(iter(alone)).decode()}}
    batch = Requests(small_city, ["u1", "u2"], "UTC", at="2024-07-03 18:00", k=19, **others)
    poi_ids, scores = (x[0] for x in Ranker.of(large).answer(batch))
    assert poi_ids.tolist() == list(alone)[1:]
    np.testing.assert_allclose(scores, list(alone.values())[1:], rtol=1e-4)


def test_evaluation_and_reasons_take_the_same_path(exact, large, small_city):
    queries = dlan_tf.prepare(small_city).held_out["test"]
    queries = type(queries).of(type(queries.encoded).of(queries.encoded.log, large.catalog), queries.rows)
    exact.graphs.ranking_xla = False
    ours, theirs = (outcomes(model, queries.batches()) for model in (large, exact))
    listed = (theirs["rank"] <= 10).fillna(False)
    assert listed.sum() > 50 and (ours["rank"] == theirs["rank"])[listed].mean() > 0.97
    explained = dlan_tf.recommend(large, small_city, users=["u1"], exclude_visited=True, explain=True)
    assert len(explained) == 10 and (explained["discovery_share"] == 1).all()


def test_the_export_retrieves_with_stock_ops(large, small_city, tmp_path):
    version = dlan_tf.export_saved_model(large, tmp_path)
    assert_only_stock_ops(version)
    requests = list(Requests(small_city, None, "UTC", near=FAR, accuracy_m=200, category={"u1": "Rare 0"}))
    with LoadedVersion(version) as loaded:
        served = loaded.predict("recommend", examples(requests))
    np.testing.assert_array_equal(served["classes"], Ranker.of(large).answer(requests)[0])
