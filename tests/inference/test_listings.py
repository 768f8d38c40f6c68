"""Listings decide what may be recommended, and a position is evidence."""

import keras
import numpy as np
import pandas as pd
import pytest

import dlan_tf
from dlan_tf.cli.main import main
from dlan_tf.data.opening_hours import OpeningHours
from dlan_tf.data.preparing.windows import Queries
from dlan_tf.evaluation.predictions import outcomes
from dlan_tf.inference.ranker import Ranker
from dlan_tf.inference.requests import Histories
from tests.logs import catalog_of, log_of


@pytest.fixture(scope="module")
def listings(small_city):
    """Every third place has closed, and 20 have opened. The homes are there by mistake."""
    places = small_city.drop_duplicates("poi_id").drop(columns=["user_id", "timestamp"]).reset_index(drop=True)
    opened = places[places["category"] != "Home"][:20]
    opened = opened.assign(poi_id="new " + opened["poi_id"], latitude=opened["latitude"] + 0.003)
    return pd.concat([places[places.index % 3 > 0], opened], ignore_index=True)


@pytest.fixture(scope="module")
def offered(listings):
    return set(listings.loc[listings["category"] != "Home", "poi_id"])


@pytest.fixture(scope="module")
def run(small_city, listings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("listed")
    # The log has no coordinates of its own but for the places that have closed.
    log = small_city.copy()
    log.loc[log["poi_id"].isin(listings["poi_id"]), ["latitude", "longitude"]] = np.nan
    log.to_csv(folder / "log.csv", index=False)
    listings.to_csv(folder / "listings.csv", index=False)
    options = ["--listings", folder / "listings.csv", "--out", folder / "run", "--set", "epochs=3"]
    assert main(["train", *map(str, [folder / "log.csv", *options])]) == 0
    return dlan_tf.load_run(folder / "run")


def lists(answers):
    return answers.groupby("user_id")["poi_id"].agg(frozenset)


def test_every_listed_place_can_be_recommended_to_anyone_and_no_other(run, small_city, offered):
    users = [*small_city["user_id"].unique(), "newcomer"]
    assert lists(dlan_tf.recommend(run.model, small_city, k=1000, users=users)).tolist() == [offered] * len(users)


def test_visits_to_other_places_are_counted_and_are_no_queries(run, offered):
    assert set(run.predictions["poi_id"]) <= offered
    left_out = run.metrics["left_out_queries"]["test"]
    assert left_out["at a place that is not listed"] > 50
    assert run.metrics["test"]["queries"] + sum(left_out.values()) == 240


def test_the_uses_stand_apart_beside_their_counting_rule(run, tmp_path):
    uses = run.metrics["uses"]
    assert uses["usual places"]["queries"] + uses["new places"]["queries"] == run.metrics["test"]["queries"]
    revisits = run.predictions.query("part == 'test' and not first_visit")
    assert uses["usual places"]["model"]["mean"] == pytest.approx((revisits["rank"] == 1).sum() / len(revisits))
    for who in ("model", "counting"):
        assert uses["at the door (simulated)"][who]["mean"] > run.metrics["test"]["acc@1"] + 0.3
        assert 0 < uses["new places"][who]["coverage@10"] < 1
    assert "At the door (simulated)" in dlan_tf.report(run, tmp_path / "report.html").read_text()


def test_todays_listings_replace_yesterdays_with_no_training(small_run, run, small_city, listings, offered, tmp_path):
    today = listings[listings["category"] != "Bar"]
    expected = offered - set(listings.loc[listings["category"] == "Bar", "poi_id"])
    local = dlan_tf.recommend(run.model, small_city, k=1000, listings=today)
    assert set(lists(local)) == {frozenset(expected)}
    dlan_tf.export_saved_model(run.model, tmp_path, listings=today)
    with dlan_tf.Server(tmp_path, port=0, rest_port=None) as server, dlan_tf.Client(server.address) as client:
        pd.testing.assert_frame_equal(
            client.recommend(small_city, k=5), local.query("rank <= 5").iloc[:, :4].reset_index(drop=True), rtol=1e-4
        )
    assert set(lists(dlan_tf.recommend(small_run.model, small_city, k=1000, listings=today))) == {frozenset(expected)}


def test_the_same_listings_again_change_no_answer_and_fine_tuning_keeps_them(run, small_city, listings, offered):
    again = dlan_tf.recommend(run.model, small_city, listings=listings)
    pd.testing.assert_frame_equal(again, dlan_tf.recommend(run.model, small_city), rtol=1e-4)
    catalog = dlan_tf.train(small_city, from_run=run.folder, progress=False).model.catalog
    assert set(catalog.place_ids[: catalog.public]) == offered


def test_every_listed_candidate_is_scored(run, small_city, offered):
    candidates = [*sorted(offered)[::2], "not listed"]
    far = {"near": (0, 0), "accuracy_m": 10}
    for arguments in ({}, far):
        answers = dlan_tf.recommend(run.model, small_city, candidates=candidates, **arguments)
        assert set(lists(answers)) == {frozenset(candidates[:-1])}


def test_a_place_that_is_shut_is_left_out_by_the_clock_of_its_own_zone():
    cities = {"york": (40.7, -74.0), "tokyo": (35.7, 139.7)}
    hours = ["", "Mo-Fr 09:00-17:00", "Mo-Su 20:00-02:00", "24/7; Dec 25 off"]
    table = [(f"{city} {n}", *cities[city], text) for city in cities for n, text in enumerate(hours)]
    listings = pd.DataFrame(table, columns=["poi_id", "latitude", "longitude", "opening_hours"])
    log = log_of([("u", "york 1", 0), ("u", "tokyo 2", 50)], {"york 1": cities["york"], "tokyo 2": cities["tokyo"]})
    model = dlan_tf.create_model("frequency", catalog_of(log, 3)).served(listings)
    times = pd.to_datetime(["2024-12-25T03:00Z", "2024-12-25T20:00Z"]).append(
        pd.date_range("2024-03-08", periods=30, freq="187min", tz="UTC")
    )
    reference = OpeningHours.of(listings["opening_hours"], 19700, 20200)
    for at in times:
        local = [
            at.tz_convert(zone).tz_localize(None).timestamp() for zone in ["America/New_York"] * 4 + ["Asia/Tokyo"] * 4
        ]
        expected = listings["poi_id"][reference.is_open(range(8), local)]
        assert set(dlan_tf.recommend(model, log, at=at)["poi_id"]) == set(expected)
    assert "tokyo 3" not in set(dlan_tf.recommend(model, log, at=times[0])["poi_id"])
    assert len(dlan_tf.recommend(model, log)) == 8


@pytest.mark.parametrize("name", ["dlan", "popularity"])
def test_at_its_door_a_place_that_nobody_has_visited_comes_first(name, run, small_city, listings):
    model = run.model if name == "dlan" else dlan_tf.create_model(name, run.model.catalog)
    opened = listings[-20:].set_index("poi_id", drop=False)
    near = {poi_id: (row.latitude, row.longitude) for poi_id, row in opened.iterrows()}
    answers = dlan_tf.recommend(model, small_city[:0], k=1000, users=opened.index, near=near, accuracy_m=10)
    first = answers[answers["rank"] == 1]
    assert (first["poi_id"] == first["user_id"]).mean() >= 0.9
    assert (answers.groupby("user_id")["score"].sum() <= 1 + 1e-4).all()


def test_a_point_that_is_far_off_or_vague_leaves_the_order_as_it_was(run, small_city):
    plain = lists(dlan_tf.recommend(run.model, small_city, k=5))
    for near, accuracy_m in (((48.9, 2.3), 30), ((41.5, -93.0), 100_000)):
        moved = lists(dlan_tf.recommend(run.model, small_city, k=5, near=near, accuracy_m=accuracy_m))
        assert np.mean([len(a & b) for a, b in zip(plain, moved, strict=True)]) > 4


def test_a_newcomer_gets_a_local_list_in_the_local_hour():
    cities = {"york": (40.7, -74.0), "tokyo": (35.7, 139.7)}
    model = dlan_tf.DLAN(catalog_of(log_of([("a", "york", 0), ("b", "york", 1), ("a", "tokyo", 30)], cities))).served(
        pd.DataFrame([(city, *spot) for city, spot in cities.items()], columns=["poi_id", "latitude", "longitude"])
    )
    for city, hour in (("york", 7), ("tokyo", 21)):
        answer = dlan_tf.recommend(model, log_of([("a", "york", 0)]), users=["new"], near=cities[city], accuracy_m=1000)
        assert answer["poi_id"][0] == city
        window = {"user": np.int32([9]), "place": np.full((1, 4), -1, np.int32), "time": np.zeros((1, 4), np.int32)}
        window |= {"query_time": np.int32([[12 * 3600]]), "timed": np.array([[True]]), "accuracy_m": np.int32([[1000]])}
        window |= {"latitude": np.float32([[cities[city][0]]]), "longitude": np.float32([[cities[city][1]]])}
        assert (
            float(model.context(keras.tree.map_structure(keras.ops.convert_to_tensor, window)).query_hour[0, 0]) == hour
        )


def test_what_a_history_says_places_the_unknown_places_in_it(small_run, small_city):
    places = small_run.model.catalog.places[: small_run.model.catalog.public]
    spot = places.loc[places["latitude"].idxmax()]
    told = log_of([("u", "just opened", 0)], {"just opened": (spot.latitude, spot.longitude)}).assign(category="Bar")

    by_distance = dlan_tf.create_model("nearby", small_run.model.catalog)
    assert (
        dlan_tf.recommend(by_distance, told)["poi_id"][0]
        == spot.name
        != dlan_tf.recommend(by_distance, told.iloc[:, :3])["poi_id"][0]
    )
    scores = [
        dlan_tf.recommend(small_run.model, x, candidates=[spot.name])["score"][0] for x in (told, told.iloc[:, :3])
    ]
    assert scores[0] > 2 * scores[1]
    passing = {"near": (spot.latitude, spot.longitude), "radius_km": 0.01, "category": "Bar"}
    answer = dlan_tf.recommend(small_run.model, told, **passing).set_index("poi_id")
    assert answer.loc["just opened", ["category", "latitude"]].tolist() == ["Bar", spot.latitude]
    assert "just opened" not in set(dlan_tf.recommend(small_run.model, told.iloc[:, :3], **passing)["poi_id"])


def test_a_query_is_evaluated_with_the_context_that_it_is_served_with(small_data):
    """Private places of others, unknown ones and their coordinates included."""
    model, queries = dlan_tf.DLAN(small_data.catalog), Queries(small_data.encoded, small_data.held_out["test"].rows)
    for weight in model.trainable_weights:
        weight.assign(np.random.default_rng(0).normal(scale=0.15, size=weight.shape))
    log, histories = queries.encoded.log, Histories(queries.encoded.log)
    requests = [
        histories.add_to(
            {"user_id": log.user_ids[log.user[row]], "query_time": int(log.time[row])}, queries.encoded.history_of(row)
        )
        for row in queries.rows
    ]
    model.compile(jit_compile=False)
    evaluated = outcomes(model, queries.batches())["top_score"]
    np.testing.assert_allclose(Ranker.of(model).answer(requests)[1][:, 0], evaluated, rtol=2e-3)


def test_listings_are_refused_under_a_research_protocol(small_city, listings):
    with pytest.raises(dlan_tf.InputError, match="ranks every place"):
        dlan_tf.prepare(small_city, "paper", listings=listings)
