import numpy as np
import pandas as pd
import pytest

import dlan_tf
from dlan_tf.inference import recommend
from dlan_tf.inference.explain import attention_weights
from dlan_tf.inference.tables import write_file
from tests.logs import haversine_km, log_of


@pytest.fixture(scope="module")
def explained(small_run, small_city):
    return dlan_tf.recommend(small_run.model, small_city, k=1000, explain=True)


def test_explaining_changes_no_recommendation(small_run, small_city, explained):
    plain = dlan_tf.recommend(small_run.model, small_city, k=1000)
    pd.testing.assert_frame_equal(explained[plain.columns], plain)


def test_a_score_is_all_revisit_or_all_discovery(small_city, explained):
    visits = small_city.groupby("user_id").tail(256).value_counts(["user_id", "poi_id"])
    expected = visits.reindex(pd.MultiIndex.from_frame(explained[["user_id", "poi_id"]]), fill_value=0).to_numpy()
    assert 0 < (expected > 0).mean() < 1
    np.testing.assert_array_equal(explained["visits"], expected)
    np.testing.assert_array_equal(explained["revisit_share"], expected > 0)
    np.testing.assert_array_equal(explained["discovery_share"], expected == 0)


def test_the_querys_shares_are_the_sums_of_its_scores(explained):
    shares = explained.groupby("user_id").first()
    for kind in ("revisit", "discovery"):
        sums = (explained["score"] * explained[f"{kind}_share"]).groupby(explained["user_id"]).sum()
        np.testing.assert_allclose(shares[f"query_{kind}"], sums, atol=1e-4)
    np.testing.assert_allclose(shares["query_elsewhere"], 1 - explained.groupby("user_id")["score"].sum(), atol=1e-4)
    assert (shares["query_elsewhere"] > 0).all()


def test_the_visits_named_are_the_weightiest_to_that_place(small_run, small_city, explained):
    row = explained[explained["visits"] > 5].iloc[0]
    weights = attention_weights(small_run.model, small_city[small_city["user_id"] == row["user_id"]])
    best = weights[weights["poi_id"] == row["poi_id"]].nlargest(3, "repeat")
    assert [row[f"visit_{n}"] for n in (1, 2, 3)] == list(best["timestamp"])
    np.testing.assert_allclose([row[f"visit_{n}_share"] for n in (1, 2, 3)], best["repeat"] / row["score"], rtol=1e-3)
    np.testing.assert_allclose(weights.filter(like="head_").sum(), 1, atol=1e-4)
    for n in (1, 2, 3):
        assert (explained[f"visit_{n}"].notna() == (explained["visits"] >= n)).all()


def test_a_place_from_before_the_window_is_discovery(small_run):
    old, new = small_run.model.catalog.place_ids[:2]
    history = log_of([("u", old, 0), *(("u", new, hour) for hour in range(1, 257))])
    rows = dlan_tf.recommend(small_run.model, history, k=1000, explain=True).set_index("poi_id")
    assert rows.loc[[old, new], ["visits", "discovery_share"]].to_numpy().tolist() == [[0, 1], [256, 0]]


def test_distance_is_from_the_last_place_with_a_position(small_run):
    places = small_run.model.catalog.places[["latitude", "longitude"]]
    history = log_of([("u", places.index[3], 0), ("u", places.index[7], 1), ("u", "just opened", 2)]).iloc[:, :3]
    rows = dlan_tf.recommend(small_run.model, history, k=1000, users=["u", "newcomer"], explain=True)
    known = rows[(rows["user_id"] == "u") & (rows["poi_id"] != "just opened")]
    expected = [haversine_km(places.iloc[7], places.loc[poi_id]) for poi_id in known["poi_id"]]
    np.testing.assert_allclose(known["distance_km"], expected, atol=0.002)
    assert rows.drop(known.index)["distance_km"].isna().all()
    assert rows.loc[rows["poi_id"] == "just opened", "revisit_share"].tolist() == [1]
    assert (rows.loc[rows["user_id"] == "newcomer", "query_revisit"] == 0).all()


def test_parts_and_empty_answers_keep_their_rows_and_types(small_run, small_city, explained, monkeypatch, tmp_path):
    monkeypatch.setattr(recommend, "PART_USERS", 7)
    pd.testing.assert_frame_equal(dlan_tf.recommend(small_run.model, small_city, k=1000, explain=True), explained)
    nobody = dlan_tf.recommend(small_run.model, small_city, users=[], explain=True)
    nowhere = dlan_tf.recommend(small_run.model, small_city, near=(0, 0), radius_km=1, explain=True)
    for empty in (nobody, nowhere):
        assert empty.empty
        assert empty.dtypes.loc["revisit_share":].equals(explained.dtypes.loc["revisit_share":])
    write_file([nowhere, explained], tmp_path / "why.parquet")
    assert len(pd.read_parquet(tmp_path / "why.parquet")) == len(explained)


def test_every_reason_is_true_of_its_place(small_run, small_city, explained):
    places, new = small_run.model.catalog.places, explained[explained["visits"] == 0]
    assert set(explained.drop(new.index)["reason"]) == {"revisit"}
    assert {"near_own_place", "favoured_category", "others_went_next", "popular"} <= set(new["reason"]) | {"popular"}
    visited = small_city.groupby("user_id")["poi_id"].agg(list)
    for row in new.groupby("reason").head(25).itertuples():
        own = places.loc[sorted(set(visited[row.user_id][-256:]))]
        if row.reason == "near_own_place":
            near = own.loc[row.reason_poi_id]
            assert haversine_km((near.latitude, near.longitude), (row.latitude, row.longitude)) <= 1.001
            assert row.reason_text == f"Near {near['name']}"
        elif row.reason == "favoured_category":
            assert (own["category"] == row.category).sum() >= 2 and row.reason_text.endswith(row.category)
        elif row.reason == "others_went_next":
            assert row.reason_poi_id == visited[row.user_id][-1]
        else:
            assert row.reason in ("popular", "new") and not row.reason_poi_id


def test_a_counter_of_visits_is_explained_too(small_data):
    history = log_of([("u", "a", 0), ("u", "b", 1), ("u", "a", 2)])
    first = dlan_tf.recommend(dlan_tf.create_model("frequency", small_data.catalog), history, explain=True).iloc[0]
    assert (first["poi_id"], first["visits"], first["visit_1"].hour, first["visit_2"].hour) == ("a", 2, 2, 0)
    assert first["visit_1_share"] == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("name", ["dlan-paper", "popularity"])
def test_a_model_without_such_terms_refuses(name, small_data, small_city):
    model = dlan_tf.create_model(name, small_data.catalog)
    with pytest.raises(dlan_tf.InputError, match=f'^the model "{name}" .* Leave out explain'):
        dlan_tf.recommend(model, small_city, explain=True)
    with pytest.raises(dlan_tf.InputError, match="no attention weights"):
        attention_weights(model, small_city)
