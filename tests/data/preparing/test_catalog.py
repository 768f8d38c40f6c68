from collections import Counter
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

import dlan_tf
from dlan_tf.data.local_time import local_hours, monday_before, offset_table, to_clock
from dlan_tf.data.preparing import place_statistics
from dlan_tf.data.preparing.catalog import Catalog
from tests.logs import MONDAY, assert_same, catalog_of, log_of, random_log


def test_a_place_has_its_median_position_and_its_newest_category():
    log = log_of([("a", "x", 0), ("b", "x", 1), ("a", "x", 2)])
    catalog = catalog_of(log.assign(latitude=[40.0, 40.1, 45.0], category=["Bar", "Pub", ""]))
    assert catalog.places.loc["x", ["latitude", "category"]].tolist() == [40.1, "Pub"]


def test_public_places_come_first():
    rows = [("a", "home", hour) for hour in range(9)] + [(user, "cafe", 20) for user in "abc"]
    catalog = catalog_of(log_of(rows), min_visitors=3)
    assert (list(catalog.place_ids), catalog.public) == (["cafe", "home"], 1)
    assert (list(catalog.visitors), list(catalog.check_ins)) == ([3, 1], [3, 9])


def test_links_count_each_user_once_within_two_steps():
    log = {"a": "xyxyxy", "b": "xzyw", "c": "w"}
    catalog = catalog_of(log_of([(user, place, i) for user, trail in log.items() for i, place in enumerate(trail)]))
    x = catalog.place_ids.get_loc("x")
    links = slice(*catalog.link_start[x : x + 2])
    assert list(zip(catalog.place_ids[catalog.link_place[links]], catalog.link_users[links], strict=True)) == [
        ("y", 2),
        ("z", 1),
    ]


def test_a_catalog_survives_being_written_as_arrays():
    catalog = catalog_of(random_log(1).assign(name="Café \U0001f600", category="007"), min_visitors=3)
    assert_same(Catalog.from_stored(catalog.to_arrays()), catalog)


@pytest.mark.parametrize("protocol", ["time", "paper"])
def test_held_out_rows_do_not_reach_the_catalog(protocol):
    log = random_log(2)
    data = dlan_tf.prepare(log, protocol)
    held_out = data.split.log.row[~data.split.train]
    log.loc[held_out, "latitude"] += 1
    assert_same(dlan_tf.prepare(log, protocol).catalog, data.catalog)
    assert data.catalog.check_ins.sum() == data.split.train.sum()


def test_local_time_is_that_of_zoneinfo_to_the_second_of_each_change():
    zones = ["America/New_York", "Asia/Kathmandu", "Australia/Lord_Howe", "Europe/London"]
    origin = monday_before(MONDAY + 500_000)
    change = int(pd.Timestamp("2024-03-10T07:00Z").timestamp())
    times = np.append(np.random.default_rng(0).integers(MONDAY - 9e8, MONDAY + 9e8, 300), [change - 1, change])
    table = offset_table(zones, origin)
    for code, zone in enumerate(zones):
        local = pd.to_datetime(times, unit="s", utc=True).tz_convert(ZoneInfo(zone))
        expected = local.day_of_week * 24 + local.hour + local.minute / 60 + local.second / 3600
        np.testing.assert_allclose(local_hours(to_clock(times, origin), code, table), expected, atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_links_are_each_places_strongest_public_ones(seed):
    generator = np.random.default_rng(seed)
    user, place = np.sort(generator.integers(9, size=300)), generator.zipf(1.4, 300) % 20
    trails = [(user[rows], place[rows]) for rows in (user < 4, user >= 4)]
    start, linked, users, _ = place_statistics.links(trails, np.bincount(place), public=12, most_links=5).values()
    near = [(i, j) for i in range(300) for j in range(max(i - 2, 0), min(i + 3, 300)) if user[i] == user[j]]
    for source in range(20):
        visits = {(place[j], user[j]) for i, j in near if place[i] == source != place[j] and place[j] < 12}
        expected = sorted(Counter(other for other, _ in visits).items(), key=lambda link: (-link[1], link[0]))[:5]
        own = slice(start[source], start[source + 1])
        assert list(zip(linked[own], users[own], strict=True)) == expected
