import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import dlan_tf
from dlan_tf.inference.filters import capped
from dlan_tf.inference.ranker import Ranker
from dlan_tf.inference.signatures import examples
from tests.logs import catalog_of, haversine_km, log_of
from tests.queries import changed, request_of, requests_of


@pytest.fixture(scope="module")
def model(small_run):
    return small_run.model


@pytest.fixture(scope="module")
def history(small_city):
    """The busiest user's trail, with a place that opened after training."""
    rows = small_city[small_city["user_id"] == small_city["user_id"].mode()[0]].copy()
    rows.iloc[-6::2, rows.columns.get_loc("poi_id")] = "just opened"
    return rows[["user_id", "poi_id", "timestamp"]]


def ask(model, inputs):
    function = Ranker.of(model).function("filtered" if "radius_km" in inputs else "serving_default")
    return {name: value.numpy() for name, value in function(**{k: tf.constant(v) for k, v in inputs.items()}).items()}


def test_each_place_is_in_a_list_once_and_the_best_is_first(model, small_city):
    answers = dlan_tf.recommend(model, small_city, k=1000)
    assert not answers.duplicated(["user_id", "poi_id"]).any()
    assert answers.groupby("user_id")["score"].is_monotonic_decreasing.all()


def test_a_place_that_opened_after_training_comes_back_under_its_own_id(model, history):
    assert "just opened" in dlan_tf.recommend(model, history, k=1000)["poi_id"].tolist()


def test_an_unknown_user_is_served_from_their_history(model, history):
    known, unknown = (dlan_tf.recommend(model, rows, k=5) for rows in (history, history.assign(user_id="stranger")))
    assert len(set(known["poi_id"]) & set(unknown["poi_id"])) >= 4


def test_with_no_history_the_answer_is_popular_and_follows_the_hour(model, small_city):
    morning, night = (
        dlan_tf.recommend(model, small_city[:0], k=1000, at=f"2025-03-04 {hour}", users=["new"]).set_index("poi_id")[
            "score"
        ]
        for hour in ("08:00", "22:00")
    )
    visitors = small_city.groupby("poi_id")["user_id"].nunique()[morning.index]
    assert visitors.min() >= 3
    assert visitors[:10].mean() > visitors[10:].mean()
    assert (morning / morning.sum() - night / night.sum()).abs().sum() > 0.02


@pytest.mark.parametrize("case", ["radius", "category", "not category", "visited", "listed", "candidates", "all"])
def test_filters_apply_before_the_top_k_and_change_no_score(model, history, case):
    everything = dlan_tf.recommend(model, history, k=1000)
    places = everything.dropna()
    near, category = tuple(places.iloc[0][["latitude", "longitude"]]), places["category"].mode()[0]
    km = everything.apply(lambda row: haversine_km(near, (row.latitude, row.longitude)), axis=1)
    listed = [*everything["poi_id"][:40:2], "just opened", "nowhere"]
    others = sorted(set(places["category"]) - {category})[:5]
    cases = {
        "radius": ({"near": near, "radius_km": 0.8}, km <= 0.8),
        "category": ({"category": [category, others[0]]}, everything["category"].isin([category, others[0]])),
        "not category": ({"exclude_categories": others}, ~everything["category"].isin(others)),
        "candidates": ({"candidates": everything["poi_id"][3:]}, everything.index >= 3),
        "visited": ({"exclude_visited": True}, ~everything["poi_id"].isin(history["poi_id"])),
        "listed": ({"exclude": listed}, ~everything["poi_id"].isin(listed)),
    }
    chosen = list(cases.values()) if case == "all" else [cases[case]]
    answer = dlan_tf.recommend(model, history, k=15, **{k: v for options, _ in chosen for k, v in options.items()})
    expected = everything[np.logical_and.reduce([keep for _, keep in chosen])][:15]
    assert answer["poi_id"].tolist() == expected["poi_id"].tolist() != everything["poi_id"][:15].tolist()
    np.testing.assert_allclose(answer["score"], expected["score"], rtol=1e-5)


def test_exclude_visited_reaches_past_the_models_window(model):
    first, other = model.catalog.place_ids[:2]
    long = log_of([("u", first, 0), *(("u", other, hour) for hour in range(1, 400))])
    assert first in dlan_tf.recommend(model, long, k=1000)["poi_id"].tolist()
    assert not {first, other} & set(dlan_tf.recommend(model, long, k=1000, exclude_visited=True)["poi_id"])


def test_each_row_has_its_own_k_and_filters(model, small_city):
    inputs = changed(request_of(small_city, filtered=True), k=[2, 1000, 5], category=["", "", "no such kind"])
    best = ask(model, inputs)["poi_ids"][:2, 0]
    answer = ask(model, changed(inputs, excluded_poi_ids=[[best[1]], [best[1]], [b""]], excluded_length=[0, 1, 0]))
    assert answer["poi_ids"].shape == answer["scores"].shape == (3, 1000)
    np.testing.assert_array_equal(answer["poi_ids"] == b"", answer["scores"] == 0)
    assert (answer["scores"] > 0).sum(axis=1)[[0, 2]].tolist() == [2, 0]
    assert answer["poi_ids"][0, 0] == best[0] and best[1] not in answer["poi_ids"][1]


def test_a_history_may_have_no_columns(model, small_city):
    inputs = changed(request_of(small_city, 1), history_length=[0])
    empty = inputs | {name: inputs[name][:, :0] for name in ("history_poi_ids", "history_timestamps")}
    np.testing.assert_array_equal(ask(model, empty)["poi_ids"], ask(model, inputs)["poi_ids"])


def test_a_log_with_no_public_place_is_served_from_histories_alone():
    log = log_of([("me", f"p{hour % 3}", hour) for hour in range(12)])
    model = dlan_tf.DLAN(catalog_of(log, min_visitors=3))
    answers = dlan_tf.recommend(model, pd.concat([log, log[:1].assign(user_id="you")]), users=["me", "you", "nobody"])
    assert answers.groupby("user_id")["poi_id"].agg(set).to_dict() == {"me": {"p0", "p1", "p2"}, "you": {"p0"}}
    assert len(dlan_tf.recommend(model, log, near=(40.7, -74), accuracy_m=99, exclude=["p1"], explain=True)) == 2


ONE = {
    "history_poi_ids": [["a", "b"]],
    "history_timestamps": [[1000, 2000]],
    "history_length": [2],
    "query_time": [1900],
}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"k": [0]}, "k: must be from 1 to 1000"),
        ({"k": [1001]}, "k: must be from 1 to 1000"),
        ({"k": [1, 1]}, "k: its first dimension"),
        ({"history_length": [3]}, "history_length: must be from 0"),
        ({"history_length": [-1]}, "history_length: must be from 0"),
        ({"history_timestamps": [[1, 2, 3]]}, "history_timestamps: its shape"),
        ({"history_timestamps": [[200, 100]]}, "history_timestamps: out of order"),
        ({"history_timestamps": [[1.7e12, 1.6e12]]}, "history_timestamps: .* milliseconds"),
        ({"history_poi_ids": [["a"] * 4097], "history_timestamps": [[1] * 4097]}, "history_poi_ids: .* at most 4096"),
        ({"history_poi_ids": [["a", "b" * 257]]}, "history_poi_ids: each has 1 to 256"),
        ({"user_id": ["u" * 257]}, "user_id: each has 0 to 256"),
        ({"query_time": [150]}, "query_time: before the end of the history"),
        ({"query_time": [1.7e12]}, "query_time: .* milliseconds"),
        ({"query_time": [-5]}, "query_time: must be from 0"),
        ({"latitude": [91]}, "latitude: must be from -90"),
        ({"longitude": [np.nan]}, "longitude: must be from -180"),
        ({"radius_km": [-1]}, "radius_km: must be above 0"),
        ({"excluded_length": [2]}, "excluded_length: must be from 0"),
        ({"excluded_poi_ids": [["a"], ["b"]]}, "excluded_poi_ids: its first dimension"),
    ],
)
def test_the_graph_names_the_input_and_the_cause(model, small_city, values, message):
    inputs = changed(request_of(small_city, 1, filtered=True), **ONE)
    assert ask(model, inputs)["scores"].max() > 0
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        ask(model, changed(inputs, **values))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"k": 0}, "k: must be from 1"),
        ({"history_poi_ids": ["a"]}, "history_timestamps: send one for each"),
        ({"history_poi_ids": ["a"], "history_timestamps": [1], "history_categories": ["x", "y"]}, "history_categories"),
        ({"history_poi_ids": ["a"], "history_timestamps": [1], "history_latitudes": [1.0]}, "history_longitudes"),
        ({"latitude": 1.0, "accuracy_m": 5}, "send both or neither"),
        ({"latitude": 1.0, "longitude": 1.0}, "a point needs accuracy_m"),
        ({"accuracy_m": 5}, "needs a point"),
        ({"latitude": 1.0, "longitude": 1.0, "radius_m": -1}, "radius_m: must be 0 or more"),
        ({"candidate_poi_ids": ["a"] * 1001}, "candidate_poi_ids: a query has at most 1000"),
    ],
)
def test_an_example_is_checked_in_the_graph(model, fields, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        Ranker.of(model).answer([{}, fields])


def test_every_field_is_optional_and_an_empty_list_is_absent(model):
    no_kind = tf.train.Example(features={"feature": {name: {} for name in ("k", "candidate_poi_ids", "latitude")}})
    inputs = [*examples([{}, {"categories": []}])["inputs"], no_kind.SerializeToString()]
    first, *others = Ranker.of(model).function("recommend")(inputs=tf.constant(inputs))["classes"].numpy().tolist()
    assert len(set(first)) == 10 and others == [first, first]
    assert not Ranker.of(model).answer([{"candidate_poi_ids": [""]}])[1].any()


def test_the_three_signatures_agree_across_slices(model, small_city):
    log = small_city[["user_id", "poi_id", "timestamp"]]
    assert log["user_id"].nunique() > model.query_batch
    poi_ids, scores = Ranker.of(model).answer(requests_of(log, 40))
    for filtered in (False, True):
        answer = ask(model, request_of(log, 40, filtered))
        np.testing.assert_array_equal(answer["poi_ids"], poi_ids)
        np.testing.assert_allclose(answer["scores"], scores, rtol=1e-4)


def test_a_cap_for_each_category_keeps_the_best_of_each(model, small_city):
    everything = dlan_tf.recommend(model, small_city, k=1000)
    expected = everything.groupby(["user_id", "category"]).head(2).groupby("user_id").head(15)
    found = dlan_tf.recommend(model, small_city, k=15, max_per_category=2)
    assert found["poi_id"].tolist() == expected["poi_id"].tolist()


def test_the_cap_looks_as_far_down_as_it_must():
    kinds, scores = np.int32([[1] * 2997 + [2, 0, 0]]), np.linspace(1, 0.1, 3000, dtype=np.float32)[None]
    kept = capped(tf.constant(scores), tf.constant(kinds), tf.constant([1]), tf.constant([4]))
    assert np.flatnonzero(kept).tolist() == [0, 2997, 2998, 2999]


def test_a_narrow_request_gets_the_full_model_and_is_never_renormalised(model, history):
    def scores(shortlist, **arguments):
        narrow = model.copy()
        narrow.constants.shortlist, narrow.constants.refill = shortlist, 4
        return dlan_tf.recommend(narrow, history, k=1000, exclude_visited=True, **arguments).set_index("poi_id")[
            "score"
        ]

    coarse, full = scores(5), scores(1000)
    chosen = [*coarse.index[:1], *coarse.index[-12:]]
    refined = scores(5, candidates=chosen)
    assert set(refined.index) == set(chosen) and refined[chosen[0]] == pytest.approx(coarse[chosen[0]], rel=1e-4)
    ratios = refined[chosen[1:]] / full[chosen[1:]]
    assert ratios.std() < 1e-3 * ratios.mean() < (coarse / full)[chosen[1:]].std()


def test_the_graph_drops_exact_duplicates(model, small_city):
    (request,) = requests_of(small_city[["user_id", "poi_id", "timestamp"]], 1)
    doubled = request | {name: np.repeat(request[name], 2) for name in ("history_poi_ids", "history_timestamps")}
    once, twice = Ranker.of(model).answer([request, doubled])[1]
    np.testing.assert_allclose(once, twice, rtol=1e-5)


def test_an_exact_duplicate_in_the_history_changes_nothing(model, history):
    doubled = pd.concat([history, history.tail(1)])
    pd.testing.assert_frame_equal(dlan_tf.recommend(model, doubled), dlan_tf.recommend(model, history))


def test_an_answer_with_no_history_does_not_depend_on_the_models_age(model, small_city):
    soon, later = (
        dlan_tf.recommend(model, small_city[:0], at=at, users=["new"]) for at in ("2024-07-02", "2029-07-03")
    )
    pd.testing.assert_frame_equal(soon, later)
