"""Logs that would give wrong figures: dates with no hour, a bot, pings, and rows from the future."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

import dlan_tf
from dlan_tf.data.preparing import filters
from tests.logs import catalog_of, log_of


@pytest.fixture(scope="module")
def city():
    return dlan_tf.synthetic_city(users=100, places=500, check_ins=8000)


def headline(log, cuts=None):
    data = dlan_tf.prepare(log, split_at=cuts)
    model = dlan_tf.create_model("markov", data.catalog)
    model.compile(jit_compile=False)
    return dlan_tf.evaluate(model, data.test), data


@pytest.mark.parametrize("zone", ["America/Chicago", "UTC"])
def test_in_a_log_of_dates_neither_the_order_of_a_days_rows_nor_an_hour_matters(small_city, zone):
    days = small_city["timestamp"].dt.tz_convert("America/Chicago").dt.tz_localize(None).dt.floor("D")
    dates = small_city.assign(timestamp=days.dt.tz_localize(zone))
    (in_order, data), (by_place, other) = (headline(log) for log in (dates, dates.sort_values(["timestamp", "poi_id"])))
    assert in_order == by_place and np.array_equal(data.encoded.place, other.encoded.place)
    window, _ = next(data.held_out["test"].batches(200))
    assert (np.where(window["place"] >= 0, window["time"], -(2**30)) < window["query_time"])[
        window["timed"][:, 0]
    ].all()

    model = dlan_tf.DLAN(data.catalog)
    midnight, afternoon = (dlan_tf.recommend(model, dates, at=f"2024-07-09 {hour}") for hour in ("00:00", "14:00"))
    pd.testing.assert_frame_equal(midnight, afternoon)
    assert not midnight.equals(dlan_tf.recommend(model, dates, at="2024-07-13 14:00"))


def with_bot(city, rows, days):
    times = city["timestamp"].max() - pd.to_timedelta(np.linspace(0, days, rows), unit="D").round("s")
    bot = city.drop_duplicates("poi_id").iloc[np.arange(rows) % 2].assign(user_id="bot", timestamp=times)
    return pd.concat([city, bot], ignore_index=True)


@pytest.mark.parametrize(("rows", "days", "said"), [(50_000, 180, "by a bot"), (400, 3, "fair share")])
def test_a_bot_does_not_make_the_headline(city, rows, days, said):
    cuts = city["timestamp"].quantile([0.8, 0.9]).tolist()
    clean, _ = headline(city, cuts)
    figures, data = headline(with_bot(city, rows, days), None if rows > 1000 else cuts)
    assert said in data.describe()
    assert figures["acc@1"] == pytest.approx(clean["acc@1"], abs=0.03)
    assert "bot" in dlan_tf.prepare(with_bot(city, rows, days), "paper").catalog.user_ids


def test_pings_become_one_check_in_a_stay_in_training_and_in_serving(city):
    pings = city.loc[city.index.repeat(8)]
    pings = pings.assign(timestamp=pings["timestamp"] + pd.to_timedelta(np.tile(np.arange(8), len(city)), unit="min"))
    next_arrival = city.groupby("user_id")["timestamp"].shift(-1).loc[pings.index]
    pings = pings[~(pings["timestamp"] >= next_arrival)]
    (clean, _), (figures, data) = headline(city), headline(pings)
    assert "a ping from the same place" in data.describe()
    assert figures["acc@1"] == pytest.approx(clean["acc@1"], abs=0.03)

    model = dlan_tf.create_model("frequency", data.catalog)
    stay = log_of(
        [("u", "a", 0), ("u", "b", 5), ("u", "a", 9), *(("u", "c", 20 + minute / 60) for minute in range(300))]
    )
    assert dlan_tf.recommend(model, stay, k=3)["poi_id"].tolist() == ["a", "c", "b"]


def test_a_fair_share_is_spread_over_the_users_queries():
    user = np.repeat(np.arange(101), [1000] + [10] * 100)
    kept = filters.fair_share(user)
    assert kept[1000:].all() and kept[:1000].sum() == 10 and kept[:500].sum() == 5
    assert filters.fair_share(np.repeat(np.arange(11), [40] + [1] * 10)).all()


def test_a_place_on_the_date_line_stays_there():
    log = log_of([("a", "x", 0), ("b", "x", 1)]).assign(latitude=-16.8, longitude=[179.999, -179.999])
    assert abs(catalog_of(log).longitude[0]) == 179.999


def test_a_date_that_is_still_to_come_is_forgotten_with_the_corrected_log(small_city, tmp_path):
    model = dlan_tf.create_model("markov", dataclasses.replace(catalog_of(small_city, 3), trained_until=4_100_000_000))
    model.save(tmp_path / "2099.keras")
    run = dlan_tf.train(small_city, from_run=tmp_path / "2099.keras", progress=False)
    assert run.model.trained_until == small_city["timestamp"].max().timestamp()
