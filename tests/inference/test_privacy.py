"""To anyone but its own visitors, a private place is exactly an id that the model has never seen."""

import numpy as np
import pandas as pd
import pytest

import dlan_tf
from dlan_tf.data.preparing.privacy import Privacy
from tests.logs import catalog_of, log_of

UNKNOWN = "never heard of"


@pytest.fixture(scope="module", params=[("dlan", "time"), ("stan", "time"), ("nearby", "paper")], ids=" ".join)
def model(request, small_city):
    name, protocol = request.param
    model = dlan_tf.create_model(name, dlan_tf.prepare(small_city, protocol).catalog, d=8)
    for weight in model.trainable_weights:
        weight.assign(np.random.default_rng(0).normal(scale=0.2, size=weight.shape))
    return model


@pytest.fixture(scope="module")
def home(model, small_city):
    catalog = model.catalog
    homes = catalog.places[(catalog.places["category"] == "Home") & (catalog.visitors >= 1)]
    return homes.iloc[0]


def made_up(model, user, poi_id):
    times = pd.to_datetime(["2024-07-01T10:00Z", "2024-07-01T14:00Z", "2024-07-02T08:00Z"])
    return pd.DataFrame({"user_id": user, "poi_id": [poi_id, model.catalog.place_ids[0], poi_id], "timestamp": times})


def assert_like_an_unknown_id(recommend, model, home, strangers):
    near = home.latitude, home.longitude
    for user in strangers:
        for arguments in (
            {},
            {"category": "Home"},
            {"exclude_categories": "Home"},
            {"near": near, "radius_km": 0.01},
            {"near": near, "accuracy_m": 10, "at": "2024-07-02T22:00Z", "max_per_category": 1},
        ):
            guessed, unknown = (recommend(made_up(model, user, x), k=1000, **arguments) for x in (home.name, UNKNOWN))
            pd.testing.assert_frame_equal(guessed.replace(home.name, UNKNOWN), unknown, check_exact=True)
    assert recommend(made_up(model, "stranger", UNKNOWN), candidates=[home.name]).empty


def test_no_description_filter_or_score_tells_it_from_an_unknown_id(model, home, small_city):
    others = sorted(set(small_city["user_id"]) - set(small_city.loc[small_city["poi_id"] == home.name, "user_id"]))

    def recommend(*args, **kwargs):
        return dlan_tf.recommend(model, *args, explain=model.name == "dlan", **kwargs)

    assert_like_an_unknown_id(recommend, model, home, ["stranger", others[0]])


def test_nor_does_the_export(model, home, tmp_path):
    dlan_tf.export_saved_model(model, tmp_path)
    with dlan_tf.Server(tmp_path, port=0, rest_port=None) as server, dlan_tf.Client(server.address) as client:
        assert_like_an_unknown_id(client.recommend, model, home, ["stranger"])
        everything = client.recommend(made_up(model, "stranger", UNKNOWN), k=1000)["poi_id"]
    assert len(everything) > 20 and "Home" not in set(model.catalog.places["category"].reindex(everything))


def test_its_own_visitors_get_it_back(model, home, small_city):
    visitor = small_city.loc[small_city["poi_id"] == home.name, "user_id"].iloc[0]
    answer = dlan_tf.recommend(model, made_up(model, visitor, home.name), category="Home")
    assert answer[["poi_id", "name"]].to_numpy().tolist() == [[home.name, home["name"]]]


def test_a_map_does_not_draw_it_for_a_stranger(model, home):
    history = made_up(model, "stranger", home.name)
    picks = pd.DataFrame({"user_id": "stranger", "rank": [1], "poi_id": home.name, "score": 0.5})
    texts = [text.get_text() for axes in dlan_tf.plots.history_map(model, history, picks).axes for text in axes.texts]
    assert f"{home.name} (no position)" in texts and home["name"] not in texts


def visited_by(*visits):
    rows = [(f"u{user}", "x", 24 * user + hour) for user, count in enumerate(visits) for hour in range(count)]
    return log_of(rows)


@pytest.mark.parametrize(
    ("visits", "min_visitors", "is_public"),
    [
        ((1, 5, 5), 3, True),
        ((1, 1), 3, False),
        ((6, 1, 1), 3, False),
        ((9,) * 9, 3, False),
        ((9,) * 10, 3, True),
        ((1, 1), 2, True),
        ((1,) * 11, 12, False),
    ],
)
def test_a_household_does_not_make_a_place_public(visits, min_visitors, is_public):
    assert catalog_of(visited_by(*visits), min_visitors).public == is_public


def test_a_residential_place_is_private_however_many_go_there_and_whatever_it_is_called_later():
    log = visited_by(*[1] * 12).assign(category=["HOME (Private)"] + ["Office"] * 11)
    assert catalog_of(log, 3).public == 0


def test_which_categories_are_residential():
    private = ["Home (private)", "home", "Residence", "Residential Building (Apartment / Condo)", "apartment_building"]
    private += ["Community > Residential Building", "Housing Development", "clinic"]
    public = ["Furniture / Home Store", "Funeral Home", "Steakhouse", "Opera House", "Home Service", ""]
    assert Privacy(categories=("Clinic",)).is_residential(private + public).tolist() == [True] * 8 + [False] * 6


def test_the_options_reach_the_catalog_and_a_misspelt_one_is_refused(small_city):
    usual, strict = (
        dlan_tf.prepare(small_city, **x).catalog for x in ({}, {"private_categories": ["bar"], "min_visitors": 5})
    )
    assert "Bar" in set(usual.places["category"][: usual.public])
    assert "Bar" not in set(strict.places["category"][: strict.public]) and strict.visitors[: strict.public].min() >= 5
    with pytest.raises(dlan_tf.InputError, match='no place has the category "Baar"'):
        dlan_tf.prepare(small_city, private_categories=["Baar"])
    with pytest.raises(dlan_tf.InputError, match="--min-visitors must be"):
        dlan_tf.prepare(small_city, min_visitors=0)
